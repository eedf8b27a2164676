"""Turn a long table, with a row for each time and sensor, into one with a column for each sensor."""

from collections.abc import Container, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError
from undergraph.tables.bookkeeping import name_words, names_identifier, names_subject
from undergraph.tables.columns import Columns
from undergraph.tables.kinds import label_key
from undergraph.tables.roles import combined, label_codes
from undergraph.tables.timeline import Timeline

_VARIABLE = {"variable", "sensor", "channel", "parameter", "metric", "measure", "item", "feature", "ticker", "tag"}
_VALUE = {"value", "val", "reading", "measurement"}
_MOST_CELLS = 1 << 29


class Wide(NamedTuple):
    values: Floats
    names: tuple[Hashable, ...]
    rows: Ints
    """For each new row, one of the long table's rows that it was made from."""
    segments: Ints | None
    notice: str


def value_column(columns: Columns, line: Timeline, nodes: list[int], worded: Container[int]) -> int | None:
    """The one column of readings, if the table is long. Beside other nodes, the names must say that it is."""
    numeric = [position for position in nodes if position not in worded]
    called = [position for position in numeric if " ".join(name_words(columns.names[position])) in _VALUE]
    of_variables = any(not _VARIABLE.isdisjoint(name_words(columns.names[position])) for position in line.labels)
    if len(numeric) == 1 and (len(nodes) == 1 or called or of_variables):
        return numeric[0]
    return called[0] if len(called) == 1 and of_variables else None


def pivot(columns: Columns, line: Timeline, codes: Ints | None, values: Floats, name: Hashable) -> Wide:
    """Spread `values` over the label of `line` that names variables. Its other labels and `codes` are recordings.

    On a regular clock, readings less than half a tick apart share a row, as sensors are seldom read at one instant.
    """
    label = max(line.labels, key=lambda position: _likeliness(columns.names[position], columns.column(position)))
    recordings = np.zeros(columns.n_rows, np.int64) if codes is None else codes
    for position in set(line.labels) - {label}:
        recordings = combined(recordings, label_codes(columns.column(position)))
    rows = line.by_time[np.argsort(recordings[line.by_time], kind="stable")]
    apart = np.diff(line.times[rows]) > (line.unit / 2 if line.n_single else 0)
    starts = np.concatenate([[True], apart | (np.diff(recordings[rows]) != 0)])
    spelt = columns.column(label)
    if spelt.dtype.kind == "O" and not isinstance(spelt.dtype, pd.CategoricalDtype):
        spelt = spelt.map({text: label_key(text) for text in spelt.dropna().unique()})
    _, examples, sensors = np.unique(label_codes(spelt)[rows], return_index=True, return_inverse=True)
    shape, by = (int(starts.sum()), len(examples)), columns.names[label]
    cells = pd.Series(values[rows]).groupby((np.cumsum(starts) - 1) * shape[1] + sensors).mean()
    if not 0.9 * len(rows) <= len(cells) or shape[0] * shape[1] > min(_MOST_CELLS, 10 * len(cells)):
        raise InputError(
            f"The table holds one {name!r} for each {by!r} and {line.clock.name!r}, but too few of these times are "
            "shared to give each a column. Round the times to a common clock."
        )
    wide = np.full(shape, np.nan)
    wide.ravel()[cells.index.to_numpy()] = cells.to_numpy()
    labels = columns.column(label).ffill().iloc[rows[examples]].tolist()
    names = tuple(int(text) if isinstance(text, float) and text.is_integer() else text for text in labels)
    notice = f"The table is in long format: each {by!r} became a column of its {name!r}."
    if len(cells) < len(rows):
        notice += f" Readings that repeat a time were averaged: {len(rows) - len(cells):,} of them."
    if len(rows) < len(values):
        notice += f" Readings with no time were left out: {len(values) - len(rows):,} of them."
    return Wide(wide, names, rows[starts], recordings[rows[starts]] if recordings.any() else None, notice)


def _likeliness(name: Hashable, cells: pd.Series) -> tuple[bool, bool, int]:
    """Of two labels, the variables' is named so, or is not named like subjects, or has the fewer levels."""
    is_subject = names_subject(name) or names_identifier(name)
    return not _VARIABLE.isdisjoint(name_words(name)), not is_subject, -cells.nunique()
