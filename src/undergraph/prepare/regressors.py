"""Known influences on every column: covariates, trends, seasons, and each recording's own level."""

import numpy as np

from undergraph.arrays import Floats, Ints, run_starts
from undergraph.prepare.moments import centre_runs, unit_rows


class Regressors:
    """A growing set of regressors, true when it holds any."""

    def __init__(self, n_rows: int, groups: Ints | None = None) -> None:
        self.given = np.empty((0, n_rows))
        self.groups = groups
        """A rising code for each row; each group has its own mean."""
        self.basis = self.given
        """Orthonormal rows that span `given`, each with mean 0 in every group."""

    def __bool__(self) -> bool:
        return len(self.given) > 0 or self.groups is not None

    def add(self, regressors: Floats) -> None:
        self.given = np.vstack([self.given, regressors])
        varying = self.given[np.ptp(self.given, axis=1) > 1e-10 * np.abs(self.given).max(axis=1)]
        centred = self.centred(unit_rows(varying))
        sizes, vectors = np.linalg.eigh(centred @ centred.T)
        self.basis = (vectors[:, sizes > 1e-11] / np.sqrt(sizes[sizes > 1e-11])).T @ centred

    def at(self, rows: Ints) -> "Regressors":
        """The same regressors for some of the rows."""
        kept = Regressors(len(rows), None if self.groups is None else self.groups[rows])
        if len(self.given):
            kept.add(self.given[:, rows])
        return kept

    @property
    def starts(self) -> Ints:
        """Where each group begins."""
        return np.zeros(1, int) if self.groups is None else run_starts(self.groups)

    def centred(self, block: Floats) -> Floats:
        return centre_runs(block, self.starts)

    def residuals(self, block: Floats, gaps: bool) -> Floats:
        """Least squares over each row's observed cells."""
        if not self:
            return block
        basis = self.basis.astype(block.dtype, copy=False)
        centred = self.centred(block)
        residuals = centred - (np.nan_to_num(centred) if gaps else centred) @ basis.T @ basis
        if gaps and len(basis):
            for row in np.flatnonzero(np.isnan(centred).any(axis=1)):
                design = np.nan_to_num(self.centred(basis + 0 * centred[row]), copy=False)
                gram = design @ design.T + 1e-7 * np.eye(len(basis))
                residuals[row] = centred[row] - np.linalg.solve(gram, design @ np.nan_to_num(centred[row])) @ design
        return residuals
