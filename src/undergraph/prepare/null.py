"""The null law of a correlation between sparse or tied columns, which a few coincidences can make large."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from undergraph.arrays import Floats, Pairs, pair_keys
from undergraph.prepare.moments import critical_z
from undergraph.prepare.record import Prepared
from undergraph.problem import GraphEstimate

_HEAVY = 0.8
"""A null is heavy if it leaves a sure edge less than this share of its deviance."""
_CERTAIN = 1 - 1e-12
"""Above this a probability no longer tells its odds."""


def null_deviance(z: Floats, skew: Floats, kurtosis: Floats) -> Floats:
    """The square of the normal score that is as rare as z, under a law of variance 1 with these cumulants.

    That law is taken as the difference of two Poisson counts with jumps h, where h^2 is the larger of the kurtosis and
    skew^2. Its cumulant function is K(t) = (cosh ht - 1 + g (sinh ht - ht)) / h^2 with g = skew / h, and the answer
    is the saddlepoint's 2 (t z - K(t)). For two rare indicators that is the G test. It is never above z^2.
    """
    skew, z = skew * np.sign(z), np.abs(z)
    h = np.sqrt(np.maximum(np.maximum(kurtosis, skew**2), 1e-8))
    g = np.maximum(skew / h, 1e-8 - 1)
    middle = h * z + g
    u = np.log((middle + np.sqrt(middle**2 + 1 - g**2)) / (1 + g))
    return np.minimum(2 * (u * h * z - np.cosh(u) + 1 - g * (np.sinh(u) - u)) / h**2, z**2)


def calibrated(prepared: Prepared, estimate: GraphEstimate, required: Pairs | None = None) -> GraphEstimate:
    """An uncut estimate, with the odds of each edge lowered by how much likelier its own null makes it.

    When two columns are shuffled, their correlation has the skew a b / sqrt(n) and the excess kurtosis c d / n, where
    a, b and c, d are those of the columns. Given other columns the tails are heavier still, by an unknown amount; so
    where they are heavy, an edge is no surer than the pair's plain correlation makes it by Schwarz's criterion. The
    prior odds of an edge were learnt from the inflated count, and fall with it.
    """
    if prepared.cumulants is None or estimate.probability is None or estimate.std_error is None or estimate.n_nodes < 2:
        return estimate
    n, n_nodes, before = prepared.correlation.n_samples, estimate.n_nodes, estimate.probability
    skews, kurtoses = prepared.cumulants[:, estimate.pairs]
    null = partial(null_deviance, skew=skews.prod(axis=1) / np.sqrt(n), kurtosis=kurtoses.clip(0).prod(axis=1) / n)
    z, limit = estimate.weight / np.maximum(estimate.std_error, 1e-12), critical_z(n_nodes)
    odds = logit(np.minimum(before, _CERTAIN))
    odds = np.where(before > _CERTAIN, np.maximum(odds, z**2 / 2 - 2 * np.log(n_nodes)), odds) - (z**2 - null(z)) / 2
    plain = null(np.sqrt(n) * prepared.correlation.entries(*estimate.pairs.T))
    heavy = null(limit * np.sign(z)) < _HEAVY * limit**2
    ceiling = (plain - np.log(n)) / 2 + np.log((before.sum() + 1) / math.comb(n_nodes, 2))
    odds = np.where(heavy, np.minimum(odds, ceiling), odds)
    probability = expit(odds)
    for _ in range(10):
        probability = expit(odds + np.log((probability.sum() + 1) / (before.sum() + 1)))
    if required is not None:
        probability[np.isin(pair_keys(estimate.pairs), pair_keys(required))] = 1
    return replace(estimate, probability=probability)
