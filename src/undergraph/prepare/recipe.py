"""The decisions of preparation, which can be stored and applied to other rows."""

from dataclasses import dataclass, fields
from typing import Any, TypeAlias

from undergraph.errors import InputError

Selection: TypeAlias = tuple[int, ...] | bool
"""Some columns by their position in the table, or True for all."""
Derived: TypeAlias = tuple[int, str, tuple[tuple[int, int], ...]]
"""A column that others determine, the reason in words, and each column that it is joined to, with the sign."""


@dataclass(frozen=True)
class Recipe:
    """One field for each step that rests on evidence; its default leaves the step out.

    It holds no mean, spread or table of ranks, so other rows are centred, scaled and ranked by themselves.
    """

    n_columns: int
    codes: tuple[tuple[int, float], ...] = ()
    """Pairs of a column and a value that stands for an empty cell in it."""
    distinct_rows: bool = False
    shares: Selection = ()
    """The columns whose sum is the same in every row."""
    in_time: bool = False
    functions: tuple[Derived, ...] = ()
    sums: tuple[Derived, ...] = ()
    own_means: bool = False
    """Whether each recording is centred on its own mean."""
    changes: tuple[tuple[int, bool], ...] = ()
    """Each column that is replaced by its changes, and whether by those of its logarithm."""
    trend: bool = False
    logged: Selection = ()
    """The columns that grow in proportion to their level, whose trend is that of their logarithm."""
    periods: tuple[float, ...] = ()
    ranked: Selection = ()
    memory: tuple[float, ...] | int = ()
    """The weights of one autoregression for all columns, or the number of lags in each column's own."""
    rescaled: bool = False

    @property
    def joins(self) -> tuple[tuple[int, int, int], ...]:
        """The edges of derived columns, as (column, partner, sign)."""
        return tuple((column, *link) for column, _, links in self.functions + self.sums for link in links)

    def to_json(self) -> dict[str, Any]:
        return {field.name: _nested(list, getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Recipe":
        if unknown := stored.keys() - {field.name for field in fields(cls)}:
            raise InputError(f"The result was prepared by the unknown step {min(unknown)!r}. Upgrade undergraph.")
        return cls(**{name: _nested(tuple, value) for name, value in stored.items()})


def _nested(kind: type, value: Any) -> Any:
    return kind(_nested(kind, each) for each in value) if isinstance(value, list | tuple) else value
