"""Progress bars on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from undergraph.problem import Progress, silent

_PATIENCE_SECONDS = 1.0


@contextmanager
def progress_reporter(progress: bool | Progress | None) -> Iterator[Progress]:
    """The callback for a `progress=` option. None draws a bar on a terminal, once a fit has run for a second."""
    if callable(progress):
        yield progress
    elif progress or (progress is None and sys.stderr is not None and sys.stderr.isatty()):
        with ExitStack() as stack:
            yield _Bar(stack, delay=0.0 if progress else _PATIENCE_SECONDS)
    else:
        yield silent


class _Bar:
    def __init__(self, stack: ExitStack, delay: float) -> None:
        self._stack = stack
        self._show_from = time.monotonic() + delay
        self._display: Any = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() < self._show_from:
            return
        if self._display is None:
            import rich.console
            import rich.progress

            display = rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True)
            self._display = self._stack.enter_context(display)
            self._task = display.add_task(stage)
        self._display.update(self._task, description=stage, completed=done, total=total)
