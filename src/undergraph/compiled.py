"""The one way that this package compiles a function."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    compiler = partial(njit, nogil=True, error_model="numpy", **options)
    try:
        return cast(Function, compiler(cache=True)(function))
    except RuntimeError:  # Numba found no folder that it may write its cache to.
        return cast(Function, compiler()(function))


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """A `kernel` that may reorder its sums, without which a dot product cannot use vector instructions."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing and is inlined. Counting references to arrays would take most of its time."""
    return _compile(function, _nrt=False, forceinline=True)
