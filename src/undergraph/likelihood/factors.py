"""The likelihood of ``covariance = D f(W) D + L L'``, with the loadings L profiled out.

Given the graph, the best loadings bring the largest eigenvalues of the whitened covariance M down to
the level of the others. With V their eigenvectors, the gradient is the plain one at that lowered M,
and each parameter's J enters the Fisher information as ``(I - V V') J (I - V V')``.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from undergraph.arrays import Floats, Ints, Mask, Pairs
from undergraph.likelihood.model import MARKOV, POWER, Form, Point
from undergraph.likelihood.starts import inverted_weights
from undergraph.problem import GraphEstimate, Options
from undergraph.search import PairSpace, damped_newton, penalised_deviance, profile_out, search

_MOST_DEGREE = 9
_FIRST_SAMPLES = 250.0
"""The search begins as if on few rows, so that weak edges do not patch the errors of the loadings."""


@dataclass(frozen=True)
class FactorPoint:
    """A `Point` whose residual and deviance allow for the likeliest factors."""

    point: Point
    directions: Floats
    """V, in the operator's eigenbasis."""

    @staticmethod
    def of(plain: Point | None, n_factors: int) -> "FactorPoint | None":
        if plain is None:
            return None
        size = len(plain.residual)
        values, vectors = np.linalg.eigh(plain.residual + np.eye(size))
        level = values[:-n_factors].mean()
        if not level > 0:
            return None
        values /= level
        deviance = plain.deviance + plain.n_samples * (size * np.log(level) + np.log(values[-n_factors:]).sum())
        values[-n_factors:] = 1
        residual, log_scale = (vectors * (values - 1)) @ vectors.T, plain.log_scale + np.log(level) / 2
        point = replace(plain, residual=residual, log_scale=log_scale, deviance=float(deviance))
        return FactorPoint(point, vectors[:, -n_factors:])

    @property
    def deviance(self) -> float:
        return self.point.deviance

    def moved(self, step: Floats) -> "FactorPoint | None":
        return FactorPoint.of(self.point.moved(step), self.directions.shape[1])

    def system(self, pairs: Pairs | None = None, weights: Floats | None = None) -> tuple[Floats, Floats]:
        point = self.point
        if pairs is None or weights is None:
            pairs, weights = point.pairs, point.weights
        information, gradient = point.system(pairs, weights)
        (first, second), sign, vectors = pairs.T, point.signs(pairs, weights), point.vectors
        for direction in self.directions.T:
            by_edge, by_scale = ((vectors * direction) @ kernel for kernel in point.kernels)
            edges = vectors[first] * by_edge[second] + vectors[second] * by_edge[first]
            if sign is not None:
                edges -= sign[:, None] * (vectors[first] * by_edge[first] + vectors[second] * by_edge[second])
            images = np.concatenate([edges, vectors * by_scale, point.terms.sensitivity * direction])  # Each J v.
            inside = images @ self.directions
            information -= point.n_samples * (images @ images.T - inside @ inside.T / 2)
        return information, gradient


@dataclass(frozen=True)
class _JointFit:
    """An objective for the support search."""

    space: PairSpace
    support: Mask
    at: FactorPoint

    @property
    def deviance(self) -> float:
        return self.at.deviance

    @cached_property
    def weights(self) -> Floats:
        weights = np.zeros(len(self.support))
        weights[self.support] = self.at.point.weights
        return weights

    def scores(self) -> Floats:
        pairs, point = self.space.pairs, self.at.point
        gradient = point.pair_gradient(pairs, point.signs(pairs, self.weights))
        return gradient / np.sqrt(point.rough_information(pairs) + 1e-12)

    def quadratic(self, chosen: Ints) -> tuple[Floats, Floats]:
        return profile_out(*self.at.system(self.space.pairs[chosen], self.weights[chosen]), len(chosen))

    def refit(self, support: Mask, weights: Floats, n_samples: float | None = None) -> "_JointFit":
        old = self.at.point
        return _fitted(
            self.space, support, [weights, self.weights], old.correlation, n_samples or old.n_samples, old.form,
            old.coefficients, old.log_scale, self.at.directions.shape[1],
        )  # fmt: skip


def _fitted(
    space: PairSpace,
    support: Mask,
    trials: list[Floats],
    matrix: Floats,
    n_samples: float,
    form: Form,
    coefficients: Floats,
    log_scale: Floats | None,
    n_factors: int,
) -> _JointFit:
    """Climb from the best of some trial weights, shrunk as far as the filter's domain requires."""
    for shrink in 0.85 ** np.arange(100):
        plain = (
            Point.at(matrix, n_samples, form, space.pairs[support], shrink * weights[support], coefficients, log_scale)
            for weights in trials
        )
        if points := [point for point in (FactorPoint.of(each, n_factors) for each in plain) if point]:
            break
    else:
        raise np.linalg.LinAlgError("No weights give this covariance a likelihood.")
    start = min(points, key=lambda point: point.deviance)
    return _JointFit(space, support, damped_newton(start, FactorPoint.system, FactorPoint.moved, tolerance=0.2)[0])


def precision_beside_factors(
    covariance: Floats, remainder: Floats, n_samples: float, n_factors: int, options: Options, start: GraphEstimate
) -> Floats | None:
    """The inverse of D f(W) D, from a search for the graph and the factors together; None if no sparse graph does.

    `remainder` is a guess at the covariance without the factors, with a unit diagonal; `start` is a graph for it.
    """
    space = PairSpace.allowed_by(options, len(covariance))
    assert start.filter is not None
    first, most = min(n_samples, _FIRST_SAMPLES), _MOST_DEGREE * len(covariance) // 2
    starts = [
        (Form.of(start.filter), space.aligned(start.pairs, start.weight), start.filter.coefficients),
        (MARKOV, inverted_weights(remainder, first, space, -1.0), ()),
        (POWER, inverted_weights(remainder, first, space, 0.0), (0.0,)),
    ]

    def climbed(form: Form, weights: Floats, coefficients: tuple[float, ...]) -> _JointFit:
        support = (weights != 0) | space.required
        fit = _fitted(space, support, [weights], covariance, first, form, np.array(coefficients), None, n_factors)
        return search(fit, space, first, max_edges=most)

    def price(fit: _JointFit) -> float:
        return penalised_deviance(fit, space, first) + 2 * len(fit.at.point.coefficients)

    try:
        fit = min((climbed(*each) for each in starts if np.count_nonzero(each[1]) <= most), key=price)
        if fit.support.sum() > most:
            return None
        best = search(fit.refit(fit.support, fit.weights, n_samples), space, n_samples, max_edges=most).at.point
    except np.linalg.LinAlgError:
        return None
    whitener = best.vectors * np.exp(-best.terms.value / 2 - best.log_scale[:, None])
    return whitener @ whitener.T if np.abs(whitener).max() < 1e3 else None
