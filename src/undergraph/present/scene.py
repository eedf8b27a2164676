"""What a picture of the graph shows, whether matplotlib or the report's page draws it."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Ints, Pairs
from undergraph.present.annotations import Annotations
from undergraph.present.layout import layout
from undergraph.present.names import edge_ends, one_line
from undergraph.present.summary import headline
from undergraph.record import Record
from undergraph.wording import counted

MAX_NODES = 5000
MAX_EDGES = 20_000

# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes and dashes repeat what they say.
POSITIVE, NEGATIVE, INK, MUTED = "#0072b2", "#d55e00", "#1f2933", "#7b8794"
_COLOURS = ("#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#000000", "#0072b2")
_SHAPES = ("circle", "square", "triangle", "diamond")
_MAX_GROUPS = 20


class Group(NamedTuple):
    label: str
    colour: str
    shape: str


@dataclass(frozen=True)
class Scene:
    names: list[str]
    positions: Floats
    """Shape (nodes, 2), with y upwards."""
    pairs: Pairs
    """Each edge's ends, as positions in `names`."""
    edges: pd.DataFrame
    group: Ints
    """Each node's position in `legend`."""
    legend: list[Group]
    """One entry without a label, when no groups were given."""
    notes: list[str]

    @property
    def opacity(self) -> float:
        """Lines fade as their total length grows, so that a dense graph is not one blot; sooner if it has colours."""
        lengths = np.linalg.norm(self.positions[self.pairs[:, 0]] - self.positions[self.pairs[:, 1]], axis=1)
        page_widths = lengths.sum() / (np.ptp(self.positions, axis=0).max() or 1.0)
        return float(np.clip((50 if self.legend[0].label else 130) / max(page_widths, 1), 0.05, 0.85))


def strongest_part(result: Record) -> tuple[Ints, Pairs, list[str]]:
    """The nodes to draw, the leading edges as pairs of positions among them, and a note if any are left out."""
    pairs = edge_ends(result, MAX_EDGES)
    nodes = np.arange(len(result.nodes))
    if len(nodes) > MAX_NODES:
        first_seen = np.sort(np.unique(pairs, return_index=True)[1])
        if len(first_seen) > MAX_NODES:
            pairs = pairs[: first_seen[MAX_NODES] // 2]
        nodes = np.unique(pairs) if len(pairs) else nodes[:MAX_NODES]
    notes = []
    if len(pairs) < len(result.edges) or len(nodes) < len(result.nodes):
        part = f"{counted(len(pairs), 'edge')} among {counted(len(nodes), 'node')}"
        notes.append(f"Showing the strongest part: {part}. The whole graph has {headline(result)}.")
    return nodes, np.searchsorted(nodes, pairs), notes


def build_scene(result: Record, annotations: Annotations) -> Scene:
    nodes, pairs, notes = strongest_part(result)
    if annotations.positions is None or np.isnan(annotations.positions[nodes]).all():
        positions = layout(len(nodes), pairs)
    else:
        positions = annotations.positions[nodes]
        if annotations.geographic:
            positions[:, 0] *= np.cos(np.radians(np.nanmean(positions[:, 1])))
        if missing := int(np.isnan(positions[:, 0]).sum()):
            _line_up_missing(positions)
            notes.append(f"Lined up at the bottom, for want of coordinates: {counted(missing, 'node')}.")
    group, legend = group_styles(annotations, nodes)
    names = [one_line(result.nodes[node]) for node in nodes]
    return Scene(names, positions, pairs, result.edges.head(len(pairs)), group, legend, notes)


def _line_up_missing(positions: Floats) -> None:
    low, high = np.nanmin(positions, axis=0), np.nanmax(positions, axis=0)
    missing = np.flatnonzero(np.isnan(positions[:, 0]))
    per_row = max(12, int(2 * np.sqrt(len(missing))))
    gap = ((high - low).max() or 1.0) / per_row
    row, column = np.divmod(np.arange(len(missing)), per_row)
    positions[missing] = low + gap * np.column_stack([column, -1.0 - row])


def group_styles(annotations: Annotations, nodes: Ints) -> tuple[Ints, list[Group]]:
    """The largest groups get a style each, and the remaining nodes share a grey one."""
    if annotations.groups is None:
        return np.zeros(len(nodes), np.int64), [Group("", INK, "circle")]
    labels = [annotations.groups[node] for node in nodes]
    sizes = Counter(label for label in labels if label is not None)
    index = {label: rank for rank, (label, _) in enumerate(sizes.most_common(_MAX_GROUPS))}
    legend = [
        Group(one_line(label, 32), _COLOURS[rank % len(_COLOURS)], _SHAPES[rank % len(_SHAPES)])
        for label, rank in index.items()
    ]
    group = np.array([index.get(label, len(legend)) for label in labels])
    if group.max() == len(legend):
        legend.append(Group("(other)" if len(sizes) > _MAX_GROUPS else "(no group)", "#c3cad1", "circle"))
    return group, legend
