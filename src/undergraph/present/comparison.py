"""Choose among the groups or windows of a comparison, and among its nodes."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from undergraph.present.lookup import around
from undergraph.record import Comparison, Record

Several = TypeVar("Several", bound=Comparison)
_PANELS = 6


def representatives(result: Comparison) -> list[Hashable]:
    """The labels worth a picture each: the first groups, or the window in the middle of each period between changes."""
    labels = list(result)
    if result.changes is None:
        return labels[:_PANELS]
    if result.changes.empty:
        return list(dict.fromkeys([labels[0], labels[-1]]))
    rows = np.array([window.diagnostics.details["rows"] for window in result.values()])
    bounds = np.r_[rows.min(), result.changes["row"], rows.max()]
    nearest = np.abs(rows.sum(axis=1) - (bounds[:-1] + bounds[1:])[:, None]).argmin(axis=1)
    return [labels[at] for at in np.unique(nearest)[:_PANELS]]


def comparison_around(result: Several, nodes: Any, steps: int) -> Several:
    """The nodes that are near in any of the graphs. The test and the changes still speak of the whole."""
    near = [around(graph, nodes, steps) for graph in (result.pooled, *result.values())]
    kept = list({name for graph in near for name in graph.nodes})

    def part(graph: Record, own: Record) -> Record:
        return replace(around(graph, kept, 0), diagnostics=own.diagnostics)

    pooled, *each = map(part, (result.pooled, *result.values()), near)
    differences = result.differences[result.differences[["source", "target"]].isin(kept).all(axis=1)]
    results = dict(zip(result, each, strict=True))
    return replace(result, results=results, pooled=pooled, differences=differences.reset_index(drop=True))
