"""A candidate for D f(W) D, and what the samples look like once it is divided out."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.polynomial.chebyshev import chebpts1, chebvander

from undergraph.arrays import Floats, Ints, Mask, Pairs, no_pairs, pair_keys
from undergraph.covariance import SampleCorrelation
from undergraph.filters import Operator
from undergraph.parallel import map_tasks
from undergraph.problem import Options
from undergraph.wide.whitening.curve import Curve
from undergraph.wide.whitening.pairs import node_sums
from undergraph.wide.whitening.passes import PRODUCT_DEGREES, Whitener, slabs
from undergraph.wide.whitening.powers import power_entries
from undergraph.wide.whitening.spectrum import Axis, Density, eigenvalue_range, gauss_rule

_CHEBYSHEV_POINTS = chebpts1(64)
_TO_SERIES = chebvander(_CHEBYSHEV_POINTS, 47).T / 32 * np.r_[0.5, np.ones(47)][:, None]
_N_MOMENTS = 14
_MAX_WALKS_PER_NODE = 150
_TOTAL_DEGREES = PRODUCT_DEGREES.sum(axis=1)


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
        """Holds the operator's eigenvalues. Its ends are rounded, so that they do not depend on the order of the nodes."""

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
        variances = np.exp(self.curve.terms(middle + radius * _CHEBYSHEV_POINTS).value)
        series = _TO_SERIES @ variances**-0.5
        squared_errors = np.cumsum(series[::-1] ** 2) * variances.mean()
        length = max(2, int(np.count_nonzero(squared_errors > 0.02 / n_samples)))
        doubled = np.concatenate([self.weights, self.diagonal - middle, self.weights])[self.support.order] * 2 / radius
        arrays = doubled, standardised.data, series[:length], np.exp(-np.clip(self.log_units, -20, 20))
        return Whitener(self.support.indptr, self.support.indices, *(array.astype(np.float32) for array in arrays))

    def on(self, pairs: Pairs, weights: Floats) -> "Model":
        """The same filter on other edges. A Laplacian's units make up for the change of its diagonal."""
        moved = replace(self, support=Support(self.support.n_nodes, pairs), weights=weights)
        slope = self.curve.terms(np.array([self.axis.centre])).slope[0]
        return replace(moved, log_scale=self.log_units - slope * (moved.diagonal - self.diagonal) / 2)


@dataclass(frozen=True)
class Residuals:
    """With M the covariance of the whitened samples and S the standardised operator, entries of S^k (M - I) S^l.

    The columns of `at_nodes` and `at_pairs` follow `PRODUCT_DEGREES`. All have mean zero under the true model.
    """

    model: Model
    standardised: sp.csr_array
    pairs: Pairs
    """The model's edges, then other pairs."""
    at_nodes: Floats
    at_pairs: Floats
    node_powers: Floats
    pair_powers: Floats
    correlation: Floats
    """Between the whitened samples of each pair."""
    density: Density
    tilt: Floats | None
    """The change in log f that the samples ask for, however large. Only a pass that measures the density has it."""

    @property
    def spectral(self) -> Floats:
        """The whitened variance less 1, as a function of the eigenvalue, in the density's quartics."""
        return self.density.from_moments @ self.at_nodes.sum(axis=0)[[0, 1, 2, 4, 5]] / self.model.support.linked.sum()

    @property
    def is_edge(self) -> Mask:
        return np.arange(len(self.pairs)) < len(self.model.weights)

    @property
    def is_nearby(self) -> Mask:
        """The pairs that have a common neighbour and no edge. Any misfit shows there first."""
        return ~self.is_edge & (self.pair_powers[:, 2] != 0)


class Samples:
    """The data and the user's constraints, and the passes over them."""

    def __init__(self, correlation: SampleCorrelation, options: Options) -> None:
        self.correlation, self.options, self.n_samples = correlation, options, correlation.n_samples
        self.forbidden, self.required = np.sort(pair_keys(options.forbidden)), np.sort(pair_keys(options.required))
        self.n_allowed_pairs = math.comb(correlation.n_nodes, 2) - len(self.forbidden)
        # The errors of all the weights add up to a small bias, which many nodes would make significant.
        self.coefficient_price = 2 * math.log(max(self.n_samples, 2)) + 0.02 * correlation.n_nodes
        self._slabs = slabs(correlation.factor)

    def spectral_weight(self, model: Model) -> float:
        """The deviance of a change in log f whose mean square over the eigenvalues is 1."""
        return self.n_samples * np.count_nonzero(model.support.linked) / 2

    def residuals(self, model: Model, density: Density | None = None, others: Pairs | None = None) -> Residuals:
        """One pass. Without a `density` it measures one too, with the whitened samples as random probes."""
        n_nodes, axis = model.support.n_nodes, density.axis if density else model.axis
        pairs = np.concatenate([model.support.pairs, no_pairs() if others is None else others])
        everything = np.concatenate([np.arange(n_nodes).repeat(2).reshape(-1, 2), pairs])
        standardised = model.standardised(axis)
        whitener = model.whitener(self.n_samples, standardised)
        n_moments = 0 if density else _N_MOMENTS
        products, moments = np.zeros((len(everything), len(PRODUCT_DEGREES))), np.zeros(n_moments)
        tasks = [(whitener, slab, everything, n_moments) for slab in self._slabs]
        for more_products, more_moments in map_tasks(Whitener.sums, tasks, self.options):
            products += more_products
            moments += more_moments

        node_powers = power_entries(standardised, everything[:n_nodes])
        pair_powers = power_entries(standardised, pairs)
        variance = np.maximum(products[:n_nodes, 0], 1e-30)
        # Dividing by this turns a variance's excess into its logarithm, which tames the steps from a poor start.
        excess = np.maximum(variance - 1, 1e-9)
        soften = np.sqrt(np.log1p(excess) / excess)
        first, second = pairs.T
        tilt = None
        if density is None:
            density, tilt = _measure(model, moments, variance, node_powers)
        return Residuals(
            model,
            standardised,
            pairs,
            (products[:n_nodes] - node_powers[:, _TOTAL_DEGREES]) * (soften**2 * model.support.linked)[:, None],
            (products[n_nodes:] - pair_powers[:, _TOTAL_DEGREES]) * (soften[first] * soften[second])[:, None],
            node_powers,
            pair_powers,
            products[n_nodes:, 0] / np.sqrt(variance[first] * variance[second]),
            density,
            tilt,
        )

    def whitened(self, model: Model) -> Floats:
        """Z, as a factor: its rows have length 1."""
        whitener, white = model.whitener(self.n_samples, model.matrix), np.empty_like(self.correlation.factor, subok=False)
        start = 0
        for part in map_tasks(Whitener.whiten, [(whitener, slab) for slab in self._slabs], self.options):
            white[:, start : start + part.shape[1]] = part
            start += part.shape[1]
        white /= np.sqrt(np.einsum("ij,ij->i", white, white) + 1e-30)[:, None]
        return white


def _measure(model: Model, moments: Floats, variance: Floats, node_powers: Floats) -> tuple[Density, Floats]:
    """The density and the tilt. Isolated nodes are left out: they have the eigenvalue 0 and say nothing of f."""
    linked, (low, high) = model.support.linked, model.interval
    at_zero = np.cos(np.arange(len(moments)) * math.acos((low + high) / (low - high)))
    moments = moments - variance[~linked].sum() * at_zero
    measured = Density(*gauss_rule(moments, low, high), model.axis)
    return measured.tilted(max(moments[0] / linked.sum(), 1e-12), node_powers[linked].mean(axis=0))
