"""Array types, lists of node pairs, and the integer keys that stand for pairs."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]
"""float64, unless a docstring says float32."""
Ints: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
Pairs: TypeAlias = NDArray[Any]
"""int64, shape (k, 2). An undirected pair has its smaller node first."""


def no_pairs() -> Pairs:
    return np.empty((0, 2), np.int64)


def pair_keys(pairs: Pairs) -> Ints:
    """One integer for each pair, for sorting and set operations."""
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


def undirected_keys(first: Ints, second: Ints) -> Ints:
    """The `pair_keys` of pairs whose two nodes may come in either order."""
    return np.minimum(first, second).astype(np.int64, copy=False) << 32 | np.maximum(first, second)


def key_ends(keys: Ints) -> tuple[Ints, Ints]:
    return keys >> 32, keys & 0xFFFFFFFF


def pairs_from_keys(keys: Ints) -> Pairs:
    return np.column_stack(key_ends(keys))


def run_starts(ordered: Ints) -> Ints:
    """Where each run of equal values begins."""
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(first)


def distinct(keys: Ints) -> Ints:
    """The sorted distinct keys; on large arrays this is many times faster than `numpy.unique`."""
    ordered = np.sort(keys)
    return ordered[run_starts(ordered)]


def locate(ordered: Ints, keys: Ints) -> tuple[Ints, Mask]:
    """Each key's position among sorted keys, and whether it is there at all."""
    if len(ordered) == 0:
        return np.zeros(len(keys), np.int64), np.zeros(len(keys), bool)
    position = np.minimum(np.searchsorted(ordered, keys), len(ordered) - 1)
    return position, ordered[position] == keys


def symmetric_matrix(n_nodes: int, pairs: Pairs, values: Floats) -> sp.csr_array:
    """The sparse matrix that holds each value at its pair and at the pair's mirror image."""
    first, second = pairs.T
    positions = np.concatenate([first, second]), np.concatenate([second, first])
    return sp.csr_array((np.concatenate([values, values]), positions), shape=(n_nodes, n_nodes))


def edge_matrix(n_nodes: int, pairs: Pairs, values: Floats, *, directed: bool) -> sp.csr_array:
    """The sparse matrix of a graph. A directed edge is held at (source, target) alone."""
    if directed:
        return sp.csr_array((values, tuple(pairs.T)), shape=(n_nodes, n_nodes))
    return symmetric_matrix(n_nodes, pairs, values)
