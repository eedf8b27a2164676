"""From a sample correlation to a reported graph."""

import numpy as np

from undergraph.covariance import SampleCorrelation
from undergraph.likelihood.forms import FormSearch
from undergraph.likelihood.model import POWER, Point
from undergraph.likelihood.plain import imitates_markov, may_imitate_markov
from undergraph.likelihood.report import describe
from undergraph.problem import GraphEstimate, Options
from undergraph.search import PairSpace, profile_out, refine, report_edges


def fit_markov_likelihood(correlation: SampleCorrelation, options: Options) -> GraphEstimate:
    """Maximum likelihood over the graph, with the Markov filter."""
    forms = _forms(correlation, options)
    best, prior = refine(forms.markov(), forms.space, forms.n_samples)
    return describe(best, report_edges(best, forms.space, prior, options.fdr), filter_known=True)


def fit_likelihood(
    correlation: SampleCorrelation,
    options: Options,
    *,
    markov: GraphEstimate | None = None,
    start: GraphEstimate | None = None,
) -> GraphEstimate | None:
    """Maximum likelihood over the graph and the filter; None if no sparse graph comes near the data.

    Time is O(N^3) a step, and memory O(N^2). `markov` and `start` are cheaper solvers' answers with the
    Markov filter and with a free one; each saves a search.
    """
    forms = _forms(correlation, options)
    if (found := forms.best(start)) is None:
        return None
    best, prior = forms.refined(found)
    if may_imitate_markov(best) and (markov is None or len(markov.pairs) <= forms.max_edges):
        plain = forms.resumed(markov) if markov else refine(forms.markov(), forms.space, forms.n_samples)[0]
        if imitates_markov(best, plain):
            best, prior = refine(plain.polished_again(), forms.space, forms.n_samples)
    return describe(best, report_edges(best, forms.space, prior, options.fdr), filter_known=False)


def _forms(correlation: SampleCorrelation, options: Options) -> FormSearch:
    space = PairSpace.allowed_by(options, correlation.n_nodes)
    return FormSearch(correlation.matrix, correlation.n_samples, space, options.progress)


def shape_score(correlation: SampleCorrelation, markov: GraphEstimate) -> float:
    """The z-score for freeing the power filter's shape on a Markov fit's own graph. It costs one step."""
    log_scale = None if markov.scale is None else np.log(markov.scale)
    shape = np.array([-1.0])
    point = Point.at(correlation.matrix, correlation.n_samples, POWER, markov.pairs, markov.weight, shape, log_scale)
    if point is None:
        return 0.0
    information, gradient = point.system()
    information, gradient = profile_out(information[::-1, ::-1], gradient[::-1], 1)
    return float(gradient[0] / np.sqrt(max(information[0, 0], 1e-12)))
