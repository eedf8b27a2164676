"""The unknown filter at any size: divide a candidate model out of the samples, and adjust it until they look white."""

from undergraph.wide.whitening.fit import fit_whitened
from undergraph.wide.whitening.misfit import markov_misfit

__all__ = ["fit_whitened", "markov_misfit"]
