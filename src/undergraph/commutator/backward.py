"""Algorithm 1: remove the least significant entry, again and again; and the two rules for where to stop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from undergraph.arrays import Floats, Ints, Mask
from undergraph.commutator.entries import Entries, dense
from undergraph.commutator.estimate import MatrixEstimate
from undergraph.commutator.influence import ShrinkingFit
from undergraph.commutator.regression import Normalisation, constraint_matrix
from undergraph.errors import InputError, spell
from undergraph.problem import Progress, silent

MAX_PATH_NODES = 100
_MAX_WORK = 2520**2 * 71**3
"""A path costs entries^2 N^3. This much is 71 nodes with nothing forbidden."""


@dataclass(frozen=True)
class BackwardPath:
    """Nested supports, from the largest. Step s has lost the first s entries of `removed`."""

    entries: Entries
    removed: Ints
    """Positions in ``entries.pairs``."""
    solutions: Floats
    """Each step's fit in the coordinates of `entries`, shape (steps, entries)."""
    cost: Floats
    """Each step's squared commutator."""
    least_tau: Floats
    """Each step's smallest |tau| among the entries that may go; infinite if none may."""
    admissible: Mask
    """False for a step with a negative weight, when those are ruled out."""

    @property
    def sizes(self) -> Ints:
        return len(self.entries) - np.arange(len(self.cost))

    def kept(self, step: int) -> Mask:
        return ~np.isin(np.arange(len(self.entries)), self.removed[:step])

    def support(self, step: int) -> Mask:
        """A step's support, shape (N, N)."""
        return self.entries.place(self.kept(step))

    def weights(self, step: int) -> Floats:
        """A step's W, shape (N, N)."""
        return self.entries.matrix(self.solutions[step])

    def stop_by_significance(self, level: float = 0.05) -> int:
        """Section 4.3: the first step at which every entry is significant at `level`."""
        return self._first_admissible(self.least_tau > -ndtri(level / 2))

    @property
    def reference_cost(self) -> float:
        """Section 5's c1: the cost with N - 1 edges, too few for most identifiable graphs."""
        too_few = np.flatnonzero(self.sizes < self.entries.n_nodes)
        return float(self.cost[too_few[0] if len(too_few) else -1])

    def stop_by_cost(self, threshold: float, cost: Floats | None = None) -> int:
        """The last step whose cost (the path's own, unless one is given) is within `threshold`, or else the first."""
        within = np.flatnonzero((self.cost if cost is None else cost) <= threshold)
        return self._first_admissible(np.arange(len(self.cost)) >= within.max(initial=0))

    def _first_admissible(self, wanted: Mask) -> int:
        return int(np.flatnonzero(wanted & self.admissible).min(initial=len(wanted) - 1))


def check_path_size(n_nodes: int, n_entries: int) -> None:
    if n_entries**2 * n_nodes**3 > _MAX_WORK or n_nodes > MAX_PATH_NODES:
        raise InputError(
            f"A backward path over {n_entries} pairs of {n_nodes} nodes is out of reach: its cost grows as N^7, "
            f"and the limit is 71 nodes (up to {MAX_PATH_NODES} with most pairs forbidden). Use {spell(method='auto')}."
        )


def backward_path(
    estimate: MatrixEstimate,
    support: Any = None,
    *,
    normalisation: Normalisation = "aligned",
    directed: bool = False,
    required: Any = None,
    nonnegative: bool = False,
    progress: Progress = silent,
) -> BackwardPath:
    """Run Algorithm 1 to its end, from `support` (by default, everything off the diagonal).

    Entries at which the matrix `required` is nonzero never go. With `nonnegative`, negative edges go first.
    """
    entries = Entries.of(support, len(estimate.matrix), directed=directed)
    check_path_size(entries.n_nodes, len(entries))
    fit = ShrinkingFit(estimate, entries, constraint_matrix(estimate.matrix, normalisation))
    free = np.ones(len(entries), bool) if required is None else entries.coordinates(np.abs(dense(required))) == 0
    signed = ~entries.is_loop & nonnegative
    solutions = np.zeros((len(entries), len(entries)))
    removed, least_tau = [], []
    for step, solution in enumerate(solutions):
        active = fit.active
        solution[active] = fit.solution
        tau = fit.solution / np.sqrt(fit.variances() + 1e-290)
        tau = np.where(free[active] & fit.removable(), np.where(signed[active], tau, np.abs(tau)), np.inf)
        weakest = int(tau.argmin())
        least_tau.append(tau[weakest])
        progress("Backward path", step + 1, len(entries))
        if tau[weakest] == np.inf:
            break
        removed.append(active[weakest])
        fit.remove(weakest)
    solutions = solutions[: len(least_tau)]
    admissible = np.min(solutions[:, signed & free], axis=1, initial=0.0) >= 0
    cost = costs_under(fit.gram, solutions)
    return BackwardPath(entries, np.array(removed, np.int64), solutions, cost, np.array(least_tau), admissible)


def costs_under(gram: Floats, solutions: Floats) -> Floats:
    """The squared commutator of each row's matrix with the K behind `gram`."""
    return np.maximum(np.einsum("ij,ij->i", solutions @ gram, solutions), 0.0)
