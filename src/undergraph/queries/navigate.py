"""Any sparse graph: regress each node on candidates, and follow its residual to the neighbours that it lacks.

Where the precision is diagonally dominant, the residual of node i has no peak but at i's missing
neighbours, so a walk uphill along the graph found so far ends at one. There is no bound on the cost.
"""

import math

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, Mask
from undergraph.compiled import lean_kernel
from undergraph.problem import Progress
from undergraph.queries.certificate import (
    Limits,
    Violations,
    against_blurred,
    blurred_nodes,
    limits_of,
    raise_witness,
    try_on,
    try_on_probes,
    within_two_steps,
)
from undergraph.queries.ledger import Ledger
from undergraph.queries.rows import Rows, leaving_partial, pattern, regress
from undergraph.queries.store import Store

_TRUSTED = 0.05
"""A row in doubt lends others only partial correlations of this size, and its strongest."""
_DOUBTFUL = 0.02
"""A failing row lets go of partial correlations below this, which halves with each failure."""
_LONGEST_CLIMB = 30
_PATIENCE = 12
"""After this many failures a node may become a probe, which shows all its neighbours in time."""
_MOST_SWEEPS = 300
_HOPELESS_AFTER = 20


def n_probes(n_nodes: int) -> int:
    return max(8, round(1.1 * math.log2(n_nodes)))


def navigate(ledger: Ledger, contacts: sp.csr_array, query_limit: float, progress: Progress) -> Rows:
    """Sweep until every row passes its tests, or that seems out of reach or dearer than `query_limit`."""
    search = _Search(ledger, contacts)
    with leaving_partial(search.settled_rows):
        for sweep in range(_MOST_SWEEPS):
            n_unsettled = int(search.fit_and_test().sum())
            progress("Navigating", ledger.n_nodes - n_unsettled, ledger.n_nodes)
            hopeless = sweep >= _HOPELESS_AFTER and n_unsettled > 0.5 * ledger.n_nodes
            if not n_unsettled or hopeless or ledger.n_known > query_limit:
                break
            search.widen_pools()
    return search.rows


class _Search:
    def __init__(self, ledger: Ledger, contacts: sp.csr_array) -> None:
        n_nodes = ledger.n_nodes
        self.ledger = ledger
        self.contacts = self.pools = contacts
        self.summits = self.graph = sp.csr_array((n_nodes, n_nodes), dtype=bool)
        self.rows = regress(ledger, self.graph)
        self.on_probes, self.found = Violations.none(n_nodes), Violations.none(n_nodes)
        self.unsettled = np.ones(n_nodes, bool)
        self.failures = np.zeros(n_nodes, int)
        self.n_probes_tried = 0

    def fit_and_test(self) -> Mask:
        """Returns the rows that fail a test, or name a neighbour that does not name them."""
        ledger, earlier = self.ledger, self.rows
        rows = regress(ledger, self.pools, earlier)
        changed = _differing(rows.support(), earlier.support())
        first_sweep = self.n_probes_tried == 0

        retried = np.flatnonzero(changed | (len(ledger.probes) > self.n_probes_tried))
        self.on_probes.clear(retried)
        try_on_probes(ledger, rows, retried, self.on_probes)
        self.n_probes_tried = len(ledger.probes)

        graph = self._trusted_graph(rows, self.on_probes.failed | self.found.failed | first_sweep)
        moved = _differing(graph, self.graph)
        nodes = np.flatnonzero(changed | moved | graph @ moved | self.found.failed | self.on_probes.failed)
        self.found.witness[nodes], self.found.size[nodes] = self.on_probes.witness[nodes], self.on_probes.size[nodes]
        tests = within_two_steps(graph, nodes) + self.contacts[nodes] + self.summits[nodes]
        try_on(ledger, rows, nodes, tests, self.found)

        if not self.found.failed.any():
            everyone = np.arange(ledger.n_nodes)
            try_on(ledger, rows, everyone, against_blurred(blurred_nodes(rows), everyone, ledger.n_nodes), self.found)

        self.rows, self.graph, self.unsettled = rows, graph, self.found.failed
        self.unsettled[rows.owners[rows.mirrors() < 0]] = True
        # A row passes for good only once its weak edges, too, have served in the tests of its neighbours.
        self.unsettled |= _differing(graph + rows.support(), graph)
        return self.unsettled

    def widen_pools(self) -> None:
        """A row's next pool: its regressors, the nodes that name it, and the top of its climb."""
        ledger, rows, failed = self.ledger, self.rows, self.found.failed
        nodes = np.flatnonzero(failed)
        if len(nodes) ** 2 <= ledger.n_nodes:  # Both ends of a missing edge fail, so a few can try each other.
            everyone = np.repeat(np.arange(len(nodes)), len(nodes)), np.tile(nodes, len(nodes))
            tests = sp.csr_array((np.ones(len(nodes) ** 2, bool), everyone), shape=(len(nodes), ledger.n_nodes))
            try_on(ledger, rows, nodes, tests, self.found)
        steps = np.full(ledger.n_nodes, _LONGEST_CLIMB)
        starts, members = self.graph.indptr.astype(np.int64), self.graph.indices.astype(np.int64)
        ledger.replay(
            _climb, nodes, starts, members, rows, limits_of(ledger), self.found, steps, np.empty(ledger.n_nodes)
        )
        self.summits = pattern(ledger.n_nodes, nodes, self.found.witness[nodes])

        self.failures += self.unsettled
        owners = rows.owners
        kept = rows.strengths > np.where(failed, _DOUBTFUL * 0.5**self.failures, -1.0)[owners]
        self.pools = pattern(ledger.n_nodes, owners[kept], rows.neighbours[kept]) + self.graph + self.summits
        stuck = self.failures * self.unsettled
        stuck[ledger.probes] = 0
        if stuck.max() >= _PATIENCE:
            ledger.add_probes(np.array([stuck.argmax()]))

    def settled_rows(self) -> Rows:
        kept = ~self.found.failed[self.rows.owners]
        pools = pattern(self.ledger.n_nodes, self.rows.owners[kept], self.rows.neighbours[kept])
        return regress(self.ledger, pools, self.rows, ask=False)

    def _trusted_graph(self, rows: Rows, in_doubt: Mask) -> sp.csr_array:
        owners = rows.owners
        strongest = np.zeros(len(in_doubt))
        np.maximum.at(strongest, owners, rows.strengths)
        shown = rows.strengths >= np.where(in_doubt, np.minimum(strongest, _TRUSTED), 0.0)[owners]
        graph = pattern(len(in_doubt), owners[shown], rows.neighbours[shown])
        return sp.csr_array(graph + graph.T)


def _differing(first: sp.csr_array, second: sp.csr_array) -> Mask:
    return np.diff((first != second).indptr) > 0


@lean_kernel
def _climb(
    store: Store,
    todo: Ints,
    starts: Ints,
    members: Ints,
    rows: Rows,
    limits: Limits,
    found: Violations,
    steps: Ints,
    scratch: Floats,
) -> int:
    """Move each row's witness along the graph while its residual grows."""
    left = 0
    for node in todo:
        while steps[node] > 0:
            here = found.witness[node]
            if not raise_witness(store, rows, node, members[starts[here] : starts[here + 1]], limits, found, scratch):
                todo[left] = node
                left += 1
                break
            steps[node] = 0 if found.witness[node] == here else steps[node] - 1
    return left
