"""Match the user's coordinates and group labels to the nodes."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError, spell
from undergraph.present.names import one_line
from undergraph.present.nodes import node_table
from undergraph.record import Record

_LONGITUDE = ("lon", "long", "lng", "longitude")
_LATITUDE = ("lat", "latitude")
_GROUP = ("group", "groups", "label", "class", "category", "cluster", "colour", "color")


@dataclass(frozen=True)
class Annotations:
    positions: Floats | None = None
    """Shape (nodes, 2), NaN where a node has none."""
    geographic: bool = False
    """Whether `positions` are degrees of longitude and latitude."""
    groups: list[str | None] | None = None


def annotate(nodes: Sequence[Hashable], positions: Any = None, groups: Any = None) -> Annotations:
    coordinates, geographic = (None, False) if positions is None else _positions(nodes, positions)
    return Annotations(coordinates, geographic, None if groups is None else _groups(nodes, groups))


def _positions(nodes: Sequence[Hashable], given: Any) -> tuple[Floats, bool]:
    table, rows = _by_node("positions", nodes, given)
    columns = [_column_named(table, _LONGITUDE), _column_named(table, _LATITUDE)]
    geographic = None not in columns
    if not geographic:
        columns = [_column_named(table, ("x",)), _column_named(table, ("y",))]
    if None in columns:
        columns = [column for column in table if _numbers(table[column]).notna().any()][:2]
    if len(columns) < 2:
        raise InputError(f"{spell('positions')} needs two numbers for each node. Name them x and y, or lon and lat.")
    coordinates = np.column_stack([_numbers(table[column]).to_numpy(float, na_value=np.nan) for column in columns])
    coordinates = coordinates[rows]
    coordinates[(rows < 0) | ~np.isfinite(coordinates).all(axis=1)] = np.nan
    if np.isnan(coordinates).all():
        raise InputError(f"The columns {columns[0]!r} and {columns[1]!r} of positions hold no numbers for any node.")
    return coordinates, geographic and bool(np.nanmax(np.abs(coordinates[:, 1])) <= 90)


def _groups(nodes: Sequence[Hashable], given: Any) -> list[str | None]:
    table, rows = _by_node("groups", nodes, given)
    if table.columns.empty:
        raise InputError(f"{spell('groups')} needs a column of labels beside the nodes' names.")
    column = _column_named(table, _GROUP)
    if column is None:
        worded = [name for name in table if _numbers(table[name]).isna().all() and table[name].notna().any()]
        repeating = [name for name in worded if table[name].duplicated().any()]
        column = (repeating or worded or list(table))[0]
    labels = [
        None if blank or label == "" else str(label)
        for label, blank in zip(table[column], table[column].isna(), strict=True)
    ]
    return [labels[row] if row >= 0 else None for row in rows]


def _numbers(column: pd.Series) -> pd.Series:
    if not pd.api.types.is_numeric_dtype(column):
        column = column.astype(str).str.replace(",", ".")
    return pd.to_numeric(column, errors="coerce")


def _column_named(table: pd.DataFrame, names: Sequence[str]) -> Hashable:
    return next((column for column in table if str(column).strip().lower() in names), None)


def _by_node(option: str, nodes: Sequence[Hashable], given: Any) -> tuple[pd.DataFrame, Ints]:
    """What was given as a table without its column of names, and each node's row in it, or -1."""
    if isinstance(given, str | os.PathLike):
        from undergraph.tables.lists import read_nodes

        given = read_nodes(os.fspath(given))
    if isinstance(given, pd.Series):
        given = given.to_frame() if option == "groups" else given.to_dict()
    if isinstance(given, Mapping):
        given = pd.DataFrame(list(given.values()), index=pd.Index(list(given), tupleize_cols=False))
    if not isinstance(given, pd.DataFrame):
        if not hasattr(given, "__len__") or len(given) != len(nodes):
            raise InputError(
                f"{spell(option)} must be a mapping or table by name, or a list of all {len(nodes):,} nodes in order."
            )
        return pd.DataFrame(list(given)), np.arange(len(nodes))

    def rows_by(keys: Any) -> Ints:
        row_of = {str(key).strip(): row for row, key in enumerate(keys.tolist())}
        return np.array([row_of.get(text, -1) for text in texts], np.int64)

    def is_value(column: Hashable) -> bool:
        return str(column).strip().lower() in ("x", "y", *_LONGITUDE, *_LATITUDE, "group")

    texts = [str(name).strip() for name in nodes]
    given = given.loc[:, ~given.columns.duplicated()]
    by_index = given, rows_by(given.index)
    # Row numbers, or a column of whole numbers, can match numbered nodes by accident.
    numbered = isinstance(given.index, pd.RangeIndex) and given.shape[1] > (2 if option == "positions" else 1)
    by_column = [(given.drop(columns=[column]), rows_by(given[column])) for column in given if not is_value(column)]
    choices = [*by_column, by_index] if numbered else [by_index, *by_column]
    table, rows = max(choices, key=lambda choice: (choice[1] >= 0).sum())
    if (rows < 0).all():
        known = ", ".join(one_line(name, 40) for name in nodes[:5]) + (", ..." if len(nodes) > 5 else "")
        raise InputError(
            f"{spell(option)} names none of the nodes. It needs a column, index or keys with their names: {known}"
        )
    return table, rows


def given_attributes(annotations: Annotations) -> pd.DataFrame:
    """Columns x, y and group, for those that were given."""
    columns: dict[str, Any] = (
        {} if annotations.positions is None else dict(zip("xy", annotations.positions.T, strict=True))
    )
    return pd.DataFrame(columns | ({} if annotations.groups is None else {"group": annotations.groups}))


def node_attributes(result: Record, annotations: Annotations, *, with_communities: bool = True) -> pd.DataFrame:
    """All that an export says of each node, by position."""
    table = (
        node_table(result, with_communities=with_communities).reset_index(drop=True).join(given_attributes(annotations))
    )
    return table.assign(self_loop=list(map(result.self_loops.get, result.nodes))) if result.self_loops else table


def filled_cells(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Each row in Python's own types, without its empty cells."""
    return [{key: cell for key, cell in row.items() if pd.notna(cell)} for row in table.to_dict("records")]
