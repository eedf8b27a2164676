"""Many short recordings, each with its own mean.

Centring a short recording puts a share of its later shocks into its earlier rows, which biases the regression
(Nickell 1981). Maximum likelihood with correlated random effects has no such bias (Chamberlain 1982): a recording's
intercept is a linear function of its first rows, plus Gaussian noise. It does not assume a stationary start.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from undergraph.arrays import Floats, Ints

_ROUNDS = 100
_RIDGE = 1e-8


class Panel(NamedTuple):
    """A regression within recordings and between them. In each array the targets come first, then the regressors."""

    within: Floats
    """A factor of the mean products of the centred rows."""
    means: Floats
    """With a column for each recording."""
    given: Floats
    """What the intercepts may depend on, with a column for each recording."""
    sizes: Ints
    """Each recording's steps."""


def centring_bias(panel: Panel, n_nodes: int) -> Floats:
    """The coefficients of the centred regression, less those of maximum likelihood.

    In a basis where the shocks and the intercepts' noise are both uncorrelated, each equation is a regression in
    which a recording of T steps lends its mean the weight T / (1 + T v), for noise of v times the shocks' variance.
    """
    now, past, sizes = panel.within[:n_nodes], panel.within[n_nodes:], panel.sizes
    between = np.vstack([panel.means[n_nodes:], panel.given, np.ones(len(sizes))])
    products = np.pad(past @ past.T, (0, len(between) - len(past))) + _RIDGE * np.eye(len(between))
    with_now = np.pad(now @ past.T, ((0, 0), (0, len(between) - len(past))))
    lengths, kind = np.unique(sizes, return_inverse=True)
    parts = [(between[:, kind == k], panel.means[:n_nodes, kind == k]) for k in range(len(lengths))]
    by_length, now_by_length = (np.array([part[side] @ part[0].T for part in parts]) for side in (0, 1))
    centred = coefficients = np.linalg.solve(products, with_now.T).T
    for _ in range(_ROUNDS):
        shocks, intercepts = now - coefficients[:, : len(past)] @ past, panel.means[:n_nodes] - coefficients @ between
        noise = shocks @ shocks.T / (1 - len(sizes) / sizes.sum()) + _RIDGE * np.eye(n_nodes)
        excess, basis = eigh(intercepts @ intercepts.T / len(sizes) - noise * np.mean(1 / sizes), noise)
        weights = lengths / (1 + np.outer(excess.clip(0), lengths)) / sizes.sum()
        pull = basis.T @ with_now + np.einsum("kl,lkm->km", weights, basis.T @ now_by_length)
        rotated = np.linalg.solve(products + np.tensordot(weights, by_length, 1), pull[..., None])[..., 0]
        before, coefficients = coefficients, noise @ basis @ rotated
        if np.sum((basis.T @ (coefficients - before)[:, : len(past)] @ past) ** 2) * sizes.sum() < 1e-2:
            break
    return (centred - coefficients)[:, : len(past)]
