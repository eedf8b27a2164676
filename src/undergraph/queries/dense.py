"""Edges by inverting a block of the correlation matrix, or all of it."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from undergraph.arrays import Floats, Ints, Pairs
from undergraph.queries.errors import AssumptionError
from undergraph.queries.ledger import Ledger
from undergraph.queries.rows import Rows, regress, singular, undirected

LARGEST = 15_000
"""The most nodes that are ever inverted: about a minute's work."""
_MOST_NEIGHBOURS = 120
_MOST_WORK = 1e11
_ROWS_AT_ONCE = 256


def can_invert(ledger: Ledger) -> bool:
    """Whether all pairs fit in memory and in the budget."""
    fits = ledger.n_nodes <= LARGEST and 24 * ledger.n_nodes**2 <= ledger.meter.memory
    return fits and ledger.n_pairs - ledger.n_known <= ledger.meter.queries_left


def invert_densely(ledger: Ledger) -> Rows:
    nodes = np.arange(ledger.n_nodes)
    ledger.add_probes(nodes)
    matrix = ledger.as_correlations(ledger.columns[ledger.store.column_of])
    pools = undirected(ledger.n_nodes, [_candidates(ledger, nodes, matrix, len(nodes))])
    degrees = np.diff(pools.indptr).astype(float)
    if degrees.mean() > _MOST_NEIGHBOURS or (degrees**3).sum() > _MOST_WORK:
        raise not_sparse(pools.nnz // 2, ledger.n_pairs)
    return regress(ledger, pools)


def edges_by_inversion(ledger: Ledger, inner: Ints, boundary: Ints) -> Pairs:
    """Candidates for the edges of `inner`, whose neighbours all lie in it or in `boundary`."""
    nodes = np.concatenate([inner, boundary])
    return _candidates(ledger, nodes, ledger.block(nodes, nodes), len(inner))


def not_sparse(n_edges: int, n_pairs: int) -> AssumptionError:
    return AssumptionError(f"The matrix's inverse is not sparse: {n_edges:,} of its {n_pairs:,} pairs are not zero.")


def _candidates(ledger: Ledger, nodes: Ints, matrix: Floats, n_inner: int) -> Pairs:
    """The entries in the inverse's first rows that exceed their own error. Overwrites `matrix`."""
    factor, failed_at = dpotrf(matrix.T, lower=True, overwrite_a=True)
    tiny = np.flatnonzero(np.diag(factor)[: failed_at - 1 if failed_at else None] ** 2 < 1e-13)
    if failed_at or len(tiny):
        leading = nodes[: tiny[0] + 1 if len(tiny) else failed_at]
        raise singular(ledger, leading, ledger.block(leading, leading))
    upper = dpotri(factor, lower=True, overwrite_c=True)[0].T
    np.abs(upper, out=upper)
    sizes = upper.sum(axis=0) + upper.sum(axis=1) - np.diag(upper)
    error = 1e-14 + ledger.accuracy.total
    if error > 1e-12:  # Independent errors add in squares, and the regressions will weed out the rest.
        sizes = np.sqrt(np.einsum("ij,ij->i", upper, upper) + np.einsum("ij,ij->j", upper, upper))
    found = []
    for start in range(0, n_inner, _ROWS_AT_ONCE):
        batch = slice(start, min(start + _ROWS_AT_ONCE, n_inner))
        rows, columns = np.nonzero(upper[batch] > 2 * error * np.outer(sizes[batch], sizes))
        found.append(nodes[np.column_stack([rows + start, columns])[rows + start < columns]])
        if sum(map(len, found)) > 1000 * len(nodes):
            raise not_sparse(sum(map(len, found)), batch.stop * len(nodes))
    return np.concatenate(found)
