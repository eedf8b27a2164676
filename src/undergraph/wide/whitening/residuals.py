"""What the samples look like once a model is divided out."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Mask, Pairs, no_pairs, pair_keys
from undergraph.covariance import SampleCorrelation
from undergraph.parallel import map_tasks
from undergraph.problem import Options
from undergraph.wide.whitening.model import Model
from undergraph.wide.whitening.passes import PRODUCT_DEGREES, Whitener, slabs
from undergraph.wide.whitening.powers import power_entries
from undergraph.wide.whitening.spectrum import Density, gauss_rule

_N_MOMENTS = 14
_USUAL_PASSES = 25
_TOTAL_DEGREES = PRODUCT_DEGREES.sum(axis=1)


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
    n_nearby: int = 0
    """How many of the other pairs, from the first, were chosen just for having a common neighbour."""

    @property
    def nearby(self) -> slice:
        """Any misfit shows first at these pairs. Those from a screen would exaggerate it."""
        return slice(len(self.model.weights), len(self.model.weights) + self.n_nearby)

    @property
    def spectral(self) -> Floats:
        """The whitened variance less 1, as a function of the eigenvalue, in the density's quartics."""
        return self.density.from_moments @ self.at_nodes.sum(axis=0)[[0, 1, 2, 4, 5]] / self.model.support.linked.sum()

    @property
    def is_edge(self) -> Mask:
        return np.arange(len(self.pairs)) < len(self.model.weights)


class Samples:
    """The data and the user's constraints, and the passes over them."""

    def __init__(self, correlation: SampleCorrelation, options: Options) -> None:
        self.correlation, self.options, self.n_samples = correlation, options, correlation.n_samples
        self.forbidden, self.required = np.sort(pair_keys(options.forbidden)), np.sort(pair_keys(options.required))
        self.n_allowed_pairs = math.comb(correlation.n_nodes, 2) - len(self.forbidden)
        # The errors of all the weights add up to a small bias, which many nodes would make significant.
        self.coefficient_price = 2 * math.log(max(self.n_samples, 2)) + 0.02 * correlation.n_nodes
        self._slabs, self._n_passes = slabs(correlation.factor), 0

    def report_progress(self, *, finished: bool = False) -> None:
        """The number of passes is not known beforehand, so the total stays ahead of it."""
        total = max(_USUAL_PASSES, self._n_passes + 5)
        self.options.progress("Fitting the filter", total if finished else self._n_passes, total)

    def spectral_weight(self, model: Model) -> float:
        """The deviance of a change in log f whose mean square over the eigenvalues is 1."""
        return self.n_samples * np.count_nonzero(model.support.linked) / 2

    def residuals(self, model: Model, density: Density | None = None, others: Pairs | None = None) -> Residuals:
        """One pass. Without a `density` it measures one too, with the whitened samples as random probes."""
        self.report_progress()
        self._n_passes += 1
        n_nodes, axis = model.support.n_nodes, density.axis if density else model.axis
        pairs = np.concatenate([model.support.pairs, no_pairs() if others is None else others])
        everything = np.concatenate([np.arange(n_nodes).repeat(2).reshape(-1, 2), pairs])
        standardised = model.standardised(axis)
        whitener = model.whitener(self.n_samples, standardised)
        n_moments = 0 if density else _N_MOMENTS
        products, moments = np.zeros((len(everything), len(PRODUCT_DEGREES))), np.zeros(n_moments)
        tasks = [(whitener, slab, everything, n_moments) for slab in self._slabs]
        for more_products, more_moments in map_tasks(Whitener.sums, tasks, self.options):
            # A wild iterate can overflow. Its errors must only be large, so that the solver backs away.
            products += more_products if np.isfinite(more_products).all() else 1e20
            moments += more_moments if np.isfinite(more_moments).all() else 1e20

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
        whitener, white = (
            model.whitener(self.n_samples, model.matrix),
            np.empty_like(self.correlation.factor, subok=False),
        )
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
