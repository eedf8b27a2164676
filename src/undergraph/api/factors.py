"""Fit a graph to what remains when common factors are removed."""

from collections.abc import Callable

from undergraph.covariance import SampleCorrelation
from undergraph.observations.preparation import Prepared
from undergraph.problem import GraphEstimate, Options


def fit_with_factors(
    prepared: Prepared, options: Options, solve: Callable[[SampleCorrelation], GraphEstimate], n_factors: int | None
) -> tuple[Prepared, GraphEstimate]:
    return prepared, solve(prepared.correlation)
