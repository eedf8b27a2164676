"""The Gaussian graphical model at any size: screen, search, weigh."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit, ndtri

from undergraph.arrays import Floats, Ints, Pairs, pair_keys, pairs_from_keys
from undergraph.covariance import SampleCorrelation
from undergraph.filters import Filter
from undergraph.parallel import blas_threads, map_tasks, spans
from undergraph.problem import GraphEstimate, Options, silent
from undergraph.selection import select
from undergraph.wide.neighbourhoods import Search
from undergraph.wide.partners import Partners, exact_partners
from undergraph.wide.precision import Weights, estimate_weights, precision_matrix
from undergraph.wide.regressions import Regressions, stored_matrix
from undergraph.wide.screen import strongest_partners

_ALL_PAIRS_NODES = 128
_LIST_LENGTH = 32
_CHANCE_PARTNERS = 6
_MAX_HUBS = 4096


def chance_floor(correlation: SampleCorrelation) -> float:
    """The size of correlation that a variable reaches with only a few others by chance."""
    z = -ndtri(min(_CHANCE_PARTNERS / correlation.n_nodes, 1.0) / 2)
    return math.sqrt(-math.expm1(-z * z / max(correlation.n_samples - 1.5, 0.1)))


def screened_partners(correlation: SampleCorrelation, options: Options) -> tuple[Partners, float | None]:
    """Each variable's strongest correlates above the `chance_floor`, and the screen's recall."""
    matrix, floor = stored_matrix(correlation), chance_floor(correlation)
    if matrix is not None:
        return exact_partners(matrix, options, _LIST_LENGTH, floor, stored=True), None
    return strongest_partners(correlation.factor, options, _LIST_LENGTH, floor, correlation.n_samples)


class _Candidates:
    """A function from the graph's present degrees to the keys of pairs that are newly worth scoring."""

    def __init__(self, correlation: SampleCorrelation, options: Options) -> None:
        self._correlation, self._options = correlation, options
        self._partners, self.recall = None, None
        if correlation.n_nodes > _ALL_PAIRS_NODES:
            self._partners, self.recall = screened_partners(correlation, options)
        self._wasted = np.bincount(options.forbidden.ravel(), minlength=correlation.n_nodes)
        self._offered = np.zeros(correlation.n_nodes, np.int64)
        self._calls = 0

    def __call__(self, degree: Ints) -> Ints:
        self._calls += 1
        if self._partners is None:
            first, second = np.triu_indices(len(degree) if self._calls == 1 else 0, 1)
            return first << 32 | second
        wanted = np.maximum(np.maximum(10, 2 * degree + 2) + self._wasted, self._offered)
        keys = self._partners.keys(self._offered, wanted)
        self._offered = wanted
        return np.concatenate([keys, self._among_hubs(self._partners, degree)]) if self._calls == 2 else keys

    def _among_hubs(self, partners: Partners, degree: Ints) -> Ints:
        """Two hubs' lists can fill up with their own neighbours, so the nodes of highest degree are screened alone."""
        crowded = (partners.nodes[:, 10] >= 0) * degree
        most = min(len(degree) // 4, _MAX_HUBS)
        hubs = np.flatnonzero(crowded > max(np.partition(crowded, -most)[-most], 2))
        matrix, quiet = stored_matrix(self._correlation), replace(self._options, progress=silent, client=None)
        source = self._correlation.factor[hubs] if matrix is None else matrix[np.ix_(hubs, hubs)]
        keys = exact_partners(source, quiet, 10, chance_floor(self._correlation), stored=matrix is not None).keys()
        return pair_keys(hubs[pairs_from_keys(keys)])


def edge_correlations(correlation: SampleCorrelation, edges: Pairs, options: Options) -> Floats:
    matrix = stored_matrix(correlation)
    if matrix is not None:
        return matrix[edges[:, 0], edges[:, 1]]
    tasks = [tuple(edges[part].T) for part in spans(len(edges), 8192)]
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
        candidates = _Candidates(correlation, options)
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
    return markov_estimate(edges, weights, probability[keep], "neighbourhood search", candidates.recall, notices)
