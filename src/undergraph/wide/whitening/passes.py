"""The heavy pass: whiten the samples by a Chebyshev series, a block at a time, and take products of rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from undergraph.arrays import Floats, Ints, Pairs
from undergraph.compiled import summing_kernel
from undergraph.parallel import Shared, spans

PRODUCT_DEGREES = np.array([[0, 0], [0, 1], [1, 1], [0, 2], [1, 2], [2, 2]])
"""For each product of a pair, the powers of the operator that are applied to its two rows."""
_BLOCK = 128
_WIDE_BLOCK_NODES = 200_000
_MAX_TASKS = 8
_ENTRIES_PER_TASK = 100_000


@summing_kernel
def _recur(
    indptr: Ints, indices: Ints, data: Floats, source: Floats, base: Floats, share: float, keep: float, target: Floats
) -> None:
    """target = matrix @ source + share * base + keep * target. Every row of the matrix has an entry."""
    width = target.shape[1]
    for i in range(len(target)):
        first, stop = indptr[i], indptr[i + 1]
        a, j = data[first], indices[first]
        for k in range(width):
            target[i, k] = a * source[j, k] + share * base[i, k] + keep * target[i, k]
        for q in range(first + 1, stop, 2):
            other = min(q + 1, stop - 1)
            a, b, j, m = data[q], data[other] * np.float32(other - q), indices[q], indices[other]
            for k in range(width):
                target[i, k] += a * source[j, k] + b * source[m, k]


@summing_kernel
def _add_products(plain: Floats, once: Floats, twice: Floats, pairs: Pairs, out: Floats) -> None:
    """Adds the dot products of `PRODUCT_DEGREES`, each averaged over the two ways round."""
    for e in range(len(pairs)):
        i, j = pairs[e, 0], pairs[e, 1]
        p00 = p01 = p11 = p02 = p12 = p22 = np.float32(0)
        for k in range(plain.shape[1]):
            a0, a1, a2, b0, b1, b2 = plain[i, k], once[i, k], twice[i, k], plain[j, k], once[j, k], twice[j, k]
            p00 += a0 * b0
            p01 += a0 * b1 + a1 * b0
            p11 += a1 * b1
            p02 += a0 * b2 + a2 * b0
            p12 += a1 * b2 + a2 * b1
            p22 += a2 * b2
        out[e, 0] += p00
        out[e, 1] += p01 / 2
        out[e, 2] += p11
        out[e, 3] += p02 / 2
        out[e, 4] += p12 / 2
        out[e, 5] += p22


@dataclass(frozen=True)
class Whitener:
    """Z = g(A) D^-1 X, with g a Chebyshev series."""

    indptr: Ints
    indices: Ints
    doubled: Floats
    """The entries of A, mapped to have their eigenvalues in [-2, 2]. float32, like the rest."""
    standardised: Floats
    """The entries of A on the standard axis."""
    series: Floats
    inverse_scale: Floats

    def _times(self, data: Floats, source: Floats, base: Floats, share: float, keep: float, target: Floats) -> Floats:
        _recur(self.indptr, self.indices, data, source, base, np.float32(share), np.float32(keep), target)  # type: ignore[arg-type]
        return target

    def _blocks(self, slab: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each block of columns: its whitened samples, and two spare arrays of their shape."""
        halved, width = self.doubled / 2, _BLOCK if len(slab) <= _WIDE_BLOCK_NODES else _BLOCK // 4
        for start in range(0, slab.shape[1], width):
            samples = np.multiply(slab[:, start : start + width], self.inverse_scale[:, None], order="C")
            newer, older = self.series[-1] * samples, np.zeros(samples.shape, np.float32)
            for degree in range(len(self.series) - 2, -1, -1):  # Clenshaw's recurrence
                data = self.doubled if degree else halved
                newer, older = self._times(data, newer, samples, self.series[degree], -1, older), newer
            yield newer, older, samples

    def sums(self, slab: Floats, pairs: Pairs, n_moments: int) -> tuple[Floats, Floats]:
        """The pairs' products, and the sums of z' T_k(A) z over the columns z, for k below `n_moments`."""
        products, moments = np.zeros((len(pairs), len(PRODUCT_DEGREES)), np.float32), np.zeros(n_moments)
        for white, once, twice in self._blocks(slab):
            self._times(self.standardised, white, white, 0, 0, once)
            self._times(self.standardised, once, once, 0, 0, twice)
            _add_products(white, once, twice, pairs, products)
            if n_moments:
                moments += self._moments(white, once, n_moments)
        return products, moments

    def _moments(self, white: Floats, spare: Floats, n_moments: int) -> Floats:
        """Two moments from each step of the recurrence. Overwrites both arrays."""
        older, newer = white, self._times(self.doubled / 2, white, white, 0, 0, spare)
        moments = [_inner(older, older), _inner(older, newer)]
        while len(moments) < n_moments:
            older, newer = newer, self._times(self.doubled, newer, newer, 0, -1, older)
            moments += [2 * _inner(older, older) - moments[0], 2 * _inner(older, newer) - moments[1]]
        return np.array(moments)

    def whiten(self, slab: Floats) -> Floats:
        return np.hstack([white for white, _, _ in self._blocks(slab)])


def _inner(one: Floats, other: Floats) -> float:
    return float(np.einsum("ij,ij->i", one, other).sum(dtype=float))


def slabs(factor: Floats) -> list[Shared]:
    """The factor's columns, cut into tasks by its shape alone, so that no sum depends on the number of cores."""
    width = factor.shape[1]
    n_tasks = max(1, min(_MAX_TASKS, -(-width // _BLOCK), 2 * (factor.size // _ENTRIES_PER_TASK // 2)))
    return [Shared(factor[:, columns]) for columns in spans(width, -(-width // n_tasks))]
