"""Pairs of nodes that a sparse graph brings close together."""

import numpy as np

from undergraph.arrays import Floats, Ints, Mask, Pairs, pair_keys
from undergraph.selection.structure import locate

_MAX_BRANCHES = 8
_DOMINATED = 0.7


def strongest_neighbours(n_nodes: int, pairs: Pairs, weights: Floats, count: int) -> tuple[Ints, Floats]:
    """Each node's `count` strongest neighbours (-1 for none) and the weights to them (0), shape (nodes, count)."""
    by_size = np.argsort(-np.abs(weights), kind="stable")
    ends = pairs[by_size].ravel()
    order = np.argsort(ends, kind="stable")
    node, degrees = ends[order], np.bincount(ends, minlength=n_nodes)
    rank = np.arange(len(ends)) - (np.cumsum(degrees) - degrees)[node]
    kept = rank < count
    neighbours, values = np.full((n_nodes, count), -1), np.zeros((n_nodes, count))
    neighbours[node[kept], rank[kept]] = ends[order[kept] ^ 1]
    values[node[kept], rank[kept]] = weights[by_size[order[kept] // 2]]
    return neighbours, values


def _paths(n_nodes: int, pairs: Pairs, weights: Floats) -> tuple[Ints, Floats, Floats]:
    """Paths of two steps along each middle node's strongest edges: the key of the ends, the stronger and weaker weight."""
    neighbours, values = strongest_neighbours(n_nodes, pairs, weights, _MAX_BRANCHES)
    stronger, weaker = np.triu_indices(_MAX_BRANCHES, 1)
    middle, choice = np.nonzero((neighbours >= 0)[:, weaker])
    one, other = (middle, stronger[choice]), (middle, weaker[choice])
    keys = np.minimum(neighbours[one], neighbours[other]) << 32 | np.maximum(neighbours[one], neighbours[other])
    return keys, values[one], values[other]


def two_step_pairs(n_nodes: int, pairs: Pairs, weights: Floats) -> tuple[Ints, Floats]:
    """The sorted keys of pairs with a common neighbour, and their entries in W^2. A hub adds only its strongest paths."""
    keys, stronger, weaker = _paths(n_nodes, pairs, weights)
    distinct, position = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(position, stronger * weaker, len(distinct))


def backbone(n_nodes: int, pairs: Pairs, weights: Floats) -> Mask:
    """The edges that are not by far the weakest side of a triangle. `pairs` must be sorted.

    When a Markov model is fitted to another filter, its extra edges are such weak sides.
    """
    keys, _, weaker = _paths(n_nodes, pairs, weights)
    position, closed = locate(pair_keys(pairs), keys)
    kept = np.ones(len(pairs), bool)
    position = position[closed]
    kept[position[np.abs(weights[position]) < _DOMINATED * np.abs(weaker[closed])]] = False
    return kept


def node_sums(n_nodes: int, pairs: Pairs, first: Floats, second: Floats | None = None) -> Floats:
    """For each node, the sum of a value over its pairs; `second` is the value at a pair's second end, if it differs."""
    at_second = first if second is None else second
    return np.bincount(pairs[:, 0], first, n_nodes) + np.bincount(pairs[:, 1], at_second, n_nodes)
