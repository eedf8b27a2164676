"""Random graphs of any size."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Pairs, pair_keys, pairs_from_keys, symmetric_matrix
from undergraph.errors import InputError

Seed: TypeAlias = int | np.random.Generator | None


def generator(rng: Seed) -> np.random.Generator:
    """The same numbers every time, unless a seed is given."""
    return np.random.default_rng(0 if rng is None else rng)


def random_pairs(n_nodes: int, rng: np.random.Generator, n_edges: int | None = None) -> Pairs:
    """Edges drawn uniformly; by default two for each node."""
    n_edges = min(2 * n_nodes if n_edges is None else n_edges, n_nodes * (n_nodes - 1) // 2)
    keys = np.empty(0, np.int64)
    while len(keys) < n_edges:
        drawn = np.sort(rng.integers(n_nodes, size=(n_edges - len(keys), 2)), axis=1)
        keys = np.union1d(keys, pair_keys(drawn[drawn[:, 0] != drawn[:, 1]]))
    return pairs_from_keys(keys)


def grid_pairs(n_nodes: int, rng: np.random.Generator) -> Pairs:
    """The grid nearest to a square that has exactly `n_nodes`."""
    height = max(side for side in range(1, int(n_nodes**0.5) + 1) if n_nodes % side == 0)
    cells = np.arange(n_nodes).reshape(height, -1)
    across = np.column_stack([cells[:, :-1].ravel(), cells[:, 1:].ravel()])
    return np.vstack([across, np.column_stack([cells[:-1].ravel(), cells[1:].ravel()])])


def chain_pairs(n_nodes: int, rng: np.random.Generator) -> Pairs:
    return np.column_stack([np.arange(n_nodes - 1), np.arange(1, n_nodes)])


def tree_pairs(n_nodes: int, rng: np.random.Generator) -> Pairs:
    """(parent, child) for each child in turn; the parent is any earlier node."""
    children = np.arange(1, n_nodes)
    return np.column_stack([rng.integers(children), children])


def hub_pairs(n_nodes: int, rng: np.random.Generator) -> Pairs:
    """Preferential attachment: each new node joins two others, chosen in proportion to their degrees."""
    ends = [0, 1]
    for node in range(2, n_nodes):
        targets: set[int] = set()
        while len(targets) < 2:
            targets.add(ends[rng.integers(len(ends))])
        for target in sorted(targets):
            ends += [target, node]
    return np.array(ends).reshape(-1, 2)


GRAPHS: dict[str, Callable[[int, np.random.Generator], Pairs]] = {
    "random": random_pairs,
    "grid": grid_pairs,
    "chain": chain_pairs,
    "tree": tree_pairs,
    "hubs": hub_pairs,
}


def graph(kind: str, n_nodes: int, *, weights: tuple[float, float] = (0.6, 1.0), rng: Seed = None) -> sp.csr_array:
    """The adjacency matrix of one of `GRAPHS`, with weights drawn uniformly from a range."""
    if kind not in GRAPHS:
        raise InputError(f"Unknown graph {kind!r}. Choose from {', '.join(GRAPHS)}.")
    if n_nodes < 2:
        raise InputError(f"A graph needs at least 2 nodes; {n_nodes} were asked for.")
    random = generator(rng)
    pairs = GRAPHS[kind](n_nodes, random)
    return symmetric_matrix(n_nodes, pairs, random.uniform(*weights, len(pairs)))
