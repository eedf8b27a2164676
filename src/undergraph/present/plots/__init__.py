"""Pictures of a result, drawn with matplotlib."""

import io
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from undergraph.errors import InputError
from undergraph.present.annotations import Annotations, annotate
from undergraph.present.comparison import representatives
from undergraph.present.plots.curves import draw_filter, draw_path, draw_weights
from undergraph.present.plots.graph import Key, draw_graph, draw_key
from undergraph.present.plots.matrix import draw_matrix
from undergraph.present.scene import MUTED, build_scene
from undergraph.present.summary import headline
from undergraph.record import Comparison, Record
from undergraph.wording import counted, list_names

_INCHES = {"graph": (9.0, 6.5), "filter": (6.0, 4.0), "matrix": (7.5, 6.5), "path": (6.0, 4.0), "weights": (7.5, 4.0)}
_NEEDS = {
    "filter": "This result has no filter of its own.",
    "matrix": "A matrix shows one group or window.",
    "path": "Only the backward and bagging methods have a path.",
    "weights": "This result has no differences between groups or windows.",
}


def available_kinds(result: Record | Comparison) -> list[str]:
    if isinstance(result, Comparison):
        return ["graph", "weights"] if len(result.differences) else ["graph"]
    has = {"filter": result.filter is not None, "path": "backward_path" in result.diagnostics.details, "weights": False}
    return [kind for kind in _INCHES if has.get(kind, True)]


def plot(result: Record | Comparison, kind: str, *, ax: Axes | None, positions: Any, groups: Any) -> Axes:
    if kind not in available_kinds(result):
        reason = _NEEDS.get(str(kind), f"Unknown kind {kind!r}.")
        raise InputError(f"{reason} Choose from {list_names(available_kinds(result))}.")
    annotations = annotate(result.nodes, positions, groups)
    ax = ax or _window(kind).add_subplot()
    _draw(ax, result, kind, annotations)
    return ax


def plot_each(result: Comparison, labels: Sequence[Hashable] | None, *, positions: Any, groups: Any) -> list[Axes]:
    labels = representatives(result) if labels is None else labels
    if isinstance(labels, str) or not len(labels) or any(label not in result for label in labels):
        raise InputError(f"labels must be a list of some of these: {list_names(list(result))}.")
    annotations = annotate(result.nodes, positions, groups)
    return _draw_each(_window("graph"), result, labels, annotations)


def _window(kind: str) -> Figure:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=_INCHES[kind], layout="compressed")


def picture_bytes(result: Record | Comparison, annotations: Annotations, extension: str, kind: str = "graph") -> bytes:
    """The same bytes every time, without touching pyplot or needing a display."""
    figure, buffer = Figure(figsize=_INCHES[kind], layout="compressed"), io.BytesIO()
    undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "undergraph"}), warnings.catch_warnings():
        if extension == "svg":  # The viewer's fonts draw the text.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        if isinstance(result, Comparison) and kind == "graph":
            _draw_each(figure, result, representatives(result), annotations)
        else:
            _draw(figure.add_subplot(), result, kind, annotations)
        figure.savefig(buffer, format=extension, dpi=160, bbox_inches="tight", metadata=undated.get(extension))
    return buffer.getvalue()


def _draw(ax: Axes, result: Record | Comparison, kind: str, annotations: Annotations) -> None:
    if kind == "graph":
        scene = build_scene(result, annotations)
        backdrop = scene.views[-1] if isinstance(result, Comparison) else None
        draw_key(ax, draw_graph(ax, scene, scene.views[0], headline(result), backdrop))
    elif isinstance(result, Comparison):
        draw_weights(ax, result)
    elif kind == "matrix":
        draw_matrix(ax, result, annotations)
    elif kind == "filter":
        draw_filter(ax, result)
    else:
        draw_path(ax, result.diagnostics.details["backward_path"])


def _draw_each(figure: Figure, result: Comparison, labels: Sequence[Hashable], annotations: Annotations) -> list[Axes]:
    scene, key = build_scene(result, annotations), Key()
    n_columns = 2 if len(labels) == 4 else min(len(labels), 3)
    n_rows = -(-len(labels) // n_columns)
    figure.set_size_inches(6 * n_columns, 5 * n_rows)
    axes = [figure.add_subplot(n_rows, n_columns, 1 + at) for at in range(len(labels))]
    for ax, label in zip(axes, labels, strict=True):
        edges = scene.views[1 + list(result).index(label)]
        title = f"{'Group' if result.changes is None else 'From'} {edges.title}"
        key |= draw_graph(ax, scene, edges, f"{title}: {counted(len(result[label].edges), 'edge')}")
        ax.add_artist(Rectangle((0, 0), 1, 1, transform=ax.transAxes, fill=False, ec=MUTED, lw=0.5, clip_on=False))
    left_out = f" ({len(labels)} of the {len(result)} graphs are drawn)" if len(labels) < len(result) else ""
    figure.suptitle(headline(result) + left_out, fontsize=12)
    draw_key(figure, key)
    return axes
