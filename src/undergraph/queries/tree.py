"""Forests by path splitting.

In a tree, -log|correlation| is a distance. One column gives every node's depth. The distances from a
pivot then show the path from the root to the pivot, and the node of that path from which every other
node hangs. Nodes that hang from the same place form a group, and all groups are split in one batch.
"""

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.compiled import kernel
from undergraph.problem import Progress
from undergraph.queries.accuracy import EPSILON
from undergraph.queries.cells import distance_slack, join_cells, make_cells
from undergraph.queries.errors import AssumptionError
from undergraph.queries.ledger import Ledger
from undergraph.queries.rows import Rows, forest_rows, leaving_partial


def split_paths(ledger: Ledger, rng: np.random.Generator, progress: Progress) -> Rows:
    make_cells(ledger, rng)
    n_nodes = ledger.n_nodes
    parent = np.full(n_nodes, -1)
    members = np.flatnonzero(ledger.home != np.arange(n_nodes))
    members = members[np.argsort(ledger.home[members], kind="stable")]
    starts = np.flatnonzero(np.diff(ledger.home[members], prepend=-1, append=-1))
    roots, depths = ledger.home[members[starts[:-1]]], ledger.depth[members]

    with leaving_partial(lambda: forest_rows(n_nodes, *_edges_from_depths(ledger, parent))):
        turn = 0
        while len(members):
            progress("Splitting paths", n_nodes - len(members), n_nodes)
            # The deepest member reveals the longest path, but some trees punish always taking it.
            draws = rng.random(len(roots)) if turn % 4 == 3 else np.empty(0)
            pivots, rows, columns = _choose_pivots(members, depths, starts, draws)
            answers = ledger.as_distances(ledger.values_once(rows, columns))
            slack = distance_slack(ledger, np.maximum(answers, depths.max()))
            members, depths, starts, roots, stray = _split(
                members, depths, starts, roots, pivots, answers, slack, ledger.depth, parent
            )
            if stray >= 0:
                raise AssumptionError(
                    f"The graph is not a tree: the correlations of nodes {ledger.label(rows[stray])}, "
                    f"{ledger.label(columns[stray])} and {ledger.label(ledger.home[rows[stray]])} are not products "
                    "along any paths."
                )
            turn += 1

        pairs, lengths, signs = _edges_from_depths(ledger, parent)
        # A difference of two depths has their error, which a strong edge magnifies.
        error = EPSILON * (1 + ledger.depth[pairs[:, 0]]) + ledger.accuracy.relative
        vague = (error > 2e-12 * np.expm1(-2 * lengths) ** 2) | (ledger.accuracy.absolute > 1e-200)
        direct = np.concatenate([pairs[vague], join_cells(ledger)])
        values = ledger.values(*direct.T) if len(direct) else np.empty(0)
    return forest_rows(
        n_nodes,
        np.concatenate([pairs[~vague], direct]),
        np.concatenate([lengths[~vague], ledger.as_distances(values)]),
        np.concatenate([signs[~vague], values]),
    )


def _edges_from_depths(ledger: Ledger, parent: Ints) -> tuple[Ints, Floats, Floats]:
    """The edges known so far, with their lengths and signs."""
    children = np.flatnonzero(parent >= 0)
    parents = parent[children]
    column_of = np.zeros(ledger.n_nodes, np.int64)
    column_of[ledger.probes] = np.arange(len(ledger.probes))
    signs = np.copysign(1.0, ledger.columns[column_of[ledger.home], np.arange(ledger.n_nodes)])
    lengths = ledger.depth[children] - ledger.depth[parents]
    return np.column_stack([children, parents]), np.maximum(lengths, EPSILON), signs[children] * signs[parents]


@kernel
def _choose_pivots(members: Ints, depths: Floats, starts: Ints, draws: Floats) -> tuple[Ints, Ints, Ints]:
    """Each group's pivot, as a place in `members`, and the pairs of each other member with it."""
    n_groups = max(len(starts) - 1, 0)
    pivots = np.empty(n_groups, np.int64)
    rows, columns = np.empty(len(members) - n_groups, np.int64), np.empty(len(members) - n_groups, np.int64)
    count = 0
    for group in range(n_groups):
        start, stop = starts[group], starts[group + 1]
        pivot = start
        if len(draws):
            pivot += int(draws[group] * (stop - start))
        else:
            for place in range(start, stop):
                if depths[place] > depths[pivot]:
                    pivot = place
        pivots[group] = pivot
        for place in range(start, stop):
            if place != pivot:
                rows[count], columns[count] = members[place], members[pivot]
                count += 1
    return pivots, rows, columns


@kernel
def _split(
    members: Ints,
    depths: Floats,
    starts: Ints,
    roots: Ints,
    pivots: Ints,
    answers: Floats,
    slack: Floats,
    depth_of: Floats,
    parent: Ints,
) -> tuple[Ints, Floats, Ints, Ints, int]:
    """Set the parents along each group's path. Returns the next groups, and an answer that fits no tree or -1."""
    size = len(members)
    next_members, next_depths = np.empty(size, np.int64), np.empty(size)
    next_starts, next_roots = np.zeros(size + 1, np.int64), np.empty(size, np.int64)
    forks, hooks = np.empty(size), np.empty(size, np.int64)
    path, levels, cursor = np.empty(size + 1, np.int64), np.empty(size + 1), np.empty(size + 1, np.int64)
    n_next = 0
    for group in range(len(roots)):
        start, stop, pivot = starts[group], starts[group + 1], pivots[group]
        path[0], levels[0], length = roots[group], depth_of[roots[group]], 1
        for place in range(start, stop):
            answer = place - group - (place > pivot)
            hooks[place] = 0
            if place != pivot:  # The depth at which the member leaves the path.
                forks[place] = (depths[place] + depths[pivot] - answers[answer]) / 2
            if place == pivot or abs(depths[place] - forks[place]) <= min(slack[answer], 0.01):
                path[length], levels[length], hooks[place] = members[place], depths[place], -1
                length += 1
        _sort_path(path, levels, length)
        cursor[0] = 0
        for step in range(1, length):
            parent[path[step]], cursor[step] = path[step - 1], 0

        for place in range(start, stop):
            if hooks[place] == 0:
                low, high = 0, length - 1
                while low < high:  # The nearest level; no tolerance is needed to choose it.
                    middle = (low + high) // 2
                    if 2 * forks[place] > levels[middle] + levels[middle + 1]:
                        low = middle + 1
                    else:
                        high = middle
                answer = place - group - (place > pivot)
                if not abs(levels[low] - forks[place]) <= 1e-9 + 2 * slack[answer] or np.isinf(answers[answer]):
                    return members, depths, starts, roots, answer
                hooks[place] = low
                cursor[low] += 1
        for step in range(length):
            if cursor[step]:
                next_roots[n_next], next_starts[n_next + 1] = path[step], next_starts[n_next] + cursor[step]
                cursor[step] = next_starts[n_next]
                n_next += 1
        for place in range(start, stop):
            if hooks[place] >= 0:
                target = cursor[hooks[place]]
                next_members[target], next_depths[target] = members[place], depths[place]
                cursor[hooks[place]] += 1
    size = next_starts[n_next]
    return next_members[:size], next_depths[:size], next_starts[: n_next + 1], next_roots[:n_next], -1


@kernel
def _sort_path(path: Ints, levels: Floats, length: int) -> None:
    """Shell sort by level, after the root. Most paths are a few nodes long, and it allocates nothing."""
    gap = 1
    while 3 * gap < length:
        gap = 9 * gap // 4 + 2
    while gap:
        for index in range(1 + gap, length):
            node, level, place = path[index], levels[index], index
            while place > gap and levels[place - gap] > level:
                path[place], levels[place] = path[place - gap], levels[place - gap]
                place -= gap
            path[place], levels[place] = node, level
        gap = 0 if gap == 1 else max(4 * gap // 9, 1)
