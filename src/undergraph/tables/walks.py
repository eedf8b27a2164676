"""Sequences of states become counts of transitions."""

from collections.abc import Hashable, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError, spell
from undergraph.processes import MAX_NODES
from undergraph.tables.cells import to_number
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
    notices: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        skipped = f", and none across {counted(self.n_missing, 'missing state')}" if self.n_missing else ""
        return f"Counted {counted(len(self.steps), 'transition')} within {counted(self.n_walks, 'sequence')}{skipped}."

    def counts(self, among: Ints | slice = slice(None)) -> Floats:
        n_states = len(self.labels)
        return np.bincount(self.steps[among], minlength=n_states**2).reshape(n_states, n_states).astype(float)


def read_walks(states: Any, segments: Any = None, missing: Any = None) -> Walks:
    """No step is counted between two sequences, or across a missing state. `missing` lists labels that are none."""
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
            f"Merge the rare ones or, if these are measurements, use {spell('fit_series')}."
        )
    notices: tuple[str, ...] = ()
    if missing is not None:
        listed = missing if isinstance(missing, list | tuple | set) or np.ndim(missing) else [missing]
        listed = [] if missing is False else listed
        unwanted = [label in listed or str(label) in map(str, listed) for label in labels.tolist()]
    elif any(unwanted := _stands_for_no_state(labels.tolist(), codes)):
        notices = (f"-1 was taken for no state. If it is one, pass {spell(missing=False)}.",)
    order = np.flatnonzero(np.logical_not(unwanted))
    with suppress(TypeError):
        order = np.array(sorted(order, key=lambda code: labels[code]), int)
    places = np.full(len(labels) + 1, -1)
    places[order] = np.arange(len(order))
    codes, labels = places[codes], labels[order]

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
        tuple(x.item() if isinstance(x, np.str_ | np.number) else x for x in labels.tolist()),
        steps,
        int(seen.sum()),
        n_walks,
        int(np.sum(~seen)),
        notices,
    )


def _stands_for_no_state(labels: list[Hashable], codes: Ints) -> list[bool]:
    """Find -1 among states that count from 0, if it interrupts most of them. -1, 0 and 1 alone are states."""
    numbers = [to_number(str(label)) for label in labels]
    is_code = [number == -1 for number in numbers]
    rest = {number for number in numbers if number != -1}
    if sum(is_code) != 1 or not {0, 1, 2} <= rest or not all(x is not None and x >= 0 and x % 1 == 0 for x in rest):
        return [False] * len(labels)
    at = codes == is_code.index(True)
    beside = np.union1d(codes[1:][at[:-1] & ~at[1:]], codes[:-1][at[1:] & ~at[:-1]])
    return is_code if len(beside) > len(rest) / 2 else [False] * len(labels)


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
        raise InputError(f"{spell('segments')} applies to one long sequence, and the states are several already.")
    if isinstance(segments, str) or not hasattr(segments, "__len__") or len(segments) != length:
        raise InputError(f"{spell('segments')} must hold a label for each of the {length:,} observations.")
    codes = pd.factorize(np.asarray(segments) if hasattr(segments, "__array__") else _label_array(list(segments)))[0]
    for row in np.flatnonzero(codes < 0)[:1]:
        raise InputError(f"{spell('segments')} is empty at observation {row:,} (counting from 0). Name its sequence.")
    return codes
