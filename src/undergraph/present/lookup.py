"""Look into a result by name: the evidence on some pairs, and the part near some nodes."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import dijkstra

from undergraph.arrays import Floats, Ints, Pairs, pair_keys
from undergraph.errors import InputError, spell
from undergraph.present.names import edge_ends
from undergraph.present.nodes import link_sizes, node_figures
from undergraph.problem import PairEvidence
from undergraph.record import Record, Result
from undergraph.wording import counted, list_names

_EVIDENCE = ["weight", "std_error", "probability"]


def _positions(result: Record, names: Iterable[Any]) -> Ints:
    position = {name: index for index, name in enumerate(result.nodes)}
    found = []
    for name in names:
        if not pd.api.types.is_hashable(name) or name not in position:
            reason = [
                f" It was set aside: {why}." for aside, why in result.diagnostics.set_aside.items() if aside == name
            ]
            raise InputError(f"{name!r} is not a node.{''.join(reason)} The nodes are {list_names(result.nodes)}.")
        found.append(position[name])
    return np.array(found, np.int64)


def _named_pairs(result: Record, pairs: Any) -> Pairs:
    if hasattr(pairs, "columns") and {"source", "target"} <= set(pairs.columns):
        pairs = zip(pairs["source"], pairs["target"], strict=True)
    listed = list(pairs) if pd.api.types.is_list_like(pairs) else [pairs]
    if len(listed) == 2 and any(pd.api.types.is_hashable(name) and name in result.nodes for name in listed):
        listed = [listed]
    for pair in listed:
        if not pd.api.types.is_list_like(pair) or len(pair) != 2:
            raise InputError(f"evidence takes a list of pairs of nodes, such as [('a', 'b')]; it holds {pair!r}.")
    ends = _positions(result, (name for pair in listed for name in pair)).reshape(-1, 2)
    for node in ends[ends[:, 0] == ends[:, 1], 0]:
        raise InputError(f"A pair needs two different nodes; {result.nodes[node]!r} is paired with itself.")
    return ends


def evidence(result: Record, pairs: Any) -> pd.DataFrame:
    """A row for each pair, in the order given. A lagged link has a row for each of its lags."""
    named = _named_pairs(result, pairs)
    ends, edges = (both if result.directed else np.sort(both, axis=1) for both in (named, edge_ends(result)))
    labels = pd.Index(result.nodes, tupleize_cols=False)
    asked = pd.DataFrame({"source": labels[named[:, 0]], "target": labels[named[:, 1]], "key": pair_keys(ends)})
    known = result.edges.filter(["lag", *_EVIDENCE]).assign(key=pair_keys(edges))
    table = asked.merge(known, on="key", how="left").assign(edge=lambda rows: rows["key"].isin(known["key"]))
    absent = ~np.isin(pair_keys(ends), pair_keys(edges))
    if absent.any():
        if result.pair_evidence is None:
            first, second = labels[named[absent][0]]
            raise InputError(
                f"({first!r}, {second!r}) is not an edge, and this result can answer only for its edges. Evidence on "
                "other pairs rests on the samples, so a saved result has none: ask a result of fit directly."
            )
        table.loc[~table["edge"], _EVIDENCE] = np.column_stack(result.pair_evidence(ends[absent]))
    return table.drop(columns="key")


def _evidence_among(whole: PairEvidence, kept: Ints, pairs: Pairs) -> tuple[Floats, Floats, Floats]:
    return whole(kept[pairs])


def around(result: Result, nodes: Any, steps: int = 1) -> Result:
    """The nodes within `steps` edges of `nodes`, along arrows or against them, and the edges among those."""
    if isinstance(steps, bool) or not isinstance(steps, Integral) or steps < 0:
        raise InputError(f"{spell('steps')} must be a whole number from 0 up; it is {steps!r}.")
    is_one = not pd.api.types.is_list_like(nodes) or (isinstance(nodes, tuple) and nodes in result.nodes)
    centres = _positions(result, [nodes] if is_one else nodes)
    if not len(centres):
        raise InputError(f"{spell('around')} needs at least one node. The nodes are {list_names(result.nodes)}.")
    links = link_sizes(result)
    distance = dijkstra(links, directed=False, indices=centres, unweighted=True, limit=steps, min_only=True)
    notice = (
        f"This is the part within {counted(steps, 'step')} of {list_names([result.nodes[at] for at in centres])}, "
        f"of a graph of {counted(len(result.nodes), 'node')}."
    )
    part = _part(result, np.flatnonzero(np.isfinite(distance)))
    return replace(part, diagnostics=replace(part.diagnostics, notices=(*part.diagnostics.notices, notice)))


def _part(result: Result, kept: Ints) -> Result:
    """Some nodes, with the figures that they have in the whole graph. A part models no covariance or process."""
    names: tuple[Hashable, ...] = tuple(result.nodes[at] for at in kept)
    inside = set(names)

    def among(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["source"].isin(inside) & rows["target"].isin(inside)].reset_index(drop=True)

    return type(result)(
        names,
        result.adjacency[kept][:, kept],
        among(result.edges),
        result.diagnostics,
        filter=result.filter,
        directed=result.directed,
        gap_law=result.gap_law,
        self_loops=result.self_loops and {name: loop for name, loop in result.self_loops.items() if name in inside},
        model=result.model,
        kinds=result.kinds and tuple(result.kinds[at] for at in kept),
        level_effects=None if result.level_effects is None else among(result.level_effects),
        instantaneous=result.instantaneous and _part(result.instantaneous, kept),
        pair_evidence=result.pair_evidence and partial(_evidence_among, result.pair_evidence, kept),
        node_columns={name: values[kept] for name, values in (node_figures(result) | result.node_columns).items()},
    )
