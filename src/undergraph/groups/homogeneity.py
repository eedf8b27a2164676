"""The test that some samples have the same network as the others."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from undergraph.arrays import Floats, Ints, Mask, pair_keys
from undergraph.groups.influence import partial_correlations
from undergraph.groups.pool import Pool

LEVEL = 0.05
"""No difference or change is reported unless the test rejects at this level."""
_SUMMED_PAIRS = 1000
"""The sum of squares takes at most this many pairs, as its null costs their number squared."""


def contrast_scores(influence: Floats, starts: Ints, inside: Mask) -> Floats:
    """Squared z-scores of the mean influence inside against outside, shape (pairs, contrasts).

    `inside` marks each contrast's blocks, which begin at `starts`. The variance is Welch's or the pooled one,
    whichever is greater: the first allows for unequal tails, and the second for a small side that saw no rare event.
    """
    n_samples = influence.shape[1]
    n_inside = inside @ np.diff(starts, append=n_samples)
    n_outside = n_samples - n_inside
    blocks = np.hsplit(influence, starts[1:])
    sums = np.column_stack([block.sum(axis=1) for block in blocks])
    squares = np.column_stack([np.vecdot(block, block) for block in blocks])
    difference = sums @ inside.T / n_inside - sums @ ~inside.T / n_outside
    welch = squares @ inside.T / n_inside**2 + squares @ ~inside.T / n_outside**2
    variance = np.maximum(welch, squares.sum(axis=1, keepdims=True) / (n_inside * n_outside))
    return np.divide(difference**2, variance, out=np.zeros_like(variance), where=variance > 0)


def _sum_p_value(influence: Floats, scores: Floats) -> float:
    """Of the greatest sum of `scores` over the pairs, by Satterthwaite's scaled chi-square.

    With C the pairs' correlation, the sum has variance 2 tr(C^2). The estimate of that trace leaves out each
    sample's product with itself, which is sampling noise in C.
    """
    lengths = np.sqrt(np.vecdot(influence, influence))
    unit = influence[lengths > 0] / lengths[lengths > 0, None]
    if not len(unit):
        return 1.0
    trace = np.sum((unit @ unit.T) ** 2) - np.sum(np.einsum("ij,ij->j", unit, unit) ** 2)
    scale = max(trace / len(unit), 1)
    return float(chdtrc(len(unit) / scale, scores.sum(axis=0).max() / scale))


def p_value(pool: Pool, starts: Ints, inside: Mask) -> float:
    """Of the hypothesis that no contrast (see `contrast_scores`) has a different network on its two sides.

    Three tests share the level, by Sidak's rule, as do the contrasts: the sum over the pooled edges, for many
    small differences; their maximum, for a few large ones; and the maximum over the union, which pays for every pair
    that could have been chosen.
    """
    candidates = pool.candidates
    influence = partial_correlations(pool.variables, candidates.pooled)[1]
    inflation = pool.inflation[np.searchsorted(pair_keys(candidates.union), pair_keys(candidates.pooled))]
    scores = contrast_scores(influence, starts, inside) / inflation[:, None]
    any_scores = contrast_scores(pool.influence, starts, inside) / pool.inflation[:, None]
    some = slice(None, None, 1 + len(scores) // _SUMMED_PAIRS)
    tests = (
        _sum_p_value(influence[some], scores[some]),
        max(len(scores), 1) * chdtrc(1, scores.max(initial=0)),
        candidates.n_pairs * chdtrc(1, any_scores.max(initial=0)),
    )
    return float(-np.expm1(-min(tests) * len(tests) * len(inside)))


def groups_p_value(groups: Sequence[Floats], pool: Pool) -> float:
    """Of the hypothesis that all groups have one network. Each is set against the rest; two make one contrast."""
    starts = np.cumsum([0, *(group.shape[1] for group in groups[:-1])])
    inside = np.eye(len(groups), dtype=bool)[: 1 if len(groups) == 2 else None]
    return p_value(pool, starts, inside)
