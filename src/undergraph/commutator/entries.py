"""The free entries of W, as coordinates in which the Frobenius norm is the Euclidean one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from undergraph.arrays import Floats, Ints, Mask, Pairs
from undergraph.errors import InputError


def allowed_support(
    n_nodes: int, *, forbidden: ArrayLike = (), self_loops: Iterable[int] = (), directed: bool = False
) -> Mask:
    """The complement of the forbidden set F, which is the diagonal less `self_loops`, plus the `forbidden` pairs."""
    allowed = ~np.eye(n_nodes, dtype=bool)
    looped = np.fromiter(self_loops, np.int64)
    allowed[looped, looped] = True
    allowed[tuple(np.asarray(forbidden, np.int64).reshape(-1, 2).T)] = False
    return allowed if directed else allowed & allowed.T


def dense(matrix: Any) -> Floats:
    """A square matrix, sparse or not, as an array of floats."""
    array = np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, float)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not np.isfinite(array).all():
        raise InputError(f"A square matrix of finite numbers is needed; this one has shape {array.shape}.")
    return array


@dataclass(frozen=True)
class Entries:
    """An orthonormal basis of the matrices on a support: one element for each edge, arc or self-loop."""

    n_nodes: int
    pairs: Pairs
    directed: bool = False

    @classmethod
    def of(cls, support: Any, n_nodes: int, *, directed: bool = False) -> Self:
        """From a matrix that is nonzero on the support; None stands for everything off the diagonal."""
        mask = allowed_support(n_nodes) if support is None else dense(support) != 0
        if len(mask) != n_nodes:
            raise InputError(f"The support has {len(mask)} nodes and K has {n_nodes}. They must agree.")
        if not mask.any():
            raise InputError("The support is empty. W needs at least one entry that is not forbidden.")
        return cls(n_nodes, np.argwhere(mask if directed else np.triu(mask | mask.T)), directed)

    def __len__(self) -> int:
        return len(self.pairs)

    def subset(self, chosen: Ints | Mask) -> "Entries":
        return Entries(self.n_nodes, self.pairs[chosen], self.directed)

    @property
    def is_loop(self) -> Mask:
        return self.pairs[:, 0] == self.pairs[:, 1]

    @property
    def height(self) -> Floats:
        """The value that each basis element has at its pair."""
        return np.where(self.is_loop | self.directed, 1.0, np.sqrt(0.5))

    def place(self, values: Floats) -> Floats:
        """The matrix with each value at its pair (and its mirror image); a stack, from rows of values."""
        first, second = self.pairs.T
        matrix = np.zeros((*values.shape[:-1], self.n_nodes, self.n_nodes), values.dtype)
        matrix[..., first, second] = values
        if not self.directed:
            matrix[..., second, first] = values
        return matrix

    def matrix(self, coordinates: Floats) -> Floats:
        return self.place(coordinates * self.height)

    def coordinates(self, matrix: Floats) -> Floats:
        """Those of the orthogonal projection on the support."""
        return (matrix if self.directed else (matrix + matrix.T) / 2)[tuple(self.pairs.T)] / self.height

    def commutators(self, target: Floats, coordinates: Floats) -> Floats:
        """K A - A K for the matrix A of each row of coordinates."""
        matrices = self.matrix(coordinates)
        return target @ matrices - matrices @ target

    def gram(self, target: Floats) -> Floats:
        """The G for which a' G a is the squared norm of K A - A K, in closed form from K, K'K and KK'."""
        k = target - np.trace(target) / self.n_nodes * np.eye(self.n_nodes)  # The shift spares digits.
        inner, outer = k.T @ k, k @ k.T

        def block(rows: Pairs, columns: Pairs) -> Floats:
            tails, heads = np.ix_(rows[:, 0], columns[:, 0]), np.ix_(rows[:, 1], columns[:, 1])
            same_end = inner[tails] * (heads[0] == heads[1]) + outer[heads] * (tails[0] == tails[1])
            return same_end - k[tails] * k[heads] - k.T[tails] * k.T[heads]

        if self.directed:
            return block(self.pairs, self.pairs)
        mirror = self.pairs[:, ::-1]
        across = block(self.pairs, mirror)
        share = np.where(self.is_loop, 0.5, np.sqrt(0.5))
        return (block(self.pairs, self.pairs) + block(mirror, mirror) + across + across.T) * np.outer(share, share)
