"""Move a Gaussian model as little as will give it chosen correlations (Dempster's covariance selection)."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cholesky
from scipy.linalg.lapack import dpotri
from scipy.sparse.linalg import LinearOperator, cg

from undergraph.arrays import Floats, Pairs, symmetric_matrix

_MAX_STEPS = 60
_TOLERANCE = 1e-9
_ENTRIES_AT_ONCE = 64


def inverse_and_logdet(matrix: Floats) -> tuple[Floats, float]:
    """The inverse of a positive definite matrix, and the matrix's log determinant. Others raise LinAlgError."""
    if not len(matrix):
        return matrix, 0.0
    root = cholesky(matrix, lower=True, check_finite=False)
    if not np.isfinite(root.diagonal()).all():
        raise np.linalg.LinAlgError("The matrix is not finite.")
    lower = dpotri(root, lower=True)[0]
    return lower + np.tril(lower, -1).T, 2 * float(np.log(root.diagonal()).sum())


def match_entries(precision: Floats, pairs: Pairs, correlations: Floats, trust: Floats) -> Floats:
    """Change a precision on its diagonal and at `pairs`, so that its inverse has variances 1 and these correlations.

    Each target is drawn towards the model's own value by 1 - `trust`. Correlations that come from different
    rows may contradict each other; then they are trusted less, until some Gaussian has them.
    """
    own = inverse_and_logdet(precision)[0][tuple(pairs.T)]
    for share in (1.0, 0.95, 0.8, 0.5):
        if (matched := _newton(precision, pairs, own + share * trust * (correlations - own))) is not None:
            return matched
    return precision


def _newton(precision: Floats, pairs: Pairs, correlations: Floats) -> Floats | None:
    """Minimise tr(target K) - log det K over the free entries of K, by conjugate gradients within Newton steps."""
    n_nodes = len(precision)
    first, second = (np.concatenate([np.arange(n_nodes), ends]) for ends in pairs.T)
    copies = np.where(first == second, 1.0, 2.0)
    target = np.concatenate([np.ones(n_nodes), correlations])
    covariance, log_determinant = inverse_and_logdet(precision)

    def as_matrix(entries: Floats) -> sp.csr_array:
        return symmetric_matrix(n_nodes, np.column_stack([first, second]), entries * copies / 2)

    def sandwich(outer: Floats, before: Floats | float, after: Floats | float) -> LinearOperator:
        """Takes the free entries of X to those of outer X outer, each weighted."""

        def apply(entries: Floats) -> Floats:
            half = np.ascontiguousarray((as_matrix(before * entries) @ outer).T)
            return after * np.concatenate([np.einsum("ij,ij->i", half[first[at]], outer[second[at]]) for at in blocks])

        return LinearOperator((len(first), len(first)), apply, dtype=float)

    blocks = [slice(start, start + _ENTRIES_AT_ONCE) for start in range(0, len(first), _ENTRIES_AT_ONCE)]
    for _ in range(_MAX_STEPS):
        slope = copies * (covariance[first, second] - target)
        # Were all the entries free, the second operator would be the inverse of the first, which is the Hessian.
        hessian, preconditioner = sandwich(covariance, 1.0, copies), sandwich(precision, 1 / copies, 1.0)
        with np.errstate(divide="ignore", invalid="ignore"):  # Contradictory targets drive the Hessian singular.
            direction = cg(hessian, slope, rtol=1e-3, maxiter=100, M=preconditioner)[0]
        if not np.isfinite(direction).all():
            return None
        gain = direction @ slope
        if gain < _TOLERANCE * n_nodes:
            return precision if np.abs(slope).max() < 1e-3 else None
        for length in 0.5 ** np.arange(30):
            moved = precision + as_matrix(length * direction)
            try:
                inverse, raised = inverse_and_logdet(moved)
            except np.linalg.LinAlgError:
                continue
            if raised - log_determinant - length * (copies * target) @ direction >= 1e-4 * length * gain:
                precision, covariance, log_determinant = moved, inverse, raised
                break
        else:
            return None
    return None
