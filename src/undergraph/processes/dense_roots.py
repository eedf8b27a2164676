"""Starting graphs for gaps that are never a single step, where K's largest entries need not be edges."""

import numpy as np

from undergraph.arrays import Floats
from undergraph.search import PairSpace

_LAWS = np.array([[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 1, 1, 0], [1, 1, 1, 1]], float)
"""The shares of gaps of 1 to 4 steps that the descents start from. A share of 0 stays 0."""
_UPDATES = 250


def dense_roots(matrix: Floats, space: PairSpace, *, directed: bool) -> list[Floats]:
    """Nonnegative W with a zero diagonal for which the matrix is near a polynomial in W; the best first.

    Multiplicative updates lower the Poisson deviance from dense random starts, all at once. Entries
    that explain nothing fade, and no early choice of edges can trap the descent.
    """
    n_nodes, random = len(matrix), np.random.default_rng(0)
    allowed = np.zeros_like(matrix, bool)
    allowed[tuple(space.pairs.T)] = True
    allowed = allowed if directed else allowed | allowed.T
    target = np.maximum(matrix, 0)
    shares = np.tile(_LAWS / _LAWS.sum(axis=1, keepdims=True), (max(3000 // (n_nodes**2 + _UPDATES), 1), 1))
    shares = shares.T[:, :, None, None].copy()
    roots = random.uniform(1, 2, (shares.shape[1], n_nodes, n_nodes)) * allowed
    roots = roots if directed else roots + roots.mT
    roots /= roots.sum(axis=(1, 2), keepdims=True) / n_nodes + 1e-12
    for update in range(_UPDATES):
        powers = [roots]
        for _ in shares[1:]:
            powers.append(powers[-1] @ roots)
        fitted = np.sum(shares * powers, axis=0) + 1e-9
        pulls = np.array([target / fitted, np.ones_like(fitted)])
        # Back-propagate both through the polynomial: their ratio is the update.
        carried, slope = shares[-1] * pulls, np.zeros_like(pulls)
        for power in reversed(range(len(shares) - 1)):
            slope += powers[power].mT @ carried
            carried = carried @ roots.mT + shares[power] * pulls
        slope += carried
        slope = slope if directed else slope + slope.mT
        ratio = (slope[0] + 1e-12) / (slope[1] + 1e-12)
        # The overall size would overshoot under a full step, so it takes a short one.
        size = target.sum() / fitted.sum(axis=(1, 2), keepdims=True) + 1e-12
        roots = np.maximum(roots * np.clip(ratio / size, 0.5, 2) * size**0.25, 1e-7) * allowed
        if update > _UPDATES // 2:
            shares *= np.sum(pulls[0] * powers, axis=(-2, -1), keepdims=True) / (
                np.sum(powers, axis=(-2, -1), keepdims=True) * size + 1e-12
            )
    loss = np.sum(fitted - target * np.log(fitted), axis=(1, 2))
    return list(roots[np.argsort(loss)[: len(_LAWS)]])
