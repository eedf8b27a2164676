"""Sequences of states become counts of transitions."""

from collections.abc import Hashable, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError
from undergraph.processes import MAX_NODES
from undergraph.wording import counted


@dataclass(frozen=True)
class Walks:
    labels: tuple[Hashable, ...]
    """Sorted, if they can be; otherwise in the order of first appearance."""
    steps: Ints
    """Each observed transition, as from * len(labels) + to."""
    n_observations: int
    n_walks: int
    n_missing: int

    @property
    def description(self) -> str:
        skipped = f", and none across {counted(self.n_missing, 'missing state')}" if self.n_missing else ""
        return f"Counted {counted(len(self.steps), 'transition')} within {counted(self.n_walks, 'sequence')}{skipped}."

    def counts(self, among: Ints | slice = slice(None)) -> Floats:
        n_states = len(self.labels)
        return np.bincount(self.steps[among], minlength=n_states**2).reshape(n_states, n_states).astype(float)


def read_walks(states: Any, segments: Any = None) -> Walks:
    """No step is counted between two sequences, or across a missing state."""
    if hasattr(states, "columns"):
        states, segments = _from_frame(states, segments)
    flat, walk = _flattened(states)
    try:
        codes, labels = pd.factorize(flat)
    except TypeError as error:
        raise InputError(
            f"States must be labels, such as words or whole numbers, or lists of labels ({error})."
        ) from None
    if len(labels) > MAX_NODES:
        raise InputError(
            f"There are {len(labels):,} distinct states, and a chain may have {MAX_NODES}. "
            "Merge the rare ones or, if these are measurements, use fit_series."
        )
    order = np.arange(len(labels))
    with suppress(TypeError):
        order = np.array(sorted(order, key=lambda code: labels[code]), int)
    codes = np.append(np.argsort(order), -1)[codes]

    if segments is not None:
        walk = _segment_codes(segments, len(codes), walk)
        rows = np.argsort(walk, kind="stable")
        codes, walk = codes[rows], walk[rows]
    seen = codes >= 0
    follows = seen[1:] & seen[:-1]
    if walk is not None:
        follows &= walk[1:] == walk[:-1]
    steps = (codes[:-1] * len(labels) + codes[1:])[follows]
    if not len(steps):
        raise InputError("No state follows another. Give a sequence of at least two states, in the order of time.")
    n_walks = 1 if walk is None else 1 + int(np.count_nonzero(np.diff(walk)))
    return Walks(
        tuple(x.item() if isinstance(x, np.str_ | np.number) else x for x in labels[order].tolist()),
        steps,
        int(seen.sum()),
        n_walks,
        int(np.sum(~seen)),
    )


def _from_frame(frame: Any, segments: Any) -> tuple[Any, Any]:
    names = list(frame.columns)
    if isinstance(segments, Hashable) and not isinstance(segments, tuple | range) and segments is not None:
        if segments not in names:
            raise InputError(f"segments names {segments!r}, which is not a column. The columns are {names[:8]}.")
        names.remove(segments)
        segments = frame[segments]
    if len(names) != 1:
        raise InputError(
            f"A chain has one column of states, and this table has {len(names):,}. Pass that column alone, and name "
            "the sequences with segments=."
        )
    return frame[names[0]], segments


def _is_sequence(item: Any) -> bool:
    return isinstance(item, list | range) or (hasattr(item, "__array__") and np.ndim(item) > 0)


def _flattened(states: Any) -> tuple[Any, Ints | None]:
    """All the labels in one array and, if there are several sequences, the number of each label's."""
    if isinstance(states, str | bytes | Mapping | Set) or not isinstance(states, Iterable):
        raise InputError(
            f"states must be a sequence of labels, or a list of such sequences; it is a {type(states).__name__}. "
            "For the letters of a text, pass list(text); a path must name a file that exists."
        )
    if hasattr(states, "__array__"):
        array = states if isinstance(states, pd.Series) else np.asarray(states)
        if array.ndim == 2 and array.shape[1] > 1:
            return array.ravel(), np.repeat(np.arange(len(array)), array.shape[1])
        if array.ndim > 2:
            raise InputError(f"states has {array.ndim} dimensions. Give one sequence, or one in each row.")
        array = array if array.ndim == 1 else array.ravel()
        if array.dtype != object or not len(array) or not _is_sequence(next(iter(array))):
            return array, None
    items = list(states)
    if not items or not (all(map(_is_sequence, items)) or _are_tuples_of_states(items)):
        return _label_array(items), None
    walk = np.repeat(np.arange(len(items)), [len(item) for item in items])
    if all(isinstance(item, np.ndarray) and item.ndim == 1 and item.dtype.kind in "iu" for item in items):
        return np.concatenate(items), walk
    return _label_array(list(chain.from_iterable(items))), walk


def _are_tuples_of_states(items: list[Any]) -> bool:
    """Many tuples of one length are labels, such as coordinates."""
    if not all(isinstance(item, tuple) for item in items):
        return False
    return len(set(map(len, items))) > 1 or len(items[0]) > len(items)


def _label_array(items: list[Any]) -> Any:
    return np.fromiter(items, object, len(items))


def _segment_codes(segments: Any, length: int, walk: Ints | None) -> Ints:
    if walk is not None:
        raise InputError("segments applies to one long sequence, but states is already a list of sequences.")
    if isinstance(segments, str) or not hasattr(segments, "__len__") or len(segments) != length:
        raise InputError(f"segments must hold a label for each of the {length:,} observations.")
    codes = pd.factorize(np.asarray(segments) if hasattr(segments, "__array__") else _label_array(list(segments)))[0]
    for row in np.flatnonzero(codes < 0)[:1]:
        raise InputError(f"segments is empty at observation {row:,} (counting from 0). Name its sequence.")
    return codes
