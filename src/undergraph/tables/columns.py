"""Any container of columns, split into one numeric block and the columns that are not yet numbers."""

import sys
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from undergraph.arrays import Ints
from undergraph.errors import InputError, spell
from undergraph.tables.cells import fold
from undergraph.tables.lazy import is_lazy, take_columns
from undergraph.wording import list_names

_FEW = 20
FILE_ROWS = "row of the file"
"""The name of row labels that are only places in a file."""


@dataclass(frozen=True)
class Columns:
    block: Any
    """The numeric columns, in order, as an array of any supported kind."""
    names: tuple[Hashable, ...]
    """Of all columns."""
    others: dict[int, pd.Series] = field(default_factory=dict)
    """Text, date and categorical columns, by position among `names`."""
    row_labels: pd.Index | None = None
    decimal: str | None = None
    """The decimal mark of text cells, where it is known."""
    notices: tuple[str, ...] = ()
    row_annotations: pd.DataFrame | None = None
    """What is known of the rows but is no column: AnnData's `obs`."""
    recordings: Ints | None = None
    """Where several tables were stacked, the one that each row came from."""

    @property
    def n_rows(self) -> int:
        return int(self.block.shape[0])

    @cached_property
    def numeric(self) -> Ints:
        """The position among `names` of each column of the block."""
        return np.delete(np.arange(len(self.names)), list(self.others))

    @property
    def index_labels(self) -> list[Hashable] | None:
        """The names that a frame's index gives to the rows, unless it only counts them."""
        labels = self.row_labels
        return None if labels is None or isinstance(labels, pd.RangeIndex) or labels.name == FILE_ROWS else list(labels)

    def column(self, position: int) -> pd.Series:
        if position in self.others:
            return self.others[position]
        return pd.Series(self.numbers(int(np.searchsorted(self.numeric, position))))

    def numbers(self, index: int) -> Any:
        """One column of the block, in memory."""
        return dense(self.block[:, index : index + 1])[:, 0]

    def row_name(self, row: int) -> str:
        label = row if self.row_labels is None else self.row_labels[row : row + 1].tolist()[0]
        within = "" if self.recordings is None else f" of recording {self.recordings[row] + 1}"
        return (f"row {label!r}" if isinstance(label, str) else f"row {label}") + within

    def frame(self) -> pd.DataFrame:
        """In memory, with the columns numbered by position."""
        numbers = pd.DataFrame(dense(self.block), self.row_labels, self.numeric)
        others = [cells.set_axis(numbers.index).rename(position) for position, cells in self.others.items()]
        return pd.concat([numbers, *others], axis=1).sort_index(axis=1) if others else numbers


def find_name(names: Sequence[Hashable], option: str, name: Any, noun: str = "column") -> int:
    """The position of the column that an option names: exactly, or failing that as text in any letter case."""
    if name in names:
        return names.index(name)
    texts = [fold(str(known)) for known in names]
    if fold(str(name)) in texts:
        return texts.index(fold(str(name)))
    raise InputError(f"{spell(**{option: name})} names no {noun}. The {noun}s are {list_names(names)}.")


def find_columns(columns: Columns, option: str, names: Any) -> list[int]:
    """The positions of one name, or of a list of names."""
    if names is None:
        return []
    single = not pd.api.types.is_list_like(names) or (isinstance(names, tuple) and names in columns.names)
    wanted = [names] if single else list(names)
    if not all(map(pd.api.types.is_hashable, wanted)):
        raise InputError(f"{spell(option)} must be a column's name, or a list of names.")
    position = {name: index for index, name in enumerate(columns.names)} if len(wanted) > 4 else {}
    found = (position[name] if name in position else find_name(columns.names, option, name) for name in wanted)
    return list(dict.fromkeys(found))


def without(columns: Columns, positions: list[int]) -> tuple[Any, tuple[Hashable, ...]]:
    """The numeric block and its names, less some columns."""
    if not positions:
        return columns.block, columns.names
    indices = np.flatnonzero(~np.isin(columns.numeric, positions))
    names = tuple(map(columns.names.__getitem__, columns.numeric[indices].tolist()))
    return (columns.block if len(indices) == len(columns.numeric) else take_columns(columns.block, indices)), names


def some_cells(cells: pd.Series, count: int) -> Any:
    """The distinct values among about that many cells, spread over a column; empty ones aside."""
    sample = np.asarray(cells.array[:: len(cells) // count + 1], object)
    sample = sample[pd.notna(sample)]
    if len(sample) == 0 and cells.count():
        return some_cells(cells.dropna(), count)
    return pd.unique(sample) if all(isinstance(cell, Hashable) for cell in sample[:_FEW]) else sample


def holds_objects(cells: pd.Series) -> bool:
    """Whether the cells are lists or the like, which are neither numbers nor labels."""
    return not all(isinstance(cell, Hashable) for cell in some_cells(cells, _FEW))


def dense(block: Any) -> Any:
    return block.toarray() if sp.issparse(block) else np.asarray(block)


def _is_a(data: Any, module: str, *classes: str) -> bool:
    """`isinstance` for a library that need not be installed, and is not imported for the question."""
    return module in sys.modules and isinstance(data, tuple(getattr(sys.modules[module], name) for name in classes))


def as_columns(data: Any) -> Columns:
    if isinstance(data, Columns):
        return data
    if isinstance(data, pd.DataFrame):
        return _from_frame(data)
    if _is_a(data, "anndata", "AnnData", "Raw"):
        if data.X is None:
            raise InputError("The AnnData object has no matrix X. Set X to the layer that should be fitted.")
        matrix = data.X.to_memory() if hasattr(data.X, "to_memory") else data.X
        rows = {"row_labels": data.obs_names, "row_annotations": getattr(data, "obs", None)}
        return named(_from_array(matrix).block, data.var_names.tolist(), **rows)
    if _is_a(data, "polars", "DataFrame", "LazyFrame"):
        return _from_polars(data.lazy().collect())
    if _is_a(data, "pyarrow", "Table", "RecordBatch"):
        return _from_frame(data.to_pandas())
    if _is_a(data, "dask.dataframe", "DataFrame"):
        return _from_frame(data.compute())
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, list | tuple):
        return _from_rows(data)
    return _from_array(data)


def named(block: Any, names: list[Hashable], *, notices: tuple[str, ...] = (), **members: Any) -> Columns:
    """Columns whose repeated names are told apart by a number."""
    taken = set(names)
    if len(taken) < len(names):
        seen: Counter[Hashable] = Counter()
        renamed = []
        for position, name in enumerate(names):
            seen[name] += 1
            if seen[name] > 1:
                while (fresh := f"{name} ({seen[name]})") in taken:
                    seen[name] += 1
                names[position] = fresh
                renamed.append(fresh)
        notices += (f"Columns that repeat an earlier name were renamed: {list_names(renamed)}.",)
    return Columns(block, tuple(names), notices=notices, **members)


def stacked(recordings: Sequence[Columns]) -> Columns:
    """One table below another, their columns matched by name."""
    first, frames = recordings[0], []
    position = {name: at for at, name in enumerate(first.names)}
    for number, columns in enumerate(recordings, 1):
        if odd := sorted(position.keys() ^ set(columns.names), key=str):
            raise InputError(
                f"Recordings 1 and {number} must have the same columns, but only one has {list_names(odd)}."
            )
        frames.append(columns.frame().set_axis([position[name] for name in columns.names], axis=1))
    return replace(
        _from_frame(pd.concat([frame for frame in frames if len(frame)] or frames)),
        names=first.names,
        decimal=first.decimal,
        notices=tuple(dict.fromkeys(notice for columns in recordings for notice in columns.notices)),
        recordings=np.arange(len(frames)).repeat([len(frame) for frame in frames]),
    )


def _from_array(data: Any) -> Columns:
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _from_frame(pd.DataFrame(data))
    if not sp.issparse(data) and not is_lazy(data) and not np.ma.isMaskedArray(data):
        data = np.asarray(data)
    if len(data.shape) == 3:
        n_recordings, n_rows, width = data.shape
        rows = (data if hasattr(data, "reshape") else np.asarray(data)).reshape((n_recordings * n_rows, width))
        return replace(_from_array(rows), recordings=np.arange(n_recordings).repeat(n_rows))
    if len(data.shape) != 2:
        found = f"has the shape {tuple(data.shape)}" if data.shape else "is a single object"
        raise InputError(
            f"The data must be a table, with a row for each sample and a column for each variable; this {found}."
        )
    kind = data.dtype.kind
    if kind == "c":
        raise InputError("Complex data not supported. Pass the real parts, or the magnitudes.")
    if kind not in "fiub":
        return _from_frame(pd.DataFrame(data if kind != "S" else data.astype(str)).infer_objects())
    if is_lazy(data):
        if np.isnan(data.shape).any():
            data = data.compute_chunk_sizes()
    else:
        data = data if data.dtype in (np.float32, np.float64) else data.astype(float)
        if sp.issparse(data):
            data = sp.csc_array(data)
        elif np.ma.isMaskedArray(data):
            data = np.asarray(data.filled(np.nan))
    return Columns(data, tuple(range(data.shape[1])))


def _from_rows(rows: Sequence[Any]) -> Columns:
    if rows and all(isinstance(row, Mapping) for row in rows):
        return _from_frame(pd.DataFrame(rows))
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for index, length in enumerate(lengths):
        if length != lengths[0]:
            raise InputError(
                f"Row {index} has {length} cells, but row 0 has {lengths[0]}. Write None for a cell that is missing."
            )
    return _from_array(rows)


def _from_mapping(columns: Mapping[Hashable, Any]) -> Columns:
    try:
        return _from_frame(pd.DataFrame(dict(columns)))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"A dictionary must map each name to a column, all of one length ({error}).") from None


def _from_polars(frame: Any) -> Columns:
    if frame.width and all(dtype.is_float() or dtype.is_integer() for dtype in set(frame.dtypes)):
        return named(_from_array(frame.to_numpy()).block, frame.columns)
    return _from_frame(pd.DataFrame({column.name: _polars_cells(column) for column in frame}))


def _polars_cells(column: Any) -> Any:
    if _is_a(column.dtype, "polars", "Enum"):
        return pd.Categorical(column.to_numpy(), column.dtype.categories.to_list(), ordered=True)
    return column.to_numpy()


def _from_frame(frame: pd.DataFrame) -> Columns:
    dtypes = frame.dtypes.tolist()
    distinct = set(dtypes)
    if any(dtype.kind == "c" for dtype in distinct):
        raise InputError("Complex data not supported. Pass the real parts, or the magnitudes.")
    numeric = {dtype for dtype in distinct if dtype.kind in "fiub"}
    others: dict[int, pd.Series] = {}
    block = frame
    if numeric != distinct:
        positions = [position for position, dtype in enumerate(dtypes) if dtype not in numeric]
        others = {position: frame.iloc[:, position] for position in positions}
        block = take_columns(frame.iloc, np.delete(np.arange(len(dtypes)), positions))
    floats = {np.dtype(getattr(dtype, "numpy_dtype", dtype.type)) for dtype in numeric if dtype.kind == "f"}
    precision = np.float32 if floats == {np.dtype(np.float32)} and _fit_float32(block, numeric) else np.float64
    if numeric and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in numeric):
        values = sp.csc_array(block.sparse.to_coo(), dtype=precision)
    elif all(isinstance(dtype, np.dtype) for dtype in numeric):
        values = block.to_numpy(precision)
    else:
        values = block.to_numpy(precision, na_value=np.nan)
    return named(values, frame.columns.tolist(), others=others, row_labels=frame.index, recordings=_keys(frame.index))


def _keys(index: pd.Index) -> Ints | None:
    """The frames that `pd.concat` stacked under keys, where each had its rows numbered."""
    if index.nlevels != 2 or index.names[1] is not None:
        return None
    keys = pd.Series(pd.factorize(index.get_level_values(0))[0])
    return keys.to_numpy() if np.array_equal(keys.groupby(keys).cumcount(), index.get_level_values(1)) else None


def _fit_float32(block: pd.DataFrame, dtypes: set[Any]) -> bool:
    """Whether float32 holds the frame's whole numbers exactly."""
    whole = [dtype for dtype in dtypes if dtype.kind in "iu"]
    return not whole or not (block.select_dtypes(whole).abs() > 2**24).any(axis=None)
