"""What to report when no model is exact, as is usual for real tables.

The likelihood then spends its freedom on patches: steep filters that stand in for a common mode,
and weak edges whose sign undoes part of a path. So a filter must earn its place by a much sparser
graph, and where the strong links agree in sign, only edges that go with the correlations are allowed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from undergraph.arrays import Floats, Pairs, symmetric_matrix
from undergraph.covariance import SampleCorrelation
from undergraph.likelihood import SPARSER
from undergraph.problem import GraphEstimate, Options

_SERIOUS_RATIO = 1.2
"""Lack of fit below this is what edges too weak to find leave behind."""
_PATCH_SHARE = 0.1
_FRUSTRATED_SHARE = 0.1
_MIN_CYCLES = 5
_RANKED_NODES = 1000
"""Ranking each node's correlates takes the whole matrix."""


@dataclass(frozen=True)
class Referee:
    """Decides between the fit with a free filter and plainer ones."""

    correlation: SampleCorrelation
    options: Options
    fit_markov: Callable[[SampleCorrelation, Options], GraphEstimate]
    corrected: bool
    """Whether the rows needed corrections, so that a Gaussian model of them is an approximation at best."""

    def settle(self, best: GraphEstimate, markov: GraphEstimate | None = None) -> GraphEstimate:
        """`best` is the fit with a free filter, and `markov` the Markov fit if there is one already."""
        inexact = self._inexact(best)
        if not (inexact or (self.corrected and _is_very_steep(best))):
            return best
        markov = markov or self.fit_markov(self.correlation, self.options)
        credible = not _mimics_a_factor(best)
        if credible and (len(best.pairs) < SPARSER * len(markov.pairs) or (not inexact and _misfits(markov))):
            return best
        if not self._inexact(markov):
            return markov
        if not (self.corrected or self._patched(markov)):
            return best if credible else markov  # The misfit is that of edges too weak to find.
        signs = np.ones(markov.n_nodes) if self.options.nonnegative else _agreeing_signs(self.correlation, markov.pairs)
        if signs is not None:
            return self._fit_with_the_correlations(signs, markov)
        if not _misfits(best):
            return best
        notice = "No filter fits these data exactly, so the plainest one, Markov, is used."
        return replace(markov, notices=(*markov.notices, notice))

    def _inexact(self, estimate: GraphEstimate) -> bool:
        return _misfits(estimate) or (self.corrected and self._patched(estimate))

    def _patched(self, estimate: GraphEstimate) -> bool:
        """Whether many edges run against a clear correlation."""
        values = self.correlation.entries(*estimate.pairs.T)
        against = (values * estimate.weight < 0) & (np.abs(values) > 3 * self.correlation.n_samples**-0.5)
        return bool(against.sum() > max(2, _PATCH_SHARE * len(against)))

    def _fit_with_the_correlations(self, signs: Floats, markov: GraphEstimate) -> GraphEstimate:
        """A Markov fit whose edges have the nodes' common sign, and join nodes that are among each other's closest."""
        oriented, options = self.correlation.with_signs(signs), replace(self.options, nonnegative=True)
        fit = self.fit_markov(oriented, options)
        if fit.n_nodes <= _RANKED_NODES:
            fit = self.fit_markov(oriented, replace(options, forbidden=_distant_pairs(oriented, fit.pairs, options)))
        notice = (
            "No model fits these data exactly. The strong links agree in sign, so this is the Markov graph without "
            "edges that run against the correlations, which mostly patch the misfit. method='markov' keeps them."
        )
        flip = sp.diags_array(signs)
        return replace(
            fit,
            weight=fit.weight * signs[fit.pairs].prod(axis=1),
            precision=sp.csr_array(flip @ fit.precision @ flip),
            filter=markov.filter,
            notices=(*fit.notices, notice),
        )


def _misfits(estimate: GraphEstimate) -> bool:
    test = estimate.goodness_of_fit
    return test is not None and not test.fits and test.ratio > _SERIOUS_RATIO


def _is_very_steep(estimate: GraphEstimate) -> bool:
    """Whether the filter rises far faster than Markov, whose shape is -1 and whose log has 1/2 t^2."""
    if estimate.filter is None or not estimate.filter.coefficients:
        return False
    leading = estimate.filter.coefficients[0]
    return leading > 1.2 if estimate.filter.family == "log-polynomial" else leading < -1.5


def _mimics_a_factor(estimate: GraphEstimate) -> bool:
    """A steep power filter can lift one eigenvalue alone."""
    if estimate.filter is None or estimate.spectrum is None or "power" not in estimate.filter.family:
        return False
    second, first = np.sort(estimate.spectrum[1])[-2:]
    return _is_very_steep(estimate) and bool(first > 2.5 * second)


def _distant_pairs(correlation: SampleCorrelation, edges: Pairs, options: Options) -> Pairs:
    """The forbidden pairs, and those outside both nodes' strongest correlates, of which each has one for each edge."""
    degree = np.bincount(edges.ravel(), minlength=correlation.n_nodes)
    values = correlation.matrix.copy()
    first, second = options.forbidden.T
    values[first, second] = values[second, first] = -np.inf
    count = np.minimum(np.maximum(degree, round(degree.mean())), len(degree) - 1)
    close = values >= -np.sort(-values, axis=1)[np.arange(len(degree)), count][:, None]
    distant = ~(close | close.T) | np.isinf(values)
    distant[tuple(options.required.T)] = False
    return np.argwhere(np.triu(distant, 1))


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
