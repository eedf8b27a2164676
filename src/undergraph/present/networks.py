"""The graph for NetworkX, and through it as GraphML and GEXF."""

import io
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from undergraph.present.annotations import Annotations, filled_cells, node_attributes
from undergraph.present.edges import EdgeSet, all_edges, has_quick_communities, whole
from undergraph.present.names import distinct_texts, storable
from undergraph.record import Comparison, Record

if TYPE_CHECKING:
    import networkx as nx


def to_networkx(result: Record) -> "nx.Graph":
    """NetworkX allows no node called None, so that name becomes text."""
    loops = pd.Series(map((result.self_loops or {}).get, result.nodes), dtype=float)
    names = list(result.nodes)
    if None in names:
        names[names.index(None)] = distinct_texts([*(name for name in names if name is not None), None])[-1]
    return _graph(names, pd.DataFrame({"kind": result.kinds, "self_loop": loops}), all_edges(result))


def _graph(names: Sequence[Hashable], attributes: pd.DataFrame, edges: EdgeSet) -> "nx.Graph":
    import networkx as nx

    kinds = (nx.MultiGraph, nx.MultiDiGraph) if edges.has_parallel_edges else (nx.Graph, nx.DiGraph)
    graph = kinds[edges.directed]()
    graph.add_nodes_from(zip(names, filled_cells(attributes), strict=True))
    rows = zip(edges.pairs.tolist(), edges.figures.to_dict("records"), strict=True)
    # The XML writers take a multigraph's keys as the edges' identifiers, so each edge has its own.
    graph.add_edges_from(
        (names[source], names[target], *[key] * graph.is_multigraph(), figures)
        for key, ((source, target), figures) in enumerate(rows)
    )
    return graph


def xml_bytes(result: Record | Comparison, annotations: Annotations, extension: str) -> bytes:
    import networkx as nx

    attributes = node_attributes(whole(result), annotations, with_communities=has_quick_communities(whole(result)))
    if "group" in attributes:
        attributes["group"] = attributes["group"].map(storable, na_action="ignore")
    graph, buffer = _graph(distinct_texts(result.nodes), attributes, all_edges(result)), io.BytesIO()
    if extension == "graphml":
        nx.write_graphml(graph, buffer)
    else:
        for node in graph.nodes.values():
            if "x" in node:
                node["viz"] = {"position": {"x": node["x"], "y": node["y"], "z": 0.0}}
        nx.write_gexf(graph, buffer)
    return buffer.getvalue()
