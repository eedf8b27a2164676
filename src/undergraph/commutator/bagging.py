"""Algorithm 2: backward paths on subsamples, each stopped by its commutator with the whole sample."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.commutator.backward import BackwardPath, costs_under
from undergraph.commutator.entries import Entries
from undergraph.commutator.estimate import MatrixEstimate
from undergraph.commutator.subsamples import map_subsamples
from undergraph.errors import InputError, spell
from undergraph.problem import Options


@dataclass(frozen=True)
class StoppedPath:
    """One subsample's path, without its weights."""

    kept: Mask
    """The entries left at `step`."""
    step: int
    removed: Ints
    cost: Floats
    """Each step's squared commutator with the subsample's K."""
    whole_cost: Floats
    """The same with the whole sample's K: the paper's r."""


def stopped_paths(
    estimate: MatrixEstimate,
    entries: Entries,
    path_of: Callable[[MatrixEstimate], BackwardPath],
    options: Options,
    *,
    n_paths: int = 10,
    slack: float = 1.0,
    subsample: float | None = None,
) -> list[StoppedPath]:
    """Steps 1 to 3 and 5: stop each path at the last step whose r is within `slack` times its first.

    `subsample` is the share of the observations that a path sees, by default min(1/2, 4 / n^(1/4)).
    """
    on_subset = estimate.on_subset
    if on_subset is None:
        raise InputError(
            f"Bagging draws subsamples, so it needs the rows. Pass them, or use {spell(method='backward')}."
        )
    whole_gram = entries.gram(estimate.matrix)

    def stopped(rows: Ints) -> StoppedPath:
        path = path_of(on_subset(rows))
        whole_cost = costs_under(whole_gram, path.solutions)
        step = path.stop_by_cost(slack * whole_cost[0], whole_cost)
        return StoppedPath(path.kept(step), step, path.removed, path.cost, whole_cost)

    share = min(0.5, 4 * estimate.n_samples**-0.25) if subsample is None else subsample
    return map_subsamples(stopped, estimate.n_samples, n_paths, share, options)


def winning_path(paths: list[StoppedPath], discard: float = 0.6) -> StoppedPath:
    """Steps 4 and 6: drop the share of paths that start worst, and take the smallest support of the rest.

    Among equally small supports, the one that commutes best with the whole sample wins.
    """
    ranked = sorted(paths, key=lambda path: path.whole_cost[0])
    trusted = ranked[: max(1, round((1 - discard) * len(paths)))]
    return min(trusted, key=lambda path: (np.count_nonzero(path.kept), path.whole_cost[path.step]))
