"""Exact entries of the first four powers of a sparse symmetric matrix, and the information that they determine."""

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, Pairs
from undergraph.compiled import kernel, summing_kernel
from undergraph.wide.whitening.spectrum import N_POWERS

MAX_BESIDE = 5
"""The most edges at each end of a pair that are allowed to compete with it."""


@summing_kernel
def _power_entries(indptr: Ints, indices: Ints, data: Floats, pairs: Pairs, square: Floats, out: Floats) -> None:
    """`square` is all zero before and after. It holds one row of the square, so equal first nodes should be adjacent."""
    for e in range(len(pairs)):
        i, j = pairs[e, 0], pairs[e, 1]
        if e == 0 or i != pairs[e - 1, 0]:
            for q in range(indptr[i], indptr[i + 1]):
                for r in range(indptr[indices[q]], indptr[indices[q] + 1]):
                    square[indices[r]] += data[q] * data[r]
        first = third = fourth = 0.0
        for q in range(indptr[j], indptr[j + 1]):
            k, onward = indices[q], 0.0
            for r in range(indptr[k], indptr[k + 1]):
                onward += data[r] * square[indices[r]]
            first += data[q] if k == i else 0.0
            third += data[q] * square[k]
            fourth += data[q] * onward
        out[e, 0], out[e, 1], out[e, 2], out[e, 3], out[e, 4] = 1.0 if i == j else 0.0, first, square[j], third, fourth
        if e + 1 == len(pairs) or i != pairs[e + 1, 0]:
            for q in range(indptr[i], indptr[i + 1]):
                for r in range(indptr[indices[q]], indptr[indices[q] + 1]):
                    square[indices[r]] = 0.0


def power_entries(matrix: sp.csr_array, pairs: Pairs) -> Floats:
    """Shape (pairs, 5). A pair costs as much as there are walks of two steps from its ends."""
    out = np.empty((len(pairs), N_POWERS))
    _power_entries(matrix.indptr, matrix.indices, matrix.data, pairs, np.zeros(matrix.shape[0]), out)
    return out


@kernel
def _local_information(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    pairs: Pairs,
    signs: Floats,
    beside: Ints,
    beside_signs: Floats,
    laplacian: bool,
    kernels: Floats,
    square: Floats,
    out: Floats,
) -> None:
    """See `profiled_information`. A parameter moves the operator by x y' + y x', where x and y each touch two nodes."""
    most = 3 + 2 * beside.shape[1]
    nodes, ends = np.empty(most, np.int64), np.empty((most, 2), np.int64)
    x, y = np.empty((most, 2)), np.empty((most, 2))
    couples, entries = np.empty((most * most, 2), np.int64), np.empty((most * most, N_POWERS))
    powers, gram, forms = np.empty((most, most, N_POWERS)), np.empty((most, most)), np.empty((4, N_POWERS))
    for e in range(len(pairs)):
        size = 2
        for side in range(2):
            nodes[side], ends[side, 0], ends[side, 1] = pairs[e, side], side, side
            x[side, 0], x[side, 1], y[side, 0], y[side, 1] = 1.0, 0.0, 0.5, 0.0
        for slot in range(2 * beside.shape[1] + 1):
            if slot == 2 * beside.shape[1]:
                side, other, sign = 0, 1, signs[e]
            else:
                side, other = slot % 2, size
                nodes[size], sign = beside[nodes[side], slot // 2], beside_signs[nodes[side], slot // 2]
                if nodes[size] < 0 or nodes[size] == nodes[1 - side]:
                    continue
            ends[size, 0], ends[size, 1] = side, other
            x[size, 0], x[size, 1] = 1.0, -sign if laplacian else 0.0
            y[size, 0], y[size, 1] = -sign / 2 if laplacian else 0.0, 0.5 if laplacian else 1.0
            size += 1

        count = 0
        for a in range(size - 1):
            for b in range(a + 1):
                couples[count, 0], couples[count, 1] = nodes[a], nodes[b]
                count += 1
        _power_entries(indptr, indices, data, couples[:count], square, entries)
        count = 0
        for a in range(size - 1):
            for b in range(a + 1):
                for k in range(N_POWERS):
                    powers[a, b, k] = powers[b, a, k] = entries[count, k]
                count += 1

        for a in range(size):
            for b in range(a + 1):
                for k in range(N_POWERS):
                    xx = yy = xy = yx = 0.0
                    for m in range(2):
                        near, far = powers[ends[a, m], ends[b, 0], k], powers[ends[a, m], ends[b, 1], k]
                        with_x, with_y = near * x[b, 0] + far * x[b, 1], near * y[b, 0] + far * y[b, 1]
                        xx, xy = xx + x[a, m] * with_x, xy + x[a, m] * with_y
                        yx, yy = yx + y[a, m] * with_x, yy + y[a, m] * with_y
                    forms[0, k], forms[1, k], forms[2, k], forms[3, k] = xx, yy, xy, yx
                kind, total = int(a >= 2) + int(b >= 2), 0.0
                for k in range(N_POWERS):
                    for m in range(N_POWERS):
                        total += kernels[kind, k, m] * (forms[0, k] * forms[1, m] + forms[2, k] * forms[3, m])
                gram[a, b] = total

        floor = 1e-3 * gram[size - 1, size - 1] + 1e-12
        for pivot in range(size - 1):
            for a in range(pivot + 1, size):
                ratio = gram[a, pivot] / (max(gram[pivot, pivot], 0.0) + (floor if pivot >= 2 else 1e-12))
                for b in range(pivot + 1, a + 1):
                    gram[a, b] -= ratio * gram[b, pivot]
        out[e] = max(gram[size - 1, size - 1], floor)


def profiled_information(
    matrix: sp.csr_array,
    pairs: Pairs,
    signs: Floats,
    beside: tuple[Ints, Floats],
    laplacian: bool,
    kernels: Floats,
) -> Floats:
    """One sample's information on each pair's weight, when its ends' units and nearby weights are unknown too.

    Parameters
    ----------
    signs
        The sign of each pair's weight, on which a Laplacian's diagonal depends.
    beside
        For each node, the other ends of its competing edges (-1 for none), and those edges' signs.
    kernels
        Shape (3, 5, 5): the products node by node, node by edge and edge by edge of the instruments,
        as polynomials in two eigenvalues.
    """
    out = np.empty(len(pairs))
    arrays = matrix.indptr, matrix.indices, matrix.data
    _local_information(*arrays, pairs, signs, *beside, laplacian, kernels, np.zeros(matrix.shape[0]), out)
    return out
