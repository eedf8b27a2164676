"""Results go to standard output; all else goes to standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from undergraph.errors import InputError


class ClosedOutput(Exception):
    """Nobody reads standard output any more. It is no `OSError`, which would pass for a fault of a file in writing."""


class Console:
    def __init__(self, *, quiet: bool) -> None:
        self.quiet = quiet

    @property
    def progress(self) -> bool | None:
        """The library's `progress` option."""
        return False if self.quiet else None

    def write(self, text: str) -> None:
        """UTF-8 whatever the locale, like a file written with -o."""
        try:
            sys.stdout.flush()
            remaining = memoryview(text.encode(errors="replace"))
            while remaining:
                remaining = remaining[sys.stdout.buffer.write(remaining) :]
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise ClosedOutput from None
        except OSError as error:
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from None

    def say(self, text: str) -> None:
        if not self.quiet:
            print(text, file=sys.stderr, flush=True)

    def refuse(self, message: str) -> None:
        print(f"undergraph: {message}", file=sys.stderr, flush=True)

    @contextmanager
    def noting_compilation(self) -> Iterator[None]:
        """Explain the wait, once, if Numba has to compile something that is not in its cache."""
        from numba.core import event

        console = self

        class Note(event.Listener):
            said = False

            def on_start(self, started: Any) -> None:
                if not self.said:
                    self.said = True
                    console.say("Compiling numerical code for this machine. This takes some seconds, the first time.")

            def on_end(self, ended: Any) -> None:
                """Nothing is said at the end."""

        with event.install_listener("numba:compile", Note()):
            yield
