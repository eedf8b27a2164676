"""A table in the order of time becomes centred, stationary columns, with the rows that follow one another."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc

from undergraph.arrays import Floats, Ints, Pairs, no_pairs
from undergraph.covariance import as_correlation
from undergraph.errors import InputError
from undergraph.observations import marginals, redundancy, shares, trends
from undergraph.observations.columns import Columns
from undergraph.observations.loading import load
from undergraph.observations.moments import trend_basis, unit_rows
from undergraph.observations.record import Record
from undergraph.problem import Options
from undergraph.processes import MAX_VARIABLES, Regression
from undergraph.processes.regression import lagged_moments, regress
from undergraph.wording import counted

_LEAST_STEPS = 5
_BLOCKS = 24
_UNIT_ROOT = 30.0
"""A random walk's steps x (1 - autocorrelation) is below this 999 times in 1000."""


@dataclass(frozen=True)
class Series:
    values: Floats
    """A row of mean 0 and variance 1 for each active column, NaN where a cell is empty."""
    history: Ints
    """For each time, the number of unbroken times before it."""
    record: Record
    """Its `all_units` are the deviations that the columns were divided by."""
    n_means: int
    """The number of recordings that were centred separately, or 0 if they share one mean."""
    lost: Floats | None = None
    """For rows with a constant sum, what the level that they lost would add to each of `values`."""

    def steps(self, lags: int) -> Ints:
        """The times that have so many times before them."""
        steps = np.flatnonzero(self.history >= lags)
        if len(steps) < _LEAST_STEPS:
            raise InputError(
                f"Only {counted(len(steps), 'row')} of the series follow {'another' if lags == 1 else 'two others'} in "
                f"the same recording with no empty row between, and {_LEAST_STEPS} are needed. Rows must be "
                "consecutive times; if they are independent samples, use fit."
            )
        return steps

    def never_adjacent(self) -> Pairs:
        """Ordered pairs of columns of which neither is seen, more than twice, just after the other."""
        seen = ~np.isnan(self.values)
        if seen.all():
            return no_pairs()
        steps = self.steps(1)
        together = seen[:, steps].astype(np.float32) @ seen[:, steps - 1].T.astype(np.float32)
        return np.argwhere((np.maximum(together, together.T) < 3) & ~np.eye(len(seen), dtype=bool))

    def regression(self, lags: int, among: Ints | slice = slice(None)) -> Regression:
        steps = self.steps(lags)
        return regress(self.values, steps[among], lags, spent_share=self.n_means / len(self.history))


def prepare_series(values: Any, names: Sequence[Hashable], segments: Ints | None, options: Options) -> Series:
    """Takes the steps of `prepare` that leave a linear process as it is."""
    n_rows, n_columns = values.shape
    if n_columns > MAX_VARIABLES:
        raise InputError(
            f"The series has {n_columns:,} columns and {n_rows:,} rows, and the limit is {MAX_VARIABLES} columns. "
            "Pass fewer, or use fit, which takes any number. If time runs along the columns, transpose the table."
        )
    if n_rows <= _LEAST_STEPS:
        raise InputError(
            f"The series has {counted(n_rows, 'row')}, and at least {_LEAST_STEPS + 1} are needed. "
            "If time runs along the columns, transpose the table (--transpose)."
        )
    work = load(values, names, options)
    if n_rows == n_columns and np.allclose(cells := work.raw(np.arange(n_columns)), cells.T, atol=0) and np.ptp(cells):
        raise InputError("The table is a symmetric matrix, not a series. Use fit_covariance or fit_matrix.")
    trends.gather_segments(work, segments)
    steps = [
        redundancy.drop_empty_rows,
        redundancy.set_aside_constants,
        redundancy.drop_repeated_rows,
        _drop_wild_rows,
        shares.take_log_ratios,
        redundancy.set_aside_copies,
        lambda work: redundancy.set_aside_combinations(work, _correlation_of_surprises),
        marginals.mask_wild_cells,
        lambda work: _centre_recordings(work, segments),
        _difference_unit_roots,
        _remove_clear_trends,
        trends.remove_seasons,
    ]
    for step in steps:
        if len(work):
            step(work)
    if not len(work):
        return Series(work.values, work.history, work, 0)
    groups = work.regressors.groups
    work.all_units[work.active] = work.units * work.survey().deviation
    lost = None if work.lost is None else work.lost[:, 0] / work.survey().deviation
    work.rewrite(lambda block: _scores(work, block))
    if work.gaps and (n_empty := np.count_nonzero(np.isnan(work.values))):
        work.steps.append(f"Estimated the moments around {counted(int(n_empty), 'empty cell')}, from all other cells.")
    return Series(work.values, work.history, work, 0 if groups is None else len(np.unique(groups)), lost)


def _scores(work: Columns, chosen: Ints | slice) -> Floats:
    found = work.survey()
    return (work.view(chosen) - found.mean[chosen, None]) / np.maximum(found.deviation[chosen, None], 1e-30)


def _correlation_of_surprises(work: Columns) -> Floats:
    """What the last row does not predict is nearly uncorrelated, but for a column that is derived from others."""
    scores, steps = np.nan_to_num(_scores(work, slice(None))), np.flatnonzero(work.history > 0)
    if len(steps) < 3 * len(work):
        return work.matrix()
    moments, size = lagged_moments(scores, steps, 1)[0], len(work)
    explained = (
        moments[:size, size:] @ np.linalg.pinv(moments[size:, size:], 1e-8, hermitian=True) @ moments[size:, :size]
    )
    surprises = moments[:size, :size] - explained + 1e-9 * np.eye(size)
    return as_correlation(surprises)


def _drop_wild_rows(work: Columns) -> None:
    """A row of sentinels, such as -999 throughout, would outweigh all the others."""
    if np.median(work.survey().kurtosis) > 20:
        wild = np.zeros(work.n_rows)
        for column in work.values:
            low, middle, high = np.nanquantile(column, [0.05, 0.5, 0.95])
            wild += (np.abs(column - middle) > 10 * (high - low)) & (high > low)
        if (unwanted := wild > len(work) / 2).any():
            redundancy.drop_rows(work, unwanted, "far out in most columns")


def _centre_recordings(work: Columns, segments: Ints | None) -> None:
    """Give each recording its own mean if that predicts clearly better. Short ones seem to by chance alone."""
    steps = np.flatnonzero(work.history > 0)
    if segments is None or len(steps) < _LEAST_STEPS:
        return
    groups = segments[work.times]
    chosen = work.representatives(max(1, min(30, len(steps) // 20, work.n_free_columns)))
    n_groups = len(np.unique(groups))
    if not 1 < n_groups <= work.n_rows / 3:
        return

    def log_residual_volume() -> float:
        columns = work.view(chosen) / work.survey().deviation[chosen, None]
        moments = lagged_moments(columns - np.nanmean(columns, axis=1, keepdims=True), steps, 1)[0]
        moments += 1e-14 * np.eye(len(moments))
        return float(np.linalg.slogdet(moments)[1] - np.linalg.slogdet(moments[len(chosen) :, len(chosen) :])[1])

    shared = log_residual_volume()
    work.regressors.add(groups=groups)
    gain, freedom = len(steps) * (shared - log_residual_volume()), (n_groups - 1) * len(chosen)
    work.regressors.clear()
    if gain > (1.5 + 8 * n_groups / work.n_rows) * freedom and chdtrc(freedom, gain) < 1e-3:
        work.add_regressors("the segments", groups=groups)
        work.steps.append(f"Centred each of the {n_groups:,} recordings on its own mean.")
        if work.n_rows < 20 * n_groups:
            work.notices.append(
                "The recordings are short and differ in level. Centring them biases the weights and the gaps."
            )


def _difference_unit_roots(work: Columns) -> None:
    """Take changes, unless the wandering columns wander together: then their levels hold the graph."""
    steps = np.flatnonzero(work.history > 0)
    wandering = np.flatnonzero(len(steps) * (1 - work.survey().lag_one) < min(2 * _UNIT_ROOT, 0.4 * len(steps)))
    if 1 < len(wandering) < len(steps) / 10:
        roots = np.linalg.eigvals(regress(_scores(work, wandering), steps, 1).estimate)
        n_runs = 1 if work.regressors.groups is None else len(np.unique(work.regressors.groups))
        returning = len(steps) / n_runs * np.abs(1 - roots) > 2 * _UNIT_ROOT + 10 * len(wandering)
        if returning.mean() >= 0.5:
            return
    said = len(work.notices)
    trends.take_changes(work)
    if len(work.notices) > said:
        work.notices[said] = f"The series has a unit root. {work.notices[said]}"


def _remove_clear_trends(work: Columns) -> None:
    """The means of long blocks must follow the trend; a process's slow modes deceive any test on single rows."""
    if work.n_rows >= 2 * _BLOCKS:
        starts = np.linspace(0, work.n_rows, _BLOCKS, endpoint=False).astype(int)
        sums = work.each_block(lambda block: np.add.reduceat(np.nan_to_num(_scores(work, block)), starts, axis=1))
        explained = unit_rows(np.concatenate(sums)) @ unit_rows(trend_basis(np.arange(_BLOCKS))).T
        if np.sum(explained**2, axis=1).max() > 0.75:
            trends.remove_trends(work)


def unit_root_notice(series: Series, regression: Regression) -> str | None:
    """For a root that taking changes has not removed."""
    n_nodes, n_steps = len(series.values), regression.n_samples
    if n_steps < 4 * regression.estimate.shape[1]:
        return None
    companion = np.vstack([regression.estimate, np.eye(*regression.estimate.shape)])[: regression.estimate.shape[1]]
    roots, vectors = np.linalg.eig(companion)
    largest = np.abs(roots).argmax()
    if 1 - abs(roots[largest]) > min(_UNIT_ROOT / n_steps, 0.05):
        return None
    shape = np.abs(vectors[:n_nodes, largest])
    columns = series.record.described(np.flatnonzero(shape > shape.max() / 2))
    if abs(roots[largest]) > 1 + 8 / n_steps:
        raise InputError(
            f"The series grows without bound, mainly in {columns}: it has a root of modulus "
            f"{abs(roots[largest]):.4f}, beyond a unit root. Pass its rates of growth."
        )
    return (
        f"The series has a unit root, or one too near it to tell (modulus {abs(roots[largest]):.4f}), mainly in "
        f"{columns}. It is not stationary, so standard errors and probabilities are rough. The graph is that of "
        "the levels; for that of the changes, pass differences."
    )
