"""What a cell of text holds: a number in any of its usual spellings, a sign that it is missing, or a word."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Mask
from undergraph.errors import InputError, spell

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "<na>", "#n/a", "#na", "#nv", "null", "\\n", "none", "nil"}
    | {"#null!", "missing", "-", "--", "---", "—", "?", ".", "..", "..."}
)
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_MINUS_SIGNS = str.maketrans("−–‐", "---")


def _number_pattern(point: str, separators: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{separators}]\d{{2}})*[{separators}]\d{{3}})+"
    return re.compile(
        rf"(?P<before>[-+(]?) ?[$€£¥₹]? ?(?P<sign>-?)(?=[{point}]?\d)(?P<whole>{grouped}|\d*)"
        rf"(?:[{point}](?P<fraction>\d*))?(?:[ed](?P<exponent>[-+]?\d{{1,4}}))? ?(?P<unit>[%$€£¥₹]?)(?P<after>[-)]?)"
    )


_NUMBER = {".": _number_pattern(".", ", '’"), ",": _number_pattern(",", ". '’")}
_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b.*|\d{4}-\d\d(?:-\d\d.*)?|\d\d?:\d\d\b.*|\d{4}[- ]?[qw]\d\d?"
    r"|(?:\d\d?[-. ]+)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., ]+\d[\d, :]*"
)
_WITH_UNIT = re.compile(r"(.*\d) ?([^\d\s.,_-]\S{0,9})")


def tidy(text: str) -> str:
    """A name or label without the spaces around it, its accents in one form."""
    text = text.strip(" \t\r\n\xa0\ufeff\u200b")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def fold(text: str) -> str:
    """Text without the differences of width, case and padding that do not change its meaning."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_MINUS_SIGNS)
    return tidy(text).lower()


def key(name: object) -> str:
    """A name as it compares loosely: "Node_1", "node 1" and R's "node.1" are the same."""
    return "".join(filter(str.isalnum, fold(label_text(name)).casefold()))


def label_text(label: object) -> str:
    """A label that was read as the number 12.0 is 12, and an empty cell has none."""
    if pd.isna(label) is True:
        return ""
    return f"{label:.15g}" if isinstance(label, float) else str(label)


def to_number(folded: str, decimal: str = ".") -> float | None:
    """The number that folded text spells with this decimal mark, or None."""
    if decimal == "." and folded.removeprefix("-").replace(".", "", 1).isdecimal():
        return float(folded)
    match = _NUMBER[decimal].fullmatch(folded)
    if match is None:
        return float(folded) if folded.lstrip("+-") in ("inf", "infinity") else _TRUTH.get(folded)
    before, after = match["before"], match["after"]
    negations = (before in ("-", "(")) + (match["sign"] == "-") + (after == "-")
    if negations > 1 or (before == "(") != (after == ")"):
        return None
    digits = "".join(filter(str.isdigit, match["whole"]))
    exponent = int(match["exponent"] or 0) - 2 * (match["unit"] == "%")
    return float(f"{'-' * negations}{digits or 0}.{match['fraction'] or 0}e{exponent}")


def is_number(folded: str) -> bool:
    return to_number(folded, ".") is not None or to_number(folded, ",") is not None


def is_date(folded: str) -> bool:
    return _DATE.fullmatch(folded) is not None


class DecimalMark(NamedTuple):
    mark: str | None
    """What the cells prove, or None."""
    ambiguous: str | None
    """A cell, such as 1,234, whose value depends on the mark."""

    def settled(self) -> str | None:
        """The mark, or None when no cell has one."""
        if self.mark is None and self.ambiguous is not None:
            raise InputError(
                f"The number {self.ambiguous} may have decimals or a thousands separator, and no other number settles "
                f"it. Name the decimal mark, with {spell(decimal='.')} or {spell(decimal=',')}."
            )
        return self.mark


def find_decimal_mark(cells: Iterable[str]) -> DecimalMark:
    votes, ambiguous = {".": 0, ",": 0}, None
    for cell in cells:
        if "." in cell or "," in cell:
            folded = fold(cell)
            with_point, with_comma = to_number(folded, "."), to_number(folded, ",")
            if with_point is not None and with_comma is not None:
                ambiguous = ambiguous or cell.strip()
            elif with_point is not None or with_comma is not None:
                votes["." if with_comma is None else ","] += 1
            if max(votes.values()) >= 50:
                break
    return DecimalMark(max(votes, key=votes.__getitem__) if any(votes.values()) else None, ambiguous)


class Parsed(NamedTuple):
    numbers: Floats
    """NaN where a cell is missing or a word."""
    words: Mask


def parse_column(cells: pd.Series, decimal: str) -> Parsed:
    """Read a column of text or mixed objects. A unit that follows every number, as in "12 kg", is left off."""
    codes, distinct = pd.factorize(cells.to_numpy(object, na_value=None))
    unit = _shared_unit(fold(cell) for cell in distinct if isinstance(cell, str))
    values = [_value(cell, decimal, unit) for cell in distinct]
    if None in values:  # A column may have been pasted from a source that uses the other mark.
        other = [_value(cell, "," if decimal == "." else ".", unit) for cell in distinct]
        values = values if None in other else other
    words = np.array([value is None for value in values] + [False])
    return Parsed(np.array([*values, math.nan], float)[codes], words[codes])


def _shared_unit(texts: Iterable[str]) -> str:
    unit = ""
    for text in texts:
        if text not in MISSING:
            match = _WITH_UNIT.fullmatch(text)
            if match is None or is_number(text) or (unit and match[2] != unit):
                return ""
            unit = match[2]
    return unit


def _value(cell: Any, decimal: str, unit: str) -> float | None:
    if isinstance(cell, str):
        folded = fold(cell)
        return math.nan if folded in MISSING else to_number(folded.removesuffix(unit).rstrip(), decimal)
    cell = Decimal(cell) if type(cell) is int else cell  # It may be too large for a float, and is then infinite.
    return float(cell) if isinstance(cell, Real | Decimal | np.bool_) else None
