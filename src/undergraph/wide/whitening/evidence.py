"""What the whitened samples say of each pair, and the next support that follows from it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from undergraph.arrays import Floats, Ints, Mask, Pairs, locate, pair_keys
from undergraph.covariance import SampleCorrelation
from undergraph.problem import Options
from undergraph.selection import EdgePrior, learn_prior
from undergraph.selection.structure import learn_structure
from undergraph.wide.whitening.equations import Instruments
from undergraph.wide.whitening.model import Model
from undergraph.wide.whitening.residuals import Residuals, Samples
from undergraph.wide.whitening.spectrum import Density

_SHORTLIST_Z = 2.0
_BEYOND_DOUBT_Z = 15.0
_MAX_INFLATION = 2.0
"""Beyond this, the nearby pairs are likelier to be missing edges than noise."""
_RIVALRY = 0.6
"""A pair waits for a later round if its z-score is below this share of another newcomer's at one of its ends."""


class Evidence:
    """The model's edges, then the likeliest other pairs, each given all the rest.

    Attributes
    ----------
    pairs, is_edge, estimate, std_error, probability
        Aligned. An edge that is beyond doubt has only a rough standard error; see `edge_errors`.
    """

    def __init__(self, samples: Samples, residuals: Residuals) -> None:
        self.model, self._residuals = residuals.model, residuals
        self._instruments = Instruments.suited_to(residuals)
        is_edge, nonnegative = residuals.is_edge, samples.options.nonnegative
        self._information = self._instruments.pair_information(residuals).information
        estimate = self._instruments.pair_scores(residuals) / self._information
        estimate[is_edge] += self.model.weights
        z = np.abs(estimate) * np.sqrt(samples.n_samples * self._information)
        inflation = _inflation(z[residuals.nearby])
        self._n_samples, z = samples.n_samples / inflation, z / math.sqrt(inflation)

        listed = np.flatnonzero(is_edge | (z > _SHORTLIST_Z) & ((estimate > 0) | (not nonnegative)))
        self.pairs, self.is_edge = residuals.pairs[listed], is_edge[listed]
        self.estimate, self.std_error = self._conditional(listed, estimate[listed], z[listed] < _BEYOND_DOUBT_Z)

        offset = learn_structure(self.model.support.n_nodes, self.model.support.pairs).offset(self.pairs)
        self.prior = learn_prior(self.estimate, self.std_error, samples.n_allowed_pairs, self._n_samples, offset)
        self.probability = self.prior.probability(self.estimate, self.std_error, offset)
        if nonnegative:
            self.probability[self.estimate < 0] = 0.0
            self.probability[np.flatnonzero(self.model.weights <= 0)] = 0.0
        self.probability[locate(samples.required, pair_keys(self.pairs))[1]] = 1.0

    def _conditional(self, listed: Ints, estimate: Floats, in_doubt: Mask) -> tuple[Floats, Floats]:
        """Estimates and standard errors that allow for the nearby weights to move as well."""
        laplacian = self.model.operator == "laplacian"
        # The allowance for a new pair needs the edges' own scores to be zero, and a Laplacian's are only near it.
        closer = in_doubt & (self.is_edge | (not laplacian))
        share = np.ones(len(listed))
        share[closer] = self._share_left(listed[closer])
        std_error = (self._n_samples * self._information[listed] * share) ** -0.5
        estimate = np.where(self.is_edge, estimate, estimate / share)
        if not laplacian:
            return estimate, std_error
        # Its weights can also have diminishing effect, so that one step from 0 falls short of them.
        shortfall = np.where(self.is_edge, 1.0, np.maximum(np.median(std_error[self.is_edge]) / std_error, 1.0))
        return estimate * shortfall, std_error * shortfall

    def _share_left(self, chosen: Ints) -> Floats:
        """The share of each pair's information that the edges at its ends cannot take away."""
        model, density = self.model, self._residuals.density
        slope = model.curve.terms(density.points).slope
        nearly_straight = density.mass @ slope**2 < 1.02 * (density.mass @ slope) ** 2
        if nearly_straight or model.support.is_crowded:
            return np.ones(len(chosen))
        return np.clip(self._instruments.profiled(self._residuals, chosen) / self._information[chosen], 0.25, 1.0)

    def edge_errors(self) -> Floats:
        """The standard errors of the model's weights."""
        edges = np.arange(len(self.model.weights))
        return (self._n_samples * self._information[edges] * self._share_left(edges)) ** -0.5

    def newcomers(self) -> Mask:
        """The likely pairs that are not edges yet, but for those that a stronger neighbour may explain."""
        z = np.abs(self.estimate) / self.std_error * (~self.is_edge & (self.probability > 0.5))
        strongest = np.zeros(self.model.support.n_nodes)
        np.maximum.at(strongest, self.pairs.ravel(), z.repeat(2))
        return z > _RIVALRY * strongest[self.pairs].max(axis=1)

    def model_on(self, chosen: Mask) -> Model:
        order = np.flatnonzero(chosen)[np.argsort(pair_keys(self.pairs[chosen]))]
        limit = np.abs(self.model.weights).max()
        weights = np.clip(self.estimate, -limit, limit)
        weights[self.is_edge] = self.model.weights
        return self.model.on(self.pairs[order], weights[order])


@dataclass(frozen=True)
class WhitenedEvidence:
    """The `PairEvidence` of a whitened fit, for pairs that are not its edges: one Newton step from a weight of 0."""

    correlation: SampleCorrelation
    model: Model
    density: Density
    prior: EdgePrior
    stretch: float
    """Takes the model's weights to the reported ones."""

    def __call__(self, pairs: Pairs) -> tuple[Floats, Floats, Floats]:
        residuals = Samples(self.correlation, Options()).residuals(self.model, self.density, pairs)
        instruments, asked = Instruments.suited_to(residuals), ~residuals.is_edge
        information = instruments.pair_information(residuals).information[asked]
        weight, error = (
            instruments.pair_scores(residuals)[asked] / information,
            (self.correlation.n_samples * information) ** -0.5,
        )
        return self.stretch * weight, self.stretch * error, np.minimum(self.prior.probability(weight, error), 0.5)


def _inflation(z: Floats) -> float:
    """Misfit that is spread over most nearby pairs counts as noise: single edges cannot be told from it."""
    if not len(z):
        return 1.0
    return min(max(float(np.median(z)) ** 2 / chdtri(1, 0.5) * (1 - 4 / math.sqrt(len(z))), 1.0), _MAX_INFLATION)
