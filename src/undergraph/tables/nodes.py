"""Decide which columns are nodes, and give each as numbers."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from undergraph.arrays import Floats
from undergraph.errors import InputError, spell
from undergraph.tables.bookkeeping import (
    CATEGORIES,
    IDENTIFIERS,
    TEXT,
    find_bookkeeping,
    names_identifier,
    names_subject,
)
from undergraph.tables.columns import Columns, find_columns, holds_objects, without
from undergraph.tables.conversion import StrayCellError, convert, merged
from undergraph.tables.dates import are_dates
from undergraph.tables.kinds import KINDS, NOMINAL, ORDINAL, Coded, Kind, as_kind, by_kind, categories, kinds_of_numbers
from undergraph.tables.lazy import blanked
from undergraph.tables.missing import MissingCodes

_MOST_DENSE_CELLS = 1 << 27


@dataclass(frozen=True)
class Nodes:
    columns: Columns
    """With every node in the block."""
    aside: dict[int, str]
    """The reason why each other column is no node."""
    kinds: dict[int, str]
    """Those that are declared, or that follow from a column's words."""
    levels: dict[int, tuple[Hashable, ...]]
    codes: MissingCodes

    def values(self) -> tuple[Any, tuple[Hashable, ...]]:
        values, names = without(self.columns, list(self.aside))
        return blanked(values, self.codes.numbers(names, {self.columns.names[at] for at in self.levels})), names

    def positions(self) -> Any:
        return np.setdiff1d(self.columns.numeric, list(self.aside), assume_unique=True)

    def all_kinds(self, values: Any) -> tuple[str, ...] | None:
        kinds, positions = kinds_of_numbers(values), self.positions()
        known = [position for position in self.kinds if position not in self.aside]
        kinds[np.searchsorted(positions, known)] = [KINDS.index(self.kinds[position]) for position in known]
        return tuple(np.array(KINDS, object)[kinds]) if kinds.any() else None


def declared_kinds(columns: Columns, kinds: Any) -> dict[int, Kind]:
    """The kinds that the option gives by name."""
    named = kinds.items() if isinstance(kinds, Mapping) else ()
    return {find_columns(columns, "kinds", [name])[0]: as_kind(kind) for name, kind in named}


def choose_nodes(
    columns: Columns, aside: dict[int, str], kept: set[int], kinds: Any, codes: MissingCodes, *, nominal: bool
) -> Nodes:
    """Columns that are `kept` are used or refused. One kind for all leaves out what would be set aside anyway."""
    declared, aside = declared_kinds(columns, kinds), dict(aside)
    shared = None if kinds is None or isinstance(kinds, Mapping) else as_kind(kinds)
    if sp.issparse(columns.block) and math.prod(columns.block.shape) > _MOST_DENSE_CELLS:
        nominal = False  # Codes beside its numbers would make it dense.
    others = dict(columns.others)
    for position in sorted(others.keys() - aside.keys()):
        name = columns.names[position]
        if holds_objects(others[position]):
            raise InputError(f"Column {name!r} holds lists or other objects, not numbers. Pass {spell(drop=name)}.")
        others[position] = codes.blank(name, others[position])
    columns, coded = replace(columns, others=others), {}

    def take(position: int, kind: Kind | None) -> None:
        result = _code(columns, position, kind, codes, kept=position in kept, nominal=nominal)
        if isinstance(result, str):
            aside[position] = result
        else:
            coded[position] = result

    recodes = shared == NOMINAL or isinstance(shared, tuple)
    for position in sorted(others.keys() - aside.keys()):
        name = columns.names[position]
        is_answer = recodes and not names_identifier(name) and not are_dates(others[position])
        take(position, declared.get(position, shared if is_answer else None))
    columns = merged(columns, {position: column.values for position, column in coded.items()})
    worded = {position: column for position, column in coded.items() if column.kind}
    coded.clear()
    for index, reason in find_bookkeeping(columns).items():
        if (position := int(columns.numeric[index])) not in {*kept, *aside, *worded}:
            if reason == CATEGORIES and nominal and shared is None:
                take(position, None)
            elif reason != CATEGORIES or shared is None:
                aside[position] = IDENTIFIERS if reason == CATEGORIES else reason
    if shared is not None:
        declared = dict.fromkeys(columns.numeric.tolist(), shared) | declared
    declared = {position: kind for position, kind in declared.items() if position not in aside}
    for position, kind in declared.items():
        if position not in worded and (kind == NOMINAL or isinstance(kind, tuple)):
            take(position, kind)
    columns = merged(columns, {position: column.values for position, column in coded.items()})
    worded |= coded
    known = {at: kind for at, kind in declared.items() if isinstance(kind, str)}
    known |= {at: column.kind for at, column in worded.items() if column.kind == NOMINAL or at not in known}
    return Nodes(columns, aside, known, {position: column.levels for position, column in worded.items()}, codes)


def _code(
    columns: Columns, position: int, kind: Kind | None, codes: MissingCodes, *, kept: bool, nominal: bool
) -> Coded | str:
    """A column as numbers, or the reason to set it aside."""
    name, cells, is_text = columns.names[position], columns.column(position), position in columns.others
    cells = cells if is_text else codes.blank(name, cells)
    if kind == NOMINAL and not nominal:
        raise InputError(f"Column {name!r} is nominal, and this call needs numbers. Pass {spell(drop=name)}.")
    if (coded := by_kind(name, cells, kind)) is not None:
        return coded
    try:
        result = convert(columns, position, kept=kind is not None) if is_text else IDENTIFIERS
    except StrayCellError as error:
        if kind is not None or not (nominal and error.may_be_labels):
            raise
        result = TEXT
    if isinstance(result, str) and nominal and (result in (TEXT, CATEGORIES) or not is_text):
        if names_subject(name) and not kept:
            return IDENTIFIERS
        labels = by_kind(name, cells, NOMINAL) if kept else categories(cells)
        if labels is not None and (kept or _recur(labels)):
            is_binary = len(labels.levels) <= 2  # As 0 and 1, its edges have a sign.
            return labels._replace(kind=ORDINAL) if is_binary else labels
    if isinstance(result, str) and kept:
        result = convert(columns, position, kept=True)
    return result if isinstance(result, str) else Coded(result)


def _recur(labels: Coded) -> bool:
    """Whether labels are categories, and neither names nor free text: letters, or used twice each on average."""
    letters = all(len(str(level)) == 1 for level in labels.levels)
    return len(labels.levels) > 1 and (letters or 2 * len(labels.levels) <= np.isfinite(labels.values).sum())


def covariate_matrix(columns: Columns, positions: list[int], codes: MissingCodes) -> Floats:
    """A column for each numeric covariate, and an indicator for each level but the first of a categorical one."""
    parts = []
    for position in positions:
        name = columns.names[position]
        cells = codes.blank(name, columns.column(position))
        alone, is_numeric = replace(columns, others={position: cells}), cells.dtype.kind in "fiub"
        values = cells.to_numpy(float, na_value=np.nan) if is_numeric else convert(alone, position)
        if isinstance(values, str) and cells.dtype.kind == "M":
            values = convert(alone, position, kept=True)
        if isinstance(values, str):
            labels, levels = pd.factorize(cells, use_na_sentinel=False)
            if 2 * len(levels) > columns.n_rows:
                raise InputError(
                    f"The covariate {name!r} has {len(levels):,} different labels in {columns.n_rows:,} rows, so "
                    "adjusting for it would leave too little. Use broader groups, or leave it out."
                )
            parts.append(labels[:, None] == np.arange(1, len(levels)))
        elif not np.isfinite(values).all():
            row = columns.row_name(int(np.argmin(np.isfinite(values))))
            raise InputError(f"The covariate {name!r} has no finite value in {row}. Fill that cell, or remove the row.")
        else:
            parts.append(values[:, None])
    return np.hstack(parts, dtype=float)
