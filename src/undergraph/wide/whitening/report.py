"""Turn a finished search into a solver's answer."""

import math
from dataclasses import replace

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import ndtri

from undergraph.arrays import Floats, no_pairs
from undergraph.covariance import SampleCorrelation
from undergraph.filters import Filter
from undergraph.limits import DENSE_NODES
from undergraph.parallel import spans
from undergraph.problem import GraphEstimate
from undergraph.selection import edge_price, select
from undergraph.wide.whitening.climb import Climb
from undergraph.wide.whitening.curve import Curve, shape_information
from undergraph.wide.whitening.evidence import WhitenedEvidence
from undergraph.wide.whitening.model import Model
from undergraph.wide.whitening.residuals import Samples
from undergraph.wide.whitening.spectrum import ritz_pairs
from undergraph.wide.whitening.starts import MAX_NON_MONOTONE_NODES
from undergraph.wide.whitening.valley import drift, has_valley, shape_step

_EXTRAPOLATION_ERROR = {"adjacency": 0.07, "laplacian": 0.16}
"""Set so that intervals cover 95% in simulated fits. A Laplacian's 0 lies at the very end of its spectrum."""
_FINAL_DEGREE = 8


def report(climb: Climb) -> GraphEstimate:
    samples, model, evidence, curve = climb.samples, climb.model, climb.evidence, climb.model.curve
    if curve.family == "log-polynomial" and DENSE_NODES < model.support.n_nodes <= MAX_NON_MONOTONE_NODES:
        curve = _finer_curve(samples, model)
    kept = np.flatnonzero(select(evidence.probability[evidence.is_edge]))
    weights, scale = curve.stretch * model.weights[kept], np.exp(model.log_units - curve.level / 2)
    pairs, own_error = model.support.pairs[kept], curve.stretch * evidence.edge_errors()[kept]
    shared_error = np.full(len(kept), _stretch_error(climb))
    if has_valley(model):
        shared_error = np.hypot(shared_error, shape_step(climb.survey, samples.n_samples)[1] * drift(model)[kept])
    coefficients = curve.coefficients.copy()
    if (margin := curve.margin(*model.interval)) < 0:  # Move the pole just clear of the eigenvalues.
        coefficients[0] /= 1 - margin
    return GraphEstimate(
        n_nodes=model.support.n_nodes,
        pairs=pairs,
        weight=weights,
        route="whitening",
        std_error=np.hypot(own_error, shared_error * weights),
        probability=evidence.probability[kept],
        filter=Filter(curve.family, tuple(map(float, coefficients)), model.operator),
        scale=scale,
        spectrum=_spectrum(samples.correlation, replace(model, curve=curve), scale),
        evidence=WhitenedEvidence(samples.correlation, model, climb.survey.density, evidence.prior, curve.stretch),
        edge_price=edge_price(len(scale), pairs, weights, own_error, samples.n_allowed_pairs, samples.n_samples),
        goodness_of_fit=climb.goodness_of_fit,
        converged=climb.error < 1,
    )


def _finer_curve(samples: Samples, model: Model) -> Curve:
    """The curve plus a polynomial of twice its degree, fitted to the whitened variance by eigenvalue.

    A quartic is close enough to f for finding the graph, but its slope at 0, which is the weights' unit, can be a
    tenth off. The normal equations need only the traces of T_k(W) M and of T_k(W), for Chebyshev's T_k.
    """
    n_nodes, curve, order = model.support.n_nodes, model.curve, np.arange(_FINAL_DEGREE + 1)
    whitener, n_moments = model.whitener(samples.n_samples, model.matrix), 2 * len(order)
    seen = whitener.sums(samples.correlation.factor, no_pairs(), n_moments)[1]
    plain = replace(whitener, series=np.ones(1, np.float32), inverse_scale=np.ones(n_nodes, np.float32))
    identity = (
        np.eye(n_nodes, part.stop - part.start, -part.start, np.float32) for part in spans(n_nodes, DENSE_NODES)
    )
    traces = np.sum([plain.sums(columns, no_pairs(), n_moments)[1] for columns in identity], axis=0)
    gram = (traces[order + order[:, None]] + traces[np.abs(order - order[:, None])]) / 2
    change = Chebyshev(np.linalg.lstsq(gram, (seen - traces)[order], rcond=1e-6)[0], model.interval)
    old = Polynomial([-curve.level, 1, *curve.coefficients])(Polynomial([0, curve.stretch]))
    constant, slope, *higher = map(float, (old + change.convert(kind=Polynomial)).coef)
    if not 1 / 2 < slope / curve.stretch < 2:
        return curve
    return Curve(curve.family, np.array(higher) / slope ** order[2 : len(higher) + 2], slope, -constant)


def _stretch_error(climb: Climb) -> float:
    """The relative error that all weights share, because their unit is the filter's slope at 0.

    A flexible family fits f where the eigenvalues are. The more its slope at 0 differs from its
    slope there, the more that unit rests on the family and not on the data. The error is a factor, so the
    figure is the one whose 95% interval reaches that factor's upper end.
    """
    curve, density = climb.model.curve, climb.survey.density
    _, information = shape_information(curve, density, climb.samples.spectral_weight(climb.model))
    variance = abs(float(np.linalg.pinv(information, hermitian=True)[1, 1]))
    if curve.complexity > 0:
        typical = float(density.mass @ np.abs(curve.terms(density.points).slope)) + 1e-12
        variance += (_EXTRAPOLATION_ERROR[climb.model.operator] * math.log(typical / curve.stretch)) ** 2
    reach = float(ndtri(0.975))
    return math.expm1(reach * min(math.sqrt(variance), 1)) / reach


def _spectrum(correlation: SampleCorrelation, model: Model, scale: Floats) -> Floats:
    values, vectors = ritz_pairs(model.matrix)
    along = (vectors / scale).astype(np.float32) @ correlation.factor
    return np.array([model.curve.stretch * values, np.square(along).sum(axis=1, dtype=float)])
