import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

import undergraph as ug
from undergraph.present.annotations import Annotations, annotate
from undergraph.present.layout import layout
from undergraph.present.names import short_labels
from undergraph.present.scene import MAX_NODES, bends, build_scene

STATIONS = pd.DataFrame(
    {"river": ["Inn", "Isar", "Inn"], "node": ["c", "a", "b"], "lat": ["60", "59,5", "60.5"], "lon": [3, 1, 2]}
)


def pairs_of(kind, n_nodes):
    return np.column_stack(sp.triu(ug.simulate.graph(kind, n_nodes)).nonzero())


@pytest.mark.parametrize("n_nodes", [64, 900])
def test_a_grid_is_laid_out_flat(n_nodes):
    pairs = pairs_of("grid", n_nodes)
    points = layout(n_nodes, pairs, np.ones(len(pairs)))
    nearest = KDTree(points).query(points, k=2)[1][:, 1]
    assert len({tuple(sorted(pair)) for pair in enumerate(nearest)} - set(map(tuple, pairs))) < n_nodes / 100


@pytest.mark.parametrize("kind", ug.simulate.GRAPHS)
@pytest.mark.parametrize(("n_nodes", "stride"), [(4, 1), (4, 3), (50, 1), (50, 3), (600, 1)])
def test_no_two_nodes_coincide(kind, n_nodes, stride):
    pairs = pairs_of(kind, n_nodes)[::stride]
    points = layout(n_nodes + 2, pairs, np.ones(len(pairs)))
    assert KDTree(points).query(points, k=2)[0][:, 1].min() > 0.05


@pytest.mark.parametrize("seed", range(3))
def test_no_edge_runs_through_another_node(seed):
    rng = np.random.default_rng(seed)
    pairs = np.argwhere(np.triu(rng.random((20, 20)) < 0.25, 1))
    points = layout(20, pairs, rng.uniform(0.1, 0.4, len(pairs)))
    for ends in pairs:
        gaps = KDTree(np.delete(points, ends, axis=0)).query(np.linspace(*points[ends], 200))[0]
        assert gaps.min() > 0.011 * np.ptp(points, axis=0).max()  # A marker's radius, in widths of the picture.


def test_communities_colour_the_nodes_unless_groups_are_given(make_result):
    result = make_result(range(40))
    scene = build_scene(result, Annotations())
    labels = [scene.legend[index].label for index in scene.group]
    assert labels == [f"community {own}" for own in result.node_table["community"].iloc[:-1]] + ["(none)"]
    legend = build_scene(result, annotate(result.nodes, groups=np.arange(40) % 20)).legend
    assert len({group.colour for group in legend[:10]}) == 10
    assert len({group[1:] for group in legend}) == 20


def test_the_edges_of_one_pair_are_drawn_apart(lagged):
    edges = build_scene(lagged, Annotations()).views[0]
    assert edges.figures["lag"].tolist() == [1, 2, 0, 1, 3]
    assert_allclose(bends(edges), [0.18, 0.36, 0, 0.18, 0.18])


def test_long_names_are_told_apart():
    asked = ("How satisfied are you with", "How important to you is")
    topics = ("speed of delivery", "speed of support", "price")
    names = [f"{start} the {topic} at our shop in the last year?" for start in asked for topic in topics]
    labels = short_labels([*names, "short", "x" * 99], 28)
    assert len(set(labels)) == 8
    assert max(map(len, labels)) <= 28
    assert "delivery" in labels[0]
    twins = ["x" * 50 + middle + "x" * 50 for middle in "ab"]
    assert short_labels(twins, 24) == twins


def test_one_table_gives_positions_and_groups():
    found = annotate(("a", "b", "c", "d"), STATIONS, STATIONS)
    assert_array_equal(found.positions, [[1, 59.5], [2, 60.5], [3, 60], [np.nan, np.nan]])
    assert (found.geographic, found.groups) == (True, ["Isar", "Inn", "Inn", None])


@pytest.mark.parametrize(
    "positions",
    [
        [[1, 0], [0, 1]],
        {1: (0, 1), 0: (1, 0)},
        pd.DataFrame({"y": [0, 1], "x": [1, 0]}),
        pd.DataFrame({"id": ["1", "0"], "east": [0, 1], "north": [1, 0]}),
        pd.DataFrame({"x": [1, 0], "y": [0, 1], "note": ["p", "q"]}),
    ],
)
def test_positions_come_in_many_shapes(positions):
    assert_array_equal(annotate((0, 1), positions).positions, [[1, 0], [0, 1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positions": STATIONS.assign(node=["x", "y", "z"])}, "none of the nodes"),
        ({"positions": STATIONS[["node", "river"]]}, "two numbers"),
        ({"groups": ["one"]}, "all 3 nodes"),
        ({"groups": STATIONS[["node"]]}, "column of labels"),
    ],
)
def test_unusable_annotations_are_refused(options, message):
    with pytest.raises(ug.InputError, match=message):
        annotate(("a", "b", "c"), **options)


def test_a_map_keeps_its_shape_and_shows_unplaced_nodes(make_result):
    result = make_result(("a", "b", "c", "d"))
    scene = build_scene(result, annotate(result.nodes, STATIONS))
    assert_allclose(scene.positions[:3, 0], [0.5, 1, 1.5])
    assert scene.positions[3, 1] < 59.5
    assert "1 node" in scene.notes[0]


def test_a_large_graph_shows_its_strongest_edges(make_result):
    result = make_result(range(12_000))
    scene = build_scene(result, Annotations())
    assert MAX_NODES - 1 <= len(scene.names) <= MAX_NODES
    shown = np.array(scene.names, int)[scene.views[0].pairs]
    assert_array_equal(shown[:2500], result.edges[["source", "target"]].head(2500))
    assert "strongest part" in scene.notes[0]
