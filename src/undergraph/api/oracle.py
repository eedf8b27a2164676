"""`fit_oracle`: the graph of an exact covariance matrix, from a few of its entries."""

import copy
import math
import os
from collections.abc import Hashable, Sequence
from contextlib import ExitStack, closing
from numbers import Integral, Real
from typing import Any

import numpy as np

from undergraph.api.assemble import assemble
from undergraph.api.options import Seed, check_choice, seed_from
from undergraph.api.progress import progress_reporter
from undergraph.covariance import CovarianceSource
from undergraph.errors import InputError, spell
from undergraph.memory import free_memory
from undergraph.oracles import from_matrix
from undergraph.problem import Progress
from undergraph.queries.errors import QueryBudgetError
from undergraph.queries.journal import Journal
from undergraph.queries.meter import Meter
from undergraph.queries.methods import METHODS, Request
from undergraph.queries.oracle import Oracle
from undergraph.queries.recover import Outcome, recover
from undergraph.queries.separators import WIDEST
from undergraph.result import Diagnostics, Recovery
from undergraph.wording import gigabytes

_BYTES_A_NODE = 500


def fit_oracle(
    oracle: Any,
    n_nodes: int | None = None,
    *,
    method: str = "auto",
    names: Sequence[Hashable] | None = None,
    logarithmic: bool = False,
    relative_error: float | None = None,
    absolute_error: float | None = None,
    edge_correlations: tuple[float, float] | None = None,
    width: int | None = None,
    block_size: int | None = None,
    certify: bool = True,
    max_queries: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    progress: bool | Progress | None = None,
    rng: Seed = None,
) -> Recovery:
    """Find the sparse inverse of a covariance matrix, while reading few of its entries.

    Parameters
    ----------
    oracle
        ``oracle(rows, columns) -> covariances`` on integer arrays; a square array, memmap or labelled frame;
        or an oracle from `undergraph.oracles` or `undergraph.simulate.oracles`.
    n_nodes
        The size of the matrix. Only a plain function needs it.
    method
        ``"auto"`` takes any sparse graph, and ``"tree"`` forests. Proven bounds belong to ``"centroid"`` for
        forests, ``"blocks"`` for small 2-connected components and ``"separators"`` for small treewidth.
    names
        The nodes' names.
    logarithmic
        The function returns ``(signs, log(abs(covariances)))``, or only logarithms if none is negative.
    relative_error, absolute_error
        How far an answer may be off, as a share of itself and in the covariance's units. They replace
        what the oracle states.
    edge_correlations
        For ``"centroid"`` with a noisy oracle: the least and the greatest size of an edge's correlation.
    width
        For ``"separators"``: a bound on the treewidth. By default it is found by trying upward.
    block_size
        For ``"blocks"``: the largest piece without a cut vertex that may be inverted; 1000 by default.
    certify
        Test the answer on whole columns and around each node.
    max_queries
        The most entries that this call may ask for.
    cache
        A file that keeps the answers, for later calls with the same oracle.

    Returns
    -------
    Recovery
        Weights are partial correlations, and ``precision`` is the inverse in the oracle's units.
        ``n_queries`` counts every entry that this call asked for.

    Raises
    ------
    undergraph.oracles.AssumptionError
        The graph is not of the kind that the method needs, or not sparse.
    undergraph.oracles.OracleError
        The oracle raised, or its answers are not those of a covariance matrix.
    undergraph.oracles.QueryBudgetError
        `max_queries` ran out. The error's ``partial`` holds the edges found so far.

    Examples
    --------
    >>> import undergraph as ug
    >>> result = ug.fit_oracle(lambda i, j: 0.9 ** abs(i - j), 1000)
    >>> len(result.edges), result.certified
    (999, True)
    """
    check_choice("method", method, list(METHODS))
    _check_count("max_queries", max_queries, 0)
    _check_count("width", width, 1)
    _check_count("block_size", block_size, 2)
    for option, value, owner in (("width", width, "separators"), ("block_size", block_size, "blocks")):
        if value is not None and method != owner:
            raise InputError(f"{spell(option)} belongs to {spell(method=owner)}, and the method is {method!r}.")
    if width is not None and width > WIDEST:
        raise InputError(
            f"{spell(width=width)} is past the {WIDEST} that {spell(method='separators')} can search. Use "
            f"{spell(method='auto')}."
        )
    if cache is not None and not isinstance(cache, str | os.PathLike):
        raise InputError(f"{spell('cache')} must be the path of a file; it is {cache!r}.")
    bounds = _checked_bounds(edge_correlations, method)
    source = _as_oracle(oracle, n_nodes, names, logarithmic, relative_error, absolute_error)
    generator, memory = np.random.default_rng(seed_from(rng)), free_memory()
    if _BYTES_A_NODE * source.n_nodes > memory or source.n_nodes >= 2**31:
        raise InputError(
            f"{source.n_nodes:,} nodes need over {gigabytes(_BYTES_A_NODE * source.n_nodes)} with any method, and "
            f"{gigabytes(memory)} are free. Fit a part of the graph."
        )

    with ExitStack() as stack:
        journal = None
        if cache is not None:
            journal = stack.enter_context(closing(Journal(cache, source.n_nodes, 1 + source.logarithmic)))
        meter = Meter(source, max_queries, journal, memory / 2)
        report = stack.enter_context(progress_reporter(progress))
        try:
            outcome = recover(meter, Request(method, bool(certify), width, block_size, bounds, report), generator)
        except QueryBudgetError as error:
            error.partial = _as_recovery(error.partial, meter)
            raise
    return _as_recovery(outcome, meter)


def _as_recovery(outcome: Outcome, meter: Meter) -> Recovery:
    names = range(meter.oracle.n_nodes) if meter.oracle.names is None else meter.oracle.names
    diagnostics = Diagnostics(
        set_aside={names[node]: reason for node, reason in outcome.set_aside.items()},
        details={"n_calls": meter.n_calls, "n_from_cache": meter.n_from_file},
    )
    return assemble(
        names,
        outcome.estimate,
        diagnostics,
        active=outcome.active,
        units=outcome.deviations,
        n_queries=meter.n_queries,
        certified=outcome.certified,
    )


def _as_oracle(
    given: Any,
    n_nodes: int | None,
    names: Sequence[Hashable] | None,
    logarithmic: bool,
    relative_error: float | None,
    absolute_error: float | None,
) -> Oracle:
    _check_count("n_nodes", n_nodes, 1)
    _check_error("relative_error", relative_error)
    _check_error("absolute_error", absolute_error)
    if isinstance(given, Oracle):
        oracle = copy.copy(given)
    elif isinstance(given, CovarianceSource):
        oracle = Oracle(given.entries, given.n_nodes)
    elif isinstance(given, str | os.PathLike):
        raise InputError("The oracle is a path. Open the matrix first, as with np.load(path, mmap_mode='r').")
    elif not callable(given):
        oracle = from_matrix(given, absolute_error=absolute_error)
    elif n_nodes is not None:
        oracle = Oracle(given, n_nodes)
    elif names is not None:
        oracle = Oracle(given, len(names))
    else:
        raise InputError(f"A function does not say how many nodes it has. Pass {spell('n_nodes')}.")

    if n_nodes is not None and n_nodes != oracle.n_nodes:
        raise InputError(
            f"{spell('n_nodes')} is {n_nodes:,}, but the oracle has {oracle.n_nodes:,} nodes. Leave {spell('n_nodes')} "
            "out."
        )
    _check_count("n_nodes", oracle.n_nodes, 1)
    _check_count("batch_size", oracle.batch_size, 1)
    oracle.n_nodes, oracle.logarithmic = int(oracle.n_nodes), bool(oracle.logarithmic or logarithmic)
    if relative_error is not None or absolute_error is not None:
        oracle.relative_error, oracle.absolute_error, oracle.scaled_error = relative_error, absolute_error, None
    for option in ("relative_error", "absolute_error", "scaled_error"):
        _check_error(option, getattr(oracle, option))
    labels = oracle.names if names is None else names
    if labels is not None:
        oracle.names = tuple(labels.tolist() if hasattr(labels, "tolist") else labels)
        if not len(oracle.names) == len(set(oracle.names)) == oracle.n_nodes:
            raise InputError(
                f"names must hold {oracle.n_nodes:,} different names, one for each node; it holds "
                f"{len(oracle.names):,}, of which {len(set(oracle.names)):,} differ."
            )
    return oracle


def _check_count(option: str, value: object, least: int) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least):
        raise InputError(f"{spell(option)} must be a whole number from {least}; it is {value!r}.")


def _check_error(option: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise InputError(f"{spell(option)} must be a number from 0, such as 1e-9; it is {value!r}.")


def _checked_bounds(bounds: Any, method: str) -> tuple[float, float] | None:
    if bounds is None:
        return None
    if method not in ("auto", "centroid"):
        raise InputError(
            f"{spell('edge_correlations')} belongs to {spell(method='centroid')}, and the method is {method!r}."
        )
    try:
        weakest, strongest = map(float, bounds)
    except (TypeError, ValueError):
        weakest = strongest = math.nan
    if not 0 < weakest <= strongest < 1:
        raise InputError(
            f"{spell('edge_correlations')} must be (low, high) with 0 < low <= high < 1; it is {bounds!r}."
        )
    return weakest, strongest
