"""The filter f of the model ``covariance = D f(W) D``, and the families that it is chosen from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.linalg import eigsh

from undergraph.arrays import Floats

Operator: TypeAlias = Literal["adjacency", "laplacian"]
"""What f is applied to: W, or W with minus the row sums of |W| on the diagonal.

The absolute values make this the signed Laplacian, so that negating a column of data changes no edge.
"""

_NAMED_POWERS = {-1.0: "Markov-like", -0.5: "spatial autoregression", 0.0: "diffusion", 0.5: "moving average",
                 1.0: "covariance graph"}  # fmt: skip


class LogTerms(NamedTuple):
    """log f at some points, with its derivatives."""

    value: Floats
    slope: Floats
    sensitivity: Floats
    """The derivative in each coefficient, shape (coefficients, points)."""


def _markov(t: Floats, coefficients: Floats) -> LogTerms | None:
    if t.max() >= 1 - 1e-10:
        return None
    return LogTerms(-np.log1p(-t), 1 / (1 - t), np.empty((0, len(t))))


def _power(t: Floats, coefficients: Floats) -> LogTerms | None:
    shape = coefficients[0]
    x = shape * t
    if x.min() <= -1 + 1e-10:
        return None
    slope = 1 / (1 + x)
    if abs(shape) < 1e-5:
        return LogTerms(t * (1 - x / 2), slope, (t * t * (2 * x / 3 - 0.5))[None])
    value = np.log1p(x) / shape
    return LogTerms(value, slope, ((t * slope - value) / shape)[None])


def _noisy_power(t: Floats, coefficients: Floats) -> LogTerms | None:
    floor = coefficients[1]
    if not 0 <= floor < 0.98:
        return None
    stretched = t / (1 - floor)
    power = _power(stretched, coefficients)
    if power is None or power.value.max() > 100:
        return None
    signal = np.exp(power.value)
    total = (1 - floor) * signal + floor + 1e-300
    slope = signal * power.slope / total
    by_shape = (1 - floor) * signal * power.sensitivity[0] / total
    return LogTerms(np.log(total), slope, np.array([by_shape, (1 - signal) / total + slope * stretched]))


def _log_polynomial(t: Floats, coefficients: Floats) -> LogTerms | None:
    degrees = np.arange(2.0, len(coefficients) + 2)
    lower = np.vander(t, len(coefficients) + 1, increasing=True).T[1:]
    powers = lower * t
    return LogTerms(t + coefficients @ powers, 1 + (coefficients * degrees) @ lower, powers)


_SMOOTH_FAMILIES: dict[str, Callable[[Floats, Floats], LogTerms | None]] = {
    "markov": _markov,
    "power": _power,
    "noisy-power": _noisy_power,
    "log-polynomial": _log_polynomial,
}


def log_terms(family: str, t: Floats, coefficients: Floats) -> LogTerms | None:
    """log f and its derivatives for a covariance family, or None where a point lies outside f's domain."""
    return _SMOOTH_FAMILIES[family](t, coefficients)


def operator_matrix(weights: sp.csr_array, operator: Operator) -> sp.csr_array:
    """The matrix that the filter is applied to, from the sparse weights W."""
    if operator == "adjacency":
        return weights
    return sp.csr_array(weights - sp.diags_array(abs(weights).sum(axis=1)))


def spectral_range(matrix: sp.csr_array, tolerance: float = 1e-4) -> tuple[float, float]:
    """The least and the greatest eigenvalue of a symmetric matrix; to a relative `tolerance` if it is large."""
    if not matrix.nnz:
        return 0.0, 0.0
    if matrix.shape[0] <= 200:
        values = np.linalg.eigvalsh(matrix.toarray())
    else:
        start = np.cos(np.arange(matrix.shape[0]) ** 2.0)
        values = eigsh(matrix, 2, which="BE", tol=tolerance, v0=start, return_eigenvectors=False)
    return float(values.min()), float(values.max())


@dataclass(frozen=True)
class Filter:
    """An estimate of f. Call it on numbers; it gives NaN outside its domain.

    ==================  ==============  =====================================================
    family              coefficients    f(t)
    ==================  ==============  =====================================================
    ``markov``          none            1 / (1 - t)
    ``power``           a               (1 + a t)^(1/a), which is exp(t) at a = 0
    ``noisy-power``     a, b            b + (1 - b) (1 + a t / (1 - b))^(1/a)
    ``log-polynomial``  c2, c3, ...     exp(t + c2 t^2 + c3 t^3 + ...)
    ``polynomial``      c0, c1, ...     c0 + c1 t + ..., for processes
    ``tabulated``       f at `knots`    straight lines between the knots
    ==================  ==============  =====================================================

    The first four model covariances, and have f(0) = f'(0) = 1.
    """

    family: str = "markov"
    coefficients: tuple[float, ...] = ()
    operator: Operator = "adjacency"
    knots: tuple[float, ...] = ()
    markov_p_value: float | None = None
    """The evidence against the Markov filter; None where it was not tested."""
    markov_rejected: bool | None = None
    label: str = ""
    """Replaces the family's own name, where the source of the filter says more."""

    def __call__(self, t: ArrayLike) -> Floats:
        points = np.asarray(t, float)
        coefficients = np.array(self.coefficients)
        if self.family == "polynomial":
            return np.polynomial.polynomial.polyval(points, coefficients)
        if self.family == "tabulated":
            return np.interp(points, self.knots, coefficients, left=np.nan, right=np.nan)

        def evaluate(points: Floats) -> Floats:
            terms = log_terms(self.family, points, coefficients)
            if terms is not None:
                return np.exp(terms.value)
            if len(points) == 1:
                return np.array([np.nan])
            return np.concatenate([evaluate(half) for half in np.array_split(points, 2)])

        return evaluate(points.ravel()).reshape(points.shape)[()] if points.size else points

    @property
    def name(self) -> str:
        """The filter in plain words."""
        return (self.label or self._shape_name()) + (" on the graph Laplacian" if self.operator == "laplacian" else "")

    def _shape_name(self) -> str:
        if self.family == "markov":
            return "Markov (a Gaussian graphical model)"
        if self.family in ("power", "noisy-power"):
            shape = self.coefficients[0]
            nearest = min(_NAMED_POWERS, key=lambda named: abs(named - shape))
            kind = _NAMED_POWERS[nearest] if abs(nearest - shape) < 0.2 else "power law"
            noise = " with independent noise" if self.family == "noisy-power" else ""
            return f"{kind}{noise} (shape {round(shape, 2) + 0.0:.2f})"
        if self.family == "log-polynomial":
            return f"smooth curve (its logarithm is a polynomial of degree {len(self.coefficients) + 1})"
        if self.family == "polynomial":
            return f"polynomial of degree {len(self.coefficients) - 1}"
        return "free-form (one value for each eigenvalue)"
