"""Starts for a filter under which nodes two steps apart correlate more than neighbours do."""

from functools import partial

import numpy as np

from undergraph.arrays import Floats
from undergraph.likelihood.annealed_root import annealed_root
from undergraph.likelihood.model import Form, coefficient_precision, dense_operator
from undergraph.likelihood.objective import CovarianceFit
from undergraph.limits import SMALL_NODES
from undergraph.search import penalised_deviance

_FORM = Form("log-polynomial", degree=4)
_TRIAL_TEMPERATURES, _TEMPERATURES = 3, 30
_SHORTFALL = 0.1
"""The share of the monotone fit's gain by which a start may fall short. On most real tables it falls shorter."""
_PRIOR_DEVIATIONS = 4


def non_monotone_starts(fit: CovarianceFit, n_samples: float) -> list[CovarianceFit]:
    """Starts, not yet polished, that explain about as much as a monotone fit or more. `n_samples` counts all rows.

    The correlation's square root and its logarithm are taken as a W + W^2. If a hurried search finds no such W that
    comes near the fit, there is no start. A small graph can afford twice the doubt and twice the search.
    """
    effort, noise = 2 if fit.space.n_nodes <= SMALL_NODES else 1, n_samples**-0.5
    cost = partial(penalised_deviance, space=fit.space, n_samples=fit.point.n_samples)

    def is_near(start: CovarianceFit, shortfall: float) -> bool:
        return bool(start.point.weights.any()) and cost(start) < cost(fit) + shortfall * abs(cost(fit))

    matrices = _flattened(fit.point.correlation, n_samples)
    trials = (_start(fit, annealed_root(matrix, noise, _TRIAL_TEMPERATURES)) for matrix in matrices)
    if not any(is_near(trial, effort * _SHORTFALL) for trial in trials):
        return []
    roots = [annealed_root(matrix, noise, effort * _TEMPERATURES) for matrix in matrices]
    roots.append(annealed_root(matrices[0], noise, effort * _TEMPERATURES, faint=True))
    return [start for root in roots if is_near(start := _start(fit, root), _SHORTFALL)]


def _flattened(correlation: Floats, n_samples: float) -> tuple[Floats, Floats]:
    """The square root, with a unit diagonal, and its logarithm. Each entry has about half a correlation's noise."""
    values, vectors = np.linalg.eigh(correlation)
    values = np.sqrt(np.maximum(values, 0) + (len(values) / n_samples) ** 2)
    root = (vectors * values) @ vectors.T
    return root / np.sqrt(np.outer(root.diagonal(), root.diagonal())), (vectors * np.log(values)) @ vectors.T


def _start(fit: CovarianceFit, root: Floats) -> CovarianceFit:
    """A root's allowed edges, with the filter that best gives the variances along their eigenvectors.

    The filter's logarithm is regressed on the eigenvalues, in turn with the units that it implies. Its slope at
    zero sets the scale of the weights, and is raised if the other coefficients would be far outside their prior.
    """
    point, space = fit.point, fit.space
    weights = np.maximum(root[*space.pairs.T], 0 if space.nonnegative else -np.inf)
    values, vectors = np.linalg.eigh(dense_operator(space.n_nodes, space.pairs, weights, "adjacency"))
    scaled, powers = vectors, np.vander(values, _FORM.degree + 1, increasing=True)
    for _ in range(3):
        curve = np.linalg.lstsq(powers, np.log(np.vecdot(scaled.T, scaled.T @ point.correlation)))[0]
        scaled = vectors * np.sqrt(vectors**2 @ np.exp(powers @ curve))[:, None]
    degrees = np.arange(2, len(curve))
    widest = _PRIOR_DEVIATIONS / np.sqrt(coefficient_precision(_FORM.family, len(degrees)))
    slope = max(curve[1], *np.abs(curve[2:] / widest) ** (1 / degrees)) or 1.0
    coefficients = curve[2:] / slope**degrees
    return CovarianceFit.starting_from(point.correlation, point.n_samples, space, _FORM, slope * weights, coefficients)
