"""A square table becomes a symmetric matrix with named nodes."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from undergraph.arrays import Floats
from undergraph.errors import InputError, spell
from undergraph.tables.cells import key
from undergraph.tables.columns import Columns, dense, without
from undergraph.tables.conversion import StrayCellError, with_numbers
from undergraph.tables.files import load
from undergraph.wording import list_names

MOST_NODES = 30_000
"""A float64 matrix of this size takes 7 GB."""


def as_matrix(data: Any) -> tuple[Floats, tuple[Hashable, ...]]:
    """A finite symmetric matrix, and its nodes' names.

    Rows may be labelled, by a frame's index or by a column, and are then put in the order of the columns. One
    triangle may be empty or zero. Mirrored entries that differ only by rounding are averaged.
    """
    columns = load(data)
    if min(columns.block.shape) > MOST_NODES:
        raise InputError(
            f"The matrix has {min(columns.block.shape):,} rows, and a dense one may have {MOST_NODES:,}. "
            f"Fit the samples that it came from, or use {spell('fit_oracle')}, which reads only a few entries."
        )
    matrix, names = square(columns)
    return _symmetric(matrix, names), names


def square(columns: Columns) -> tuple[Floats, tuple[Hashable, ...]]:
    """The numbers without the rows' labels, with row k and column k standing for the same node."""
    try:
        converted, labelled = with_numbers(columns, kept=set(), skipped=set())
    except StrayCellError as error:
        raise InputError(f"{error.fault} Correct that entry.") from None
    n_rows, aside = columns.n_rows, list(labelled)
    if len(converted.numeric) == n_rows + 1:
        aside += [at for at in converted.numeric[[0, -1]].tolist() if _numbers_rows(converted, at)][:1]
    values, names = without(converted, aside)
    if n_rows != len(names) or n_rows == 0:
        raise InputError(
            f"The matrix must be square, but has {n_rows:,} rows and {len(names):,} columns of numbers. "
            f"If its rows are samples, use {spell('fit')}."
        )
    matrix = np.asarray(dense(values), float)
    labellings = [converted.column(position).tolist() for position in aside]
    if not labellings and (index := columns.index_labels) is not None:
        labellings = [index]
    if not labellings:
        return matrix, names

    keys = _keys(names)
    for labels in labellings:
        if list(labels) == list(names) or _keys(labels) == keys:
            return matrix, names
        for rows, wanted in ((labels, names), (_keys(labels), keys)):
            if len(set(rows)) == n_rows and set(rows) == set(wanted):
                row_of = {label: row for row, label in enumerate(rows)}
                return matrix[[row_of[name] for name in wanted]], names
    labels = labellings[0]
    if _counts(keys) and len(set(labels)) == n_rows:
        return matrix, tuple(labels)
    if _counts(_keys(labels)) or _keys([f"X{label}" for label in _keys(labels)]) == keys:
        return matrix, names
    strange = [label for label in labels if key(label) not in keys]
    problem = f"no column is called {list_names(strange, 3)}" if strange else "a row's label is repeated"
    raise InputError(f"The matrix's rows and columns must have the same names, but {problem}. Correct the labels.")


def _keys(labels: Sequence[Hashable]) -> list[str]:
    return list(map(key, labels))


def _counts(keys: list[str]) -> bool:
    """Whether labels only count: 0, 1, 2 or 1, 2, 3."""
    numbers = [int(text) for text in keys if text.isdecimal()]
    return numbers in (list(range(len(keys))), list(range(1, len(keys) + 1)))


def _numbers_rows(columns: Columns, position: int) -> bool:
    """Whether a numeric column counts the rows, or repeats the other columns' numeric names."""
    keys = _keys(columns.column(position).tolist())
    return _counts(keys) or set(keys) <= set(_keys(columns.names))


def _symmetric(matrix: Floats, names: tuple[Hashable, ...]) -> Floats:
    def cell(row: int, column: int) -> str:
        return f"row {names[row]!r}, column {names[column]!r}"

    if np.isfinite(matrix).all() and np.array_equal(matrix, matrix.T):
        return matrix
    for row, column in np.argwhere(np.isinf(matrix))[:1]:
        raise InputError(f"The matrix holds infinity in {cell(row, column)}. Correct that entry.")
    filled = np.nan_to_num(matrix) != 0
    if np.triu(filled, 1).any() != np.tril(filled, -1).any():
        upper = np.triu(matrix) if np.triu(filled, 1).any() else np.tril(matrix).T
        matrix = upper + np.triu(upper, 1).T
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    for row, column in np.argwhere(np.isnan(matrix))[:1]:
        hint = " (a correlation matrix has 1 there)" if row == column else ", or remove one of the two variables"
        raise InputError(f"The matrix has no value in {cell(row, column)}. Fill that entry{hint}.")
    for row, column in np.argwhere(np.abs(matrix - matrix.T) > _rounding(matrix))[:1]:
        raise InputError(
            f"The matrix is not symmetric: {cell(row, column)} holds {matrix[row, column]:.6g}, but "
            f"{cell(column, row)} holds {matrix[column, row]:.6g}. Correct it. "
            f"If its rows are samples, use {spell('fit')}."
        )
    return (matrix + matrix.T) / 2


def _rounding(matrix: Floats) -> Floats:
    """How far mirrored entries may differ: a unit in the last printed place, where that is small beside them."""
    roots = np.sqrt(np.abs(np.diag(matrix)))
    size = np.maximum(np.outer(roots, roots), np.abs(matrix)) if roots.all() else np.abs(matrix).max()
    for places in range(7):
        if np.array_equal(matrix, matrix.round(places)):
            return np.clip(1.01 * 10.0**-places, 1e-3 * size, 0.0101 * size)
    return np.asarray(1e-3 * size)
