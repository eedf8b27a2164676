"""Velona's talk' statements, against literal versions on the true graph."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest

import undergraph as ug
from undergraph.queries.centroid import ExactTests, s_central
from undergraph.queries.ledger import Ledger
from undergraph.queries.meter import Meter
from undergraph.queries.pieces import Conditional
from undergraph.queries.rank import balanced_partition, rank_up_to
from undergraph.queries.separators import minimum_separator
from undergraph.simulate.oracles import graph_oracle, tree_oracle

NOBODY = np.empty(0, np.int64)


def setting(oracle):
    return Ledger(Meter(oracle)), nx.from_scipy_sparse_array(oracle.adjacency), np.arange(oracle.n_nodes)


def cut_size(graph, left, right):
    """The fewest nodes, those of the two sets included, whose removal parts them."""
    graph = graph.copy()
    graph.add_edges_from([("left", node) for node in left] + [("right", node) for node in right])
    return nx.node_connectivity(graph, "left", "right")


@pytest.mark.parametrize("logarithmic", [False, True])
def test_correlations_multiply_along_paths(logarithmic):
    oracle = tree_oracle("uniform", 40, logarithmic=logarithmic)
    ledger, graph, nodes = setting(oracle)
    np.testing.assert_allclose(oracle.block(nodes, nodes) @ oracle.precision, np.eye(40), atol=1e-12)
    correlation = ledger.block(nodes, nodes)
    for end, path in nx.shortest_path(graph, 0).items():
        assert correlation[0, end] == pytest.approx(math.prod(correlation[edge] for edge in itertools.pairwise(path)))


def test_s_central_vertex_splits_evenly():
    largest = []
    for seed in range(10):
        ledger, graph, nodes = setting(tree_oracle("uniform", 200, rng=seed))
        graph.remove_node(s_central(ledger, nodes, ExactTests(ledger), np.random.default_rng(seed)))
        shares = np.array([len(part) for part in nx.connected_components(graph)]) / 199
        largest.append(shares.max())
    assert np.median(largest) < math.sqrt(1 / 2)


@pytest.mark.parametrize("kind", ["3-tree", "series-parallel", "cycle"])
def test_rank_is_the_size_of_a_minimum_separator(kind):
    ledger, graph, _ = setting(graph_oracle(kind, 150))
    rng = np.random.default_rng(0)
    for _ in range(10):
        left, right = rng.choice(150, (2, 5), replace=False)
        block = ledger.block(left, right)
        assert rank_up_to(block, np.abs(block), 5, 5, 5, 1e-12, 1e-290) == cut_size(graph, left, right)


def test_separator_parts_the_most_even_partition():
    ledger, graph, nodes = setting(graph_oracle("2-tree", 80))
    whole, sample = Conditional(ledger, nodes, NOBODY), np.random.default_rng(0).choice(80, 10, replace=False)
    values, terms = whole.block(sample, sample)
    side = balanced_partition(values, terms, 2, 3, 10, 10**6, 1e-12, 1e-290)
    left, right = sample[side == 0], sample[side == 1]

    def rank(chosen):
        return np.linalg.matrix_rank(values[np.ix_(chosen, np.setdiff1d(range(10), chosen))], rtol=1e-13)

    evenest = max(size for size in (3, 4, 5) if any(rank(c) <= 2 for c in itertools.combinations(range(10), size)))
    assert min(len(left), len(right)) == evenest
    separator = minimum_separator(whole, NOBODY, sample, side, 2)
    assert len(separator) == cut_size(graph, left, right)
    graph.remove_nodes_from(separator)
    assert not any(part & set(left) and part & set(right) for part in nx.connected_components(graph))


def test_components_given_a_separator():
    ledger, graph, nodes = setting(graph_oracle("series-parallel", 200))
    given = np.array(sorted(graph, key=graph.degree)[-15:])
    parts = Conditional(ledger, np.setdiff1d(nodes, given), given).components(np.random.default_rng(0))
    graph.remove_nodes_from(given)
    assert {frozenset(part.tolist()) for part in parts} == set(map(frozenset, nx.connected_components(graph)))
    assert len(parts) > 1


@pytest.mark.parametrize(("method", "kind"), [("centroid", "binary"), ("blocks", "blocks"), ("separators", "cycle")])
def test_queries_grow_slowly(method, kind):
    small, large = (ug.fit_oracle(graph_oracle(kind, size), method=method).n_queries / size for size in (250, 2000))
    assert large / small < 1.25 * (math.log(2000) / math.log(250)) ** 2
