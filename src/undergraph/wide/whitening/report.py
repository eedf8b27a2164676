"""Turn a finished search into a solver's answer."""

import math

import numpy as np

from undergraph.arrays import Floats
from undergraph.covariance import SampleCorrelation
from undergraph.filters import Filter
from undergraph.problem import GraphEstimate
from undergraph.selection import edge_price, select
from undergraph.wide.whitening.climb import Climb
from undergraph.wide.whitening.curve import shape_information
from undergraph.wide.whitening.model import Model
from undergraph.wide.whitening.spectrum import ritz_pairs

_EXTRAPOLATION_ERROR = 0.08


def report(climb: Climb) -> GraphEstimate:
    samples, model, evidence, curve = climb.samples, climb.model, climb.evidence, climb.model.curve
    kept = np.flatnonzero(select(evidence.probability[evidence.is_edge]))
    weights, scale = curve.stretch * model.weights[kept], np.exp(model.log_units - curve.level / 2)
    pairs, own_error = model.support.pairs[kept], curve.stretch * evidence.edge_errors()[kept]
    coefficients = curve.coefficients.copy()
    if (margin := curve.margin(*model.interval)) < 0:  # Move the pole just clear of the eigenvalues.
        coefficients[0] /= 1 - margin
    return GraphEstimate(
        n_nodes=model.support.n_nodes,
        pairs=pairs,
        weight=weights,
        route="whitening",
        std_error=np.hypot(own_error, _stretch_error(climb) * weights),
        probability=evidence.probability[kept],
        filter=Filter(curve.family, tuple(map(float, coefficients)), model.operator),
        scale=scale,
        spectrum=_spectrum(samples.correlation, model, scale),
        edge_price=edge_price(len(scale), pairs, weights, own_error, samples.n_allowed_pairs, samples.n_samples),
        goodness_of_fit=climb.goodness_of_fit,
        converged=climb.error < 1,
    )


def _stretch_error(climb: Climb) -> float:
    """The relative error that all weights share, because their unit is the filter's slope at 0.

    A flexible family fits f where the eigenvalues are. The more its slope at 0 differs from its
    slope there, the more that unit rests on the family and not on the data.
    """
    curve, density = climb.model.curve, climb.survey.density
    _, information = shape_information(curve, density, climb.samples.spectral_weight(climb.model))
    variance = abs(float(np.linalg.pinv(information, hermitian=True)[1, 1]))
    if curve.complexity > 0:
        typical = float(density.mass @ np.abs(curve.terms(density.points).slope)) + 1e-12
        variance += (_EXTRAPOLATION_ERROR * math.log(typical / curve.stretch)) ** 2
    return math.sqrt(variance)


def _spectrum(correlation: SampleCorrelation, model: Model, scale: Floats) -> Floats:
    values, vectors = ritz_pairs(model.matrix)
    along = (vectors / scale).astype(np.float32) @ correlation.factor
    return np.array([model.curve.stretch * values, np.square(along).sum(axis=1, dtype=float)])
