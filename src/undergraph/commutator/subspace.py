"""A subspace of the functions of K, and the moves that lead to its sparse elements.

The basis is orthonormal, so the norm of a matrix off a few entries is its whole norm less their
share. Only those few are ever written out, and each move costs O(N^3).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth
from scipy.linalg.lapack import dposv

from undergraph.arrays import Floats, Ints, Mask
from undergraph.commutator.eigenspaces import Eigenspaces

_GAP = 30.0
"""Zeros and true entries must be this factor apart."""
_MAX_CELLS = 3e7
_MAX_STEPS = 40


@dataclass(frozen=True)
class Candidate:
    """A function of K, of norm 1, whose zeros are told apart from its entries."""

    coordinates: Floats
    weights: Floats
    """The matrix, with exact zeros."""
    kept: Ints
    """Its nonzero entries, as positions among the subspace's pairs."""
    residue: float
    """The norm of what was set to zero."""


class Subspace:
    """The span of the orthonormal columns of `basis`. A *point* holds coefficients of those columns.

    Entries below `resolution` times the largest may be rounding error. With `free_diagonal`, the diagonal counts
    neither as entries nor in norms, and `basis` is made orthonormal in that sense.
    """

    def __init__(
        self, spaces: Eigenspaces, basis: Floats, allowed: Mask, resolution: float, *, free_diagonal: bool = False
    ) -> None:
        self._diagonal = spaces.entry_rows(np.arange(len(allowed)).repeat(2).reshape(-1, 2))
        self._ignored = self._diagonal * free_diagonal
        if free_diagonal:
            basis = orth(basis)
            shares, turn = np.linalg.eigh(np.eye(basis.shape[1]) - (on := self._diagonal @ basis).T @ on)
            basis = basis @ turn[:, shares > 1e-10] / np.sqrt(shares[shares > 1e-10])
        self.spaces, self.basis, self.allowed, self.resolution = spaces, basis, allowed, resolution
        self.n_nodes, self.dimension, self.free_diagonal = len(allowed), basis.shape[1], free_diagonal
        self.pairs = np.argwhere(np.triu(allowed))
        self.n_steps = 0
        self._cells = np.flatnonzero(np.triu(allowed))

    def spanned(self, points: Floats) -> "Subspace":
        """The subspace of the given orthonormal points."""
        basis = self.basis @ points
        return Subspace(self.spaces, basis, self.allowed, self.resolution, free_diagonal=self.free_diagonal)

    def nearest(self, coordinates: Floats) -> Floats:
        """The point nearest to a function of K."""
        return self.basis.T @ (coordinates - self._ignored.T @ (self._ignored @ coordinates))

    def rows(self, chosen: Ints) -> Floats:
        """The linear map from a point to the chosen entries."""
        return self.spaces.entry_rows(self.pairs[chosen]) @ self.basis

    def sizes(self, point: Floats) -> Floats:
        """The absolute value at each pair."""
        return np.abs(self.spaces.matrix(self.basis @ point).ravel()[self._cells])

    def within(self, kept: Ints) -> Floats:
        """Orthonormal points, as columns, that vanish on all but the `kept` entries."""
        if len(kept) * len(self.basis) > _MAX_CELLS:
            return np.empty((self.dimension, 0))
        rows = self.rows(kept)
        shares, points = np.linalg.eigh(rows.T @ rows)
        return points[:, shares > 1 - max(self.resolution**2, 1e-12)]

    def descend(self, point: Floats, n_large: int, power: float) -> Floats:
        """Reweighted least squares toward at most `n_large` entries: `power` 1 minimises their sum, 2 their logs'."""
        level, settled = np.inf, 0
        for _ in range(_MAX_STEPS):
            self.n_steps += 1
            point = point / np.linalg.norm(point)
            sizes = self.sizes(point)
            order = np.argpartition(-sizes, n_large)
            before, level = level, min(level, float(sizes[order[n_large]]))
            settled = settled + 1 if level > 0.98 * before else 0
            if level < 1e-14 or settled > 3:
                break
            large = order[:n_large]
            rows = self.rows(large) * np.sqrt(1 - (level / sizes[large]) ** power)[:, None]
            # Hold the product of the rows' norms fixed, or a matrix that fades away from one place looks sparse.
            eigenvalues = self.basis @ point / self.spaces.root_sizes
            ignored = self._ignored @ (self.basis @ point)
            row_norms = np.abs(self._diagonal @ (eigenvalues**2 * self.spaces.root_sizes) - ignored**2) + 1e-12
            pull = eigenvalues * (self._diagonal.T @ (1 / row_norms)) - self._ignored.T @ (ignored / row_norms)
            _, moved, failed = dposv((1 + 1e-13) * np.eye(self.dimension) - rows.T @ rows, self.basis.T @ pull)
            if failed:
                break
            point = moved
        return point

    def candidate(self, point: Floats) -> Candidate | None:
        """None where no wide gap in size parts the point's zeros from its entries."""
        return self._cut(self.basis @ point / np.linalg.norm(point), None)

    def polished(self, found: Candidate) -> Candidate:
        """Refit among all functions of K. The zeros then fall far enough to uncover very weak entries."""
        coordinates, spaces = found.coordinates, self.spaces
        if len(found.kept) * len(coordinates) > _MAX_CELLS:
            return found
        free = np.eye(self.n_nodes, dtype=bool) & self.free_diagonal
        zeros = (found.weights == 0) & ~free
        ridge = 1e-10 + self.free_diagonal * found.residue  # Weights that no zero fixes must not drift with the noise.
        for _ in range(3):
            coordinates = self._toward_zeros(coordinates, zeros, ridge)
            sizes = np.abs(spaces.matrix(coordinates))
            noise = max(float(np.quantile(sizes[zeros], 0.9)), 1e-13)
            zeros &= (sizes + sizes.T < 10 * noise) | ~self.allowed
            if noise == 1e-13:
                break
        return self._cut(coordinates, 10 * noise) or found

    def snapped(self, coordinates: Floats) -> Candidate | None:
        """For a nearly sparse matrix, the nearest function of K that vanishes below the widest gap in its entries."""
        matrix = np.abs(self.spaces.matrix(coordinates))
        falling = -np.sort(-matrix.ravel()[self._cells])[self.n_nodes - 2 : int(_MAX_CELLS / len(coordinates))]
        falling = falling[: len(falling) // 2 + 2] + 1e-300
        zeros = matrix < falling[np.argmax(falling[:-1] / falling[1:])] * (1 - 1e-9)
        np.fill_diagonal(zeros, False)
        moved = coordinates
        for _ in range(3):
            moved = self._toward_zeros(moved, zeros, 1e-6)
        return self.candidate(self.nearest(moved)) if np.linalg.norm(self.nearest(moved - coordinates)) < 0.1 else None

    def _toward_zeros(self, coordinates: Floats, zeros: Mask, ridge: float) -> Floats:
        """A damped Newton step that lessens the norm on `zeros`, and keeps the scale."""
        rows = self.spaces.entry_rows(np.argwhere(np.triu(~zeros)))
        stiffness = (1 + ridge) * np.eye(len(coordinates)) - rows.T @ rows
        held = coordinates - self._ignored.T @ (self._ignored @ coordinates)
        misfit = self.spaces.coordinates(self.spaces.matrix(coordinates) * zeros)
        return coordinates - np.linalg.solve(stiffness + np.outer(held, held), misfit)

    def _cut(self, coordinates: Floats, noise: float | None) -> Candidate | None:
        """Cut at the first gap above a known `noise`, or else at the last one within the resolution."""
        matrix = self.spaces.matrix(coordinates)
        if self.free_diagonal:
            np.fill_diagonal(matrix, 0)
        sizes = np.abs(matrix.ravel()[self._cells])
        floor = max(float(np.abs(matrix[~self.allowed]).max(initial=0.0)), noise or 1e-16)
        rising = np.sort(np.append(sizes[sizes > floor], floor))
        gaps = np.flatnonzero((rising[1:] > _GAP * rising[:-1]) & (rising[:-1] <= self.resolution * rising[-1]))
        if not len(gaps):
            return None
        kept = np.flatnonzero(sizes > rising[gaps[0 if noise else -1]])
        upper = np.zeros_like(matrix)
        upper.ravel()[self._cells[kept]] = matrix.ravel()[self._cells[kept]]
        weights = upper + np.triu(upper, 1).T
        return Candidate(coordinates, weights, kept, float(np.linalg.norm(matrix - weights)))
