"""`fit_matrix`."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, expm

import undergraph as ug
from undergraph.simulate import compare


def weighted(graph, seed=0):
    upper = np.triu(nx.to_numpy_array(graph) * np.random.default_rng(seed).uniform(0.5, 1.5, (len(graph), len(graph))))
    return upper + upper.T


def scrambled(weights):
    values, vectors = np.linalg.eigh(weights)
    spaces = np.concatenate([[0], np.cumsum(np.diff(values) > 1e-9)])
    return (vectors * np.random.default_rng(1).standard_normal(len(values))[spaces]) @ vectors.T


def test_a_scrambled_spectrum_needs_no_sparsity():
    weights = weighted(nx.gnm_random_graph(120, 700, seed=0))
    result = ug.fit_matrix(scrambled(weights))
    assert_allclose(result.adjacency.toarray(), weights / np.linalg.norm(weights, 2), atol=1e-9)
    assert result.diagnostics.details["scaling"] == "spectral radius 1"
    assert not result.diagnostics.notices
    assert "std_error" not in result.edges
    assert_allclose(result.covariance(), scrambled(weights), atol=1e-8)


@pytest.mark.parametrize(
    "weights",
    [
        nx.to_numpy_array(nx.grid_2d_graph(6, 6)),
        weighted(nx.grid_2d_graph(6, 6)),
        weighted(nx.balanced_tree(2, 5)),
        nx.to_numpy_array(nx.balanced_tree(2, 4)),
        weighted(nx.path_graph(12)),
    ],
    ids=["unit grid", "grid", "tree", "unit tree", "path"],
)
def test_sparsity_decides_on_grids_and_trees(weights):
    result = ug.fit_matrix(expm(weights))
    assert compare(result, weights).errors == 0
    assert_allclose(result.adjacency.toarray(), weights, atol=1e-9)
    assert "sparsity decided" in result.diagnostics.notices[0]


@pytest.mark.parametrize("graph", [nx.grid_2d_graph(5, 6), nx.balanced_tree(2, 4)], ids=["grid", "tree"])
@pytest.mark.parametrize("function", [scrambled, lambda w: w + w @ w @ w], ids=["scrambled", "zero diagonal"])
def test_sparsity_does_not_need_a_plain_filter(graph, function):
    weights = weighted(graph)
    assert compare(ug.fit_matrix(function(weights)), weights).errors == 0


def test_ties_are_reported():
    """The inverse of a path on four nodes is another such path."""
    weights = weighted(nx.path_graph(4))
    result = ug.fit_matrix(expm(weights))
    assert compare(result, weights).errors == 0
    assert [[0, 1], [0, 3], [2, 3]] in result.diagnostics.details["ties"]
    assert "tie" in result.diagnostics.notices[0]
    assert not ug.fit_matrix(expm(weights), forbidden=[(0, 3)]).diagnostics.notices


def test_the_plainer_filter_breaks_a_tie():
    """K is also a polynomial, of degree 6, in the cycle that skips 13 nodes at a time."""
    cycle = nx.to_numpy_array(nx.cycle_graph(27))
    result = ug.fit_matrix(cycle + 0.1 * cycle @ cycle + cycle @ cycle @ cycle)
    assert compare(result, cycle).errors == 0
    assert result.diagnostics.details["ties"]


def test_components_and_isolated_nodes():
    weights = block_diag(weighted(nx.wheel_graph(6)), [[0]], weighted(nx.grid_2d_graph(3, 4)), [[0, 0.7], [0.7, 0]])
    result = ug.fit_matrix(5 * expm(weights))
    assert_allclose(result.adjacency.toarray(), weights, atol=1e-9)
    assert "3 components" in result.diagnostics.notices[-1]
    assert ug.fit_matrix(np.diag([1.0, 2, 3])).edges.empty


def test_a_very_weak_edge_is_kept():
    weights = weighted(nx.gnm_random_graph(30, 90, seed=0))
    weights[weights == weights.max()] = 1e-8
    assert compare(ug.fit_matrix(expm(weights / 3)), weights).errors == 0


@pytest.mark.parametrize(
    "weights",
    [weighted(nx.gnm_random_graph(30, 90, seed=0)), weighted(nx.grid_2d_graph(5, 6)),
     nx.to_numpy_array(nx.grid_2d_graph(4, 4))],
    ids=["random", "grid", "unit grid"],
)  # fmt: skip
@pytest.mark.parametrize("digits", [4, 6])
def test_a_printed_matrix_is_still_exact_enough(weights, digits):
    result = ug.fit_matrix(expm(weights / 2).round(digits))
    assert compare(result, weights).errors == 0
    assert "rounding" in result.diagnostics.notices[-1]


def test_self_loops(planted):
    weights = planted(7, 1)[0]
    matrix = expm(weights + np.diag([0, 0.5, 0, 0, 0, 0, 0]))
    result = ug.fit_matrix(matrix, self_loops=[1])
    assert_allclose(result.adjacency.toarray(), weights, atol=1e-9)
    assert result.self_loops == pytest.approx({1: 0.5})
    noise = 1e-4 * np.random.default_rng(0).standard_normal((7, 7))
    noisy = ug.fit_matrix(matrix + np.triu(noise) + np.triu(noise, 1).T, 1e-4, self_loops=[1])
    assert compare(noisy, weights).errors == 0
    unannounced = ug.fit_matrix(matrix)
    assert_allclose(unannounced.adjacency.toarray(), weights, atol=1e-9)
    assert unannounced.self_loops == pytest.approx({1: 0.5})


@pytest.mark.parametrize("n_nodes", [5, 8, 20])
def test_noise_without_an_error_is_refused_and_the_remedy_works(n_nodes):
    weights = weighted(nx.wheel_graph(n_nodes)) / 4
    noise = np.triu(0.005 * np.random.default_rng(0).standard_normal(weights.shape))
    matrix = expm(weights) - 1.2 * np.eye(n_nodes) + noise + np.triu(noise, 1).T
    assert np.linalg.eigvalsh(matrix)[0] < 0
    with pytest.raises(ug.InputError, match="std_error"):
        ug.fit_matrix(matrix)
    result = ug.fit_matrix(matrix, 0.005)
    assert compare(result, weights).errors == 0
    pd.testing.assert_frame_equal(result.edges, ug.fit_matrix(matrix, np.full(matrix.shape, 0.005)).edges)


def test_labelled_errors_are_aligned(planted):
    names, errors = list("abcdef"), np.add.outer(*[np.linspace(0.001, 0.01, 6)] * 2)
    matrix, errors = (pd.DataFrame(values, names, names) for values in (planted(6, 1)[1], errors))
    shuffled = errors.iloc[::-1, ::-1]
    pd.testing.assert_frame_equal(ug.fit_matrix(matrix, errors).edges, ug.fit_matrix(matrix, shuffled).edges)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"std_error": -1.0}, "positive"),
        ({"std_error": np.ones((2, 2))}, "2 rows"),
        ({"std_error": -np.ones((6, 6))}, "negative"),
        ({"nonnegative": True}, "leave out nonnegative"),
        ({"self_loops": ["x"]}, "not a node"),
    ],
)
def test_bad_options(options, message, planted):
    with pytest.raises(ug.InputError, match=message):
        ug.fit_matrix(planted(6, 1)[1], **options)


def test_a_sparse_inverse_is_found_or_the_advice_works():
    chain, path = 0.6 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8))), nx.to_numpy_array(nx.path_graph(8))
    assert compare(ug.fit_matrix(chain), path).errors == 0
    in_units = chain * np.outer(*[np.logspace(-6, 6, 8)] * 2)
    with pytest.raises(ug.InputError, match="fit_oracle"):
        ug.fit_matrix(in_units)
    assert compare(ug.fit_oracle(in_units), path).errors == 0


def of_laplacian(weights, function):
    values, vectors = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights)
    return (vectors * function(np.where(values < 1e-10, 0, values))) @ vectors.T


def pseudo_inverse(weights):
    return of_laplacian(weights, lambda t: (t > 0) / np.maximum(t, 1e-10))


def resistances(weights):
    kernel = pseudo_inverse(weights)
    return np.add.outer(*[kernel.diagonal()] * 2) - 2 * kernel


KARATE = nx.to_numpy_array(nx.karate_club_graph(), weight=None)
LAPLACIAN_GRAPHS = {
    "karate": KARATE,
    "cliques": nx.to_numpy_array(nx.barbell_graph(5, 3)),
    "forest": block_diag(weighted(nx.balanced_tree(3, 3)), weighted(nx.path_graph(3))),
}


@pytest.mark.parametrize("weights", LAPLACIAN_GRAPHS.values(), ids=LAPLACIAN_GRAPHS)
@pytest.mark.parametrize(
    ("kernel", "factor"),
    [
        (lambda w: of_laplacian(w, lambda t: np.exp(-0.3 * t)), 0.3),
        (lambda w: of_laplacian(w, lambda t: 1 / (t + 0.1)), 10),
        (pseudo_inverse, 1),
        (resistances, 1),
    ],
    ids=["heat", "regularised", "pseudo-inverse", "resistances"],
)
def test_functions_of_a_laplacian_give_its_weights(weights, kernel, factor):
    result = ug.fit_matrix(kernel(weights))
    assert compare(result, weights).errors == 0
    assert_allclose(result.adjacency.toarray() / factor, weights, atol=1e-4)
    assert result.filter.operator == "laplacian"


@pytest.mark.parametrize(
    "function", [lambda t: np.exp(-np.sqrt(t)), lambda t: 1 / (1 + t * t), np.log1p, lambda t: (t + 0.2) ** -1.5]
)
def test_a_function_of_a_laplacian_need_not_be_a_power(function):
    """Sparsity alone would remove two edges between the club's symmetric members."""
    weights = KARATE
    matrix = of_laplacian(weights, function)
    result = ug.fit_matrix(matrix)
    assert compare(result, weights).errors == 0
    assert_allclose(result.covariance(), matrix, atol=0.01)


def test_printed_resistances_keep_their_graph():
    printed = np.vectorize(lambda value: float(f"{value:.6g}"))(resistances(KARATE))
    assert_allclose(ug.fit_matrix(printed).adjacency.toarray(), KARATE, atol=1e-3)
    assert compare(ug.fit_matrix(printed, 1e-6), KARATE).errors == 0


def test_a_function_of_no_sparse_graph_is_refused():
    points, complete = np.random.default_rng(0).standard_normal((12, 30)), weighted(nx.complete_graph(12))
    for matrix in (points @ points.T, np.corrcoef(points), resistances(complete)):
        with pytest.raises(ug.InputError, match="sparse graph"):
            ug.fit_matrix(matrix)


def test_a_dense_graph_that_explains_the_matrix_is_called_dense():
    weights = weighted(nx.complete_graph(12)) / 12
    result = ug.fit_matrix(expm(weights))
    assert_allclose(result.adjacency.toarray(), weights, atol=1e-9)
    assert "dense" in result.diagnostics.notices[0]
