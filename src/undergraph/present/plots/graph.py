"""The graph as nodes and lines."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from undergraph.arrays import Floats
from undergraph.present.edges import EdgeSet
from undergraph.present.plots.style import literal_legend, literal_text, set_heading
from undergraph.present.scene import DIFFERING, INK, MUTED, Scene, arrows, bends, strokes

_MARKERS = {"circle": "o", "square": "s", "triangle": "^", "diamond": "D"}
_ALL_LABELS = 150
_HUB_LABELS = 10
_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])

Key = dict[tuple[str, str], Artist]
"""A legend's entries, by their sort and their label."""


def draw_graph(ax: Axes, scene: Scene, edges: EdgeSet, title: str, backdrop: EdgeSet | None = None) -> Key:
    """Draw some edges over any faint others, and return what the legend should explain."""
    points_per_unit = _frame(ax, scene.positions)
    page_side = np.sqrt(ax.bbox.width * ax.bbox.height) * 72 / ax.figure.dpi
    diameter = float(np.clip(page_side / 6.5 / np.sqrt(len(scene.names)), 1.7, 10))
    key: Key = {}
    for index, (label, colour, shape) in enumerate(scene.legend):
        rim = (INK, diameter / 14) if label else ("white", diameter / 10 * (diameter > 3))
        style: dict[str, Any] = {"marker": _MARKERS[shape], "linestyle": "", "color": colour, "markeredgecolor": rim[0]}
        size = max(diameter, min(1.5 * diameter, 6) if label else 0) * (0.85 if shape in ("square", "diamond") else 1)
        ax.plot(*scene.positions[scene.group == index].T, markersize=size, markeredgewidth=rim[1], zorder=3, **style)
        if label:
            key["node", label] = Line2D([], [], markersize=7, markeredgewidth=0.5, **style)
    beneath = [("differs", edges.differing, DIFFERING, max(0.7 * diameter, 2.5), 1.0)]
    if backdrop is not None:
        beneath.append(("edge in all rows", backdrop.pairs, MUTED, 0.6, scene.opacity(backdrop) / 2.5))
    for label, pairs, colour, width, alpha in beneath:
        if len(pairs):
            lines = LineCollection(list(scene.positions[pairs]), colors=colour, linewidths=width, alpha=alpha, zorder=1)
            ax.add_collection(lines, autolim=False)
            key["line", label] = Line2D([], [], color=colour, linewidth=width)
    if len(edges.pairs):
        key |= _draw_edges(ax, scene, edges, diameter)
    _draw_labels(ax, scene, edges, points_per_unit, diameter)
    set_heading(ax, title, scene.notes)
    return key


def draw_key(owner: Axes | Figure, key: Key) -> None:
    """A legend below the axes or the figure."""
    if labels := [label for _, label in key]:
        width = owner.bbox.width * 72 / owner.figure.dpi
        columns = max(1, int(width / (40 + 5 * max(map(len, labels)))))
        below = (
            {"loc": "upper center", "bbox_to_anchor": (0.5, 0)}
            if isinstance(owner, Axes)
            else {"loc": "outside lower center"}
        )
        literal_legend(owner, list(key.values()), labels, ncols=columns, **below)


def _frame(ax: Axes, positions: Floats) -> float:
    """Set equal scales, and return the number of typographic points in a unit of the layout."""
    low, high = positions.min(axis=0), positions.max(axis=0)
    side = (high - low).max() or 1.0
    margin = np.maximum(0.05 * side, (0.4 * side - (high - low)) / 2)  # Curved edges need room around a flat layout.
    (left, bottom), (right, top) = low - margin, high + margin
    ax.set(xlim=(left, right), ylim=(bottom, top))
    scale = (np.array(ax.bbox.size) * 72 / ax.figure.dpi / (high - low + 2 * margin)).min()
    ax.set_aspect("equal")
    ax.set_axis_off()
    return float(scale)


def _draw_edges(ax: Axes, scene: Scene, edges: EdgeSet, diameter: float) -> Key:
    """Width shows the weight, and faintness shows doubt."""
    size, (stroke, kinds), bend, pointed = np.abs(edges.weight), strokes(edges), bends(edges), arrows(edges)
    widths = max(diameter, 3.5) * (0.035 + 0.225 * np.minimum(size / scene.full_weight, 1))
    colours = to_rgba_array([kind.colour for kind in kinds])[stroke]
    colours[:, 3] = scene.opacity(edges) * (0.2 + 0.8 * np.asarray(edges.figures.get("probability", 1.0)) ** 2)
    start, end = scene.positions[edges.pairs.T]
    aside = bend[:, None] * (end - start)[:, ::-1] * [1, -1]

    def at(share: float) -> Floats:
        return (1 - share) * start + share * end + 2 * share * (1 - share) * aside

    curves, key = np.stack([at(share) for share in np.linspace(0, 1, 13 if bend.any() else 2)], axis=1), Key()
    for index in np.unique(stroke):
        chosen, (label, colour, dashes) = stroke == index, kinds[index]
        style: Any = (0, dashes) if dashes else "solid"
        lines = LineCollection(list(curves[chosen]), colors=colours[chosen], linewidths=widths[chosen], linestyle=style)
        ax.add_collection(lines, autolim=False)
        if stroke.any() or "difference" in edges.figures:
            key["line", label] = Line2D([], [], color=colour, linestyle=style)
    if pointed.any():
        along = (at(0.71) - at(0.69))[pointed]
        heading = along / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-300) * diameter / 72
        ax.quiver(
            *at(0.7)[pointed].T, *heading.T, color=colours[pointed, :3], pivot="middle", units="inches", zorder=2,
            scale_units="inches", scale=1, width=diameter / 720, headwidth=7, headlength=10, headaxislength=8.5,
        )  # fmt: skip
    if "lag" in edges.figures and pointed.any():
        lags = edges.figures["lag"].to_numpy()[pointed]
        numbered = lags.max() > 1 and len(lags) <= _ALL_LABELS
        box = {"boxstyle": "circle,pad=0.1", "facecolor": "white", "linewidth": 0}
        for lag, (x, y) in zip(lags, at(0.4)[pointed], strict=True) if numbered else ():
            ax.text(x, y, str(lag), fontsize=7, color=INK, ha="center", va="center", bbox=box)
        key["line", "lagged (a number gives the rows)" if numbered else "lagged"] = Line2D(
            [], [], color=INK, marker=">"
        )
        if not pointed.all():
            key["line", "same row"] = Line2D([], [], color=INK)
    return key


def _draw_labels(ax: Axes, scene: Scene, edges: EdgeSet, points_per_unit: float, diameter: float) -> None:
    """Best-connected nodes first, each on its emptiest side. A label that would cover another is left out."""
    n_nodes = len(scene.names)
    font_size = 9.0 if n_nodes <= 40 else 7.0
    centres = scene.positions * points_per_unit
    degree = np.bincount(edges.pairs.ravel(), minlength=n_nodes)
    order = np.argsort(-degree, kind="stable")
    if n_nodes > _ALL_LABELS:
        order = order[:_HUB_LABELS][degree[order[:_HUB_LABELS]] > 4 * degree.mean()]
    offsets = _DIRECTIONS / np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True) * (diameter / 2 + 1.5)
    ends = centres[edges.pairs[:2000]]
    on_edges = np.vstack([ends[:, 0] + share * (ends[:, 1] - ends[:, 0]) for share in np.linspace(0.05, 0.95, 12)])
    placed, placed_halves = np.empty((0, 2)), np.empty((0, 2))
    for node in order:
        text = scene.labels[node]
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
