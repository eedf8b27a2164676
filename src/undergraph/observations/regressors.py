"""Known influences on every column: covariates, trends, seasons, and each recording's own level."""

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.observations.moments import standardise, unit_rows


class Regressors:
    """A growing set of regressors, true when it holds any."""

    def __init__(self, n_rows: int) -> None:
        self.given = np.empty((0, n_rows))
        self.groups: Ints | None = None
        """A rising code for each row; each group has its own mean."""
        self._basis: Floats | None = None

    def __bool__(self) -> bool:
        return len(self.given) > 0 or self.groups is not None

    def add(self, regressors: Floats | None = None, *, groups: Ints | None = None) -> None:
        if regressors is not None:
            self.given = np.vstack([self.given, regressors])
        if groups is not None:
            self.groups = groups
        self._basis = None

    def clear(self) -> None:
        self.given, self.groups, self._basis = self.given[:0], None, None

    def keep_rows(self, rows: Ints) -> None:
        self.given = self.given[:, rows]
        self.groups = None if self.groups is None else self.groups[rows]
        self._basis = None

    @property
    def rank(self) -> int:
        """The degrees of freedom that they take, with the mean."""
        return len(self.basis) + self.n_groups

    @property
    def n_groups(self) -> int:
        return 1 if self.groups is None else 1 + int(np.count_nonzero(np.diff(self.groups)))

    @property
    def basis(self) -> Floats:
        """Orthonormal rows, each with mean 0 in every group."""
        if self._basis is None:
            _, sizes, rows = np.linalg.svd(self._centred(unit_rows(self.given)), full_matrices=False)
            self._basis = rows[sizes > 1e-7]
        return self._basis

    def residuals(self, block: Floats, gaps: bool) -> Floats:
        """Least squares over each row's observed cells."""
        if not self:
            return block
        basis = self.basis.astype(block.dtype, copy=False)
        centred = self._centred(block)
        residuals = centred - (np.nan_to_num(centred) if gaps else centred) @ basis.T @ basis
        if gaps and len(basis):
            for row in np.flatnonzero(np.isnan(centred).any(axis=1)):
                design = self._centred(basis + 0 * centred[row])
                filled = np.nan_to_num(design, copy=False)
                gram = filled @ filled.T + 1e-7 * np.eye(len(basis))
                residuals[row] = centred[row] - np.linalg.solve(gram, filled @ np.nan_to_num(centred[row])) @ filled
        return residuals

    def _centred(self, block: Floats) -> Floats:
        observed = ~np.isnan(block)
        if self.groups is None:
            return block - standardise(block, not observed.all())[2][:, None]
        starts = np.flatnonzero(np.diff(self.groups, prepend=self.groups[0] - 1))
        counts = np.add.reduceat(observed, starts, axis=1, dtype=block.dtype)
        means = np.add.reduceat(np.where(observed, block, 0), starts, axis=1) / np.maximum(counts, 1)
        return block - np.repeat(means, np.diff(starts, append=block.shape[1]), axis=1)
