"""`undergraph fit`."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

import undergraph as ug
from undergraph.cli.console import Console
from undergraph.cli.inputs import KINDS, Kind, function_file, naming_file
from undergraph.cli.names import pair_files, resolve_nodes
from undergraph.cli.options import FIT_OPTIONS, NODE_TABLES, PAPER_SETTINGS, READING, SHOWING, take
from undergraph.cli.outputs import check_outputs, refuse_overwriting, save_all
from undergraph.errors import InputError, spell
from undergraph.present.annotations import annotate
from undergraph.present.edge_csv import edges_csv, frame_csv, table_csv
from undergraph.tables.lists import read_nodes
from undergraph.tables.text import Reading

_CONNECT_SECONDS = 10


def run(options: dict[str, Any], console: Console) -> None:
    files, outputs = options.pop("files"), options.pop("output", [])
    inputs = [*(function_file(file) or file for file in files), *pair_files(options)]
    inputs += [options[name] for name in ("positions", "groups", "std_error", "like") if name in options]
    node_files, shown = take(options, NODE_TABLES), take(options, SHOWING)
    reading = Reading(**take(options, READING))
    kind, call = _choose_call(options, files, shown)

    formats = check_outputs(outputs, inputs)
    if "cache" in options:
        refuse_overwriting([*outputs, options["cache"]], inputs)
    if node_files and set(formats) <= {"csv"}:
        option = next(iter(node_files))
        raise InputError(f"--{option} is for pictures and graph files. Add an output, such as -o report.html.")
    node_tables = {}
    for option, file in node_files.items():
        with naming_file(f"the file of --{option}"):
            node_tables[option] = read_nodes(file)
    if "like" in options:
        options["like"] = ug.load(options["like"])

    with console.noting_compilation():
        loaded = kind.load(files[0], reading, options)
        resolve_nodes(options, loaded.nodes)
        with _cluster(options):
            result = call(loaded.data, progress=console.progress, **kind.fixed, **options)
        if loaded.notices:
            diagnostics = replace(result.diagnostics, notices=loaded.notices + result.diagnostics.notices)
            result = replace(result, diagnostics=diagnostics)
        resolve_nodes(shown, result.nodes)
        table = _asked_table(result, shown)
        if "around" in shown:
            result = result.around(shown["around"], shown.get("steps", 1))
        console.say(result.summary())
        save_all(result, outputs, console, **node_tables)
        if shown.get("node_table"):
            table = table_csv(result, "nodes", annotate(result.nodes, None, None))
    if table or not outputs:
        console.write(table or edges_csv(result))


def _asked_table(result: Any, shown: dict[str, Any]) -> str:
    """The evidence on some pairs, in each group if there are groups."""
    if "evidence" not in shown:
        return ""
    if isinstance(result, Mapping):
        parts = {str(label): part.evidence(shown["evidence"]) for label, part in result.items()}
        return frame_csv(pd.concat(parts, names=["group"]).reset_index(level="group"))
    return frame_csv(result.evidence(shown["evidence"]))


def _choose_call(options: dict[str, Any], files: list[str], shown: dict[str, Any]) -> tuple[Kind, Callable[..., Any]]:
    """The kind of input and its call. An option applies when that call, or the reader of its input, takes it."""
    name = options.pop("kind", "series" if "lags" in options else "samples")
    kind, said = KINDS[name], f"--as {name}"
    if name == "samples" and options.keys() & {"by", "size"}:
        kind = kind._replace(call="fit_groups" if "by" in options else "fit_windows")
        said = spell(kind.call)
    for given, needed in (("step", "size"), ("steps", "around")):
        if given in options | shown and needed not in options | shown:
            raise InputError(f"{spell(given)} needs {spell(needed)}.")
    if shown.keys() >= {"node_table", "evidence"}:
        raise InputError("Only one table can be printed. Keep --evidence, and save the other with -o nodes.csv.")
    if files[1:]:
        if "more_files" not in kind.reader_options:
            raise InputError(f"{said} takes one file, and {len(files)} were given.")
        options["more_files"] = files[1:]

    call = getattr(ug, kind.call)
    taken = {*inspect.signature(call).parameters, *kind.reader_options}
    taken |= {option.name for option in PAPER_SETTINGS if "paper_options" in taken}
    for option in FIT_OPTIONS:
        value = options.get(option.name)
        constant = option.settings.get("const", value)
        if value is not None and option.name not in taken and (value in (constant, [constant]) or not option.is_switch):
            raise InputError(f"{option.flag} does not apply to {said}. Leave it out, or change --as.")
    return kind, call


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
