import numpy as np
import pytest
from numpy.testing import assert_allclose

import undergraph as ug
from tests.commutator import literal
from undergraph import commutator as cm


@pytest.mark.parametrize(("n_nodes", "seed"), [(3, 0), (4, 1), (4, 2), (5, 3), (5, 4), (5, 5), (6, 6)])
def test_l0_matches_brute_force(n_nodes, seed, planted):
    covariance = np.cov(planted(n_nodes, 300, seed)[2].T)
    support = cm.allowed_support(n_nodes, self_loops=[0] if seed == 4 else [])
    misfits = literal.all_misfits(covariance, support)
    required = np.zeros_like(support)
    required[0, 2] = True
    for penalty in (1e-4, 0.003, 0.02, 0.05, 0.5):
        criteria = {pairs: misfit + penalty * len(pairs) for pairs, misfit in misfits.items()}
        found = cm.l0_support(covariance, penalty, support)
        assert tuple(literal.pairs_of(found.support)) == min(criteria, key=criteria.get)
        assert_allclose(found.criterion, min(criteria.values()), atol=1e-7)
        forced = cm.l0_support(covariance, penalty, support, required=required)
        assert tuple(literal.pairs_of(forced.support)) == min((p for p in criteria if (0, 2) in p), key=criteria.get)


@pytest.mark.parametrize("seed", range(3))
def test_separation_matches_its_definition(seed, planted):
    weights, matrix, _ = planted(5, 1, seed)
    true = tuple(literal.pairs_of(weights != 0))
    misfits = literal.all_misfits(matrix, cm.allowed_support(5))
    expected = min(misfit for pairs, misfit in misfits.items() if pairs != true and len(pairs) <= len(true))
    assert_allclose(cm.separation(weights, matrix), expected, rtol=1e-8)


def test_theorem_5_holds_for_any_error_within_its_radius(planted):
    weights, matrix, _ = planted(5, 1)
    c0, n_edges = cm.separation(weights, matrix), np.count_nonzero(weights) // 2
    penalty, tail = cm.best_penalty(c0, n_edges), cm.gaussian_tail(matrix, 10**7)
    bound = cm.error_bound(c0, n_edges, penalty, tail)
    assert_allclose(bound, 2 * tail(penalty / 2))
    assert bound < cm.error_bound(c0, n_edges, 4 * penalty, tail) == 1
    for error in np.random.default_rng(0).standard_normal((20, 5, 5)):
        noisy = matrix + (error + error.T) * (0.49 * penalty / np.linalg.norm(error + error.T))
        assert np.array_equal(cm.l0_support(noisy, penalty).support, weights != 0)


def test_gaussian_tail_uses_the_true_mean_square(planted):
    _, matrix, samples = planted(4, 50 * 2000)
    errors = [np.sum((rows.T @ rows / 50 - matrix) ** 2) for rows in samples.reshape(2000, 50, 4)]
    assert_allclose(cm.gaussian_tail(matrix, 50)(10.0) * 100, np.mean(errors), rtol=0.06)


def test_default_penalty_meets_corollary_6(planted):
    matrix = planted(5, 1)[1]
    penalties = np.array([cm.default_penalty(cm.covariance_estimate(matrix, 10**k)) for k in (2, 4, 8)])
    assert_allclose(penalties * [10, 100, 10_000] / [2, 4, 8], penalties[0] * 5)


def test_l0_refuses_nine_nodes_unless_pairs_are_forbidden(planted):
    weights, _, samples = planted(9, 50_000, density=0.4)
    with pytest.raises(ug.InputError, match="8 nodes"):
        ug.fit(samples, method="l0")
    forbidden = np.argwhere(np.triu(weights == 0, 1))[:12].tolist()
    assert ug.simulate.compare(ug.fit(samples, method="l0", forbidden=forbidden), weights).errors == 0
