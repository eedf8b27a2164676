"""The paper's combinatorial conditions for identifiability, when F is the diagonal.

The two searches are bounded. Each returns the nodes in a witnessing order, an empty tuple when there
is no such order, or None when it gave up.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from scipy.sparse.csgraph import connected_components

from undergraph.arrays import Ints, Mask
from undergraph.commutator import finite_field as field
from undergraph.commutator.finite_field import PRIME, add_multiple, reciprocal
from undergraph.commutator.rank import Commutant, generic_weights
from undergraph.compiled import kernel

Order: TypeAlias = tuple[int, ...] | None
MAX_STEPS = 20_000


def meets_necessary_condition(found: Commutant, n_nodes: int) -> bool:
    """Theorem 10.1: an invertible induced subgraph of each size from 3 to N - 1. Some identifiable graphs lack it.

    Distinct principal minors share no monomial, so this is read off the characteristic polynomial.
    """
    return found.invertible_sizes.issuperset(range(3, n_nodes))


def _triangles(adjacent: Mask) -> Iterator[tuple[int, int, int]]:
    """Each triangle once."""
    for first in range(len(adjacent)):
        later = np.flatnonzero(adjacent[first, first:]) + first
        for second in later.tolist():
            for third in later[adjacent[second, later] & (later > second)].tolist():
                yield first, second, third


def _extend(
    order: list[int],
    length: int,
    choices: Callable[[], list[int]],
    toggle: Callable[[int, bool], None],
    budget: int,
) -> tuple[bool | None, int]:
    """Grow `order` to `length`, depth first; return whether that can be done, and the steps left.

    `toggle(node, True)` hears of each node that joins, and `toggle(node, False)` of each that leaves.
    """
    pending = [choices()]
    while len(order) < length:
        if budget <= 0:
            return None, 0
        budget -= 1
        if pending[-1]:
            order.append(pending[-1].pop())
            toggle(order[-1], True)
            pending.append(choices())
        elif len(pending) > 1:
            pending.pop()
            toggle(order.pop(), False)
        else:
            return False, budget
    return True, budget


def find_kite(adjacent: Mask, max_steps: int = MAX_STEPS) -> Order:
    """Proposition 2: a path through all nodes whose first three form a triangle."""
    n_nodes, degrees = len(adjacent), adjacent.sum(axis=1)
    if np.sum(degrees < 2) > 1 or connected_components(adjacent)[0] > 1:
        return ()
    budget, gave_up = max_steps, False
    for a, b, c in _triangles(adjacent):
        for start in ([a, b, c], [b, c, a], [c, a, b]):
            share = min(budget, max(max_steps // 10, 2 * n_nodes))  # Fresh starts beat long backtracking.
            found, left = _grow_path(adjacent, start, share)
            if found:
                return tuple(start)
            budget, gave_up = budget - share + left - 1, gave_up or found is None
            if budget <= 0:
                return None
    return None if gave_up else ()


def _grow_path(adjacent: Mask, path: list[int], budget: int) -> tuple[bool | None, int]:
    """Go first to the neighbour with the fewest ways on, but leave a dead end for last."""
    unused = np.ones(len(adjacent), bool)
    unused[path] = False
    exits = adjacent[unused].sum(axis=0)

    def choices() -> list[int]:
        near = np.flatnonzero(adjacent[path[-1]] & unused)
        if np.count_nonzero(unused & ~adjacent[path[-1]] & (exits < 2)) > 1:
            return []  # Two nodes could each only be the end.
        return near[np.argsort(-exits[near], kind="stable")].tolist()

    def toggle(node: int, joins: bool) -> None:
        unused[node] = not joins
        exits[adjacent[node]] += -1 if joins else 1

    return _extend(path, len(adjacent), choices, toggle, budget)


def find_nested_chain(adjacent: Mask, max_steps: int = MAX_STEPS, *, seed: int = 0) -> Order:
    """Theorem 10.2: nodes whose first k induce an invertible subgraph, for each k from 3 to N - 1.

    A node can join when its diagonal entry in the Schur complement of a generic W is nonzero.
    """
    n_nodes = len(adjacent)
    weights = generic_weights(adjacent, np.random.default_rng(seed))
    budget = min(max_steps, max(2 * n_nodes, max_steps * 200**2 // n_nodes**2))
    seen: set[bytes] = set()
    for triangle in _triangles(adjacent):
        order = list(triangle)
        found, budget = _grow_chain(weights, order, seen, budget - 1)
        if found is not False:
            return tuple(order) if found else None
    return ()


def _grow_chain(weights: Ints, order: list[int], seen: set[bytes], budget: int) -> tuple[bool | None, int]:
    """Nodes of low degree have the fewest chances to join, so they go first."""
    solved, _ = field.echelon(np.hstack([weights[np.ix_(order, order)], weights[order]]))
    complement = (weights - field.product(weights[:, order], solved[:, len(order) :])) % PRIME
    outside = np.ones(len(weights), bool)
    outside[order] = False
    by_degree = np.argsort(-np.count_nonzero(weights, axis=1), kind="stable")

    def choices() -> list[int]:
        if (key := np.packbits(outside).tobytes()) in seen:
            return []
        seen.add(key)
        return by_degree[(outside & (complement.diagonal() != 0))[by_degree]].tolist()

    def toggle(node: int, joins: bool) -> None:
        outside[node] = False
        _pivot(complement, outside, node, joins)
        outside[node] = not joins

    return _extend(order, len(weights) - 1, choices, toggle, budget)


@kernel
def _pivot(complement: Ints, outside: Mask, node: int, forward: bool) -> None:
    """Eliminate a node from the rows outside, or undo that. Its own row is left as it is."""
    scale = reciprocal(complement[node, node])
    for row in range(len(complement)):
        if outside[row] and complement[node, row]:
            factor = complement[node, row] * scale % PRIME
            add_multiple(complement[row], PRIME - factor if forward else factor, complement[node])
