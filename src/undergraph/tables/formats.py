"""Formats that state their own layout. Each reader gives an array, a frame, an AnnData object or columns."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from undergraph.errors import InputError
from undergraph.tables.columns import Columns, named
from undergraph.tables.text import read_blocks

_IN_MEMORY_BYTES = 1 << 28
"""A stored array up to this size is loaded; a larger one is read in blocks, as it is needed."""


def find_reader(file: Path) -> Callable[[Path], Any] | None:
    """None for a file that may be text or a spreadsheet."""
    if not file.is_dir():
        return _READERS.get(file.suffix.lower())
    for pattern, reader in _FOLDERS.items():
        if any(file.glob(pattern)):
            return reader
    raise InputError(f"{file} is a folder, but no Zarr store, Parquet data set or 10x matrix. Name the table's file.")


def _npy(file: Path) -> Any:
    with file.open("rb") as stream:
        np.lib.format.read_magic(stream)
    array = np.load(file, mmap_mode="r")
    return array if array.nbytes > _IN_MEMORY_BYTES else np.array(array)


def _npz(file: Path) -> Any:
    with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        return sp.load_npz(file) if "format" in archive.files else archive[_only(archive.files, file)]


def _zarr(file: Path) -> Any:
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


def _labelled(file: Path) -> pd.DataFrame:
    """SPSS or Stata. Their missing codes are empty cells, and a variable whose values all have labels is a category."""
    import pyreadstat

    frame, about = (pyreadstat.read_dta if file.suffix.lower() == ".dta" else pyreadstat.read_sav)(str(file))
    for name, labels in about.variable_value_labels.items():
        measure, codes = about.variable_measure[name], sorted(frame[name].dropna().unique())
        if measure != "scale" and labels.keys() >= set(codes):
            levels = dict.fromkeys(labels[code] for code in codes)
            frame[name] = pd.Categorical(frame[name].map(labels), list(levels), ordered=measure == "ordinal")
    return frame


def matrix_market(text: bytes) -> Any:
    from scipy.io import mmread

    return mmread(io.BytesIO(text))


def ten_x(folder: Path) -> Columns:
    """Cell Ranger's counts, with a row for each cell and a column for each gene, named by its symbol."""

    def content(*patterns: str) -> bytes:
        files = [file for pattern in patterns for file in folder.glob(f"*{pattern}*")]
        if len(files) != 1:
            raise InputError(f"A 10x folder has one {patterns[0]} file, and {folder} has {len(files)}.")
        return b"".join(read_blocks(files[0]))

    counts = sp.csc_array(matrix_market(content("matrix.mtx")).T, dtype=np.float32)
    genes = [line.split("\t")[:2][-1] for line in content("features.tsv", "genes.tsv").decode().splitlines() if line]
    if len(genes) != counts.shape[1]:
        raise InputError(f"{folder} names {len(genes):,} genes, but its matrix has {counts.shape[1]:,}.")
    return named(counts, list(genes))


def alignment(text: bytes) -> pd.DataFrame:
    """Aligned FASTA: a row for each sequence, and a nominal column for each position, from 1. A gap is a level."""
    records = [record.partition(b"\n") for record in text.lstrip()[1:].split(b"\n>")]
    names = [name.decode().strip() for name, _, _ in records]
    sequences = [b"".join(letters.split()).upper().replace(b".", b"-") for _, _, letters in records]
    for name, sequence in zip(names, sequences, strict=True):
        if len(sequence) != len(sequences[0]):
            raise InputError(
                f"The sequence {name!r} has {len(sequence):,} positions, but {names[0]!r} has {len(sequences[0]):,}. "
                "Align the sequences first."
            )
    letters = np.frombuffer(b"".join(sequences), "S1").reshape(len(names), -1).astype(str)
    return pd.DataFrame({str(at): pd.Categorical(column) for at, column in enumerate(letters.T, 1)}, names)


_READERS: dict[str, Callable[[Path], Any]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".h5ad": _h5ad,
    **dict.fromkeys((".parquet", ".pq"), pd.read_parquet),
    **dict.fromkeys((".feather", ".arrow"), pd.read_feather),
    **dict.fromkeys((".sav", ".zsav", ".dta"), _labelled),
}
_FOLDERS: dict[str, Callable[[Path], Any]] = {
    **dict.fromkeys(("zarr.json", ".zarray", ".zgroup"), _zarr),
    "*matrix.mtx*": ten_x,
    **dict.fromkeys(("*.parquet", "*=*/**/*.parquet"), pd.read_parquet),
}
