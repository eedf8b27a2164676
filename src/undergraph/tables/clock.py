"""Put the rows in order of time, and tell separate recordings apart.

A clock that repeats once for each subject is a panel's. A date that merely belongs to each row, as a birthday does,
is irregular: the rows are sorted by it, so that their stored order cannot matter, but are not declared a series.
"""

import math
from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError, spell
from undergraph.tables.bookkeeping import FEWEST_STEPS, at_edges, is_whole, names_recording, names_time
from undergraph.tables.columns import Columns, as_columns, dense, holds_objects
from undergraph.tables.dates import Clock, as_numbers, find_clocks, joined, read_clock
from undergraph.tables.roles import combined, label_codes, resolve, with_index
from undergraph.wording import list_names

_JITTER = 0.25
"""How far a step may be from a whole number of ticks. Half of all random steps are that near."""
_NEARLY_ALL = 0.9
_MOST_LABELS = 8


@dataclass(frozen=True)
class Order:
    rows: Ints
    """The stored position of each row, grouped by recording and in order of time. The arrays below follow it."""
    segments: Ints | None = None
    ticks: Ints | None = None
    in_time: bool | None = None
    stamps: pd.Index | None = None
    notices: tuple[str, ...] = ()
    timeline: "Timeline | None" = None


@dataclass(frozen=True)
class Timeline:
    """One reading of a clock, with one division of the rows into recordings."""

    clock: Clock
    moments: pd.Series
    times: Floats
    codes: Ints
    labels: tuple[int, ...] = ()
    """The positions of the columns that were found to label the recordings."""
    by_time: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def _steps(self, rows: Ints) -> Floats:
        rows = rows[np.argsort(self.codes[rows].astype(np.min_scalar_type(self.codes.max())), kind="stable")]
        return np.diff(self.times[rows])[np.diff(self.codes[rows]) == 0]

    @cached_property
    def steps(self) -> Floats:
        """From each row to the next in time, within recordings."""
        return self._steps(self.by_time)

    @cached_property
    def stored_steps(self) -> Floats:
        return self._steps(np.flatnonzero(~np.isnan(self.times)))

    @property
    def ties(self) -> float:
        return float(np.mean(self.steps == 0)) if len(self.steps) else 1.0

    @cached_property
    def unit(self) -> float:
        """The usual step, between the gaps."""
        steps = self.steps[self.steps > 0]
        return float(np.median(steps[steps < 1.5 * np.quantile(steps, 0.25)])) if len(steps) else np.nan

    @cached_property
    def n_single(self) -> int:
        """The number of steps of one tick; 0 unless the clock is regular, with these the commonest by far."""
        ticks = self.steps / self.unit
        on_grid = (np.abs(ticks - np.rint(ticks)) <= _JITTER) & (ticks > 0.5)
        n_single = np.count_nonzero(on_grid & (ticks < 1.5))
        regular = on_grid.sum() >= 0.85 * len(ticks) and n_single >= max(0.4 * len(ticks), 2)
        return int(n_single) if regular else 0

    @property
    def direction(self) -> int:
        """1 if nearly all rows are stored oldest first, -1 if newest first, and otherwise 0."""
        signs = np.sign(self.stored_steps[self.stored_steps != 0])
        return next((sign for sign in (1, -1) if np.sum(signs == sign) >= _NEARLY_ALL * len(signs)), 0)

    @property
    def is_stored_in_order(self) -> bool:
        return bool((self.stored_steps >= 0).all() or (self.stored_steps <= 0).all())


def order_rows(data: Any, *, time: Any = None, segments: Ints | None = None) -> Order:
    """The order of the rows of a frame that holds their clock and labels, and the recordings that they make up."""
    columns, declared = with_index(as_columns(data)), isinstance(time, bool | np.bool_)
    columns, clock = resolve(columns, "time", None if declared else time)
    return find_order(columns, clock, bool(time) if declared else None, segments)


@np.errstate(all="ignore")
def find_order(
    columns: Columns,
    named: list[int],
    in_time: bool | None,
    codes: Ints | None,
    *,
    nodes: Set[int] = frozenset(),
    not_clocks: Set[int] = frozenset(),
) -> Order:
    """Order the rows by the clock in the `named` columns, or else by the best that is found. `nodes` take no part.

    Rows that are declared to be `in_time`, or not to be, keep their order within each of the recordings in `codes`.
    """
    given = np.zeros(columns.n_rows, np.int64) if codes is None else codes
    rows = np.argsort(given, kind="stable")
    stored = Order(rows, None if codes is None else codes[rows], in_time=in_time)
    clocks = [joined([read_clock(columns, at) for at in named])] if named else find_clocks(columns, nodes | not_clocks)
    found, notices = [], []
    for clock in clocks:
        labels = _Labels(columns, {*nodes, *clock.positions})
        timelines = [_timeline(clock, moments, given, labels, bool(named)) for moments in clock.readings]
        if usable := [timeline for timeline in timelines if timeline is not None]:
            found.append(usable)
        elif named:
            raise InputError(_why_no_clock(clock))
        elif clock.certain and not clock.readings and in_time is None:
            notices.append(f"The dates in {clock.name!r} could not be read, so they do not order the rows.")
    if not found:
        return replace(stored, notices=tuple(notices))
    readings = max(found, key=lambda usable: max((line.n_single, line.is_stored_in_order) for line in usable))
    if in_time is not None:
        agreeing = [line for line in readings if in_time and (line.stored_steps >= 0).all()]
        return (
            replace(_ordered(agreeing[0], columns), in_time=True) if agreeing else replace(stored, timeline=readings[0])
        )
    timeline, said = _one_reading(readings)
    order = _ordered(timeline, columns)
    return replace(order, in_time=True if named else order.in_time, notices=said + order.notices)


def _why_no_clock(clock: Clock) -> str:
    if not clock.readings or min(moments.notna().mean() for moments in clock.readings) < _NEARLY_ALL:
        return (
            f"{spell(time=clock.name)} must hold a date or a number for nearly every row. Write dates as 2024-01-31, "
            f"or pass {spell(time=True)} if the rows are in order already."
        )
    return (
        f"{spell(time=clock.name)} cannot order the rows, because most of them share their time with another. "
        f"Name the column that tells the recordings apart with {spell(segments=...)}, or leave that option out."
    )


class _Labels:
    """The columns that may label recordings, the likeliest first, read as they are needed."""

    def __init__(self, columns: Columns, skipped: set[int]) -> None:
        self._columns = columns
        positions = at_edges(np.array(list(columns.others), int)) + at_edges(columns.numeric)
        self._positions = [position for position in positions if position not in skipped and not names_time(columns.names[position])]
        self.named = [position for position in self._positions if names_recording(columns.names[position])]

    def codes(self, *, named_only: bool) -> dict[int, Ints]:
        rest = [] if named_only else [position for position in self._positions if position not in self.named]
        return dict(islice(self._recurring(self.named + rest), _MOST_LABELS))

    def is_text(self, position: int) -> bool:
        return position in self._columns.others

    def _recurring(self, positions: list[int]) -> Iterator[tuple[int, Ints]]:
        for position in positions:
            cells = self._columns.column(position)
            if cells.dtype.kind == "M" or (cells.dtype.kind == "f" and not is_whole(cells.to_numpy())):
                continue
            if not holds_objects(cells) and 1 < (codes := label_codes(cells)).max() <= len(codes) / 3:
                yield position, codes


def _timeline(clock: Clock, moments: pd.Series, codes: Ints, labels: _Labels, named: bool) -> Timeline | None:
    """The recordings that make the clock most regular, or None if it is no clock."""
    times = as_numbers(moments)
    if (n_timed := np.count_nonzero(~np.isnan(times))) < _NEARLY_ALL * len(times):
        return None
    whole = Timeline(clock, moments, times, codes, by_time=np.argsort(times, kind="stable")[:n_timed])
    certain = named or clock.certain
    panels = [panel for panel in _panels(whole, labels, certain) if _is_clock(panel, certain)]
    best = max(panels, key=lambda panel: panel.n_single, default=None)
    if best is not None and (whole.ties > 1 - _NEARLY_ALL or best.n_single >= whole.n_single):
        return best
    if clock.cyclic and whole.direction and not whole.is_stored_in_order:  # Past midnight, or the year's end.
        times = np.unwrap(pd.Series(times).ffill().bfill(), period=np.nanmax(times) - np.nanmin(times) + whole.unit)
        whole = replace(whole, times=times, by_time=np.argsort(times, kind="stable"))
    if clock.cyclic and not (named or whole.n_single or whole.direction):  # Such as each day's bedtime.
        return None
    return whole if _is_clock(whole, certain) and (whole.ties < 0.5 or whole.direction) else None


def _is_clock(line: Timeline, certain: bool) -> bool:
    """Numbers called "time" must tick steadily, or else have been stored strictly in order under no other name."""
    if certain or (len(line.steps) >= FEWEST_STEPS // 2 and line.n_single >= 0.8 * len(line.steps)):
        return True
    in_order = line.is_stored_in_order and line.ties == 0 and len(line.steps) >= FEWEST_STEPS
    return names_time(line.clock.name) and (in_order or bool(line.labels))


def _panels(whole: Timeline, labels: _Labels, certain: bool) -> Iterator[Timeline]:
    """The divisions into recordings in which the clock does not repeat, by one label, by two, or where it restarts.

    Any labels could do that by chance if they cut the rows small enough. So the recordings must hold several rows, and
    unless the labels are named like subjects they must tick regularly or share their times.
    """
    repeats = whole.ties > 1 - _NEARLY_ALL
    if not (repeats or certain or labels.named):
        return
    codes = labels.codes(named_only=bool(whole.n_single) or not (certain or names_time(whole.clock.name)))
    codes = {at: codes[at] for at in codes if repeats or at in labels.named or labels.is_text(at)}
    words = [at for at in codes if at in labels.named or labels.is_text(at)]
    choices = [(at,) for at in codes] + (list(combinations(words, 2)) + [tuple(words)] * (len(words) > 2)) * repeats
    n_times, found = len(np.unique(whole.times)), 0
    for choice in choices:
        if 0 < found < len(choice):
            return
        if 2 * n_times * math.prod(int(labels.max()) + 1 for labels in (whole.codes, *map(codes.get, choice))) < len(whole.times):
            continue  # Too few to give each row a time of its own.
        panel = replace(whole, labels=choice)
        for position in choice:
            panel = replace(panel, codes=combined(panel.codes, codes[position]))
        length, are_subjects = len(whole.times) / (panel.codes.max() + 1), set(choice) <= set(labels.named)
        if length < (3 if certain or are_subjects else FEWEST_STEPS):
            continue
        shared = repeats and 2 * length >= n_times
        if panel.ties <= (1 / 3 if are_subjects else 0.05 if panel.n_single else 0.01 if shared else -1):
            found = len(choice)
            yield panel
    if repeats and not found and not whole.clock.cyclic:
        steps = np.diff(pd.Series(whole.times).ffill(), prepend=np.nan)
        restarts = np.cumsum(steps * np.sign(np.nansum(np.sign(steps))) < 0)
        panel = replace(whole, codes=combined(whole.codes, restarts))
        if len(steps) >= (4 if certain else FEWEST_STEPS) * (panel.codes.max() + 1) and panel.n_single:
            yield panel


def _one_reading(readings: list[Timeline]) -> tuple[Timeline, tuple[str, ...]]:
    """Of day first and month first, the one that the data settle, where they order the rows differently."""
    best = max(readings, key=lambda line: line.n_single)
    if all(np.array_equal(line.by_time, best.by_time) for line in readings):
        return best, ()
    for settled in (
        [line for line in readings if line.is_stored_in_order],
        [line for line in readings if line.n_single],
    ):
        if len(settled) == 1:
            moments = settled[0].moments
            span = f"{moments.min():%d %B %Y} to {moments.max():%d %B %Y}"
            return settled[0], (f"The dates in {best.clock.name!r} are ambiguous, and were read as {span}.",)
    raise InputError(
        f"The dates in {best.clock.name!r} can be read with the day or with the month first, which orders the rows "
        f"differently. Write them as 2024-01-31, or say with {spell(time=True)} or {spell(time=False)} that the rows "
        "are in order already, or independent."
    )


def _ordered(line: Timeline, columns: Columns) -> Order:
    """Rows with one time keep their stored order if that follows the clock, and otherwise take one from their cells."""
    among_ties = np.arange(columns.n_rows) * (line.direction or 1)
    if not line.direction and (line.ties or len(line.by_time) < columns.n_rows):
        cells = pd.DataFrame(dense(columns.block[:, :_MOST_LABELS]))
        among_ties = pd.util.hash_pandas_object(cells.assign(time=line.times), index=False).to_numpy()
    rows = np.lexsort((among_ties, line.times, line.codes))
    name, n_recordings, notices = line.clock.name, int(line.codes.max()) + 1, []
    if line.labels:
        labels = list_names([columns.names[position] for position in line.labels])
        notices.append(f"The rows are taken as {n_recordings:,} separate recordings, one for each {labels}.")
    if (line.stored_steps < 0).any():
        notices.append(f"The rows were put in order of {name!r}.")
    if n_untimed := columns.n_rows - len(line.by_time):
        notices.append(f"Rows with no readable time in {name!r} were put last: {n_untimed:,} of them.")
    ticks = None
    if line.n_single:
        steps = np.nan_to_num(np.rint(np.diff(line.times[rows]) / line.unit), nan=2).clip(1, 2**31)
        ticks = np.concatenate([[0], np.cumsum(steps)]).astype(np.int64)
    segments = line.codes[rows] if n_recordings > 1 else None
    stamps = pd.Index(line.moments.iloc[rows], name=name)
    return Order(rows, segments, ticks, bool(line.n_single) or None, stamps, tuple(notices), line)
