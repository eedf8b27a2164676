import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from tests.wide.planted import correlation_of, counts, covered, pair_set
from undergraph.errors import InputError
from undergraph.problem import Options
from undergraph.simulate import markov
from undergraph.wide import markov as markov_fit
from undergraph.wide import regressions
from undergraph.wide.tree import fit_tree


def fit(samples, **options):
    return fit_tree(correlation_of(samples), Options(**options))


@pytest.mark.parametrize("matrix_nodes", [0, 1000])
@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("list_length", [2, 32])
def test_forest_is_the_maximum_spanning_tree(monkeypatch, matrix_nodes, nonnegative, list_length):
    """Tight clusters fill the screen's lists, which then hide the links between the clusters."""
    monkeypatch.setattr(regressions, "MATRIX_NODES", matrix_nodes)
    monkeypatch.setattr(markov_fit, "_LIST_LENGTH", list_length)
    rng = np.random.default_rng(1)
    centres = np.repeat(rng.standard_normal((400, 4)) + rng.standard_normal((400, 1)), 40, axis=1)
    samples = (centres + 0.5 * rng.standard_normal((400, 160))) * np.where(np.arange(160) % 8, 1, -1 + 2 * nonnegative)
    strength = np.abs(np.corrcoef(samples.T))
    free = np.array(nx.maximum_spanning_tree(nx.from_numpy_array(strength)).edges)
    forbidden, required = np.sort(free[np.argsort(strength[*free.T])[:5]]), np.array([[3, 9]])
    strength[3, 9] = strength[9, 3] = 2
    strength[*forbidden.T] = strength[*forbidden.T[::-1]] = 0
    expected = np.array(nx.maximum_spanning_tree(nx.from_numpy_array(strength)).edges)
    estimate = fit(samples, forbidden=forbidden, required=required, nonnegative=nonnegative)
    assert pair_set(estimate.pairs) == pair_set(expected)


@pytest.mark.parametrize("n_nodes", [2, 3, 30, 1300])
def test_planted_trees(n_nodes):
    case = markov.wide("tree", n_nodes=n_nodes)
    estimate = fit(case.samples)
    assert counts(estimate, case).errors == 0
    assert estimate.notices == ()


def test_precision_reproduces_the_correlations_along_the_edges():
    samples = markov.wide("tree", n_nodes=30).samples
    estimate = fit(samples)
    known = estimate.precision.toarray() != 0
    np.testing.assert_allclose(np.linalg.inv(estimate.precision.toarray())[known], np.corrcoef(samples.T)[known], 1e-5)


@pytest.mark.parametrize("family", ["tree", "chain", "stars"])
def test_intervals_cover(family):
    cases = [markov.wide(family, n_nodes=100, n_samples=500, rng=seed) for seed in range(20)]
    assert 0.93 <= np.concatenate([covered(fit(case.samples), case) for case in cases]).mean() <= 0.97


def test_insignificant_edges_are_left_out():
    assert len(fit(markov.wide("empty", n_nodes=20).samples).pairs) == 0
    chains = np.hstack([markov.wide("chain", n_nodes=4, rng=seed).samples for seed in range(2)])
    assert pair_set(fit(chains).pairs) == {(0, 1), (1, 2), (2, 3), (4, 5), (5, 6), (6, 7)}


def test_nonnegative_leaves_out_negative_edges():
    case = markov.wide("tree", n_nodes=40)
    assert (fit(case.samples).weight < 0).any()
    assert (fit(case.samples, nonnegative=True).weight > 0).all()


def test_a_cycle_gets_a_notice():
    precision = np.eye(8) - 0.4 * nx.to_numpy_array(nx.cycle_graph(8))
    estimate = fit(markov.from_precision(sp.csr_array(precision), 500).samples)
    assert len(estimate.pairs) == 7
    assert "A tree does not fit" in estimate.notices[0]


def test_a_required_cycle_is_refused():
    with pytest.raises(InputError, match="form a cycle"):
        fit(markov.wide("chain", n_nodes=5).samples, required=np.array([[0, 1], [0, 2], [1, 2]]))
