"""Decide on the vaguest pairs by refitting.

Behind long gaps a pair's weight can trade off against those of other edges. Its evidence given the rest then says
little, and the prior must be applied to all the weights together.
"""

import numpy as np

from undergraph.arrays import Floats, Mask
from undergraph.processes.objective import ProcessFit
from undergraph.search.stepwise import Tableau
from undergraph.selection import EdgePrior

_MOST_TRIALS = 6
_DOUBTFUL = 6.0
"""A pair is tried if its log odds given the rest are nearer to 0 than this."""
N_OUTSIDE = 150


def settle_vague_pairs(fit: ProcessFit, prior: EdgePrior) -> tuple[ProcessFit, Floats]:
    """Add and remove pairs while that raises the posterior. Also give the odds against each edge that was tried."""
    against = np.zeros(len(fit.support))
    for _ in range(_MOST_TRIALS if len(prior.slab) and fit.support.any() else 0):
        trials, own = _toggled(fit, prior), _cost(fit, prior)
        losses = np.array([_cost(other, prior) - own for other in trials])
        if losses.min(initial=0) >= 0:
            for other, loss in zip(trials, losses, strict=True):
                against[fit.support & ~other.support] = np.exp(-loss / 2)
            break
        fit = trials[losses.argmin()]
    return fit, against


def _cost(fit: ProcessFit, prior: EdgePrior) -> float:
    """Minus twice the log posterior, up to a constant, with each weight in the part of the slab that suits it best."""
    if not fit.support.any():
        return fit.deviance
    tableau = Tableau.around(fit)
    weight, std_error = tableau.conditional()
    share, mean, variance = prior.slab.T[:, :, None]
    spread = variance + std_error**2
    part = np.argmax(2 * np.log(share + 1e-300) - np.log(spread) - (weight - mean) ** 2 / spread, axis=0)
    share, mean, variance = prior.slab[part].T
    # In units of the slab, the weights' covariance has these eigenvalues. Rounding can make some negative.
    unit = tableau.unit / np.sqrt(variance)
    noise, axes = np.linalg.eigh(-tableau.matrix * unit * unit[:, None])
    noise, gaps = np.maximum(noise, 1e-12), (weight - mean) / np.sqrt(variance) @ axes
    fitting = np.sum(gaps**2 / (1 + noise) + np.log1p(1 / noise))
    return float(fit.deviance + fitting - 2 * np.sum(np.log(share + 1e-300) + prior.log_odds))


def _toggled(fit: ProcessFit, prior: EdgePrior) -> list[ProcessFit]:
    """The fits with one doubtful pair added or removed."""
    space, k = fit.model.space, int(fit.support.sum())
    tableau = Tableau.around(fit, max(N_OUTSIDE, space.n_nodes), nonnegative=space.nonnegative)
    weight, std_error = tableau.conditional()
    doubt = np.abs(prior.posterior_log_odds(weight, std_error))
    is_vague: Mask = std_error > np.median(np.abs(weight[:k])) / 8
    doubt[~is_vague | space.required[tableau.chosen] | ((weight < 0) & space.nonnegative)] = np.inf
    trials = []
    for e in np.argsort(doubt)[: min(_MOST_TRIALS, np.count_nonzero(doubt < _DOUBTFUL))]:
        change = -weight[e] / tableau.matrix[e, e] if e < k else -weight[e]
        moved = tableau.solution[:k] + tableau.matrix[:k, e] * change / tableau.unit[e]
        support, weights = fit.support.copy(), np.zeros(len(fit.support))
        weights[tableau.chosen[:k]] = moved * tableau.unit[:k]
        support[tableau.chosen[e]], weights[tableau.chosen[e]] = e >= k, weight[e] * (e >= k)
        trials.append(fit.refit(support, weights))
    return [each for each in trials if each.deviance < np.inf and not (space.nonnegative and each.weights.min() < 0)]
