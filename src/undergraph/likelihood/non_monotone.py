"""Starts for a filter under which nodes two steps apart correlate more than neighbours do."""

import numpy as np

from undergraph.arrays import Floats, Mask
from undergraph.covariance import SampleCorrelation
from undergraph.likelihood.model import Form, dense_operator
from undergraph.likelihood.objective import CovarianceFit
from undergraph.likelihood.starts import largest
from undergraph.search import PairSpace
from undergraph.search.square_root import square_roots


def non_monotone_starts(fit: CovarianceFit, n_samples: float) -> list[CovarianceFit]:
    """Starts, not yet polished, from a monotone fit whose graph may be that of W^2. `n_samples` counts all rows."""
    point, form, coefficients = fit.point, Form("log-polynomial", degree=4), np.array([3.0, 0.0, -1.0])
    return [
        CovarianceFit.starting_from(point.correlation, point.n_samples, fit.space, form, weights, coefficients)
        for weights in _two_step_weights(point.correlation, n_samples, fit.space, fit.support)
    ]


def _two_step_weights(correlation: Floats, n_samples: float, space: PairSpace, support: Mask) -> list[Floats]:
    """Starts for a non-monotone filter, each at a spectral radius of about 1.

    The roots are sought among the most correlated pairs, and within a `support` that may be that of W^2.
    """
    n_nodes, source = space.n_nodes, SampleCorrelation(n_samples, matrix=correlation)
    sizes = np.abs(source.entries(*space.pairs.T))
    correlated = largest(sizes, min(6 * n_nodes, n_nodes**2 // 5)) & (sizes > 2 / np.sqrt(n_samples))
    starts = []
    for chosen in (correlated, support):
        for root in square_roots(source, space.pairs[chosen]) if chosen.any() else ():
            sizes = np.abs(root)
            weights = np.zeros(len(space.pairs))
            weights[chosen] = root * (sizes > 0.45 * sizes[largest(sizes, n_nodes)].mean())
            radius = np.abs(np.linalg.eigvalsh(dense_operator(n_nodes, space.pairs, weights, "adjacency"))).max()
            starts.append(np.maximum(weights / radius, 0) if space.nonnegative else weights / radius)
    return starts
