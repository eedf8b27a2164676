import numpy as np
import pytest

import undergraph as ug
from undergraph.oracles import OracleError, QueryBudgetError, from_pairs
from undergraph.simulate.oracles import graph_oracle, tree_oracle


@pytest.fixture
def path(tmp_path):
    return tmp_path / "answers"


@pytest.mark.parametrize("method", ["auto", "tree", "centroid", "blocks", "separators"])
def test_budget_ends_with_the_edges_so_far(method, recorder):
    truth = graph_oracle("grid" if method == "auto" else "uniform", 400)
    needed = ug.fit_oracle(truth, method=method, certify=False).n_queries
    for budget in (0, 500, needed - 1):
        asked = recorder(truth)
        with pytest.raises(QueryBudgetError, match=f"max_queries={budget}") as stopped:
            ug.fit_oracle(asked.oracle, method=method, max_queries=budget, certify=False)
        partial = stopped.value.partial
        assert partial.n_queries == len(asked.pairs) <= budget
        assert partial.certified is False
    found = ug.simulate.compare(partial, truth)
    assert found.found > 100
    assert found.false <= found.found / 100
    assert ug.fit_oracle(truth, method=method, max_queries=needed, certify=False).n_queries == needed


def test_an_early_stop_leaves_the_likeliest_edges():
    truth = graph_oracle("grid", 400)
    with pytest.raises(QueryBudgetError) as stopped:
        ug.fit_oracle(truth, max_queries=8000)
    found = ug.simulate.compare(stopped.value.partial, truth)
    assert found.found > 50 + 5 * found.false


@pytest.mark.parametrize("truth", [("grid", False), ("uniform", True)])
def test_reruns_ask_nothing_twice(truth, path, recorder, assert_exact):
    truth = tree_oracle(truth[0], 300, logarithmic=True) if truth[1] else graph_oracle(truth[0], 300)
    asked = recorder(truth, fail_after=1000)
    with pytest.raises(KeyboardInterrupt):
        ug.fit_oracle(asked.oracle, cache=path)
    asked.fail_after = np.inf
    with pytest.raises(QueryBudgetError):
        ug.fit_oracle(asked.oracle, cache=path, max_queries=700)
    for _ in range(2):
        before = len(asked.pairs)
        result = ug.fit_oracle(asked.oracle, cache=path)
        assert_exact(result, truth)
        assert result.n_queries == len(asked.pairs) - before
    assert result.n_queries <= 20
    assert len(asked.pairs) == len(set(asked.pairs))
    assert ug.fit_oracle(asked.oracle, cache=path, max_queries=0).certified


def test_a_failing_pairwise_oracle_loses_no_answer(path, chain):
    matrix, asked = chain(40), []

    def flaky(row, column):
        if len(asked) == 100:
            asked.append(None)
            raise TimeoutError("no reply")
        asked.append((row, column))
        return matrix[row, column]

    with pytest.raises(OracleError, match="TimeoutError: no reply"):
        ug.fit_oracle(from_pairs(flaky, 40), cache=path)
    assert len(ug.fit_oracle(from_pairs(flaky, 40), cache=path).edges) == 39
    assert len(asked) == len(set(asked))


def test_a_file_cut_anywhere_is_mended(path, assert_exact):
    truth = tree_oracle("uniform", 100)
    ug.fit_oracle(truth, cache=path)
    whole = path.read_bytes()
    for length in (0, 5, 32, 37, 50, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert_exact(ug.fit_oracle(truth, cache=path), truth)
        assert_exact(ug.fit_oracle(truth, cache=path, max_queries=0), truth)


@pytest.mark.parametrize("n_nodes", [9, 200])
@pytest.mark.parametrize("budget", [None, 30])
def test_another_oracle_is_refused_and_the_file_kept(path, n_nodes, budget):
    if budget is None:
        ug.fit_oracle(graph_oracle("grid", n_nodes), cache=path)
    else:
        with pytest.raises(QueryBudgetError):
            ug.fit_oracle(graph_oracle("grid", n_nodes), cache=path, max_queries=budget)
    before, other, nodes = path.read_bytes(), graph_oracle("grid", n_nodes, rng=1), np.arange(n_nodes)
    for oracle, message in (
        (other, "another oracle"),
        (other.block(nodes, nodes), "another oracle"),
        (graph_oracle("grid", 50), f"{n_nodes} nodes"),
        (tree_oracle("path", n_nodes, logarithmic=True), "logarithms"),
    ):
        with pytest.raises(ug.InputError, match=message):
            ug.fit_oracle(oracle, cache=path)
        assert path.read_bytes() == before


def test_other_files_are_refused_untouched(path):
    truth = tree_oracle("uniform", 100)
    ug.fit_oracle(truth, cache=path)
    whole = path.read_bytes()
    for content, message in (
        (b"a,b\n1,2\n", "not a cache"),
        (whole[:16] + b"\x09" + whole[17:], "format version 9"),
        (whole[:200] + b"damage" + whole[206:], "damaged"),
    ):
        path.write_bytes(content)
        with pytest.raises(ug.InputError, match=message):
            ug.fit_oracle(truth, cache=path)
        assert path.read_bytes() == content
    with pytest.raises(ug.InputError, match="cannot be opened"):
        ug.fit_oracle(truth, cache=path.parent / "absent" / "answers")
