"""Recover W from an exact K = f(W + a diagonal), which covers every function of a Laplacian.

With the diagonal free, any function g of K shares its eigenspaces, and only zeros can single out W. Sparsity alone
would go too far: two adjacent nodes with the same neighbours have an eigenvector to themselves, whose eigenvalue
can be moved until their edge is gone. So g is sought in nested families, and the smoothest that gives zeros wins:
powers of K, then the best power times a polynomial in log K of rising degree, then any function.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import product

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.linalg import helmert
from scipy.optimize import minimize_scalar
from scipy.sparse.csgraph import connected_components
from scipy.special import exprel

from undergraph.arrays import Floats, Mask
from undergraph.commutator.eigenspaces import Eigenspaces
from undergraph.commutator.sparsest import choose_sparsest, is_injective
from undergraph.commutator.subspace import Candidate, Subspace

_POWERS = (0, -1, 1, -1 / 2, 1 / 2, -1 / 3, 1 / 3, -1 / 4, 1 / 4, -2, 2)
"""Box and Cox's ladder, where 0 stands for the logarithm."""
_DEGREES = (3, 6, 12, 24)
_ENTRIES_PER_NODE = (24, 6, 2)
_RESOLUTION = 3e-3
BRIEF = 0.03
"""The effort of a search from random starts that is only a last resort."""
ROUNDING = 1e-4
"""The share of its size by which a printed matrix may miss an identity."""


def kernel_of_distances(matrix: Floats) -> Floats | None:
    """The centred K whose squared distances K_ii + K_jj - 2 K_ij these are, as resistances are of L's pseudo-inverse.

    None unless the diagonal is zero and K is positive semidefinite.
    """
    size, means = np.abs(matrix).max(), matrix.mean(axis=1)
    if not np.abs(matrix.diagonal()).max() < 1e-12 * size or np.count_nonzero(matrix) < matrix.size - len(matrix):
        return None
    kernel = (means + means[:, None] - means.mean() - matrix) / 2
    return kernel if np.linalg.eigvalsh(kernel)[0] > -ROUNDING * size else None


def has_equal_row_sums(matrix: Floats) -> bool:
    """As every function of a Laplacian has."""
    return bool(np.ptp(matrix.sum(axis=1)) <= 10 * ROUNDING * np.abs(matrix).sum(axis=1).max())


def solve_free_diagonal(
    matrix: Floats, allowed: Mask, acceptable: Callable[[Candidate], bool], rng: np.random.Generator
) -> tuple[Subspace, Candidate] | None:
    """A function of K with more zeros than could be arranged, and the space of all functions of K.

    With equal row sums, the constant vector is an eigenspace apart, where f may be singular, as a pseudo-inverse's is.
    """
    centred = has_equal_row_sums(matrix)
    spaces, allowed = _eigenspaces(matrix, centred), allowed & ~np.eye(len(matrix), dtype=bool)
    if len(spaces.values) - centred < 2:
        return None
    whole = Subspace(spaces, np.eye(len(spaces.values)), allowed, _RESOLUTION, free_diagonal=True)

    def is_answer(found: Candidate) -> bool:
        is_sparse = len(found.kept) <= max(len(whole.pairs) - whole.dimension, whole.n_nodes - 1)
        return is_sparse and connected_components(found.weights != 0)[0] == 1 and acceptable(found)

    best = None
    for proposals in _by_smoothness(whole, centred, is_answer, rng):
        answers = [found for found in proposals if found and is_answer(found) and (not best or _is_root(found, best))]
        if answers:
            best = whole.polished(min(answers, key=lambda found: len(found.kept)))
            best = next((root for root in _roots(whole, best) if is_answer(root) and _is_root(root, best)), best)
            links = (best.weights != 0).astype(np.float32)
            # A polynomial in W is sparse too. It holds W within its support, and has every edge in a triangle.
            if np.any(links > links @ links) or whole.within(best.kept).shape[1] == 1:
                break
    return (whole, best) if best and is_answer(best) else None


def _eigenspaces(matrix: Floats, centred: bool) -> Eigenspaces:
    if not centred:
        values, vectors = np.linalg.eigh(matrix)
        return Eigenspaces.of(values, vectors, 1e-14 * np.abs(values).max())
    contrasts = helmert(len(matrix))
    rest = _eigenspaces(contrasts @ matrix @ contrasts.T, False)
    return Eigenspaces(
        np.column_stack([contrasts.T @ rest.vectors, np.full(len(matrix), len(matrix) ** -0.5)]),
        np.append(rest.labels, len(rest.values)),
        np.append(rest.values, matrix.sum() / len(matrix)),
        np.append(rest.root_sizes, 1),
    )


def _by_smoothness(
    whole: Subspace, centred: bool, is_answer: Callable[[Candidate], bool], rng: np.random.Generator
) -> Iterator[list[Candidate | None]]:
    """The proposals of each family in turn."""
    spaces, starts = whole.spaces, []
    values = spaces.values[: len(spaces.values) - centred]
    if np.ptp(np.sign(values)) == 0 and values.all():
        yield [whole.candidate(point) for point in _powers_of_all(whole, centred)]
    if whole.n_nodes == 3:  # Any freedom at all would make a path of three nodes.
        return
    for logs in _logarithms(values):
        yield [whole.candidate(_point(whole, logs, power)) for power in _POWERS]
        starts += [(_density(whole, _point(whole, logs, power)), power, logs) for power in _POWERS]
    _, power, logs = min(starts, key=lambda start: start[0])
    power = minimize_scalar(
        lambda power: _density(whole, _point(whole, logs, power)),
        bounds=(power - 0.5, power + 0.5),
        options={"xatol": 1e-9},
    ).x
    point = _point(whole, logs, power)
    yield [whole.candidate(point)]

    def unless_arbitrary(proposals: Iterable[Candidate | None]) -> list[Candidate | None]:
        """Where symmetry confines an eigenspace to a few nodes, only a monotone f vouches for its eigenvalue."""
        is_confined = (
            np.add.reduceat(spaces.vectors**2, np.flatnonzero(np.diff(spaces.labels, prepend=-1)), 1).min() < 1e-12
        )
        return [
            found
            for found in proposals
            if found and (_is_monotone(spaces, found, len(values)) or (not is_confined and is_injective(whole, found)))
        ]

    for degree in (degree for degree in _DEGREES if 2 * degree < len(values)):
        curves = np.zeros((len(spaces.values), degree + 1))
        curves[: len(values)] = (
            chebvander(2 * (logs - logs.min()) / np.ptp(logs) - 1, degree) * np.exp(power * logs)[:, None]
        )
        curves = np.column_stack([curves, np.ones(len(curves))]) * spaces.root_sizes[:, None]
        smooth = whole.spanned(whole.nearest(curves))
        ends = _descents(smooth, smooth.nearest(whole.basis @ point))
        yield unless_arbitrary(whole.snapped(smooth.basis @ end / np.linalg.norm(end)) for end in ends)
        point = min((whole.nearest(smooth.basis @ end) for end in ends), key=lambda end: _density(whole, end))
    yield unless_arbitrary(whole.candidate(end) for end in _descents(whole, point))
    if choice := choose_sparsest(whole, is_answer, rng, BRIEF):
        yield unless_arbitrary([choice.best])


def _powers_of_all(whole: Subspace, centred: bool) -> Iterator[Floats]:
    """Powers with no free parameter. As in a pseudo-inverse, a zero on the constant vector stays zero."""
    sizes = np.abs(whole.spaces.values) / np.abs(whole.spaces.values).max()
    null = centred & (np.arange(len(sizes)) == len(sizes) - 1) & (sizes < ROUNDING)
    logs = np.log(np.where(null, 1, sizes))
    for power in _POWERS:
        yield whole.nearest((np.exp(power * logs) if power else logs) * ~null * whole.spaces.root_sizes)


def _logarithms(values: Floats) -> Iterator[Floats]:
    """Of the eigenvalues' distances from 0, and from just beyond each end, since f may level off there."""
    if values[0] * values[-1] > 0:
        yield np.log(np.abs(values) / np.abs(values).max())
    for distances in (values - values[0], values[-1] - values):
        yield np.log((distances + np.sort(distances)[1]) / distances.max())


def _is_monotone(spaces: Eigenspaces, found: Candidate, count: int) -> bool:
    steps = np.diff((found.coordinates / spaces.root_sizes)[:count])
    return bool(min(steps.max(), -steps.min()) < 0.01 * np.abs(steps.sum()))


def _point(whole: Subspace, logs: Floats, power: float) -> Floats:
    """A power of the eigenvalues. The constant vector's, if left out, is set to make the median entry zero."""
    coordinates = np.zeros(len(whole.spaces.values))
    coordinates[: len(logs)] = logs * exprel(power * logs) * whole.spaces.root_sizes[: len(logs)]
    if len(logs) < len(coordinates):
        coordinates[-1] = -whole.n_nodes * np.median(whole.spaces.matrix(coordinates)[whole.allowed])
    return whole.nearest(coordinates)


def _density(space: Subspace, point: Floats) -> float:
    """The sum of the entries' sizes once rows have norm 1, so that fading away from one place is not sparsity."""
    sizes = np.abs(space.spaces.matrix(space.basis @ point)) * space.allowed
    return float(np.sum(sizes.sum(axis=1) / (np.linalg.norm(sizes, axis=1) + 1e-300)))


def _descents(space: Subspace, point: Floats) -> list[Floats]:
    ends = []
    for count in sorted({min(count * space.n_nodes, len(space.pairs) // 2) for count in _ENTRIES_PER_NODE})[::-1]:
        ends.append(point := space.descend(point, count, 1))
    return ends


def _roots(whole: Subspace, found: Candidate) -> Iterator[Candidate]:
    eigenvalues = found.coordinates / whole.spaces.root_sizes
    for degree, distances in product((4, 3, 2), (eigenvalues - eigenvalues.min(), eigenvalues.max() - eigenvalues)):
        if root := whole.candidate(whole.nearest(distances ** (1 / degree) * whole.spaces.root_sizes)):
            yield root


def _is_root(root: Candidate, found: Candidate) -> bool:
    """Whether `found` joins every pair that the sparser `root` joins in two steps, or is dense anyway."""
    steps = (root.weights != 0).astype(np.float32)
    covers = 4 * len(found.kept) > found.weights.size or found.weights[np.triu(steps @ steps, 1) > 0].all()
    return len(root.kept) < len(found.kept) and bool(covers)
