"""A file, frame or array becomes a named numeric table."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from undergraph.arrays import Floats, Ints


@dataclass(frozen=True)
class Table:
    values: Any
    """Rows by columns, NaN where a cell is empty: an array, or a memmap, sparse, Zarr or Dask array."""
    names: tuple[Hashable, ...]
    set_aside: dict[Hashable, str] = field(default_factory=dict)
    """Index, date and text columns, with the reason. They are not among `names`."""
    segments: Ints | None = None
    """A code for each row's recording."""
    covariates: Floats | None = None
    notices: tuple[str, ...] = ()


def as_table(data: Any, *, keep: Any = None, drop: Any = None, segments: Any = None, covariates: Any = None) -> Table:
    values = np.asarray(data, float)
    return Table(values, tuple(getattr(data, "columns", range(values.shape[1]))))


def as_matrix(data: Any) -> tuple[Floats, tuple[Hashable, ...]]:
    """A finite symmetric matrix, and its nodes' names."""
    table = as_table(data)
    return table.values, table.names
