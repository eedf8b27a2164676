"""Forests whose far correlations vanish: cut them into cells in which nothing does, and join the cells' trees."""

import math

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, Pairs, no_pairs
from undergraph.compiled import kernel
from undergraph.queries.ledger import Ledger


def make_cells(ledger: Ledger, rng: np.random.Generator) -> None:
    """Add probes until any two nodes with the same nearest probe have a distance good to three decimals.

    In a forest, the nodes nearest to a probe form a subtree.
    """
    if not len(ledger.probes):
        ledger.add_probes(rng.integers(ledger.n_nodes, size=1))
    ledger.cover((ledger.accuracy.horizon - math.log(500)) / 2)


def distance_slack(ledger: Ledger, distances: Floats) -> Floats:
    """How far from zero a sum of three distances, none above these, may be and still be zero."""
    accuracy = ledger.accuracy
    slack = (1e-12 + 4 * accuracy.relative) + 1e-14 * distances
    if accuracy.absolute * math.exp(min(distances.max(initial=0.0), 700)) > 1e-14:
        slack += 4 * accuracy.absolute * np.exp(np.minimum(distances, 700))
    return slack


def join_cells(ledger: Ledger) -> Pairs:
    """The edges between cells. An edge from cell a to cell b ends at the node of a that is nearest to b's probe."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    n_cells = len(ledger.probes)
    if n_cells == 1:
        return no_pairs()
    cell = ledger.store.column_of[ledger.home]
    gates = np.full((n_cells, n_cells), -1, np.int32)
    for index, column in enumerate(ledger.columns):
        _find_gates(cell, ledger.as_distances(column), gates[index])
    first, second = np.nonzero(np.triu((gates >= 0) & (gates.T >= 0), 1))
    lengths = ledger.distances(gates[first, second], gates[second, first])
    seen = np.isfinite(lengths)
    links = sp.coo_array((lengths[seen], (first[seen], second[seen])), shape=gates.shape)
    first, second = minimum_spanning_tree(links).nonzero()
    return np.column_stack([gates[first, second], gates[second, first]]).astype(np.int64)


@kernel
def _find_gates(cell: Ints, distances: Floats, gates: Ints) -> None:
    for node in range(len(cell)):
        gate = gates[cell[node]]
        if distances[node] < (math.inf if gate < 0 else distances[gate]):
            gates[cell[node]] = node
