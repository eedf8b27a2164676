"""Turn a table's columns into a sample correlation, by one list of steps at every size."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints
from undergraph.covariance import SampleCorrelation
from undergraph.errors import InputError
from undergraph.observations import marginals, missing, redundancy, serial, shares, shifts, tails, trends
from undergraph.observations.columns import Columns
from undergraph.observations.loading import load
from undergraph.observations.matrices import prepare_covariance
from undergraph.observations.record import Prepared
from undergraph.observations.redundancy import LEAST_ROWS
from undergraph.problem import Options, Progress, silent
from undergraph.wording import counted

__all__ = ["Prepared", "prepare", "prepare_covariance"]

Step = Callable[[Columns], None]


def prepare(
    values: Any,
    names: Sequence[Hashable],
    *,
    segments: Ints | None = None,
    covariates: Floats | None = None,
    transform: bool = True,
    n_jobs: int = 1,
    progress: Progress = silent,
) -> Prepared:
    """Bring samples as near to independent Gaussian rows as the evidence calls for, and correlate them.

    Parameters
    ----------
    values
        Rows by columns, NaN where a cell is empty: an array, or a memmap, sparse, Zarr or Dask array.
        It is read in blocks and never changed.
    segments
        A code for each row's recording. No lag is taken from one recording to another.
    covariates
        Shape (rows, covariates). Their linear effect is removed from every column.
    transform
        False leaves out the statistical steps, which are marked True below.
    """
    _check_shape(values)
    work = load(values, names, Options(n_jobs=n_jobs, progress=progress))
    steps: list[tuple[Step, bool]] = [
        (partial(_arrange_rows, segments=segments, covariates=covariates), False),
        (redundancy.drop_empty_rows, False),
        (redundancy.set_aside_constants, False),
        (redundancy.drop_repeated_rows, True),
        (shares.take_log_ratios, True),
        (redundancy.set_aside_copies, False),
        (redundancy.set_aside_combinations, False),
        (redundancy.set_aside_wide_combinations, False),
        (trends.notice_sorted_rows, True),
        (partial(_add_covariates, covariates=covariates), False),
        (marginals.mask_codes, True),
        (marginals.mask_wild_cells, True),
        (partial(trends.centre_segments, codes=segments), True),
        (shifts.remove_level_shifts, True),
        (trends.take_changes, True),
        (trends.remove_trends, True),
        (trends.remove_seasons, True),
        (marginals.mask_what_stands_out_now, True),
        (marginals.normalise_skewed_columns, True),
        (_remove_regressors, False),
        (_set_aside_what_became_redundant, False),
        (serial.prewhiten, True),
        (redundancy.set_aside_exhausted, False),
        (missing.fill_empty_cells, False),
        (tails.rescale_heavy_rows, True),
        (marginals.normalise_what_remains, True),
        (tails.discount_rows, True),
        (tails.discount_rare_values, True),
    ]
    for step, statistical in steps:
        if len(work) < 2:
            return work.prepared(
                SampleCorrelation(work.n_rows - 1, matrix=np.eye(len(work))), _spread(work), work.n_rows
            )
        if transform or not statistical:
            step(work)
    return _correlate(work)


def _check_shape(values: Any) -> None:
    n_rows, n_columns = values.shape
    if n_rows < LEAST_ROWS:
        raise InputError(
            f"The table has {counted(n_rows, 'sample')} (rows), and at least {LEAST_ROWS} are needed. "
            "If the variables are in rows, transpose it (--transpose)."
        )
    if n_rows == n_columns:
        corner = values[:200, :200]
        corner = np.asarray(corner.toarray() if sp.issparse(corner) else corner, float)
        if np.allclose(corner, corner.T, rtol=1e-5, atol=0) and np.ptp(corner) > 0:
            raise InputError(
                f"The table is a symmetric {n_rows} x {n_rows} matrix, not samples. For a covariance or correlation "
                "matrix use fit_covariance (--as covariance), and for any other fit_matrix (--as matrix)."
            )


def _arrange_rows(work: Columns, segments: Ints | None, covariates: Floats | None) -> None:
    """Bring each recording's rows together, and leave out the rows whose covariates are unknown."""
    trends.gather_segments(work, segments)
    if covariates is not None and (unknown := ~np.isfinite(covariates.sum(axis=1))).any():
        redundancy.drop_rows(work, unknown[work.times], "with an empty covariate")


def _add_covariates(work: Columns, covariates: Floats | None) -> None:
    if covariates is None or not covariates.size:
        return
    count = covariates.shape[1]
    if count > work.n_rows - LEAST_ROWS:
        raise InputError(f"{counted(count, 'covariate')} leave nothing of {work.n_rows} rows. Pass fewer covariates.")
    work.add_regressors("the covariates", covariates[work.times].T.astype(float))
    work.steps.append(f"Regressed {counted(count, 'covariate')} out of every column.")


def _remove_regressors(work: Columns) -> None:
    if work.regressors:
        work.spent, transformed = work.regressors.rank, work.transformed
        work.rewrite(work.view)
        work.regressors.clear()
        work.forget()
        work.transformed = transformed


def _set_aside_what_became_redundant(work: Columns) -> None:
    """Ranks make a copy of any monotone function of a column, and changes a copy of its running sum."""
    if work.transformed:
        redundancy.set_aside_copies(work)
        redundancy.set_aside_monotone_copies(work)
        redundancy.set_aside_combinations(work)


def _spread(work: Columns) -> Floats:
    """Each column's standard deviation in the data's units."""
    if not len(work):
        return np.empty(0)
    return work.units * work.survey().deviation * np.sqrt(work.n_rows / max(work.n_rows - work.spent, 1))


def _correlate(work: Columns) -> Prepared:
    found, units = work.survey(), _spread(work)
    deviation = np.maximum(found.deviation, 1e-30)
    worth = max((work.n_rows - work.spent) * work.efficiency, 2.0)
    stretch, extra = np.ones(len(work)), None
    if work.lost is not None:
        work.lost = work.lost / deviation[:, None]
        extra = shares.stand_in(work.lost)[:, 0]
        stretch = np.sqrt(1 + extra**2)
    if work.has_matrix:
        matrix = work.matrix()
        if work.unseen is not None:
            seen = np.sqrt(np.maximum(1 - work.unseen.diagonal(), 0))
            matrix = matrix * np.outer(seen, seen) + work.unseen
        if work.lost is not None:
            matrix = shares.with_stand_in(matrix, work.lost)
        correlation = SampleCorrelation(worth, matrix=matrix)
    else:

        def normalise(block: slice) -> None:
            cells = work.values[block]
            cells -= found.mean[block, None]
            cells /= (deviation[block] * stretch[block] * np.sqrt(work.n_rows)).astype(cells.dtype)[:, None]
            if extra is not None:  # Centring has left the constant direction free to carry the stand-in.
                cells += (extra[block] / stretch[block] / np.sqrt(work.n_rows))[:, None]

        work.each_block(normalise)
        correlation = SampleCorrelation(worth, factor=work.values)
    if work.lost is not None:
        work.lost /= stretch[:, None]
    work.note_weak_evidence(work.n_rows_used, worth)
    return work.prepared(correlation, units * stretch, work.n_rows_used)
