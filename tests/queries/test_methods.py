import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import undergraph as ug
from benchmarks.suites.queries import graph_from_files, small_random_graph
from undergraph.oracles import AssumptionError
from undergraph.queries import certificate, dense
from undergraph.queries.ledger import Ledger
from undergraph.queries.meter import Meter
from undergraph.queries.rows import regress
from undergraph.simulate.oracles import FAMILIES, TREES, dominant_precision, graph_oracle, precision_oracle, tree_oracle

METHODS = ["auto", "tree", "centroid", "blocks", "separators"]


@pytest.mark.parametrize("kind", FAMILIES)
def test_implicit_oracle_is_the_inverse(kind):
    oracle, nodes = graph_oracle(kind, 60, n_weak=2), np.arange(60)
    np.testing.assert_allclose(oracle.block(nodes, nodes) @ oracle.precision, np.eye(60), atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", TREES)
def test_trees_are_exact(kind, method, assert_exact):
    oracle = tree_oracle(kind, 60 if kind == "star" else 300, rng=1)
    result = ug.fit_oracle(oracle, method=method)
    assert_exact(result, oracle)
    assert result.certified is True


@pytest.mark.parametrize(
    ("method", "kind"),
    [("auto", kind) for kind in ("cycle", "strip", "grid", "3-tree", "3-regular", "hubs", "disconnected")]
    + [("blocks", "blocks"), ("separators", "ladder"), ("separators", "series-parallel"), ("separators", "4-tree")],
)
def test_graphs_with_cycles_are_exact(method, kind, assert_exact, recorder):
    truth = graph_oracle(kind, 600, rng=2)
    asked = recorder(truth)
    result = ug.fit_oracle(asked.oracle, method=method)
    assert_exact(result, truth)
    assert result.certified
    assert result.n_queries == len(asked.pairs) == len(set(asked.pairs)) < 600**2 / 3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("logarithmic", [False, True])
def test_underflow_is_no_separation(method, logarithmic, assert_exact):
    oracle = tree_oracle("path", 700, correlations=(1e-7, 1e-5), logarithmic=logarithmic)
    assert_exact(ug.fit_oracle(oracle, method=method), oracle)


def test_separators_open_a_ring_that_closes_out_of_sight():
    ring = np.column_stack([np.arange(600), np.roll(np.arange(600), 1)])
    oracle = precision_oracle(dominant_precision(600, ring) + 1e5 * sp.eye_array(600))
    result = ug.fit_oracle(oracle, method="separators", width=2)
    assert ug.simulate.compare(result, oracle).errors == 0


def test_logarithms_spare_the_columns_that_underflow_costs():
    plain, logs = (tree_oracle("path", 10_000, logarithmic=choice) for choice in (False, True))
    assert ug.fit_oracle(logs, certify=False).n_queries < ug.fit_oracle(plain, certify=False).n_queries / 2


def test_logarithmic_oracle_with_cycles(assert_exact):
    truth = graph_oracle("grid", 200)

    def in_logarithms(rows, columns):
        return np.sign(truth(rows, columns)), np.log(np.abs(truth(rows, columns)))

    assert_exact(ug.fit_oracle(in_logarithms, 200, logarithmic=True), truth)


@pytest.mark.parametrize("method", METHODS)
def test_forests_and_tiny_graphs(method, assert_exact):
    parts = [tree_oracle("uniform", size, rng=size).precision for size in (2, 3, 50)]
    for precision in ([[2.0]], np.eye(2), parts[0], sp.block_diag([*parts, np.eye(3)])):
        oracle = precision_oracle(precision)
        assert_exact(ug.fit_oracle(oracle, method=method), oracle)


@pytest.mark.parametrize("correlations", [(0.999, 0.99999), (1e-6, 1e-2), (0.5, 0.5)])
def test_extreme_and_equal_correlations(correlations):
    oracle = tree_oracle("uniform", 1000, correlations=correlations)
    result = ug.fit_oracle(oracle, method="tree")
    assert ug.simulate.compare(result, oracle).errors == 0
    assert abs(result.adjacency - oracle.adjacency).max() < 1e-10


@pytest.mark.parametrize("method", ["auto", "blocks", "separators"])
def test_precision_is_the_dense_inverse(method):
    units = np.logspace(-100, 100, 120)
    covariance = np.linalg.inv(graph_oracle("blocks", 120).precision.toarray())
    result = ug.fit_oracle(covariance * np.outer(units, units), method=method)
    np.testing.assert_allclose(
        result.precision.toarray() * np.outer(units, units), np.linalg.inv(covariance), atol=1e-10
    )


def test_auto_chooses_its_route():
    routes = [ug.fit_oracle(graph_oracle(*case)).diagnostics.route for case in (("uniform", 300), ("grid", 36))]
    assert routes == ["path splitting", "dense inversion"]
    assert ug.fit_oracle(graph_oracle("grid", 300)).diagnostics.route == "navigation and regression"


def test_certify_false_asks_less_and_claims_nothing(assert_exact):
    oracle = tree_oracle("recursive", 500)
    result = ug.fit_oracle(oracle, method="tree", certify=False)
    assert_exact(result, oracle)
    assert result.certified is False
    assert result.n_queries < ug.fit_oracle(oracle, method="tree").n_queries


@pytest.mark.parametrize("certify", [True, False])
@pytest.mark.parametrize("method", ["tree", "centroid"])
@pytest.mark.parametrize("case", [("cycle", 2000), ("grid", 100), ("blocks", 100)])
def test_a_graph_with_cycles_is_no_tree(case, method, certify):
    with pytest.raises(AssumptionError, match=r"not a tree.*method='auto'"):
        ug.fit_oracle(graph_oracle(*case), method=method, certify=certify)


def test_too_small_a_bound_is_refused():
    with pytest.raises(AssumptionError, match="above width=1"):
        ug.fit_oracle(graph_oracle("grid", 225), method="separators", width=1)
    with pytest.raises(AssumptionError, match="block_size=50"):
        ug.fit_oracle(graph_oracle("grid", 100), method="blocks", block_size=50)
    assert "not all small" in ug.fit_oracle(graph_oracle("grid", 100), method="blocks").diagnostics.notices[0]


@pytest.mark.parametrize("method", METHODS)
def test_a_sample_covariance_is_refused(method):
    covariance = np.cov(np.random.default_rng(0).standard_normal((30, 200)))
    with pytest.raises(AssumptionError, match="fit_covariance"):
        ug.fit_oracle(covariance, method=method)


def test_an_inverse_that_only_fades_is_refused(monkeypatch):
    moving_average = sp.diags_array([0.3123456789012345, 1, 0.3123456789012345], offsets=[-1, 0, 1], shape=(100, 100))
    with pytest.raises(AssumptionError, match="not sparse"):
        ug.fit_oracle(moving_average)
    monkeypatch.setattr(dense, "LARGEST", 10)
    with pytest.raises(AssumptionError, match="all pairs are too many"):
        ug.fit_oracle(np.cov(np.random.default_rng(0).standard_normal((90, 400))))


@pytest.mark.parametrize("kind", ["cycle", "uniform", "grid", "3-regular"])
def test_certificate_misses_no_absent_edge(kind):
    oracle, rng = graph_oracle(kind, 150, n_weak=4, weak_size=1e-9), np.random.default_rng(0)
    ledger = Ledger(Meter(oracle))
    certificate.place_probes(ledger, certificate.N_PROBES, rng)
    truth = oracle.adjacency
    assert not certificate.check(ledger, regress(ledger, truth != 0)).failed.any()
    edges = sp.triu(truth, format="coo")
    for edge in [*np.argsort(np.abs(edges.data))[:4], *rng.integers(edges.nnz, size=6)]:
        pools = (truth != 0).toarray()
        pools[edges.row[edge], edges.col[edge]] = pools[edges.col[edge], edges.row[edge]] = False
        assert certificate.check(ledger, regress(ledger, sp.csr_array(pools))).failed.any()


def test_small_graphs_with_weak_edges_are_never_wrong():
    for seed in range(1, 10):
        oracle = small_random_graph(np.random.default_rng(seed))
        assert ug.simulate.compare(ug.fit_oracle(oracle), oracle).errors == 0
        for method in METHODS[1:]:
            try:
                assert ug.simulate.compare(ug.fit_oracle(oracle, method=method), oracle).errors == 0
            except AssumptionError:
                continue


@pytest.mark.parametrize("method", ["auto", "blocks", "separators"])
def test_public_graphs(method, public_data, assert_exact):
    covariance = pd.read_csv(public_data("ecoli70") / "covariance.csv", index_col=0)
    truth = pd.read_csv(public_data("ecoli70") / "edges.csv")
    found = ug.fit_oracle(covariance, method=method).edges
    assert {*map(frozenset, found[["source", "target"]].values)} == {*map(frozenset, truth.values[:, :2])}
    public_data("berlin-ubahn")
    oracle = graph_from_files("berlin-ubahn", ["edges.csv"], np.random.default_rng(0))
    assert_exact(ug.fit_oracle(oracle, method=method), oracle)


def test_a_faint_edge_between_nodes_that_hang_on_faint_edges_is_found():
    """Every other node sees both ends through a faint edge, so only a direct test shows the edge between them."""
    n_nodes = 150
    chain = [(node, node + 1) for node in range(4, n_nodes - 1)]
    pairs = np.array([(0, 1), (2, 3), (0, 60), (2, 64), (0, 2), *chain])
    sizes = np.r_[0.8, 0.8, 1e-6, 1e-6, 1e-9, np.full(len(chain), 0.8)]
    for seed in range(4):
        oracle = precision_oracle(dominant_precision(n_nodes, pairs, sizes, rng=np.random.default_rng(seed)))
        assert ug.simulate.compare(ug.fit_oracle(oracle, rng=seed), oracle).errors == 0
