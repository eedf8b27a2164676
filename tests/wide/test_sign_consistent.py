"""The approximate Markov graph, against literal regressions and planted truth."""

import numpy as np
import pytest

from undergraph.covariance import SampleCorrelation
from undergraph.problem import Options
from undergraph.simulate import filtered, markov
from undergraph.wide import regressions
from undergraph.wide.markov import Screen
from undergraph.wide.sign_consistent import _regress, fit_sign_consistent


def fit(samples, **settings):
    centred = (samples - samples.mean(axis=0)).T
    correlation = SampleCorrelation(len(samples) - 1, factor=centred / np.linalg.norm(centred, axis=1)[:, None])
    options = Options(**settings)
    return fit_sign_consistent(correlation, options, Screen(correlation, options))


def pairs(edges):
    return set(map(tuple, np.asarray(edges).tolist()))


def test_the_sweeps_give_the_literal_partial_correlations():
    rng = np.random.default_rng(0)
    matrix = np.corrcoef((rng.standard_normal((400, 9)) @ (np.eye(9) + rng.normal(0, 0.4, (9, 9)))).T)
    partial, chosen = np.zeros((1, 8)), np.zeros((1, 8), bool)
    _regress(matrix[None].copy(), np.ones((1, 8), bool), 400.0, partial, chosen, np.empty(9))
    assert 0 < chosen.sum() < 8
    for other in range(8):
        members = [8, other, *(node for node in np.flatnonzero(chosen) if node != other)]
        inverse = np.linalg.inv(matrix[np.ix_(members, members)])
        literal = -inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1]) * np.sign(matrix[8, other])
        assert partial[0, other] == pytest.approx(literal, abs=1e-4)
        assert chosen[0, other] == (literal * np.sqrt(400 - chosen.sum()) > 2)


def test_the_error_vanishes_for_an_exact_model_and_not_for_diffusion():
    exact, diffused = (
        markov.wide("grid", n_nodes=49, n_samples=5000),
        filtered("heat", "grid", n_nodes=49, n_samples=5000),
    )
    assert fit(exact.samples).details["model_error"] < 0.01
    found = fit(diffused.samples)
    assert found.details["model_error"] > 0.05
    assert pairs(found.pairs) == pairs(np.argwhere(np.triu(diffused.adjacency.toarray())))


def test_a_stored_matrix_and_dot_products_give_the_same_graph(monkeypatch):
    samples = filtered("heat", n_nodes=60).samples
    stored = fit(samples)
    monkeypatch.setattr(regressions, "MATRIX_NODES", 10)
    assert pairs(fit(samples).pairs) == pairs(stored.pairs)


def test_constraints_are_obeyed():
    truth = filtered("heat", "chain", n_nodes=20)
    samples = truth.samples * np.where(np.arange(20) == 10, -1, 1)
    found = fit(samples, forbidden=np.array([[0, 1]]), required=np.array([[3, 17]]), nonnegative=True)
    assert {(0, 1), (9, 10), (10, 11)}.isdisjoint(pairs(found.pairs))
    assert {(3, 17), (4, 5)} <= pairs(found.pairs)
    assert found.weight.min() >= 0
