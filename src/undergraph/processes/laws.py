"""The families that a process's filter is chosen from.

Seen after random gaps, a process moves by f(W), where f is the generating function of the gaps.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from undergraph.arrays import Floats
from undergraph.wording import counted

_LEAST_EXCESS = 1e-4


class Terms(NamedTuple):
    """f at some points, with its derivatives."""

    value: Floats
    slope: Floats
    sensitivity: Floats
    """The derivative in each parameter, shape (parameters, points)."""


class Law(ABC):
    """A family of filters."""

    is_gap_law: ClassVar[bool] = True
    """Whether the coefficients of f are probabilities."""
    absorbs_scale: ClassVar[bool] = False
    """Whether the parameters can undo a rescaling of W, so that the data say little or nothing about that scale."""

    @property
    @abstractmethod
    def lower(self) -> Floats:
        """A lower bound for each parameter."""

    @abstractmethod
    def terms(self, t: Floats, parameters: Floats) -> Terms:
        """NaN outside the domain of f. The points may be complex."""

    @abstractmethod
    def imitate(self, t: Floats, values: Floats, rescale: bool) -> tuple[float, Floats]:
        """A factor and parameters with f(factor * t) near `values`. The factor is 1 unless `rescale`."""

    def n_free(self, parameters: Floats) -> int:
        return len(parameters)

    def series(self, parameters: Floats, most: int) -> tuple[Floats, Floats]:
        """Up to `most` coefficients of f, and their derivatives in the parameters, less a negligible tail."""
        terms = self.terms(np.exp(np.arange(most // 2 + 1) * (-2j * np.pi / most)), parameters)
        rows = np.fft.irfft(np.vstack([terms.value, terms.sensitivity]))
        rows = rows[:, : max(np.flatnonzero(np.abs(rows[0]) > 1e-7).max(initial=0), 1) + 2]
        rows[np.abs(rows) < 1e-13] = 0
        return rows[0], rows[1:]


@dataclass(frozen=True)
class ShiftedCount(Law):
    """Gaps of `shortest` steps plus a random count.

    The parameters are the count's mean and, for the negative binomial, its variance over its mean, less 1.
    """

    shortest: int
    count: Literal["fixed", "Poisson", "geometric", "negative binomial"]

    @property
    def lower(self) -> Floats:
        return np.full({"fixed": 0, "negative binomial": 2}.get(self.count, 1), _LEAST_EXCESS)

    def _count_terms(self, t: Floats, parameters: Floats) -> Terms:
        rest = 1 - t
        if self.count == "fixed":
            return Terms(np.ones_like(t), np.zeros_like(t), np.empty((0, *t.shape)))
        mean = parameters[0]
        if self.count == "Poisson":
            value = np.exp(-mean * rest)
            return Terms(value, mean * value, (-rest * value)[None])
        excess = parameters[-1]
        base = 1 + excess * rest
        exponent = np.log(base) / excess
        value = np.exp(-mean * exponent)
        if self.count == "geometric":
            return Terms(value, mean * value / base, (-rest * value / base)[None])
        by_excess = mean * (exponent - rest / base) / excess
        return Terms(value, mean * value / base, np.array([-exponent * value, by_excess * value]))

    def terms(self, t: Floats, parameters: Floats) -> Terms:
        count = self._count_terms(t, parameters)
        if not self.shortest:
            return count
        below = t ** (self.shortest - 1)
        power = below * t
        return Terms(power * count.value, power * count.slope + self.shortest * below * count.value,
                     power * count.sensitivity)  # fmt: skip

    def imitate(self, t: Floats, values: Floats, rescale: bool) -> tuple[float, Floats]:
        """The best point of a grid. Each mean's factor makes f right at the largest value."""
        means = _MEANS if self.count != "fixed" else _MEANS[:1]
        grid = np.array([means, means / 2])[: len(self.lower)]
        factors = np.ones(len(means))
        top = np.argmax(values.real)
        if rescale and abs(t[top]) > 0:
            curves = self.terms(np.broadcast_to(_UNIT, (len(means), len(_UNIT))), grid[..., None]).value
            factors = _UNIT[np.abs(curves - values[top].real).argmin(axis=1)] / abs(t[top])
            if t[top].real < 0 and values[np.argmax(t.real)].real < values[top].real / 2:
                factors = -factors
        misfit = np.abs(self.terms(factors[:, None] * t, grid[..., None]).value - values) ** 2
        best = np.nan_to_num(misfit.sum(axis=1), nan=np.inf).argmin()
        return float(factors[best]), grid[:, best]

    def __str__(self) -> str:
        if self.count == "fixed":
            return f"always {counted(self.shortest, 'step')}"
        return f"{self.shortest} + {self.count}" if self.shortest else self.count


_MEANS = 2 ** np.arange(-6, 3.5, 0.5)
_UNIT = np.linspace(0, 1, 101)[1:]


def _powers(t: Floats, degree: int) -> Floats:
    return np.vander(t, degree + 1, increasing=True).T


def _polynomial_terms(powers: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
    return coefficients @ powers, (coefficients[1:] * np.arange(1, len(coefficients))) @ powers[:-1]


def _normal_root(powers: Floats, values: Floats) -> tuple[Floats, Floats]:
    """A real, square and regular least-squares problem with the same solution."""
    gram = (powers.conj() @ powers.T).real
    root = np.linalg.cholesky(gram + 1e-9 * np.trace(gram) * np.eye(len(gram)))
    return root.T, solve_triangular(root, (powers.conj() @ values).real, lower=True, check_finite=False)


@dataclass(frozen=True)
class FreeLaw(Law):
    """Any law of gaps from `shortest` to `longest` steps. The parameters are its probabilities, up to a factor."""

    shortest: int
    longest: int
    absorbs_scale = True

    @property
    def lower(self) -> Floats:
        return np.zeros(self.longest - self.shortest + 1)

    def terms(self, t: Floats, parameters: Floats) -> Terms:
        powers, total = _powers(t, self.longest), parameters.sum()
        value, slope = _polynomial_terms(powers, np.concatenate([np.zeros(self.shortest), parameters / total]))
        return Terms(value, slope, (powers[self.shortest :] - value) / total)

    def imitate(self, t: Floats, values: Floats, rescale: bool) -> tuple[float, Floats]:
        from scipy.optimize import nnls

        factor = 1 / max(np.abs(t).max(), 1) if rescale else 1.0
        powers = _powers(np.append(factor * t, 1.0), self.longest)[self.shortest :]
        return factor, nnls(*_normal_root(powers, np.append(values, 1.0)), maxiter=1000)[0]

    def n_free(self, parameters: Floats) -> int:
        """One for each length of gap in use: one probability is implied, but the lengths were chosen too."""
        return int(np.count_nonzero(parameters))

    def __str__(self) -> str:
        return "free-form"


@dataclass(frozen=True)
class Polynomial(Law):
    """Any polynomial; the parameters are its coefficients."""

    degree: int
    is_gap_law = False
    absorbs_scale = True

    @property
    def lower(self) -> Floats:
        return np.full(self.degree + 1, -np.inf)

    def terms(self, t: Floats, parameters: Floats) -> Terms:
        powers = _powers(t, self.degree)
        return Terms(*_polynomial_terms(powers, parameters), powers)

    def imitate(self, t: Floats, values: Floats, rescale: bool) -> tuple[float, Floats]:
        factor = 1 / (np.abs(t).max() or 1.0)
        return factor, np.linalg.solve(*_normal_root(_powers(factor * t, self.degree), values))

    def n_free(self, parameters: Floats) -> int:
        return self.degree

    def series(self, parameters: Floats, most: int) -> tuple[Floats, Floats]:
        return parameters, np.eye(len(parameters))


@dataclass(frozen=True)
class PowerCurve(Law):
    """a + b h(t), where h(0) = 0 and h' = (1 - p t)^(-q / p): inverses, powers, logarithms and exponentials.

    The parameters are a, b, p and q.
    """

    is_gap_law = False
    absorbs_scale = True

    @property
    def lower(self) -> Floats:
        return np.full(4, -np.inf)

    def terms(self, t: Floats, parameters: Floats) -> Terms:
        offset, height, pole, growth = parameters
        nudge = 1e-6
        curves = _power_curve(t, pole + nudge * np.array([[0], [1], [-1], [0], [0]]),
                              growth + nudge * np.array([[0], [0], [0], [1], [-1]]))  # fmt: skip
        slope = np.exp(growth * _stretched(t, pole))
        by_shape = height * (curves[1::2] - curves[2::2]) / (2 * nudge)
        return Terms(offset + height * curves[0], height * slope, np.vstack([np.ones(len(t)), curves[0], by_shape]))

    def imitate(self, t: Floats, values: Floats, rescale: bool) -> tuple[float, Floats]:
        factor = 1 / (np.abs(t).max() or 1.0)
        poles, excesses = np.meshgrid(1 - 0.5 ** np.arange(7), np.arange(-1, 4, 0.5))
        shapes = np.array([poles.ravel(), (poles + excesses).ravel()])
        shapes = np.hstack([shapes, -shapes])
        curves = _power_curve(factor * t, *shapes[..., None])
        centred = curves - curves.mean(axis=1, keepdims=True)
        heights = centred @ values / (np.sum(centred**2, axis=1) + 1e-300)
        best = np.argmax(heights * (centred @ values))
        return factor, np.array([values.mean() - heights[best] * curves[best].mean(), heights[best], *shapes[:, best]])

    def n_free(self, parameters: Floats) -> int:
        return 3


def _stretched(t: Floats, pole: Floats) -> Floats:
    pole = np.where(pole == 0, 1e-30, pole)
    return -np.log1p(-pole * t) / pole


def _power_curve(t: Floats, pole: Floats, growth: Floats) -> Floats:
    rate = np.where(growth == pole, 1e-30, growth - pole)
    return np.expm1(rate * _stretched(t, pole)) / rate
