"""The parts of the autoregression, against literal versions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from undergraph.lags import Series
from undergraph.lags.equation import Equation
from undergraph.lags.shocks import Shocks
from undergraph.selection.null import echo_variance, null_variance


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_an_equation_is_least_squares_after_any_moves(rng):
    vectors = rng.standard_normal((7, 7)) @ rng.standard_normal((7, 200))
    equation, inside = Equation(vectors, 200, np.array([1, 1, 0, 0, 1, 0], bool)), [0, 2, 4]
    equation.move_to(np.isin(np.arange(6), inside))
    weight, std_error = equation.conditional()
    variance = np.linalg.lstsq(vectors[inside].T, vectors[-1])[1][0] / (200 - 3)
    for regressor in range(6):
        design = vectors[[regressor, *(other for other in inside if other != regressor)]]
        assert weight[regressor] == pytest.approx(np.linalg.lstsq(design.T, vectors[-1])[0][0], rel=1e-3)
        assert std_error[regressor] ** 2 == pytest.approx(variance * np.linalg.inv(design @ design.T)[0, 0], rel=1e-3)


@pytest.mark.parametrize("n_rows", [40, 400])
def test_the_stack_has_the_products_of_the_rows_less_means_and_covariates(rng, n_rows):
    values, covariates = rng.standard_normal((6, n_rows)), rng.standard_normal((1, n_rows))
    recordings = np.arange(n_rows) * 2 // n_rows
    series = Series(values, np.arange(n_rows) % (n_rows // 2), recordings, covariates)
    steps = series.steps(2)
    stack = np.vstack([values[:, steps - lag] for lag in range(3)])
    nuisance = np.vstack([*(covariates[:, steps - lag] for lag in range(3)), np.eye(2)[:, recordings[steps]]])
    stack -= np.linalg.lstsq(nuisance.T, stack.T)[0].T @ nuisance
    lagged = series.lagged(2)
    factor = np.vstack(lagged.factor)
    assert_allclose(factor @ factor.T, stack @ stack.T / len(steps), atol=1e-9)
    assert lagged.n_samples == len(steps) - 5


def test_the_control_is_the_best_forecast_from_the_other_shocks(rng):
    loadings, noise = rng.uniform(0.5, 2, 8), rng.uniform(0.5, 2, 8)
    shocks = np.outer(loadings, rng.standard_normal(5000)) + noise[:, None] * rng.standard_normal((8, 5000))
    found = Shocks(shocks, noise, 5000)
    best = np.linalg.lstsq(shocks[1:].T, shocks[0])[0] @ shocks[1:]
    assert found.n_common == 1
    assert np.corrcoef(found.control(0), best)[0, 1] > 0.995
    assert not Shocks(rng.standard_normal((8, 5000)), np.ones(8), 5000).loadings.size


def test_the_null_widens_only_with_evidence(rng):
    assert null_variance(rng.standard_normal(500)) == 1
    assert null_variance(3 * rng.standard_normal(20_000)) == pytest.approx(9, rel=0.1)
    assert null_variance(np.array([30.0, 40.0])) == 1
    assert echo_variance(np.full(5, 4.0)) == echo_variance(np.empty(0)) == 1
    assert echo_variance(np.full(5, 50.0)) == pytest.approx(25)
