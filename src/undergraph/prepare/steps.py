"""The one list of steps, for tables and series of every size."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints
from undergraph.covariance import SampleCorrelation
from undergraph.errors import InputError, spell
from undergraph.prepare import codes as conventions
from undergraph.prepare import functions, marginals, missing, null, order, rows, serial, shares, sums, trends, worth
from undergraph.prepare.columns import LEAST_ROWS, MATRIX_NODES, Workspace
from undergraph.prepare.loading import load
from undergraph.prepare.moments import TINY, is_binary, survey
from undergraph.prepare.recipe import Recipe
from undergraph.prepare.record import Prepared, Rows
from undergraph.prepare.regressors import Regressors
from undergraph.problem import Options, Progress, silent
from undergraph.wording import counted

_SHORTEST_RECORDING = 4


class Decided(NamedTuple):
    """A step that rests on evidence: `find` gives the value of a field of `Recipe`, and `apply` acts on it."""

    field: str
    find: Callable[[Workspace], Any]
    apply: Callable[[Workspace, Any], None] | None = None


def prepare(values: Any, names: Sequence[Hashable], **settings: Any) -> Prepared:
    """Bring samples as near to independent Gaussian rows as the evidence calls for, and correlate them.

    The arguments are those of `prepare_rows`.
    """
    work = _run(values, names, **settings)
    if not len(work):
        empty = SampleCorrelation(work.n_rows - 1, matrix=np.eye(0))
        return Prepared(correlation=empty, n_rows=work.n_rows_used, **work.outcome(np.empty(0)))
    units, n_effective, cumulants = _units(work), _n_effective(work), _cumulants(work)
    deviation, extra = np.maximum(work.survey().deviation, TINY), np.zeros(len(work))
    if work.lost is not None:
        work.lost = work.lost / deviation[:, None]
        extra = shares.stand_in(work.lost)[:, 0]
    stretch = np.sqrt(1 + extra**2)
    if work.has_matrix:
        matrix = work.matrix()
        if work.unseen is not None:
            seen = np.sqrt(np.maximum(1 - work.unseen.diagonal(), 0))
            matrix = matrix * np.outer(seen, seen) + work.unseen
        matrix = matrix if work.lost is None else shares.with_stand_in(matrix, work.lost)
        matrix = matrix if cumulants is None else null.without_coincidences(matrix, cumulants, n_effective)
        correlation = SampleCorrelation(n_effective, matrix=matrix)
    else:
        # Centring has left the constant direction free to carry the stand-in.
        shift, length = work.survey().mean - extra * deviation, deviation * stretch * np.sqrt(work.n_rows)
        work.scale(shift, length)
        correlation = SampleCorrelation(n_effective, factor=work.values)
    work.lost = None if work.lost is None else work.lost / stretch[:, None]
    work.note_weak_evidence(work.n_rows_used, n_effective)
    return Prepared(
        correlation=correlation, n_rows=work.n_rows_used, cumulants=cumulants,
        may_hide_sums=work.may_hide_sums, **work.outcome(units * stretch),
    )  # fmt: skip


def prepare_rows(values: Any, names: Sequence[Hashable], **settings: Any) -> Rows:
    """The rows that `prepare` would correlate.

    Parameters
    ----------
    values
        Rows by columns, NaN where a cell is empty: an array, or a memmap, sparse, Zarr or Dask array.
        It is read in blocks and never changed.
    segments, ticks
        For each row, the code of its recording and its tick of the clock. No lag crosses a jump in either.
    covariates
        Shape (rows, covariates). Their effect is removed from every column.
    in_time
        Whether the rows are in order of time; None asks the data.
    labels
        Shape (rows, any): codes of categories, by which undated rows may have been grouped.
    transform
        False leaves out every step that rests on statistics.
    codes
        False keeps conventional codes for an empty cell, such as 99.
    ranks, changes
        None leaves the step to the evidence, and False leaves it out. True ranks, or differences, every column.
    prewhiten
        False neither filters nor rescales the rows.
    adjust
        False leaves to the caller the covariates, the recordings' own means, and what dependent rows are worth.
    fill
        False leaves the empty cells, and "draw" fills them by draws and not by their expected values.
    like
        Decisions to follow in place of the evidence.
    n_jobs, progress
        As in `Options`.
    """
    work = _run(values, names, **settings)
    units, cumulants = (_units(work), _cumulants(work)) if len(work) else (np.empty(0), None)
    if len(work):
        work.standardise()
    return Rows(
        values=work.values, source=work.source, history=work.history, n_effective=_n_effective(work),
        cumulants=cumulants, **work.outcome(units),
    )  # fmt: skip


def _run(
    values: Any,
    names: Sequence[Hashable],
    *,
    segments: Ints | None = None,
    ticks: Ints | None = None,
    covariates: Floats | None = None,
    in_time: bool | None = None,
    labels: Floats | None = None,
    transform: bool = True,
    codes: bool = True,
    ranks: bool | None = None,
    changes: bool | None = None,
    prewhiten: bool = True,
    adjust: bool = True,
    fill: bool | Literal["draw"] = True,
    like: Recipe | None = None,
    n_jobs: int = 1,
    progress: Progress = silent,
) -> Workspace:
    _check_shape(values, like)
    settled: dict[str, Any] = {} if in_time is None else {"in_time": in_time}
    if like is not None:
        settled = {field.name: getattr(like, field.name) for field in fields(like)} | settled
    if not transform:
        settled |= {field.name: field.default for field in fields(Recipe) if field.name not in ("functions", "sums")}
    settled |= {field: choice for field, choice in (("ranked", ranks), ("changes", changes)) if choice is not None}
    settled |= ({} if prewhiten else {"memory": (), "rescaled": False}) | ({} if codes else {"codes": ()})

    work = load(values, names, Options(n_jobs=n_jobs, progress=progress))
    removed = covariates if adjust and covariates is not None and covariates.size else None
    alone = labels is None and covariates is None
    steps: list[Decided | Callable[[Workspace], None]] = [
        partial(rows.arrange, segments=segments, ticks=ticks, covariates=covariates),
        Decided("codes", conventions.find_codes, conventions.blank_codes),
        functions.set_aside_constants,
        Workspace.fix_representatives,
        Decided(
            "distinct_rows",
            partial(rows.find_repeated_rows, whole=alone),
            partial(rows.drop_repeated_rows, whole=alone),
        ),
        Decided("shares", shares.find_shares, shares.take_log_ratios),
        Decided("in_time", partial(order.find_time, labels=labels)),
        Decided("functions", partial(functions.find_functions, monotone=transform), functions.set_aside_derived),
        Decided("sums", sums.find_sums, functions.set_aside_derived),
        Decided("own_means", _has_long_recordings, partial(_centre_recordings, adjust=adjust)),
        partial(_add_covariates, covariates=removed),
        Decided("changes", trends.find_changes, trends.take_changes),
        Decided("trend", trends.find_trend),
        Decided("logged", trends.find_growth, trends.take_logarithms),
        trends.remove_trend,
        Decided("periods", trends.find_seasons, trends.remove_seasons),
        Decided("ranked", marginals.find_ranked, marginals.take_ranks),
        partial(_remove_regressors, covariates=removed, adjust=adjust),
        Decided("memory", serial.find_memory, serial.prewhiten),
        *([partial(missing.fill_empty_cells, draw=fill == "draw")] if fill else []),
        *([shares.remove_level] if adjust else []),
        Decided("rescaled", worth.find_heavy_rows, worth.rescale_rows),
        sums.set_aside_singular,
        *([worth.discount_rows] if adjust else []),
    ]
    for step in steps:
        if not len(work):
            break
        if not isinstance(step, Decided):
            step(work)
            continue
        decision = work.decisions[step.field] = settled[step.field] if step.field in settled else step.find(work)
        if decision and step.apply is not None:
            step.apply(work, decision)
    return work


def _check_shape(values: Any, like: Recipe | None) -> None:
    n_rows, n_columns = values.shape
    if n_rows < LEAST_ROWS:
        raise InputError(
            f"The table has {counted(n_rows, 'sample')} (rows), and at least {LEAST_ROWS} are needed. "
            "If the variables are in rows, transpose it (--transpose)."
        )
    if like is not None and like.n_columns != n_columns:
        raise InputError(
            f"The result in {spell('like')} was prepared from {counted(like.n_columns, 'column')} of numbers, and the "
            f"table has {n_columns:,}. Give both the same columns."
        )
    if n_rows == n_columns:
        corner = values[:MATRIX_NODES, :MATRIX_NODES]
        corner = np.asarray(corner.toarray() if sp.issparse(corner) else corner, float)
        if np.allclose(corner, corner.T, rtol=1e-5, atol=0) and np.ptp(corner) > 0:
            raise InputError(
                f"The table is a symmetric {n_rows} x {n_rows} matrix, not samples. For a covariance or correlation "
                f"matrix use {spell('fit_covariance')}, and for any other {spell('fit_matrix')}."
            )


def _has_long_recordings(work: Workspace) -> bool:
    return work.recordings is not None and len(np.unique(work.recordings)) * _SHORTEST_RECORDING <= work.n_rows


def _centre_recordings(work: Workspace, _: bool, adjust: bool) -> None:
    if _has_long_recordings(work):
        before, work.regressors = work.survey().deviation, Regressors(work.n_rows, work.recordings)
        work.forget()
        work.put_aside_exhausted(before, "fully explained by the segments")
        if adjust:
            work.steps.append(f"Centred each of the {len(work.regressors.starts):,} segments on its own mean.")


def _add_covariates(work: Workspace, covariates: Floats | None) -> None:
    if covariates is None:
        return
    count = covariates.shape[1]
    if count > work.n_rows - LEAST_ROWS:
        raise InputError(f"{counted(count, 'covariate')} leave nothing of {work.n_rows} rows. Pass fewer covariates.")
    work.add_regressors("the covariates", covariates[work.source].T.astype(float))
    work.steps.append(f"Regressed {counted(count, 'covariate')} out of every column.")


def _remove_regressors(work: Workspace, covariates: Floats | None, adjust: bool) -> None:
    """Beside ranked columns each covariate enters by its ranks as well, since its own scale may be as arbitrary."""
    if covariates is not None and work.decisions["ranked"]:
        given = covariates[work.source].T.astype(float)
        if len(graded := given[~is_binary(survey(given, False))]):
            work.add_regressors("the covariates", marginals.normal_scores(graded))
    regressors = work.regressors
    if regressors and len(work):
        work.spent = len(regressors.basis) + len(regressors.starts)
        if adjust:
            work.rewrite(work.view)
        elif len(regressors.basis):
            work.rewrite(lambda block: work.view(block) + work.values[block] - regressors.centred(work.values[block]))
        work.regressors = Regressors(work.n_rows)
        work.forget()


def _n_effective(work: Workspace) -> float:
    return max((work.n_rows - work.spent) * work.efficiency, 2.0)


def _units(work: Workspace) -> Floats:
    return work.spread * np.sqrt(work.n_rows / max(work.n_rows - work.spent, 1))


def _cumulants(work: Workspace) -> Floats | None:
    found = work.survey()
    return np.array([found.skew, found.kurtosis], float) if work.decisions.get("ranked") else None
