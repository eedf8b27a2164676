"""Parse the rows of a table whose place in the text is known."""

import io
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from undergraph.arrays import Ints
from undergraph.errors import InputError
from undergraph.parallel import available_cores
from undergraph.tables.cells import MISSING
from undergraph.tables.layout import Layout
from undergraph.tables.text import Document

_PIECE_BYTES = 1 << 22
_EXACT_BYTES = 1 << 21
"""Up to this size, numbers are rounded correctly. Before 3.1, pandas' usual parser may be off in the last digit."""
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_MISSING_SPELLINGS = sorted({spell(word) for word in MISSING for spell in (str, str.upper, str.title)} | {"NaN"})


def read_body(document: Document, layout: Layout, *, as_text: bool = False) -> tuple[pd.DataFrame, Ints]:
    """The cells, with rows numbered as in a spreadsheet, and the number of cells that each row had."""
    pieces = _pieces(document, layout)
    options: dict[str, Any] = {"dtype": object, "na_filter": False}
    if not as_text:
        options = {"na_values": _MISSING_SPELLINGS, "keep_default_na": False, "decimal": layout.decimal or "."}
        if _PANDAS < (3, 1) and layout.stop - layout.start <= _EXACT_BYTES:
            options["float_precision"] = "round_trip"
    with ThreadPoolExecutor(min(available_cores(), len(pieces))) as pool:
        try:
            frames, lengths = zip(*pool.map(lambda piece: _parse(document, options, *piece), pieces), strict=True)
        finally:
            pool.shutdown(cancel_futures=True)
    frame = frames[0] if len(frames) == 1 else pd.concat(frames)
    frame.index = pd.RangeIndex(layout.first_row, layout.first_row + len(frame))
    return frame, np.concatenate(lengths)


def _pieces(document: Document, layout: Layout) -> list[tuple[int, int]]:
    """Stretches of whole rows for the threads. Each costs time for every column, so each has thousands of rows."""
    text = document.text
    size = max(_PIECE_BYTES, 2000 * (text.index(b"\n", layout.start) - layout.start))
    pieces, start, stop = [], layout.start, layout.start
    while stop < layout.stop:
        stop = text.index(b"\n", min(stop + size, layout.stop - 1)) + 1
        if stop == layout.stop or text.find(b'"', start, stop) < 0 or text.count(b'"', start, stop) % 2 == 0:
            pieces.append((start, stop))
            start = stop
    return pieces


def _parse(document: Document, options: dict[str, Any], start: int, stop: int) -> tuple[pd.DataFrame, Ints]:
    content = document.text[start:stop]
    lengths = _row_lengths(content, document.delimiter)
    if lengths is None:
        lengths = np.array([len(row.cells) for row in document.rows(start, stop)])
    try:
        frame = pd.read_csv(
            io.BytesIO(content),
            sep=document.delimiter,
            header=None,
            names=None if lengths[0] == lengths.max() > 1 else range(max(lengths.max(), 1)),
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            **options,
        )
    except pd.errors.ParserError:
        *_, last = document.rows(start, stop)
        raise document.unclosed_quote(last.start) from None
    return frame, lengths


def _row_lengths(content: bytes, delimiter: str) -> Ints | None:
    """The cells in each row, where counting delimiters is enough."""
    if delimiter == " " or b'"' in content:
        return None
    characters = np.frombuffer(content, np.uint8)
    ends = np.flatnonzero(characters == ord("\n"))
    return np.diff(np.searchsorted(np.flatnonzero(characters == ord(delimiter)), ends), prepend=0) + 1


def column_names(layout: Layout, frame: pd.DataFrame, filled: Any) -> list[Hashable]:
    """A name for each column. `filled` marks the cells that hold something."""
    width = frame.shape[1]
    if layout.names is None:
        return list(range(width))
    beyond = filled[:, len(layout.names) :].any(axis=1)
    if beyond.any():
        row = int(np.argmax(beyond))
        raise InputError(
            f"Row {frame.index[row]} has {np.flatnonzero(filled[row])[-1] + 1:,} cells, but the header has "
            f"{len(layout.names):,}. Put quotes around a cell that holds the delimiter, such as a number with a comma. "
            "If the table was misread, say where its names are with header_row=NUMBER, or pass delimiter=CHARACTER."
        )
    return [*layout.names[:width], *[""] * (width - len(layout.names))]
