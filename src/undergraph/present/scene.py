"""What a picture of the graph shows, whether matplotlib or the report's page draws it."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Ints, pair_keys, undirected_keys
from undergraph.present.annotations import Annotations
from undergraph.present.edges import EdgeSet, has_quick_communities, views, whole
from undergraph.present.layout import layout
from undergraph.present.names import distinct_texts, one_line, short_labels
from undergraph.present.nodes import communities
from undergraph.present.summary import headline
from undergraph.record import Comparison, Record
from undergraph.wording import counted

MAX_NODES = 5000
MAX_EDGES = 20_000
_MAX_EDGES_OF_ALL_VIEWS = 200_000

# Colours for colour-blind readers, mostly Okabe and Ito's and Tol's. Shapes and dashes repeat what they say.
POSITIVE, NEGATIVE, INK, MUTED, DIFFERING = "#0072b2", "#d55e00", "#1f2933", "#7b8794", "#ffe680"
COLOURS = ("#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#332288", "#882255", "#999933", "#000000", "#aaeedd")
_SHAPES = ("circle", "square", "triangle", "diamond")
_MAX_GROUPS = 20


class Group(NamedTuple):
    label: str
    colour: str
    shape: str


class Stroke(NamedTuple):
    label: str
    colour: str
    dashes: tuple[float, ...] = ()
    """In widths of the line."""


@dataclass(frozen=True)
class Scene:
    nodes: Ints
    """The nodes that are shown, as positions in the result. All else counts in positions among these."""
    names: list[str]
    labels: list[str]
    """The names, shortened."""
    positions: Floats
    """Shape (nodes, 2), with y upwards."""
    views: list[EdgeSet]
    group: Ints
    """Each node's position in `legend`."""
    legend: list[Group]
    """One entry without a label, when the nodes are not coloured."""
    notes: list[str]

    @cached_property
    def full_weight(self) -> float:
        """The weight that gets the widest line. All views share it, so that they can be compared."""
        sizes = np.abs(np.hstack([view.weight for view in self.views]))
        return float(np.quantile(sizes[sizes > 0], 0.98)) if sizes.any() else 1.0

    def opacity(self, edges: EdgeSet) -> float:
        """Lines fade as their total length grows, so that a dense graph is not one blot; sooner if it has colours."""
        lengths = np.linalg.norm(np.diff(self.positions[edges.pairs], axis=1), axis=2)
        page_widths = lengths.sum() / (np.ptp(self.positions, axis=0).max() or 1.0)
        return float(np.clip((60 if self.legend[0].label else 130) / max(page_widths, 1), 0.05, 0.85))


def strokes(edges: EdgeSet) -> tuple[Ints, list[Stroke]]:
    """Each edge's position in a list of the kinds of line."""
    signs = ("positive weight", "negative weight")
    if "difference" in edges.figures:
        seconds = edges.figures["group_b"].unique()
        second = one_line(seconds[0], 32) if len(seconds) == 1 else "group b"
        signs = (f"higher weight in {second}", f"lower weight in {second}")
    kinds = [Stroke(signs[0], POSITIVE), Stroke(signs[1], NEGATIVE, (2.5, 1.5)), Stroke("no sign", "#616e7c", (1, 1.2))]
    return np.where(edges.signed, edges.weight < 0, 2), kinds


def arrows(edges: EdgeSet) -> Floats:
    """Which edges have a direction. Among lagged links, those of the same row have none."""
    return np.broadcast_to(edges.directed & (edges.figures.get("lag", 1) != 0), len(edges.pairs))


def bends(edges: EdgeSet) -> Floats:
    """How far each edge is pulled to its right, in its own lengths, so that those of one pair stay apart."""
    pointed, pair = arrows(edges), undirected_keys(*edges.pairs.T)
    earlier = pd.Series(pair).groupby([np.where(pointed, pair_keys(edges.pairs), pair), pointed]).cumcount().to_numpy()
    sharing = pd.Series(pair).groupby(pair).transform("size").to_numpy()
    return np.minimum(0.18, 0.7 / sharing) * (earlier + (pointed & (sharing > 1)))


def strongest_part(result: Record | Comparison) -> tuple[Ints, list[EdgeSet], list[str]]:
    """The nodes to draw, each view's leading edges among them, and a note if any are left out."""
    full, nodes = views(result), np.arange(len(result.nodes))
    limit = min(MAX_EDGES, _MAX_EDGES_OF_ALL_VIEWS // len(full))
    if len(nodes) > MAX_NODES:
        leading = pd.unique(np.vstack([view.pairs[:limit] for view in (full[0], *full[:0:-1])]).ravel())
        nodes = np.sort(leading[:MAX_NODES]) if len(leading) else nodes[:MAX_NODES]
    shown = []
    for view in full:
        view = view.rows(np.flatnonzero(np.isin(view.pairs, nodes).all(axis=1))[:limit])
        differing = view.differing[np.isin(view.differing, nodes).all(axis=1)][:limit]
        shown.append(replace(view, pairs=nodes.searchsorted(view.pairs), differing=nodes.searchsorted(differing)))
    if len(nodes) == len(result.nodes) and all(len(view.pairs) <= limit for view in full):
        return nodes, shown, []
    most = counted(max(len(view.pairs) for view in shown), "edge")
    part = f"{'up to ' if len(shown) > 1 else ''}{most} among {counted(len(nodes), 'node')}"
    return nodes, shown, [f"Showing the strongest part: {part}. The whole has {headline(result)}."]


def build_scene(result: Record | Comparison, annotations: Annotations, community: Ints | None = None) -> Scene:
    """Pass each node's `community` if it is at hand."""
    nodes, shown, notes = strongest_part(result)
    if annotations.positions is None or np.isnan(annotations.positions[nodes]).all():
        positions = layout(
            len(nodes), np.vstack([view.pairs for view in shown]), np.hstack([view.weight for view in shown])
        )
    else:
        positions = annotations.positions[nodes]
        if annotations.geographic:
            positions[:, 0] *= np.cos(np.radians(np.nanmean(positions[:, 1])))
        if missing := int(np.isnan(positions[:, 0]).sum()):
            _line_up_missing(positions)
            notes.append(f"Lined up at the bottom, for want of coordinates: {counted(missing, 'node')}.")
    group, legend = group_styles(annotations.groups or _community_labels(whole(result), community), nodes)
    names = [one_line(text) for text in distinct_texts([result.nodes[node] for node in nodes])]
    return Scene(nodes, names, short_labels(names, 28), positions, shown, group, legend, notes)


def _community_labels(result: Record, community: Ints | None) -> list[str | None] | None:
    """None if colours would say nothing, or if the graph is too large to find its communities quickly."""
    if not has_quick_communities(result):
        return None
    community = communities(result) if community is None else community
    shared = np.bincount(community) > 1
    return [f"community {own}" if shared[own] else None for own in community.tolist()] if shared.sum() > 1 else None


def _line_up_missing(positions: Floats) -> None:
    low, high = np.nanmin(positions, axis=0), np.nanmax(positions, axis=0)
    missing = np.flatnonzero(np.isnan(positions[:, 0]))
    per_row = max(12, int(2 * np.sqrt(len(missing))))
    gap = ((high - low).max() or 1.0) / per_row
    row, column = np.divmod(np.arange(len(missing)), per_row)
    positions[missing] = low + gap * np.column_stack([column, -1.0 - row])


def group_styles(groups: list[str | None] | None, nodes: Ints) -> tuple[Ints, list[Group]]:
    """The largest groups get a style each, and the remaining nodes share a grey one."""
    if groups is None:
        return np.zeros(len(nodes), np.int64), [Group("", INK, "circle")]
    labels = [groups[node] for node in nodes]
    sizes = Counter(label for label in labels if label is not None)
    index = {label: rank for rank, (label, _) in enumerate(sizes.most_common(_MAX_GROUPS))}
    legend = [
        Group(text, COLOURS[rank % len(COLOURS)], _SHAPES[rank % len(_SHAPES)])
        for rank, text in enumerate(short_labels([one_line(label) for label in index], 32))
    ]
    group = np.array([index.get(label, len(legend)) for label in labels])
    if group.max() == len(legend):
        legend.append(Group("(other)" if len(sizes) > _MAX_GROUPS else "(none)", "#c3cad1", "circle"))
    return group, legend
