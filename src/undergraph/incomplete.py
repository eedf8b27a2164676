"""The expectation step for Gaussian rows with empty cells."""

import numpy as np

from undergraph.arrays import Floats
from undergraph.parallel import row_blocks


def conditional_fill(centred: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Rows with their conditional means in the empty cells, and the sum of their conditional covariances."""
    size = len(precision)
    empty = np.isnan(centred)
    filled, unseen = np.where(empty, 0, centred), np.zeros(size * size)
    pull, counts = filled @ precision, empty.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in (alike[block] for block in row_blocks(len(alike), count**2)):
            columns = np.nonzero(empty[rows])[1].reshape(-1, count)
            places = columns[:, :, None] * size + columns[:, None, :]
            covariance = np.linalg.inv(precision.ravel()[places])
            filled[rows[:, None], columns] = -np.vecdot(covariance, pull[rows[:, None], columns][:, None, :])
            unseen += np.bincount(places.ravel(), covariance.ravel(), size * size)
    return filled, unseen.reshape(size, size)
