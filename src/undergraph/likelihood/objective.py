"""The likelihood as an objective for the support search."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from undergraph.arrays import Floats, Ints, Mask
from undergraph.likelihood.model import Form, Point, dense_operator
from undergraph.problem import GoodnessOfFit
from undergraph.search import PairSpace, damped_newton, profile_out
from undergraph.search.stepwise import Tableau

_DEAREST_EDGE = 60.0
"""No prior gives up more deviance than this to be rid of one edge."""


@dataclass(frozen=True)
class CovarianceFit:
    """The maximum likelihood fit of one form on one support."""

    space: PairSpace
    support: Mask
    point: Point
    converged: bool
    stiffness: float = 1.0
    """How many times dearer it is to remove an edge than the curvature at its weight suggests."""

    @staticmethod
    def polished(
        space: PairSpace, support: Mask, point: Point, *, tight: bool = False, rival: float = np.inf
    ) -> "CovarianceFit":
        """A `tight` fit is good for reporting; the others, for comparing supports."""
        tolerance = (0.2 + 0.005 * len(point.weights)) * (0.05 if tight else 1)
        point, converged = damped_newton(
            point,
            Point.system,
            Point.moved,
            gradient=Point.gradient,
            tolerance=tolerance,
            max_steps=40 if tight else 8,
            rival=rival,
        )
        return CovarianceFit(space, support, point, converged)

    @staticmethod
    def starting_from(
        correlation: Floats, n_samples: float, space: PairSpace, form: Form, weights: Floats, coefficients: Floats
    ) -> "CovarianceFit":
        """A start, not yet polished, on the nonzero weights and the required pairs."""
        support = (weights != 0) | space.required
        point = Point.inside_domain(correlation, n_samples, form, space.pairs[support], weights[support], coefficients)
        return CovarianceFit(space, support, point, converged=False)

    def polished_again(self, *, tight: bool = False, rival: float = np.inf) -> "CovarianceFit":
        fit = self.polished(self.space, self.support, self.point, tight=tight, rival=rival)
        return replace(fit, stiffness=self.stiffness)

    def stiffened(self) -> "CovarianceFit":
        """With the `stiffness` that removing the edges at the quartiles of the z-scores shows.

        A Laplacian's weight acts as a precision does: the larger it is, the flatter the likelihood around it.
        """
        edges = np.flatnonzero(self.support)
        if self.point.form.operator == "adjacency" or not len(edges):
            return self
        squares, ratios = np.divide(*Tableau.around(self).conditional()) ** 2 + 1e-12, []
        for at in np.argsort(squares)[np.arange(1, 4) * len(edges) // 4]:
            others = self.support & (np.arange(len(self.support)) != edges[at])
            fit = self.polished(self.space, others, self.on_support(others, self.weights * others).point)
            ratios.append((fit.deviance - self.deviance) / squares[at])
        return replace(self, stiffness=max(min(ratios), 1.0))

    def with_samples(self, n_samples: float) -> "CovarianceFit":
        """The same model, with the correlation taken to rest on another number of rows."""
        p = self.point
        point = Point.at(p.correlation, n_samples, p.form, p.pairs, p.weights, p.coefficients, p.log_scale)
        return replace(self, point=point or p)

    @cached_property
    def weights(self) -> Floats:
        weights = np.zeros(len(self.support))
        weights[self.support] = self.point.weights
        return weights

    @cached_property
    def transitivity(self) -> float:
        """The share of two-edge paths whose ends are joined: 1 for separate cliques."""
        links = dense_operator(self.space.n_nodes, self.point.pairs, np.ones(len(self.point.pairs)), "adjacency")
        paths = links @ links
        return float(np.sum(paths * links) / max(paths.sum() - paths.trace(), 1))

    @property
    def deviance(self) -> float:
        return self.point.deviance

    def scores(self) -> Floats:
        pairs = self.space.pairs
        gradient = self.point.pair_gradient(pairs, self.point.signs(pairs, self.weights))
        return gradient / np.sqrt(self.point.rough_information(pairs) + 1e-12)

    def quadratic(self, chosen: Ints) -> tuple[Floats, Floats]:
        system = self.point.system(self.space.pairs[chosen], self.weights[chosen])
        information, gradient = profile_out(*system, len(chosen))
        root = np.where(self.support[chosen], self.stiffness**0.5, 1.0)
        return information * root * root[:, None], gradient * root

    def refit(self, support: Mask, weights: Floats) -> "CovarianceFit":
        worst_useful = self.deviance + _DEAREST_EDGE * np.sum(self.support & ~support)
        point = self.on_support(support, weights).point
        fit = self.polished(self.space, support, point, rival=np.inf if self.space.nonnegative else worst_useful)
        return replace(fit, stiffness=self.stiffness)

    def on_support(self, support: Mask, weights: Floats) -> "CovarianceFit":
        """A feasible start on another support: the suggested weights or, if they are poor, the present ones."""
        p, pairs = self.point, self.space.pairs[support]

        def at(trial: Floats) -> Point | None:
            return Point.at(p.correlation, p.n_samples, p.form, pairs, trial, p.coefficients, p.log_scale)

        suggested, kept = weights[support], self.weights[support]
        point = at(suggested)
        if point is None or point.deviance > p.deviance + 10 * np.sum(support != self.support):
            rivals = [point, at(kept), at(0.5 * (kept + suggested))]
            point = min(filter(None, rivals), key=lambda rival: rival.deviance, default=None)
        point = point or Point.inside_domain(p.correlation, p.n_samples, p.form, pairs, kept, p.coefficients)
        return CovarianceFit(self.space, support, point, converged=False)

    def goodness_of_fit(self, n_actual: float | None = None) -> GoodnessOfFit:
        """John's test of sphericity on the whitened data. It holds its level with fewer rows than columns too.

        For a fit that pretends to fewer rows than `n_actual`, the noise that those few would add is put back.
        """
        point, n_nodes = self.point, self.space.n_nodes
        freedom = n_nodes * (n_nodes - 1) // 2 - len(point.weights) - len(point.coefficients)
        if freedom < 1:
            return GoodnessOfFit(1.0, 1.0)
        statistic = 0.5 * point.n_samples * float(np.sum(point.residual**2))
        statistic += freedom * (1 - point.n_samples / (n_actual or point.n_samples))
        return GoodnessOfFit(statistic / freedom, float(chdtrc(freedom, statistic)))
