"""Exact maximum likelihood for D f(W) D, with the graph and the filter both unknown."""

from undergraph.likelihood.fit import fit_likelihood, fit_markov_likelihood, shape_score
from undergraph.likelihood.plain import SPARSER

__all__ = ["SPARSER", "fit_likelihood", "fit_markov_likelihood", "shape_score"]
