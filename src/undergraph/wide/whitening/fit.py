"""D f(W) D at any size: choose among the searches, and report the best."""

import numpy as np

from undergraph.arrays import Floats, Ints, pair_keys, pairs_from_keys
from undergraph.covariance import SampleCorrelation
from undergraph.filters import Filter
from undergraph.parallel import blas_threads
from undergraph.problem import GraphEstimate, Options
from undergraph.selection import select, vague_log_odds
from undergraph.selection.structure import distinct, locate
from undergraph.wide.whitening import starts
from undergraph.wide.whitening.climb import MAX_ROUNDS, Climb
from undergraph.wide.whitening.curve import shape_information
from undergraph.wide.whitening.evidence import Evidence
from undergraph.wide.whitening.misfit import residual_correlations
from undergraph.wide.whitening.model import Model, Samples
from undergraph.wide.whitening.spectrum import ritz_pairs

_TRIAL_ROUNDS = 3
_STAGE = "Fitting the filter"


def fit_whitened(correlation: SampleCorrelation, options: Options, markov: GraphEstimate) -> GraphEstimate:
    """Fit the graph, the filter and the units together, starting from a Markov fit.

    That fit itself comes back where no other filter does better. Time and memory are in proportion
    to the size of the factor, but for a few screens of all pairs.
    """
    if len(markov.pairs) < 2:
        return markov
    with blas_threads(1):
        samples = Samples(correlation, options)
        best = _best_trial(samples, markov)
        for done in range(best.rounds, MAX_ROUNDS):
            options.progress(_STAGE, done, MAX_ROUNDS)
            best.run(done + 1)
        options.progress(_STAGE, MAX_ROUNDS, MAX_ROUNDS)
        return markov if _markov_is_better(samples, best, markov) else _report(samples, best)


def _best_trial(samples: Samples, markov: GraphEstimate) -> Climb:
    """Try the operator that fits the Markov graph's backbone better, and other starts only if doubt remains."""
    samples.options.progress(_STAGE, 0, MAX_ROUNDS)
    support, weights = starts.markov_backbone(samples, markov)
    pool = np.sort(pair_keys(markov.pairs))
    adjacency = Climb(samples, starts.diffusion(support, weights, "adjacency"), pool)
    sharp = adjacency.model.curve.coefficients[0] < -1.05
    start = starts.noisy_field(support, weights) if sharp else starts.diffusion(support, weights, "laplacian")
    laplacian = Climb(samples, start, pool)

    lead = adjacency.excess - laplacian.excess - samples.coefficient_price
    first, second = (laplacian, adjacency) if lead > 0 else (adjacency, laplacian)
    close = first.excess > 5 * samples.coefficient_price and abs(lead) < first.excess / 2
    trials = [first.run(_TRIAL_ROUNDS)]
    if close or first.model.curve.complexity > 0 or not first.goodness_of_fit.fits:
        trials.append(second.run(_TRIAL_ROUNDS))
    best = _cheapest(samples, trials)
    model = best.model
    if model.curve.family == "log-polynomial" or not best.goodness_of_fit.fits or starts.is_clustered(model):
        others = [Climb(samples, start, pool).run(1) for start in starts.non_monotone(samples)]
        if others:
            return _cheapest(samples, [best, _cheapest(samples, others).run(_TRIAL_ROUNDS)])
    return best


def _edge_price(samples: Samples, n_edges: int) -> float:
    return -2 * float(vague_log_odds(np.arange(n_edges), samples.n_allowed_pairs, samples.n_samples).sum())


def _misfit_on(samples: Samples, climb: Climb, keys: Ints) -> float:
    """The squared z-scores of the whitened samples on some pairs: the part of the deviance that those pairs hold."""
    others = pairs_from_keys(keys[~locate(climb.model.support.keys, keys)[1]])
    residuals = samples.residuals(climb.model, climb.survey.density, others)
    return samples.n_samples * float(np.square(residuals.correlation).sum() + np.square(residuals.at_nodes[:, 0]).sum() / 2)


def _cheapest(samples: Samples, climbs: list[Climb]) -> Climb:
    if len(climbs) == 1:
        return climbs[0]
    keys = distinct(np.concatenate([pair_keys(climb.survey.pairs) for climb in climbs]))

    def cost(climb: Climb) -> float:
        model = climb.model
        extras = samples.coefficient_price * (model.curve.complexity + (model.operator == "laplacian"))
        return _misfit_on(samples, climb, keys) + _edge_price(samples, len(model.weights)) + extras

    return min(climbs, key=cost)


def _markov_is_better(samples: Samples, climb: Climb, markov: GraphEstimate) -> bool:
    """Whether the filter came out as Markov's, or explains the nearby pairs clearly worse."""
    curve = climb.model.curve
    if curve.family == "power" and abs(curve.coefficients[0] + 1) < 0.1:
        return True
    saving = _edge_price(samples, len(markov.pairs)) - _edge_price(samples, len(climb.model.weights))
    pairs = climb.survey.pairs
    misfit = samples.n_samples * float(np.square(climb.survey.correlation).sum())
    if misfit < saving:
        return False
    pairs = pairs[~locate(np.sort(pair_keys(markov.pairs)), pair_keys(pairs))[1]]
    z_squared = samples.n_samples * np.square(residual_correlations(samples.correlation, markov, pairs))
    # A regression's residuals are fitted more closely than whitened ones, so a sum below its mean earns nothing.
    return max(float(z_squared.sum()), len(pairs)) < misfit - saving


def _report(samples: Samples, climb: Climb) -> GraphEstimate:
    evidence = Evidence.weigh(samples, climb.survey, exact_errors=True)
    model, n_edges = climb.model, len(climb.model.weights)
    kept = np.flatnonzero(select(evidence.probability[:n_edges], samples.options.fdr))
    weights = model.curve.stretch * model.weights[kept]
    _, information = shape_information(model.curve, climb.survey.density, samples.spectral_weight(model))
    stretch_variance = np.linalg.pinv(information, hermitian=True)[1, 1]
    coefficients = model.curve.coefficients.copy()
    if (margin := model.curve.margin(*model.interval)) < 0:  # Move the pole just clear of the eigenvalues.
        coefficients[0] /= 1 - margin
    scale = np.exp(model.log_units - model.curve.level / 2)
    return GraphEstimate(
        n_nodes=model.support.n_nodes,
        pairs=model.support.pairs[kept],
        weight=weights,
        route="whitening",
        std_error=np.sqrt((model.curve.stretch * evidence.std_error[kept]) ** 2 + stretch_variance * weights**2),
        probability=evidence.probability[kept],
        filter=Filter(model.curve.family, tuple(map(float, coefficients)), model.operator),
        scale=scale,
        spectrum=_spectrum(samples.correlation, model, scale),
        goodness_of_fit=climb.goodness_of_fit,
        converged=climb.error < 1,
    )


def _spectrum(correlation: SampleCorrelation, model: Model, scale: Floats) -> Floats:
    values, vectors = ritz_pairs(model.matrix)
    along = (vectors / scale).astype(np.float32) @ correlation.factor
    return np.array([model.curve.stretch * values, np.square(along).sum(axis=1, dtype=float)])
