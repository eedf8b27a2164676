"""From a sample correlation to a reported graph."""

from undergraph.covariance import SampleCorrelation
from undergraph.likelihood.forms import FormSearch
from undergraph.likelihood.report import describe
from undergraph.problem import GraphEstimate, Options
from undergraph.search import PairSpace, refine, report_edges


def fit_likelihood(
    correlation: SampleCorrelation, options: Options, *, markov_only: bool = False, start: GraphEstimate | None = None
) -> GraphEstimate:
    """Maximum likelihood over the graph and the filter. Time is O(N^3) a step, and memory O(N^2).

    `start` is a cheaper solver's answer, which then competes with the usual starting points.
    """
    space = PairSpace.allowed_by(options, correlation.n_nodes)
    forms = FormSearch(correlation.matrix, correlation.n_samples, space, options.progress)
    best, prior = refine(forms.markov() if markov_only else forms.best(start), space, correlation.n_samples)
    return describe(best, report_edges(best, space, prior, options.fdr), filter_known=markov_only)
