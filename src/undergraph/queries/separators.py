"""Graphs of small treewidth: balanced separators from rank tests.

Sample a few nodes, find an even partition of them whose block of covariances has low rank, build a
minimum separator of its sides, and recurse in each component, conditionally on all separators so far.
"""

import numpy as np

from undergraph.arrays import Floats, Ints, Pairs, no_pairs
from undergraph.errors import spell
from undergraph.problem import Progress
from undergraph.queries.dense import edges_by_inversion
from undergraph.queries.errors import AssumptionError
from undergraph.queries.ledger import Ledger
from undergraph.queries.pieces import MOST_LOPSIDED, Conditional
from undergraph.queries.rank import balanced_partition, keeps_rank, rank_up_to
from undergraph.queries.rows import Rows, leaving_partial, regress, undirected

WIDEST = 8
"""The search for a partition grows about fivefold with each unit of width."""
_ATTEMPTS = 10
_RANK_TESTS = 200_000
_BATCH_ENDS = 4 ** np.arange(2, 16)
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
    left, right = sample[side == 0], sample[side == 1]
    few_left, few_right = _fewest_with_rank(whole, left, right, rank)
    current, others, chosen = whole, np.arange(len(whole.piece)), np.empty(0, np.int64)
    while remaining := _rank(current, *current.block(left, right), rank):
        if len(chosen) + remaining > rank:
            return None
        # The test against a few nodes of each side costs few columns, and no member can fail it.
        candidates = _keeping_rank(current, others, few_left, few_right, remaining)
        for batch in np.split(candidates, _BATCH_ENDS[len(candidates) > _BATCH_ENDS]):
            if len(member := _keeping_rank(current, batch, left, right, remaining)[:1]):
                break
        else:
            return None
        chosen = np.append(chosen, member)
        left, right, few_left, few_right, others = (
            nodes[nodes != member[0]] for nodes in (left, right, few_left, few_right, others)
        )
        current = Conditional(whole.ledger, whole.piece, np.concatenate([given, whole.piece[chosen]]))
    return whole.piece[chosen]


def _rank(piece: Conditional, values: Floats, terms: Floats, limit: int) -> int:
    accuracy = piece.ledger.accuracy
    return rank_up_to(
        values.copy(), terms.copy(), len(values), values.shape[1], limit, accuracy.cancelled, accuracy.floor
    )


def _keeping_rank(piece: Conditional, nodes: Ints, left: Ints, right: Ints, rank: int) -> Ints:
    accuracy = piece.ledger.accuracy
    blocks = *piece.block(left, right), *piece.block(nodes, np.concatenate([left, right]))
    return nodes[keeps_rank(*blocks, piece.variances[nodes], rank, accuracy.cancelled, accuracy.floor)]


def _fewest_with_rank(piece: Conditional, left: Ints, right: Ints, rank: int) -> tuple[Ints, Ints]:
    """Leave out the nodes of each side that the block's rank does not need, the least correlated first."""
    values, terms = piece.block(left, right)
    fewest = []
    for nodes in (left, right):
        kept = np.ones(len(nodes), bool)
        for row in np.argsort(np.abs(values).max(axis=1, initial=0.0)):
            kept[row] = False
            kept[row] = _rank(piece, values[kept], terms[kept], rank) < rank
        fewest.append(nodes[kept])
        values, terms = values[kept].T, terms[kept].T
    return fewest[0], fewest[1]


class _Search:
    def __init__(self, ledger: Ledger, rng: np.random.Generator, progress: Progress, width: int, widest: int) -> None:
        self.ledger, self.rng, self.progress = ledger, rng, progress
        self.width, self.widest = width, widest
        self.found: list[Pairs] = []
        self.n_done = 0
        self.reach = ledger.n_nodes
        """Samples come from balls of this many nodes. It shrinks when a low rank turns out to be no separation."""

    @property
    def sample_size(self) -> int:
        return 4 * self.width + 8

    def solve(self, piece: Ints, given: Ints, just_opened: bool = False) -> Pairs:
        """Find the edges of a piece whose other neighbours are all given. Returns those that reach the given."""
        split = self._split(piece, given, just_opened)
        reaching, boundary = no_pairs(), given
        if split is not None:
            piece, parts = split
            above = np.concatenate([given, piece])
            reaching = np.concatenate([self.solve(part, above, len(parts) == 1) for part in parts])
            # The separator's neighbours inside the parts are now known.
            boundary = np.concatenate([given, np.unique(reaching[np.isin(reaching[:, 1], piece), 0])])
        if len(piece):
            self.found.append(edges_by_inversion(self.ledger, piece, boundary))
            reaching = np.concatenate([reaching, self.found[-1]])
        self.n_done += len(piece)
        self.progress("Splitting at separators", self.n_done, self.ledger.n_nodes)
        return reaching[np.isin(reaching[:, 1], given)]

    def _split(self, piece: Ints, given: Ints, just_opened: bool) -> tuple[Ints, list[Ints]] | None:
        """A balanced separator and the parts that it leaves, or None for a piece small enough to invert."""
        while len(piece) > 2 * self.sample_size:
            whole = Conditional(self.ledger, piece, given)
            small = len(piece) <= 4 * self.sample_size
            for attempt in range(1 if small else _ATTEMPTS):
                reach = self.reach if attempt < _ATTEMPTS - 2 else len(piece)
                if (split := self._try_sample(whole, given, reach, just_opened)) is not None:
                    return split
            if small:
                break
            if self.width == self.widest:
                raise AssumptionError(
                    f"The treewidth seems to be above {spell(width=self.width)}: no balanced separator of up to "
                    f"{self.width + 1} nodes was found in a piece of {len(piece):,}."
                )
            self.width += 1
        return None

    def _try_sample(
        self, whole: Conditional, given: Ints, reach: int, just_opened: bool
    ) -> tuple[Ints, list[Ints]] | None:
        piece = whole.piece
        partition = self._partition(whole, whole.sample(self.sample_size, reach, self.rng))
        if partition is None:
            return None
        separator, parts = minimum_separator(whole, given, *partition), []
        if separator is not None:
            rest = Conditional(self.ledger, np.setdiff1d(piece, separator), np.concatenate([given, separator]))
            parts = rest.components(self.rng)
            if len(separator) and len(parts) == 1 and not just_opened:
                return separator, parts  # A ring that closes out of sight: this cut opens it, and the next parts it.
        if separator is None or len(parts) == 1:
            self.reach = min(self.reach, max(min(reach, len(piece)) // 3, 4 * self.sample_size))
        elif max(map(len, parts)) <= MOST_LOPSIDED * len(piece):
            return separator, parts
        return None

    def _partition(self, whole: Conditional, sample: Ints) -> tuple[Ints, Ints, int] | None:
        """The sample, its sides in an even partition of the lowest rank that was found, and that rank."""
        accuracy = self.ledger.accuracy
        values, terms = whole.block(sample, sample)
        budget = min(_RANK_TESTS, len(whole.piece) ** 2)  # A longer search would cost more than the piece is worth.
        for rank in range(self.width + 2):
            least = max(len(sample) // 3, rank + 1)  # A side of `rank` nodes or fewer would pass trivially.
            for _ in range(_SHUFFLES if 4**rank < budget else 0):
                order = self.rng.permutation(len(sample))
                block = values.take(order, 0).take(order, 1), terms.take(order, 0).take(order, 1)
                side = balanced_partition(*block, rank, least, _LEAD, budget, accuracy.cancelled, accuracy.floor)
                if side[0] == 0:
                    return sample[order], side, rank
        return None
