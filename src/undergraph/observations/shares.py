"""Rows with a constant sum: shares of a whole, and data that were centred across the columns.

Either has lost what all columns of a row have in common. No column is dropped for it, which
would link the others. The direction is marked as lost, and its variation is put back by inference.
"""

import numpy as np

from undergraph.arrays import Floats
from undergraph.covariance import as_correlation
from undergraph.observations.columns import Columns

LEAST_COLUMNS = 4
_WOBBLE = 0.02
"""Rounding may leave the sums this share of the deviation that independent columns would give them."""


def take_log_ratios(work: Columns) -> None:
    if not _sums_are_constant(work):
        return
    low = work.origin + work.units * work.low
    if low.min() < 0:
        work.lost = 1 / work.units[:, None]
        work.steps.append("Every row has the same sum, as after centring; the level that was lost is inferred.")
        return
    zeros = low == 0
    least = np.concatenate(work.each_block(lambda block: _least_positive(work.raw(block))))
    if np.mean(least >= work.origin + work.units * work.high) > 0.5:
        return  # Indicators of categories, not shares.

    def logarithms(block: slice) -> Floats:
        return np.log(np.maximum(work.raw(block), least[block, None] / 2))

    work.rewrite(logarithms)
    work.origin[:], work.units[:] = 0, 1
    level = np.nanmean(work.values, axis=1, keepdims=True) if work.gaps else 0
    centre = np.nanmean(work.values - level, axis=0) if work.gaps else work.values.mean(axis=0, dtype=float)
    work.rewrite(lambda block: work.values[block] - centre)
    work.low[:], work.high[:] = -np.inf, np.inf
    work.lost = np.ones((len(work), 1))
    replaced = (
        f" Zeros in {work.described(np.flatnonzero(zeros))} count as half the least share." if zeros.any() else ""
    )
    work.steps.append("Took centred log-ratios of the shares." + replaced)
    work.notices.append("The rows have a constant sum, so they were treated as shares: edges link their log-ratios.")


def _least_positive(cells: Floats) -> Floats:
    return np.where(cells > 0, cells, np.inf).min(axis=1)


def _sums_are_constant(work: Columns) -> bool:
    if len(work) < LEAST_COLUMNS or work.n_rows < 6:
        return False
    deviations = work.units * work.survey().deviation
    weights = work.units / deviations.max()
    # Beside one or two columns in large units, any column would pass for rounding.
    spread = np.sqrt(np.sum(np.sort(deviations / deviations.max())[:-2] ** 2))
    for rows in ([slice(8)], work.slabs(len(work))):
        sums = np.concatenate([_row_sums(work, weights, slab) for slab in rows])
        sums = sums[~np.isnan(sums)] if work.gaps else sums
        if len(sums) > 1 and not np.ptp(sums) < 6 * _WOBBLE * spread:
            return False
    return len(sums) >= 6 and bool(sums.std() < _WOBBLE * spread)


def _row_sums(work: Columns, weights: Floats, rows: slice) -> Floats:
    return np.einsum("i,ij->j", weights, work.values[:, rows], dtype=float)


def stand_in(lost: Floats) -> Floats:
    """Loadings of the variation that independent columns would have along the lost directions."""
    return lost @ np.linalg.inv(np.linalg.cholesky(lost.T @ lost)).T


def with_stand_in(matrix: Floats, lost: Floats) -> Floats:
    """A correlation matrix that is no longer singular along the lost directions."""
    loadings = stand_in(lost)
    covariance = matrix + loadings @ loadings.T
    return as_correlation(covariance)
