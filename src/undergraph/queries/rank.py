"""Rank tests that hold in float64, however small the entries: each carries the size of the terms that formed it.

For a generic matrix, the rank of the block of covariances between two sets of nodes is the size of the
smallest set that separates them (Sullivant, Talaska and Draisma).
"""

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.compiled import kernel, lean_kernel


@lean_kernel
def rank_up_to(
    values: Floats, terms: Floats, height: int, width: int, limit: int, tolerance: float, floor: float
) -> int:
    """The rank of the leading block, or `limit` + 1 if it is more. Overwrites both arrays."""
    for rank in range(limit + 1):
        best, row, column = 0.0, -1, -1
        for a in range(height):
            for b in range(width):
                size = abs(values[a, b])
                if size > best and size > tolerance * terms[a, b] + floor:
                    best, row, column = size, a, b
        if row < 0:
            return rank
        if rank == limit:
            break
        height, width = height - 1, width - 1
        for matrix in (values, terms):  # The pivot goes to the corner, which then leaves the block.
            for b in range(width + 1):
                matrix[row, b], matrix[height, b] = matrix[height, b], matrix[row, b]
            for a in range(height + 1):
                matrix[a, column], matrix[a, width] = matrix[a, width], matrix[a, column]
        for a in range(height):
            factor = values[a, width] / values[height, width]
            factor_terms = (terms[a, width] + abs(factor) * terms[height, width]) / best
            for b in range(width):
                terms[a, b] += abs(factor) * terms[height, b] + factor_terms * abs(values[height, b])
                values[a, b] -= factor * values[height, b]
    return limit + 1


@kernel
def balanced_partition(
    values: Floats, terms: Floats, rank: int, least: int, lead: int, budget: int, tolerance: float, floor: float
) -> Ints:
    """The most even sides, 0 or 1, whose block has at most this rank and which hold `least` nodes each; or all -1.

    The search is depth first, and leaves a branch as soon as the rank is exceeded: adding nodes cannot lower it.
    Nothing can be left while a side has `rank` nodes or fewer, so until then the other may hold only `lead` more.
    """
    size = len(values)
    side, best = np.full(size, -1), np.full(size, -1)
    members, counts = np.zeros((2, size), np.int64), np.zeros(2, np.int64)
    block, block_terms = np.empty((size, size)), np.empty((size, size))
    side[0], counts[0], node = 0, 1, 1
    while node > 0 and budget > 0:
        if side[node] >= 0:
            counts[side[node]] -= 1
        side[node] += 1
        if side[node] == 2:
            side[node] = -1
            node -= 1
            continue
        members[side[node], counts[side[node]]] = node
        counts[side[node]] += 1
        if max(counts[0], counts[1]) > min(size - least, rank + lead if min(counts[0], counts[1]) <= rank else size):
            continue
        if min(counts[0], counts[1]) > rank:
            budget -= 1
            for a in range(counts[0]):
                for b in range(counts[1]):
                    block[a, b] = values[members[0, a], members[1, b]]
                    block_terms[a, b] = terms[members[0, a], members[1, b]]
            if rank_up_to(block, block_terms, counts[0], counts[1], rank, tolerance, floor) > rank:
                continue
        if node < size - 1:
            node += 1
        else:
            least = min(counts[0], counts[1]) + 1
            for index in range(size):
                best[index] = side[index]
    return best


@kernel
def keeps_rank(
    across: Floats,
    across_terms: Floats,
    links: Floats,
    link_terms: Floats,
    variances: Floats,
    rank: int,
    tolerance: float,
    floor: float,
) -> Mask:
    """Which nodes can join both sides without raising the rank of their block, as those of a minimum separator can.

    Each row of `links` holds a node's covariances with the block's rows, and then with its columns.
    """
    height, width = across.shape
    block, block_terms = np.empty((height + 1, width + 1)), np.empty((height + 1, width + 1))
    keeps = np.empty(len(variances), np.bool_)
    for node in range(len(variances)):
        for a in range(height):
            block[a, width], block_terms[a, width] = links[node, a], link_terms[node, a]
            for b in range(width):
                block[a, b], block_terms[a, b] = across[a, b], across_terms[a, b]
        for b in range(width):
            block[height, b], block_terms[height, b] = links[node, height + b], link_terms[node, height + b]
        block[height, width], block_terms[height, width] = variances[node], 1.0
        keeps[node] = rank_up_to(block, block_terms, height + 1, width + 1, rank, tolerance, floor) <= rank
    return keeps
