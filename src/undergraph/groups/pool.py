"""All groups together: the pairs to compare, and how much their estimates vary when nothing differs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from undergraph.arrays import Floats, Ints, Pairs
from undergraph.groups.influence import mean_square, partial_correlations


@dataclass(frozen=True)
class Candidates:
    """The pairs to compare, and what is known of the others."""

    pooled: Pairs
    """The edges of all samples together. Under the null, their choice is independent of any difference."""
    union: Pairs
    """Those, and the edges of each group or window, sorted. The latter were chosen for being large in some samples."""
    n_pairs: int
    """How many pairs could have been chosen."""
    misfit: float = 1.0
    """The variance of the pooled estimates of absent edges, over what sampling noise would give."""


@dataclass(frozen=True)
class Pool:
    candidates: Candidates
    variables: Floats
    """The groups side by side."""
    influence: Floats
    """Of each sample on each pair of the union."""
    inflation: Floats
    """For each pair of the union, the variance of an estimate over what its influences alone would give."""


def pooled(
    groups: Sequence[Floats],
    candidates: Candidates,
    *,
    in_time: bool = False,
    ranker: Callable[[Floats], Floats] | None = None,
) -> Pool:
    """Each group is standardised. `ranker` is the transform to normal scores, if each group went through it."""
    variables = np.hstack(groups)
    weight, influence = partial_correlations(variables, candidates.union)
    inflation = _serial_inflation(influence) if in_time else np.ones(len(weight))
    if ranker is not None:
        inflation += _rank_inflation(groups, candidates.union, weight[:, None] + influence, ranker)
    return Pool(candidates, variables, influence, inflation)


def block_starts(n_samples: int) -> Ints:
    """Runs of about 2 sqrt(n) samples: as n grows they outlast any memory, and yet become many."""
    n_blocks = max(math.isqrt(n_samples) // 2, 2)
    return np.arange(n_blocks) * n_samples // n_blocks


def _serial_inflation(influence: Floats) -> Floats:
    """For each pair, how many times memory in the samples multiplies the variance of a mean; at least 1.

    This is the method of batch means, on differences of successive batches so that a change of level adds little.
    One pair's ratio is noisy, with a relative variance of 3 / batches, so the ratios are shrunk to their mean.
    """
    starts = block_starts(influence.shape[1])
    length = influence.shape[1] / len(starts)
    steps = np.diff(np.add.reduceat(influence, starts, axis=1))
    independent = 2 * length * mean_square(influence)
    ratio = np.divide(mean_square(steps), independent, out=np.ones(len(steps)), where=independent > 0)
    if ratio.any():
        noise = 3 * np.mean(ratio**2) / (len(starts) + 3)
        ratio -= (ratio - ratio.mean()) * noise / max(ratio.var(), noise)
    return np.maximum(ratio, 1)


def _rank_inflation(
    groups: Sequence[Floats], pairs: Pairs, terms: Floats, ranker: Callable[[Floats], Floats]
) -> Floats:
    """The variance that ranking each group by itself adds, as a share of that of the `terms` whose mean is the weight.

    Influences take the scores as given, but scores are estimates too. Their error matters where columns are tightly
    and not linearly related. It is measured by ranking random parts of each group afresh, and seeing how far the
    parts' sums move. A move that all parts share is a bias of order 1 / size, which counts where sizes differ.
    """
    rng, parts, scores, offset = np.random.default_rng(0), [], [], 0
    for group in groups:
        for part in np.split(rng.permutation(group.shape[1]), block_starts(group.shape[1])[1:]):
            parts.append(offset + part)
            scores.append(ranker(group.take(part, axis=1)))
        offset += group.shape[1]
    weight, influence = partial_correlations(np.hstack(scores), pairs)
    moved = weight[:, None] + influence - terms.take(np.concatenate(parts), axis=1)
    sums = np.add.reduceat(moved, np.cumsum([0, *map(len, parts[:-1])]), axis=1)
    sizes = [group.shape[1] for group in groups]
    added = sums.var(axis=1, ddof=1) * len(parts) / offset + sums.mean(axis=1) ** 2 * (1 / min(sizes) - 1 / max(sizes))
    variance = terms.var(axis=1)
    return np.divide(added, variance, out=np.zeros(len(pairs)), where=variance > 0)
