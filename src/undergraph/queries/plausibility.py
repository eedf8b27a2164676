"""Refuse a graph that inverts the matrix but is no answer, and say what the oracle should state."""

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats
from undergraph.errors import spell
from undergraph.queries.accuracy import rounding_of
from undergraph.queries.certificate import TOLERANCE
from undergraph.queries.dense import not_sparse
from undergraph.queries.errors import AssumptionError, OracleError
from undergraph.queries.ledger import Ledger

_FEWEST_TO_BE_SPARSE = 7
_MOST_ITERATIONS = 3000


def require_sparse(ledger: Ledger, weights: sp.csr_array, variances: Floats) -> None:
    """`weights` are the partial correlations, and `variances` each node's variance given all the others."""
    sizes, n_edges = np.abs(weights.data), weights.nnz // 2
    if ledger.n_nodes >= _FEWEST_TO_BE_SPARSE and n_edges > 0.9 * ledger.n_pairs:
        raise not_sparse(n_edges, ledger.n_pairs)
    faint = 10 * (TOLERANCE + ledger.accuracy.total)
    n_faint = int((sizes < min(faint, 1e-3)).sum()) // 2
    if n_faint > max(ledger.n_nodes // 4, 2):
        raise AssumptionError(
            f"The matrix's inverse is not sparse: its entries fade away instead of ending, with {n_faint:,} partial "
            f"correlations below {faint:.0e}, at the limit of what can be seen."
        )
    if (rounding := suspected_rounding(ledger)) and n_edges and sizes.min() < 4 * rounding[2] / variances.min():
        raise AssumptionError(
            f"Some edges, down to a partial correlation of {sizes.min():.2g}, may be no more than rounding."
        )


def require_definite(weights: sp.csr_array, rng: np.random.Generator) -> None:
    """Each small block may be positive definite when the whole is not.

    Conjugate gradients on I - W, from a random start, cannot converge without meeting a negative direction.
    """
    residual = rng.standard_normal(weights.shape[0])
    direction, size = residual.copy(), residual @ residual
    for _ in range(_MOST_ITERATIONS):
        if size < 1e-10:
            return
        image = direction - weights @ direction
        curvature = direction @ image
        if curvature < -1e-9 * (direction @ direction):
            raise OracleError(
                "The matrix is not a covariance: it has a sparse inverse, but also a negative eigenvalue (scaled "
                f"to a unit diagonal, the inverse has one of {curvature / (direction @ direction):.2g} or less). "
                f"Check the oracle; for a symmetric matrix that is no covariance, use {spell('fit_matrix')}."
            )
        if curvature <= 0:
            return
        residual -= size / curvature * image
        earlier, size = size, residual @ residual
        direction = residual + size / earlier * direction


def accuracy_advice(ledger: Ledger) -> str:
    """What to state, where answers that were taken as exact seem not to be."""
    if rounding := suspected_rounding(ledger):
        option, value, _ = rounding
        return (
            "The answers look rounded to few digits: state their accuracy with "
            f"{spell(**{option: float(format(value, 'g'))})}, or pass {spell(**{option: 0})} if they are exact."
        )
    return (
        f"If the answers are not exact, state their error with {spell(absolute_error=...)} or "
        f"{spell(relative_error=...)} (a dense factorisation can leave 1e-15 times the largest variance). For the "
        f"covariance of a sample, use {spell('fit_covariance', n_samples=...)}."
    )


def suspected_rounding(ledger: Ledger) -> tuple[str, float, float] | None:
    """The option to state, its value, and that error on the scale of a correlation."""
    oracle = ledger.meter.oracle
    stated = oracle.states_accuracy or ledger.accuracy.noisy
    rounding = None if stated else rounding_of(ledger.meter.sample)
    if rounding is None:
        return None
    option, value = rounding
    error = value / ledger.deviations[ledger.active].min() ** 2 if option == "absolute_error" else value
    return (option, value, error) if 1e-14 < error < 0.02 else None
