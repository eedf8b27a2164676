"""The working copy that the steps of preparation examine and change in place."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.parallel import map_tasks, spans
from undergraph.prepare import moments
from undergraph.prepare.moments import TINY, Survey
from undergraph.prepare.record import Record
from undergraph.prepare.regressors import Regressors
from undergraph.problem import Options

T = TypeVar("T")

BLOCK_CELLS = 2**17
SLAB_CELLS = 4 * BLOCK_CELLS
MATRIX_NODES = 500
"""Up to this many columns the correlation matrix is always formed, from a float64 copy."""
TALL_NODES = 4000
LEAST_ROWS = 3
ROWS_PER_COLUMN = 5
"""A test that needs the covariance of some columns takes so few that it has this many rows for each."""
SAMPLE_COLUMNS = 48
_SAMPLE_RUNS, _SAMPLE_RUN = 8, 2500


class Workspace(Record):
    """The columns still in play, with a record of what was done to them.

    Attributes
    ----------
    values
        Shape (columns, rows), NaN where a cell is empty. As loaded, the data are ``origin + units * values``.
    source, recordings, times, history
        For each row: its place in the input, its recording, the time since that began, and the number of unbroken
        rows before it.
    regressors
        What is to be regressed out. Until that is done, `view` and all evidence leave it out.
    """

    def __init__(self, values: Floats, names: Sequence[Hashable], options: Options) -> None:
        super().__init__(names)
        self.values = values
        self.options = options
        self.origin, self.units = np.zeros(len(names)), np.ones(len(names))
        self.low, self.high = np.zeros((2, len(names)))
        self.source = self.times = self.history = np.arange(values.shape[1])
        self.recordings: Ints | None = None
        self.regressors = Regressors(values.shape[1])
        self.gaps = self.may_hide_sums = False
        self.input_precision = 0.0
        self.n_rows_used = values.shape[1]
        self.spent = 1
        """Degrees of freedom that went to means and regressors."""
        self.efficiency = 1.0
        """What a row is worth, in independent and complete Gaussian rows."""
        self.unseen: Floats | None = None
        """The part of the correlation matrix that filled cells lack, as they vary less than real ones."""
        self._key = np.zeros(len(names))
        self.forget()

    @property
    def n_rows(self) -> int:
        return self.values.shape[1]

    @property
    def in_time(self) -> bool:
        return bool(self.decisions.get("in_time"))

    @property
    def has_matrix(self) -> bool:
        """Whether the correlation matrix is small, or smaller than the data."""
        return len(self) <= MATRIX_NODES or len(self) <= min(TALL_NODES, self.n_rows / 3)

    @property
    def spread(self) -> Floats:
        """Each column's deviation in the data's units."""
        return self.units * self.survey().deviation

    def forget(self) -> None:
        """Drop all evidence; the values have changed."""
        self._survey: Survey | None = None
        self._matrix: Floats | None = None

    def run(self, stage: str, function: Callable[[Any], T], tasks: Sequence[Any]) -> list[T]:
        if len(tasks) <= 2:
            return [function(task) for task in tasks]
        return list(map_tasks(function, [(task,) for task in tasks], self.options, stage=stage, local=True))

    def each_block(self, function: Callable[[Any], T], chosen: Ints | None = None) -> list[T]:
        """Call `function` with an index for each block of all the columns, or of the chosen ones."""
        blocks = spans(len(self if chosen is None else chosen), max(1, BLOCK_CELLS // self.n_rows))
        return self.run("Preparing", function, blocks if chosen is None else [chosen[block] for block in blocks])

    def slabs(self) -> list[slice]:
        """Runs of rows that are cheap to hold for all columns at once."""
        return spans(self.n_rows, max(MATRIX_NODES * 2, SLAB_CELLS // len(self)))

    def rewrite(self, function: Callable[[Any], Floats], chosen: Ints | None = None) -> None:
        """Replace each block by what `function` makes of its index."""

        def store(block: Any) -> None:
            self.values[block] = function(block)

        known = self._survey
        self.each_block(store, chosen)
        self.forget()
        if known is not None and chosen is not None:
            self._survey = Survey(*map(np.copy, known))
            for whole, part in zip(self._survey, self._surveyed(chosen), strict=True):
                whole[chosen] = part

    def restore_spread(self, before: Floats) -> None:
        """Let each column's deviation in the data's units be what it was when its values had the deviation `before`."""
        shrinkage = np.maximum(before, TINY) / np.maximum(self.survey().deviation, TINY)
        with np.errstate(over="ignore"):
            self.units = np.minimum(self.units * shrinkage, np.finfo(float).max)
        self.lost = None if self.lost is None else self.lost / shrinkage[:, None]

    def view(self, block: Any) -> Floats:
        """Some columns, less the regressors. Not to be written to."""
        return self.regressors.residuals(self.values[block], self.gaps)

    def raw(self, block: Any, rows: Any = slice(None)) -> Floats:
        """Some columns as they were given, in float64; valid until a step rewrites them."""
        return self.origin[block, None] + self.units[block, None] * self.values[:, rows][block]

    def raw_range(self) -> tuple[Floats, Floats]:
        return self.origin + self.units * self.low, self.origin + self.units * self.high

    def measure_ranges(self) -> None:
        """Set `low`, `high` and `gaps` from the values."""

        def measure(block: slice) -> bool:
            cells = self.values[block]
            self.low[block], self.high[block] = cells.min(axis=1), cells.max(axis=1)
            if gaps := bool(np.isnan(self.low[block]).any()):
                self.low[block], self.high[block] = np.fmin.reduce(cells, axis=1), np.fmax.reduce(cells, axis=1)
            return gaps

        self.gaps = any(self.each_block(measure))

    def survey(self) -> Survey:
        if self._survey is None:
            self._survey = self._surveyed(None)
        return self._survey

    def _surveyed(self, chosen: Ints | None) -> Survey:
        parts = self.each_block(lambda block: moments.survey(self.view(block), self.gaps), chosen)
        return parts[0] if len(parts) == 1 else Survey(*map(np.concatenate, zip(*parts, strict=True)))

    def fix_representatives(self) -> None:
        """Spread them by the present kurtosis, which ignores units, signs and the order of rows and columns."""
        self._key[self.active] = self.survey().kurtosis

    def representatives(self, key: Floats | None = None, among: Mask | None = None, most: int = SAMPLE_COLUMNS) -> Ints:
        """The columns that a test looks at, spread evenly over the range of `key` or as they were fixed."""
        order = np.argsort(self._key[self.active] if key is None else key, kind="stable")
        order = order if among is None else order[among[order]]
        count = max(2, min(most, self.n_rows // ROWS_PER_COLUMN, len(self) - (self.lost is not None)))
        return order if len(order) <= count else order[np.arange(count) * (len(order) - 1) // (count - 1)]

    def sample_rows(self) -> tuple[Any, Ints]:
        """An index of all rows or, when they are many, of a few long runs; and those rows' `history`."""
        if self.n_rows <= _SAMPLE_RUNS * _SAMPLE_RUN:
            return slice(None), self.history
        run = np.arange(_SAMPLE_RUN)
        rows = (np.linspace(0, self.n_rows - len(run), _SAMPLE_RUNS).astype(int)[:, None] + run).ravel()
        return rows, np.minimum(self.history[rows], np.tile(run, _SAMPLE_RUNS))

    def sample(self, chosen: Ints) -> Floats:
        """The `view` of some columns at the `sample_rows`, in float64."""
        rows = self.sample_rows()[0]
        if not self.regressors and not isinstance(rows, slice):
            return self.values[np.ix_(chosen, rows)].astype(float, copy=False)
        return np.concatenate(self.each_block(lambda block: self.view(block)[:, rows], chosen), dtype=float)

    def scale(self, shift: Floats, divisor: Floats) -> None:
        """Subtract and divide, in place and with no regard for the evidence or the units."""

        def scale(block: slice) -> None:
            cells = self.values[block]
            cells -= shift[block, None].astype(cells.dtype)
            cells /= divisor[block, None].astype(cells.dtype)

        self.each_block(scale)

    def standardise(self) -> None:
        """Give every column mean 0 and variance 1. No regressor may be pending."""
        found = self.survey()
        deviation = np.maximum(found.deviation, TINY)
        self.scale(found.mean, deviation)
        self.units = self.spread
        self.lost = None if self.lost is None else self.lost / deviation[:, None]
        self._survey = found._replace(mean=0 * found.mean, deviation=np.ones(len(self)))

    def matrix(self) -> Floats:
        """The correlation matrix. No cell may be empty, and no regressor pending."""
        if self._matrix is None:
            mean, total = self.survey().mean[:, None], np.zeros((len(self), len(self)))

            def products(rows: slice) -> Floats:
                centred = np.subtract(self.values[:, rows], mean, dtype=float)
                return centred @ centred.T

            tasks = [(rows,) for rows in self.slabs()]
            for part in map_tasks(products, tasks, self.options, local=True) if tasks[1:] else [products(*tasks[0])]:
                total += part
            lengths = np.sqrt(np.maximum(total.diagonal(), TINY))
            self._matrix = total / np.outer(lengths, lengths)
        return self._matrix

    def add_regressors(self, what: str, regressors: Floats) -> None:
        """Add to `regressors`, and set aside the columns that they leave nothing of."""
        before = self.survey().deviation
        self.regressors.add(regressors)
        self.forget()
        self.put_aside_exhausted(before, f"fully explained by {what}")

    def put_aside_exhausted(self, before: Floats, reason: str) -> None:
        """The columns that have next to no cells left, or no more of their earlier deviation than rounding gives."""
        found, rounding = self.survey(), max(np.finfo(self.values.dtype).eps, self.input_precision) ** (2 / 3)
        gone = (found.deviation <= rounding * before) | (found.n_observed < LEAST_ROWS)
        self.put_aside(dict.fromkeys(np.flatnonzero(gone).tolist(), reason))

    def put_aside(self, reasons: dict[int, str]) -> None:
        if not reasons:
            return
        found, matrix = self.survey(), self._matrix
        kept = self.record_aside(reasons, self.spread)
        self._compact(kept, slice(None), self.n_rows)
        self.origin, self.units, self.low, self.high = (x[kept] for x in (self.origin, self.units, self.low, self.high))
        self._survey = Survey(*(part[kept] for part in found))
        self._matrix = None if matrix is None else matrix[np.ix_(kept, kept)]
        self.unseen = None if self.unseen is None else self.unseen[np.ix_(kept, kept)]

    def keep_rows(self, rows: Ints, *, follows: Mask | None = None) -> None:
        """Keep these rows in this order. `follows` marks those that continue a run, which by default a gap ends."""
        if follows is None:
            follows = (np.diff(rows, prepend=-2) == 1) & (self.history[rows] > 0)
        places = np.arange(len(rows))
        self.history = places - np.maximum.accumulate(np.where(follows, 0, places))
        if len(rows) < self.n_rows or (rows != places).any():
            self._compact(np.arange(len(self)), rows, len(rows))
            self.source, self.times = self.source[rows], self.times[rows]
            self.recordings = None if self.recordings is None else self.recordings[rows]
            self.regressors = self.regressors.at(rows)
            self.forget()

    def _compact(self, kept: Ints, rows: Any, n_rows: int) -> None:
        """Move what is kept to the front of the same memory; a block never lands on one still to be read."""
        packed = self.values.reshape(-1)[: len(kept) * n_rows].reshape(len(kept), n_rows)
        for block in spans(len(kept), max(1, BLOCK_CELLS // self.n_rows)):
            packed[block] = self.values[kept[block]][:, rows]
        self.values = packed
