"""Rows of the precision matrix, as each node's regression on its neighbours."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, Pairs, symmetric_matrix
from undergraph.compiled import kernel
from undergraph.errors import spell
from undergraph.queries.errors import OracleError, QueryBudgetError, Redundant
from undergraph.queries.ledger import Ledger
from undergraph.queries.store import Store, as_correlation, is_full, request

NEGLIGIBLE = 1e-12
"""A coefficient is rounding when it explains less than this of a correlation."""
_SINGULAR = 1e-13
_MOST_PARTNERS = 8


class Rows(NamedTuple):
    """In compressed rows. Row i of the correlations' inverse is (e_i - coefficients_i) / variance_i."""

    starts: Ints
    neighbours: Ints
    coefficients: Floats
    strengths: Floats
    """The size of each partial correlation, given the row's other regressors."""
    variance: Floats
    gain: Floats
    """How many times a row may magnify the oracle's error."""

    @property
    def owners(self) -> Ints:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.variance)), np.diff(self.starts))

    def support(self) -> sp.csr_array:
        size = len(self.variance)
        return sp.csr_array((np.ones(len(self.neighbours), bool), self.neighbours, self.starts), shape=(size, size))

    def mirrors(self) -> Ints:
        """For the entry (i, j), the place of (j, i), or -1 where j does not name i."""
        return _mirrors(self.starts, self.neighbours)


@contextmanager
def leaving_partial(found: Callable[[], Rows]) -> Iterator[None]:
    """Should the budget run out, attach to the error what has been found."""
    try:
        yield
    except QueryBudgetError as error:
        error.partial = found()
        raise


def pattern(n_nodes: int, rows: Ints, columns: Ints) -> sp.csr_array:
    """The boolean matrix of these entries, without its diagonal."""
    apart = rows != columns
    return sp.csr_array((np.ones(apart.sum(), bool), (rows[apart], columns[apart])), shape=(n_nodes, n_nodes))


def undirected(n_nodes: int, found: list[Pairs]) -> sp.csr_array:
    pairs = np.concatenate([np.empty((0, 2), np.int64), *found])
    return pattern(n_nodes, pairs.ravel(), pairs[:, ::-1].ravel())


def forest_rows(n_nodes: int, pairs: Pairs, distances: Floats, signs: Floats) -> Rows:
    """The closed form for a forest, from -log|correlation| and the sign of each edge."""
    correlations = np.copysign(np.exp(-distances), signs)
    couplings = correlations / -np.expm1(-2 * distances)
    diagonal = 1 + np.bincount(pairs.ravel(), np.repeat(correlations * couplings, 2), n_nodes)
    matrix = symmetric_matrix(n_nodes, pairs, couplings)
    starts, neighbours = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    owners = np.repeat(np.arange(n_nodes), np.diff(starts))
    coefficients = matrix.data / diagonal[owners]
    strengths = np.abs(coefficients) * np.sqrt(diagonal[owners] / diagonal[neighbours])
    gain = 4 * diagonal * (1 + np.bincount(owners, np.abs(coefficients), n_nodes))
    return Rows(starts, neighbours, coefficients, strengths, 1 / diagonal, gain)


def regress(ledger: Ledger, pools: sp.csr_array, earlier: Rows | None = None, *, ask: bool = True) -> Rows:
    """Regress each node on its pool of candidates, and keep those that matter.

    A row of `earlier` whose regressors are exactly its pool is kept as it is. Without `ask`, a row that
    would need a query stays empty.
    """
    pools.sort_indices()
    n_nodes, size = ledger.n_nodes, pools.nnz
    starts, members = pools.indptr.astype(np.int64), pools.indices.astype(np.int64)
    rows = Rows(starts, members, np.zeros(size), np.zeros(size), np.ones(n_nodes), np.full(n_nodes, 2.0))
    todo = np.arange(n_nodes) if earlier is None else _copy_unchanged(earlier, rows)
    if ask:
        ledger.replay(_regress, todo, rows, ledger.accuracy.total)
    else:
        roomy = np.zeros(2 + int(((np.diff(starts) + 1) ** 2).sum()), np.int64)
        _regress(ledger.store._replace(wanted=roomy), todo, rows, ledger.accuracy.total)
    for node in np.flatnonzero(rows.variance <= _SINGULAR):
        nodes = np.sort(np.append(members[starts[node] : starts[node + 1]], node))
        raise singular(ledger, nodes, ledger.block(nodes, nodes))
    kept = rows.coefficients != 0
    starts = np.concatenate([[0], np.cumsum(kept)])[starts]
    return Rows(starts, members[kept], rows.coefficients[kept], rows.strengths[kept], rows.variance, rows.gain)


def singular(ledger: Ledger, nodes: Ints, block: Floats) -> Exception:
    """What is wrong with a block of correlations that has no Cholesky factor to speak of."""
    eigenvalues, vectors = np.linalg.eigh(block)
    shares = np.abs(vectors[:, 0])
    named = ", ".join(ledger.label(node) for node in nodes[np.argsort(-shares)[:3]])
    if eigenvalues[0] < -1e-11:
        return OracleError(
            f"The matrix is not a covariance: the correlations of {len(nodes)} nodes, chiefly {named}, have the "
            f"eigenvalue {eigenvalues[0]:.3g}. If it was printed with few digits, export more of them; for a "
            f"symmetric matrix that is no covariance, use {spell('fit_matrix')}."
        )
    involved = nodes[shares > 1e-6].tolist()
    if len(involved) <= _MOST_PARTNERS + 1:
        return Redundant({involved[-1]: involved[:-1]})
    return OracleError(
        f"The matrix is singular, so it has no precision: {len(involved)} nodes, chiefly {named}, are linearly "
        f"dependent. For the covariance of a sample, use {spell('fit_covariance', n_samples=...)}."
    )


@kernel
def _mirrors(starts: Ints, neighbours: Ints) -> Ints:
    mirrors = np.full(len(neighbours), -1)
    cursor = starts.copy()
    for node in range(len(starts) - 1):
        for entry in range(starts[node], starts[node + 1]):
            other = neighbours[entry]
            while cursor[other] < starts[other + 1] and neighbours[cursor[other]] < node:
                cursor[other] += 1
            if cursor[other] < starts[other + 1] and neighbours[cursor[other]] == node:
                mirrors[entry] = cursor[other]
    return mirrors


@kernel
def _copy_unchanged(earlier: Rows, rows: Rows) -> Ints:
    """Returns the rows that have changed."""
    changed = np.empty(len(rows.variance), np.int64)
    count = 0
    for node in range(len(changed)):
        old, new = earlier.starts[node], rows.starts[node]
        size = rows.starts[node + 1] - new
        same = size == earlier.starts[node + 1] - old
        for offset in range(size):
            same = same and earlier.neighbours[old + offset] == rows.neighbours[new + offset]
        if same:
            rows.variance[node], rows.gain[node] = earlier.variance[node], earlier.gain[node]
            for offset in range(size):
                rows.coefficients[new + offset] = earlier.coefficients[old + offset]
                rows.strengths[new + offset] = earlier.strengths[old + offset]
        else:
            changed[count] = node
            count += 1
    return changed[:count]


@kernel
def _regress(store: Store, todo: Ints, rows: Rows, error: float) -> int:
    left = 0
    for node in todo:
        start = rows.starts[node]
        size = 0 if is_full(store) else rows.starts[node + 1] - start
        known = not is_full(store)
        gram = np.empty((size + 1, size))  # The last row holds the correlations with the node itself.
        for a in range(size + 1):
            first = rows.neighbours[start + a] if a < size else node
            for b in range(min(a + 1, size)):
                gram[a, b] = as_correlation(store, request(store, first, rows.neighbours[start + b]))
                known = known and not math.isnan(gram[a, b])
                if a < size:
                    gram[b, a] = gram[a, b]
        if known:
            _fit_row(gram, rows, node, error)
        else:
            todo[left] = node
            left += 1
    return left


@kernel
def _fit_row(gram: Floats, rows: Rows, node: int, error: float) -> None:
    """Solve, drop the coefficients that rounding or the oracle's error explains, and solve again without them."""
    size = gram.shape[1]
    target = gram[size]
    live = np.arange(size)
    inverse, solution, misfit = np.empty((size, size)), np.empty(size), np.empty(size)
    while True:
        for a in range(size):
            solution[a] = 0.0
            for b in range(size):
                inverse[a, b] = gram[live[a], live[b]]
        if not _invert(inverse, size):
            rows.variance[node] = 0.0
            return
        for _ in range(3):  # One solution and two refinements.
            for a in range(size):
                misfit[a] = target[live[a]]
                for b in range(size):
                    misfit[a] -= gram[live[a], live[b]] * solution[b]
            for a in range(size):
                for b in range(size):
                    solution[a] += inverse[a, b] * misfit[b]
        total, variance, gain, kept = 1.0, 1.0, 2.0, 0
        for a in range(size):
            total += abs(solution[a])
            variance -= solution[a] * target[live[a]]
        for a in range(size):
            spread = 0.0
            for b in range(size):
                spread += abs(inverse[a, b])
            gain = max(gain, 2 * total * spread)
            if abs(solution[a]) > NEGLIGIBLE * inverse[a, a] + error * total * spread:
                live[kept] = live[a]
                kept += 1
        if kept == size:
            break
        size = kept
    rows.variance[node], rows.gain[node] = variance, gain
    for a in range(size):
        entry = rows.starts[node] + live[a]
        rows.coefficients[entry] = solution[a]
        rows.strengths[entry] = abs(solution[a]) / math.sqrt(abs(variance) * inverse[a, a] + solution[a] ** 2)


@kernel
def _invert(matrix: Floats, size: int) -> bool:
    """Gauss-Jordan elimination of the leading block, in place. False unless the block is positive definite."""
    for k in range(size):
        pivot = matrix[k, k]
        if not pivot > _SINGULAR:
            return False
        matrix[k, k] = 1.0
        for b in range(size):
            matrix[k, b] /= pivot
        for a in range(size):
            if a != k:
                factor = matrix[a, k]
                matrix[a, k] = 0.0
                for b in range(size):
                    matrix[a, b] -= factor * matrix[k, b]
    return True
