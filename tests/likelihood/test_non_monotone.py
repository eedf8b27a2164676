import numpy as np
import pytest
from numpy.testing import assert_allclose

import undergraph as ug
from undergraph.likelihood import annealed_root as annealing
from undergraph.likelihood.annealed_root import annealed_root
from undergraph.likelihood.model import MARKOV
from undergraph.likelihood.non_monotone import non_monotone_starts
from undergraph.likelihood.objective import CovarianceFit
from undergraph.likelihood.starts import inverted_weights
from undergraph.problem import Options
from undergraph.search import PairSpace


def two_steps(weights, direct):
    matrix = direct * weights + weights @ weights
    return matrix - np.diag(matrix.diagonal())


def planted(kind, seed):
    return ug.simulate.graph(kind, 30, rng=seed).toarray()


def markov_fit(correlation, n_samples):
    space = PairSpace.allowed_by(Options(), len(correlation))
    weights = inverted_weights(correlation, n_samples, space, -1.0)
    return CovarianceFit.starting_from(correlation, n_samples, space, MARKOV, weights, np.empty(0)).polished_again()


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_moves_match_the_energy(sign):
    weights, target, (i, j) = planted("random", 0), two_steps(planted("hubs", 1), 0.7), (3, 11)
    model = two_steps(weights, 0.4)

    def energy():
        return np.sum(np.triu(target - two_steps(weights, 0.4)) ** 2) / 2

    best, curvature = annealing._best_weight(weights, model, target, 0.4, i, j)
    annealing._set_weight(weights, model, 0.4, i, j, best)
    least = energy()
    annealing._set_weight(weights, model, 0.4, i, j, best + sign)
    assert_allclose(energy() - least, curvature / 2)

    expected = energy() + annealing._trade_cost(model, target, i, j, sign)
    annealing._trade(weights, i, j, sign)
    annealing._trade(model, i, j, sign)
    assert_allclose(energy(), expected)
    assert_allclose(model, two_steps(weights, 0.4), atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "direct", "faint"), [("tree", 0.7, False), ("random", 0.7, False), ("grid", 0.3, True)]
)
def test_one_chain_usually_comes_near_the_planted_root(kind, direct, faint):
    truths = [planted(kind, seed) for seed in range(100)]  # One chain in three fails on a random graph.
    roots = [annealed_root(two_steps(truth, direct), 1e-9, 60, faint=faint) for truth in truths]
    wrong = [
        np.sum((root != 0) != (truth != 0)) / np.sum(truth != 0) for root, truth in zip(roots, truths, strict=True)
    ]
    assert np.median(wrong) < 0.15


def test_relabelling_and_negating_nodes_does_the_same_to_the_root():
    rng = np.random.default_rng(0)
    matrix = np.corrcoef(ug.simulate.filtered("non-monotone", n_nodes=30, n_samples=500, rng=rng).samples.T)
    change = np.eye(30)[rng.permutation(30)] * rng.choice([-1, 1], 30)
    root = annealed_root(matrix, 0.05, 10)
    assert root.any()
    assert_allclose(annealed_root(change @ matrix @ change.T, 0.05, 10), change @ root @ change.T, atol=1e-6)


def test_no_start_where_no_root_explains_the_correlations():
    chain = 0.9 ** np.abs(np.subtract.outer(range(30), range(30)))
    assert non_monotone_starts(markov_fit(chain, 1000), 1000) == []
    assert non_monotone_starts(markov_fit(np.eye(30), 1000), 1000) == []


def test_trees_are_recovered():
    truths = [ug.simulate.filtered("non-monotone", "tree", n_nodes=30, n_samples=5000, rng=seed) for seed in range(5)]
    assert sum(ug.simulate.compare(ug.fit(truth.samples), truth).errors <= 2 for truth in truths) >= 4
