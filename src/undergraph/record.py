"""What a result holds. `present` shows and stores it, and `result` adds the methods that users call."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import pandas as pd
import scipy.sparse as sp

from undergraph.arrays import Floats
from undergraph.filters import Filter
from undergraph.model import Model
from undergraph.problem import GoodnessOfFit, PairEvidence


@dataclass(frozen=True)
class Diagnostics:
    """How a result came about, and how far to trust it."""

    route: str = ""
    n_rows: int | None = None
    """Rows, or observations of a process, that were used."""
    n_effective: float | None = None
    """The number of independent Gaussian rows that they are worth."""
    goodness_of_fit: GoodnessOfFit | None = None
    converged: bool = True
    set_aside: dict[Hashable, str] = field(default_factory=dict)
    """Each column that took no part, with the reason."""
    steps: tuple[str, ...] = ()
    """What was done to the data, in order, as sentences."""
    n_factors: int = 0
    """Common factors that were found and removed."""
    notices: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)
    """Further figures of the route, in plain JSON types."""


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """The members of a `Recovery`."""

    nodes: tuple[Hashable, ...]
    """Names, in input order."""
    adjacency: sp.csr_array
    """The weights W, in the order of `nodes`."""
    edges: pd.DataFrame
    """Strongest first: source, target, weight, then std_error and probability where the input is noisy."""
    diagnostics: Diagnostics
    filter: Filter | None = None
    scale: Floats | None = None
    """The diagonal of D in ``covariance = D f(W) D``, in the data's units."""
    factor_loadings: Floats | None = None
    """Shape (nodes, factors), in the data's units: removed factors add its outer product to the covariance."""
    spectrum: Floats | None = None
    """Two rows: eigenvalues of the operator, and the data's value along each eigenvector."""
    precision: sp.csr_array | None = None
    directed: bool = False
    transition: sp.csr_array | None = None
    gap_law: Floats | None = None
    """Entry k is the probability of a gap of k steps."""
    self_loops: dict[Hashable, float] | None = None
    n_queries: int | None = None
    certified: bool | None = None
    model: Model | None = None
    """The chosen model, with each rival and why it lost."""
    recipe: dict[str, Any] | None = None
    """What preparation decided, in plain JSON types, for `like=`."""
    kinds: tuple[str, ...] | None = None
    """Each node's kind: continuous, count, ordinal or nominal. An edge at a nominal node has no sign."""
    level_effects: pd.DataFrame | None = None
    """Which levels carry the edges at nominal nodes: source, target, source_level, target_level, effect.

    An effect is the partial correlation of two levels, or of a level and a number: positive where they go together.
    """
    instantaneous: Self | None = None
    """For lagged links, the graph of the same-row shocks."""
    node_columns: dict[str, Floats] = field(default_factory=dict)
    """Columns of `node_table` that the edges alone do not give, such as predictability and intervals."""
    pair_evidence: PairEvidence | None = None
    """Takes pairs of positions in `nodes`. It rests on the data, so it is not saved."""


Result = TypeVar("Result", bound=Record)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[Hashable, Result]):
    """The members of a `Recoveries`."""

    results: dict[Hashable, Result]
    pooled: Result
    """The graph of all rows, each group centred and scaled by itself. The model was chosen on it."""
    differences: pd.DataFrame
    """Surest first: source, target, group_a, group_b, weight_a, weight_b, difference (b - a), std_error, probability.

    For windows, the two groups are the periods before and after a change, each labelled by its first row.
    """
    p_value: float
    """Of the hypothesis that all groups or windows have one network."""
    changes: pd.DataFrame | None = None
    """For windows, in order of time: `at` (the label of the first row after the change), `row` and `p_value`."""
    notices: tuple[str, ...] = ()

    def __getitem__(self, label: Hashable) -> Result:
        return self.results[label]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @property
    def nodes(self) -> tuple[Hashable, ...]:
        return self.pooled.nodes
