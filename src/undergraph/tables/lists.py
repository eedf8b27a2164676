"""Read files of labels: edge lists, and tables that describe nodes."""

import re
from collections.abc import Collection, Container, Hashable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from undergraph.arrays import Floats
from undergraph.errors import InputError, spell
from undergraph.tables.cells import fold, key, parse_column, to_number
from undergraph.tables.columns import FILE_ROWS, Columns
from undergraph.tables.files import File, read_file
from undergraph.tables.matrix import as_matrix
from undergraph.tables.text import DELIMITERS, Reading
from undergraph.wording import list_names

Spelling: TypeAlias = Literal["exact", "merge"] | None
"""What to do with labels that differ only in case or a final point: tell them apart, join them, or refuse."""

_ENDS = [("source", "target"), ("from", "to"), ("parent", "child"), ("src", "dst"), ("node1", "node2"), ("u", "v")]
_COORDINATES = ("x", "y", "lat", "latitude", "lon", "long", "lng", "longitude")
_NODE_COLUMNS = ("node", "name", "id", "group", "label", *_COORDINATES)
_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:[.,]00?)?(?:e\+?00?)?")


class _Labels(NamedTuple):
    frame: pd.DataFrame
    """Text, unless the file stores types. Without a header the columns are numbered from 0."""
    header_known: bool
    decimal: str
    notices: tuple[str, ...]


def read_labels(path: File, reading: Reading, known: Collection[str], delimiters: str = DELIMITERS) -> _Labels:
    found = read_file(path, reading, known, delimiters)
    if isinstance(found, Columns):
        texts = {name: found.column(at).to_numpy(object, na_value="") for at, name in enumerate(found.names)}
        frame = pd.DataFrame(texts, found.row_labels, dtype=object)
        header_known = reading.header_row is not None or isinstance(found.names[0], str)
        return _Labels(frame, header_known, found.decimal or ".", found.notices)
    if not isinstance(found, np.ndarray | pd.DataFrame) or found.ndim not in (1, 2):
        raise InputError(f"{path} must hold a list of labels, or a table of them.")
    return _Labels(pd.DataFrame(found), True, ".", ())


def with_header(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its first row as the columns' names."""
    return frame.iloc[1:].set_axis([name or f"column {at + 1}" for at, name in enumerate(frame.iloc[0])], axis=1)


def one_spelling(labels: pd.Series, spelling: Spelling) -> pd.Series:
    """Give one spelling to labels that mean the same, such as 12 and 12.0."""
    distinct = labels.value_counts(sort=False).sort_values(ascending=False, kind="stable").index.tolist()
    if spelling == "exact" or not all(isinstance(label, str) for label in distinct):
        return labels
    usual: dict[str, str] = {}
    respelled = {}
    for label in distinct:
        first = usual.setdefault(fold(label).removesuffix("."), label)
        if whole := _WHOLE_NUMBER.fullmatch(fold(label)):
            first = whole[1]
        elif first != label and spelling is None:
            if len(label) == 1:  # Letters of an alphabet.
                continue
            raise InputError(
                f"The labels {first!r} and {label!r} (row {labels.index[labels == label][0]}) differ only in "
                f"spelling. Pass {spell(labels='merge')} if they mean the same, or {spell(labels='exact')} if not."
            )
        if first != label:
            respelled[label] = first
    return labels.map(lambda label: respelled.get(label, label)) if respelled else labels


class Edges(NamedTuple):
    pairs: list[tuple[Hashable, Hashable]]
    nodes: tuple[Hashable, ...]
    notices: tuple[str, ...]


def read_edges(path: File, reading: Reading, *, labels: Spelling = None, nodes: Container[str] = ()) -> Edges:
    """Pairs of nodes: from the columns named source and target, or the like, or else from the first two.

    An adjacency matrix is taken too. `nodes`, where they are known, tell a first edge from a header.
    """
    frame, header_known, _, notices = read_labels(path, reading, {name for pair in _ENDS for name in pair})
    by_key = {key(name): name for name in frame}
    ends = next(([by_key[name] for name in pair] for pair in _ENDS if by_key.keys() >= set(pair)), None)
    if ends is None and (matrix := _adjacency(frame, header_known)) is not None:
        values, labelled = matrix
        pairs = [(labelled[first], labelled[second]) for first, second in np.argwhere(np.triu(values))]
        return Edges(pairs, labelled, (*notices, "The file was read as an adjacency matrix."))
    if ends is None:
        if _starts_with_row_numbers(frame):
            frame = frame.iloc[:, 1:]
        if frame.shape[1] < 2:
            raise InputError("An edge list needs two columns, with a row for each edge: source,target.")
        if not header_known and nodes:
            frame = frame if any(name in nodes for name in frame.iloc[0, :2]) else with_header(frame)
        elif not header_known:
            _refuse_doubtful_header(frame.iloc[:, :2])
        ends = list(frame.columns[:2])
        _refuse_measurements(frame[ends])
    blank = (frame[ends].isna() | (frame[ends] == "")).any(axis=1)
    if blank.any():
        raise InputError(f"Row {frame.index[blank][0]} names only one end of its edge. Complete or remove that row.")
    names = one_spelling(pd.concat([frame[ends[0]], frame[ends[1]]]), labels).tolist()
    pairs = list(zip(names[: len(frame)], names[len(frame) :], strict=True))
    return Edges(pairs, tuple(dict.fromkeys(node for pair in pairs for node in pair)), notices)


def _refuse_measurements(ends: pd.DataFrame) -> None:
    """Nodes are seldom named by fractions."""
    numbers = ends.apply(pd.to_numeric, errors="coerce")
    if len(ends) >= 5 and (2 * numbers.where(numbers % 1 > 0).nunique() > len(ends)).any():
        raise InputError(
            "The first two columns hold measurements, not names of nodes. An edge list has a row for each edge, "
            "under the header source,target."
        )


def _adjacency(frame: pd.DataFrame, header_known: bool) -> tuple[Floats, tuple[Hashable, ...]] | None:
    """The matrix, if the table is one. A list of three weighted edges is square too, but has no zero diagonal."""
    for table in (frame,) if header_known else (frame, with_header(frame)):
        if len(table) >= 2 and table.shape[1] - len(table) in (0, 1):
            try:
                values, names = as_matrix(table.rename_axis(FILE_ROWS))
            except InputError:
                if len(table) >= 6 and (header_known or table is not frame):
                    raise
            else:
                if len(values) > 3 or not np.diag(values).any():
                    return values, names
    return None


def _starts_with_row_numbers(frame: pd.DataFrame) -> bool:
    """Numbered nodes can count up too, but then they return in the second column."""
    if frame.shape[1] < 3:
        return False
    first, second, third = (frame.iloc[:, position] for position in range(3))
    if first.name == "column 1":
        return True
    counts = (np.diff(parse_column(first[1:], ".").numbers) > 0).all()
    return bool(counts and third.isin(set(second)).any() and second.isin(set(first)).mean() <= 0.5)


def _refuse_doubtful_header(ends: pd.DataFrame) -> None:
    """A first row whose labels never return may be a header, or an edge apart from the rest."""
    first = ends.iloc[0].tolist()
    numbers = all(to_number(fold(cell)) is not None for cell in first)
    if len(ends) > 1 and not numbers and not ends.iloc[1:].isin(first).any(axis=None):
        raise InputError(
            f"Cannot tell whether {list_names(first)} in row {ends.index[0]} is the header or an edge. "
            f"Pass {spell(header_row=int(ends.index[0]))} if it is the header, or {spell(header_row=0)} if not."
        )


def _numbers(frame: pd.DataFrame, name: Hashable, decimal: str) -> Any:
    parsed = parse_column(frame[name], decimal)
    for row in np.flatnonzero(parsed.words | np.isinf(parsed.numbers))[:1]:
        cell = frame[name].iloc[row]
        raise InputError(f"Column {name!r} holds {cell!r} in row {frame.index[row]}, which is not a finite number.")
    return parsed.numbers


def read_nodes(path: File, reading: Reading | None = None) -> pd.DataFrame:
    """A table with a row for each node. Coordinates become numbers, and all else stays text."""
    frame, header_known, decimal, _ = read_labels(path, reading or Reading(), _NODE_COLUMNS)
    if not header_known and len(frame) > 1:
        rest = frame.iloc[:, 1:]
        numeric = any(to_number(fold(cell), decimal) is not None for cell in rest.iloc[0])
        if not numeric and not (rest.iloc[1:] == rest.iloc[0]).any(axis=None):
            frame = with_header(frame)
    for name in [name for name in frame if 2 * frame[name].nunique() <= len(frame)]:
        frame = frame.assign(**{name: one_spelling(frame[name], "merge")}) if isinstance(name, str) else frame
    coordinates = [name for name in frame if key(name) in _COORDINATES]
    return frame.assign(**{name: _numbers(frame, name, decimal) for name in coordinates}).reset_index(drop=True)
