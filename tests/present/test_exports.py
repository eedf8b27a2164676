import csv
import datetime
import io
import json
import os
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import undergraph as ug
from undergraph.present.edge_csv import edges_csv
from undergraph.present.save import atomic_path, check_output

VERSION_1 = Path(__file__).with_name("version-1.json")
READERS = {
    "graphml": nx.read_graphml,
    "gexf": nx.read_gexf,
    "json": lambda path: nx.node_link_graph(json.loads(path.read_text()), edges="edges"),
}


def with_every_member(make_result):
    names = ("a", 7, ("x", 2), pd.Timestamp("2020-03-01"), 2.5)
    diagnostics = ug.Diagnostics(
        n_rows=50,
        n_effective=40.5,
        set_aside={2.5: "constant", ("row", 1): "row numbers"},
        steps=("Ranked.",),
        n_factors=1,
        notices=("Few rows.",),
        details={"path": {"cost": [1.0, None]}},
    )
    members = {
        "factor_loadings": np.arange(5.0)[:, None] / 3,
        "transition": sp.csr_array(np.roll(np.eye(5), 1, axis=1)),
        "gap_law": np.array([0, 0.75, 0.25]),
        "n_queries": 12,
        "certified": False,
        "recipe": {"steps": [{"name": "ranks", "columns": [0, 2]}]},
        "kinds": ("nominal", "count", "ordinal", "continuous", "nominal"),
        "level_effects": pd.DataFrame(
            {
                "source": ["a", "a"],
                "target": [7, ("x", 2)],
                "source_level": ["red", 3],
                "target_level": [None, np.nan],
                "effect": [0.25, -0.5],
            }
        ),
        "node_columns": {"degree": np.arange(5), "predictability": np.array([0.5, 0.25, np.nan, 0, 1])},
        "instantaneous": make_result(names),
    }
    return make_result(
        names,
        directed=True,
        diagnostics=diagnostics,
        members=members,
        model=ug.Model("two lags", "lags", exact=False, lags=2, rivals=(("random gaps", "no better"),)),
        lag=np.array([1, 2, 1, 1, 2]),
        weight=np.array([0.5, -0.25, 0.1, 0.2, 1 / 3]),
        std_error=np.array([0.1, 0.1, 0.2, np.inf, 0.3]),
        scale=np.arange(1.0, 6.0),
        precision=sp.csr_array(sp.eye_array(5) / 3),
        self_loops=np.array([0, 0.5, 0, 0, 0]),
        spectrum=np.array([[-1.0, 1.0], [0.4, np.nan]]),
        filter=ug.Filter("tabulated", (0.5, 2.0), "laplacian", (-1.0, 1.0), 0.01, False),
    )


def assert_same(first, second):
    assert type(first) is type(second)
    for field in fields(first):
        one, other = getattr(first, field.name), getattr(second, field.name)
        if isinstance(one, pd.DataFrame):
            pd.testing.assert_frame_equal(one, other, check_exact=True)
        elif isinstance(one, ug.Recovery):
            assert_same(one, other)
        elif field.name == "results":
            assert list(one) == list(other)
            for label in one:
                assert_same(one[label], other[label])
        elif sp.issparse(one):
            np.testing.assert_array_equal(one.toarray(), other.toarray())
        elif isinstance(one, np.ndarray) or field.name == "node_columns":
            np.testing.assert_equal(one, other)
        else:
            assert one == other, field.name


def test_json_restores_every_member(make_result, tmp_path):
    result = with_every_member(make_result)
    assert [field.name for field in fields(result) if getattr(result, field.name) is None] == ["pair_evidence"]
    result.save(tmp_path / "all.json")
    assert_same(result, ug.load(tmp_path / "all.json"))
    json.loads((tmp_path / "all.json").read_text(), parse_constant=pytest.fail)


def test_a_pair_at_several_lags_is_stored(lagged, tmp_path):
    lagged.save(tmp_path / "lags.json")
    assert_same(lagged, ug.load(tmp_path / "lags.json"))


def test_only_files_that_version_1_would_misread_are_version_2(make_result, lagged, tmp_path):
    mixed = make_result(tuple("abc"), members={"kinds": ("nominal", "count", "count")})
    for result, version in (make_result(tuple("abc")), 1), (lagged, 2), (mixed, 2):
        result.save(tmp_path / "result.json")
        assert json.loads((tmp_path / "result.json").read_text())["format_version"] == version


def test_a_stored_file_of_version_1_loads(make_result):
    stored = ug.load(VERSION_1)
    assert stored.nodes == with_every_member(make_result).nodes
    assert stored.edges["weight"].tolist() == [0.5, 1 / 3, -0.25, 0.2, 0.1]
    assert (stored.self_loops, stored.filter.knots, stored.diagnostics.n_effective) == ({7: 0.5}, (-1.0, 1.0), 40.5)


@pytest.mark.parametrize(
    "names",
    [
        tuple(np.arange(4)),
        (1, "1", 1.5, None),
        (None, "None", "b", "c"),
        (("a", 1), ("a", 2), ("b", datetime.date(2020, 1, 1)), ("b", 2)),
        tuple(pd.date_range("2020-01-01", periods=4)),
        (b"\xff", "\x00\x1b", "\udc80", ""),
    ],
)
def test_names_of_any_type_survive(make_result, tmp_path, names):
    result = make_result(names)
    for extension in ("json", "graphml", "gexf", "csv", "nodes.csv"):
        result.save(tmp_path / f"graph.{extension}")
    assert (len(result.to_networkx()), result.to_networkx().size()) == (4, 2)
    assert_same(result, ug.load(tmp_path / "graph.json"))
    for extension in ("graphml", "gexf"):
        graph = READERS[extension](tmp_path / f"graph.{extension}")
        assert (len(graph), graph.size()) == (4, 2)


@pytest.mark.parametrize("extension", READERS)
@pytest.mark.parametrize("directed", [False, True])
def test_networkx_reads_the_whole_graph(make_result, odd, tmp_path, extension, directed):
    result, path = make_result(odd.nodes, directed=directed), tmp_path / f"graph.{extension}"
    result.save(path, positions={"NA": (1.5, 2)}, groups={"alone": "<&>"})
    graph = READERS[extension](path)
    assert (tuple(graph), graph.is_directed()) == (result.nodes, directed)
    np.testing.assert_array_equal(nx.to_numpy_array(graph), result.adjacency.toarray())
    for edge in result.edges.itertuples():
        stored = graph.edges[edge.source, edge.target]
        assert (stored["std_error"], stored["probability"]) == (edge.std_error, edge.probability)
    assert (nx.get_node_attributes(graph, "x"), nx.get_node_attributes(graph, "group")) == (
        {"NA": 1.5},
        {"alone": "<&>"},
    )


def test_to_networkx_keeps_names_directions_and_loops(make_result):
    result = with_every_member(make_result)
    graph = result.to_networkx()
    assert tuple(graph) == result.nodes
    np.testing.assert_array_equal(nx.to_numpy_array(graph), result.adjacency.toarray())
    assert graph.nodes[7] == {"self_loop": 0.5, "kind": "count"}


def test_pandas_reads_the_csv(odd, tmp_path):
    odd.save(tmp_path / "edges.CSV")
    table = pd.read_csv(tmp_path / "edges.CSV", keep_default_na=False, float_precision="round_trip")
    pd.testing.assert_frame_equal(table, odd.edges.replace("=1+1", "'=1+1"), check_exact=True)


def first_cells(result):
    return {cell for row in csv.reader(io.StringIO(edges_csv(result), newline="")) for cell in row[:2]}


@pytest.mark.parametrize("name", ["=A1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "-1+2", '=T("a,b")', "'=1"])
def test_no_name_opens_as_a_formula(make_result, name):
    assert first_cells(make_result((name, "b", "c"))) == {"source", "target", "'" + name, "b"}


@pytest.mark.parametrize("name", ["-3", "a=b", "'quoted'", "a;b", "a\rb"])
def test_other_names_are_written_as_they_are(make_result, name):
    assert name in first_cells(make_result((name, "b", "c")))


def test_a_name_with_a_semicolon_is_quoted(make_result):
    assert '\n"a;=1","b",' in edges_csv(make_result(("a;=1", "b", "c")))


def test_the_node_table_is_exported(odd, tmp_path):
    odd.save(tmp_path / "study.nodes.csv", groups=["@x"] * 10)
    table = pd.read_csv(tmp_path / "study.nodes.csv", keep_default_na=False, index_col=0)
    expected = odd.node_table.rename({"=1+1": "'=1+1"}).assign(group="'@x")
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)
    for extension in ("graphml", "gexf"):
        odd.save(tmp_path / f"graph.{extension}")
        graph = READERS[extension](tmp_path / f"graph.{extension}")
        for column, values in odd.node_table.items():
            assert nx.get_node_attributes(graph, column) == values.to_dict()


def test_unsigned_edges_and_their_levels_are_exported(mixed, tmp_path):
    for name in ("edges.csv", "levels.csv", "graph.graphml"):
        mixed.save(tmp_path / name)
    assert pd.read_csv(tmp_path / "edges.csv")["signed"].tolist() == [False, True, False]
    assert nx.read_graphml(tmp_path / "graph.graphml").edges["sex", "fate"]["signed"] is False
    lines = (tmp_path / "levels.csv").read_text().splitlines()
    assert lines[2:] == ["sex,fate,female,'=saved,0.5", "sex,fare,male,,-0.2"]


@pytest.mark.parametrize("extension", READERS)
def test_every_lag_and_direction_is_exported(lagged, tmp_path, extension):
    lagged.save(tmp_path / f"graph.{extension}")
    for graph in READERS[extension](tmp_path / f"graph.{extension}"), lagged.to_networkx():
        assert set(graph.edges(data="lag")) == set(lagged.edges[["source", "target", "lag"]].itertuples(index=False))


def test_the_same_row_graph_is_exported(lagged, odd, tmp_path):
    with atomic_path(tmp_path / "instantaneous.csv") as temporary:
        lagged.save(temporary)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "instantaneous.csv"), lagged.instantaneous.edges)
    with pytest.raises(ug.InputError, match="Only lagged links"):
        odd.save(tmp_path / "instantaneous.csv")


def test_groups_and_windows_are_restored_whole(groups, windows, tmp_path):
    for result in groups, windows, replace(windows, differences=windows.differences[:0], changes=windows.changes[:0]):
        result.save(tmp_path / "result.json")
        assert_same(result, ug.load(tmp_path / "result.json"))


def test_groups_are_exported(groups, tmp_path):
    for name in ("differences.csv", "graphs.csv", "graph.gexf"):
        groups.save(tmp_path / name)
    expected = groups.differences.assign(group_a="'=well")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "differences.csv"), expected)
    edges = pd.read_csv(tmp_path / "graphs.csv")
    assert edges.query("differs")[["source", "group"]].to_numpy().tolist() == [["a", "'=well"], ["c", "<i>ill"]]
    assert nx.read_gexf(tmp_path / "graph.gexf").size() == len(edges) == 9


def test_the_part_of_groups_holds_what_is_near_in_any(groups):
    part = groups.around("c")
    assert part.nodes == part["=well"].nodes == ("b", "c", "d")
    assert part.differences["source"].tolist() == ["c"]
    assert [len(own.edges) for own in part.values()] == [1, 1, 2]


def test_a_graph_without_edges_goes_into_every_format(make_result, tmp_path):
    result = make_result(("a", "b", "c"))
    result = replace(result, edges=result.edges.head(0), adjacency=sp.csr_array((3, 3)))
    for extension in (*READERS, "html", "svg"):
        result.save(tmp_path / f"empty.{extension}")
    assert [len(read(tmp_path / f"empty.{extension}")) for extension, read in READERS.items()] == [3, 3, 3]
    assert edges_csv(result) == "source,target,weight,std_error,probability\n"
    assert_same(result, ug.load(tmp_path / "empty.json"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "not whole JSON"),
        (lambda text: "[1]", "not a saved result"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 3'), "version 3"),
        (lambda text: text.replace('"weight": -0.25', '"weight": null'), "has no weight"),
        (lambda text: json.dumps(json.loads(text) | {"edges": json.loads(text)["edges"] * 2}), "listed twice"),
        (lambda text: text.replace('"directed": true', '"directed": false'), "listed twice"),
        (lambda text: text.replace('"source": "a"', '"source": "nobody"'), "damaged"),
    ],
)
def test_load_refuses_other_files(tmp_path, change, message):
    (tmp_path / "other.json").write_text(change(VERSION_1.read_text()))
    with pytest.raises(ug.InputError, match=message):
        ug.load(tmp_path / "other.json")


@pytest.mark.parametrize(("name", "message"), [("a.txt", r"\.graphml"), ("no/a.csv", "does not exist"), ("", "folder")])
def test_a_bad_path_is_refused_before_any_work(tmp_path, name, message):
    with pytest.raises(ug.InputError, match=message):
        check_output(tmp_path / name)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("old")
    with pytest.raises(ug.InputError, match="No space"), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise OSError(28, "No space left on device")
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["edges.csv"])


def test_saving_follows_a_link_and_keeps_permissions(odd, tmp_path):
    target, link = tmp_path / "private.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    odd.save(link)
    assert link.is_symlink()
    assert (target.read_text().startswith("source"), target.stat().st_mode & 0o777) == (True, 0o600)


def test_csv_and_json_load_no_heavy_library(tmp_path):
    script = f"""
import sys, undergraph as ug
result = ug.load({str(VERSION_1)!r})
result.summary(), repr(result)
for extension in ("csv", "json"):
    result.save("graph." + extension)
print([name for name in ("matplotlib", "networkx", "sklearn", "scipy.stats") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[]\n"
