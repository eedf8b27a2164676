import numpy as np
import pytest

from tests.wide.planted import correlation_of, covered
from undergraph.problem import Options
from undergraph.simulate import filtered, graph, markov
from undergraph.wide import precision
from undergraph.wide.markov import fit_markov


@pytest.mark.parametrize("family", ["tree", "grid", "field", "chain", "stars", "colliders", "cliques"])
def test_intervals_cover(family):
    cases = [markov.wide(family, n_nodes=400, n_samples=600, rng=seed) for seed in range(3)]
    hits = np.concatenate([covered(fit_markov(correlation_of(case.samples), Options()), case) for case in cases])
    assert 0.92 <= hits.mean() <= 0.98


@pytest.mark.parametrize("n_nodes", [100, 484])
@pytest.mark.parametrize("kind", ["field", "stars", "heat", "laplacian-heat"])
def test_precision_is_positive_definite_and_agrees_with_the_weights(kind, n_nodes):
    simulate = markov.wide if kind in markov.FAMILIES else filtered
    estimate = fit_markov(correlation_of(simulate(kind, n_nodes=n_nodes, n_samples=150).samples), Options())
    matrix = estimate.precision.toarray()
    assert np.array_equal(matrix, matrix.T)
    assert np.linalg.eigvalsh(matrix)[0] > 0
    assert np.count_nonzero(matrix) == n_nodes + 2 * len(estimate.pairs)
    np.testing.assert_allclose(-(matrix * np.outer(estimate.scale, estimate.scale))[*estimate.pairs.T], estimate.weight)


def test_precision_approaches_the_truth():
    case = markov.wide("hubs", n_nodes=30, n_samples=100_000)
    covariance = np.linalg.inv(np.eye(30) - case.adjacency.toarray())
    expected = np.linalg.inv(covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal())))
    found = fit_markov(correlation_of(case.samples), Options()).precision.toarray()
    np.testing.assert_allclose(found, expected, rtol=0.03, atol=0.02)


@pytest.mark.parametrize("n_nodes", [50, 500])
@pytest.mark.parametrize("top", [0.5, 0.999, 1.001, 1.5])
def test_weights_shrink_only_when_they_must(n_nodes, top):
    weights = graph("hubs", n_nodes).toarray()
    weights *= top / np.linalg.eigvalsh(weights)[-1]
    edges = np.argwhere(np.triu(weights))
    multiplier = precision._shrinkage(n_nodes, edges, weights[*edges.T], Options())
    assert multiplier == 1 if top < 1 else 1 - 2 * (top - 1) < multiplier * top < 1
