"""What the whitened samples say of each pair, and the next support that follows from it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from undergraph.arrays import Floats, Mask, Pairs, pair_keys
from undergraph.selection import learn_prior
from undergraph.selection.structure import learn_structure, locate
from undergraph.wide.whitening.equations import Instruments
from undergraph.wide.whitening.model import Model, Residuals, Samples

_SHORTLIST_Z = 2.0
_BEYOND_DOUBT_Z = 15.0
_MEDIAN_CHI_SQUARE = 0.4549
_MAX_INFLATION = 2.0
"""Beyond this, the nearby pairs are likelier to be missing edges than noise."""
_RIVALRY = 0.6
"""A pair waits for a later round if its z-score is below this share of another newcomer's at one of its ends."""


@dataclass(frozen=True)
class Evidence:
    """The model's edges, then the likeliest other pairs, each given all the rest."""

    model: Model
    pairs: Pairs
    estimate: Floats
    std_error: Floats
    probability: Floats

    @classmethod
    def weigh(cls, samples: Samples, residuals: Residuals, *, exact_errors: bool = False) -> "Evidence":
        """Without `exact_errors`, edges that are beyond doubt get only a rough standard error."""
        model, options, is_edge = residuals.model, samples.options, residuals.is_edge
        instruments = Instruments.suited_to(residuals)
        information = instruments.pair_information(residuals).information
        estimate = instruments.pair_scores(residuals) / information
        estimate[is_edge] += model.weights
        z = np.abs(estimate) * np.sqrt(samples.n_samples * information)
        inflation = _inflation(z[residuals.is_nearby])
        n_nodes, n_samples, z = model.support.n_nodes, samples.n_samples / inflation, z / math.sqrt(inflation)

        listed = is_edge | (z > _SHORTLIST_Z) & ((estimate > 0) | (not options.nonnegative))
        closer = listed & (exact_errors | (z < _BEYOND_DOUBT_Z))
        if model.operator == "laplacian":
            closer &= is_edge
        share_left = np.ones(len(z))
        if not model.support.is_crowded:
            share_left[closer] = instruments.profiled(residuals, np.flatnonzero(closer)) / information[closer]
        share_left = np.clip(share_left, 0.25, 1.0)
        estimate /= np.where(is_edge, 1.0, share_left)
        std_error = (n_samples * information * share_left) ** -0.5
        if model.operator == "laplacian":
            # A weight of a Laplacian can have diminishing effect, so one step from 0 falls short of it.
            shortfall = np.where(is_edge, 1.0, np.maximum(np.median(std_error[is_edge]) / std_error, 1.0))
            estimate, std_error = estimate * shortfall, std_error * shortfall

        pairs, estimate, std_error = residuals.pairs[listed], estimate[listed], std_error[listed]
        offset = learn_structure(n_nodes, model.support.pairs).offset(pairs)
        prior = learn_prior(estimate, std_error, samples.n_allowed_pairs, n_samples, offset)
        probability = expit(prior.posterior_log_odds(estimate, std_error, offset))
        if options.nonnegative:
            probability[estimate < 0] = 0.0
        probability[locate(samples.required, pair_keys(pairs))[1]] = 1.0
        return cls(model, pairs, estimate, std_error, probability)

    @property
    def is_edge(self) -> Mask:
        return np.arange(len(self.pairs)) < len(self.model.weights)

    def newcomers(self) -> Mask:
        """The likely pairs that are not edges yet, but for those that a stronger neighbour may explain."""
        z = np.abs(self.estimate) / self.std_error * (~self.is_edge & (self.probability > 0.5))
        strongest = np.zeros(self.model.support.n_nodes)
        np.maximum.at(strongest, self.pairs.ravel(), z.repeat(2))
        return z > _RIVALRY * strongest[self.pairs].max(axis=1)

    def model_on(self, chosen: Mask) -> Model:
        """Newcomers start short of their estimates, since together they would overshoot."""
        order = np.flatnonzero(chosen)[np.argsort(pair_keys(self.pairs[chosen]))]
        limit = np.abs(self.model.weights).max()
        weights = 0.7 * np.clip(self.estimate, -limit, limit)
        weights[self.is_edge] = self.model.weights
        return self.model.on(self.pairs[order], weights[order])


def _inflation(z: Floats) -> float:
    """Misfit that is spread over most nearby pairs counts as noise: single edges cannot be told from it."""
    if len(z) < 20:
        return 1.0
    return min(max(float(np.median(z)) ** 2 / _MEDIAN_CHI_SQUARE * (1 - 4 / math.sqrt(len(z))), 1.0), _MAX_INFLATION)
