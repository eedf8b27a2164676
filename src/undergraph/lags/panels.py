"""Recordings that each have their own mean.

Centring a short recording puts a share of its later shocks into its earlier rows, which biases the regression
(Nickell 1981). Over T steps the centred term at lag l and the shock have the expected sum of products
-(1 / T) sum_k max(T - l - k, 0) Psi_k Sigma, where Psi_k is the response to a shock after k steps. The corrected
coefficients are those whose own bias leads to the centred regression's.
"""

import numpy as np
from scipy.special import chdtrc

from undergraph.arrays import Floats, Ints

_ROUNDS = 30
_LONGEST_RESPONSE = 50
_LEVEL = 0.01
"""That of the test for shared means. Own means cost power, but make no false edge."""


def _corrected(now: Floats, past: Floats, sizes: Ints) -> tuple[Floats, Floats, float]:
    """The corrected coefficients, the correction in them, and the factor by which it raises their variance."""
    n_nodes, n_steps, n_free = len(now), sizes.sum(), sizes.sum() - len(sizes)
    inverse = np.linalg.inv(past @ past.T + (1e-9 + (len(past) / n_free) ** 2 / 2) * np.eye(len(past)))
    centred = now @ past.T @ inverse
    lags, delays = np.arange(len(past) // n_nodes) + 1, np.arange(min(sizes.max() - 1, _LONGEST_RESPONSE))
    lengths, counts = np.unique(sizes, return_counts=True)
    shares = np.maximum(lengths - np.add.outer(lags, delays)[..., None], 0) @ (counts / lengths) / n_steps

    def correction(coefficients: Floats) -> Floats:
        shocks = now - coefficients @ past
        state = np.eye(len(past), n_nodes) @ shocks @ shocks.T * n_steps / n_free
        bias = np.zeros((len(lags), n_nodes, n_nodes))
        for share in shares.T:
            bias += share[:, None, None] * state[:n_nodes]
            state = np.vstack([coefficients @ state, state[:-n_nodes]])
        return np.vstack(bias).T @ inverse

    shift, last = np.zeros_like(centred), np.inf
    for _ in range(_ROUNDS):
        change = correction(centred + shift) - shift
        size = np.mean((change @ past) ** 2) / np.mean((now - centred @ past) ** 2) * n_free
        if not size < last:  # Near a unit root there may be no solution.
            break
        shift, last = shift + change, size
        if size < _LEVEL:
            break
    # If the correction follows a share s of an error in the coefficients, that error grows by 1 / (1 - s).
    error = np.random.default_rng(0).standard_normal(now.shape) @ past.T @ inverse * 1e-6
    followed = (correction(centred + shift + error) - correction(centred + shift)) @ past
    share = np.vdot(followed, error @ past) / np.sum((error @ past) ** 2)
    return centred + shift, shift, float(1 - np.clip(share, 0, 0.8)) ** -2


def without_centring_bias(now: Floats, past: Floats, sizes: Ints) -> tuple[Floats, float]:
    """`now`, moved so that its regression on `past` has no bias, and the factor on that regression's variance.

    The arrays are as in `Lagged`, and `sizes` counts each recording's steps.
    """
    _, shift, noise = _corrected(now, past, sizes)
    return now + shift @ past, noise


def means_differ(factor: Floats, means: Floats, sizes: Ints) -> bool:
    """Whether the recordings' intercepts, under one lag, vary more than the mean of their shocks would."""
    coefficients = _corrected(factor[0], factor[1], sizes)[0]
    variance = np.sum((factor[0] - coefficients @ factor[1]) ** 2, axis=1) / (1 - len(sizes) / sizes.sum())
    intercepts = means[0] - coefficients @ means[1]
    intercepts -= np.average(intercepts, axis=1, weights=sizes, keepdims=True)
    statistic = np.sum(intercepts**2 @ sizes / (variance + 1e-12))
    return bool(chdtrc(len(variance) * (len(sizes) - 1), statistic) < _LEVEL)
