"""A whole result as strict JSON, and back. The file is also a node-link graph for NetworkX."""

import datetime
import json
import math
from collections.abc import Callable, Hashable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from undergraph.arrays import Floats, Pairs, edge_matrix
from undergraph.errors import InputError
from undergraph.filters import Filter
from undergraph.model import Model
from undergraph.present.annotations import Annotations, filled_cells, given_attributes
from undergraph.present.edges import edge_set, whole
from undergraph.problem import GoodnessOfFit
from undergraph.record import Comparison, Diagnostics, Record, Result

FORMAT = "undergraph"
FORMAT_VERSION = 2

_MATRICES = ("precision", "transition")
_AS_THEY_ARE = ("directed", "n_queries", "certified", "recipe")
_NAME_TYPES: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Hashable]]] = {
    "timestamp": (datetime.datetime, lambda name: name.isoformat(), pd.Timestamp),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "timedelta": (datetime.timedelta, lambda name: pd.Timedelta(name).isoformat(), pd.Timedelta),
    "bytes": (bytes, lambda name: name.decode("latin-1"), lambda text: text.encode("latin-1")),
    "float": (float, repr, float),
}
"""Names that JSON has no type for: how each is written as text, and read back."""


def json_text(result: Record | Comparison, annotations: Annotations) -> str:
    """Version 1 is written unless its readers would go wrong: they know no unsigned edges, lags or groups."""
    graph = whole(result)
    version = FORMAT_VERSION if graph is not result or "lag" in graph.edges or "nominal" in (graph.kinds or ()) else 1
    document = {"format": FORMAT, "format_version": version} | _document(graph, annotations)
    if isinstance(result, Comparison):
        each = [_name_record(label) | {"result": _document(own, Annotations())} for label, own in result.items()]
        document["comparison"] = {name: _plain(getattr(result, name)) for name in _COMPARISON} | {"results": each}
    return json.dumps(document, allow_nan=False) + "\n"


def _document(result: Record, annotations: Annotations) -> dict[str, Any]:
    nodes = [_name_record(name) for name in result.nodes]
    identifiers = pd.Series([node["id"] for node in nodes], dtype=object)
    if len(repeated := identifiers[identifiers.map(json.dumps).duplicated()]):
        raise InputError(f"Two nodes would both be saved under the name {repeated.iloc[0]!r}. Rename one of them.")
    for node, attributes in zip(nodes, filled_cells(given_attributes(annotations)), strict=False):
        node |= attributes
    edges = edge_set(result)
    figures = list(result.edges.columns.drop(["source", "target"]))
    columns = [*identifiers.to_numpy()[edges.pairs.T], *(_plain(result.edges[name].to_numpy()) for name in figures)]
    diagnostics = vars(result.diagnostics) | {"set_aside": _records_by_name(result.diagnostics.set_aside, "reason")}
    return {
        "multigraph": edges.has_parallel_edges,
        "graph": {},
        **{name: _plain(getattr(result, name)) for name in (*_AS_THEY_ARE, *_READERS, *_MATRICES)},
        "self_loops": None if result.self_loops is None else _plain(_records_by_name(result.self_loops, "weight")),
        "instantaneous": result.instantaneous and _document(result.instantaneous, annotations),
        "diagnostics": _plain(diagnostics),
        "edge_columns": figures,
        "nodes": nodes,
        "edges": [dict(zip(("source", "target", *figures), row, strict=True)) for row in zip(*columns, strict=True)],
    }


def _plain(value: Any) -> Any:
    """Plain JSON types. A number that is not finite becomes the text "nan", "inf" or "-inf"."""
    if isinstance(value, Filter | GoodnessOfFit | Model):
        return _plain(vars(value))
    if isinstance(value, pd.DataFrame):
        return {name: {"dtype": str(cells.dtype)} | _name_record(tuple(cells)) for name, cells in value.items()}
    if sp.issparse(value):
        entries = value.tocoo()
        return _plain({"rows": entries.coords[0], "columns": entries.coords[1], "values": entries.data})
    if isinstance(value, np.ndarray | np.generic):
        finite = value.dtype.kind in "biuf" and np.isfinite(value).all()
        return value.tolist() if finite else _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return value
    return value if value is None or isinstance(value, str | int) else str(value)


def _name_record(name: Any) -> dict[str, Any]:
    """An "id" in JSON's own types, and a "type" where that is needed to restore the name."""
    if isinstance(name, np.generic):
        name = pd.Timestamp(name) if isinstance(name, np.datetime64) else name.item()
    if name is None or isinstance(name, str | int) or (isinstance(name, float) and math.isfinite(name)):
        return {"id": name}
    if isinstance(name, tuple):
        parts = [_name_record(part) for part in name]
        types = [part.get("type") for part in parts]
        return {"id": [part["id"] for part in parts]} | ({"type": types} if any(types) else {})
    for label, (kind, write, _) in _NAME_TYPES.items():
        if isinstance(name, kind):
            return {"id": write(name), "type": label}
    return {"id": str(name)}


def _records_by_name(values: dict[Hashable, Any], key: str) -> list[dict[str, Any]]:
    return [_name_record(name) | {key: value} for name, value in values.items()]


def read_json(path: str | PathLike[str], single: type[Record], several: type[Comparison]) -> Any:
    """What the file holds, as an instance of one of these two classes."""
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON. load reads what save wrote to a .json file.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved result. load reads what save wrote to a .json file.")
    if (version := document.get("format_version")) not in (1, FORMAT_VERSION):
        raise InputError(f"{path} has format version {version}; this undergraph reads 1 and 2. Upgrade it.")
    try:
        graph, stored = _record(document, single), document.get("comparison")
        if stored is None:
            return graph
        results = {_name(own["id"], own.get("type")): _record(own["result"], single) for own in stored["results"]}
        members = {name: read(stored[name]) for name, read in _COMPARISON.items() if stored[name] is not None}
        loaded = several(results, graph, **members)
        if (edge_set(loaded).pairs < 0).any() or any(own.nodes != graph.nodes for own in results.values()):
            raise ValueError("its parts do not have the same nodes")
        return loaded
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}). Save the result again.") from error


def _record(document: dict[str, Any], build: type[Result]) -> Result:
    """A member that the file lacks, being older than that member, is None."""
    nodes = tuple(_name(node["id"], node.get("type")) for node in document["nodes"])
    if len(set(nodes)) < len(nodes):
        raise ValueError("a node is listed twice")
    pairs, figures = _edges(document)
    labels = pd.Index(nodes, tupleize_cols=False)
    edges = pd.DataFrame({"source": labels[pairs[:, 0]], "target": labels[pairs[:, 1]], **figures})
    adjacency = edge_matrix(len(nodes), pairs, figures["weight"], directed=document["directed"])

    def matrix(entries: dict[str, Any]) -> sp.csr_array:
        return sp.csr_array((_floats(entries["values"]), (entries["rows"], entries["columns"])), adjacency.shape)

    readers = _READERS | dict.fromkeys(_MATRICES, matrix)
    readers["self_loops"] = lambda stored: _values_by_name(stored, "weight")
    readers["instantaneous"] = lambda stored: _record(stored, build)
    members: dict[str, Any] = {name: document.get(name) for name in _AS_THEY_ARE}
    members |= {name: read(document[name]) for name, read in readers.items() if document.get(name) is not None}
    return build(nodes, adjacency, edges, _diagnostics(document["diagnostics"]), **members)


def _edges(document: dict[str, Any]) -> tuple[Pairs, dict[str, Any]]:
    position = {_name(node["id"]): index for index, node in enumerate(document["nodes"])}
    records = document["edges"]
    pairs = np.array([[position[_name(edge[end])] for edge in records] for end in ("source", "target")], np.int64).T
    figures = {
        column: np.array([edge[column] for edge in records], np.int64 if column == "lag" else float)
        for column in document["edge_columns"]
    }
    keys = pd.DataFrame(pairs if document["directed"] else np.sort(pairs)).assign(lag=figures.get("lag", 0))
    for fault, wrong in ("has no weight", ~np.isfinite(figures["weight"])), ("is listed twice", keys.duplicated()):
        if wrong.any():
            edge = records[wrong.argmax()]
            raise ValueError(f"the edge from {edge['source']!r} to {edge['target']!r} {fault}")
    return pairs, figures


def _floats(stored: Any) -> Floats:
    return np.array(stored, float)


def _numbers(stored: list[Any]) -> Any:
    """Whole numbers stay whole."""
    return np.array([float(value) if isinstance(value, str) else value for value in stored])


def _filter(stored: dict[str, Any]) -> Filter:
    numbers: dict[str, Any] = {key: tuple(map(float, stored[key])) for key in ("coefficients", "knots")}
    if stored["markov_p_value"] is not None:
        numbers["markov_p_value"] = float(stored["markov_p_value"])
    return Filter(**stored | numbers)


def _model(stored: dict[str, Any]) -> Model:
    restored: dict[str, Any] = {key: _name(value) for key, value in stored.items()}  # Lists become tuples.
    return Model(**restored)


def _table(stored: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: pd.Series(_name(cells["id"], cells.get("type")), dtype=cells["dtype"]) for name, cells in stored.items()}
    )


_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("scale", "factor_loadings", "spectrum", "gap_law"), _floats),
    "filter": _filter,
    "model": _model,
    "kinds": tuple,
    "level_effects": _table,
    "node_columns": lambda stored: {name: _numbers(values) for name, values in stored.items()},
}
"""The members that `_plain` writes, each with the function that reads it back."""
_COMPARISON: dict[str, Callable[[Any], Any]] = {
    "differences": _table,
    "p_value": float,
    "changes": _table,
    "notices": tuple,
}


def _diagnostics(stored: dict[str, Any]) -> Diagnostics:
    restored: dict[str, Any] = {key: tuple(stored[key]) for key in ("steps", "notices")}
    restored["set_aside"] = _values_by_name(stored["set_aside"], "reason")
    if (fit := stored["goodness_of_fit"]) is not None:
        restored["goodness_of_fit"] = GoodnessOfFit(**{key: float(value) for key, value in fit.items()})
    return Diagnostics(**stored | restored)


def _name(identifier: Any, kind: Any = None) -> Hashable:
    if isinstance(identifier, list):
        return tuple(map(_name, identifier, kind or [None] * len(identifier)))
    return identifier if kind is None else _NAME_TYPES[kind][2](identifier)


def _values_by_name(records: list[dict[str, Any]], key: str) -> dict[Hashable, Any]:
    return {_name(record["id"], record.get("type")): record[key] for record in records}
