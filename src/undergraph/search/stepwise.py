"""Greedy additions and removals on a quadratic model of the deviance, by the sweep operator."""

from dataclasses import dataclass

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.compiled import kernel
from undergraph.search.newton import inverse_root
from undergraph.search.objective import Objective
from undergraph.selection import log_bayes_factor


@dataclass(frozen=True)
class Tableau:
    """A fit's quadratic model over a working set of pairs, swept on the support, which comes first.

    Each pair is measured in a unit that makes its information 1.
    """

    chosen: Ints
    inside: Mask
    unit: Floats
    matrix: Floats
    solution: Floats
    """The weight of a pair inside the support; the gradient for one outside."""

    @classmethod
    def around(
        cls, fit: Objective, n_outside: int = 0, *, nonnegative: bool = False, free_scale: bool = False
    ) -> "Tableau":
        """The working set is the support and the `n_outside` other pairs with the largest scores."""
        others = np.flatnonzero(~fit.support)
        if not n_outside:
            others = others[:0]
        elif len(others) > n_outside:
            scores = fit.scores()
            promise = scores if nonnegative else np.abs(scores)
            others = others[np.argpartition(-promise[others], n_outside)[:n_outside]]
        return cls.including(fit, others, free_scale=free_scale)

    @classmethod
    def including(cls, fit: Objective, others: Ints, *, free_scale: bool = False) -> "Tableau":
        """The working set is the support and some pairs outside it."""
        edges = np.flatnonzero(fit.support)
        chosen, k = np.concatenate([edges, others]), len(edges)
        information, gradient = fit.quadratic(chosen)
        unit = np.maximum(information.diagonal(), 1e-12) ** -0.5
        matrix = information * unit * unit[:, None]
        if information.diagonal().min(initial=1.0) <= 1e-12:  # What such a pair shares with others is rounding.
            np.clip(matrix, -1, 1, out=matrix)
            np.fill_diagonal(matrix, 1.0)
        weights = fit.weights[edges] / unit[:k]
        if not free_scale:
            _hold_scale(matrix[:k, :k], weights)
        solution = gradient * unit + matrix[:, :k] @ weights
        if k:
            root = inverse_root(matrix[:k, :k])
            half, half_solution = root @ matrix[:k, k:], root @ solution[:k]
            matrix[k:, k:] -= half.T @ half
            matrix[:k, :k] = -(root.T @ root)
            matrix[:k, k:] = root.T @ half
            matrix[k:, :k] = matrix[:k, k:].T
            solution[k:] -= half_solution @ half
            solution[:k] = half_solution @ root
        return cls(chosen, np.arange(len(chosen)) < k, unit, matrix, solution)

    def conditional(self) -> tuple[Floats, Floats]:
        """Each pair's weight and standard error, given the rest of the support."""
        pivot = np.maximum(np.abs(self.matrix.diagonal()), _SMALLEST_PIVOT)
        estimate = np.where(self.inside, self.solution, self.solution / pivot)
        return estimate * self.unit, np.sqrt(np.where(self.inside, pivot, 1 / pivot)) * self.unit


_SMALLEST_PIVOT = 1e-7
"""A pair with less information of its own than this cannot be told from the edges already there."""


def _hold_scale(information: Floats, weights: Floats) -> None:
    """Stiffen the direction that scales all weights at once, where the other parameters can mimic it.

    Left loose, the quadratic model would believe that any edge is cheaply removed by shrinking them all.
    """
    squares = weights @ weights
    lacking = min(1.0, len(weights) / 50) * squares - weights @ information @ weights
    if lacking > 0:
        information += lacking / squares**2 * np.outer(weights, weights)


@dataclass(frozen=True)
class Proposal:
    inside: Mask
    weights: Floats
    n_moves: int
    needed_drop: float
    """The fall in deviance above which the moves raise the posterior; negative when they simplify the graph."""


def propose(
    tableau: Tableau,
    slab: Floats,
    odds_by_count: Floats,
    offset: Floats,
    fixed: Mask,
    nonnegative: bool,
    max_moves: int,
) -> Proposal:
    """Toggle the pair that gains the most posterior, until none gains.

    `odds_by_count[k]` is a typical pair's prior log odds given k other edges, and `offset` is each
    pair's own share. A `fixed` pair is never toggled.
    """
    inside, solution = tableau.inside.copy(), tableau.solution.copy()
    updates = np.empty((min(max_moves, 2 * len(inside)), len(inside) + 1))
    diagonal, column = tableau.matrix.diagonal().copy(), np.empty(len(inside))
    n_moves, needed_drop = _toggle_greedily(
        tableau.matrix, diagonal, solution, tableau.unit, inside, int(inside.sum()),
        slab, odds_by_count, offset, fixed, nonnegative, updates, column,
    )  # fmt: skip
    return Proposal(inside, np.where(inside, solution * tableau.unit, 0.0), n_moves, needed_drop)


@kernel
def _toggle_greedily(
    matrix: Floats,
    diagonal: Floats,
    solution: Floats,
    unit: Floats,
    inside: Mask,
    count: int,
    slab: Floats,
    odds_by_count: Floats,
    offset: Floats,
    fixed: Mask,
    nonnegative: bool,
    updates: Floats,
    column: Floats,
) -> tuple[int, float]:
    """A sweep is a rank-one update. Each is kept as a row of `updates` (vector, then pivot), and only
    the column that the next sweep needs is brought up to date."""
    size, needed_drop = len(inside), 0.0
    for move in range(len(updates)):
        best, best_gain, best_price = -1, 1e-6, 0.0
        for e in range(size):
            pivot = abs(diagonal[e])
            if fixed[e] or pivot < _SMALLEST_PIVOT:
                continue
            chi_square = solution[e] ** 2 / pivot
            odds = odds_by_count[count - inside[e]] + offset[e]
            if inside[e]:
                odds += log_bayes_factor(solution[e] * unit[e], pivot**0.5 * unit[e], slab)
                if nonnegative and solution[e] < 0:
                    odds = -1e9 - chi_square
                gain, price = -odds, 2 * odds - chi_square
            elif 0.5 * chi_square + odds > best_gain and not (nonnegative and solution[e] < 0):
                gain = odds + log_bayes_factor(solution[e] / pivot * unit[e], unit[e] / pivot**0.5, slab)
                price = chi_square - 2 * gain
            else:
                continue
            if gain > best_gain:
                best, best_gain, best_price = e, gain, price
        if best < 0:
            return move, needed_drop

        for e in range(size):
            column[e] = matrix[best, e]
        for earlier in range(move):
            factor = updates[earlier, best] / updates[earlier, size]
            for e in range(size):
                column[e] -= factor * updates[earlier, e]
        change, pivot, value = -1 if inside[best] else 1, diagonal[best], solution[best]
        column[best] = pivot - change
        for e in range(size):
            updates[move, e] = column[e]
            diagonal[e] -= column[e] * column[e] / pivot
            solution[e] -= column[e] * value / pivot
        updates[move, size], diagonal[best] = pivot, -1 / pivot
        inside[best] = not inside[best]
        count += change
        needed_drop += best_price
    return len(updates), needed_drop
