"""How far an oracle's answers can be trusted."""

import math
from dataclasses import dataclass

import numpy as np

from undergraph.arrays import Floats

EPSILON = float(np.finfo(float).eps)
UNDERFLOW = 1e-300
"""Below this a float64 may have lost digits."""


@dataclass(frozen=True)
class Accuracy:
    """A correlation may be off by ``relative * |correlation| + absolute``, beyond float64's rounding."""

    relative: float
    absolute: float

    @property
    def total(self) -> float:
        return self.relative + self.absolute

    @property
    def noisy(self) -> bool:
        return self.total > 1e-12

    @property
    def horizon(self) -> float:
        """The distance, -log|correlation|, past which an answer cannot be told from zero."""
        return -math.log(2 * self.absolute) if self.absolute else math.inf

    @property
    def sight(self) -> float:
        """The distance within which a node's answers have digits to spare for a weak edge beyond it."""
        return self.horizon * (0.25 if self.noisy else 0.5)

    @property
    def cancelled(self) -> float:
        """The share of its terms below which a conditional covariance is zero."""
        return 1e-12 + 4 * self.total

    @property
    def floor(self) -> float:
        """The size below which a conditional covariance is zero, whatever its terms."""
        return 1e-290 + 8 * self.absolute


def rounding_of(values: Floats) -> tuple[str, float] | None:
    """The option, with its value, that states the error of numbers which were printed with few digits."""
    values = np.abs(values[np.abs(values) > 1e-250])
    if not len(values):
        return None

    def places(numbers: Floats) -> int | None:
        for count in range(40):
            shifted = numbers * 10.0**count
            if shifted.max() > 2e13:
                break
            if np.all(np.abs(shifted - np.rint(shifted)) <= 8 * EPSILON * shifted):
                return count
        return None

    decimals = places(values)
    digits = places(values / 10.0 ** np.floor(np.log10(values)))
    if decimals is not None and (digits is None or digits >= decimals + math.floor(math.log10(values.max()))):
        return "absolute_error", float(f"5e{-decimals - 1}")
    if digits is not None:
        return "relative_error", float(f"5e{-digits - 1}")
    if values.max() < 1e38 and np.all(values.astype(np.float32) == values):
        return "relative_error", 1e-7
    return None
