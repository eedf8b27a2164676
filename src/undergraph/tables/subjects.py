"""Find the subjects of a table that has several rows for each, as after repeated visits or a join."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Ints, run_starts
from undergraph.limits import NUMBERS_AT_ONCE, SHORTEST_RECORDING
from undergraph.tables.roles import combined, label_codes

_HEAD_ROWS = 20_000
_FEWEST_VALUES = 20
"""A column can tell subjects apart if two of its cells are equal no more often than among so many even values."""


def find_subjects(identifiers: Iterable[pd.Series], values: Any) -> Ints | None:
    """Each row's code under the first identifier that most rows share with another, or else as the `values` show."""
    for cells in identifiers:
        if 2 * cells.dropna().duplicated(keep=False).sum() > len(cells) and cells.nunique() > 1:
            return label_codes(cells)
    in_memory = isinstance(values, np.ndarray) and not isinstance(values, np.memmap)
    return _by_shared_values(values) if in_memory and values.shape[1] <= NUMBERS_AT_ONCE else None


def are_brief(subjects: Ints | None) -> bool:
    """Whether subjects have too few rows to show any memory within them, so that their order cannot count as time."""
    return subjects is not None and len(subjects) < SHORTEST_RECORDING * len(np.unique(subjects))


def _by_shared_values(values: Floats) -> Ints | None:
    """Each row's code under the coarsest two fine columns that repeat together, although neither predicts the other.

    Where the first repeats, the second must too, but for a quarter of chance ties. In order of the first, its squared
    steps must come to its variance: half of what independence gives, and far more than a smooth function does.
    """
    head, found = values[:_HEAD_ROWS], []
    fine = np.flatnonzero([_repeats_finely(column) for column in np.sort(head.T, axis=1)])
    for first in fine:
        order = np.argsort(head[:, first])
        starts = run_starts(head[order, first])
        sizes = np.diff(starts, append=len(order))
        opening, following = (head[np.ix_(order[starts[sizes > 1] + step], fine)] for step in (0, 1))
        for second in fine[np.mean(opening == following, axis=0) > 0.5]:  # A quick look spares most pairs.
            low, high = (each.reduceat(head[order, second], starts)[sizes > 1] for each in (np.fmin, np.fmax))
            middle = (low + high)[np.isfinite(low)]
            if np.mean(low == high) > 0.75 and np.mean(np.diff(middle) ** 2) > np.var(middle):
                found.append(combined(*(pd.factorize(values[:, column])[0] + 1 for column in (first, second))))
    return min(found, key=np.max, default=None)


def _repeats_finely(ordered: Floats) -> bool:
    counts = np.diff(run_starts(ordered), append=len(ordered))
    repeated = counts[counts > 1]
    return bool(2 * repeated.sum() > len(ordered) and _FEWEST_VALUES * (repeated @ repeated) <= repeated.sum() ** 2)
