"""Partial correlations on a given graph, with each sample's influence on them.

An estimate's error is, to first order, the mean of its samples' influences. Their spread gives standard errors that
assume neither Gaussian tails nor that the graph is right.
"""

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Pairs

_NEGLIGIBLE = 1e-10
"""A variance below this is rounding error: preparation has put all variables on a scale of 1."""


def _mean(variables: Floats) -> Floats:
    seen = ~np.isnan(variables)
    return variables.sum(axis=1, keepdims=True, where=seen) / np.maximum(seen.sum(axis=1, keepdims=True), 1)


def centred(variables: Floats) -> Floats:
    return variables - _mean(variables)


def standardised(variables: Floats) -> Floats:
    """Mean 0 and variance 1 in each variable, or zeros in a constant one. Empty cells stay empty."""
    variables = centred(variables)
    variance = _mean(variables**2)
    return variables / np.sqrt(np.where(variance > _NEGLIGIBLE, variance, np.inf))


def mean_square(values: Floats) -> Floats:
    return np.vecdot(values, values) / values.shape[1]


def partial_correlations(variables: Floats, pairs: Pairs) -> tuple[Floats, Floats]:
    """Each pair's weight, and the samples' influences on it, shape (pairs, samples). `variables` are centred.

    Each node is regressed on its neighbours in `pairs`. With slope b_ij and residual deviation s_i, the weight is
    the mean of b_ij s_j / s_i and b_ji s_i / s_j, both of which are the partial correlation if the graph is Markov.
    A pair at a node that is constant, or that its neighbours determine, has no weight and no influence.
    """
    (n_nodes, n_samples), n_arcs = variables.shape, 2 * len(pairs)
    node, neighbour = np.concatenate([pairs, pairs[:, ::-1]]).T
    degree = np.bincount(node, minlength=n_nodes)[node]
    order = np.lexsort([node, degree])
    slope, terms = np.empty(n_arcs), np.zeros((n_arcs + n_nodes, n_samples))
    on_slopes, residual = terms[:n_arcs], terms[n_arcs:]
    for size, first, count in zip(*np.unique(degree[order], return_index=True, return_counts=True), strict=True):
        arcs = order[first : first + count].reshape(-1, size)
        targets, predictors = node[arcs[:, 0]], variables[neighbour[arcs]]
        inverse = np.linalg.inv(predictors @ predictors.mT / n_samples + _NEGLIGIBLE * np.eye(size))
        levers = np.matmul(inverse, predictors, out=on_slopes[first : first + count].reshape(predictors.shape))
        slope[arcs] = np.vecdot(levers, variables[targets, None]) / n_samples
        residual[targets] = variables[targets] - (slope[arcs][:, None] @ predictors)[:, 0]
        levers *= residual[targets, None]

    variance = np.square(residual, out=residual).mean(axis=1)
    variance[variance < _NEGLIGIBLE] = np.inf
    known = np.isfinite(variance[node] + variance[neighbour])
    units = np.sqrt(np.divide(variance[neighbour], variance[node], out=np.zeros(n_arcs), where=known)) / 2
    forward, backward = np.split(slope * units, 2)
    # A pair's influence has four terms: through its two slopes, and through its two residual variances.
    through_variances = (np.outer(forward - backward, [-1, 1]) / 2 / variance[pairs]).T.ravel()
    places = np.arange(2 * n_arcs) % max(len(pairs), 1), np.concatenate([np.argsort(order), n_arcs + node])
    mixing = sp.csr_array((np.concatenate([units, through_variances]), places), (len(pairs), len(terms)))
    return forward + backward, mixing @ terms
