"""A table becomes a series, and the graph that was fitted to it becomes a result."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from undergraph.api.assemble import assemble
from undergraph.arrays import Floats, Ints, Pairs, no_pairs, pair_keys
from undergraph.errors import InputError, spell
from undergraph.lags import Series
from undergraph.lags.series import DENSE_WIDTH
from undergraph.memory import free_memory
from undergraph.parallel import spans
from undergraph.prepare import Rows, prepare_rows
from undergraph.prepare.columns import BLOCK_CELLS
from undergraph.prepare.marginals import normal_scores
from undergraph.prepare.moments import survey, unit_rows
from undergraph.problem import Options
from undergraph.processes import MAX_VARIABLES, ProcessEstimate, Regression
from undergraph.processes.regression import regress
from undergraph.result import Diagnostics, Recovery
from undergraph.selection import cut
from undergraph.tables import Table
from undergraph.wording import counted, list_names

MAX_COLUMNS = 30_000
"""For lags, whose time grows with the square of the columns."""
_LEAST_STEPS = 5
_STEPS_FOR_A_COLUMN = 10
_UNIT_ROOT = 30.0
"""A random walk's steps x (1 - autocorrelation) is below this 999 times in 1000. Shorter recordings cannot show one."""


@dataclass
class SeriesData:
    table: Table
    rows: Rows
    series: Series
    steps: list[str]
    notices: list[str]

    def listed(self, columns: Ints) -> str:
        return list_names([self.table.names[column] for column in self.rows.active[columns]])

    @property
    def lost(self) -> Floats | None:
        """For rows with a constant sum, what the level that they lost would add to each column."""
        return None if self.rows.lost is None else self.rows.lost[:, 0]

    @cached_property
    def regression(self) -> Regression:
        """Of each row on the last."""
        return regress(self.series.lagged(1), self.lost)

    @cached_property
    def never_adjacent(self) -> Pairs:
        """Ordered pairs of columns of which neither is seen, more than twice, just after the other."""
        if self.series.seen.min() == 1 or len(self.series.values) > DENSE_WIDTH:
            return no_pairs()
        seen, steps = (~np.isnan(self.series.values)).astype(np.float32), self.series.steps(1)
        together = seen[:, steps] @ seen[:, steps - 1].T
        return np.argwhere((np.maximum(together, together.T) <= 2) & ~np.eye(len(seen), dtype=bool))

    def restrict(self, options: Options) -> Options:
        """Forbid the pairs that the data cannot show."""
        unseen = self.never_adjacent[~np.isin(pair_keys(self.never_adjacent), pair_keys(options.required))]
        return replace(options, forbidden=np.unique(np.vstack([options.forbidden, unseen]), axis=0))

    def check_steps(self, lags: int) -> None:
        needed = _LEAST_STEPS + 2 * (lags - 1) + (lags + 1) * self.series.n_covariates
        if (count := len(self.series.steps(lags))) < needed:
            raise InputError(
                f"Only {counted(count, 'row')} of the series follow {'another' if lags == 1 else f'{lags} others'} in "
                f"the same recording with no empty row between, and {needed} are needed. Rows "
                f"must be consecutive times; if they are independent samples, use {spell('fit')}."
            )
        if self.series.values.size * (lags + 1) > free_memory() / 4 and len(self.series.values) * lags > count / 2:
            raise InputError(f"{counted(lags, 'lag')} of this series do not fit in memory. Ask for fewer.")

    def recovery(self, found: ProcessEstimate, fdr: float | None, **members: Any) -> Recovery:
        rows, table = self.rows, self.table
        entries, units = found.transition.tocoo(), rows.units
        targets, sources = (rows.active[index] for index in entries.coords)
        in_units = entries.data * (units[targets] / units[sources]), (targets, sources)
        members.setdefault("transition", sp.csr_array(in_units, shape=(len(units),) * 2))
        diagnostics = Diagnostics(
            n_rows=len(rows.history), set_aside=table.set_aside | rows.set_aside, steps=(*rows.steps, *self.steps),
            notices=(*table.notices, *rows.notices, *self.notices),
        )  # fmt: skip
        graph = cut(found.graph, fdr)
        return assemble(
            table.names, graph, diagnostics, active=rows.active, units=units, gap_law=found.gap_law, **members
        )


def read_series(table: Table, options: Options, process: str | None, *, transform: bool, codes: bool) -> SeriesData:
    """Take the steps of preparation that leave a linear process as it is, and check what remains."""
    _check_shape(table.values.shape[0], len(table.names), process)
    is_long = table.segments is None or len(table.segments) >= _UNIT_ROOT * len(np.unique(table.segments))
    rows = prepare_rows(
        table.values, table.names, segments=table.segments, ticks=table.ticks, covariates=table.covariates,
        in_time=True, transform=transform, codes=codes, ranks=False, changes=None if is_long else False,
        prewhiten=False, adjust=False, fill=False, n_jobs=options.n_jobs, progress=options.progress,
    )  # fmt: skip
    data = SeriesData(table, rows, Series(rows.values, rows.history), [], [])
    if len(rows.active) < 2:
        return data
    data.check_steps(1)
    cumulants = _cumulants(rows.values)
    if transform:
        _rank_wild_columns(data, cumulants)
    data.series = replace(data.series, cumulants=cumulants)
    if n_empty := round(float(np.sum(1 - data.series.seen)) * len(rows.history)):
        data.steps.append(f"Estimated the moments around {counted(n_empty, 'empty cell')}, from the other cells.")
    if table.segments is not None:
        recordings = np.unique(table.segments[rows.source], return_inverse=True)[1]
        if 0 < recordings[-1] < len(data.series.steps(1)) / 1.5:  # A recording of one step has no mean to spare.
            data.series = replace(data.series, recordings=recordings)
            data.steps.append(f"Gave each of the {recordings[-1] + 1:,} recordings its own mean.")
        elif recordings[-1]:
            data.notices.append(
                "The recordings are too short to have their own means. A lasting difference between them can look like "
                "a link; three rows of each would tell."
            )
    if table.covariates is not None and table.covariates.size:
        covariates = unit_rows(table.covariates[rows.source].T.astype(float)) * np.sqrt(len(rows.source))
        data.series = replace(data.series, covariates=covariates)
        data.steps.append(f"Allowed for {counted(len(covariates), 'covariate')}, at once and at every lag.")
        data.check_steps(1)
    _note_limits(data)
    return data


def _check_shape(n_rows: int, n_columns: int, process: str | None) -> None:
    transpose = "If time runs along the columns, transpose the table (--transpose)."
    if n_columns > (limit := MAX_COLUMNS if process is None else MAX_VARIABLES):
        raise InputError(
            f"The series has {n_columns:,} columns and {n_rows:,} rows, and the limit is {limit:,} columns"
            + (f" under {spell(process=process)}" if process else "")
            + f". Pass fewer, or use {spell('fit')}, which takes any number. {transpose}"
        )
    if n_rows <= _LEAST_STEPS:
        raise InputError(
            f"The series has {counted(n_rows, 'row')}, and at least {_LEAST_STEPS + 1} are needed. {transpose}"
        )


def _cumulants(values: Floats) -> Floats:
    parts = [survey(values[part], gaps=True) for part in spans(len(values), 1 + BLOCK_CELLS // values.shape[1])]
    return np.hstack([np.array([part.skew, part.kurtosis.clip(0)], float) for part in parts])


def _rank_wild_columns(data: SeriesData, cumulants: Floats) -> None:
    """Rank the columns whose tails would break the null, and no others: ranks bend a linear process.

    Between independent columns of kurtoses a and b, a z-score has the excess kurtosis a b / rows. It is kept under 1,
    if ties allow. `cumulants` are brought up to date.
    """
    values = data.series.values
    if len(wild := np.flatnonzero(cumulants[1] > np.sqrt(data.series.seen * values.shape[1]))):
        scores = normal_scores(values[wild])
        values[wild] = scores / np.nanstd(scores, axis=1, keepdims=True)
        cumulants[:, wild] = _cumulants(values[wild])
        data.steps.append(f"Replaced the heavy-tailed {data.listed(wild)} by the normal scores of the ranks.")


def _note_limits(data: SeriesData) -> None:
    n_nodes, n_steps = len(data.series.values), len(data.series.steps(1))
    if len(data.never_adjacent):
        data.notices.append(
            f"Some columns, such as {data.listed(data.never_adjacent[0, :1])} and "
            f"{data.listed(data.never_adjacent[0, 1:])}, are never seen at consecutive times; no edge between them "
            "can show."
        )
    if data.series.centring_shift > 2 and not data.series.longest_corrected_lag:
        data.notices.append(
            "The recordings are too short, for so many columns, to undo the bias of centring them. Own lags look "
            "weaker than they are, and a strong link may seem to be returned with the opposite sign."
        )
    if n_steps < _STEPS_FOR_A_COLUMN * min(n_nodes, _UNIT_ROOT):
        data.notices.append(
            f"{counted(n_steps, 'step')} of {n_nodes:,} variables can show only the strongest links; a missing edge "
            "says little."
        )
    if n_nodes <= MAX_VARIABLES and n_steps >= _STEPS_FOR_A_COLUMN * n_nodes / 2:
        _check_stationary(data)


def _check_stationary(data: SeriesData) -> None:
    """For a root that taking changes has not removed."""
    roots, vectors = np.linalg.eig(data.regression.estimate)
    largest, reach = np.abs(roots).argmax(), _UNIT_ROOT / data.regression.n_samples
    if (modulus := abs(roots[largest])) < 1 - min(reach, 0.05):
        return
    shape = np.abs(vectors[:, largest])
    columns = data.listed(np.flatnonzero(shape > shape.max() / 2))
    if modulus > 1 + reach / 4 and data.series.recordings is None:
        raise InputError(
            f"The series grows without bound, mainly in {columns}: it has a root of modulus {modulus:.4f}, beyond a "
            "unit root. Pass its rates of growth."
        )
    data.notices.append(
        f"The series has a unit root, or one too near it to tell (modulus {modulus:.4f}), mainly in {columns}. It is "
        "not stationary, so standard errors and probabilities are rough. The graph is that of the levels; for that of "
        "the changes, pass differences."
    )
