"""First guesses at each node's neighbours: the few nodes that it is most correlated with."""

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints
from undergraph.compiled import kernel
from undergraph.queries.ledger import Ledger
from undergraph.queries.rows import Rows, forest_rows, pattern

_N_CONTACTS = 6
_N_FOLLOWED = 3
_N_LOOKALIKES = 5
_MOST_COORDINATES = 32
_SMALL_GROUP = 16


def find_contacts(ledger: Ledger, rng: np.random.Generator) -> sp.csr_array:
    """Each row holds a node's contacts. The ledger must have a probe in sight of every node."""
    book = _ContactBook(ledger)
    nodes = np.arange(ledger.n_nodes)
    coordinates = ledger.as_distances(ledger.columns)
    book.ask(np.repeat(nodes, _N_LOOKALIKES + 1), _lookalikes(coordinates, rng).ravel())
    _split_cells(book, rng)
    book.follow_contacts()
    owners, slots = np.nonzero(book.contacts >= 0)
    return pattern(ledger.n_nodes, owners, book.contacts[owners, slots])


def likeliest_edges(ledger: Ledger) -> Rows:
    """The pairs of nodes that are each other's nearest, among the answers so far. Costs no query."""
    book = _ContactBook(ledger)
    nodes, nearest = np.arange(ledger.n_nodes), book.contacts[:, 0]
    nodes = nodes[(nodes < nearest) & (nearest[nearest] == nodes) & (book.distances[:, 0] > 0)]
    pairs = np.column_stack([nodes, nearest[nodes]])
    return forest_rows(ledger.n_nodes, pairs, book.distances[nodes, 0], ledger.peek(*pairs.T))


class _ContactBook:
    """The nearest nodes known for each node, nearest first."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.contacts = np.full((ledger.n_nodes, _N_CONTACTS), -1)
        self.distances = np.full((ledger.n_nodes, _N_CONTACTS), np.inf)
        self.changed = np.zeros(ledger.n_nodes, bool)
        nodes, (pairs, values) = np.arange(ledger.n_nodes), ledger.scattered()
        self.note(pairs[:, 0].copy(), pairs[:, 1].copy(), ledger.as_distances(values))
        for probe, column in zip(ledger.probes, ledger.columns, strict=True):
            self.note(nodes, np.full_like(nodes, probe), ledger.as_distances(column))

    def note(self, first: Ints, second: Ints, distances: Floats) -> None:
        _note(self.contacts, self.distances, self.changed, first, second, distances)
        _note(self.contacts, self.distances, self.changed, second, first, distances)

    def ask(self, first: Ints, second: Ints) -> Floats:
        distances = self.ledger.distances(first, second)
        self.note(first, second, distances)
        return distances

    def follow_contacts(self) -> None:
        """Ask each node about the contacts of its best contacts, until no list changes."""
        while self.changed.any():
            best = self.contacts[:, :_N_FOLLOWED]
            nodes, slots = np.nonzero((best >= 0) & (self.changed[:, None] | self.changed[best]))
            others = self.contacts[best[nodes, slots]].ravel()
            self.changed[:] = False
            self.ask(np.repeat(nodes, _N_CONTACTS)[others >= 0], others[others >= 0])


def _lookalikes(coordinates: Floats, rng: np.random.Generator) -> Ints:
    """For each node, itself and those that lie at about the same distances from all probes."""
    from scipy.spatial import KDTree

    visible = np.isfinite(coordinates)
    points = np.where(visible, coordinates, coordinates.max(where=visible, initial=0.0)).T
    if points.shape[1] > _MOST_COORDINATES:
        points = points @ rng.standard_normal((points.shape[1], _MOST_COORDINATES))
    tree = KDTree(points)
    nearest = np.empty((len(points), _N_LOOKALIKES + 1), np.int64)
    nearest[tree.indices] = tree.query(points[tree.indices], _N_LOOKALIKES + 1, eps=1)[1]
    return np.minimum(nearest, len(points) - 1)


def _split_cells(book: _ContactBook, rng: np.random.Generator) -> None:
    """Link all nodes up by splitting each probe's cell until every node has been a centre.

    Each round a group promotes the member nearest to its centre, often a true neighbour, and members that
    are nearer to the new centre move there. In a long thin group that would shed one node a round, so such
    a group promotes a random member.
    """
    centre, distance = book.ledger.home.copy(), book.ledger.depth.copy()
    members = np.flatnonzero(centre != np.arange(len(centre)))
    members = members[np.argsort(centre[members], kind="stable")]
    thin = np.zeros(len(centre), bool)
    while len(members):
        starts = np.flatnonzero(np.diff(centre[members], prepend=-1))
        sizes, centres = np.diff(starts, append=len(members)), centre[members[starts]]
        lowest = np.flatnonzero(distance[members] == np.repeat(np.minimum.reduceat(distance[members], starts), sizes))
        nearest = lowest[np.searchsorted(lowest, starts)]
        promoted = members[np.where(thin[centres], starts + rng.integers(sizes), nearest)]
        rival = np.repeat(promoted, sizes)
        to_rival = book.ask(members, rival)
        moves = to_rival < distance[members]
        share, large = np.add.reduceat(moves, starts, dtype=int) / sizes, sizes > _SMALL_GROUP
        thin[promoted] = large & (share > np.where(thin[centres], 0.1, 0.8))
        thin[centres] &= large & (share > 0.1)
        centre[members[moves]], distance[members[moves]] = rival[moves], to_rival[moves]
        members = np.concatenate([members[~moves & (members != rival)], members[moves & (members != rival)]])


@kernel
def _note(contacts: Ints, distances: Floats, changed: Ints, nodes: Ints, others: Ints, offers: Floats) -> None:
    last = contacts.shape[1] - 1
    for index in range(len(nodes)):
        node, other, offer = nodes[index], others[index], offers[index]
        is_new = node != other and offer < distances[node, last]
        for slot in range(last + 1):
            is_new = is_new and contacts[node, slot] != other
        if is_new:
            slot = last
            while slot > 0 and distances[node, slot - 1] > offer:
                contacts[node, slot], distances[node, slot] = contacts[node, slot - 1], distances[node, slot - 1]
                slot -= 1
            contacts[node, slot], distances[node, slot] = other, offer
            changed[node] = True
