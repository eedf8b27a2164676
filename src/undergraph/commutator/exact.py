"""Recover W from an exact K = f(W), however rough the one-to-one function f is, in O(N^3).

W is then a function of K: one unknown for each eigenspace, and one equation for each forbidden entry.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from undergraph.arrays import Floats, Mask
from undergraph.commutator.eigenspaces import Eigenspaces
from undergraph.commutator.entries import allowed_support
from undergraph.commutator.rank import check_self_loops
from undergraph.commutator.sparsest import PLAIN, Choice, choose_sparsest, is_injective, roughness
from undergraph.commutator.spectrum import filter_members, natural_scaling, unit_radius
from undergraph.commutator.subspace import Candidate, Subspace
from undergraph.errors import InputError
from undergraph.parallel import blas_threads
from undergraph.problem import GraphEstimate, Options

MAX_EXACT_NODES = 5000
_THREADED_NODES = 600
_EXACT_RESIDUE = 1e-8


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
        with blas_threads(options.n_jobs if block[0].size > _THREADED_NODES else 1):
            parts.append(_solve_component(matrix[block], allowed[block], required[block], options))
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
        "ties": [
            block[0].ravel()[np.argwhere(np.triu(tie.weights))].tolist()
            for part, block in zip(parts, blocks, strict=True)
            for tie in part.choice.ties
        ],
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
        notices=_notices(parts, details) + _sparser_with_loops(matrix, len(pairs)),
        details=details,
        **members,
    )


def _solve_component(matrix: Floats, allowed: Mask, required: Mask, options: Options) -> _Component:
    def acceptable(found: Candidate) -> bool:
        edges = found.weights[np.triu_indices(len(matrix), 1)] if options.nonnegative else np.zeros(1)
        return bool(found.weights[required].all() and (edges.min() >= 0 or edges.max() <= 0))

    few_digits, matrix = _has_few_digits(matrix), matrix / np.abs(matrix).max()
    values, vectors = np.linalg.eigh(matrix - np.trace(matrix) / len(matrix) * np.eye(len(matrix)))
    values += np.trace(matrix) / len(matrix)
    zeros, rng = np.argwhere(np.triu(~allowed)), np.random.default_rng(options.seed)
    n_spaces, tried, undecided = 0, set(), 0
    answers: list[_Component] = []
    for precision in _PRECISIONS:
        spaces = Eigenspaces.of(values, vectors, precision.same_eigenvalue * np.abs(values).max())
        if len(spaces.values) != n_spaces:
            n_spaces, (basis, violations) = len(spaces.values), spaces.by_violation(zeros)
        dimension, is_first = int(np.sum(violations <= precision.violation)), precision is _PRECISIONS[0]
        attempt = n_spaces, dimension, precision.resolution
        if not dimension or attempt in tried or (is_first and dimension > 1 and violations[0] > 1e-11):
            continue
        tried.add(attempt)
        found = _solve_within(Subspace(spaces, basis[:, :dimension], allowed, precision.resolution), acceptable, rng)
        if found is None:
            if is_first and (undecided := int(np.sum(violations <= 1e-13))) > 1:
                break
            continue
        # Rounding can split an eigenspace, or push W out of a narrow subspace, so it calls for other opinions.
        agreed = [other for other in answers if np.array_equal(other.choice.best.kept, found.choice.best.kept)]
        if not few_digits and (agreed or found.choice.best.residue < _EXACT_RESIDUE):
            return [*agreed, found][0]
        answers.append(found)
    if answers:
        return min(answers, key=lambda found: len(found.choice.best.kept))
    raise InputError(" ".join((_failure(undecided, options), *_sparser_with_loops(matrix, len(matrix) ** 2 // 4))))


def _has_few_digits(matrix: Floats) -> bool:
    """Whether no entry has more than eight significant digits."""
    sizes = np.abs(matrix[np.abs(matrix) > 1e-290])
    digits = sizes / 10.0 ** (np.floor(np.log10(sizes)) - 7)
    return bool(np.abs(digits - digits.round()).max() < 1e-5)


def _solve_within(
    space: Subspace, acceptable: Callable[[Candidate], bool], rng: np.random.Generator
) -> _Component | None:
    if space.dimension > 1:
        choice = choose_sparsest(space, acceptable, rng)
    else:
        only = space.candidate(np.ones(1))
        choice = Choice(only, True, []) if only and is_injective(space, only) and acceptable(only) else None
    if choice is None:
        return None
    has_few_ties = space.dimension <= 3 and choice.best.residue < _EXACT_RESIDUE
    if not (choice.decisive or has_few_ties or roughness(space, choice.best) < PLAIN):
        return None
    return _Component(replace(choice, best=space.polished(choice.best)), space.dimension)


def _sparser_with_loops(matrix: Floats, n_edges: int) -> tuple[str, ...]:
    """A sparse inverse whose diagonal varies is a graph with loops, which a zero diagonal rules out."""
    if not n_edges or matrix.diagonal().min() <= 0:
        return ()
    root = np.sqrt(matrix.diagonal())
    try:
        inverse = np.abs(np.linalg.inv(matrix / root / root[:, None]))
    except np.linalg.LinAlgError:
        return ()
    links = np.triu(inverse > 1e-6 * np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal())), 1)
    n_parts = connected_components(sp.csr_array(matrix != 0))[0]
    if links.sum() >= n_edges or connected_components(sp.csr_array(links), directed=False)[0] > n_parts:
        return ()
    return (
        f"The matrix's inverse is sparse, with only {links.sum():,} edges, so that is probably the graph. It has "
        "self-loops or units of its own, which fit_oracle allows for.",
    )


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
            "grids and trees, so sparsity decided: this is the sparsest one found of which the matrix is a function."
        )
    if not all(part.choice.decisive for part in parts):
        notices[-1] = (
            "Neither eigenspaces nor sparsity single out one graph: several tie. This is the one of which the matrix "
            "is the smoothest function. Pairs named in forbidden= would narrow the choice."
        )
    elif details["ties"]:
        notices.append(
            f"It ties with {len(details['ties'])} other graph(s) of as many edges, and was preferred because the "
            "matrix is a smoother function of it. The others are in diagnostics.details['ties']."
        )
    if len(parts) > 1:
        notices.append(
            f"The graph has {len(parts)} components with edges. Eigenspaces do not relate their weights, so each "
            f"was scaled on its own, to {details['scaling']}."
        )
    if (residue := max((part.choice.best.residue for part in parts), default=0.0)) > _EXACT_RESIDUE:
        notices.append(
            f"The matrix is not exact to the last digit: {residue:.1g} of W's norm was put down to rounding, and "
            "edges that weak would go unseen."
        )
    return tuple(notices)
