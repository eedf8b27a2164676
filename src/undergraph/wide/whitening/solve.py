"""Solve the estimating equations on a fixed support, by Anderson acceleration."""

import math
from dataclasses import replace

import numpy as np

from undergraph.arrays import Floats
from undergraph.wide.whitening.curve import linear_response, match
from undergraph.wide.whitening.equations import Instruments
from undergraph.wide.whitening.model import Model, Residuals, Samples
from undergraph.wide.whitening.pairs import node_sums

_MEMORY = 6
_LONGEST_STEP = 0.4
"""In the correlation that a parameter's step would remove."""
TRACE = False


class _Steps:
    """Approximate Newton steps for a vector of weights, log units and the curve's coordinates.

    The instruments stay those of the first iterate, so that the iteration has one fixed map.
    """

    def __init__(self, samples: Samples, first: Residuals) -> None:
        self.density, self.weight = first.density, samples.spectral_weight(first.model)
        self.n_linked = np.count_nonzero(first.model.support.linked)
        self.instruments = Instruments.suited_to(first)
        self.signs = self.instruments.signs(first)
        self.of_pairs, self.shift = self.instruments.pair_information(first, self.signs)
        self.of_nodes = self.instruments.node_information(first)
        self.pairs_with_curve, self.nodes_with_curve = self.instruments.with_curve(first, self.signs)
        self.cuts = np.cumsum([len(self.of_pairs), len(self.of_nodes)])
        of_curve = np.full(len(self.density.from_values), self.n_linked / 2)
        self.precision = np.sqrt(samples.n_samples * np.concatenate([self.of_pairs, self.of_nodes, of_curve]))

    def vector(self, model: Model) -> Floats:
        curve = self.density.from_values @ model.curve.terms(self.density.points).value
        return np.concatenate([model.weights, model.log_scale, curve])

    def model(self, near: Model, vector: Floats) -> Model:
        weights, log_scale, coordinates = vector[: self.cuts[0]], vector[slice(*self.cuts)], vector[self.cuts[1] :]
        if near.operator == "laplacian":  # The operator has a kink where a weight changes sign.
            weights = self.signs * np.maximum(self.signs * weights, 1e-9)
        curve = match(near.curve, self.density, coordinates, self.weight, 4, restrained=False).curve
        return replace(near, weights=weights, log_scale=log_scale, curve=curve)

    def step(self, residuals: Residuals) -> Floats:
        model, pairs = residuals.model, residuals.pairs
        response, offset = linear_response(model.curve, self.density, self.weight)
        curve = response @ residuals.spectral + offset
        at_nodes = self.instruments.node_scores(residuals) - self.nodes_with_curve @ curve
        at_pairs = self.instruments.pair_scores(residuals, self.signs) - self.pairs_with_curve @ curve
        at_pairs -= self.shift[:, 0] * at_nodes[pairs[:, 0]] + self.shift[:, 1] * at_nodes[pairs[:, 1]]
        weights = _shortened(at_pairs / self.of_pairs, self.of_pairs)
        if model.operator == "laplacian":
            weights = self.signs * np.maximum(self.signs * weights, -np.abs(model.weights))
        log_scale = _shortened(at_nodes / self.of_nodes, self.of_nodes / 8)
        log_scale -= node_sums(len(at_nodes), pairs, *(self.shift.T * weights))
        curve -= response @ (weights @ self.pairs_with_curve + log_scale @ self.nodes_with_curve) * 2 / self.n_linked
        return np.concatenate([weights, log_scale, curve / max(1.0, 2 * float(np.linalg.norm(curve)))])


def _shortened(step: Floats, information: Floats) -> Floats:
    return step / np.maximum(1.0, np.abs(step) * np.sqrt(information) / _LONGEST_STEP)


def _with_close_curve(samples: Samples, model: Model) -> Residuals:
    """Refit the curve alone for as long as it is too far off for a linear step."""
    residuals = samples.residuals(model)
    for _ in range(3):
        density, curve = residuals.density, residuals.model.curve
        now = density.from_values @ curve.terms(density.points).value
        found = match(curve, density, now + residuals.tilt, samples.spectral_weight(model), 10)
        if TRACE:
            print("       tilt", residuals.tilt, found.gap)
        if np.linalg.norm(residuals.tilt - found.gap) < 0.1:
            break
        residuals = samples.residuals(replace(model, curve=found.curve))
    return residuals


def solve(samples: Samples, model: Model, tolerance: float, max_passes: int) -> tuple[Residuals, bool]:
    """Iterate until the steps' root mean square is `tolerance` standard errors; also say whether that was reached."""
    residuals = _with_close_curve(samples, model)
    steps = _Steps(samples, residuals)
    points: list[Floats] = []
    moves: list[Floats] = []
    best, least, damping = residuals, math.inf, 0.7
    for done in range(1, max_passes + 1):
        point, move = steps.vector(residuals.model) * steps.precision, steps.step(residuals) * steps.precision
        size = math.sqrt(np.square(move).mean())
        if TRACE:
            print("      ", round(size, 2), np.abs(move).max().round(1), np.linalg.norm(move[steps.cuts[1]:]).round(1), residuals.model.curve, np.round(residuals.model.interval, 2))
        if size < least:
            best, least, at_best = residuals, size, (point, move)
        elif not size < 2 * least:
            (point, move), points, moves, damping = at_best, [], [], damping / 2
        if least < tolerance or done == max_passes:
            break
        points, moves = [*points[-_MEMORY:], point], [*moves[-_MEMORY:], move]
        following = _extrapolate(np.array(points), np.array(moves), damping) / steps.precision
        residuals = samples.residuals(steps.model(best.model, following), steps.density)
    return best, least < tolerance


def _extrapolate(points: Floats, moves: Floats, damping: float) -> Floats:
    """A damped step from the mixture of past points whose mixed step is shortest."""
    following = points[-1] + damping * moves[-1]
    if len(points) == 1:
        return following
    changes = moves[1:] - moves[:-1]
    gram = changes @ changes.T
    mixture = np.linalg.solve(gram + np.diag(1e-4 * gram.diagonal() + 1e-12), changes @ moves[-1])
    return following - mixture @ (points[1:] - points[:-1] + damping * changes)
