"""Common factors are found where there are some, and nowhere else."""

import numpy as np
import pytest
from scipy.linalg import eigh

import undergraph as ug
from undergraph.factors.components import Moments
from undergraph.likelihood.factors import FactorPoint
from undergraph.likelihood.model import Form, Point
from undergraph.prepare.moments import unit_rows
from undergraph.simulate import compare, markov, mess


@pytest.mark.parametrize(
    ("family", "n_nodes", "count"),
    [("tree", 20, 1), ("chain", 32, 1), ("grid", 100, 3), ("field", 100, 1), ("stars", 100, 2), ("chain", 600, 3)],
)
def test_factors_are_found_and_cost_few_errors(family, n_nodes, count):
    clean = markov.wide(family, n_nodes=n_nodes, rng=1)
    table = mess.common_factors(clean.samples / clean.samples.std(axis=0), np.random.default_rng(2), count)
    recovery = ug.fit(table)
    assert recovery.diagnostics.n_factors == count
    assert compare(recovery, clean).errors <= 1.15 * compare(ug.fit(clean.samples), clean).errors + 3


@pytest.mark.parametrize("seed", range(4))
def test_a_market_with_equal_loadings_is_not_taken_for_a_steep_filter(seed):
    rng = np.random.default_rng(seed)
    returns = mess.autocorrelated(rng.standard_normal((20, 1500)), rng, 0.6).T + rng.standard_t(4, (1500, 1))
    recovery = ug.fit(returns)
    assert recovery.diagnostics.n_factors == 1
    assert compare(recovery, np.eye(20, k=1)).errors <= 1


def test_a_factor_on_top_of_a_diffusion():
    hidden = mess.spoil(ug.simulate.filtered("heat", n_nodes=64), "common-factors")
    recovery = ug.fit(hidden.samples)
    assert recovery.diagnostics.n_factors == 1
    assert compare(recovery, hidden).errors <= 3


@pytest.mark.parametrize("n_nodes", [24, 96])
@pytest.mark.parametrize("family", ["hubs", "field", "chain", "stars", "cliques"])
def test_slow_modes_of_a_markov_graph_are_no_factors(family, n_nodes):
    assert ug.fit(markov.wide(family, n_nodes=n_nodes).samples).diagnostics.n_factors == 0


@pytest.mark.parametrize(
    ("name", "method"),
    [("heat", "auto"), ("heat", "markov"), ("heat", "tree"), ("sar", "auto"), ("noisy-field", "auto")],
)
def test_slow_modes_of_a_filter_are_no_factors(name, method):
    assert ug.fit(ug.simulate.filtered(name, n_nodes=30).samples, method=method).diagnostics.n_factors == 0


def chain_rows(n_nodes, rng):
    return mess.autocorrelated(rng.standard_normal((n_nodes, 500)), rng, 0.6).T


@pytest.mark.parametrize("n_nodes", [8, 520])
def test_loadings_and_precision_are_in_the_datas_units(n_nodes):
    rng = np.random.default_rng(n_nodes)
    samples = chain_rows(n_nodes, rng)
    units, loadings = 10 ** rng.uniform(-2, 2, n_nodes), rng.uniform(1, 3, n_nodes)
    factor = unit_rows(rng.standard_normal((1, 500)))[0] * np.sqrt(500)
    recovery = ug.fit((samples + np.outer(factor, loadings)) * units, factors=1)
    np.testing.assert_allclose(recovery.factor_loadings[:, 0] / units, loadings, atol=0.35)
    assert np.median(recovery.precision.diagonal() * units**2) == pytest.approx(1.36 / 0.64, rel=0.2)
    assert "Removed 1 common factor" in recovery.diagnostics.steps[-1]


def test_the_count_can_be_forced_but_not_beyond_the_data():
    rng = np.random.default_rng(8)
    table = mess.common_factors(chain_rows(8, rng), rng)
    assert ug.fit(table, factors=0).factor_loadings is None
    assert ug.fit(table, factors=2).factor_loadings.shape == (8, 2)
    with pytest.raises(ug.InputError, match="At most 3"):
        ug.fit(table, factors=4)


@pytest.mark.parametrize("is_matrix", [True, False])
def test_removal_lowers_the_top_generalised_eigenvalues_to_one(is_matrix):
    rng = np.random.default_rng(0)
    factor = unit_rows(mess.common_factors(rng.standard_normal((200, 10)), rng, 2, 2.0).T)
    matrix, precision = factor @ factor.T, np.diag(rng.uniform(4, 8, 10))
    moments = Moments(matrix if is_matrix else factor.astype(np.float32), is_matrix)
    components = moments.components(precision, moments.start(2), 8)
    expected = eigh(matrix, np.linalg.inv(precision), eigvals_only=True)
    np.testing.assert_allclose(components.strength[:2], expected[:-3:-1], rtol=1e-4)

    rest, deviation = moments.without(components.first(2), 199, np.empty(factor.shape, np.float32))
    left = eigh(rest.matrix * np.outer(deviation, deviation), np.linalg.inv(precision), eigvals_only=True)
    np.testing.assert_allclose(left, np.sort([*expected[:-2], 1, 1]), rtol=1e-3)


@pytest.mark.parametrize("operator", ["adjacency", "laplacian"])
def test_the_joint_system_holds_the_derivatives_of_the_profiled_deviance(operator):
    rng = np.random.default_rng(0)
    pairs, weights = np.array([[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [0, 4]]), rng.uniform(0.1, 0.3, 6)
    model = (1e6, Form("power", operator), pairs, weights, np.array([-0.4]))
    truth = Point.at(np.eye(7), *model)
    root = truth.vectors * np.exp(truth.terms.value / 2 + truth.log_scale[:, None])
    loadings = rng.normal(0, 2, (7, 2))
    at = FactorPoint.of(Point.at(root @ root.T + loadings @ loadings.T, *model, truth.log_scale), 2)

    direction = rng.standard_normal(14) * 1e-4
    curvature = at.moved(direction).deviance + at.moved(-direction).deviance - 2 * at.deviance
    information, level = at.system()[0], np.repeat([0.0, 1, 0], [6, 7, 1])  # Every point has its best common scale.
    expected = direction @ information @ direction - (direction @ information @ level) ** 2 / (
        level @ information @ level
    )
    assert curvature == pytest.approx(2 * expected, rel=1e-2)
    away = at.moved(300 * direction)
    slope = away.moved(direction).deviance - away.moved(-direction).deviance
    assert slope == pytest.approx(-4 * away.system()[1] @ direction, rel=1e-2)


@pytest.mark.parametrize("seed", range(4))
def test_a_library_size_in_counts_is_a_factor_and_not_a_graph(seed):
    rng = np.random.default_rng(seed)
    recovery = ug.fit(rng.poisson(np.exp(rng.normal(-1, 1, 60) + rng.normal(0, 0.6, (300, 1)))))
    assert recovery.diagnostics.n_factors == 1
    assert len(recovery.edges) <= 2


def test_one_giant_hub_is_no_factor():
    rng = np.random.default_rng(0)
    hub = rng.standard_normal((1000, 1))
    recovery = ug.fit(np.hstack([hub, hub * rng.uniform(0.5, 1, 79) + rng.standard_normal((1000, 79))]))
    assert recovery.diagnostics.n_factors == 0
    assert recovery.adjacency[[0]].nnz == 79


@pytest.mark.parametrize(("n_nodes", "n_rows", "strength"), [(20, 1000, 1.0), (60, 250, 0.7), (30, 600, 0.3)])
def test_a_factor_on_independent_columns_leaves_no_graph(n_nodes, n_rows, strength):
    rng = np.random.default_rng(0)
    recovery = ug.fit(mess.common_factors(rng.standard_normal((n_rows, n_nodes)), rng, 1, strength))
    assert recovery.model.n_factors == 1
    assert len(recovery.edges) <= 1
