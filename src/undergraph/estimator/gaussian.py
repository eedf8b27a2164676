"""A result as a Gaussian law for the rows as the user has them.

The fitted model describes the prepared columns, which may be ranks or differences. So a Markov model is refitted to
the raw columns on its graph. Any other model has no zeros to keep, and is the target of a shrinkage estimator.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_factor, cho_solve

from undergraph.arrays import Floats
from undergraph.errors import InputError
from undergraph.result import Recovery
from undergraph.tables.columns import dense

_MOST_SWEEPS, _TOLERANCE = 1000, 1e-10


class Gaussian:
    """It is positive definite: a constant column is given a small variance, and takes no part in the density."""

    def __init__(self, result: Recovery, rows: Any, location: Floats) -> None:
        centred = dense(rows) - location
        self.location = location
        self.varies = np.fmax.reduce(centred) > np.fmin.reduce(centred)
        standard, seen = np.nan_to_num(centred) * self.varies, ~np.isnan(centred)
        deviation = np.sqrt(np.sum(standard**2, axis=0) / np.maximum(seen.sum(axis=0), 1))
        deviation[~self.varies] = min(deviation[self.varies], default=1.0) / np.sqrt(len(centred))
        standard /= deviation
        sample = _sample_correlation(standard, seen)
        if (model := _dense_model(result)) is None:
            correlation, precision = markov_completion(sample, result.adjacency)
        else:
            correlation = _shrunk(sample, model, standard)
            precision = _inverse(correlation)
        units = np.outer(deviation, deviation)
        self.covariance, self.precision = correlation * units, precision / units

    def distances_and_densities(self, rows: Any) -> tuple[Floats, Floats]:
        """Squared Mahalanobis distances, and log densities. Empty cells are integrated out."""
        precision = self.precision[np.ix_(self.varies, self.varies)]
        centred = (dense(rows) - self.location)[:, self.varies]
        missing = np.isnan(centred)
        centred[missing] = 0
        slopes = centred @ precision
        distances = np.einsum("ij,ij->i", slopes, centred)
        constants = np.linalg.slogdet(precision)[1] - (~missing).sum(axis=1) * np.log(2 * np.pi)
        for row in np.flatnonzero(missing.any(axis=1)):
            empty = missing[row]
            block = precision[np.ix_(empty, empty)]
            distances[row] -= slopes[row, empty] @ np.linalg.solve(block, slopes[row, empty])
            constants[row] -= np.linalg.slogdet(block)[1]
        return np.maximum(distances, 0), (constants - distances) / 2


def _inverse(matrix: Floats) -> Floats:
    inverse = cho_solve(cho_factor(matrix), np.eye(len(matrix)))
    return np.asarray(inverse + inverse.T) / 2


def _unit_diagonal(matrix: Floats) -> Floats:
    matrix = matrix + np.diag(matrix.diagonal() == 0)
    return np.asarray(matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal())))


def _sample_correlation(standard: Floats, seen: Floats) -> Floats:
    """Each entry from the rows that have both cells, with the weight of one row on independence.

    Entries from different rows may contradict each other, so negative eigenvalues are reflected.
    """
    correlation = standard.T @ standard
    if not seen.all():
        values, vectors = np.linalg.eigh(correlation / (seen.T @ seen.astype(float) + 1))
        correlation = (vectors * np.abs(values)) @ vectors.T
    return (len(standard) * _unit_diagonal(correlation) + np.eye(len(correlation))) / (len(standard) + 1)


def _dense_model(result: Recovery) -> Floats | None:
    """The correlations under a filter or factors. None for a Markov model, or a graph that came with no valid model."""
    if result.precision is None or result.diagnostics.n_factors:
        with suppress(InputError, np.linalg.LinAlgError):
            model = result.covariance()
            cho_factor(model + np.diag(model.diagonal() == 0))
            return _unit_diagonal(model)
    return None


def _shrunk(sample: Floats, model: Floats, standard: Floats) -> Floats:
    """Keep as much of the model as its distance from the sample is noise (Ledoit and Wolf, 2004)."""
    noise = (np.mean(np.sum(standard**2, axis=1) ** 2) - np.sum(sample**2)) / len(standard)
    distance = np.sum((sample - model) ** 2)
    kept = 1.0 if noise >= distance else max(noise, 0) / distance
    return np.asarray(kept * model + (1 - kept) * sample)


def markov_completion(sample: Floats, graph: Any) -> tuple[Floats, Floats]:
    """The matrix that equals `sample` on the diagonal and the edges, and its inverse, which is zero elsewhere.

    Each node in turn is regressed on its neighbours, which raises the determinant (Hastie, Tibshirani and Friedman,
    The Elements of Statistical Learning, algorithm 17.1). Should the sweeps run out, the zeros are only approximate.
    """
    matrix, graph = sample.copy(), sp.csr_array(graph)
    for _ in range(_MOST_SWEEPS):
        change = 0.0
        for node, near in enumerate(np.split(graph.indices, graph.indptr[1:-1])):
            row = np.linalg.solve(matrix[np.ix_(near, near)], sample[node, near]) @ matrix[near]
            row[node] = sample[node, node]
            change = max(change, np.abs(row - matrix[node]).max())
            matrix[node] = matrix[:, node] = row
        if change < _TOLERANCE:
            return matrix, _inverse(matrix) * ((graph.toarray() != 0) | np.eye(len(matrix), dtype=bool))
    return matrix, _inverse(matrix)
