"""Exchange an edge for another pair.

Behind long gaps two pairs can have nearly the same effect on K. Whichever came first then looks certain, and
no single addition or removal gains.
"""

import numpy as np

from undergraph.arrays import Floats
from undergraph.processes.objective import ProcessFit
from undergraph.search.stepwise import Tableau
from undergraph.selection import EdgePrior

_MOST_TRIALS = 4
_PROMISING = 12.0
"""An exchange is tried if the quadratic model has it lose less deviance than this."""


def settle_swaps(fit: ProcessFit, prior: EdgePrior) -> tuple[ProcessFit, Floats]:
    """Make the exchanges that raise the posterior. Also give, for each pair, the odds of its rivals against it."""
    rival_odds = np.zeros(len(fit.support))
    for _ in range(_MOST_TRIALS):
        rival_odds[:] = 0
        trials = _exchanges(fit)
        if not trials:
            break
        own = _cost(fit, prior)
        losses = np.array([_cost(other, prior) - own for other in trials])
        if losses.min() < -0.1:
            fit = trials[losses.argmin()]
            continue
        for other, loss in zip(trials, losses, strict=True):
            rival_odds[fit.support & ~other.support] += np.exp(-loss / 2)
        break
    return fit, rival_odds


def _cost(fit: ProcessFit, prior: EdgePrior) -> float:
    """Minus twice the log posterior, up to a constant."""
    weight, std_error = Tableau.around(fit).conditional()
    return fit.deviance - float(np.sum(2 * prior.posterior_log_odds(weight, std_error) - (weight / std_error) ** 2))


def _exchanges(fit: ProcessFit) -> list[ProcessFit]:
    """The most promising exchanges, refitted."""
    space, k = fit.model.space, int(fit.support.sum())
    if not 0 < k < len(fit.support):
        return []
    tableau = Tableau.around(fit, max(150, space.n_nodes), nonnegative=space.nonnegative)
    matrix, solution = tableau.matrix, tableau.solution
    pivot = np.maximum(matrix.diagonal()[k:], 1e-7)
    coupling, added = matrix[:k, k:], solution[k:] / pivot
    # Row e, column f: edge e's weight and variance once pair f is in, then f's weight once e is out.
    weight = solution[:k, None] - coupling * added
    variance = coupling**2 / pivot - matrix.diagonal()[:k, None]
    new_weight = added + coupling / pivot * weight / variance
    loss = weight**2 / variance - added**2 * pivot
    loss[space.required[tableau.chosen[:k]]] = np.inf
    loss[(new_weight**2 * (pivot - coupling**2 / matrix.diagonal()[:k, None]) < 9)] = np.inf
    if space.nonnegative:
        loss[new_weight < 0] = np.inf

    trials = []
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
    return [trial for trial in trials if trial.deviance < np.inf]
