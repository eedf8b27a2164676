"""A yardstick for Markov graphs: the errors of a test that is told everything but the pair in question."""

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Mask


def informed_errors(samples: Floats, adjacency: sp.csr_array) -> int:
    """Score every pair given the rest of the true graph, and cut at the best threshold.

    The score is the better of two: the mean z-score of the pair's two ends, and the combination
    that the neighbourhood search uses. This code shares nothing with that search.
    """
    truth, correlation, n_rows = adjacency.toarray() != 0, np.corrcoef(samples.T), len(samples)
    n_nodes = len(truth)
    slopes, partial = np.eye(n_nodes), np.zeros((n_nodes, n_nodes))
    own_variance, far_variance = np.ones((2, n_nodes, n_nodes))
    slopes_without = {}
    for node in range(n_nodes):
        neighbours = np.flatnonzero(truth[node])
        for left_out in [None, *neighbours]:
            given = neighbours[neighbours != left_out]
            far = np.arange(n_nodes) if left_out is None else np.array([left_out])
            cross = correlation[np.ix_(given, np.append(node, far))]
            solved = np.linalg.solve(correlation[np.ix_(given, given)], cross)
            variance = np.maximum(1 - (cross * solved).sum(axis=0), 1e-12)
            own_variance[node, far], far_variance[node, far] = variance[0], variance[1:]
            covariance = correlation[node, far] - solved[:, 0] @ cross[:, 1:]
            partial[node, far] = covariance / np.sqrt(variance[0] * variance[1:])
            if left_out is None:
                slopes[node, given] = -solved[:, 0]
            else:
                slopes_without[node, left_out] = np.append(node, given), np.append(1, -solved[:, 0])
    residual = slopes @ correlation @ slopes.T
    for (node, far), (members, weights) in slopes_without.items():
        far_members, far_weights = slopes_without[far, node]
        residual[node, far] = weights @ correlation[np.ix_(members, far_members)] @ far_weights

    left = n_rows - 2.5 - truth.sum(axis=1)[:, None] + truth
    z = _z_scores(partial, left)
    z_residual = _z_scores(residual / np.sqrt(own_variance * own_variance.T), n_rows - 2.5)
    ratio = np.maximum(far_variance / own_variance.T * left.T / left, 1)
    combined = (np.sqrt(ratio) * z + np.sqrt(ratio.T) * z.T - z_residual) / np.sqrt(ratio + ratio.T - 1)
    upper = np.triu_indices(n_nodes, 1)
    return min(_fewest_errors(np.abs(score[upper]), truth[upper]) for score in (combined, z + z.T))


def _z_scores(correlation: Floats, freedom: Floats | float) -> Floats:
    return np.sign(correlation) * np.sqrt(-freedom * np.log(np.maximum(1 - correlation**2, 1e-12)))


def _fewest_errors(score: Floats, is_edge: Mask) -> int:
    gained = np.cumsum(np.where(is_edge[np.argsort(-score)], 1, -1))
    return int(is_edge.sum() - max(gained.max(), 0))
