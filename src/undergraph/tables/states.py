"""A table with a row for each observation becomes sequences of states."""

import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undergraph.errors import InputError, spell
from undergraph.tables.bookkeeping import ROLE_WORDS, name_words
from undergraph.tables.cells import fold, is_date, key, parse_column, to_number
from undergraph.tables.clock import order_rows
from undergraph.tables.columns import as_columns, find_name
from undergraph.tables.lists import File, Spelling, one_spelling, read_labels, with_header
from undergraph.tables.roles import resolve, segment_codes
from undergraph.tables.text import Reading
from undergraph.wording import list_names

_STATES = ("state", "states", "status", "label", "symbol", "event", "page", "location", "node", "zustand", "etat")
_FAILED_FORMULAS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!")
_NO_STATE = ("", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "<NA>", "NULL", "null")


class States(NamedTuple):
    states: Any
    """A label for each observation, None where it is missing."""
    segments: Any
    notices: tuple[str, ...]


def read_states(
    path: File,
    reading: Reading,
    *,
    state: str | None = None,
    segments: Any = None,
    labels: Spelling = None,
    time: Any = None,
) -> States:
    """The states in a file, by sequence and in order of time."""
    frame, header_known, _, notices = read_labels(path, reading, {*_STATES, *ROLE_WORDS}, ",;\t|")
    if not header_known and len(frame) > 1 and not (frame.iloc[1:] == frame.iloc[0]).any(axis=None):
        first = frame.iloc[0].tolist()
        if not any(to_number(fold(cell)) is not None for cell in first):
            frame = with_header(frame)
            notices += (f"{list_names(first)} was taken as the header. If it is a state, pass {spell(header_row=0)}.",)
    if frame.empty:
        raise InputError("The file has no rows of data.")

    def tidied(cells: pd.Series) -> pd.Series:
        for row, cell in cells[cells.isin(_FAILED_FORMULAS)].items():
            raise InputError(f"Row {row} holds {cell!r} in place of a label. Correct or empty that cell.")
        return one_spelling(cells.mask(cells.isin(_NO_STATE)), labels)

    return _from_frame(frame, state, segments, time, notices, tidied)


def as_states(given: Any, segments: Any = None, time: Any = None, state: Any = None) -> States:
    """What `fit_chain` was given, in order of time. Sequences that come with no clock are left as they are."""
    if isinstance(given, os.PathLike) or (isinstance(given, str) and os.path.isfile(given)):
        return read_states(Path(given), Reading(), state=state, segments=segments, time=time)
    if isinstance(given, np.ndarray) and _holds_walk_and_state(given):
        notice = "The array was read as rows of (walk, state). For walks of two states each, pass it as a list."
        return _from_frame(pd.DataFrame(given), 1, given[:, 0] if segments is None else segments, time, (notice,))
    if isinstance(given, pd.Series) and _labels_rows(given.index):
        given = given.to_frame("state")
    elif not hasattr(given, "columns") and time is not None and not isinstance(time, bool):
        given = pd.DataFrame({"state": list(given)})
    if hasattr(given, "columns"):
        frame = (
            given if isinstance(given, pd.DataFrame) else pd.DataFrame({name: given[name] for name in given.columns})
        )
        state = frame.columns[0] if state is None and len(frame.columns) == 1 else state
        return _from_frame(frame.reset_index() if _labels_rows(frame.index) else frame, state, segments, time)
    return States(given, segments, ())


def _from_frame(
    frame: pd.DataFrame,
    state: Hashable,
    segments: Any,
    time: Any,
    notices: tuple[str, ...] = (),
    tidied: Callable[[pd.Series], pd.Series] = lambda cells: cells,
) -> States:
    """`segments` and `time` are names, or have an entry for each row."""
    names, columns = list(frame.columns), as_columns(frame)
    source, positions = resolve(columns, "segments", segments)
    sequence = [names[at] for at in positions if source is columns]
    others = frame.drop(columns=sequence)
    chosen = _state_column(others) if state is None else names[find_name(names, "state", state)]
    if segments is None:
        sequence = _sequence_columns(others.drop(columns=[chosen]))
    if sequence:
        source, positions = as_columns({name: tidied(frame[name]) for name in sequence}), list(range(len(sequence)))
    if len(names) > 1:
        separate = f", and their sequences from {list_names(sequence)}" if sequence else ""
        notices += (f"The states were read from the column {chosen!r}{separate}.",)
    rest = frame.drop(columns=[chosen, *sequence])
    order = order_rows(rest, time=time, segments=segment_codes(source, positions) if positions else None)
    states = tidied(frame[chosen])
    values = states.to_numpy(object, na_value=None) if states.dtype == object or states.hasnans else states.to_numpy()
    return States(values[order.rows], order.segments, notices + order.notices)


def _labels_rows(index: pd.Index) -> bool:
    return any(index.names) or isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)


def _holds_walk_and_state(array: Any) -> bool:
    """Two columns of different labels, the first in blocks or in turns. Pairs of (from, to) share their labels."""
    if array.ndim != 2 or array.shape[1] != 2 or array.dtype == object:
        return False
    walks, states = (pd.Series(column) for column in array.T)
    codes = pd.factorize(walks)[0]
    in_turns = (
        len(codes) > 2 * (codes.max(initial=0) + 1) and (codes == np.arange(len(codes)) % (codes.max() + 1)).all()
    )
    in_order = states.groupby(codes).is_monotonic_increasing.all()  # As sorted pairs are.
    return bool((_in_blocks(walks) or in_turns) and set(walks) != set(states) and not in_order)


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
    steps = np.diff(parse_column(cells.iloc[:1000].astype(str), ".").numbers)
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
            f"Cannot tell which of the columns {list_names(list(frame.columns))} holds the states. A chain has one "
            f"column of them, with a row for each observation; name it with {spell(state=...)}."
        )
    return names[0]


def _sequence_columns(frame: pd.DataFrame) -> list[Hashable]:
    """Columns that are named as sequences and repeat their labels; failing that, those that come in blocks."""
    named = [name for name in frame if _is_sequence_name(name) and 2 * frame[name].nunique() <= len(frame)]
    return named or [name for name in frame if _in_blocks(frame[name]) and not _is_clock(name, frame[name])][:1]
