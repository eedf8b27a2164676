"""From an oracle's answers to an estimate of the graph."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, no_pairs
from undergraph.errors import InputError, spell
from undergraph.filters import Filter
from undergraph.problem import GraphEstimate
from undergraph.queries import plausibility, provenance
from undergraph.queries.certificate import passes_as_exact, smallest_visible_edges
from undergraph.queries.contacts import likeliest_edges
from undergraph.queries.errors import AssumptionError, OracleError, QueryBudgetError, Redundant
from undergraph.queries.ledger import Ledger
from undergraph.queries.meter import Meter
from undergraph.queries.methods import METHODS, Found, Request
from undergraph.queries.oracle import StoredOracle
from undergraph.queries.rows import Rows

_MOST_RESTARTS = 20
_USELESS = 0.5
"""An oracle that hides partial correlations of this size at most nodes shows no graph."""


class Outcome(NamedTuple):
    estimate: GraphEstimate
    """Over the active nodes, in units of their deviations."""
    active: Ints
    deviations: Floats
    """For all the oracle's nodes, with 0 for those set aside."""
    set_aside: dict[int, str]
    certified: bool


def recover(meter: Meter, request: Request, rng: np.random.Generator) -> Outcome:
    """Raises `QueryBudgetError` with an `Outcome` as its partial result."""
    journal, stored = meter.journal, isinstance(meter.oracle, StoredOracle)
    # A few variances from another oracle would not show in the result: they would only change the graph.
    if journal is not None and (stored or len(journal.keys) < meter.oracle.n_nodes):
        provenance.compare_with_file(meter, journal)
    run = _Run(meter, request, rng)
    try:
        ledger, found = run.solve()
        outcome = run.conclude(ledger, found)
        vouched = not meter.n_from_file or stored
        if journal is not None and not (vouched or provenance.predicts_new_answers(ledger, journal, found.rows, rng)):
            provenance.compare_with_file(meter, journal)
    except QueryBudgetError as error:
        error.partial = run.unfinished(error.partial)
        raise
    except (AssumptionError, OracleError) as error:
        if journal is not None and meter.n_from_file and error.__cause__ is None:
            provenance.compare_with_file(meter, journal)
        if isinstance(error, AssumptionError):
            raise AssumptionError(f"{error} {run.remedy()}".rstrip()) from None
        raise
    return outcome


class _Run:
    def __init__(self, meter: Meter, request: Request, rng: np.random.Generator) -> None:
        self.meter, self.request, self.rng = meter, request, rng
        self.ledger: Ledger | None = None
        self.set_aside: dict[int, str] = {}

    def solve(self) -> tuple[Ledger, Found]:
        ledger = self.ledger = Ledger(self.meter)
        self.set_aside = dict.fromkeys(np.flatnonzero(ledger.deviations == 0).tolist(), "its variance is 0")
        if self.request.method == "centroid" and ledger.accuracy.total > 1e-6 and not self.request.edge_correlations:
            raise InputError(
                f"With a noisy oracle, {spell(method='centroid')} needs bounds on the sizes of the edges' "
                f"correlations, such as {spell(edge_correlations=(0.3, 0.9))}."
            )
        if not ledger.accuracy.noisy:
            self.request = replace(self.request, edge_correlations=None)
        for _ in range(_MOST_RESTARTS):
            try:
                return ledger, METHODS[self.request.method](ledger, self.request, self.rng)
            except Redundant as redundant:
                for node, partners in redundant.partners.items():
                    kind = "multiple" if len(partners) == 1 else "linear combination"
                    named = ", ".join(map(ledger.label, partners))
                    self.set_aside[int(ledger.active[node])] = f"it is a {kind} of {named}"
                ledger.set_aside(list(redundant.partners))
        node, reason = self.set_aside.popitem()
        raise OracleError(
            f"The matrix is singular, so it has no precision: over {_MOST_RESTARTS} nodes are combinations of "
            f"others. For node {self.meter.oracle.label(node)}, {reason}. Leave such nodes out; for the covariance "
            f"of a sample, use {spell('fit_covariance', n_samples=...)}."
        )

    def conclude(self, ledger: Ledger, found: Found) -> Outcome:
        request, rows = self.request, found.rows
        weights = _partial_correlations(rows)
        if not found.is_forest:
            plausibility.require_sparse(ledger, weights, rows.variance)
            plausibility.require_definite(weights, self.rng)
        visible, noisy = smallest_visible_edges(ledger, rows), ledger.accuracy.noisy
        certified = request.certify and (not noisy or passes_as_exact(ledger, rows))
        if np.median(visible) > _USELESS and request.edge_correlations is None and not (noisy and certified):
            raise InputError(
                f"The answers' error of {max(ledger.accuracy.total, 1e-16):.2g}, on the scale of a correlation, hides "
                f"even strong edges of this matrix. Use a more accurate oracle; for a tree, {spell(method='centroid')} "
                f"with {spell(edge_correlations=...)}; or, with samples at hand, {spell('fit')}."
            )
        notices = list(found.notices)
        if request.edge_correlations is not None:
            notices.append("The oracle is noisy. If the graph is a tree, it is this one.")
        elif noisy or visible.max() > _USELESS:
            notices.append(
                f"The answers' error may hide partial correlations below about {np.median(visible):.1g} at a typical "
                f"node, and up to {visible.max():.1g} at node {ledger.label(int(visible.argmax()))}."
            )
        if ledger.n_nodes > 2 and weights.nnz == 2 * ledger.n_pairs:
            notices.append(
                f"Every pair is an edge. If this is the covariance of a sample, use {spell('fit_covariance')}."
            )
        details = found.details | {"n_probes": len(ledger.probes)}
        if request.certify:
            details["smallest_visible_edge"] = float(visible.max())
        estimate = _estimate(weights, rows.variance, route=found.route, notices=tuple(notices), details=details)
        return self._outcome(ledger, estimate, certified)

    def unfinished(self, rows: Rows | None) -> Outcome:
        route = f"stopped by {spell('max_queries')}"
        notices = ("The budget of queries ran out. Edges may be missing or false, and the weights are provisional.",)
        if self.ledger is None:
            n_nodes = self.meter.oracle.n_nodes
            nothing = GraphEstimate(n_nodes, no_pairs(), np.empty(0), route, converged=False, notices=notices)
            return Outcome(nothing, np.arange(n_nodes), np.ones(n_nodes), self.set_aside, False)
        if rows is None or not len(rows.neighbours):
            rows = likeliest_edges(self.ledger)
        estimate = _estimate(_partial_correlations(rows), rows.variance, route=route, converged=False, notices=notices)
        return self._outcome(self.ledger, estimate, False)

    def remedy(self) -> str:
        if self.ledger is None or self.request.edge_correlations is not None:
            return ""
        general = "" if self.request.method == "auto" else f"{spell(method='auto')} takes any sparse graph. "
        return general + plausibility.accuracy_advice(self.ledger)

    def _outcome(self, ledger: Ledger, estimate: GraphEstimate, certified: bool) -> Outcome:
        deviations = ledger.deviations.copy()
        deviations[list(self.set_aside)] = 0.0
        return Outcome(estimate, ledger.active, deviations, self.set_aside, certified)


def _partial_correlations(rows: Rows) -> sp.csr_array:
    """For each edge that both its ends name, the mean of their two values."""
    deviations, mirrors = np.sqrt(rows.variance), rows.mirrors()
    values = rows.coefficients * deviations[rows.neighbours] / deviations[rows.owners]
    values = np.where(mirrors >= 0, (values + values[mirrors]) / 2, 0.0)
    weights = sp.csr_array((values, rows.neighbours.copy(), rows.starts.copy()), shape=(len(deviations),) * 2)
    weights.eliminate_zeros()
    return weights


def _estimate(weights: sp.csr_array, variances: Floats, **members: Any) -> GraphEstimate:
    entries, scale = weights.tocoo(), np.sqrt(variances)
    rows, columns = entries.coords
    upper = rows < columns
    off_diagonal = sp.csr_array(
        (-entries.data / (scale[rows] * scale[columns]), columns, weights.indptr), weights.shape
    )
    return GraphEstimate(
        n_nodes=len(variances),
        pairs=np.column_stack([rows[upper], columns[upper]]).astype(np.int64),
        weight=entries.data[upper],
        filter=Filter(),
        scale=scale,
        precision=off_diagonal + sp.diags_array(1 / variances, format="csr"),
        **members,
    )
