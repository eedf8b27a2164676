import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import poisson

import undergraph as ug
from undergraph.processes.chains import reversibility
from undergraph.simulate import compare, graph, processes
from undergraph.tables.states import as_states
from undergraph.tables.walks import read_walks


@pytest.fixture(scope="module")
def hidden():
    return processes.chain(30_000, rng=1)


def said(result, words):
    return any(words in notice for notice in result.diagnostics.notices)


def test_graph_transition_and_gaps_are_recovered(hidden):
    result = ug.fit_chain(hidden.samples)
    assert compare(result, hidden).errors == 0
    assert not result.directed
    assert result.diagnostics.goodness_of_fit.fits
    assert not result.diagnostics.notices
    assert_allclose(result.gap_law[:6], poisson.pmf(np.arange(6) - 1, 1.5), atol=0.02)
    assert_allclose(result.transition.sum(axis=1), 1)
    step = result.transition.toarray()
    assert_allclose(np.sqrt(step * step.T), result.adjacency.toarray(), atol=1e-12)
    edges = result.edges
    z_scores = (edges.weight - hidden.adjacency[edges.source.to_numpy(), edges.target.to_numpy()]) / edges.std_error
    assert 0.5 < z_scores.std() < 1.6


@pytest.mark.parametrize(
    ("gaps", "law"),
    [
        ("geometric", [0, 0.5, 0.25, 0.125]),
        (1, [0, 1]),
        (3, [0, 0, 0, 1]),
        (lambda rng, count: rng.choice([1, 4], count), [0, 0.5, 0, 0, 0.5]),
        (lambda rng, count: rng.poisson(2, count), poisson.pmf(range(4), 2)),
    ],
)
def test_other_gap_laws(gaps, law):
    hidden = processes.chain(30_000, gaps=gaps, rng=2)
    result = ug.fit_chain(hidden.samples)
    assert compare(result, hidden).errors == 0
    assert_allclose(result.gap_law[: len(law)], law, atol=0.05)


def test_even_gaps_are_seen_through_where_the_graph_has_odd_cycles():
    cases = [processes.chain(20_000, gaps=2, rng=seed) for seed in range(5)]
    assert sum(compare(ug.fit_chain(case.samples), case).errors == 0 for case in cases) >= 3


def test_a_non_reversible_chain_is_directed():
    hidden = processes.directed_chain(100_000, gaps="geometric", rng=3)
    result = ug.fit_chain(hidden.samples)
    assert result.directed is True
    assert said(result, "not reversible")
    assert compare(result, hidden, directed=True).errors == 0
    assert_allclose(result.transition.toarray(), hidden.adjacency.toarray(), atol=0.04)
    assert not ug.fit_chain(hidden.samples[:5000], directed=False).directed


def test_reversibility_holds_its_level_for_walks_that_all_start_in_one_state():
    rng = np.random.default_rng(0)
    weights = graph("hubs", 8).toarray()
    step, visits = weights / weights.sum(axis=1, keepdims=True), [3000, 900, 500, 100, 50, 400, 30, 200]
    p_values = [reversibility(rng.multinomial(visits, step).astype(float)) for _ in range(200)]
    assert 0.03 < np.mean(np.array(p_values) < 0.1) < 0.17


def test_walks_that_end_in_a_trap_are_directed():
    assert ug.fit_chain([list("ababcbcz")] * 50).directed


def test_uneven_holding_becomes_self_loops(hidden):
    holding = np.linspace(0.1, 3, 15)
    sticky = processes.chain(50_000, graph=hidden.adjacency + sp.diags_array(holding), gaps="geometric")
    result = ug.fit_chain(sticky.samples)
    assert compare(result, sticky).errors == 0
    assert np.corrcoef(result.transition.diagonal(), sticky.adjacency.diagonal())[0, 1] > 0.95


def test_a_dense_chain_gives_its_observed_steps():
    weights = np.random.default_rng(0).exponential(size=(45, 45))
    states = processes.chain(100_000, graph=weights, gaps=1).samples
    result, counts = ug.fit_chain(states), read_walks(states).counts()
    assert said(result, "No sparse graph")
    assert result.gap_law is None
    assert_allclose(result.transition.toarray(), counts / counts.sum(axis=1, keepdims=True))


def test_lost_information_is_reported():
    assert said(ug.fit_chain(processes.chain(20_000, graph=graph("grid", 16), gaps=2).samples), "do not identify")
    mixed = ug.fit_chain(processes.chain(5000, gaps=80).samples)
    assert mixed.edges.empty
    assert said(mixed, "too far apart")
    assert said(ug.fit_chain(processes.chain(600).samples), "probably missing")


def test_relabelling_relabels_the_answer(hidden):
    words = np.array([f"s{state * 7 % 15:02}" for state in range(15)])
    result = ug.fit_chain(words[hidden.samples].tolist())
    assert result.nodes == tuple(sorted(words))
    order = np.argsort(words)
    assert compare(result, hidden.adjacency[order][:, order]).errors == 0


def test_states_that_never_communicate_and_one_seen_only_last(hidden):
    other = processes.chain(30_000, rng=5)
    result = ug.fit_chain([hidden.samples, [*(other.samples + 15), 99]])
    assert result.nodes == (*range(30), 99)
    assert compare(result, sp.block_diag([hidden.adjacency, other.adjacency, [[0]]])).errors == 0
    assert said(result, "2 components")
    assert said(result, "No step was seen from 99")
    assert_allclose(result.transition.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("states", "segments"),
    [
        ([list("aab"), list("ba")], None),
        ([("a", "a", "b"), ("b", "a")], None),
        (["a", "a", "b", None, "b", "a"], None),
        (pd.Series(["a", "a", "b", np.nan, "b", "a"], dtype="category"), None),
        (list("abaab"), [1, 2, 1, 2, 1]),
        (pd.DataFrame({"walk": list("xxxyy"), "state": list("aabba")}), "walk"),
        (np.array([[0, 0, 1], [1, 0, np.nan]]), None),
        ([(0, 0), (0, 0), (0, 1), None, (0, 1), (0, 0)], None),
    ],
)
def test_no_step_is_counted_across_a_break(states, segments):
    assert_array_equal(read_walks(*as_states(states, segments, None)[:2]).counts(), [[1, 1], [1, 0]])


def test_labels_of_mixed_kinds_keep_their_order():
    assert ug.fit_chain([2, "2", (1, 2), "2"] * 20).nodes == (2, "2", (1, 2))


def test_forbidden_required_and_fdr(hidden):
    edge, absent = (
        np.argwhere(hidden.adjacency.toarray())[0],
        np.argwhere(np.triu(hidden.adjacency.toarray() == 0, 1))[0],
    )
    result = ug.fit_chain(hidden.samples, forbidden=[tuple(edge)], required=[tuple(absent)])
    assert result.adjacency[tuple(edge)] == 0
    assert tuple(absent) in set(zip(result.edges.source, result.edges.target, strict=True))
    few = hidden.samples[:1000]
    assert len(ug.fit_chain(few, fdr=1e-4).edges) < len(ug.fit_chain(few).edges)


@pytest.mark.parametrize("method", ["backward", "bagging"])
@pytest.mark.parametrize("simulate", [processes.chain, processes.directed_chain])
def test_the_papers_methods(method, simulate):
    hidden = simulate(1_000_000, gaps="geometric")
    result = ug.fit_chain(hidden.samples, method=method)
    assert compare(result, hidden, directed=True).errors == 0
    assert_allclose(result.transition.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("states", "options", "message"),
    [
        ([], {}, "at least two"),
        ([["a"], ["b"]], {}, "at least two"),
        ("abab", {}, r"list\(text\)"),
        ([{1}, {2}], {}, "must be labels"),
        (np.linspace(0, 1, 1000), {}, "fit_series"),
        (pd.DataFrame({"a": [1, 2], "b": [1, 2]}), {}, "one column"),
        ([1, 2, 1], {"segments": [1, 1]}, "each of the 3"),
        ([1, 2, 1], {"method": "tree"}, "Unknown method"),
        ([1, 2, 1], {"n_paths": 3}, "no option n_paths"),
        ([1, 2, 1], {"directed": "yes"}, "directed must"),
        ([1, 2, 1], {"forbidden": [(1, 3)]}, "not a node"),
    ],
)
def test_bad_input_is_refused(states, options, message):
    with pytest.raises(ug.InputError, match=message):
        ug.fit_chain(states, **options)


def test_a_large_directed_chain_is_not_taken_for_a_dense_one():
    hidden = processes.directed_chain(500_000, graph=graph("hubs", 45))
    assert compare(ug.fit_chain(hidden.samples), hidden, directed=True).errors <= 2


def test_a_file_of_states(tmp_path):
    path = tmp_path / "walks.csv"
    pd.DataFrame({"visit": np.repeat([1, 2], 40), "state": list("ab" * 20 + "cd" * 20)}).to_csv(path, index=False)
    result = ug.fit_chain(str(path), segments="visit")
    assert result.edges[["source", "target"]].sort_values("source").to_numpy().tolist() == [["a", "b"], ["c", "d"]]
