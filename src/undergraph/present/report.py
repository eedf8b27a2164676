"""The report: one HTML file that needs no network. Its page, style and script are in `page/`."""

import base64
import hashlib
import json
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from undergraph import __version__
from undergraph.present.annotations import Annotations
from undergraph.present.markup import findings_html
from undergraph.present.names import edge_figures
from undergraph.present.plots import available_kinds, picture_bytes
from undergraph.present.scene import INK, NEGATIVE, POSITIVE, build_scene
from undergraph.present.summary import findings, headline
from undergraph.record import Record
from undergraph.wording import counted

_CAPTIONS = {
    "filter": "The filter f turns the graph's eigenvalues into those of the data. Dots, where drawn, are the data's "
    "own values: they follow the curve when the model is right.",
    "path": "Edges are removed one by one, and the answer is the last graph that still commutes with the data.",
}


def report_html(result: Record, annotations: Annotations) -> str:
    page = files("undergraph.present") / "page"
    script = "\n".join((page / name).read_text(encoding="utf-8") for name in ("graph.js", "table.js", "main.js"))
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


def _verdict(result: Record) -> str:
    """One line under the title, so that no warning is missed below the fold."""
    named = f"Filter: {escape(result.filter.name)}. " if result.filter else ""
    warnings = sum(finding.warning for finding in findings(result))
    return named + (f'<a href="#diagnostics">{counted(warnings, "caution")} to read.</a>' if warnings else "")


def _figure(result: Record, kind: str) -> str:
    picture = base64.b64encode(picture_bytes(result, Annotations(), "svg", kind)).decode()
    image = f'<img alt="Plot of the {kind}" src="data:image/svg+xml;base64,{picture}">'
    return f'<figure id="{kind}">{image}<figcaption>{_CAPTIONS[kind]}</figcaption></figure>'


def _page_data(result: Record, annotations: Annotations) -> dict[str, Any]:
    scene = build_scene(result, annotations)
    positions = scene.positions - scene.positions.min(axis=0)
    x, y = np.round(positions / (positions.max() or 1.0), 6).T
    figures = {column: scene.edges[column].tolist() for column in edge_figures(result)}
    return {
        "names": scene.names,
        "x": x.tolist(),
        "y": y.tolist(),
        "group": scene.group.tolist(),
        "legend": [group._asdict() for group in scene.legend],
        "source": scene.pairs[:, 0].tolist(),
        "target": scene.pairs[:, 1].tolist(),
        "figures": {
            column: [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]
            for column, values in figures.items()
        },
        "directed": bool(result.directed),
        "opacity": scene.opacity,
        "notes": scene.notes,
        "colours": {"positive": POSITIVE, "negative": NEGATIVE, "ink": INK},
    }
