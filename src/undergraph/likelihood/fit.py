"""From a sample correlation to a reported graph."""

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import symmetric_matrix
from undergraph.covariance import SampleCorrelation
from undergraph.filters import Filter
from undergraph.likelihood.forms import fit_forms
from undergraph.likelihood.objective import CovarianceFit
from undergraph.problem import GraphEstimate, Options
from undergraph.search import PairSpace, refine, report_edges


def fit_likelihood(correlation: SampleCorrelation, options: Options, *, markov_only: bool = False) -> GraphEstimate:
    n, n_nodes = correlation.n_samples, correlation.n_nodes
    space = PairSpace.allowed_by(options, n_nodes)
    best, markov = fit_forms(correlation.matrix, n, space, markov_only)
    best, prior = refine(best, space, n)
    best = CovarianceFit.polished(space, best.support, best.point, tight=True)
    edges, point = report_edges(best, space, prior, options.fdr), best.point
    precision = None
    if point.form.family == "markov":
        inverse = sp.diags_array(np.exp(-point.log_scale))
        precision = sp.csr_array(inverse @ (sp.eye_array(n_nodes) - symmetric_matrix(n_nodes, point.pairs, point.weights)) @ inverse)
    return GraphEstimate(
        n_nodes, edges.pairs, edges.weight, "exact likelihood", edges.std_error, edges.probability,
        filter=Filter(point.form.family, tuple(point.coefficients.tolist()), point.form.operator,
                      markov_rejected=None if markov_only else point.form.family != "markov"),
        scale=np.exp(point.log_scale), precision=precision,
        spectrum=np.array([point.eigenvalues, np.exp(point.terms.value) * (1 + point.residual.diagonal())]),
        goodness_of_fit=best.goodness_of_fit, converged=best.converged,
    )
