"""When the network of a series changed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from undergraph.arrays import Floats
from undergraph.groups.homogeneity import LEVEL, p_value
from undergraph.groups.influence import centred, mean_square, partial_correlations, standardised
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


def _step_scores(terms: Floats) -> Floats:
    """The squared z-score of a step after each sample but the last, from the cumulative sums of centred `terms`."""
    n_samples, variance = terms.shape[1], mean_square(terms)
    before = np.arange(1, n_samples)
    scores = np.cumsum(terms, axis=1)[:, :-1] ** 2
    scores /= np.where(variance > 0, variance, 1)[:, None]
    scores *= n_samples / before / (n_samples - before)
    return scores


def _likeliest_split(influence: Floats, shortest: int) -> int:
    """Where the influences step, with `shortest` samples on each side.

    A pair counts by the excess of its score over 2 log(pairs), which noise seldom reaches, so that the pairs that did
    not change blur nothing. If none has any excess, the change is diffuse, and all count.
    """
    scores = _step_scores(influence)[:, shortest - 1 : influence.shape[1] - shortest]
    chance = 2 * np.log(len(scores))
    excess = np.sum(scores - chance, axis=0, where=scores > chance)
    return shortest + int(np.argmax(excess if excess.any() else scores.sum(axis=0)))


def levelled(variables: Floats) -> Floats:
    """Close the clearest step in the means within each block, if it is beyond chance among all cells.

    Blocks are centred one by one, which removes the steps between them. One inside a block would pass for a factor.
    """
    variables, chance = variables.copy(), 2 * np.log(max(variables.size, 1))
    for block in np.hsplit(variables, block_starts(variables.shape[1])[1:]):
        scores = _step_scores(np.nan_to_num(standardised(block)))
        if scores.max(initial=0) > chance:
            for side in np.hsplit(block, [1 + np.argmax(scores.sum(axis=0))]):
                side[:] = centred(side)
    return variables
