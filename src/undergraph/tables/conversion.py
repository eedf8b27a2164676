"""Decide whether a text, date or categorical column holds numbers, and convert it."""

import numpy as np
import pandas as pd

from undergraph.arrays import Floats
from undergraph.errors import InputError
from undergraph.tables.bookkeeping import DATES, IDENTIFIERS, TEXT, names_identifier
from undergraph.tables.cells import MISSING, Parsed, find_decimal_mark, fold, is_date, is_number, parse_column
from undergraph.tables.columns import Columns

_SAMPLE = 500
_TIME_TYPES = ("datetime64", "datetime", "date", "time", "period", "timedelta64", "timedelta")


class StrayCellError(InputError):
    """A word among numbers. `fault` is the message without its remedy."""

    def __init__(self, message: str, fault: str = "") -> None:
        super().__init__(message)
        self.fault = fault


def convert(columns: Columns, position: int, *, kept: bool = False) -> Floats | str:
    """The column's numbers, or the reason to set it aside. A `kept` column is converted or refused."""
    cells, name = columns.others[position], columns.names[position]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        if cells.dtype.ordered:
            return np.where(cells.isna(), np.nan, cells.cat.codes)
        if not kept:
            return "categories"
        cells = cells.astype(object)
    present = cells.dropna()
    kind = pd.api.types.infer_dtype(present.iloc[:_SAMPLE])
    if kind in ("floating", "integer", "mixed-integer-float", "boolean") and _all_numbers(present):
        return cells.to_numpy(float, na_value=np.nan)
    if kind in _TIME_TYPES:
        return _seconds(cells, name) if kept or kind.startswith("timedelta") else DATES
    if not all(map(pd.api.types.is_hashable, present.iloc[:_SAMPLE])):
        raise InputError(f"Column {name!r} holds lists or other objects, not numbers. Pass drop={name!r}.")

    sample = [fold(str(cell)) for cell in present.iloc[:: len(present) // _SAMPLE + 1]]
    sample = [cell for cell in sample if cell not in MISSING]
    if 2 * sum(map(is_date, sample)) > len(sample):
        return _seconds(cells, name) if kept else DATES
    if not kept and names_identifier(name):
        return IDENTIFIERS
    if not kept and sample and not any(is_number(cell) or cell[0].isdigit() for cell in sample):
        return TEXT

    parsed = parse_column(cells, columns.decimal or _decimal_mark(columns, position))
    if not parsed.words.any():
        return parsed.numbers
    if kept and (labels := pd.factorize(cells, sort=kind == "string"))[1].size == 2:
        return np.where(labels[0] < 0, np.nan, labels[0])
    if not kept and not _mostly_numbers(cells, parsed):
        return TEXT
    row = int(np.argmax(parsed.words))
    count = f" (one of {parsed.words.sum():,} such cells)" if parsed.words.sum() > 1 else ""
    cell = str(cells.iloc[row]).strip()[:60]
    fault = f"Column {name!r} holds {cell!r} in {columns.row_name(row)}, which is not a number{count}."
    raise StrayCellError(f"{fault} Correct or empty that cell, or pass drop={name!r}.", fault)


def _all_numbers(cells: pd.Series) -> bool:
    return pd.api.types.infer_dtype(cells) in ("floating", "integer", "mixed-integer-float", "boolean")


def _mostly_numbers(cells: pd.Series, parsed: Parsed) -> bool:
    """Whether the words are strays. Many cells that all say "<LOD" still leave a column of measurements."""
    numbers = cells[~np.isnan(parsed.numbers)]
    if len(numbers) == 0 or not any(character.isdigit() for cell in numbers.iloc[:_SAMPLE] for character in str(cell)):
        return False
    return len(numbers) > parsed.words.sum() or numbers.nunique() > cells[parsed.words].nunique()


def _decimal_mark(columns: Columns, position: int) -> str:
    """The mark that this column's cells prove, or else the other columns' cells."""
    found = find_decimal_mark(cell for cell in columns.others[position] if isinstance(cell, str))
    if found.mark or found.ambiguous is None:
        return found.mark or "."
    heads = (cells.iloc[:_SAMPLE] for cells in list(columns.others.values())[:_SAMPLE])
    mark = find_decimal_mark(cell for head in heads for cell in head if isinstance(cell, str)).mark
    if mark is None and "," in found.ambiguous:
        raise InputError(
            f"Column {columns.names[position]!r} holds the text {found.ambiguous!r}, whose comma may mark decimals or "
            "thousands. Store the column as numbers."
        )
    return mark or "."


def _seconds(cells: pd.Series, name: object) -> Floats:
    """Durations, or the time since the column's earliest moment."""
    if pd.api.types.infer_dtype(cells).startswith("timedelta"):
        return pd.to_timedelta(cells).dt.total_seconds().to_numpy(float)
    try:
        moments = pd.to_datetime(cells.astype(str).where(cells.notna()), format="ISO8601", utc=True)
    except ValueError:
        raise InputError(
            f"Column {name!r} holds dates that cannot be used as numbers. Write them as 2024-01-31, or leave it out."
        ) from None
    return (moments - moments.min()).dt.total_seconds().to_numpy(float)
