import numpy as np
import pandas as pd
import pytest

import undergraph as ug
from undergraph.api import oracle as api
from undergraph.oracles import Oracle, OracleError
from undergraph.simulate.oracles import graph_oracle, tree_oracle


def test_a_labelled_frame_names_the_nodes(chain):
    result = ug.fit_oracle(pd.DataFrame(chain(4), list("abcd"), list("abcd")))
    assert result.nodes == tuple("abcd")
    assert {*map("".join, result.edges[["source", "target"]].values)} == {"ab", "bc", "cd"}
    np.testing.assert_allclose(result.covariance(), chain(4))


def test_a_memmap_is_not_read_whole(tmp_path, chain):
    class Counted(np.memmap):
        def __getitem__(self, index):
            values = np.asarray(super().__getitem__(index))
            read.append(values.size)
            return values

    read, asked, matrix = [], [], chain(1000)
    ug.fit_oracle(lambda rows, columns: asked.append((rows, columns)) or matrix[rows, columns], 1000)
    poisoned = np.full_like(matrix, np.nan)
    for rows, columns in asked:
        poisoned[rows, columns] = poisoned[columns, rows] = matrix[rows, columns]
    np.save(tmp_path / "matrix.npy", poisoned)
    result = ug.fit_oracle(np.load(tmp_path / "matrix.npy", mmap_mode="r").view(Counted))
    assert len(result.edges) == 999
    assert result.n_queries <= sum(read) < 20 * 1000


def test_calls_are_deterministic_and_keep_to_the_batch_size():
    truth, sizes = graph_oracle("grid", 150), []
    oracle = Oracle(lambda rows, columns: sizes.append(len(rows)) or truth(rows, columns), 150, batch_size=64)
    first, second = ug.fit_oracle(oracle), ug.fit_oracle(truth)
    assert max(sizes) == 64
    assert first.n_queries == second.n_queries
    pd.testing.assert_frame_equal(first.edges, second.edges)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda i, j: 1 / 0, "raised ZeroDivisionError"),
        (lambda i, j: 1.0 if i == j else 0.5, "from_pairs"),
        (lambda i, j: 1.0, r"shape \(\) for 20 pairs"),
        (lambda i, j: None, "real numbers"),
        (lambda i, j: ["one"] * len(i), "real numbers"),
        (lambda i, j: np.where((i == 3) & (j == 4), np.nan, 0.5 ** (j - i)), r"nan for the pair \(3, 4\)"),
        (lambda i, j: np.where(i == j, 1.0, 1.5), "above 1"),
        (lambda i, j: np.where(i == j, 1.0, -0.4), "eigenvalue"),
        (lambda i, j: np.where(i == j, i - 1.0, 0.0), "node 0 has variance -1"),
        (lambda i, j: (i != j) * 1.0, "Every variance is 0"),
        (lambda i, j: (i == j) * 1e-280, "Rescale"),
    ],
)
def test_bad_answers_are_named(function, message):
    with pytest.raises(OracleError, match=message):
        ug.fit_oracle(function, 20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "fast"}, "Unknown method"),
        ({"n_nodes": 4}, "has 5 nodes"),
        ({"names": list("aabcd")}, "different names"),
        ({"width": 2}, "belongs to method='separators'"),
        ({"method": "separators", "width": 40}, "method='auto'"),
        ({"max_queries": -1}, "whole number"),
        ({"absolute_error": np.nan}, "number from 0"),
        ({"method": "centroid", "edge_correlations": (0.9, 0.2)}, "low <= high"),
        ({"cache": True}, "path"),
    ],
)
def test_bad_options_are_named(options, message, chain):
    with pytest.raises(ug.InputError, match=message):
        ug.fit_oracle(chain(5), **options)


def test_bad_matrices_are_refused(tmp_path, chain):
    lopsided = chain(50) + 0.01 * np.tri(50, k=-1)
    np.save(tmp_path / "matrix.npy", lopsided)
    for matrix, message in (
        (lopsided, "symmetric"),
        (np.load(tmp_path / "matrix.npy", mmap_mode="r"), "not symmetric"),
        (np.random.default_rng(0).random((30, 4)), "square"),
        (np.cov(np.random.default_rng(0).standard_normal((40, 20))), "singular.*fit_covariance"),
        (lambda i, j: i, "Pass n_nodes"),
        ("matrix.npy", "mmap_mode"),
    ):
        with pytest.raises(ug.InputError, match=message):
            ug.fit_oracle(matrix)


def test_one_negative_eigenvalue_that_no_small_block_shows():
    precision = graph_oracle("3-regular", 300).precision.toarray()
    lowest = np.linalg.eigvalsh(precision)[:2]
    with pytest.raises(OracleError, match="not a covariance"):
        ug.fit_oracle(np.linalg.inv(precision - lowest.mean() * np.eye(300)))


@pytest.mark.parametrize("method", ["auto", "tree", "centroid", "blocks", "separators"])
def test_constants_and_copies_are_set_aside(method, chain):
    mixing = np.vstack([np.eye(100), np.zeros(100), -3 * np.eye(100)[7]])
    result = ug.fit_oracle(mixing @ chain(100) @ mixing.T, method=method)
    assert result.diagnostics.set_aside == {100: "its variance is 0", 101: "it is a multiple of 7"}
    np.testing.assert_allclose(result.precision.toarray(), np.pad(np.linalg.inv(chain(100)), (0, 2)), atol=1e-10)


@pytest.mark.parametrize("n_nodes", [8, 150])
def test_a_sum_of_two_is_set_aside(n_nodes, chain):
    mixing = np.vstack([np.eye(n_nodes), np.eye(n_nodes)[1] + np.eye(n_nodes)[5]])
    result = ug.fit_oracle(mixing @ chain(n_nodes) @ mixing.T)
    assert result.diagnostics.set_aside == {n_nodes: "it is a linear combination of 1, 5"}
    assert len(result.edges) == n_nodes - 1


def test_sizes_past_the_memory_are_refused(monkeypatch):
    with pytest.raises(ug.InputError, match="GB"):
        ug.fit_oracle(lambda i, j: 1 / 0, 10**12)
    monkeypatch.setattr(api, "free_memory", lambda: 3e6)
    with pytest.raises(ug.InputError, match="outgrow"):
        ug.fit_oracle(tree_oracle("star", 2000))
