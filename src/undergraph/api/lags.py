"""The default for a series: lags at regular steps, unless the data show random gaps."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space

from undergraph.api.gaps import fit_gaps
from undergraph.api.request import Request
from undergraph.api.series import SeriesData
from undergraph.arrays import no_pairs
from undergraph.choose import Candidate, choose
from undergraph.covariance import SampleCorrelation, as_correlation
from undergraph.lags import LagEstimate, Series, fit_lags
from undergraph.limits import TINY_NODES
from undergraph.prepare import Prepared, Recipe
from undergraph.prepare.columns import MATRIX_NODES
from undergraph.prepare.shares import with_stand_in
from undergraph.prepare.worth import tail_inflation
from undergraph.problem import Options
from undergraph.processes import MAX_VARIABLES, ProcessEstimate
from undergraph.processes.regression import without_level
from undergraph.processes.screen import objection_to_gaps
from undergraph.result import Diagnostics, Recovery

_GAPS = "random gaps between the rows"
_SAMPLED_COLUMNS = 30


def fit_lags_or_gaps(
    data: SeriesData, lags: int | None, directed: bool | None, options_for: "partial[Options]"
) -> Recovery:
    data.check_steps(lags or 1)
    options = data.restrict(options_for(directed=True))
    found = fit_lags(data.series, options, lags)
    regular = ProcessEstimate(found.graph, found.first_lag, n_parameters=found.n_parameters)
    winner = regular if lags is not None else _against_gaps(data, found, regular, directed, options_for)
    if winner.graph.lag is None:
        return data.recovery(winner, options.fdr)
    members: dict[str, Any] = {"transition": None} if found.order > 1 else {}
    return data.recovery(winner, options.fdr, instantaneous=_graph_of_shocks(data, found, options), **members)


def _against_gaps(
    data: SeriesData,
    found: LagEstimate,
    regular: ProcessEstimate,
    directed: bool | None,
    options_for: "partial[Options]",
) -> ProcessEstimate:
    """Both models are judged by the Gaussian likelihood of the shocks that they leave in the same rows."""
    n_nodes, lagged = len(found.shocks), found.lagged
    n_pairs, gaps = n_nodes * (n_nodes - 1), regular
    assert found.graph.model is not None
    incumbent = Candidate(
        found.graph.model.name, 0.0, len(found.graph.pairs), found.order * n_pairs, found.n_parameters
    )
    if n_nodes > MAX_VARIABLES or lagged.n_samples < 3 * n_nodes:
        objection = "there are too many columns to try it on these rows"
    elif not (objection := objection_to_gaps(data.series, found, data.regression, constant_sum=data.lost is not None)):
        gaps = fit_gaps(data, "var", directed, options_for)
        objection = "one step for each row fits as well" * gaps.is_one_step
    rival = Candidate(_GAPS, abandoned=objection)
    if not objection:
        assert gaps.predicted is not None
        shocks = np.array([lagged.now - gaps.predicted @ lagged.factor[1], found.shocks])
        if data.lost is not None:  # Neither model can know the lost level, or what it does to the next row.
            shocks = null_space(np.array([data.lost, gaps.predicted @ data.lost])).T @ shocks
        volumes = np.log(np.linalg.svd(shocks, compute_uv=False) + 1e-9).sum(axis=1)
        deviance = 2 * lagged.n_samples * float(volumes[0] - volumes[1])
        rival = Candidate(
            _GAPS, deviance, len(gaps.graph.pairs), n_pairs // (2 - gaps.graph.directed), gaps.n_parameters,
            gaps.graph.goodness_of_fit, n_nodes**2,
        )  # fmt: skip
    best, losers = choose(incumbent, [rival], lagged.n_samples)
    winner = regular if best is incumbent else gaps
    assert winner.graph.model is not None
    return replace(winner, graph=replace(winner.graph, model=replace(winner.graph.model, rivals=losers)))


def _shared_volatility(series: Series, first_lag: sp.csr_array) -> float:
    """The factor on a correlation's variance from shocks that are large in the same rows, judged on some columns."""
    some, steps = np.arange(0, len(series.values), 1 + len(series.values) // _SAMPLED_COLUMNS), series.steps(1)
    shocks = series.values[some][:, steps] - (first_lag[some] @ series.values)[:, steps - 1]
    return tail_inflation(shocks)


def _graph_of_shocks(data: SeriesData, found: LagEstimate, options: Options) -> Recovery:
    """The Markov graph of what the lags leave, less any common factors."""
    shocks, rows, lost = found.shocks, data.rows, data.lost
    shocks = shocks if lost is None else without_level(shocks, lost)
    spread = np.sqrt(np.vecdot(shocks, shocks)) + 1e-12
    scores, units = shocks / spread[:, None], rows.units.copy()
    units[rows.active] *= spread
    worth = np.median(found.lagged.seen) ** 2 / _shared_volatility(data.series, found.first_lag)
    n_samples = max((found.lagged.n_samples - found.n_parameters / len(shocks)) * worth, 2)
    direction = None if lost is None else (lost / spread)[:, None]
    if len(shocks) > MATRIX_NODES:
        correlation, direction = SampleCorrelation(n_samples, factor=scores), None
    else:
        matrix = as_correlation(scores.astype(float) @ scores.T + 1e-9 * np.eye(len(scores)))
        correlation = SampleCorrelation(
            n_samples, matrix=matrix if direction is None else with_stand_in(matrix, direction)
        )
    prepared = Prepared(
        correlation=correlation, n_rows=len(data.series.steps(found.lagged.window)), names=rows.names,
        active=rows.active, units=units, set_aside=rows.set_aside, recipe=Recipe(len(rows.names)), lost=direction,
        cumulants=data.series.cumulants,
    )  # fmt: skip
    free = replace(options, forbidden=no_pairs(), required=no_pairs(), nonnegative=False)
    # Among many columns, a graph that stood in for dominant factors would be dense, and slow to rule out.
    factors = found.n_common if 0 < found.n_common < min(len(shocks), n_samples) / TINY_NODES else None
    return replace(Request("markov", factors=factors).fit_prepared(prepared, free, Diagnostics()), recipe=None)
