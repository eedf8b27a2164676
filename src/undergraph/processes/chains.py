"""What a chain's counts of transitions show before any graph is fitted."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc, expit

from undergraph.arrays import Floats, Ints, Pairs
from undergraph.processes.starts import Symmetrised
from undergraph.wording import list_names

_RIDGE = 1e-3


def reversibility(counts: Floats) -> float:
    """The p-value of detailed balance.

    A chain is reversible when the odds of i -> j against j -> i are a_i / a_j for some a. Fitting the a
    makes the test valid for walks that start out of equilibrium.
    """
    n_states = len(counts)
    counts = counts * ~np.eye(n_states, dtype=bool)
    both, level, gain = counts + counts.T, np.zeros(n_states), np.inf
    while gain > _RIDGE:  # Newton's method on a strictly concave likelihood, moving no log odds by over 1.
        chance = expit(level[:, None] - level)
        variance = both * chance * chance.T
        gradient = np.sum(counts - both * chance, axis=1) - _RIDGE * level
        step = np.linalg.solve(np.diag(variance.sum(axis=1) + _RIDGE) - variance, gradient)
        level, gain = level + step / np.abs(step[:, None] - step).max(where=both > 0, initial=1), step @ gradient
    statistic = np.sum((counts - both * chance) ** 2 / np.maximum(variance, 0.2)) / 2
    freedom = np.count_nonzero(both) / 2 - n_states + connected_components(both)[0]
    classes = connected_components(counts, connection="strong")[1]
    never_undone = counts[classes[:, None] != classes].max(initial=0)
    return min(float(chdtrc(freedom, statistic)) if freedom > 0 else 1.0, 2.0 ** float(1 - never_undone), 1.0)


def symmetrised(counts: Floats, *, directed: bool) -> Symmetrised:
    """The transition matrix or, for a reversible chain, its symmetric form under the stationary law."""
    if directed:
        visits = np.maximum(counts.sum(axis=1, keepdims=True), 1)
        return Symmetrised(counts / visits, np.sqrt(counts + 1) / visits, np.ones(len(counts)))
    both = counts + counts.T
    units = np.maximum(both.sum(axis=1), 1) ** -0.5
    variance = (both + 1) * (1 + np.eye(len(both)))
    return Symmetrised(both * units * units[:, None], np.sqrt(variance) * units * units[:, None], units)


def state_notices(labels: Sequence[Hashable], counts: Floats, edges: Pairs) -> Iterator[str]:
    """Sentences on the states that the walks say little about."""

    def listed(states: Ints) -> str:
        return list_names([labels[state] for state in states])

    n_groups, group = connected_components(counts)
    if n_groups > 1:
        shown = list_names(range(n_groups), show=lambda each: f"({listed(np.flatnonzero(group == each))})")
        yield f"The states form {n_groups} components that never communicate: {shown}."
    if len(never_left := np.flatnonzero(counts.sum(axis=1) == 0)):
        yield f"No step was seen from {listed(never_left)}, so the data do not show what follows."
    moved = counts.sum(axis=0) + counts.sum(axis=1) > 2 * counts.diagonal()
    if len(unplaced := np.setdiff1d(np.flatnonzero(moved), edges)) and len(edges):
        yield (
            f"No edge of {listed(unplaced)} is likelier than not, although the chain moved there or away. "
            "The transition matrix keeps such a state where it is."
        )
