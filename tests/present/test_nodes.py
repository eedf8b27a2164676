from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import undergraph as ug
from undergraph.api.assemble import assemble
from undergraph.present.nodes import with_intervals
from undergraph.problem import GraphEstimate
from undergraph.simulate.markov import race

CHAIN = np.array([[0, 1], [1, 2], [2, 3], [3, 4]])


def by_hand(names, pairs, weight):
    sure = np.ones(len(pairs))
    return assemble(names, GraphEstimate(len(names), np.array(pairs), np.array(weight), "planted", sure / 10, sure))


@pytest.fixture
def chain():
    return by_hand(list("abcdef"), CHAIN, [0.4, -0.3, 0.2, 0.1])


@pytest.fixture(scope="module")
def samples():
    return race(n_nodes=20, n_samples=3000).samples


def test_degree_and_strength_ignore_signs(chain):
    table = chain.node_table
    assert list(table.index) == list("abcdef")
    assert table["degree"].tolist() == [1, 2, 2, 2, 1, 0]
    assert_allclose(table["strength"], [0.4, 0.7, 0.5, 0.3, 0.1, 0])
    assert table["predictability"].isna().all()


def test_lags_count_a_neighbour_once(lagged):
    table = lagged.node_table
    assert table[["degree", "in_degree", "out_degree"]].to_numpy().tolist() == [
        [1, 0, 1],
        [2, 2, 1],
        [1, 1, 1],
        [0] * 3,
    ]
    assert_allclose(table["strength"], [0.9, 1.4, 0.5, 0])
    assert lagged.evidence(("rain", "river"))["lag"].tolist() == [1, 2]
    assert lagged.around("dam").nodes == ("river", "dam")


@pytest.mark.parametrize("measured", [True, False])
def test_predictability_is_the_r_squared_on_the_neighbours(samples, measured):
    result = ug.fit(samples)
    result = result if measured else replace(result, node_columns={})
    centred, expected = samples - samples.mean(axis=0), []
    for column, near in zip(centred.T, result.adjacency.toarray() != 0, strict=True):
        fitted = centred[:, near] @ np.linalg.lstsq(centred[:, near], column)[0]
        expected.append(fitted.var() / column.var())
    assert_allclose(result.node_table["predictability"], expected, atol=0.02)


def test_communities_are_the_cliques_whatever_the_signs():
    pairs = [(i, j) for block in (range(4), range(4, 9)) for i in block for j in block if i < j] + [(3, 4)]
    signs = np.random.default_rng(0).choice([-0.2, 0.2], len(pairs))
    assert by_hand(range(10), pairs, signs).node_table["community"].tolist() == [1] * 4 + [0] * 5 + [2]


def test_intervals_have_the_subsamples_spread_about_the_results_figure(chain):
    halves = [dict.fromkeys(("degree", "strength", "predictability"), np.full(6, x)) for x in np.linspace(0, 0.4, 41)]
    table = with_intervals(chain, halves).node_table
    assert_allclose(table.loc[["b", "e"], ["strength_low", "strength_high"]], [[0.51, 0.89], [0, 0.29]])


def test_evidence_keeps_the_order_asked_and_goes_through_a_part(chain):
    result = replace(chain, pair_evidence=positions_as_evidence)
    table = result.evidence([("e", "c"), ("c", "b"), ("e", "c")])
    assert table.to_numpy().tolist() == [
        ["e", "c", 2, 4, 0, False],
        ["c", "b", -0.3, 0.1, 1, True],
        ["e", "c", 2, 4, 0, False],
    ]
    part = result.around("d")
    pd.testing.assert_frame_equal(part.evidence(("e", "c")), table[:1])
    assert result.evidence(result.edges)["edge"].all()
    assert result.evidence([]).empty


def positions_as_evidence(pairs):
    return pairs[:, 0], pairs[:, 1], np.zeros(len(pairs))


def test_a_loaded_result_answers_only_for_its_edges(chain, tmp_path):
    replace(chain, pair_evidence=positions_as_evidence).save(tmp_path / "chain.json")
    loaded = ug.load(tmp_path / "chain.json")
    assert loaded.evidence([("b", "a")])["weight"].tolist() == [0.4]
    with pytest.raises(ug.InputError, match="only for its edges"):
        loaded.evidence([("a", "c")])


def test_around_keeps_the_figures_of_the_whole_graph(chain, tmp_path):
    assert chain.around("a", steps=2).nodes == ("a", "b", "c")
    assert chain.around(["a", "f"], steps=0).edges.empty
    chain.around("c").save(tmp_path / "part.json")
    part = ug.load(tmp_path / "part.json")
    assert_allclose(part.adjacency.toarray(), chain.adjacency.toarray()[1:4, 1:4])
    assert part.node_table["degree"].tolist() == [2, 2, 2]
    assert "within 1 step of 'c'" in part.summary()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.around("z"), "'z' is not a node"),
        (lambda result: result.around([]), "at least one node"),
        (lambda result: result.around("a", steps=-1), "whole number"),
        (lambda result: result.evidence("ab"), "list of pairs"),
        (lambda result: result.evidence(("a", "z")), "'z' is not a node"),
        (lambda result: result.evidence([("a", "a")]), "two different nodes"),
    ],
)
def test_bad_requests_name_the_cause(chain, call, message):
    with pytest.raises(ug.InputError, match=message):
        call(chain)
