"""Speed across inputs and interfaces.

Wall times of warm default calls. The *floor* is the time to form the table's covariance with NumPy
(and, for the command line, to read the file with pandas first).
"""

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import undergraph as ug
from benchmarks.harness import Row, Settings, seconds, timed
from benchmarks.peers import run_peers
from benchmarks.plots import dot_plot
from undergraph.arrays import Floats, symmetric_matrix
from undergraph.simulate import Simulation, compare, filtered, markov, mess, processes
from undergraph.simulate.graphs import random_pairs
from undergraph.simulate.samples import FILTERS, gaussian_samples, spectral_range

RIVALS = ("huge", "GeneNet", "GraphicalLassoCV")


def _warm_time(call: Callable[[], ug.Recovery]) -> tuple[ug.Recovery, float]:
    first = timed(call)[1]
    return timed(call, 5 if first < 0.3 else 1)


def _command_time(path: Path, *options: str) -> float:
    command = [sys.executable, "-m", "undergraph", "fit", "--quiet", str(path), *options]
    return timed(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))[1]


def against_peers(settings: Settings) -> Iterator[Row]:
    """Markov data, beside the peers.

    The families of `ug.simulate.markov.wide`, with 1000 rows; each peer has 10 s. The target is twice the speed
    of the fastest peer whose F1 is no more than 0.02 below ours. Thresholded correlation is a floor, not a rival.

    ![The time of each tool on each graph](speed.png)
    """
    times = {}
    for n_nodes in settings.pick((30, 100, 400), (100,)):
        for family in settings.pick(list(markov.FAMILIES)[:6], ["grid"]):
            truth = markov.wide(family, n_nodes=n_nodes, rng=settings.rng(family, n_nodes))
            recovery, ours = _warm_time(partial(ug.fit, truth.samples))
            f1 = compare(recovery, truth).f1
            names = [*(RIVALS if n_nodes <= 100 else RIVALS[:2]), "correlation"]
            peers, text = run_peers(names, truth.samples, truth, time_limit=10)
            finished = [peer for name, peer in peers.items() if name in RIVALS and peer.adjacency is not None]
            close = [peer.seconds for peer in finished if compare(peer, truth).f1 >= f1 - 0.02]
            target, met = (seconds(min(close) / 2), ours <= min(close) / 2) if close else ("no peer is close", None)
            yield Row(f"{family}, p={n_nodes}", f"F1 {f1:.3f}, {seconds(ours)}", target, met, text)
            times[f"{family}, p={n_nodes}"] = {"undergraph": ours} | {peer.name: peer.seconds for peer in finished}
    if settings.write:
        dot_plot("speed", times, "seconds")


def _with_edges(name: str, n_nodes: int, n_edges: int, n_samples: int, rng: np.random.Generator) -> Simulation:
    signed = rng.uniform(0.6, 1, n_edges) * rng.choice([-1, 1], n_edges)
    weights = symmetric_matrix(n_nodes, random_pairs(n_nodes, rng, n_edges), signed)
    weights /= np.abs(spectral_range(weights)).max()
    return Simulation(gaussian_samples(weights, FILTERS[name].function, n_samples, rng)[0], weights)


def _cost(samples: Floats) -> tuple[float, int]:
    elapsed = _warm_time(partial(ug.fit, samples))[1]
    tracemalloc.start()
    ug.fit(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return elapsed, peak


def growth(settings: Settings) -> Iterator[Row]:
    """Tall tables, and growth with rows and edges.

    Random graphs with signed weights. Memory is the peak that the call itself allocates.
    """
    rng, n_rows = settings.rng("growth"), settings.pick(1_000_000, 100_000)
    for name in ("markov", "heat"):
        truth = _with_edges(name, 50, 100, n_rows, rng)
        recovery, elapsed = _warm_time(partial(ug.fit, truth.samples))
        measured = f"{seconds(elapsed)}, {compare(recovery, truth).errors} errors"
        yield Row(f"{name}, {n_rows:,} rows x 50", measured, "3 s", elapsed <= 3)
    for name in ("markov", "heat"):
        for p in settings.pick((100, 1000), (100,)):
            usual = _cost(_with_edges(name, p, p // 2, 2000, rng).samples)
            for what, n_edges, n_samples in (("rows", p // 2, 20_000), ("edges", 5 * p, 2000)):
                slower, larger = np.divide(_cost(_with_edges(name, p, n_edges, n_samples, rng).samples), usual)
                measured = f"{slower:.1f} x the time, {larger:.1f} x the memory"
                yield Row(f"{name}, p={p}, ten times the {what}", measured, "13 x", max(slower, larger) <= 13)


def _inputs(settings: Settings) -> Iterator[tuple[str, Simulation]]:
    rng = settings.rng("survey")
    for p in settings.pick((20, 200, 2000), (20,)):
        plain = markov.race(n_nodes=p, rng=rng)
        yield f"Markov, 1000 x {p}", plain
        yield f"hubs, 1000 x {p}", markov.wide("hubs", n_nodes=p, rng=rng)
        yield f"heat, 1000 x {p}", filtered("heat", n_nodes=p, rng=rng)
        yield f"dense heat, 3000 x {p}", _with_edges("heat", p, 4 * p, 3000, rng)
        yield f"few rows, 60 x {p}", markov.wide("tree", n_nodes=p, n_samples=60, rng=rng)
        for spoiler in (mess.empty_cells, mess.market_and_tails):
            name = spoiler.__name__.replace("_", " ")
            yield f"{name}, 1000 x {p}", Simulation(spoiler(plain.samples, rng), plain.adjacency)


def interfaces(settings: Settings) -> Iterator[Row]:
    """Each interface, by distance from the floor.

    The library on an array; the estimator on the same; the command line, as a whole process, on a CSV file.
    The slowest relative to its floor comes first.
    """
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for case, truth in _inputs(settings):
            samples = truth.samples
            recovery, library = _warm_time(partial(ug.fit, samples))
            estimator = timed(partial(ug.GraphRecovery().fit, samples), 3 if library < 0.3 else 1)[1]
            floor = timed(partial(np.cov, samples.T), 3)[1]
            pd.DataFrame(samples).add_prefix("x").to_csv(path, index=False, float_format="%.7g")
            process = _command_time(path)
            reading = timed(partial(pd.read_csv, path))[1]
            measured = (
                f"F1 {compare(recovery, truth).f1:.2f}; library {seconds(library)}, estimator {seconds(estimator)}, "
                f"command {seconds(process)}"
            )
            rows.append(
                (library / floor, Row(case, measured, peers=f"floor {seconds(floor)}; {seconds(floor + reading)}"))
            )
    yield from (row for _, row in sorted(rows, key=lambda pair: -pair[0]))


def _other_inputs(settings: Settings) -> Iterator[tuple[str, Floats, Callable[[], ug.Recovery], list[str]]]:
    """A case's name, its array, the library's call on it, and the command line's options for the same."""
    rng = settings.rng("other inputs")
    for n_nodes, n_rows in settings.pick([(10, 3000), (50, 30_000)], [(10, 3000)]):
        graph = ug.simulate.graph("hubs", n_nodes, rng=rng)
        states = processes.chain(10 * n_rows, graph=graph, rng=rng).samples
        yield f"chain, {n_nodes} states, {10 * n_rows:,} rows", states, partial(ug.fit_chain, states), ["--as", "chain"]
        for name, simulate in (("var", processes.var), ("ou", processes.ou), ("seasonal-var", processes.seasonal_var)):
            rows = simulate(n_rows, graph=graph, rng=rng).samples
            yield f"{name}, {n_rows:,} x {n_nodes}", rows, partial(ug.fit_series, rows, process=name), ["--as", name]
    for n_nodes in settings.pick((200, 2000), ()):
        weights = ug.simulate.graph("tree", n_nodes, rng=rng).toarray()
        matrix = np.linalg.inv(np.diag(1.1 * weights.sum(axis=1)) - weights)
        for method in ("auto", "tree", "centroid", "blocks", "separators"):
            call = partial(ug.fit_oracle, matrix, method=method)
            yield f"oracle, {method}, {n_nodes} nodes", matrix, call, ["--as", "oracle", "--method", method]


def other_inputs(settings: Settings) -> Iterator[Row]:
    """Processes and oracles, through the library and the command line.

    Processes run on graphs with hubs, and oracles are stored covariances of random trees. The command is a whole
    process, and reads a `.npy` file or, for a chain, a CSV file.
    """
    with tempfile.TemporaryDirectory() as folder:
        for case, values, call, options in _other_inputs(settings):
            library = _warm_time(call)[1]
            path = Path(folder) / ("input.csv" if values.ndim == 1 else "input.npy")
            if values.ndim == 1:
                pd.DataFrame({"state": values}).to_csv(path, index=False)
            else:
                np.save(path, values)
            yield Row(case, f"library {seconds(library)}, command {seconds(_command_time(path, *options))}")


PARTS = [against_peers, growth, interfaces, other_inputs]
