"""Read a table from a file of any supported format."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from undergraph.errors import InputError
from undergraph.tables.columns import Columns, as_columns
from undergraph.tables.formats import alignment, find_reader, matrix_market, ten_x
from undergraph.tables.grids import read_grid
from undergraph.tables.sheets import SPREADSHEETS, Sheet
from undergraph.tables.text import DELIMITERS, DelimitedText, Reading, as_utf8, read_blocks
from undergraph.tables.transpose import transposed_columns

File: TypeAlias = str | os.PathLike[str]


def read_table(
    path: File,
    *,
    transpose: bool = False,
    header_row: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Columns:
    """A file's table, for `fit` and its kin. They take a path too: call this to pass one of its options.

    Parameters
    ----------
    path
        Delimited text (perhaps compressed; "-" is standard input), a spreadsheet, aligned FASTA, a 10x folder, or a
        Parquet, Feather, SPSS, Stata, npy, npz, Matrix Market, Zarr or h5ad file.
    transpose
        The file has a row for each variable.
    header_row
        The row that holds the names, counted from 1; 0 if there is none.
    delimiter, decimal, encoding, sheet
        Each is found from the file unless it is given.
    """
    columns = as_columns(read_file(path, Reading(header_row, delimiter, decimal, encoding, sheet)))
    return transposed_columns(columns) if transpose and find_reader(Path(path)) is not ten_x else columns


def load(data: Any) -> Columns:
    """The columns of a file, or of any container."""
    return read_table(data) if isinstance(data, str | os.PathLike) else as_columns(data)


def read_file(path: File, reading: Reading, known: Collection[str] | None = None, delimiters: str = DELIMITERS) -> Any:
    """Columns from text or a spreadsheet, as `read_grid` gives them, or what another format's library returns."""
    grid: Sheet | DelimitedText
    with _naming_faults(path):
        if reader := find_reader(Path(path)):
            reading.refuse_all_but(kind="a binary file")
            return reader(Path(path))
        blocks = read_blocks(path) or [b""]
        if Path(path).suffix.lower() in SPREADSHEETS or blocks[0].startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            grid = Sheet(b"".join(blocks), reading)
            notices = grid.notices
        else:
            reading.refuse_all_but("header_row", "delimiter", "decimal", "encoding", kind="text")
            text, notices = as_utf8(blocks, reading.encoding)
            del blocks
            if text.startswith(b"%%MatrixMarket"):
                return matrix_market(text)
            if re.match(rb"\s*>.*\n\s*[A-Za-z.*-]+\s", text):
                return alignment(text)
            if re.match(rb'\s*(\[\s*[\[{]|\{\s*"|<[!?a-z]+[ >]|$)', text):
                raise InputError("The file is empty, or holds JSON, XML or HTML. Save its table as CSV.")
            grid = DelimitedText(text, reading, delimiters)
    columns = read_grid(grid, reading.header_row, known)
    return replace(columns, notices=notices + columns.notices)


@contextmanager
def _naming_faults(path: File) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError:
        raise InputError(f"Reading {path} needs further packages: pip install 'undergraph[formats]'.") from None
    except Exception as error:  # Each library has its own exceptions for a damaged file.
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read {path}: {cause}.") from error
