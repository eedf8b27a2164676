from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.testing import assert_allclose

import undergraph as ug


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_the_graph_has_a_line_for_each_edge(make_result, ax):
    result, positions = make_result(range(9)), np.random.default_rng(0).random((9, 2))
    assert result.plot(ax=ax, positions=positions) is ax
    drawn = {segment.tobytes() for lines in ax.collections for segment in lines.get_segments()}
    assert drawn == {positions[[edge.source, edge.target]].tobytes() for edge in result.edges.itertuples()}
    assert {text.get_text() for text in ax.texts} == set("012345678")


def test_names_stay_text(odd, tmp_path):
    odd.save(tmp_path / "graph.svg", groups=["_first", r"$\oops$"] * 5)
    texts = set(ElementTree.parse(tmp_path / "graph.svg").getroot().itertext())
    assert {r"$\frac{a$", "=1+1", "_first", r"$\oops$", r"two\nlines"} <= texts


def test_the_matrix_shows_the_weights(make_result, ax):
    result = make_result((r"$\oops$", "b", "c", "d"), directed=True)
    result.plot("matrix", ax=ax).figure.draw_without_rendering()
    assert_allclose(ax.images[0].get_array(), result.adjacency.toarray())
    assert tuple(label.get_text() for label in ax.get_yticklabels()) == result.nodes


def test_the_filter_is_drawn_against_markov(make_result, ax):
    spectrum = np.array([[-0.5, 0.2, 0.8], [0.6, 1.2, 2.3]])
    result = make_result(range(5), spectrum=spectrum)
    estimate, markov = result.plot("filter", ax=ax).lines
    t = estimate.get_xdata()
    assert_allclose([estimate.get_ydata(), markov.get_ydata()], [result.filter(t), 1 / (1 - t)])
    assert_allclose(ax.collections[0].get_offsets(), spectrum.T)


def test_the_backward_path_marks_the_chosen_graph(ax):
    result = ug.fit(ug.simulate.twelve(2000).samples, method="backward")
    lines = result.plot("path", ax=ax).lines
    assert_allclose(lines[0].get_xdata(), result.diagnostics.details["backward_path"]["n_edges"])
    assert lines[-1].get_xdata()[0] == len(result.edges)


@pytest.mark.parametrize(("kind", "message"), [("path", "backward"), ("pie", "Unknown kind")])
def test_a_plot_that_does_not_exist_is_refused(odd, kind, message):
    with pytest.raises(ug.InputError, match=message):
        odd.plot(kind)


def test_a_picture_is_the_same_every_time(make_result, tmp_path):
    result = make_result(range(400), directed=True)
    for name in ("a.png", "b.png", "a.pdf", "b.pdf"):
        result.save(tmp_path / name)
    for extension in ("png", "pdf"):
        assert (tmp_path / f"a.{extension}").read_bytes() == (tmp_path / f"b.{extension}").read_bytes()
    assert 0.01 < (imread(tmp_path / "a.png")[..., 0] < 0.9).mean() < 0.5


def legend_of(owner):
    return [text.get_text() for text in owner.get_texts() if "community" not in text.get_text()]


def test_lags_and_unsigned_edges_are_explained(lagged, mixed, ax):
    lagged.plot(ax=ax)
    assert sorted(text.get_text() for text in ax.texts if text.get_text().isdigit()) == ["1", "1", "2", "3"]
    assert (len(ax.collections[-1].get_offsets()), legend_of(ax.get_legend())[-1]) == (4, "same row")
    assert legend_of(mixed.plot(ax=Figure().add_subplot()).get_legend()) == ["negative weight", "no sign"]


def test_groups_share_a_layout_and_mark_their_differences(groups):
    axes = groups.plot_each()
    plt.close(axes[0].figure)
    places = [np.vstack([line.get_xydata() for line in ax.lines]) for ax in axes]
    assert_allclose(places[0], places[2])
    bands = [[lines for lines in ax.collections if lines.zorder == 1] for ax in axes]
    assert [sum(len(lines.get_segments()) for lines in own) for own in bands] == [2, 0, 2]
    with pytest.raises(ug.InputError, match="some of these: '=well'"):
        groups.plot_each(["nobody"])


def test_windows_are_drawn_for_each_period_and_along_time(windows, ax, tmp_path):
    windows.save(tmp_path / "windows.svg")
    texts = ElementTree.parse(tmp_path / "windows.svg").getroot().itertext()
    assert [text[:15] for text in texts if text.startswith("From")] == ["From 2020-01-01", "From 2020-10-27"]
    _, gone, new, change = windows.plot("weights", ax=ax).lines
    assert_allclose([gone.get_ydata(), new.get_ydata()], [[0.4, 0.4, 0, 0, 0], [0, 0, 0.35, 0.35, 0.35]])
    assert change.get_xdata()[0] == 1.5
