"""The eigenspace paper's formulas, written out with Kronecker products. Slow, and plain to check."""

from itertools import combinations

import numpy as np


def delta(matrix):
    """The operator A -> K A - A K, on matrices laid out row by row."""
    identity = np.eye(len(matrix))
    return np.kron(matrix, identity) - np.kron(identity, matrix.T)


def gaussian_sigma(covariance):
    n_nodes = len(covariance)
    product = np.kron(covariance, covariance)
    return product + product.reshape(-1, n_nodes, n_nodes).transpose(0, 2, 1).reshape(product.shape)


def empirical_sigma(samples):
    centred = samples - samples.mean(axis=0)
    return np.cov(np.array([np.outer(row, row).ravel() for row in centred]).T, bias=True)


def pairs_of(support, directed=False):
    return [tuple(pair) for pair in np.argwhere(support if directed else np.triu(support)).tolist()]


def basis(n_nodes, pairs, directed=False):
    columns = np.zeros((n_nodes, n_nodes, len(pairs)))
    for k, (i, j) in enumerate(pairs):
        columns[i, j, k] = 1
        if not directed:
            columns[j, i, k] = 1
    return columns.reshape(n_nodes**2, -1)


def affine_space(pairs, v, directed=False):
    """A point a0 with v'a0 = 1, and the basis Phi of the differences."""
    columns = basis(len(v), pairs, directed)
    sums = v.ravel() @ columns
    pivot = np.abs(sums).argmax()
    start = columns[:, pivot] / sums[pivot]
    return start, np.delete(columns - np.outer(start, sums), pivot, axis=1)


def fit(matrix, sigma, n_samples, pairs, v, directed=False):
    """W, its cost and its standard errors: equations 1 and 2, and Theorem 7."""
    start, phi = affine_space(pairs, v, directed)
    operator = delta(matrix)
    inverse = np.linalg.pinv(operator @ phi)
    w = start - phi @ inverse @ operator @ start
    noise = delta(w.reshape(matrix.shape))
    omega = inverse @ noise @ sigma @ noise.T @ inverse.T
    variances = np.diag(phi @ omega @ phi.T) / n_samples
    return w.reshape(matrix.shape), np.sum((operator @ w) ** 2), np.sqrt(variances).reshape(matrix.shape)


def backward(matrix, sigma, n_samples, support, v, directed=False):
    """Algorithm 1: the pairs in the order of their removal, and each step's cost."""
    pairs, removed, costs = pairs_of(support, directed), [], []
    while len(pairs) > 1:
        weights, cost, std_error = fit(matrix, sigma, n_samples, pairs, v, directed)
        removed.append(min(pairs, key=lambda pair: abs(weights[pair]) / std_error[pair]))
        pairs.remove(removed[-1])
        costs.append(cost)
    return removed, costs


def nested(matrix, sigma, n_samples, smaller, larger, v):
    """Proposition 8: T, and the eigenvalues of Gamma."""
    fits, projectors = [], []
    for support in (smaller, larger):
        fits.append(fit(matrix, sigma, n_samples, pairs_of(support), v))
        image = delta(matrix) @ affine_space(pairs_of(support), v)[1]
        projectors.append(image @ np.linalg.pinv(image))
    spread = (projectors[1] - projectors[0]) @ delta(fits[0][0])
    return n_samples * (fits[0][1] - fits[1][1]), np.linalg.eigvalsh(spread @ sigma @ spread.T)


def all_misfits(matrix, support):
    """For every nonempty subset of the support, the least ||K A - A K|| / ||A||."""
    pairs = pairs_of(support)
    columns = basis(len(matrix), pairs)
    images = np.linalg.qr(delta(matrix) @ (columns / np.linalg.norm(columns, axis=0)), mode="r")
    misfits = {}
    for size in range(1, len(pairs) + 1):
        subsets = list(combinations(range(len(pairs)), size))
        least = np.linalg.svd(images.T[np.array(subsets)], compute_uv=False)[:, -1]
        misfits |= {tuple(pairs[k] for k in subset): value for subset, value in zip(subsets, least, strict=True)}
    return misfits


def commutant_dimension(weights, allowed):
    columns = basis(len(weights), pairs_of(allowed))
    return columns.shape[1] - np.linalg.matrix_rank(delta(weights) @ columns, tol=1e-10)
