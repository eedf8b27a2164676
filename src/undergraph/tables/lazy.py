"""Arrays that stay on disk, or on a cluster, until a block of them is asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Ints, Mask

Blanks = Sequence[tuple[float, Mask]]
"""Numbers that stand for an empty cell, each with the columns in which it does."""


class LazyView:
    """Some rows and columns of a stored array, or of its transpose. Indexing it reads just that block."""

    ndim = 2

    def __init__(
        self,
        stored: Any,
        columns: Ints | None = None,
        *,
        rows: Ints | None = None,
        blanks: Blanks = (),
        transposed: bool = False,
    ) -> None:
        n_rows, n_columns = stored.shape[::-1] if transposed else stored.shape
        self._stored, self._rows, self._blanks, self._transposed = stored, rows, blanks, transposed
        self._columns = np.arange(n_columns) if columns is None else columns
        self.shape = (n_rows if rows is None else len(rows), len(self._columns))
        self.dtype = np.promote_types(stored.dtype, np.float32) if blanks else stored.dtype

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        rows = rows if self._rows is None else self._rows[rows]
        wanted, inverse = np.unique(self._columns[columns], return_inverse=True)
        span = rows if isinstance(rows, slice) else slice(None)
        stored = self._stored
        block = np.asarray(stored[_compact(wanted), span]).T if self._transposed else stored[span, _compact(wanted)]
        block = np.asarray(block)[slice(None) if span is rows else rows][..., inverse]
        return blanked(block, [(number, where[columns]) for number, where in self._blanks])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self[:, :], dtype)


def blanked(block: Any, blanks: Blanks) -> Any:
    """The block with NaN for those numbers. A lazy array stays unread, and the caller's array unchanged."""
    if not blanks:
        return block
    if is_lazy(block):
        return LazyView(block, blanks=blanks)
    if sp.issparse(block) and any(number == 0 for number, _ in blanks):
        block = block.toarray()
    block = block.astype(np.promote_types(block.dtype, np.float32))
    cells = block.data if sp.issparse(block) else block
    for number, where in blanks:
        with np.errstate(over="ignore"):
            cells[(cells == number) & (where.repeat(np.diff(block.indptr)) if sp.issparse(block) else where)] = np.nan
    return block


def take_rows(block: Any, rows: Ints) -> Any:
    """The rows in another order, without reading a lazy array."""
    if len(rows) == block.shape[0] and (np.diff(rows) == 1).all():
        return block
    return LazyView(block, rows=rows) if is_lazy(block) else block[rows]


def is_lazy(data: Any) -> bool:
    """Whether this is a memmap, or a Zarr, HDF5 or Dask array."""
    if isinstance(data, np.ndarray):
        return isinstance(data, np.memmap)
    return isinstance(data, LazyView) or type(data).__module__.partition(".")[0] in ("zarr", "h5py", "dask")


def _is_stored(data: Any) -> bool:
    """Whether indexing reads the data at once. Dask's indexing is itself lazy."""
    return is_lazy(data) and not hasattr(data, "dask")


def _compact(indices: Ints) -> slice | Ints:
    """Rising indices as a slice, where they have no gap: a slice makes a view and not a copy."""
    if len(indices) and indices[-1] - indices[0] == len(indices) - 1:
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices


def take_columns(block: Any, indices: Ints) -> Any:
    """The columns at rising indices, without reading a lazy array."""
    key = _compact(indices)
    if _is_stored(block) and not (isinstance(block, np.memmap) and isinstance(key, slice)):
        return LazyView(block, indices)
    return block[:, key]


def transposed(block: Any) -> Any:
    if sp.issparse(block):
        return sp.csc_array(block.T)
    return block.T if hasattr(block, "T") else LazyView(block, transposed=True)
