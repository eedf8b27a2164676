"""What can be known of a sparse operator's eigenvalues without decomposing it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dstev

from undergraph.arrays import Floats, Ints
from undergraph.compiled import summing_kernel
from undergraph.search import damped_newton

N_POWERS = 5
"""The powers 0 to 4 of the operator are cheap enough to know exactly on chosen pairs."""
_LANCZOS_STEPS = 24
_TILT_RIDGE = 1e-3


@summing_kernel
def _lanczos(indptr: Ints, indices: Ints, data: Floats, basis: Floats, diagonal: Floats, beside: Floats) -> int:
    """Starts from the unit vector in `basis[0]` and reuses the rows of `basis` in turn. Returns the steps taken."""
    kept, size = basis.shape
    for step in range(len(diagonal)):
        previous, current, following = basis[(step - 1) % kept], basis[step % kept], basis[(step + 1) % kept]
        along, squared = 0.0, 0.0
        for i in range(size):
            total = -beside[step - 1] * previous[i] if step else 0.0
            for q in range(indptr[i], indptr[i + 1]):
                total += data[q] * current[indices[q]]
            following[i] = total
            along += total * current[i]
        for i in range(size):
            following[i] -= along * current[i]
            squared += following[i] * following[i]
        diagonal[step], beside[step] = along, math.sqrt(squared)
        if squared < 1e-16:
            return step + 1
        for i in range(size):
            following[i] /= beside[step]
    return len(diagonal)


def _krylov(matrix: sp.csr_array, kept: int) -> tuple[Floats, Floats, Floats]:
    """Ritz values, their coordinates in the Lanczos basis, and the last `kept` vectors of that basis."""
    size = matrix.shape[0]
    basis = np.empty((kept, size))
    basis[0] = np.sin(np.arange(1.0, size + 1) ** 1.5)
    basis[0] /= np.linalg.norm(basis[0])
    diagonal, beside = np.empty((2, min(_LANCZOS_STEPS, size)))
    steps = _lanczos(matrix.indptr, matrix.indices, matrix.data, basis, diagonal, beside)
    values, coordinates, _ = dstev(diagonal[:steps], beside[: max(steps - 1, 1)])
    return values, coordinates, basis[:steps]


def eigenvalue_range(matrix: sp.csr_array) -> tuple[float, float]:
    """The least and the greatest eigenvalue, from just inside."""
    values = _krylov(matrix, 3)[0]
    return float(values[0]), float(values[-1])


def ritz_pairs(matrix: sp.csr_array) -> tuple[Floats, Floats]:
    """Approximate eigenvalues across the whole spectrum, and a unit vector (a row) for each."""
    values, coordinates, basis = _krylov(matrix, _LANCZOS_STEPS + 1)
    vectors = coordinates.T @ basis
    return values, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@dataclass(frozen=True)
class Axis:
    """A standard scale for eigenvalues, on which they have mean 0 and variance 1."""

    centre: float
    spread: float


def gauss_rule(moments: Floats, low: float, high: float) -> tuple[Floats, Floats]:
    """Points and masses for a measure, from its integrals of the Chebyshev polynomials on an interval."""
    order = np.arange(len(moments) // 2)
    plus, minus = order + order[:, None], order - order[:, None]

    def products(shift: int) -> Floats:
        return (moments[np.abs(plus + shift)] + moments[np.abs(minus + shift)]) / 2

    gram = products(0)
    sizes, directions = np.linalg.eigh(gram)
    kept = sizes > 3e-5 * sizes[-1]
    basis = directions[:, kept] / np.sqrt(sizes[kept])
    nodes, rotation = np.linalg.eigh(basis.T @ (products(1) + products(-1)) @ basis / 2)
    return low + (np.clip(nodes, -1, 1) + 1) * (high - low) / 2, (gram[0] @ basis @ rotation) ** 2


class _Tilt(NamedTuple):
    deviance: float
    coordinates: Floats
    mass: Floats


class Density:
    """A distribution of eigenvalues, as a quadrature rule.

    A function of the eigenvalue is held by its *coordinates*: those of the nearest quartic, in an orthonormal basis.
    """

    def __init__(self, points: Floats, mass: Floats, axis: Axis) -> None:
        self.points, self.mass, self.axis = points, mass / mass.sum(), axis
        self.powers = np.vander((points - axis.centre) / axis.spread, N_POWERS, increasing=True)
        _, sizes, right = np.linalg.svd(self.powers * np.sqrt(self.mass)[:, None], full_matrices=False)
        self.from_moments = right[sizes > 0.05] / sizes[sizes > 0.05, None]
        """Takes a function's integrals against the powers to its coordinates."""
        self.to_values = self.powers @ self.from_moments.T
        self.from_values = self.to_values.T * self.mass

    def tilted(self, total: float, moments: Floats) -> tuple["Density", Floats]:
        """Reweigh `total` times this density by exp(-quartic) to have the given moments; also give that quartic.

        When this is the whitened samples' variance by eigenvalue, and the moments are the operator's
        own, the quartic is the change in log f of greatest likelihood.
        """
        wanted = self.from_moments @ moments

        def at(coordinates: Floats) -> _Tilt:
            mass = self.mass * np.exp(np.minimum(-self.to_values @ coordinates, 50))
            return _Tilt(mass.sum() + (wanted + _TILT_RIDGE * coordinates / 2) @ coordinates, coordinates, mass)

        def system(tilt: _Tilt) -> tuple[Floats, Floats]:
            curvature = self.to_values.T * tilt.mass @ self.to_values + _TILT_RIDGE * np.eye(len(wanted))
            return curvature, tilt.mass @ self.to_values - wanted - _TILT_RIDGE * tilt.coordinates

        tilt, _ = damped_newton(at(0 * wanted), system, lambda old, step: at(old.coordinates + step), tolerance=1e-5)
        density = Density(self.points, tilt.mass + 1e-9, self.axis)
        return density, density.from_values @ (self.to_values @ tilt.coordinates + math.log(total))
