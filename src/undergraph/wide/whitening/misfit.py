"""A quick test of a Markov fit.

Under another filter the precision matrix gains a multiple of W^2. Two nodes with a common neighbour
are then still correlated once each is regressed on its own neighbours, and all such pairs lean one way.
"""

import math

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr

from undergraph.arrays import Floats, Pairs, pair_keys, pairs_from_keys
from undergraph.covariance import SampleCorrelation
from undergraph.problem import GoodnessOfFit, GraphEstimate, Options
from undergraph.selection.structure import locate
from undergraph.wide.whitening.pairs import backbone, two_step_pairs

_MAX_PAIRS = 4000
_OVERLAP = 1.5
"""Pairs with nearby ends are not independent. This is their variance inflation on a near-singular chain."""
_HARMLESS_SLOPE = 0.03
"""Edges too weak to find, and the errors of the weights, can give a true Markov model a slope of this size."""


def markov_misfit(correlation: SampleCorrelation, markov: GraphEstimate, options: Options) -> GoodnessOfFit:
    """Test the Markov filter against its neighbours among the smooth filters.

    The ratio is the mean squared z-score of the pairs two steps apart that are not edges. Only a few
    thousand of them are looked at, however many nodes there are.
    """
    order = np.argsort(pair_keys(markov.pairs))
    edges, weights = markov.pairs[order], markov.weight[order]
    keys, square = two_step_pairs(markov.n_nodes, edges, weights)
    free = ~locate(pair_keys(edges), keys)[1] & ~locate(np.sort(pair_keys(options.forbidden)), keys)[1]
    pairs, square = pairs_from_keys(keys[free]), square[free]
    if len(pairs) > _MAX_PAIRS:
        sampled = np.zeros(markov.n_nodes, bool)
        sampled[np.argsort(_scale(markov))[:: 2 * len(pairs) // _MAX_PAIRS]] = True
        kept = sampled[pairs[:, 0]] | sampled[pairs[:, 1]]
        pairs, square = pairs[kept], square[kept]

    p_value, ratio = _absorbed(markov.n_nodes, edges, weights), 1.0
    if square.any():
        z = residual_correlations(correlation, markov, pairs) * math.sqrt(correlation.n_samples)
        p_value, ratio = min(p_value, _leaning(z, square, correlation.n_samples)), float(np.mean(z * z))
    return GoodnessOfFit(ratio, min(1.0, 2 * p_value))


def _scale(markov: GraphEstimate) -> Floats:
    return np.ones(markov.n_nodes) if markov.scale is None else markov.scale


def residual_correlations(correlation: SampleCorrelation, markov: GraphEstimate, pairs: Pairs) -> Floats:
    """For each pair, the correlation of what its two nodes' neighbours leave unexplained."""
    nodes = np.arange(markov.n_nodes)
    rows, columns = np.concatenate([markov.pairs, markov.pairs[:, ::-1], np.column_stack([nodes, nodes])]).T
    entries = np.concatenate([-markov.weight, -markov.weight, np.ones(len(nodes))]) / _scale(markov)[columns]
    regressions = sp.csr_array((entries.astype(np.float32), (rows, columns)), shape=(len(nodes), len(nodes)))
    found = np.empty(len(pairs))
    size = 1 + 2**19 // correlation.factor.shape[1]
    for start in range(0, len(pairs), size):
        needed, position = np.unique(pairs[start : start + size].T, return_inverse=True)
        residuals = regressions[needed] @ correlation.factor
        first, second = position.reshape(2, -1)
        lengths = np.sqrt(np.einsum("ij,ij->i", residuals, residuals)) + 1e-15
        products = np.einsum("ij,ij->i", residuals[first], residuals[second])
        found[start : start + size] = products / (lengths[first] * lengths[second])
    return found


def _leaning(z: Floats, square: Floats, n_samples: float) -> float:
    """The p-value of the slope of the residual correlations on W^2."""
    total = float(square @ square)
    slope = float(square @ z) / total
    scatter = float(square**2 @ (z - slope * square) ** 2) / total
    harmless = (_HARMLESS_SLOPE + 10 / n_samples) * math.sqrt(n_samples)
    return 2 * float(ndtr((harmless - abs(slope)) * math.sqrt(total / (_OVERLAP * max(scatter, 1.0)))))


def _absorbed(n_nodes: int, edges: Pairs, weights: Floats) -> float:
    """The p-value of a sign test: whether most pairs two strong edges apart are joined by a weak edge that offsets them.

    A spatial autoregression is exactly Markov on such a graph, so with enough samples it leaves no residual.
    """
    strong = backbone(n_nodes, edges, weights)
    if strong.all():
        return 1.0
    keys, square = two_step_pairs(n_nodes, edges[strong], weights[strong])
    position, is_edge = locate(pair_keys(edges), keys)
    votes = np.where(is_edge & (weights[position] * square < 0), 1.0, -1.0) * np.abs(square)
    votes = votes[~(is_edge & strong[position])]
    return float(ndtr(-votes.sum() / math.sqrt(votes @ votes))) if votes.any() else 1.0
