"""How far an oracle's answers can be trusted."""

import math
from dataclasses import dataclass

import numpy as np

from undergraph.arrays import Floats, Ints

EPSILON = float(np.finfo(float).eps)
UNDERFLOW = 1e-300
"""Below this a float64 may have lost digits."""
_TOO_MANY = 30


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

    decades = np.floor(np.log10(values))
    decimals, digits = _places(values), _places(values / 10.0**decades)
    if digits.max() < _TOO_MANY:
        # The error is relative if numbers with all their digits also come in sizes that leave decimals unused.
        if decimals.max() < _TOO_MANY and decades[digits == digits.max()].max() == digits.max() - decimals.max():
            return "absolute_error", float(f"5e{-decimals.max() - 1}")
        return "relative_error", float(f"5e{-digits.max() - 1}")
    if values.max() < 1e38 and np.all(values.astype(np.float32) == values):
        return "relative_error", 1e-7
    return None


def _places(numbers: Floats) -> Ints:
    """The decimal places that each number needs."""
    shifted = numbers[:, None] * 10.0 ** np.arange(_TOO_MANY)
    whole = (np.abs(shifted - np.rint(shifted)) <= 8 * EPSILON * shifted) & (shifted < 2e13)
    return np.where(whole.any(axis=1), whole.argmax(axis=1), _TOO_MANY)
