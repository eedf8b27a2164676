"""Processes seen at unknown times.

Every fit is one default call that is told nothing of the gaps. A run is exact when it has no false and no
missed edge. The simulators are those of `undergraph.simulate.processes`, with a new graph for each run.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

import undergraph as ug
from benchmarks.harness import Row, Settings, mean_interval, seconds, share_row, timed, verdict
from undergraph.simulate import Simulation, compare, graph, processes

_GAP_NAMES = {"poisson": "Poisson gaps", "geometric": "geometric gaps", "fixed": "a fixed gap of 3"}


def _exact_row(
    settings: Settings,
    name: str,
    simulate: Callable[..., Simulation],
    fit: Callable[[Any], ug.Recovery],
    n_samples: int,
    target: float,
) -> Row:
    """Arcs are compared, so a result that is wrongly directed or undirected counts only if every arc is right."""
    case, exact = f"{name}, {n_samples:,} observations", []
    for run in range(settings.pick(200, 6)):
        hidden = simulate(n_samples, rng=settings.rng(case, run))
        exact.append(compare(fit(hidden.samples), hidden, directed=True).errors == 0)
    return share_row(case, exact, target)


def chains(settings: Settings) -> Iterator[Row]:
    """Reversible chains.

    A random walk on 15 states and 25 edges with weights from 0.6 to 1. The gaps are 1 + Poisson(1.5),
    geometric with mean 2, or always 3.
    """
    for gaps, name in _GAP_NAMES.items():
        for n_samples, target in ((3000, 0.70), (10_000, 0.95)):
            yield _exact_row(settings, name, partial(processes.chain, gaps=gaps), ug.fit_chain, n_samples, target)


def directed_chains(settings: Settings) -> Iterator[Row]:
    """Non-reversible chains.

    A walk on 10 states and 25 arcs, seen after 1 + Poisson(1.5) steps. The fit is not told that it is directed.
    """
    yield _exact_row(settings, "Poisson gaps", processes.directed_chain, ug.fit_chain, 100_000, 0.90)


def _var_in_any_units(n_samples: int, rng: np.random.Generator) -> Simulation:
    hidden = processes.var(n_samples, noise=3 ** rng.uniform(-1, 1, 15), rng=rng)
    return replace(hidden, samples=(hidden.samples + rng.normal(0, 100, 15)) * 10 ** rng.uniform(-3, 3, 15))


def series(settings: Settings) -> Iterator[Row]:
    """Series.

    15 variables and 25 equal edges, with spectral radius 0.9. The autoregression's gaps are 1 + Poisson(0.7),
    geometric with mean 2, or always 3. The Ornstein-Uhlenbeck process has exponential gaps of mean 1. The
    seasonal model has period 3 and observation errors of deviation 0.5.
    """
    for gaps in ("poisson", "geometric"):
        for n_samples, target in ((1000, 0.65), (3000, 0.95)):
            simulate = partial(processes.var, gaps=gaps)
            yield _exact_row(settings, f"VAR, {_GAP_NAMES[gaps]}", simulate, ug.fit_series, n_samples, target)
    yield _exact_row(settings, "VAR, any units, noise from 1/3 to 3", _var_in_any_units, ug.fit_series, 3000, 0.95)
    for name, simulate, process in (
        ("VAR, a fixed gap of 3", partial(processes.var, gaps="fixed"), "var"),
        ("Ornstein-Uhlenbeck", partial(processes.ou), "ou"),
        ("seasonal VAR", partial(processes.seasonal_var), "seasonal-var"),
    ):
        yield _exact_row(settings, name, simulate, partial(ug.fit_series, process=process), 10_000, 0.95)


def intervals(settings: Settings) -> Iterator[Row]:
    """Intervals of the seasonal process.

    The share of true edges whose weight lies within 1.96 standard errors of the truth, at 10,000 observations.
    """
    shares = []
    for run in range(settings.pick(150, 6)):
        hidden = processes.seasonal_var(10_000, rng=settings.rng("intervals", run))
        edges = ug.fit_series(hidden.samples, process="seasonal-var").edges
        true = hidden.adjacency.toarray()[edges.source, edges.target]
        shares.append(np.mean((abs(edges.weight - true) < 1.96 * edges.std_error)[true != 0]))
    measured = f"{np.mean(shares):.1%} in {len(shares)} runs"
    yield Row("seasonal VAR", measured, "92 to 98%", verdict(*mean_interval(shares), at_least=0.92, at_most=0.98))


def lost_information(settings: Settings) -> Iterator[Row]:
    """Data that cannot identify the graph.

    A 4 x 4 grid, which is bipartite, seen after every second step, 20,000 times. A run counts when a notice
    says that the one-step graph is not identified.
    """
    for name, simulate, fit in (("chain", processes.chain, ug.fit_chain), ("VAR", processes.var, ug.fit_series)):
        said = []
        for run in range(settings.pick(30, 3)):
            rng = settings.rng("bipartite", name, run)
            result = fit(simulate(20_000, graph=graph("grid", 16, rng=rng), gaps=2, rng=rng).samples)
            said.append(any("do not identify" in notice for notice in result.diagnostics.notices))
        yield share_row(f"{name}, even gaps on a bipartite graph", said, 0.95)


def size(settings: Settings) -> Iterator[Row]:
    """Time of large fits.

    Random graphs with two edges a node, and Poisson gaps. The time covers the whole call, after compilation.
    """
    for name, simulate, fit, n_nodes, n_samples, limit in (
        ("chain", processes.chain, ug.fit_chain, settings.pick(100, 30), settings.pick(10**7, 10**5), 5),
        ("VAR", processes.var, ug.fit_series, settings.pick(200, 30), settings.pick(20_000, 5000), 20),
    ):
        fit(simulate(3000).samples)
        rng = settings.rng("size", name)
        weights = graph("random", n_nodes, rng=rng)
        while name == "chain" and connected_components(weights)[0] > 1:
            weights = graph("random", n_nodes, rng=rng)
        hidden = simulate(n_samples, graph=weights, rng=rng)
        result, elapsed = timed(partial(fit, hidden.samples))
        measured = f"{seconds(elapsed)}; {compare(result, hidden).errors} errors in {2 * n_nodes} edges"
        yield Row(f"{name}, {n_nodes} nodes, {n_samples:,} observations", measured, f"{limit} s", elapsed <= limit)


PARTS = [chains, directed_chains, series, intervals, lost_information, size]
