"""Damped Fisher scoring."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np
from scipy.linalg.lapack import dposv

from undergraph.arrays import Floats


class _Point(Protocol):
    @property
    def deviance(self) -> float: ...


Point = TypeVar("Point", bound=_Point)


def damped_newton(
    point: Point,
    system: Callable[[Point], tuple[Floats, Floats]],
    move: Callable[[Point, Floats], Point | None],
    *,
    tolerance: float = 0.05,
    max_steps: int = 20,
) -> tuple[Point, bool]:
    """Lower the deviance until a step promises less than `tolerance`; also say whether that was reached.

    `system` gives the Fisher information and the log likelihood's gradient at a point. `move` adds
    a step to the parameters, and gives None where that leaves the model's domain.
    """
    damping = 1e-6
    for _ in range(max_steps):
        information, gradient = system(point)
        if not len(gradient):
            return point, True
        diagonal = information.diagonal() + 1e-9
        for attempt in range(12):
            damped = information.copy()
            np.fill_diagonal(damped, diagonal * (1 + damping))
            _, step, failed = dposv(damped.T, gradient, lower=True, overwrite_a=True)
            if not failed:
                if attempt == 0 and damping < 1e-3 and step @ gradient < tolerance:
                    return point, True
                moved = move(point, step)
                if moved is not None and moved.deviance <= point.deviance:
                    break
            damping = max(8 * damping, 1e-3)
        else:
            return point, True
        gain, point, damping = point.deviance - moved.deviance, moved, damping / 6
        if gain < tolerance:
            return point, True
    return point, False
