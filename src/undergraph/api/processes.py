"""`fit_chain` and `fit_series`: the one-step graph of a process that was seen at unknown times."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from undergraph.api.assemble import assemble
from undergraph.api.options import NamedPairs, Seed, check_choice, solver_options
from undergraph.api.progress import progress_reporter
from undergraph.arrays import Floats, Ints, no_pairs, symmetric_matrix
from undergraph.errors import InputError
from undergraph.observations.chain import Walks, read_walks, reversibility, symmetrised
from undergraph.observations.record import counted, listed
from undergraph.observations.series import Series, prepare_series, unit_root_notice
from undergraph.observations.series_regression import find_symmetry, first_lag
from undergraph.problem import GraphEstimate, Options, Progress
from undergraph.processes import ProcessEstimate, Symmetrised, TransitionCounts, fit_process
from undergraph.processes.choice import Timing
from undergraph.result import Diagnostics, Recovery
from undergraph.tables import as_table

if TYPE_CHECKING:
    from undergraph.commutator.estimate import MatrixEstimate

METHODS = ("auto", "backward", "bagging")
_TIMINGS: dict[str, Timing] = {"var": "steps", "ou": "continuous", "seasonal-var": "none"}
_DIRECTED_BELOW = 1e-3
"""The p-value of symmetry below which a fit is directed."""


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
        Labels of any kind in the order of time, or a list of such sequences, or a frame with one column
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
    walks = read_walks(states, segments)
    counts = walks.counts()
    p_value = reversibility(counts)
    is_directed = p_value < _DIRECTED_BELOW if directed is None else bool(directed)
    rough = symmetrised(counts, directed=is_directed)
    with progress_reporter(progress) as report:
        options = solver_options(
            walks.labels, directed=is_directed, forbidden=forbidden, required=required, nonnegative=True, fdr=fdr,
            n_jobs=n_jobs, progress=report, rng=rng,
        )  # fmt: skip
        if len(counts) < 2:
            found = _no_graph(1)
        elif method == "auto":
            found = fit_process(TransitionCounts(counts), rough, options, "steps", directed=is_directed)
        else:
            estimate = _chain_estimate(walks, is_directed, np.arange(len(walks.steps)))
            found = _by_commutator(estimate, rough.units, method, options, is_directed, paper_options)

    transition = found.transition.toarray()
    transition[np.diag_indices(len(counts))] += ~transition.any(axis=1)
    diagnostics = Diagnostics(
        n_rows=walks.n_observations,
        steps=(_counting_step(walks),),
        notices=tuple(_chain_notices(walks.labels, counts, found.graph, p_value, directed)),
        details={"process": "chain", "reversibility_p_value": p_value, "n_components": int(connected_components(counts)[0])},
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
        record = series.record
        if len(record) < 2:
            found, details = _no_graph(len(record)), {}
            record.notices.append("Fewer than two columns vary, so there is no pair to link.")
        else:
            found, details = _fit_prepared(series, process, directed, method, partial(options_for, active=record.active), paper_options)

    active, units = record.active, record.all_units
    entries = found.transition.tocoo()
    rows, columns = (active[index] for index in entries.coords)
    transition = sp.csr_array((entries.data * units[rows] / units[columns], (rows, columns)), shape=(len(units),) * 2)
    if process == "seasonal-var" and method == "auto" and len(record) > 1:
        deviations = np.zeros(len(units))
        deviations[active] = np.sqrt(found.error_variance) * units[active]
        details["observation_error"] = deviations.tolist()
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


def _no_graph(n_nodes: int) -> ProcessEstimate:
    graph = GraphEstimate(n_nodes, no_pairs(), np.empty(0), "no search", np.empty(0), np.empty(0))
    return ProcessEstimate(graph, sp.csr_array((n_nodes, n_nodes)))


def _fit_prepared(
    series: Series, process: str, directed: bool | None, method: str, options_for: "partial[Options]", paper_options: dict[str, Any]
) -> tuple[ProcessEstimate, dict[str, Any]]:
    regression, notices = series.regression(1), series.record.notices
    symmetry = find_symmetry(regression)
    p_value = symmetry.test.p_value
    asymmetric = p_value < _DIRECTED_BELOW and symmetry.test.ratio > 1.1 and process != "seasonal-var"
    is_directed = asymmetric if directed is None else bool(directed)
    if asymmetric:
        outcome = "so the graph is directed" if is_directed else "so an undirected graph is only an approximation"
        notices.append(f"No choice of units makes the influences mutual (p = {p_value:.2g}), {outcome}.")
    if notice := unit_root_notice(series, regression):
        notices.append(notice)
    if regression.n_samples < 10 * len(series.values):
        notices.append(
            f"{counted(int(regression.n_samples), 'step')} of {len(series.values)} variables can show only the strongest "
            "links; a missing edge says little."
        )
    rough = symmetry.rough
    options = options_for(directed=is_directed)
    if is_directed:
        rough = Symmetrised(regression.estimate, regression.std_error, np.ones(len(series.values)))
        options = replace(options, forbidden=options.forbidden[:, ::-1], required=options.required[:, ::-1])
    if method == "auto":
        evidence = series.regression(2) if process == "seasonal-var" else regression
        found = fit_process(evidence, rough, options, _TIMINGS[process], directed=is_directed)
    else:
        estimate = _series_estimate(series, rough.units, is_directed, slice(None))
        found = _by_commutator(estimate, rough.units, method, options, is_directed, paper_options)
    if is_directed:
        found = replace(found, graph=replace(found.graph, pairs=found.graph.pairs[:, ::-1]))
    return found, {"symmetry_p_value": p_value}


def _chain_estimate(walks: Walks, directed: bool, among: Ints) -> "MatrixEstimate":
    from undergraph.commutator.estimate import EntryNoise, MatrixEstimate

    rough = symmetrised(walks.counts(among), directed=directed)
    noise = EntryNoise(rough.std_error, symmetric=not directed)
    return MatrixEstimate(rough.matrix, noise, len(among), partial(_chain_estimate, walks, directed))


def _series_estimate(series: Series, units: Floats, directed: bool, among: Ints | slice) -> "MatrixEstimate":
    from undergraph.commutator.estimate import KroneckerNoise, MatrixEstimate

    regression = series.regression(1, among)
    matrix, by_row, by_column = first_lag(regression)
    matrix, products = matrix * units / units[:, None], np.outer(units, units)
    return MatrixEstimate(
        matrix if directed else (matrix + matrix.T) / 2,
        KroneckerNoise(by_row / products, by_column * products),
        int(regression.n_samples),
        partial(_series_estimate, series, units, directed),
    )


def _by_commutator(
    estimate: "MatrixEstimate", units: Floats, method: str, options: Options, directed: bool, paper_options: dict[str, Any]
) -> ProcessEstimate:
    from undergraph.commutator.methods import fit_commutator
    from undergraph.commutator.settings import PaperSettings

    settings = PaperSettings.for_method(method, **paper_options)
    graph = fit_commutator(estimate, method, options, settings, directed=directed, normalise=False)
    if directed:
        weights = sp.csr_array((graph.weight, tuple(graph.pairs.T)), shape=estimate.matrix.shape)
    else:
        weights = symmetric_matrix(graph.n_nodes, graph.pairs, graph.weight)
    return ProcessEstimate(replace(graph, scale=units), sp.csr_array(weights * (units[:, None] / units)))


def _counting_step(walks: Walks) -> str:
    skipped = f", and none across {counted(walks.n_missing, 'missing state')}" if walks.n_missing else ""
    return f"Counted {counted(len(walks.steps), 'transition')} within {counted(walks.n_walks, 'sequence')}{skipped}."


def _chain_notices(
    labels: Sequence[Hashable], counts: Floats, graph: GraphEstimate, p_value: float, directed: bool | None
) -> Iterable[str]:
    if p_value < _DIRECTED_BELOW:
        outcome = "so the graph is directed" if graph.directed else "so an undirected graph is only an approximation"
        yield f"The chain is not reversible (p = {p_value:.2g}), {outcome}."
    n_groups, group = connected_components(counts)
    if n_groups > 1:
        shown = "; ".join(listed(labels, np.flatnonzero(group == each), 3) for each in range(min(n_groups, 4)))
        yield f"The states form {n_groups} components that never communicate: {shown}{'; ...' if n_groups > 4 else '.'}"
    if len(never_left := np.flatnonzero(counts.sum(axis=1) == 0)):
        yield f"No step was seen from {listed(labels, never_left)}, so the data do not show where the chain goes from there."
    moved = (counts.sum(axis=0) + counts.sum(axis=1) > 2 * counts.diagonal())
    if len(unplaced := np.setdiff1d(np.flatnonzero(moved), graph.pairs)) and len(graph.pairs):
        yield (
            f"No edge of {listed(labels, unplaced)} is likelier than not, although the chain moved there or away. "
            "The transition matrix keeps such a state where it is."
        )
