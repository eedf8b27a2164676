"""Columns with a constant sum: shares of a whole, and data that were centred across the columns.

Either has lost what all columns of a row have in common. No column is dropped for it, which
would link the others. The direction is marked as lost, and its variation is put back by inference.
"""

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.covariance import as_correlation
from undergraph.prepare.columns import BLOCK_CELLS, MATRIX_NODES, ROWS_PER_COLUMN, Workspace
from undergraph.prepare.moments import TINY, is_binary
from undergraph.prepare.recipe import Selection
from undergraph.prepare.relations import rounding_variance

LEAST_COLUMNS = 4
_TRACES = 4e-4
"""The sums may have this share of the variance that independent columns would give; its root, if that is rounding."""
_MOST_OTHERS = 64
"""The number of other columns without negative values that may stand beside the shares."""


def find_shares(work: Workspace) -> Selection:
    """The columns without negative values, less those whose removal steadies their sum; or else all columns."""
    amounts = np.flatnonzero(work.raw_range()[0] >= 0)
    for columns, removals in ((amounts, _MOST_OTHERS), (np.arange(len(work)), 0)):
        if len(columns) >= LEAST_COLUMNS and len(parts := _constant_sum(work, columns, removals)):
            indicators = is_binary(work.survey())[parts].mean() > 0.5
            return () if indicators else work.selection(parts)
    return ()


def _constant_sum(work: Workspace, columns: Ints, removals: int) -> Ints:
    """Greedy: taking column x out of the sum T lowers its variance by 2 cov(T, x) - var(x)."""
    least = 2 * ROWS_PER_COLUMN
    count = max(BLOCK_CELLS // max(len(columns), MATRIX_NODES) if removals else 0, least * 2)
    rows = np.arange(0, work.n_rows, max(1, work.n_rows // count))
    if work.gaps:
        rows = np.flatnonzero(~np.any(work.each_block(lambda at: np.isnan(work.values[at]).any(axis=0), columns), 0))
        rows = rows[:: max(1, len(rows) // count)]
    if len(rows) < least:
        return columns[:0]
    cells = work.values[np.ix_(columns, rows)] * (work.units[columns] / work.spread[columns].max())[:, None]
    cells -= cells.mean(axis=1, keepdims=True)
    squares, total, inside = np.vecdot(cells, cells), cells.sum(axis=0), np.ones(len(columns), bool)
    for _ in range(min(removals, len(columns) - LEAST_COLUMNS)):
        gains = np.where(inside, 2 * (cells @ total) - squares, 0)
        if gains.max() * _MOST_OTHERS <= total @ total:
            break
        inside[gains.argmax()] = False
        total = inside @ cells
    # Beside one or two columns in large units, any column would pass for rounding.
    wobble, parts = total @ total / max(np.partition(squares[inside], -2)[:-2].sum(), TINY), columns[inside]
    if _TRACES <= wobble < np.sqrt(_TRACES):
        rounding = len(parts) * rounding_variance(work.raw(parts[:MATRIX_NODES], rows[:least]).ravel())
        return parts if total @ total / len(rows) < 2 * rounding / work.spread[columns].max() ** 2 else parts[:0]
    return parts if wobble < _TRACES else parts[:0]


def take_log_ratios(work: Workspace, selection: Selection) -> None:
    """Shares become logarithms. Zeros stay tied below the other values, and the row's level moves only the others."""
    parts = work.selected(selection)
    if len(parts) < LEAST_COLUMNS:
        return
    low, which = work.raw_range()[0][parts], work.described(parts)
    loadings = work.lost = np.zeros((len(work), 1))
    if low.min() < 0:
        loadings[parts, 0] = 1 / work.units[parts]
        work.steps.append(f"The sum of {which} is constant, as after centring; the level that was lost is inferred.")
        return

    def logarithms(block: Ints) -> Floats:
        cells = work.raw(block)
        loadings[block, 0] = np.count_nonzero(cells > 0, axis=1) / np.count_nonzero(cells >= 0, axis=1)
        return np.log(np.maximum(cells, np.where(cells > 0, cells, np.inf).min(axis=1, keepdims=True) / 2))

    work.rewrite(logarithms, parts)
    work.origin[parts], work.units[parts] = 0, 1
    work.low[parts], work.high[parts] = -np.inf, np.inf
    if low.min() > 0:
        _project(work, loadings, np.ones(len(work)))
    zeros = f" Zeros in {work.described(parts[low == 0])} count as half the least share." if low.min() == 0 else ""
    work.steps.append(f"Took centred log-ratios of the shares in {which}.{zeros}")
    work.notices.append(f"The sum of {which} is constant, so they were treated as shares: edges link their log-ratios.")


def remove_level(work: Workspace) -> None:
    """Make the columns exactly singular along the lost direction, which zeros and later steps have blurred."""
    if work.lost is not None and np.count_nonzero(work.lost) < LEAST_COLUMNS:
        work.lost = None
    if work.lost is not None:
        _project(work, work.lost, np.maximum(work.survey().deviation, TINY))


def _project(work: Workspace, loadings: Floats, scale: Floats) -> None:
    """Take from each row its least-squares multiple of `loadings`, with each column measured in its `scale`."""
    parts, weights, mean = np.flatnonzero(loadings), loadings[:, 0] / scale / scale, work.survey().mean[:, None]

    def sums(block: Ints) -> Floats:
        centred = work.values[block] - mean[block]
        return weights[block] @ np.array([np.nan_to_num(centred), loadings[block] * ~np.isnan(centred)])

    total, weight = np.sum(work.each_block(sums, parts), axis=0)
    level = total / np.where(weight > 0, weight, 1)
    work.rewrite(lambda block: work.values[block] - loadings[block] * level, parts)


def stand_in(lost: Floats) -> Floats:
    """Loadings of the variation that independent columns would have along the lost directions."""
    return lost @ np.linalg.inv(np.linalg.cholesky(lost.T @ lost)).T


def with_stand_in(matrix: Floats, lost: Floats) -> Floats:
    """A correlation matrix that is no longer singular along the lost directions."""
    loadings = stand_in(lost)
    return as_correlation(matrix + loadings @ loadings.T)
