"""Choose the filter's family and operator together with the graph."""

import math

import numpy as np

from undergraph.arrays import Floats
from undergraph.likelihood.model import Form
from undergraph.likelihood.objective import CovarianceFit
from undergraph.likelihood.starts import commuting_weights, inverted_weights, recast
from undergraph.search import PairSpace, penalised_deviance, search

MARKOV, POWER = Form("markov"), Form("power")
_FIRST_PASS_SAMPLES = 1000.0
TRACE = None


def price(fit: CovarianceFit) -> float:
    point = fit.point
    extras = len(point.coefficients) + 0.5 * (point.form.operator == "laplacian")
    return penalised_deviance(fit, fit.space, point.n_samples) + 0.8 * math.log(point.n_samples) * extras


def climb(fit: CovarianceFit, tag="") -> CovarianceFit:
    before = price(fit) if TRACE else 0
    fit = search(fit, fit.space, fit.point.n_samples)
    if TRACE:
        TRACE(tag, before, fit)
    return fit


def fit_forms(correlation: Floats, n_samples: float, space: PairSpace, markov_only=False):
    tempered = min(n_samples, _FIRST_PASS_SAMPLES)

    def start(form, weights, *coefficients):
        return CovarianceFit.starting_from(correlation, tempered, space, form, weights, np.array(coefficients, float))

    markov = climb(start(MARKOV, inverted_weights(correlation, tempered, space, -1.0)))
    if markov_only:
        markov = climb(markov.with_samples(n_samples))
        return markov, markov
    best = min(markov, climb(start(POWER, inverted_weights(correlation, tempered, space, 0.0), 0.0)), key=price)
    for n in sorted({tempered, n_samples}):
        best = climb(best.with_samples(n)) if n != tempered else best
        for form in [Form("log-polynomial"), Form("power", "laplacian")]:
            best = min(best, climb(recast(best, form)), key=price)
        best = min(best, climb(recast(best, Form("noisy-power", best.point.form.operator))), key=price)
        if n == tempered and best.goodness_of_fit.p_value < 0.05:
            for weights in commuting_weights(correlation, space):
                fit = climb(start(Form("log-polynomial"), weights, 3.0, 0.0), "comm")
                best = min(best, fit, climb(recast(fit, Form("log-polynomial"), 4)), key=price)
    best = min(best, climb(recast(best, Form("log-polynomial", best.point.form.operator), 4)), key=price)
    return best, markov
