"""The check that every method's answer must pass.

If the regressors of node i include all its neighbours, its residual is uncorrelated with every other
node. Whole columns test that far and wide, and the nodes within two steps test it close by.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, Mask
from undergraph.compiled import lean_kernel
from undergraph.queries.accuracy import EPSILON, Accuracy
from undergraph.queries.ledger import Ledger
from undergraph.queries.rows import Rows
from undergraph.queries.store import Store, is_full, request

TOLERANCE = 1e-11
"""A residual is zero below this share of the correlations that cancelled in it."""
N_PROBES = 8
_LOG_ROUNDING = 8 * EPSILON
_FAINT = 1e-4
_SPARE_PAIRS = 30_000
_ROWS_AT_ONCE = 1 << 17


class Limits(NamedTuple):
    """What a residual may hold besides rounding."""

    error: float
    absolute_error: float
    floor: float


class Violations(NamedTuple):
    """For each row, the node with its largest residual that is not zero (or -1), and that residual's logarithm."""

    witness: Ints
    size: Floats

    @staticmethod
    def none(n_nodes: int) -> "Violations":
        return Violations(np.full(n_nodes, -1), np.full(n_nodes, -np.inf))

    @property
    def failed(self) -> Mask:
        return self.witness >= 0

    def clear(self, nodes: Ints) -> None:
        self.witness[nodes], self.size[nodes] = -1, -np.inf


def limits_of(ledger: Ledger) -> Limits:
    """The floor is too low to hide an edge from the probe nearest to either of its ends."""
    return Limits(ledger.accuracy.total, ledger.accuracy.absolute, 1e-13 * math.exp(-ledger.depth.max()))


def place_probes(ledger: Ledger, count: int, rng: np.random.Generator) -> None:
    """At least `count` probes, and one in sight of every node."""
    others = np.setdiff1d(rng.choice(ledger.n_nodes, min(count, ledger.n_nodes), replace=False), ledger.probes)
    ledger.add_probes(rng.permutation(others)[: max(count - len(ledger.probes), 0)])
    ledger.cover(ledger.accuracy.sight)


def try_on_probes(ledger: Ledger, rows: Rows, nodes: Ints, found: Violations) -> None:
    """Costs no query."""
    scratch = np.empty(ledger.n_nodes)
    _try_on_probes(ledger.columns, ledger.probes, ledger.logarithmic, nodes, rows, limits_of(ledger), found, scratch)


def try_on(ledger: Ledger, rows: Rows, nodes: Ints, tests: sp.csr_array, found: Violations) -> None:
    """Test each of `nodes` on the nodes in its row of `tests`."""
    starts, members = tests.indptr.astype(np.int64), tests.indices.astype(np.int64)
    scratch = np.empty(ledger.n_nodes)
    ledger.replay(_try_on, np.arange(len(nodes)), nodes, starts, members, rows, limits_of(ledger), found, scratch)


def within_two_steps(graph: sp.csr_array, nodes: Ints) -> sp.csr_array:
    near = graph[nodes]
    return near + near @ graph


def blurred_nodes(rows: Rows) -> Ints:
    """The nodes with a faint edge. A probe beyond that edge is far closer to the neighbour than to the node,
    and the tolerance that goes with the neighbour's correlation can hide another faint edge."""
    return np.unique(rows.owners[rows.strengths < _FAINT])


def against_blurred(blurred: Ints, nodes: Ints, n_nodes: int) -> sp.csr_array:
    """Direct tests of `nodes` on the blurred ones: for all of them if that is cheap, else only for the blurred."""
    allowance = _SPARE_PAIRS + 2 * n_nodes
    if len(blurred) * n_nodes <= allowance:
        tested = np.arange(len(nodes))
    else:
        tested = np.flatnonzero(np.isin(nodes, blurred) & (len(blurred) ** 2 <= allowance))
    positions = np.repeat(tested, len(blurred)), np.tile(blurred, len(tested))
    return sp.csr_array((np.ones(len(positions[0]), bool), positions), shape=(len(nodes), n_nodes))


def check(ledger: Ledger, rows: Rows, *, nearby: bool = True) -> Violations:
    """Test every row on the probes, against its mirror image and, if all is well so far, on the nodes nearby."""
    nodes, found = np.arange(ledger.n_nodes), Violations.none(ledger.n_nodes)
    try_on_probes(ledger, rows, nodes, found)
    owners = rows.owners
    uneven = _uneven(rows, owners, ledger.accuracy.total) & ~found.failed[owners]
    found.witness[owners[uneven]] = rows.neighbours[uneven]
    if nearby and not found.failed.any() and len(ledger.probes) < ledger.n_nodes:
        graph, blurred = rows.support(), blurred_nodes(rows)
        for batch in np.array_split(nodes, 1 + len(nodes) // _ROWS_AT_ONCE):
            tests = within_two_steps(graph, batch) + against_blurred(blurred, batch, ledger.n_nodes)
            try_on(ledger, rows, batch, tests, found)
    return found


def passes_as_exact(ledger: Ledger, rows: Rows) -> bool:
    """Whether rows that passed with a noisy oracle's tolerance pass without it too.

    Rounding can keep a matrix's structure, as it does a radial grid's impedances, whose equal entries stay equal.
    """
    stated, ledger.accuracy = ledger.accuracy, Accuracy(0.0, 0.0)
    try:
        return not check(ledger, rows).failed.any()
    finally:
        ledger.accuracy = stated


def smallest_visible_edges(ledger: Ledger, rows: Rows) -> Floats:
    """For each node, an estimate of the weakest partial correlation whose absence the certificate would notice."""
    accuracy, depth = ledger.accuracy, float(ledger.depth.max())
    relative = TOLERANCE + rows.gain * accuracy.total + (_LOG_ROUNDING * depth if ledger.logarithmic else 0.0)
    absolute = rows.gain * accuracy.absolute * math.exp(min(depth, accuracy.sight, 700))
    return np.minimum((relative + absolute) / rows.variance, 1)


def _uneven(rows: Rows, owners: Ints, error: float) -> Mask:
    """Entries that the other end does not name, or gives another value."""
    mirrors = rows.mirrors()
    partial = rows.coefficients * np.sqrt(rows.variance[rows.neighbours] / rows.variance[owners])
    slack = (1e-9 + (100 * EPSILON + 2 * error) * rows.gain / rows.variance)[owners]
    return (mirrors < 0) | (np.abs(partial - partial[mirrors]) > slack + slack[mirrors])


@lean_kernel
def _judge(residual: float, terms: float, shift: float, gain: float, limits: Limits) -> float:
    """The logarithm of a residual that is not zero, or else -inf. Both sums are in units of exp(-shift)."""
    if not abs(residual) > (TOLERANCE + gain * limits.error + _LOG_ROUNDING * shift) * terms:
        return -math.inf
    size = math.log(abs(residual)) - shift
    floor = limits.floor + gain * limits.absolute_error
    return size if floor == 0 or size > math.log(floor) else -math.inf


@lean_kernel
def _residual(values: Floats, coefficients: Floats, logarithmic: bool, gain: float, limits: Limits) -> float:
    """From the stored values of each regressor, and last of the node itself, with one other node."""
    count, shift = len(coefficients), 0.0
    if logarithmic:
        shift = math.inf
        for index in range(count + 1):
            shift = min(shift, abs(values[index]))
        for index in range(count + 1):
            values[index] = math.copysign(math.exp(shift - abs(values[index])), values[index])
    residual, terms = values[count], abs(values[count])
    for index in range(count):
        residual -= coefficients[index] * values[index]
        terms += abs(values[index])
    return _judge(residual, terms, shift, gain, limits)


@lean_kernel
def _residual_size(store: Store, rows: Rows, node: int, other: int, limits: Limits, scratch: Floats) -> float:
    """log|cov(node's residual, other)|; -inf where that is zero, and NaN until its pairs are known."""
    start, stop = rows.starts[node], rows.starts[node + 1]
    known = True
    for entry in range(start, stop + 1):
        scratch[entry - start] = request(store, rows.neighbours[entry] if entry < stop else node, other)
        known = known and not math.isnan(scratch[entry - start])
    if not known:
        return math.nan
    return _residual(scratch, rows.coefficients[start:stop], store.logarithmic, rows.gain[node], limits)


@lean_kernel
def raise_witness(
    store: Store, rows: Rows, node: int, others: Ints, limits: Limits, found: Violations, scratch: Floats
) -> bool:
    """Make the one of `others` with the largest residual the row's witness, if it beats that. False if pairs lack."""
    known, best, height = True, found.witness[node], found.size[node]
    for other in others:
        if is_full(store):
            return False
        if other != node:
            size = _residual_size(store, rows, node, other, limits, scratch)
            known = known and not math.isnan(size)
            if size > height:
                best, height = other, size
    if known:
        found.witness[node], found.size[node] = best, height
    return known


@lean_kernel
def _try_on_probes(
    columns: Floats,
    probes: Ints,
    logarithmic: bool,
    nodes: Ints,
    rows: Rows,
    limits: Limits,
    found: Violations,
    scratch: Floats,
) -> None:
    for index in range(len(probes)):
        for node in nodes:
            start, stop = rows.starts[node], rows.starts[node + 1]
            for entry in range(start, stop):
                scratch[entry - start] = columns[index, rows.neighbours[entry]]
            scratch[stop - start] = columns[index, node]
            size = _residual(scratch, rows.coefficients[start:stop], logarithmic, rows.gain[node], limits)
            if size > found.size[node] and node != probes[index]:
                found.witness[node], found.size[node] = probes[index], size


@lean_kernel
def _try_on(
    store: Store,
    todo: Ints,
    nodes: Ints,
    starts: Ints,
    members: Ints,
    rows: Rows,
    limits: Limits,
    found: Violations,
    scratch: Floats,
) -> int:
    left = 0
    for item in todo:
        node, others = nodes[item], members[starts[item] : starts[item + 1]]
        if not raise_witness(store, rows, node, others, limits, found, scratch):
            todo[left] = item
            left += 1
    return left
