"""Find exact linear relations among the columns of a correlation matrix, and choose the column to give up."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from undergraph.arrays import Floats, Ints
from undergraph.covariance import CovarianceSource, as_correlation
from undergraph.parallel import spans
from undergraph.prepare.columns import MATRIX_NODES, ROWS_PER_COLUMN
from undergraph.prepare.recipe import Derived
from undergraph.prepare.record import Record

EXACT = 1e-10
"""A column is a combination of others when they leave less than this share of its variance."""
SUSPECT = 1e-4
"""Up to this share, what they leave may be rounding."""
SPARE_ROWS = 10
"""With fewer rows than this beyond the number of columns, a singular matrix proves nothing."""
_TWINS = 0.95
"""A derived column is joined to a partner with which it has this correlation: it is all but a function of that one."""
_FEW = 12
_JITTER = 1e-13


class Relation(NamedTuple):
    """Standardised columns whose weighted sum all but vanishes; the first has weight 1."""

    members: Ints
    weights: Floats
    residual: float
    """The sum's variance."""


def _regressions(matrix: Floats, targets: Ints, others: Ints) -> tuple[Floats, Floats, Floats]:
    """Each target's slopes, the share of its variance that is left, and the share that each slope alone explains."""
    gram = matrix[np.ix_(others, others)] + _JITTER * np.eye(len(others))
    inverse_root = solve_triangular(np.linalg.cholesky(gram), np.eye(len(others)), lower=True)
    explained = inverse_root @ matrix[np.ix_(others, targets)]
    slopes, left = explained.T @ inverse_root, np.maximum(1 - np.vecdot(explained.T, explained.T), _JITTER)
    return slopes, left, slopes**2 / np.vecdot(inverse_root.T, inverse_root.T)


def relations(matrix: Floats, targets: Ints, others: Ints) -> Iterator[Relation]:
    """Each target's relation to those of the others that explain more of it than is left."""
    for target, _, left, own in zip(targets, *_regressions(matrix, targets, others), strict=True):
        partners = others[own >= min(left, own.max())]
        slopes, residual, _ = _regressions(matrix, np.array([target]), partners)
        yield Relation(np.append(target, partners), np.append(1.0, -slopes), float(residual[0]))


def relations_by_rank(matrix: Floats, is_exact: Callable[[Relation], bool]) -> list[Relation]:
    """Relations of any length, from a pivoted Cholesky factor. It needs `SPARE_ROWS`."""
    # The diagonal is all ties, which rounding would break. A slight scaling puts the least correlated columns first.
    units = 1 - 1e-6 * np.vecdot(matrix, matrix) / len(matrix)
    triangle, pivots, rank, _ = dpstrf(matrix * units * units[:, None], tol=EXACT, lower=True)
    clear = int(np.count_nonzero(triangle.diagonal()[:rank] ** 2 > SUSPECT))
    for size in (rank, clear):
        if 0 < size < len(matrix):
            found = list(filter(is_exact, relations(matrix, pivots[size:] - 1, pivots[:size] - 1)))
            if found:
                return found
    return []


def derived_columns(found: list[Relation], source: CovarianceSource, n_rows: float, record: Record) -> list[Derived]:
    """A column for each relation, shortest first, but for the relations that an earlier choice has broken."""
    derived: dict[int, Derived] = {}
    for relation in sorted(found, key=lambda relation: len(relation.members)):
        if derived.keys().isdisjoint(relation.members.tolist()):
            column = _derived_member(relation, source, n_rows)
            partners = relation.members[relation.members != column]
            kind = "linear combination" if len(partners) > 1 else "multiple"
            likeness = source.block(np.array([column]), partners)[0]
            twin = np.abs(likeness).argmax()
            link = int(record.active[partners[twin]]), int(np.sign(likeness[twin]))
            links = (link,) if abs(likeness[twin]) > _TWINS else ()
            derived[column] = int(record.active[column]), f"a {kind} of {record.listed(partners)}", links
    return list(derived.values())


def _derived_member(relation: Relation, source: CovarianceSource, n: float) -> int:
    """The member that was made from the others: without it, the fewest pairs are directly linked."""
    members, sizes = relation.members, np.abs(relation.weights)
    if len(members) == 2:
        return int(members.max())
    if len(members) > _FEW:
        return int(members[sizes.argmax()])
    everything = np.arange(source.n_nodes)
    parts = spans(source.n_nodes, MATRIX_NODES)
    strength = np.concatenate([np.abs(source.block(members, everything[part])).max(axis=0) for part in parts])
    strength[members] = -1
    closest = np.argsort(-strength)[: int(min(_FEW * 2, source.n_nodes - len(members), n // ROWS_PER_COLUMN))]
    nodes = np.concatenate([members, closest])
    matrix = source.block(nodes, nodes) + 1e-5 * np.eye(len(nodes))

    def links(left_out: int) -> float:
        rest = np.delete(np.arange(len(nodes)), left_out)
        squares = np.triu(as_correlation(np.linalg.inv(matrix[np.ix_(rest, rest)])), 1) ** 2
        # Where the links cannot tell, a sum has the largest weight.
        return float(np.log1p(n / 4 * squares).sum() - 6 * np.log(sizes[left_out]))

    return int(members[min(range(len(members)), key=links)])


def rounding_variance(numbers: Floats, precision: float = 2.3e-16) -> float:
    """The mean squared error of numbers that were printed to a fixed count of decimals or of significant digits."""
    sizes = np.abs(numbers[numbers != 0])
    if not len(sizes):
        return 0.0
    step = precision * sizes
    leading = 10 ** np.floor(np.log10(sizes) + 1e-12)
    for place in (leading, np.full(len(sizes), leading.max())):
        for unit in np.outer(10.0 ** -np.arange(9), place):
            if (np.abs(sizes - np.round(sizes / unit) * unit) <= 4 * precision * sizes + 1e-9 * unit).all():
                step = max(step, unit, key=lambda each: each @ each)
                break
    return float(np.mean(step**2)) / 12
