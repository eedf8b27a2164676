"""From a starting model to its best graph and filter, in rounds: solve, survey the nearby pairs, change the support."""

import math
from dataclasses import replace

import numpy as np

from undergraph.arrays import Ints, pair_keys, pairs_from_keys
from undergraph.selection.structure import distinct, locate
from undergraph.wide.screen import strongest_pairs
from undergraph.wide.whitening.curve import Curve, rivals
from undergraph.wide.whitening.evidence import Evidence
from undergraph.wide.whitening.model import Model, Residuals, Samples
from undergraph.wide.whitening.pairs import two_step_pairs
from undergraph.wide.whitening.solve import solve

_MAX_ROUNDS = 14
_MAX_SCREENS = 3
_MAX_MEAN_DEGREE = 30
TRACE = None


class Climb:
    """One search, under one operator.

    Attributes
    ----------
    pool
        The sorted keys of the pairs that every survey looks at, besides those two steps apart.
    survey
        The residuals of the latest model, at its edges and at all candidates.
    """

    def __init__(self, samples: Samples, start: Model, pool: Ints) -> None:
        self.samples, self.pool = samples, distinct(np.concatenate([pool, start.support.keys]))
        self.dropped = np.empty(0, np.int64)
        self.screens_left, self.rounds, self.settled = _MAX_SCREENS, 0, False
        self.fit(start, 0.5, 6)

    @property
    def model(self) -> Model:
        return self.survey.model

    @property
    def excess(self) -> float:
        """How far the candidates' squared z-scores add up to more than noise would give."""
        others = self.survey.correlation[len(self.model.weights) :]
        return self.samples.n_samples * float(np.square(others).sum()) - len(others)

    def fit(self, model: Model, tolerance: float, max_passes: int) -> None:
        solved, self.solved = solve(self.samples, model, tolerance, max_passes)
        self._look_around(solved)
        if TRACE:
            TRACE(self)

    def _look_around(self, solved: Residuals) -> None:
        model = solved.model
        near, _ = two_step_pairs(model.support.n_nodes, model.support.pairs, model.weights)
        keys = distinct(np.concatenate([near, self.pool]))
        keys = keys[~locate(model.support.keys, keys)[1] & ~locate(self.samples.forbidden, keys)[1]]
        self.survey = self.samples.residuals(model, solved.density, pairs_from_keys(keys))

    def screen(self) -> None:
        """Look for correlations anywhere in the whitened samples."""
        floor = math.sqrt(max(2 * math.log(self.model.support.n_nodes) - 3, 4) / self.samples.n_samples)
        found = strongest_pairs(self.samples.whitened(self.model), self.samples.options, k=4, floor=min(floor, 0.5))
        self.pool = distinct(np.concatenate([self.pool, pair_keys(found.pairs)]))
        self._look_around(self.survey)

    def better_curve(self) -> Curve | None:
        """The curve of another family, if its gain is worth its coefficients."""
        curve, density, n_nodes = self.model.curve, self.survey.density, self.model.support.n_nodes
        # The errors of all the weights add up to a small bias, which more nodes would make significant.
        price = 2 * math.log(self.samples.n_samples) + 0.02 * n_nodes + 0.02 * max(self.excess, 0.0)
        weight, residual = self.samples.spectral_weight(self.model), self.survey.spectral
        if curve.family == "power" and weight * residual @ residual < price:
            return None
        found = rivals(curve, density, density.from_values @ curve.terms(density.points).value + residual, weight)
        best = min(found, key=lambda rival: rival.deviance + price * rival.curve.complexity)
        power, noisy = found[:2]
        if curve.family == "power" and best is not power and noisy.deviance < power.deviance / 3:
            best = noisy
        if curve.family == "noisy-power" and best.curve.complexity > curve.complexity and not self.solved:
            return None
        return None if (best.curve.family, best.curve.complexity) == (curve.family, curve.complexity) else best.curve

    def advance(self) -> None:
        """One round."""
        self.rounds += 1
        curve, n_edges = self.better_curve(), len(self.model.weights)
        if curve is not None and self.rounds <= _MAX_ROUNDS - 3:
            self.fit(replace(self.model, curve=curve), 0.3, 6)
        evidence = Evidence.weigh(self.samples, self.survey)
        chosen = self._next_support(evidence)
        few = 0.02 * n_edges + 2
        if self.screens_left and (np.count_nonzero(chosen != evidence.is_edge) < few or self.rounds % 4 == 0):
            before = chosen.sum()
            self.screen()
            evidence = Evidence.weigh(self.samples, self.survey)
            chosen = self._next_support(evidence)
            nothing_new = chosen.sum() - before < few and np.count_nonzero(chosen != evidence.is_edge) < 2 * few
            self.screens_left = 0 if nothing_new else self.screens_left - 1

        changes = np.count_nonzero(chosen != evidence.is_edge)
        if not chosen.any() or chosen.sum() > _MAX_MEAN_DEGREE / 2 * self.model.support.n_nodes:
            self.rounds = _MAX_ROUNDS
        elif changes or not self.solved:
            self.dropped = np.sort(np.concatenate([self.dropped, pair_keys(evidence.pairs[evidence.is_edge & ~chosen])]))
            self.pool = distinct(np.concatenate([self.pool, pair_keys(evidence.pairs[chosen])]))
            self.fit(evidence.model_on(chosen), *((0.3, 5) if changes > few else (0.12, 8)))
        self.settled = changes <= 3e-4 * n_edges and curve is None and self.solved and not self.screens_left

    def _next_support(self, evidence: Evidence) -> Ints:
        """A pair that has left twice stays out, so the search cannot go round in circles."""
        twice = self.dropped[1:][self.dropped[1:] == self.dropped[:-1]]
        joining = evidence.newcomers() & ~locate(twice, pair_keys(evidence.pairs))[1]
        return joining | evidence.is_edge & (evidence.probability > 0.5)

    def finish(self) -> "Climb":
        while not self.settled and self.rounds < _MAX_ROUNDS:
            self.samples.options.progress("Fitting the filter", self.rounds, _MAX_ROUNDS)
            self.advance()
        self.samples.options.progress("Fitting the filter", _MAX_ROUNDS, _MAX_ROUNDS)
        return self
