"""From a graph's regressions to weights, their standard errors and a positive definite precision matrix."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigvalsh, eigvalsh_tridiagonal
from scipy.linalg.lapack import dpotrf

from undergraph.arrays import Floats, Pairs, symmetric_matrix
from undergraph.limits import DENSE_NODES
from undergraph.problem import Options
from undergraph.wide.regressions import Regressions

_LANCZOS_STEPS = 2000
_LEAST_GAP = 1e-4


class Weights(NamedTuple):
    partial_correlation: Floats
    std_error: Floats
    diagonal: Floats
    """Of the precision matrix."""


def precision_matrix(edges: Pairs, weights: Weights) -> sp.csr_array:
    n_nodes, root = len(weights.diagonal), np.sqrt(weights.diagonal)
    first, second = edges.T
    entries, nodes = -weights.partial_correlation * root[first] * root[second], np.arange(n_nodes)
    positions = np.concatenate([first, second, nodes]), np.concatenate([second, first, nodes])
    return sp.csr_array((np.concatenate([entries, entries, weights.diagonal]), positions), shape=(n_nodes, n_nodes))


def estimate_weights(
    regressions: Regressions, edges: Pairs, correlations: Floats, options: Options, signs: Floats | float = 0.0
) -> Weights:
    """A closed form near the maximum-likelihood estimate, from the regressions on `edges`.

    Each end's regression estimates the precision's entry, and the two are averaged with the shares
    that minimise the variance. The diagonal then solves (K S)_ii = 1, as maximum likelihood does.
    A weight is held to its entry of `signs`, where that is not 0.
    """
    n_nodes, n_samples = len(regressions.degree), regressions.n_samples
    ends = regressions.ends(edges)
    partial, variance, far_variance = ends[:, 0:6:3].T, ends[:, 1:6:3].T, ends[:, 2:6:3].T
    degree = regressions.degree[edges.T]
    is_hub = degree > regressions.capacity
    left = np.maximum(n_samples + 1 - np.minimum(degree, regressions.capacity), 1.0)

    unexplained = np.maximum(1 - partial**2, 1e-12)
    share = np.maximum(far_variance / variance[::-1] - 1, 0) + 0.02
    share[is_hub & ~is_hub[::-1]] = 0
    share /= share.sum(axis=0)
    entry = (share * partial * left / (n_samples * unexplained * np.sqrt(variance * far_variance))).sum(axis=0)
    signs = 1.0 if options.nonnegative else signs
    entry = np.where(entry * signs < 0, 1e-12 * signs, entry)
    diagonal = np.maximum(1 + np.bincount(edges.ravel(), np.repeat(entry * correlations, 2), n_nodes), 1.0)
    residual = 1 / diagonal[edges.T]
    weight = entry * np.sqrt(residual[0] * residual[1])
    weight *= _shrinkage(n_nodes, edges, weight, options)

    # The delta method, on the two slopes and the two residual variances that make up a weight.
    square = np.minimum(weight**2, 1 - 1e-12)
    residual = np.where(is_hub, residual, variance * unexplained * n_samples / left)
    slope = np.minimum(residual[::-1] / far_variance, 1 - square)
    overlap = ends[:, 6] * np.sqrt(residual[0] * residual[1]) / (far_variance[0] * far_variance[1])
    between = np.where(is_hub[0], np.sqrt(slope[0] * slope[1]), slope[0] * slope[1] - weight * overlap)
    tilt = share[0] - share[1]
    spread = (share**2 * slope).sum(axis=0) + 2 * share[0] * share[1] * between
    spread += tilt * square * (tilt * (1 - square) - 2 * (share[0] * slope[0] - share[1] * slope[1]))
    spread = np.clip(spread, 0.1 * slope.min(axis=0) * (1 - square), (1 - square) ** 2)
    return Weights(weight, np.sqrt(spread / (share * left).sum(axis=0)), diagonal)


def _shrinkage(n_nodes: int, edges: Pairs, weight: Floats, options: Options) -> float:
    """A multiplier for the weights W that makes 1 - W positive definite: 1 if it is so already."""
    if np.bincount(edges.ravel(), np.repeat(np.abs(weight), 2), n_nodes).max() < 1 - 1e-9:
        return 1.0
    if n_nodes <= DENSE_NODES:
        matrix = np.eye(n_nodes) * (1 - 1e-12)
        matrix[edges[:, 1], edges[:, 0]] = -weight
        if dpotrf(matrix, lower=True)[1] == 0:
            return 1.0
        top = 1 - float(eigvalsh(matrix, subset_by_index=(0, 0))[0])
    else:
        top = _eigenvalue_bound(symmetric_matrix(n_nodes, edges, weight), options)
        if top < 1:
            return 1.0
    # The overshoot shows how noisy the top eigenvalue is; a gap much smaller would overstate that mode's variance.
    return (1 - min(max((top - 1) / 2, _LEAST_GAP), 0.1)) / top


def _eigenvalue_bound(matrix: sp.csr_array, options: Options) -> float:
    """An upper bound on the top eigenvalue, refined until it is below 1 or close to the eigenvalue.

    After k Lanczos steps from a random start, the chance that the top Ritz value falls short by more
    than a share e of the spectrum's width is below 1.648 sqrt(n) exp(-sqrt(e) (2k - 1))
    (Kuczynski and Wozniakowski, 1992). The bound sets that chance to 1e-6.
    """
    n_nodes = matrix.shape[0]
    vector = np.random.default_rng(options.seed).standard_normal(n_nodes)
    vector /= np.linalg.norm(vector)
    previous, length = np.zeros(n_nodes), 0.0
    diagonal: list[float] = []
    lengths: list[float] = []
    for step in range(1, _LANCZOS_STEPS + 1):
        previous *= -length
        previous += matrix @ vector
        diagonal.append(float(previous @ vector))
        previous -= diagonal[-1] * vector
        length = math.sqrt(previous @ previous)
        exhausted = length < 1e-12
        if exhausted or step % 25 == 0:
            options.progress("Checking the precision matrix", step, _LANCZOS_STEPS)
            low, top = (
                float(eigvalsh_tridiagonal(diagonal, lengths, select="i", select_range=(rank, rank))[0])
                for rank in (0, step - 1)
            )
            shortfall = 0.0 if exhausted else (math.log(1.648e6 * math.sqrt(n_nodes)) / (2 * step - 1)) ** 2
            margin = (top - low) * shortfall / (1 - shortfall) + 1e-12
            if exhausted or top + margin < 1 or margin < (top - 1) / 2:
                break
        lengths.append(length)
        previous /= length
        previous, vector = vector, previous
    return top + margin
