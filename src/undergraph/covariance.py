"""Covariance sources: solvers ask for entries and blocks, wherever those are stored."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpstrf

from undergraph.arrays import Floats, Ints

_BATCH = 256


def as_correlation(covariance: Floats) -> Floats:
    return covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))


class CovarianceSource(ABC):
    """A symmetric matrix that is read in batches."""

    n_nodes: int

    @abstractmethod
    def entries(self, rows: Ints, columns: Ints) -> Floats:
        """The entry at each (row, column); the two arrays have one length."""

    def block(self, rows: Ints, columns: Ints) -> Floats:
        """The submatrix of shape (rows, columns)."""
        flat = self.entries(np.repeat(rows, len(columns)), np.tile(columns, len(rows)))
        return flat.reshape(len(rows), len(columns))


class StoredCovariance(CovarianceSource):
    """A square array, in memory or mapped from disk."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix
        self.n_nodes = len(matrix)

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        return np.asarray(self.matrix[rows, columns], float)


class SampleCorrelation(CovarianceSource):
    """A sample correlation matrix, held as a factor, as the matrix itself, or both.

    Parameters
    ----------
    n_samples
        The effective number of independent rows: a correlation that is truly zero has variance
        1 / n_samples. It need not equal the factor's width.
    factor
        One vector of length 1 for each variable, shape (variables, width); dot products are
        correlations. Standardised columns of data are such a factor. It may be mapped from disk.
    matrix
        The correlation matrix.
    """

    def __init__(self, n_samples: float, *, factor: Floats | None = None, matrix: Floats | None = None) -> None:
        self.n_samples = float(n_samples)
        if factor is not None:
            self.factor = np.ascontiguousarray(factor, np.float32)
        if matrix is not None:
            self.matrix = matrix
        self.n_nodes = len(self.factor if matrix is None else matrix)

    @property
    def holds_matrix(self) -> bool:
        """Whether `matrix` was given or has been formed, so that asking for it costs nothing."""
        return "matrix" in vars(self)

    @cached_property
    def factor(self) -> Floats:
        """float32, C-contiguous. From a matrix it is the pivoted Cholesky factor."""
        triangle, pivots, rank, _ = dpstrf(self.matrix, lower=True)
        factor = np.empty((self.n_nodes, rank), np.float32)
        factor[pivots - 1] = np.tril(triangle)[:, :rank]
        return factor

    @cached_property
    def matrix(self) -> Floats:
        """The whole matrix. Only routes for narrow data may ask for it."""
        everything = np.arange(self.n_nodes)
        return self.block(everything, everything)

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        if self.holds_matrix:
            return self.matrix[rows, columns]
        values = np.empty(len(rows))
        for start in range(0, len(rows), _BATCH):
            batch = slice(start, start + _BATCH)
            values[batch] = np.vecdot(self.factor[rows[batch]], self.factor[columns[batch]])
        return values

    def block(self, rows: Ints, columns: Ints) -> Floats:
        return self.factor[rows].astype(float) @ self.factor[columns].astype(float).T
