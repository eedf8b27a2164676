"""Partial correlations on a given graph, with each sample's influence on them.

An estimate's error is, to first order, the mean of its samples' influences. Their spread gives standard errors that
assume neither Gaussian tails nor that the graph is right.
"""

import numpy as np

from undergraph.arrays import Floats, Pairs

_NEGLIGIBLE = 1e-10
"""A variance below this is rounding error: preparation has put all variables on a scale of 1."""


def standardised(variables: Floats) -> Floats:
    """Mean 0 and variance 1 in each variable, or zeros in a constant one. Empty cells stay empty."""
    seen = ~np.isnan(variables)
    count = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    centred = variables - variables.sum(axis=1, keepdims=True, where=seen) / count
    variance = np.sum(centred**2, axis=1, keepdims=True, where=seen) / count
    return centred / np.sqrt(np.where(variance > _NEGLIGIBLE, variance, np.inf))


def partial_correlations(variables: Floats, pairs: Pairs) -> tuple[Floats, Floats]:
    """Each pair's weight, and the samples' influences on it, shape (pairs, samples). `variables` are centred.

    Each node is regressed on its neighbours in `pairs`. With slope b_ij and residual deviation s_i, the weight is
    the mean of b_ij s_j / s_i and b_ji s_i / s_j, both of which are the partial correlation if the graph is Markov.
    A pair at a node that is constant, or that its neighbours determine, has no weight and no influence.
    """
    n_samples = variables.shape[1]
    node, neighbour = np.concatenate([pairs, pairs[:, ::-1]]).T
    degree = np.bincount(node, minlength=len(variables))
    by_node = np.argsort(node, kind="stable")
    slope, influence = np.empty(len(node)), np.empty((len(node), n_samples))
    residual = variables.copy()
    for size in np.unique(degree[node]):
        arcs = by_node[degree[node[by_node]] == size].reshape(-1, size)
        targets, predictors = node[arcs[:, 0]], variables[neighbour[arcs]]
        levers = np.linalg.pinv(predictors @ predictors.mT / n_samples, _NEGLIGIBLE, hermitian=True) @ predictors
        slope[arcs] = np.vecdot(levers, variables[targets, None]) / n_samples
        residual[targets] -= (slope[arcs][:, None] @ predictors)[:, 0]
        influence[arcs] = levers * residual[targets, None]

    variance = np.vecdot(residual, residual) / n_samples
    varies = variance > _NEGLIGIBLE
    spread = np.sqrt(np.where(varies, variance, 1))
    units = spread[neighbour] / spread[node] * (varies[node] & varies[neighbour]) / 2
    forward, backward = np.split(slope * units, 2)
    influence *= units[:, None]
    on_log_spread = (residual / spread[:, None]) ** 2 / 2
    through_spreads = (forward - backward)[:, None] * (on_log_spread[pairs[:, 1]] - on_log_spread[pairs[:, 0]])
    return forward + backward, influence[: len(pairs)] + influence[len(pairs) :] + through_spreads
