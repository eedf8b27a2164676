"""Pictures of a result, drawn with matplotlib."""

import io
import warnings
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from undergraph.errors import InputError
from undergraph.present.annotations import Annotations, annotate
from undergraph.present.plots.curves import draw_filter, draw_path
from undergraph.present.plots.graph import draw_graph
from undergraph.present.plots.matrix import draw_matrix
from undergraph.record import Record

_INCHES = {"graph": (9.0, 6.5), "filter": (6.0, 4.0), "matrix": (7.5, 6.5), "path": (6.0, 4.0)}


def plot(result: Record, kind: str, *, ax: Axes | None, positions: Any, groups: Any) -> Axes:
    if kind not in available_kinds(result):
        needs = {"filter": "This result has no filter.", "path": "Only method='backward' and 'bagging' have a path."}
        reason = needs.get(str(kind), f"Unknown kind {kind!r}.")
        raise InputError(f"{reason} Choose from {', '.join(map(repr, available_kinds(result)))}.")
    annotations = annotate(result.nodes, positions, groups)
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=_INCHES[kind], layout="compressed").add_subplot()
    _draw(ax, result, kind, annotations)
    return ax


def available_kinds(result: Record) -> list[str]:
    missing = {"filter": result.filter is None, "path": "backward_path" not in result.diagnostics.details}
    return [kind for kind in _INCHES if not missing.get(kind)]


def picture_bytes(result: Record, annotations: Annotations, extension: str, kind: str = "graph") -> bytes:
    """The same bytes every time, without touching pyplot or needing a display."""
    figure, buffer = Figure(figsize=_INCHES[kind], layout="compressed"), io.BytesIO()
    undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "undergraph"}), warnings.catch_warnings():
        if extension == "svg":  # The viewer's fonts draw the text.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        _draw(figure.add_subplot(), result, kind, annotations)
        figure.savefig(buffer, format=extension, dpi=160, bbox_inches="tight", metadata=undated.get(extension))
    return buffer.getvalue()


def _draw(ax: Axes, result: Record, kind: str, annotations: Annotations) -> None:
    if kind == "graph":
        draw_graph(ax, result, annotations)
    elif kind == "matrix":
        draw_matrix(ax, result, annotations)
    elif kind == "filter":
        draw_filter(ax, result)
    else:
        draw_path(ax, result.diagnostics.details["backward_path"])
