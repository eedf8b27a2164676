"""Sums over pairs of eigenvectors, in O(rank) an entry.

Fisher entries have the form sum_ab kernel[a, b] U[i, a] U[k, a] U[j, b] U[l, b]. The kernel is a
smooth function of two eigenvalues, so a few terms s_r v_r v_r' reproduce it, and with
P_r = U diag(v_r) U' the entry is sum_r s_r P_r[i, k] P_r[j, l].
"""

from dataclasses import dataclass

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.compiled import summing_kernel

_MAX_RANK = 20


@dataclass(frozen=True)
class Expansion:
    factors: Floats
    """s_r, shape (rank,)."""
    matrices: Floats
    """P_r, shape (rank, nodes, nodes)."""

    @classmethod
    def of(cls, kernel: Floats, vectors: Floats, tolerance: float = 1e-4) -> "Expansion":
        """Expand a symmetric kernel. Rows are balanced first, so that small ones keep their relative accuracy."""
        size = np.sqrt(np.abs(kernel.diagonal())) + 1e-2 * np.sqrt(np.abs(kernel).mean(axis=1)) + 1e-150
        balanced = kernel / size / size[:, None]
        span, lengths = np.empty((_MAX_RANK, len(kernel))), np.vecdot(balanced, balanced)
        span = span[: _spanning_rows(balanced.copy(), lengths, tolerance**2 * lengths.mean(), span)]
        factors, rotation = np.linalg.eigh(span @ balanced @ span.T)
        kept = np.abs(factors) > tolerance * np.abs(factors).max(initial=0)
        profiles = rotation.T[kept] @ span * size
        return cls(factors[kept], (vectors * profiles[:, None, :]) @ vectors.T)

    def between_pairs(self, first: Ints, second: Ints, sign: Floats | None = None) -> Floats:
        """Half the kernel-weighted inner products of the pairs' directions, in the eigenbasis.

        The direction of (i, j) is e_i e_j' + e_j e_i'. With `sign`, it also has -sign at (i, i) and (j, j).
        """
        out = np.zeros((len(first), len(first)))
        _between_pairs(self.factors, self.matrices, first.copy(), second.copy(), _signs(sign), out)
        return out

    def pairs_with_nodes(self, first: Ints, second: Ints, sign: Floats | None = None) -> Floats:
        """The same between each pair's direction and each node's e_k e_k'."""
        total = np.zeros((len(first), self.matrices.shape[1]))
        for factor, matrix in zip(self.factors, self.matrices, strict=True):
            if sign is None:
                total += factor * matrix[first] * matrix[second]
            else:
                total -= (factor * sign / 2)[:, None] * (matrix[first] - sign[:, None] * matrix[second]) ** 2
        return total


def _signs(sign: Floats | None) -> Floats:
    return np.empty(0) if sign is None else sign


@summing_kernel
def _spanning_rows(rows: Floats, lengths: Floats, floor: float, basis: Floats) -> int:
    """Gram-Schmidt on the longest row left, until no squared length exceeds `floor`. Returns the rank."""
    size = len(rows)
    for rank in range(len(basis)):
        longest = 0
        for i in range(size):
            if lengths[i] > lengths[longest]:
                longest = i
        if not lengths[longest] > floor:
            return rank
        direction, norm = basis[rank], lengths[longest] ** 0.5
        for j in range(size):
            direction[j] = rows[longest, j] / norm
        for i in range(size):
            row, along, left = rows[i], 0.0, 0.0
            for j in range(size):
                along += row[j] * direction[j]
            for j in range(size):
                row[j] -= along * direction[j]
                left += row[j] * row[j]
            lengths[i] = left
    return len(basis)


@summing_kernel
def _between_pairs(factors: Floats, matrices: Floats, first: Ints, second: Ints, sign: Floats, out: Floats) -> None:
    for e in range(len(first)):
        row = out[e]
        for r in range(len(factors)):
            one, other, factor = matrices[r, first[e]], matrices[r, second[e]], factors[r]
            if len(sign):
                for f in range(e + 1):
                    k, m = np.uintp(first[f]), np.uintp(second[f])
                    product = one[k] - sign[e] * other[k] - sign[f] * (one[m] - sign[e] * other[m])
                    row[f] += 0.5 * factor * sign[e] * sign[f] * product * product
            else:
                for f in range(e + 1):
                    k, m = np.uintp(first[f]), np.uintp(second[f])
                    row[f] += factor * (one[k] * other[m] + one[m] * other[k])
        for f in range(e):
            out[f, e] = row[f]
