"""Where the options that give columns a role find them: in the table, in its index, or in an array of their own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from undergraph.arrays import Ints
from undergraph.errors import InputError, spell
from undergraph.tables.columns import FILE_ROWS, Columns, as_columns, find_columns


def with_index(columns: Columns) -> Columns:
    """The levels of a frame's index as further columns, after the table's own."""
    labels = columns.row_labels
    if labels is None or labels.name == FILE_ROWS or (isinstance(labels, pd.RangeIndex) and labels.name is None):
        return columns
    names = ["the index" if name is None else name for name in labels.names]
    levels = pd.DataFrame({level: labels.get_level_values(level) for level in range(labels.nlevels)})
    return _appended(columns, levels.set_axis(names, axis=1))


def _appended(columns: Columns, frame: pd.DataFrame) -> Columns:
    added = {len(columns.names) + at: frame.iloc[:, at] for at in range(frame.shape[1])}
    return replace(columns, names=(*columns.names, *frame.columns), others=columns.others | added)


def resolve(columns: Columns, option: str, given: Any) -> tuple[Columns, list[int]]:
    """The positions of an option's columns. Those that are not yet among `columns` are added at their end."""
    wanted, annotations = [given] if isinstance(given, str) else given, columns.row_annotations
    if annotations is not None and isinstance(wanted, list):
        unknown = [name for name in wanted if isinstance(name, str) and name not in columns.names]
        columns = _appended(columns, annotations[[name for name in dict.fromkeys(unknown) if name in annotations]])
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
            f"{spell(option)} has {own.n_rows:,} rows, but the data have {columns.n_rows:,}. "
            "Give a value for each row, or the name of a column."
        )
    extended = _appended(columns, own.frame().set_axis(pd.Index(own.names, tupleize_cols=False), axis=1))
    return extended, list(range(len(columns.names), len(extended.names)))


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


def label_codes(cells: pd.Series) -> Ints:
    """Codes in the labels' sorted order. A label that is written only where it changes, as in a spreadsheet's merged
    cells, holds until the next."""
    codes, labels = pd.factorize(cells)
    ranks = np.argsort(np.argsort(labels.astype(str) if labels.dtype.kind == "O" else labels))
    return pd.Series(np.append(ranks + 1, np.nan)[codes]).ffill().fillna(0).to_numpy(np.int64)


def combined(first: Ints, second: Ints) -> Ints:
    """A code for each pair of codes, counted from 0."""
    return np.asarray(pd.factorize(first * (second.max(initial=0) + 1) + second, sort=True)[0], np.int64)


def segment_codes(source: Columns, positions: list[int]) -> Ints:
    """One code for each combination of labels, in order of first appearance."""
    codes = np.zeros(source.n_rows, np.int64)
    for position in positions:
        codes = combined(codes, label_codes(source.column(position)))
    return np.asarray(pd.factorize(codes)[0], np.int64)
