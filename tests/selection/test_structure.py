import numpy as np
import pytest

from undergraph.arrays import distinct, locate, no_pairs, pair_keys
from undergraph.selection.structure import learn_structure
from undergraph.simulate import markov

ALL_PAIRS = np.column_stack([np.repeat(np.arange(200), 200), np.tile(np.arange(200), 200)])
ALL_PAIRS = ALL_PAIRS[ALL_PAIRS[:, 0] < ALL_PAIRS[:, 1]]


def learn(family):
    graph = markov.wide(family, n_nodes=200, n_samples=1).adjacency.toarray() != 0
    return graph, learn_structure(200, np.argwhere(np.triu(graph)))


def test_key_sets():
    assert distinct(np.array([5, 1, 5, 3, 1])).tolist() == [1, 3, 5]
    position, present = locate(np.array([1, 3, 5]), np.array([5, 0, 3, 9]))
    assert present.tolist() == [True, False, True, False]
    assert position[present].tolist() == [2, 1]


@pytest.mark.parametrize("family", ["random", "grid", "cliques", "empty"])
def test_wedges_are_the_pairs_with_common_neighbours(family):
    graph, prior = learn(family)
    shared = np.triu(graph.astype(int) @ graph, 1)
    assert prior.wedge_keys.tolist() == pair_keys(np.argwhere(shared)).tolist()
    assert prior.wedge_class.tolist() == np.minimum(shared[shared > 0], 3).tolist()


def test_a_random_graph_moves_the_odds_little():
    assert np.abs(learn("random")[1].offset(ALL_PAIRS)).mean() < 0.3
    assert not learn_structure(200, no_pairs()).offset(ALL_PAIRS).any()


def test_hubs_attract_edges_and_the_odds_still_average_one():
    graph, prior = learn("hubs")
    offset, degrees = prior.offset(ALL_PAIRS), graph.sum(axis=0)[ALL_PAIRS].prod(axis=1)
    assert offset[degrees > 100].mean() > offset[degrees < 10].mean() + 2
    assert np.exp(offset).mean() == pytest.approx(1, abs=0.15)


def test_an_edge_does_not_count_itself():
    prior = learn_structure(200, np.column_stack([np.zeros(100, int), np.arange(1, 101)]))
    assert prior.attraction > 0
    assert prior.offset(np.array([[0, 1]])) == pytest.approx(prior.offset(np.array([[0, 150]])), abs=0.02)


def test_triangles_are_favoured_among_cliques_and_not_in_a_grid():
    assert np.diff(learn("cliques")[1].offset(np.array([[0, 100], [0, 1]])))[0] > 5
    grid, pairs = learn("grid")[1], np.array([[0, 100], [0, 2]])
    assert np.diff(grid.offset(pairs))[0] < 0
    assert np.diff(grid.without_penalties().offset(pairs))[0] == 0
