"""A table with a row for each observation becomes sequences of states."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undergraph.arrays import Ints
from undergraph.errors import InputError
from undergraph.tables.bookkeeping import ROLE_WORDS, name_words
from undergraph.tables.cells import fold, is_date, key, parse_column, to_number
from undergraph.tables.columns import as_columns, find_name
from undergraph.tables.lists import File, Spelling, one_spelling, read_labels, with_header
from undergraph.tables.roles import segment_codes
from undergraph.tables.text import Reading
from undergraph.wording import list_names

_STATES = ("state", "states", "status", "label", "symbol", "event", "page", "location", "node", "zustand", "etat")
_FAILED_FORMULAS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!")
_NO_STATE = ("", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "<NA>", "NULL", "null")


class States(NamedTuple):
    states: Any
    """A label for each observation, None where it is missing."""
    segments: Ints | None
    notices: tuple[str, ...]


def read_states(
    path: File,
    reading: Reading,
    *,
    state: str | None = None,
    segments: list[str] | None = None,
    labels: Spelling = None,
) -> States:
    """A column of states, and the sequence that each row belongs to."""
    frame, header_known, _, notices = read_labels(path, reading, {*_STATES, *ROLE_WORDS}, ",;\t|")
    if not header_known and len(frame) > 1 and not (frame.iloc[1:] == frame.iloc[0]).any(axis=None):
        first = frame.iloc[0].tolist()
        if not any(to_number(fold(cell)) is not None for cell in first):
            frame = with_header(frame)
            notices += (f"{list_names(first)} was taken as the header. If it is a state, pass header_row=0.",)
    if frame.empty:
        raise InputError("The file has no rows of data.")
    names = list(frame.columns)
    sequence = [names[find_name(names, "segments", name)] for name in segments or ()]
    if state is not None:
        chosen = names[find_name(names, "state", state)]
    else:
        chosen = _state_column(frame.drop(columns=sequence))
    if segments is None:
        sequence = _sequence_columns(frame.drop(columns=[chosen]))
    if len(names) > 1:
        separate = f", and their sequences from {list_names(sequence)}" if sequence else ", as one sequence"
        notices += (f"The states were read from the column {chosen!r}{separate}.",)
    states = frame[chosen]
    for row, cell in states[states.isin(_FAILED_FORMULAS)].items():
        raise InputError(f"Row {row} holds {cell!r} in place of a state. Correct or empty that cell.")
    states = one_spelling(_with_gaps(states), labels)
    values = states.to_numpy(object, na_value=None) if states.dtype == object or states.hasnans else states.to_numpy()
    if not sequence:
        return States(values, None, notices)
    source = as_columns({name: one_spelling(_with_gaps(frame[name]), labels) for name in sequence})
    codes = segment_codes(source, list(range(len(sequence))))
    order = np.argsort(codes, kind="stable")
    return States(values[order], codes[order], notices)


def _with_gaps(labels: pd.Series) -> pd.Series:
    return labels.mask(labels.isin(_NO_STATE))


def _is_sequence_name(name: Hashable) -> bool:
    return ROLE_WORDS.get((name_words(name) or [""])[-1]) == "sequence"


def _in_blocks(cells: pd.Series) -> bool:
    """Whether each label fills one unbroken stretch of several rows."""
    codes = pd.factorize(cells[cells != ""])[0]
    return bool((np.diff(codes) >= 0).all() and 1 <= codes.max(initial=0) < len(cells) / 2)


def _varies(cells: pd.Series) -> bool:
    """Whether a column could hold states: it is mostly filled, with a few labels that each return."""
    return bool(1 < cells.nunique() < len(cells) / 2 and (cells != "").mean() > 0.5)


def _is_clock(name: Hashable, cells: pd.Series) -> bool:
    if any(ROLE_WORDS.get(word) == "clock" for word in name_words(name)) or is_date(fold(str(cells.iloc[0]))):
        return True
    steps = np.diff(parse_column(cells.iloc[:1000], ".").numbers)
    return len(steps) > 2 and bool((steps > 0).all() or np.mean(steps == 1) > 0.9)


def _state_column(frame: pd.DataFrame) -> Hashable:
    names = list(frame.columns)
    for known in _STATES:
        if matches := [name for name in names if key(name) == known]:
            return matches[0]
    if len(names) > 1:
        names = [name for name in names if not _is_sequence_name(name) and not _is_clock(name, frame[name])]
    if len(names) > 1:
        names = [name for name in names if not _in_blocks(frame[name]) and _varies(frame[name])]
    if len(names) != 1:
        raise InputError(
            f"Cannot tell which of the columns {list_names(list(frame.columns))} holds the states. Name it with "
            "state=NAME. The file needs a row for each observation."
        )
    return names[0]


def _sequence_columns(frame: pd.DataFrame) -> list[Hashable]:
    """Columns that are named as sequences and repeat their labels; failing that, those that come in blocks."""
    named = [name for name in frame if _is_sequence_name(name) and 2 * frame[name].nunique() <= len(frame)]
    return named or [name for name in frame if _in_blocks(frame[name]) and not _is_clock(name, frame[name])][:1]
