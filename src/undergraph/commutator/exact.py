"""Recover W from an exact K = f(W), however rough the one-to-one function f is, in O(N^3).

W is then a function of K: one unknown for each eigenspace, and one equation for each forbidden entry.
Where a zero diagonal gives no sparse graph, the diagonal is set free, as a Laplacian needs.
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
from undergraph.commutator.free_diagonal import (
    BRIEF,
    ROUNDING,
    has_equal_row_sums,
    kernel_of_distances,
    solve_free_diagonal,
)
from undergraph.commutator.rank import check_self_loops
from undergraph.commutator.sparsest import PLAIN, Choice, choose_sparsest, is_injective, roughness
from undergraph.commutator.spectrum import Scaling, filter_members, laplacian_scaling, natural_scaling, unit_radius
from undergraph.commutator.subspace import Candidate, Subspace
from undergraph.errors import InputError, spell
from undergraph.filters import Operator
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
    """Of the graphs that the eigenspaces leave; 1 if the diagonal was free, since sparsity then always decides."""
    is_plain: bool
    """Whether f is a low polynomial, or its exponential or reciprocal."""
    free_diagonal: Floats | None = None
    """Known up to a constant."""

    @property
    def is_dense(self) -> bool:
        n_nodes = len(self.choice.best.weights)
        return len(self.choice.best.kept) > max(n_nodes * (n_nodes - 1) / 4, n_nodes)

    @property
    def diagonal(self) -> Floats:
        return self.choice.best.weights.diagonal() if self.free_diagonal is None else self.free_diagonal

    def has_diagonal(self, wanted: Floats | float) -> bool:
        """Up to a constant, and to rounding."""
        return bool(np.ptp(self.diagonal - wanted) <= len(self.diagonal) * self.choice.best.residue + 1e-12)

    @property
    def laplacian(self) -> Floats | None:
        """W less its degrees, if that is the matrix found."""
        weights = self.choice.best.weights
        weights, degrees = weights * (sign := np.copysign(1, weights.sum())), np.abs(weights).sum(axis=1)
        turns = [turn for turn in (1, -1) if self.has_diagonal(-turn * sign * degrees)]
        return turns[0] * weights - np.diag(degrees) if turns else None

    @property
    def adjacency(self) -> Floats:
        """W with its self-loops."""
        weights = self.choice.best.weights
        if self.free_diagonal is None:
            return weights
        loops = self.free_diagonal - np.sort(self.free_diagonal)[len(weights) // 2]
        return weights + np.diag(loops * (np.abs(loops) > self.choice.best.residue + 1e-12))


def fit_exact(matrix: Floats, options: Options, *, self_loops: Iterable[int] = ()) -> GraphEstimate:
    """Solve each connected component of K alone: by its eigenspaces where they suffice, else by sparsity too."""
    n_nodes = len(matrix)
    if n_nodes > MAX_EXACT_NODES:
        raise InputError(
            f"An exact matrix may have {MAX_EXACT_NODES:,} rows; this one has {n_nodes:,}. "
            f"If it is a covariance with a sparse inverse, use {spell('fit_oracle')}."
        )
    allowed = allowed_support(n_nodes, forbidden=options.forbidden, self_loops=self_loops)
    check_self_loops(allowed)
    required = np.zeros_like(allowed)
    required[tuple(options.required.T)] = True
    kernel = kernel_of_distances(matrix)
    # An inverse's zeros hold the rounding of its largest entries, and a centred matrix's that of the distances.
    matrix, least = (matrix, 1e-10 if has_equal_row_sums(matrix) else 2e-14) if kernel is None else (kernel, ROUNDING)
    labels = connected_components(sp.csr_array(np.abs(matrix) > least * np.abs(matrix).max()))[1]
    if np.any(labels[options.required[:, 0]] != labels[options.required[:, 1]]):
        raise InputError("A required pair joins two parts of the matrix that only zeros lie between. Leave it out.")

    blocks = [np.ix_(*[np.flatnonzero(labels == label)] * 2) for label in np.flatnonzero(np.bincount(labels) > 1)]
    parts = []
    for block in blocks:
        with blas_threads(options.n_jobs if block[0].size > _THREADED_NODES else 1):
            parts.append(_solve_component(matrix[block], allowed[block], required[block], options))
        options.progress("Components", len(parts), len(blocks))

    laplacians = [shape for part in parts if (shape := part.laplacian) is not None]
    is_free = any(part.free_diagonal is not None for part in parts)
    operator: Operator = (
        "laplacian" if len(laplacians) == len(parts) and (is_free or kernel is not None) else "adjacency"
    )
    shapes = laplacians if operator == "laplacian" else [part.adjacency for part in parts]
    scalings = _scalings(shapes, [matrix[block] for block in blocks], operator, options.nonnegative)
    weights = np.zeros_like(matrix)
    for block, shape, scaling in zip(blocks, shapes, scalings, strict=True):
        weights[block] = shape * scaling.factor

    members: dict[str, Any] = {}
    details: dict[str, Any] = {
        "commutant_dimension": sum(part.dimension for part in parts),
        "chosen_by_sparsity": is_free or any(part.dimension > 1 for part in parts),
        "ties": [
            block[0].ravel()[np.argwhere(np.triu(tie.weights))].tolist()
            for part, block in zip(parts, blocks, strict=True)
            for tie in part.choice.ties
        ],
    }
    if parts:
        leading = scalings[int(np.argmax([len(shape) for shape in shapes]))]
        details["scaling"] = leading.words
        if len(parts) == 1 or leading.level is not None or operator == "laplacian":
            members = filter_members(weights, matrix, leading.level, operator)
    pairs = np.argwhere(np.triu(weights, 1))
    return GraphEstimate(
        n_nodes,
        pairs,
        weights[tuple(pairs.T)],
        "eigenspaces of an exact matrix" + (", then sparsity" if details["chosen_by_sparsity"] else ""),
        self_loops=weights.diagonal().copy()
        if operator == "adjacency" and (is_free or allowed.diagonal().any())
        else None,
        notices=_notices(parts, details, operator, distances=kernel is not None),
        details=details,
        **members,
    )


def _scalings(shapes: list[Floats], blocks: list[Floats], operator: Operator, nonnegative: bool) -> list[Scaling]:
    """The natural scaling if every component has one, and otherwise spectral radius 1."""
    scaling_of = laplacian_scaling if operator == "laplacian" else natural_scaling
    scalings = [scaling_of(shape, block) for shape, block in zip(shapes, blocks, strict=True)]
    flipped = any(scaling.factor * np.triu(shape, 1).sum() < 0 for scaling, shape in zip(scalings, shapes, strict=True))
    if len({scaling.words for scaling in scalings}) > 1 or (nonnegative and flipped):
        return [unit_radius(shape) for shape in shapes]
    return scalings


def _solve_component(matrix: Floats, allowed: Mask, required: Mask, options: Options) -> _Component:
    """Try both diagonals, the likelier first, until one gives a sparse graph."""

    def acceptable(found: Candidate) -> bool:
        edges = found.weights[np.triu_indices(len(matrix), 1)] if options.nonnegative else np.zeros(1)
        return bool(found.weights[required].all() and (edges.min() >= 0 or edges.max() <= 0))

    rng, undecided = np.random.default_rng(options.seed), 0
    answers: list[_Component] = []
    suggests_laplacian = has_equal_row_sums(matrix)
    for is_free in (True, False) if suggests_laplacian else (False, True):
        if is_free:
            found = _with_free_diagonal(matrix / np.abs(matrix).max(), allowed, acceptable, rng)
        else:
            found, undecided = _with_zero_diagonal(matrix, allowed, acceptable, rng, BRIEF if suggests_laplacian else 1)
        # The symmetries of a Laplacian's graph leave many functions of K with a zero diagonal, and some are sparse.
        if found is not None and (is_free or found.is_plain or answers or not suggests_laplacian):
            answers.append(found)
            # A regular graph's Laplacian is also a graph without loops, whose search tells of ties.
            if not found.is_dense and (
                not found.has_diagonal(0) if is_free else found.is_plain or found.dimension == 1
            ):
                break
    if not answers:
        raise InputError(_failure(matrix, undecided, options))
    return min(
        answers,
        key=lambda found: (
            not found.is_plain,
            len(found.choice.best.kept),
            (found.free_diagonal is None) != found.is_plain,
        ),
    )


def _with_free_diagonal(
    matrix: Floats, allowed: Mask, acceptable: Callable[[Candidate], bool], rng: np.random.Generator
) -> _Component | None:
    if (solved := solve_free_diagonal(matrix, allowed, acceptable, rng)) is None:
        return None
    space, best = solved
    found = _Component(
        Choice(best, True, []), 1, roughness(space, best) < PLAIN, space.spaces.matrix(best.coordinates).diagonal()
    )
    is_doubtful = found.is_dense or (has_equal_row_sums(matrix) and found.laplacian is None)
    return found if not is_doubtful or (found.is_plain and not _is_the_matrix(space, best)) else None


def _with_zero_diagonal(
    matrix: Floats, allowed: Mask, acceptable: Callable[[Candidate], bool], rng: np.random.Generator, effort: float
) -> tuple[_Component | None, int]:
    """The answer if there is one, and otherwise the dimension that stayed undecided."""
    few_digits, matrix = _has_few_digits(matrix), matrix / np.abs(matrix).max()
    values, vectors = np.linalg.eigh(matrix - np.trace(matrix) / len(matrix) * np.eye(len(matrix)))
    values += np.trace(matrix) / len(matrix)
    zeros = np.argwhere(np.triu(~allowed))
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
        found = _solve_within(
            Subspace(spaces, basis[:, :dimension], allowed, precision.resolution), acceptable, rng, effort
        )
        if found is None:
            if is_first and (undecided := int(np.sum(violations <= 1e-13))) > 1:
                break
            continue
        # Rounding can split an eigenspace, or push W out of a narrow subspace, so it calls for other opinions.
        agreed = [other for other in answers if np.array_equal(other.choice.best.kept, found.choice.best.kept)]
        if not few_digits and (agreed or found.choice.best.residue < _EXACT_RESIDUE):
            return [*agreed, found][0], 0
        answers.append(found)
    return min(answers, key=lambda found: len(found.choice.best.kept), default=None), undecided


def _has_few_digits(matrix: Floats) -> bool:
    """Whether no entry has more than eight significant digits."""
    sizes = np.abs(matrix[np.abs(matrix) > 1e-290])
    digits = sizes / 10.0 ** (np.floor(np.log10(sizes)) - 7)
    return bool(np.abs(digits - digits.round()).max() < 1e-5)


def _solve_within(
    space: Subspace, acceptable: Callable[[Candidate], bool], rng: np.random.Generator, effort: float
) -> _Component | None:
    if space.dimension > 1:
        choice = choose_sparsest(space, acceptable, rng, effort)
    else:
        only = space.candidate(np.ones(1))
        choice = Choice(only, True, []) if only and is_injective(space, only) and acceptable(only) else None
    if choice is None:
        return None
    has_few_ties = space.dimension <= 3 and choice.best.residue < _EXACT_RESIDUE
    is_plain = roughness(space, choice.best) < PLAIN
    if not (choice.decisive or has_few_ties or is_plain):
        return None
    found = _Component(replace(choice, best=space.polished(choice.best)), space.dimension, is_plain)
    # Without symmetry, it takes a coincidence for any function of K to have a zero diagonal.
    diagonal = np.sort(space.spaces.matrix(space.spaces.values * space.spaces.root_sizes).diagonal())
    is_coincidence = space.dimension == 1 and np.diff(diagonal).min() > 1e-12
    is_explained = (is_coincidence or is_plain) and not _is_the_matrix(space, choice.best)
    return found if not found.is_dense or is_explained else None


def _is_the_matrix(space: Subspace, found: Candidate) -> bool:
    """Whether f is a straight line, which would make any matrix its own graph."""
    eigenvalues, values = found.coordinates / space.spaces.root_sizes, space.spaces.values
    return len(values) > 2 and abs(np.corrcoef(eigenvalues, values)[0, 1]) > 1 - PLAIN**2


def _has_sparse_inverse(matrix: Floats) -> bool:
    """Whether it is a covariance, in whatever units, whose inverse has a few edges a node and exact zeros."""
    if matrix.diagonal().min() <= 0:
        return False
    root = np.sqrt(matrix.diagonal())
    values, vectors = np.linalg.eigh(matrix / root / root[:, None])
    if values[0] < 1e-8:
        return False
    inverse = np.abs(vectors / values @ vectors.T)
    return int(np.count_nonzero(inverse > 1e-12 * inverse.max())) <= min(8 * len(matrix), matrix.size / 2)


def _failure(matrix: Floats, dimension: int, options: Options) -> str:
    from undergraph.processes.fit import MAX_NODES

    limits = "".join(
        f" Or leave out {spell(**{name: ...})}, which the matrix may contradict."
        for name, given in (("forbidden", len(options.forbidden)), ("required", len(options.required)),
                            ("nonnegative", options.nonnegative))
        if given
    )  # fmt: skip
    if not limits and _has_sparse_inverse(matrix):
        return f"The matrix's inverse is sparse, but its rows have units of their own. Use {spell('fit_oracle')}."
    if has_equal_row_sums(matrix):
        return (
            "The matrix has the form of a function of a Laplacian, but no sparse graph was found of which it is one. "
            "Either the graph is dense, or rounding hides it: the matrix must keep several digits of its smallest "
            f"eigenvalues. If it was printed or stored as float32, pass it with all its digits.{limits}"
        )
    if dimension > 1:
        return (
            f"The matrix does not determine a graph: those that share its eigenspaces span {dimension} dimensions, "
            f"and no clearly sparse one was found. If it was rounded, pass it with all its digits.{limits}"
        )
    remedy = f" If its entries are noisy, give their {spell(std_error=...)}." if len(matrix) <= MAX_NODES else ""
    return f"The matrix is not, to within rounding, a one-to-one function of any sparse graph found.{remedy}{limits}"


def _notices(parts: list[_Component], details: dict[str, Any], operator: Operator, distances: bool) -> tuple[str, ...]:
    notices = []
    if distances:
        notices.append(
            "The matrix holds squared distances, as resistances and commute times are. The filter is that of the "
            "centred matrix K whose K_ii + K_jj - 2 K_ij they are."
        )
    if any(part.free_diagonal is not None for part in parts):
        kind = (
            "this graph's Laplacian"
            if operator == "laplacian"
            else f"this graph with the self-loops in {spell('self_loops')}"
        )
        notices.append(f"The matrix is a function of {kind}. Sparsity singled it out.")
    if any(part.free_diagonal is not None and not part.is_plain for part in parts):
        notices[-1] += " An edge between nodes with the same neighbours shows only if the filter is smooth."
    if any(part.is_dense for part in parts):
        notices.append(
            "Most pairs are edges: the matrix is a function of this dense graph, and of no sparse one found."
        )
    if any(part.dimension > 1 for part in parts):
        notices.append(
            f"Eigenspaces alone leave {max(part.dimension for part in parts)} dimensions of graphs, as they do for "
            "grids and trees, so sparsity decided: this is the sparsest one found of which the matrix is a function."
        )
    if not all(part.choice.decisive for part in parts):
        notices[-1] = (
            "Neither eigenspaces nor sparsity single out one graph: several tie. This is the one of which the matrix "
            f"is the smoothest function. Pairs named in {spell(forbidden=...)} would narrow the choice."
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
