"""One column's regression, as a score for the stepwise search."""

import numpy as np

from undergraph.arrays import Floats, Mask
from undergraph.compiled import kernel
from undergraph.search.stepwise import Tableau, propose
from undergraph.selection import EdgePrior

_RIDGE = 1e-7


class Equation:
    """Least squares of the last of some vectors on those of the others that are `inside`."""

    def __init__(self, vectors: Floats, n_samples: float, inside: Mask) -> None:
        size = len(inside)
        self._matrix, self._with_target, self._lengths = np.empty((size, size)), np.empty(size + 1), np.empty(size + 1)
        _standardise((vectors @ vectors.T).astype(float, copy=False), self._matrix, self._with_target, self._lengths)
        self.n_samples, self.inside = n_samples, np.zeros(size, bool)
        self.move_to(inside)

    def move_to(self, inside: Mask) -> None:
        _sweep(self._matrix, self._with_target, self.inside, inside)

    @property
    def spread(self) -> float:
        """The residuals' standard deviation."""
        return float(max(self._with_target[-1], _RIDGE) ** 0.5 * self._lengths[-1])

    @property
    def weights(self) -> Floats:
        """Those of the regressors inside."""
        return (self._with_target * self._lengths[-1] / self._lengths)[:-1][self.inside]

    def conditional(self) -> tuple[Floats, Floats]:
        """Each regressor's weight and standard error, given the others that are inside."""
        return self._tableau(1.0).conditional()

    def take_in_the_rest(self) -> float:
        """Move every regressor inside, and give the score test of those that were not."""
        before, n_free = self.spread, self.n_samples - np.count_nonzero(self.inside)
        self.move_to(np.ones_like(self.inside))
        return float(n_free * (1 - (self.spread / before) ** 2))

    def climb(self, prior: EdgePrior, offset: Floats, fixed: Mask, width: float, nonnegative: bool) -> None:
        """Add and remove regressors while that raises the posterior. `width` multiplies the noise's variance."""
        odds = np.full(len(offset) + 1, prior.log_odds)
        most = max(int(self.n_samples / 2 - np.count_nonzero(self.inside)), 1)
        self.move_to(propose(self._tableau(width), prior.slab, odds, offset, fixed, nonnegative, most).inside)

    def _tableau(self, width: float) -> Tableau:
        noise = self.spread * (width / max(self.n_samples - np.count_nonzero(self.inside), 1)) ** 0.5
        solution = self._with_target[:-1] * (self._lengths[-1] / noise)
        return Tableau(np.arange(len(solution)), self.inside, noise / self._lengths[:-1], self._matrix, solution)


@kernel
def _standardise(products: Floats, matrix: Floats, with_target: Floats, lengths: Floats) -> None:
    """Split the products into the regressors' correlations, all correlations with the target, and the lengths."""
    for i in range(len(products)):
        lengths[i] = np.sqrt(products[i, i] * (1 + _RIDGE) + _RIDGE**2)
    for i in range(len(matrix)):
        with_target[i] = products[-1, i] / (lengths[-1] * lengths[i])
        for j in range(len(matrix)):
            matrix[i, j] = products[i, j] / (lengths[i] * lengths[j])
        matrix[i, i] = 1.0
    with_target[-1] = 1.0


@kernel
def _sweep(matrix: Floats, with_target: Floats, inside: Mask, wanted: Mask) -> None:
    """The sweep operator (Goodnight 1979), in place, on each regressor whose state is not the wanted one."""
    size = len(inside)
    for k in range(size):
        if inside[k] == wanted[k]:
            continue
        pivot, row, value = matrix[k, k], matrix[k].copy(), with_target[k]
        row[k] = pivot - (1 if wanted[k] else -1)
        for i in range(size):
            share = row[i] / pivot
            with_target[i] -= share * value
            for j in range(size):
                matrix[i, j] -= share * row[j]
        with_target[size] -= value * value / pivot
        matrix[k, k], inside[k] = -1 / pivot, wanted[k]
