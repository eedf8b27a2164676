"""The Gaussian graphical model at any size: screen, search, weigh."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit, ndtri

from undergraph.arrays import Floats, Ints, Pairs
from undergraph.covariance import SampleCorrelation
from undergraph.filters import Filter
from undergraph.parallel import blas_threads, map_tasks, spans
from undergraph.problem import GraphEstimate, Options
from undergraph.selection import select
from undergraph.wide.neighbourhoods import Search
from undergraph.wide.partners import Partners, exact_partners
from undergraph.wide.precision import Weights, estimate_weights, precision_matrix
from undergraph.wide.regressions import Regressions, stored_matrix
from undergraph.wide.screen import strongest_partners

_ALL_PAIRS_NODES = 128
_LIST_LENGTH = 32
_CHANCE_PARTNERS = 6


def screened_partners(correlation: SampleCorrelation, options: Options) -> tuple[Partners, float | None]:
    """Each variable's strongest correlates, above a floor that only a few pass by chance; and the screen's recall."""
    z = -ndtri(min(_CHANCE_PARTNERS / correlation.n_nodes, 1.0) / 2)
    floor = math.sqrt(-math.expm1(-z * z / max(correlation.n_samples - 1.5, 0.1)))
    matrix = stored_matrix(correlation)
    if matrix is not None:
        return exact_partners(matrix, options, _LIST_LENGTH, floor, stored=True), None
    return strongest_partners(correlation.factor, options, _LIST_LENGTH, floor, correlation.n_samples)


def _candidates(correlation: SampleCorrelation, options: Options) -> tuple[Callable[[Ints], Ints], float | None]:
    """A function from the present degrees to the keys of pairs worth scoring, and the screen's recall."""
    if correlation.n_nodes <= _ALL_PAIRS_NODES:
        first, second = np.triu_indices(correlation.n_nodes, 1)
        batches = [first << 32 | second]
        return lambda degree: batches.pop() if batches else first[:0], None
    partners, recall = screened_partners(correlation, options)
    wasted = np.bincount(options.forbidden.ravel(), minlength=correlation.n_nodes)
    return lambda degree: partners.keys(np.maximum(10, 2 * degree + 2) + wasted), recall


def edge_correlations(correlation: SampleCorrelation, edges: Pairs, options: Options) -> Floats:
    matrix = stored_matrix(correlation)
    if matrix is not None:
        return matrix[edges[:, 0], edges[:, 1]]
    tasks = [tuple(edges[part].T) for part in spans(len(edges), 1 + 2**17 // correlation.factor.shape[1])]
    return np.concatenate([np.empty(0), *map_tasks(correlation.entries, tasks, options, local=True)])


def markov_estimate(
    edges: Pairs,
    weights: Weights,
    probability: Floats,
    route: str,
    recall: float | None,
    notices: tuple[str, ...],
) -> GraphEstimate:
    return GraphEstimate(
        n_nodes=len(weights.diagonal),
        pairs=edges,
        weight=weights.partial_correlation,
        route=route if recall is None else f"{route} after a sign-bit screen",
        std_error=weights.std_error,
        probability=probability,
        filter=Filter("markov"),
        scale=weights.diagonal**-0.5,
        precision=precision_matrix(edges, weights),
        notices=notices,
        details={} if recall is None else {"screen_recall": recall},
    )


def fit_markov(correlation: SampleCorrelation, options: Options) -> GraphEstimate:
    """The graph of conditional dependences, with partial correlations as weights.

    The screen takes time in proportion to the number of pairs; all else, and all memory, in
    proportion to the number of variables.
    """
    with blas_threads(1):
        candidates, recall = _candidates(correlation, options)
        regressions = Regressions(correlation, options)
        search = Search(regressions, options)
        probability = expit(search.run(candidates))
        keep = select(probability, options.fdr)
        if not keep.all():
            is_edge = search.is_edge.copy()
            is_edge[is_edge] = keep
            search.set_edges(is_edge)
        edges = search.edges()
        weights = estimate_weights(regressions, edges, edge_correlations(correlation, edges, options), options)

    notices: tuple[str, ...] = ()
    crowded = int((regressions.degree[edges] > regressions.capacity).all(axis=1).sum())
    if crowded > len(edges) / 10:
        notices = (
            f"{crowded:,} edges join two nodes that each have more than {regressions.capacity} neighbours, the most "
            "that one regression takes here. Some of them may be indirect.",
        )
    return markov_estimate(edges, weights, probability[keep], "neighbourhood search", recall, notices)
