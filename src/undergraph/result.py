"""The result of every fit. The work behind its methods is in `undergraph.present`, loaded on first use."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd
import scipy.sparse as sp

from undergraph.arrays import Floats
from undergraph.filters import Filter
from undergraph.model import Model
from undergraph.problem import GoodnessOfFit, PairEvidence

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes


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
class Recovery:
    """A recovered graph, with the evidence for it."""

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
    """Which levels carry the edges at nominal nodes: source, target, source_level, target_level, effect."""
    instantaneous: "Recovery | None" = None
    """For lagged links, the graph of the same-row shocks."""
    pair_evidence: PairEvidence | None = None
    """Takes pairs of positions in `nodes`. It rests on the data, so it is not saved."""

    def summary(self) -> str:
        """What was found, what was done to the data and how far to trust it, in plain words."""
        from undergraph.present.summary import summary_text

        return summary_text(self)

    def covariance(self) -> Floats:
        """The fitted model's covariance as a dense matrix, removed factors included. Up to 10,000 nodes.

        Where `diagnostics.steps` lists a transform, this describes the transformed columns.
        """
        from undergraph.present.model import model_covariance

        return model_covariance(self)

    def to_networkx(self) -> "nx.Graph":
        """A Graph or DiGraph with every node, and the columns of `edges` as edge attributes."""
        from undergraph.present.networks import to_networkx

        return to_networkx(self)

    def plot(
        self, kind: str = "graph", *, ax: "Axes | None" = None, positions: Any = None, groups: Any = None
    ) -> "Axes":
        """Draw on `ax`, or on a new matplotlib figure, and return the axes.

        Parameters
        ----------
        kind
            ``"graph"``, ``"filter"``, ``"matrix"``, or ``"path"`` for the backward method's path.
        positions, groups
            As for `save`.
        """
        from undergraph.present.plots import plot

        return plot(self, kind, ax=ax, positions=positions, groups=groups)

    def save(self, path: str | PathLike[str], *, positions: Any = None, groups: Any = None) -> None:
        """Write a file, whole or not at all. Only JSON keeps everything, and `load` reads it back.

        Parameters
        ----------
        path
            Its extension chooses the format: csv, json, graphml, gexf, html, png, svg or pdf.
        positions
            Where to draw the nodes: a mapping from name to (x, y), an array with a row for each node,
            or a DataFrame or file with the nodes' names and columns x and y, or lon and lat.
        groups
            Labels that colour the nodes: a mapping or Series from name to label, a list with a label
            for each node, or a DataFrame or file with the nodes' names and a column of labels.
        """
        from undergraph.present.save import save

        save(self, path, positions=positions, groups=groups)

    def __repr__(self) -> str:
        from undergraph.present.summary import headline

        return f"<Recovery: {headline(self)}{f'; filter: {self.filter.name}' if self.filter else ''}>"

    def _repr_html_(self) -> str:
        from undergraph.present.markup import notebook_html

        return notebook_html(self)


def load(path: str | PathLike[str]) -> Recovery:
    """Restore a result that `Recovery.save` wrote as JSON. Nothing in the file is executed."""
    from undergraph.present.archive import read_json

    return read_json(path)
