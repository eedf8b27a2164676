"""Section 4.2: the support that minimises the commutator plus a price for each edge, found exactly.

A support's misfit, the least ||K A - A K|| / ||A||, is the root of the least eigenvalue of its block
of the Gram matrix, so it never falls when an entry is removed. That is the bound of the search.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.lapack import dsyevd

from undergraph.arrays import Floats, Ints, Mask
from undergraph.commutator.entries import Entries, dense
from undergraph.commutator.estimate import MatrixEstimate
from undergraph.compiled import kernel
from undergraph.errors import InputError, spell

MAX_L0_ENTRIES = 29
"""Eight nodes with nothing forbidden, and a self-loop."""


@dataclass(frozen=True)
class PenalisedSupport:
    support: Mask
    """Shape (N, N)."""
    criterion: float
    """The paper's Q."""
    n_visited: int
    """The supports that the search had to fit."""


def check_l0_size(n_entries: int) -> None:
    if n_entries > MAX_L0_ENTRIES:
        raise InputError(
            f"The exact search over supports takes up to {MAX_L0_ENTRIES} candidate edges (8 nodes), and there are "
            f"{n_entries}. Forbid some pairs, or use {spell(method='backward')} or {spell(method='auto')}."
        )


def l0_support(
    matrix: Any, penalty: float, support: Any = None, *, directed: bool = False, required: Any = None
) -> PenalisedSupport:
    """Minimise misfit + penalty x edges over the subsets of `support` that hold the `required` entries."""
    target = dense(matrix)
    entries = Entries.of(support, len(target), directed=directed)
    check_l0_size(len(entries))
    if not 0 <= penalty < math.inf:
        raise InputError(f"{spell('penalty')} must be a finite number from 0; it is {penalty!r}.")
    fixed = np.zeros(len(entries), bool) if required is None else entries.coordinates(np.abs(dense(required))) != 0
    search = _Search(entries.gram(target), penalty * np.arange(len(entries) + 1))
    search.run(np.flatnonzero(fixed), np.flatnonzero(~fixed))
    return PenalisedSupport(entries.place(np.isin(np.arange(len(entries)), search.best)), search.value, search.visited)


def default_penalty(estimate: MatrixEstimate) -> float:
    """A multiple of log(n) times the typical error of K's entries.

    It shrinks as log(n) / sqrt(n): to zero, yet slowly enough for the sum in Corollary 6 to converge
    whenever the errors have exponential tails.
    """
    return 0.1 * math.log(max(estimate.n_samples, 2)) * float(np.sqrt(np.mean(estimate.entry_errors() ** 2)))


def separation(weights: Any, matrix: Any, support: Any = None) -> float:
    """Theorem 5's c0: the least misfit to the exact K among other supports with no more edges than W has."""
    target = dense(matrix)
    entries = Entries.of(support, len(target))
    check_l0_size(len(entries))
    true = np.flatnonzero(entries.coordinates(dense(weights)))
    if len(true) != len(Entries.of(weights, len(target))):
        raise InputError("W is nonzero on a forbidden entry. Pass a support that holds all of its entries.")
    search = _Search(entries.gram(target), np.where(np.arange(len(entries) + 1) > len(true), np.inf, 0.0), true)
    search.run(true[:0], np.arange(len(entries)))
    return search.value


def best_penalty(c0: float, n_edges: int) -> float:
    """The penalty that makes the two terms of `error_bound` equal."""
    return c0 / (n_edges + 2)


def error_bound(c0: float, n_edges: int, penalty: float, tail: Callable[[float], float]) -> float:
    """Theorem 5's bound on the chance that `l0_support` errs. `tail(t)` bounds P(||K_n - K|| >= t)."""
    margin = (c0 - penalty * n_edges) / 4
    return min(1.0, tail(margin) + tail(penalty / 2)) if margin > 0 and penalty > 0 else 1.0


def gaussian_tail(covariance: Any, n_samples: int) -> Callable[[float], float]:
    """A `tail` for the sample covariance of Gaussian rows: Markov's inequality on the squared error."""
    target = dense(covariance)
    mean_square = float(np.trace(target) ** 2 + np.sum(target**2)) / n_samples
    return lambda t: min(1.0, mean_square / t**2)


class _Search:
    """Depth-first branch and bound. `prices[k]` is added for k entries and never falls as k rises."""

    def __init__(self, gram: Floats, prices: Floats, excluded: Ints | None = None) -> None:
        self.gram, self.prices = gram, prices.tolist()
        self.excluded = None if excluded is None else set(excluded.tolist())
        self.value, self.best, self.visited = math.inf, np.empty(0, np.int64), 0

    def run(self, fixed: Ints, free: Ints) -> None:
        """Descend greedily for a first good answer, which makes the bounds bite; then search everything."""
        remaining = free
        while len(fixed) + len(remaining):
            remaining = self._visit(fixed, remaining)[0]
            if not len(remaining):
                break
            remaining = remaining[:-1]
        self._branch(fixed, free)

    def _visit(self, fixed: Ints, free: Ints) -> tuple[Ints, Floats]:
        """Score the support of all these entries. Return the free ones, dearest first, with the misfit without each."""
        chosen = np.concatenate([free, fixed])
        values, vectors, _ = dsyevd(self.gram[chosen][:, chosen])
        self.visited += 1
        value = math.sqrt(max(values[0], 0.0)) + self.prices[len(chosen)]
        if value < self.value and set(chosen.tolist()) != self.excluded:
            self.value, self.best = value, chosen
        without = np.full(len(free), np.inf)
        if len(chosen) > 1:
            _misfits_without(values, np.ascontiguousarray(vectors), without)
        order = np.argsort(-without)
        return free[order], without[order]

    def _branch(self, fixed: Ints, free: Ints) -> None:
        """Child j lacks the j-th dearest free entry and holds all the dearer ones."""
        free, without = self._visit(fixed, free)
        for j in reversed(range(len(free))):
            if without[j] + self.prices[max(1, len(fixed) + j)] < self.value:
                self._branch(np.concatenate([fixed, free[:j]]), free[j + 1 :])


@kernel
def _misfits_without(values: Floats, vectors: Floats, out: Floats) -> None:
    """For each row, a tight lower bound on the root of the least eigenvalue once that row and column are gone.

    That eigenvalue lies between the two least of the whole, at the root of the secular equation.
    """
    for e in range(len(out)):
        low, high = values[0], values[1]
        for _ in range(16):
            middle, total = (low + high) / 2, 0.0
            for k in range(len(values)):
                total += vectors[e, k] ** 2 / (values[k] - middle)
            if total < 0:
                low = middle
            else:
                high = middle
        out[e] = math.sqrt(max(low, 0.0))
