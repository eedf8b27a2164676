"""Tests on the commutator: of one entry (Theorem 7), of nested supports (Proposition 8), and of the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import null_space, orth

from undergraph.arrays import Floats
from undergraph.commutator.chi_square import chi_square_tail
from undergraph.commutator.entries import Entries
from undergraph.commutator.estimate import MatrixEstimate
from undergraph.commutator.influence import ShrinkingFit
from undergraph.commutator.regression import Normalisation, constraint_matrix, least_squares
from undergraph.errors import InputError
from undergraph.problem import GoodnessOfFit

_MAX_RESIDUALS = 2600


@dataclass(frozen=True)
class EntryTests:
    """Three matrices of shape (N, N), all zero off the support."""

    weights: Floats
    std_error: Floats
    tau: Floats
    """Standard normal at a true zero of W, for large n, when the support holds the true one."""


def tau_statistics(
    estimate: MatrixEstimate, support: Any = None, *, normalisation: Normalisation = "aligned", directed: bool = False
) -> EntryTests:
    """The `least_squares` fit on a support, with each entry's standard error from Theorem 7."""
    entries = Entries.of(support, len(estimate.matrix), directed=directed)
    fit = ShrinkingFit(estimate, entries, constraint_matrix(estimate.matrix, normalisation))
    spread = np.sqrt(fit.variances() + 1e-290)
    return EntryTests(entries.matrix(fit.solution), entries.matrix(spread), entries.place(fit.solution / spread))


@dataclass(frozen=True)
class NestedTest:
    statistic: float
    """T: n times the rise in the squared commutator."""
    weights: Floats
    """The nonzero eigenvalues of Gamma. Under the null, T is their sum with independent chi-square factors."""
    p_value: float


def nested_test(
    estimate: MatrixEstimate,
    smaller: Any,
    larger: Any = None,
    *,
    normalisation: Normalisation = "aligned",
    directed: bool = False,
) -> NestedTest:
    """Test that the `smaller` support holds the true one, given that the `larger` does (Proposition 8)."""
    target, constraint = estimate.matrix, constraint_matrix(estimate.matrix, normalisation)
    inner, outer = (Entries.of(support, len(target), directed=directed) for support in (smaller, larger))
    inside = inner.place(np.ones(len(inner), bool))[tuple(outer.pairs.T)]
    if not len(inner) == inside.sum() < len(outer):
        raise InputError("The smaller support must lie within the larger, and lack at least one of its entries.")
    null, full = (least_squares(target, s, normalisation=constraint, directed=directed) for s in (smaller, larger))
    known = _fitted_directions(target, inner, constraint)
    added = _fitted_directions(target, outer, constraint)
    added -= (added @ known.T) @ known
    weights = _chi_square_weights(estimate, added, null.weights)[-int(np.sum(~inside)) :] * estimate.n_samples
    statistic = estimate.n_samples * max(null.cost - full.cost, 0.0)
    return NestedTest(statistic, weights, chi_square_tail(statistic, weights))


def lack_of_fit(
    estimate: MatrixEstimate, weights: Floats, constraint: Floats, *, directed: bool = False
) -> GoodnessOfFit | None:
    """Compare a fitted W's commutator with what the noise in K explains; None where that cannot be done."""
    target, n_nodes = estimate.matrix, len(weights)
    antisymmetric = not directed and np.array_equal(target, target.T)
    cells = Entries.of(np.triu(np.ones_like(target), 1) if antisymmetric else target**0, n_nodes, directed=True)
    if len(cells) > _MAX_RESIDUALS:
        return None
    residuals = cells.matrix(np.eye(len(cells)))
    if antisymmetric:
        residuals = (residuals - residuals.transpose(0, 2, 1)) * np.sqrt(0.5)
    residuals = residuals.reshape(len(cells), -1)
    known = _fitted_directions(target, Entries.of(weights, n_nodes, directed=directed), constraint)
    if len(known) >= len(cells):
        return None
    law = _chi_square_weights(estimate, residuals - (residuals @ known.T) @ known, weights)
    cost = float(np.sum((target @ weights - weights @ target) ** 2))
    return GoodnessOfFit(cost / float(law.sum()), chi_square_tail(cost, law)) if law.sum() > 0 else None


def _fitted_directions(target: Floats, entries: Entries, constraint: Floats) -> Floats:
    """Orthonormal rows that span the image of Delta(K) Phi: the commutators that a fit on `entries` can cancel."""
    moves = null_space(entries.coordinates(constraint)[None]).T
    if not len(moves):
        return np.empty((0, target.size))
    return orth(entries.commutators(target, moves).reshape(len(moves), -1).T).T


def _chi_square_weights(estimate: MatrixEstimate, directions: Floats, weights: Floats) -> Floats:
    """The rising eigenvalues of the covariance of E W - W E along the given rows."""
    stack = directions.reshape(-1, *weights.shape)
    loadings = estimate.noise.loadings(estimate.noise.rotate(stack @ weights.T - weights.T @ stack))
    return np.maximum(np.linalg.eigvalsh(loadings @ loadings.T), 0.0)
