"""The Chow-Liu forest: the spanning tree of the strongest correlations, without its insignificant edges."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.special import expit

from undergraph.arrays import (
    Floats,
    Ints,
    Pairs,
    distinct,
    locate,
    pair_keys,
    pairs_from_keys,
    symmetric_matrix,
    undirected_keys,
)
from undergraph.covariance import SampleCorrelation
from undergraph.errors import InputError, spell
from undergraph.parallel import blas_threads, map_tasks, spans
from undergraph.problem import GraphEstimate, Options
from undergraph.selection import sampled_prior, select, vague_prior
from undergraph.selection.structure import learn_structure
from undergraph.wide.markov import MarkovEvidence, Screen, chance_floor, edge_correlations, markov_estimate
from undergraph.wide.neighbourhoods import Search
from undergraph.wide.partners import Partners, tile_side
from undergraph.wide.precision import Weights
from undergraph.wide.regressions import Regressions, corrected_samples, stored_matrix
from undergraph.wording import counted

_MISFIT_LOG_ODDS = 3.0


def fit_tree(correlation: SampleCorrelation, options: Options) -> GraphEstimate:
    """The likeliest forest, with partial correlations as weights and a notice if the data need further edges."""
    n_nodes, n_samples = correlation.n_nodes, correlation.n_samples
    n_pairs = max(n_nodes * (n_nodes - 1) // 2 - len(options.forbidden), 1)
    if len(options.required) + _components(n_nodes, options.required).max() + 1 != n_nodes:
        raise InputError(
            f"The required edges form a cycle, which a tree cannot hold. Drop one, or use {spell(method='markov')}."
        )
    with blas_threads(1):
        screen = Screen(correlation, options)
        partners = screen.partners
        edges = _spanning_forest(correlation, partners, options)
        values = np.clip(edge_correlations(correlation, edges, options), -1 + 1e-9, 1 - 1e-9)
        unit = np.full(len(edges), corrected_samples(float(n_samples)) ** -0.5)
        required = locate(np.sort(pair_keys(options.required)), pair_keys(edges))[1]
        sizes = np.sign(values) * np.sqrt(-np.log1p(-(values**2)))
        prior = sampled_prior(sizes / unit, unit, np.zeros(len(edges)), len(edges), n_pairs, n_samples)
        probability = expit(prior.posterior_log_odds(sizes, unit, np.where(required, np.inf, 0.0)))
        keep = select(probability)
        edges, values = edges[keep], np.maximum(values[keep], 1e-12 if options.nonnegative else -1.0)
        missing = _count_missing(correlation, edges, partners, options)

    notices: tuple[str, ...] = ()
    if missing:
        notices = (
            f"A tree does not fit these data: the evidence is clear for {counted(missing, 'further pair')}, "
            f"and the tree has no room for them. Use {spell(method='auto')}.",
        )
    weights = _weights(n_nodes, edges, values, n_samples)
    estimate = markov_estimate(edges, weights, probability[keep], "Chow-Liu forest", screen)
    return replace(estimate, evidence=MarkovEvidence(correlation, edges, prior), notices=notices)


def _components(n_nodes: int, edges: Pairs) -> Ints:
    return connected_components(symmetric_matrix(n_nodes, edges, np.ones(len(edges))), directed=False)[1]


def _spanning_forest(correlation: SampleCorrelation, partners: Partners, options: Options) -> Pairs:
    """The maximum spanning forest of the correlations above the screen's floor, by Boruvka's method.

    Each component takes its strongest link to the outside. A full list may hide that link behind
    stronger ones inside the component; only such variables are scanned again.
    """
    n_nodes, floor = correlation.n_nodes, chance_floor(correlation)
    hidden = np.where(partners.nodes[:, -1] >= 0, partners.bar, 0.0)
    nodes, others, values = partners.found()
    strength = values if options.nonnegative else np.abs(values)
    keys = undirected_keys(nodes, others)
    allowed = (strength > 0) & ~locate(np.sort(pair_keys(options.forbidden)), keys)[1]
    links, strength = pairs_from_keys(keys[allowed]), strength[allowed].astype(float)
    forest = options.required
    while True:
        group = _components(n_nodes, forest)
        outward = group[links[:, 0]] != group[links[:, 1]]
        links, strength = links[outward], strength[outward]
        best = np.zeros(group.max() + 1)
        np.maximum.at(best, group[links].ravel(), np.repeat(strength, 2))
        # The largest component can wait for the others to reach it, and would cost most to scan.
        choosing = np.arange(len(best)) != np.bincount(group).argmax()
        doubtful = np.flatnonzero(choosing[group] & (hidden > best[group]))
        if len(doubtful):
            reached, hidden[doubtful] = _strongest_outside(correlation, doubtful, group, options)
            hidden[doubtful] *= hidden[doubtful] > floor
            found = np.sort(np.column_stack([doubtful, reached]), axis=1)[hidden[doubtful] > 0]
            links, strength = np.vstack([links, found]), np.append(strength, hidden[doubtful][hidden[doubtful] > 0])
            np.maximum.at(best, group[links].ravel(), np.repeat(strength, 2))
        chosen = ((strength[:, None] == best[group[links]]) & choosing[group[links]]).any(axis=1)
        if not chosen.any():
            return pairs_from_keys(np.sort(pair_keys(forest)))
        forest = _without_cycles(n_nodes, forest, pairs_from_keys(distinct(pair_keys(links[chosen]))))


def _without_cycles(n_nodes: int, forest: Pairs, links: Pairs) -> Pairs:
    """The forest with the new links. Links of equal strength can close a cycle, and then one is left out."""
    costs = np.repeat([1.0, 2.0], [len(forest), len(links)])
    graph = sp.csr_array((costs, np.vstack([forest, links]).T.astype(np.int32)), shape=(n_nodes, n_nodes))
    return np.sort(np.column_stack(sp.coo_array(minimum_spanning_tree(graph)).coords), axis=1).astype(np.int64)


def _strongest_outside(
    correlation: SampleCorrelation, nodes: Ints, group: Ints, options: Options
) -> tuple[Ints, Floats]:
    """For each of `nodes`, its strongest allowed correlate in another group, and that strength."""
    n_nodes, matrix = correlation.n_nodes, stored_matrix(correlation)
    forbidden = symmetric_matrix(n_nodes, options.forbidden, np.ones(len(options.forbidden)))
    side = tile_side(1 if matrix is not None else correlation.factor.shape[1])

    def scan(rows: Ints, columns: slice) -> tuple[Ints, Floats]:
        tile = correlation.factor[rows] @ correlation.factor[columns].T if matrix is None else matrix[rows, columns]
        strength = (tile if options.nonnegative else np.abs(tile)) * (group[rows, None] != group[columns])
        strength[forbidden[rows][:, columns].nonzero()] = 0
        return strength.argmax(axis=1) + columns.start, strength.max(axis=1)

    tiles = [(rows, columns) for rows in spans(len(nodes), side) for columns in spans(n_nodes, side)]
    tasks = [(nodes[rows], columns) for rows, columns in tiles]
    reached, best = np.zeros(len(nodes), np.int64), np.zeros(len(nodes))
    results = map_tasks(scan, tasks, options, stage="Joining subtrees", local=True)
    for (rows, _), (partner, strength) in zip(tiles, results, strict=True):
        reached[rows] = np.where(strength > best[rows], partner, reached[rows])
        best[rows] = np.maximum(best[rows], strength)
    return reached, best


def _count_missing(correlation: SampleCorrelation, edges: Pairs, partners: Partners, options: Options) -> int:
    """How many other pairs are clearly dependent given the forest."""
    search = Search(Regressions(correlation, options), options)
    search.start_from(edges)
    search.consider(np.concatenate([partners.keys(), learn_structure(correlation.n_nodes, edges).wedge_keys]))
    z, unit = search.scores[~search.is_edge].T
    log_odds = vague_prior(0, search.n_pairs, correlation.n_samples).posterior_log_odds(z * unit, unit)
    return int(np.count_nonzero((log_odds > _MISFIT_LOG_ODDS) & ((z > 0) | (not options.nonnegative))))


def _weights(n_nodes: int, edges: Pairs, correlations: Floats, n_samples: float) -> Weights:
    """Maximum likelihood, in closed form, with errors by the delta method.

    With r an edge's correlation, its entry is r / (1 - r^2) and it adds r^2 / (1 - r^2) to the diagonal
    at both ends. In units of its own deviation (1 - r^2) / sqrt(n), an edge's error has correlation
    r s / 2 with that of an adjacent edge s, and r s t^2 / 2 with one beyond an edge t.
    """
    square = correlations**2
    entry = correlations / (1 - square)

    def others(values: Floats) -> Floats:
        """At each end of each edge, the sum over the node's other edges."""
        return np.bincount(edges.ravel(), np.repeat(values, 2), n_nodes)[edges.T] - values

    diagonal = 1 + np.bincount(edges.ravel(), np.repeat(entry * correlations, 2), n_nodes)
    ends = diagonal[edges.T]
    weight = entry / np.sqrt(ends[0] * ends[1])
    own = (1 + square) / ((1 - square) * np.sqrt(ends[0] * ends[1])) - weight * entry * (1 / ends).sum(axis=0)
    pull = others(entry * correlations) / ends
    scatter = others(entry**2 * (1 - square / 2)) / ends**2 + pull**2 / 2
    variance = own**2 - own * weight * correlations * pull.sum(axis=0)
    variance += weight**2 * (scatter.sum(axis=0) + square * pull[0] * pull[1])
    return Weights(weight, np.sqrt(np.maximum(variance, 1e-18) / n_samples), diagonal)
