"""The correlation matrix as the methods see it: no pair is asked twice."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from undergraph.arrays import Floats, Ints, Pairs, pairs_from_keys, undirected_keys
from undergraph.covariance import CovarianceSource
from undergraph.errors import InputError, spell
from undergraph.queries.accuracy import EPSILON, UNDERFLOW, Accuracy
from undergraph.queries.errors import OracleError, Redundant
from undergraph.queries.meter import Meter
from undergraph.queries.store import Store, insert, peek_all
from undergraph.wording import gigabytes

_BATCH = 1 << 20
_LOG_VARIANCE_LIMIT = math.log(1e250)
_COPY_DISTANCE = 1e-14


class Ledger(CovarianceSource):
    """Asks for the diagonal at once, and for other pairs when they are first read.

    Nodes are numbered within `active`, the oracle's nodes that have not been set aside. A *probe* is a node
    whose whole column is known. `home` is each node's nearest probe, and `depth` its distance from there.
    """

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.logarithmic = meter.oracle.logarithmic
        self.deviations = self._ask_deviations()
        self.accuracy = self._stated_accuracy()
        self._start(np.flatnonzero(self.deviations > 0))

    def _start(self, active: Ints) -> None:
        self.active = active
        self.n_nodes = len(active)
        self.n_known = 0
        self.probes = np.empty(0, np.int64)
        self.home = np.full(self.n_nodes, -1)
        self.depth = np.full(self.n_nodes, np.inf)
        self._units = np.log(self.deviations[active]) if self.logarithmic else self.deviations[active]
        self._n_in_table = 0
        self._backlog: list[tuple[Ints, Floats]] = []
        keys = np.zeros(1024, np.int64)
        columns, wanted = np.empty((0, self.n_nodes)), np.zeros(_BATCH, np.int64)
        self._store = Store(keys, keys.view(float), np.full(self.n_nodes, -1), columns, wanted, self.logarithmic)

    @property
    def n_pairs(self) -> int:
        return self.n_nodes * (self.n_nodes - 1) // 2

    @property
    def store(self) -> Store:
        if self._backlog:
            backlog, self._backlog = self._backlog, []
            self._reserve(sum(len(keys) for keys, _ in backlog))
            for keys, values in backlog:
                insert(self._store.keys, self._store.values, keys, values)
        return self._store

    @property
    def columns(self) -> Floats:
        """The stored values of each probe."""
        return self._store.columns[: len(self.probes)]

    def label(self, node: int) -> str:
        return self.meter.oracle.label(self.active[node])

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        return self.as_correlations(self.values(rows, columns))

    def distances(self, rows: Ints, columns: Ints) -> Floats:
        return self.as_distances(self.values(rows, columns))

    def as_correlations(self, values: Floats) -> Floats:
        return np.copysign(np.exp(-np.abs(values)), values) if self.logarithmic else values

    def as_distances(self, values: Floats) -> Floats:
        """-log|correlation|, which adds up along a tree; infinite where an answer cannot be told from zero."""
        with np.errstate(divide="ignore"):
            distances = np.abs(values) if self.logarithmic else -np.log(np.abs(values))
        distances[distances > self.accuracy.horizon] = np.inf
        return distances

    def peek(self, rows: Ints, columns: Ints) -> Floats:
        """Stored values, with NaN for pairs that have not been asked."""
        values = np.empty(len(rows))
        peek_all(self.store, np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(columns, np.int64), values)
        return values

    def values(self, rows: Ints, columns: Ints) -> Floats:
        """Stored values, asking for those that are not known."""
        values = self.peek(rows, columns)
        unknown = np.flatnonzero(np.isnan(values))
        if len(unknown):
            rows, columns = rows[unknown], columns[unknown]
            self._fetch(undirected_keys(rows, columns))
            values[unknown] = self.peek(rows, columns)
        return values

    def values_once(self, rows: Ints, columns: Ints) -> Floats:
        """`values`, for a caller that never repeats a pair and names no probe. It spares the hash table."""
        if self._n_in_table:
            return self.values(rows, columns)
        self._check_memory(16 * (self.n_known + len(rows)))
        values = self._ask(rows, columns)
        self._backlog.append((undirected_keys(rows, columns), values))
        return values

    def replay(self, compiled: Callable[..., int], todo: Ints, *arguments: Any) -> None:
        """Run ``compiled(store, todo, *arguments)``, which moves unfinished items to the front and counts them."""
        todo = np.array(todo, np.int64)
        while len(todo):
            wanted = self.store.wanted
            wanted[0] = 0
            todo = todo[: compiled(self.store, todo, *arguments)]
            if len(todo):
                self._fetch(wanted[1 : wanted[0] + 1])

    def add_probes(self, nodes: Ints) -> None:
        """Ask for the whole columns of distinct nodes."""
        nodes = nodes[self._store.column_of[nodes] < 0]
        self._reserve_columns(len(self.probes) + len(nodes))
        step = max(1, _BATCH // self.n_nodes)
        for start in range(0, len(nodes), step):
            batch = nodes[start : start + step]
            rows, columns = np.repeat(batch, self.n_nodes), np.tile(np.arange(self.n_nodes), len(batch))
            values = self.peek(rows, columns).reshape(len(batch), -1)
            unknown = np.isnan(values)
            unknown[:, batch] = np.triu(unknown[:, batch])
            values[unknown] = self._ask(rows[unknown.ravel()], columns[unknown.ravel()])
            values[:, batch] = np.where(np.isnan(values[:, batch]), values[:, batch].T, values[:, batch])
            self._keep_columns(batch, values)

    def cover(self, radius: float) -> None:
        """Add probes until every node is within `radius` of one."""
        radius = max(radius, 0.0)
        while len(far := np.flatnonzero((self.depth > radius) | np.isinf(self.depth))):
            # A step of just under twice the radius is the longest that leaves no gap behind it.
            depths = self.depth[far]
            in_reach = depths < 1.9 * radius
            self.add_probes(far[[(np.where(in_reach, depths, 0.0) if in_reach.any() else -depths).argmax()]])

    def scattered(self) -> tuple[Pairs, Floats]:
        """The known pairs outside the probes' columns, with their stored values."""
        used = 2 * np.flatnonzero(self.store.keys[::2])
        return pairs_from_keys(self.store.keys[used]), self.store.values[used + 1]

    def set_aside(self, nodes: list[int]) -> None:
        """Renumber without these nodes, keeping the answers about the others."""
        (pairs, values), probes, columns = self.scattered(), self.probes, self.columns
        kept = ~np.isin(np.arange(self.n_nodes), nodes)
        number, whole, n_known = np.cumsum(kept) - 1, kept[pairs].all(axis=1), self.n_known
        self._start(self.active[kept])
        self.n_known = n_known
        self._backlog.append((undirected_keys(*number[pairs[whole]].T), values[whole]))
        self._reserve_columns(len(probes))
        self._keep_columns(number[probes[kept[probes]]], columns[kept[probes]][:, kept])
        self.store  # noqa: B018  Fills the table, so that `values_once` looks there.

    def _keep_columns(self, nodes: Ints, values: Floats) -> None:
        places = len(self.probes) + np.arange(len(nodes))
        self._store.columns[places] = values
        self._store.column_of[nodes] = places
        self.probes = np.concatenate([self.probes, nodes])
        for node, distances in zip(nodes, self.as_distances(values), strict=True):
            # Near ties all go to the earlier probe, which keeps the cells of a tree connected.
            nearer = distances + (1e-9 + 8 * self.accuracy.relative) < self.depth
            nearer[node] = True
            np.copyto(self.home, node, where=nearer)
            np.copyto(self.depth, distances, where=nearer)

    def _fetch(self, keys: Ints) -> None:
        keys = np.sort(keys)
        keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
        self._backlog.append((keys, self._ask(keys >> 32, keys & 0xFFFFFFFF)))

    def _ask(self, rows: Ints, columns: Ints) -> Floats:
        renumbered = self.n_nodes < len(self.deviations)
        answers = self.meter.ask(*((self.active[rows], self.active[columns]) if renumbered else (rows, columns)))
        self.n_known += len(rows)
        if self.logarithmic:
            distances = self._units[rows] + self._units[columns] - answers[:, 1]
            distances[answers[:, 0] == 0] = np.inf
            values = np.copysign(distances, answers[:, 0])
            strong = np.flatnonzero(distances < _COPY_DISTANCE)
            sizes = np.exp(-np.maximum(distances[strong], -700))
        else:
            values = answers[:, 0] / self._units[rows] / self._units[columns]
            strong = np.flatnonzero(np.abs(values) > 1 - _COPY_DISTANCE)
            sizes = np.abs(values[strong])
        if len(strong):
            self._reject_strong(rows[strong], columns[strong], sizes, (rows, columns, values))
        return values

    def _reject_strong(self, rows: Ints, columns: Ints, sizes: Floats, batch: tuple[Ints, Ints, Floats]) -> None:
        worst = sizes.argmax()
        if sizes[worst] > 1 + 1e-12 + 2 * self.accuracy.total:
            raise OracleError(
                f"The matrix is not a covariance: nodes {self.label(rows[worst])} and {self.label(columns[worst])} "
                f"have a correlation of size {sizes[worst]:.6g}, above 1, so it has a negative eigenvalue. Check the "
                f"oracle; for a symmetric matrix that is no covariance, use {spell('fit_matrix')}."
            )
        self._backlog.append((undirected_keys(*batch[:2]), batch[2]))
        later, earlier = np.maximum(rows, columns).tolist(), np.minimum(rows, columns).tolist()
        raise Redundant({copy: [original] for copy, original in zip(later, earlier, strict=True)})

    def _reserve(self, count: int) -> None:
        """Room in the table for `count` more pairs, at a load of at most 0.6."""
        self._n_in_table += count
        old = self._store
        if self._n_in_table > 0.3 * len(old.keys):
            size = 2 << int(self._n_in_table / 0.55).bit_length()
            self._check_memory(8 * size + old.keys.nbytes)
            keys = np.zeros(size, np.int64)
            for start in range(0, len(old.keys), _BATCH):
                stop = start + _BATCH
                insert(keys, keys.view(float), old.keys[start:stop:2].copy(), old.values[start + 1 : stop : 2].copy())
            self._store = old._replace(keys=keys, values=keys.view(float))

    def _reserve_columns(self, count: int) -> None:
        if count > len(self._store.columns):
            count = min(max(count, 3 * len(self.probes) // 2), self.n_nodes)
            self._check_memory(8 * count * self.n_nodes + self._store.keys.nbytes)
            columns = np.empty((count, self.n_nodes))
            columns[: len(self.probes)] = self.columns
            self._store = self._store._replace(columns=columns)

    def _check_memory(self, size: int) -> None:
        if size + self._store.columns.nbytes > self.meter.memory:
            raise InputError(
                f"The answers outgrow the {gigabytes(self.meter.memory)} set aside for them after "
                f"{self.meter.n_queries:,} queries. Each component of the graph costs a whole column, as does each "
                "stretch over which correlations underflow, and a node of degree d costs d^2 / 2 pairs. Fit the "
                f"components one by one, or let the oracle answer in logarithms ({spell(logarithmic=True)})."
            )

    def _ask_deviations(self) -> Floats:
        oracle = self.meter.oracle
        answers = self.meter.ask(np.arange(oracle.n_nodes), np.arange(oracle.n_nodes))
        with np.errstate(divide="ignore", over="ignore"):
            logs = answers[:, 1] if self.logarithmic else np.log(np.abs(answers[:, 0]))
            variances = answers[:, 0] * np.exp(logs) if self.logarithmic else answers[:, 0]
        for node in np.flatnonzero(variances < 0):
            raise OracleError(
                f"The matrix is not a covariance: node {oracle.label(node)} has variance {variances[node]:.6g}. "
                f"Check the oracle; if it answers in logarithms, pass {spell(logarithmic=True)}."
            )
        for node in np.flatnonzero((answers[:, 0] != 0) & np.isfinite(logs) & (np.abs(logs) > _LOG_VARIANCE_LIMIT)):
            raise OracleError(
                f"Node {oracle.label(node)} has a variance near 1e{logs[node] / math.log(10):.0f}. Rescale it to "
                "between 1e-250 and 1e250, so that float64 can hold its covariances and its precision."
            )
        if not variances.any():
            raise OracleError(
                "Every variance is 0, so the matrix is not a covariance. For another symmetric matrix use "
                f"{spell('fit_matrix')}; if the oracle answers in logarithms, pass {spell(logarithmic=True)}."
            )
        return np.sqrt(variances)

    def _stated_accuracy(self) -> Accuracy:
        oracle, number_type = self.meter.oracle, self.meter.number_type
        smallest = float(self.deviations[self.deviations > 0].min()) ** 2
        relative, absolute = oracle.relative_error or 0.0, oracle.absolute_error or 0.0
        if number_type.eps > EPSILON:  # A logarithm's rounding grows with its size.
            relative = max(relative, float(number_type.eps) * (1000 if self.logarithmic else 1))
        if not self.logarithmic:
            absolute = max(absolute, float(number_type.tiny), UNDERFLOW * max(smallest, 1.0))
        scaled = absolute / smallest + (oracle.scaled_error or 0.0)
        if scaled + relative >= 0.125:
            raise InputError(
                f"The oracle's stated error is {scaled + relative:.3g} on the scale of a correlation, too large for "
                f"any edge to be told from none. With samples at hand, {spell('fit')} needs far fewer of them."
            )
        return Accuracy(relative, scaled / (1 - scaled))
