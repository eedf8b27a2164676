"""Recognise numeric columns that number, date or label the rows, and so measure nothing.

A name alone never decides: a column called "time" may hold reaction times, and one called "NO" nitric oxide.
Values alone decide only when they count up in exactly equal steps.
"""

import re
from collections.abc import Hashable

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.tables.columns import Columns, dense
from undergraph.tables.lazy import is_lazy

ROW_NUMBERS, IDENTIFIERS, TIME_INDEX, DATES, TEXT = "row numbers", "identifiers", "a time index", "dates", "text"

_IDENTIFIER = {"id", "uid", "uuid", "idx", "identifier", "barcode", "seqn", "fips", "zip", "zipcode", "postcode"}
_COUNTER = {"index", "row", "rownames", "rowid", "no", "nr", "num", "number", "n", "i", "obs", "observation", "case"}
_COUNTER |= {"record", "sample", "key", "unnamed", "column", "x"}
_SEGMENT = {"segment", "trial", "session", "run", "recording", "subject", "subj", "participant", "patient", "episode"}
_SEGMENT |= {"block", "batch", "epoch", "sequence", "seq", "series", "replicate", "rep", "chain", "walk", "trajectory"}
_SEGMENT |= {"group", "person", "individual", "animal", "site", "station", "experiment", "fold"}
_DATE = {"date", "datetime", "timestamp", "datum", "fecha"}
_YEAR = {"year", "yr", "jahr", "année", "annee", "año", "ano", "anno"}
_MONTH = {"month", "mon", "mo", "monat", "mois", "mes"}
_DAY = {"day", "dy", "tag", "jour", "día", "dia"}
_TIME = {"time", "timepoint", "timestep", "zeit", "temps", "tiempo", "step", "frame", "tick", "period", "iteration"}
_TIME |= {"quarter", "week", "weekday", "doy", "hour", "hr", "minute", "second"} | _DATE | _YEAR | _MONTH | _DAY
_QUALIFIER = {"s", "ms", "us", "ns", "sec", "secs", "seconds", "min", "minutes", "h", "hours", "days", "utc", "gmt"}
_QUALIFIER |= {"unix", "local", "elapsed", "stamp", "point", "of", "in"} | _COUNTER
_STAMP = {"t", "ts", "stamp", "unix", "utc", "epoch", "millis"}
_VOCABULARY = _IDENTIFIER | _COUNTER | _SEGMENT | _TIME | {"t", "seconds", "sec"} | _STAMP
ROLE_WORDS = dict.fromkeys(_TIME | {"t", "index", "row"}, "clock") | dict.fromkeys(
    _SEGMENT - {"site", "station", "group"} | {"id", "user", "customer", "visitor", "case"}, "sequence"
)
"""What a word in a column's name suggests, in a file of states."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*|\d+")
_FEWEST_ROWS = 10
"""With fewer rows, counts could rise in equal steps by chance."""
_EDGE_COLUMNS = 64
"""Names are examined this far from each end of a table, which is where such columns are put."""


def name_words(name: Hashable) -> list[str]:
    """ "sampleID" and "Sample id" both give sample, id."""
    return [word.lower() for word in _WORD.findall(name)] if isinstance(name, str) else []


def names_identifier(name: Hashable) -> bool:
    words = name_words(name)
    return bool(words) and (words[-1] in _IDENTIFIER or (len(words) > 1 and words[0] == "id" and words[1].isalpha()))


def find_bookkeeping(columns: Columns) -> dict[int, str]:
    """The reason to set aside each such column, by its index in the numeric block."""
    n_rows, width = columns.block.shape
    if n_rows < 3:
        return {}
    edges = range(width)
    ends = edges if width <= 2 * _EDGE_COLUMNS else [*edges[:_EDGE_COLUMNS], *edges[-_EDGE_COLUMNS:]]
    positions = columns.numeric[ends].tolist()
    telling = {}
    for index, position in zip(ends, positions, strict=True):
        name = columns.names[position]
        if isinstance(name, str) and (name == "#" or not _VOCABULARY.isdisjoint(name_words(name))):
            telling[index] = name
    has_month = any(_MONTH.issuperset(name_words(name) or [""]) for name in telling.values())

    found = {}
    for index, name in telling.items():
        if not _is_numbered_variable(name) and (reason := _by_name(name, columns.numbers(index), has_month)):
            found[index] = reason
    counting = [index for index in _evenly_rising(columns) if index not in found]
    if len(found) + len(counting) < width:  # A table of nothing but straight lines is meant as data.
        for index in counting:
            if reason := _by_values(columns.numbers(index)):
                found[index] = reason
    return found


def _is_numbered_variable(name: str) -> bool:
    """ "X1" and "day 7" are one of a series of variables; "Unnamed: 0" and "column 1" stand for no name."""
    words = name_words(name)
    return len(words) > 1 and words[-1].isdigit() and words[0] not in ("unnamed", "column")


def _by_name(name: str, column: Floats, has_month: bool) -> str | None:
    values = column[np.isfinite(column)].astype(float)
    if len(values) < 3:
        return None
    words = {word for word in name_words(name) if not word.isdigit()}
    whole = bool((values == np.round(values)).all())
    steps = np.diff(values)

    def only(vocabulary: set[str]) -> bool:
        return not words.isdisjoint(vocabulary) and words <= vocabulary | _QUALIFIER

    def between(low: int, high: int) -> bool:
        return whole and low <= values.min() and values.max() <= high

    if only(_DATE) or (words & _DATE and values.min() > 10_000 and whole):
        return DATES
    if words <= _YEAR and words and (between(1000, 2999) or (between(0, 99) and (has_month or _runs_on(steps)))):
        return DATES
    if words and ((words <= _MONTH and between(1, 12)) or (words <= _DAY and has_month and between(1, 31))):
        return DATES
    if only(_STAMP) and values.min() > 1e8 and _runs_on(steps):
        return TIME_INDEX
    if whole and (names_identifier(name) or (only(_SEGMENT) and _labels_blocks(values, steps))):
        return IDENTIFIERS
    if only(_TIME) and steps.any() and (_runs_on(steps) or _restarts(steps)):
        return TIME_INDEX
    if words & (_TIME | {"t", "seconds", "sec"}) and _ticks(steps):
        return TIME_INDEX
    if whole and words <= _COUNTER:
        unnamed = words & {"unnamed", "index", "row", "rownames", "rowid"} and len(np.unique(values)) == len(values)
        if unnamed or (steps == 1).all() or (len(values) >= _FEWEST_ROWS and (steps > 0).all() and _ticks(steps)):
            return ROW_NUMBERS
    return None


def _runs_on(steps: Floats) -> bool:
    """Never turns back. A few rows would be in order by chance, unless their steps are equal too."""
    ordered = (steps >= 0).all() or (steps <= 0).all()
    return bool(ordered and (len(steps) >= 6 or (steps == steps[0]).all()))


def _restarts(steps: Floats) -> bool:
    """Climbs in small steps, and now and then drops a long way."""
    rises, falls = steps[steps > 0], -steps[steps < 0]
    return len(rises) >= 4 and 0 < 2 * len(falls) <= len(rises) and bool(falls.min() >= 1.99 * np.median(rises))


def _ticks(steps: Floats) -> bool:
    """Advances by one and the same step nearly every time."""
    step = np.median(steps)
    return len(steps) >= 4 and step != 0 and bool(np.mean(np.abs(steps - step) <= 0.01 * abs(step)) >= 0.8)


def _labels_blocks(values: Floats, steps: Floats) -> bool:
    """Holds each value for a stretch of rows, or counts the rows."""
    changes = steps[steps != 0]
    if len(changes) + 1 == len(np.unique(values)) and (2 * len(changes) < len(values) or _runs_on(steps)):
        return True
    return _restarts(steps) and _ticks(changes[changes > 0])


def _evenly_rising(columns: Columns) -> list[int]:
    """The columns whose first few cells are in equal steps. Reading the first rows of a lazy array can cost a pass."""
    if columns.n_rows < _FEWEST_ROWS or (is_lazy(columns.block) and not isinstance(columns.block, np.memmap)):
        return []
    width = _EDGE_COLUMNS if is_lazy(columns.block) else None
    first, second, third = dense(columns.block[:3, :width]).astype(float)
    with np.errstate(invalid="ignore", over="ignore"):
        step = second - first
        rising = np.flatnonzero((step != 0) & (np.abs(third - second - step) <= 1e-4 * np.abs(step)))
    if len(rising) == 0:
        return []
    steps = np.diff(dense(columns.block[:_FEWEST_ROWS, rising]).astype(float), axis=0)
    return list(rising[np.isclose(steps, steps[0], rtol=1e-4, atol=0).mean(axis=0) > 0.6].tolist())


def _by_values(column: Floats) -> str | None:
    values = column.astype(float)
    steps = np.diff(values)
    even = np.isclose(steps, steps[0], rtol=1e-4, atol=2 * np.spacing(np.abs(column).max()))
    if even.all():
        return ROW_NUMBERS if steps[0] == 1 and values[0] in (0, 1) else TIME_INDEX
    returns = values[1:] == values[0]
    return TIME_INDEX if (even | returns).all() and len(values) >= 20 and _restarts(steps) else None


def changes(labels: Ints) -> Mask:
    """For each row but the first, whether its label differs from the one before."""
    return labels[1:] != labels[:-1]


def restarts_of(clock: Floats) -> Mask | None:
    """For each row but the first, whether a time index starts again there; None when it never does."""
    steps = np.diff(clock.astype(float))
    return steps < 0 if _restarts(steps) else None
