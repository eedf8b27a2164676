"""All that the commutator methods know of the data: an estimate of K, and its noise."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from undergraph.arrays import Floats, Ints


class Noise(ABC):
    """The covariance of the error E in an estimate of K: the paper's Sigma / n."""

    basis: Floats | None = None
    """An orthogonal U. Where it is set, `loadings` takes U' B U in place of each B."""

    @abstractmethod
    def loadings(self, functionals: Floats) -> Floats:
        """One row for each matrix B of a stack; the rows' dot products are the covariances of the sums <B, E>."""

    def rotate(self, matrices: Floats) -> Floats:
        """Express a matrix, or a stack of them, in `basis`."""
        return matrices if self.basis is None else self.basis.T @ matrices @ self.basis


class EntryNoise(Noise):
    """Independent errors in the entries of K, or of U' K U for a `basis` U.

    With `symmetric`, an entry and its mirror image share one error, and only symmetric B may be asked about.
    """

    def __init__(self, std_error: Floats, *, symmetric: bool, basis: Floats | None = None) -> None:
        self.basis = basis
        self.spread = std_error * np.sqrt(2 - np.eye(len(std_error))) if symmetric else std_error

    def loadings(self, functionals: Floats) -> Floats:
        return (functionals * self.spread).reshape(len(functionals), self.spread.size)


class KroneckerNoise(Noise):
    """Cov(E[i, j], E[k, l]) = rows[i, k] columns[j, l], as in a regression."""

    def __init__(self, rows: Floats, columns: Floats) -> None:
        self._left, self._right = covariance_root(rows).T, covariance_root(columns)

    def loadings(self, functionals: Floats) -> Floats:
        return (self._left @ functionals @ self._right).reshape(len(functionals), self._left.size)


class FactorNoise(Noise):
    """Any noise: E.ravel() has covariance ``root @ root.T``, where `root` has N^2 rows."""

    def __init__(self, root: Floats) -> None:
        self._root = root

    def loadings(self, functionals: Floats) -> Floats:
        return functionals.reshape(len(functionals), len(self._root)) @ self._root


def covariance_root(covariance: Floats) -> Floats:
    """A square R with R R' = covariance, which may be singular."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0.0))


@dataclass(frozen=True)
class MatrixEstimate:
    """An estimate of a matrix K that commutes with W. It need not be symmetric."""

    matrix: Floats
    noise: Noise
    n_samples: int
    """The number of observations behind it."""
    on_subset: Callable[[Ints], "MatrixEstimate"] | None = None
    """The estimate from some of the observations, given their rising indices. Only bagging needs it."""

    def entry_errors(self) -> Floats:
        """The standard error of each entry of (K + K') / 2."""
        identity = np.eye(len(self.matrix))
        rows = []
        for unit in identity:
            picks = unit[:, None] * identity[:, None, :]
            rows.append(self.noise.loadings(self.noise.rotate(picks + picks.transpose(0, 2, 1)) / 2))
            rows[-1] = np.linalg.norm(rows[-1], axis=1)
        return np.array(rows)
