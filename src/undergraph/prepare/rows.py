"""Steps on whole rows: put them in order, and leave out the blank and the repeated."""

import numpy as np

from undergraph.arrays import Floats, Ints, Mask, distinct, run_starts
from undergraph.errors import InputError
from undergraph.prepare.columns import LEAST_ROWS, Workspace
from undergraph.wording import counted

_FEW = 15


def arrange(work: Workspace, segments: Ints | None, ticks: Ints | None, covariates: Floats | None) -> None:
    """Bring each recording's rows together and mark the breaks. Leave out blank rows and unknown covariates."""
    if segments is not None or ticks is not None:
        codes = np.zeros(work.n_rows, int) if segments is None else segments
        order = np.argsort(codes, kind="stable")
        starts = run_starts(codes[order])
        clock = np.arange(work.n_rows) if ticks is None else ticks[order]
        follows = np.diff(clock, prepend=clock[0]) <= 1
        follows[starts] = False
        work.keep_rows(order, follows=follows)
        work.times = clock - np.repeat(clock[starts], np.diff(starts, append=work.n_rows))
        work.recordings = codes[order] if len(starts) > 1 else None
    if covariates is not None:
        _drop_rows(work, ~np.isfinite(covariates.sum(axis=1))[work.source], "with an empty covariate")
    drop_blank_rows(work)


def drop_blank_rows(work: Workspace) -> None:
    if work.gaps:
        blank = np.ones(work.n_rows, bool)
        for column in work.values:
            blank &= np.isnan(column)
            if not blank.any():
                return
        _drop_rows(work, blank, "with no value")


def _drop_rows(work: Workspace, unwanted: Mask, why: str, follows: Mask | None = None) -> None:
    kept = np.flatnonzero(~unwanted)
    if len(kept) == work.n_rows:
        return
    if len(kept) < LEAST_ROWS:
        raise InputError(
            f"Without the rows {why}, the table has {counted(len(kept), 'row')}. At least {LEAST_ROWS} are needed."
        )
    work.steps.append(f"Left out {counted(work.n_rows - len(kept), 'row')} {why}.")
    work.keep_rows(kept, follows=follows)
    work.n_rows_used = len(kept)
    work.measure_ranges()


def find_repeated_rows(work: Workspace) -> bool:
    """Whether rows recur that are too finely measured to do so by chance. A repeat then adds no evidence.

    The typical column must tell half of the distinct rows apart, and those must be more than a few.
    """
    chosen = work.representatives(most=_FEW)
    signature = _signature(work, chosen)
    n_distinct = len(distinct(signature))
    if n_distinct == work.n_rows or n_distinct < _FEW:
        return False
    first = np.unique(signature, return_index=True)[1]
    fine = np.median([len(np.unique(work.values[column, first])) for column in chosen]) >= n_distinct / 2
    return bool(fine and _repeats(work)[0].any())


def _repeats(work: Workspace) -> tuple[Mask, Ints]:
    """The repeats, and each row's first occurrence. A row of common values, such as zeros, may well recur."""
    _, first, group = np.unique(_signature(work, np.arange(len(work))), return_index=True, return_inverse=True)
    common = []
    for column in work.representatives(most=_FEW):
        _, value, counts = np.unique(work.values[column, first], return_inverse=True, return_counts=True)
        common.append(counts[value] ** 2 > len(first))
    return (first[group] < np.arange(work.n_rows)) & (np.mean(common, axis=0) < 0.5)[group], first[group]


def drop_repeated_rows(work: Workspace, _: bool) -> None:
    repeated, originals = _repeats(work)
    held = repeated & (np.diff(originals, prepend=-1) == 0) & (work.history > 0)  # That does not end a run.
    follows = (np.diff(np.cumsum(~held)[~repeated], prepend=-1) == 1) & (work.history[~repeated] > 0)
    _drop_rows(work, repeated, "that repeat earlier ones exactly", follows)


def _signature(work: Workspace, chosen: Ints) -> Floats:
    """A sum of each row's scores in the chosen columns, with weights that no whole numbers relate."""
    found, signature = work.survey(), np.zeros(work.n_rows)
    for column, weight in zip(chosen, np.cos(np.arange(len(chosen))) / found.deviation[chosen], strict=True):
        cells = np.subtract(work.values[column], found.mean[column], dtype=float)
        signature += weight * (np.nan_to_num(cells) if work.gaps else cells)
    return signature
