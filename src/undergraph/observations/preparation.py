"""Turn a table's columns into a sample correlation."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.covariance import SampleCorrelation
from undergraph.problem import Progress, silent


@dataclass(frozen=True)
class Prepared:
    correlation: SampleCorrelation
    active: Ints
    """The columns that `correlation` covers, in rising order."""
    units: Floats
    """Every column's standard deviation, in the data's units."""
    n_rows: int
    set_aside: dict[Hashable, str] = field(default_factory=dict)
    steps: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    factor_loadings: Floats | None = None
    """Shape (all columns, factors), in the data's units."""


def prepare(
    values: Any,
    names: Sequence[Hashable],
    *,
    segments: Ints | None = None,
    covariates: Floats | None = None,
    transform: bool = True,
    n_jobs: int = 1,
    progress: Progress = silent,
) -> Prepared:
    columns = (values - values.mean(axis=0)).T
    lengths = np.linalg.norm(columns, axis=1)
    columns /= lengths[:, None]
    matrix = columns @ columns.T if len(columns) <= 500 else None
    correlation = SampleCorrelation(len(values) - 1, factor=columns, matrix=matrix)
    return Prepared(correlation, np.arange(len(names)), lengths / np.sqrt(len(values) - 1), len(values))


def prepare_covariance(matrix: Floats, names: Sequence[Hashable], n_samples: float) -> Prepared:
    units = np.sqrt(np.diag(matrix))
    correlation = SampleCorrelation(n_samples - 1, matrix=matrix / np.outer(units, units))
    return Prepared(correlation, np.arange(len(names)), units, int(n_samples))
