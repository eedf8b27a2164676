"""`undergraph demo`."""

from typing import Any

import undergraph as ug
from undergraph.api.options import seed_from
from undergraph.cli.console import Console
from undergraph.cli.outputs import check_outputs, save_all
from undergraph.cli.simulate import check_size


def run(options: dict[str, Any], console: Console) -> None:
    outputs, n_nodes, n_samples = options.get("output", []), options["nodes"], options["samples"]
    check_outputs(outputs)
    check_size(n_samples, n_nodes)
    with console.noting_compilation():
        seed = seed_from(options.get("rng"))
        hidden = ug.simulate.filtered(
            options["filter"], options["graph"], n_nodes=n_nodes, n_samples=n_samples, rng=seed
        )
        console.write(
            f"A graph of {n_nodes:,} nodes and {hidden.adjacency.nnz // 2:,} edges is hidden behind the filter "
            f"{options['filter']!r}.\nBoth fits see the same {n_samples:,} samples, and are told nothing else.\n\n"
        )
        found = ug.fit(hidden.samples, progress=console.progress)
        markov = ug.fit(hidden.samples, method="markov", progress=console.progress)
        lines = [f"{'':<34}{'true edges':>10}{'false':>8}{'missed':>8}"]
        for title, result in (("filter learnt from the data", found), ("Markov (partial correlations)", markov)):
            counts = ug.simulate.compare(result, hidden)
            lines.append(f"{title:<34}{counts.found:>10,}{counts.false:>8,}{counts.missed:>8,}")
        console.write("\n".join(lines) + "\n")
        console.say("\n" + found.summary())
        save_all(found, outputs, console)
    console.say("\nNext, try your own table: undergraph fit data.csv -o report.html")
