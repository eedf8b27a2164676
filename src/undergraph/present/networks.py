"""The graph for NetworkX, and as GraphML and GEXF.

The two XML formats are written from templates, because NetworkX's writers hold a tree of all the
elements in memory and are slow on large graphs. The tests read them back with NetworkX.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from undergraph.present.annotations import Annotations, node_attributes
from undergraph.present.names import distinct_texts, edge_ends, edge_figures, storable
from undergraph.record import Record

if TYPE_CHECKING:
    import networkx as nx

_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'
_ENTITIES = str.maketrans({character: f"&#{ord(character)};" for character in '&<>"\t\n\r'})


def to_networkx(result: Record) -> "nx.Graph":
    import networkx as nx

    graph = nx.DiGraph() if result.directed else nx.Graph()
    graph.add_nodes_from((name, {}) for name in result.nodes)
    nx.set_node_attributes(graph, result.self_loops or {}, "self_loop")
    figures = edge_figures(result)
    rows = zip(edge_ends(result).tolist(), result.edges[figures].to_numpy(float).tolist(), strict=True)
    graph.add_edges_from(
        (result.nodes[source], result.nodes[target], dict(zip(figures, values, strict=True)))
        for (source, target), values in rows
    )
    return graph


def graphml_text(result: Record, annotations: Annotations) -> str:
    attributes, figures = _attributes(result, annotations), edge_figures(result)
    lines = [_DECLARATION, '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">']
    for owner, names in (("node", attributes), ("edge", figures)):
        lines += [f'<key id="{name}" for="{owner}" attr.name="{name}" attr.type="{_type(name)}"/>' for name in names]
    lines.append(f'<graph edgedefault="{_direction(result)}">')
    identifiers = _identifiers(result)
    for node, identifier in enumerate(identifiers):
        data = "".join(f'<data key="{name}">{value}</data>' for name, value in _values_of(node, attributes))
        lines.append(f'<node id="{identifier}">{data}</node>')
    template = (
        '<edge source="%s" target="%s">' + "".join(f'<data key="{name}">%r</data>' for name in figures) + "</edge>"
    )
    lines += [template % row for row in _edge_rows(result, identifiers, figures)]
    return "\n".join([*lines, "</graph>", "</graphml>", ""])


def gexf_text(result: Record, annotations: Annotations) -> str:
    attributes = _attributes(result, annotations)
    figures = [name for name in edge_figures(result) if name != "weight"]
    lines = [
        _DECLARATION,
        '<gexf xmlns="http://www.gexf.net/1.2draft" xmlns:viz="http://www.gexf.net/1.2draft/viz" version="1.2">',
        f'<graph defaultedgetype="{_direction(result)}" mode="static">',
    ]
    for owner, names in (("node", attributes), ("edge", figures)):
        declared = "".join(f'<attribute id="{name}" title="{name}" type="{_type(name)}"/>' for name in names)
        lines.append(f'<attributes class="{owner}" mode="static">{declared}</attributes>')
    lines.append("<nodes>")
    identifiers = _identifiers(result)
    for node, identifier in enumerate(identifiers):
        values = dict(_values_of(node, attributes))
        data = "".join(f'<attvalue for="{name}" value="{value}"/>' for name, value in values.items())
        place = f'<viz:position x="{values["x"]}" y="{values["y"]}" z="0"/>' if "x" in values else ""
        lines.append(f'<node id="{identifier}" label="{identifier}"><attvalues>{data}</attvalues>{place}</node>')
    lines += ["</nodes>", "<edges>"]
    data = "".join(f'<attvalue for="{name}" value="%r"/>' for name in figures)
    template = f'<edge id="%d" source="%s" target="%s" weight="%r"><attvalues>{data}</attvalues></edge>'
    rows = _edge_rows(result, identifiers, ["weight", *figures])
    lines += [template % (index, *row) for index, row in enumerate(rows)]
    return "\n".join([*lines, "</edges>", "</graph>", "</gexf>", ""])


def _direction(result: Record) -> str:
    return "directed" if result.directed else "undirected"


def _type(attribute: str) -> str:
    return "string" if attribute == "group" else "double"


def _identifiers(result: Record) -> list[str]:
    return [text.translate(_ENTITIES) for text in distinct_texts(result.nodes)]


def _attributes(result: Record, annotations: Annotations) -> dict[str, list[Any]]:
    loops = {"self_loop": [result.self_loops.get(name) for name in result.nodes]} if result.self_loops else {}
    return node_attributes(annotations) | loops


def _values_of(node: int, attributes: dict[str, list[Any]]) -> Iterator[tuple[str, str]]:
    for name, values in attributes.items():
        if values[node] is not None:
            yield name, storable(values[node]).translate(_ENTITIES)


def _edge_rows(result: Record, identifiers: list[str], figures: list[str]) -> Iterator[tuple[Any, ...]]:
    ends = np.array(identifiers, object)[edge_ends(result).T]
    return zip(*ends, *(result.edges[name].tolist() for name in figures), strict=True)
