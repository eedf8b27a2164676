"""Read each kind of input that `undergraph fit --as` names, for the library's call that fits it."""

import os
import runpy
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undergraph.cli.names import resolve_columns
from undergraph.errors import InputError
from undergraph.tables import as_matrix, read_table
from undergraph.tables.columns import Columns
from undergraph.tables.states import read_states
from undergraph.tables.text import Reading


class Loaded(NamedTuple):
    data: Any
    nodes: Sequence[Hashable]
    """The names that options may use. Empty when only the fit will tell."""
    notices: tuple[str, ...] = ()
    """What the reader noticed, unless `data` carries it."""


def _samples(path: str, reading: Reading, options: dict[str, Any]) -> Loaded:
    transpose, others = options.pop("transpose", False), options.pop("more_files", [])
    tables = [_recording(file, reading, transpose, named=bool(others)) for file in (path, *others)]
    resolve_columns(options, tables[0].names)
    return Loaded(tables if others else tables[0], tables[0].names)


def _recording(path: str, reading: Reading, transpose: bool, *, named: bool) -> Columns:
    with naming_file(path) if named else nullcontext():
        return read_table(path, transpose=transpose, **vars(reading))


@contextmanager
def naming_file(name: str) -> Iterator[None]:
    """Say which of several files is at fault."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None


def _labelled(columns: Columns) -> Loaded:
    matrix, names = as_matrix(columns)
    return Loaded(Columns(matrix, names), names, columns.notices)


def _covariance(path: str, reading: Reading, options: dict[str, Any]) -> Loaded:
    if "n_samples" not in options:
        raise InputError(
            "--as covariance needs --n-samples N, the number of rows that the matrix was computed from. "
            "For a matrix that is known exactly, use --as oracle or --as matrix."
        )
    return _labelled(read_table(path, **vars(reading)))


def _matrix(path: str, reading: Reading, options: dict[str, Any]) -> Loaded:
    loaded = _labelled(read_table(path, **vars(reading)))
    if "std_error" in options:
        try:
            options["std_error"] = float(options["std_error"])
        except ValueError:
            matrix, names = as_matrix(read_table(options["std_error"]))
            numbered = names == tuple(range(len(names)))
            options["std_error"] = matrix if numbered else pd.DataFrame(matrix, list(names), list(names))
    return loaded


def function_file(path: str) -> str | None:
    """The file in "code.py:name"."""
    file = path.rpartition(":")[0]
    return file if file.endswith(".py") else None


def _oracle(path: str, reading: Reading, options: dict[str, Any]) -> Loaded:
    if file := function_file(path):
        return _function(file, path.rpartition(":")[2])
    if path.endswith(".py"):
        raise InputError(f"Name the oracle in that file, as in {path}:covariance.")
    columns = read_table(path, **vars(reading))
    n_rows, n_columns = columns.block.shape
    if columns.row_labels is None and n_rows == n_columns:  # A stored array, which must not be read whole.
        return Loaded(columns.block, range(n_rows))
    loaded = _labelled(columns)
    options["names"] = loaded.nodes
    return loaded._replace(data=loaded.data.block)


def _function(file: str, name: str) -> Loaded:
    if not os.path.isfile(file):
        raise InputError(f"Cannot read {file}: No such file.")
    try:
        defined = runpy.run_path(file)
    except Exception as error:
        raise InputError(f"Running {file} raised {type(error).__name__}: {error}") from error
    if name not in defined:
        raise InputError(f"{file} defines nothing called {name!r}.")
    return Loaded(defined[name], ())


def _chain(path: str, reading: Reading, options: dict[str, Any]) -> Loaded:
    resolve_columns(options, ())
    given = {name: options.pop(name, None) for name in ("state", "segments", "labels", "time")}
    found = read_states(path, reading, **given)
    options["segments"] = found.segments
    return Loaded(found.states, np.asarray(pd.factorize(found.states)[1]).tolist(), found.notices)


class Kind(NamedTuple):
    call: str
    load: Callable[[str, Reading, dict[str, Any]], Loaded]
    """Takes the options that it uses out of the dictionary, and puts the others in the form that the call needs."""
    reader_options: tuple[str, ...] = ()
    fixed: dict[str, str] = {}  # noqa: RUF012


_OF_SAMPLES = ("transpose", "more_files")
KINDS = {
    "samples": Kind("fit", _samples, _OF_SAMPLES),
    "series": Kind("fit_series", _samples, _OF_SAMPLES),
    "covariance": Kind("fit_covariance", _covariance),
    "matrix": Kind("fit_matrix", _matrix),
    "oracle": Kind("fit_oracle", _oracle),
    "chain": Kind("fit_chain", _chain, ("labels",)),
    **{name: Kind("fit_series", _samples, _OF_SAMPLES, {"process": name}) for name in ("var", "ou", "seasonal-var")},
}
