"""Find the subjects of a table that has several rows for each, as after repeated visits or a join."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Ints, run_starts
from undergraph.limits import NUMBERS_AT_ONCE
from undergraph.tables.roles import combined, label_codes

_HEAD_ROWS, _MOST_COMPANIONS = 20_000, 4
_FEWEST_VALUES = 20
"""A column can tell subjects apart if two of its cells are equal no more often than among so many even values."""


def find_subjects(identifiers: Iterable[pd.Series], values: Any) -> Ints | None:
    """Each row's code under the first identifier that most rows share with another, or else as the `values` show."""
    for cells in identifiers:
        if 2 * cells.dropna().duplicated(keep=False).sum() > len(cells) and cells.nunique() > 1:
            return label_codes(cells)
    in_memory = isinstance(values, np.ndarray) and not isinstance(values, np.memmap)
    return _by_shared_values(values) if in_memory and values.shape[1] <= NUMBERS_AT_ONCE else None


def _by_shared_values(values: Floats) -> Ints | None:
    """Each row's code under the coarsest two fine columns that repeat together, unless one variable gives both."""
    head = values[:_HEAD_ROWS]
    fine = np.flatnonzero([_repeats_finely(column) for column in np.sort(head.T, axis=1)])
    companions = {first: _companions(head, first, fine[fine != first]) for first in fine.tolist()}
    functions = {second for found in companions.values() if all(found.values()) for second in found}
    pairs = [
        (first, second)
        for first, found in companions.items()
        for second, is_smooth in found.items()
        if not is_smooth and first not in functions
    ]
    if not pairs:
        return None
    n_values = {column: len(np.unique(head[:, column])) for column in companions}
    coarsest = min(pairs, key=lambda pair: (n_values[pair[0]], -n_values[pair[1]]))
    return combined(*(pd.factorize(values[:, column])[0] + 1 for column in coarsest))


def _companions(values: Floats, first: int, others: Ints) -> dict[int, bool]:
    """The columns that repeat where one does, but for a quarter of chance ties; and whether each is smooth in it.

    The squared steps of a smooth column's ranks stay below their variance, which is half of what independence gives.
    """
    order, found = np.argsort(values[:, first]), {}
    starts = run_starts(values[order, first])
    repeats = np.diff(starts, append=len(order)) > 1
    opening, following = (values[np.ix_(order[starts[repeats] + step], others)] for step in (0, 1))
    for second in others[np.mean(opening == following, axis=0) > 0.5][:_MOST_COMPANIONS]:  # A quick look first.
        low, high = (each.reduceat(values[order, second], starts)[repeats] for each in (np.fmin, np.fmax))
        if np.mean(low == high) > 0.75:
            ranks = np.unique(low[low == high], return_inverse=True)[1]
            found[second] = bool(np.mean(np.diff(ranks) ** 2) < np.var(ranks))
    return found


def _repeats_finely(ordered: Floats) -> bool:
    counts = np.diff(run_starts(ordered), append=len(ordered))
    repeated = counts[counts > 1]
    return bool(2 * repeated.sum() > len(ordered) and _FEWEST_VALUES * (repeated @ repeated) <= repeated.sum() ** 2)
