"""Section 6's preparation of counts on a spatial grid."""

from collections.abc import Hashable, Sequence

import numpy as np

from undergraph.arrays import Floats
from undergraph.errors import InputError


def prepare_counts(values: Floats, names: Sequence[Hashable] | None = None) -> tuple[Floats, tuple[str, ...]]:
    """Drop all-zero rows, take logarithms, remove the trend, and make every conditional variance 1.

    Rows are days and columns are places; NaN stays NaN. The trend is spatial: each place's own mean
    level. Also returns what was done, in sentences.
    """
    counts = np.asarray(values, float)
    for row, column in np.argwhere((counts < 0) | np.isinf(counts))[:1]:
        name = int(column) if names is None else names[column]
        raise InputError(
            f"Column {name!r} holds {counts[row, column]:g} in row {row} (counting from 0), which is not a count. "
            "Leave out counts=True for other kinds of data."
        )
    eventful = (counts > 0).any(axis=1)
    if eventful.sum() <= counts.shape[1] + 1:
        raise InputError(
            f"Only {eventful.sum()} rows hold a count above zero; conditional variances of {counts.shape[1]} columns "
            f"need at least {counts.shape[1] + 2}. Add rows, or leave out counts=True."
        )
    logs = np.log1p(counts[eventful])
    seen = ~np.isnan(logs)
    varying = np.fmax.reduce(logs) > np.fmin.reduce(logs)
    logs -= np.nansum(logs, axis=0) / np.maximum(seen.sum(axis=0), 1)
    filled, present = np.nan_to_num(logs[:, varying]), seen[:, varying].astype(float)
    covariance = filled.T @ filled / np.maximum(present.T @ present, 1)
    logs[:, varying] *= np.sqrt(np.abs(np.linalg.pinv(covariance, hermitian=True).diagonal()))
    return logs, (
        f"Dropped {np.sum(~eventful)} rows in which every count is zero.",
        "Replaced each count by log(1 + count), and subtracted each column's mean level.",
        "Rescaled the columns so that each has variance 1 given all the others.",
    )
