"""Recover W from an exact K = f(W), however rough the one-to-one function f is, in O(N^3).

W is then a function of K: one unknown for each eigenspace, and one equation for each forbidden entry.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from undergraph.arrays import Floats, Mask
from undergraph.commutator.eigenspaces import Eigenspaces
from undergraph.commutator.entries import allowed_support
from undergraph.commutator.rank import check_self_loops
from undergraph.commutator.sparsest import Choice, choose_sparsest, is_injective, roughness
from undergraph.commutator.spectrum import filter_members, natural_scaling, unit_radius
from undergraph.commutator.subspace import Candidate, Subspace
from undergraph.errors import InputError
from undergraph.problem import GraphEstimate, Options

MAX_EXACT_NODES = 5000


class _Precision(NamedTuple):
    same_eigenvalue: float
    """Relative to K's largest."""
    violation: float
    """The share of a matrix's norm that may lie on forbidden entries."""
    resolution: float


_PRECISIONS = (
    _Precision(2e-13, 1e-6, 1e-5),
    _Precision(2e-13, 1e-3, 3e-3),
    _Precision(1e-9, 1e-3, 3e-3),
    _Precision(1e-6, 1e-3, 3e-3),
    _Precision(1e-4, 1e-2, 3e-3),
)
"""K is first taken to be right to the last digits, and then to have been rounded more and more."""


@dataclass(frozen=True)
class _Component:
    choice: Choice
    dimension: int
    rounding: float


def fit_exact(matrix: Floats, options: Options, *, self_loops: Iterable[int] = ()) -> GraphEstimate:
    """Solve each connected component of K alone: by its eigenspaces where they suffice, else by sparsity too."""
    n_nodes = len(matrix)
    if n_nodes > MAX_EXACT_NODES:
        raise InputError(
            f"An exact matrix may have {MAX_EXACT_NODES:,} rows; this one has {n_nodes:,}. "
            "If its inverse is sparse, use fit_oracle."
        )
    allowed = allowed_support(n_nodes, forbidden=options.forbidden, self_loops=self_loops)
    check_self_loops(allowed)
    required = np.zeros_like(allowed)
    required[tuple(options.required.T)] = True
    size = float(np.abs(matrix).max()) or 1.0
    labels = connected_components(sp.csr_array(np.abs(matrix) > 2e-14 * size))[1]
    if np.any(labels[options.required[:, 0]] != labels[options.required[:, 1]]):
        raise InputError("A required pair joins two parts of the matrix that only zeros lie between. Leave it out.")

    blocks = [np.ix_(*[np.flatnonzero(labels == label)] * 2) for label in np.flatnonzero(np.bincount(labels) > 1)]
    parts = []
    for block in blocks:
        parts.append(_solve_component(matrix[block] / size, allowed[block], required[block], options))
        options.progress("Components", len(parts), len(blocks))

    shapes = [part.choice.best.weights for part in parts]
    scalings = [natural_scaling(shape, matrix[block]) for shape, block in zip(shapes, blocks, strict=True)]
    if any(
        scaling.level is None or (options.nonnegative and scaling.factor * shape.sum() < 0)
        for scaling, shape in zip(scalings, shapes, strict=True)
    ):
        scalings = [unit_radius(shape) for shape in shapes]
    weights = np.zeros_like(matrix)
    for block, shape, scaling in zip(blocks, shapes, scalings, strict=True):
        weights[block] = shape * scaling.factor

    members: dict[str, Any] = {}
    details: dict[str, Any] = {
        "commutant_dimension": sum(part.dimension for part in parts),
        "chosen_by_sparsity": any(part.dimension > 1 for part in parts),
        "n_ties": sum(len(part.choice.ties) for part in parts),
    }
    if parts:
        leading = scalings[int(np.argmax([len(shape) for shape in shapes]))]
        details["scaling"] = leading.words
        if len(parts) == 1 or leading.level is not None:
            members = filter_members(weights, matrix, leading.level)
    pairs = np.argwhere(np.triu(weights, 1))
    return GraphEstimate(
        n_nodes,
        pairs,
        weights[tuple(pairs.T)],
        "eigenspaces of an exact matrix" + (", then sparsity" if details["chosen_by_sparsity"] else ""),
        self_loops=weights.diagonal().copy() if allowed.diagonal().any() else None,
        notices=_notices(parts, details),
        details=details,
        **members,
    )


def _solve_component(matrix: Floats, allowed: Mask, required: Mask, options: Options) -> _Component:
    def acceptable(found: Candidate) -> bool:
        edges = found.weights[np.triu_indices(len(matrix), 1)] if options.nonnegative else np.zeros(1)
        return bool(found.weights[required].all() and (edges.min() >= 0 or edges.max() <= 0))

    values, vectors = np.linalg.eigh(matrix - np.trace(matrix) / len(matrix) * np.eye(len(matrix)))
    values += np.trace(matrix) / len(matrix)
    zeros, rng = np.argwhere(np.triu(~allowed)), np.random.default_rng(options.seed)
    n_spaces, tried, undecided = 0, set(), 0
    for precision in _PRECISIONS:
        spaces = Eigenspaces.of(values, vectors, precision.same_eigenvalue * np.abs(values).max())
        if len(spaces.values) != n_spaces:
            n_spaces, (basis, violations) = len(spaces.values), spaces.by_violation(zeros)
        dimension = int(np.sum(violations <= precision.violation))
        if not dimension or (attempt := (n_spaces, dimension, precision.resolution)) in tried:
            continue
        tried.add(attempt)
        space = Subspace(spaces, basis[:, :dimension], allowed, precision.resolution)
        if dimension > 1:
            choice = choose_sparsest(space, acceptable, rng)
        else:
            only = space.candidate(np.ones(1))
            choice = Choice(only, True, []) if only and is_injective(space, only) and acceptable(only) else None
        is_sharp = precision is _PRECISIONS[0]
        if choice is not None and (choice.decisive or (is_sharp and roughness(space, choice.best) < 0.1)):
            best = space.polished(choice.best)
            return _Component(Choice(best, choice.decisive, choice.ties), dimension, 0.0 if is_sharp else best.residue)
        if is_sharp and (undecided := int(np.sum(violations <= 1e-12))) > 1:
            break
    raise InputError(_failure(undecided, options))


def _failure(dimension: int, options: Options) -> str:
    limits = "".join(
        f" Or leave out {name}=, which the matrix may contradict."
        for name, given in (("forbidden", len(options.forbidden)), ("required", len(options.required)),
                            ("nonnegative", options.nonnegative))
        if given
    )  # fmt: skip
    if dimension > 1:
        return (
            f"The matrix does not determine a graph: those that share its eigenspaces span {dimension} dimensions, "
            f"and no clearly sparsest one was found. Name pairs that cannot be edges in forbidden=.{limits}"
        )
    return (
        "The matrix is not, to within rounding, a one-to-one function of any graph with a zero diagonal. If it is "
        f"noisy, give std_error=; if it is a sample covariance, use fit_covariance.{limits}"
    )


def _notices(parts: list[_Component], details: dict[str, Any]) -> tuple[str, ...]:
    notices = []
    if details["chosen_by_sparsity"]:
        notices.append(
            f"Eigenspaces alone leave {max(part.dimension for part in parts)} dimensions of graphs, as they do for "
            "grids and trees, so sparsity decided: this is the sparsest graph found of which the matrix is a function."
        )
    if not all(part.choice.decisive for part in parts):
        notices[-1] = (
            "Neither eigenspaces nor sparsity single out one graph: many tie. This is the one of which the matrix is "
            "the smoothest function. Pairs named in forbidden= would narrow the choice."
        )
    elif details["n_ties"]:
        notices.append(
            f"It ties with {details['n_ties']} other graph(s) of as many edges, and was preferred because the matrix "
            "is a smoother function of it."
        )
    if len(parts) > 1:
        notices.append(
            f"The graph has {len(parts)} components with edges. Eigenspaces do not relate their weights, so each "
            f"was scaled on its own, to {details['scaling']}."
        )
    if (residue := max((part.rounding for part in parts), default=0.0)) > 0:
        notices.append(
            f"The matrix is not exact to the last digit: {residue:.1g} of W's norm was put down to rounding, and "
            "edges that weak would go unseen."
        )
    return tuple(notices)
