"""From a sample correlation to a reported graph."""

from undergraph.covariance import SampleCorrelation
from undergraph.likelihood.forms import FormSearch
from undergraph.likelihood.plain import imitates_markov, may_imitate_markov
from undergraph.likelihood.report import describe
from undergraph.problem import GraphEstimate, Options
from undergraph.search import PairSpace, refine, report_edges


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
