"""`fit_chain` and `fit_series`: the one-step graph of a process that was seen at unknown times."""

from collections.abc import Hashable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from undergraph.api.assemble import assemble
from undergraph.api.gaps import OUTCOMES, TIMINGS, fit_gaps
from undergraph.api.lags import fit_lags_or_gaps
from undergraph.api.options import NamedPairs, Names, Seed, check_choice, solver_options
from undergraph.api.progress import progress_reporter
from undergraph.api.series import read_series
from undergraph.errors import InputError, spell
from undergraph.lags.shocks import SIGNIFICANCE
from undergraph.parallel import blas_threads
from undergraph.problem import Progress
from undergraph.processes import TransitionCounts, fit_process
from undergraph.processes.chains import reversibility, state_notices, symmetrised
from undergraph.processes.report import no_graph
from undergraph.result import Diagnostics, Recovery
from undergraph.selection import cut
from undergraph.tables import as_table
from undergraph.tables.states import as_states
from undergraph.tables.walks import read_walks
from undergraph.wording import p_value_text

METHODS = ("auto", "backward", "bagging")
_NO_MEMORY = (
    "Each state looks independent of the one before: the observations are too few, or too far apart, to hold any "
    "information on the graph. No edge is given, and the transition matrix is the identity."
)


def fit_chain(
    states: Any,
    *,
    state: Hashable = None,
    segments: Any = None,
    time: Any = None,
    missing: Any = None,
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
    state
        The column of states, where a frame or file has several that could be.
    segments
        For one long sequence, a label for each observation (or a column's name) that tells walks apart.
    time
        A column's name, or a time for each observation, that orders them; True if they are in order. By default a
        frame or file is ordered by its clock, if it has one.
    missing
        Labels that stand for no state. By default -1 does, among states that count from 0; False says none.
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
    if time is False:
        raise InputError(f"{spell(time=False)} says that the observations are independent, and a chain's are not.")
    states, segments, said = as_states(states, segments, time, state)
    walks = read_walks(states, segments, missing)
    counts = walks.counts()
    p_value = reversibility(counts)
    is_directed = bool(p_value < SIGNIFICANCE if directed is None else directed)
    rough, notices = symmetrised(counts, directed=is_directed), []
    if p_value < SIGNIFICANCE:
        evidence = p_value_text(p_value)
        notices.append(f"The chain is not reversible ({evidence}), {OUTCOMES[is_directed]}.")
    with progress_reporter(progress) as report:
        options = solver_options(
            walks.labels, directed=is_directed, forbidden=forbidden, required=required, nonnegative=True, fdr=fdr,
            n_jobs=n_jobs, progress=report, rng=rng,
        )  # fmt: skip
        if len(counts) < 2:
            found = no_graph(1)
        elif not (TransitionCounts(counts).has_memory or len(options.required)):
            found = no_graph(len(counts), _NO_MEMORY)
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
        notices=(*said, *walks.notices, *notices, *state_notices(walks.labels, counts, found.graph.pairs)),
        details={
            "process": "chain",
            "reversibility_p_value": p_value,
            "n_components": int(connected_components(counts)[0]),
        },
    )
    transition = sp.csr_array(transition / transition.sum(axis=1, keepdims=True))
    return assemble(walks.labels, cut(found.graph, fdr), diagnostics, transition=transition, gap_law=found.gap_law)


def fit_series(
    samples: Any,
    *,
    lags: int | None = None,
    process: str | None = None,
    time: Any = None,
    segments: Any = None,
    covariates: Any = None,
    missing: Any = None,
    transform: bool = True,
    directed: bool | None = None,
    method: str = "auto",
    fdr: float | None = None,
    forbidden: NamedPairs = None,
    required: NamedPairs = None,
    nonnegative: bool = False,
    keep: Names = None,
    drop: Names = None,
    n_jobs: int | None = None,
    progress: bool | Progress | None = None,
    rng: Seed = None,
    **paper_options: Any,
) -> Recovery:
    """Find who drives whom: which columns' earlier values act on which others, and after how many rows.

    The model is a sparse autoregression, x[t] = A[1] x[t - 1] + ... + A[lags] x[t - lags] + shocks. An edge leads
    from its source to its target, ``lag`` rows later, and ``instantaneous`` is the graph of the shocks.

    If the data show that unknown, random numbers of steps lie between the rows, the result is instead the graph W of
    one step: the regression of each row on the last is then ``D f(W) D^-1``, where f comes from the gaps and D holds
    the columns' units. ``model`` says which it is.

    Parameters
    ----------
    samples
        Rows at successive times, in any form that `fit` takes. No lag is taken across an empty row.
    lags
        The longest lag. By default the data choose it, up to 12. Giving it rules out random gaps.
    process
        Fit this model of gaps, and no other. ``"var"``: x <- W x + noise, seen after random numbers of steps.
        ``"ou"``: the Ornstein-Uhlenbeck process dx = k (W - I) x dt + noise, seen after random times.
        ``"seasonal-var"``: x <- (u + v W) x + noise with periodic u and v, seen once a period and with error.
    time
        The column or index level that orders the rows, or True if they are in order. By default a clock is looked for.
    segments
        A column's name, or a label for each row, that tells separate recordings apart.
    covariates
        Names of columns, or an array, whose effects at once and at every lag are allowed for.
    directed
        False asks for mutual influences, under ``process="var"``. Under any `process` the result is by default
        directed if no units make the regression symmetric.
    method
        ``"backward"`` and ``"bagging"`` are the commutator estimators for a `process`, and take `paper_options`.
    missing, transform, fdr, forbidden, required, nonnegative, keep, drop, n_jobs, progress, rng
        As for `fit`. The pairs are (source, target) in a directed result, and hold for every lag.

    Examples
    --------
    >>> import undergraph as ug
    >>> hidden = ug.simulate.lags.autoregression(5000)
    >>> ug.simulate.compare(ug.fit_series(hidden.samples), hidden, directed=True).errors
    0
    """
    _check(method, directed, paper_options)
    if process is not None:
        check_choice("process", process, tuple(TIMINGS))
    elif method != "auto" or (directed is not None and not directed):
        process = "var"
    if lags is not None and (isinstance(lags, bool) or not isinstance(lags, Integral) or lags < 1):
        raise InputError(f"{spell('lags')} must be a whole number from 1 up; it is {lags!r}.")
    if lags is not None and process is not None:
        raise InputError(
            f"{spell(lags=lags)} asks for directed links at regular steps. Leave it out, or leave out "
            f"{spell('process')}, {spell('method')} and {spell('directed')}, which belong to the models of gaps."
        )
    if time is False:
        raise InputError(f"{spell(time=False)} says that the rows are independent. Use {spell('fit')} for those.")
    codes = missing is not False
    table = as_table(
        samples,
        keep=keep,
        drop=drop,
        segments=segments,
        covariates=covariates,
        time=time,
        missing=missing if codes else None,
    )
    with progress_reporter(progress) as report, blas_threads(1):
        options_for = partial(
            solver_options, table.names, forbidden=forbidden, required=required, nonnegative=nonnegative, fdr=fdr,
            n_jobs=n_jobs, progress=report, rng=rng,
        )  # fmt: skip
        data = read_series(table, options_for(directed=True), process, transform=transform, codes=codes)
        if len(data.rows.active) < 2:
            return data.recovery(
                no_graph(len(data.rows.active), "Fewer than two columns vary: there is no pair to link."), fdr
            )
        options_for = partial(options_for, active=data.rows.active)
        if process is not None:
            return data.recovery(fit_gaps(data, process, directed, options_for, method, paper_options), fdr)
        return fit_lags_or_gaps(data, None if lags is None else int(lags), directed, options_for)


def _check(method: str, directed: object, paper_options: dict[str, Any]) -> None:
    check_choice("method", method, METHODS)
    if directed is not None and not isinstance(directed, bool | np.bool_):
        raise InputError(f"{spell('directed')} must be True, False, or None to test; it is {directed!r}.")
    for option in paper_options if method == "auto" else ():
        raise InputError(f"{spell(method=method)} has no option {spell(option)}.")
