"""Choose a format by its extension, and write the file whole or not at all."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from undergraph.errors import InputError
from undergraph.record import Record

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
    """A temporary path with the same extension. It takes the place of `path` if the block ends well."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    temporary = target.with_name(f".undergraph-{os.urandom(6).hex()}{Path(path).suffix}")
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


def save(result: Record, path: str | os.PathLike[str], *, positions: Any = None, groups: Any = None) -> None:
    content = _render(result, check_output(path), positions, groups)
    with atomic_path(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def _render(result: Record, extension: str, positions: Any, groups: Any) -> str | bytes:
    """Each format is imported only when it is asked for."""
    if extension == "csv":
        from undergraph.present.edge_csv import edges_csv

        return edges_csv(result)

    from undergraph.present.annotations import annotate

    annotations = annotate(result.nodes, positions, groups)
    if extension == "json":
        from undergraph.present.archive import json_text

        return json_text(result, annotations)
    if extension in ("graphml", "gexf"):
        from undergraph.present.networks import gexf_text, graphml_text

        return (graphml_text if extension == "graphml" else gexf_text)(result, annotations)
    if extension == "html":
        from undergraph.present.report import report_html

        return report_html(result, annotations)

    from undergraph.present.plots import picture_bytes

    return picture_bytes(result, annotations, extension)
