"""Each fast formula against a dense eigendecomposition."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from undergraph.arrays import pair_keys, symmetric_matrix
from undergraph.covariance import SampleCorrelation
from undergraph.filters import Filter, operator_matrix
from undergraph.problem import Options
from undergraph.simulate.graphs import random_pairs
from undergraph.wide.whitening.curve import Curve, rivals
from undergraph.wide.whitening.equations import Instruments
from undergraph.wide.whitening.model import Model, Support
from undergraph.wide.whitening.pairs import backbone, walks_from
from undergraph.wide.whitening.passes import PRODUCT_DEGREES
from undergraph.wide.whitening.powers import power_entries
from undergraph.wide.whitening.residuals import Samples
from undergraph.wide.whitening.solve import solve
from undergraph.wide.whitening.spectrum import Axis, Density

N = 40
ALL_PAIRS = np.column_stack(np.triu_indices(N, 1))
CURVES = {
    "power": Curve("power", np.array([-0.5]), 1.2, 0.1),
    "noisy-power": Curve("noisy-power", np.array([-0.3, 0.2]), 0.9),
    "log-polynomial": Curve("log-polynomial", np.array([0.2, -0.05]), 0.8),
}


def some_model(operator="adjacency", family="power"):
    rng = np.random.default_rng(0)
    pairs = np.unique(
        np.vstack([random_pairs(N, rng, N), np.column_stack([np.arange(N - 1), np.arange(1, N)])]), axis=0
    )
    weights = rng.uniform(0.15, 0.3, len(pairs)) * rng.choice([-1, 1, 1], len(pairs))
    return Model(Support(N, pairs), operator, weights, rng.normal(0, 0.2, N), CURVES[family])


def dense_power(model, exponent):
    values, vectors = np.linalg.eigh(model.matrix.toarray())
    f = Filter(model.curve.family, tuple(model.curve.coefficients))(model.curve.stretch * values)
    return (vectors * (f * np.exp(-model.curve.level)) ** exponent) @ vectors.T


def exact_samples(model):
    """Samples whose covariance is just the model's."""
    factor = np.exp(model.log_scale)[:, None] * dense_power(model, 0.5)
    return Samples(SampleCorrelation(1e6, factor=factor), Options())


@pytest.mark.parametrize("operator", ["adjacency", "laplacian"])
def test_the_operator_and_its_interval(operator):
    model = some_model(operator)
    dense = operator_matrix(symmetric_matrix(N, model.support.pairs, model.weights), operator).toarray()
    assert_allclose(model.matrix.toarray(), dense)
    (low, high), values = model.interval, np.linalg.eigvalsh(dense)
    assert 1.05 * values[0] < low <= values[0]
    assert values[-1] <= high


def test_power_entries():
    matrix = some_model("laplacian").matrix
    pairs = np.random.default_rng(1).integers(N, size=(200, 2))
    expected = [np.linalg.matrix_power(matrix.toarray(), k)[tuple(pairs.T)] for k in range(5)]
    assert_allclose(power_entries(matrix, pairs), np.transpose(expected), atol=1e-12)


@pytest.mark.parametrize("family", CURVES)
@pytest.mark.parametrize("operator", ["adjacency", "laplacian"])
def test_residuals(operator, family):
    model = some_model(operator, family)
    factor = np.random.default_rng(2).normal(size=(N, 300)) / 60  # Variances below 1 are not softened.
    residuals = Samples(SampleCorrelation(1e8, factor=factor), Options()).residuals(model, others=ALL_PAIRS)
    white = dense_power(model, -0.5) @ (factor * np.exp(-model.log_scale)[:, None])
    assert (white**2).sum(axis=1).max() < 1
    powers = [np.linalg.matrix_power(residuals.standardised.toarray(), k) for k in range(3)]
    for column, (left, right) in enumerate(PRODUCT_DEGREES):
        expected = powers[left] @ (white @ white.T - np.eye(N)) @ powers[right]
        assert_allclose(residuals.at_pairs[:, column], (expected + expected.T)[tuple(residuals.pairs.T)] / 2, atol=1e-3)
        assert_allclose(residuals.at_nodes[:, column], expected.diagonal(), atol=1e-3)


def test_the_tilt_is_the_error_of_the_curve():
    truth = some_model(family="log-polynomial")
    guess = replace(truth, curve=Curve("power", np.zeros(1), 0.2, 0.5))
    residuals = exact_samples(truth).residuals(guess)
    density = residuals.density
    assert_allclose(residuals.tilt, truth.curve.coordinates(density) - guess.curve.coordinates(density), atol=0.01)
    values = np.linalg.eigvalsh(truth.matrix.toarray())
    assert_allclose(density.mass @ np.exp(density.points), np.exp(values).mean(), rtol=1e-3)


def test_information_is_close_to_the_likelihoods():
    model = some_model()
    residuals = exact_samples(model).residuals(model)
    n_edges, root = len(model.weights), dense_power(model, -0.5)

    def covariance(change):
        scale = np.exp(change[n_edges:])
        return dense_power(replace(model, weights=model.weights + change[:n_edges]), 1) * scale * scale[:, None]

    moves = (
        np.array([(root @ (covariance(h) - covariance(-h)) @ root).ravel() for h in 1e-5 * np.eye(n_edges + N)]) / 2e-5
    )
    exact = 1 / np.linalg.inv(moves @ moves.T / 2).diagonal()[:n_edges]
    assert_allclose(Instruments.suited_to(residuals).profiled(residuals, np.arange(n_edges)), exact, rtol=0.08)


@pytest.mark.parametrize("operator", ["adjacency", "laplacian"])
def test_the_equations_are_solved_by_the_truth(operator):
    truth = some_model(operator)
    samples = exact_samples(truth)
    model = replace(truth, weights=0.2 * np.sign(truth.weights), curve=Curve("power", np.zeros(1)))
    for _ in range(4):
        model = solve(samples, model, 1e-3, 15)[0].model
    assert_allclose(model.curve.stretch * model.weights, truth.curve.stretch * truth.weights, rtol=0.02)
    assert model.curve.coefficients[0] == pytest.approx(-0.5, abs=0.02)


@pytest.mark.parametrize("family", CURVES)
def test_each_family_finds_its_own_curve(family):
    points = np.linspace(-1, 1, 7)
    density, truth = Density(points, np.exp(-2 * points**2), Axis(0.0, 0.5)), CURVES[family]
    found = rivals(Curve("power", np.zeros(1)), density, truth.coordinates(density), 1e10)
    best = min(found, key=lambda rival: rival.deviance + 100 * rival.curve.complexity).curve
    assert best.family == family
    assert_allclose(best.coefficients, truth.coefficients, atol=0.01)


def test_walks_give_the_powers_at_pairs_first_reached():
    model = some_model()
    dense, reached = model.matrix.toarray(), model.matrix.toarray() != 0
    for length, (keys, entries) in enumerate(walks_from(np.arange(N), N, model.support.pairs, model.weights), 2):
        power = np.linalg.matrix_power(dense, length)
        pairs = np.argwhere(np.triu((power != 0) & ~reached, 1))
        assert np.array_equal(keys, pair_keys(pairs))
        assert_allclose(entries, 2 * power[tuple(pairs.T)])  # Once from each end.
        reached |= power != 0


def test_the_backbone_drops_weak_chords_only():
    pairs = np.array([[0, 1], [0, 2], [0, 3], [1, 2], [2, 3], [3, 4]])
    weights = np.array([0.4, -0.2, 0.05, 0.4, 0.4, 0.05])
    assert backbone(5, pairs, weights).tolist() == [True, False, False, True, True, True]
