"""What every solver takes and returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import scipy.sparse as sp

from undergraph.arrays import Floats, Pairs, no_pairs
from undergraph.filters import Filter

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Options:
    """What the user asked of a solver, with nodes as indices."""

    forbidden: Pairs = field(default_factory=no_pairs)
    required: Pairs = field(default_factory=no_pairs)
    nonnegative: bool = False
    fdr: float | None = None
    n_jobs: int = 1
    progress: Progress = silent
    seed: int = 0
    client: Any = None
    """A Dask client for the heavy passes over wide data."""


@dataclass(frozen=True)
class GoodnessOfFit:
    """How far the data lie from the fitted model."""

    ratio: float
    """The lack of fit over what sampling noise alone would give: about 1 when the model is right."""
    p_value: float

    @property
    def fits(self) -> bool:
        return self.p_value >= 1e-3


@dataclass(frozen=True)
class GraphEstimate:
    """A solver's answer. The arrays of edges are all aligned with `pairs`."""

    n_nodes: int
    pairs: Pairs
    weight: Floats
    route: str
    """The algorithm that gave the answer, in plain words."""
    std_error: Floats | None = None
    probability: Floats | None = None
    frequency: Floats | None = None
    """The share of subsamples that chose each edge."""
    directed: bool = False
    filter: Filter | None = None
    scale: Floats | None = None
    """The diagonal of D, in the units of the solver's input."""
    precision: sp.csr_array | None = None
    """In the units of the solver's input."""
    self_loops: Floats | None = None
    """W's diagonal, where the user allowed one."""
    spectrum: Floats | None = None
    """Two rows: eigenvalues of the operator, and the data's value along each eigenvector (f estimates it)."""
    goodness_of_fit: GoodnessOfFit | None = None
    converged: bool = True
    notices: tuple[str, ...] = ()
    """Whole sentences that the user should read."""
    details: dict[str, Any] = field(default_factory=dict)
    """Further figures of this route, in plain JSON types."""
