"""Columns that are a sum, a difference or another linear combination of others, up to the rounding of their numbers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from undergraph.arrays import Floats, Ints, symmetric_matrix
from undergraph.covariance import SampleCorrelation, StoredCovariance
from undergraph.prepare.columns import ROWS_PER_COLUMN, TALL_NODES, Workspace
from undergraph.prepare.moments import standardise, unit_rows, whitened
from undergraph.prepare.recipe import Derived
from undergraph.prepare.record import Prepared, Record
from undergraph.prepare.relations import (
    EXACT,
    SPARE_ROWS,
    SUSPECT,
    Relation,
    derived_columns,
    relations,
    relations_by_rank,
    rounding_variance,
)
from undergraph.prepare.shares import with_stand_in
from undergraph.prepare.storage import allocate
from undergraph.problem import GraphEstimate

_SUSPECTS = 64
"""The nodes of a fitted graph that are examined at a time, and the most neighbours that each may have."""


def find_sums(work: Workspace) -> tuple[Derived, ...]:
    """From the rank of the complete rows, where they outnumber the columns. Elsewhere see `without_sums`."""
    work.may_hide_sums = True
    if not work.has_matrix:
        return ()
    if work.gaps:
        cells = work.sample(np.arange(len(work)))
        scores = unit_rows(cells[:, complete]) if (complete := ~np.isnan(cells).any(axis=0)).any() else cells[:, :0]
        matrix, n = scores @ scores.T, scores.shape[1]
        np.fill_diagonal(matrix, 1)
    else:
        matrix, n = work.matrix(), work.n_rows
    if n < len(work) * (1 + work.gaps) + SPARE_ROWS:
        return ()
    work.may_hide_sums = False
    precision = max(work.input_precision, float(np.finfo(work.values.dtype).eps))

    def is_exact(relation: Relation) -> bool:
        return _is_exact(relation, lambda: work.raw(relation.members, slice(TALL_NODES)), precision)

    return _by_rank(work, matrix, n, is_exact)


def set_aside_singular(work: Workspace) -> None:
    """Ranks, regressors and changes can make a relation that the table lacked, and no model fits a singular matrix."""
    if work.has_matrix and not work.gaps and work.n_rows >= len(work) + work.spent + SPARE_ROWS:
        matrix = work.matrix() if work.unseen is None else work.matrix() + work.unseen
        derived = _by_rank(work, matrix, work.n_rows, lambda relation: relation.residual < EXACT)
        work.decisions["sums"] += derived
        work.put_aside(work.reasons(derived))


def _by_rank(work: Workspace, matrix: Floats, n: int, is_exact: Callable[[Relation], bool]) -> tuple[Derived, ...]:
    if work.lost is not None:
        matrix = with_stand_in(matrix, work.lost / work.survey().deviation[:, None])
    derived: list[Derived] = []
    while found := relations_by_rank(matrix, is_exact):
        derived += derived_columns(found, StoredCovariance(_guide(work, matrix)), n, work)
        gone, matrix = list(work.reasons(derived)), matrix.copy()
        matrix[gone], matrix[:, gone] = 0, 0  # They stay in the matrix as independent columns.
        matrix[gone, gone] = 1
    return tuple(derived)


def _guide(work: Workspace, matrix: Floats) -> Floats:
    """The correlations that tell a sum from its parts. In a series they are those of what the last row leaves."""
    if not work.in_time or work.n_rows < ROWS_PER_COLUMN * len(work):
        return matrix
    scores = standardise(work.sample(np.arange(len(work))))[0]
    earlier = whitened(scores[:, :-1])
    surprises = unit_rows(scores[:, 1:] - scores[:, 1:] @ earlier.T @ earlier / earlier.shape[1])
    return np.where(matrix == 0, 0, surprises @ surprises.T)


def _is_exact(relation: Relation, read: Callable[[], Floats], precision: float) -> bool:
    """Whether what the relation leaves is no more than the rounding of the cells that `read` gives explains."""
    if not EXACT <= relation.residual < SUSPECT:
        return relation.residual < EXACT
    cells = read()
    errors = [rounding_variance(np.nan_to_num(column), precision) for column in cells]
    return bool(relation.residual < 2 * relation.weights**2 @ (errors / (standardise(cells)[-1] ** 2 + 1e-300)))


def without_sums(prepared: Prepared, graph: GraphEstimate, read: Callable[[Ints], Floats]) -> Prepared | None:
    """Less the columns that their neighbours in a fitted graph explain exactly; None if there is none.

    This finds the sums that too few complete rows hide from `find_sums`. `read` gives some columns of the table as it
    was given, with a row for each.
    """
    if not prepared.may_hide_sums or not len(graph.pairs):
        return None
    links = symmetric_matrix(graph.n_nodes, graph.pairs, graph.weight)
    pull, degree = links.power(2).sum(axis=1), np.diff(links.indptr)
    suspects = np.flatnonzero((pull > 0.5) & (degree <= _SUSPECTS))
    suspects = suspects[np.argsort(-pull[suspects], kind="stable")]
    found: list[Relation] = []
    for start in range(0, len(suspects), _SUSPECTS):
        groups = [np.append(node, links[[node]].indices) for node in suspects[start : start + _SUSPECTS]]
        nodes = np.unique(np.concatenate(groups))
        cells = read(prepared.active[nodes])
        proposed = [_relation_in_rows(members, cells[np.searchsorted(nodes, members)]) for members in groups]
        if not any(proposed):
            break
        found += filter(None, proposed)
    return _without(prepared, found) if found else None


def _relation_in_rows(members: Ints, cells: Floats) -> Relation | None:
    precision = float(np.finfo(np.result_type(cells, np.float32)).eps)
    cells = cells[:, ~np.isnan(cells).any(axis=0)].astype(float)
    if cells.shape[1] < len(members) + SPARE_ROWS or not np.ptp(cells, axis=1).all():
        return None
    scores = unit_rows(cells / np.abs(cells).max(axis=1, keepdims=True))
    relation = next(relations(scores @ scores.T, np.array([0]), np.arange(1, len(members))))
    exact = _is_exact(relation, partial(cells.take, relation.members, 0), precision)
    return relation._replace(members=members[relation.members]) if exact else None


def _without(prepared: Prepared, found: list[Relation]) -> Prepared:
    record, source = Record(prepared.names), prepared.correlation
    record.active, record.lost = prepared.active, prepared.lost
    derived = derived_columns(found, source, source.n_samples, record)
    kept = record.record_aside(record.reasons(derived), prepared.units[prepared.active])
    if source.holds_matrix:
        correlation = SampleCorrelation(source.n_samples, matrix=source.matrix[np.ix_(kept, kept)])
    else:
        factor = np.take(source.factor, kept, 0, allocate((len(kept), source.factor.shape[1]), np.float32), "clip")
        correlation = SampleCorrelation(source.n_samples, factor=factor)
    return replace(
        prepared, correlation=correlation, active=record.active, lost=record.lost,
        cumulants=None if prepared.cumulants is None else prepared.cumulants[:, kept],
        set_aside=prepared.set_aside | record.set_aside,
        recipe=replace(prepared.recipe, sums=(*prepared.recipe.sums, *derived)),
    )  # fmt: skip
