"""Models to start the search from."""

from dataclasses import replace

import numpy as np

from undergraph.arrays import Floats, Mask, Pairs, distinct, locate, pair_keys, pairs_from_keys
from undergraph.filters import Operator
from undergraph.search.square_root import square_roots
from undergraph.wide.markov import edge_correlations
from undergraph.wide.screen import strongest_pairs
from undergraph.wide.whitening.curve import Curve
from undergraph.wide.whitening.model import Model, Support
from undergraph.wide.whitening.pairs import backbone, node_sums, sorted_edges
from undergraph.wide.whitening.residuals import Samples

MAX_NON_MONOTONE_NODES = 20_000


def strong_edges(samples: Samples, pairs: Pairs, weights: Floats) -> tuple[Support, Floats]:
    """A graph's backbone and its required edges."""
    (pairs, weights), n_nodes = sorted_edges(pairs, weights), samples.correlation.n_nodes
    kept = backbone(n_nodes, pairs, weights) | locate(samples.required, pair_keys(pairs))[1]
    return Support(n_nodes, pairs[kept]), weights[kept]


def diffusion(support: Support, weights: Floats, operator: Operator) -> Model:
    """exp(t), with units that make each variance about 1."""
    model = Model(support, operator, weights, np.zeros(support.n_nodes), Curve("power", np.zeros(1)))
    model = replace(model, curve=replace(model.curve, level=model.axis.centre))
    return replace(model, log_scale=-model.log_variance() / 2)


def noisy_field(support: Support, partial_correlations: Floats) -> Model:
    """A Markov field on the Laplacian, seen through noise.

    There a partial correlation is a weight over the square roots of two degrees, so their sum at a
    node grows as the square root of its degree.
    """
    root = node_sums(support.n_nodes, support.pairs, np.abs(partial_correlations)) + 1e-3
    root /= root[support.linked].mean()
    weights = partial_correlations * root[support.pairs].prod(axis=1)
    model = Model(support, "laplacian", weights, np.log(root) / 2, Curve("noisy-power", np.array([-1.0, 0.02])))
    return replace(model, curve=replace(model.curve, stretch=-30 / model.axis.centre, level=-2.5))


def non_monotone(samples: Samples) -> list[Model]:
    """Graphs whose two-step pairs are the most correlated ones, each with a filter that turns."""
    correlation, n_nodes = samples.correlation, samples.correlation.n_nodes
    if n_nodes > MAX_NON_MONOTONE_NODES:
        return []
    pairs = strongest_pairs(
        correlation.factor, samples.options, k=16, floor=min(2.5 / samples.n_samples**0.5, 0.5)
    ).pairs
    pairs = pairs[~locate(samples.forbidden, pair_keys(pairs))[1]]
    pairs = pairs[_largest(edge_correlations(correlation, pairs, samples.options), 6 * n_nodes)]
    if len(pairs) < n_nodes:
        return []
    models = []
    for root in square_roots(correlation, pairs):
        kept = _largest(root, 2 * n_nodes) & ((root > 0) | (not samples.options.nonnegative))
        keys = distinct(np.concatenate([pair_keys(pairs[kept]), samples.required]))
        if kept.any():
            weights = np.zeros(len(keys))
            weights[locate(keys, pair_keys(pairs[kept]))[0]] = root[kept] * np.sqrt(n_nodes / 10 / (root @ root))
            support = Support(n_nodes, pairs_from_keys(keys))
            log_scale = -np.log1p(4 * node_sums(n_nodes, support.pairs, weights**2)) / 2
            models.append(
                Model(support, "adjacency", weights, log_scale, Curve("log-polynomial", np.array([3.0, 0, -1])))
            )
    return models


def _largest(values: Floats, count: int) -> Mask:
    sizes = np.abs(values)
    return sizes >= (np.partition(sizes, -count)[-count] if count < len(sizes) else 0)
