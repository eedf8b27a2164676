"""Saving, loading and drawing a result."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import undergraph as ug
from benchmarks.browser import chromium
from benchmarks.harness import Row, Settings, seconds, timed
from undergraph.api.assemble import assemble
from undergraph.present.save import FORMATS
from undergraph.problem import GraphEstimate


def _planted(kind: str, n_nodes: int, rng: np.random.Generator) -> ug.Recovery:
    entries = sp.triu(ug.simulate.graph(kind, n_nodes, rng=rng)).tocoo()
    estimate = GraphEstimate(
        n_nodes,
        np.column_stack(entries.coords).astype(np.int64),
        entries.data / 8,
        "planted",
        std_error=rng.uniform(0.01, 0.02, entries.nnz),
        probability=rng.uniform(0.5, 1, entries.nnz),
        filter=ug.Filter("power", (0.0,)),
    )
    return assemble([f"node{index}" for index in range(n_nodes)], estimate)


def export_times(settings: Settings) -> Iterator[Row]:
    """Time to export

    `save` of a planted random graph with two edges a node, after imports. Pictures and the report
    show at most 5,000 nodes; the other formats hold the whole graph. Up to 20,000 edges, pictures, the
    report, GraphML and GEXF include the search for communities.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        warm_up = _planted("random", 10, settings.rng("warm"))
        warm_up.to_networkx()
        for extension in FORMATS:
            warm_up.save(folder / f"graph.{extension}")
        for n_nodes in settings.pick((100, 5000, 100_000), (100, 2000)):
            result = _planted("random", n_nodes, settings.rng("export", n_nodes))
            for extension in FORMATS:
                path = folder / f"graph.{extension}"
                _, elapsed = timed(partial(result.save, path))
                yield Row(f"{extension}, {n_nodes:,} nodes", f"{seconds(elapsed)}, {path.stat().st_size / 1e3:,.0f} kB")
            for case, call in (("load", partial(ug.load, folder / "graph.json")), ("to_networkx", result.to_networkx)):
                yield Row(f"{case}, {n_nodes:,} nodes", seconds(timed(call)[1]))


def _open(browser: Any, path: Path) -> None:
    page = browser.new_page()
    page.goto(path.as_uri())
    page.wait_for_selector("canvas[data-drawn]")
    page.screenshot(type="jpeg")
    page.close()


def report_opening(settings: Settings) -> Iterator[Row]:
    """Time to open the report

    From a new tab in headless Chromium, without a graphics card, to a screenshot of the drawn graph.
    """
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        path = Path(name) / "report.html"
        for kind in settings.pick(("random", "hubs", "grid"), ("random",)):
            result = _planted(kind, 5000, settings.rng("report", kind))
            result.save(path)
            _, elapsed = timed(partial(_open, browser, path), settings.pick(3, 1))
            yield Row(f"{kind}, 5,000 nodes, {len(result.edges):,} edges", seconds(elapsed), "3 s", elapsed <= 3)


PARTS = [export_times, report_opening]
