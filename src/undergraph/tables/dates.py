"""The columns that may tell each row's time, read as numbers."""

import re
import warnings
from collections.abc import Hashable, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from undergraph.arrays import Floats
from undergraph.tables.bookkeeping import at_edges, calendar_part, holds_dates, is_whole, mentions_time, names_date
from undergraph.tables.cells import MISSING, fold, is_date
from undergraph.tables.columns import Columns, some_cells

_SAMPLE = 50
_DAY = 86_400.0
_DAY_PARTS = ("hour", "minute", "second")
_DATE_PARTS = {"year", "month", "day", *_DAY_PARTS}
_PERIODS = {f"q{number}": number for number in range(1, 5)} | {
    month: number for number, month in enumerate(re.findall("...", "janfebmaraprmayjunjulaugsepoctnovdec"), 1)
}
_TYPED = ("datetime64", "datetime", "date", "time", "period")
_WORDED = re.compile(
    r"\d\d?/\d{4}|\d{4}/\d\d?|q[1-4][- ]\d{4}|\d{4}m\d\d?|\d\d[a-z]{3}\d{4}\b.*"
    r"|(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |[a-z]+ \d\d?, )[\w ,:/-]{0,24}\d{4}\b.*"
)
_THREE_NUMBERS = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b,?(.*)"
_RESPELLINGS = {
    r"(?i)^(\d{4})[- ]?W(\d\d?)$": r"\1-W\2-1",
    r"(?i)^(Q[1-4])[- ](\d{4})$": r"\2\1",
    r"(?i)^(\d{4}) ?M(\d\d?)$": r"\1-\2",
    r"(?i)^(\d{4}) (Q[1-4])$": r"\1\2",
}
_ADDRESS = re.compile(r"\d+(?:\.\d+){3}")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.]* ?(?:[ap]m)?")


@dataclass(frozen=True)
class Clock:
    name: Hashable
    positions: tuple[int, ...]
    """Of the columns that it was read from."""
    readings: tuple[pd.Series, ...]
    """Moments or numbers. An ambiguous spelling has several readings, and one that is not understood has none."""
    certain: bool = True
    """Dates are. Numbers called "time" may be measurements."""
    cyclic: bool = False
    """Whether it may start again by itself, as hours do."""


def as_numbers(moments: pd.Series) -> Floats:
    """Seconds, for dates. Where none falls on a weekend, weekends are cut out, so that Monday follows Friday."""
    if moments.dtype.kind != "M":
        return moments.to_numpy(float, na_value=np.nan)
    earliest = moments.min() if moments.count() else pd.Timestamp(0, tz=moments.dt.tz)
    seconds = (moments - earliest.normalize() + pd.Timedelta(days=earliest.weekday())).dt.total_seconds().to_numpy()
    weeks = np.floor(seconds / (7 * _DAY))
    return np.asarray(seconds if (seconds >= (7 * weeks + 5) * _DAY).any() else seconds - 2 * _DAY * weeks)


def are_dates(cells: pd.Series) -> bool:
    """Whether a column that is not numeric holds dates or times of day, by their type or by most cells' spelling."""
    present = some_cells(cells, _SAMPLE)
    if cells.dtype.kind == "M" or pd.api.types.infer_dtype(present) in _TYPED:
        return True
    sample = {fold(str(cell)) for cell in present} - MISSING
    dates = [cell for cell in sample if (is_date(cell) or _WORDED.fullmatch(cell)) and not _ADDRESS.fullmatch(cell)]
    return 2 * len(dates) > len(sample)


def read_dates(cells: pd.Series) -> tuple[pd.Series, ...]:
    """Each reading of the column as dates that suits nearly all its cells: 01/02/2020 has two."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind == "M":
        return (cells,)
    codes, distinct = pd.factorize(cells)
    texts = pd.Series(distinct, dtype=object).astype(str).str.strip()
    first = texts.iloc[len(texts) // 2] if len(texts) else ""
    for pattern, spelling in _RESPELLINGS.items():
        texts = texts.str.replace(pattern, spelling, regex=True) if re.search(pattern, first) else texts
    if re.match(_THREE_NUMBERS, first):
        options = [_parse(iso, ("ISO8601", None, "mixed")) for iso in _year_first(texts)]
    elif re.fullmatch(r"[A-Za-z]{3}[- ]\d\d", first):
        options = [_parse(texts.str.replace(" ", "-"), (layout,)) for layout in ("%b-%y", "%b-%d")]
    elif _TIME_OF_DAY.fullmatch(first.lower()):
        options = [_parse("2000-01-04 " + texts, ("ISO8601", None, "mixed"))]
    else:
        options = [_parse(texts, ("ISO8601", "%G-W%V-%u", None, "mixed"))]
    most = max((option.count() for option in options), default=0)
    suited = [option for option in options if option.count() == most and 2 * most > len(texts)]
    return tuple(pd.Series(option.array.take(codes, allow_fill=True)) for option in suited)


def _year_first(texts: pd.Series) -> list[pd.Series]:
    """Dates of three numbers, respelt as day first, as month first and as year first, where the numbers allow."""
    parts = texts.str.extract(_THREE_NUMBERS)
    spellings = []
    for year, month, day in ((2, 1, 0), (2, 0, 1), (0, 1, 2)):
        if parts[month].astype(float).max() <= 12 and parts[day].astype(float).max() <= 31:
            century = parts[year].map(lambda text: "" if len(text) == 4 else "20" if text < "50" else "19", "ignore")
            spellings.append(century + parts[year].str.zfill(2) + "-" + parts[month] + "-" + parts[day] + parts[3])
    return spellings


def _parse(texts: pd.Series, layouts: Sequence[str | None]) -> pd.Series:
    """Each cell by the first of the layouts, in pandas' terms, that reads it."""
    moments = pd.Series(pd.NaT, texts.index, "datetime64[us, UTC]")
    with warnings.catch_warnings(action="ignore"):
        for layout in layouts:
            unread = texts[moments.isna() & texts.notna()]
            if pd.to_datetime(unread.iloc[:_SAMPLE], format=layout, utc=True, errors="coerce").count():
                moments[unread.index] = pd.to_datetime(unread, format=layout, utc=True, errors="coerce").dt.as_unit(
                    "us"
                )
    return moments.dt.tz_localize(None)


def read_clock(columns: Columns, position: int) -> Clock:
    """One column as a clock."""
    cells, name = columns.column(position).reset_index(drop=True), columns.names[position]
    if cells.dtype.kind == "m":
        return Clock(name, (position,), (cells.dt.total_seconds(),), certain=False)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.cat.codes.where(cells.notna()) if cells.dtype.ordered else cells.astype(object)
    if cells.dtype.kind not in "fiub" and are_dates(cells):
        of_day = _TIME_OF_DAY.fullmatch(fold(str(cells.dropna().iloc[0]))) if cells.count() else None
        return Clock(name, (position,), read_dates(cells), cyclic=of_day is not None)
    if cells.dtype.kind == "O" and calendar_part(name) in ("month", "quarter"):
        cells = cells.map(lambda cell: _PERIODS.get(str(cell)[:3].lower(), cell))
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    distinct = distinct.map(lambda cell: fold(str(cell))) if distinct.dtype.kind == "O" else distinct
    parsed = pd.to_numeric(distinct, errors="coerce").astype(float)
    numbers = pd.Series(parsed[codes]).replace([np.inf, -np.inf], np.nan)
    if 2 * numbers.count() <= cells.count():
        return Clock(name, (position,), (), certain=names_date(name) and 2 * cells.nunique() > len(cells))
    values = numbers.to_numpy()
    for layout, size in (("%Y%m%d", 1e4), ("%Y%m", 1e2)):
        if numbers.min() > 1800 * size and numbers.max() < 2200 * size and is_whole(values):
            moments = pd.to_datetime(numbers.astype("Int64").astype(str), format=layout, errors="coerce")
            if moments.count() == numbers.count():
                return Clock(name, (position,), (moments,))
    cyclic = calendar_part(name) not in (None, "year")
    return Clock(name, (position,), (numbers,), certain=holds_dates(name, values), cyclic=cyclic)


def joined(clocks: Sequence[Clock]) -> Clock:
    """One clock from several, the coarsest first: the parts of a date, a date and its time, or a day and a visit."""
    first, *finer = clocks
    parts = {calendar_part(clock.name): clock.readings[0] for clock in clocks if clock.readings}
    readings = first.readings
    if {"year", "month"} <= parts.keys() <= _DATE_PARTS and parts["month"].max() <= 12:
        year = parts["year"].mask(parts["year"] < 100, parts["year"] + np.where(parts["year"] < 50, 2000, 1900))
        readings, finer = (pd.to_datetime(pd.DataFrame({"day": 1} | parts | {"year": year}), errors="coerce"),), []
    for clock in finer:
        readings = tuple(_refined(coarse, fine, clock) for coarse in readings for fine in clock.readings)
    positions = tuple(position for clock in clocks for position in clock.positions)
    certain = first.certain or any(moments.dtype.kind == "M" for moments in readings)
    return replace(first, positions=positions, readings=readings, certain=certain)


def _refined(coarse: pd.Series, fine: pd.Series, clock: Clock) -> pd.Series:
    if coarse.dtype.kind == fine.dtype.kind == "M" and clock.cyclic:
        return coarse.dt.normalize() + (fine - fine.dt.normalize())
    if coarse.dtype.kind == "M" and (unit := calendar_part(clock.name)) in _DAY_PARTS:
        return coarse + pd.to_timedelta(fine, unit)
    ranks = fine.rank(method="dense")
    return coarse.rank(method="dense") * ranks.max() + ranks


def _may_tell_time(cells: pd.Series) -> bool:
    return cells.dtype.kind == "m" or are_dates(cells)


def find_clocks(columns: Columns, skipped: Set[int]) -> list[Clock]:
    """The dates, and the numbers whose name suggests a time. A date's parts in several columns are one clock."""
    others = at_edges(np.array(list(columns.others), int))
    clocks = [
        read_clock(columns, at)
        for at in sorted({*others, *at_edges(columns.numeric)} - skipped)
        if mentions_time(columns.names[at]) or (at in others and _may_tell_time(columns.others[at]))
    ]
    parts = {calendar_part(clock.name): clock for clock in clocks if clock.readings}
    dates = [clock for clock in clocks if clock.readings and clock.readings[0].dtype.kind == "M"]
    days = [clock for clock in dates if not clock.cyclic]
    of_day = [clock for clock in dates if clock.cyclic][:1] or [parts[part] for part in _DAY_PARTS if part in parts]
    if days:
        stamps = days[0].readings[0].dropna()
        pieces = [days[0], *of_day] if (stamps == stamps.dt.normalize()).all() else []
    else:
        units = ("year", "month", "day") if parts.keys() & {"month", "day"} else ("year", "quarter", "week")
        pieces = [parts[unit] for unit in units if unit in parts] + (of_day if "day" in parts else [])
    if len(pieces) < 2:
        return clocks
    whole = joined(pieces)
    return [whole, *(clock for clock in clocks if clock.positions[0] not in whole.positions)]
