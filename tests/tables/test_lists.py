import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from undergraph import InputError
from undergraph.tables.lists import read_edges, read_nodes
from undergraph.tables.states import read_states
from undergraph.tables.text import Reading

STATES = np.random.default_rng(0).choice(["sun", "rain", "light snow", "none"], 40).tolist()
LINES = "\n".join(STATES) + "\n"
WALKS = pd.DataFrame({"walk": np.repeat(["a", "b"], 20), "step": np.arange(40) % 20, "weather": STATES})
PAIRS = [("ant", "bee"), ("bee", "cow"), ("cow", "ant"), ("cow", "NA")]
EDGES = "".join(f"{first},{second}\n" for first, second in PAIRS)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "list.csv").write_text(text, encoding="utf-8")
        return tmp_path / "list.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "state\n" + LINES,
        "weather\n" + LINES,
        "A diary\n\nweather\n" + LINES + "\nSource: a window\n",
        "# exported today\nState \n" + LINES.replace("\n", "\n\n", 3),
        pd.Series(STATES).to_csv(),
        pd.DataFrame({"date": pd.date_range("2020", periods=40), "sky": STATES}).to_csv(index=False, sep=";"),
    ],
)
def test_one_sequence(text, saved):
    found = read_states(saved(text), Reading())
    assert (found.states.tolist(), found.segments) == (STATES, None)


@pytest.mark.parametrize(
    "text",
    [
        WALKS.to_csv(index=False),
        WALKS.to_csv(index=False, header=False),
        WALKS.iloc[:, ::-1].to_csv(sep="\t"),
        WALKS.sort_values(["step", "walk"]).to_csv(index=False),
        WALKS.assign(walk=WALKS.walk.where(WALKS.step == 0)).to_csv(index=False),
        WALKS.to_csv(index=False) + "Total,380,\n",
    ],
)
def test_several_sequences(text, saved):
    found = read_states(saved(text), Reading())
    assert found.states.tolist() == STATES
    assert_array_equal(found.segments, np.arange(40) // 20)


def test_numbered_and_missing_states(saved):
    assert read_states(saved("3\n1.0\nNA\n2\n1\n"), Reading()).states.tolist() == ["3", "1", None, "2", "1"]


def test_the_state_column_may_need_naming(saved):
    path = saved(WALKS.assign(mood=STATES[::-1]).to_csv(index=False))
    with pytest.raises(InputError, match="state="):
        read_states(path, Reading())
    assert read_states(path, Reading(), state="mood").states.tolist() == STATES[::-1]


def test_labels_that_differ_only_in_spelling(saved):
    path = saved("state\n" + LINES + "Rain\n")
    with pytest.raises(InputError, match=r"'rain' and 'Rain' \(row 42\)"):
        read_states(path, Reading())
    assert read_states(path, Reading(), labels="merge").states[-1] == "rain"
    assert read_states(path, Reading(), labels="exact").states[-1] == "Rain"


@pytest.mark.parametrize(
    "text",
    [
        EDGES,
        "source,target\n" + EDGES,
        "Node 1;Node 2\n" + EDGES.replace(",", ";"),
        "# a small graph\n" + EDGES.replace(",", " "),
        "Who meets whom,\n,\nfrom,to\n" + EDGES + "\n4 edges\n",
        "eater,eaten,grams\n" + EDGES.replace("\n", ",1.5\n") + "Total,,6\n",
        pd.DataFrame(PAIRS, columns=["source", "target"]).iloc[:, ::-1].to_csv(),
        pd.DataFrame(PAIRS).to_csv(),
    ],
)
def test_edge_lists(text, saved):
    assert read_edges(saved(text), Reading()).pairs == PAIRS


def test_numbered_nodes_are_not_taken_for_row_numbers(saved):
    pairs = [(str(node), str(node + 1)) for node in range(12)]
    text = "".join(f"{first} {second} 2\n" for first, second in pairs)
    assert read_edges(saved(text), Reading()).pairs == pairs


def test_a_first_row_that_may_be_a_header_or_an_edge(saved):
    path = saved("fox,hen\n" + EDGES)
    with pytest.raises(InputError, match="header_row=1 if it is the header"):
        read_edges(path, Reading())
    assert read_edges(path, Reading(header_row=1)).pairs == read_edges(path, Reading(), nodes={"ant"}).pairs == PAIRS
    assert read_edges(path, Reading(header_row=0)).pairs[0] == ("fox", "hen")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target\nant,\n" + EDGES, "Row 2 names only one end"),
        ("source,target\n" + EDGES + "ant,\n", "Row 6 names only one end"),
        ("ant\nbee\n", "two columns"),
    ],
)
def test_bad_edge_lists(text, message, saved):
    with pytest.raises(InputError, match=message):
        read_edges(saved(text), Reading())


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("names", ["abcdefg", "0123456"])
def test_an_adjacency_matrix_is_not_taken_for_a_list(header, index, names, saved):
    path = np.diag([1, 1, 1, 1, 1, 0], 1)
    text = pd.DataFrame(path + path.T, list(names), list(names)).to_csv(header=header, index=index)
    edges = read_edges(saved(text), Reading())
    assert [tuple(map(edges.nodes.index, pair)) for pair in edges.pairs] == [(node, node + 1) for node in range(5)]
    assert len(edges.nodes) == 7


def test_node_tables(saved):
    table = read_nodes(saved("Gauges\n\nnode;river;lat;lon\n007;Inn;48,5;−13,25\n12;Isar;47,25;11\n"))
    assert table.to_numpy().tolist() == [["007", "Inn", 48.5, -13.25], ["12", "Isar", 47.25, 11.0]]
    with pytest.raises(InputError, match="'north' in row 3"):
        read_nodes(saved("node,lat,lon\na,1,2\nb,north,3\nc,2,2\n"))


def test_a_table_of_samples_is_not_an_edge_list(tmp_path):
    rows = np.random.default_rng(0).standard_normal((20, 3))
    np.savetxt(tmp_path / "data.csv", rows, delimiter=",", header="a,b,c", comments="")
    with pytest.raises(InputError, match="measurements"):
        read_edges(tmp_path / "data.csv", Reading())
