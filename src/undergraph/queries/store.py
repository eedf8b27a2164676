"""Answers in memory, in a form that compiled code can read.

A kernel never calls the oracle. It reads NaN for a pair that is not known yet and notes the pair; the
`Ledger` then asks for all such pairs in one batch, and runs the kernel again on the unfinished nodes.
"""

import math
from typing import NamedTuple

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.compiled import kernel, lean_kernel


class Store(NamedTuple):
    """Whole columns, and a hash table for all other pairs.

    A stored value is a correlation or, if `logarithmic`, the distance -log|correlation| under the correlation's sign.
    """

    keys: Ints
    """The table: keys at even places, with 0 for a free one."""
    values: Floats
    """The same memory, whose odd places hold the values."""
    column_of: Ints
    """For each node, its row of `columns`, or -1."""
    columns: Floats
    wanted: Ints
    """A count, and then the keys that kernels have missed."""
    logarithmic: bool


@lean_kernel
def _place(keys: Ints, key: int) -> int:
    mask = len(keys) - 2
    mixed = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
    place = np.int64(((mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)) >> np.uint64(24)) & mask
    while keys[place] != key and keys[place] != 0:
        place = (place + 2) & mask
    return int(place)


@kernel
def insert(keys: Ints, values: Floats, new_keys: Ints, new_values: Floats) -> None:
    for index in range(len(new_keys)):
        if new_keys[index] != 0:
            place = _place(keys, new_keys[index])
            keys[place] = new_keys[index]
            values[place + 1] = new_values[index]


@lean_kernel
def peek(store: Store, first: int, second: int) -> float:
    """The stored value, or NaN."""
    if first == second:
        return 0.0 if store.logarithmic else 1.0
    if store.column_of[second] >= 0:
        return store.columns[store.column_of[second], first]
    if store.column_of[first] >= 0:
        return store.columns[store.column_of[first], second]
    place = _place(store.keys, min(first, second) << 32 | max(first, second))
    return store.values[place + 1] if store.keys[place] != 0 else math.nan


@lean_kernel
def request(store: Store, first: int, second: int) -> float:
    """The stored value; or NaN, and the pair is noted as wanted."""
    value = peek(store, first, second)
    if math.isnan(value) and not is_full(store):
        store.wanted[0] += 1
        store.wanted[store.wanted[0]] = min(first, second) << 32 | max(first, second)
    return value


@lean_kernel
def is_full(store: Store) -> bool:
    return store.wanted[0] + 1 == len(store.wanted)


@lean_kernel
def as_correlation(store: Store, value: float) -> float:
    return math.copysign(math.exp(-abs(value)), value) if store.logarithmic else value


@lean_kernel
def peek_all(store: Store, rows: Ints, columns: Ints, values: Floats) -> None:
    for index in range(len(rows)):
        values[index] = peek(store, rows[index], columns[index])
