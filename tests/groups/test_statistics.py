import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import ndtri
from scipy.stats import rankdata

from undergraph.groups.changes import find_changes
from undergraph.groups.differences import compare
from undergraph.groups.homogeneity import groups_p_value
from undergraph.groups.influence import partial_correlations, standardised
from undergraph.groups.pool import Candidates, pooled

RING = np.unique(np.sort([[node, (node + 1) % 8] for node in range(8)], axis=1), axis=0)
CANDIDATES = Candidates(RING, RING, 28)


def ring(shocks, first=0.35):
    precision = np.eye(8)
    precision[*RING.T] = precision[*RING.T[::-1]] = -np.r_[first, [0.35] * 7]
    return standardised(np.linalg.cholesky(np.linalg.inv(precision)) @ shocks)


def literal_weights(variables, pairs, sample_weights):
    covariance = np.cov(variables, aweights=sample_weights, ddof=0)
    slope, spread = np.zeros_like(covariance), np.zeros(len(covariance))
    for node in range(len(covariance)):
        near = pairs[:, ::-1][pairs == node]
        slope[node, near] = np.linalg.solve(covariance[np.ix_(near, near)], covariance[near, node])
        spread[node] = np.sqrt(covariance[node, node] - slope[node] @ covariance[node])
    scaled = slope * spread / spread[:, None]
    return (scaled + scaled.T)[*pairs.T] / 2


def test_influence_is_the_derivative_in_a_samples_weight():
    rng = np.random.default_rng(0)
    variables = standardised(rng.normal(size=(8, 8)) @ rng.exponential(size=(8, 60)))
    pairs = np.vstack([RING, [[0, 4], [0, 5]]])
    weight, influence = partial_correlations(variables, pairs)
    assert_allclose(weight, literal_weights(variables, pairs, np.ones(60)))
    nudged = literal_weights(variables, pairs, 1 + 1e-6 * (np.arange(60) == 7))
    assert_allclose(influence[:, 7], (nudged - literal_weights(variables, pairs, np.ones(60))) * 60 / 1e-6, atol=1e-4)


def test_a_complete_graph_gives_the_textbook_partial_correlations():
    variables, pairs = ring(np.random.default_rng(0).normal(size=(8, 50))), np.column_stack(np.triu_indices(8, 1))
    precision = np.linalg.inv(np.cov(variables))
    expected = -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    assert_allclose(partial_correlations(variables, pairs)[0], expected[*pairs.T])


SHOCKS = {
    "gaussian": lambda rng, n: rng.normal(size=(8, n)),
    "heavy": lambda rng, n: rng.normal(size=(8, n)) / np.sqrt(rng.chisquare(6, n)),
    "memory": lambda rng, n: lfilter([1], [1, -0.7], rng.normal(size=(8, n))),
}


@pytest.mark.parametrize("kind", SHOCKS)
def test_the_null_holds_for_unequal_groups(kind):
    rng, scores, rejections = np.random.default_rng(0), [], 0
    for _ in range(60):
        groups = [ring(SHOCKS[kind](rng, n)) for n in (300, 1200)]
        pool = pooled(groups, CANDIDATES, in_time=kind == "memory")
        rejections += groups_p_value(groups, pool) < 0.05
        (found,) = compare(groups, [(0, 1)], pool)
        scores.append((found.weights[1] - found.weights[0]) / found.std_error)
    assert rejections <= 6
    assert 0.8 < np.std(scores) < 1.12


def test_the_null_holds_for_ranks_of_tight_columns():
    def ranker(variables):
        return standardised(ndtri(rankdata(variables, axis=1) / (variables.shape[1] + 1)))

    near_sum, pairs = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 0.05]]), np.array([[0, 1], [0, 2], [1, 2]])
    rng, scores = np.random.default_rng(0), {ranker: [], None: []}
    for _ in range(40):
        groups = [ranker(near_sum @ rng.normal(size=(3, n))) for n in (60, 600)]
        for allowed_for, found in scores.items():
            (pair,) = compare(groups, [(0, 1)], pooled(groups, Candidates(pairs, pairs, 3), ranker=allowed_for))
            found.append((pair.weights[1] - pair.weights[0]) / pair.std_error)
    assert np.mean(np.square(scores[ranker])) < 1 < np.mean(np.square(scores[None])) / 4


def test_two_changes_are_found_in_order():
    rng = np.random.default_rng(0)
    periods = [ring(rng.normal(size=(8, n)), first) for n, first in ((900, 0.35), (700, -0.35), (1000, 0.35))]
    p_value, changes = find_changes(pooled(periods, CANDIDATES, in_time=True))
    assert p_value < 0.001
    assert_allclose([change.sample for change in changes], [900, 1600], atol=30)
