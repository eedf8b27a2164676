"""The model's derivatives and information, against finite differences of a literal version."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import nbinom

from undergraph.problem import Options
from undergraph.processes import NoisyEntries, Regression, TransitionCounts
from undergraph.processes.laws import FreeLaw, Polynomial, PowerCurve, ShiftedCount
from undergraph.processes.model import ERROR, LOOP, UNIT, Model, Point
from undergraph.search import PairSpace

N = 6
LAWS = [
    (ShiftedCount(3, "fixed"), []),
    (ShiftedCount(1, "Poisson"), [1.5]),
    (ShiftedCount(0, "geometric"), [0.8]),
    (ShiftedCount(2, "negative binomial"), [1.2, 0.4]),
    (FreeLaw(0, 3), [0.2, 0.5, 0.1, 0.4]),
    (Polynomial(2), [0.3, -1.0, 0.5]),
    (PowerCurve(), [1.0, 0.7, 0.5, 1.2]),
]


def positive_definite(size, rng):
    root = rng.standard_normal((size, 2 * size))
    return root @ root.T


def evidence_of(kind, rng):
    if kind == "chain":
        return TransitionCounts(rng.poisson(30, (N, N)).astype(float))
    if kind == "matrix":
        return NoisyEntries(positive_definite(N, rng) / 20, positive_definite(N, rng) ** 2 / 100 + 0.1, 100)
    width = 2 * N if kind == "with error" else N
    effect = rng.standard_normal((N, width)) if kind == "with error" else None
    return Regression(
        rng.normal(0, 0.2, (N, width)), positive_definite(N, rng), positive_definite(width, rng), 100, effect
    )


def point_of(kind, directed, law, parameters):
    rng = np.random.default_rng(1)
    space = PairSpace.allowed_by(Options(), N, directed=directed)
    model = Model(evidence_of(kind, rng), space, law, Options(), directed, loops=True)
    nodes = np.zeros((3, N))
    nodes[model.node_rows] = rng.uniform(0.05, 0.2, (len(model.node_rows), N))
    return Point(model, space.pairs, rng.uniform(0.02, 0.2, len(space.pairs)), np.array(parameters), nodes)


def literal_prediction(point):
    matrix = np.diag(point.nodes[LOOP])
    for (i, j), weight in zip(point.pairs, point.weights, strict=True):
        matrix[i, j] = weight
        if not point.model.directed:
            matrix[j, i] = weight
    if point.model.is_walk:
        matrix /= matrix.sum(axis=1, keepdims=True)
    units = np.diag(np.exp(point.nodes[UNIT]))
    step = units @ matrix @ np.linalg.inv(units)
    coefficients = point.model.law.series(point.parameters, 256)[0]
    filtered = sum(c * np.linalg.matrix_power(step, k) for k, c in enumerate(coefficients))
    effect = point.model.error_effect
    return filtered if effect is None else filtered @ (np.eye(*effect.shape) - np.diag(point.nodes[ERROR]) @ effect)


CASES = [
    ("chain", False),
    ("chain", True),
    ("series", False),
    ("series", True),
    ("with error", False),
    ("matrix", False),
]


@pytest.mark.parametrize(("kind", "directed"), CASES)
@pytest.mark.parametrize(("law", "parameters"), LAWS[:5], ids=str)
def test_prediction_and_information_match_the_definition(kind, directed, law, parameters):
    point = point_of(kind, directed, law, parameters)
    assert_allclose(point.predicted, literal_prediction(point), atol=1e-6)

    directions, evidence = point.directions(point.pairs), point.model.evidence
    nudged = [(point.moved(step), point.moved(-step)) for step in 1e-4 * np.eye(len(directions))]
    jacobian = np.array([(up.predicted - down.predicted).ravel() / 2e-4 for up, down in nudged])
    gradient = [(evidence.deviance(down.predicted) - evidence.deviance(up.predicted)) / 4e-4 for up, down in nudged]
    if kind == "chain":
        weight = np.diag((evidence.visits**2 / (evidence.visits * point.predicted + 0.25)).ravel())
    elif kind == "matrix":
        weight = np.diag(evidence.gradient(evidence.estimate - 1).ravel())
    else:
        weight = np.kron(evidence.precision, evidence.gram)
    expected = jacobian @ weight @ jacobian.T
    size = np.sqrt(expected.diagonal())
    information = evidence.information(point.predicted, directions, Options())
    assert_allclose(information / np.outer(size, size), expected / np.outer(size, size), atol=0.03)
    found = directions.along(evidence.gradient(point.predicted)[None])[0]
    assert_allclose(found / size, gradient / size, atol=0.02 * np.abs(gradient / size).max())


@pytest.mark.parametrize(("law", "parameters"), LAWS, ids=str)
def test_laws_have_the_derivatives_they_claim(law, parameters):
    t, parameters, h = np.linspace(-0.9, 0.95, 9), np.array(parameters), 1e-5
    terms = law.terms(t, parameters)
    slope = (law.terms(t + h, parameters).value - law.terms(t - h, parameters).value) / (2 * h)
    assert_allclose(terms.slope, slope, atol=1e-6)
    for step, sensitivity in zip(h * np.eye(len(parameters)), terms.sensitivity, strict=True):
        change = law.terms(t, parameters + step).value - law.terms(t, parameters - step).value
        assert_allclose(sensitivity, change / (2 * h), atol=1e-6)


def test_series_of_a_gap_law_holds_its_probabilities():
    series = ShiftedCount(2, "negative binomial").series(np.array([1.2, 0.4]), 128)[0]
    assert_allclose(series, nbinom.pmf(np.arange(len(series)) - 2, 1.2 / 0.4, 1 / 1.4), atol=1e-10)


def test_blocks_and_threads_do_not_change_the_information(monkeypatch):
    point = point_of("chain", False, *LAWS[1])
    directions, weight = point.directions(point.pairs), point.model.evidence.counts
    whole = directions.entrywise_gram(weight, Options())
    monkeypatch.setattr("undergraph.processes.directions._BLOCK_ENTRIES", 1)
    assert_allclose(directions.entrywise_gram(weight, Options(n_jobs=2)), whole, atol=1e-9)
