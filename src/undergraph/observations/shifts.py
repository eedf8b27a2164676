"""Abrupt changes of level, as when a sensor is recalibrated or drops out."""

from itertools import pairwise

import numpy as np

from undergraph.arrays import Floats
from undergraph.observations.columns import Columns
from undergraph.observations.moments import standardise
from undergraph.wording import counted

_LEAST_RUN = 8
_MOST_IN_A_COLUMN, _MOST_IN_ALL, _MOST_COLUMNS = 6, 24, 16
_LEAST_JUMP = 2.0
"""In deviations about the levels."""


def remove_level_shifts(work: Columns) -> None:
    """Each shift that some column shows becomes a regressor for all columns."""
    lag_one = work.survey().lag_one
    if not work.in_time_order or work.n_rows < 12 * _LEAST_RUN or lag_one.max() < 0.25:
        return
    suspects = np.argsort(-lag_one, kind="stable")[:_MOST_COLUMNS]
    shifts = {}
    for column in suspects[lag_one[suspects] >= 0.25].tolist():
        if found := _shifts_in(standardise(work.view([column]).astype(float), work.gaps)[0][0]):
            shifts[column] = found
    rows = np.unique([row for found in shifts.values() for row in found])
    if 0 < len(rows) <= _MOST_IN_ALL:
        columns = work.described(np.array(list(shifts)))
        work.add_regressors("shifts of level", (np.arange(work.n_rows) >= rows[:, None]).astype(float))
        work.steps.append(f"Removed {counted(len(rows), 'abrupt shift')} of level, seen in {columns}.")


def _shifts_in(scores: Floats) -> list[int]:
    """Binary segmentation. It stands only if every shift is large and sudden, and little dependence is left."""
    edges = [0, len(scores)]
    while len(edges) < _MOST_IN_A_COLUMN + 2:
        gain, row = max(_best_split(scores, *ends) for ends in pairwise(edges))
        if gain < 0.02 * len(scores):
            break
        edges = sorted([*edges, row])
    lengths = np.diff(edges)
    levels = np.add.reduceat(scores, edges[:-1]) / lengths
    rest = scores - np.repeat(levels, lengths)
    jumps = np.diff(levels)
    sudden = np.array([scores[row : row + 3].mean() - scores[row - 3 : row].mean() for row in edges[1:-1]])
    clear = (np.abs(jumps) > _LEAST_JUMP * rest.std()) & (sudden * jumps > 0.5 * jumps**2)
    return edges[1:-1] if clear.all() and rest[1:] @ rest[:-1] < 0.35 * (rest @ rest) else []


def _best_split(scores: Floats, start: int, stop: int) -> tuple[float, int]:
    """The fall in the sum of squares, and the first row after the split."""
    length = stop - start
    if length < 2 * _LEAST_RUN:
        return 0.0, start
    before = np.arange(_LEAST_RUN, length - _LEAST_RUN + 1)
    sums = np.cumsum(scores[start:stop] - scores[start:stop].mean())[before - 1]
    gains = sums**2 * length / (before * (length - before))
    return float(gains.max()), start + int(before[gains.argmax()])
