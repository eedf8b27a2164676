import numpy as np
import pytest

from tests.wide.planted import correlation_of
from undergraph.problem import Options
from undergraph.simulate import markov
from undergraph.wide import regressions
from undergraph.wide.regressions import Regressions


def literal_score(samples, graph, first, second):
    """The pair's score and unit from least squares on the rows; None if neither end sees anything."""
    centred, n = samples - samples.mean(axis=0), len(samples) - 1

    def residual(node, given):
        return centred[:, node] - centred[:, given] @ np.linalg.lstsq(centred[:, given], centred[:, node])[0]

    def z(x, y, freedom):
        r = np.corrcoef(x, y)[0, 1]
        return np.sign(r) * np.sqrt(-(freedom - 1.5) * np.log(1 - r * r))

    one, two = (np.setdiff1d(np.flatnonzero(graph[node]), [first, second]) for node in (first, second))
    first_one, second_one, first_two, second_two = (residual(x, given) for given in (one, two) for x in (first, second))
    z_one, z_two = z(first_one, second_one, n - len(one)), z(first_two, second_two, n - len(two))
    if max(abs(z_one), abs(z_two)) <= 1.5:
        return None
    a = max(1, second_one.var() / second_two.var() * (n - len(two)) / (n - len(one)))
    b = max(1, first_two.var() / first_one.var() * (n - len(one)) / (n - len(two)))
    score = (np.sqrt(a) * z_one + np.sqrt(b) * z_two - z(first_one, second_two, n)) / np.sqrt(a + b - 1)
    return score, 1 / np.sqrt(n * (a + b - 1))


def on_true_graph(case):
    fitted = Regressions(correlation_of(case.samples), Options())
    edges = np.ascontiguousarray(np.argwhere(np.triu(case.adjacency.toarray())))
    fitted.update(np.ones(len(fitted.degree), bool), edges)
    return fitted


@pytest.mark.parametrize("matrix_nodes", [0, 100])
def test_scores_match_least_squares(monkeypatch, matrix_nodes):
    monkeypatch.setattr(regressions, "MATRIX_NODES", matrix_nodes)
    case = markov.wide("hubs", n_nodes=20, n_samples=150)
    pairs, graph = np.column_stack(np.triu_indices(20, 1)), case.adjacency.toarray()
    expected = [literal_score(case.samples, graph, *pair) for pair in pairs]
    seen = np.array([score is not None for score in expected])
    scores = on_true_graph(case).scores(pairs)
    assert seen.sum() > 40
    np.testing.assert_allclose(scores[seen], [score for score in expected if score], rtol=2e-3, atol=1e-4)
    assert np.abs(scores[~seen, 0]).max() <= 1.5


@pytest.mark.parametrize("family", ["field", "stars", "cliques"])
def test_non_edges_have_normal_tails(family):
    case = markov.wide(family, n_nodes=400, n_samples=200)
    absent = np.ascontiguousarray(np.argwhere(np.triu(case.adjacency.toarray() == 0, 1)))
    assert np.mean(np.abs(on_true_graph(case).scores(absent)[:, 0]) > 2.576) == pytest.approx(0.01, abs=0.003)
