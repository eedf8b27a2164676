"""The result of `fit_groups` and `fit_windows`: a graph for each set of rows, and what differs between them."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from undergraph.result import Recovery


@dataclass(frozen=True, eq=False, repr=False)
class Recoveries(Mapping[Hashable, Recovery]):
    """A mapping from each group's or window's label to its result. All share their nodes and their model.

    A window's label is the time of its first row, or that row's position where the table has no clock.
    """

    results: dict[Hashable, Recovery]
    pooled: Recovery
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

    def __getitem__(self, label: Hashable) -> Recovery:
        return self.results[label]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @property
    def nodes(self) -> tuple[Hashable, ...]:
        return self.pooled.nodes
