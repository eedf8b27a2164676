"""What preparation hands on, and the record that it keeps on the way."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.covariance import SampleCorrelation
from undergraph.prepare.recipe import Derived, Recipe, Selection
from undergraph.wording import counted

_WEAK_EVIDENCE = 0.33


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Which columns came through, and what was done to them."""

    names: Sequence[Hashable] = ()
    active: Ints
    """The columns that came through, in rising order."""
    units: Floats
    """Every column's standard deviation, in the data's units."""
    set_aside: dict[Hashable, str] = field(default_factory=dict)
    steps: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    recipe: Recipe
    lost: Floats | None = None
    """Directions that were projected out of the rows, as centring does; shape (active, directions), standardised."""
    cumulants: Floats | None = None
    """The skew and the excess kurtosis of the active columns, shape (2, active); None if they are Gaussian."""


@dataclass(frozen=True, kw_only=True)
class Prepared(Outcome):
    correlation: SampleCorrelation
    """Along `lost` it holds a first guess at the variation, which a fitted graph improves."""
    n_rows: int
    may_hide_sums: bool = False
    """Whether too few rows were complete to show which columns are sums of others; see `without_sums`."""
    factor_loadings: Floats | None = None
    """Shape (all columns, factors), in the data's units."""


@dataclass(frozen=True, kw_only=True)
class Rows(Outcome):
    values: Floats
    """Shape (active, rows). Each column has mean 0 and variance 1."""
    source: Ints
    """Each row's place in the input."""
    history: Ints
    """The number of unbroken rows before each row."""
    n_effective: float

    @property
    def in_time(self) -> bool:
        return self.recipe.in_time


def visible_strength(n_nodes: int, n_samples: float) -> float:
    """The partial correlation that stands out from the largest one that chance gives some pair."""
    return math.tanh(math.sqrt((2 * math.log(math.comb(n_nodes, 2)) + 4) / max(n_samples - 2, 1)))


def listed(names: Sequence[Hashable], columns: Ints, most: int = 5) -> str:
    """Some columns by name: all of a few, or the first of many."""
    shown = [repr(names[column]) for column in columns[: most if len(columns) > most + 1 else None]]
    last = f"{len(columns) - most:,} more" if len(shown) < len(columns) else shown.pop()
    return f"{', '.join(shown)} and {last}" if shown else last


class Record:
    """Which columns are still in play, and the sentences that say what happened. Indices count those columns."""

    def __init__(self, names: Sequence[Hashable]) -> None:
        self.names = names
        self.active = np.arange(len(names))
        self.all_units = np.zeros(len(names))
        self.set_aside: dict[Hashable, str] = {}
        self.steps: list[str] = []
        self.notices: list[str] = []
        self.decisions: dict[str, Any] = {}
        """The fields of the `Recipe` so far."""
        self.lost: Floats | None = None
        """As in `Outcome`, but on the scale of the values in hand."""

    def __len__(self) -> int:
        return len(self.active)

    def listed(self, columns: Ints) -> str:
        return listed(self.names, self.active[np.sort(columns)])

    def described(self, columns: Ints) -> str:
        """Such as "column 'a'", or "all 9 columns ('a', ...)"."""
        if len(columns) == 1:
            return f"column {self.listed(columns)}"
        return f"{'all ' if len(columns) == len(self) > 2 else ''}{len(columns):,} columns ({self.listed(columns)})"

    def selection(self, columns: Ints) -> Selection:
        """Some of the columns in play, as a recipe names them."""
        return len(columns) == len(self) or tuple(self.active[columns].tolist())

    def selected(self, selection: Selection | Sequence[int]) -> Ints:
        """The reverse of `selection`, without the columns that have left play."""
        return np.arange(len(self)) if selection is True else np.flatnonzero(np.isin(self.active, selection))

    def reasons(self, derived: Sequence[Derived]) -> dict[int, str]:
        """Why each of these columns, if it is still in play, is to be set aside."""
        why = {column: reason for column, reason, _ in derived}
        return {at: why[self.active[at]] for at in self.selected(list(why)).tolist()}

    def record_aside(self, reasons: dict[int, str], deviations: Floats) -> Ints:
        """Take columns out of play, and return those that stay."""
        for column in sorted(reasons):
            self.set_aside[self.names[self.active[column]]] = reasons[column]
            self.all_units[self.active[column]] = deviations[column]
        kept = np.delete(np.arange(len(self)), list(reasons))
        self.active = self.active[kept]
        self.lost = self.lost[kept] if self.lost is not None and self.lost[kept].any() else None
        return kept

    def note_weak_evidence(self, n_rows: int, worth: float) -> None:
        if len(self) > 1 and (limit := visible_strength(len(self), worth)) > _WEAK_EVIDENCE:
            self.notices.append(
                f"{counted(n_rows, 'row')} can show little about {len(self):,} columns: a link with a partial "
                f"correlation under about {limit:.2f} will be missed, and the edges found are uncertain."
                + (" If the variables are in rows, transpose the table." if n_rows < len(self) else "")
            )

    def outcome(self, units: Floats) -> dict[str, Any]:
        """The fields of an `Outcome`, given the deviations of the columns in play."""
        self.all_units[self.active] = units
        return {
            "names": self.names,
            "active": self.active,
            "units": self.all_units,
            "set_aside": self.set_aside,
            "steps": tuple(self.steps),
            "notices": tuple(self.notices),
            "recipe": Recipe(len(self.names), **self.decisions),
            "lost": self.lost,
        }
