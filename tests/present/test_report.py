import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

import undergraph as ug
from benchmarks.browser import chromium
from benchmarks.harness import Skipped

INKED_PIXELS = """canvas => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const bytes = copy.getImageData(0, 0, canvas.width, canvas.height).data;
    return bytes.filter((value, index) => index % 4 === 3 && value > 0).length;
}"""


@pytest.fixture(scope="module")
def browser():
    try:
        with chromium() as started:
            yield started
    except Skipped as reason:
        pytest.skip(str(reason))


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's report. The test fails on any console message, dialog or further request."""
    pages, path, trouble = [], tmp_path / "report.html", []

    def opened(result, device=None, **annotations):
        pages.append(page := browser.new_page(**device or {}))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, trouble.append)
        page.on("request", lambda request: request.url.startswith((path.as_uri(), "data:")) or trouble.append(request))
        result.save(path, **annotations)
        page.goto(path.as_uri())
        page.wait_for_selector("canvas[data-drawn]")
        return page

    yield opened
    for page in pages:
        page.close()
    assert trouble == []


def column(page, number):
    return page.locator(f"#rows td:nth-child({number})").all_text_contents()


def saved(page, button):
    with page.expect_download() as started:
        page.click(button)
    return started.value.path()


def point_at(page, node):
    left, top = page.evaluate(f"[view.left({node}), view.top({node})]")
    box = page.locator("#canvas").bounding_box()
    page.mouse.move(box["x"] + left, box["y"] + top)


def test_the_slider_removes_unsure_edges(show, make_result):
    result = make_result(range(30))
    page = show(result)
    before = page.locator("#canvas").evaluate(INKED_PIXELS)
    assert page.inner_text("#count") == "28 of 28 edges"
    assert page.locator("#filter img").evaluate("image => image.naturalWidth") > 0
    page.locator("#slider").fill("0.9")
    sure = (result.edges["probability"] >= 0.9).sum()
    page.wait_for_selector(f'canvas[data-drawn="{sure}"]')
    assert (page.input_value("#cut"), page.inner_text("#count")) == ("0.9", f"{sure} of 28 edges")
    assert len(column(page, 1)) == sure
    assert 0 < page.locator("#canvas").evaluate(INKED_PIXELS) < before


def test_sort_search_hover_and_zoom(show, make_result):
    result = make_result([f"n{index}" for index in range(12)], directed=True)
    page = show(result)
    for descending in (True, False):
        page.click("th:has-text('weight') button")
        expected = sorted(result.edges["weight"], reverse=descending)
        assert list(map(float, column(page, 3))) == pytest.approx(expected, abs=1e-3)

    page.fill("#search", "N1")
    own = result.edges.query("source == 'n1' or target == 'n1'")
    assert sorted(column(page, 2)) == sorted(own["target"])
    assert page.inner_text("#count") == f"{len(own)} of 12 edges"
    page.fill("#search", "nobody")
    assert (column(page, 1), page.inner_text("#count")) == ([], "0 of 12 edges")
    assert "No node or group matches" in page.inner_text("#why")
    page.click("#reset")

    point_at(page, 1)
    community = result.node_table.loc["n1", "community"]
    assert page.inner_text("#tooltip").startswith(f"n1\ncommunity {community}, {len(own)} edges")
    under_pointer, other = page.evaluate("[view.left(1), view.left(2)]")
    page.mouse.wheel(0, -400)
    page.wait_for_selector("#tooltip", state="hidden")
    assert page.evaluate("view.left(1)") == pytest.approx(under_pointer, abs=3)
    assert abs(page.evaluate("view.left(2)") - under_pointer) > 2 * abs(other - under_pointer)


def test_names_stay_text(show, make_result, odd):
    markup = odd.nodes[1]
    result = make_result(odd.nodes, diagnostics=ug.Diagnostics(set_aside={markup: "<!--"}, notices=("$title <i>",)))
    page = show(result, groups=[markup] * 10)
    point_at(page, 1)
    assert markup in page.locator("#rows .name").all_text_contents()
    assert markup in page.inner_text("#tooltip")
    assert "</script><img" in page.inner_text("#legend")
    assert "$title <i>" in page.inner_text("#diagnostics")
    assert page.locator("img, i").count() == 1


@pytest.mark.parametrize("probability", [None, np.ones(4)])
def test_certain_edges_are_cut_by_strength(show, make_result, probability):
    page = show(make_result(range(6), std_error=None, probability=probability, filter=None))
    page.locator("#slider").press("End")
    assert (page.input_value("#measure"), page.inner_text("#count")) == ("strength", "1 of 4 edges")


def test_a_large_graph_says_what_it_leaves_out(show, make_result):
    page = show(make_result(range(8000)))
    assert "strongest part" in page.inner_text("#notes")
    page.click("#more")
    assert len(column(page, 1)) == 400
    page.locator("#scroll").evaluate("box => box.scrollTop = 3000")
    page.click("th:has-text('probability') button")
    assert page.locator("#scroll").evaluate("box => box.scrollTop") == 0
    page.fill("#search", column(page, 1)[0])
    looking = page.evaluate("[view.zoom, view.centreX, view.centreY]")
    assert looking[0] > 1
    page.set_viewport_size({"width": 700, "height": 500})
    page.wait_for_function("() => view.height < 400")
    assert page.evaluate("[view.zoom, view.centreX, view.centreY]") == looking
    page.fill("#search", "7999")
    assert "7999 is not among the 5,000 nodes shown" in page.inner_text("#why")


def test_the_printed_cut_is_the_applied_one(show, make_result):
    result = make_result(
        range(60), weight=np.random.default_rng(1).uniform(0.231, 0.249, 58), probability=None, filter=None
    )
    page, cuts = show(result), []

    def assert_applied():
        cuts.append(float(page.input_value("#cut")))
        assert page.inner_text("#count") == f"{(result.edges['weight'] >= cuts[-1]).sum()} of 58 edges"

    for key in ("Home", "PageUp", "PageUp", "ArrowRight", "ArrowRight"):
        page.locator("#slider").press(key)
        assert_applied()
    page.fill("#cut", "0.24123")
    assert_applied()
    assert len(set(cuts)) == 6
    assert page.input_value("#slider") == "0.2412"


def test_the_listed_edges_and_the_picture_are_saved(show, odd):
    page = show(odd, groups=["=first"] * 5 + ["second"] * 5)
    page.fill("#cut", "0.6")
    page.fill("#search", "=first")
    in_first = odd.edges[["source", "target"]].isin(odd.nodes[:5]).any(axis=1)
    expected = odd.edges[in_first].query("probability >= 0.6")
    expected = expected.replace("=1+1", "'=1+1").reset_index(drop=True)
    table = pd.read_csv(saved(page, "#save-table"), keep_default_na=False)
    assert {"'=1+1", "two\nlines"} <= {*table["source"], *table["target"]}
    assert set(table["target_group"]) == {"'=first", "second"}
    pd.testing.assert_frame_equal(table[expected.columns], expected, rtol=1e-5)
    assert "hides 1 edge" in page.inner_text("#why")

    picture = imread(saved(page, "#save-picture"), "png")
    below_the_graph = picture[int(2.5 * page.evaluate("view.height")) :, :, :3]
    for group in page.evaluate("data.legend"):
        assert np.isclose(below_the_graph, to_rgb(group["colour"]), atol=0.01).all(axis=2).any()
    assert picture[..., 3].min() == 1

    page.select_option("#listing", "Nodes")
    assert pd.read_csv(saved(page, "#save-table"))["degree"].tolist() == odd.node_table["degree"].iloc[:5].tolist()


def test_back_restores_the_controls_with_the_graph(show, make_result):
    result = make_result(range(30), filter=None)
    page = show(result)
    page.select_option("#measure", "strength")
    page.fill("#cut", "0.2")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector(f'canvas[data-drawn="{(result.edges["weight"].abs() >= 0.2).sum()}"]')
    assert [page.input_value(control) for control in ("#measure", "#cut", "#slider")] == ["strength", "0.2", "0.2"]


def test_on_a_phone_a_tap_shows_weights_a_pinch_zooms_and_a_swipe_scrolls(show, make_result):
    result = make_result(range(12), filter=None)
    page = show(result, {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True})
    session, box = page.context.new_cdp_session(page), page.locator("#canvas").bounding_box()

    def move_fingers(starts, ends):
        for step, places in enumerate(np.linspace(starts, ends, 6).tolist()):
            points = [{"x": box["x"] + x, "y": box["y"] + y, "id": finger} for finger, (x, y) in enumerate(places)]
            session.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points}
            )
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    assert page.evaluate("document.documentElement.scrollWidth") == 390
    edge = next(result.edges.itertuples())
    left, top = page.evaluate(f"[view.left({edge.source}), view.top({edge.source})]")
    page.touchscreen.tap(box["x"] + left + 4, box["y"] + top)
    assert f"{edge.target}: {edge.weight:.3f}" in page.inner_text("#tooltip")
    assert page.is_visible("#tooltip")

    move_fingers([(170, 150), (170, 230)], [(170, 110), (170, 270)])
    assert page.evaluate("[view.zoom, scrollY, visualViewport.scale]") == pytest.approx([2, 0, 1], abs=0.05)
    centre = page.evaluate("[view.centreX, view.centreY]")
    move_fingers([(170, 300)], [(172, 100)])
    page.wait_for_function("() => scrollY > 100")
    assert page.evaluate("[view.centreX, view.centreY]") == centre


def test_long_names_are_listed_whole(show, make_result):
    names = [f"How satisfied are you, all in all, with the {thing} that we offer?" for thing in ("pay", "food", "desk")]
    page = show(make_result(names, filter=None))
    assert page.locator("#rows .name").all_text_contents() == names[:2]
    assert page.locator("#rows .name").first.evaluate("name => name.scrollWidth <= name.clientWidth")


def test_lags_and_levels_are_listed(show, lagged, mixed):
    page = show(lagged)
    assert column(page, 3) == ["1", "2", "0", "1", "3"]
    point_at(page, 2)
    assert "town, same row: 0.350\nfrom river, lag 1: 0.300\nto river, lag 3" in page.inner_text("#tooltip")
    page.select_option("#view", label="same-row links")
    assert column(page, 1) == ["dam"]
    page = show(mixed)
    assert column(page, 3) == ["±0.500", "-0.300", "±0.200"]
    assert column(page, 6)[1:] == ["", "sex = male goes with low fare"]


def test_groups_are_explored_on_one_layout(show, groups):
    page = show(groups)
    assert (page.inner_text("#count"), column(page, 6)) == ("2 of 2 differences", ["<i>ill"] * 2)
    assert pd.read_csv(saved(page, "#save-table"))["group_a"].tolist() == ["'=well"] * 2
    page.select_option("#view", label="<i>ill")
    assert (column(page, 1), column(page, 6)) == (["c", "b", "d"], ["yes", "", ""])
    assert "differs" in page.inner_text("#legend")
