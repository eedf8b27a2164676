"""Build a `Recovery` from a solver's answer."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, Pairs, edge_matrix
from undergraph.problem import GraphEstimate, PairEvidence
from undergraph.result import Diagnostics, Recovery

_FIGURES = ("lag", "weight", "std_error", "probability", "frequency")


def assemble(
    names: Sequence[Hashable],
    estimate: GraphEstimate,
    diagnostics: Diagnostics | None = None,
    *,
    active: Ints | None = None,
    units: Floats | None = None,
    joins: Sequence[tuple[int, int, float]] = (),
    **members: Any,
) -> Recovery:
    """Name the nodes, sort the edges and restore the data's units.

    Parameters
    ----------
    diagnostics
        What is known from before the solver ran; the solver's own findings are added to it.
    active
        The nodes that the solver saw, in rising order. The others become isolated nodes.
    units
        For each of `names`, the deviation that its column was divided by.
    joins
        (column, twin, sign) for each column that is a function of another. Each is a certain edge of weight 1 or -1.
    members
        Further members of the `Recovery`.
    """
    n_nodes = len(names)
    active = np.arange(n_nodes) if active is None else active
    units = np.ones(n_nodes) if units is None else units
    pairs = active[estimate.pairs]
    figures = {name: values for name in _FIGURES if (values := getattr(estimate, name)) is not None}
    if joins:
        *ends, signs = np.array(joins).T
        pairs = np.vstack([pairs, np.sort(np.column_stack(ends).astype(np.int64), axis=1)])
        certain = {"weight": signs, "probability": np.ones(len(signs)), "frequency": np.ones(len(signs))}
        none = np.zeros(len(signs), np.int64)
        figures = {name: np.append(values, certain.get(name, none)) for name, values in figures.items()}
    adjacency = edge_matrix(n_nodes, pairs, figures["weight"], directed=estimate.directed)

    order = np.argsort(-np.abs(figures["weight"]), kind="stable")
    labels = pd.Index(names, tupleize_cols=False)
    columns = {"source": labels[pairs[order, 0]], "target": labels[pairs[order, 1]]}
    columns |= {name: values[order] for name, values in figures.items()}

    if estimate.scale is not None:
        members["scale"] = np.array(units, float)
        members["scale"][active] *= estimate.scale
    if estimate.precision is not None:
        members["precision"] = _precision_in_units(estimate.precision, active, units)
    if estimate.predictability is not None:
        members["node_columns"] = {"predictability": np.zeros(n_nodes)}
        members["node_columns"]["predictability"][active] = estimate.predictability
    if estimate.evidence is not None:
        members["pair_evidence"] = partial(_evidence_among_active, estimate.evidence, active)
    if estimate.self_loops is not None:
        looped = np.flatnonzero(estimate.self_loops)
        members["self_loops"] = {names[active[node]]: float(estimate.self_loops[node]) for node in looped}

    before = diagnostics or Diagnostics()
    return Recovery(
        nodes=tuple(names),
        adjacency=adjacency,
        edges=pd.DataFrame(columns),
        diagnostics=replace(
            before,
            route=estimate.route,
            goodness_of_fit=estimate.goodness_of_fit,
            converged=estimate.converged,
            notices=before.notices + estimate.notices,
            details=before.details | estimate.details,
        ),
        filter=estimate.filter,
        model=estimate.model,
        spectrum=estimate.spectrum,
        directed=estimate.directed,
        **members,
    )


def _evidence_among_active(evidence: PairEvidence, active: Ints, pairs: Pairs) -> tuple[Floats, Floats, Floats]:
    """The figures of a pair are NaN if the solver did not see both of its nodes."""
    seen, figures = np.isin(pairs, active).all(axis=1), np.full((3, len(pairs)), np.nan)
    if seen.any():
        figures[:, seen] = evidence(np.searchsorted(active, pairs[seen]))
    return figures[0], figures[1], figures[2]


def _precision_in_units(precision: sp.csr_array, active: Ints, units: Floats) -> sp.csr_array:
    """A node that the solver did not see is independent of the rest; a constant one gets a zero."""
    entries = precision.tocoo()
    alone = np.setdiff1d(np.flatnonzero(units > 0), active, assume_unique=True)
    rows, columns = (np.concatenate([active[index], alone]) for index in entries.coords)
    values = np.concatenate([entries.data, np.ones(len(alone))]) / units[rows] / units[columns]
    return sp.csr_array((values, (rows, columns)), shape=(len(units), len(units)))
