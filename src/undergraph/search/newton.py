"""Damped Fisher scoring, and the profiling of nuisance parameters."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dpotrs, dtrtri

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
    gradient: Callable[[Point], Floats] | None = None,
    tolerance: float = 0.05,
    max_steps: int = 20,
    rival: float = np.inf,
) -> tuple[Point, bool]:
    """Lower the deviance until a step promises less than `tolerance`; also say whether that was reached.

    `system` gives the Fisher information and the log likelihood's gradient at a point. `move` adds
    a step to the parameters, and gives None where that leaves the model's domain. The descent is
    abandoned once it is plain that the deviance will not get down to `rival`. `gradient` gives
    the second part of `system` alone; pass it where that is much cheaper.
    """
    damping = 1e-6
    for done in range(1, max_steps + 1):
        information, slope = system(point)
        if not len(slope):
            return point, True
        diagonal = information.diagonal() + 1e-9
        for attempt in range(12):
            damped = information.copy()
            np.fill_diagonal(damped, diagonal * (1 + damping))
            factor, step, failed = dposv(damped.T, slope, lower=True, overwrite_a=True)
            if not failed:
                promise, trusted = step @ slope, attempt == 0 and damping < 1e-3
                if trusted and (promise < tolerance or point.deviance - 3 * promise > rival):
                    return point, promise < tolerance
                moved = move(point, step)
                if moved is not None and moved.deviance <= point.deviance:
                    break
            damping = max(8 * damping, 1e-3)
        else:
            return point, True
        gain, point, damping = point.deviance - moved.deviance, moved, damping / 6
        if gain < tolerance:
            return point, True
        if point.deviance - 3 * gain * (max_steps - done) > rival:
            break
        while gradient is not None and trusted:  # The old information serves while the steps shrink quickly.
            slope = gradient(point)
            step = dpotrs(factor, slope, lower=True)[0]
            last, promise = promise, step @ slope
            if promise < tolerance:
                return point, True
            moved = move(point, step) if promise < 0.2 * last else None
            if moved is None or moved.deviance > point.deviance:
                break
            point = moved
    return point, False


def inverse_root(information: Floats) -> Floats:
    """The inverse Cholesky factor, with the least ridge that rounding and approximation call for."""
    diagonal = np.abs(information.diagonal()) + 1e-12
    for exponent in range(-9, 9):
        ridged = information.copy()
        np.fill_diagonal(ridged, diagonal * (1 + 10.0**exponent))
        factor, failed = dpotrf(ridged.T, lower=True, overwrite_a=True)
        if not failed:
            break
    return dtrtri(factor, lower=True, overwrite_c=True)[0]


def profile_out(information: Floats, gradient: Floats, n_kept: int) -> tuple[Floats, Floats]:
    """The system of the first `n_kept` parameters, with the others at their best for each value of those."""
    root = inverse_root(information[n_kept:, n_kept:])
    coupling = root @ information[n_kept:, :n_kept]
    kept_gradient = gradient[:n_kept] - root @ gradient[n_kept:] @ coupling
    return information[:n_kept, :n_kept] - coupling.T @ coupling, kept_gradient
