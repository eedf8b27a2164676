"""Statistics of a block of columns. A block has a row for each variable, and NaN where a cell is empty."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from undergraph.arrays import Floats, Mask

FALSE_ALARM = 3e-4
"""The chance that one test takes a whole table of independent Gaussian rows for something else."""


class Survey(NamedTuple):
    """One number for each column; all but the first three are free of units."""

    n_observed: Floats
    mean: Floats
    deviation: Floats
    skew: Floats
    kurtosis: Floats
    """Its excess over the normal law's."""
    lag_one: Floats
    lag_two: Floats
    fingerprint: Floats
    """The correlation with a fixed irregular sequence. Copies share it."""
    trend: Floats
    """Correlations with the three `trend_basis` polynomials, shape (columns, 3)."""


def critical_z(n_tests: float) -> float:
    """The size that the largest of so many standard normal scores passes with chance `FALSE_ALARM`."""
    return -float(ndtri(FALSE_ALARM / 2 / max(n_tests, 1)))


def trend_basis(times: Floats) -> Floats:
    """Legendre polynomials of degree 1 to 3 over the span of `times`, shape (3, rows)."""
    t = (times - times.min()) * (2 / max(np.ptp(times), 1)) - 1
    return np.array([t, 1.5 * t * t - 0.5, (2.5 * t * t - 1.5) * t])


def unit_rows(block: Floats) -> Floats:
    """Each row centred and of length 1."""
    centred = block - block.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.sqrt(np.vecdot(centred, centred)), 1e-30)[:, None]


def standardise(block: Floats, gaps: bool, out: Floats | None = None) -> tuple[Floats, Floats, Floats, Floats]:
    """Scores of mean 0 and variance 1, with 0 in empty cells; then the counts, means and deviations."""
    if gaps:
        empty = np.isnan(block)
        count = np.maximum(block.shape[1] - np.count_nonzero(empty, axis=1), 1).astype(float)
        mean = (np.where(empty, 0, block).sum(axis=1) / count).astype(block.dtype)
        scores = np.subtract(block, mean[:, None], out=out)
        scores[empty] = 0
    else:
        count = np.full(len(block), float(block.shape[1]))
        mean = block.sum(axis=1) / block.shape[1]
        scores = np.subtract(block, mean[:, None], out=out)
    deviation = np.sqrt(np.vecdot(scores, scores) / count)
    scores *= (1 / np.maximum(deviation, 1e-30)).astype(block.dtype)[:, None]
    return scores, count, mean, deviation


def autocorrelation(scores: Floats, lag: int, history: Floats | None, observed: Mask | None = None) -> Floats:
    """Of standardised rows, over the pairs of cells that no gap separates.

    `history` counts the unbroken rows before each row; None means that there is no break.
    """
    later, earlier = scores[:, lag:], scores[:, :-lag]
    usable = np.ones(later.shape[1], bool) if history is None else history[lag:] >= lag
    pairs = np.count_nonzero(usable) if observed is None else (observed[:, lag:] & observed[:, :-lag] & usable).sum(1)
    return np.vecdot(later if history is None else later * usable, earlier) / (pairs + lag)


def survey(block: Floats, gaps: bool, history: Floats | None, probes: Floats) -> Survey:
    """`probes` holds the fingerprint's sequence and the trend basis as `unit_rows`."""
    scores, count, mean, deviation = standardise(block, gaps)
    squares = scores * scores
    skew, kurtosis = np.vecdot(squares, scores) / count, np.vecdot(squares, squares) / count - 3
    observed = ~np.isnan(block) if gaps else None
    lag_one, lag_two = (autocorrelation(scores, lag, history, observed) for lag in (1, 2))
    projections = scores @ probes.T / np.sqrt(count)[:, None]
    return Survey(count, mean, deviation, skew, kurtosis, lag_one, lag_two, projections[:, 0], projections[:, 1:])


@lru_cache(maxsize=64)
def normal_limits(n_rows: int, z: float) -> tuple[float, float]:
    """The skew and the excess kurtosis of `n_rows` normal values that are as rare as a normal score of z.

    These invert the approximations of D'Agostino (1970) and of Anscombe and Glynn (1983).
    """
    n = float(max(n_rows, 12))
    skew_variance = 6 * (n - 2) / ((n + 1) * (n + 3))
    peak = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    stretch = max(math.sqrt(2 * (peak - 1)) - 2, 1e-9)
    skew = math.sqrt(2 * skew_variance / stretch) * math.sinh(z * math.sqrt(math.log1p(stretch) / 2))

    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    lean = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9)) * math.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    shape = 6 + 8 / lean * (2 / lean + math.sqrt(1 + 4 / lean**2))
    root = max(1 - 2 / (9 * shape) - z * math.sqrt(2 / (9 * shape)), 1e-3)
    return skew, ((1 - 2 / shape) / root**3 - 1) * math.sqrt(variance * (shape - 4) / 2) - 6 / (n + 1)


def whitener(scores: Floats) -> Floats:
    """The matrix that gives these rows, which must have mean 0, the identity as their covariance."""
    covariance = scores @ scores.T / scores.shape[1]
    covariance.flat[:: len(covariance) + 1] *= 1 + 1e-9
    covariance.flat[:: len(covariance) + 1] += 1e-30
    return np.linalg.inv(np.linalg.cholesky(covariance))


def is_discrete(block: Floats) -> Mask:
    """Whether a large share of each row's cells equal its median."""
    cells = block[:, :: 1 + block.shape[1] // 1000]
    return np.mean(cells == np.partition(cells, cells.shape[1] // 2, axis=1)[:, [cells.shape[1] // 2]], axis=1) > 0.3
