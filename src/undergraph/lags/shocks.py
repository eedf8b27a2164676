"""What the columns' shocks share: noise that one equation can remove for another, and common drivers."""

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtri

from undergraph.arrays import Floats
from undergraph.lags.series import Lagged

SIGNIFICANCE = 1e-3
DRIVER_LAGS = 3
_MOST_COMPONENTS = 32
_ITERATIONS = 3
_COLUMNS_FOR_A_DRIVER = 4
"""With fewer, links among the columns can mimic a driver."""


class Shocks:
    """The residuals of all equations under a factor model: a few components, and noise of each column's own.

    In units of that noise's `spread`, a component counts if its eigenvalue is above the largest that noise would
    give, (1 + sqrt(columns / rows))^2 times its mean (Marchenko and Pastur 1967).
    """

    def __init__(self, residuals: Floats, spread: Floats, n_samples: float) -> None:
        self.residuals, self.spread, n_nodes = residuals, spread.astype(residuals.dtype), len(residuals)
        scores = residuals / self.spread[:, None]
        vectors, sizes, _ = np.linalg.svd(_leading(scores), full_matrices=False)
        total, values = np.vdot(scores, scores), sizes[: max(int(n_samples / 2), 1)] ** 2
        noise = (total - np.cumsum(values) + values) / (n_nodes - np.arange(len(values)))
        # A nearly constant sum of the columns lowers that mean, but not the median. A control that leant on such a
        # sum would leave no noise, and only the errors of the model.
        noise = np.maximum(noise, np.pad(values, (0, n_nodes))[(np.arange(len(values)) + n_nodes - 1) // 2])
        count = int(np.argmin((values > (1 + np.sqrt(n_nodes / n_samples)) ** 2 * noise) & (values > values[-1])))
        self.loadings = vectors[:, :count]
        self._weights = self.loadings * (1 - noise[count] / values[:count]).astype(scores.dtype)
        self._components = self.loadings.T @ scores
        steps = np.append(total / np.log(n_nodes), values[: count + 1])
        self.n_common = int(np.argmax(steps[:-1] / np.maximum(steps[1:], 1e-12)))
        """The number of components that dominate, by the eigenvalue ratio of Ahn and Horenstein (2013)."""

    def control(self, node: int) -> Floats:
        """Up to a factor, the forecast of this column's shock from the other columns' shocks in the same row."""
        own_share = self._weights[node] @ self.loadings[node] / self.spread[node]
        return self._weights[node] @ self._components - own_share * self.residuals[node]

    def surprises(self, nodes: slice) -> Floats:
        """Up to a factor, these columns' shocks less their forecasts."""
        return self.residuals[nodes] / self.spread[nodes, None] - self._weights[nodes] @ self._components

    def replace(self, node: int, residual: Floats) -> None:
        self._components += self.loadings[node, :, None] / self.spread[node] * (residual - self.residuals[node])
        self.residuals[node] = residual


def _leading(scores: Floats) -> Floats:
    """A narrow matrix with about the same leading singular values and left vectors, by subspace iteration."""
    if min(scores.shape) <= 2 * _MOST_COMPONENTS:
        return scores
    sketch = np.random.default_rng(0).standard_normal((len(scores), _MOST_COMPONENTS)).astype(scores.dtype)
    for _ in range(_ITERATIONS):
        sketch = scores @ np.linalg.qr(scores.T @ sketch)[0]
    return sketch


def common_drivers(lagged: Lagged, shocks: Shocks) -> Floats:
    """An orthonormal basis for the recent past of the hidden drivers, shape (any, width of `lagged`).

    A hidden driver with memory makes every column's past predict every other column. With its own past among the
    regressors, that no longer looks like links. A component of the shocks is taken for a driver if the earlier
    levels of the components predict it. The first must be one: links that are still missing make lesser ones.
    """
    weights = shocks.loadings.T[: len(shocks.spread) // _COLUMNS_FOR_A_DRIVER] / shocks.spread
    if not len(weights):
        return shocks.residuals[:0]
    components, levels = weights @ shocks.residuals, weights @ lagged.factor[1 : DRIVER_LAGS + 1]
    basis = orth(np.vstack(levels).T)
    explained = np.sum((components @ basis) ** 2, axis=1) / np.vecdot(components, components)
    is_predicted = lagged.n_samples * explained > chdtri(basis.shape[1], SIGNIFICANCE) + len(shocks.spread)
    return orth(np.vstack(levels[:, : is_predicted.sum()]).T).T if is_predicted[0] else shocks.residuals[:0]
