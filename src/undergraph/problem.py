"""What every solver takes and returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, Pairs, no_pairs
from undergraph.filters import Filter
from undergraph.model import Model

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""


PairEvidence: TypeAlias = Callable[[Pairs], tuple[Floats, Floats, Floats]]
"""The weight, standard error and probability of any pairs, each given the rest of a fitted graph. It can be pickled."""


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

    @property
    def is_contradicted(self) -> bool:
        return not self.fits and self.is_loose

    @property
    def is_loose(self) -> bool:
        """Whether the lack of fit is more than edges too weak to find would explain."""
        return self.ratio > 1.2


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
    lag: Ints | None = None
    """For lagged links, the rows between source and target. A pair may then occur once for each lag."""
    directed: bool = False
    model: Model | None = None
    evidence: PairEvidence | None = None
    filter: Filter | None = None
    scale: Floats | None = None
    """The diagonal of D, in the units of the solver's input."""
    precision: sp.csr_array | None = None
    """In the units of the solver's input."""
    self_loops: Floats | None = None
    """W's diagonal, where the user allowed one."""
    predictability: Floats | None = None
    """The share of each node's variance that its neighbours explain, where the solver has it at hand."""
    spectrum: Floats | None = None
    """Two rows: eigenvalues of the operator, and the data's value along each eigenvector (f estimates it)."""
    edge_price: float | None = None
    """As `undergraph.selection.edge_price`, where `std_error` holds more than each weight's own noise."""
    deviance_change: float = 0.0
    """From whitening, which has no exact deviance: about how far it exceeds that of the Markov fit."""
    goodness_of_fit: GoodnessOfFit | None = None
    converged: bool = True
    notices: tuple[str, ...] = ()
    """Whole sentences that the user should read."""
    details: dict[str, Any] = field(default_factory=dict)
    """Further figures of this route, in plain JSON types."""
