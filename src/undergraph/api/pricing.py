"""Put the fits of one table on the one scale that `undergraph.choose` compares."""

from dataclasses import replace

import numpy as np

from undergraph.api.engines import Engines
from undergraph.api.fits import Fitted
from undergraph.arrays import pair_keys
from undergraph.choose import MAX_DENSITY, Candidate
from undergraph.factors import Alternation
from undergraph.factors.components import loadings_saving, model_precision
from undergraph.limits import DENSE_NODES, MATRIX_NODES, TINY_NODES
from undergraph.problem import GraphEstimate
from undergraph.selection import edge_price

_SIZEABLE_SHARE = 0.2
"""The share of squared weights in the second tier of a band. To drop more is no more suspect."""
_NODES_PER_EDGE = 8
"""Factors are taken to trade with the graph at every node once one in so many has an edge beside them."""
_LEAST_SPARE_PAIRS = 20
"""With fewer absent edges than this to explain, a searched filter fits a few real columns by luck."""
_MORE_EDGES = 1.5
"""Under a true filter that leaves patches, the approximate graph has nearly all the edges."""
_MISFIT_PER_NODE = 4
"""A test over all pairs spreads a misfit thinly, so a filter may leave no more than about a missed edge a node."""


def candidate(fit: Fitted, incumbent: Fitted, alternation: Alternation) -> Candidate:
    estimate, remainder, engines = fit.estimate, fit.remainder, fit.remainder.engines
    is_markov = fit.filter.family == "markov"
    priced = Candidate(
        remainder.named("Markov" if is_markov else fit.filter.name),
        _deviance(fit, incumbent, alternation),
        n_edges=len(estimate.pairs),
        n_pairs=engines.n_pairs,
        n_parameters=len(fit.filter.coefficients) + (fit.filter.operator == "laplacian"),
        goodness_of_fit=estimate.goodness_of_fit,
        edge_price=_price(estimate, engines),
    )
    markov = engines.markov_attempt
    if fit is not incumbent and engines.n_nodes < TINY_NODES and _n_doubtful(estimate) > len(estimate.pairs) / 4 + 1:
        return replace(priced, abandoned="too many of its few edges are in doubt to identify it")
    if not is_markov and priced.n_pairs - priced.n_edges - priced.n_parameters < _LEAST_SPARE_PAIRS:
        return replace(priced, abandoned="too few pairs are left to test it")
    if not is_markov and engines.is_patched and priced.n_edges > _MORE_EDGES * len(engines.sign_consistent.pairs):
        return replace(priced, abandoned="it needs far more edges than the approximate graph has")
    if not is_markov and engines.n_nodes <= DENSE_NODES:
        priced = replace(priced, tolerance=1 + _MISFIT_PER_NODE * engines.n_nodes / engines.n_pairs)
    if not is_markov and not engines.is_patched and markov.goodness_of_fit and markov.goodness_of_fit.fits:
        share = min(_dropped_share(markov, estimate), _SIZEABLE_SHARE)
        priced = replace(priced, replaced_price=share * _price(markov, engines))
    if remainder.split is None or remainder is incumbent.remainder:
        return priced
    n_linked = min(_NODES_PER_EDGE * len(estimate.pairs), engines.n_nodes)
    sparsity = max(1 - (len(incumbent.estimate.pairs) / engines.n_pairs / MAX_DENSITY) ** 2, 0)
    return replace(
        priced,
        n_parameters=priced.n_parameters + remainder.n_factors * engines.n_nodes,
        saving=loadings_saving(remainder.split.factors, remainder.deviation, engines.correlation.n_samples),
        n_traded=sparsity * n_linked * min(3 * _dropped_share(incumbent.estimate, estimate), 1) ** 2,
    )


def _n_doubtful(graph: GraphEstimate) -> int:
    assert graph.probability is not None
    return int(np.count_nonzero(graph.probability < 0.999))


def _deviance(fit: Fitted, incumbent: Fitted, alternation: Alternation) -> float:
    """Exact where the model's covariance can be formed. Beyond, it is relative to the incumbent's.

    Factors then gain what they would on the incumbent's own graph, whose further edges only stood in for them.
    """
    if alternation.n_nodes <= MATRIX_NODES:
        precision = model_precision(fit.estimate, fit.remainder.deviation)
        return np.inf if precision is None else alternation.deviance(precision, fit.remainder.n_factors)
    if fit.remainder is incumbent.remainder:
        return fit.estimate.deviance_change
    precision = model_precision(incumbent.estimate, incumbent.remainder.deviation)
    strength = np.maximum(alternation.against(precision, fit.remainder.split).factors.strength, 1)
    return fit.estimate.deviance_change - alternation.n_samples * float(np.sum(strength - 1 - np.log(strength)))


def _dropped_share(before: GraphEstimate, after: GraphEstimate) -> float:
    """The share of a graph's squared weights that lies on edges which another graph lacks."""
    dropped = ~np.isin(pair_keys(before.pairs), pair_keys(after.pairs))
    return float(np.sum(before.weight[dropped] ** 2) / np.sum(before.weight**2)) if dropped.any() else 0.0


def _price(graph: GraphEstimate, engines: Engines) -> float:
    assert graph.std_error is not None
    figures = graph.pairs, graph.weight, graph.std_error
    return graph.edge_price or edge_price(graph.n_nodes, *figures, engines.n_pairs, engines.correlation.n_samples)
