"""Narrow tables with an unknown filter.

Every figure is for one default `ug.fit` that is told nothing about the truth. *Errors* are false
plus missed edges, and a run is *exact* when it has none. The workloads are `ug.simulate.fifteen`,
`ug.simulate.twelve` and `ug.simulate.filtered`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import undergraph as ug
from benchmarks.harness import (
    Row,
    Settings,
    errors_row,
    in_fresh_process,
    seconds,
    share_interval,
    share_row,
    timed,
    verdict,
)
from benchmarks.peers import run_peers
from benchmarks.plots import dot_plot

CASES = [(name, kind) for name in ug.simulate.FILTERS for kind in ("random", "grid")]
EXPERIMENTS = {"Fifteen": ug.simulate.fifteen, "Twelve": ug.simulate.twelve}


def exact_recovery(settings: Settings) -> Iterator[Row]:
    """Exact recovery on 12 and 15 nodes.

    Stand-ins for the two experiments of the eigenspace paper. The peer is that paper's own table.
    """
    large = [(n, 0.99) for n in settings.pick((1000, 10_000, 50_000), (1000,))]
    targets = {"Fifteen": [(300, 0.45), (500, 0.85), *large], "Twelve": [(200, 0.68), (500, 0.95), *large]}
    published = {("Fifteen", 500): "61%", ("Fifteen", 1000): "93%", ("Twelve", 1000): "38%", ("Twelve", 10_000): "81%"}
    for name, simulate in EXPERIMENTS.items():
        for n, target in targets[name]:
            rng = settings.rng(name, n)
            truths = (simulate(n, rng=rng) for _ in range(settings.pick(600, 20)))
            exact = [ug.simulate.compare(ug.fit(truth.samples), truth).errors == 0 for truth in truths]
            yield replace(share_row(f"{name}, n={n:,}", exact, target), peers=published.get((name, n), ""))


def _errors(settings: Settings, name: str, kind: str, n: int) -> list[int]:
    rng = settings.rng(name, kind, n)
    truths = (ug.simulate.filtered(name, kind, n_samples=n, rng=rng) for _ in range(settings.pick(5, 1)))
    return [ug.simulate.compare(ug.fit(truth.samples), truth).errors for truth in truths]


def seven_filters(settings: Settings) -> Iterator[Row]:
    """Seven filters on 100 nodes.

    A random graph with 200 edges, or a 10 x 10 grid; every column has a random unit. Means of 5 runs.
    The peer is R's huge, on the first of them.

    ![The errors of undergraph and of huge under each filter](filters.png)
    """
    errors = {}
    for name, kind in CASES:
        counts = _errors(settings, name, kind, 5000)
        first = ug.simulate.filtered(name, kind, n_samples=5000, rng=settings.rng(name, kind, 5000))
        peers, text = run_peers(settings.pick(["huge"], []), first.samples)
        theirs = {peer.name: ug.simulate.compare(peer, first).errors for peer in peers.values()}
        errors[f"{name}, {kind}"] = {"undergraph": float(np.mean(counts))} | theirs
        text = f"huge: {theirs['huge']} errors" if theirs else text
        yield replace(errors_row(f"{name}, {kind}, n=5000", counts, 4), peers=text)
    if settings.write:
        dot_plot("filters", errors, "false and missed edges, with 5000 rows", counts=True)
    few = {case: _errors(settings, *case, 500) for case in CASES}
    yield errors_row("non-monotone, grid, n=500", few.pop(("non-monotone", "grid")), 20)
    yield errors_row("the other 13 cases together, n=500", np.sum(list(few.values()), axis=0), 110)


def pure_noise(settings: Settings) -> Iterator[Row]:
    """Pure noise.

    The share of fits to 500 rows of independent columns that have no edge.
    """
    for n_nodes in (15, 30, 60, 100):
        rng = settings.rng("noise", n_nodes)
        fits = (ug.fit(rng.standard_normal((500, n_nodes))) for _ in range(settings.pick(200, 20)))
        yield share_row(f"{n_nodes} columns", [fit.edges.empty for fit in fits], 0.95)


def calibration(settings: Settings) -> Iterator[Row]:
    """Calibration.

    The share of false edges among those that `fdr=0.05` reports, and the share of the true edges found
    whose weight lies within 1.96 standard errors of the truth.
    """
    cases = [(name, n, 200) for name in EXPERIMENTS for n in settings.pick((500, 5000), (500,))]
    for name, n, runs in [*cases, ("markov", 500, 20), ("heat", 500, 20), ("sar", 500, 20)]:
        rng, false, covered = settings.rng("calibration", name, n), [], []
        for _ in range(settings.pick(runs, runs // 20)):
            simulate = EXPERIMENTS.get(name)
            truth = simulate(n, rng=rng) if simulate else ug.simulate.filtered(name, n_samples=n, rng=rng)
            edges = ug.fit(truth.samples, fdr=0.05).edges
            true = truth.adjacency.toarray()[edges.source, edges.target]
            false += list(true == 0)
            covered += list((abs(edges.weight - true) < 1.96 * edges.std_error)[true != 0])
        case = f"{name if name in EXPERIMENTS else name + ' on 100 nodes'}, n={n}"
        met = verdict(*share_interval(false), at_most=0.07)
        yield Row(f"{case}: false edges", f"{np.mean(false):.1%}", "at most 7%", met)
        met = verdict(*share_interval(covered), at_least=0.92, at_most=0.98)
        yield Row(f"{case}: coverage", f"{np.mean(covered):.1%}", "92 to 98%", met)


def invariance(settings: Settings) -> Iterator[Row]:
    """Rescaled and reordered columns.

    The share of 30-node tables, with 500 rows, that give the same named edges after their columns are
    shuffled and multiplied by factors from 1e-6 to 1e6.
    """
    rng, same = settings.rng("invariance"), []
    for name, kind in CASES * settings.pick(5, 1):
        table = pd.DataFrame(ug.simulate.filtered(name, kind, n_nodes=30, n_samples=500, rng=rng).samples)
        changed = (table * 10.0 ** rng.uniform(-6, 6, 30))[rng.permutation(30)]
        before, after = ({*map(frozenset, ug.fit(each).edges.iloc[:, :2].to_numpy())} for each in (table, changed))
        same.append(before == after)
    yield share_row("all seven filters", same, 1.0)


def _times(n_nodes: int, cases: list[tuple[str, str]], settings: Settings) -> dict[str, float]:
    times = {}
    for name, kind in [cases[0], *cases]:
        truth = ug.simulate.filtered(name, kind, n_nodes=n_nodes, n_samples=5000, rng=settings.rng(name, kind, "time"))
        times[f"{name}, {kind}"] = timed(lambda samples=truth.samples: ug.fit(samples), 3 if n_nodes <= 100 else 1)[1]
    return times


def speed(settings: Settings) -> Iterator[Row]:
    """Time.

    Wall time of a warm default call. Above 15 nodes there are 5000 rows, and the figures are the median and
    the slowest of the 14 cases of filter and graph.
    """
    rng = settings.rng("time")
    tables = [ug.simulate.fifteen(1000, rng=rng).samples for _ in range(30)]
    typical = float(np.median([timed(lambda samples=samples: ug.fit(samples))[1] for samples in tables]))
    yield Row("Fifteen, n=1000", seconds(typical), "40 ms", typical <= 0.04)
    for n_nodes, target in settings.pick([(100, 0.4), (300, 10.0)], [(100, 0.4)]):
        times, peak = in_fresh_process(_times, n_nodes, settings.pick(CASES, CASES[:4]), settings)
        median, slowest = float(np.median(list(times.values()))), max(times, key=times.__getitem__)
        yield Row(f"{n_nodes} nodes, median", seconds(median), seconds(target), median <= target)
        yield Row(
            f"{n_nodes} nodes, slowest ({slowest})", seconds(times[slowest]), seconds(target), times[slowest] <= target
        )
        if n_nodes == 300:
            yield Row("300 nodes, peak memory", f"{peak:.2f} GB", "1 GB", peak <= 1)


PARTS = [exact_recovery, seven_filters, pure_noise, calibration, invariance, speed]
