"""The null law of a correlation between sparse or tied columns, which a few coincidences can make large."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from undergraph.arrays import Floats, Pairs, pair_keys
from undergraph.prepare.record import Prepared, Rows
from undergraph.problem import GraphEstimate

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


def calibrated(prepared: Prepared | Rows, estimate: GraphEstimate, required: Pairs | None = None) -> GraphEstimate:
    """An uncut estimate, with the odds of each edge lowered by how much likelier its own null makes it.

    When two columns are shuffled, their correlation has the skew a b / sqrt(n) and the excess kurtosis c d / n, where
    a, b and c, d are those of the columns. The prior odds of an edge were learnt from the inflated count, and fall too.
    """
    if prepared.cumulants is None or estimate.probability is None or estimate.std_error is None:
        return estimate
    n = prepared.correlation.n_samples if isinstance(prepared, Prepared) else prepared.n_effective
    skew, kurtosis = prepared.cumulants[:, estimate.pairs]
    z = estimate.weight / np.maximum(estimate.std_error, 1e-12)
    deviance = null_deviance(z, skew.prod(axis=1) / np.sqrt(n), np.maximum(kurtosis, 0).prod(axis=1) / n)
    odds = logit(np.minimum(estimate.probability, _CERTAIN))
    odds = np.where(estimate.probability > _CERTAIN, np.maximum(odds, z**2 / 2 - 2 * np.log(estimate.n_nodes)), odds)
    odds -= (z**2 - deviance) / 2
    probability = expit(odds)
    for _ in range(10):
        probability = expit(odds + np.log((probability.sum() + 1) / (estimate.probability.sum() + 1)))
    if required is not None:
        probability[np.isin(pair_keys(estimate.pairs), pair_keys(required))] = 1
    return replace(estimate, probability=probability)
