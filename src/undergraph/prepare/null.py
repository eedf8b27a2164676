"""The null law of a correlation between sparse or tied columns, which a few coincidences can make large.

When two columns are shuffled, their correlation has the skew a b / sqrt(n) and the excess kurtosis c d / n, where a, b
and c, d are those of the columns.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpotrf
from scipy.special import expit, logit

from undergraph.arrays import Floats, Mask, Pairs, pair_keys
from undergraph.prepare.moments import critical_z
from undergraph.prepare.record import Prepared
from undergraph.problem import GraphEstimate
from undergraph.selection.null import null_deviance

HEAVY = 0.8
"""A null is heavy if it leaves a sure edge less than this share of its deviance."""
_CERTAIN = 1 - 1e-12
"""Above this a probability no longer tells its odds."""


def _null(cumulants: Floats, n: float, pairs: Pairs, signs: Floats) -> tuple[Callable[[Floats], Floats], Mask]:
    """The pairs' `null_deviance` as a function of their scores; and whether it is heavy on the side of `signs`."""
    skews, kurtoses = cumulants[:, pairs]
    null = partial(null_deviance, skew=skews.prod(axis=1) / np.sqrt(n), kurtosis=kurtoses.clip(0).prod(axis=1) / n)
    limit = critical_z(cumulants.shape[1])
    return null, null(np.copysign(limit, signs)) < HEAVY * limit**2


def without_coincidences(matrix: Floats, cumulants: Floats, n: float) -> Floats:
    """Each correlation that a heavy null explains becomes one that is as rare under the Gaussian null.

    The engines learn their priors and test their fit on all pairs, and would take coincidences for structure. Real
    correlations must keep their size, so the two are mixed by the odds that Schwarz's criterion gives, with about one
    edge for each node. The matrix stays as it is if the result would not be positive definite.
    """
    pairs = np.argwhere(np.triu(np.abs(matrix) > 2 / np.sqrt(n), 1))
    given = matrix[tuple(pairs.T)]
    null, heavy = _null(cumulants, n, pairs, given)
    if not heavy.any():
        return matrix
    deviance = null(np.sqrt(n) * given)
    chance = heavy * expit(np.log(len(matrix) / 2) - (deviance - np.log(n)) / 2)
    changed, (first, second) = matrix.copy(), pairs.T
    changed[first, second] = changed[second, first] = given + chance * (
        np.copysign(np.sqrt(deviance / n), given) - given
    )
    return matrix if dpotrf(changed)[1] else changed


def calibrated(prepared: Prepared, estimate: GraphEstimate, required: Pairs | None = None) -> GraphEstimate:
    """An uncut estimate, with the odds of each edge lowered by how much likelier its own null makes it.

    Given other columns the tails are heavier still, by an unknown amount; so where they are heavy, an edge is no surer
    than the pair's plain correlation makes it by Schwarz's criterion. The prior odds of an edge were learnt from the
    inflated count, and fall with it.
    """
    before = estimate.probability
    if prepared.cumulants is None or before is None or estimate.std_error is None or not len(before):
        return estimate
    n, n_nodes = prepared.correlation.n_samples, estimate.n_nodes
    z = estimate.weight / np.maximum(estimate.std_error, 1e-12)
    null, heavy = _null(prepared.cumulants, n, estimate.pairs, z)
    odds = logit(np.minimum(before, _CERTAIN))
    odds = np.where(before > _CERTAIN, np.maximum(odds, z**2 / 2 - 2 * np.log(n_nodes)), odds) - (z**2 - null(z)) / 2
    plain = null(np.sqrt(n) * prepared.correlation.entries(*estimate.pairs.T))
    ceiling = (plain - np.log(n)) / 2 + np.log((before.sum() + 1) / math.comb(n_nodes, 2))
    odds = np.where(heavy, np.minimum(odds, ceiling), odds)
    probability = expit(odds)
    for _ in range(10):
        probability = expit(odds + np.log((probability.sum() + 1) / (before.sum() + 1)))
    if required is not None:
        probability[np.isin(pair_keys(estimate.pairs), pair_keys(required))] = 1
    return replace(estimate, probability=probability)
