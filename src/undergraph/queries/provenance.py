"""Whether a cache file's answers came from this oracle, found out without paying for them again."""

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Ints, pairs_from_keys, undirected_keys
from undergraph.queries.certificate import Violations, try_on
from undergraph.queries.journal import Journal
from undergraph.queries.ledger import Ledger
from undergraph.queries.meter import Meter
from undergraph.queries.oracle import StoredOracle
from undergraph.queries.rows import Rows

_N_STARTS = 4


def predicts_new_answers(ledger: Ledger, journal: Journal, rows: Rows, rng: np.random.Generator) -> bool:
    """Whether the graph explains a few pairs that were never asked. False also where there is no such pair."""
    from scipy.sparse.csgraph import breadth_first_order

    graph, tested = rows.support(), {}
    ordinary = np.setdiff1d(np.arange(ledger.n_nodes), ledger.probes)
    for start in rng.choice(ordinary, min(_N_STARTS, len(ordinary)), replace=False):
        nodes = breadth_first_order(graph, start, return_predecessors=False).astype(np.int64)
        here, there = ledger.active[start], ledger.active[nodes]
        on_file, _ = journal.look_up(undirected_keys(here, there))
        new = nodes[~on_file & np.isnan(ledger.peek(nodes, np.full_like(nodes, start)))]
        tested.update(dict.fromkeys(new[:1].tolist(), start))
    nodes, found = np.array(list(tested), np.int64), Violations.none(ledger.n_nodes)
    if ledger.meter.queries_left < (np.diff(rows.starts)[nodes] + 1).sum():
        return True
    places = np.arange(len(nodes)), np.array(list(tested.values()), np.int64)
    tests = sp.csr_array((np.ones(len(nodes), bool), places), shape=(len(nodes), ledger.n_nodes))
    try_on(ledger, rows, nodes, tests, found)
    return len(nodes) > 0 and not found.failed.any()


def compare_with_file(meter: Meter, journal: Journal) -> None:
    """Ask again for a few entries. If they differ, restore the file to how it was found, and refuse it."""
    oracle, free = meter.oracle, isinstance(meter.oracle, StoredOracle)
    places = _telling(journal, 256 if free else 3)
    if not len(places) or (not free and meter.queries_left < len(places)):
        return
    rows, columns = pairs_from_keys(journal.keys[places]).T
    old, new = journal.answers[places], meter.call(rows, columns)
    meter.n_queries += 0 if free else len(places)
    relative = 1e-6 + 2 * (oracle.relative_error or 0.0)
    if oracle.logarithmic:
        differs = (old[:, 0] != new[:, 0]) | ~np.isclose(old[:, 1], new[:, 1], rtol=1e-9, atol=relative)
    else:
        scale = np.abs(journal.answers).max() * (1e-12 + 2 * (oracle.scaled_error or 0.0))
        differs = ~np.isclose(old, new, rtol=relative, atol=scale + 2 * (oracle.absolute_error or 0.0))[:, 0]
    for place in np.flatnonzero(differs):
        journal.roll_back()
        raise journal.refusal(
            f"belongs to another oracle: for the pair ({oracle.label(rows[place])}, {oracle.label(columns[place])}) "
            f"it holds {old[place, -1]:.9g}, and this oracle answers {new[place, -1]:.9g}"
        )


def _telling(journal: Journal, count: int) -> Ints:
    """One variance, and the largest covariance in each of `count` stretches of the file."""
    on_diagonal = journal.keys >> 32 == journal.keys & 0xFFFFFFFF
    sizes = journal.answers[:, 1] if journal.answers.shape[1] == 2 else np.abs(journal.answers[:, 0])
    stretches = [stretch for stretch in np.array_split(np.flatnonzero(~on_diagonal), count) if len(stretch)]
    chosen = [*np.flatnonzero(on_diagonal)[:1], *(stretch[sizes[stretch].argmax()] for stretch in stretches)]
    return np.array(chosen, np.int64)
