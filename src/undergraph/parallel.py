"""Run tasks on threads or on a Dask cluster, and hold the BLAS library's own threads back."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import scipy.linalg  # noqa: F401  SciPy loads a BLAS of its own, which the controller must see.
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from undergraph.problem import Options

T = TypeVar("T")
Task: TypeAlias = tuple[Any, ...]
_ATTEMPTS = 6
_BLOCK_CELLS = 2**20


def available_cores(n_jobs: int | None = None) -> int:
    """The threads that `n_jobs` asks for: None or -1 is every core that a container's quota allows, -2 all but one."""
    return max(cpu_count() + 1 + (n_jobs or -1), 1) if n_jobs is None or n_jobs < 0 else int(n_jobs)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def blas_threads(count: int) -> AbstractContextManager[Any]:
    """Hold BLAS to `count` threads. One is faster for small matrices, and for work that we share out ourselves."""
    return _controller().limit(limits=count, user_api="blas")


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of nearly equal length, none longer than `size`, that cover ``range(length)``."""
    count = -(-length // size)
    return [slice(*ends) for ends in pairwise(length * part // max(count, 1) for part in range(count + 1))]


def row_blocks(n_rows: int, width: int) -> list[slice]:
    """`spans` of rows with `width` cells each, so that a block is a few megabytes."""
    return spans(n_rows, 1 + _BLOCK_CELLS // max(width, 1))


class Shared:
    """A large argument of many tasks. It travels to a cluster once, and stays while this object lives."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._future: Any = None

    def on(self, client: Any) -> Any:
        """The value's future. The value is sent again if the workers that held it have died."""
        if self._future is None or self._future.status != "finished":
            [self._future] = client.scatter([self.value], hash=False)
        return self._future


def map_tasks(
    function: Callable[..., T], tasks: Sequence[Task], options: Options, *, stage: str = "", local: bool = False
) -> Iterator[T]:
    """Yield ``function(*task)`` for each task, in order, from ``options.n_jobs`` threads or ``options.client``.

    Only a few tasks run ahead of the reader, so results do not pile up and Ctrl-C waits for no
    more than the running tasks. BLAS has one thread meanwhile: if the tasks do not depend on the
    number of cores, neither do the results.

    Parameters
    ----------
    function
        For a cluster it must be importable, and must return its result instead of changing its arguments.
    tasks
        Tuples of arguments. An argument wrapped in `Shared` arrives unwrapped.
    stage
        The name under which progress is reported; without one, none is.
    local
        Use threads even if there is a cluster.
    """
    with ExitStack() as stack:
        stack.enter_context(blas_threads(1))
        results: Iterator[T]
        if options.client is not None and not local:
            results = _on_cluster(function, tasks, options.client, stack)
        elif options.n_jobs > 1 and len(tasks) > 1:
            results = _on_threads(function, tasks, options.n_jobs, stack)
        else:
            results = (function(*_unwrapped(task)) for task in tasks)
        for done, result in enumerate(results, 1):
            if stage:
                options.progress(stage, done, len(tasks))
            yield result


def fits_on_workers(n_bytes: int, client: Any) -> bool:
    """Whether every worker has ample room for its own copy of something."""
    limits = [worker["memory_limit"] for worker in client.scheduler_info()["workers"].values()]
    return all(4 * n_bytes <= limit for limit in limits if limit)


def _unwrapped(task: Task) -> list[Any]:
    return [argument.value if isinstance(argument, Shared) else argument for argument in task]


def _running_ahead(
    start: Callable[[Task], Any], tasks: Sequence[Task], pending: deque[Any], lead: int
) -> Iterator[Any]:
    """Each task's future in turn, with `lead` more of them started and kept in `pending`."""
    for task in tasks:
        pending.append(start(task))
        if len(pending) > lead:
            yield pending.popleft()
    while pending:
        yield pending.popleft()


def _on_threads(function: Callable[..., T], tasks: Sequence[Task], n_jobs: int, stack: ExitStack) -> Iterator[T]:
    pool = ThreadPoolExecutor(n_jobs, "undergraph")
    stack.callback(pool.shutdown, cancel_futures=True)
    for future in _running_ahead(lambda task: pool.submit(function, *_unwrapped(task)), tasks, deque(), 2 * n_jobs):
        yield future.result()


def _on_cluster(function: Callable[..., T], tasks: Sequence[Task], client: Any, stack: ExitStack) -> Iterator[T]:
    """Dask reruns the tasks of a dead worker, but cancels those whose `Shared` data died with it: we rerun these."""

    def start(task: Task) -> Any:
        try:
            arguments = [argument.on(client) if isinstance(argument, Shared) else argument for argument in task]
            return client.submit(function, *arguments, pure=False)
        except (CancelledError, OSError):
            return None

    def finish(task: Task, future: Any) -> T:
        for _ in range(_ATTEMPTS):
            try:
                if future is not None:
                    return future.result()
            except CancelledError:
                pass
            future = start(task)
        raise RuntimeError(
            f"The Dask cluster lost one task's data {_ATTEMPTS} times. Check the workers' logs and memory limits."
        )

    pending: deque[Any] = deque()
    stack.callback(pending.clear)  # Dask cancels a task once nothing refers to its future.
    lead = 4 * max(2, sum(client.nthreads().values()))
    for task, future in zip(tasks, _running_ahead(start, tasks, pending, lead), strict=True):
        yield finish(task, future)
