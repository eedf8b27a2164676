"""Choose the columns that are nodes, and give them as one numeric array."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError, spell
from undergraph.tables.bookkeeping import CATEGORIES, IDENTIFIERS, TEXT, TIME_INDEX
from undergraph.tables.clock import Order, find_order, order_rows
from undergraph.tables.columns import Columns, dense, find_columns, stacked
from undergraph.tables.files import load
from undergraph.tables.lazy import is_lazy, take_rows
from undergraph.tables.missing import MissingCodes
from undergraph.tables.nodes import Nodes, choose_nodes, covariate_matrix, declared_kinds
from undergraph.tables.pivot import pivot, value_column
from undergraph.tables.roles import combined, resolve, segment_codes, with_index
from undergraph.tables.subjects import find_subjects
from undergraph.tables.timeline import Timeline

_ROLES = {"segments": "labels of the segments", "covariates": "a covariate", "time": "the clock", "by": "the groups"}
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
    stamps: pd.Index | None = None
    """Where a clock gave the order: each row's time."""
    groups: pd.Index | None = None
    """Each row's label under the option `by`."""
    subjects: Ints | None = None
    """A code for the rows that describe one subject, where there are several and no recordings."""


def as_table(
    data: Any,
    *,
    keep: Any = None,
    drop: Any = None,
    segments: Any = None,
    covariates: Any = None,
    time: Any = None,
    missing: Any = None,
    kinds: Any = None,
    by: Any = None,
    nominal: bool = False,
) -> Table:
    """The measurements in an array, frame or file whose rows are samples, or in a list of such recordings.

    The rows come back grouped by recording and in order of the clock, and a table in long format is pivoted.

    Parameters
    ----------
    keep, drop
        A name, or a list of names: columns to use although they look like an index, and columns to leave out.
    segments, covariates, time, by
        Names of columns or of levels of the index, or arrays with an entry for each row. `time` may also be True if
        the rows are in order of time, and False if they are independent.
    missing
        Numbers or words that stand for an empty cell, or a mapping from a column's name to its own.
    kinds
        A mapping from a column's name to its kind or to its levels in order; or one of these for all columns.
    nominal
        Whether columns of labels are nodes. If not, they are set aside.
    """
    if isinstance(data, Table):
        if all(option is None for option in (keep, drop, segments, covariates, time, missing, kinds, by)):
            return data
        data = Columns(data.values, data.names)
    own = _read(data)
    kept = set(find_columns(own, "keep", keep))
    aside = dict.fromkeys(find_columns(own, "drop", drop), "dropped on request")
    in_time = bool(time) if isinstance(time, bool | np.bool_) else None
    columns, roles = with_index(own), {}
    for option, given in zip(_ROLES, (segments, covariates, time if in_time is None else None, by), strict=True):
        columns, roles[option] = resolve(columns, option, given)
        aside |= {position: _ROLES[option] for position in roles[option] if position < len(own.names)}
    if clashes := sorted(kept & aside.keys()):
        raise InputError(f"{spell(keep=own.names[clashes[0]])} names a column that is also {aside[clashes[0]]}.")

    kept |= declared_kinds(own, kinds).keys() - aside.keys()
    codes, recordings = MissingCodes(own, missing), own.recordings
    nodes = choose_nodes(own, aside, kept, kinds, codes, nominal=nominal)
    if roles["segments"]:
        labelled = segment_codes(columns, roles["segments"])
        recordings = labelled if recordings is None else combined(recordings, labelled)
    order = find_order(
        columns, roles["time"], in_time, recordings, nodes=kept | {*roles["segments"]}, not_clocks={*roles["by"]}
    )
    table, order = _long(nodes, columns, order, recordings) or _wide(nodes, order)
    _refuse_too_few(table)
    subjects = None
    if order.segments is None and order.in_time is None:
        reasons = (IDENTIFIERS, TEXT, CATEGORIES) if nominal else (IDENTIFIERS,)
        places = [at for reason in reasons for at, why in nodes.aside.items() if why == reason]
        identifiers = (own.column(at).iloc[order.rows] for at in places)
        subjects = find_subjects(identifiers, table.values)
    return replace(
        table,
        segments=order.segments,
        covariates=covariate_matrix(columns, roles["covariates"], codes)[order.rows] if roles["covariates"] else None,
        notices=own.notices + order.notices,
        in_time=order.in_time,
        subjects=subjects,
        ticks=order.ticks,
        stamps=order.stamps,
        groups=_labels(columns, roles["by"])[order.rows] if roles["by"] else None,
    )


def _without_clock(nodes: Nodes, line: Timeline) -> Nodes:
    used = dict.fromkeys(line.clock.positions, TIME_INDEX) | dict.fromkeys(line.labels, IDENTIFIERS)
    return replace(nodes, aside={at: why for at, why in used.items() if at < len(nodes.columns.names)} | nodes.aside)


def _set_aside(nodes: Nodes) -> dict[Hashable, str]:
    return {nodes.columns.names[position]: reason for position, reason in sorted(nodes.aside.items())}


def _wide(nodes: Nodes, order: Order) -> tuple[Table, Order]:
    if order.timeline is not None and order.stamps is not None:
        nodes = _without_clock(nodes, order.timeline)
    values, names = nodes.values()
    _refuse_infinity(values, names, nodes.columns)
    levels = {nodes.columns.names[at]: labels for at, labels in nodes.levels.items() if at not in nodes.aside}
    values = take_rows(values, order.rows)
    return Table(values, names, _set_aside(nodes), kinds=nodes.all_kinds(values), levels=levels), order


def _long(nodes: Nodes, columns: Columns, order: Order, recordings: Ints | None) -> tuple[Table, Order] | None:
    """The pivoted table, if there is a row for each time and sensor. Its order points to the rows that were stored."""
    if (line := order.timeline) is None or not line.labels:
        return None
    nodes = _without_clock(nodes, line)
    positions = nodes.positions().tolist()
    if (value := value_column(columns, line, positions, nodes.levels)) is None:
        return None
    nodes = replace(nodes, aside=dict.fromkeys(set(positions) - {value}, "describes the readings") | nodes.aside)
    readings, names = nodes.values()
    _refuse_infinity(readings, names, nodes.columns)
    wide = pivot(columns, line, recordings, dense(readings)[:, 0], names[0])
    again = order_rows(
        line.moments.iloc[wide.rows].to_frame(line.clock.name), time=[line.clock.name], segments=wide.segments
    )
    table = Table(wide.values[again.rows], wide.names, _set_aside(nodes))
    ticks = None if order.in_time is False else again.ticks
    return table, replace(again, rows=wide.rows[again.rows], ticks=ticks, in_time=order.in_time, notices=(wide.notice,))


def _labels(columns: Columns, positions: list[int]) -> pd.Index:
    cells = [columns.column(position).convert_dtypes(convert_string=False).array for position in positions]
    labels = pd.MultiIndex.from_arrays(cells, names=[columns.names[position] for position in positions])
    return labels if len(positions) > 1 else labels.get_level_values(0)


def _refuse_too_few(table: Table) -> None:
    if len(table.names) < 2 and table.set_aside:
        listed = "; ".join(f"{name!r} ({reason})" for name, reason in list(table.set_aside.items())[:8])
        raise InputError(
            f"A graph needs at least 2 columns of measurements, and the table has {len(table.names)}. Set aside: "
            f"{listed}. Give each variable a column of its own, or name a column that should be used with "
            f"{spell(keep=...)}. For a sequence of states, use {spell('fit_chain')}."
        )


def _read(data: Any) -> Columns:
    parts = list(data.values()) if isinstance(data, Mapping) else data if isinstance(data, list | tuple) else []
    if parts and all(
        isinstance(part, str | os.PathLike | Columns) or len(getattr(part, "shape", ())) == 2 for part in parts
    ):
        columns = stacked([load(part) for part in parts]) if len(parts) > 1 else load(parts[0])
    else:
        columns = load(data)
    if columns.n_rows == 0 or not columns.names:
        raise InputError(f"The table is empty: it has {columns.n_rows:,} rows and {len(columns.names):,} columns.")
    return columns


def _refuse_infinity(values: Any, names: tuple[Hashable, ...], columns: Columns) -> None:
    """A lazy array is left unread; whoever reads its blocks checks them."""
    if is_lazy(values) or (cell := _first_infinity(values)) is None:
        return
    row, column = cell
    raise InputError(
        f"Column {names[column]!r} holds infinity in {columns.row_name(row)}. "
        f"Correct or empty that cell, or pass {spell(drop=names[column])}."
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
