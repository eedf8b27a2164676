"""The rows and columns of delimited text or a spreadsheet become named columns."""

from collections.abc import Collection, Hashable
from itertools import compress

import numpy as np
import pandas as pd

from undergraph.arrays import Ints, Mask
from undergraph.errors import InputError, spell
from undergraph.tables.cells import label_text
from undergraph.tables.columns import FILE_ROWS, Columns, as_columns, named
from undergraph.tables.layout import EXAMINED_COLUMNS, NUMBER, WORD, Head, Row, find_header, find_list_header, kind
from undergraph.tables.lazy import take_columns
from undergraph.tables.sheets import Sheet
from undergraph.tables.text import DelimitedText
from undergraph.wording import counted, list_names

_MOST_FOOTER_ROWS = 30
_TOTALS = ("total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "insgesamt", "totaal", "totale")
_STATISTICS = ("mean", "average", "avg", "median", "min", "minimum", "max", "maximum", "sd", "std", "stdev", "std dev")
_SUMMARIES = (*_TOTALS, *_STATISTICS, "variance", "count", "mittelwert", "moyenne", "somme", "suma")


def read_grid(grid: DelimitedText | Sheet, header_row: int | None, known: Collection[str] | None = None) -> Columns:
    """The table in a grid. With `known` names for its columns it is a list of labels, and its cells stay text."""
    head, is_list = Head(grid.rows(), header_row or 0), known is not None
    header, first, said = _top(head, header_row, known)
    frame = _parse(grid, head, first, is_list)
    numbers = pd.RangeIndex(first + 1, first + 1 + len(frame), name=FILE_ROWS)
    cells = as_columns(frame)
    filled = np.empty(frame.shape, bool, order="F")
    filled[:, cells.numeric] = ~np.isnan(cells.block)
    for position, column in cells.others.items():
        filled[:, position] = column.notna()

    names = [] if header is None else head.names(header, first)
    left_out = [row for index, row in enumerate(head.rows[:first]) if index != header and row.extent]
    rows = filled.any(axis=1) & ~_repeats_header(cells, names)
    for last in np.flatnonzero(rows)[: -_MOST_FOOTER_ROWS - 1 : -1]:
        row = Row(list(map(label_text, frame.iloc[last])))
        if not head.is_footer(row, _TOTALS if is_list else _SUMMARIES):
            break
        rows[last] = False
        left_out.append(row)
    if not rows.any():
        raise InputError("The file has no rows of data.")
    if left_out:
        texts = [" ".join(filter(None, row.cells[:4]))[:40] for row in left_out]
        said += (f"Rows above or below the table were not taken as data: {list_names(texts, 3)}.",)
    if not is_list and (totals := _totals(cells, rows, names)).any():
        said += (f"Totals were left out: row {list_names(numbers[totals].tolist())}.",)
        rows &= ~totals

    used = np.asarray(filled.any(axis=0, where=rows[:, None]))
    width = int(np.flatnonzero(used)[-1]) + 1
    spanned = np.arange(len(rows)) <= last
    if (spanned & ~filled[:, width - 1]).any() or 0 < len(names) < width:
        lengths = grid.lengths(first)
        _refuse_uneven_rows(numbers[rows], lengths[rows], width, filled[rows, len(names) or width :], len(names))
        # Blank lines are spacing. A row of empty cells is a missed sample, unless samples have labels and it has none.
        if not is_list and len(head.numeric) == used[:EXAMINED_COLUMNS].sum() and abs(rows.sum() - used.sum()) > 1:
            rows |= spanned & ~filled.any(axis=1) & (lengths > 1)

    names = [*names, *[""] * len(used)][: len(used)]
    wanted = used | np.array(list(map(bool, names)))
    labels: list[Hashable] = [
        name or (f"column {at + 1}" if header is not None else at) for at, name in enumerate(names)
    ]
    return named(
        take_columns(cells.block if rows.all() else cells.block[rows], np.flatnonzero(wanted[cells.numeric])),
        list(compress(labels, wanted)),
        others={int(wanted[:at].sum()): column[rows] for at, column in cells.others.items() if wanted[at]},
        row_labels=numbers[rows],
        decimal=grid.decimal,
        notices=said,
    )


def _parse(grid: DelimitedText | Sheet, head: Head, first: int, is_list: bool) -> pd.DataFrame:
    """Columns with words are kept as written. Among numbers "None" is an empty cell, but it may be an answer."""
    body = head.rows[first:]
    grid.settle_decimal(row.cells[at] for row in body if head.is_data(row) for at in head.numeric if at < row.extent)

    def has_words(at: int) -> bool:
        return any(kind(row.cells[at]) == WORD or row.cells[at].lower() == "none" for row in body if at < row.extent)

    unsure = (at for at, cell in enumerate(body[0].cells) if kind(cell) != NUMBER)
    return grid.frame(first, max(len(row.cells) for row in body), None if is_list else list(filter(has_words, unsure)))


def _top(head: Head, header_row: int | None, known: Collection[str] | None) -> tuple[int | None, int, tuple[str, ...]]:
    """The header's row, the first row of data, and what to say of them."""
    header, first, said = header_row - 1 if header_row else None, 0, ""
    if known is None and head.width == 1 and not head.numeric:
        raise InputError(
            f"The file holds a single column of text. If that is a sequence of states, use {spell('fit_chain')}. "
            f"If it is a table, name the character between its cells with {spell(delimiter=...)}."
        )
    if header_row is None and known is None:
        header, said = find_header(head)
    elif header_row is None and known is not None:
        first, certain = find_list_header(head, known)
        header = first if certain else None
    for index, row in enumerate(head.rows):
        is_title = header is None and (row.is_remark or not head.is_full(row)) and not head.is_data(row)
        if index >= (first if header is None else header + 1) and not is_title and not head.is_filler(row):
            return header, index, (said,) if said else ()
    raise InputError("The file has no rows of data.")


def _repeats_header(cells: Columns, names: list[str]) -> Mask:
    """The rows where files were joined end to end, header and all."""
    named_columns = [(cells.others.get(at), name) for at, name in enumerate(names) if name and at]
    if not named_columns or any(column is None for column, _ in named_columns):
        return np.zeros(cells.n_rows, bool)
    return np.asarray(np.all([column == name for column, name in named_columns], axis=0))


def _refuse_uneven_rows(numbers: pd.Index, lengths: Ints, width: int, unnamed: Mask, n_names: int) -> None:
    """Nothing tells which of a short row's cells is the missing one, except in the triangle of a matrix."""
    remedy = (
        "Give each row a delimiter for every empty cell, and put quotes around a cell that holds the delimiter. "
        f"If the table was misread, pass {spell(header_row=...)} or {spell(delimiter=...)}."
    )
    if unnamed.any():
        row = int(np.argmax(unnamed.any(axis=1)))
        raise InputError(f"Row {numbers[row]} has {lengths[row]:,} cells, but the header has {n_names:,}. {remedy}")
    if (lengths < width).any() and not (len(lengths) > 1 and (np.diff(lengths) == 1).all()):
        usual = min(int(np.median(lengths)), width) if 2 * (lengths >= width).sum() < len(lengths) else width
        row = int(np.argmax(np.minimum(lengths, width) != usual))
        raise InputError(f"Row {numbers[row]} has {counted(lengths[row], 'cell')}, but others have {usual:,}. {remedy}")


def _totals(cells: Columns, rows: Mask, names: list[str]) -> Mask:
    """Rows labelled as totals, and a first or last row that is the sum of the others."""
    totals = np.zeros_like(rows)
    spellings = {case(word) for word in _TOTALS for case in (str.title, str.upper, str.capitalize, str)}
    if 0 in cells.others and spellings.isdisjoint(names):
        totals = cells.others[0].isin(spellings).to_numpy() & rows
    if totals.any() or rows.sum() < 5:
        return totals
    sample = cells.block[:, :EXAMINED_COLUMNS]
    with np.errstate(all="ignore"):
        sums = sample.sum(axis=0, where=np.isfinite(sample) & rows[:, None])
        for row in np.flatnonzero(rows)[[-1, 0]]:
            telling = np.isfinite(sample[row]) & (sums != sample[row])
            equal = np.isclose(2 * sample[row, telling], sums[telling], rtol=2e-3, atol=0)
            totals[row] = equal.sum() >= max(2, 0.7 * telling.sum()) and not totals.any()
    return totals
