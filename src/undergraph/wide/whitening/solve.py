"""Solve the estimating equations on a fixed support, by Anderson acceleration."""

import math
from dataclasses import replace

import numpy as np

from undergraph.arrays import Floats
from undergraph.wide.whitening.curve import linear_response, match
from undergraph.wide.whitening.equations import Instruments
from undergraph.wide.whitening.model import Model
from undergraph.wide.whitening.pairs import node_sums
from undergraph.wide.whitening.residuals import Residuals, Samples

_MEMORY = 6
_SWEEPS = 4
_KINK_WIDTH = 0.3


class _Steps:
    """Approximate Newton steps for a vector of weights, log units and the curve's coordinates.

    Once the curve and the units are eliminated, the information on the weights is nearly diagonal.
    The instruments stay those of the first iterate, so that the iteration has one fixed map.
    """

    def __init__(self, samples: Samples, first: Residuals) -> None:
        self.density, self.weight = first.density, samples.spectral_weight(first.model)
        self.n_linked = np.count_nonzero(first.model.support.linked)
        self.instruments = Instruments.suited_to(first)
        self.of_pairs, self.shift = self.instruments.pair_information(first)
        self.of_nodes = self.instruments.node_information(first)
        self.with_curve = self.instruments.with_curve(first)
        if first.model.operator == "laplacian":
            self.of_diagonal, self.diagonal_shift = self.instruments.diagonal_information(first)
        self.typical_weight = math.sqrt(np.square(first.model.weights).mean())
        of_curve = np.full(len(self.density.from_values), self.n_linked / 2)
        self.precision = np.sqrt(samples.n_samples * np.concatenate([self.of_pairs, self.of_nodes, of_curve]))

    def vector(self, model: Model) -> Floats:
        return np.concatenate([model.weights, model.log_scale, model.curve.coordinates(self.density)])

    def model(self, near: Model, vector: Floats) -> Model:
        n_edges, n_nodes = len(self.of_pairs), len(self.of_nodes)
        curve = match(near.curve, self.density, vector[n_edges + n_nodes :], self.weight, 4, restrained=False).curve
        return replace(near, weights=vector[:n_edges], log_scale=vector[n_edges : n_edges + n_nodes], curve=curve)

    def step(self, residuals: Residuals) -> tuple[Floats, Floats]:
        """Each equation's error, in standard errors, and the step that should remove them all."""
        model, pairs, n_nodes = residuals.model, residuals.pairs, len(self.of_nodes)
        pairs_with_curve, nodes_with_curve, diagonal_with_curve = self.with_curve
        response, offset = linear_response(model.curve, self.density, self.weight)
        curve = response @ residuals.spectral + offset
        at_nodes = self.instruments.node_scores(residuals) - nodes_with_curve @ curve
        at_pairs = self.instruments.pair_scores(residuals) - pairs_with_curve @ curve
        at_pairs -= self.shift[:, 0] * at_nodes[pairs[:, 0]] + self.shift[:, 1] * at_nodes[pairs[:, 1]]
        weights, log_scale = at_pairs / self.of_pairs, at_nodes / self.of_nodes
        if laplacian := model.operator == "laplacian":
            at_diagonal = self.instruments.diagonal_scores(residuals) - diagonal_with_curve @ curve
            at_pairs, weights = self._through_diagonal(model, at_pairs, at_diagonal - self.diagonal_shift * at_nodes)
        errors = np.concatenate([at_pairs / self.of_pairs, log_scale, curve]) * self.precision

        limit = np.maximum(np.abs(model.weights), self.typical_weight) / 2
        weights = np.clip(weights, -limit, limit)
        log_scale = np.clip(log_scale, -0.7, 0.7) - node_sums(n_nodes, pairs, *(self.shift.T * weights))
        moved = weights @ pairs_with_curve
        if laplacian:
            diagonal = node_sums(n_nodes, pairs, np.abs(model.weights) - np.abs(model.weights + weights))
            log_scale -= self.diagonal_shift * diagonal
            moved += diagonal @ diagonal_with_curve
        curve -= response @ (moved + log_scale @ nodes_with_curve) * 2 / self.n_linked
        return errors, np.concatenate([weights, log_scale, curve])

    def _through_diagonal(self, model: Model, at_pairs: Floats, at_diagonal: Floats) -> tuple[Floats, Floats]:
        """A Laplacian's weights also move the diagonal, which ties them together at each node.

        Returns their whole scores, and their step by conjugate gradients.
        """
        pairs, (first, second) = model.support.pairs, model.support.pairs.T
        # |w| has a kink at 0. Rounding it off keeps the smallest weights from hopping across.
        slope = np.clip(model.weights / (_KINK_WIDTH * self.typical_weight), -1, 1)

        def information_times(step: Floats) -> Floats:
            at_nodes = self.of_diagonal * node_sums(len(at_diagonal), pairs, slope * step)
            return self.of_pairs * step + slope * (at_nodes[first] + at_nodes[second])

        scores = left = at_pairs - slope * (at_diagonal[first] + at_diagonal[second])
        step, direction, before = np.zeros(len(pairs)), np.zeros(len(pairs)), 1.0
        for _ in range(_SWEEPS):
            now = float(left @ (left / self.of_pairs)) + 1e-300
            direction = left / self.of_pairs + now / before * direction
            product = information_times(direction)
            length = now / (direction @ product + 1e-300)
            step, left, before = step + length * direction, left - length * product, now
        return scores, step


def _with_close_curve(samples: Samples, model: Model) -> Residuals:
    """Refit the curve alone for as long as it is too far off for a linear step."""
    residuals = samples.residuals(model)
    for _ in range(3):
        density, curve = residuals.density, residuals.model.curve
        found = match(curve, density, curve.coordinates(density) + residuals.tilt, samples.spectral_weight(model), 10)
        if np.linalg.norm(residuals.tilt - found.gap) < 0.1:
            break
        residuals = samples.residuals(replace(model, curve=found.curve))
    return residuals


def solve(samples: Samples, model: Model, tolerance: float, max_passes: int) -> tuple[Residuals, float]:
    """Iterate until the equations are out by `tolerance` standard errors; also say by how many they still are.

    That figure is a root mean fourth power, so a few nodes far out count for much.
    """
    residuals = _with_close_curve(samples, model)
    steps = _Steps(samples, residuals)
    history: list[tuple[Floats, Floats]] = []
    best, least, damping = residuals, math.inf, 0.7
    for done in range(1, max_passes + 1):
        errors, step = steps.step(residuals)
        point, size = steps.vector(residuals.model), float(np.mean(np.square(errors * errors))) ** 0.25
        if done == 1 or size < least:
            best, least, at_best = residuals, size, (point, errors, step)
        elif not size < 2 * least:
            (point, errors, step), history, damping = at_best, [], damping / 2
        if least < tolerance or done == max_passes:
            break
        history = [*history[-_MEMORY:], (errors, point + damping * step)]
        residuals = samples.residuals(steps.model(best.model, _extrapolate(history)), steps.density)
    return best, least


def _extrapolate(history: list[tuple[Floats, Floats]]) -> Floats:
    """Each entry holds an iterate's errors and the point after its step. Mix the points as best cancels the errors."""
    errors, points = map(np.array, zip(*history, strict=True))
    changes = errors[1:] - errors[:-1]
    gram = changes @ changes.T
    mixture = np.linalg.solve(gram + np.diag(1e-4 * gram.diagonal() + 1e-12), changes @ errors[-1])
    return points[-1] - mixture @ (points[1:] - points[:-1])
