"""Compiled steps of the search for one node's neighbours, block by block."""

import math
from typing import Any

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.compiled import kernel, summing_kernel

_TIE = 1e-3
"""Candidates whose scores differ by less than this share are tied, and the first wins whatever the rounding."""


@kernel
def surprise(statistic: Any, dof: Any) -> Any:
    """Twice the negative logarithm of a chi-square's upper tail, or 0 up to its mean. It never underflows.

    This is the saddlepoint approximation, with Mills' ratio for the normal tail: for x on k degrees of freedom,
    the tail is exp(-(x - k - k log(x / k)) / 2) / (1 + (x - k) sqrt(pi / k)).
    """
    excess = np.maximum(statistic - dof, 0.0)
    return excess - dof * np.log1p(excess / dof) + 2 * np.log1p(excess * np.sqrt(np.pi / dof))


@summing_kernel
def _whiten(covariance: Floats, rows: Floats, root: Floats) -> None:
    """Replace `rows` by L^-1 rows, where L L' = covariance. L is left in `root`."""
    for a in range(len(rows)):
        for b in range(a + 1):
            value = covariance[a, b]
            for c in range(b):
                value -= root[a, c] * root[b, c]
            root[a, b] = value / root[b, b] if b < a else math.sqrt(value)
        for b in range(a):
            for column in range(rows.shape[1]):
                rows[a, column] -= root[a, b] * rows[b, column]
        for column in range(rows.shape[1]):
            rows[a, column] /= root[a, a]


@kernel
def _diagonal_blocks(matrix: Floats, starts: Ints) -> Floats:
    """Each node's own block, at the left of that node's rows."""
    own = np.zeros((len(matrix), (starts[1:] - starts[:-1]).max()))
    for node in range(len(starts) - 1):
        for a in range(starts[node], starts[node + 1]):
            for b in range(starts[node], starts[node + 1]):
                own[a, b - starts[node]] = matrix[a, b]
    return own


@summing_kernel
def _traces(own: Floats, cross: Floats, starts: Ints, target: int) -> Floats:
    """Pillai's trace of the target with every node: the sum of their squared canonical correlations."""
    root, traces = np.empty((own.shape[1], own.shape[1])), np.zeros(len(starts) - 1)
    white = cross.copy()
    _whiten(own[starts[target] :], white, root)
    white = white.T.copy()
    for node in range(len(traces)):
        rows = white[starts[node] : starts[node + 1]]
        _whiten(own[starts[node] :], rows, root)
        for value in rows.flat:
            traces[node] += value * value
    return traces


def partial_traces(precision: Floats, starts: Ints) -> Floats:
    """The first node's trace with each later one, given all the rest.

    Two blocks of a precision matrix have the canonical correlations of their conditional covariance.
    """
    return _traces(_diagonal_blocks(precision, starts), precision[: starts[1]], starts, 0)[1:]


@kernel
def whitened_rows(precision: Floats, width: int, start: int, stop: int) -> tuple[Floats, Floats, Floats]:
    """The formulas of two nodes' whitened residuals, each given all other nodes, and those residuals' correlation.

    The nodes hold the rows of a precision matrix up to `width`, and from `start` to `stop`.
    """
    first, second, root = precision[:width].copy(), precision[start:stop].copy(), np.empty_like(precision)
    own = precision[start:stop, start:stop].copy()
    _whiten(precision, first, root)
    _whiten(own, second, root)
    cross = first[:, start:stop].T.copy()
    _whiten(own, cross, root)
    return first, second, cross.T


@summing_kernel
def _condition(new: Floats, own: Floats, cross: Floats, starts: Ints, target: int) -> None:
    """Take the whitened rows of a chosen node out of the conditional covariances."""
    for row in new:
        for node in range(len(starts) - 1):
            for a in range(starts[node], starts[node + 1]):
                for b in range(a - starts[node] + 1):
                    own[a, b] -= row[a] * row[starts[node] + b]
        for a in range(len(cross)):
            share = row[starts[target] + a]
            for column in range(len(row)):
                cross[a, column] -= share * row[column]


@kernel
def select_forward(
    gram: Floats, starts: Ints, target: int, allowed: Mask, required: Ints, n_samples: float, price: float, most: int
) -> tuple[Ints, Floats]:
    """Add the most surprising node while its `surprise` exceeds `price`: a Cholesky factorisation with block pivots.

    The `required` nodes come first, and at most `most` others follow, within half of the rows' degrees of freedom.
    Returns the chosen nodes, and each node's trace with the target, given those (void for the chosen).
    """
    n_nodes, widths = len(starts) - 1, starts[1:] - starts[:-1]
    own = _diagonal_blocks(gram, starts)
    cross = gram[starts[target] : starts[target + 1]].copy()
    factor = np.empty((min(len(gram), (most + len(required)) * widths.max()), len(gram)))
    chosen = np.empty(most + len(required), np.int64)
    is_open, used, count = allowed.copy(), 0, 0
    while True:
        traces = _traces(own, cross, starts, target)
        best, best_score = -1, price
        if count < len(required):
            best = required[count]
        elif count < len(chosen):
            for node in range(n_nodes):
                if is_open[node] and 2 * (used + widths[node]) < n_samples:
                    score = surprise((n_samples - used) * traces[node], float(widths[target] * widths[node]))
                    if score > best_score:
                        best, best_score = node, score * (1 + _TIE)
        if best < 0:
            return chosen[:count], traces
        new = factor[used : used + widths[best]]
        for a in range(len(new)):
            for column in range(len(gram)):
                new[a, column] = gram[starts[best] + a, column]
        if used:
            new -= np.dot(factor[:used, starts[best] : starts[best + 1]].T.copy(), factor[:used])
        _whiten(own[starts[best] :], new, np.empty((len(new), len(new))))
        _condition(new, own, cross, starts, target)
        chosen[count], is_open[best] = best, False
        used, count = used + len(new), count + 1
