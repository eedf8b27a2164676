"""Steps on whole rows: rescale those that are large throughout, and find what the rows are then worth."""

import numpy as np
from scipy.special import gammaln

from undergraph.arrays import Floats, Ints
from undergraph.observations.columns import Columns
from undergraph.observations.moments import critical_z, is_discrete, standardise, whitener

_LEAST_ROWS = 30
_TEST_COLUMNS, _SCALE_COLUMNS = 24, 200
_FREEDOMS = np.geomspace(1, 200, 40)


def rescale_heavy_rows(work: Columns) -> None:
    """Divide each row by its size under a multivariate Student law, which is the efficient use of such rows."""
    if work.settled or work.n_rows < _LEAST_ROWS or not _rows_vary_in_size(work.sample(_spanning(work, _TEST_COLUMNS))):
        return
    chosen = _spanning(work, _SCALE_COLUMNS)
    chosen = chosen[~is_discrete(work.sample(chosen))]
    if len(chosen) < 2 or not _rows_vary_in_size(cells := work.sample(chosen)):
        return
    centre, whiten, freedom = _fit_student(cells)

    def weigh(rows: slice) -> Floats:
        return _weights(whiten @ (work.values[:, rows][chosen] - centre[:, None]), freedom)

    weights = np.concatenate(work.run("Preparing", weigh, work.slabs(len(chosen))))
    shares, root = (weights / weights.sum()).astype(work.values.dtype), np.sqrt(weights).astype(work.values.dtype)
    work.rewrite(lambda block: (work.values[block] - (work.values[block] @ shares)[:, None]) * root, keep_spread=True)
    shown = round(freedom, 1 if freedom < 10 else 0)
    work.steps.append(f"Rescaled the rows, whose sizes vary as under Student's t with {shown:g} degrees of freedom.")
    if len(chosen) == work.n_free_columns:
        # Weights that are fitted to these very columns hide part of the variance of their products.
        work.hidden_noise = (1 + 2 / (freedom + len(chosen))) ** 2


def _spanning(work: Columns, most: int) -> Ints:
    """Columns few enough for the rows to estimate their covariance, and never a singular set."""
    return work.representatives(min(most, work.n_rows // 5, work.n_free_columns))


def _rows_vary_in_size(cells: Floats) -> bool:
    """Mardia's test of multivariate kurtosis, with Wilson and Hilferty's correction for its skew."""
    size, n = cells.shape
    centred = cells - cells.sum(axis=1, keepdims=True) / n
    white = whitener(centred) @ centred
    distances = np.einsum("ij,ij->j", white, white)
    moment = size * (size + 2)
    variance = 8 * moment * (n - 3) * (n - size - 1) * (n - size + 1) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    excess = distances @ distances / n - moment * (n - 1) / (n + 1)
    skew = (size + 8) * np.sqrt(8 / (moment * n))
    z = critical_z(1)
    limit = 2 / skew * ((1 - skew**2 / 36 + (z + 0.5) * skew / 6) ** 3 - 1)
    return bool(excess > max(limit * np.sqrt(variance), 0.01 * moment))


def _weights(white: Floats, freedom: float) -> Floats:
    return (freedom + len(white)) / (freedom + np.einsum("ij,ij->j", white, white))


def _fit_student(cells: Floats) -> tuple[Floats, Floats, float]:
    """The centre, the inverse root of the scatter matrix and the degrees of freedom, by expectation-maximisation."""
    size = len(cells)
    weights, freedom = np.ones(cells.shape[1]), 4.0
    for _ in range(30):
        centre = cells @ weights / weights.sum()
        centred = cells - centre[:, None]
        whiten = whitener(centred * np.sqrt(weights / weights.mean()))
        white = whiten @ centred
        distances = np.einsum("ij,ij->j", white, white)[:: 1 + len(weights) // 2000]
        likelihood = gammaln((_FREEDOMS + size) / 2) - gammaln(_FREEDOMS / 2) - size / 2 * np.log(_FREEDOMS)
        likelihood -= (_FREEDOMS + size) / 2 * np.log1p(distances / _FREEDOMS[:, None]).mean(axis=1)
        freedom = float(_FREEDOMS[likelihood.argmax()])
        before, weights = weights, _weights(white, freedom)
        if np.abs(np.log(weights / before)).max() < 0.03:
            break
    return centre, whiten, freedom


def discount_rows(work: Columns) -> None:
    """The effective sample size, from the long-run variance of the products of whitened columns.

    That variance is 1 for independent Gaussian rows. It grows with whatever tails and dependence the
    earlier steps have left, and it is measured only where one of them found cause to act.
    """
    if not (work.transformed or work.dependent) or work.n_rows < _LEAST_ROWS:
        return
    chosen = work.representatives(min(40, max(2, work.n_rows // 20), work.n_free_columns))
    scores = standardise(work.sample(chosen), False)[0]
    inflation = long_run_variance(whitener(scores) @ scores, work.in_time_order) * work.hidden_noise
    size, n = scores.shape
    n_runs = 2 * np.sqrt(n) if work.in_time_order else n
    if inflation > max(1.03, 1 + 3 * np.sqrt(4 / (size * (size - 1) * n_runs))):
        work.efficiency /= inflation
        work.steps.append(f"Counted each row as {1 / inflation:.2g} of one, for the tails and dependence that remain.")


def discount_rare_values(work: Columns) -> None:
    """Two columns that are mostly zero can correlate strongly by a few coincidences.

    Their correlation has skewness a b / sqrt(rows), for skews a and b. That moves its tail out, at the
    size that an edge needs, as far as fewer rows would (Cornish and Fisher).
    """
    skew = np.abs(work.survey().skew)
    if work.n_rows < _LEAST_ROWS or skew.max() < 1:
        return
    threshold = np.sqrt(2 * np.log(len(work)) + 6)
    inflation = (1 + np.quantile(skew, 0.8) ** 2 / np.sqrt(work.n_rows) * threshold / 6) ** 2
    if inflation > 1.1 and is_discrete(work.values[np.argsort(skew)[[len(skew) * 4 // 5]]]).all():
        work.efficiency /= inflation
        work.steps.append(f"Counted each row as {1 / inflation:.2g} of one, since rare values coincide by chance.")


def long_run_variance(white: Floats, in_time_order: bool) -> float:
    """That of the product of two whitened columns, averaged over the pairs; from its sums over runs of rows."""
    size, n = white.shape
    length = max(1, int(np.sqrt(n) / 2)) if in_time_order else 1
    runs = white[:, : n - n % length].T.reshape(-1, length, size)
    gram = runs @ runs.transpose(0, 2, 1) if length < size else runs.transpose(0, 2, 1) @ runs
    products = np.sum(gram * gram) - np.sum(np.sum(runs * runs, axis=1) ** 2)
    return float(products / (size * (size - 1) * (len(runs) - 1) * length))
