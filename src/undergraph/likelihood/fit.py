"""From a sample correlation to a reported graph. A step costs O(N^3) time and O(N^2) memory."""

import numpy as np

from undergraph.covariance import SampleCorrelation
from undergraph.likelihood.forms import FormSearch
from undergraph.likelihood.model import MARKOV, POWER, Form, Point
from undergraph.likelihood.objective import CovarianceFit
from undergraph.likelihood.report import describe
from undergraph.likelihood.starts import inverted_weights, resumed
from undergraph.limits import TINY_NODES
from undergraph.problem import GraphEstimate, Options
from undergraph.search import PairSpace, penalised_deviance, profile_out, refine, search


def fit_markov_likelihood(correlation: SampleCorrelation, options: Options, start: GraphEstimate) -> GraphEstimate:
    """Maximum likelihood over the graph, with the Markov filter, from a cheaper solver's answer.

    A tiny graph is searched from the inverse of the correlation too, which sees the edges that cancel a path.
    """
    matrix, n_samples = correlation.matrix, correlation.n_samples
    space = PairSpace.allowed_by(options, correlation.n_nodes)
    fit = resumed(matrix, n_samples, space, start, MARKOV).polished_again()
    if space.n_nodes < TINY_NODES and (weights := inverted_weights(matrix, n_samples, space, -1.0)).any():
        other = CovarianceFit.starting_from(matrix, n_samples, space, MARKOV, weights, np.empty(0))
        if (other.support != fit.support).any():
            climbed = (search(each, space, n_samples) for each in (fit, other.polished_again()))
            fit = min(climbed, key=lambda each: penalised_deviance(each, space, n_samples))
    return describe(*refine(fit, space, n_samples))


def fit_filter_likelihood(
    correlation: SampleCorrelation,
    options: Options,
    start: GraphEstimate,
    max_edges: int,
    *,
    form: Form | None = None,
    monotone: bool = True,
    non_monotone: bool = True,
) -> GraphEstimate | None:
    """Maximum likelihood over the graph and a filter other than Markov; None if that needs over `max_edges`.

    Parameters
    ----------
    start
        A cheaper solver's answer.
    form
        The filter's family and operator. By default they are estimated too.
    monotone, non_monotone
        Whether to try the starts for each kind of filter.
    """
    space = PairSpace.allowed_by(options, correlation.n_nodes)
    forms = FormSearch(correlation.matrix, correlation.n_samples, space, max_edges, form, options.progress)
    found = forms.best(start, monotone=monotone, non_monotone=non_monotone)
    return None if found is None else describe(*forms.refined(found))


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
