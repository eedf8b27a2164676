"""Whether a column is a clock, how regularly it ticks, and in which recordings."""

import math
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain, combinations, islice

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Ints
from undergraph.tables.bookkeeping import FEWEST_STEPS, at_edges, is_whole, names_recording, names_time
from undergraph.tables.columns import Columns, holds_objects
from undergraph.tables.dates import Clock, as_numbers
from undergraph.tables.roles import combined, label_codes

NEARLY_ALL = 0.9
_FEWEST_ROWS = 3
"""In a recording, on average."""
_MOST_LABELS = 8


@dataclass(frozen=True)
class Timeline:
    """One reading of a clock, with one division of the rows into recordings."""

    clock: Clock
    moments: pd.Series
    times: Floats
    codes: Ints
    by_time: Ints
    """The rows that have a time, earliest first."""
    labels: tuple[int, ...] = ()
    """The positions of the columns that were found to label the recordings."""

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
        """The share of steps that take no time."""
        return float(np.mean(self.steps == 0)) if len(self.steps) else 1.0

    @cached_property
    def unit(self) -> float:
        """The usual step, between the gaps."""
        steps = self.steps[self.steps > 0]
        return float(np.median(steps[steps < 1.5 * np.quantile(steps, 0.25)])) if len(steps) else np.nan

    @cached_property
    def n_single(self) -> int:
        """The number of steps of one tick, or 0 if the clock is irregular.

        It is regular if ties are rare, and nearly all steps round to one tick; or if many do, and nearly all are
        close to whole ticks. Of the steps between random times, about 35% round to one tick, and half are close.
        """
        ticks = self.steps / self.unit
        single = np.count_nonzero(np.rint(ticks) == 1)
        close = np.count_nonzero((np.abs(ticks - np.rint(ticks)) <= 0.25) & (ticks > 0.5))
        regular = max(single, close) >= 0.85 * len(ticks) and single >= max(0.4 * len(ticks), 2) and self.ties <= 0.05
        return int(single) if regular else 0

    @property
    def direction(self) -> int:
        """1 if nearly all rows are stored oldest first, -1 if newest first, and otherwise 0."""
        signs = np.sign(self.stored_steps[self.stored_steps != 0])
        return next((sign for sign in (1, -1) if np.sum(signs == sign) >= NEARLY_ALL * len(signs)), 0)

    @property
    def is_stored_in_order(self) -> bool:
        return bool((self.stored_steps >= 0).all() or (self.stored_steps <= 0).all())


def find_timeline(columns: Columns, clock: Clock, moments: pd.Series, codes: Ints, nodes: Set[int]) -> Timeline | None:
    """The clock in the recordings, within those of `codes`, that make it most regular. None if it is no clock."""
    times = as_numbers(moments)
    if (n_timed := np.count_nonzero(~np.isnan(times))) < NEARLY_ALL * len(times):
        return None
    whole = Timeline(clock, moments, times, codes, np.argsort(times, kind="stable")[:n_timed])
    best = max(filter(_is_clock, _panels(whole, columns, nodes)), key=lambda panel: panel.n_single, default=None)
    if best is not None and best.n_single >= whole.n_single:
        return best
    if clock.cyclic and whole.direction and not whole.is_stored_in_order:  # Past midnight, or the year's end.
        times = np.unwrap(pd.Series(times).ffill().bfill(), period=np.nanmax(times) - np.nanmin(times) + whole.unit)
        whole = replace(whole, times=times, by_time=np.argsort(times, kind="stable"))
    if clock.cyclic and not (whole.n_single or whole.direction):  # Such as each day's bedtime.
        return None
    return whole if _is_clock(whole) and (whole.ties < 0.5 or whole.direction) else None


def _is_clock(line: Timeline) -> bool:
    """Numbers that merely mention time must tick steadily. Called "time", they may instead serve a panel, or have
    been stored in order with no tie."""
    if line.clock.certain or (len(line.steps) >= FEWEST_STEPS // 2 and line.n_single >= 0.8 * len(line.steps)):
        return True
    in_order = line.is_stored_in_order and line.ties == 0 and len(line.steps) >= FEWEST_STEPS
    return names_time(line.clock.name) and (in_order or bool(line.labels))


def _panels(whole: Timeline, columns: Columns, nodes: Set[int]) -> Iterator[Timeline]:
    """The divisions into recordings in which the clock does not repeat: by one label, by several, or at its restarts.

    Any labels could do that by cutting the rows small enough, as the factors of an experiment do. So unless they are
    named like subjects, the recordings must be long, and must tick regularly or share their times.
    """
    n_rows, n_times, repeats = len(whole.times), len(np.unique(whole.times)), whole.ties > 1 - NEARLY_ALL
    plain = whole.clock.certain or names_time(whole.clock.name)
    shortest = _FEWEST_ROWS if whole.clock.certain else FEWEST_STEPS
    fewest = n_rows / n_times / (whole.codes.max() + 1) / 2
    named, words, numbers = _possible_labels(columns, {*nodes, *whole.clock.positions})
    words = words if plain and not whole.n_single and (repeats or whole.clock.certain) else []
    wide = (at for at in (numbers if plain and repeats else ()) if _spans(columns.column(at).to_numpy(), fewest))
    codes = dict(islice(_recurring(columns, chain(named, words, wide)), _MOST_LABELS))
    worded = [at for at in codes if repeats and at in named + words]
    for choices in ([(at,) for at in codes], combinations(worded, 2), [tuple(worded)] * (len(worded) > 2)):
        panels = []
        for choice in choices:
            if math.prod(int(codes[at].max()) for at in choice) < fewest:
                continue
            panel = replace(whole, codes=reduce(combined, [codes[at] for at in choice], whole.codes), labels=choice)
            length, are_subjects = n_rows / (panel.codes.max() + 1), set(choice) <= set(named)
            if length < (_FEWEST_ROWS if are_subjects else shortest):
                continue
            shared = repeats and 2 * length >= n_times
            if panel.n_single or (are_subjects and panel.ties <= 1 / 3) or (shared and panel.ties <= 0.01):
                panels.append(panel)
        if panels:
            yield from panels
            return
    if repeats and not whole.clock.cyclic and (plain or whole.clock.name == "t"):
        signs = np.sign(np.diff(pd.Series(whole.times).ffill(), prepend=np.nan))
        panel = replace(whole, codes=combined(whole.codes, np.cumsum(signs * np.nansum(signs) < 0)))
        if n_rows > shortest * (panel.codes.max() + 1) and panel.n_single:
            yield panel


def _possible_labels(columns: Columns, skipped: Set[int]) -> tuple[list[int], list[int], list[int]]:
    """The columns that are named like subjects, the other columns of words, and the other columns of numbers."""
    positions = at_edges(np.array(list(columns.others), int)) + at_edges(columns.numeric)
    positions = [at for at in positions if at not in skipped and not names_time(columns.names[at])]
    named = [at for at in positions if names_recording(columns.names[at])]
    rest = [at for at in positions if at not in named]
    return named, [at for at in rest if at in columns.others], [at for at in rest if at not in columns.others]


def _spans(values: Floats, n_labels: float) -> bool:
    return bool(np.fmax.reduce(values) - np.fmin.reduce(values) + 1 >= n_labels) and is_whole(values)


def _recurring(columns: Columns, positions: Iterator[int]) -> Iterator[tuple[int, Ints]]:
    for position in positions:
        cells = columns.column(position)
        if cells.dtype.kind != "M" and not holds_objects(cells):
            codes = label_codes(cells)
            if 1 < codes.max() <= len(codes) / _FEWEST_ROWS:
                yield position, codes
