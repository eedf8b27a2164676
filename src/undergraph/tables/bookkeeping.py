"""Recognise numeric columns that number, date or label the rows, and so measure nothing.

Each rule reads a column's name and the set of its values, never their order, so a shuffled table loses the same
columns. A name alone never decides: "time" may hold reaction times, and "NO" nitric oxide.
"""

import math
import re
from collections.abc import Hashable

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.tables.columns import Columns, dense
from undergraph.tables.lazy import is_lazy

ROW_NUMBERS, IDENTIFIERS, TIME_INDEX, DATES = "row numbers", "identifiers", "a time index", "dates"
TEXT, CATEGORIES = "text", "categories"

_IDENTIFIER = {"id", "uid", "uuid", "idx", "identifier", "barcode", "seqn", "fips", "zip", "zipcode", "postcode"}
_UNNAMED = {"unnamed", "index", "row", "rownames", "rowid"}
_COUNTER = _UNNAMED | {"no", "nr", "num", "number", "n", "i", "obs", "observation", "case", "record", "sample", "key"}
_SUBJECT = {"segment", "trial", "session", "recording", "subject", "subj", "participant", "patient", "individual"}
_SUBJECT |= {"animal", "trajectory"}
_STRETCH = {"run", "episode", "block", "epoch", "sequence", "seq", "series", "replicate", "rep", "chain", "walk"}
_STRETCH |= {"person", "fold"}
"""These also name measurements, such as a baseball run or a score for walking."""
_GROUP = {"group", "batch", "site", "station", "experiment"}
_DATE = {"date", "datetime", "timestamp", "datum", "fecha"}
_CALENDAR = {
    word: words.split()[0]
    for words in (
        "year yr jahr année annee año ano anno", "quarter qtr", "month mon mo monat mois mes", "week",
        "day dy doy tag jour día dia", "hour hr", "minute", "second",
    )
    for word in words.split()
}  # fmt: skip
_DATE_RANGES: dict[str | None, tuple[int, int, str]] = {
    "year": (0, 99, "month"), "month": (1, 12, "month"), "day": (1, 31, "month"), "hour": (0, 24, "day"),
}  # fmt: skip
"""The bounds of each part of a date, and the part that must stand beside it."""
_TIME = {"time", "timepoint", "timestep", "zeit", "temps", "tiempo", "step", "frame", "tick", "period", "iteration"}
_TIME |= {"wave", "visit", "weekday", "season", "semester", *_DATE, *_CALENDAR}
_UNIT = {"s", "ms", "us", "ns", "sec", "secs", "seconds", "min", "minutes", "h", "hours", "days"}
_QUALIFIER = _UNIT | _COUNTER | {"utc", "gmt", "unix", "local", "elapsed", "stamp", "point", "of", "in"}
_STAMP = {"t", "ts", "stamp", "unix", "utc", "epoch", "millis"}
_VOCABULARY = _IDENTIFIER | _COUNTER | _SUBJECT | _STRETCH | _GROUP | _TIME | _STAMP
_NO_NAME = re.compile(r"#?|(column |Unnamed: |\.\.\.)\d+")
"""What this package, pandas and R call a column whose header is blank."""
ROLE_WORDS = dict.fromkeys(_TIME | {"t", "index", "row"}, "clock") | dict.fromkeys(
    _SUBJECT | _STRETCH | {"batch", "experiment", "id", "user", "customer", "visitor", "case"}, "sequence"
)
"""What a word in a column's name suggests, in a file of states."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*|\d+")
FEWEST_STEPS = 10
"""With fewer distinct values, measurements could lie in equal steps by chance, or by an experiment's design."""
_EDGE_COLUMNS = 64


def name_words(name: Hashable) -> list[str]:
    """ "sampleID" and "Sample id" both give sample, id."""
    return [word.lower() for word in _WORD.findall(name)] if isinstance(name, str) else []


def _is_called(name: Hashable, vocabulary: set[str]) -> bool:
    """Whether the name is one of these words, perhaps qualified: "Time (s)" is a time, but "day 7" is not a day."""
    words = set(name_words(name))
    return not words.isdisjoint(vocabulary) and words <= vocabulary | _QUALIFIER


def names_identifier(name: Hashable) -> bool:
    words = name_words(name)
    return bool(words) and (words[-1] in _IDENTIFIER or (len(words) > 1 and words[0] == "id" and words[1].isalpha()))


def names_subject(name: Hashable) -> bool:
    return _is_called(name, _SUBJECT)


def names_recording(name: Hashable) -> bool:
    return names_identifier(name) or _is_called(name, _SUBJECT | _STRETCH | {"user", "customer", "visitor"})


def names_date(name: Hashable) -> bool:
    return _is_called(name, _DATE)


def names_time(name: Hashable) -> bool:
    return _is_called(name, _TIME)


def mentions_time(name: Hashable) -> bool:
    words = name_words(name)
    return not (_TIME | _STAMP | {"sec", "seconds", "days"}).isdisjoint(words) and not words[-1].isdigit()


def is_whole(values: Floats) -> bool:
    return not (values > np.floor(values)).any()


def at_edges(positions: Ints) -> list[int]:
    """Those near either end of a table, which is where labels and clocks are put."""
    return sorted({*positions[:_EDGE_COLUMNS].tolist(), *positions[-_EDGE_COLUMNS:].tolist()})


def holds_dates(name: Hashable, values: Floats) -> bool:
    """Whether numbers are dates, years or Unix times, by their name and their size."""
    words, low, high = set(name_words(name)), np.fmin.reduce(values), np.fmax.reduce(values)
    is_serial = high < 60_000  # A spreadsheet counts days from 1900, with the time of day as the fraction.
    if names_date(name) or (words & _DATE and low > 10_000 and (is_serial or is_whole(values))):
        return True
    if _is_called(name, _STAMP | {"time"}) and low > 1e8:
        return True
    return calendar_part(name) == "year" and bool(low >= 1000 and high < 3000)


def calendar_part(name: Hashable) -> str | None:
    """Which of year, month, hour and so on a column is called."""
    return _CALENDAR.get(" ".join(name_words(name)))


@np.errstate(all="ignore")
def find_bookkeeping(columns: Columns) -> dict[int, str]:
    """The reason to set aside each such column, by its index in the numeric block.

    The reason `CATEGORIES` marks numbers that stand for groups, such as sites.
    """
    names = {index: columns.names[columns.numeric[index]] for index in at_edges(np.arange(len(columns.numeric)))}
    parts = set(map(calendar_part, names.values()))
    blank = [index for index, name in names.items() if isinstance(name, str) and _NO_NAME.fullmatch(name)]
    if 2 * len(blank) <= len(names):  # Otherwise the variables are simply numbered.
        names |= dict.fromkeys(blank, "unnamed")
    found = {}
    for index, name in names.items():
        words = name_words(name)
        if _VOCABULARY.isdisjoint(words) or words[-1].isdigit():  # "X1" and "day 7" are among many variables.
            continue
        values = columns.numbers(index).astype(float)
        if len(values := values[np.isfinite(values)]) < 3:
            continue
        low, high, beside = _DATE_RANGES.get(calendar_part(name), (0, 0, ""))
        if holds_dates(name, values) or (beside in parts and low <= values.min() <= values.max() <= high):
            found[index] = DATES
        elif reason := _by_name(name, values):
            found[index] = reason
    return _in_equal_steps(columns, [index for index in names if index not in found]) | found


def _by_name(name: Hashable, values: Floats) -> str | None:
    distinct, counts = np.unique(values, return_counts=True)
    steps, words = np.diff(distinct), set(name_words(name))
    even = len(steps) > 1 and np.mean(np.abs(steps / np.median(steps) - 1) <= 0.01) >= 0.8
    # A count that starts again, for recordings of any lengths, has no value more often than the one before it.
    counting = even and ((np.diff(counts) <= 0).all() or np.mean(counts == np.median(counts)) >= 0.8)
    if counting and len(distinct) >= FEWEST_STEPS and (names_time(name) or words == {"t"}):
        return TIME_INDEX
    if not is_whole(distinct):
        return None
    labels = names_subject(name) or (_is_called(name, _STRETCH) and counts.min() == counts.max())
    if names_identifier(name) or (labels and distinct.tolist() != [0, 1]):
        return IDENTIFIERS
    if _is_called(name, _GROUP) and len(distinct) > 2:
        return CATEGORIES
    once = counts.max() == 1
    if _is_called(name, _UNNAMED):
        return ROW_NUMBERS if once or (counting and len(distinct) >= FEWEST_STEPS) else None
    return ROW_NUMBERS if once and even and words <= _COUNTER else None


def _in_equal_steps(columns: Columns, indices: list[int]) -> dict[int, str]:
    """Columns of any name but "rank" whose values, once sorted, rise in exactly equal steps.

    They must all put the rows in one order, and leave some column over: otherwise they are ranks, or a design.
    """
    block = columns.block
    n_rows = columns.n_rows if columns.recordings is None else np.count_nonzero(columns.recordings == 0)
    if n_rows < FEWEST_STEPS or (is_lazy(block) and not isinstance(block, np.memmap)):
        return {}
    # The first rows spare most sorts. In n equal steps, no two values are nearer than the range over n.
    # An array on disk is read only if they are in order, too.
    head = dense(block[: min(FEWEST_STEPS + 4 * math.isqrt(n_rows), n_rows), indices]).astype(float)
    orders, found = [], {}
    steps = np.diff(head if is_lazy(block) else np.sort(head, axis=0), axis=0)
    for index in np.compress(2 * n_rows * steps.min(axis=0) > np.abs(steps).sum(axis=0), indices).tolist():
        column = columns.numbers(index)[:n_rows]
        rising = np.sort(column).astype(float)
        step, rounding = rising[1] - rising[0], 2 * np.spacing(np.abs(column).max())
        is_rank = "rank" in name_words(columns.names[columns.numeric[index]])
        if step > 0 and not is_rank and np.allclose(np.diff(rising), step, rtol=1e-4, atol=rounding):
            found[index] = ROW_NUMBERS if step == 1 and rising[0] in (0, 1) else TIME_INDEX
            orders.append(np.argsort(column))
    agree = all((order == orders[0]).all() or (order[::-1] == orders[0]).all() for order in orders)
    return found if agree and len(found) < len(indices) else {}
