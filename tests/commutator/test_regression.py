"""The least-squares fit, its tests and the backward path, against the paper's formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.stats import chi2

import undergraph as ug
from tests.commutator import literal
from undergraph import commutator as cm


def noise_case(kind, planted):
    """An estimate, its Sigma written out, and whether W is directed."""
    _, matrix, samples = planted(6, 400)
    rng = np.random.default_rng(1)
    if kind in ("gaussian", "empirical"):
        estimate = cm.sample_estimate(samples, moments=kind)
        sigma = literal.gaussian_sigma(estimate.matrix) if kind == "gaussian" else literal.empirical_sigma(samples)
        return estimate, sigma, False
    errors, wobble = rng.uniform(0.01, 0.03, (6, 6)), 0.02 * rng.standard_normal((6, 6))
    if kind == "mirrored":
        errors = errors + errors.T
        columns = literal.basis(6, literal.pairs_of(np.ones((6, 6)))) * errors.reshape(-1, 1)
        estimate = cm.MatrixEstimate(matrix + wobble + wobble.T, cm.EntryNoise(errors, symmetric=True), 400)
        return estimate, 400 * columns @ columns.T, False
    if kind == "directed":
        estimate = cm.MatrixEstimate(matrix + 5 * wobble, cm.EntryNoise(errors, symmetric=False), 400)
        return estimate, 400 * np.diag(errors.ravel() ** 2), True
    rows, columns = errors @ errors.T, np.cov(samples.T)
    estimate = cm.MatrixEstimate(matrix + wobble, cm.KroneckerNoise(rows, columns), 400)
    return estimate, 400 * np.kron(rows, columns), False


KINDS = ["gaussian", "empirical", "mirrored", "directed", "regression"]


@pytest.mark.parametrize("kind", KINDS)
def test_standard_errors_match_theorem_7(kind, planted):
    estimate, sigma, directed = noise_case(kind, planted)
    support = cm.allowed_support(6, forbidden=[(0, 1), (2, 4)], self_loops=[3], directed=directed)
    v = np.random.default_rng(2).standard_normal((6, 6))
    weights, cost, std_error = literal.fit(
        estimate.matrix, sigma, 400, literal.pairs_of(support, directed), v, directed
    )

    fit = cm.least_squares(estimate.matrix, support, normalisation=v, directed=directed)
    tests = cm.tau_statistics(estimate, support, normalisation=v, directed=directed)
    assert_allclose(fit.weights, weights, atol=1e-8)
    assert_allclose(fit.cost, cost, rtol=1e-8)
    assert_allclose(tests.std_error, std_error, atol=1e-8)
    assert_allclose(tests.tau[support], weights[support] / std_error[support], rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_backward_path_matches_algorithm_1(kind, planted):
    estimate, sigma, directed = noise_case(kind, planted)
    support = cm.allowed_support(6, forbidden=[(0, 1)], self_loops=[3], directed=directed)
    removed, costs = literal.backward(estimate.matrix, sigma, 400, support, np.ones((6, 6)), directed)
    path = cm.backward_path(estimate, support, normalisation="sum", directed=directed)
    assert list(map(tuple, path.entries.pairs[path.removed].tolist())) == removed
    assert_allclose(path.cost[:-1], costs, rtol=1e-6)


def test_backward_path_survives_a_singular_start():
    """On a grid's exact covariance the first fits are not unique; later steps must not inherit their rounding."""
    matrix = expm(ug.simulate.graph("grid", 9).toarray())
    path = cm.backward_path(cm.covariance_estimate((matrix + matrix.T) / 2, 1000))
    for step in (26, 30, 34):
        assert_allclose(path.cost[step], cm.least_squares(matrix, path.support(step)).cost, rtol=1e-6)


@pytest.mark.parametrize("normalisation", ["sum", "aligned", "norm"])
def test_least_squares_finds_w_from_the_exact_matrix(normalisation, planted):
    weights, matrix, _ = planted(7, 1)
    found = cm.least_squares(matrix, normalisation=normalisation).weights
    assert_allclose(found / np.sum(found * weights), weights / np.sum(weights**2), atol=1e-8)
    size = {"sum": found.sum(), "aligned": np.sum(found * matrix), "norm": np.linalg.norm(found)}[normalisation]
    assert_allclose(size, 1)


def test_nested_test_matches_proposition_8(planted):
    weights, _, samples = planted(6, 2000)
    estimate, everything = cm.sample_estimate(samples), cm.allowed_support(6)
    sigma = literal.gaussian_sigma(estimate.matrix)
    statistic, eigenvalues = literal.nested(estimate.matrix, sigma, 2000, weights != 0, everything, estimate.matrix)
    test = cm.nested_test(estimate, weights, normalisation=estimate.matrix)
    assert len(test.weights) == np.sum(everything & (weights == 0)) // 2
    assert_allclose(test.statistic, statistic, rtol=1e-7)
    assert_allclose(test.weights, eigenvalues[-len(test.weights) :], rtol=1e-6)
    with pytest.raises(ug.InputError, match="must lie within"):
        cm.nested_test(estimate, everything, weights)


@pytest.mark.parametrize("moments", ["gaussian", "empirical"])
def test_tests_hold_their_level_and_have_power(moments, planted):
    """With empirical moments the rows are heavy-tailed."""
    weights, matrix, _ = planted(5, 1)
    rng, root = np.random.default_rng(3), np.linalg.cholesky(matrix).T
    absent, lacking = np.triu(weights == 0, 1), weights.copy()
    lacking[np.abs(weights) == np.abs(weights).max()] = 0
    taus, p_values = [], []
    for _ in range(300):
        samples = rng.standard_normal((4000, 5)) @ root
        if moments == "empirical":
            samples *= rng.choice([0.4, 1.4], (4000, 1))
        estimate = cm.sample_estimate(samples, moments=moments)
        taus.append(cm.tau_statistics(estimate).tau[absent])
        p_values.append(cm.nested_test(estimate, weights).p_value)
    assert 0.025 < np.mean(np.abs(taus) > 1.96) < 0.08
    assert 0.02 < np.mean(np.array(p_values) < 0.05) < 0.09
    assert cm.nested_test(estimate, lacking).p_value < 1e-4


@pytest.mark.parametrize("freedom", [1, 2, 7, 500])
def test_chi_square_tail_with_equal_weights(freedom):
    for p in (1 - 1e-9, 0.9, 0.5, 0.05, 1e-40):
        assert_allclose(cm.chi_square_tail(3 * chi2.isf(p, freedom), np.full(freedom, 3.0)), p, rtol=1e-6)


def test_chi_square_tail_with_unequal_weights():
    """Doubled weights make a sum of two exponential variables, whose tail is elementary."""
    for x in (0.1, 5.0, 200.0):
        assert_allclose(cm.chi_square_tail(x, [3, 3, 1, 1]), 1.5 * np.exp(-x / 6) - 0.5 * np.exp(-x / 2), rtol=1e-6)


def test_filter_on_spectrum(planted):
    weights, matrix, _ = planted(6, 1)
    eigenvalues, values = cm.filter_on_spectrum(weights, matrix)
    assert_allclose(eigenvalues, np.linalg.eigvalsh(weights), atol=1e-12)
    assert_allclose(values, np.exp(eigenvalues))
