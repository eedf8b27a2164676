import io
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import undergraph as ug
from undergraph.cli.names import resolve_columns

NAMES = list("abcdef")
CHAIN = {frozenset(pair) for pair in pairwise(NAMES)}
COVARIANCE = 0.6 ** np.abs(np.subtract.outer(range(6), range(6)))
FRAME = pd.DataFrame(np.random.default_rng(0).multivariate_normal(np.zeros(6), COVARIANCE, 1200), columns=NAMES)
CHANGED = FRAME.assign(a=FRAME.a * np.repeat([1, -1], 600))


def printed(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


@pytest.fixture(autouse=True)
def inputs(command):
    FRAME.to_csv("data.csv", index=False)


@pytest.mark.parametrize(
    ("option", "typed", "meant"),
    [
        ("time", [True], True),
        ("time", ["false"], False),
        ("time", ["Day,7"], ["day", 7]),
        ("missing", [False], False),
        ("missing", ["-9,refused", "99"], ["-9", "refused", "99"]),
        ("missing", ["day,7=99", "0"], {"day": ["0", "99"], 7: ["0", "99"], "x=y": ["0"]}),
        ("kinds", ["ordinal"], "ordinal"),
        ("kinds", ["x=y=nominal", "day=S,M,>=L"], {"x=y": "nominal", "day": ["S", "M", ">=L"]}),
    ],
)
def test_typed_values(option, typed, meant):
    options = {option: typed}
    resolve_columns(options, ("day", 7, "x=y"))
    assert options == {option: meant}


def test_missing_values_and_kinds_reach_the_fit(command):
    coded = FRAME.astype(object).assign(f=np.digitize(FRAME.f, [-0.5, 0.5]))
    coded.loc[::7, "b"], coded.loc[::9, "c"] = -777, "refused"
    coded.to_csv("coded.csv", index=False)
    assert command("fit coded.csv --missing -777,refused --kinds f=nominal --no-time -o a.json").status == 0
    result = ug.load("a.json")
    assert set(map(frozenset, zip(result.edges.source, result.edges.target, strict=True))) == CHAIN
    assert result.kinds[-1] == "nominal"


def test_a_saved_result_lends_its_model(command):
    command("fit data.csv --factors 1 -o whole.json")
    assert command("fit data.csv --like whole.json -o again.json").status == 0
    assert ug.load("again.json").diagnostics.n_factors == 1
    assert "overwrite an input" in command("fit data.csv --like whole.json -o whole.json").err


def test_a_part_of_the_graph_its_nodes_and_evidence(command):
    assert command("fit data.csv --around C").pairs == {frozenset("bc"), frozenset("cd")}
    assert len(command("fit data.csv --around a --steps 3").pairs) == 3
    assert printed(command("fit data.csv --node-table -o a.csv")).degree.tolist() == [1, 2, 2, 2, 2, 1]
    assert printed(command("fit data.csv --evidence a,b --evidence a,f")).probability.round().tolist() == [1, 0]


def test_groups_and_windows_print_what_differs(command):
    CHANGED.assign(site=np.repeat(["north", "south"], 600)).to_csv("sites.csv", index=False)
    assert command("fit sites.csv --by site").pairs == {frozenset("ab")}
    weights = printed(command("fit sites.csv --by site --evidence a,b")).set_index("group").weight
    assert weights["north"] > 0.4 > -0.4 > weights["south"]
    assert command("fit sites.csv --drop site --window 300 --step 100").pairs == {frozenset("ab")}


def test_several_files_are_recordings_of_a_series(command):
    series = pd.DataFrame(np.random.default_rng(1).standard_normal((600, 3)), columns=list("abc"))
    series = series.assign(b=series.b + series.a.shift(2, fill_value=0), day=pd.date_range("2020", periods=600))
    series[:300][::-1].to_csv("one.csv", index=False)
    series[300:].iloc[:, ::-1].to_csv("two.csv", index=False)
    edges = printed(command("fit one.csv two.csv --lags 3 --time day"))
    assert edges[["source", "target", "lag"]].to_numpy().tolist() == [["a", "b", 2]]
    Path("bad.csv").write_text("a,b,c\n1,2\n3,4,5\n6,7,8\n")
    assert "In bad.csv: Row 2" in command("fit one.csv bad.csv").err


def test_our_own_edges_can_be_required(command):
    FRAME.set_axis(["-dCt", "+ctl", "@a", "=b", "'c", "-1"], axis=1).to_csv("signed.csv", index=False)
    command("fit signed.csv -o edges.csv")
    assert command("fit signed.csv --required edges.csv").pairs == command("fit signed.csv").pairs
    assert not command("fit signed.csv --forbidden edges.csv").pairs & command("fit signed.csv").pairs


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--step 5", "--step needs --window"),
        ("--steps 2", "--steps needs --around"),
        ("--by a --window 50", "--window does not apply to --by"),
        ("--by a --as chain", "--by does not apply to --as chain"),
        ("data.csv --as matrix", "takes one file"),
        ("--time a --no-time", "exclude each other"),
        ("--kinds nominal --kinds a=count", "not both"),
        ("--node-table --evidence a,b", "Only one table"),
        ("--like data.csv", "data.csv"),
    ],
)
def test_options_that_do_not_go_together(command, line, message):
    status, out, err = command(f"fit data.csv {line}")
    assert (status, out) == (2, "") and message in err


def test_states_are_put_in_order_and_may_be_missing(command):
    states = np.where(np.arange(300) % 50 == 7, "lost", np.array(list("xyz"))[np.arange(300) % 3])
    pd.DataFrame({"tick": np.arange(300), "room": states})[::-1].to_csv("log.csv", index=False)
    edges = printed(command("fit log.csv --as chain --state room --time tick --missing lost"))
    assert set(edges.source + edges.target) == {"xy", "yz", "zx"}
