"""`undergraph simulate`."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import undergraph as ug
from undergraph.api.options import check_choice, seed_from
from undergraph.cli.console import Console
from undergraph.cli.outputs import check_outputs, refuse_overwriting
from undergraph.errors import InputError
from undergraph.memory import free_memory
from undergraph.present.save import atomic_path
from undergraph.simulate.counts import grid_counts
from undergraph.simulate.processes import PROCESSES
from undergraph.simulate.truth import Simulation
from undergraph.wording import gigabytes

_FIXED_SIZE = {"fifteen": ug.simulate.fifteen, "twelve": ug.simulate.twelve, "counts": grid_counts}
MODELS = (*ug.simulate.FILTERS, *PROCESSES, *_FIXED_SIZE)
_CELLS_AT_ONCE = 1 << 18


def run(options: dict[str, Any], console: Console) -> None:
    output, edges = options.pop("output", None), options.pop("edges", None)
    (extension,) = check_outputs([output], formats=("csv", "tsv", "npy")) if output else ("csv",)
    check_outputs([edges] if edges else [], formats=("csv",))
    refuse_overwriting([path for path in (output, edges) if path], [])
    with ExitStack() as stack, console.noting_compilation():
        file = stack.enter_context(atomic_path(output)) if output else None
        hidden = _simulate(options, file if extension == "npy" else None)
        is_chain = hidden.samples.ndim == 1
        prefix = "" if is_chain or extension == "npy" else "x"
        header = ["state"] if is_chain else [f"{prefix}{node}" for node in range(hidden.samples.shape[1])]
        if edges:
            stack.enter_context(atomic_path(edges)).write_text(_edge_lines(hidden.adjacency, prefix))
        lines = _sample_lines(hidden.samples, header, "\t" if extension == "tsv" else ",")
        if file is None:
            for text in lines:
                console.write(text)
        elif extension != "npy":
            with file.open("w") as stream:
                stream.writelines(lines)
        elif not isinstance(hidden.samples, np.memmap):
            with file.open("wb") as binary:
                np.save(binary, hidden.samples)
    if output or edges:
        size = f"{len(hidden.samples):,} samples on a graph of {hidden.adjacency.shape[0]:,} nodes"
        console.say(f"Simulated {size}. Wrote {', '.join(filter(None, (output, edges)))}.")


def check_size(n_samples: int, n_nodes: int, *, on_disk: bool = False) -> None:
    if n_samples < 1 or n_nodes < 2:
        raise InputError(f"--samples must be at least 1 and --nodes at least 2; they are {n_samples} and {n_nodes}.")
    needed = n_nodes * (4000 if on_disk else 1000 + (24 if n_nodes <= 3000 else 6) * n_samples)
    if needed > free_memory():
        raise InputError(
            f"{n_samples:,} samples of {n_nodes:,} nodes need about {gigabytes(needed)} of memory. Ask for fewer, "
            "or use markov with --family and -o FILE.npy, which is written in parts."
        )


def _simulate(options: dict[str, Any], npy: Path | None) -> Simulation:
    model, n_samples = options["model"], options["samples"]
    check_choice("model", model, MODELS)
    applies = {
        "graph": model not in _FIXED_SIZE and "family" not in options,
        "nodes": model not in _FIXED_SIZE,
        "family": model == "markov",
        "gaps": model in ("chain", "directed-chain", "var"),
    }
    for option in ("family", "graph", "nodes", "gaps"):
        if option in options and not applies[option]:
            other = "together with --family" if option == "graph" and model == "markov" else f"to the model {model}"
            raise InputError(f"--{option} does not apply {other}. Leave it out.")
    rng = np.random.default_rng(seed_from(options.get("rng")))
    n_nodes, kind = options.get("nodes", 15 if model in PROCESSES else 20), options.get("graph", "random")
    walks = model.endswith("chain") and n_nodes >= 2
    check_size(n_samples, 2 if walks else n_nodes, on_disk=npy is not None and "family" in options)

    if model in _FIXED_SIZE:
        return _FIXED_SIZE[model](n_samples, rng=rng)
    if "family" in options:
        return ug.simulate.markov.wide(options["family"], n_nodes=n_nodes, n_samples=n_samples, path=npy, rng=rng)
    if model not in PROCESSES:
        return ug.simulate.filtered(model, kind, n_nodes=n_nodes, n_samples=n_samples, rng=rng)
    given: dict[str, Any] = {}
    if options.keys() & {"graph", "nodes"}:
        check_size(n_nodes, n_nodes)
        given["graph"] = ug.simulate.graph(kind, n_nodes, rng=rng)
    if "gaps" in options:
        given["gaps"] = int(options["gaps"]) if options["gaps"].isdecimal() else options["gaps"]
    return PROCESSES[model](n_samples, rng=rng, **given)


def _sample_lines(samples: Any, header: list[str], delimiter: str) -> Iterator[str]:
    yield delimiter.join(header) + "\n"
    line = delimiter.join(["%d" if samples.dtype.kind in "iu" else "%.8g"] * len(header)) + "\n"
    step = _CELLS_AT_ONCE // len(header) + 1
    for start in range(0, len(samples), step):
        block = samples[start : start + step]
        yield (line * len(block)) % tuple(block.ravel().tolist())


def _edge_lines(adjacency: sp.csr_array, prefix: str) -> str:
    directed = abs(adjacency - adjacency.T).max() > 1e-12
    entries = sp.coo_array(adjacency if directed else sp.triu(adjacency))
    rows = zip(entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), strict=True)
    lines = (f"{prefix}{first},{prefix}{second},{weight!r}\n" for first, second, weight in rows if first != second)
    return "source,target,weight\n" + "".join(lines)
