"""Rows that were copied, as by a join or by stacking a file twice, told from rows that recur by chance."""

import numpy as np
from pandas.util import hash_array

from undergraph.arrays import Floats, Ints, Mask, distinct
from undergraph.prepare.moments import FALSE_ALARM

_FIRST_COLUMNS, _MOST_CELLS = 4, 2**21
_LEAST_DISTINCT = 1 - np.log2(FALSE_ALARM)
"""A row occurs an even number of times with a chance under 1/2, so this many distinct rows seldom all do."""


def copied_rows(columns: Floats, *, whole: bool = True) -> tuple[Mask, Ints]:
    """The rows that add no evidence, and a code for each row's content. `columns` has shape (columns, rows).

    Where chance repeats a row, it also gives rows that differ from it in one cell. So if most repeated rows have no
    such neighbour, they are copies, and as many as the commonest of them has count as one. If the columns are the
    `whole` table and every count is a multiple of k, one row in k counts.
    """
    n_rows = columns.shape[1]
    weights = np.random.default_rng(0).integers(2**63, size=len(columns), dtype=np.uint64) * 2 + 1
    signatures, start = np.zeros(n_rows, np.uint64), 0
    while start < len(columns):
        stop = start + max(min(start + _FIRST_COLUMNS, _MOST_CELLS // n_rows), 1)
        signatures += weights[start:stop] @ _hashes(columns[start:stop])
        if len(distinct(signatures)) == n_rows:
            return np.zeros(n_rows, bool), np.arange(n_rows)
        start = stop

    contents, first, content, counts = np.unique(signatures, return_index=True, return_inverse=True, return_counts=True)
    if len(contents) < _LEAST_DISTINCT:
        return np.zeros(n_rows, bool), content
    kept = counts // (np.gcd.reduce(counts) if whole else 1)
    repeated = isolated = np.flatnonzero(kept > 1)
    for column, weight in zip(columns, weights, strict=True):
        if 2 * len(isolated) <= len(repeated):
            break
        others = contents - weight * _hashes(column[first])
        ordered = np.sort(others)
        isolated = isolated[~np.isin(others[isolated], ordered[1:][ordered[1:] == ordered[:-1]])]
    if 2 * len(isolated) > len(repeated):
        kept = -(-kept // kept[isolated].max())
    order, occurrence = np.argsort(content, kind="stable"), np.empty(n_rows, int)
    occurrence[order] = np.arange(n_rows) - np.repeat(np.cumsum(counts) - counts, counts)
    return occurrence * kept[content] % counts[content] >= kept[content], content


def _hashes(cells: Floats) -> Ints:
    """Equal for equal numbers, and for all empty cells."""
    return hash_array(np.where(np.isnan(cells), np.inf, cells + 0.0).ravel()).reshape(cells.shape)
