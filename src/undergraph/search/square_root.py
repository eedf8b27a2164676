"""A starting graph for filters under which nodes two steps apart correlate more than neighbours do."""

import numpy as np

from undergraph.arrays import Floats, Ints, Pairs, pair_keys, pairs_from_keys
from undergraph.compiled import kernel
from undergraph.covariance import SampleCorrelation

_MAX_BRANCHES = 24
"""Paths through a node use this many of its candidates at most, which bounds the work at hubs."""


def square_roots(correlation: SampleCorrelation, candidates: Pairs) -> list[Floats]:
    """Weights W on the candidates for which |correlation| is about a W + W^2, for a = 0 and for a = 0.3.

    About six candidates a node, the most correlated pairs, are enough. Multiplicative updates from
    a flat start let the pairs that explain other pairs grow. A start that follows the correlations
    would settle on the graph of two-step pairs instead.
    """
    entries = correlation.entries(candidates[:, 0], candidates[:, 1])
    one, other, ends = _paths(candidates, np.abs(entries))
    keys, position = np.unique(np.concatenate([pair_keys(candidates), pair_keys(ends)]), return_inverse=True)
    own, closing = position[: len(candidates)], position[len(candidates) :]
    target = np.maximum(np.abs(correlation.entries(*pairs_from_keys(keys).T)) - correlation.n_samples**-0.5, 0)
    roots = []
    for direct in (0.0, 0.3):
        weights = 0.1 * (0.15 / (target[own] + 0.02) if direct else np.ones(len(candidates)))
        _improve(weights, direct, target, own, one, other, closing)
        roots.append(np.copysign(weights, entries))
    return roots


@kernel
def _improve(weights: Floats, direct: float, target: Floats, own: Ints, one: Ints, other: Ints, closing: Ints) -> None:
    """Multiplicative updates in place. The path of candidates `one` and `other` spans the pair `closing`."""
    model, pull, push = np.empty(len(target)), np.empty(len(weights)), np.empty(len(weights))
    for _ in range(120):
        model[:] = 0.0
        for path in range(len(closing)):
            model[closing[path]] += weights[one[path]] * weights[other[path]]
        for e in range(len(weights)):
            model[own[e]] += direct * weights[e]
            pull[e], push[e] = direct * target[own[e]], direct * model[own[e]] + 1e-12
        for path in range(len(closing)):
            for e, beside in ((one[path], weights[other[path]]), (other[path], weights[one[path]])):
                pull[e] += target[closing[path]] * beside
                push[e] += model[closing[path]] * beside
        for e in range(len(weights)):
            weights[e] = max(weights[e] * (pull[e] / push[e]) ** 0.6, 1e-9)


def _paths(pairs: Pairs, strength: Floats) -> tuple[Ints, Ints, Pairs]:
    """Every two pairs that share a node, and the two other ends."""
    middle, far, index = pairs.ravel(), pairs[:, ::-1].ravel(), np.repeat(np.arange(len(pairs)), 2)
    order = np.lexsort((-strength[index], middle))
    rank = np.arange(len(order)) - np.searchsorted(middle[order], middle[order])
    order, rank = order[rank < _MAX_BRANCHES], rank[rank < _MAX_BRANCHES]
    later = np.repeat(np.arange(len(order)), rank)
    earlier = later - 1 - (np.arange(len(later)) - np.repeat(np.cumsum(rank) - rank, rank))
    one, other = order[later], order[earlier]
    return index[one], index[other], np.sort(np.column_stack([far[one], far[other]]), axis=1)
