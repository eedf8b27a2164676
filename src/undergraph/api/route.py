"""Choose the solver for a sample correlation."""

from undergraph.covariance import SampleCorrelation
from undergraph.likelihood import fit_likelihood
from undergraph.parallel import blas_threads
from undergraph.problem import GraphEstimate, Options


def solve(correlation: SampleCorrelation, options: Options, method: str = "auto") -> GraphEstimate:
    if method == "tree":
        from undergraph.wide.tree import fit_tree

        return fit_tree(correlation, options)
    if correlation.n_nodes > 150:
        from undergraph.wide.markov import fit_markov

        return fit_markov(correlation, options)
    with blas_threads(1):
        return fit_likelihood(correlation, options, markov_only=method == "markov")
