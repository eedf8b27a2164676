"""Choose the solver for a sample correlation, cheapest first."""

from dataclasses import replace

import numpy as np

from undergraph.api.misfit import Referee
from undergraph.arrays import pair_keys
from undergraph.covariance import SampleCorrelation
from undergraph.filters import Filter
from undergraph.likelihood import fit_likelihood, fit_markov_likelihood, shape_score
from undergraph.parallel import blas_threads
from undergraph.problem import GraphEstimate, Options

_SMALL_NODES = 40
"""Up to this size the full likelihood search is always affordable."""
_UNAIDED_NODES = 150
"""Above this size whitening gives the likelihood its start."""
_LIKELIHOOD_NODES = 400
"""Above this size whitening gives the answer."""
_SIMPLER = 0.8
"""A Markov fit that passed its test yields only to a graph with at most this share of its edges."""
_HOPELESS_RATIO = 6.0
"""Where whitening leaves this much misfit, the likelihood would spend minutes to no purpose."""


def solve(
    correlation: SampleCorrelation, options: Options, method: str = "auto", *, corrected: bool = False
) -> GraphEstimate:
    """`method` is "auto", "markov" or "tree". `corrected` says that preparation had to alter the rows."""
    with blas_threads(1):
        found = _solve(correlation, options, method, corrected)
    required = pair_keys(options.required)
    barred = (found.weight < 0) & np.isin(pair_keys(found.pairs), required) & options.nonnegative
    if not barred.any():
        return found

    # A required edge that the data would make negative is held at zero.
    held = found.pairs[barred]
    others = options.required[~np.isin(required, pair_keys(held))]
    rest = replace(options, required=others, forbidden=np.vstack([options.forbidden, held]))
    fit = solve(correlation, rest, method, corrected=corrected)
    assert found.std_error is not None and fit.std_error is not None and fit.probability is not None
    return replace(
        fit,
        pairs=np.vstack([fit.pairs, held]),
        weight=np.append(fit.weight, np.zeros(len(held))),
        std_error=np.append(fit.std_error, found.std_error[barred]),
        probability=np.append(fit.probability, np.ones(len(held))),
    )


def _solve(correlation: SampleCorrelation, options: Options, method: str, corrected: bool) -> GraphEstimate:
    if method == "tree":
        from undergraph.wide.tree import fit_tree

        return fit_tree(correlation, options)
    if method == "markov":
        return _fit_markov(correlation, options)
    referee = Referee(correlation, options, _fit_markov, corrected)
    if correlation.n_nodes <= _SMALL_NODES:
        return referee.settle(fit_likelihood(correlation, options) or _fit_markov(correlation, options))
    markov = _fit_markov(correlation, options)
    return referee.settle(_fit_filter(correlation, options, markov), markov)


def _fit_markov(correlation: SampleCorrelation, options: Options) -> GraphEstimate:
    """The Markov graph, with the verdict of a test of its fit."""
    if correlation.n_nodes <= _SMALL_NODES:
        markov = fit_markov_likelihood(correlation, options)
    else:
        from undergraph.wide.markov import fit_markov
        from undergraph.wide.whitening import markov_misfit

        markov = fit_markov(correlation, options)
        markov = replace(markov, goodness_of_fit=markov_misfit(correlation, markov, options))
    test = markov.goodness_of_fit
    assert test is not None
    return replace(markov, filter=Filter("markov", markov_p_value=test.p_value, markov_rejected=not test.fits))


def _fit_filter(correlation: SampleCorrelation, options: Options, markov: GraphEstimate) -> GraphEstimate:
    """The fit with a free filter, or `markov` itself where that is as good."""
    from undergraph.wide.whitening import fit_whitened, may_hide_a_filter

    test = markov.goodness_of_fit
    assert test is not None
    if test.fits and not may_hide_a_filter(markov) and not _wants_another_shape(correlation, markov):
        return markov
    if correlation.n_nodes <= _UNAIDED_NODES:
        free = fit_likelihood(correlation, options, markov=markov) or markov
    else:
        free = fit_whitened(correlation, options, markov)
        if free is not markov and free.filter is not None:
            evidence = None if test.fits else test.p_value
            free = replace(free, filter=replace(free.filter, markov_p_value=evidence, markov_rejected=True))
        hopeless = free.goodness_of_fit is not None and free.goodness_of_fit.ratio > _HOPELESS_RATIO
        if correlation.n_nodes <= _LIKELIHOOD_NODES and not hopeless and not (free is markov and test.fits):
            free = fit_likelihood(correlation, options, markov=markov, start=free) or free
    return markov if test.fits and len(free.pairs) > _SIMPLER * len(markov.pairs) else free


def _wants_another_shape(correlation: SampleCorrelation, markov: GraphEstimate) -> bool:
    """Noise on a Markov field hides in scattered extra edges. The likelihood's score still shows it."""
    affordable = markov.n_nodes <= _UNAIDED_NODES and 0 < len(markov.pairs) <= 4 * markov.n_nodes
    return affordable and abs(shape_score(correlation, markov)) > 4.5
