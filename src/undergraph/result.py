"""The result of every fit: a `Record`, with the methods that show and store it."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from undergraph.arrays import Floats
from undergraph.present.lookup import around, evidence
from undergraph.present.markup import notebook_html
from undergraph.present.model import model_covariance
from undergraph.present.networks import to_networkx
from undergraph.present.nodes import node_table
from undergraph.present.save import save
from undergraph.present.summary import headline, summary_text
from undergraph.record import Diagnostics as Diagnostics
from undergraph.record import Record

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes


class Presentable:
    """The methods that a `Record` and a `Comparison` share."""

    def summary(self: Any) -> str:
        """What was found, what was done to the data and how far to trust it, in plain words."""
        return summary_text(self)

    def plot(
        self: Any, kind: str = "graph", *, ax: "Axes | None" = None, positions: Any = None, groups: Any = None
    ) -> "Axes":
        """Draw on `ax`, or on a new matplotlib figure, and return the axes.

        Parameters
        ----------
        kind
            ``"graph"``, ``"filter"``, ``"matrix"``, or ``"path"`` for the backward method's path.
            For groups and windows, ``"graph"`` draws the differences, and ``"weights"`` follows them through all.
        positions, groups
            As for `save`.
        """
        from undergraph.present.plots import plot

        return plot(self, kind, ax=ax, positions=positions, groups=groups)

    def save(self: Any, path: str | PathLike[str], *, positions: Any = None, groups: Any = None) -> None:
        """Write a file, whole or not at all. Only JSON keeps everything, and `load` reads it back.

        Parameters
        ----------
        path
            Its extension chooses the format: csv, json, graphml, gexf, html, png, svg or pdf. A CSV holds the
            edges, or the differences between groups, unless its name is or ends with that of another table:
            ``nodes.csv`` or ``study.nodes.csv``, and likewise ``levels``, ``instantaneous`` and ``graphs``.
        positions
            Where to draw the nodes: a mapping from name to (x, y), an array with a row for each node,
            or a DataFrame or file with the nodes' names and columns x and y, or lon and lat.
        groups
            Labels that colour the nodes in place of their communities: a mapping or Series from name to label,
            a list with a label for each node, or a DataFrame or file with the nodes' names and a column of labels.
        """
        save(self, path, positions=positions, groups=groups)

    def __repr__(self: Any) -> str:
        found = getattr(self, "filter", None)
        return f"<{type(self).__name__}: {headline(self)}{f'; filter: {found.name}' if found else ''}>"

    def _repr_html_(self: Any) -> str:
        return notebook_html(self)


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Record, Presentable):
    """A recovered graph, with the evidence for it. `Record` describes its members."""

    @cached_property
    def node_table(self) -> pd.DataFrame:
        """A row for each node: kind, degree, strength, predictability and community."""
        return node_table(self)

    def evidence(self, pairs: Any) -> pd.DataFrame:
        """The weight, standard error and probability of any pairs of nodes, edges or not."""
        return evidence(self, pairs)

    def around(self, nodes: Any, steps: int = 1) -> Self:
        """The part within `steps` edges of some nodes, to print, plot or save."""
        return around(self, nodes, steps)

    def covariance(self) -> Floats:
        """The fitted model's covariance as a dense matrix, removed factors included. Up to 10,000 nodes.

        Where `diagnostics.steps` lists a transform, this describes the transformed columns.
        """
        return model_covariance(self)

    def to_networkx(self) -> "nx.Graph":
        """A Graph or DiGraph with every node, and the columns of `edges` as edge attributes.

        It is a MultiDiGraph if a pair occurs at several lags.
        """
        return to_networkx(self)
