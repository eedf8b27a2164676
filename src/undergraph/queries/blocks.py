"""Graphs of small 2-connected components: split at a central cut vertex, and recurse.

Removing what hangs from a cut vertex changes only that vertex's diagonal entry of the precision. So a
component with its cut vertex is again a problem of the same kind, and needs no conditioning.
"""

import numpy as np

from undergraph.arrays import Floats, Ints, Mask, Pairs
from undergraph.errors import spell
from undergraph.problem import Progress
from undergraph.queries.dense import edges_by_inversion
from undergraph.queries.errors import AssumptionError
from undergraph.queries.ledger import Ledger
from undergraph.queries.pieces import MOST_LOPSIDED, Conditional, most_central, sample_size
from undergraph.queries.rows import Rows, leaving_partial, regress, undirected

BLOCK_SIZE = 1000
"""By default, the largest piece without a cut vertex that is inverted."""
_SMALL = 8
_ATTEMPTS = 6
_MOST_SHAVINGS = 30
"""After this many lopsided splits in a row, what is left is taken for one block."""
_NO_NODES = np.empty(0, np.int64)


def split_at_cut_vertices(
    ledger: Ledger, rng: np.random.Generator, progress: Progress, block_size: int = BLOCK_SIZE
) -> tuple[Rows, int]:
    """The rows, and the size of the largest piece that was inverted."""
    found: list[Pairs] = []
    largest, done = 0, 0
    with leaving_partial(lambda: regress(ledger, undirected(ledger.n_nodes, found), ask=False)):
        pieces = [(part, 0) for part in Conditional(ledger, np.arange(ledger.n_nodes), _NO_NODES).components(rng)]
        while pieces:
            piece, shavings = pieces.pop()
            worth_trying = len(piece) > min(_SMALL, block_size) and shavings < _MOST_SHAVINGS
            parts = _split(ledger, piece, rng) if worth_trying else None
            if parts is not None:
                pieces += [(part, shavings + 1 if len(part) > MOST_LOPSIDED * len(piece) else 0) for part in parts]
            elif len(piece) <= block_size:
                found.append(edges_by_inversion(ledger, piece, _NO_NODES))
                largest, done = max(largest, len(piece)), done + len(piece) - 1
                progress("Splitting at cut vertices", done, ledger.n_nodes)
            else:
                raise AssumptionError(
                    f"The graph's 2-connected components are not small: no central cut vertex was found among "
                    f"{len(piece):,} nodes, {ledger.label(piece[0])} among them, and {spell(block_size=block_size)} is "
                    "the most that may be inverted."
                )
        return regress(ledger, undirected(ledger.n_nodes, found)), largest


def _split(ledger: Ledger, piece: Ints, rng: np.random.Generator) -> list[Ints] | None:
    """The components around a cut vertex, each with that vertex."""
    accuracy = ledger.accuracy

    def separates(first_leg: Floats, second_leg: Floats, direct: Floats) -> Mask:
        slack = 2 * accuracy.cancelled * np.abs(direct) + accuracy.floor
        return (np.abs(direct - first_leg * second_leg) <= slack) & (np.abs(direct) > 4 * slack)

    whole = Conditional(ledger, piece, _NO_NODES)
    for attempt in range(_ATTEMPTS):
        sample = whole.sample(sample_size(len(piece)), len(piece) >> attempt, rng)
        centre, n_separated = most_central(ledger.block(piece, piece[sample]), sample, separates)
        if n_separated:
            parts = Conditional(ledger, np.delete(piece, centre), piece[[centre]]).components(rng)
            if len(parts) > 1:
                return [np.append(part, piece[centre]) for part in parts]
    return None
