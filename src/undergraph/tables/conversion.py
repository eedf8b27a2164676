"""Decide whether a text, date or categorical column holds numbers, and convert it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from undergraph.arrays import Floats
from undergraph.errors import InputError, spell
from undergraph.tables.bookkeeping import (
    CATEGORIES,
    DATES,
    IDENTIFIERS,
    TEXT,
    is_whole,
    names_identifier,
    names_subject,
)
from undergraph.tables.cells import MISSING, Parsed, find_decimal_mark, fold, is_number, parse_column
from undergraph.tables.columns import Columns, dense, some_cells
from undergraph.tables.dates import are_dates, read_dates
from undergraph.tables.scales import is_no_answer

_SAMPLE = 500
_NUMBER_TYPES = ("floating", "integer", "mixed-integer-float", "boolean")


class StrayCellError(InputError):
    """A word among numbers. `fault` is the message without its remedy.

    The cells `may_be_labels` if words are common and the numbers are few and whole, as on playing cards.
    """

    def __init__(self, message: str, fault: str = "", may_be_labels: bool = False) -> None:
        super().__init__(message)
        self.fault, self.may_be_labels = fault, may_be_labels


def convert(columns: Columns, position: int, *, kept: bool = False) -> Floats | str:
    """The column's numbers, or the reason to set it aside. A `kept` column is converted or refused."""
    cells, name = columns.others[position], columns.names[position]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        if not kept:
            return IDENTIFIERS if names_identifier(name) else CATEGORIES
        cells = cells.astype(object)
    present = some_cells(cells, _SAMPLE)
    kind = pd.api.types.infer_dtype(present)
    if kind.startswith("timedelta"):
        return pd.to_timedelta(cells).dt.total_seconds().to_numpy(float)
    if are_dates(cells):
        return _seconds(cells, name) if kept else DATES
    if not kept and names_identifier(name):
        return IDENTIFIERS
    if kind in _NUMBER_TYPES and pd.api.types.infer_dtype(cells.dropna()) in _NUMBER_TYPES:
        try:
            return cells.to_numpy(float, na_value=np.nan)
        except OverflowError:  # A whole number beyond the floats reads as infinity from its digits.
            cells = cells.astype(str)

    sample = {fold(str(cell)) for cell in present} - MISSING
    if not kept and sample and not any(is_number(cell) or cell[0].isdigit() for cell in sample):
        return TEXT

    parsed = parse_column(cells, columns.decimal or _decimal_mark(columns, position))
    strays = parsed.words & ~cells.isin(
        [word for word in cells[parsed.words].unique() if is_no_answer(fold(str(word)))]
    )
    if not parsed.words.any() or (not strays.any() and np.isfinite(parsed.numbers).any()):
        return parsed.numbers
    if kept and (labels := pd.factorize(cells, sort=kind == "string"))[1].size == 2:
        return np.where(labels[0] < 0, np.nan, labels[0])
    if not kept and (names_subject(name) or not _mostly_numbers(cells, parsed)):
        return TEXT
    row = int(np.argmax(strays))
    count = f" (one of {strays.sum():,} such cells)" if strays.sum() > 1 else ""
    cell = str(cells.iloc[row]).strip()[:60]
    fault = f"Column {name!r} holds {cell!r} in {columns.row_name(row)}, which is not a number{count}."
    raise StrayCellError(
        f"{fault} If the column holds categories, declare it nominal or give its levels in order, with "
        f"{spell('kinds')}. If not, correct that cell, list it under {spell('missing')}, or pass {spell(drop=name)}.",
        fault,
        bool(strays.mean() >= 0.05 and is_whole(parsed.numbers) and len(np.unique(parsed.numbers)) <= 25),
    )


def with_numbers(columns: Columns, *, kept: set[int], skipped: set[int]) -> tuple[Columns, dict[int, str]]:
    """Move the other columns that hold numbers into the block, and say what the rest hold."""
    results = {at: convert(columns, at, kept=at in kept) for at in columns.others if at not in skipped}
    reasons = {position: result for position, result in results.items() if isinstance(result, str)}
    return merged(columns, {at: result for at, result in results.items() if not isinstance(result, str)}), reasons


def merged(columns: Columns, numbers: dict[int, Floats]) -> Columns:
    """The columns, with these numbers in the block in place of what stood at their positions."""
    if not numbers:
        return columns
    result = replace(columns, others={at: cells for at, cells in columns.others.items() if at not in numbers})
    single = columns.block.dtype == np.float32 and all(map(_fits_float32, numbers.values()))
    block = np.empty((columns.n_rows, len(result.numeric)), np.float32 if single else float, order="F")
    block[:, np.searchsorted(result.numeric, columns.numeric)] = dense(columns.block)
    block.T[np.searchsorted(result.numeric, list(numbers))] = list(numbers.values())
    return replace(result, block=block)


def _fits_float32(values: Floats) -> bool:
    return is_whole(values) and not (np.abs(values) > 2**24).any()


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
    """The time since the column's earliest moment."""
    readings = read_dates(cells)
    if len(readings) != 1:
        raise InputError(
            f"Column {name!r} holds dates that cannot be used as numbers. Write them as 2024-01-31, or leave it out."
        )
    return (readings[0] - readings[0].min()).dt.total_seconds().to_numpy(float)
