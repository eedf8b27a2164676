"""The tail of a generalised chi-square law."""

import numpy as np
from numpy.typing import ArrayLike

_STEP = 0.1
_BEND = 0.3


def chi_square_tail(value: float, weights: ArrayLike) -> float:
    """The probability that sum(weights * z^2) exceeds `value`, for independent standard normal z.

    The moment generating function is inverted along a hyperbola through the integrand's saddle point,
    so far tails keep their relative accuracy.
    """
    positive = np.asarray(weights, float)
    positive = positive[positive > 0]
    if value <= 1e-30 * positive.sum():
        return 1.0
    if value >= 1e6 * positive.sum():
        return 0.0
    x, positive = value / positive.max(), positive / positive.max()
    upper = x >= positive.sum()
    low, high = (0.0, 0.5) if upper else (-(len(positive) + 2) / x, 0.0)
    for _ in range(60):
        saddle = (low + high) / 2
        rising = np.sum(positive / (1 - 2 * positive * saddle)) - 1 / saddle > x
        low, high = (low, saddle) if rising else (saddle, high)
    width = (2 * np.sum((positive / (1 - 2 * positive * saddle)) ** 2) + saddle**-2) ** -0.5
    u = np.arange(_STEP / 2, 8, _STEP)
    s = saddle + width * (1j * np.sinh(u) + _BEND * (np.cosh(u) - 1))
    integrand = np.exp(-0.5 * np.log(1 - 2 * np.outer(s, positive)).sum(axis=1) - s * x) / s
    integral = (integrand * width * (1j * np.cosh(u) + _BEND * np.sinh(u))).imag.sum() * _STEP / np.pi
    return float(np.clip(integral if upper else 1 + integral, 0.0, 1.0))
