"""Room for a working copy of the data: in memory where it fits, and otherwise in a temporary file."""

import shutil
import tempfile
from typing import Any

import numpy as np

from undergraph.arrays import Floats
from undergraph.errors import InputError
from undergraph.memory import free_memory
from undergraph.wording import gigabytes

ALWAYS_IN_MEMORY = 2**26
"""Bytes that are allocated without a look at the machine."""


def allocate(shape: tuple[int, int], dtype: Any, *, prefer_disk: bool = False) -> Floats:
    """An uninitialised array. A file behind it has no name, and goes when the array does."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    if size <= ALWAYS_IN_MEMORY or (not prefer_disk and size <= free_memory() / 2):
        return np.empty(shape, dtype)
    room = shutil.disk_usage(tempfile.gettempdir()).free
    if size > 0.9 * room:
        raise InputError(
            f"A working copy of {shape[1]:,} rows by {shape[0]:,} columns takes {gigabytes(size)}, and the "
            f"temporary folder has {gigabytes(room)} free. Set TMPDIR to a larger disk, or pass fewer rows or "
            "columns."
        )
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
