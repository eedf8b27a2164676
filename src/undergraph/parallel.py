"""Threads, and the BLAS library's own."""

import os
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  SciPy loads a BLAS of its own, which the controller must see.
from threadpoolctl import ThreadpoolController


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def blas_threads(count: int) -> AbstractContextManager[Any]:
    """Hold BLAS to `count` threads. One is faster for small matrices, and for work that we share out ourselves."""
    return _controller().limit(limits=count, user_api="blas")
