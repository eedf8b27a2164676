"""The likelihood's fast formulas against literal ones and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import undergraph as ug
from undergraph.filters import Filter, log_terms
from undergraph.likelihood.model import Form, Point, coefficient_precision

FAMILIES = [
    ("markov", []),
    ("power", [-0.4]),
    ("power", [0.0]),
    ("noisy-power", [-0.7, 0.2]),
    ("log-polynomial", [1.5, -0.3, 0.1]),
]
N_SAMPLES = 200


def literal_covariance(point, parameters):
    k, n_nodes = len(point.pairs), len(point.vectors)
    matrix = np.zeros((n_nodes, n_nodes))
    for (i, j), weight in zip(point.pairs, parameters, strict=False):
        matrix[i, j] = matrix[j, i] = weight
    if point.form.operator == "laplacian":
        matrix -= np.diag(np.abs(matrix).sum(axis=1))
    values, vectors = np.linalg.eigh(matrix)
    scale = np.diag(np.exp(parameters[k : k + n_nodes]))
    function = Filter(point.form.family, tuple(parameters[k + n_nodes :]))
    return scale @ vectors @ np.diag(function(values)) @ vectors.T @ scale


def prior_precision(point):
    precision = coefficient_precision(point.form.family, len(point.coefficients))
    return np.r_[np.zeros(len(point.pairs) + len(point.vectors)), precision]


def literal_deviance(point, parameters):
    covariance = literal_covariance(point, parameters)
    misfit = np.trace(np.linalg.solve(covariance, point.correlation)) - len(covariance)
    return N_SAMPLES * (misfit + np.linalg.slogdet(covariance)[1]) + prior_precision(point) @ parameters**2


def differences(function, at):
    return np.array([(function(at + step) - function(at - step)) / 2e-4 for step in 1e-4 * np.eye(len(at))])


@pytest.mark.parametrize("n_nodes", [9, 41], ids=["direct", "expanded"])
@pytest.mark.parametrize("operator", ["adjacency", "laplacian"])
@pytest.mark.parametrize(("family", "coefficients"), FAMILIES)
def test_deviance_gradient_and_information(family, coefficients, operator, n_nodes):
    rng = np.random.default_rng(1)
    truth = ug.simulate.filtered("heat", n_nodes=n_nodes, n_samples=N_SAMPLES, rng=rng)
    pairs = np.argwhere(np.triu(truth.adjacency.toarray()))
    weights = rng.uniform(0.05, 0.15, len(pairs)) * rng.choice([-1, 1], len(pairs))
    form = Form(family, operator)
    point = Point.at(np.corrcoef(truth.samples.T), N_SAMPLES, form, pairs, weights, np.array(coefficients))
    parameters = np.r_[weights, point.log_scale, coefficients]

    information, gradient = point.system()

    assert_allclose(point.deviance, literal_deviance(point, parameters), rtol=1e-9)
    assert_allclose(gradient, -0.5 * differences(lambda at: literal_deviance(point, at), parameters), atol=1e-3)
    moves = differences(lambda at: literal_covariance(point, at), parameters)
    whitened = np.linalg.inv(literal_covariance(point, parameters)) @ moves
    expected = N_SAMPLES / 2 * np.einsum("pab,qba->pq", whitened, whitened) + np.diag(prior_precision(point))
    assert_allclose(information, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize(("family", "coefficients"), FAMILIES)
def test_every_family_is_normalised(family, coefficients):
    terms = log_terms(family, np.zeros(1), np.array(coefficients))
    assert_allclose([terms.value[0], terms.slope[0]], [0, 1], atol=1e-12)


def test_filters_match_their_formulas_and_are_nan_outside_their_domain():
    t = np.array([-0.5, 0.3])
    assert_allclose(Filter("power", (-0.5,))(t), (1 - t / 2) ** -2)
    assert_allclose(Filter("noisy-power", (-1.0, 0.2))(t), 0.2 + 0.8 / (1 - t / 0.8))
    assert_allclose(Filter("log-polynomial", (2.0, 3.0))(t), np.exp(t + 2 * t**2 + 3 * t**3))
    assert_allclose(Filter("markov")([0.5, 1.5, -1]), [2, np.nan, 0.5])
