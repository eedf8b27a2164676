"""The Gaussian likelihood of ``correlation = D f(W) D``, with its derivatives.

Let the operator be U diag(mu) U', h = log f, and M the sample correlation whitened by the model and
turned into that eigenbasis. The deviance is n (tr M + sum h(mu) + 2 sum log D). Each parameter
moves the whitened covariance by a symmetric matrix J; its score is (n/2) <J, M - I>, and the Fisher
information of two parameters is (n/2) <J, J'>.

==============  ======================================================================
parameter       J[a, b]
==============  ======================================================================
an edge         (U' E U)[a, b] 2 sinh((h_a - h_b) / 2) / (mu_a - mu_b), for direction E
log D[i]        U[i, a] U[i, b] 2 cosh((h_a - h_b) / 2)
a coefficient   dh(mu_a)/dc on the diagonal
==============  ======================================================================
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.linalg.lapack import dsyevd

from undergraph.arrays import Floats, Ints, Pairs
from undergraph.filters import Filter, LogTerms, Operator, log_terms
from undergraph.likelihood.spectral import Expansion
from undergraph.limits import SMALL_NODES

_LOG_RANGE = 40
"""No logarithm of the filter or of a unit may be larger."""


@dataclass(frozen=True)
class Form:
    """A family of filters on an operator."""

    family: str
    operator: Operator = "adjacency"
    degree: int = 0
    """That of a log-polynomial."""

    @staticmethod
    def of(known: Filter) -> "Form":
        degree = len(known.coefficients) + 1 if known.family == "log-polynomial" else 0
        return Form(known.family, known.operator, degree)

    @property
    def n_coefficients(self) -> int:
        return {"markov": 0, "power": 1, "noisy-power": 2}.get(self.family, self.degree - 1)


MARKOV, POWER = Form("markov"), Form("power")


@cache
def coefficient_precision(family: str, count: int) -> Floats:
    """A weak normal prior around zero. It keeps the filter tame where the graph says little about it."""
    if family == "log-polynomial":
        return (3.0 * 2.0 ** np.arange(count)) ** -2
    return np.full(count, 0.25)


@cache
def _triangle(n_nodes: int) -> tuple[Ints, Ints, Floats]:
    rows, columns = np.triu_indices(n_nodes)
    return rows, columns, np.where(rows == columns, 0.5**0.5, 1.0)


def dense_operator(n_nodes: int, pairs: Pairs, weights: Floats, operator: Operator) -> Floats:
    matrix = np.zeros((n_nodes, n_nodes))
    first, second = pairs.T
    matrix[first, second] = matrix[second, first] = weights
    if operator == "laplacian":
        np.fill_diagonal(matrix, -np.abs(matrix).sum(axis=1))
    return matrix


@dataclass(frozen=True)
class Point:
    """The model at one value of its parameters. Derivatives list edges, then log D, then coefficients."""

    correlation: Floats
    n_samples: float
    form: Form
    pairs: Pairs
    weights: Floats
    log_scale: Floats
    coefficients: Floats
    eigenvalues: Floats
    vectors: Floats
    terms: LogTerms
    residual: Floats
    """M - I."""
    deviance: float

    @staticmethod
    def at(
        correlation: Floats,
        n_samples: float,
        form: Form,
        pairs: Pairs,
        weights: Floats,
        coefficients: Floats,
        log_scale: Floats | None = None,
    ) -> "Point | None":
        """None outside the filter's domain. D gets its best common factor; by default it makes variances 1."""
        n_nodes = len(correlation)
        eigenvalues, vectors, failed = dsyevd(dense_operator(n_nodes, pairs, weights, form.operator).T, overwrite_a=1)
        terms = None if failed else log_terms(form.family, eigenvalues, coefficients)
        if terms is None or not np.abs(terms.value).max() < _LOG_RANGE:
            return None
        if log_scale is None:
            log_scale = -0.5 * np.log(vectors**2 @ np.exp(terms.value))
        elif not np.abs(log_scale).max() < _LOG_RANGE:
            return None
        whitener = vectors * np.exp(-0.5 * terms.value) * np.exp(-log_scale)[:, None]
        residual = whitener.T @ correlation @ whitener
        level = residual.trace() / n_nodes
        if not level > 0:
            return None
        residual /= level
        residual.flat[:: n_nodes + 1] -= 1
        log_scale = log_scale + 0.5 * math.log(level)
        deviance = n_samples * (terms.value.sum() + 2 * log_scale.sum())
        deviance += coefficient_precision(form.family, len(coefficients)) @ coefficients**2
        return Point(
            correlation, n_samples, form, pairs, weights, log_scale, coefficients,
            eigenvalues, vectors, terms, residual, float(deviance),
        )  # fmt: skip

    @staticmethod
    def inside_domain(
        correlation: Floats, n_samples: float, form: Form, pairs: Pairs, weights: Floats, coefficients: Floats
    ) -> "Point":
        """Like `at`, with the weights shrunk as far as the filter's domain demands."""
        for shrinkage in [*0.85 ** np.arange(40), 0.0]:
            if point := Point.at(correlation, n_samples, form, pairs, shrinkage * weights, coefficients):
                return point
        raise FloatingPointError("Not even the empty graph has a likelihood: the correlations are not all finite.")

    def moved(self, step: Floats) -> "Point | None":
        """Add a step. Laplacian weights and the noise floor trade against log D, so their steps act as factors."""
        k, n_nodes = len(self.weights), len(self.log_scale)
        weights = self.weights + step[:k]
        if self.form.operator == "laplacian":
            relative = np.divide(step[:k], self.weights, out=np.ones(k), where=self.weights != 0)
            bounded = relative < 1
            weights[bounded] = self.weights[bounded] * np.exp(np.maximum(relative[bounded], -2))
        coefficients = self.coefficients + step[k + n_nodes :]
        if self.form.family == "noisy-power":
            floor = self.coefficients[1]
            coefficients[1] = floor * math.exp(min(max(step[-1] / floor, -2.0), 2.0))
        log_scale = self.log_scale + step[k : k + n_nodes]
        return Point.at(self.correlation, self.n_samples, self.form, self.pairs, weights, coefficients, log_scale)

    @cached_property
    def kernels(self) -> tuple[Floats, Floats]:
        """The sinh and cosh factors of J for edges and for log D."""
        root = np.exp(0.5 * self.terms.value)
        ratio = root[:, None] / root
        gap = self.eigenvalues[:, None] - self.eigenvalues
        slopes = 0.5 * (self.terms.slope[:, None] + self.terms.slope)
        return np.divide(ratio - ratio.T, gap, out=slopes, where=np.abs(gap) > 1e-7), ratio + ratio.T

    @cached_property
    def _entry_gradient(self) -> Floats:
        """The log likelihood's gradient in each symmetric pair of the operator's entries."""
        return self.n_samples * self.vectors @ (self.kernels[0] * self.residual) @ self.vectors.T

    def signs(self, pairs: Pairs, weights: Floats) -> Floats | None:
        """For the Laplacian, the sign that each weight has or, where it is zero, would take."""
        if self.form.operator == "adjacency":
            return None
        return np.copysign(1.0, np.where(weights != 0, weights, self._entry_gradient[pairs[:, 0], pairs[:, 1]]))

    def pair_gradient(self, pairs: Pairs, sign: Floats | None) -> Floats:
        first, second = pairs.T
        gradient = self._entry_gradient[first, second]
        if sign is None:
            return gradient
        diagonal = self._entry_gradient.diagonal()
        return gradient - 0.5 * sign * (diagonal[first] + diagonal[second])

    def rough_information(self, pairs: Pairs) -> Floats:
        """Each pair's own information, leaving out its coupling with everything else."""
        squares = self.vectors**2
        return self.n_samples * (squares @ self.kernels[0] ** 2 @ squares.T)[pairs[:, 0], pairs[:, 1]]

    def gradient(self, pairs: Pairs | None = None, weights: Floats | None = None) -> Floats:
        """That of the log likelihood; by default for the point's own edges."""
        if pairs is None or weights is None:
            pairs, weights = self.pairs, self.weights
        by_scale = np.vecdot(self.vectors @ (self.kernels[1] * self.residual), self.vectors)
        by_shape = self.terms.sensitivity @ self.residual.diagonal()
        shrinkage = coefficient_precision(self.form.family, len(self.coefficients)) * self.coefficients
        half = 0.5 * self.n_samples
        by_weight = self.pair_gradient(pairs, self.signs(pairs, weights))
        return np.concatenate([by_weight, half * by_scale, half * by_shape - shrinkage])

    def system(self, pairs: Pairs | None = None, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """The Fisher information and the `gradient`. On a small graph, writing out each J is the quicker way."""
        if pairs is None or weights is None:
            pairs, weights = self.pairs, self.weights
        compute = self._direct_information if len(self.vectors) <= SMALL_NODES else self._expanded_information
        information = compute(pairs, self.signs(pairs, weights))
        information *= self.n_samples
        precision = coefficient_precision(self.form.family, len(self.coefficients))
        for index in range(-len(precision), 0):
            information[index, index] += precision[index]
        return information, self.gradient(pairs, weights)

    def _direct_information(self, pairs: Pairs, sign: Floats | None) -> Floats:
        rows, columns, share = _triangle(len(self.vectors))
        left, right = self.vectors[:, rows], self.vectors[:, columns]
        first, second = pairs.T
        edges, nodes = left[first] * right[second] + left[second] * right[first], left * right
        if sign is not None:
            edges -= sign[:, None] * (nodes[first] + nodes[second])
        sinh, cosh = self.kernels
        jacobian = np.concatenate(
            [edges * sinh[rows, columns], nodes * cosh[rows, columns], self.terms.sensitivity[:, rows] * (share < 1)]
        )
        jacobian *= share
        return jacobian @ jacobian.T

    def _expanded_information(self, pairs: Pairs, sign: Floats | None) -> Floats:
        vectors, (value, slope, sensitivity) = self.vectors, self.terms
        first, second = pairs.T
        sinh, cosh = self.kernels
        squares = vectors**2
        diagonals = vectors[first] * vectors[second]
        if sign is not None:
            diagonals -= 0.5 * sign[:, None] * (squares[first] + squares[second])

        k, n_nodes = len(pairs), len(vectors)
        edges, nodes, shape = slice(k), slice(k, k + n_nodes), slice(k + n_nodes, None)
        information = np.empty((k + n_nodes + len(sensitivity),) * 2)
        information[edges, edges] = Expansion.of(sinh * sinh, vectors).between_pairs(first, second, sign)
        information[edges, nodes] = Expansion.of(sinh * cosh, vectors).pairs_with_nodes(first, second, sign)
        information[edges, shape] = diagonals @ (slope * sensitivity).T
        information[nodes, nodes] = ((vectors * np.exp(value)) @ vectors.T) * ((vectors * np.exp(-value)) @ vectors.T)
        information[nodes, nodes] += np.eye(n_nodes)
        information[nodes, shape] = squares @ sensitivity.T
        information[shape, shape] = 0.5 * sensitivity @ sensitivity.T
        information[k:, edges] = information[edges, k:].T
        information[shape, nodes] = information[nodes, shape].T
        return information
