"""Run a method, and put its answer to the certificate."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from undergraph.errors import spell
from undergraph.problem import Progress, silent
from undergraph.queries import blocks, certificate, separators
from undergraph.queries.centroid import split_at_centroids
from undergraph.queries.certificate import Violations
from undergraph.queries.contacts import find_contacts
from undergraph.queries.dense import can_invert, invert_densely
from undergraph.queries.errors import AssumptionError
from undergraph.queries.ledger import Ledger
from undergraph.queries.navigate import n_probes, navigate
from undergraph.queries.plausibility import suspected_rounding
from undergraph.queries.rows import Rows, leaving_partial
from undergraph.queries.tree import split_paths

_ALWAYS_DENSE = 80
"""Up to this many nodes, navigating would ask nearly all pairs."""
_DENSE_SHARE = 0.7
_FEW_PROBES = 3
_LARGE_BLOCK = 32


@dataclass(frozen=True)
class Request:
    method: str = "auto"
    certify: bool = True
    width: int | None = None
    block_size: int | None = None
    edge_correlations: tuple[float, float] | None = None
    progress: Progress = silent


@dataclass(frozen=True)
class Found:
    """Rows that passed the certificate or, where that was not wanted, the tests that cost next to nothing."""

    rows: Rows
    route: str
    is_forest: bool = False
    notices: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)


def _examine(ledger: Ledger, rows: Rows, request: Request, rng: np.random.Generator) -> Violations:
    request.progress("Checking", 0, 1)
    with leaving_partial(lambda: rows):
        if request.certify:
            certificate.place_probes(ledger, certificate.N_PROBES, rng)
        elif request.method != "tree":
            certificate.place_probes(ledger, _FEW_PROBES, rng)
        elif len(ledger.probes) == 1:  # Path splitting has just made the tree agree with this column.
            return Violations.none(ledger.n_nodes)
        return certificate.check(ledger, rows, nearby=request.certify)


def _failure(ledger: Ledger, found: Violations, conclusion: str) -> AssumptionError:
    node = int(np.flatnonzero(found.failed)[found.size[found.failed].argmax()])
    size = f" by {math.exp(found.size[node]):.2g}" if found.size[node] > -700 else ""
    return AssumptionError(
        f"{conclusion}: the graph that was found fails its check at {found.failed.sum():,} nodes. For one, it misses "
        f"the correlation of nodes {ledger.label(node)} and {ledger.label(found.witness[node])}{size}."
    )


def _require(ledger: Ledger, rows: Rows, request: Request, rng: np.random.Generator, conclusion: str) -> None:
    found = _examine(ledger, rows, request, rng)
    if found.failed.any():
        raise _failure(ledger, found, conclusion)


def _tree(ledger: Ledger, request: Request, rng: np.random.Generator) -> Found:
    rows = split_paths(ledger, rng, request.progress)
    _require(ledger, rows, request, rng, "The graph is not a tree")
    return Found(rows, "path splitting", is_forest=True)


def _centroid(ledger: Ledger, request: Request, rng: np.random.Generator) -> Found:
    rows = split_at_centroids(ledger, rng, request.progress, request.edge_correlations)
    _require(ledger, rows, request, rng, "The graph is not a tree")
    return Found(rows, "splitting at s-central vertices", is_forest=True)


def _blocks(ledger: Ledger, request: Request, rng: np.random.Generator) -> Found:
    rows, largest = blocks.split_at_cut_vertices(ledger, rng, request.progress, request.block_size or blocks.BLOCK_SIZE)
    _require(ledger, rows, request, rng, "The cut vertices could not be told reliably")
    notice = (
        f"The 2-connected components are not all small: a piece of {largest:,} nodes showed no central cut vertex, "
        f"and all its pairs were asked. {spell(method='auto')} needs fewer queries."
    )
    notices = (notice,) if largest > _LARGE_BLOCK else ()
    return Found(rows, "splitting at cut vertices", notices=notices, details={"largest_piece": largest})


def _separators(ledger: Ledger, request: Request, rng: np.random.Generator) -> Found:
    """A rank test can come out too low. The certificate then fails, and new samples get another chance."""
    width = 0
    for _ in range(3):
        first_width = min(width + 1, separators.WIDEST)
        rows, width = separators.split_at_separators(
            ledger, rng, request.progress, request.width, first_width=first_width
        )
        found = _examine(ledger, rows, request, rng)
        if not found.failed.any():
            return Found(rows, "splitting at balanced separators", details={"width": width})
    raise _failure(ledger, found, "The rank tests were misled, as they are by very weak edges or special weights")


def _auto(ledger: Ledger, request: Request, rng: np.random.Generator) -> Found:
    if request.edge_correlations is not None:
        return _centroid(ledger, request, rng)
    near_miss = None
    try:
        rows = split_paths(ledger, rng, request.progress)
    except AssumptionError:
        pass
    else:
        share_failed = _examine(ledger, rows, request, rng).failed.mean()
        if share_failed == 0:
            return Found(rows, "path splitting", is_forest=True)
        near_miss = rows.support() if share_failed < 0.05 else None

    if ledger.n_nodes > _ALWAYS_DENSE or not can_invert(ledger):
        certificate.place_probes(ledger, n_probes(ledger.n_nodes), rng)
        request.progress("Finding candidates", 0, 1)
        contacts = find_contacts(ledger, rng) if near_miss is None else near_miss
        limit = _DENSE_SHARE * ledger.n_pairs if can_invert(ledger) else math.inf
        rows = navigate(ledger, contacts, limit, request.progress)
        found = _examine(ledger, rows, request, rng)
        if not found.failed.any():
            return Found(rows, "navigation and regression")
        if suspected_rounding(ledger):
            raise _failure(ledger, found, "The matrix's inverse does not seem to be sparse")
        if not can_invert(ledger):
            raise _failure(ledger, found, "The matrix's inverse does not seem to be sparse, and all pairs are too many")
    request.progress("Inverting", 0, 1)
    rows = invert_densely(ledger)
    _require(ledger, rows, request, rng, "The matrix's inverse is not sparse, or has entries too faint to resolve")
    return Found(rows, "dense inversion")


METHODS: dict[str, Callable[[Ledger, Request, np.random.Generator], Found]] = {
    "auto": _auto,
    "tree": _tree,
    "centroid": _centroid,
    "blocks": _blocks,
    "separators": _separators,
}
