"""Check the outputs before any work is done, and write all of them or none."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undergraph.cli.console import Console
from undergraph.errors import InputError
from undergraph.present.save import FORMATS, atomic_path, check_output

if TYPE_CHECKING:
    from undergraph.result import Recovery


def check_outputs(paths: Sequence[str], inputs: Iterable[str] = (), formats: Collection[str] = FORMATS) -> list[str]:
    """The format of each output."""
    found = [check_output(path, formats) for path in paths]
    refuse_overwriting(paths, list(inputs))
    return found


def refuse_overwriting(paths: Sequence[str], inputs: Sequence[str]) -> None:
    targets = [Path(path).expanduser().resolve() for path in paths]
    for path, target in zip(paths, targets, strict=True):
        if targets.count(target) > 1:
            raise InputError(f"{path} is named as an output twice. Give each output its own name.")
        for source in inputs:
            if _is_same_file(target, source) or (source != "-" and Path(source).resolve() in target.parents):
                raise InputError(f"Writing {path} would overwrite an input. Choose another name.")


def _is_same_file(target: Path, source: str) -> bool:
    with suppress(OSError):
        return os.path.samestat(target.stat(), os.fstat(0) if source == "-" else os.stat(source))
    return False


def save_all(result: "Recovery", paths: Sequence[str], console: Console, **node_tables: Any) -> None:
    with ExitStack() as stack:
        for path in paths:
            result.save(stack.enter_context(atomic_path(path)), **node_tables)
    if paths:
        console.say(f"Wrote {', '.join(paths)}.")
