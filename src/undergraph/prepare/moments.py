"""Statistics of a block of columns. A block has a row for each variable, and NaN where a cell is empty."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from undergraph.arrays import Floats, Ints

FALSE_ALARM = 3e-4
"""The chance that one test takes a whole table of independent Gaussian rows for something else."""
TINY = 1e-30


class Survey(NamedTuple):
    """One number for each column; all but the first three are free of units."""

    n_observed: Floats
    mean: Floats
    deviation: Floats
    skew: Floats
    kurtosis: Floats
    """Its excess over the normal law's."""
    lag_one: Floats
    """The correlation of successive rows."""


def critical_z(n_tests: float = 1) -> float:
    """The size that the largest of so many standard normal scores passes with chance `FALSE_ALARM`."""
    return -float(ndtri(FALSE_ALARM / 2 / max(n_tests, 1)))


def unit_rows(block: Floats) -> Floats:
    """Each row centred and of length 1."""
    centred = block - block.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.sqrt(np.vecdot(centred, centred)), TINY)[:, None]


def standardise(block: Floats, gaps: bool = True) -> tuple[Floats, Floats, Floats, Floats]:
    """Scores of mean 0 and variance 1, with 0 in empty cells; then the counts, means and deviations."""
    if gaps:
        empty = np.isnan(block)
        count = np.maximum(block.shape[1] - np.count_nonzero(empty, axis=1), 1).astype(float)
        mean = (np.where(empty, 0, block).sum(axis=1) / count).astype(block.dtype)
        scores = block - mean[:, None]
        scores[empty] = 0
    else:
        count = np.full(len(block), float(block.shape[1]))
        mean = block.sum(axis=1) / block.shape[1]
        scores = block - mean[:, None]
    deviation = np.sqrt(np.vecdot(scores, scores) / count)
    scores *= (1 / np.maximum(deviation, TINY)).astype(block.dtype)[:, None]
    return scores, count, mean, deviation


def survey(block: Floats, gaps: bool) -> Survey:
    scores, count, mean, deviation = standardise(block, gaps)
    squares = scores * scores
    skew, kurtosis = np.vecdot(squares, scores) / count, np.vecdot(squares, squares) / count - 3
    pairs = np.count_nonzero(~np.isnan(block[:, 1:] + block[:, :-1]), axis=1) + 1 if gaps else count
    return Survey(count, mean, deviation, skew, kurtosis, np.vecdot(scores[:, 1:], scores[:, :-1]) / pairs)


def whitener(scores: Floats) -> Floats:
    """The symmetric matrix that makes these centred rows uncorrelated, as far as they are linearly independent."""
    values, vectors = np.linalg.eigh(scores @ scores.T / scores.shape[1])
    kept = values > 1e-10 * values[-1] + TINY
    return vectors[:, kept] / np.sqrt(values[kept]) @ vectors[:, kept].T


def whitened(block: Floats) -> Floats:
    """Uncorrelated mixtures of the rows, each as close to its own row as can be; an empty cell counts as the mean."""
    scores = standardise(block)[0]
    return whitener(scores) @ scores


def centre_runs(block: Floats, starts: Ints) -> Floats:
    """Each run of cells less its own mean."""
    observed = ~np.isnan(block)
    counts = np.add.reduceat(observed, starts, axis=1, dtype=block.dtype)
    means = np.add.reduceat(np.where(observed, block, 0), starts, axis=1) / np.maximum(counts, 1)
    return block - np.repeat(means, np.diff(starts, append=block.shape[1]), axis=1)


def is_binary(found: Survey) -> Floats:
    """Only a column of two values reaches Pearson's bound, kurtosis = skew^2 - 2."""
    return np.isclose(found.kurtosis + 3, found.skew**2 + 1, rtol=1e-4)
