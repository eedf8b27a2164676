"""Steps on whole rows: put them in order, and leave out the blank and the repeated."""

import numpy as np

from undergraph.arrays import Floats, Ints, Mask, run_starts
from undergraph.errors import InputError
from undergraph.prepare.columns import LEAST_ROWS, Workspace
from undergraph.prepare.copies import copied_rows
from undergraph.wording import counted

COPIED = "that repeat earlier ones exactly"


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


def find_repeated_rows(work: Workspace, whole: bool) -> bool:
    return bool(copied_rows(work.values, whole=whole)[0].any())


def drop_repeated_rows(work: Workspace, _: bool, whole: bool) -> None:
    repeated, content = copied_rows(work.values, whole=whole)
    held = repeated & (np.diff(content, prepend=-1) == 0) & (work.history > 0)  # That does not end a run.
    follows = (np.diff(np.cumsum(~held)[~repeated], prepend=-1) == 1) & (work.history[~repeated] > 0)
    _drop_rows(work, repeated, COPIED, follows)
