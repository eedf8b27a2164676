"""Read a numeric table from a file of any supported format."""

import os
from collections.abc import Callable
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from undergraph.arrays import Ints, Mask
from undergraph.errors import InputError
from undergraph.tables.body import column_names, read_body
from undergraph.tables.columns import FILE_ROWS, Columns, as_columns, named
from undergraph.tables.layout import TOTALS, find_numeric_table
from undergraph.tables.lazy import take_columns
from undergraph.tables.text import Document, Reading, open_document
from undergraph.tables.transpose import transposed_columns

_IN_MEMORY_BYTES = 1 << 28
"""A stored array up to this size is loaded; a larger one is read in blocks, as it is needed."""


def read_table(
    path: str | os.PathLike[str],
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
        Delimited text (perhaps compressed; "-" is standard input), a spreadsheet, or a Parquet, Feather, npy, npz,
        Matrix Market, Zarr or h5ad file.
    transpose
        The file has a row for each variable.
    header_row
        The row that holds the names, counted from 1; 0 if there is none.
    delimiter, decimal, encoding, sheet
        Each is found from the file unless it is given.
    """
    reading = Reading(header_row, delimiter, decimal, encoding, sheet)
    stored = read_stored(path, reading)
    columns = _from_document(open_document(path, reading), header_row) if stored is None else as_columns(stored)
    return transposed_columns(columns) if transpose else columns


def load(data: Any) -> Columns:
    """The columns of a file, or of any container."""
    return read_table(data) if isinstance(data, str | os.PathLike) else as_columns(data)


def read_stored(path: str | os.PathLike[str], reading: Reading) -> Any:
    """The array or frame in a binary file. None for text and spreadsheets."""
    file = Path(path)
    suffix = ".mtx" if file.name.lower().endswith(".mtx.gz") else file.suffix.lower()
    reader = _READERS.get(".zarr" if file.is_dir() else suffix)
    if reader is None:
        return None
    if not file.exists():
        raise InputError(f"Cannot read {path}: No such file or directory.")
    for option, value in vars(reading).items():
        if value is not None:
            raise InputError(f"{option}={value!r} applies only to text files and spreadsheets.")
    try:
        return reader(file)
    except InputError:
        raise
    except ImportError:
        raise InputError(f"Reading {path} needs further packages: pip install 'undergraph[formats]'.") from None
    except Exception as error:  # Each library has its own exceptions for a damaged file.
        raise InputError(f"Cannot read {path} as {file.suffix or 'Zarr'}: {str(error).splitlines()[0]}") from error


def _npy(file: Path) -> Any:
    with file.open("rb") as stream:
        np.lib.format.read_magic(stream)
    array = np.load(file, mmap_mode="r")
    return array if array.nbytes > _IN_MEMORY_BYTES else np.array(array)


def _npz(file: Path) -> Any:
    with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        return sp.load_npz(file) if "format" in archive.files else archive[_only(archive.files, file)]


def _matrix_market(file: Path) -> Any:
    from scipy.io import mmread

    return mmread(file)


def _zarr(file: Path) -> Any:
    if not any((file / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
        raise InputError(f"{file} is a folder, and not a Zarr store. Name the file that holds the table.")
    import zarr

    stored: Any = zarr.open(str(file), mode="r")
    if stored.attrs.get("encoding-type") == "anndata":
        import anndata

        return anndata.read_zarr(file)
    if isinstance(stored, zarr.Group):
        stored = stored[_only(list(stored.array_keys()), file)]
    return stored if stored.nbytes > _IN_MEMORY_BYTES else stored[...]


def _only(names: list[str], file: Path) -> str:
    if len(names) != 1:
        raise InputError(f"{file} holds {len(names)} arrays ({', '.join(names[:8])}). Save the table on its own.")
    return names[0]


def _h5ad(file: Path) -> Any:
    import anndata

    return anndata.read_h5ad(file, backed="r" if file.stat().st_size > _IN_MEMORY_BYTES else None)


_READERS: dict[str, Callable[[Path], Any]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".mtx": _matrix_market,
    ".zarr": _zarr,
    ".h5ad": _h5ad,
    ".parquet": pd.read_parquet,
    ".pq": pd.read_parquet,
    ".feather": pd.read_feather,
    ".arrow": pd.read_feather,
}


def _from_document(document: Document, header_row: int | None) -> Columns:
    layout = find_numeric_table(document, header_row)
    frame, lengths = read_body(document, layout)
    cells = as_columns(frame)
    filled = np.empty(frame.shape, bool, order="F")
    filled[:, cells.numeric] = ~np.isnan(cells.block)
    for position, column in cells.others.items():
        filled[:, position] = column.notna()
    rows = _rows_of_data(cells, filled, lengths)
    names = column_names(layout, frame, filled)
    used = filled.any(axis=0)
    _refuse_uneven_rows(frame.index[rows], lengths[rows], int(np.flatnonzero(used).max(initial=0)) + 1)

    notices = layout.notices
    if (totals := _totals(cells, rows, names)).any():
        notices += (f"Totals were left out: row {', '.join(map(str, frame.index[totals][:8]))}.",)
        rows &= ~totals
    wanted = used | np.array([isinstance(name, str) and name != "" for name in names])
    labels = [f"column {position + 1}" if name == "" else name for position, name in enumerate(names)]
    block = cells.block if rows.all() else cells.block[rows]
    return named(
        take_columns(block, np.flatnonzero(wanted[cells.numeric])),
        list(compress(labels, wanted)),
        others={int(wanted[:at].sum()): column[rows] for at, column in cells.others.items() if wanted[at]},
        row_labels=frame.index[rows].rename(FILE_ROWS),
        decimal=layout.decimal,
        notices=notices,
    )


def _rows_of_data(cells: Columns, filled: Mask, lengths: Ints) -> Mask:
    """Blank lines are spacing. A row of empty cells is a missed sample, unless samples have labels and it has none."""
    rows = np.asarray(filled.any(axis=1))
    if rows.all() or len(cells.numeric) < len(cells.names) or abs(rows.sum() - filled.any(axis=0).sum()) <= 1:
        return rows
    return rows | (lengths > 1)


def _refuse_uneven_rows(numbers: pd.Index, lengths: Ints, width: int) -> None:
    """Nothing tells which of a short row's cells is the missing one, except in the triangle of a matrix."""
    if not (lengths < width).any() or (len(lengths) > 1 and (np.diff(lengths) == 1).all()):
        return
    usual = min(int(np.median(lengths)), width) if 2 * (lengths >= width).sum() < len(lengths) else width
    row = int(np.argmax(np.minimum(lengths, width) != usual))
    raise InputError(
        f"Row {numbers[row]} has {lengths[row]:,} cells, but others have {usual:,}. Give each row a delimiter for "
        "every empty cell, and put quotes around a cell that holds the delimiter. If the cells were split at the "
        "wrong character, pass delimiter=CHARACTER."
    )


def _totals(cells: Columns, rows: Mask, names: list[Any]) -> Mask:
    """Rows labelled as totals, and a first or last row that is the sum of the others."""
    totals = np.zeros_like(rows)
    spellings = {spell(word) for word in TOTALS for spell in (str.title, str.upper, str.capitalize, str)}
    if 0 in cells.others and spellings.isdisjoint(names):
        totals = cells.others[0].isin(spellings).to_numpy() & rows
    if totals.any() or rows.sum() < 5:
        return totals
    sample = cells.block[:, :50]
    sums = sample.sum(axis=0, where=np.isfinite(sample))
    for row in np.flatnonzero(rows)[[-1, 0]]:
        telling = np.isfinite(sample[row]) & (sums != sample[row])
        equal = np.isclose(2 * sample[row, telling], sums[telling], rtol=2e-3, atol=0)
        totals[row] = equal.sum() >= max(2, 0.7 * telling.sum()) and not totals.any()
    return totals
