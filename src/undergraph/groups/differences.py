"""Which pairs differ between two groups, and how sure each is."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from undergraph.arrays import Floats, Pairs
from undergraph.groups.influence import mean_square, partial_correlations
from undergraph.groups.pool import Candidates, Pool
from undergraph.selection import EdgePrior, learn_prior

_EM_STEPS = 30


class Differences(NamedTuple):
    """The pairs that could be compared between two groups."""

    pairs: Pairs
    weights: Floats
    """Shape (2, pairs)."""
    std_error: Floats
    """Of the difference."""
    probability: Floats


def compare(groups: Sequence[Floats], couples: Sequence[tuple[int, int]], pool: Pool) -> Iterator[Differences]:
    """For each couple of groups. All are estimated on one graph, so that a weight means the same in each."""
    pairs, least_variance = pool.candidates.union, mean_square(pool.influence)
    n_fitted = np.bincount(pairs.ravel())[pairs].max(axis=1) + 2
    weights, variances = np.empty((2, len(groups), len(pairs)))
    for index, group in enumerate(groups if couples else ()):
        weights[index], influence = partial_correlations(group, pairs)
        own, freedom = mean_square(influence), group.shape[1] - n_fitted
        variance = np.maximum(own, least_variance) * pool.inflation / np.maximum(freedom, 1)
        variances[index] = np.where((own > 0) & (freedom > 0), variance, np.inf)
    for couple in map(list, couples):
        known = np.isfinite(variances[couple]).all(axis=0)
        weight, variance = weights[couple][:, known], variances[couple][:, known]
        n_samples = min(groups[index].shape[1] for index in couple)
        probability = _probability(weight, variance, pool.candidates, n_samples) if known.any() else np.empty(0)
        yield Differences(pairs[known], weight, np.sqrt(variance.sum(axis=0)), probability)


def _probability(weights: Floats, variances: Floats, candidates: Candidates, n_samples: int) -> Floats:
    """The posterior probability that a pair's two weights differ, by empirical Bayes.

    A pair is absent from both groups, or has one weight in both; or it is in the first alone, is in the second alone,
    changes sign, or has two unrelated weights. The shares of these states are learnt from all pairs, those outside the
    union counting as absent: so a pair that was chosen for its luck in one group faces the odds against any such pair.

    Half of the prior on weights is learnt from the clear edges, and half is a broad normal, for those too weak to be
    clear. Unrelated weights have the broad one alone: two draws from a narrow one could not be told from one weight.
    """
    errors = np.sqrt(variances)
    mean_error = np.sum(1 / variances, axis=0) ** -0.5
    mean, mirrored_mean = [[1, 1], [1, -1]] @ (weights / variances) * mean_error**2
    broad = np.array([[1, 0, np.mean(weights**2)]])
    slab = np.vstack([learn_prior(weights.ravel(), errors.ravel(), 2 * candidates.n_pairs, n_samples).slab, broad])
    slab[:, 0] /= slab[:, 0].sum()
    log_bayes_factor = EdgePrior(0, slab).posterior_log_odds
    absent = ((mean / mean_error) ** 2 * (1 - 1 / candidates.misfit) - np.log(candidates.misfit)) / 2
    same, opposite = log_bayes_factor(mean, mean_error), log_bayes_factor(mirrored_mean, mean_error)
    unrelated = np.add(*map(EdgePrior(0, broad).posterior_log_odds, weights, errors))
    states = np.array([absent, same, *map(log_bayes_factor, weights, errors), opposite, unrelated])

    settled = np.full(len(states), 1 / len(states))  # One pair's worth, so that no share falls to zero.
    settled[0] += candidates.n_pairs - len(mean)
    posterior = np.full(states.shape, 1 / len(states))
    for _ in range(_EM_STEPS):
        posterior = softmax(states + np.log(settled + posterior.sum(axis=1))[:, None], axis=0)
    return np.minimum(posterior[2:].sum(axis=0), 1)
