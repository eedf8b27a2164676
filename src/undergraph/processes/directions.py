"""The derivatives of K in a model's parameters, and their inner products.

Moving one entry (i, j) of W moves f(W) by a few matrices of rank one, sum_r L_r[:, i] R_r[j, :].
So do a node's unit and its observation error. Only the filter's parameters need a dense matrix each.
"""

from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.compiled import summing_kernel
from undergraph.parallel import map_tasks
from undergraph.problem import Options

_BLOCK_ENTRIES = 2**20
_FIRST, _END, _ONE, _OTHER, _SIDES = range(5)
"""The columns of `Directions.table`."""


@dataclass(frozen=True)
class Directions:
    """The derivatives of a matrix of shape (N, M): first those in `table`, then those in `dense`."""

    left: Floats
    """Shape (N, terms, N): a vector for each node and term."""
    right: Floats
    """Shape (N, terms, M)."""
    baseline: Floats
    """Like `right`, or with no rows. Node i's is subtracted from every right vector that meets a left vector of i."""
    table: Ints
    """Rows (first term, last term + 1, i, j, sides), each the sum of outer(left[i, t], right[j, t]) over those terms.

    With 2 sides the same sum for (j, i) is added.
    """
    dense: Floats
    """Shape (parameters, N, M)."""

    def __len__(self) -> int:
        return len(self.table) + len(self.dense)

    def along(self, matrices: Floats) -> Floats:
        """The inner product of each direction with each of a stack of matrices, shape (matrices, directions)."""
        n_nodes = len(self.left)
        carried = (self.left.reshape(-1, n_nodes) @ matrices).reshape(len(matrices), *self.right.shape)
        out = np.zeros((len(matrices), len(self)))
        _inner_products(carried, self.right, self.baseline, self.table, out)
        out[:, len(self.table) :] = np.tensordot(matrices, self.dense, ((1, 2), (1, 2)))
        return out

    def entrywise_gram(self, weight: Floats, options: Options) -> Floats:
        """The sums of weight * J * J' over the entries, for all directions J and J'. It costs O(N M) for each."""
        root, height = np.sqrt(weight), max(1, _BLOCK_ENTRIES // (weight.shape[1] * max(len(self), 1)))

        def over_rows(top: int) -> Floats:
            rows = root[top : top + height]
            block = np.zeros((len(self), *rows.shape))
            _write_out(self.left, self.right, self.baseline, self.table, top, block)
            block[len(self.table) :] = self.dense[:, top : top + height]
            block *= rows
            flat = block.reshape(len(self), rows.size)
            return flat @ flat.T

        if height >= len(root):
            return over_rows(0)
        return reduce(iadd, map_tasks(over_rows, [(top,) for top in range(0, len(root), height)], options, local=True))

    def kronecker_gram(self, by_row: Floats, by_column: Floats) -> Floats:
        """The traces of by_row J by_column J' transposed, at a cost for each that does not grow with N."""
        left, right = self.left.reshape(-1, len(by_row)), self.right.reshape(-1, len(by_column))
        gram, k = np.zeros((len(self), len(self))), len(self.table)
        _separable_gram(left @ by_row @ left.T, right @ by_column @ right.T, self.left.shape[1], self.table, gram)
        if len(self.dense):
            gram[k:] = self.along(by_row @ self.dense @ by_column)
            gram[:k, k:] = gram[k:, :k].T
        return gram


@summing_kernel
def _inner_products(carried: Floats, right: Floats, baseline: Floats, table: Ints, out: Floats) -> None:
    for c in range(len(carried)):
        for e in range(len(table)):
            total = 0.0
            for side in range(table[e, _SIDES]):
                i, j = table[e, _ONE + side], table[e, _OTHER - side]
                for t in range(table[e, _FIRST], table[e, _END]):
                    for m in range(right.shape[2]):
                        total += carried[c, i, t, m] * right[j, t, m]
                    if len(baseline):
                        for m in range(right.shape[2]):
                            total -= carried[c, i, t, m] * baseline[i, t, m]
            out[c, e] = total


@summing_kernel
def _write_out(left: Floats, right: Floats, baseline: Floats, table: Ints, top: int, out: Floats) -> None:
    """Rows `top` onward of each direction."""
    vector = np.empty(right.shape[2])
    for e in range(len(table)):
        for side in range(table[e, _SIDES]):
            i, j = table[e, _ONE + side], table[e, _OTHER - side]
            for t in range(table[e, _FIRST], table[e, _END]):
                for m in range(len(vector)):
                    vector[m] = right[j, t, m] - (baseline[i, t, m] if len(baseline) else 0.0)
                for row in range(out.shape[1]):
                    factor = left[i, t, top + row]
                    for m in range(len(vector)):
                        out[e, row, m] += factor * vector[m]


@summing_kernel
def _separable_gram(lefts: Floats, rights: Floats, n_terms: int, table: Ints, out: Floats) -> None:
    """`lefts` and `rights` hold the inner products of the vectors, each numbered node * n_terms + term."""
    for e in range(len(table)):
        for side in range(table[e, _SIDES]):
            for t in range(table[e, _FIRST], table[e, _END]):
                one, other = lefts[table[e, _ONE + side] * n_terms + t], rights[table[e, _OTHER - side] * n_terms + t]
                for f in range(e + 1):
                    k, m, total = table[f, _ONE] * n_terms, table[f, _OTHER] * n_terms, 0.0
                    for s in range(table[f, _FIRST], table[f, _END]):
                        at_k, at_m = np.uintp(k + s), np.uintp(m + s)
                        total += one[at_k] * other[at_m] + (table[f, _SIDES] - 1) * one[at_m] * other[at_k]
                    out[e, f] += total
        for f in range(e):
            out[f, e] = out[e, f]
