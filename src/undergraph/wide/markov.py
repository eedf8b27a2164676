"""The Gaussian graphical model at any size: screen, search, weigh."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import expit, ndtri

from undergraph.arrays import Floats, Ints, Pairs, pair_keys, pairs_from_keys, undirected_keys
from undergraph.covariance import SampleCorrelation
from undergraph.filters import Filter
from undergraph.limits import ALL_PAIRS_NODES
from undergraph.parallel import blas_threads, map_tasks, row_blocks
from undergraph.problem import GraphEstimate, Options, silent
from undergraph.selection import EdgePrior
from undergraph.wide.neighbourhoods import Search
from undergraph.wide.partners import Partners, exact_partners
from undergraph.wide.precision import Weights, estimate_weights, precision_matrix
from undergraph.wide.regressions import Regressions, corrected_samples, stored_matrix
from undergraph.wide.screen import strongest_partners

_LIST_LENGTH = 32
_FIRST_PARTNERS = 10
_CHANCE_PARTNERS = 6
_MAX_HUBS = 4096
_CLEAR_Z = 5
"""An edge with a smaller z-score is faint: other rows of the same kind might well lose it."""
_PATCH_SHARE = 0.05
"""99 in 100 Gaussian DAGs, the exact models with the most opposing edges, stay below this share, plus 2."""
_MAX_EDGES_PER_NODE = 12


def chance_floor(correlation: SampleCorrelation) -> float:
    """The size of correlation that a variable reaches with only a few others by chance."""
    z = -ndtri(min(_CHANCE_PARTNERS / correlation.n_nodes, 1.0) / 2)
    return math.sqrt(-math.expm1(-z * z / corrected_samples(float(correlation.n_samples))))


class Screen:
    """Each variable's strongest correlates above the `chance_floor`. They are found once, on first use."""

    def __init__(self, correlation: SampleCorrelation, options: Options) -> None:
        self._correlation, self._options = correlation, options
        self.recall: float | None = None
        """The share of a sample's clear edges that a sign-bit screen found; None after an exact one."""

    @cached_property
    def partners(self) -> Partners:
        source, options = self._correlation, self._options
        matrix, floor = stored_matrix(source), chance_floor(source)
        if matrix is not None:
            return exact_partners(matrix, options, min(_LIST_LENGTH, len(matrix)), floor, stored=True)
        partners, self.recall = strongest_partners(source.factor, options, _LIST_LENGTH, floor, source.n_samples)
        return partners


class _Candidates:
    """A function from the graph's present degrees to the keys of pairs that are newly worth scoring."""

    def __init__(self, correlation: SampleCorrelation, options: Options, screen: Screen) -> None:
        self._correlation, self._options = correlation, options
        self._partners = screen.partners if correlation.n_nodes > ALL_PAIRS_NODES else None
        self._wasted = np.bincount(options.forbidden.ravel(), minlength=correlation.n_nodes)
        self._offered = np.zeros(correlation.n_nodes, np.int64)
        self._calls = 0

    def __call__(self, degree: Ints) -> Ints:
        self._calls += 1
        if self._partners is None:
            first, second = np.triu_indices(len(degree) if self._calls == 1 else 0, 1)
            return undirected_keys(first, second)
        wanted = np.maximum(np.maximum(_FIRST_PARTNERS, 2 * degree + 2) + self._wasted, self._offered)
        keys = self._partners.keys(self._offered, wanted)
        self._offered = wanted
        return np.concatenate([keys, self._among_hubs(self._partners, degree)]) if self._calls == 2 else keys

    def _among_hubs(self, partners: Partners, degree: Ints) -> Ints:
        """Two hubs' lists can fill up with their own neighbours, so the nodes of highest degree are screened alone."""
        crowded = (partners.nodes[:, _FIRST_PARTNERS] >= 0) * degree
        most = min(len(degree) // 4, _MAX_HUBS)
        hubs = np.flatnonzero(crowded > max(np.partition(crowded, -most)[-most], 2))
        matrix, quiet = stored_matrix(self._correlation), replace(self._options, progress=silent, client=None)
        source = self._correlation.factor[hubs] if matrix is None else matrix[np.ix_(hubs, hubs)]
        floor = chance_floor(self._correlation)
        keys = exact_partners(source, quiet, _FIRST_PARTNERS, floor, stored=matrix is not None).keys()
        return pair_keys(hubs[pairs_from_keys(keys)])


def edge_correlations(correlation: SampleCorrelation, edges: Pairs, options: Options) -> Floats:
    matrix = stored_matrix(correlation)
    if matrix is not None:
        return matrix[edges[:, 0], edges[:, 1]]
    tasks = [tuple(edges[part].T) for part in row_blocks(len(edges), correlation.factor.shape[1])]
    return np.concatenate([np.empty(0), *map_tasks(correlation.entries, tasks, options, local=True)])


@dataclass(frozen=True)
class MarkovEvidence:
    """The `PairEvidence` of a Markov graph, for pairs that are not its edges."""

    correlation: SampleCorrelation
    edges: Pairs
    prior: EdgePrior
    node_errors: Floats | None = None
    """The model's own error at each node. A pair has the smaller of its two."""

    def __call__(self, pairs: Pairs) -> tuple[Floats, Floats, Floats]:
        regressions = Regressions(self.correlation, Options())
        regressions.update(np.ones(self.correlation.n_nodes, bool), self.edges)
        z, unit = regressions.scores(pairs).T
        std_error = unit if self.node_errors is None else np.hypot(unit, self.node_errors[pairs].min(axis=1))
        weight = np.clip(z * unit, -1, 1)
        return weight, std_error, np.minimum(self.prior.probability(weight, std_error), 0.5)


def markov_estimate(edges: Pairs, weights: Weights, probability: Floats, route: str, screen: Screen) -> GraphEstimate:
    return GraphEstimate(
        n_nodes=len(weights.diagonal),
        pairs=edges,
        weight=weights.partial_correlation,
        route=route if screen.recall is None else f"{route} after a sign-bit screen",
        std_error=weights.std_error,
        probability=probability,
        filter=Filter("markov"),
        scale=weights.diagonal**-0.5,
        precision=precision_matrix(edges, weights),
        predictability=1 - 1 / weights.diagonal,
        details={} if screen.recall is None else {"screen_recall": screen.recall},
    )


def is_patched(correlation: SampleCorrelation, edges: Pairs, weights: Floats, options: Options, times: int = 1) -> bool:
    """Whether so many edges are patches that the Markov model cannot be exact.

    A patch opposes a clear correlation of over twice its own size. The true edges that oppose their correlation, such
    as those between the parents of a common effect, are few, and most are about as large as it. They are
    also well clear of the noise, whereas patches trail off into it, so one that is not faint counts half. A search
    that is under way has patches that later moves remove, so it asks for several `times` the limit.
    """
    values, sizes = edge_correlations(correlation, edges, options), np.abs(weights)
    noise = correlation.n_samples**-0.5
    patches = (values * weights < 0) & (np.abs(values) > np.maximum(2 * sizes, 3 * noise))
    count = np.where(sizes[patches] < _CLEAR_Z * noise, 1, 0.5).sum()
    return bool(count > times * (2 + _PATCH_SHARE * len(edges)))


def fit_markov(
    correlation: SampleCorrelation,
    options: Options,
    screen: Screen | None = None,
    *,
    give_up_at: float | None = None,
    start: GraphEstimate | None = None,
) -> GraphEstimate:
    """The graph of conditional dependences, with partial correlations as weights.

    The screen takes time in proportion to the number of pairs; all else, and all memory, in proportion to the
    number of variables. With `give_up_at` the search stops, with `converged` False, once its graph has more edges
    than that, is dense, or plainly `is_patched`.
    """
    screen = screen or Screen(correlation, options)
    with blas_threads(1):
        regressions = Regressions(correlation, options)
        search = Search(regressions, options)
        if give_up_at is not None:
            search.max_edges = min(give_up_at, _MAX_EDGES_PER_NODE * correlation.n_nodes) + len(options.required)
            search.is_pointless = partial(is_patched, correlation, options=options, times=2)
        if start is not None:
            search.follow(start)
        probability = expit(search.run(_Candidates(correlation, options, screen)))
        if not (keep := (probability > 0.5) | search.abandoned).all():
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
    estimate = markov_estimate(edges, weights, probability[keep], "neighbourhood search", screen)
    evidence = MarkovEvidence(correlation, edges, search.prior)
    return replace(estimate, evidence=evidence, notices=notices, converged=not search.abandoned)
