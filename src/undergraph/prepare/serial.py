"""Prewhitening: replace rows that depend on their predecessors by what is new in each.

A filter is used only where it fits. Otherwise slow and fast movements have different graphs, of which the fast one
is mostly the instruments' noise: the rows are then left alone, and counted as fewer.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undergraph.arrays import Floats, Ints
from undergraph.errors import spell
from undergraph.prepare.columns import LEAST_ROWS, SAMPLE_COLUMNS, Workspace
from undergraph.prepare.moments import critical_z, standardise, unit_rows, whitened, whitener
from undergraph.prepare.trends import LEAST_STEPS
from undergraph.prepare.worth import serial_inflation
from undergraph.wording import counted

_NEGLIGIBLE = 0.005
"""A share of the variance that is not worth predicting: it costs 1% of the rows."""
_MOST_LAGS = 4
_WORTH_FILTERING = 1.5
"""A filter amplifies noise, so it must make the rows worth this much more."""


def find_memory(work: Workspace) -> tuple[float, ...] | int:
    """The first that holds of three, as `Recipe.memory` stores them.

    One autoregression for all columns leaves nothing to predict; each column's own does; or the shared one changes the
    correlations by no more than their noise (Hausman's test).
    """
    if not work.in_time or np.count_nonzero(work.history) < LEAST_STEPS:
        return ()
    lag_one = work.survey().lag_one
    if np.median(np.abs(lag_one)) > 0.5:
        work.notices.append(
            "Successive rows depend strongly on each other, and this graph links what moves in the same row. "
            f"For the graph of what drives the next row, use {spell('fit_series')}."
        )
    cells, history = work.sample(work.representatives(lag_one, most=SAMPLE_COLUMNS // 2)), work.sample_rows()[1]
    scores = standardise(cells)[0] + 0 * cells
    if not (most := _affordable_lags(scores, history)):
        return ()
    shared = _shared_filter(scores, history, most)
    by_shared = _innovations(scores, shared[None])[:, history >= len(shared)]
    if not _is_white(by_shared):
        order = min(max(len(shared), 2), most)
        if _is_white(_innovations(scores, _own_filters(scores, history, order))[:, history >= order]):
            return order
        if not _keeps_correlations(scores, by_shared):
            return ()
    return tuple(shared.tolist()) if serial_inflation(scores) > _WORTH_FILTERING * serial_inflation(by_shared) else ()


def prewhiten(work: Workspace, memory: tuple[float, ...] | int) -> None:
    order = memory if isinstance(memory, int) else len(memory)
    kept = np.flatnonzero(work.history >= order)
    if len(kept) < max(LEAST_ROWS, work.n_rows / 2 / order):
        return  # A recipe has met scattered rows, which need no filter.
    mean = work.survey().mean

    def innovations(block: slice) -> Floats:
        centred = work.values[block] - mean[block, None]
        filters = _own_filters(centred, work.history, order) if isinstance(memory, int) else np.array([memory])
        return _innovations(centred, filters)

    before = work.survey().deviation
    work.rewrite(innovations)
    work.keep_rows(kept)
    work.restore_spread(before)
    work.put_aside_exhausted(np.zeros(len(work)), "too few of its values follow one another")
    which = "each column's own autoregression" if isinstance(memory, int) else "one autoregression for all columns"
    work.steps.append(f"Removed the dependence between successive rows by {which}, with {counted(order, 'lag')}.")


def _affordable_lags(scores: Floats, history: Ints) -> int:
    """Each lag costs the cells that follow a gap. The first may cost half of them, and all together a fifth more."""
    present = usable = ~np.isnan(scores)
    left = np.empty(_MOST_LAGS)
    for lag in range(1, _MOST_LAGS + 1):
        usable = usable & np.roll(present, lag, axis=1) & (history >= lag)
        left[lag - 1] = np.count_nonzero(usable) / np.count_nonzero(present)
    return int(np.count_nonzero(left > 0.8 * left[0])) if left[0] >= 0.5 else 0


def _innovations(block: Floats, filters: Floats) -> Floats:
    """What the earlier cells do not predict. The first few of a run are meaningless."""
    result = block.copy()
    for lag, weights in enumerate(filters.T.astype(block.dtype), 1):
        result[:, lag:] -= weights[:, None] * block[:, :-lag]
    return result


def _lagged_moments(block: Floats, history: Ints, order: int) -> Floats:
    """For each column, the sums of products of its lags 1 to `order` and then 0, where none of them is empty."""
    lagged = sliding_window_view(block, block.shape[1] - order, axis=1)[:, [*range(order - 1, -1, -1), order]]
    unusable = np.isnan(lagged.sum(axis=1, keepdims=True)) | (history[order:] < order)
    if unusable.any():
        np.copyto(lagged, 0, where=unusable)
    lagged = lagged.astype(float, copy=False)
    sums = lagged @ lagged.mT
    return sums + (1e-8 * sums[:, :1, :1] + 1e-30) * np.eye(order + 1)


def _own_filters(block: Floats, history: Ints, order: int) -> Floats:
    """Least squares, shape (columns, order)."""
    sums = _lagged_moments(block, history, order)
    return np.linalg.solve(sums[:, :-1, :-1], sums[:, :-1, -1:])[..., 0]


def _shared_filter(scores: Floats, history: Ints, most: int) -> Floats:
    """Least squares on mixtures whose changes are uncorrelated, so that a mode which all columns share counts once."""
    complete = ~np.isnan(scores).any(axis=0)
    if complete.mean() > 1 - 1 / (2 * most):  # Mixing smears an empty cell over its whole row.
        scores = whitener(np.nan_to_num(np.diff(scores)[:, history[1:] > 0])) @ scores
    root = np.linalg.cholesky(_lagged_moments(scores, history, most).sum(axis=0))
    left = np.cumsum(root[-1, ::-1] ** 2)[::-1]  # The variance that 0, 1, 2, ... lags leave.
    price = max(critical_z() ** 2 / scores.size, _NEGLIGIBLE)
    order = int(np.argmin(np.log(left) + price * np.arange(most + 1)))
    return np.linalg.solve(root[:order, :order].T, root[-1, :order])


def _is_white(innovations: Floats) -> bool:
    """Whether the columns together predict a negligible share of the next row (Hosking's portmanteau at lag 1)."""
    white = whitened(innovations)
    size, n = white.shape
    predicted = np.sum((white[:, 1:] @ white[:, :-1].T / n) ** 2) / size
    return bool(predicted < (size + critical_z() * np.sqrt(2)) / n + _NEGLIGIBLE)


def _keeps_correlations(scores: Floats, innovations: Floats) -> bool:
    """If the filter is harmless, the two correlations differ by the variance that it saves; twice that is allowed."""
    size, n = scores.shape
    if size < 2:
        return True
    mixed = unit_rows(whitener(np.nan_to_num(innovations)) @ np.nan_to_num(scores))
    pairs = math.comb(size, 2)
    shift = np.sum(np.triu(mixed @ mixed.T, 1) ** 2) / pairs
    return bool(shift * n < (serial_inflation(scores) - 1) * (2 + critical_z() * np.sqrt(2 / pairs)))
