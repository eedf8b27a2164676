"""A whole `Recovery` as strict JSON, and back. The file is also a node-link graph for NetworkX."""

import datetime
import json
import math
from collections.abc import Callable, Hashable
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from undergraph.arrays import symmetric_matrix
from undergraph.errors import InputError
from undergraph.filters import Filter
from undergraph.present.annotations import Annotations, node_attributes
from undergraph.present.names import edge_ends, edge_figures
from undergraph.problem import GoodnessOfFit
from undergraph.result import Diagnostics, Recovery

FORMAT = "undergraph"
FORMAT_VERSION = 1

_ARRAYS = ("scale", "factor_loadings", "spectrum", "gap_law")
_MATRICES = ("precision", "transition")
_SCALARS = ("directed", "n_queries", "certified")
_NAME_TYPES: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Hashable]]] = {
    "timestamp": (datetime.datetime, lambda name: name.isoformat(), pd.Timestamp),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "bytes": (bytes, lambda name: name.decode("latin-1"), lambda text: text.encode("latin-1")),
    "float": (float, repr, float),
}
"""Names that JSON has no type for: how each is written as text, and read back."""


def json_text(result: Recovery, annotations: Annotations) -> str:
    nodes = [_name_record(name) for name in result.nodes]
    identifiers = _distinct_identifiers(nodes)
    for attribute, values in node_attributes(annotations).items():
        for node, value in zip(nodes, values, strict=True):
            if value is not None:
                node[attribute] = value
    diagnostics = {field.name: getattr(result.diagnostics, field.name) for field in fields(Diagnostics)}
    diagnostics["set_aside"] = _records_by_name(result.diagnostics.set_aside, "reason")
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "multigraph": False,
        "graph": {},
        **{name: _plain(getattr(result, name)) for name in (*_SCALARS, "filter", *_ARRAYS, *_MATRICES)},
        "self_loops": None if result.self_loops is None else _plain(_records_by_name(result.self_loops, "weight")),
        "diagnostics": _plain(diagnostics),
        "edge_columns": edge_figures(result),
        "nodes": nodes,
    }
    members = [f'"{key}": {json.dumps(value, allow_nan=False)}' for key, value in document.items()]
    return "{\n" + ",\n".join([*members, f'"edges": [\n{_edge_lines(result, identifiers)}\n]']) + "\n}\n"


def _edge_lines(result: Recovery, identifiers: list[str]) -> str:
    """One line for each edge, from a template: there may be millions."""
    figures = edge_figures(result)
    template = "{" + ", ".join(f'"{column}": %s' for column in ("source", "target", *figures)) + "}"
    numbers = (json.dumps(_plain(result.edges[column].to_numpy(float)))[1:-1].split(", ") for column in figures)
    ends = np.array(identifiers, object)[edge_ends(result).T]
    return ",\n".join(template % row for row in zip(*ends, *numbers, strict=False))


def _plain(value: Any) -> Any:
    """Plain JSON types. A number that is not finite becomes the text "nan", "inf" or "-inf"."""
    if isinstance(value, Filter | GoodnessOfFit):
        return _plain(asdict(value))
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


def _distinct_identifiers(nodes: list[dict[str, Any]]) -> list[str]:
    identifiers = [json.dumps(node["id"]) for node in nodes]
    if len(set(identifiers)) < len(identifiers):
        repeated = pd.Series(identifiers).mode()[0]
        raise InputError(f"Two nodes would both be saved under the name {repeated}. Rename one of them.")
    return identifiers


def _records_by_name(values: dict[Hashable, Any], key: str) -> list[dict[str, Any]]:
    return [_name_record(name) | {key: value} for name, value in values.items()]


def read_json(path: str | PathLike[str]) -> Recovery:
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON. load reads what save wrote to a .json file.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved result. load reads what save wrote to a .json file.")
    if (version := document.get("format_version")) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this undergraph reads version {FORMAT_VERSION}. Upgrade it."
        )
    try:
        return _recovery(document)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}). Save the result again.") from error


def _recovery(document: dict[str, Any]) -> Recovery:
    nodes = tuple(_name(node["id"], node.get("type")) for node in document["nodes"])
    shape = len(nodes), len(nodes)
    position = {_name(node["id"]): index for index, node in enumerate(document["nodes"])}
    records = document["edges"]
    ends = np.array([[position[_name(edge[end])] for edge in records] for end in ("source", "target")], np.int64)
    labels = pd.Index(nodes, tupleize_cols=False)
    figures = {column: np.array([edge[column] for edge in records], float) for column in document["edge_columns"]}
    if document["directed"]:
        adjacency = sp.csr_array((figures["weight"], tuple(ends)), shape=shape)
    else:
        adjacency = symmetric_matrix(len(nodes), ends.T, figures["weight"])

    members = {name: document[name] for name in _SCALARS}
    members |= {name: np.array(document[name], float) for name in _ARRAYS if document[name] is not None}
    for name in _MATRICES:
        if (entries := document[name]) is not None:
            members[name] = sp.csr_array(
                (np.array(entries["values"], float), (entries["rows"], entries["columns"])), shape
            )
    if (found := document["filter"]) is not None:
        numbers = {key: tuple(map(float, found[key])) for key in ("coefficients", "knots")}
        evidence = None if found["markov_p_value"] is None else float(found["markov_p_value"])
        members["filter"] = Filter(**found | numbers | {"markov_p_value": evidence})
    if document["self_loops"] is not None:
        members["self_loops"] = _values_by_name(document["self_loops"], "weight")
    edges = pd.DataFrame({"source": labels[ends[0]], "target": labels[ends[1]], **figures})
    return Recovery(nodes, adjacency, edges, _diagnostics(document["diagnostics"]), **members)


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
