"""A sparse W for which a W + W^2 is near a given matrix off the diagonal, by simulated annealing.

Descent ends in local optima, above all on trees: any member of a clique can pass for its centre, and
the true centre takes over only if all of its edges move at once. So beside drawing one weight at a
time, the chain lets two nodes trade places. A sweep costs O(N^2).
"""

import numpy as np

from undergraph.arrays import Floats, Pairs
from undergraph.compiled import lean_kernel, summing_kernel

_CANDIDATES_PER_NODE = 10
_SWEEPS = 6
"""At each temperature."""
_HOT, _COLD = 0.3, 0.08
"""In squares of a typical entry. A graph forms and freezes between these temperatures."""
_LOG_ODDS_AGAINST_EDGE = 2.5


def annealed_root(matrix: Floats, noise: float, n_temperatures: int, *, faint: bool = False) -> Floats:
    """W, with a zero diagonal. Relabelling or negating nodes does the same to W.

    The energy is half the squared residual plus a price for each edge. In the end that price is at least what noise
    would gain at the best of all pairs. The direct share a is refitted at each temperature, but stays below the root
    of a typical entry, beyond which W would merely copy the matrix.

    Edges are sought among the largest entries above `noise`. If `faint`, only those under half of a typical one count,
    and a has half the bound: on a bipartite graph the two-step pairs would otherwise explain one another.
    """
    target = matrix - np.diag(matrix.diagonal())
    pairs = np.column_stack(np.triu_indices(len(target), 1))
    sizes, weights = np.abs(target[*pairs.T]), np.zeros_like(target)
    if not sizes.any():
        return weights
    typical = np.average(sizes, weights=sizes**2)
    barred = (sizes < noise) | (faint & (sizes > typical / 2))
    pairs, n_candidates = pairs[np.lexsort((-sizes, barred))], min(_CANDIDATES_PER_NODE * len(target), np.sum(~barred))
    direct = most = np.sqrt(typical) / (2 if faint else 1)
    rng = np.random.default_rng(0)
    for temperature in [*np.geomspace(_HOT, _COLD, n_temperatures) * typical**2, 0.0]:
        model = weights @ weights
        np.fill_diagonal(model, 0)
        if weights.any():
            direct = min(np.vdot(target - model, weights) / np.vdot(weights, weights), most)
        model += direct * weights
        price = _LOG_ODDS_AGAINST_EDGE * max(temperature, _COLD * typical**2)
        if not temperature:
            price = max(price, np.log(len(pairs)) * np.mean((target - model) ** 2))
        _sweep(weights, model, target, pairs, n_candidates, direct, price, temperature, rng)
    return weights


@summing_kernel
def _sweep(
    weights: Floats,
    model: Floats,
    target: Floats,
    pairs: Pairs,
    n_candidates: int,
    direct: float,
    price: float,
    temperature: float,
    rng: np.random.Generator,
) -> None:
    """Visit the edges and the leading pairs, and update `weights` and `model` in place."""
    for sweep in range(_SWEEPS):
        for rank in range(len(pairs)):
            i, j = pairs[rank, 0], pairs[rank, 1]
            if rank >= n_candidates and weights[i, j] == 0:
                continue
            sign = np.copysign(1.0, target[i, j])
            if sweep % 2 and _trade_cost(model, target, i, j, sign) < temperature * rng.standard_exponential():
                _trade(weights, i, j, sign)
                _trade(model, i, j, sign)
            best, curvature = _best_weight(weights, model, target, direct, i, j)
            drawn = 0.0
            if best * sign > 0 and curvature * best**2 / 2 - price > temperature * rng.logistic():
                drawn = sign * abs(sign * best + np.sqrt(temperature / curvature) * rng.standard_normal())
            if drawn != weights[i, j]:
                _set_weight(weights, model, direct, i, j, drawn)


@lean_kernel
def _best_weight(weights: Floats, model: Floats, target: Floats, direct: float, i: int, j: int) -> tuple[float, float]:
    """The energy is quadratic in one weight: its minimum and second derivative."""
    slope, curvature = direct * (target[i, j] - model[i, j]), direct**2 - 2 * weights[i, j] ** 2
    for k in range(len(target)):
        slope += (target[i, k] - model[i, k]) * weights[j, k] + (target[j, k] - model[j, k]) * weights[i, k]
        curvature += weights[i, k] ** 2 + weights[j, k] ** 2
    return weights[i, j] + slope / curvature, curvature


@lean_kernel
def _set_weight(weights: Floats, model: Floats, direct: float, i: int, j: int, weight: float) -> None:
    step = weight - weights[i, j]
    for near, far in ((i, j), (j, i)):
        for k in range(len(model)):
            if weights[far, k] != 0 and k != near:
                model[near, k] = model[k, near] = model[near, k] + step * weights[far, k]
    model[i, j] = model[j, i] = model[i, j] + step * direct
    weights[i, j] = weights[j, i] = weight


@lean_kernel
def _trade_cost(model: Floats, target: Floats, i: int, j: int, sign: float) -> float:
    """What `_trade` adds to the energy."""
    cost = -2 * target[i, j] * model[i, j]
    for k in range(len(target)):
        cost += (target[i, k] - sign * target[j, k]) * (model[i, k] - sign * model[j, k])
    return float(cost)


@lean_kernel
def _trade(matrix: Floats, i: int, j: int, sign: float) -> None:
    """Exchange two nodes of a symmetric matrix with a zero diagonal, and multiply both by a sign."""
    for k in range(len(matrix)):
        if k != i and k != j:
            matrix[i, k], matrix[j, k] = sign * matrix[j, k], sign * matrix[i, k]
            matrix[k, i], matrix[k, j] = matrix[i, k], matrix[j, k]
