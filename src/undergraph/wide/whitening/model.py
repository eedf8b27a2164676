"""A candidate for D f(W) D."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.polynomial.chebyshev import chebpts1, chebvander

from undergraph.arrays import Floats, Ints, Pairs, pair_keys
from undergraph.filters import Operator
from undergraph.wide.whitening.curve import Curve
from undergraph.wide.whitening.pairs import node_sums
from undergraph.wide.whitening.passes import Whitener
from undergraph.wide.whitening.spectrum import Axis, eigenvalue_range

_CHEBYSHEV_POINTS = chebpts1(64)
_CHEBYSHEV_VALUES = chebvander(_CHEBYSHEV_POINTS, 47)
_TO_SERIES = (_CHEBYSHEV_VALUES / np.square(_CHEBYSHEV_VALUES).sum(axis=0)).T
_SERIES_ERROR = 0.3
"""The series' largest relative error, in standard errors of a correlation."""
_MAX_WALKS_PER_NODE = 150


class Support:
    """Sorted edges, and the layout of a sparse matrix on them and on the diagonal."""

    def __init__(self, n_nodes: int, pairs: Pairs) -> None:
        self.n_nodes, self.pairs, self.keys = n_nodes, pairs, pair_keys(pairs)
        nodes = np.arange(n_nodes)
        rows, columns = np.concatenate([pairs[:, ::-1], np.column_stack([nodes, nodes]), pairs]).T
        self.order: Ints = np.argsort(rows, kind="stable")
        self.indices = columns[self.order].astype(np.int32)
        lengths = np.bincount(rows)
        self.indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
        self.linked = lengths > 1
        self.is_crowded = bool(lengths @ lengths > _MAX_WALKS_PER_NODE * n_nodes)

    def matrix(self, weights: Floats, diagonal: Floats) -> sp.csr_array:
        data = np.concatenate([weights, diagonal, weights])[self.order]
        return sp.csr_array((data, self.indices, self.indptr), shape=(self.n_nodes, self.n_nodes))


@dataclass(frozen=True)
class Model:
    support: Support
    operator: Operator
    weights: Floats
    log_scale: Floats
    curve: Curve

    @cached_property
    def log_units(self) -> Floats:
        """`log_scale`, but an isolated node gets the unit that gives it variance 1."""
        return np.where(self.support.linked, self.log_scale, self.curve.level / 2)

    @cached_property
    def diagonal(self) -> Floats:
        if self.operator == "adjacency":
            return np.zeros(self.support.n_nodes)
        return -node_sums(self.support.n_nodes, self.support.pairs, np.abs(self.weights))

    @cached_property
    def matrix(self) -> sp.csr_array:
        """The operator."""
        return self.support.matrix(self.weights, self.diagonal)

    @cached_property
    def axis(self) -> Axis:
        diagonal = self.diagonal[self.support.linked]
        centre, variance = float(diagonal.mean()), diagonal.var() + 2 * np.square(self.weights).sum() / len(diagonal)
        return Axis(centre, math.sqrt(max(variance, 1e-8)))

    @cached_property
    def interval(self) -> tuple[float, float]:
        """Holds the operator's eigenvalues. Rounding its ends hides their dependence on the order of the nodes."""

        def outward(size: float) -> float:
            return 1.02 ** math.ceil(math.log(max(size, 1e-4), 1.02) + 0.4)

        low, high = eigenvalue_range(self.matrix)
        return -outward(-low), 0.0 if self.operator == "laplacian" else outward(high)

    def standardised(self, axis: Axis) -> sp.csr_array:
        return self.support.matrix(self.weights / axis.spread, (self.diagonal - axis.centre) / axis.spread)

    def whitener(self, n_samples: float, standardised: sp.csr_array) -> Whitener:
        """The series stops where its error is lost in the sampling noise."""
        low, high = self.interval
        middle, radius = (low + high) / 2, (high - low) / 2
        values = np.exp(-self.curve.terms(middle + radius * _CHEBYSHEV_POINTS).value / 2)
        series = _TO_SERIES @ values
        errors = np.abs(np.cumsum(_CHEBYSHEV_VALUES * series, axis=1) / values[:, None] - 1).max(axis=0)
        length = 2 + int(np.count_nonzero(errors[1:] > _SERIES_ERROR / math.sqrt(n_samples)))
        doubled = np.concatenate([self.weights, self.diagonal - middle, self.weights])[self.support.order] * 2 / radius
        arrays = doubled, standardised.data, series[:length], np.exp(-np.clip(self.log_units, -20, 20))
        return Whitener(self.support.indptr, self.support.indices, *(array.astype(np.float32) for array in arrays))

    def on(self, pairs: Pairs, weights: Floats) -> "Model":
        """The same filter on other edges. A Laplacian's units make up for the change of its diagonal."""
        moved = replace(self, support=Support(self.support.n_nodes, pairs), weights=weights)
        shift = moved.log_variance() - self.log_variance() if self.operator == "laplacian" else 0
        return replace(moved, log_scale=self.log_units - shift / 2)

    def log_variance(self) -> Floats:
        """Of each node before its unit, by the two-point Gauss rule that a Lanczos step from the node gives.

        A hub's own eigenvalue lies far out, so nearly all of its variance is what it shares with its neighbours.
        """
        n_nodes, pairs, squares = self.support.n_nodes, self.support.pairs, self.weights**2
        pull = node_sums(n_nodes, pairs, squares) + 1e-12
        half_gap = (node_sums(n_nodes, pairs, *(squares * self.diagonal[pairs[:, ::-1]].T)) / pull - self.diagonal) / 2
        radius = np.sqrt(half_gap**2 + pull)
        upper, lower = (np.exp(self.curve.terms(self.diagonal + half_gap + end).value) for end in (radius, -radius))
        return np.log((upper + lower) / 2 - (upper - lower) * half_gap / radius / 2 + 1e-12)
