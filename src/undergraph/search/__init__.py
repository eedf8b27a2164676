"""The search for a graph's support. Covariances, chains and autoregressions are objectives under it."""

from undergraph.search.newton import damped_newton, profile_out
from undergraph.search.objective import Objective, PairSpace
from undergraph.search.support import (
    Edges,
    penalised_deviance,
    posterior_deviance,
    refine,
    report_edges,
    search,
    standard_errors,
)

__all__ = [
    "Edges",
    "Objective",
    "PairSpace",
    "damped_newton",
    "penalised_deviance",
    "posterior_deviance",
    "profile_out",
    "refine",
    "report_edges",
    "search",
    "standard_errors",
]
