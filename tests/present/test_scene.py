import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

import undergraph as ug
from undergraph.present.annotations import Annotations, annotate
from undergraph.present.layout import layout
from undergraph.present.scene import MAX_NODES, build_scene

STATIONS = pd.DataFrame(
    {"river": ["Inn", "Isar", "Inn"], "node": ["c", "a", "b"], "lat": ["60", "59,5", "60.5"], "lon": [3, 1, 2]}
)


def pairs_of(kind, n_nodes):
    return np.column_stack(sp.triu(ug.simulate.graph(kind, n_nodes)).nonzero())


@pytest.mark.parametrize("n_nodes", [64, 900])
def test_a_grid_is_laid_out_flat(n_nodes):
    pairs = pairs_of("grid", n_nodes)
    points = layout(n_nodes, pairs)
    nearest = KDTree(points).query(points, k=2)[1][:, 1]
    assert {tuple(sorted(pair)) for pair in enumerate(nearest)} <= set(map(tuple, pairs))


@pytest.mark.parametrize("kind", ug.simulate.GRAPHS)
@pytest.mark.parametrize("n_nodes", [4, 50, 600])
@pytest.mark.parametrize("stride", [1, 3])
def test_no_two_nodes_coincide(kind, n_nodes, stride):
    points = layout(n_nodes + 2, pairs_of(kind, n_nodes)[::stride])
    assert KDTree(points).query(points, k=2)[0][:, 1].min() > 0.05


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
    shown = np.array(scene.names, int)[scene.pairs]
    assert_array_equal(shown, result.edges[["source", "target"]].head(len(shown)))
    assert "strongest part" in scene.notes[0]
