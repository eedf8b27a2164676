"""D f(W) D at any size: choose among the searches, and report the best."""

import numpy as np

from undergraph.arrays import Floats, Ints, Pairs, pair_keys, pairs_from_keys
from undergraph.covariance import SampleCorrelation
from undergraph.filters import Filter
from undergraph.parallel import blas_threads
from undergraph.problem import GraphEstimate, Options
from undergraph.selection import select, vague_log_odds
from undergraph.selection.structure import distinct, learn_structure, locate
from undergraph.wide.whitening import starts
from undergraph.wide.whitening.climb import MAX_ROUNDS, Climb
from undergraph.wide.whitening.curve import shape_information
from undergraph.wide.whitening.evidence import Evidence
from undergraph.wide.whitening.misfit import residual_correlations
from undergraph.wide.whitening.model import Model, Samples
from undergraph.wide.whitening.pairs import closes_triangle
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
    support, weights = starts.strong_edges(samples, markov.pairs, markov.weight)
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
    best = _pruned(samples, _cheapest(samples, trials))
    model = best.model
    clustered = closes_triangle(support.n_nodes, model.support.pairs, model.weights).mean() > 0.5
    if model.curve.family == "log-polynomial" or not best.goodness_of_fit.fits or clustered:
        others = [Climb(samples, start, pool).run(1) for start in starts.non_monotone(samples)]
        if others:
            return _cheapest(samples, [best, _pruned(samples, _cheapest(samples, others).run(_TRIAL_ROUNDS))])
    return best


def _pruned(samples: Samples, climb: Climb) -> Climb:
    """Weak edges along W^2 or W^3 and a bent filter can prop each other up. So try dropping them all at once."""
    model = climb.model
    support, weights = starts.strong_edges(samples, model.support.pairs, model.weights)
    if model.curve.complexity == 0 or len(weights) > 0.95 * len(model.weights):
        return climb
    return _cheapest(samples, [climb, Climb(samples, model.on(support.pairs, weights), climb.pool).run(_TRIAL_ROUNDS)])


def _edge_price(samples: Samples, edges: Pairs, *, by_shape: bool = False) -> float:
    """Twice the log prior odds against the edges. `by_shape` lets hubs and cliques have theirs for less."""
    log_odds = vague_log_odds(np.arange(len(edges)), samples.n_allowed_pairs, samples.n_samples)
    if by_shape:
        offset = learn_structure(samples.correlation.n_nodes, edges).offset(edges)
        log_odds = np.minimum(log_odds.mean() + offset, vague_log_odds(0, 1, samples.n_samples))
    return -2 * float(log_odds.sum())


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
        return _misfit_on(samples, climb, keys) + _edge_price(samples, model.support.pairs) + extras

    return min(climbs, key=cost)


def _markov_is_better(samples: Samples, climb: Climb, markov: GraphEstimate) -> bool:
    """Whether the filter came out as Markov's, fails to fit without being much sparser, or costs more in all."""
    curve = climb.model.curve
    if curve.family == "power" and abs(curve.coefficients[0] + 1) < 0.1:
        return True
    if not climb.goodness_of_fit.fits and climb.goodness_of_fit.ratio > 1.2 and len(climb.model.weights) > 0.6 * len(markov.pairs):
        return True
    saving = _edge_price(samples, markov.pairs, by_shape=True) - _edge_price(samples, climb.model.support.pairs, by_shape=True)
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
