"""Starting values for the likelihood: from the correlation, or from a fit of another form."""

from collections.abc import Iterator

import numpy as np

from undergraph.arrays import Floats, Pairs
from undergraph.filters import Filter
from undergraph.likelihood.model import MARKOV, POWER, Form, Point
from undergraph.likelihood.objective import CovarianceFit
from undergraph.problem import GraphEstimate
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
    clear = sizes > np.sqrt((1.5 * np.log(n_nodes) + 3) / n_samples)
    return np.where(clear, weights, 0.0) * largest(sizes, 3 * n_nodes)


def resumed(
    correlation: Floats, n_samples: float, space: PairSpace, start: GraphEstimate, form: Form | None = None
) -> CovarianceFit:
    """Another solver's answer, not yet polished. Unless `form` says otherwise, Markov becomes a power filter."""
    known = start.filter or Filter()
    form, coefficients = form or Form.of(known), known.coefficients
    if known.family == "markov" and form is not MARKOV:
        form, coefficients = POWER, (-1.0,)
    weights = space.aligned(start.pairs, start.weight)
    return CovarianceFit.starting_from(correlation, n_samples, space, form, weights, np.array(coefficients))


def largest(sizes: Floats, count: int) -> Floats:
    """A mask of the `count` largest sizes."""
    return sizes >= (np.partition(sizes, -count)[-count] if count < len(sizes) else -np.inf)


def _power_shape(form: Form, coefficients: Floats) -> float:
    """The shape of the power filter that is most like the given one."""
    if form.family == "log-polynomial":
        return float(np.clip(-2 * coefficients[0], -0.9, 0.9))
    return float(coefficients[0]) if len(coefficients) else -1.0


def recast(fit: CovarianceFit, form: Form, rival: float = np.inf) -> CovarianceFit:
    """Fit another form on the same support. Give up early if the deviance will not get down to `rival`."""
    point = fit.point
    trials: list[tuple[Floats, Floats, Floats | None]] = []
    for weights, coefficients in _translations(point, form):
        if form.operator == point.form.operator:
            trials.append((weights, coefficients, point.log_scale))
        else:
            trials += [(*each, None) for each in _other_operator(point.pairs, form, weights, coefficients)]
    points = [Point.at(point.correlation, point.n_samples, form, point.pairs, *trial) for trial in trials]
    nearest = min(filter(None, points), key=lambda point: point.deviance, default=None)
    nearest = nearest or Point.inside_domain(point.correlation, point.n_samples, form, point.pairs, *trials[0][:2])
    return CovarianceFit.polished(fit.space, fit.support, nearest, rival=rival)


def _translations(point: Point, form: Form) -> Iterator[tuple[Floats, Floats]]:
    """Weights and coefficients of another family that give nearly the point's own covariance."""
    if form.family == "log-polynomial":
        powers = point.eigenvalues[:, None] ** np.arange(2, form.degree + 1)
        gram = powers.T @ powers
        gram += np.diag(1e-3 + 1e-10 * gram.diagonal())
        yield point.weights, np.linalg.solve(gram, powers.T @ (point.terms.value - point.eigenvalues))
        return
    shape = _power_shape(point.form, point.coefficients)
    # A filter that rises faster than Markov keeps its pole where it is, by larger weights.
    stretch = max(-shape, 1.0)
    if form.family == "markov":
        yield point.weights * stretch, np.empty(0)
    elif form.family == "power":
        yield point.weights, np.array([shape])
    elif point.form.family == "noisy-power":
        yield point.weights, point.coefficients
    else:
        least = np.exp(min(point.terms.value.min(), 0.0))
        for floor in (0.05 * least, 0.4 * least):
            yield point.weights * stretch * (1 - floor), np.array([shape / stretch, floor])


def _other_operator(pairs: Pairs, form: Form, weights: Floats, coefficients: Floats) -> Iterator[tuple[Floats, Floats]]:
    """To first order, the Laplacian's diagonal only rescales each node by sqrt(1 - shape * degree)."""
    shape = _power_shape(form, coefficients)
    floor = coefficients[1] if form.family == "noisy-power" else 0.0
    weights = weights / (1 - floor)

    def stretch(laplacian_weights: Floats) -> Floats:
        degree = np.bincount(pairs.ravel(), np.repeat(np.abs(laplacian_weights), 2))
        return np.sqrt(np.clip(1 - shape * degree, 0.3, 100))[pairs].prod(axis=1)

    def stretched(factors: Floats) -> tuple[Floats, Floats]:
        if not floor or not len(pairs):
            return weights * factors, coefficients
        lowered = floor / (floor + (1 - floor) * np.median(factors))
        return weights * factors * (1 - lowered), np.array([shape, min(lowered, 0.9)])

    factors = stretch(weights)
    if form.operator == "adjacency":
        yield stretched(1 / factors)
        return
    for step in range(1, 13 if shape < -0.3 else 2):
        factors = stretch(weights * factors)
        if step in (1, 3, 12):
            yield stretched(factors)
