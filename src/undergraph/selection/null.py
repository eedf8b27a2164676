"""The width of the null: how far from zero the pairs without an edge lie.

With many rows every small error of a model is significant. Both functions give a variance for the z-score of such
a pair, which is 1 where the model is exact. Their excesses over 1 add up.
Multiply the standard errors by the root.
"""

import numpy as np
from scipy.special import chdtri, ndtri

from undergraph.arrays import Floats

_QUANTILE = 0.75
_DOUBT = 1e-3
_ECHO = 0.1
"""The size of the false edges that a wrong model makes out of true ones, relative to those."""


def null_variance(z_scores: Floats) -> float:
    """The empirical null (Efron 2004), read from the upper quartile of the squared scores.

    The scores are of pairs that are not edges: all of them, or a sample drawn without a look at the data. The
    quartile's lower confidence bound is used, so that neither chance nor a handful of pairs widens the null.
    """
    count = len(z_scores)
    rank = int(count * _QUANTILE + ndtri(_DOUBT) * np.sqrt(count * _QUANTILE * (1 - _QUANTILE))) - 1
    if rank < 0:
        return 1.0
    return max(1.0, float(np.partition(z_scores**2, rank)[rank] / chdtri(1, 1 - _QUANTILE)))


def echo_variance(z_scores: Floats) -> float:
    """For a model that fails its test of fit, from the scores of its edges.

    Its errors are by-products of the true edges, so they grow with those. They fall on a few pairs only, which
    `null_variance` cannot see.
    """
    return max(1.0, float(_ECHO * np.quantile(np.abs(z_scores), _QUANTILE)) ** 2) if len(z_scores) else 1.0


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
