"""Columns with a role other than being a node: the labels of separate recordings, and covariates."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError
from undergraph.tables.bookkeeping import IDENTIFIERS, TEXT, TIME_INDEX, changes, restarts_of
from undergraph.tables.columns import FILE_ROWS, Columns, as_columns, find_name
from undergraph.tables.conversion import convert
from undergraph.wording import list_names


def find_columns(columns: Columns, option: str, names: Any) -> list[int]:
    """The positions of one name, or of a list of names."""
    if names is None:
        return []
    single = not pd.api.types.is_list_like(names) or (isinstance(names, tuple) and names in columns.names)
    wanted = [names] if single else list(names)
    if not all(map(pd.api.types.is_hashable, wanted)):
        raise InputError(f"{option} must be a column's name, or a list of names.")
    position = {name: index for index, name in enumerate(columns.names)} if len(wanted) > 4 else {}
    found = (position[name] if name in position else find_name(columns.names, option, name) for name in wanted)
    return list(dict.fromkeys(found))


def resolve(columns: Columns, option: str, given: Any) -> tuple[Columns, list[int]]:
    """Where an option's columns are: in the table, when it gives names, or in a table of their own."""
    if (annotations := _row_annotations(columns, given)) is not None:
        given = annotations
    if not pd.api.types.is_list_like(given):
        return columns, find_columns(columns, option, given)
    if isinstance(given, pd.Series | pd.DataFrame):
        given = _aligned(given, option, columns.row_labels)
    if isinstance(given, np.ndarray) and given.dtype.kind in "OU" and given.ndim == 1:
        given = given.tolist()
    if isinstance(given, list | tuple | set | pd.Index) and all(map(pd.api.types.is_hashable, given)):
        known = len(set(given)) == len(given) and set(given) <= set(columns.names)
        if known or (len(given) != columns.n_rows and len(given) <= len(columns.names)):
            return columns, find_columns(columns, option, given)
    if not isinstance(given, dict) and np.ndim(given) == 1:
        given = pd.DataFrame({option: given if isinstance(given, pd.Series | pd.Categorical) else list(given)})
    own = as_columns(given)
    if own.n_rows != columns.n_rows:
        raise InputError(
            f"{option} has {own.n_rows:,} rows, but the data have {columns.n_rows:,}. "
            "Give a value for each row, or the name of a column."
        )
    return own, list(range(len(own.names)))


def _row_annotations(columns: Columns, given: Any) -> pd.DataFrame | None:
    """The levels of a frame's index, or the columns of AnnData's `obs`, if `given` names those and no columns."""
    wanted = [given] if isinstance(given, str) else given
    if columns.row_labels is None or not isinstance(wanted, list) or not wanted:
        return None
    known = columns.row_labels.names if columns.row_annotations is None else columns.row_annotations.columns
    if not all(isinstance(name, str) and name in known and name not in columns.names for name in wanted):
        return None
    if columns.row_annotations is not None:
        return columns.row_annotations[wanted]
    return pd.DataFrame({name: columns.row_labels.get_level_values(name) for name in wanted}, columns.row_labels)


def _aligned(given: Any, option: str, labels: pd.Index | None) -> Any:
    """Match a Series or frame by label, if its index holds the table's row labels in another order."""
    if labels is None or labels.name == FILE_ROWS or len(given) != len(labels) or given.index.equals(labels):
        return given
    if not (labels.is_unique and given.index.is_unique) or (rows := given.index.get_indexer(labels)).min() < 0:
        return given
    if labels.dtype.kind in "iu":  # Whole numbers may be labels, or only what is left of an earlier order.
        raise InputError(
            f"The index of {option} is the data's in another order, so its rows could be matched in two ways. "
            "Add .loc[data.index] to match them by label, or .to_numpy() to match them by position."
        )
    return given.iloc[rows]


def _codes(cells: pd.Series) -> Ints:
    """A label that is written only where it changes, as in a spreadsheet's merged cells, holds until the next."""
    codes = pd.Series(pd.factorize(cells)[0])
    return codes.where(codes >= 0).ffill().fillna(-1).to_numpy(np.int64)


def segment_codes(source: Columns, positions: list[int]) -> Ints:
    """One code for each combination of labels, in order of first appearance."""
    codes = np.zeros(source.n_rows, np.int64)
    for position in positions:
        codes = pd.factorize(codes * (source.n_rows + 1) + _codes(source.column(position)) + 1)[0]
    return codes.astype(np.int64)


def detect_segments(columns: Columns, set_aside: dict[int, str]) -> tuple[Ints | None, tuple[str, ...]]:
    """Separate recordings, where labels change exactly when a time index starts again."""
    for clock in (position for position, reason in set_aside.items() if reason == TIME_INDEX):
        restarts = restarts_of(columns.column(clock).to_numpy())
        if restarts is None:
            continue
        covered = np.zeros_like(restarts)
        labels: list[Hashable] = []
        for position in (position for position, reason in set_aside.items() if reason in (IDENTIFIERS, TEXT)):
            changed = changes(_codes(columns.column(position)))
            if (changed & ~covered).any() and not (changed & ~restarts).any():
                covered |= changed
                labels.append(columns.names[position])
        if (covered == restarts).all():
            notice = (
                f"The rows are taken as {restarts.sum() + 1:,} separate recordings, because "
                f"{columns.names[clock]!r} starts again at each change of {list_names(labels)}."
            )
            return np.concatenate([[0], np.cumsum(restarts)]), (notice,)
    return None, ()


def covariate_matrix(source: Columns, positions: list[int]) -> Floats:
    """A column for each numeric covariate, and an indicator for each level but the first of a categorical one."""
    parts = []
    for position in positions:
        cells, name = source.column(position), source.names[position]
        values = convert(source, position) if position in source.others else cells.to_numpy(float)
        if isinstance(values, str) and cells.dtype.kind == "M":
            values = convert(source, position, kept=True)
        if isinstance(values, str) or isinstance(cells.dtype, pd.CategoricalDtype):
            codes, levels = pd.factorize(cells, use_na_sentinel=False)
            if 2 * len(levels) > source.n_rows:
                raise InputError(
                    f"The covariate {name!r} has {len(levels):,} different labels in {source.n_rows:,} rows, so "
                    "adjusting for it would leave too little. Use broader groups, or leave it out."
                )
            parts.append(codes[:, None] == np.arange(1, len(levels)))
        elif not np.isfinite(values).all():
            row = source.row_name(int(np.argmin(np.isfinite(values))))
            raise InputError(f"The covariate {name!r} has no finite value in {row}. Fill that cell, or remove the row.")
        else:
            parts.append(values[:, None])
    return np.hstack(parts, dtype=float)
