"""D f(W) D at any size: try several starts, and follow the best."""

from dataclasses import replace

import numpy as np

from undergraph.arrays import Ints, distinct, locate, pair_keys, pairs_from_keys, symmetric_matrix
from undergraph.covariance import SampleCorrelation
from undergraph.parallel import blas_threads
from undergraph.problem import GraphEstimate, Options
from undergraph.selection import vague_log_odds
from undergraph.wide.whitening import starts
from undergraph.wide.whitening.climb import Climb
from undergraph.wide.whitening.misfit import residual_correlations
from undergraph.wide.whitening.pairs import closes_triangle
from undergraph.wide.whitening.report import report
from undergraph.wide.whitening.residuals import Samples
from undergraph.wide.whitening.spectrum import ritz_pairs

_TRIAL_ROUNDS = 3
_BEYOND_REPAIR = 6.0
"""The lack of fit after the trial rounds from which further rounds, or the exact likelihood, do not recover."""


def fit_whitened(
    correlation: SampleCorrelation,
    options: Options,
    markov: GraphEstimate,
    max_edges: float = np.inf,
    start: GraphEstimate | None = None,
) -> GraphEstimate | None:
    """Fit the graph, the filter and the units together, from `start` or else the Markov fit; None if the trials fail.

    Time and memory are in proportion to the size of the factor, but for a few screens of all pairs.
    """
    start = start or markov
    if len(start.pairs) < 2:
        return None
    with blas_threads(1):
        samples = Samples(correlation, options)
        best = _best_trial(samples, start)
        failed = best.goodness_of_fit.ratio > _BEYOND_REPAIR or len(best.model.weights) > max_edges
        found = None if failed else report(best.run().polish())
        samples.report_progress(finished=True)
        return found and replace(
            found, deviance_change=_deviance_change(samples, best, markov) - _smooth_gain(samples, best, markov)
        )


def _best_trial(samples: Samples, graph: GraphEstimate) -> Climb:
    """Try the operator that fits a graph's backbone better, and other starts only if doubt remains."""
    support, weights = starts.strong_edges(samples, graph.pairs, graph.weight)
    pool = np.sort(pair_keys(graph.pairs))
    adjacency = Climb(samples, starts.diffusion(support, weights, "adjacency"), pool)
    sharp = adjacency.model.curve.complexity > 0
    fitted = adjacency.model.curve.stretch * adjacency.model.weights
    start = starts.noisy_field(support, weights) if sharp else starts.diffusion(support, fitted, "laplacian")
    laplacian = Climb(samples, start, pool)

    is_laplacian = adjacency.excess > laplacian.excess + samples.coefficient_price
    first, second = (laplacian, adjacency) if is_laplacian else (adjacency, laplacian)
    rounds = {adjacency: _TRIAL_ROUNDS, laplacian: _TRIAL_ROUNDS + 2 * sharp}  # A pole takes longer to settle.
    trials = [first.run(rounds[first])]
    if first.model.curve.complexity > 0 or not first.goodness_of_fit.fits:
        trials.append(second.run(rounds[second]))
    if sharp and not any(map(_is_plain, trials)):  # Hubs can make a Laplacian's diffusion look sharp.
        trials.append(Climb(samples, starts.diffusion(support, weights, "laplacian"), pool).run(rounds[laplacian]))
    plain = [trial for trial in trials if _is_plain(trial)]
    return _or_non_monotone(samples, _cheapest(samples, plain or trials), pool)


def _is_plain(climb: Climb) -> bool:
    """Whether the data are roughly fitted without a polynomial."""
    return climb.model.curve.family != "log-polynomial" and not climb.goodness_of_fit.is_contradicted


def _or_non_monotone(samples: Samples, best: Climb, pool: Ints) -> Climb:
    """A graph of two-step pairs, which a non-monotone filter invites, is full of triangles or fits badly."""
    support = best.model.support
    if _is_plain(best) and closes_triangle(support.n_nodes, support.pairs, best.model.weights).mean() < 0.5:
        return best
    others = [Climb(samples, start, pool).run(1) for start in starts.non_monotone(samples)]
    to_beat, *costs = _costs(samples, [best, *others])
    if not min(costs, default=np.inf) < 2 * to_beat:
        return best
    return _cheapest(samples, [best, others[np.argmin(costs)].run(_TRIAL_ROUNDS)])


def _edge_price(samples: Samples, n_edges: int) -> float:
    """Twice the log prior odds against so many edges."""
    return -2 * float(vague_log_odds(np.arange(n_edges), samples.n_allowed_pairs, samples.n_samples).sum())


def _misfit_on(samples: Samples, climb: Climb, keys: Ints) -> float:
    """The squared z-scores of the whitened samples on some pairs: the part of the deviance that those pairs hold."""
    others = pairs_from_keys(keys[~locate(climb.model.support.keys, keys)[1]])
    residuals = samples.residuals(climb.model, climb.survey.density, others)
    return samples.n_samples * float(
        np.square(residuals.correlation).sum() + np.square(residuals.at_nodes[:, 0]).sum() / 2
    )


def _costs(samples: Samples, climbs: list[Climb]) -> list[float]:
    """Penalised deviances, over all the pairs that any of the searches looks at."""
    keys = distinct(np.concatenate([pair_keys(climb.survey.pairs) for climb in climbs]))

    def cost(climb: Climb) -> float:
        model = climb.model
        extras = samples.coefficient_price * (model.curve.complexity + (model.operator == "laplacian"))
        return _misfit_on(samples, climb, keys) + _edge_price(samples, len(model.weights)) + extras

    return [cost(climb) for climb in climbs]


def _cheapest(samples: Samples, climbs: list[Climb]) -> Climb:
    return climbs[np.argmin(_costs(samples, climbs)) if len(climbs) > 1 else 0]


def _deviance_change(samples: Samples, climb: Climb, markov: GraphEstimate) -> float:
    """The squared z-scores that the filter leaves on the pairs that it looks at, less those that Markov leaves.

    Neither leaves anything on its own edges.
    """
    pairs, left = climb.survey.pairs, climb.survey.correlation[~climb.survey.is_edge]
    pairs = pairs[~locate(np.sort(pair_keys(markov.pairs)), pair_keys(pairs))[1]]
    of_markov = samples.n_samples * float(np.square(residual_correlations(samples.correlation, markov, pairs)).sum())
    # A regression's residuals are fitted more closely than whitened ones, so a sum below its mean earns nothing.
    return samples.n_samples * float(left @ left) - max(of_markov, len(pairs))


def _smooth_gain(samples: Samples, climb: Climb, markov: GraphEstimate) -> float:
    """The deviance that the Markov fit leaves along the smoothest eigenvector, less what the filter leaves there.

    Nearby pairs do not show it, and a common factor would otherwise get the credit. A variance s times the
    model's costs n (s - 1 - log s).
    """
    model, factor = climb.model, samples.correlation.factor
    values, vectors = ritz_pairs(model.matrix)
    units, scale = np.exp(model.log_units), markov.scale if markov.scale is not None else 1.0
    loadings = vectors[-1] * units / scale
    image = loadings - symmetric_matrix(markov.n_nodes, markov.pairs, markov.weight) @ loadings
    directions = np.array([image / scale, vectors[-1] / units])
    sizes = np.abs(directions).max(axis=1, keepdims=True) + 1e-300  # Nearly singular data would overflow float32.
    along = sizes * ((directions / sizes).astype(np.float32) @ factor)
    expected = [abs(loadings @ image), np.exp(model.curve.terms(values[-1:]).value[0])]
    ratios = np.maximum(np.square(along).sum(axis=1) / expected, 1)
    return samples.n_samples * float((ratios - 1 - np.log(ratios)) @ [1, -1])
