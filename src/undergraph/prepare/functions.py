"""Columns that carry nothing of their own: constants, and copies or monotone functions of another column."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from scipy.special import gammaln

from undergraph.arrays import Floats, Ints
from undergraph.prepare.columns import LEAST_ROWS, TALL_NODES, Workspace
from undergraph.prepare.moments import FALSE_ALARM, unit_rows
from undergraph.prepare.recipe import Derived
from undergraph.wording import counted

_PROBES = 52
"""Pairs of rows whose order makes a column's fingerprint, one for each bit of a float."""


def set_aside_constants(work: Workspace) -> None:
    found = work.survey()
    # One odd row among n gives the largest kurtosis possible, just over n - 5.
    suspects = ~(work.high > work.low) | (found.n_observed < LEAST_ROWS) | (found.kurtosis > found.n_observed - 5.5)
    reasons: dict[int, str] = {}
    for column in np.flatnonzero(suspects).tolist():
        cells = work.values[column][~np.isnan(work.values[column])]
        if len(cells) < LEAST_ROWS:
            reasons[column] = f"only {counted(len(cells), 'value')}" if len(cells) else "empty"
        elif (odd := np.count_nonzero(cells != np.median(cells))) <= 1:
            reasons[column] = "constant but for a single row" if odd else "constant"
    work.put_aside(reasons)


def find_functions(work: Workspace, monotone: bool) -> tuple[Derived, ...]:
    """Each column that puts the rows in the same order as an earlier one, or in the reverse order.

    It is joined to that twin, unless so few rows differ that chance gives some pair of columns the same order.
    """
    derived: dict[int, Derived] = {}
    for twin, column in _candidates(work):
        if twin not in derived and column not in derived and (found := _function(work, twin, column, monotone)):
            derived[column] = found
    return tuple(derived[column] for column in sorted(derived))


def _candidates(work: Workspace) -> Iterator[Sequence[int]]:
    """Pairs of columns, the earlier first, that agree on the order of some pairs of rows."""
    if work.gaps and len(work) <= TALL_NODES:
        signs = _probe(work.values, 4 * _PROBES)
        seen, signs = (~np.isnan(signs)).astype(signs.dtype), np.nan_to_num(signs)
        moves = signs**2 @ seen.T
        yield from np.argwhere(np.triu(np.abs(signs @ signs.T) == np.maximum(moves, moves.T), 1) & (moves > 0)).tolist()
        return

    def fingerprint(block: slice) -> Floats:
        signs = _probe(work.values[block], _PROBES)
        return np.abs((np.nan_to_num(signs) if work.gaps else signs) @ 2.0 ** np.arange(_PROBES))

    _, group, sizes = np.unique(np.concatenate(work.each_block(fingerprint)), return_inverse=True, return_counts=True)
    first: dict[int, int] = {}
    for column in np.flatnonzero(sizes[group] > 1).tolist():
        ranks = np.unique(work.values[column], return_inverse=True)[1]
        key = min(hash(ranks.tobytes()), hash((ranks.max() - ranks).tobytes()))
        if (twin := first.setdefault(key, column)) != column:
            yield twin, column


def _probe(block: Floats, count: int) -> Floats:
    """For fixed pairs of rows: 1, 0 or -1 as a column rises, stays or falls, and NaN if a cell is empty."""
    first, second = _scattered_rows(count, block.shape[1])
    return np.sign(block.take(first, axis=1) - block.take(second, axis=1))


@lru_cache(maxsize=1)
def _scattered_rows(count: int, n_rows: int) -> Ints:
    return np.random.default_rng(0).integers(n_rows, size=(2, count))


def _function(work: Workspace, twin: int, column: int, monotone: bool) -> Derived | None:
    cells = work.values[[twin, column]].astype(float)
    cells = cells[:, ~np.isnan(cells).any(axis=0)]
    if cells.shape[1] < max(LEAST_ROWS, work.survey().n_observed[column] / 2):
        return None
    steps = np.sign(np.diff(cells[:, np.argsort(cells[0])]))
    sign = int(np.sign(steps[1].sum()))
    if not sign or (steps[0] != sign * steps[1]).any():
        return None
    scores, name = unit_rows(cells), work.listed(np.array([twin]))
    linear = 1 - abs(scores[0] @ scores[1]) < max(np.finfo(work.values.dtype).eps, work.input_precision, 1e-11)
    ties = np.diff(np.flatnonzero(steps[0]), prepend=-1, append=len(steps[0]))
    log_orders = gammaln(cells.shape[1] + 1) - gammaln(ties + 1).sum()
    by_chance = log_orders < math.log(len(work) ** 2 / FALSE_ALARM) and not (linear and len(ties) > LEAST_ROWS + 1)
    if linear:
        slope = sign * np.divide(*(work.units[[column, twin]] * cells[::-1].std(axis=1)))
        reason = f"a {'copy' if np.isclose(slope, 1) else 'multiple'} of {name}"
    elif not monotone or by_chance or (work.in_time and abs(np.sign(np.diff(cells[0])).mean()) > 0.5):
        return None  # Any two columns that only grow with time have the same order.
    else:
        reason = f"a function of {name}"
    if by_chance:
        return int(work.active[column]), f"{reason}, which may be chance", ()
    return int(work.active[column]), reason, ((int(work.active[twin]), sign),)


def set_aside_derived(work: Workspace, derived: tuple[Derived, ...]) -> None:
    work.put_aside(work.reasons(derived))
