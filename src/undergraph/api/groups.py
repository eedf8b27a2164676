"""`fit_groups` and `fit_windows`: a graph for each group or window of rows, and what differs between them."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from itertools import combinations, pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from undergraph.api.comparison import blamed_on, rows_of, study
from undergraph.api.options import NamedPairs, Names, Seed, check_choice, solver_options
from undergraph.api.progress import progress_reporter
from undergraph.api.request import Request, some_rows
from undergraph.arrays import Floats, Ints, Mask
from undergraph.errors import InputError, spell
from undergraph.groups.changes import find_changes, levelled
from undergraph.groups.homogeneity import LEVEL, groups_p_value
from undergraph.groups.influence import standardised
from undergraph.groups.pool import block_starts, pooled
from undergraph.parallel import blas_threads
from undergraph.prepare.columns import LEAST_ROWS
from undergraph.prepare.marginals import normal_scores
from undergraph.problem import Options, Progress
from undergraph.recoveries import Recoveries
from undergraph.tables import Table, as_table
from undergraph.wording import counted, list_names

MIN_ROWS, MAX_GROUPS, MAX_WINDOWS = 10, 100, 1000


def fit_groups(
    samples: Any,
    by: Any,
    *,
    method: str = "auto",
    fdr: float | None = None,
    forbidden: NamedPairs = None,
    required: NamedPairs = None,
    nonnegative: bool = False,
    keep: Names = None,
    drop: Names = None,
    segments: Any = None,
    covariates: Any = None,
    time: Any = None,
    missing: Any = None,
    kinds: Any = None,
    factors: int | None = None,
    transform: bool = True,
    n_jobs: int | None = None,
    progress: bool | Progress | None = None,
    rng: Seed = None,
) -> Recoveries:
    """A graph for each group of rows, under one preparation and one model, and the pairs that differ.

    A different mean or spread in a group is not a different network. See docs/groups.md.

    Parameters
    ----------
    by
        A column's name, several names, or a label for each row. Rows without a label are left out.
    fdr
        Bounds the expected share of false ones among the differences, and among each group's edges.

    The others are those of `fit`.
    """
    if by is None:
        raise InputError(f"{spell('by')} must name the column of the groups, or give a label for each row.")
    request = _request(method, factors, transform, missing)
    table = as_table(
        samples, keep=keep, drop=drop, segments=segments, covariates=covariates, time=time,
        missing=missing if request.codes else None, kinds=kinds, by=by,
    )  # fmt: skip
    with progress_reporter(progress) as report:
        options = solver_options(
            table.names, forbidden=forbidden, required=required, nonnegative=nonnegative,
            fdr=fdr, n_jobs=n_jobs, progress=report, rng=rng,
        )  # fmt: skip
        return _compare_groups(request, table, options)


def fit_windows(
    samples: Any,
    size: int,
    step: int | None = None,
    *,
    method: str = "auto",
    fdr: float | None = None,
    forbidden: NamedPairs = None,
    required: NamedPairs = None,
    nonnegative: bool = False,
    keep: Names = None,
    drop: Names = None,
    segments: Any = None,
    covariates: Any = None,
    time: Any = None,
    missing: Any = None,
    kinds: Any = None,
    factors: int | None = None,
    transform: bool = True,
    n_jobs: int | None = None,
    progress: bool | Progress | None = None,
    rng: Seed = None,
) -> Recoveries:
    """A graph for each window of a series, when the network changed, and which pairs did.

    Parameters
    ----------
    size, step
        The rows in a window, and between the starts of two. By default `step` is half of `size`.

    The others are those of `fit_groups`.
    """
    request = _request(method, factors, transform, missing)
    table = as_table(
        samples, keep=keep, drop=drop, segments=segments, covariates=covariates, time=time,
        missing=missing if request.codes else None, kinds=kinds,
    )  # fmt: skip
    starts = _window_starts(table.values.shape[0], size, step)
    with progress_reporter(progress) as report:
        options = solver_options(
            table.names, forbidden=forbidden, required=required, nonnegative=nonnegative,
            fdr=fdr, n_jobs=n_jobs, progress=report, rng=rng,
        )  # fmt: skip
        return _compare_windows(request, table, options, starts, int(size))


def _request(method: str, factors: int | None, transform: bool, missing: Any) -> Request:
    check_choice("method", method, ("auto", "markov", "tree"))
    return Request(method, factors=factors, transform=transform, codes=missing is not False)


def _group_codes(groups: pd.Index) -> tuple[Ints, list[Hashable], Mask]:
    """The code of each row that has a label, the sorted labels, and which rows those are."""
    labelled = groups.to_frame().notna().all(axis=1).to_numpy()
    codes, found = groups[labelled].factorize(sort=True)
    labels = found.tolist()
    if not 2 <= len(labels) <= MAX_GROUPS:
        raise InputError(
            f"{spell('by')} must give from 2 to {MAX_GROUPS} groups, and gives {len(labels):,}. "
            "Name a column of labels, or sort a measurement into a few classes first."
        )
    if small := [label for label, count in zip(labels, np.bincount(codes), strict=True) if count < MIN_ROWS]:
        raise InputError(
            f"A group needs at least {MIN_ROWS} rows, and there are fewer in {list_names(small)}. "
            "Merge such groups, or leave their rows out."
        )
    return codes, labels, labelled


def _compare_groups(request: Request, table: Table, options: Options) -> Recoveries:
    assert table.groups is not None
    codes, labels, labelled = _group_codes(table.groups)
    table = table if labelled.all() else some_rows(table, np.flatnonzero(labelled))
    members = {label: np.flatnonzero(codes == code) for code, label in enumerate(labels)}
    recordings = codes if table.segments is None else table.segments * len(labels) + codes
    interleaved = np.count_nonzero(np.diff(recordings)) >= len(np.unique(recordings))
    whole = rows_of(request, table, options, segments=table.segments if interleaved else recordings)
    ranked = whole.recipe.ranked
    if interleaved and whole.in_time:  # A group's rows have their past in other groups.
        found, ranked = study(request, table, options, members, whole, codes[whole.source]), False
    else:
        parts = []
        for label, rows in members.items():
            with blamed_on(label):
                parts.append(rows_of(request, some_rows(table, rows), options, like=whole.recipe))
        found = study(request, table, options, members, whole, parts)

    ranker = partial(_ranked_afresh, ranked is True or np.isin(found.active, ranked)[:, None]) if ranked else None
    with blas_threads(1):
        pool = pooled(found.parts, found.candidates, in_time=table.in_time is not False, ranker=ranker)
        p_value = groups_p_value(found.parts, pool)
        couples = list(combinations(range(len(labels)), 2)) if p_value < LEVEL else []
        differences = found.differences(found.parts, labels, couples, pool)
    notices = () if labelled.all() else (f"Left out {counted(int(np.sum(~labelled)), 'row')} without a group.",)
    return Recoveries(found.results, found.pooled, differences, p_value, notices=notices)


def _ranked_afresh(ranked: Mask | bool, variables: Floats) -> Floats:
    return standardised(np.where(ranked, normal_scores(variables), variables))


def _window_starts(n_rows: int, size: Any, step: Any) -> Ints:
    def check(option: str, value: Any, least: int, most: int) -> None:
        if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
            raise InputError(
                f"{spell(option)} must be a number of rows from {least:,} to {most:,}, to give from 2 to "
                f"{MAX_WINDOWS:,} windows of these {n_rows:,} rows; it is {value!r}."
            )

    if n_rows < 2 * MIN_ROWS:
        raise InputError(f"Windows need a table of at least {2 * MIN_ROWS} rows; it has {n_rows}.")
    check("size", size, MIN_ROWS, n_rows - 1)
    step = min(size // 2, n_rows - size) if step is None else step
    check("step", step, 1 + (n_rows - size) // MAX_WINDOWS, n_rows - size)
    return np.arange(0, n_rows - size + 1, step)


def _compare_windows(request: Request, table: Table, options: Options, starts: Ints, size: int) -> Recoveries:
    clock = table.stamps
    if clock is None or not (clock.is_unique and clock.is_monotonic_increasing):
        clock = pd.RangeIndex(table.values.shape[0])
    whole = rows_of(request, table, options)
    filled = np.searchsorted(whole.source, starts + size) - np.searchsorted(whole.source, starts) >= LEAST_ROWS
    members = dict(zip(clock[starts[filled]].tolist(), starts[filled, None] + np.arange(size), strict=True))
    runs = np.digitize(np.arange(len(whole.source)), block_starts(len(whole.source))[1:])
    found = study(request, table, options, members, replace(whole, values=levelled(whole.values)), runs)

    with blas_threads(1):
        pool = pooled(found.parts, found.candidates, in_time=table.in_time is not False)
        p_value, changes = find_changes(pool)
        splits = [change.sample for change in changes]
        periods, rows = list(map(standardised, np.hsplit(pool.variables, splits))), whole.source[splits]
        labels = clock[[0, *rows]].tolist()
        differences = found.differences(periods, labels, list(pairwise(range(len(periods)))), pool)
    when = pd.DataFrame({"at": clock[rows], "row": rows, "p_value": np.array([change.p_value for change in changes])})
    results = {}
    for (label, result), start in zip(found.results.items(), starts[filled].tolist(), strict=True):
        details = result.diagnostics.details | {"rows": [start, start + size]}
        results[label] = replace(result, diagnostics=replace(result.diagnostics, details=details))
    notices: tuple[str, ...]
    notices = () if filled.all() else (f"Left out {counted(int(np.sum(~filled)), 'window')} of empty rows.",)
    if table.segments is not None and table.segments.any():
        notices += ("The windows run through the recordings one after another.",)
    return Recoveries(results, found.pooled, differences, p_value, when, notices)
