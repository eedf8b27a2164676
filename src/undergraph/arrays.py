"""Array types, and lists of node pairs."""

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


def pairs_from_keys(keys: Ints) -> Pairs:
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def symmetric_matrix(n_nodes: int, pairs: Pairs, values: Floats) -> sp.csr_array:
    """The sparse matrix that holds each value at its pair and at the pair's mirror image."""
    first, second = pairs.T
    positions = np.concatenate([first, second]), np.concatenate([second, first])
    return sp.csr_array((np.concatenate([values, values]), positions), shape=(n_nodes, n_nodes))
