"""Pairs of nodes that a sparse graph brings close together."""

from collections.abc import Iterator

import numpy as np

from undergraph.arrays import Floats, Ints, Mask, Pairs, locate, pair_keys, undirected_keys

_MAX_BRANCHES = 8
_WEAK_SIDE = 0.7
_WEAK_AT_BOTH_ENDS = 0.35


def sorted_edges(pairs: Pairs, weights: Floats) -> tuple[Pairs, Floats]:
    order = np.argsort(pair_keys(pairs))
    return pairs[order], weights[order]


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
    """Two-step paths along each middle node's strongest edges: the ends' key, the stronger and the weaker weight."""
    neighbours, values = strongest_neighbours(n_nodes, pairs, weights, _MAX_BRANCHES)
    stronger, weaker = np.triu_indices(_MAX_BRANCHES, 1)
    middle, choice = np.nonzero((neighbours >= 0)[:, weaker])
    one, other = (middle, stronger[choice]), (middle, weaker[choice])
    keys = undirected_keys(neighbours[one], neighbours[other])
    return keys, values[one], values[other]


def two_step_keys(n_nodes: int, pairs: Pairs, weights: Floats) -> Ints:
    """The keys of pairs with a common neighbour, with repeats. A hub adds only its strongest paths."""
    return _paths(n_nodes, pairs, weights)[0]


def closes_triangle(n_nodes: int, pairs: Pairs, weights: Floats) -> Mask:
    return locate(np.sort(two_step_keys(n_nodes, pairs, weights)), pair_keys(pairs))[1]


def walks_from(starts: Ints, n_nodes: int, pairs: Pairs, weights: Floats) -> Iterator[tuple[Ints, Floats]]:
    """For two steps and then three: the sorted keys of the pairs first reached, and their entries in that power of W.

    A walk leaves each node by one of its strongest edges.
    """
    neighbours, values = strongest_neighbours(n_nodes, pairs, weights, _MAX_BRANCHES)
    here, product, reached = (
        starts,
        np.ones(len(starts)),
        np.sort(np.concatenate([pair_keys(pairs), undirected_keys(starts, starts)])),
    )
    for length in (1, 2, 3):
        walk, branch = np.nonzero(neighbours[here] >= 0)
        starts, here, product = starts[walk], neighbours[here[walk], branch], product[walk] * values[here[walk], branch]
        if length > 1:
            keys = undirected_keys(starts, here)
            new = ~locate(reached, keys)[1]
            found, position = np.unique(keys[new], return_inverse=True)
            yield found, np.bincount(position, product[new], len(found))
            reached = np.sort(np.concatenate([reached, found]))


def backbone(n_nodes: int, pairs: Pairs, weights: Floats) -> Mask:
    """The edges that are neither the weak side of a triangle nor among the weak ones at both ends.

    When a Markov model is fitted to another filter, its extra edges are weak in these ways. `pairs` must be sorted.
    """
    sizes, strongest = np.abs(weights), np.zeros(n_nodes)
    np.maximum.at(strongest, pairs.ravel(), sizes.repeat(2))
    kept = sizes >= _WEAK_AT_BOTH_ENDS * np.minimum(strongest[pairs[:, 0]], strongest[pairs[:, 1]])
    keys, _, weaker = _paths(n_nodes, pairs, weights)
    position, closed = locate(pair_keys(pairs), keys)
    position = position[closed]
    kept[position[sizes[position] < _WEAK_SIDE * np.abs(weaker[closed])]] = False
    return kept


def node_sums(n_nodes: int, pairs: Pairs, first: Floats, second: Floats | None = None) -> Floats:
    """For each node, the sum of a value over its pairs; `second` is the value at a pair's second end, if it differs."""
    at_second = first if second is None else second
    return np.bincount(pairs[:, 0], first, n_nodes) + np.bincount(pairs[:, 1], at_second, n_nodes)
