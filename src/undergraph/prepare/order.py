"""Whether the order of undated rows is time, or only that of a sort or of groups."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh

from undergraph.arrays import Floats, Ints, Mask
from undergraph.errors import spell
from undergraph.prepare.columns import SAMPLE_COLUMNS, Workspace
from undergraph.prepare.marginals import departure, normal_scores
from undergraph.prepare.moments import centre_runs, critical_z, standardise, whitened
from undergraph.prepare.trends import LEAST_STEPS, count_walks

_WEAK = 0.25
"""An autocorrelation of this size widens the null by 6%; less is no cause to treat a table unlike its shuffle."""
_SHORTEST_GROUP = 3


def find_time(work: Workspace, labels: Floats | None) -> bool:
    """Rows are in order of time if most directions of the data have memory, or if several columns wander.

    A sort gives memory to one or two directions. Groups may give it to all, but then some column, or one of the
    `labels` (rows by columns), holds its value through each group, and within those runs little memory is left.
    """
    rows, history = work.sample_rows()
    if np.count_nonzero(history) < LEAST_STEPS:
        return False
    chosen = work.representatives(most=SAMPLE_COLUMNS // 2)
    cells = work.sample(chosen)
    gaussian = departure(work.survey())[chosen].max() < critical_z(len(work))
    scores, follows = standardise(cells if gaussian else normal_scores(cells), work.gaps)[0], history > 0
    limit = critical_z(math.isqrt(len(history))) / np.sqrt(np.count_nonzero(follows) * len(scores))
    if np.abs(_autocorrelations(scores)).max() < limit and work.survey().lag_one.max() < 0.5:
        return False
    white = whitened(scores)
    sizes = np.abs(_autocorrelations(white))
    lag = 1 + int(np.argmax(sizes >= sizes.max() / 2))  # The first that comes near the strongest.
    remembers = _memory(white, follows, lag) > max(_WEAK, limit * np.sqrt(np.pi / 2))
    if not remembers and work.survey().lag_one.max() < 0.5:
        return False
    classes = np.empty((0, len(follows))) if labels is None else labels[work.source[rows]].T
    held = _runs(np.vstack([work.sample(work.representatives()), classes]))
    groupings = [follows & same for same in (*held, *_sorted_runs(classes))]
    if groupings:
        in_time = remembers and all(
            _memory(white, same, lag) > max(_memory_of_a_walk(same) / 2, limit) for same in groupings
        )
    else:
        in_time = remembers or count_walks(work) > 1
    if not in_time and len(ordered := np.flatnonzero(work.survey().lag_one > max(0.5, limit * np.sqrt(len(scores))))):
        work.notices.append(
            f"The rows seem sorted or grouped, as seen in {work.described(ordered)}, and were taken as independent. "
            f"If they are in order of time, pass {spell(time=True)}."
        )
    return bool(in_time)


def _autocorrelations(scores: Floats) -> Floats:
    """The mean over the columns, at each lag from 1 to the root of the number of rows."""
    spectrum = np.fft.rfft(scores.astype(np.float32))
    products = np.fft.irfft(np.sum(spectrum.real**2 + spectrum.imag**2, axis=0))
    return products[1 : math.isqrt(scores.shape[1])] / products[0]


def _memory(white: Floats, follows: Mask, lag: int) -> float:
    """The size of the autocorrelation within runs that most directions reach, and at least three.

    Along each direction it is 1 less von Neumann's ratio, which is unbiased for shuffled runs however short.
    """
    places = np.arange(len(follows))
    later = np.flatnonzero(places - np.maximum.accumulate(np.where(follows, 0, places)) >= lag)
    if len(later) < len(white):
        return 0.0
    centred, steps = centre_runs(white, np.flatnonzero(~follows)), white[:, later] - white[:, later - lag]
    floor = 1e-6 * np.eye(len(white))
    variance = centred @ centred.T / np.count_nonzero(follows) + floor
    memory = 1 - eigh(steps @ steps.T / (2 * len(later)) + floor, variance, eigvals_only=True, check_finite=False)
    place = min(max(len(white) // 2, 2), len(white) - 1)
    return float(max(memory[place], -memory[-1 - place]))


def _runs(columns: Floats) -> Iterator[Mask]:
    """For each column that changes less than half as often as its shuffle, the rows that repeat the one before."""
    same = np.diff(columns, prepend=np.nan) == 0
    changing = 1 - same.mean(axis=1)
    for at in np.flatnonzero(changing <= 1 / _SHORTEST_GROUP):
        shares = np.unique(columns[at], return_counts=True)[1] / columns.shape[1]
        if changing[at] < (1 - shares @ shares) / 2:
            yield same[at]


def _sorted_runs(labels: Floats) -> Iterator[Mask]:
    """The same for labels whose rows all lie together, however short those runs are."""
    for column in labels:
        if np.count_nonzero(~(same := np.diff(column, prepend=np.nan) == 0)) == len(np.unique(column, equal_nan=False)):
            yield same


def _memory_of_a_walk(follows: Mask) -> float:
    """What `_memory` gives for a random walk: a run of k rows has the sum of squares (k^2 - 1) / 6."""
    lengths: Ints = np.diff(np.flatnonzero(~follows), append=len(follows))
    return float(1 - 3 * np.sum(lengths - 1) / max(np.sum(lengths**2 - 1), 1))
