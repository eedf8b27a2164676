"""Choose the filter's family and operator together with the graph."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from undergraph.arrays import Floats
from undergraph.filters import Filter, Operator
from undergraph.likelihood.model import MARKOV, POWER, Form
from undergraph.likelihood.objective import CovarianceFit
from undergraph.likelihood.starts import inverted_weights, recast, two_step_weights
from undergraph.problem import GraphEstimate, Progress, silent
from undergraph.search import PairSpace, penalised_deviance, posterior_deviance, refine, search
from undergraph.selection import EdgePrior

_TEMPERING_FACTOR = 60.0
_FEW_NODES = 40
"""Up to this size every start is followed, however poor it looks."""
_TESTABLE_NODES = 20
"""Below this size a test of the fit has too little power to end the search."""
_MARGIN = 12.0
"""A form that is behind by less deviance than this on the leader's graph gets a search of its own."""
_OPERATOR_EVIDENCE = 40.0
_MAX_DEGREE = 7


def _form_price(form: Form) -> float:
    return 4.0 * form.n_coefficients + 3.0 * (form.operator == "laplacian") + 2.0 * (form.family == "noisy-power")


def price(fit: CovarianceFit) -> float:
    """The deviance plus the prices of the edges and of the form. The lowest wins."""
    return penalised_deviance(fit, fit.space, fit.point.n_samples) + _form_price(fit.point.form)


def _neighbours(form: Form) -> Iterator[Form]:
    yield Form("power", form.operator)
    yield Form("log-polynomial", form.operator, 3)
    yield Form("noisy-power", form.operator)
    other: Operator = "laplacian" if form.operator == "adjacency" else "adjacency"
    yield Form("power" if form == MARKOV else form.family, other, form.degree)
    if form.family == "log-polynomial":
        for degree in (form.degree + 1, form.degree - 1):
            if 2 <= degree <= _MAX_DEGREE:
                yield Form(form.family, form.operator, degree)
    yield MARKOV


def _only_rescales(fit: CovarianceFit, form: Form) -> bool:
    """Near the Markov filter, the Laplacian is the adjacency in other units, and its weights are harder to test."""
    own = fit.point.form
    near_markov = own == MARKOV or ("power" in own.family and fit.point.coefficients[0] < -0.7)
    return near_markov and (own.operator, form.operator) == ("adjacency", "laplacian")


def _looks_squared(fit: CovarianceFit) -> bool:
    """The graph of W^2 has far more triangles than its density explains."""
    return bool(fit.transitivity > 0.2 and fit.transitivity > 1.3 * fit.support.mean())


@dataclass(frozen=True)
class FormSearch:
    correlation: Floats
    n_samples: float
    space: PairSpace
    progress: Progress = silent
    first_pass_samples: float = 1000.0
    """With many rows a wrong filter makes every pair significant and traps the search, so it begins with this many."""

    def markov(self) -> CovarianceFit:
        """The best Markov graph."""
        return self._markov_on_all_rows(search(self._inverted(MARKOV), self.space, self._first_samples))

    def _markov_on_all_rows(self, fit: CovarianceFit) -> CovarianceFit:
        if self._first_samples == self.n_samples:
            return fit
        return search(fit.with_samples(self.n_samples).polished_again(), self.space, self.n_samples)

    def best(self, start: GraphEstimate | None = None) -> CovarianceFit | None:
        """The best graph and form, or None if no sparse graph comes near the data."""
        if start is not None and len(start.pairs) > self.max_edges:
            return None
        good_enough = 0.2 if self._is_tiny else 0.002
        fits: list[CovarianceFit] = []
        for attempt in self._attempts(start):
            fits.append(attempt)
            if self._is_crowded(attempt) or min(fits, key=price).goodness_of_fit().p_value > good_enough:
                break
        return min((fit for fit in fits if not self._is_crowded(fit)), key=price, default=None)

    def _attempts(self, start: GraphEstimate | None) -> Iterator[CovarianceFit]:
        if start is not None:
            yield self._climb(self.try_forms(self.resumed(start).polished_again()))
        yield self._from_scratch()
        if self._is_tiny:  # Searches are cheap here, and traps common.
            for shape in (-0.5, 0.0):
                weights = inverted_weights(self.correlation, self._first_samples, self.space, shape)
                fit = self._climb(self._start(Form("log-polynomial", degree=3), weights, [0.7, 0.0]).polished_again())
                yield self._on_all_rows(fit)
        if self._first_samples < self.n_samples and start is None:
            # Edges too weak to show in a first pass on few rows can leave it in a trap of its own.
            yield replace(self, first_pass_samples=_TEMPERING_FACTOR * self.first_pass_samples)._from_scratch()

    def _from_scratch(self) -> CovarianceFit:
        self.progress("Fitting the filter", 0, 3)
        markov = self._inverted(MARKOV)
        first, second = sorted([markov, self._inverted(POWER, rival=markov.deviance + 100)], key=price)
        best = self._climb(first)
        if self._is_plainly_markov(best):
            return self._markov_on_all_rows(best)
        if self.space.n_nodes <= _FEW_NODES:
            best = min(best, self._climb(second.polished_again()), key=price)
        if best.support.any() and (self._misfits(best) or _looks_squared(best)):
            best = self._try_non_monotone(best)
        self.progress("Fitting the filter", 1, 3)
        if self._first_samples == self.n_samples or self._misfits(best) or self._is_crowded(best):
            best = self.try_forms(best)
        best = self._try_without_weak_edges(best)
        self.progress("Fitting the filter", 2, 3)
        return self._on_all_rows(best)

    def _on_all_rows(self, best: CovarianceFit) -> CovarianceFit:
        while best.point.n_samples < self.n_samples and not self._is_crowded(best):
            n_samples = min(self.n_samples, _TEMPERING_FACTOR * best.point.n_samples)
            best = self._climb(self.try_forms(best.with_samples(n_samples).polished_again()))
            best = self._try_without_weak_edges(best)
        return best

    def _is_plainly_markov(self, fit: CovarianceFit) -> bool:
        """A sparse Markov graph that fits all the rows, with no sign of a filter, needs no further search."""
        if fit.point.form != MARKOV or self._is_tiny or _looks_squared(fit):
            return False
        fit = fit.with_samples(self.n_samples)
        if fit.support.sum() > 2.5 * self.space.n_nodes or fit.goodness_of_fit().p_value < 0.05:
            return False
        return recast(fit, POWER).deviance > fit.deviance - 4

    def refined(self, best: CovarianceFit) -> tuple[CovarianceFit, EdgePrior]:
        """Search on under a learnt prior. On a tiny graph, the clearer edges under a free curve get their turn too."""
        fits = [refine(best, self.space, self.n_samples)]
        best = fits[0][0]
        if self._is_tiny and best.support.sum() >= 8:
            sizes = np.abs(best.weights)
            clear = (sizes > 0.6 * np.median(sizes[best.support])) | self.space.required
            form = Form("log-polynomial", best.point.form.operator, 2)
            if (clear != best.support).any() or best.point.form != form:
                rival = recast(best.on_support(clear, best.weights * clear), form)
                fits.append(refine(rival, self.space, self.n_samples))
            return min(
                fits, key=lambda fit: posterior_deviance(fit[0], self.space, fit[1]) + _form_price(fit[0].point.form)
            )
        return fits[0]

    def try_forms(self, best: CovarianceFit) -> CovarianceFit:
        """Move from form to neighbouring form for as long as that pays."""
        tried = {best.point.form}
        while form := next((form for form in _neighbours(best.point.form) if form not in tried), None):
            tried.add(form)
            bound = best.deviance + _form_price(best.point.form) - _form_price(form)
            bound += -_OPERATOR_EVIDENCE if _only_rescales(best, form) else _MARGIN
            rival = recast(best, form, bound)
            if rival.deviance < bound:
                best = min(best, self._climb(rival), key=price)
        return best

    def _try_non_monotone(self, best: CovarianceFit) -> CovarianceFit:
        form = Form("log-polynomial", degree=4)
        starts = two_step_weights(self.correlation, self.n_samples, self.space, best.support)
        for start in sorted((self._start(form, weights, [3.0, 0.0, -1.0]) for weights in starts), key=price):
            fit = start.polished_again()
            if price(fit) > 0.95 * price(best) and self.space.n_nodes > _FEW_NODES:
                break
            fit = self._climb(fit)
            best = min(best, fit, key=price)
            if best is fit and not self._misfits(best):
                break
        return best

    def _try_without_weak_edges(self, best: CovarianceFit) -> CovarianceFit:
        """A polynomial in W, under a simpler filter, fits as well as W does. Its extra edges are the weak ones."""
        sizes = np.abs(best.weights)
        strong = (sizes > 0.4 * np.quantile(sizes[best.support], 0.8)) if best.support.any() else best.support
        if strong.sum() >= (0.95 if self._is_tiny else 0.8) * best.support.sum():
            return best
        strong |= self.space.required
        form = Form("log-polynomial", best.point.form.operator, 3 if self._is_tiny else 4)
        pruned = recast(best.on_support(strong, best.weights * strong), form)
        if price(pruned) > price(best) + 10 * np.sum(best.support & ~strong):
            return best
        pruned = self._climb(pruned)
        return self.try_forms(pruned) if price(pruned) < price(best) else best

    @property
    def _is_tiny(self) -> bool:
        return self.space.n_nodes < _TESTABLE_NODES

    @property
    def _first_samples(self) -> float:
        return min(self.n_samples, self.first_pass_samples)

    def _start(self, form: Form, weights: Floats, coefficients: list[float]) -> CovarianceFit:
        return CovarianceFit.starting_from(
            self.correlation, self._first_samples, self.space, form, weights, np.array(coefficients)
        )

    def resumed(self, start: GraphEstimate) -> CovarianceFit:
        """Another solver's answer as it stands, not yet polished."""
        known = start.filter or Filter()
        form, weights = Form.of(known), self.space.aligned(start.pairs, start.weight)
        return CovarianceFit.starting_from(
            self.correlation, self.n_samples, self.space, form, weights, np.array(known.coefficients)
        )

    def _inverted(self, form: Form, rival: float = np.inf) -> CovarianceFit:
        weights = inverted_weights(self.correlation, self._first_samples, self.space, -1.0 if form == MARKOV else 0.0)
        return self._start(form, weights, [0.0] * form.n_coefficients).polished_again(rival=rival)

    def _climb(self, fit: CovarianceFit) -> CovarianceFit:
        return search(fit, self.space, fit.point.n_samples, max_edges=self.max_edges)

    @property
    def max_edges(self) -> int:
        """Steps cost the cube of the edges, and a graph this dense no longer says what the filter is."""
        return min(max(200, 9 * self.space.n_nodes), 1400) + int(self.space.required.sum())

    def _is_crowded(self, fit: CovarianceFit) -> bool:
        return bool(fit.support.sum() > self.max_edges)

    def _misfits(self, fit: CovarianceFit) -> bool:
        return fit.goodness_of_fit(self.n_samples).p_value < 0.05
