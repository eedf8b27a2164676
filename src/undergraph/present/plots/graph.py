"""The graph as nodes and lines."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from undergraph.arrays import Floats
from undergraph.present.annotations import Annotations
from undergraph.present.names import one_line
from undergraph.present.plots.style import literal_text, set_heading
from undergraph.present.scene import INK, NEGATIVE, POSITIVE, Scene, build_scene
from undergraph.present.summary import headline
from undergraph.record import Record

_MARKERS = {"circle": "o", "square": "s", "triangle": "^", "diamond": "D"}
_DASHES = (0, (2.5, 1.5))
_ALL_LABELS_NODES = 150
_HUB_LABELS = 10
_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])


def draw_graph(ax: Axes, result: Record, annotations: Annotations) -> None:
    scene = build_scene(result, annotations)
    points_per_unit = _frame(ax, scene.positions)
    page_side = np.sqrt(ax.bbox.width * ax.bbox.height) * 72 / ax.figure.dpi
    diameter = float(np.clip(page_side / 6.5 / np.sqrt(len(scene.names)), 1.7, 10))
    _draw_edges(ax, scene, diameter, result.directed)
    handles: list[Artist] = []
    for index, (label, colour, shape) in enumerate(scene.legend):
        rim = (INK, diameter / 14) if label else ("white", diameter / 10 * (diameter > 3))
        style: dict[str, Any] = {"marker": _MARKERS[shape], "linestyle": "", "color": colour, "markeredgecolor": rim[0]}
        size = max(diameter, min(1.5 * diameter, 6) if label else 0) * (0.85 if shape in ("square", "diamond") else 1)
        ax.plot(*scene.positions[scene.group == index].T, markersize=size, markeredgewidth=rim[1], zorder=3, **style)
        if label:
            handles.append(Line2D([], [], markersize=7, markeredgewidth=0.5, **style))
    labels = [group.label for group in scene.legend if group.label]
    if (scene.edges["weight"] < 0).any():
        handles += [Line2D([], [], color=POSITIVE), Line2D([], [], color=NEGATIVE, linestyle=_DASHES)]
        labels += ["positive weight", "negative weight"]
    if handles:
        legend = ax.legend(
            handles, ["label"] * len(handles), loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False, fontsize=8,
            ncols=max(1, int(ax.bbox.width * 72 / ax.figure.dpi / (40 + 5 * max(map(len, labels))))),
        )  # fmt: skip
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, **literal_text())
    _draw_labels(ax, scene, points_per_unit, diameter)
    set_heading(ax, headline(result), scene.notes)


def _frame(ax: Axes, positions: Floats) -> float:
    """Set equal scales, and return the number of typographic points in a unit of the layout."""
    low, high = positions.min(axis=0), positions.max(axis=0)
    margin = 0.05 * ((high - low).max() or 1.0)
    ax.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))
    scale = (np.array(ax.bbox.size) * 72 / ax.figure.dpi / (high - low + 2 * margin)).min()
    ax.set_aspect("equal")
    ax.set_axis_off()
    return float(scale)


def _draw_edges(ax: Axes, scene: Scene, diameter: float, directed: bool) -> None:
    """Width shows the weight, and faintness shows doubt."""
    if not len(scene.pairs):
        return
    weight = scene.edges["weight"].to_numpy(float)
    strength = np.minimum(np.abs(weight) / (np.quantile(np.abs(weight), 0.98) or 1.0), 1)
    widths = max(diameter, 3.5) * (0.06 + 0.2 * strength)
    colours = to_rgba_array([POSITIVE, NEGATIVE])[(weight < 0).astype(int)]
    probability = np.asarray(scene.edges.get("probability", 1.0))
    colours[:, 3] = scene.opacity * (0.2 + 0.8 * probability**2)
    segments = scene.positions[scene.pairs]
    for chosen, style in ((weight >= 0, "solid"), (weight < 0, _DASHES)):
        lines = LineCollection(list(segments[chosen]), colors=colours[chosen], linewidths=widths[chosen])
        lines.set(linestyle=style)
        ax.add_collection(lines, autolim=False)
    if directed:
        along = segments[:, 1] - segments[:, 0]
        heading = along / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-300) * diameter / 72
        ax.quiver(
            *(segments[:, 0] + 0.7 * along).T, *heading.T, color=colours[:, :3], pivot="middle", units="inches",
            scale_units="inches", scale=1, width=diameter / 720, headwidth=7, headlength=10, headaxislength=8.5,
        )  # fmt: skip


def _draw_labels(ax: Axes, scene: Scene, points_per_unit: float, diameter: float) -> None:
    """Best-connected nodes first, each on its emptiest side. A label that would cover another is left out."""
    n_nodes = len(scene.names)
    font_size = 9.0 if n_nodes <= 40 else 7.0
    centres = scene.positions * points_per_unit
    degree = np.bincount(scene.pairs.ravel(), minlength=n_nodes)
    order = np.argsort(-degree, kind="stable")
    if n_nodes > _ALL_LABELS_NODES:
        order = order[:_HUB_LABELS][degree[order[:_HUB_LABELS]] > 4 * degree.mean()]
    offsets = _DIRECTIONS / np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True) * (diameter / 2 + 1.5)
    ends = centres[scene.pairs[:2000]]
    on_edges = np.vstack([ends[:, 0] + share * (ends[:, 1] - ends[:, 0]) for share in np.linspace(0.05, 0.95, 12)])
    placed, placed_halves = np.empty((0, 2)), np.empty((0, 2))
    for node in order:
        text = one_line(scene.names[node], 24)
        half = np.array([0.31 * len(text), 0.5]) * font_size
        middles = centres[node] + offsets + _DIRECTIONS * half
        clashes = _count_within(middles, placed, half + placed_halves)
        cost = 20 * _count_within(middles, centres, half + diameter / 2.5) + _count_within(middles, on_edges, half + 2)
        side = np.lexsort((cost, clashes))[0]
        if clashes[side]:
            continue
        placed, placed_halves = np.vstack([placed, middles[side]]), np.vstack([placed_halves, half])
        across, upward = _DIRECTIONS[side]
        ax.annotate(
            text, scene.positions[node], xytext=offsets[side], textcoords="offset points", fontsize=font_size,
            ha=("center", "left", "right")[across], va=("center", "bottom", "top")[upward], color=INK, zorder=4,
            bbox={"boxstyle": "round,pad=0.08", "facecolor": "white", "alpha": 0.7, "linewidth": 0}, **literal_text(),
        )  # fmt: skip


def _count_within(middles: Floats, points: Floats, reach: Floats) -> Floats:
    return (np.abs(middles[:, None] - points) < reach).all(axis=2).sum(axis=1)
