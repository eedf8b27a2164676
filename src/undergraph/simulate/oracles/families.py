"""Graphs of known treewidth, and others that are hard to search."""

from collections.abc import Callable
from functools import partial

import numpy as np

from undergraph.arrays import Ints, Pairs, pair_keys, pairs_from_keys
from undergraph.simulate.graphs import GRAPHS, chain_pairs, tree_pairs


def _uniform_parents(n_nodes: int, rng: np.random.Generator) -> Ints:
    """Aldous's construction: once its labels are shuffled, every labelled tree is equally likely."""
    return np.minimum(np.arange(n_nodes - 1), rng.integers(n_nodes, size=n_nodes - 1))


TREES: dict[str, Callable[[int, np.random.Generator], Ints]] = {
    "uniform": _uniform_parents,
    "recursive": lambda n_nodes, rng: tree_pairs(n_nodes, rng)[:, 0],
    "binary": lambda n_nodes, rng: np.arange(n_nodes - 1) // 2,
    "path": lambda n_nodes, rng: np.arange(n_nodes - 1),
    "star": lambda n_nodes, rng: np.zeros(n_nodes - 1, np.int64),
}
"""The parents of nodes 1, 2, ...; each comes before its child."""


def _distinct(pairs: Pairs) -> Pairs:
    return pairs_from_keys(np.unique(pair_keys(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1))))


def _lattice(n_nodes: int, sides: tuple[int, ...]) -> Pairs:
    """The first nodes of a lattice with these sides, and one more that is as long as it needs to be."""
    nodes, found, stride = np.arange(n_nodes), [], 1
    for side in (*sides, n_nodes):
        first = nodes[(nodes // stride % side < side - 1) & (nodes + stride < n_nodes)]
        found.append(np.column_stack([first, first + stride]))
        stride *= side
    return np.concatenate(found)


def _cycle(n_nodes: int, rng: np.random.Generator) -> Pairs:
    return _distinct(np.vstack([chain_pairs(n_nodes, rng), [0, n_nodes - 1]]))


def _regular(n_nodes: int, rng: np.random.Generator) -> Pairs:
    """A random cycle and a random matching: every degree is 3, but for a few where the two coincide."""
    matching = rng.permutation(n_nodes)[: n_nodes // 2 * 2].reshape(-1, 2)
    return _distinct(np.vstack([_cycle(n_nodes, rng), matching]))


def _partial_k_tree(width: int, n_nodes: int, rng: np.random.Generator) -> Pairs:
    """Each new node joins a clique of nodes with degrees below 3 width + 2: one for sure, the others at 70%."""
    first = range(min(width, n_nodes))
    edges, cliques = [(a, b) for b in first for a in range(b)], [tuple(first)]
    degree = [width - 1] * width + [0] * n_nodes
    for node in range(width, n_nodes):
        while True:
            index = int(rng.random() * len(cliques))
            clique = cliques[index]
            if len(cliques) == 1 or all(degree[member] < 3 * width + 2 for member in clique):
                break
            cliques[index] = cliques[-1]
            cliques.pop()
        joined = rng.random(width) < 0.7
        joined[int(rng.random() * width)] = True
        for place, member in enumerate(clique):
            cliques.append((*clique[:place], *clique[place + 1 :], node))
            if joined[place]:
                edges.append((member, node))
                degree[member] += 1
                degree[node] += 1
    return np.array(edges, np.int64).reshape(-1, 2)


def _series_parallel(n_nodes: int, rng: np.random.Generator) -> Pairs:
    """Each new node splits an edge, or runs beside it where the degrees are below 6."""
    edges, degree = [(0, 1)], [1, 1] + [2] * n_nodes
    for node in range(2, n_nodes):
        index = int(rng.random() * len(edges))
        first, second = edges[index]
        if rng.random() < 0.5 and max(degree[first], degree[second]) < 6:
            edges.append((first, second))
            degree[first] += 1
            degree[second] += 1
        edges[index] = (first, node)
        edges.append((second, node))
    return np.array(edges, np.int64)


def _blocks(n_nodes: int, rng: np.random.Generator) -> Pairs:
    """Blocks of 2 to 6 nodes, each a cycle with half of its chords, hung on any earlier node."""
    edges, count = [], 1
    while count < n_nodes:
        block = [int(rng.integers(count)), *range(count, min(count + int(rng.integers(1, 6)), n_nodes))]
        count = block[-1] + 1
        for b in range(len(block)):
            edges += [(block[a], block[b]) for a in range(b) if b - a in (1, len(block) - 1) or rng.random() < 0.5]
    return np.array(edges, np.int64)


def _disconnected(n_nodes: int, rng: np.random.Generator) -> Pairs:
    """Five components of different kinds, and about ten nodes on their own."""
    size = max(n_nodes - 10, n_nodes // 2) // 5
    kinds = ("3-tree", "grid", "cycle", "3-regular", "uniform") if size >= 2 else ()
    parts = [FAMILIES[kind](size, rng) + index * size for index, kind in enumerate(kinds)]
    return np.concatenate([np.empty((0, 2), np.int64), *parts])


def _tree(kind: str, n_nodes: int, rng: np.random.Generator) -> Pairs:
    return np.column_stack([TREES[kind](n_nodes, rng), np.arange(1, n_nodes)])


FAMILIES: dict[str, Callable[[int, np.random.Generator], Pairs]] = {
    **GRAPHS,
    **{kind: partial(_tree, kind) for kind in TREES},
    "cycle": _cycle,
    "ladder": lambda n_nodes, rng: _lattice(n_nodes, (2,)),
    "strip": lambda n_nodes, rng: _lattice(n_nodes, (3,)),
    "grid": lambda n_nodes, rng: _lattice(n_nodes, (round(n_nodes**0.5),)),
    "3d-grid": lambda n_nodes, rng: _lattice(n_nodes, (round(n_nodes ** (1 / 3)),) * 2),
    "3-regular": _regular,
    "series-parallel": _series_parallel,
    "blocks": _blocks,
    **{f"{width}-tree": partial(_partial_k_tree, width) for width in range(2, 6)},
    "disconnected": _disconnected,
}
