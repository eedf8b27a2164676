"""A result's tables as CSV that a spreadsheet can open safely."""

import csv
import re

import numpy as np
import pandas as pd

from undergraph.errors import InputError
from undergraph.present.annotations import Annotations, node_attributes
from undergraph.present.edges import EdgeSet, all_edges, edge_set, whole
from undergraph.present.names import distinct_texts, ends_of, storable
from undergraph.record import Comparison, Record

_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r\n])")
_NUMBER = re.compile(r"-\d+(\.\d+)?")
_SPLIT_OR_TRIMMED = re.compile(r"[;\t\r]|^\s|\s$")
_LEVEL_COLUMNS = ("source", "target", "source_level", "target_level", "effect")


def guarded(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def edges_csv(result: Record | Comparison) -> str:
    """The edges, or the differences between groups."""
    return _pairs_csv(result, edge_set(result))


def table_csv(result: Record | Comparison, name: str, annotations: Annotations) -> str:
    """The table that a file's name asks for, and by default `edges_csv`."""
    graph = whole(result)
    if name == "nodes":
        nodes = node_attributes(graph, annotations)
        return frame_csv(nodes.set_axis(pd.Index(distinct_texts(graph.nodes), name="node")).reset_index())
    if name == "levels":
        levels = pd.DataFrame(columns=_LEVEL_COLUMNS) if graph.level_effects is None else graph.level_effects
        return _pairs_csv(
            result, EdgeSet(name, ends_of(graph.nodes, levels), levels.drop(columns=["source", "target"]))
        )
    if name == "instantaneous":
        if graph.instantaneous is None:
            raise InputError("Only lagged links have an instantaneous graph. Give the file another name.")
        return edges_csv(graph.instantaneous)
    return _pairs_csv(result, all_edges(result) if name == "graphs" else edge_set(result))


def _pairs_csv(result: Record | Comparison, edges: EdgeSet) -> str:
    ends = np.array(distinct_texts(result.nodes), object)[edges.pairs]
    return frame_csv(pd.DataFrame(ends, edges.figures.index, ["source", "target"]).join(edges.figures))


def frame_csv(table: pd.DataFrame) -> str:
    """Numbers read back exactly. All text is quoted if a spreadsheet might otherwise split or trim some."""
    table, quoted = table.copy(), False
    for column in table.select_dtypes(exclude=["number", "bool"]):
        cells = {value: guarded(storable(value)) for value in set(table[column].dropna())}
        quoted |= any(map(_SPLIT_OR_TRIMMED.search, cells.values()))
        table[column] = list(map(cells.get, table[column]))
    return table.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC if quoted else csv.QUOTE_MINIMAL)
