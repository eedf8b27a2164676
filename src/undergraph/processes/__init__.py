"""The graph behind a noisy estimate of K = D f(W) D^-1: a chain's transitions, or an autoregression's coefficients."""

from undergraph.processes.evidence import Evidence, NoisyEntries, Regression, TransitionCounts
from undergraph.processes.fit import MAX_NODES, MAX_VARIABLES, fit_noisy_matrix, fit_process
from undergraph.processes.report import ProcessEstimate
from undergraph.processes.starts import Symmetrised

__all__ = [
    "MAX_NODES",
    "MAX_VARIABLES",
    "Evidence",
    "NoisyEntries",
    "ProcessEstimate",
    "Regression",
    "Symmetrised",
    "TransitionCounts",
    "fit_noisy_matrix",
    "fit_process",
]
