"""From a sample correlation to a reported graph."""

import numpy as np

from undergraph.covariance import SampleCorrelation
from undergraph.likelihood.forms import FormSearch
from undergraph.likelihood.model import MARKOV, POWER, Form
from undergraph.likelihood.objective import CovarianceFit
from undergraph.likelihood.report import describe
from undergraph.likelihood.starts import recast
from undergraph.problem import GraphEstimate, Options
from undergraph.search import PairSpace, refine, report_edges

SPARSER = 0.65
"""A filter with no other evidence for it is believed if it needs less than this share of the Markov graph's edges."""
_CHEAP_MARKOV_NODES = 40


def fit_markov_likelihood(correlation: SampleCorrelation, options: Options) -> GraphEstimate:
    """Maximum likelihood over the graph, with the Markov filter."""
    forms = _forms(correlation, options)
    best, prior = refine(forms.markov(), forms.space, forms.n_samples)
    return describe(best, report_edges(best, forms.space, prior, options.fdr), filter_known=True)


def fit_likelihood(
    correlation: SampleCorrelation, options: Options, *, start: GraphEstimate | None = None
) -> GraphEstimate | None:
    """Maximum likelihood over the graph and the filter; None if no sparse graph comes near the data.

    Time is O(N^3) a step, and memory O(N^2). `start` is a cheaper solver's answer, which is tried first.
    """
    forms = _forms(correlation, options)
    if (found := forms.best(start)) is None:
        return None
    best, prior = refine(found, forms.space, forms.n_samples)
    if best.point.form != MARKOV and correlation.n_nodes <= _CHEAP_MARKOV_NODES and _transitivity(best) > 0.6:
        markov, markov_prior = refine(forms.markov(), forms.space, forms.n_samples)
        if _filter_is_idle(best, markov):
            best, prior = markov, markov_prior
    return describe(best, report_edges(best, forms.space, prior, options.fdr), filter_known=False)


def _forms(correlation: SampleCorrelation, options: Options) -> FormSearch:
    space = PairSpace.allowed_by(options, correlation.n_nodes)
    return FormSearch(correlation.matrix, correlation.n_samples, space, options.progress)


def _transitivity(fit: CovarianceFit) -> float:
    """The share of two-edge paths whose ends are joined: 1 for separate cliques."""
    paths = fit.links @ fit.links
    return float(np.sum(paths * fit.links) / max(paths.sum() - paths.trace(), 1))


def _filter_is_idle(best: CovarianceFit, markov: CovarianceFit) -> bool:
    """Whether the filter explains nothing that the Markov graph leaves, and is not much sparser either.

    Inside a clique every filter fits equally well, and one of them always brings a few weights near zero by chance.
    """
    n_edges = markov.support.sum()
    if not SPARSER * n_edges < best.support.sum() < n_edges or _transitivity(markov) < 0.9:
        return False
    return markov.goodness_of_fit().fits and all(
        recast(markov, form).deviance > markov.deviance - 4 for form in (POWER, Form("log-polynomial", degree=3))
    )
