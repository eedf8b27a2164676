"""The weights as a matrix."""

import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from scipy.sparse.csgraph import reverse_cuthill_mckee

from undergraph.arrays import edge_matrix
from undergraph.present.annotations import Annotations
from undergraph.present.names import one_line, short_labels
from undergraph.present.plots.style import literal_text, set_heading
from undergraph.present.scene import INK, MUTED, NEGATIVE, POSITIVE, group_styles, strongest_part
from undergraph.record import Record

_NAMED_NODES = 60
_IMAGE_NODES = 200
_COLOURS = LinearSegmentedColormap.from_list("weight", [NEGATIVE, "white", POSITIVE])


def draw_matrix(ax: Axes, result: Record, annotations: Annotations) -> None:
    nodes, shown, notes = strongest_part(result)
    n_nodes, edges = len(nodes), shown[result.instantaneous is not None]
    matrix = edge_matrix(n_nodes, edges.pairs, edges.weight, directed=edges.directed)
    if edges.has_parallel_edges:
        notes = [*notes, "The weights of a pair's lags are added."]
    if not edges.signed.all():
        notes = [*notes, "A dot marks a weight without a sign."]
    order = np.arange(n_nodes)
    if n_nodes > _NAMED_NODES and annotations.groups is None:
        order = reverse_cuthill_mckee(sp.csr_matrix(abs(matrix) + abs(matrix.T)), symmetric_mode=True)[::-1]
        notes = [*notes, "Nodes are reordered to bring linked ones together."]
    group, legend = group_styles(annotations.groups, nodes)
    order = order[np.argsort(group[order], kind="stable")]
    entries = matrix[order][:, order].tocoo()

    sizes = np.abs(entries.data) if entries.nnz else np.ones(1)
    limit = float(np.quantile(sizes, 1 if n_nodes <= _NAMED_NODES else 0.95))
    scale = Normalize(-limit, limit)
    if n_nodes <= _IMAGE_NODES:
        drawn = ax.imshow(entries.toarray(), cmap=_COLOURS, norm=scale, interpolation="nearest")
    else:  # A cell would be smaller than a pixel.
        rows, columns = entries.coords
        drawn = ax.scatter(columns, rows, 3, entries.data, marker="s", cmap=_COLOURS, norm=scale, linewidths=0)  # type: ignore[assignment]
        drawn.set_rasterized(True)
        ax.set(xlim=(-0.5, n_nodes - 0.5), ylim=(n_nodes - 0.5, -0.5), aspect="equal")
    ax.figure.colorbar(drawn, ax=ax, shrink=0.6, extend="both" if limit < sizes.max() else "neither").ax.tick_params(
        labelsize=8
    )
    unsigned = order.argsort()[edges.pairs[~edges.signed]]
    ax.scatter(unsigned, unsigned[:, ::-1], min(6, 300 / n_nodes), color=INK, linewidths=0)

    ends = np.cumsum(np.bincount(group))
    for end in ends[:-1]:
        ax.axhline(end - 0.5, color=MUTED, linewidth=0.5)
        ax.axvline(end - 0.5, color=MUTED, linewidth=0.5)
    if n_nodes <= _NAMED_NODES:
        ticks, labels = np.arange(n_nodes), short_labels([one_line(result.nodes[at]) for at in nodes[order]], 24)
    elif annotations.groups is not None:
        ticks, labels = ends - (np.bincount(group) + 1) // 2, [entry.label for entry in legend]
    else:
        ticks, labels = np.arange(0), []
    size = 8 if len(labels) <= 40 else 6
    ax.set_xticks(ticks, labels, rotation=90, fontsize=size, **literal_text())
    ax.set_yticks(ticks, labels, fontsize=size, **literal_text())
    ax.tick_params(length=0)
    ax.spines[:].set_color(MUTED)
    set_heading(ax, "Edge weights, from row to column" if result.directed else "Edge weights", notes)
