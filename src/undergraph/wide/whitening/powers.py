"""Exact entries of the first four powers of a sparse symmetric matrix, and the information that they determine."""

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, Pairs
from undergraph.compiled import summing_kernel
from undergraph.wide.whitening.spectrum import N_POWERS


@summing_kernel
def _power_entries(indptr: Ints, indices: Ints, data: Floats, pairs: Pairs, square: Floats, out: Floats) -> None:
    """`square` is all zero before and after. It holds one row of the square, which adjacent pairs can share."""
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


@summing_kernel
def _profiled_information(
    indptr: Ints, indices: Ints, data: Floats, pairs: Pairs, beside: Ints, kernels: Floats, square: Floats, out: Floats
) -> None:
    """The local parameters are the two units, the competing edges, and last the pair. `ends` index into `nodes`."""
    most = 3 + 2 * beside.shape[1]
    nodes, ends, gram = np.empty(most, np.int64), np.empty((most, 2), np.int64), np.empty((most, most))
    couples, entries = np.empty((most * most, 2), np.int64), np.empty((most * most, N_POWERS))
    place = np.empty((most, most), np.int64)
    for e in range(len(pairs)):
        for side in range(2):
            nodes[side], ends[side, 0], ends[side, 1] = pairs[e, side], side, side
        n_local = 2
        for slot in range(2 * beside.shape[1]):
            side = slot % 2
            nodes[n_local], ends[n_local, 0], ends[n_local, 1] = beside[nodes[side], slot // 2], side, n_local
            if nodes[n_local] >= 0 and nodes[n_local] != nodes[1 - side]:
                n_local += 1
        ends[n_local, 0], ends[n_local, 1] = 0, 1

        count = 0
        for a in range(n_local):
            for b in range(a + 1):
                couples[count, 0], couples[count, 1], place[a, b], place[b, a] = nodes[a], nodes[b], count, count
                count += 1
        _power_entries(indptr, indices, data, couples[:count], square, entries)

        for a in range(n_local + 1):
            for b in range(a + 1):
                ik, jl = place[ends[a, 0], ends[b, 0]], place[ends[a, 1], ends[b, 1]]
                il, jk = place[ends[a, 0], ends[b, 1]], place[ends[a, 1], ends[b, 0]]
                kind, total = int(a >= 2) + int(b >= 2), 0.0
                for k in range(N_POWERS):
                    for m in range(N_POWERS):
                        total += kernels[kind, k, m] * (
                            entries[ik, k] * entries[jl, m] + entries[il, k] * entries[jk, m]
                        )
                gram[a, b] = total

        for pivot in range(n_local):
            for a in range(pivot + 1, n_local + 1):
                ratio = gram[a, pivot] / (abs(gram[pivot, pivot]) + 1e-9)
                for b in range(pivot + 1, a + 1):
                    gram[a, b] -= ratio * gram[b, pivot]
        out[e] = gram[n_local, n_local]


def profiled_information(matrix: sp.csr_array, pairs: Pairs, beside: Ints, kernels: Floats) -> Floats:
    """One sample's information on each pair's weight, when its ends' units and nearby weights are unknown too.

    Parameters
    ----------
    beside
        For each node, the other ends of its competing edges, or -1.
    kernels
        Shape (3, 5, 5): the products node by node, node by pair and pair by pair of the instruments,
        as polynomials in two eigenvalues.
    """
    out, square = np.empty(len(pairs)), np.zeros(matrix.shape[0])
    _profiled_information(matrix.indptr, matrix.indices, matrix.data, pairs, beside, kernels, square, out)
    return out
