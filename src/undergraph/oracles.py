"""Oracles for `fit_oracle`: adapters for other sources of covariances, and the errors that a fit can raise."""

import math
from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError, spell
from undergraph.queries.errors import AssumptionError, OracleError, QueryBudgetError
from undergraph.queries.oracle import Oracle, PairwiseOracle, StoredOracle

__all__ = ["AssumptionError", "Oracle", "OracleError", "QueryBudgetError", "from_matrix", "from_pairs", "from_samples"]

_CHECKED_WHOLE = 2048
_MIRRORS_CHECKED = 256
_PRODUCTS_AT_ONCE = 1 << 21


def from_pairs(function: Callable[[int, int], Any], n_nodes: int, **properties: Any) -> Oracle:
    """An oracle from ``function(i, j)``, which takes two Python integers. Keywords are those of `Oracle`."""

    def batched(rows: Ints, columns: Ints) -> Any:
        answers = []
        for pair in zip(rows.tolist(), columns.tolist(), strict=True):
            try:
                answers.append(function(*pair))
            except Exception as error:
                raise OracleError(
                    f"The oracle raised {type(error).__name__}: {error}, for the pair {pair}. With {spell(cache=...)} "
                    "a rerun keeps the answers already paid for."
                ) from error
        return list(zip(*answers, strict=True)) if isinstance(answers[0], tuple) else answers

    return PairwiseOracle(batched, n_nodes, **properties)


def from_matrix(matrix: Any, **properties: Any) -> Oracle:
    """An oracle over a square array, memmap, sparse matrix, Zarr array or labelled frame.

    A frame, or a small array in memory, is checked whole. Of any other matrix only the entries that are
    asked for are read, with the mirror images of some of them to check its symmetry.
    """
    small = _is_in_memory(matrix) and matrix.size <= _CHECKED_WHOLE**2 and not properties.get("absolute_error")
    if small or hasattr(matrix, "columns") or not hasattr(matrix, "shape"):
        matrix, names = _checked_whole(matrix)
        properties["names"] = names if properties.get("names") is None else properties["names"]
    shape = tuple(matrix.shape)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(
            f"An oracle's matrix must be square, and this one has shape {shape}. If its rows are samples, use "
            f"{spell('fit')}."
        )
    if sp.issparse(matrix):
        matrix = sp.csr_array(matrix)
    indexed = np.asarray(matrix) if isinstance(matrix, np.matrix) else getattr(matrix, "vindex", matrix)

    def read(rows: Ints, columns: Ints) -> Floats:
        values = np.asanyarray(indexed[rows, columns])
        some = slice(None, None, 1 + len(rows) // _MIRRORS_CHECKED)
        first, second, given = rows[some], columns[some], values[some].astype(float)
        mirrored = np.asarray(indexed[second, first], float)
        for place in np.flatnonzero(np.isfinite(given) & ~np.isclose(given, mirrored, rtol=1e-6, atol=0)):
            ends = np.array([first[place], second[place]])
            scale = np.sqrt(np.abs(np.asarray(indexed[ends, ends], float))).prod()
            if not abs(given[place] - mirrored[place]) <= 1e-6 * scale + 2 * (properties.get("absolute_error") or 0):
                raise OracleError(
                    f"The matrix is not symmetric: entry {tuple(ends.tolist())} is {given[place]:.9g} and its mirror "
                    f"image is {mirrored[place]:.9g}. Pass a covariance matrix with both triangles filled."
                )
        return values

    return StoredOracle(read, shape[0], **properties)


def _is_in_memory(matrix: Any) -> bool:
    """Whether it is a plain array, and no view of a mapped file."""
    while type(matrix) is np.ndarray:
        if matrix.base is None:
            return True
        matrix = matrix.base
    return False


def _checked_whole(matrix: Any) -> tuple[Floats, Sequence[Hashable]]:
    from undergraph.tables import as_matrix

    values, names = as_matrix(matrix)
    types = set(getattr(matrix, "dtypes", [getattr(matrix, "dtype", None)]))
    for narrow in (np.float16, np.float32):  # The type states the accuracy.
        if any(isinstance(kind, np.dtype) and kind == narrow for kind in types):
            return values.astype(narrow), names
    return values, names


def from_samples(samples: Any, *, fourth_moment: float | None = None, failure_probability: float = 0.05) -> Oracle:
    """A noisy oracle whose answers are medians of means, each computed when it is asked for.

    Its `scaled_error` is ``kappa * sqrt(32 log(n / eta) / N)`` for N rows, n columns, fourth moments of at most
    kappa and a failure probability of eta. That bound holds for any distribution and is far from tight:
    `ug.fit` finds the same graph from many times fewer rows.

    Parameters
    ----------
    samples
        Independent rows, with no empty cell.
    fourth_moment
        A bound on the fourth moment of each standardised column, 3 for a Gaussian. By default, the largest
        in the sample.
    failure_probability
        The chance that any answer is off by more than the stated error.
    """
    from undergraph.tables import as_table

    if not (isinstance(failure_probability, Real) and 0 < failure_probability < 1):
        raise InputError(f"failure_probability must lie between 0 and 1; it is {failure_probability!r}.")
    if fourth_moment is not None and not (isinstance(fourth_moment, Real) and 1 <= fourth_moment < math.inf):
        raise InputError(f"fourth_moment is that of a standardised column, so at least 1; it is {fourth_moment!r}.")
    table = as_table(samples)
    values = table.values.toarray() if sp.issparse(table.values) else np.asarray(table.values)
    variables = np.array(values.T, float, order="C")
    n_nodes, n_rows = variables.shape
    n_groups = math.ceil(8 * math.log(n_nodes**2 / failure_probability))
    if n_rows < n_groups:
        raise InputError(
            f"A median of means needs at least {n_groups} rows here, and there are {n_rows}. Use {spell('fit')}."
        )
    kurtosis = 1.0
    for name, variable in zip(table.names, variables, strict=True):
        for row in np.flatnonzero(~np.isfinite(variable)):
            raise InputError(
                f"Column {name!r} holds {variable[row]} in row {row}. Drop that row, or use {spell('fit')}."
            )
        variable -= variable[0]
        variable -= variable.mean()
        if variable.any():
            squares = np.square(variable / np.abs(variable).max())
            kurtosis = max(kurtosis, n_rows * (squares @ squares) / squares.sum() ** 2)
    groups = variables[:, : n_rows - n_rows % n_groups].reshape(n_nodes, n_groups, -1)

    def median_of_means(rows: Ints, columns: Ints) -> Floats:
        sums = np.empty((len(rows), n_groups))
        for place, (row, column) in enumerate(zip(rows, columns, strict=True)):
            np.vecdot(groups[row], groups[column], out=sums[place])
        return np.median(sums, axis=1) / groups.shape[2]

    bound = kurtosis if fourth_moment is None else fourth_moment
    # Velona's bound takes kappa for sqrt(2 kappa), which is safe only from kappa = 2.
    error = max(bound, math.sqrt(2 * bound)) * math.sqrt(32 * math.log(n_nodes / failure_probability) / n_rows)
    batch_size = _PRODUCTS_AT_ONCE // n_groups
    return Oracle(median_of_means, n_nodes, names=table.names, scaled_error=float(error), batch_size=batch_size)
