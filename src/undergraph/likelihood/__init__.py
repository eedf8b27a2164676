"""Exact maximum likelihood for D f(W) D, with the graph and the filter both unknown."""

from undergraph.likelihood.fit import fit_filter_likelihood, fit_markov_likelihood, shape_score

__all__ = ["fit_filter_likelihood", "fit_markov_likelihood", "shape_score"]
