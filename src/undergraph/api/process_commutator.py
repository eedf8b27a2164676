"""The paper's backward and bagging methods on a chain or a series."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, edge_matrix
from undergraph.commutator.estimate import EntryNoise, KroneckerNoise, MatrixEstimate
from undergraph.commutator.methods import fit_commutator
from undergraph.commutator.settings import PaperSettings
from undergraph.lags import Series
from undergraph.problem import Options
from undergraph.processes import ProcessEstimate
from undergraph.processes.chains import symmetrised
from undergraph.processes.regression import first_lag, regress
from undergraph.tables.walks import Walks


def chain_estimate(walks: Walks, directed: bool, among: Ints) -> MatrixEstimate:
    rough = symmetrised(walks.counts(among), directed=directed)
    noise = EntryNoise(rough.std_error, symmetric=not directed)
    return MatrixEstimate(rough.matrix, noise, len(among), partial(chain_estimate, walks, directed))


def series_estimate(series: Series, units: Floats, directed: bool, among: Ints | slice) -> MatrixEstimate:
    regression = regress(series.lagged(1, among))
    matrix, by_row, by_column = first_lag(regression)
    matrix, products = matrix * units / units[:, None], np.outer(units, units)
    return MatrixEstimate(
        matrix if directed else (matrix + matrix.T) / 2,
        KroneckerNoise(by_row / products, by_column * products),
        len(series.steps(1)[among]),
        partial(series_estimate, series, units, directed),
    )


def fit_by_commutator(
    estimate: MatrixEstimate,
    units: Floats,
    method: str,
    options: Options,
    directed: bool,
    paper_options: dict[str, Any],
) -> ProcessEstimate:
    settings = PaperSettings.for_method(method, **paper_options)
    graph = fit_commutator(estimate, method, options, settings, directed=directed, normalise=False)
    weights = edge_matrix(graph.n_nodes, graph.pairs, graph.weight, directed=directed)
    return ProcessEstimate(replace(graph, scale=units), sp.csr_array(weights * (units[:, None] / units)))
