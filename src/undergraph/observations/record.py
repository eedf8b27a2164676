"""What preparation hands to the solvers, and the record that it keeps on the way."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.covariance import SampleCorrelation
from undergraph.wording import counted

_WEAK_EVIDENCE = 0.33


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
    names: Sequence[Hashable] = ()
    lost: Floats | None = None
    """Directions that were projected out of the rows, as centring does; shape (active, directions), standardised.

    The correlation holds a first guess at the variation along them, which a fitted graph improves.
    """


def visible_strength(n_nodes: int, n_samples: float) -> float:
    """The partial correlation that stands out from the largest one that chance gives some pair."""
    return math.tanh(math.sqrt((2 * math.log(n_nodes * (n_nodes - 1) / 2) + 4) / max(n_samples - 2, 1)))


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
        self.lost: Floats | None = None
        """As in `Prepared`, but on the scale of the values in hand."""

    @staticmethod
    def resuming(prepared: Prepared) -> "Record":
        record = Record(prepared.names)
        record.active, record.all_units, record.lost = prepared.active, prepared.units.copy(), prepared.lost
        record.set_aside = dict(prepared.set_aside)
        record.steps, record.notices = list(prepared.steps), list(prepared.notices)
        return record

    def __len__(self) -> int:
        return len(self.active)

    def listed(self, columns: Ints) -> str:
        return listed(self.names, self.active[np.sort(columns)])

    def described(self, columns: Ints) -> str:
        """Such as "column 'a'", or "all 9 columns ('a', ...)"."""
        if len(columns) == 1:
            return f"column {self.listed(columns)}"
        return f"{'all ' if len(columns) == len(self) > 2 else ''}{len(columns):,} columns ({self.listed(columns)})"

    def record_aside(self, reasons: dict[int, str], deviations: Floats) -> Ints:
        """Take columns out of play, and return those that stay."""
        for column in sorted(reasons):
            self.set_aside[self.names[self.active[column]]] = reasons[column]
            self.all_units[self.active[column]] = deviations[column]
        kept = np.delete(np.arange(len(self)), list(reasons))
        self.active = self.active[kept]
        self.lost = None if self.lost is None else self.lost[kept]
        return kept

    def note_weak_evidence(self, n_rows: int, worth: float) -> None:
        if len(self) > 1 and (limit := visible_strength(len(self), worth)) > _WEAK_EVIDENCE:
            self.notices.append(
                f"{counted(n_rows, 'row')} can show little about {len(self):,} columns: a link with a partial "
                f"correlation under about {limit:.2f} will be missed, and the edges found are uncertain."
                + (" If the variables are in rows, transpose the table." if n_rows < len(self) else "")
            )

    def prepared(self, correlation: SampleCorrelation, units: Floats, n_rows: int) -> Prepared:
        self.all_units[self.active] = units
        return Prepared(
            correlation, self.active, self.all_units, n_rows, self.set_aside, tuple(self.steps), tuple(self.notices),
            names=self.names, lost=self.lost,
        )  # fmt: skip
