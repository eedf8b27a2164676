"""The option `missing`: values that stand for an empty cell."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from undergraph.errors import InputError, spell
from undergraph.tables.cells import fold, label_text, to_number
from undergraph.tables.columns import Columns, find_columns
from undergraph.tables.lazy import Blanks


class MissingCodes:
    """One value or a list of them, for all columns; or a mapping from a column's name to its own."""

    def __init__(self, columns: Columns, missing: Any) -> None:
        given = missing if isinstance(missing, Mapping) else {}
        self._own = {columns.names[find_columns(columns, "missing", [name])[0]]: _texts(given[name]) for name in given}
        self._shared = _texts(None if isinstance(missing, Mapping) else missing)

    def of(self, name: Hashable) -> set[str]:
        return self._own.get(name, self._shared)

    def blank(self, name: Hashable, cells: pd.Series) -> pd.Series:
        if not (texts := self.of(name)):
            return cells
        return cells.mask(cells.isin([cell for cell in cells.unique() if fold(label_text(cell)) in texts]))

    def numbers(self, names: Sequence[Hashable], coded: Collection[Hashable] = ()) -> Blanks:
        """The numbers among the codes. They do not apply to `coded` columns, whose numbers are ours."""
        return [
            (number, np.array([text in self.of(name) and name not in coded for name in names], bool))
            for text in self._shared.union(*self._own.values())
            if text not in ("yes", "no", "true", "false") and (number := to_number(text)) is not None
        ]


def _texts(given: Any) -> set[str]:
    values = [] if given is None else list(given) if pd.api.types.is_list_like(given) else [given]
    if not all(isinstance(value, str | Real) for value in values):
        raise InputError(f"{spell('missing')} must be a number or a word, or a list of them; it is {given!r}.")
    return {fold(value if isinstance(value, str) else repr(float(value)).removesuffix(".0")) for value in values}
