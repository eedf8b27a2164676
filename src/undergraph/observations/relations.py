"""Find exact linear relations among the columns of a correlation matrix, and choose the column to give up."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from undergraph.arrays import Floats, Ints, symmetric_matrix
from undergraph.covariance import CovarianceSource
from undergraph.problem import GraphEstimate

EXACT = 1e-10
"""A column is a combination of others when they leave less than this share of its variance."""
SUSPECT = 1e-4
"""Up to this share, what they leave may be rounding."""
SPARE_ROWS = 10
"""With fewer rows than this beyond the number of columns, a singular matrix proves nothing."""
_FEW = 12
_MOST_PARTNERS, _MOST_NEIGHBOURS = 8, 60


class Relation(NamedTuple):
    """Standardised columns whose weighted sum all but vanishes; the first has weight 1."""

    members: Ints
    weights: Floats
    residual: float
    """The sum's variance."""


def regression(matrix: Floats, target: int, others: Ints, n_rows: float) -> Relation:
    """The target's relation to those of the others that clearly take part."""
    return next(_regressions(matrix, np.array([target]), others, n_rows))


def _regressions(matrix: Floats, targets: Ints, others: Ints, n_rows: float) -> Iterator[Relation]:
    gram = matrix[np.ix_(others, others)] + 1e-13 * np.eye(len(others))
    inverse_root = solve_triangular(np.linalg.cholesky(gram), np.eye(len(others)), lower=True)
    explained = inverse_root @ matrix[np.ix_(others, targets)]
    inflation = np.vecdot(inverse_root.T, inverse_root.T)
    residuals = np.maximum(1 - np.vecdot(explained.T, explained.T), 1e-13)
    for target, slopes, residual in zip(targets, explained.T @ inverse_root, residuals, strict=True):
        clear = slopes**2 > inflation * residual * max(40 / max(n_rows - len(others), 1), 1.0)
        clear[np.abs(slopes).argmax()] = True
        yield Relation(np.append(target, others[clear]), np.append(1.0, -slopes[clear]), float(residual))


def relations_by_rank(matrix: Floats, n_rows: float, is_exact: Callable[[Relation], bool]) -> list[Relation]:
    """Relations of any length, from a pivoted Cholesky factor. It needs `SPARE_ROWS`."""
    triangle, pivots, rank, _ = dpstrf(matrix, tol=EXACT, lower=True)
    clear = int(np.count_nonzero(triangle.diagonal()[:rank] ** 2 > SUSPECT))
    for size in (rank, clear):
        if size < len(matrix):
            found = list(filter(is_exact, _regressions(matrix, pivots[size:] - 1, pivots[:size] - 1, n_rows)))
            if found:
                return found
    return []


def best_predictors(matrix: Floats, n_rows: float) -> tuple[Ints, Floats]:
    """For every column, the few others that greedy regression picks, and the share of variance that they leave."""
    size = len(matrix)
    nodes = np.arange(size)
    steps = int(min(_MOST_PARTNERS, size - 1, max(1, n_rows // 3 - 1)))
    picked, basis = np.empty((size, steps), int), np.empty((steps, size, size))
    covariance, variance = matrix.copy(), np.ones((size, size))  # Row i is conditional on the picks for column i.
    for step in range(steps):
        gain = np.where(variance > 1e-8, covariance**2 / np.maximum(variance, 1e-8), -1.0)
        gain[nodes, nodes] = -2
        best = picked[:, step] = gain.argmax(axis=1)
        direction = matrix[best] - np.einsum("si,sij->ij", basis[:step, nodes, best], basis[:step])
        basis[step] = direction / np.sqrt(np.maximum(variance[nodes, best], 1e-8))[:, None]
        covariance -= basis[step].diagonal()[:, None] * basis[step]
        variance -= basis[step] ** 2
    return picked, variance.diagonal()


def suspects_in_graph(estimate: GraphEstimate, left: float) -> Iterator[tuple[int, Ints]]:
    """Nodes that their neighbours may explain but for a share `left` of the variance, with those neighbours."""
    graph = symmetric_matrix(estimate.n_nodes, estimate.pairs, estimate.weight)
    degree = np.diff(graph.indptr)
    if estimate.precision is not None:
        pull, least, most = estimate.precision.diagonal(), 1 / left, 5000
    else:
        pull, least, most = graph.power(2).sum(axis=1), 0.7, 50
    nodes = np.flatnonzero((pull > least) & (degree > 0) & (degree <= _MOST_NEIGHBOURS))
    for node in nodes[np.argsort(-pull[nodes], kind="stable")[:most]]:
        yield node, graph.indices[graph.indptr[node] : graph.indptr[node + 1]].astype(int)


def redundant_columns(
    found: list[Relation], source: CovarianceSource, n_rows: float, describe: Callable[[Relation, int], str]
) -> dict[int, str]:
    """A column for each relation, shortest first, but for the relations that an earlier choice has broken."""
    reasons: dict[int, str] = {}
    for relation in sorted(found, key=lambda relation: len(relation.members)):
        if reasons.keys().isdisjoint(relation.members.tolist()):
            column = _derived_member(relation, source, n_rows)
            reasons[column] = describe(relation, column)
    return reasons


def _derived_member(relation: Relation, source: CovarianceSource, n: float) -> int:
    """The member that was made from the others: without it, the fewest pairs are directly linked."""
    members, sizes = relation.members, np.abs(relation.weights)
    if len(members) == 2:
        return int(members.max())
    if len(members) > _FEW:
        return int(members[sizes.argmax()])
    nodes = np.concatenate([members, _closest_columns(source, members, n)])
    matrix = source.block(nodes, nodes) + 1e-5 * np.eye(len(nodes))

    def links(left_out: int) -> float:
        rest = np.delete(np.arange(len(nodes)), left_out)
        precision = np.linalg.inv(matrix[np.ix_(rest, rest)])
        squares = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
        # Where the links cannot tell, a sum has the largest weight.
        return float(np.log1p(n / 4 * np.triu(squares, 1)).sum() - 6 * np.log(sizes[left_out]))

    return int(members[min(range(len(members)), key=links)])


def _closest_columns(source: CovarianceSource, members: Ints, n_rows: float) -> Ints:
    """The other columns that correlate most with the members."""
    parts = np.array_split(np.arange(source.n_nodes), 1 + source.n_nodes // 2048)
    strength = np.concatenate([np.abs(source.block(members, part)).max(axis=0) for part in parts])
    strength[members] = -1
    return np.argsort(-strength)[: int(min(4 * len(members), len(strength) - len(members), n_rows // 5))]
