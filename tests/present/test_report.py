import numpy as np
import pytest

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
    page, path, trouble = browser.new_page(), tmp_path / "report.html", []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, trouble.append)
    page.on("request", lambda request: request.url.startswith((path.as_uri(), "data:")) or trouble.append(request))

    def opened(result, **annotations):
        result.save(path, **annotations)
        page.goto(path.as_uri())
        page.wait_for_selector("canvas[data-drawn]")
        return page

    yield opened
    page.close()
    assert trouble == []


def column(page, number):
    return page.locator(f"#rows td:nth-child({number})").all_text_contents()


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
    page.locator("#slider").fill("80")
    sure = (result.edges["probability"] >= 0.9).sum()
    page.wait_for_selector(f'canvas[data-drawn="{sure}"]')
    assert (page.inner_text("#cut"), page.inner_text("#count")) == ("0.90", f"{sure} of 28 edges")
    assert len(column(page, 1)) == sure
    assert 0 < page.locator("#canvas").evaluate(INKED_PIXELS) < before


def test_sort_search_hover_and_zoom(show, make_result):
    result = make_result([f"n{index}" for index in range(12)], directed=True)
    page = show(result)
    for descending in (False, True):
        page.click("th:has-text('weight') button")
        expected = sorted(result.edges["weight"], reverse=descending)
        assert list(map(float, column(page, 3))) == pytest.approx(expected, abs=1e-3)

    page.fill("#search", "N1")
    own = result.edges.query("source == 'n1' or target == 'n1'")
    assert sorted(column(page, 2)) == sorted(own["target"])
    page.fill("#search", "nobody")
    assert column(page, 1) == []
    page.click("#reset")

    point_at(page, 1)
    assert page.inner_text("#tooltip").startswith(f"n1\n{len(own)} edges")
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
    assert markup in column(page, 1)
    assert markup in page.inner_text("#tooltip")
    assert "</script><img" in page.inner_text("#legend")
    assert "$title <i>" in page.inner_text("#diagnostics")
    assert page.locator("img, i").count() == 1


@pytest.mark.parametrize("probability", [None, np.ones(4)])
def test_certain_edges_are_cut_by_strength(show, make_result, probability):
    page = show(make_result(range(6), std_error=None, probability=probability, filter=None))
    page.locator("#slider").fill("100")
    assert (page.input_value("#measure"), page.inner_text("#count")) == ("strength", "1 of 4 edges")


def test_a_large_graph_says_what_it_leaves_out(show, make_result):
    page = show(make_result(range(8000)))
    assert "strongest part" in page.inner_text("#notes")
    page.click("#more")
    assert len(column(page, 1)) == 400
    page.fill("#search", column(page, 1)[0])
    assert page.evaluate("view.zoom") > 1
