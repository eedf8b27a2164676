from collections import Counter
from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import undergraph as ug
from tests.commutator import literal
from undergraph.commutator import allowed_support, finite_field
from undergraph.commutator.conditions import find_kite, find_nested_chain
from undergraph.commutator.rank import commutant

ATLAS = [graph for graph in nx.graph_atlas_g() if len(graph) >= 3]


def generic(support, rng):
    upper = np.triu(support * rng.uniform(0.5, 1.5, support.shape))
    return upper + np.triu(upper, 1).T


def is_invertible(weights, nodes):
    return abs(np.linalg.det(weights[np.ix_(nodes, nodes)])) > 1e-10


def test_counts_over_all_small_graphs():
    identifiable, sufficient, exceptions = Counter(), Counter(), Counter()
    for graph in ATLAS:
        verdict, size = ug.identifiable(graph), len(graph)
        nested = bool(find_nested_chain(nx.to_numpy_array(graph) != 0))
        assert nested == verdict.sufficient
        assert verdict or not nested
        identifiable[size] += bool(verdict)
        sufficient[size] += nested
        exceptions[size] += bool(verdict) and not verdict.necessary
    assert [identifiable[size] for size in range(3, 8)] == [3, 5, 18, 102, 867]
    assert [sufficient[size] for size in range(4, 8)] == [4, 18, 97, 864]
    assert [exceptions[size] for size in range(4, 8)] == [1, 0, 5, 3]


def test_conditions_match_their_definitions():
    rng = np.random.default_rng(0)
    for graph in (graph for graph in ATLAS if len(graph) == 6):
        verdict, weights = ug.identifiable(graph), generic(nx.to_numpy_array(graph), rng)
        sizes = [any(is_invertible(weights, nodes) for nodes in combinations(range(6), k)) for k in (3, 4, 5)]
        assert verdict.necessary == all(sizes)
        matcher = nx.isomorphism.GraphMatcher(graph, nx.lollipop_graph(3, 3))
        assert verdict.kite == matcher.subgraph_is_monomorphic()
        if verdict.sufficient:
            assert all(is_invertible(weights, verdict.witness[:k]) for k in (3, 4, 5))


@pytest.mark.parametrize("seed", range(4))
def test_dimension_matches_the_kronecker_rank_for_any_forbidden_set(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        n_nodes = rng.integers(2, 9)
        upper = np.triu(rng.random((n_nodes, n_nodes)))
        draws = upper + np.triu(upper, 1).T + np.eye(n_nodes) * rng.uniform(0, 0.7)
        support = draws < rng.uniform(0.05, 0.5)
        allowed = support | (draws < rng.uniform(0.2, 1.2))
        if allowed.any():
            expected = literal.commutant_dimension(generic(support, rng), allowed)
            assert commutant(support, ~allowed).dimension == expected


def test_forbidden_pairs_and_self_loops():
    path = nx.path_graph("abcd")
    assert not ug.identifiable(path)
    assert ug.identifiable(path, forbidden=[("a", "d")])
    assert ug.identifiable(nx.complete_graph(5), self_loops=[0])
    assert ug.identifiable(nx.complete_graph(5), self_loops=[0, 1, 2]).dimension == 3
    path.add_edge("a", "a")
    assert ug.identifiable(path).dimension == literal.commutant_dimension(
        generic(nx.to_numpy_array(path), np.random.default_rng(0)), allowed_support(4, self_loops=[0])
    )
    grid = nx.grid_2d_graph(8, 8)
    assert ug.identifiable(grid).dimension == 32
    assert ug.identifiable(grid, forbidden=nx.non_edges(grid))


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (nx.empty_graph(2), "no edges"),
        (nx.disjoint_union(nx.complete_graph(3), nx.complete_graph(3)), "0 and 3 lie in separate components"),
        (nx.star_graph(6), "kernel of dimension 5"),
        (nx.grid_2d_graph(4, 4), "no triangle"),
        (nx.cycle_graph(7), "no triangle"),
        (nx.Graph([(0, 4), (1, 5), (2, 3), (3, 4), (3, 5), (4, 5)]), "polynomial of degree 5"),
    ],
)
def test_reasons(graph, words):
    verdict = ug.identifiable(graph)
    assert not verdict
    assert words in verdict.reason
    assert verdict.reason in verdict.summary()


def test_a_long_kite_is_identifiable_though_its_eigenvectors_localise():
    graph = nx.lollipop_graph(3, 297)
    verdict = ug.identifiable(graph)
    assert verdict
    assert verdict.kite
    assert len(set(verdict.witness)) == 300
    assert all(graph.has_edge(*pair) for pair in pairwise(verdict.witness))


def test_bounded_searches_give_up():
    adjacent = nx.to_numpy_array(nx.lollipop_graph(3, 30)) != 0
    assert find_kite(adjacent, max_steps=5) is None
    assert find_nested_chain(adjacent, max_steps=5) is None


def test_phase_transition():
    def share(multiple):
        graphs = [nx.gnp_random_graph(80, multiple * np.log(80) / 80, seed=seed) for seed in range(10)]
        return np.mean([bool(ug.identifiable(graph)) for graph in graphs])

    assert share(0.5) <= 0.1
    assert share(1.8) >= 0.9


def test_matrices_and_bad_input():
    paw = nx.lollipop_graph(3, 1)
    assert ug.identifiable(nx.to_scipy_sparse_array(paw))
    frame = pd.DataFrame(nx.to_numpy_array(paw), index=list("wxyz"), columns=list("wxyz"))
    assert ug.identifiable(frame).witness[-1] == "z"
    for graph, forbidden, message in [
        (nx.DiGraph(paw), None, "directed"),
        (paw, [(0, 1)], "is an edge"),
        (paw, [(0, 9)], "not a node"),
        (np.ones((3, 5)), None, "square"),
        (nx.empty_graph(2001), None, "up to 2000"),
    ]:
        with pytest.raises(ug.InputError, match=message):
            ug.identifiable(graph, forbidden)


def test_field_product_is_exact():
    rng = np.random.default_rng(0)
    left, right = (finite_field.PRIME - rng.integers(1, 9, shape) for shape in [(2, 5000), (5000, 3)])
    expected = left.astype(object) @ right.astype(object) % finite_field.PRIME
    assert finite_field.product(left, right).tolist() == expected.tolist()


@pytest.mark.parametrize("graph", [nx.path_graph(6), nx.house_graph()])
def test_edges_may_stand_for_the_graph(graph):
    expected = ug.identifiable(graph).dimension
    assert ug.identifiable(list(graph.edges)).dimension == expected
    assert ug.identifiable(nx.to_pandas_edgelist(graph)).dimension == expected
