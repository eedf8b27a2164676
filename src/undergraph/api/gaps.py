"""The models of a series that was seen after unknown gaps."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from undergraph.api.series import SeriesData
from undergraph.errors import InputError, spell
from undergraph.problem import Options
from undergraph.processes import ProcessEstimate, Symmetrised, fit_process
from undergraph.processes.choice import Timing
from undergraph.processes.regression import find_symmetry, regress, symmetrised_without_level

TIMINGS: dict[str, Timing] = {"var": "steps", "ou": "continuous", "seasonal-var": "none"}
OUTCOMES = {True: "so the graph is directed", False: "so an undirected graph is only an approximation"}


def fit_gaps(
    data: SeriesData,
    process: str,
    directed: bool | None,
    options_for: "partial[Options]",
    method: str = "auto",
    paper_options: dict[str, Any] | None = None,
) -> ProcessEstimate:
    """The uncut graph of one step. The source of a directed edge acts on its target."""
    if data.lost is not None:
        if method != "auto" or directed:
            raise InputError(
                f"The rows have a constant sum, which under {spell(process=process)} only an undirected fit with "
                f"{spell(method='auto')} allows for. Leave out those options, or pass the amounts behind the rows."
            )
        return _noted(_fit_without_level(data, TIMINGS[process], data.restrict(options_for())), process)

    regression, symmetry = data.regression, find_symmetry(data.regression)
    # Observation error biases the regression away from symmetry.
    asymmetric = symmetry.one_way or (symmetry.test.is_contradicted and process != "seasonal-var")
    is_directed = bool(asymmetric if directed is None else directed)
    rough, options = symmetry.rough, data.restrict(options_for(directed=is_directed))
    if is_directed:
        rough = Symmetrised(regression.estimate, regression.std_error, np.ones(len(rough.units)))
        options = replace(options, forbidden=options.forbidden[:, ::-1], required=options.required[:, ::-1])
    if method != "auto":
        from undergraph.api.process_commutator import fit_by_commutator, series_estimate

        estimate = series_estimate(data.series, rough.units, is_directed, slice(None))
        found = fit_by_commutator(estimate, rough.units, method, options, is_directed, paper_options or {})
    else:
        if process == "seasonal-var":
            data.check_steps(2)
            regression = regress(data.series.lagged(2))
        found = fit_process(regression, rough, options, TIMINGS[process], directed=is_directed)
    if is_directed:
        found = replace(found, graph=replace(found.graph, pairs=found.graph.pairs[:, ::-1]))
    notices = (f"The influences between the columns are not mutual, {OUTCOMES[is_directed]}.",) * asymmetric
    return _noted(found, process, *notices, symmetry_p_value=symmetry.test.p_value)


def _fit_without_level(data: SeriesData, timing: Timing, options: Options) -> ProcessEstimate:
    """The lost level acts on the next row along K @ lost. A first fit finds that direction, and a second ignores it."""
    assert data.lost is not None
    rough = symmetrised_without_level(data.regression, data.lost)
    found = fit_process(data.regression, rough, options, timing)
    if found.predicted is None or not len(found.graph.pairs):
        return found
    return fit_process(data.regression.blind_to(found.predicted @ data.lost), rough, options, timing)


def _noted(found: ProcessEstimate, process: str, *notices: str, **details: float) -> ProcessEstimate:
    graph = found.graph
    graph = replace(graph, notices=notices + graph.notices, details={"process": process} | details | graph.details)
    return replace(found, graph=graph)
