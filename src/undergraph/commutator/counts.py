"""Section 6's preparation of counts on a spatial grid."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError, spell


def log_counts(values: Any, names: Sequence[Hashable] | None = None) -> tuple[Any, Ints, tuple[str, ...]]:
    """log(1 + count) for the rows that hold an event, those rows' numbers, and what was done. Sparse stays sparse.

    This is all that a method needs if it does not depend on the columns' means and units.
    """
    is_sparse = sp.issparse(values)
    counts: Any = sp.csc_array(values) if is_sparse else np.asarray(values)
    for impossible in (counts < 0, counts == np.inf):
        for row, column in zip(*impossible.nonzero(), strict=True):
            name = int(column) if names is None else names[column]
            raise InputError(
                f"Column {name!r} holds {counts[row, column]:g} in row {row} (counting from 0), which is not a count. "
                f"Leave out {spell(counts=True)} for other kinds of data."
            )
    rows = np.flatnonzero((counts > 0).sum(axis=1))
    if len(rows) < 3:
        raise InputError(f"At least 3 rows must hold a count above zero, and the table has {len(rows)}.")
    steps: tuple[str, ...] = ("Replaced each count by log(1 + count).",)
    if n_dropped := counts.shape[0] - len(rows):
        steps = (f"Dropped {n_dropped} row{'s' * (n_dropped > 1)} in which every count is zero.", *steps)
    kept = counts[rows].astype(np.result_type(counts.dtype, np.float32), copy=False)
    return kept.log1p() if is_sparse else np.log1p(kept, out=kept), rows, steps


def prepare_counts(values: Floats, names: Sequence[Hashable] | None = None) -> tuple[Floats, tuple[str, ...]]:
    """Drop all-zero rows, take logarithms, remove the trend, and make every conditional variance 1.

    Rows are days and columns are places; NaN stays NaN. The trend is spatial: each place's own mean
    level. Also returns what was done, in sentences.
    """
    logs, _, steps = log_counts(np.asarray(values, float), names)
    if len(logs) <= logs.shape[1] + 1:
        raise InputError(
            f"Only {len(logs)} rows hold a count above zero; conditional variances of {logs.shape[1]} columns "
            f"need at least {logs.shape[1] + 2}. Add rows, or use {spell(method='auto')}."
        )
    seen = ~np.isnan(logs)
    varying = np.fmax.reduce(logs) > np.fmin.reduce(logs)
    logs -= np.nansum(logs, axis=0) / np.maximum(seen.sum(axis=0), 1)
    filled, present = np.nan_to_num(logs[:, varying]), seen[:, varying].astype(float)
    covariance = filled.T @ filled / np.maximum(present.T @ present, 1)
    logs[:, varying] *= np.sqrt(np.abs(np.linalg.pinv(covariance, hermitian=True).diagonal()))
    return logs, (
        *steps,
        "Subtracted each column's mean level, and rescaled it to variance 1 given all the others.",
    )
