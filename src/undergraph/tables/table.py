"""Choose the columns that are nodes, and give them as one numeric array."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError
from undergraph.tables.bookkeeping import find_bookkeeping
from undergraph.tables.columns import Columns, as_columns, dense
from undergraph.tables.conversion import convert
from undergraph.tables.lazy import is_lazy, take_columns
from undergraph.tables.roles import covariate_matrix, detect_segments, find_columns, resolve, segment_codes

_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Table:
    values: Any
    """Rows by columns, NaN where a cell is empty. It may be the caller's own array, so never write to it.

    In memory it is float32 or float64, dense or CSC, and free of infinities. A memmap, or a Zarr, HDF5 or Dask array,
    has not been read: it may be of any real type, and ``np.asarray(values[rows, columns])`` reads a block.
    """
    names: tuple[Hashable, ...]
    set_aside: dict[Hashable, str] = field(default_factory=dict)
    """Index, date and text columns, with the reason. They are not among `names`."""
    segments: Ints | None = None
    """A code for each row's recording."""
    covariates: Floats | None = None
    notices: tuple[str, ...] = ()
    in_time: bool | None = None
    """True if the rows are in order of time within each recording, False if independent, None if unknown."""
    ticks: Ints | None = None
    """Where a clock gave the order: each row's tick on a regular grid, so that a jump of more than 1 is a gap."""
    kinds: tuple[str, ...] | None = None
    """Each column's kind: continuous, count, ordinal or nominal. None where all are continuous."""
    levels: dict[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)
    """The labels of each nominal or worded column, whose `values` are positions among them."""


def as_table(data: Any, *, keep: Any = None, drop: Any = None, segments: Any = None, covariates: Any = None) -> Table:
    """The measurements in an array, frame or file whose rows are samples.

    Parameters
    ----------
    keep, drop
        A name, or a list of names: columns to use although they look like an index, and columns to leave out.
    segments, covariates
        Names of columns, or arrays with an entry for each row.
    """
    if isinstance(data, Table) and all(option is None for option in (keep, drop, segments, covariates)):
        return data
    columns = as_columns(data)
    if columns.n_rows == 0 or not columns.names:
        raise InputError(f"The table is empty: it has {columns.n_rows:,} rows and {len(columns.names):,} columns.")
    kept = set(find_columns(columns, "keep", keep))
    aside = dict.fromkeys(find_columns(columns, "drop", drop), "dropped on request")
    roles: dict[str, Any] = {}
    for option, given, build, reason in (
        ("segments", segments, segment_codes, "labels of the segments"),
        ("covariates", covariates, covariate_matrix, "a covariate"),
    ):
        source, positions = resolve(columns, option, given)
        if positions:
            roles[option] = build(source, positions)
            aside |= dict.fromkeys(positions if source is columns else (), reason)
    for position in kept & aside.keys():
        raise InputError(f"keep={columns.names[position]!r} names a column that is also {aside[position]}.")

    columns, labels = with_numbers(columns, kept=kept, skipped=set(aside))
    indices = {int(columns.numeric[index]): reason for index, reason in find_bookkeeping(columns).items()}
    aside = dict(sorted(({at: why for at, why in indices.items() if at not in kept} | labels | aside).items()))
    notices = columns.notices
    if segments is None:
        roles["segments"], said = detect_segments(columns, aside)
        notices += said

    values, names = without(columns, list(aside))
    set_aside = {columns.names[position]: reason for position, reason in aside.items()}
    if len(names) < 2 and set_aside:
        listed = "; ".join(f"{name!r} ({reason})" for name, reason in list(set_aside.items())[:8])
        raise InputError(
            f"A graph needs at least 2 columns of measurements, and the table has {len(names)}. Set aside: {listed}. "
            "Give each variable a column of its own (pivot a long table), or name a column that should be used with "
            "keep=NAME. Answers on a scale must be numbers or ordered categories. "
            "For a sequence of states, use fit_chain."
        )
    refuse_infinity(values, names, columns)
    return Table(values, names, set_aside, roles.get("segments"), roles.get("covariates"), notices)


def with_numbers(columns: Columns, *, kept: set[int], skipped: set[int]) -> tuple[Columns, dict[int, str]]:
    """Move the other columns that hold numbers into the block, and say what the rest hold."""
    results = {at: convert(columns, at, kept=at in kept) for at in columns.others if at not in skipped}
    reasons = {position: result for position, result in results.items() if isinstance(result, str)}
    numbers = {position: result for position, result in results.items() if position not in reasons}
    if not numbers:
        return columns, reasons
    others = {position: cells for position, cells in columns.others.items() if position not in numbers}
    merged = replace(columns, others=others)
    block = np.empty((columns.n_rows, len(merged.numeric)), order="F")
    block[:, np.searchsorted(merged.numeric, columns.numeric)] = dense(columns.block)
    block.T[np.searchsorted(merged.numeric, list(numbers))] = list(numbers.values())
    return replace(merged, block=block), reasons


def without(columns: Columns, positions: list[int]) -> tuple[Any, tuple[Hashable, ...]]:
    """The numeric block and its names, less some columns."""
    if not positions:
        return columns.block, columns.names
    indices = np.flatnonzero(~np.isin(columns.numeric, positions))
    names = tuple(map(columns.names.__getitem__, columns.numeric[indices].tolist()))
    return (columns.block if len(indices) == len(columns.numeric) else take_columns(columns.block, indices)), names


def refuse_infinity(values: Any, names: tuple[Hashable, ...], columns: Columns) -> None:
    """A lazy array is left unread; whoever reads its blocks checks them."""
    if is_lazy(values) or (cell := _first_infinity(values)) is None:
        return
    row, column = cell
    raise InputError(
        f"Column {names[column]!r} holds infinity in {columns.row_name(row)}. "
        f"Correct or empty that cell, or pass drop={names[column]!r}."
    )


def _first_infinity(values: Any) -> tuple[int, int] | None:
    if sp.issparse(values):
        for entry in np.flatnonzero(np.isinf(values.data)):
            return int(values.indices[entry]), int(np.searchsorted(values.indptr, entry, side="right")) - 1
        return None
    by_columns = values.strides[0] < values.strides[1]
    lines = values.T if by_columns else values
    step = _CELLS_AT_ONCE // max(lines.shape[1], 1) + 1
    for start in range(0, len(lines), step):
        if (infinite := np.isinf(lines[start : start + step])).any():
            line, offset = divmod(int(infinite.argmax()), lines.shape[1])
            return (offset, start + line) if by_columns else (start + line, offset)
    return None
