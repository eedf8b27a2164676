"""A result's edges as the tables that are drawn and exported."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Pairs, no_pairs, pair_keys, undirected_keys
from undergraph.present.names import ends_of, label_text
from undergraph.record import Comparison, Record


@dataclass(frozen=True)
class EdgeSet:
    title: str
    pairs: Pairs
    """Each edge's ends, as positions among the nodes."""
    figures: pd.DataFrame
    """The other columns. `signed` is among them if a node is nominal."""
    directed: bool = False
    differing: Pairs = field(default_factory=no_pairs)
    """In one group or window, the pairs whose weight is different in another. They need not be edges here."""

    @property
    def weight(self) -> Floats:
        return self.figures["difference" if "difference" in self.figures else "weight"].to_numpy(float)

    @property
    def signed(self) -> Floats:
        return np.broadcast_to(self.figures.get("signed", True), len(self.pairs))

    @property
    def has_parallel_edges(self) -> bool:
        keys = pair_keys(self.pairs) if self.directed else undirected_keys(*self.pairs.T)
        return not pd.Index(keys).is_unique

    def rows(self, chosen: Floats | slice) -> Self:
        return replace(self, pairs=self.pairs[chosen], figures=self.figures.iloc[chosen].reset_index(drop=True))


def whole(result: Record | Comparison) -> Record:
    """The graph of all the rows."""
    return result.pooled if isinstance(result, Comparison) else result


def edge_set(result: Record | Comparison, title: str = "") -> EdgeSet:
    """The edges of one result, or the differences between several."""
    table, graph = result.differences if isinstance(result, Comparison) else result.edges, whole(result)
    pairs, figures = ends_of(graph.nodes, table), table.drop(columns=["source", "target"]).reset_index(drop=True)
    for column in figures.filter(["group_a", "group_b"]):
        figures[column] = pd.Series(map(label_text, figures[column]), dtype=object)
    if graph is result and "nominal" in (graph.kinds or ()):
        figures["signed"] = (np.array(graph.kinds)[pairs] != "nominal").all(axis=1)
    return EdgeSet(title, pairs, figures, graph.directed)


def joined(parts: Sequence[EdgeSet], title: str = "") -> EdgeSet:
    figures = pd.concat([part.figures for part in parts if len(part.pairs)] or [parts[0].figures], ignore_index=True)
    return EdgeSet(title, np.vstack([part.pairs for part in parts]), figures, parts[0].directed)


def group_edges(result: Comparison, label: Hashable) -> EdgeSet:
    """One group's or window's edges, with a column that says which of them are different in another."""
    own, differences = edge_set(result[label], label_text(label)), edge_set(result)
    involved = (differences.figures[["group_a", "group_b"]] == own.title).any(axis=1) | (result.changes is not None)
    differing = np.unique(np.sort(differences.pairs[involved.to_numpy()]), axis=0)
    differs = np.isin(undirected_keys(*own.pairs.T), pair_keys(differing))
    return replace(own, figures=own.figures.assign(differs=differs), differing=differing)


def all_edges(result: Record | Comparison) -> EdgeSet:
    """The edges of one result, or those of every group or window with its label."""
    if isinstance(result, Record):
        return edge_set(result)
    parts = [group_edges(result, label) for label in result]
    return joined([replace(part, figures=part.figures.assign(group=part.title)) for part in parts])


def views(result: Record | Comparison) -> list[EdgeSet]:
    """The sets of edges to choose from on one layout. The first is the result's own picture."""
    if isinstance(result, Comparison):
        each = [group_edges(result, label) for label in result]
        return [edge_set(result, "differences"), *each, edge_set(result.pooled, "all rows")]
    if result.instantaneous is None:
        return [edge_set(result)]
    lagged, same_row = edge_set(result, "lagged links"), edge_set(result.instantaneous, "same-row links")
    both = joined([lagged, replace(same_row, figures=same_row.figures.assign(lag=0))], "all links")
    return [both.rows(np.argsort(-np.abs(both.weight), kind="stable")), lagged, same_row]


def has_quick_communities(result: Record) -> bool:
    """Whether finding the communities takes at most a second or two. Only then do pictures and graph files wait."""
    return len(result.edges) <= 20_000
