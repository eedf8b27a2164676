"""The functions of an exact K: the matrices that have one eigenvalue on each of K's eigenspaces."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from undergraph.arrays import Floats, Ints, Pairs
from undergraph.commutator.spectrum import group_labels

_BLOCK_PAIRS = 4096


@dataclass(frozen=True)
class Eigenspaces:
    """A function of K has one coordinate for each eigenspace, scaled so that the norm is the Frobenius norm."""

    vectors: Floats
    labels: Ints
    """Each eigenvector's eigenspace."""
    values: Floats
    """K's rising eigenvalue on each eigenspace."""
    root_sizes: Floats

    @classmethod
    def of(cls, values: Floats, vectors: Floats, tolerance: float) -> Self:
        """Eigenvalues within `tolerance` of each other count as one."""
        labels = group_labels(values, tolerance)
        sizes = np.bincount(labels)
        return cls(np.ascontiguousarray(vectors), labels, np.bincount(labels, values) / sizes, np.sqrt(sizes))

    def matrix(self, coordinates: Floats) -> Floats:
        return (self.vectors * (coordinates / self.root_sizes)[self.labels]) @ self.vectors.T

    def coordinates(self, matrix: Floats) -> Floats:
        """Those of the nearest function of K."""
        return np.bincount(self.labels, np.einsum("ij,ij->j", self.vectors, matrix @ self.vectors)) / self.root_sizes

    def entry_rows(self, pairs: Pairs) -> Floats:
        """The linear map from coordinates to the given entries; one off the diagonal counts for its mirror too."""
        first, second = pairs.T
        rows = self.vectors[first] * self.vectors[second]
        if len(self.values) < len(self.labels):
            rows = np.add.reduceat(rows, np.searchsorted(self.labels, np.arange(len(self.values))), axis=1)
        return rows / self.root_sizes * np.where(first == second, 1.0, np.sqrt(2))[:, None]

    def by_violation(self, zeros: Pairs) -> tuple[Floats, Floats]:
        """An orthonormal basis, as columns, and the rising norm that each element has on the entries `zeros`."""
        size = len(self.values)
        triangle = np.zeros((0, size))
        for start in range(0, len(zeros), _BLOCK_PAIRS):
            triangle = np.vstack([triangle, self.entry_rows(zeros[start : start + _BLOCK_PAIRS])])
            if len(triangle) > size:
                triangle = np.asarray(np.linalg.qr(triangle, mode="r"))
        _, norms, basis = np.linalg.svd(np.vstack([triangle, np.zeros((size - len(triangle), size))]))
        return basis[::-1].T, norms[::-1]
