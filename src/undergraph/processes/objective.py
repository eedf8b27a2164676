"""A process's model as an objective for the support search."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.choose import Candidate
from undergraph.problem import GoodnessOfFit
from undergraph.processes.laws import Law, Polynomial
from undergraph.processes.model import ERROR, LOOP, UNIT, Model, Point
from undergraph.search import damped_newton, profile_out


@dataclass(frozen=True)
class ProcessFit:
    """The best fit of one model on one support."""

    support: Mask
    point: Point
    converged: bool

    @staticmethod
    def polished(support: Mask, point: Point, *, tight: bool = False, rival: float = np.inf) -> "ProcessFit":
        """A `tight` fit is good for reporting; the others, for comparing. See `damped_newton` for `rival`."""
        if point.deviance == np.inf:
            return ProcessFit(support, point, False)
        limits: dict[str, Any] = (
            {"max_steps": 50} if tight else {"tolerance": 0.3 + len(point.weights) / 100, "max_steps": 8}
        )
        point, converged = damped_newton(point, Point.own_system, Point.moved, rival=rival, **limits)
        if point.model.is_walk and point.model.directed:
            point = point.with_even_rows()
        return ProcessFit(support, point, converged)

    @property
    def model(self) -> Model:
        return self.point.model

    @cached_property
    def weights(self) -> Floats:
        weights = np.zeros(len(self.support))
        weights[self.support] = self.point.weights
        return weights

    @property
    def deviance(self) -> float:
        return self.point.deviance

    def scores(self) -> Floats:
        return self.point.pair_scores(self.model.space.pairs)

    def quadratic(self, chosen: Ints) -> tuple[Floats, Floats]:
        information, gradient = self.point.system(self.model.space.pairs[chosen], self.weights[chosen])
        if len(gradient) == len(chosen):
            return information, gradient
        return profile_out(information, gradient, len(chosen))

    def refit(self, support: Mask, weights: Floats) -> "ProcessFit":
        if support.sum() > self.model.most_edges:
            return self
        p, pairs = self.point, self.model.space.pairs[support]
        suggested, kept = weights[support], self.weights[support]
        if self.model.is_walk:
            suggested = np.maximum(suggested, 0.1 * kept)
        point = Point(p.model, pairs, suggested, p.parameters, p.nodes)
        if point.deviance > p.deviance + 10 * np.sum(support != self.support):
            halfway = Point(p.model, pairs, (suggested + kept) / 2, p.parameters, p.nodes)
            point = min(point, halfway, key=lambda trial: trial.deviance)
        return self.polished(support, point)

    @property
    def is_full(self) -> bool:
        """Whether the budget of edges has stopped the search."""
        return bool(self.support.sum() > 0.9 * self.model.most_edges)

    @cached_property
    def candidate(self) -> Candidate:
        """It is never too dense to be compared: `doubts` speaks of that."""
        model, n_edges = self.model, int(self.support.sum())
        # A filter that is no law of gaps pays for one more parameter, unless it is a straight line.
        n_parameters = model.law.n_free(self.point.parameters) + model.loops * model.space.n_nodes
        n_parameters += not model.law.is_gap_law and model.law != Polynomial(1)
        return Candidate(
            str(model.law), self.deviance, n_edges, len(self.support), n_parameters, n_statistics=sys.maxsize
        )

    @cached_property
    def score(self) -> float:
        """The deviance plus the price of the edges, the filter and the loops. It compares any two fits."""
        return self.candidate.cost(self.model.n_samples)

    def recast(self, law: Law, *, loops: bool, rival: float = np.inf) -> "ProcessFit":
        """Fit another model on the same support. Give up early if its score will not get down to `rival`."""
        p = self.point
        factor, parameters = (1.0, p.parameters) if law == p.model.law else imitation(p.model, law, *p.curve)
        point = p.recast(law, factor, parameters, loops=loops)
        price = replace(ProcessFit(self.support, point, False).candidate, deviance=0.0).cost(self.model.n_samples)
        return self.polished(self.support, point, rival=rival - price)

    def tempered(self, temper: float) -> "ProcessFit":
        p = self.point
        return self.polished(
            self.support, Point(replace(p.model, temper=temper), p.pairs, p.weights, p.parameters, p.nodes)
        )

    @cached_property
    def goodness_of_fit(self) -> GoodnessOfFit:
        """Against the tempered evidence."""
        model, point, n_nodes = self.model, self.point, self.model.space.n_nodes
        spent = np.count_nonzero(point.weights) + np.count_nonzero(point.nodes[[LOOP, ERROR]])
        spent += model.law.n_free(point.parameters)
        if UNIT in model.node_rows:
            spent += min(n_nodes - 1, len(point.weights))
        if model.is_walk:
            spent -= n_nodes if model.directed else 1
        return model.evidence.goodness_of_fit(point.predicted, max(int(spent), 0), model.temper)


def imitation(model: Model, law: Law, t: Floats, values: Floats) -> tuple[float, Floats]:
    """A factor for the weights and the law's parameters that give about these values at W's eigenvalues."""
    with np.errstate(all="ignore"):
        factor, parameters = law.imitate(t, values, rescale=not model.is_walk)
    return abs(factor) if model.space.nonnegative else factor, parameters
