"""From a starting model to its best graph and filter, in rounds: solve, survey the nearby pairs, change the support."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import chdtrc

from undergraph.arrays import Ints, Mask, distinct, locate, pair_keys, pairs_from_keys
from undergraph.problem import GoodnessOfFit
from undergraph.wide.screen import strongest_pairs
from undergraph.wide.whitening.curve import Curve, rivals
from undergraph.wide.whitening.evidence import Evidence
from undergraph.wide.whitening.model import Model
from undergraph.wide.whitening.pairs import two_step_keys
from undergraph.wide.whitening.residuals import Residuals, Samples
from undergraph.wide.whitening.solve import solve
from undergraph.wide.whitening.valley import has_valley, moved_along, shape_step

_MAX_ROUNDS = 12
_MAX_SCREENS = 3
_VALLEY_STEPS = 3
"""Each takes half of the change that is asked for, so these leave about an eighth."""
_MAX_MEAN_DEGREE = 16
_FAR_OUT = 1.0
_HARMLESS_RATIO = 1.03
_ROUGH, _FINE = (0.6, 6), (0.15, 7)
"""A solve's tolerance and its most passes, while the support is changing and when it has nearly settled."""


class Climb:
    """One search, under one operator.

    Attributes
    ----------
    pool
        The sorted keys of the pairs that every survey looks at, besides those two steps apart.
    survey
        The residuals of the latest model, at its edges and at all candidates.
    error
        By how many standard errors that model fails to solve its equations.
    """

    def __init__(self, samples: Samples, start: Model, pool: Ints) -> None:
        self.samples, self.pool = samples, distinct(np.concatenate([pool, start.support.keys]))
        self.rounds, self.ended = 0, False
        self._evidence: Evidence | None = None
        self._dropped = np.empty(0, np.int64)
        self._screens_left, self._polishes_left = _MAX_SCREENS, 2
        self._fit(start, *_ROUGH)

    @property
    def model(self) -> Model:
        return self.survey.model

    @property
    def evidence(self) -> Evidence:
        self._evidence = self._evidence or Evidence(self.samples, self.survey)
        return self._evidence

    @property
    def excess(self) -> float:
        """How far the nearby pairs' squared z-scores add up to more than noise would give."""
        nearby = self.survey.correlation[self.survey.nearby]
        return self.samples.n_samples * float(np.square(nearby).sum()) - len(nearby)

    @property
    def goodness_of_fit(self) -> GoodnessOfFit:
        count = max(self.survey.n_nearby, 1)
        ratio = 1 + self.excess / count
        return GoodnessOfFit(ratio, float(chdtrc(count, count * ratio / _HARMLESS_RATIO)))

    def run(self, last_round: int = _MAX_ROUNDS) -> Self:
        while not self.ended and self.rounds < last_round:
            self.rounds += 1
            self._advance()
        return self

    def polish(self) -> Self:
        """On a Laplacian, shape and weights trade off along a long valley, in which small errors hide long steps."""
        if self.model.operator == "laplacian":
            self._fit(self.model, 0.02, 12)
            for _ in range(_VALLEY_STEPS):
                self._follow_valley(0.5)
        return self

    def _follow_valley(self, least_z: float) -> None:
        if has_valley(self.model) and self.error < _FAR_OUT:
            step, error = shape_step(self.survey, self.samples.n_samples)
            if abs(step) > least_z * error:
                self._fit(moved_along(self.model, step), *_FINE)

    def _fit(self, model: Model, tolerance: float, max_passes: int) -> None:
        solved, self.error = solve(self.samples, model, tolerance, max_passes)
        self._look_around(solved)

    def _look_around(self, solved: Residuals) -> None:
        model = solved.model

        def candidates(keys: Ints) -> Ints:
            return keys[~locate(model.support.keys, keys)[1] & ~locate(self.samples.forbidden, keys)[1]]

        near = candidates(distinct(two_step_keys(model.support.n_nodes, model.support.pairs, model.weights)))
        others = pairs_from_keys(np.concatenate([near, candidates(self.pool[~locate(near, self.pool)[1]])]))
        self.survey = replace(self.samples.residuals(model, solved.density, others), n_nearby=len(near))
        self._evidence = None

    def _screen(self) -> None:
        """Look for correlations anywhere in the whitened samples."""
        floor = math.sqrt(max(2 * math.log(self.model.support.n_nodes) - 3, 4) / self.samples.n_samples)
        found = strongest_pairs(self.samples.whitened(self.model), self.samples.options, k=4, floor=min(floor, 0.5))
        self.pool = distinct(np.concatenate([self.pool, pair_keys(found.pairs)]))
        self._look_around(self.survey)

    def _better_curve(self) -> Curve | None:
        """The curve of another family, if its gain is worth its coefficients."""
        model, density, residual = self.model, self.survey.density, self.survey.spectral
        price, weight = self.samples.coefficient_price, self.samples.spectral_weight(model)
        curve = model.curve
        if has_valley(model) and curve.complexity == 0 and self.error > _FAR_OUT and self.rounds < _MAX_ROUNDS // 2:
            return None  # What unsolved equations leave says nothing of the family.
        if curve.complexity == 0 and weight * residual @ residual < price and curve.margin(*model.interval) > 0:
            return None
        found = rivals(curve, density, curve.coordinates(density) + residual, weight)
        # A quartic can mimic any curve where most eigenvalues lie, so the families with a pole keep their turn
        # for the first rounds, and for as long as they fit.
        early = model.operator == "laplacian" and (self.rounds < _MAX_ROUNDS // 2 or self.goodness_of_fit.fits)
        best = min(found[:2] if early else found, key=lambda rival: rival.deviance + price * rival.curve.complexity)
        same = best.curve.family == curve.family and len(best.curve.coefficients) == len(curve.coefficients)
        return None if same else best.curve

    def _next_support(self) -> tuple[Evidence, Mask]:
        """A pair that has left twice stays out, so the search cannot go round in circles."""
        evidence = self.evidence
        twice = self._dropped[1:][self._dropped[1:] == self._dropped[:-1]]
        joining = evidence.newcomers() & ~locate(twice, pair_keys(evidence.pairs))[1]
        return evidence, joining | evidence.is_edge & (evidence.probability > 0.5)

    def _advance(self) -> None:
        if self.error > _FAR_OUT:
            self._fit(self.model, *_ROUGH)
        self._follow_valley(2)
        curve, n_edges = self._better_curve() if self.rounds < _MAX_ROUNDS - 2 else None, len(self.model.weights)
        if curve is not None:
            self._fit(replace(self.model, curve=curve), *_ROUGH)
        evidence, chosen = self._next_support()
        few = 0.02 * n_edges + 2
        calm = np.count_nonzero(chosen != evidence.is_edge) < few
        if self._screens_left and (calm or self.rounds % (_MAX_ROUNDS // _MAX_SCREENS) == 0):
            before = chosen.sum()
            self._screen()
            evidence, chosen = self._next_support()
            self._screens_left = 0 if calm and chosen.sum() - before < few else self._screens_left - 1
        if not 0 < chosen.sum() <= max(n_edges, _MAX_MEAN_DEGREE / 2 * self.model.support.n_nodes):
            self.ended = True
            return

        changes = np.count_nonzero(chosen != evidence.is_edge)
        if changes or self.error > _FINE[0]:
            keys = pair_keys(evidence.pairs)
            self._dropped = np.sort(np.concatenate([self._dropped, keys[evidence.is_edge & ~chosen]]))
            self.pool = distinct(np.concatenate([self.pool, keys[chosen]]))
            self._fit(evidence.model_on(chosen), *(_ROUGH if changes > few else _FINE))
        if changes <= 1e-3 * n_edges and curve is None and not self._screens_left:
            self._polishes_left -= 1
            self.ended = self.error <= _FINE[0] or not self._polishes_left
