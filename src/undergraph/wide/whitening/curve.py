"""The filter while it is being fitted."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from undergraph.arrays import Floats
from undergraph.filters import LogTerms, log_terms
from undergraph.search import damped_newton
from undergraph.wide.whitening.spectrum import Density

_POLE_MARGIN = 0.01
_LOG_LIMIT = 16.0
_SHARPEST = 50.0


@dataclass(frozen=True)
class Curve:
    """h(t) = log f(stretch * t) - level.

    Level and stretch repeat what the units and the size of the weights can do. They let the shape
    change while the curve stays put where most eigenvalues lie, which may be far from 0.
    """

    family: str
    coefficients: Floats
    stretch: float = 1.0
    level: float = 0.0

    @property
    def complexity(self) -> float:
        """What the family costs beyond the power family, in coefficients."""
        if self.family == "power" and self.coefficients[0] < -1.15:
            return 1.25  # Sharper than Markov: noise or a common factor is the likelier cause.
        return len(self.coefficients) - (0.5 if self.family == "log-polynomial" else 1.0)

    @property
    def pole_rate(self) -> float:
        """f is defined where 1 + pole_rate * stretch * t is positive."""
        if self.family == "log-polynomial":
            return 0.0
        return float(self.coefficients[0] / (1 - self.coefficients[1:].sum()))

    def margin(self, low: float, high: float) -> float:
        """Positive where f is defined on the whole interval."""
        return 1 + self.stretch * min(self.pole_rate * low, self.pole_rate * high)

    def terms(self, points: Floats) -> LogTerms:
        """h, its slope, and its derivatives in the level, the log stretch and each coefficient.

        The curve is flat where f has a pole or is out of all proportion, so that any iterate can be evaluated.
        """
        t, rate = self.stretch * points, self.pole_rate
        if rate:
            t = np.where(rate * t < _POLE_MARGIN - 1, (_POLE_MARGIN - 1) / rate, t)
        while (terms := log_terms(self.family, t, self.coefficients)) is None:
            t = np.minimum(t, 0.8 * t.max())
        value = np.minimum(np.maximum(terms.value - self.level, -_LOG_LIMIT), _LOG_LIMIT)
        sensitivity = np.concatenate([[np.full(len(t), -1.0), t * terms.slope], terms.sensitivity])
        return LogTerms(value, self.stretch * terms.slope, np.minimum(np.maximum(sensitivity, -1e12), 1e12))

    def coordinates(self, density: Density) -> Floats:
        return density.from_values @ self.terms(density.points).value

    def moved(self, step: Floats) -> "Curve | None":
        """After a step in the parameters of `terms`; None for a step that is too long."""
        coefficients = self.coefficients + step[2:]
        if self.family == "noisy-power":
            coefficients[1] = min(max(coefficients[1], 0.0), 0.95)
        stretch = self.stretch * math.exp(min(step[1], 2.0))
        if not (abs(step[1]) < 2 and 1e-3 < stretch < 1e5):
            return None
        return replace(self, coefficients=coefficients, stretch=stretch, level=self.level + step[0])


class Match(NamedTuple):
    curve: Curve
    deviance: float
    gap: Floats
    information: Floats
    gradient: Floats


def _restraint(curve: Curve, density: Density, weight: float) -> tuple[Floats, Floats]:
    """A normal prior on the parameters: its precisions, and how far each parameter is from its mean.

    It draws a shape that the data do not fix toward diffusion. It also keeps a Laplacian's pole from
    closing in on the eigenvalue 0, where the series could not follow it.
    """
    too_close = max(0.0, math.log(curve.stretch * density.axis.spread / _SHARPEST))
    each = 0.05 if curve.family == "log-polynomial" else 2.0
    precision = np.array([1e-6, 2e-3 * weight if too_close else 1e-6, *[each] * len(curve.coefficients)])
    return precision, np.concatenate([[0.0, too_close], curve.coefficients])


def match(
    curve: Curve, density: Density, target: Floats, weight: float, max_steps: int, *, restrained: bool = True
) -> Match:
    """The curve of the same family nearest to the coordinates `target`. `weight` makes squared distance deviance."""

    def at(curve: Curve | None) -> Match | None:
        if curve is None:
            return None
        terms = curve.terms(density.points)
        gap, jacobian = target - density.from_values @ terms.value, density.from_values @ terms.sensitivity.T
        deviance, information, gradient = (
            weight * float(gap @ gap),
            weight * jacobian.T @ jacobian,
            weight * gap @ jacobian,
        )
        if not restrained:
            return Match(curve, deviance, gap, information, gradient)
        precision, distance = _restraint(curve, density, weight)
        pull = precision * distance
        return Match(curve, deviance + pull @ distance, gap, information + np.diag(precision), gradient - pull)

    start = at(curve)
    assert start is not None
    return damped_newton(
        start,
        lambda old: (old.information, old.gradient),
        lambda old, step: at(old.curve.moved(step)),
        max_steps=max_steps,
    )[0]


def shape_information(curve: Curve, density: Density, weight: float) -> tuple[Floats, Floats]:
    """The Jacobian of the curve's coordinates, and the information on its parameters."""
    jacobian = density.from_values @ curve.terms(density.points).sensitivity.T
    return jacobian, weight * jacobian.T @ jacobian + np.diag(_restraint(curve, density, weight)[0])


def linear_response(curve: Curve, density: Density, weight: float) -> tuple[Floats, Floats]:
    """A Newton step within the family changes the curve's coordinates by `matrix @ residual + offset`."""
    jacobian, information = shape_information(curve, density, weight)
    response = np.linalg.solve(information + 1e-9 * np.diag(information.diagonal()), jacobian.T).T
    precision, distance = _restraint(curve, density, weight)
    return weight * response @ jacobian.T, -response @ (precision * distance)


def rivals(curve: Curve, density: Density, target: Floats, weight: float) -> list[Match]:
    """The nearest curve to `target` in each family, plainest first."""
    slope = float(density.mass @ np.abs(curve.terms(density.points).slope))

    def nearest(*starts: Curve) -> Match:
        matches = [match(start, density, target, weight, 25) for start in starts]
        return min(matches, key=lambda found: found.deviance)

    power = nearest(curve if curve.family == "power" else Curve("power", np.zeros(1), slope))
    floor = 0.3 * math.exp(min(0.0, power.curve.terms(density.points).value.min() + power.curve.level))
    noisy = replace(power.curve, family="noisy-power", coefficients=np.array([power.curve.coefficients[0], floor]))
    polynomials = [_polynomial(density, target, degree) for degree in (2, 3, 4)]
    return [
        power,
        nearest(curve if curve.family == "noisy-power" else noisy),
        *(match(found, density, target, weight, 0) for found in polynomials if found is not None),
    ]


def _polynomial(density: Density, target: Floats, degree: int) -> Curve | None:
    """The least-squares polynomial, unless it is flat or falling at 0."""
    powers = density.from_values @ np.vander(density.points, degree + 1, increasing=True)
    constant, slope, *higher = np.linalg.lstsq(powers, target)[0]
    if slope < 1e-2:
        return None
    return Curve("log-polynomial", np.array(higher) / slope ** np.arange(2, degree + 1), slope, -constant)
