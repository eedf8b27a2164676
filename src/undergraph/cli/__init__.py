"""The command line. Nothing heavy is imported until a command runs, so that ``--help`` is quick."""

import gc
import importlib
import os
import signal
import sys
import threading
from collections.abc import Sequence

from undergraph.cli.console import ClosedOutput, Console
from undergraph.cli.parser import build_parser
from undergraph.cli.spelling import as_arguments
from undergraph.errors import InputError, spelling

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141
_CLEAN_UP_SECONDS = 2.0


def main() -> int:
    """The whole life of the process."""
    # Most of a small fit's time goes on imports, which make many objects and no garbage, and which are slowed by
    # OpenBLAS's idle threads: those spin for 2^28 cycles before they sleep, unless told otherwise.
    gc.set_threshold(1_000_000)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        os._exit(INTERRUPTED)  # An ordinary exit would wait for the threads that are still computing.
    except (ClosedOutput, BrokenPipeError):
        os._exit(CLOSED_PIPE)
    gc.freeze()  # Spares the collection at exit.
    return status


def _interrupt(number: int, frame: object) -> None:
    """Unwind, which removes unfinished files, but do not wait long for a library that is slow to let go."""
    deadline = threading.Timer(_CLEAN_UP_SECONDS, os._exit, [INTERRUPTED])
    deadline.daemon = True
    deadline.start()
    raise KeyboardInterrupt


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    parser = build_parser()
    options = vars(parser.parse_args(arguments))
    command = options.pop("command")
    console = Console(quiet=options.pop("quiet", False))
    if command is None:
        console.write(parser.format_help())
    elif command == "completion":
        import shtab

        console.write(shtab.complete(parser, options["shell"]) + "\n")
    else:
        try:
            with spelling(as_arguments):
                importlib.import_module(f"undergraph.cli.{command}").run(options, console)
        except InputError as error:
            console.refuse(str(error))
            return BAD_INPUT
        except MemoryError:
            console.refuse("Out of memory. Use a smaller table, or save it as .npy, which is read in parts.")
            return BAD_INPUT
    return 0
