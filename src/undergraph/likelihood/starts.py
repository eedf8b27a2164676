"""Starting values for the likelihood: from the correlation, or from a fit of another form."""

import numpy as np
from scipy.linalg import eigh

from undergraph.arrays import Floats
from undergraph.likelihood.model import Form, Point
from undergraph.likelihood.objective import CovarianceFit
from undergraph.search import PairSpace


def inverted_weights(correlation: Floats, n_samples: float, space: PairSpace, shape: float) -> Floats:
    """Undo the power filter of this shape on the correlation's eigenvalues, and keep the clear entries."""
    n_nodes = len(correlation)
    values, vectors = np.linalg.eigh(correlation)
    ridge = min(1.0, (n_nodes / n_samples) ** 2) + 1e-6
    values = (np.maximum(values, 0) + ridge) / (1 + ridge)
    if shape == 0:
        matrix = (vectors * np.log(values)) @ vectors.T
    else:
        matrix = (vectors * values**shape) @ vectors.T
        root = np.sqrt(matrix.diagonal())
        matrix /= shape * root * root[:, None]
    weights = matrix[space.pairs[:, 0], space.pairs[:, 1]]
    sizes = weights if space.nonnegative else np.abs(weights)
    return np.where(sizes > np.sqrt((1.5 * np.log(n_nodes) + 3) / n_samples), weights, 0.0) * _largest(sizes, 3 * n_nodes)


def _largest(sizes: Floats, count: int) -> Floats:
    """A mask of the `count` largest sizes."""
    return sizes >= (np.partition(sizes, -count)[-count] if count < len(sizes) else -np.inf)


def commuting_weights(correlation: Floats, space: PairSpace) -> list[Floats]:
    """Sparse matrices that nearly commute with the correlation, each at spectral radius about 1.

    Under a non-monotone filter the strongest correlations may all be non-edges, but W still commutes.
    """
    n_nodes = len(correlation)
    entries = correlation[space.pairs[:, 0], space.pairs[:, 1]]
    chosen = np.flatnonzero(_largest(np.abs(entries), 8 * n_nodes))
    first, second = space.pairs[chosen].T
    square, identity = correlation @ correlation, np.eye(n_nodes)

    def crossed(left: Floats, right: Floats) -> Floats:
        return left[first][:, first] * right[second][:, second] + left[first][:, second] * right[second][:, first]

    gram = crossed(square, identity) + crossed(identity, square) - 2 * crossed(correlation, correlation)
    starts = []
    for vector in eigh(gram, subset_by_index=(0, min(1, len(chosen) - 1)))[1].T:
        weights = np.zeros(len(entries))
        weights[chosen] = vector * _largest(np.abs(vector), 2 * n_nodes)
        weights *= np.copysign(np.sqrt(n_nodes / 8 / (weights @ weights)), weights @ entries)
        starts.append(np.maximum(weights, 0) if space.nonnegative else weights)
    return starts


def power_shape(point: Point) -> float:
    """The shape of the power filter that is most like the point's own."""
    if point.form.family == "log-polynomial":
        return float(np.clip(-2 * point.coefficients[0], -0.9, 0.9))
    return float(point.coefficients[0]) if len(point.coefficients) else -1.0


def recast(fit: CovarianceFit, form: Form, degree: int = 3) -> CovarianceFit:
    """Fit another form on the same support. `degree` is that of a log-polynomial."""
    point, space = fit.point, fit.space
    shape, weights = power_shape(point), fit.weights
    if form.operator != point.form.operator:
        weights = _other_operator(weights, space, shape, form)
    if form.family == "log-polynomial":
        powers = point.eigenvalues[:, None] ** np.arange(2, degree + 1)
        ridge = 1e-3 * np.eye(degree - 1)
        coefficients = np.linalg.solve(powers.T @ powers + ridge, powers.T @ (point.terms.value - point.eigenvalues))
    else:
        floor = 0.2 * np.exp(min(point.terms.value.min(), 0.0))
        coefficients = np.array({"markov": [], "power": [shape], "noisy-power": [shape, floor]}[form.family])
    fresh = None
    if form.operator == point.form.operator:
        arguments = point.correlation, point.n_samples, form, point.pairs, point.weights, coefficients
        fresh = Point.at(*arguments, point.log_scale)
    if fresh is None:
        return CovarianceFit.starting_from(point.correlation, point.n_samples, space, form, weights, coefficients)
    return CovarianceFit.polished(space, fit.support, fresh)


def _other_operator(weights: Floats, space: PairSpace, shape: float, form: Form) -> Floats:
    """To first order, the Laplacian's diagonal only rescales each node by sqrt(1 - shape * degree)."""
    first, second = space.pairs.T

    def stretch(laplacian_weights: Floats) -> Floats:
        sizes = np.abs(laplacian_weights)
        degree = np.bincount(first, sizes, space.n_nodes) + np.bincount(second, sizes, space.n_nodes)
        root = np.sqrt(np.clip(1 - shape * degree, 0.3, 100))
        return root[first] * root[second]

    if form.operator == "adjacency":
        return weights / stretch(weights)
    converted = weights
    for _ in range(12):
        converted = weights * stretch(converted)
    return converted
