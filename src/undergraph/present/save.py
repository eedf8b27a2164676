"""Choose a format by its extension, and write the file whole or not at all."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from undergraph.errors import InputError
from undergraph.present.annotations import Annotations, annotate
from undergraph.present.archive import json_text
from undergraph.present.edge_csv import table_csv
from undergraph.present.networks import xml_bytes
from undergraph.record import Comparison, Record

FORMATS = ("csv", "json", "graphml", "gexf", "html", "png", "svg", "pdf")


def check_output(path: str | os.PathLike[str], formats: Collection[str] = FORMATS) -> str:
    """The format that `path` asks for. Call it before a long fit: it refuses a path that cannot be written."""
    path = Path(path).expanduser()
    extension, target = path.suffix.lower().removeprefix("."), Path(os.path.realpath(path))
    if os.path.isdir(target):
        raise InputError(f"Cannot write {path}: it is a folder. Give a file's name.")
    if extension not in formats:
        choices = ", ".join(f".{name}" for name in formats)
        raise InputError(f"Cannot tell a format from the name {path}. End it with one of {choices}.")
    if not os.path.isdir(target.parent):
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist. Create it first.")
    if not os.access(target.parent, os.W_OK) or (os.path.exists(target) and not os.access(target, os.W_OK)):
        raise InputError(f"Cannot write {path}: permission denied. Choose another place.")
    return extension


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path that asks for the same format and table. It takes the place of `path` if the block ends well."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    temporary = target.with_name(f".undergraph-{os.urandom(6).hex()}.{_ending(path)[:20]}{Path(path).suffix}")
    try:
        try:
            yield temporary
            if target.exists():
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error


def save(
    result: Record | Comparison, path: str | os.PathLike[str], *, positions: Any = None, groups: Any = None
) -> None:
    content = _render(result, check_output(path), _ending(path), annotate(result.nodes, positions, groups))
    with atomic_path(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def _ending(path: str | os.PathLike[str]) -> str:
    """The part of a file's name before its extension and after any other dot, which may name a table."""
    return Path(path).stem.rpartition(".")[2].lower()


def _render(result: Record | Comparison, extension: str, table: str, annotations: Annotations) -> str | bytes:
    """Pictures need matplotlib, which is slow to import."""
    if extension == "csv":
        return table_csv(result, table, annotations)
    if extension == "json":
        return json_text(result, annotations)
    if extension in ("graphml", "gexf"):
        return xml_bytes(result, annotations, extension)
    if extension == "html":
        from undergraph.present.report import report_html

        return report_html(result, annotations)

    from undergraph.present.plots import picture_bytes

    return picture_bytes(result, annotations, extension)
