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
        model, options, n_edges = residuals.model, samples.options, len(residuals.model.weights)
        n_nodes, n_samples = model.support.n_nodes, samples.n_samples / _inflation(samples, residuals)
        instruments = Instruments.suited_to(residuals)
        signs = instruments.signs(residuals)
        scores = instruments.pair_scores(residuals, signs)
        information = instruments.pair_information(residuals, signs).information
        estimate = signs * np.maximum(signs * scores / information, 0.0)
        estimate[:n_edges] = model.weights

        z = np.abs(estimate) * np.sqrt(n_samples * information)
        is_edge = np.arange(len(z)) < n_edges
        listed = is_edge | (z > _SHORTLIST_Z) & ((signs > 0) | (not options.nonnegative))
        if not model.support.has_large_hubs:
            closer = np.flatnonzero(listed & (exact_errors | (z < _BEYOND_DOUBT_Z)))
            profiled = np.maximum(instruments.profiled(residuals, signs, closer), information[closer] / 4)
            estimate[closer] *= np.where(is_edge[closer], 1.0, information[closer] / profiled)
            information[closer] = profiled

        pairs, estimate, std_error = residuals.pairs[listed], estimate[listed], (n_samples * information[listed]) ** -0.5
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
        return self.model.on(self.pairs[order], (self.estimate * np.where(self.is_edge, 1.0, 0.7))[order])


def _inflation(samples: Samples, residuals: Residuals) -> float:
    """Misfit that is spread over most nearby pairs counts as noise: single edges cannot be told from it."""
    others = residuals.nearby_correlations
    if len(others) < 20:
        return 1.0
    typical = samples.n_samples * float(np.median(others**2)) / _MEDIAN_CHI_SQUARE
    return max(1.0, typical * (1 - 4 / math.sqrt(len(others))))
