"""The matrix on a given support that commutes best with K (the paper's equation 1)."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.lapack import dpotrf, dpotri

from undergraph.arrays import Floats
from undergraph.commutator.entries import Entries, dense
from undergraph.errors import InputError

Normalisation: TypeAlias = Literal["sum", "aligned"] | Floats
"""The V of the constraint <V, W> = 1: all ones, K less its mean diagonal, or any matrix."""

MAX_ENTRIES = 5000
"""The largest support that is fitted; its Gram matrix takes 200 MB."""


@dataclass(frozen=True)
class CommutatorFit:
    weights: Floats
    """W, shape (N, N)."""
    cost: float
    """The squared Frobenius norm of K W - W K."""


def least_squares(
    matrix: Any,
    support: Any = None,
    *,
    normalisation: Normalisation | Literal["norm"] = "aligned",
    directed: bool = False,
) -> CommutatorFit:
    """Minimise the Frobenius norm of K W - W K over the W on a support. It costs O(entries^3).

    Parameters
    ----------
    matrix
        K, or an estimate of it.
    support
        A matrix that is nonzero where W may be; by default everywhere off the diagonal.
    normalisation
        What rules out W = 0. ``"sum"`` is the paper's 1'w = 1, which fails when signed weights
        cancel. A matrix V gives its v'w = 1, and ``"aligned"`` takes K itself for V. ``"norm"``
        sets the Frobenius norm to 1, as in its Section 4.2.
    directed
        Whether W may be asymmetric.
    """
    target = dense(matrix)
    entries = Entries.of(support, len(target), directed=directed)
    gram = checked_gram(entries, target)
    if isinstance(normalisation, str) and normalisation == "norm":
        solution = eigh(gram, subset_by_index=(0, 0))[1][:, 0]
        solution = solution if solution.sum() >= 0 else -solution
    else:
        solution, _ = constrained_solution(gram, entries.coordinates(constraint_matrix(target, normalisation)))
    return CommutatorFit(entries.matrix(solution), float(np.sum(entries.commutators(target, solution) ** 2)))


def checked_gram(entries: Entries, target: Floats) -> Floats:
    if len(entries) > MAX_ENTRIES:
        raise InputError(f"The support has {len(entries)} free entries; at most {MAX_ENTRIES} fit. Forbid some.")
    return entries.gram(target)


def constraint_matrix(target: Floats, normalisation: Normalisation) -> Floats:
    if not isinstance(normalisation, str):
        if np.shape(normalisation) != target.shape:
            raise InputError(f"normalisation must have K's shape, {target.shape}; it has {np.shape(normalisation)}.")
        return dense(normalisation)
    if normalisation == "sum":
        return np.ones_like(target)
    if normalisation == "aligned":
        return target - np.trace(target) / len(target) * np.eye(len(target))
    raise InputError(f"Unknown normalisation {normalisation!r}. Choose 'aligned' or 'sum', or pass a matrix.")


def constrained_solution(gram: Floats, constraint: Floats) -> tuple[Floats, Floats]:
    """The w that minimises w' G w subject to v' w = 1, and the inverse of G on the plane v' w = 0.

    G is nearly singular along w. Adding a multiple of v v' mends that and changes neither answer.
    """
    length = float(constraint @ constraint)
    if length == 0:
        raise InputError("The normalisation vanishes on the whole support. Choose another, such as 'sum'.")
    size = float(gram.diagonal().mean()) or 1.0
    stiffened = gram + np.outer(constraint, constraint) * (size / length)
    for ridge in (1e-13, 1e-10, 1e-7):
        factor, failed = dpotrf(stiffened + ridge * size * np.eye(len(gram)), lower=True)
        if not failed:
            break
    lower = dpotri(factor, lower=True)[0]
    inverse = lower + np.tril(lower, -1).T
    pull = inverse @ constraint
    solution = pull / (pull @ constraint)
    return solution, inverse - np.outer(solution, pull)
