"""Put the rows in order of time, and tell separate recordings apart.

A clock that repeats once for each subject is a panel's. A date that merely belongs to each row, as a birthday does,
is irregular: the rows are sorted by it, so that their stored order cannot matter, but are not declared a series.
"""

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from undergraph.arrays import Ints
from undergraph.errors import InputError, spell
from undergraph.tables.columns import Columns, as_columns, dense
from undergraph.tables.dates import Clock, find_clocks, joined, read_clock
from undergraph.tables.roles import resolve, with_index
from undergraph.tables.timeline import NEARLY_ALL, Timeline, find_timeline
from undergraph.wording import list_names

_HASHED_COLUMNS = 8


@dataclass(frozen=True)
class Order:
    rows: Ints
    """The stored position of each row, grouped by recording and in order of time. The arrays below follow it."""
    segments: Ints | None = None
    ticks: Ints | None = None
    in_time: bool | None = None
    stamps: pd.Index | None = None
    notices: tuple[str, ...] = ()
    timeline: Timeline | None = None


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
    if named:
        clock = joined([read_clock(columns, position) for position in named])
        clocks = [replace(clock, certain=True, cyclic=clock.cyclic and clock.certain)]
    else:
        clocks = find_clocks(columns, nodes | not_clocks)
    found, notices = [], []
    for clock in clocks:
        timelines = [find_timeline(columns, clock, moments, given, nodes) for moments in clock.readings]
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
    if not clock.readings or min(moments.notna().mean() for moments in clock.readings) < NEARLY_ALL:
        return (
            f"{spell(time=clock.name)} must hold a date or a number for nearly every row. Write dates as 2024-01-31, "
            f"or pass {spell(time=True)} if the rows are in order already."
        )
    return (
        f"{spell(time=clock.name)} cannot order the rows, because most of them share their time with another. "
        f"Name the column that tells the recordings apart with {spell(segments=...)}, or leave that option out."
    )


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
        cells = pd.DataFrame(dense(columns.block[:, :_HASHED_COLUMNS]))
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
