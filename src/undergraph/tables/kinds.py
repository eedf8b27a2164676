"""Each column's kind, and the codes of a column that holds labels or worded answers."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError, spell
from undergraph.tables.bookkeeping import names_identifier
from undergraph.tables.cells import MISSING, fold, label_text, tidy
from undergraph.tables.lazy import is_lazy
from undergraph.tables.scales import is_no_answer, numbered_scale, worded_scale
from undergraph.wording import list_names

KINDS = CONTINUOUS, COUNT, ORDINAL, NOMINAL = "continuous", "count", "ordinal", "nominal"
MOST_LEVELS = 250
_EMPTY = MISSING - {"none", "nil"}
"""Among words, "none" is an answer."""
_LONGEST_SCALE = 10
_SAMPLED_CELLS = 1 << 20

Kind = str | tuple[Hashable, ...]
"""One of `KINDS`, or an ordinal column's levels in order."""


class Coded(NamedTuple):
    values: Floats
    kind: str = ""
    """Empty for plain numbers, which have no levels."""
    levels: tuple[Hashable, ...] = ()


def as_kind(kind: Any) -> Kind:
    if isinstance(kind, str) and kind.lower() in KINDS:
        return kind.lower()
    if pd.api.types.is_list_like(kind, allow_sets=False) and len(set(map(label_key, kind))) == len(kind) > 1:
        return tuple(kind)
    raise InputError(
        f"{spell('kinds')} holds {kind!r}. A kind is one of {list_names(KINDS)}, or a list of distinct levels in order."
    )


def label_key(label: object) -> str:
    """Labels that differ only in case or a final point are one, except for short codes such as AA, Aa and aa."""
    text = tidy(label_text(label))
    return fold(text).removesuffix(".") if len(set(text.lower())) > 2 or text.lower() == "no" else text


def by_kind(name: Hashable, cells: pd.Series, kind: Kind | None) -> Coded | None:
    """A column whose levels are declared, ordered by its type, or the answers on a scale. None for any other."""
    if kind == NOMINAL:
        if (coded := categories(cells)) is None:
            raise InputError(
                f"Column {name!r} has {cells.nunique():,} levels, and a nominal one may have {MOST_LEVELS}. "
                f"Use broader groups, or pass {spell(drop=name)}."
            )
        return coded
    if isinstance(kind, tuple):
        return _in_order(name, cells, kind)
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
        levels = tuple(level for level in cells.dtype.categories.tolist() if not is_no_answer(fold(str(level))))
        return Coded(_recode(cells.cat.codes, pd.Index(levels).get_indexer(cells.cat.categories)), ORDINAL, levels)
    return _scale(cells) if cells.dtype.kind == "O" and not names_identifier(name) else None


def _recode(codes: Ints, positions: Sequence[float]) -> Floats:
    """Each cell's new code, from that of its label; -1 stands for none."""
    table = np.array([*positions, -1], float)
    return np.where(table < 0, np.nan, table)[codes]


def _scale(cells: pd.Series) -> Coded | None:
    codes, distinct = cells.array.factorize()
    labels = list(map(str, distinct[:MOST_LEVELS]))
    folded = list(map(fold, labels))
    answers = sorted({text for text in folded if text not in _EMPTY and not is_no_answer(text)})
    if len(answers) < 2 or len(distinct) > MOST_LEVELS:
        return None
    if (numbers := numbered_scale(answers)) is not None:
        number = dict(zip(answers, numbers, strict=True))
        return Coded(np.array([*(number.get(text, np.nan) for text in folded), np.nan])[codes])
    if (scores := worded_scale(answers)) is None or len(steps := sorted(set(scores))) < 2:
        return None
    step = {answer: steps.index(score) for answer, score in zip(answers, scores, strict=True)}
    positions = [step.get(text, -1) for text in folded]
    spelling = dict(sorted(zip(positions, map(tidy, labels), strict=True), reverse=True))
    return Coded(_recode(codes, positions), ORDINAL, tuple(spelling[at] for at in range(len(steps))))


def _in_order(name: Hashable, cells: pd.Series, levels: tuple[Hashable, ...]) -> Coded:
    codes, labels = pd.factorize(cells)
    position = {label_key(level): at for at, level in enumerate(levels)}
    for label in labels.tolist():
        if not (label_key(label) in position or fold(str(label)) in MISSING or is_no_answer(fold(str(label)))):
            raise InputError(
                f"Column {name!r} holds {label!r}, which is not among its levels {list_names(levels)}. "
                f"Add it to them, or pass {spell(missing=label)}."
            )
    return Coded(_recode(codes, [position.get(label_key(label), -1) for label in labels]), ORDINAL, levels)


def categories(cells: pd.Series) -> Coded | None:
    """Codes in the sorted order of the labels, which the order of the rows cannot change. None for too many."""
    codes, distinct = pd.factorize(cells)
    if len(distinct) > MOST_LEVELS:
        return None
    labels = [tidy(label) if isinstance(label, str) else label for label in distinct.tolist()]
    labels = [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]
    empty = _EMPTY - {"-"} if all(len(str(label)) <= 1 for label in labels) else _EMPTY  # An alignment's gap.
    numbers = all(isinstance(label, int | float) for label in labels)
    spelling: dict[str, Hashable] = {}
    for label in sorted(labels, key=None if numbers else lambda label: (fold(str(label)), str(label))):
        if fold(str(label)) not in empty:
            spelling.setdefault(label_key(label), label)
    position = {key: at for at, key in enumerate(spelling)}
    return Coded(
        _recode(codes, [position.get(label_key(label), -1) for label in labels]), NOMINAL, tuple(spelling.values())
    )


def kinds_of_numbers(values: Any) -> Any:
    """An index into `KINDS` for each numeric column. It describes the column; a large table is judged by a sample.

    Whole numbers within 10 of zero are ordinal, unless they are mostly 0 and not binary. Others that come down to
    between 0 and 10 are counts.
    """
    if is_lazy(values):
        return np.zeros(values.shape[1], int)
    if sp.issparse(values):
        whole = (values.data >= 0) & (values.data == np.rint(values.data)) | np.isnan(values.data)
        return np.where(np.diff(np.concatenate([[0], np.cumsum(~whole)])[values.indptr]), 0, KINDS.index(COUNT))
    kinds = np.zeros(values.shape[1], int)
    candidates = np.flatnonzero(~(values[0] > np.floor(values[0])))
    n_sampled = max(_SAMPLED_CELLS // max(len(candidates), 1), 2 * _LONGEST_SCALE)
    sample = values[:: len(values) // n_sampled + 1][:, candidates]
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    whole = ~(sample > np.floor(sample)).any(axis=0)
    kinds[candidates[whole & (low >= 0) & (low <= _LONGEST_SCALE)]] = KINDS.index(COUNT)
    events = (low == 0) & (high > 1) & (2 * np.count_nonzero(sample, axis=0) < len(sample))
    kinds[candidates[whole & ~events & (low >= -_LONGEST_SCALE) & (high <= _LONGEST_SCALE)]] = KINDS.index(ORDINAL)
    return kinds
