"""The working copy that the steps of preparation examine and change in place."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.observations import moments
from undergraph.observations.moments import Survey
from undergraph.observations.record import Record
from undergraph.observations.regressors import Regressors
from undergraph.observations.storage import allocate
from undergraph.parallel import map_tasks
from undergraph.problem import Options

T = TypeVar("T")

BLOCK_CELLS = 2**17
MATRIX_NODES = 500
"""Up to this many columns the correlation matrix is always formed, from a float64 copy."""
_TALL_NODES = 4000
_SAMPLE_ROWS = 20_000


class Columns(Record):
    """The columns still in play, with a record of what was done to them.

    Attributes
    ----------
    values
        Shape (columns, rows), NaN where a cell is empty. As loaded, the data are ``origin + units * values``.
    times, history
        For each row, its place in the input and the number of unbroken rows before it.
    regressors
        What is to be regressed out. Until that is done, `view` and all evidence leave it out.
    """

    def __init__(self, values: Floats, names: Sequence[Hashable], options: Options) -> None:
        super().__init__(names)
        self.values = values
        self.options = options
        self.origin, self.units = np.zeros((len(names),)), np.ones(len(names))
        self.low, self.high = np.zeros((2, len(names)))
        self.times = np.arange(values.shape[1])
        self.history = self.times.copy()
        self.regressors = Regressors(values.shape[1])
        self.gaps = False
        self.in_time_order = True
        self.input_precision = 0.0
        self.transformed = False
        self.settled = False
        """Whether the observed cells looked normal, so that any odd shape is that of the filled ones."""
        self.dependent = False
        """Whether successive rows were found to depend on each other."""
        self.n_rows_used = values.shape[1]
        self.spent = 1.0
        """Degrees of freedom that went to means and regressors."""
        self.efficiency = 1.0
        """What a row is worth, in independent and complete Gaussian rows."""
        self.hidden_noise = 1.0
        """The factor by which products of columns understate the noise in their correlations."""
        self.unseen: Floats | None = None
        """The part of the correlation matrix that filled cells lack, as they vary less than real ones."""
        self.forget()

    @property
    def n_rows(self) -> int:
        return self.values.shape[1]

    @property
    def n_free_columns(self) -> int:
        """The most columns that can be linearly independent: one fewer than all, if a direction was lost."""
        return len(self) - (self.lost is not None)

    @property
    def has_matrix(self) -> bool:
        """Whether the correlation matrix is small, or smaller than the data."""
        return len(self) <= MATRIX_NODES or len(self) <= min(_TALL_NODES, self.n_rows / 3)

    @property
    def breaks(self) -> Ints | None:
        """`history`, or None where the rows form one unbroken run."""
        return None if self.history[-1] == self.n_rows - 1 else self.history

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
        step = max(1, BLOCK_CELLS // self.n_rows)
        blocks = [slice(start, start + step) for start in range(0, len(self if chosen is None else chosen), step)]
        return self.run("Preparing", function, blocks if chosen is None else [chosen[block] for block in blocks])

    def slabs(self, height: int) -> list[slice]:
        """Runs of rows that are cheap to hold for `height` columns at once."""
        step = max(1024, 4 * BLOCK_CELLS // max(height, 1))
        return [slice(start, start + step) for start in range(0, self.n_rows, step)]

    def rewrite(
        self, function: Callable[[Any], Floats], chosen: Ints | None = None, *, keep_spread: bool = False
    ) -> None:
        """Replace each block by what `function` makes of its index.

        With `keep_spread`, each column's deviation in the data's units is said to stay what it was.
        """
        spread = self.units * self.survey().deviation if keep_spread else None

        def store(block: Any) -> None:
            self.values[block] = function(block)

        self.each_block(store, chosen)
        self.transformed = True
        self.forget()
        if spread is not None:
            self.units = spread / np.maximum(self.survey().deviation, 1e-30)

    def view(self, block: Any) -> Floats:
        """Some columns, less the regressors. Not to be written to."""
        return self.regressors.residuals(self.values[block], self.gaps)

    def raw(self, block: Any, rows: Any = slice(None)) -> Floats:
        """Some columns as they were given, in float64; valid until a step rewrites them."""
        return self.origin[block, None] + self.units[block, None] * self.values[:, rows][block]

    def measure_ranges(self) -> tuple[Floats, Floats]:
        """Set `low`, `high` and `gaps` from the values."""

        def measure(block: slice) -> bool:
            cells = self.values[block]
            self.low[block], self.high[block] = cells.min(axis=1), cells.max(axis=1)
            if gaps := bool(np.isnan(self.low[block]).any()):
                self.low[block], self.high[block] = np.fmin.reduce(cells, axis=1), np.fmax.reduce(cells, axis=1)
            return gaps

        self.gaps = any(self.each_block(measure))
        return self.low, self.high

    def survey(self) -> Survey:
        if self._survey is None:
            irregular = np.sin(np.arange(self.n_rows, dtype=np.float32) ** np.float32(1.5) % np.float32(97))
            probes = moments.unit_rows(np.vstack([irregular, moments.trend_basis(self.times)]))
            probes, breaks = probes.astype(self.values.dtype, copy=False), self.breaks
            parts = self.each_block(lambda block: moments.survey(self.view(block), self.gaps, breaks, probes))
            self._survey = parts[0] if len(parts) == 1 else Survey(*map(np.concatenate, zip(*parts, strict=True)))
        return self._survey

    def representatives(self, count: int, among: Mask | None = None) -> Ints:
        """Columns spread over the range of autocorrelations, a choice that ignores order, units and signs."""
        order = np.argsort(self.survey().lag_one, kind="stable")
        order = order if among is None else order[among[order]]
        return order if len(order) <= count else order[np.arange(count) * (len(order) - 1) // max(count - 1, 1)]

    def sample_rows(self) -> tuple[Any, Ints]:
        """An index of all rows or, when they are many, of eight long runs; and those rows' `history`."""
        if self.n_rows <= _SAMPLE_ROWS:
            return slice(None), self.history
        run = np.arange(_SAMPLE_ROWS // 8)
        rows = (np.linspace(0, self.n_rows - len(run), 8).astype(int)[:, None] + run).ravel()
        return rows, np.minimum(self.history[rows], np.tile(run, 8))

    def sample(self, chosen: Ints) -> Floats:
        """The `view` of some columns at the `sample_rows`, in float64."""
        rows = self.sample_rows()[0]
        if not self.regressors and not isinstance(rows, slice):
            return self.values[np.ix_(chosen, rows)].astype(float, copy=False)
        return np.concatenate(self.each_block(lambda block: self.view(block)[:, rows], chosen), dtype=float)

    def scores(self, chosen: Any, rows: slice) -> Floats:
        """Standardised values in float64, with 0 in empty cells. No regressor may be pending."""
        found = self.survey()
        scores = np.subtract(self.values[chosen, rows], found.mean[chosen, None], dtype=float)
        scores *= 1 / np.maximum(found.deviation[chosen, None], 1e-30)
        return np.nan_to_num(scores, copy=False) if self.gaps else scores

    def matrix(self) -> Floats:
        """The correlation matrix, with the mean in empty cells. No regressor may be pending."""
        if self._matrix is None:

            def products(rows: slice) -> Floats:
                scores = self.scores(slice(None), rows)
                return scores @ scores.T

            self.survey()
            total, slabs = np.zeros((len(self), len(self))), self.slabs(len(self))
            for start in range(0, len(slabs), 8):
                for part in self.run("Preparing", products, slabs[start : start + 8]):
                    total += part
            lengths = np.sqrt(np.maximum(total.diagonal(), 1e-30))
            self._matrix = total / np.outer(lengths, lengths)
        return self._matrix

    def add_regressors(self, what: str, regressors: Floats | None = None, *, groups: Ints | None = None) -> None:
        """Add to `regressors`, and set aside the columns that they leave nothing of."""
        before = self.survey().deviation
        self.regressors.add(regressors, groups=groups)
        self.forget()
        rounding = 30 * max(np.finfo(self.values.dtype).eps, self.input_precision, 1e-9)
        gone = np.flatnonzero(self.survey().deviation <= rounding * before)
        self.put_aside(dict.fromkeys(gone.tolist(), f"fully explained by {what}"))

    def unit_factor(self, *, of_changes: bool) -> Floats:
        """The columns or their changes, centred and of length 1, with the mean in empty cells, as a float32 copy."""
        factor = allocate(self.values.shape, np.float32)

        def fill(block: slice) -> None:
            cells = self.values[block]
            cells = np.diff(cells, axis=1, prepend=cells[:, :1]) if of_changes else cells
            factor[block] = moments.unit_rows(moments.standardise(cells, self.gaps)[0])

        self.each_block(fill)
        return factor

    def put_aside(self, reasons: dict[int, str]) -> None:
        if not reasons:
            return
        found, matrix = self.survey(), self._matrix
        kept = self.record_aside(reasons, self.units * found.deviation)
        self._compact(kept, slice(None), self.n_rows)
        self.origin, self.units, self.low, self.high = (x[kept] for x in (self.origin, self.units, self.low, self.high))
        self._survey = Survey(*(part[kept] for part in found))
        self._matrix = None if matrix is None else matrix[np.ix_(kept, kept)]
        self.unseen = None if self.unseen is None else self.unseen[np.ix_(kept, kept)]

    def keep_rows(self, rows: Ints, *, follows: Mask | None = None) -> None:
        """Keep these rows in this order. `follows` marks those that continue a run, which by default a gap ends."""
        if follows is None:
            follows = (np.diff(rows, prepend=-2) == 1) & (self.history[rows] > 0)
        self._compact(np.arange(len(self)), rows, len(rows))
        places = np.arange(len(rows))
        self.history = places - np.maximum.accumulate(np.where(follows, 0, places))
        self.times = self.times[rows]
        self.regressors.keep_rows(rows)
        self.forget()

    def _compact(self, kept: Ints, rows: Any, n_rows: int) -> None:
        """Move what is kept to the front of the same memory; a block never lands on one still to be read."""
        packed = self.values.reshape(-1)[: len(kept) * n_rows].reshape(len(kept), n_rows)
        step = max(1, BLOCK_CELLS // self.n_rows)
        for start in range(0, len(kept), step):
            packed[start : start + step] = self.values[kept[start : start + step]][:, rows]
        self.values = packed
