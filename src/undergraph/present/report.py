"""The report: one HTML file that needs no network. Its page, style and script are in `page/`."""

import base64
import hashlib
import json
import math
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
import pandas as pd

from undergraph import __version__
from undergraph.present.annotations import Annotations
from undergraph.present.edge_csv import guarded
from undergraph.present.edges import EdgeSet, has_quick_communities, whole
from undergraph.present.markup import findings_html
from undergraph.present.names import distinct_texts, one_line
from undergraph.present.nodes import node_table
from undergraph.present.plots import available_kinds, picture_bytes
from undergraph.present.scene import DIFFERING, INK, Scene, arrows, bends, build_scene, strokes
from undergraph.present.summary import findings, headline, level_notes
from undergraph.record import Comparison, Record
from undergraph.wording import counted

_SCRIPTS = ("graph.js", "gestures.js", "legend.js", "table.js", "main.js")
_CAPTIONS = {
    "filter": "The filter f turns the graph's eigenvalues into those of the data. Dots, where drawn, are the data's "
    "own values: they follow the curve when the model is right.",
    "path": "Edges are removed one by one, and the answer is the last graph that still commutes with the data.",
    "weights": "The pairs that most surely differ. A dotted line marks a change, at the window centred on it.",
}


def report_html(result: Record | Comparison, annotations: Annotations) -> str:
    page = files("undergraph.present") / "page"
    script = "\n".join((page / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    return Template((page / "report.html").read_text(encoding="utf-8")).substitute(
        title=headline(result),
        version=__version__,
        style=(page / "report.css").read_text(encoding="utf-8"),
        verdict=_verdict(result),
        findings=findings_html(result),
        figures="".join(_figure(result, kind) for kind in available_kinds(result) if kind in _CAPTIONS),
        data=json.dumps(_page_data(result, annotations), separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _verdict(result: Record | Comparison) -> str:
    """One line under the title, so that no warning is missed below the fold."""
    model = whole(result).model or whole(result).filter
    named = f"Model: {escape(model.name.rstrip('.'))}. " if model else ""
    warnings = sum(finding.warning for finding in findings(result))
    return named + (f'<a href="#diagnostics">{counted(warnings, "caution")} to read.</a>' if warnings else "")


def _figure(result: Record | Comparison, kind: str) -> str:
    picture = base64.b64encode(picture_bytes(result, Annotations(), "svg", kind)).decode()
    image = f'<img alt="Plot of the {kind}" src="data:image/svg+xml;base64,{picture}">'
    return f'<figure id="{kind}">{image}<figcaption>{_CAPTIONS[kind]}</figcaption></figure>'


def _page_data(result: Record | Comparison, annotations: Annotations) -> dict[str, Any]:
    graph = whole(result)
    nodes = node_table(graph, with_communities=has_quick_communities(graph))
    scene = build_scene(result, annotations, nodes["community"].to_numpy() if "community" in nodes else None)
    positions = scene.positions - scene.positions.min(axis=0)
    x, y = np.round(positions / (positions.max() or 1.0), 6).T
    texts = distinct_texts(graph.nodes)
    groups = annotations.groups and [annotations.groups[node] or "" for node in scene.nodes]
    levels = level_notes(graph) if graph is result else {}
    views = [_view_data(scene, view, levels) for view in scene.views]
    words = [
        *(texts[node] for node in scene.nodes),
        *(groups or ()),
        *levels.values(),
        *(view.title for view in scene.views),
    ]
    return {
        "names": scene.names,
        "labels": scene.labels,
        "x": x.tolist(),
        "y": y.tolist(),
        "style": scene.group.tolist(),
        "legend": [group._asdict() for group in scene.legend],
        "groups": groups and [one_line(group) for group in groups],
        "nodes": _columns(nodes.iloc[scene.nodes].dropna(axis=1, how="all")),
        "views": views,
        "notShown": [one_line(text) for text in np.delete(np.array(texts, object), scene.nodes)],
        "setAside": [[one_line(name), one_line(reason)] for name, reason in graph.diagnostics.set_aside.items()],
        "csvCells": [
            [one_line(text), guarded(text)] for text in dict.fromkeys(words) if guarded(text) != one_line(text)
        ],
        "fullWeight": scene.full_weight,
        "notes": scene.notes,
        "colours": {"ink": INK, "differing": DIFFERING},
    }


def _view_data(scene: Scene, edges: EdgeSet, levels: dict[tuple[int, ...], str]) -> dict[str, Any]:
    stroke, kinds = strokes(edges)
    figures = edges.figures
    if levels:
        figures = figures.assign(
            levels=[levels.get(tuple(pair), "") for pair in np.sort(scene.nodes[edges.pairs]).tolist()]
        )
    return {
        "title": edges.title,
        "source": edges.pairs[:, 0].tolist(),
        "target": edges.pairs[:, 1].tolist(),
        "figures": _columns(figures),
        "stroke": stroke.tolist(),
        "strokes": [kind._asdict() for kind in kinds],
        "arrow": arrows(edges).astype(int).tolist(),
        "bend": bends(edges).round(2).tolist(),
        "differing": edges.differing.tolist(),
        "opacity": scene.opacity(edges),
    }


def _columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    """Lists for the page, with numbers to six digits."""

    def cell(value: Any) -> Any:
        return value if not isinstance(value, float) else float(f"{value:.6g}") if math.isfinite(value) else None

    return {name: [cell(value) for value in values.tolist()] for name, values in table.items()}
