"""The covariance that a result describes."""

import numpy as np

from undergraph.arrays import Floats
from undergraph.errors import InputError
from undergraph.filters import operator_matrix
from undergraph.record import Record
from undergraph.wording import gigabytes

MAX_DENSE_NODES = 10_000


def check_dense_size(n_nodes: int) -> None:
    if n_nodes > MAX_DENSE_NODES:
        raise InputError(
            f"A dense matrix of {n_nodes:,} nodes takes {gigabytes(8 * n_nodes**2)}; the limit is "
            f"{MAX_DENSE_NODES:,} nodes. Use the result's sparse adjacency, or the sparse precision of a Markov fit."
        )


def model_covariance(result: Record) -> Floats:
    check_dense_size(len(result.nodes))
    if result.precision is not None:
        covariance = inverse_where_positive(result.precision.toarray())
    else:
        covariance = _filtered_covariance(result)
    if result.factor_loadings is not None:
        covariance += result.factor_loadings @ result.factor_loadings.T
    return (covariance + covariance.T) / 2


def inverse_where_positive(matrix: Floats) -> Floats:
    """Invert the block with a positive diagonal, whatever its units. Other rows and columns are zero."""
    kept = np.flatnonzero(matrix.diagonal() > 0)
    root = np.sqrt(matrix.diagonal()[kept])
    units, block = np.outer(root, root), np.ix_(kept, kept)
    inverse = np.zeros_like(matrix)
    inverse[block] = np.linalg.inv(matrix[block] / units) / units
    return inverse


def _filtered_covariance(result: Record) -> Floats:
    is_process = result.transition is not None or result.gap_law is not None
    if result.filter is None or result.scale is None or is_process:
        raise InputError(
            "This result does not model a covariance: it is of a process, is a part, or has nominal nodes."
        )
    operator = operator_matrix(result.adjacency, result.filter.operator).toarray()
    if result.self_loops:
        operator += np.diag([result.self_loops.get(name, 0.0) for name in result.nodes])
    eigenvalues, vectors = np.linalg.eigh(operator)
    values = result.filter(eigenvalues)
    if not np.isfinite(values).all():
        raise InputError("The estimated graph has an eigenvalue outside the filter's domain, so it has no covariance.")
    vectors *= result.scale[:, None]
    return (vectors * values) @ vectors.T
