"""When the network of a series changed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from undergraph.arrays import Floats
from undergraph.groups.homogeneity import LEVEL, p_value
from undergraph.groups.influence import mean_square, partial_correlations, standardised
from undergraph.groups.pool import Pool, block_starts


class Change(NamedTuple):
    sample: int
    """The first one after the change."""
    p_value: float


def find_changes(pool: Pool) -> tuple[float, list[Change]]:
    """The p-value of "no change at any time", and the changes in order, by binary segmentation."""
    n_samples = pool.variables.shape[1]
    shortest = int(block_starts(n_samples)[1])

    def search(start: int, stop: int) -> tuple[float, list[Change]]:
        starts = np.arange(0, stop - start - shortest + 1, shortest)
        if len(starts) < 2:
            return 1.0, []
        period = pool
        if stop - start < n_samples:
            variables = standardised(pool.variables[:, start:stop])
            influence = partial_correlations(variables, pool.candidates.union)[1]
            period = replace(pool, variables=variables, influence=influence)
        found = p_value(period, starts, np.tri(len(starts) - 1, len(starts), dtype=bool))
        if found >= LEVEL:
            return found, []
        split = start + _likeliest_split(period.influence, shortest)
        return found, [*search(start, split)[1], Change(split, found), *search(split, stop)[1]]

    return search(0, n_samples)


def _likeliest_split(influence: Floats, shortest: int) -> int:
    """Where the cumulative sums of the influences stray furthest from zero, with `shortest` samples on each side.

    A pair counts by the excess of its squared z-score over 2 log(pairs), which noise seldom reaches, so that the
    pairs that did not change blur nothing. If none has any excess, the change is diffuse, and all count.
    """
    n_samples = influence.shape[1]
    before = np.arange(shortest, n_samples - shortest + 1)
    variance = mean_square(influence)
    scores = np.cumsum(influence, axis=1)[:, shortest - 1 : n_samples - shortest] ** 2
    scores /= np.where(variance > 0, variance, 1)[:, None]
    scores *= n_samples / before / (n_samples - before)
    excess = np.sum(scores - 2 * np.log(len(scores)), axis=0, where=scores > 2 * np.log(len(scores)))
    return int(before[np.argmax(excess if excess.any() else scores.sum(axis=0))])
