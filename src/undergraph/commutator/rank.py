"""Identifiability as a rank, computed exactly for random weights in a prime field.

With independent weights only the eigenvalue 0 repeats. So the symmetric matrices that commute with W
are spanned by W, W^2, ..., W^r, with r its rank, and by the symmetric matrices on its kernel. W is
identifiable when those among them that vanish on the forbidden set F form a line.

No power is ever formed. For a random v, each unit vector is p_i(W) W v plus a part in the kernel, for
a polynomial p_i. Entry (i, j) of W^t is then v' W^(t+2) (p_i p_j)(W) v, a sum over the moments of v.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import hankel

from undergraph.arrays import Ints, Mask, Pairs
from undergraph.commutator import finite_field as field
from undergraph.commutator.finite_field import PRIME
from undergraph.errors import InputError, spell

MAX_RANK_NODES = 2000
_MAX_UNKNOWNS = 4000


@dataclass(frozen=True)
class Commutant:
    """The symmetric matrices that commute with a generic W on some support, and vanish on F."""

    dimension: int
    rank: int
    """W's."""
    on_kernel: int
    """The dimension of those among them that live on W's kernel."""
    least_degree: int | None
    """The least degree above 1 of a polynomial in W that is among them, up to a matrix on the kernel."""
    invertible_sizes: frozenset[int]
    """The sizes at which W has an invertible principal submatrix."""

    @property
    def is_line(self) -> bool:
        """Whether W is identifiable. A W of zeros is not."""
        return self.dimension == 1 and self.rank > 0


def check_rank_size(n_nodes: int) -> None:
    if n_nodes > MAX_RANK_NODES:
        raise InputError(f"The exact rank test takes up to {MAX_RANK_NODES} nodes; this graph has {n_nodes}.")


def generic_weights(support: Mask, rng: np.random.Generator) -> Ints:
    upper = np.triu(field.random_residues(rng, *support.shape) * support)
    return upper + np.triu(upper, 1).T


def commutant(support: Mask, forbidden: Mask, *, seed: int = 0) -> Commutant:
    """For two disjoint symmetric masks, in O(N^3).

    A dimension of 1 is a proof. A larger one is too large only if the random weights hit the root of
    a polynomial of degree about N^2, in a field of 2^31 - 1 elements.
    """
    check_rank_size(len(support))
    rng = np.random.default_rng(seed)
    while (powers := _Powers.draw(support, rng)) is None:
        pass
    pairs = np.argwhere(np.triu(forbidden))
    n_kernel = powers.kernel.shape[1] * (powers.kernel.shape[1] + 1) // 2
    # The matrices z z' span those on the kernel, and no more of them than F has entries can add to the rank.
    n_outer = min(n_kernel, len(pairs))
    if n_outer + powers.rank > _MAX_UNKNOWNS:
        raise InputError(
            f"The rank test would have {n_outer + powers.rank} unknowns, from {len(pairs)} forbidden entries and a "
            f"kernel of dimension {powers.kernel.shape[1]}; the limit is {_MAX_UNKNOWNS}. Forbid fewer pairs."
        )
    outer = field.product(powers.kernel, field.random_residues(rng, powers.kernel.shape[1], n_outer))

    # F may hold N^2 / 2 entries. Impose a batch, then only those that a random solution so far violates.
    n_unknowns, batch_size = n_outer + powers.rank, n_outer + len(support)
    reduced, pivots, pending = np.empty((0, n_unknowns), np.int64), np.empty(0, np.int64), pairs
    while len(pending):
        batch = pending[rng.permutation(len(pending))[:batch_size]]
        rows = np.hstack([outer[batch[:, 0]] * outer[batch[:, 1]] % PRIME, powers.entries(batch)])
        reduced, pivots = field.echelon(np.vstack([reduced, rows]))
        if len(batch) == len(pending):
            break
        solutions = field.null_basis(reduced, pivots)
        mix = field.product(solutions, field.random_residues(rng, solutions.shape[1], 1))[:, 0]
        matrix = field.product(outer * mix[:n_outer] % PRIME, outer.T) + powers.polynomial(mix[n_outer:])
        pending = pending[matrix[tuple(pending.T)] % PRIME != 0]

    degrees = np.setdiff1d(np.arange(2, powers.rank + 1), pivots - n_outer + 1)
    return Commutant(
        dimension=n_kernel + powers.rank - len(pivots),
        rank=powers.rank,
        on_kernel=n_kernel - int(np.sum(pivots < n_outer)),
        least_degree=int(degrees[0]) if len(degrees) else None,
        invertible_sizes=frozenset((powers.rank - np.flatnonzero(powers.recurrence)).tolist()),
    )


@dataclass(frozen=True)
class _Powers:
    """The powers of a random W, through the Krylov vectors W v, ..., W^r v."""

    rank: int
    kernel: Ints
    coefficients: Ints
    """Row i holds p_i, from its constant term."""
    moments: Ints
    """Entry m is v' W^(m+3) v."""
    recurrence: Ints
    """W^(r+1) v in the Krylov vectors: up to sign, entry r - k is the sum of W's principal minors of size k."""

    @classmethod
    def draw(cls, support: Mask, rng: np.random.Generator) -> "_Powers | None":
        """None for the rare draw in which the Krylov vectors and the kernel do not span everything."""
        weights, n_nodes = generic_weights(support, rng), len(support)
        kernel = field.null_basis(*field.echelon(weights))
        rank = n_nodes - kernel.shape[1]
        krylov = np.zeros((3 * rank // 2 + 3, n_nodes), np.int64)
        krylov[0] = field.random_residues(rng, n_nodes)
        field.apply_repeatedly(weights, krylov)
        system = np.hstack([krylov[1 : rank + 1].T, kernel, np.eye(n_nodes, dtype=np.int64), krylov[rank + 1, :, None]])
        solved, pivots = field.echelon(system)
        if pivots[-1] != n_nodes - 1:
            return None
        orders = np.arange(3, 3 * rank + 1)
        moments = (krylov[orders // 2] * krylov[(orders + 1) // 2] % PRIME).sum(axis=1) % PRIME
        return cls(rank, kernel, solved[:rank, n_nodes:-1].T.copy(), moments, solved[:rank, -1])

    def _shifted_moments(self) -> Ints:
        """Entry (m, t) is moments[m + t], shape (2r - 1, r)."""
        return hankel(self.moments[: 2 * self.rank - 1], self.moments[2 * self.rank - 2 :])

    def entries(self, pairs: Pairs) -> Ints:
        """Each pair's entry in W, ..., W^r."""
        if not self.rank:
            return np.empty((len(pairs), 0), np.int64)
        products = np.zeros((len(pairs), 2 * self.rank - 1), np.int64)
        field.multiply_polynomials(self.coefficients, pairs[:, 0].copy(), pairs[:, 1].copy(), products)
        return field.product(products, self._shifted_moments())

    def polynomial(self, terms: Ints) -> Ints:
        """The matrix terms[0] W + terms[1] W^2 + ..."""
        if not self.rank:
            return np.zeros((len(self.kernel), len(self.kernel)), np.int64)
        mixed = field.product(self._shifted_moments(), terms[:, None])[:, 0]
        middle = hankel(mixed[: self.rank], mixed[self.rank - 1 :])
        return field.product(field.product(self.coefficients, middle), self.coefficients.T)


def check_self_loops(allowed: Mask) -> None:
    """Refuse self-loops that leave no graph at all identifiable."""
    n_loops, n_nodes = int(allowed.diagonal().sum()), len(allowed)
    if not n_loops:
        return
    if n_loops == n_nodes:
        raise InputError(
            f"{spell('self_loops')} names every node, so the identity fits at no cost. Leave out one node at least; "
            "adding a constant to the whole diagonal changes no eigenspace."
        )
    lacking = n_nodes - 1 - int(np.triu(~allowed).sum())
    if lacking > 0 or not commutant(allowed, ~allowed).is_line:
        remedy = f"at least {lacking} more {'pair' if lacking == 1 else 'pairs'}" if lacking > 0 else "other pairs"
        raise InputError(
            f"With {n_loops} self-loops, too few entries of W are known to be zero for its eigenspaces to "
            f"identify it. Name {remedy} in {spell(forbidden=...)}, or fewer nodes in {spell(self_loops=...)}."
        )
