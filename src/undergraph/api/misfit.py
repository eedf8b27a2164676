"""What to report when no model fits exactly, as is usual for real tables.

The likelihood then spends its freedom on patches: odd filters, and weak edges two steps away whose
sign undoes part of a path. A filter is kept only if it earns its place by a much sparser graph, and
where the strong links agree in sign, edges against that sign are barred.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from undergraph.arrays import Floats, Pairs, symmetric_matrix
from undergraph.covariance import SampleCorrelation
from undergraph.problem import GraphEstimate, Options

_SERIOUS_RATIO = 1.2
"""Lack of fit below this is what edges too weak to find leave behind."""
_SPARSER = 0.6
_FRUSTRATED_SHARE = 0.1
_MIN_CYCLES = 5


def settle_misfit(
    best: GraphEstimate,
    markov: GraphEstimate | None,
    correlation: SampleCorrelation,
    options: Options,
    fit_markov: Callable[[SampleCorrelation, Options], GraphEstimate],
) -> GraphEstimate:
    """`best` is the fit with a free filter, and `markov` the Markov fit if there is one already."""
    degenerate = _mimics_a_factor(best)
    if not degenerate and not _misfits(best):
        return best
    markov = markov or fit_markov(correlation, options)
    if not degenerate and len(best.pairs) < _SPARSER * len(markov.pairs):
        return best
    if not _misfits(markov):
        return markov

    notice = "No filter fits these data exactly, so the plainest one, Markov, is used."
    signs = None if options.nonnegative else _agreeing_signs(correlation, markov.pairs)
    if signs is None:
        return replace(markov, notices=(*markov.notices, notice))
    oriented = fit_markov(correlation.with_signs(signs), replace(options, nonnegative=True))
    notice += (
        " The strong links agree in sign, so edges against that sign were taken for patches on the misfit and"
        " left out. method='markov' keeps them."
    )
    flip = sp.diags_array(signs)
    return replace(
        oriented,
        weight=oriented.weight * signs[oriented.pairs].prod(axis=1),
        precision=sp.csr_array(flip @ oriented.precision @ flip),
        notices=(*oriented.notices, notice),
    )


def _misfits(estimate: GraphEstimate) -> bool:
    test = estimate.goodness_of_fit
    return test is not None and not test.fits and test.ratio > _SERIOUS_RATIO


def _mimics_a_factor(estimate: GraphEstimate) -> bool:
    """A power filter far steeper than Markov, used right up to its pole, lifts one eigenvalue alone."""
    if estimate.filter is None or estimate.spectrum is None or "power" not in estimate.filter.family:
        return False
    shape = estimate.filter.coefficients[0]
    base = 1 + shape * estimate.spectrum[0]
    return bool(shape < -1.4 and base.max() > 100 * base.min())


def _agreeing_signs(correlation: SampleCorrelation, edges: Pairs) -> Floats | None:
    """A sign for each node that makes nearly all strong links positive correlations, if there is one.

    The strongest spanning forest fixes the signs; the next strongest edges, which close cycles, test them.
    """
    n_nodes = correlation.n_nodes
    values = correlation.entries(*edges.T)
    strongest = np.argsort(-np.abs(values), kind="stable")
    edges, values = edges[strongest], values[strongest]
    ranks = np.arange(1.0, len(edges) + 1)
    in_forest = np.isin(ranks, minimum_spanning_tree(symmetric_matrix(n_nodes, edges, ranks)).data)

    # Each node appears once for each sign; a negative link joins opposite signs.
    first, second = edges[in_forest].T
    crossing = n_nodes * (values[in_forest] < 0)
    doubled = np.column_stack([np.r_[first, first + n_nodes], np.r_[second + crossing, second + n_nodes - crossing]])
    labels = connected_components(symmetric_matrix(2 * n_nodes, doubled, np.ones(len(doubled))))[1]
    signs = np.where(labels[:n_nodes] < labels[n_nodes:], 1.0, -1.0)

    closing = np.flatnonzero(~in_forest)[:n_nodes]
    frustrated = values[closing] * signs[edges[closing]].prod(axis=1) < 0
    return signs if len(closing) >= _MIN_CYCLES and frustrated.mean() <= _FRUSTRATED_SHARE else None
