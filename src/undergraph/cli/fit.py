"""`undergraph fit`."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import undergraph as ug
from undergraph.cli.console import Console
from undergraph.cli.inputs import KINDS, function_file
from undergraph.cli.names import pair_files, resolve_nodes
from undergraph.cli.options import FIT_OPTIONS, NODE_TABLES, PAPER_SETTINGS, READING
from undergraph.cli.outputs import check_outputs, refuse_overwriting, save_all
from undergraph.errors import InputError
from undergraph.present.edge_csv import edges_csv
from undergraph.tables.lists import read_nodes
from undergraph.tables.text import Reading

_CONNECT_SECONDS = 10


def run(options: dict[str, Any], console: Console) -> None:
    path, name, outputs = options.pop("file"), options.pop("kind"), options.pop("output", [])
    node_files = {option.name: options.pop(option.name) for option in NODE_TABLES if option.name in options}
    reading = Reading(**{option.name: options.pop(option.name, None) for option in READING})
    kind = KINDS[name]
    call = getattr(ug, kind.call)
    _refuse_foreign_options(options, name, call)

    inputs = [function_file(path) or path, *node_files.values(), *pair_files(options)]
    inputs += [options["std_error"]] if "std_error" in options else []
    formats = check_outputs(outputs, inputs)
    if "cache" in options:
        refuse_overwriting([*outputs, options["cache"]], inputs)
    if node_files and set(formats) <= {"csv"}:
        option = next(iter(node_files))
        raise InputError(f"--{option} is for pictures and graph files. Add an output, such as -o report.html.")
    node_tables = {option: _read_node_table(option, file) for option, file in node_files.items()}

    with console.noting_compilation():
        loaded = kind.load(path, reading, options)
        resolve_nodes(options, loaded.nodes)
        if node_tables and loaded.nodes:
            from undergraph.present.annotations import annotate

            annotate(loaded.nodes, **node_tables)
        with _cluster(options):
            result = call(loaded.data, progress=console.progress, **kind.fixed, **options)
        diagnostics = replace(result.diagnostics, notices=loaded.notices + result.diagnostics.notices)
        result = replace(result, diagnostics=diagnostics)
        console.say(result.summary())
        save_all(result, outputs, console, **node_tables)
    if not outputs:
        console.write(edges_csv(result))


def _refuse_foreign_options(options: dict[str, Any], name: str, call: Callable[..., Any]) -> None:
    """An option applies when the library's call, or the reader of its input, takes it."""
    parameters = inspect.signature(call).parameters
    taken = {*parameters, *KINDS[name].reader_options}
    if "paper_options" in parameters:
        taken |= {option.name for option in PAPER_SETTINGS}
    for option in FIT_OPTIONS:
        value = options.get(option.name)
        if value is not None and option.name not in taken and option.settings.get("const", value) == value:
            raise InputError(f"{option.flag} does not apply to --as {name}. Leave it out, or change --as.")


def _read_node_table(option: str, file: str) -> Any:
    try:
        return read_nodes(file)
    except InputError as error:
        raise InputError(f"In the file of --{option}: {error}") from None


@contextmanager
def _cluster(options: dict[str, Any]) -> Iterator[None]:
    """Replace the scheduler's address, if there is one, by a client that is connected to it."""
    if "client" not in options:
        yield
        return
    try:
        from dask.distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'undergraph[dask]'.") from None
    address = options["client"]
    try:
        where = {"scheduler_file" if os.path.isfile(address) else "address": address}
        client = Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}. Check --scheduler.") from None
    with client:
        options["client"] = client
        yield
