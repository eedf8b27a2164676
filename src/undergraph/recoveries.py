"""The result of `fit_groups` and `fit_windows`, and `load`, which restores a result of either kind."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from undergraph.present.archive import read_json
from undergraph.present.comparison import comparison_around
from undergraph.record import Comparison
from undergraph.result import Presentable, Recovery

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Recoveries(Comparison[Recovery], Presentable):
    """A mapping from each group's or window's label to its result. All share their nodes and their model.

    A window's label is the time of its first row, or that row's position where the table has no clock.
    `Comparison` describes the other members.
    """

    def around(self, nodes: Any, steps: int = 1) -> Self:
        """The part within `steps` edges of some nodes, in any of the graphs."""
        return comparison_around(self, nodes, steps)

    def plot_each(
        self, labels: Sequence[Hashable] | None = None, *, positions: Any = None, groups: Any = None
    ) -> "list[Axes]":
        """Draw graphs side by side on one layout, with the pairs that differ marked, and return their axes.

        Parameters
        ----------
        labels
            The groups or windows to draw. By default up to six: of windows, one from each period between changes.
        positions, groups
            As for `save`.
        """
        from undergraph.present.plots import plot_each

        return plot_each(self, labels, positions=positions, groups=groups)


def load(path: str | PathLike[str]) -> Recovery | Recoveries:
    """Restore a result that `save` wrote as JSON. Nothing in the file is executed."""
    return read_json(path, Recovery, Recoveries)
