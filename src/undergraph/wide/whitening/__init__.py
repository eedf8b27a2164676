"""The unknown filter at any size: divide a candidate model out of the samples, and adjust it until they look white."""

from undergraph.wide.whitening.fit import fit_whitened
from undergraph.wide.whitening.misfit import echo_agreement, markov_misfit, may_hide_a_filter

__all__ = ["echo_agreement", "fit_whitened", "markov_misfit", "may_hide_a_filter"]
