"""Exchange an edge for another pair.

Behind long gaps two pairs can have nearly the same effect on K. Whichever came first then looks certain, and
no single addition or removal gains.
"""

from dataclasses import replace

import numpy as np

from undergraph.arrays import Floats, Mask
from undergraph.processes.objective import ProcessFit
from undergraph.search import search
from undergraph.search.stepwise import Tableau
from undergraph.search.support import N_OUTSIDE
from undergraph.selection import EdgePrior

_MOST_TRIALS = 6
_PROMISING = 24.0
"""An exchange is tried if the quadratic model has it lose less deviance than this."""


def settle_swaps(fit: ProcessFit, prior: EdgePrior) -> tuple[ProcessFit, Floats, Mask]:
    """Make the changes that raise the posterior.

    Also give, for each edge, the odds of the rival graphs that lack it, and whether its mere absence is among them.
    """
    rival_odds, weighed = np.zeros(len(fit.support)), np.zeros_like(fit.support)
    for turn in range(_MOST_TRIALS):
        rival_odds[:] = 0
        trials = _exchanges(fit, prior) + ([] if turn else _without_odd_signs(fit, prior))
        if not trials or np.isinf(own := _cost(fit, prior)):
            break
        losses = np.array([_cost(other, prior) - own for other in trials])
        if losses.min() < -0.1:
            fit = trials[losses.argmin()]
            continue
        for other, loss in zip(trials, losses, strict=True):
            rival_odds[fit.support & ~other.support] += np.exp(-loss / 2)
            if not (other.support & ~fit.support).any():
                weighed |= fit.support & ~other.support
        break
    return fit, rival_odds, weighed


def _cost(fit: ProcessFit, prior: EdgePrior) -> float:
    """Minus twice the log posterior, up to a constant, with each weight in the part of the slab that suits it best."""
    if not len(prior.slab) or not fit.support.any():
        return fit.deviance - 2 * int(fit.support.sum()) * prior.log_odds
    tableau = Tableau.around(fit)
    weight, std_error = tableau.conditional()
    share, mean, variance = prior.slab.T[:, :, None]
    spread = variance + std_error**2
    part = np.argmax(2 * np.log(share + 1e-300) - np.log(spread) - (weight - mean) ** 2 / spread, axis=0)
    share, mean, variance = prior.slab[part].T
    # In units of the slab, the weights' covariance has these eigenvalues. Rounding can make some negative.
    unit = tableau.unit / np.sqrt(variance)
    covariance = -tableau.matrix * unit * unit[:, None]
    if not np.isfinite(covariance).all():  # The data do not identify this graph's weights.
        return np.inf
    noise, axes = np.linalg.eigh(covariance)
    noise, gaps = np.maximum(noise, 1e-12), (weight - mean) / np.sqrt(variance) @ axes
    fitting = np.sum(gaps**2 / (1 + noise) + np.log1p(1 / noise))
    return float(fit.deviance + fitting - 2 * np.sum(np.log(share + 1e-300) + prior.log_odds))


def _without_odd_signs(fit: ProcessFit, prior: EdgePrior) -> list[ProcessFit]:
    """A few negative edges among positive ones often only patch a misplaced edge. Search again without any."""
    space, n_samples = fit.model.space, fit.model.n_samples
    negative = (fit.weights < 0) & ~space.required
    if not 0 < negative.sum() < fit.support.sum() / 4:
        return []
    positive = fit.refit(fit.support & ~negative, fit.weights * ~negative)
    other = search(positive, replace(space, nonnegative=True), n_samples, prior, rounds=_MOST_TRIALS)
    return [] if np.array_equal(other.support, fit.support) else [other]


def _toggles(fit: ProcessFit, tableau: Tableau, prior: EdgePrior) -> list[ProcessFit]:
    """The vaguest pairs added or removed, refitted. Their weights trade off against those of other edges."""
    space, k = fit.model.space, int(fit.support.sum())
    weight, std_error = tableau.conditional()
    doubt = np.abs(prior.posterior_log_odds(weight, std_error))
    vague = std_error > np.median(np.abs(weight[:k])) / 8
    doubt[~vague | space.required[tableau.chosen] | ((weight < 0) & space.nonnegative)] = np.inf
    trials = []
    for e in np.argsort(doubt)[:_MOST_TRIALS]:
        if doubt[e] < _PROMISING / 4:
            change = -weight[e] / tableau.matrix[e, e] if e < k else weight[e]
            moved = tableau.solution[:k] + tableau.matrix[:k, e] * (change if e < k else -change) / tableau.unit[e]
            support, weights = fit.support.copy(), np.zeros(len(fit.support))
            weights[tableau.chosen[:k]] = moved * tableau.unit[:k]
            support[tableau.chosen[e]], weights[tableau.chosen[e]] = e >= k, weight[e] * (e >= k)
            trials.append(fit.refit(support, weights))
    return trials


def _exchanges(fit: ProcessFit, prior: EdgePrior) -> list[ProcessFit]:
    """The most promising exchanges, refitted."""
    space, k = fit.model.space, int(fit.support.sum())
    if not 0 < k < len(fit.support):
        return []
    tableau = Tableau.around(fit, max(N_OUTSIDE, space.n_nodes), nonnegative=space.nonnegative)
    matrix, solution = tableau.matrix, tableau.solution
    pivot = np.maximum(matrix.diagonal()[k:], 1e-7)
    coupling, added = matrix[:k, k:], solution[k:] / pivot
    # Row e, column f: edge e's weight and variance once pair f is in, then f's weight once e is out.
    weight = solution[:k, None] - coupling * added
    variance = coupling**2 / pivot - matrix.diagonal()[:k, None]
    new_weight = added + coupling / pivot * weight / variance
    loss = weight**2 / variance - added**2 * pivot
    loss[space.required[tableau.chosen[:k]]] = np.inf
    loss[(new_weight**2 * (pivot - coupling**2 / matrix.diagonal()[:k, None]) < 4)] = np.inf
    if space.nonnegative:
        loss[new_weight < 0] = np.inf

    trials = _toggles(fit, tableau, prior) if len(prior.slab) else []
    for place in np.argsort(loss, axis=None)[:_MOST_TRIALS]:
        e, f = divmod(place, loss.shape[1])
        if loss[e, f] < _PROMISING:
            moved = solution[:k] - coupling[:, f] * new_weight[e, f]
            moved -= matrix[:k, e] * moved[e] / matrix[e, e]
            support, weights = fit.support.copy(), np.zeros(len(fit.support))
            weights[tableau.chosen[:k]] = moved * tableau.unit[:k]
            weights[tableau.chosen[k + f]] = new_weight[e, f] * tableau.unit[k + f]
            support[tableau.chosen[[e, k + f]]] = False, True
            trials.append(fit.refit(support, weights * support))
    return [
        trial for trial in trials if trial.deviance < np.inf and not (space.nonnegative and trial.weights.min() < 0)
    ]
