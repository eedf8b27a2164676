"""Simulated data with the graph behind them, and the errors of an estimate of that graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats


@dataclass(frozen=True)
class Simulation:
    samples: Floats
    """Rows are samples."""
    adjacency: sp.csr_array
    """The true W, on the scale of a result's weights."""
    covariance: Floats | None = None
    """The true covariance, where it was formed."""


@dataclass(frozen=True)
class Comparison:
    found: int
    false: int
    missed: int

    @property
    def errors(self) -> int:
        return self.false + self.missed

    @property
    def f1(self) -> float:
        return 2 * self.found / (2 * self.found + self.errors) if self.errors else 1.0


def compare(estimate: Any, truth: Any, *, directed: bool = False) -> Comparison:
    """Count true, false and missed edges. Each argument is a matrix, or has one as its ``adjacency``."""

    def edge_keys(graph: Any) -> Floats:
        matrix = sp.coo_array(getattr(graph, "adjacency", graph))
        rows, columns = matrix.coords
        wanted = (matrix.data != 0) & (rows != columns if directed else rows < columns)
        return rows[wanted].astype(np.int64) * matrix.shape[0] + columns[wanted]

    claimed, true = edge_keys(estimate), edge_keys(truth)
    found = int(np.isin(claimed, true).sum())
    return Comparison(found, len(claimed) - found, len(true) - found)
