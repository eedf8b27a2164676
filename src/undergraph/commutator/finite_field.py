"""Exact linear algebra modulo the prime 2^31 - 1, on int64 arrays of residues."""

import numpy as np

from undergraph.arrays import Ints
from undergraph.compiled import kernel

PRIME = 2**31 - 1
_INNER = 2**11
"""Sums of this many products of an 11-bit limb and a residue are exact in float64."""


def random_residues(rng: np.random.Generator, *shape: int) -> Ints:
    return rng.integers(1, PRIME, shape)


def product(left: Ints, right: Ints) -> Ints:
    """The matrix product, through BLAS: `right` is cut into three limbs, so that no sum is rounded."""
    total = np.zeros((len(left), right.shape[1]), np.int64)
    for start in range(0, len(right), _INNER):
        whole, part = left[:, start : start + _INNER].astype(float), right[start : start + _INNER]
        for shift in (0, 11, 22):
            total += (whole @ (part >> shift & 2047).astype(float)).astype(np.int64) % PRIME << shift
        total %= PRIME
    return total


@kernel
def _fold(x: int) -> int:
    """A number below 2^33 with the same residue, since 2^31 is 1."""
    return (x & PRIME) + (x >> 31)


@kernel
def reciprocal(x: int) -> int:
    result, exponent = 1, PRIME - 2
    while exponent:
        if exponent & 1:
            result = result * x % PRIME
        x, exponent = x * x % PRIME, exponent >> 1
    return result


@kernel
def add_multiple(target: Ints, factor: int, source: Ints) -> None:
    factor &= PRIME
    for k in range(len(target)):
        x = _fold(_fold(target[k] + factor * (source[k] & PRIME)))
        target[k] = x - PRIME if x >= PRIME else x


@kernel
def _eliminate(matrix: Ints, pivots: Ints) -> int:
    rank = 0
    for column in range(matrix.shape[1]):
        row = rank
        while row < len(matrix) and matrix[row, column] == 0:
            row += 1
        if row == len(matrix):
            continue
        scale = reciprocal(matrix[row, column])
        for k in range(column, matrix.shape[1]):
            value = matrix[row, k] * scale % PRIME
            matrix[row, k] = matrix[rank, k]
            matrix[rank, k] = value
        for other in range(len(matrix)):
            if other != rank and matrix[other, column]:
                add_multiple(matrix[other, column:], PRIME - matrix[other, column], matrix[rank, column:])
        pivots[rank] = column
        rank += 1
    return rank


def echelon(matrix: Ints) -> tuple[Ints, Ints]:
    """The nonzero rows of the reduced row echelon form, and each one's pivot column."""
    reduced, pivots = np.array(matrix, np.int64, order="C"), np.empty(len(matrix), np.int64)
    rank = _eliminate(reduced, pivots)
    return reduced[:rank], pivots[:rank]


def null_basis(reduced: Ints, pivots: Ints) -> Ints:
    """Columns that span the null space, from `echelon`."""
    free = np.setdiff1d(np.arange(reduced.shape[1]), pivots)
    basis = np.zeros((reduced.shape[1], len(free)), np.int64)
    basis[free, np.arange(len(free))] = 1
    basis[pivots] = -reduced[:, free] % PRIME
    return basis


@kernel
def apply_repeatedly(matrix: Ints, rows: Ints) -> None:
    """Make each row after the first, which must be zero, the symmetric matrix times the row before."""
    for t in range(1, len(rows)):
        for i in range(len(matrix)):
            add_multiple(rows[t], rows[t - 1, i], matrix[i])


@kernel
def multiply_polynomials(coefficients: Ints, first: Ints, second: Ints, out: Ints) -> None:
    """Add to each row of `out` the product of two polynomials, given as indices of rows of `coefficients`."""
    size = coefficients.shape[1]
    for e in range(len(first)):
        for a in range(size):
            add_multiple(out[e, a : a + size], coefficients[first[e], a], coefficients[second[e]])
