"""Fit a graph to what remains when common factors are removed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from undergraph.api.options import restricted
from undergraph.arrays import no_pairs
from undergraph.errors import InputError
from undergraph.filters import Filter
from undergraph.observations.factor_search import FactorFit, FactorSearch
from undergraph.observations.record import Prepared, visible_strength
from undergraph.observations.redundancy import without_combinations
from undergraph.problem import GraphEstimate, Options
from undergraph.wording import counted

Solver = Callable[..., GraphEstimate]
"""Takes a `SampleCorrelation`, and `Options` as the keyword `options`."""


def fit_with_factors(
    prepared: Prepared, options: Options, solve: Solver, n_factors: int | None
) -> tuple[Prepared, GraphEstimate]:
    """Remove `n_factors` common factors, or as many as the data show, and `solve` for the graph."""
    correlation = prepared.correlation
    if correlation.n_nodes < 2:
        return prepared, _no_graph(correlation.n_nodes)
    most = int(min(correlation.n_nodes, correlation.n_samples) - 1) // 2
    if n_factors is not None and n_factors > most:
        raise InputError(
            f"factors={n_factors} leaves too little of {correlation.n_nodes:,} columns and {prepared.n_rows:,} rows. "
            f"At most {most:,} can be removed."
        )
    search = FactorSearch(prepared, options, partial(solve, options=options))
    fit = search.detect() if n_factors is None else search.force(n_factors)
    if (reduced := without_combinations(prepared, fit.estimate)) is not None:
        names = [prepared.names[node] for node in prepared.active]
        kept = np.searchsorted(prepared.active, reduced.active)
        return fit_with_factors(reduced, restricted(options, names, kept), solve, n_factors)
    prepared = _reported(prepared, fit)
    if not len(fit.estimate.pairs):
        limit = visible_strength(correlation.n_nodes, correlation.n_samples)
        notice = f"No edge was found. These rows can show partial correlations from about {limit:.2g} up, not weaker."
        prepared = replace(prepared, notices=(*prepared.notices, notice))
    return prepared, fit.estimate


def _no_graph(n_nodes: int) -> GraphEstimate:
    none, notice = np.empty(0), "Fewer than two columns vary freely, so no edge is possible."
    return GraphEstimate(
        n_nodes, no_pairs(), none, "no search", none, none, filter=Filter("markov"), scale=np.ones(n_nodes),
        precision=sp.csr_array(np.eye(n_nodes)), notices=(notice,),
    )  # fmt: skip


def _reported(prepared: Prepared, fit: FactorFit) -> Prepared:
    if fit.guess is None:
        return prepared
    units = prepared.units.copy()
    units[prepared.active] *= fit.deviation
    changed = replace(prepared, correlation=fit.correlation, units=units, lost=None)
    if not fit.count:
        return changed
    standard = fit.guess.factors.loadings
    loadings = np.zeros((len(units), fit.count))
    loadings[prepared.active] = standard * np.copysign(1, standard.sum(axis=0)) * prepared.units[prepared.active, None]
    share = np.sum(standard**2) / len(standard)
    step = f"Removed {counted(fit.count, 'common factor')}, with {share:.0%} of the variance."
    return replace(changed, factor_loadings=loadings, steps=(*prepared.steps, step))
