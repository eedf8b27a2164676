"""`fit_chain` and `fit_series`: the one-step graph of a process that was seen at unknown times."""

import os
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from undergraph.api.assemble import assemble
from undergraph.api.options import NamedPairs, Seed, check_choice, solver_options
from undergraph.api.progress import progress_reporter
from undergraph.arrays import Floats, no_pairs, pair_keys
from undergraph.errors import InputError
from undergraph.observations.series import Series, prepare_series, unit_root_notice
from undergraph.problem import GraphEstimate, Options, Progress
from undergraph.processes import ProcessEstimate, Symmetrised, TransitionCounts, fit_process
from undergraph.processes.chains import reversibility, state_notices, symmetrised
from undergraph.processes.choice import Timing
from undergraph.processes.regression import find_symmetry, regress_without_level
from undergraph.result import Diagnostics, Recovery
from undergraph.tables import as_table
from undergraph.tables.walks import read_walks
from undergraph.wording import counted, p_value_text

METHODS = ("auto", "backward", "bagging")
_TIMINGS: dict[str, Timing] = {"var": "steps", "ou": "continuous", "seasonal-var": "none"}
_DIRECTED_BELOW = 1e-3
"""The p-value of symmetry below which a fit is directed."""
_OUTCOMES = {True: "so the graph is directed", False: "so an undirected graph is only an approximation"}
_NO_MEMORY = (
    "Each state looks independent of the one before: the observations are too few, or too far apart, to hold any "
    "information on the graph. No edge is given, and the transition matrix is the identity."
)


def fit_chain(
    states: Any,
    *,
    segments: Any = None,
    directed: bool | None = None,
    method: str = "auto",
    fdr: float | None = None,
    forbidden: NamedPairs = None,
    required: NamedPairs = None,
    nonnegative: bool = True,
    n_jobs: int | None = None,
    progress: bool | Progress | None = None,
    rng: Seed = None,
    **paper_options: Any,
) -> Recovery:
    """Find the one-step moves of a Markov chain that was seen only after unknown, random numbers of steps.

    The observed transitions follow f(Q), where Q is the one-step matrix and f the generating function
    of the gaps. The result has Q as ``transition`` and the gaps' probabilities as ``gap_law``.

    Parameters
    ----------
    states
        Labels of any kind in the order of time, or a list of such sequences, or a frame or file with a column
        of them. None and NaN are missing; no step is counted across them, or between sequences.
    segments
        For one long sequence, a label for each observation (or a column's name) that tells walks apart.
    directed
        By default the result is directed if a test rejects reversibility. A directed weight is Q[source, target];
        an undirected one is sqrt(Q[i, j] Q[j, i]).
    method
        ``"auto"`` estimates the gaps with the graph. ``"backward"`` and ``"bagging"`` are the commutator
        estimators, which take `paper_options` and give no ``gap_law``.
    nonnegative
        Has no effect, as a chain's weights are never negative.
    fdr, forbidden, required, n_jobs, progress, rng
        As for `fit`. The pairs are (source, target) in a directed result.

    Examples
    --------
    >>> import undergraph as ug
    >>> hidden = ug.simulate.processes.chain(30_000)
    >>> ug.simulate.compare(ug.fit_chain(hidden.samples), hidden).errors
    0
    """
    _check(method, directed, paper_options)
    said: tuple[str, ...] = ()
    if isinstance(states, os.PathLike) or (isinstance(states, str) and os.path.isfile(states)):
        from undergraph.tables.states import read_states
        from undergraph.tables.text import Reading

        named = isinstance(segments, str)
        states, in_file, said = read_states(Path(states), Reading(), segments=[segments] if named else None)
        segments = in_file if named or segments is None else segments
    walks = read_walks(states, segments)
    counts = walks.counts()
    p_value = reversibility(counts)
    is_directed = bool(p_value < _DIRECTED_BELOW if directed is None else directed)
    rough, notices = symmetrised(counts, directed=is_directed), []
    if p_value < _DIRECTED_BELOW:
        evidence = p_value_text(p_value)
        notices.append(f"The chain is not reversible ({evidence}), {_OUTCOMES[is_directed]}.")
    with progress_reporter(progress) as report:
        options = solver_options(
            walks.labels, directed=is_directed, forbidden=forbidden, required=required, nonnegative=True, fdr=fdr,
            n_jobs=n_jobs, progress=report, rng=rng,
        )  # fmt: skip
        if len(counts) < 2:
            found = _no_graph(1)
        elif not (TransitionCounts(counts).has_memory or len(options.required)):
            found = _no_graph(len(counts), _NO_MEMORY)
        elif method == "auto":
            found = fit_process(TransitionCounts(counts), rough, options, "steps", directed=is_directed)
        else:
            from undergraph.api.process_commutator import chain_estimate, fit_by_commutator

            estimate = chain_estimate(walks, is_directed, np.arange(len(walks.steps)))
            found = fit_by_commutator(estimate, rough.units, method, options, is_directed, paper_options)

    transition = found.transition.toarray()
    transition[np.diag_indices(len(counts))] += ~transition.any(axis=1)
    diagnostics = Diagnostics(
        n_rows=walks.n_observations,
        steps=(walks.description,),
        notices=(*said, *notices, *state_notices(walks.labels, counts, found.graph.pairs)),
        details={
            "process": "chain",
            "reversibility_p_value": p_value,
            "n_components": int(connected_components(counts)[0]),
        },
    )
    transition = sp.csr_array(transition / transition.sum(axis=1, keepdims=True))
    return assemble(walks.labels, found.graph, diagnostics, transition=transition, gap_law=found.gap_law)


def fit_series(
    samples: Any,
    *,
    process: str = "var",
    segments: Any = None,
    directed: bool | None = None,
    method: str = "auto",
    fdr: float | None = None,
    forbidden: NamedPairs = None,
    required: NamedPairs = None,
    nonnegative: bool = False,
    keep: Hashable | Iterable[Hashable] | None = None,
    drop: Hashable | Iterable[Hashable] | None = None,
    n_jobs: int | None = None,
    progress: bool | Progress | None = None,
    rng: Seed = None,
    **paper_options: Any,
) -> Recovery:
    """Find which variables act on each other in one step of a linear process that was seen at unknown times.

    The regression of each row on the last is ``D f(W) D^-1``: W is the sparse graph, f comes from the gaps,
    and D holds the columns' units. The result has D W D^-1 as ``transition``.

    Parameters
    ----------
    samples
        Rows in the order of time, in any form that `fit` takes. No lag is taken across an empty row.
    process
        ``"var"``: x <- W x + noise, seen after random numbers of steps. ``"ou"``: the Ornstein-Uhlenbeck
        process dx = k (W - I) x dt + noise, seen after random times. ``"seasonal-var"``:
        x <- (u + v W) x + noise with periodic u and v, seen once a period and with error.
    segments
        A column's name, or a label for each row, that tells separate recordings apart.
    directed
        By default the result is directed if no units make the regression symmetric. The source of a
        directed edge acts on its target.
    method
        ``"auto"`` estimates f with the graph. ``"backward"`` and ``"bagging"`` are the commutator
        estimators, which take `paper_options`.
    fdr, forbidden, required, nonnegative, keep, drop, n_jobs, progress, rng
        As for `fit`. The pairs are (source, target) in a directed result.

    Examples
    --------
    >>> import undergraph as ug
    >>> hidden = ug.simulate.processes.var(5000)
    >>> ug.simulate.compare(ug.fit_series(hidden.samples), hidden).errors
    0
    """
    check_choice("process", process, tuple(_TIMINGS))
    _check(method, directed, paper_options)
    table = as_table(samples, keep=keep, drop=drop, segments=segments)
    with progress_reporter(progress) as report:
        options_for = partial(
            solver_options, table.names, forbidden=forbidden, required=required, nonnegative=nonnegative, fdr=fdr,
            n_jobs=n_jobs, progress=report, rng=rng,
        )  # fmt: skip
        series = prepare_series(table.values, table.names, table.segments, options_for(directed=True))
        record, details = series.record, dict[str, Any]()
        if len(record) < 2:
            found = _no_graph(len(record), "Fewer than two columns vary, so there is no pair to link.")
        elif series.lost is not None:
            if method != "auto" or directed:
                raise InputError(
                    "The rows have a constant sum, which only an undirected fit with method='auto' allows for. "
                    "Leave out those options, or pass the amounts behind the rows."
                )
            found = _fit_without_level(series, series.lost, _TIMINGS[process], options_for(active=record.active))
        else:
            found, details = _fit_prepared(
                series, process, directed, method, partial(options_for, active=record.active), paper_options
            )

    active, units = record.active, record.all_units
    entries = found.transition.tocoo()
    rows, columns = (active[index] for index in entries.coords)
    transition = sp.csr_array((entries.data * units[rows] / units[columns], (rows, columns)), shape=(len(units),) * 2)
    diagnostics = Diagnostics(
        n_rows=len(series.history), set_aside=table.set_aside | record.set_aside, steps=tuple(record.steps),
        notices=table.notices + tuple(record.notices), details={"process": process} | details,
    )  # fmt: skip
    return assemble(
        table.names, found.graph, diagnostics, active=active, units=units, transition=transition, gap_law=found.gap_law
    )


def _check(method: str, directed: object, paper_options: dict[str, Any]) -> None:
    check_choice("method", method, METHODS)
    if directed is not None and not isinstance(directed, bool | np.bool_):
        raise InputError(f"directed must be True, False, or None to test; it is {directed!r}.")
    for option in paper_options if method == "auto" else ():
        raise InputError(f"method={method!r} has no option {option!r}.")


def _no_graph(n_nodes: int, *notices: str) -> ProcessEstimate:
    graph = GraphEstimate(n_nodes, no_pairs(), np.empty(0), "no search", np.empty(0), np.empty(0), notices=notices)
    return ProcessEstimate(graph, sp.csr_array((n_nodes, n_nodes)))


def _fit_without_level(series: Series, lost: Floats, timing: Timing, options: Options) -> ProcessEstimate:
    """The lost level acts on the next row along K @ lost. A first fit finds that direction, and a second ignores it."""
    regression, rough = regress_without_level(series.values, series.steps(1), lost)
    found = fit_process(regression, rough, options, timing)
    if notice := unit_root_notice(series, regression):
        series.record.notices.append(notice)
    if found.predicted is None or not len(found.graph.pairs):
        return found
    return fit_process(regression.blind_to(found.predicted @ lost), rough, options, timing)


def _fit_prepared(
    series: Series,
    process: str,
    directed: bool | None,
    method: str,
    options_for: "partial[Options]",
    paper_options: dict[str, Any],
) -> tuple[ProcessEstimate, dict[str, Any]]:
    regression, notices = series.regression(1), series.record.notices
    symmetry = find_symmetry(regression)
    p_value = symmetry.test.p_value
    # Centring short recordings, and observation error, each bias the regression away from symmetry.
    tolerated = np.inf if process == "seasonal-var" else 1.1 + 10 * series.n_means / len(series.history)
    asymmetric = symmetry.one_way or (p_value < _DIRECTED_BELOW and symmetry.test.ratio > tolerated)
    is_directed = bool(asymmetric if directed is None else directed)
    if asymmetric:
        notices.append(f"The influences between the columns are not mutual, {_OUTCOMES[is_directed]}.")
    if notice := unit_root_notice(series, regression):
        notices.append(notice)
    if regression.n_samples < 10 * len(series.values):
        notices.append(
            f"{counted(int(regression.n_samples), 'step')} of {len(series.values)} variables can show only the "
            "strongest links; a missing edge says little."
        )
    rough = symmetry.rough
    options = options_for(directed=is_directed)
    if len(unseen := series.never_adjacent()):
        names = series.record.listed(unseen[0])
        notices.append(
            f"Some columns, such as {names}, are never seen at consecutive times; no edge between them can show."
        )
        unseen = unseen[~np.isin(pair_keys(unseen), pair_keys(options.required))]
        options = replace(options, forbidden=np.vstack([options.forbidden, unseen]))
    if is_directed:
        rough = Symmetrised(regression.estimate, regression.std_error, np.ones(len(series.values)))
        options = replace(options, forbidden=options.forbidden[:, ::-1], required=options.required[:, ::-1])
    if method == "auto":
        evidence = series.regression(2) if process == "seasonal-var" else regression
        found = fit_process(evidence, rough, options, _TIMINGS[process], directed=is_directed)
    else:
        from undergraph.api.process_commutator import fit_by_commutator, series_estimate

        estimate = series_estimate(series, rough.units, is_directed, slice(None))
        found = fit_by_commutator(estimate, rough.units, method, options, is_directed, paper_options)
    if is_directed:
        found = replace(found, graph=replace(found.graph, pairs=found.graph.pairs[:, ::-1]))
    return found, {"symmetry_p_value": p_value}
