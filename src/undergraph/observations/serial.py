"""Prewhitening: replace rows that depend on their predecessors by what is new in each.

One filter for all columns leaves the graph as it is, whatever the filter. A filter for each column
can distort it, so it is used only where it explains the rows clearly better and leaves no
dependence. Where no filter suits and rows are plentiful, the rows are left alone and counted as fewer.
"""

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.observations.columns import Columns
from undergraph.observations.moments import autocorrelation, critical_z, standardise, unit_rows, whitener
from undergraph.observations.tails import long_run_variance
from undergraph.wording import counted

LEAST_ROWS = 30
_NEGLIGIBLE = 0.07
"""An autocorrelation of this size costs 1% of the rows."""
_MOST_LAGS, _MOST_OWN_LAGS = 12, 3
_STRONG = 0.5
_MOSTLY_CARRIED = 0.75
"""The autocorrelation, traced back from lags 2 and 1 to lag 0, above which little of a row is independent."""
_ENOUGH_ROWS = 60
"""Independent rows for each unit of the logarithm of the number of columns."""


def looks_dependent(work: Columns) -> bool:
    """Whether any column, or the columns on average, correlate with themselves one or two rows later."""
    if not work.in_time_order or work.n_rows < LEAST_ROWS:
        return False
    found = work.survey()
    lags = np.array([found.lag_one, found.lag_two])
    if (np.abs(lags) > np.maximum(critical_z(2 * len(work)) / np.sqrt(found.n_observed), 2 * _NEGLIGIBLE)).any():
        return True
    mean = np.abs(lags.sum(axis=1) / len(work) + 1 / work.n_rows).max()
    return bool(mean > _NEGLIGIBLE and mean > critical_z(2) / np.sqrt(work.n_rows * len(work)))


def prewhiten(work: Columns) -> None:
    if not looks_dependent(work):
        return
    chosen = work.representatives(int(np.clip(work.n_rows // 10, 2, min(40, max(2, work.n_free_columns)))))
    cells, history = work.sample(chosen), work.sample_rows()[1]
    scores = standardise(cells, work.gaps)[0]
    scores[np.isnan(cells)] = np.nan
    most = _affordable_lags(scores, history)
    if not most:
        return
    shared = _shared_filter(scores, history, most)
    own_lags = min(max(len(shared), 2), _MOST_OWN_LAGS, most)
    own = _own_filters(scores, history, own_lags)
    usable = history >= max(own_lags, len(shared))
    by_shared, by_own = (_innovations(scores, filters)[:, usable] for filters in (shared[None], own))
    gain = _log_volume(by_shared + 0 * by_own) - _log_volume(by_own + 0 * by_shared)  # On the cells that both have.
    separate = gain > own.size * 2 * np.log(usable.sum()) / usable.sum() and _is_white(by_own)
    order = own_lags if separate else len(shared)
    if np.median(np.abs(work.survey().lag_one)) > _STRONG:
        work.notices.append(
            "Successive rows depend strongly on each other, and this graph links what moves in the same row. "
            "For the graph of what drives the next row, use fit_series (--as var)."
        )
    work.dependent = True
    if not order or (not separate and _is_better_left(work, scores, by_shared)):
        return
    mean, breaks = work.survey().mean, work.breaks

    def innovations(block: slice) -> Floats:
        centred = work.values[block] - mean[block, None]
        return _innovations(centred, _own_filters(centred, breaks, order) if separate else shared[None])

    spread = work.units * work.survey().deviation
    work.rewrite(innovations)
    work.keep_rows(np.flatnonzero(work.history >= order))
    work.units = spread / np.maximum(work.survey().deviation, 1e-30)
    which = "each column's own autoregression" if separate else "one autoregression for all columns"
    work.steps.append(f"Removed the dependence between successive rows by {which}, with {counted(order, 'lag')}.")


def _affordable_lags(scores: Floats, history: Ints) -> int:
    """Each lag costs the cells that follow a gap. The first may cost half of them, and all together a fifth more."""
    present = usable = ~np.isnan(scores)
    left = []
    for lag in range(1, _MOST_LAGS + 1):
        usable = usable & np.roll(present, lag, axis=1) & (history >= lag)
        left.append(np.count_nonzero(usable) / np.count_nonzero(present))
    return int(np.count_nonzero(np.array(left) > 0.8 * left[0])) if left[0] >= 0.45 else 0


def _innovations(block: Floats, filters: Floats) -> Floats:
    """What the earlier cells do not predict. The first few of a run are meaningless."""
    result = block.copy()
    for lag, weights in enumerate(filters.T.astype(block.dtype), 1):
        result[:, lag:] -= weights[:, None] * block[:, :-lag]
    return result


def _white(block: Floats) -> Floats:
    filled = np.nan_to_num(block)
    return whitener(filled) @ filled


def _is_white(innovations: Floats) -> bool:
    """Whether no column, the others included, predicts a column's next row."""
    white = _white(innovations)
    size, n = white.shape
    return bool(np.mean((white[:, 1:] @ white[:, :-1].T / n) ** 2) < (1.2 + 5 / size) / n + 2e-4)


def _is_better_left(work: Columns, scores: Floats, innovations: Floats) -> bool:
    """Whether the filter would change the correlations beyond their noise, when the rows suffice without it.

    Slow and fast movements then have different graphs, and the fast ones are mostly the instruments' noise.
    That is not so for independent rows about a level that drifts, whose autocorrelation drops once and then stays.
    """
    found = work.survey()
    if np.median(found.lag_one**2 / np.maximum(found.lag_two, 1e-3)) < _MOSTLY_CARRIED:
        return False
    size, n = scores.shape
    share = 1 / long_run_variance(_white(scores), in_time_order=True)
    mixed = unit_rows(whitener(np.nan_to_num(innovations)) @ np.nan_to_num(scores))
    shift = (np.sum((mixed @ mixed.T) ** 2) - size) / (size * (size - 1))
    return bool(shift * n * share > 2 + 6 / size and work.n_rows * share > _ENOUGH_ROWS * np.log(len(work) + 10))


def _log_volume(innovations: Floats) -> float:
    return -2 * float(np.log(whitener(np.nan_to_num(innovations)).diagonal()).sum())


def _shared_filter(scores: Floats, history: Ints, most: int) -> Floats:
    """Least squares on uncorrelated mixtures of the columns, so that a mode which they all share counts once."""
    weights: Floats = np.empty(0)
    empty = np.isnan(scores)
    for _ in range(2):
        rest = _innovations(scores, weights[None])[:, history >= len(weights)]
        # Mixing would smear an empty cell over its whole row.
        mixed = scores if empty.mean() > 0.002 else whitener(np.nan_to_num(rest)) @ np.where(empty, 0, scores)
        if empty.mean() <= 0.002:
            mixed[:, empty.any(axis=0)] = np.nan
        rows = np.flatnonzero(history >= most)
        lagged = np.array([mixed[:, rows - lag].ravel() for lag in (*range(1, most + 1), 0)])
        lagged = lagged[:, ~np.isnan(lagged.sum(axis=0))] if empty.any() else lagged
        if lagged.shape[1] <= 2 * most:
            return weights
        root = np.linalg.inv(whitener(lagged))
        left = np.cumsum(root[-1, ::-1] ** 2)[::-1]  # The variance that 0, 1, 2, ... lags leave.
        price = max(critical_z(1) ** 2 / lagged.shape[1], _NEGLIGIBLE**2 / 2)
        order = int(np.argmin(np.log(left) + price * np.arange(most + 1)))
        weights = np.linalg.solve(root[:order, :order].T, root[-1, :order])
    return weights


def _own_filters(block: Floats, history: Ints | None, order: int) -> Floats:
    """Yule-Walker estimates, shape (columns, order)."""
    observed = ~np.isnan(block)
    gaps = not observed.all()
    scores = standardise(block, gaps)[0]
    lags = [autocorrelation(scores, lag, history, observed if gaps else None) for lag in range(1, order + 1)]
    correlations = np.column_stack([np.ones(len(block)), *np.clip(lags, -0.999, 0.999)])
    toeplitz = correlations[:, np.abs(np.subtract.outer(np.arange(order), np.arange(order)))]
    return np.linalg.solve(toeplitz + 1e-6 * np.eye(order), correlations[:, 1:, None])[..., 0]
