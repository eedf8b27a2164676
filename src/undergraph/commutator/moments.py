"""A sample covariance as an estimate of K, with noise from Gaussian theory or from fourth moments."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from undergraph.arrays import Floats
from undergraph.commutator.entries import dense
from undergraph.commutator.estimate import EntryNoise, FactorNoise, MatrixEstimate, Noise, covariance_root
from undergraph.errors import InputError, spell

Moments: TypeAlias = Literal["gaussian", "empirical"]

MAX_EMPIRICAL_NODES = 32
"""Fourth moments are N^4 / 4 numbers, and make a backward path cost N^8."""
_BLOCK_ROWS = 4096


def covariance_estimate(covariance: ArrayLike, n_samples: int) -> MatrixEstimate:
    """The covariance of `n_samples` Gaussian rows. Its errors are independent in its own eigenbasis."""
    matrix = dense(covariance)
    if not (n_samples >= 1 and np.all(np.abs(matrix - matrix.T) <= 1e-6 * np.abs(matrix).max(initial=0))):
        raise InputError("covariance_estimate needs a symmetric matrix, and a positive number of samples.")
    matrix = (matrix + matrix.T) / 2
    values, vectors = np.linalg.eigh(matrix)
    spread = np.sqrt(np.maximum(values, 0.0))
    std_error = np.outer(spread, spread) * np.sqrt((1 + np.eye(len(matrix))) / n_samples)
    return MatrixEstimate(matrix, EntryNoise(std_error, symmetric=True, basis=vectors), n_samples)


def sample_estimate(samples: ArrayLike, *, moments: Moments = "gaussian") -> MatrixEstimate:
    """The covariance of independent rows. Each entry uses every row in which neither of its cells is NaN."""
    values = np.asarray(samples, float)
    if values.ndim != 2 or len(values) < 2 or np.isinf(values).any():
        raise InputError(f"Samples must be a table of at least 2 rows, with no infinity; the shape is {values.shape}.")
    if moments not in ("gaussian", "empirical"):
        raise InputError(f"Unknown moments {moments!r}. Choose from 'gaussian', 'empirical'.")
    n_rows, n_nodes = values.shape
    if moments == "empirical" and n_nodes > MAX_EMPIRICAL_NODES:
        raise InputError(
            f"{spell(moments='empirical')} takes up to {MAX_EMPIRICAL_NODES} columns, and there are {n_nodes}. "
            f"Use {spell(moments='gaussian')}."
        )
    seen = ~np.isnan(values)
    if seen.all():
        centred, together = values - values.mean(axis=0), np.full((n_nodes, n_nodes), float(n_rows))
    else:
        means = np.nansum(values, axis=0) / np.maximum(seen.sum(axis=0), 1)
        centred, together = np.where(seen, values - means, 0.0), np.maximum(seen.T @ seen.astype(float), 1.0)
    covariance = centred.T @ centred / together
    if moments == "empirical":
        noise = _fourth_moment_noise(centred, seen, covariance, together)
    else:
        noise = covariance_estimate(covariance, max(round(together.mean()), 1)).noise
    return MatrixEstimate(covariance, noise, n_rows, lambda rows: sample_estimate(values[rows], moments=moments))


def _fourth_moment_noise(centred: Floats, seen: Floats, covariance: Floats, together: Floats) -> Noise:
    first, second = np.triu_indices(len(covariance))
    scatter = np.zeros((len(first), len(first)))
    for start in range(0, len(centred), _BLOCK_ROWS):
        block, present = centred[start : start + _BLOCK_ROWS].T.copy(), seen[start : start + _BLOCK_ROWS].T.copy()
        products = block[first] * block[second] - covariance[first, second, None] * (present[first] & present[second])
        scatter += products @ products.T
    root = np.empty((*covariance.shape, len(first)))
    root[first, second] = root[second, first] = covariance_root(scatter) / together[first, second, None]
    return FactorNoise(root.reshape(covariance.size, -1))


def has_gaussian_tails(samples: Floats) -> bool:
    """Mardia's test of kurtosis on the complete rows, at about the 0.1% level; True if they are too few to tell."""
    rows = samples[~np.isnan(samples).any(axis=1)]
    n_rows, n_nodes = rows.shape
    if n_rows < 5 * n_nodes:
        return True
    centred = rows - rows.mean(axis=0)
    distances = np.einsum("ij,ij->i", centred @ np.linalg.pinv(centred.T @ centred / n_rows, hermitian=True), centred)
    expected = n_nodes * (n_nodes + 2)
    excess = np.mean(distances**2) - expected * (n_rows - 1) / (n_rows + 1)
    return bool(abs(excess) < 3.3 * np.sqrt(8 * expected / n_rows))
