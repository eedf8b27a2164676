"""Search for a filter other than Markov: its family and operator, together with the graph."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from undergraph.arrays import Floats
from undergraph.filters import Operator
from undergraph.likelihood.model import POWER, Form
from undergraph.likelihood.non_monotone import non_monotone_starts
from undergraph.likelihood.objective import CovarianceFit
from undergraph.likelihood.starts import inverted_weights, recast, resumed
from undergraph.limits import SMALL_NODES, TINY_NODES
from undergraph.problem import GraphEstimate, Progress, silent
from undergraph.search import PairSpace, penalised_deviance, posterior_deviance, refine, search
from undergraph.selection import EdgePrior, vague_log_odds

FIRST_PASS_SAMPLES = 1000.0
"""With many rows a wrong filter makes every pair significant and traps the search, so it begins with this many."""
_TEMPERING_FACTOR = 60.0
_WITHIN_REACH = 12.0
"""A form that is behind by less than this on the leader's graph gets a search of its own."""
_MAX_DEGREE = 7
_DOUBT = 0.05
_FAR_OFF = 2.0
"""Beside factors whose loadings are still rough, a true filter leaves up to this lack of fit."""
_STAGE = "Fitting the filter"


def _form_price(form: Form, n_samples: float) -> float:
    """Each coefficient costs what a weight does, and so does leaving the adjacency for the Laplacian."""
    return -2 * float(vague_log_odds(0, 1, n_samples)) * (form.n_coefficients + (form.operator == "laplacian"))


def price(fit: CovarianceFit) -> float:
    """The criterion of `undergraph.choose`, by which the search moves."""
    n_samples = fit.point.n_samples
    return penalised_deviance(fit, fit.space, n_samples) + _form_price(fit.point.form, n_samples)


def _neighbours(form: Form) -> Iterator[Form]:
    other: Operator = "laplacian" if form.operator == "adjacency" else "adjacency"
    yield Form("power", form.operator)
    yield Form(form.family, other, form.degree)
    yield Form("log-polynomial", form.operator, 3)
    yield Form("noisy-power", form.operator)
    if form.family == "log-polynomial":
        for degree in (form.degree + 1, form.degree - 1):
            if 2 <= degree <= _MAX_DEGREE:
                yield Form(form.family, form.operator, degree)


@dataclass(frozen=True)
class FormSearch:
    correlation: Floats
    n_samples: float
    space: PairSpace
    max_edges: int
    """A climb is given up beyond this."""
    form: Form | None = None
    """The one form to fit, if it is known."""
    progress: Progress = silent

    def best(self, start: GraphEstimate, *, monotone: bool, non_monotone: bool) -> CovarianceFit | None:
        """The best graph and form; None if the graph outgrows `max_edges`, or no filter does as well as the start."""
        self.progress(_STAGE, 0, 3)
        test = start.goodness_of_fit
        is_right = start.filter and start.filter.family != "markov" and test and test.fits
        n_first = self.n_samples if is_right else min(self.n_samples, FIRST_PASS_SAMPLES)
        best = first = resumed(self.correlation, n_first, self.space, start)
        if monotone:
            best = self._monotone(first)
        if self.form is not None:
            return self._on_all_rows(self._climb(recast(best, self.form)))
        self.progress(_STAGE, 1, 3)
        if non_monotone and (
            not monotone or self._is_unidentified(best) or self._misfits(best) or _looks_squared(best)
        ):
            best = self._try_non_monotone(best)
        no_gain = first.point.coefficients[0] == -1 and price(best) > price(first) - 1
        if no_gain or self._is_unidentified(best) or best.goodness_of_fit(self.n_samples).ratio > _FAR_OFF:
            return None
        if self.n_samples <= FIRST_PASS_SAMPLES or self._misfits(best):
            best = self._try_forms(best)
        self.progress(_STAGE, 2, 3)
        best = self._on_all_rows(best)
        return None if self._is_unidentified(best) else best

    def _monotone(self, first: CovarianceFit) -> CovarianceFit:
        """Climb from the better of a start and the correlation's logarithm; on a tiny graph, from both."""
        n_samples = first.point.n_samples
        weights = inverted_weights(self.correlation, n_samples, self.space, 0.0)
        logarithm = CovarianceFit.starting_from(self.correlation, n_samples, self.space, POWER, weights, np.zeros(1))
        best, other = sorted([first, logarithm], key=price)
        best = best.polished_again()
        best, other = sorted([best, other.polished_again(rival=best.deviance + 100)], key=price)
        tiny = self.space.n_nodes < TINY_NODES
        if tiny or (not self._is_unidentified(best) and self._misfits(best)):
            best = self._try_forms(best, climb=False)
        best = self._climb(best)
        if tiny and not self._is_unidentified(best):
            best = min(best, self._climb(other.polished_again()), key=self._rank)
        return best

    def refined(self, best: CovarianceFit) -> tuple[CovarianceFit, EdgePrior]:
        """Search on under a learnt prior. On a tiny graph, the clearer edges under a free curve get their turn too."""
        fits = [refine(best.stiffened(), self.space, self.n_samples)]
        best = fits[0][0]
        if self.space.n_nodes < TINY_NODES and best.support.any() and not self.form:
            sizes, form = np.abs(best.weights), Form("log-polynomial", best.point.form.operator, 2)
            clear = (sizes > 0.6 * np.median(sizes[best.support])) | self.space.required
            if (clear != best.support).any() or best.point.form != form:
                rival = recast(best.on_support(clear, best.weights * clear), form)
                fits.append(refine(rival, self.space, self.n_samples))

        def posterior_price(found: tuple[CovarianceFit, EdgePrior]) -> float:
            return posterior_deviance(found[0], self.space, found[1]) + _form_price(found[0].point.form, self.n_samples)

        best, prior = min(fits, key=posterior_price) if len(fits) > 1 else fits[0]
        return self._plainest(best), prior

    def _plainest(self, best: CovarianceFit) -> CovarianceFit:
        """The power filter, whose shapes have names, unless the other family is better by a coefficient's price."""
        if self.form or best.point.form.family == "power":
            return best
        form = Form("power", best.point.form.operator)
        bound = best.deviance + _form_price(best.point.form, self.n_samples) - _form_price(form, self.n_samples)
        bound += _form_price(POWER, self.n_samples)
        return power if (power := recast(best, form, bound)).deviance < bound else best

    def _on_all_rows(self, best: CovarianceFit) -> CovarianceFit:
        while best.point.n_samples < self.n_samples and not self._is_unidentified(best):
            best = best.with_samples(min(self.n_samples, _TEMPERING_FACTOR * best.point.n_samples)).polished_again()
            best = self._climb(self._try_forms(best))
        return best

    def _try_forms(self, best: CovarianceFit, *, climb: bool = True) -> CovarianceFit:
        """Move from form to neighbouring form for as long as that pays."""
        tried, n_samples = {best.point.form}, best.point.n_samples
        while not self.form and (form := next((f for f in _neighbours(best.point.form) if f not in tried), None)):
            tried.add(form)
            bound = best.deviance + _form_price(best.point.form, n_samples) - _form_price(form, n_samples)
            bound += _WITHIN_REACH * climb
            rival = recast(best, form, bound)
            if rival.deviance < bound:
                best = min(best, self._climb(rival) if climb else rival, key=self._rank)
        return best

    def _try_non_monotone(self, best: CovarianceFit) -> CovarianceFit:
        """Above `SMALL_NODES` a climb is dear, so a start must already explain nearly as much as the best fit."""
        for start in sorted(non_monotone_starts(best, self.n_samples), key=price):
            fit = start.polished_again()
            if self.space.n_nodes > SMALL_NODES and price(fit) > price(best) + _DOUBT * abs(best.deviance):
                break
            fit = self._climb(fit)
            best = min(best, fit, key=self._rank)
            if best is fit and not self._misfits(best):
                break
        return best

    def _climb(self, fit: CovarianceFit) -> CovarianceFit:
        if self._is_unidentified(fit):
            return fit
        return search(fit, self.space, fit.point.n_samples, max_edges=self.max_edges)

    def _is_unidentified(self, fit: CovarianceFit) -> bool:
        return bool(fit.support.sum() > self.max_edges)

    def _rank(self, fit: CovarianceFit) -> tuple[bool, float]:
        return self._is_unidentified(fit), price(fit)

    def _misfits(self, fit: CovarianceFit) -> bool:
        return fit.goodness_of_fit(self.n_samples).p_value < 0.05


def _looks_squared(fit: CovarianceFit) -> bool:
    """The graph of W^2 has far more triangles than its density explains."""
    return bool(fit.transitivity > 0.2 and fit.transitivity > 1.3 * fit.support.mean())
