"""Graphs of small treewidth, by the slides' method: balanced separators from rank tests.

Sample a few nodes, find an even partition of them whose block of covariances has low rank, build a
minimum separator of its sides, and recurse in each component, conditionally on all separators so far.
"""

import numpy as np

from undergraph.arrays import Ints, Pairs, no_pairs
from undergraph.problem import Progress
from undergraph.queries.dense import edges_by_inversion
from undergraph.queries.errors import AssumptionError
from undergraph.queries.ledger import Ledger
from undergraph.queries.pieces import MOST_LOPSIDED, Conditional
from undergraph.queries.rank import balanced_partition, rank_up_to, separator_member
from undergraph.queries.rows import Rows, leaving_partial, regress, undirected

WIDEST = 8
"""The search for a partition grows about fivefold with each unit of width."""
_ATTEMPTS = 8
_RANK_TESTS = 200_000
_LEAD = 3
_SHUFFLES = 3
"""The search for a partition is quick only for sides that take turns early on, so it is run in several orders."""


def split_at_separators(
    ledger: Ledger, rng: np.random.Generator, progress: Progress, width: int | None = None, *, first_width: int = 1
) -> tuple[Rows, int]:
    """The rows, and the bound on the treewidth that sufficed. Without `width` it rises whenever a piece resists."""
    search = _Search(ledger, rng, progress, width or first_width, width or WIDEST)
    with leaving_partial(lambda: regress(ledger, undirected(ledger.n_nodes, search.found), ask=False)):
        nobody = np.empty(0, np.int64)
        for component in Conditional(ledger, np.arange(ledger.n_nodes), nobody).components(rng):
            search.solve(component, nobody)
        return regress(ledger, undirected(ledger.n_nodes, search.found)), search.width


def minimum_separator(whole: Conditional, given: Ints, sample: Ints, side: Ints, rank: int) -> Ints | None:
    """Nodes that part the sample's two sides. Each lowers the rank of their block by one, once it is given."""
    ledger, piece = whole.ledger, whole.piece
    limits = ledger.accuracy.cancelled, ledger.accuracy.floor
    left, right = np.flatnonzero(side == 0), np.flatnonzero(side == 1)
    chosen: list[int] = []
    current = whole
    while True:
        values, terms = current.block(slice(None), sample)
        values[chosen] = 0.0
        values[:, np.isin(sample, chosen)] = 0.0
        across = np.ix_(sample[left], right)
        block, block_terms = np.ascontiguousarray(values[across]), np.ascontiguousarray(terms[across])
        remaining = rank_up_to(block, block_terms, len(left), len(right), rank, *limits)
        if remaining == 0:
            return piece[chosen]
        if len(chosen) + remaining > rank:
            return None
        variances = current.variances
        variances[chosen] = 1.0
        member = separator_member(values, terms, variances, sample, left, right, remaining, *limits)
        if member < 0 or member in chosen:
            return None
        chosen.append(member)
        current = Conditional(ledger, piece, np.concatenate([given, piece[chosen]]))


class _Search:
    def __init__(self, ledger: Ledger, rng: np.random.Generator, progress: Progress, width: int, widest: int) -> None:
        self.ledger, self.rng, self.progress = ledger, rng, progress
        self.width, self.widest = width, widest
        self.found: list[Pairs] = []
        self.n_done = 0

    @property
    def sample_size(self) -> int:
        return 4 * self.width + 8

    def solve(self, piece: Ints, given: Ints) -> Pairs:
        """Find the edges of a piece whose other neighbours are all given. Returns those that reach the given."""
        split = self._split(piece, given)
        reaching, boundary = no_pairs(), given
        if split is not None:
            piece, parts = split
            reaching = np.concatenate([self.solve(part, np.concatenate([given, piece])) for part in parts])
            # The separator's neighbours inside the parts are now known.
            boundary = np.concatenate([given, np.unique(reaching[np.isin(reaching[:, 1], piece), 0])])
        if len(piece):
            self.found.append(edges_by_inversion(self.ledger, piece, boundary))
            reaching = np.concatenate([reaching, self.found[-1]])
        self.n_done += len(piece)
        self.progress("Splitting at separators", self.n_done, self.ledger.n_nodes)
        return reaching[np.isin(reaching[:, 1], given)]

    def _split(self, piece: Ints, given: Ints) -> tuple[Ints, list[Ints]] | None:
        """A balanced separator and the parts that it leaves, or None for a piece small enough to invert."""
        while len(piece) > 2 * self.sample_size:
            whole = Conditional(self.ledger, piece, given)
            small = len(piece) <= 4 * self.sample_size
            for attempt in range(1 if small else _ATTEMPTS):
                separator = self._separator(whole, given, attempt)
                if separator is not None:
                    rest = Conditional(self.ledger, np.setdiff1d(piece, separator), np.concatenate([given, separator]))
                    parts = rest.components(self.rng)
                    if max(map(len, parts)) <= MOST_LOPSIDED * len(piece):
                        return separator, parts
            if small:
                break
            if self.width == self.widest:
                raise AssumptionError(
                    f"The treewidth seems to be above width={self.width}: no balanced separator of up to "
                    f"{self.width + 1} nodes was found in a piece of {len(piece):,}."
                )
            self.width += 1
        return None

    def _separator(self, whole: Conditional, given: Ints, attempt: int) -> Ints | None:
        accuracy = self.ledger.accuracy
        sample = whole.sample(self.sample_size, attempt, self.rng)
        values, terms = whole.block(sample, sample)
        budget = min(_RANK_TESTS, len(whole.piece) ** 2)  # A longer search would cost more than the piece is worth.
        for rank in range(self.width + 2):
            least = max(len(sample) // 3, rank + 1)  # A side of `rank` nodes or fewer would pass trivially.
            for _ in range(_SHUFFLES if 4**rank < budget else 0):
                order = self.rng.permutation(len(sample))
                block = values.take(order, 0).take(order, 1), terms.take(order, 0).take(order, 1)
                side = balanced_partition(*block, rank, least, _LEAD, budget, accuracy.cancelled, accuracy.floor)
                if side[0] == 0:
                    return minimum_separator(whole, given, sample[order], side, rank)
        return None
