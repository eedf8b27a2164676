"""The estimate of f on W's spectrum (the paper's Figure 5), and the scale of W that follows from it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from undergraph.arrays import Floats, Ints
from undergraph.commutator.entries import dense
from undergraph.filters import Filter, Operator

_SMOOTH = 0.35
"""The `Tangent.roughness` up to which f counts as smooth."""
_MAX_DEGREE = 24


def filter_on_spectrum(weights: Any, matrix: Any) -> Floats:
    """Two rows: the rising eigenvalues of a symmetric W, and u' K u for each one's eigenvector u."""
    values, vectors = np.linalg.eigh(dense(weights))
    return np.array([values, np.einsum("ij,ij->j", vectors, dense(matrix) @ vectors)])


def group_labels(rising: Floats, tolerance: float) -> Ints:
    """Number the runs of values that lie within `tolerance` of a neighbour."""
    return np.concatenate([[0], np.cumsum(np.diff(rising) > tolerance)])


def _distinct(spectrum: Floats) -> Floats:
    """The spectrum with one column, the mean, for each repeated eigenvalue."""
    labels = group_labels(spectrum[0], 1e-9 * np.abs(spectrum[0]).max())
    return np.array([np.bincount(labels, row) for row in spectrum]) / np.bincount(labels)


class Tangent(NamedTuple):
    height: float
    slope: float
    roughness: float
    """The curve's mean error on left-out values, as a share of the values' spread."""


def tangent_at_zero(spectrum: Floats, rounding: float = 1e-12) -> Tangent:
    """f(0) and f'(0), from a polynomial fitted to f, log f or 1 / f: whichever best predicts left-out values.

    Among curves whose error is mere `rounding`, the one of lowest degree counts as the smoothest.
    """
    points, values = _distinct(spectrum)
    radius, best = np.abs(points).max(), Tangent(np.nan, np.nan, np.inf)
    if np.ptp(values) == 0:
        return best
    spread = np.ptp(values) * np.std(values / np.ptp(values))  # Squares of the values themselves may overflow.
    forms: list[tuple[Floats, Any, Any]] = [(values, lambda y: y, np.ones_like)]
    if values.min() > 0:
        least = values.min()
        reciprocal = least / values, lambda y: least / y, lambda y: -least / y / y
        forms = [(np.log(values), np.exp, np.exp), reciprocal, *forms]
    for degree in range(1, min(max(1, len(points) // 2 - 1), _MAX_DEGREE) + 1):
        basis, triangle = np.linalg.qr(chebyshev.chebvander(points / radius, degree))
        left_out = np.maximum(1 - np.sum(basis**2, axis=1), 1e-12)
        for transformed, inverse, derivative in forms:
            misses = (transformed - basis @ (basis.T @ transformed)) / left_out
            error = np.mean(np.abs(misses * derivative(transformed))) / spread if len(points) > 2 else 0.0
            if (error := max(float(error), rounding * degree)) < 0.8 * best.roughness:
                curve = np.linalg.lstsq(triangle, basis.T @ transformed)[0]
                height, slope = chebyshev.chebval(0.0, curve), chebyshev.chebval(0.0, chebyshev.chebder(curve))
                with np.errstate(all="ignore"):
                    best = Tangent(float(inverse(height)), float(derivative(height) * slope / radius), error)
    return best


@dataclass(frozen=True)
class Scaling:
    """Eigenspaces fix W only up to a factor. With this one, K = level f(factor W)."""

    factor: float
    level: float | None
    """None where f has no usable tangent at 0, so that W has another scale and K = f(factor W)."""
    words: str


def unit_radius(weights: Floats) -> Scaling:
    """The scaling to spectral radius 1, with weights that are positive on the whole."""
    solver = np.linalg.eigvalsh if np.array_equal(weights, weights.T) else np.linalg.eigvals
    radius = float(np.abs(solver(weights)).max()) or float(np.abs(weights).max())
    return Scaling((1.0 if weights.sum() >= np.trace(weights) else -1.0) / radius, None, "spectral radius 1")


def natural_scaling(weights: Floats, matrix: Floats) -> Scaling:
    """The scaling to f(0) = f'(0) = 1 where f is smooth and neither vanishes; otherwise `unit_radius`."""
    spectrum = filter_on_spectrum(weights, matrix)
    height, slope, roughness = tangent_at_zero(spectrum)
    has_height = 1e-3 * np.median(np.abs(spectrum[1])) < height < np.inf
    has_slope = abs(slope) * np.ptp(spectrum[0]) > 1e-3 * min(height, np.ptp(spectrum[1]))
    if roughness < _SMOOTH and has_height and has_slope:
        return Scaling(slope / height, height, "f(0) = f'(0) = 1")
    return unit_radius(weights)


def laplacian_scaling(operator: Floats, matrix: Floats) -> Scaling:
    """For W less its degrees, a positive factor. If K is a power of L, it makes K that very power: resistances then
    give conductances."""
    spectrum = filter_on_spectrum(operator, matrix)
    points, values = spectrum[:, :-1]
    if abs(spectrum[1, -1]) < 0.1 * values.min() and points.max() < 0 and np.ptp(points) > 1e-9:
        logs = np.log([-points, values])
        power, level = np.polyfit(logs[0], logs[1], 1)
        if np.abs(power * logs[0] + level - logs[1]).max() < 1e-2 * abs(power):
            return Scaling(float(np.exp(level / power)), None, f"f(t) = (-t)^{power:.2g}")
    scaling = natural_scaling(operator, matrix)
    return scaling if scaling.factor > 0 else Scaling(-1 / np.linalg.eigvalsh(operator)[0], None, "spectral radius 1")


def filter_members(
    weights: Floats, matrix: Floats, level: float | None, operator: Operator = "adjacency"
) -> dict[str, Any]:
    """The `filter`, `spectrum` and `scale` of a `GraphEstimate`, for a symmetric W that is already scaled."""
    spectrum = filter_on_spectrum(weights, matrix / (level or 1.0))
    knots, values = _distinct(spectrum)
    knots[[0, -1]] += 1e-12 * np.array([-1, 1]) * np.abs(knots).max()  # Recomputed eigenvalues must fall inside.
    return {
        "filter": Filter("tabulated", tuple(values.tolist()), operator, knots=tuple(knots.tolist())),
        "spectrum": spectrum,
        "scale": np.full(len(matrix), np.sqrt(level or 1.0)),
    }
