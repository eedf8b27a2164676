"""A quick test of a Markov fit.

Under another filter the precision matrix gains a multiple of W^2. Two nodes with a common neighbour
are then still correlated once each is regressed on its own neighbours, and all such pairs lean one way.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr

from undergraph.arrays import Floats, Ints, Pairs, locate, pair_keys, pairs_from_keys
from undergraph.covariance import SampleCorrelation
from undergraph.parallel import row_blocks
from undergraph.problem import GoodnessOfFit, GraphEstimate, Options
from undergraph.wide.whitening.pairs import backbone, closes_triangle, sorted_edges, walks_from

_WALKS = 2500, 10_000
"""The fewest and the most walks that are sampled."""
_AMPLE_NODES = 1500
_HARMLESS_SHARE = 0.35
"""Of z-scores beyond 1; noise alone gives 0.317."""
_HARMLESS_AGREEMENT = 0.3
_OVERLAP = 1.5
"""Pairs with nearby ends are not independent. This is their variance inflation on a near-singular chain."""
_HARMLESS_SLOPE = 0.03
"""Edges too weak to find, and the errors of the weights, can give a true Markov model a slope of this size."""


def markov_misfit(correlation: SampleCorrelation, markov: GraphEstimate, options: Options) -> GoodnessOfFit:
    """Test the Markov filter against its neighbours among the smooth filters.

    The ratio is the mean squared z-score of the pairs two steps apart that are not edges. Only a few
    thousand of them are looked at, however many nodes there are.
    """
    residual = residual_misfit(correlation, markov, options)
    p_values = [residual.p_value, *_chord_p_values(correlation, markov)]
    return GoodnessOfFit(residual.ratio, min(1.0, len(p_values) * min(p_values)))


def residual_misfit(correlation: SampleCorrelation, markov: GraphEstimate, options: Options) -> GoodnessOfFit:
    """The part of the test that finds the Markov fit wrong, and not only wasteful of edges."""
    edges, weights = sorted_edges(markov.pairs, markov.weight)
    keys, square = next(walks_from(_sample(markov, edges, 2), markov.n_nodes, edges, weights))
    allowed = ~locate(np.sort(pair_keys(options.forbidden)), keys)[1] & (square != 0)
    if not allowed.any():
        return GoodnessOfFit(1.0, 1.0)
    z = math.sqrt(correlation.n_samples) * residual_correlations(correlation, markov, pairs_from_keys(keys[allowed]))
    p_value = 2 * min(_leaning(z, square[allowed], correlation.n_samples), _scattered(z), 0.5)
    return GoodnessOfFit(float(np.mean(z * z)), p_value)


def _chord_p_values(correlation: SampleCorrelation, markov: GraphEstimate) -> Iterator[float]:
    """For pairs two and three strong edges apart, if enough edges are weak."""
    edges, weights = sorted_edges(markov.pairs, markov.weight)
    strong = backbone(markov.n_nodes, edges, weights)
    if np.count_nonzero(~strong) <= 2 + len(edges) / 50:
        return
    for keys, power in walks_from(_sample(markov, edges[strong], 3), markov.n_nodes, edges[strong], weights[strong]):
        position, is_edge = locate(pair_keys(edges), keys)
        direct = np.where(is_edge, weights[position], 0.0)
        direct[~is_edge] = residual_correlations(correlation, markov, pairs_from_keys(keys[~is_edge]))
        yield _agreeing(direct, power)


def may_hide_a_filter(markov: GraphEstimate) -> bool:
    """Whether a graph that passed `markov_misfit` deserves the filter fit all the same.

    Short, weak chords are what a Markov fit makes of any other filter. They prove nothing, since
    Markov graphs can have them too, but with few nodes the test may be too weak to tell.
    """
    if markov.n_nodes > _AMPLE_NODES or not len(markov.pairs):
        return False
    edges, weights = sorted_edges(markov.pairs, markov.weight)
    chords = closes_triangle(markov.n_nodes, edges, weights)
    weak_share = np.mean(chords & ~backbone(markov.n_nodes, edges, weights))
    return bool(chords.mean() > 0.5 or weak_share > 0.1)


def echo_agreement(correlation: SampleCorrelation, graph: GraphEstimate) -> float:
    """From -1 to 1: how far the residual correlations of the pairs two steps apart share the sign of W^2.

    One filter acts on all paths alike, so what a Markov fit of its graph leaves is of one sign: negative if the
    filter is flatter than Markov. The misfit of a real table has both.
    """
    edges, weights = sorted_edges(graph.pairs, graph.weight)
    keys, square = next(walks_from(_sample(graph, edges, 2), graph.n_nodes, edges, weights))
    residual = residual_correlations(correlation, graph, pairs_from_keys(keys))
    return float(np.sign(residual) @ square / np.abs(square).sum()) if square.any() else 0.0


def _sample(markov: GraphEstimate, edges: Pairs, length: int) -> Ints:
    """Nodes that start a few thousand walks of this length, evenly spread in the order of their units."""
    degree = np.minimum(np.bincount(edges.ravel(), minlength=markov.n_nodes), 8)
    linked = np.flatnonzero(degree)
    n_walks = degree.sum() * (degree @ degree / max(degree.sum(), 1) - 1) ** (length - 1)
    return linked[np.argsort(_scale(markov)[linked])[:: 1 + int(n_walks / np.clip(2 * markov.n_nodes, *_WALKS))]]


def _scale(markov: GraphEstimate) -> Floats:
    return np.ones(markov.n_nodes) if markov.scale is None else markov.scale


def residual_correlations(correlation: SampleCorrelation, markov: GraphEstimate, pairs: Pairs) -> Floats:
    """For each pair, the correlation of what its two nodes' neighbours leave unexplained."""
    nodes = np.arange(markov.n_nodes)
    rows, columns = np.concatenate([markov.pairs, markov.pairs[:, ::-1], np.column_stack([nodes, nodes])]).T
    entries = np.concatenate([-markov.weight, -markov.weight, np.ones(len(nodes))]) / _scale(markov)[columns]
    entries /= np.bincount(rows, np.abs(entries))[rows]  # Near-singular data would overflow float32.
    regressions = sp.csr_array((entries.astype(np.float32), (rows, columns)), shape=(len(nodes), len(nodes)))
    found = np.empty(len(pairs))
    for block in row_blocks(len(pairs), correlation.factor.shape[1]):
        needed, position = np.unique(pairs[block].T, return_inverse=True)
        residuals = regressions[needed] @ correlation.factor
        first, second = position.reshape(2, -1)
        lengths = np.sqrt(np.einsum("ij,ij->i", residuals, residuals)) + 1e-15
        products = np.einsum("ij,ij->i", residuals[first], residuals[second])
        found[block] = products / (lengths[first] * lengths[second])
    return found


def _leaning(z: Floats, square: Floats, n_samples: float) -> float:
    """The p-value of the slope of the residual correlations on W^2."""
    total = float(square @ square)
    slope = float(square @ z) / total
    scatter = float(square**2 @ (z - slope * square) ** 2) / total
    harmless = (_HARMLESS_SLOPE + 10 / n_samples) * math.sqrt(n_samples)
    return 2 * float(ndtr((harmless - abs(slope)) * math.sqrt(total / (_OVERLAP * max(scatter, 1.0)))))


def _scattered(z: Floats) -> float:
    """The p-value of the z-scores' typical size. It is blind to a few large ones, which may be missed edges."""
    share = float(np.mean(np.abs(z) > 1.0)) - _HARMLESS_SHARE
    return float(ndtr(-share * math.sqrt(len(z) / (0.25 * _OVERLAP))))


def _agreeing(direct: Floats, power: Floats) -> float:
    """The p-value of a sign test: whether the direct links of most pairs follow a power of W, or all oppose it.

    A Markov fit can take up another filter with weak edges and leave no residual. True weak edges,
    like those between a child's two parents, follow a power too, but at few of the pairs.
    """
    sizes = np.abs(power)
    if not sizes.any():
        return 1.0
    surplus = abs(np.sign(direct) @ power) - _HARMLESS_AGREEMENT * sizes.sum()
    return 2 * float(ndtr(-surplus / math.sqrt(sizes @ sizes)))
