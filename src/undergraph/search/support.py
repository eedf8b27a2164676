"""Search for the support, and say how sure each edge is."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from undergraph.arrays import Floats, Ints, Pairs
from undergraph.limits import TINY_NODES
from undergraph.search.objective import Objective, PairSpace
from undergraph.search.stepwise import Tableau, propose
from undergraph.selection import EdgePrior, learn_prior, select, vague_log_odds, vague_prior
from undergraph.selection.structure import learn_structure

Fit = TypeVar("Fit", bound=Objective)
N_OUTSIDE = 150
"""The pairs beside its edges that a step considers. On a tiny graph that is every pair."""


def _tableau(fit: Objective, space: PairSpace) -> Tableau:
    n_outside = N_OUTSIDE if space.n_nodes < TINY_NODES else 3 * space.n_nodes
    return Tableau.around(fit, n_outside, nonnegative=space.nonnegative)


def _structure_odds(fit: Objective, space: PairSpace, chosen: Ints) -> Floats:
    """The chosen pairs' own prior log odds, from the hubs and triangles of the fit's graph."""
    if space.directed:
        return np.zeros(len(chosen))
    return learn_structure(space.n_nodes, space.pairs[fit.support]).offset(space.pairs[chosen])


def penalised_deviance(fit: Objective, space: PairSpace, n_samples: float) -> float:
    """The deviance plus the vague prior's price of the edges. It compares fits with different supports."""
    return fit.deviance - 2 * float(vague_log_odds(np.arange(fit.support.sum()), len(space.pairs), n_samples).sum())


def search(
    fit: Fit,
    space: PairSpace,
    n_samples: float,
    prior: EdgePrior | None = None,
    rounds: int = 25,
    *,
    max_edges: float = np.inf,
    tableau: Tableau | None = None,
) -> Fit:
    """Climb from a fit, whose support must hold the required pairs. With no `prior`, the vague one rules.

    Each round proposes moves on the quadratic model and refits. They stand only if their gain
    survives in the true deviance; otherwise the first half of them is tried. The climb ends early once
    the graph has over `max_edges`. `tableau` is the starting fit's, if the caller has it already.
    """
    max_moves = len(space.pairs) + 1
    for _ in range(rounds):
        if fit.support.sum() > max_edges:
            break
        tableau = tableau or _tableau(fit, space)
        counts = np.arange(len(tableau.chosen) + 1)
        if prior is None:
            slab, odds = EdgePrior(0.0).slab, vague_log_odds(counts, len(space.pairs), n_samples)
            offset = np.zeros(len(tableau.chosen))
        else:
            slab, odds = prior.slab, np.full(len(counts), prior.log_odds)
            offset = _structure_odds(fit, space, tableau.chosen)
        proposal = propose(tableau, slab, odds, offset, space.required[tableau.chosen], space.nonnegative, max_moves)
        if np.array_equal(proposal.inside, tableau.inside):
            break
        support, weights = np.zeros_like(fit.support), np.zeros_like(fit.weights)
        support[tableau.chosen], weights[tableau.chosen] = proposal.inside, proposal.weights
        moved = fit.refit(support, weights)
        if fit.deviance - moved.deviance > proposal.needed_drop:
            fit, tableau = moved, None
        elif (max_moves := proposal.n_moves // 2) == 0:
            break
    return fit


def _learn(fit: Objective, tableau: Tableau, space: PairSpace, n_samples: float) -> EdgePrior:
    estimate, std_error = tableau.conditional()
    possible = (estimate > 0) | (not space.nonnegative)
    offset = _structure_odds(fit, space, tableau.chosen[possible])
    return learn_prior(estimate[possible], std_error[possible], len(space.pairs), n_samples, offset)


def refine(fit: Fit, space: PairSpace, n_samples: float) -> tuple[Fit, EdgePrior]:
    """Learn the prior from a searched fit and search again under it, until that changes nothing."""
    prior = vague_prior(int(fit.support.sum()), len(space.pairs), n_samples)
    for _ in range(3):
        tableau = _tableau(fit, space)
        prior = _learn(fit, tableau, space, n_samples)
        before, fit = fit, search(fit, space, n_samples, prior, rounds=4, tableau=tableau)
        if fit is before:
            break
    return fit, prior


def posterior_deviance(fit: Objective, space: PairSpace, prior: EdgePrior) -> float:
    """Like `penalised_deviance` under a learnt prior, which favours a fit whose weights resemble each other."""
    if not fit.support.any():
        return fit.deviance
    weight, std_error = Tableau.around(fit).conditional()
    prices = (weight / std_error) ** 2 - 2 * prior.posterior_log_odds(weight, std_error)
    return fit.deviance + float(prices.sum()) + 2 * len(space.pairs) * float(np.logaddexp(0, prior.log_odds))


@dataclass(frozen=True)
class Edges:
    pairs: Pairs
    weight: Floats
    std_error: Floats
    probability: Floats


def report_edges(fit: Objective, space: PairSpace, prior: EdgePrior, fdr: float | None = None) -> Edges:
    """The fit's edges with their evidence; with `fdr`, only those that pass that cut."""
    if not fit.support.any():
        return Edges(space.pairs[:0], np.empty(0), np.empty(0), np.empty(0))
    weight, offset = fit.weights[fit.support], _structure_odds(fit, space, np.flatnonzero(fit.support))
    probability = prior.probability(weight, Tableau.around(fit).conditional()[1], offset)
    probability[space.required[fit.support]] = 1.0
    for edge in np.flatnonzero(probability <= 0.5):
        # The search kept it against the quadratic model's advice, so ask the likelihood itself.
        without = fit.support.copy()
        without[np.flatnonzero(fit.support)[edge]] = False
        loss = max(fit.refit(without, fit.weights * without).deviance - fit.deviance, 1e-6)
        implied_error = np.abs(weight[[edge]]) / loss**0.5 + 1e-12
        probability[edge] = prior.probability(weight[[edge]], implied_error, offset[edge])[0]
    keep = select(probability, fdr)
    return Edges(space.pairs[fit.support][keep], weight[keep], standard_errors(fit)[keep], probability[keep])


def standard_errors(fit: Objective) -> Floats:
    """Those of the support's weights, with every other parameter free."""
    return Tableau.around(fit, free_scale=True).conditional()[1]
