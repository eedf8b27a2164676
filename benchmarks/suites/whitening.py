"""Wide data under an unknown filter."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np
import scipy.sparse as sp

import undergraph as ug
from benchmarks.harness import (
    Row,
    Settings,
    errors_row,
    in_fresh_process,
    instruction_set,
    mean_interval,
    seconds,
    share_row,
    timed,
    verdict,
)
from undergraph.simulate import compare, filtered
from undergraph.simulate.markov import wide
from undergraph.simulate.samples import FILTERS

_PLAIN_FILTERS = ("heat", "sar", "moving-average")


def _warm_up() -> None:
    for name in ("heat", "sar"):
        ug.fit(filtered(name, n_nodes=450, n_samples=440).samples)


def ten_thousand(settings: Settings) -> Iterator[Row]:
    """Unknown filter, 10,000 variables

    The whole default call on a random graph with two edges a node, from 1000 samples.
    """
    _warm_up()
    n_nodes = settings.pick(10_000, 1000)
    for name in _PLAIN_FILTERS:
        truth = filtered(name, n_nodes=n_nodes, n_samples=1000, rng=settings.rng("ten thousand", name))
        result, elapsed = timed(partial(ug.fit, truth.samples))
        f1 = compare(result, truth).f1
        measured = f"F1 {f1:.4f} in {seconds(elapsed)}"
        yield Row(
            f"{name}, p={n_nodes:,}, {instruction_set()}", measured, "F1 0.997 in 8 s", f1 >= 0.997 and elapsed <= 8
        )


def _fit_file(path: Path) -> tuple[sp.csr_array, float]:
    _warm_up()
    result, elapsed = timed(partial(ug.fit, np.load(path)))
    return result.adjacency, elapsed


def hundred_thousand(settings: Settings) -> Iterator[Row]:
    """Unknown filter, 100,000 variables

    Heat on a grid, from 1000 samples. The call runs in a new process, whose peak memory includes the data.
    """
    n_nodes = settings.pick(100_000, 1600)
    truth = filtered("heat", "grid", n_nodes=n_nodes, n_samples=1000, rng=settings.rng("hundred thousand"))
    with TemporaryDirectory() as folder:
        path = Path(folder) / "samples.npy"
        np.save(path, truth.samples)
        (adjacency, elapsed), peak = in_fresh_process(_fit_file, path)
    f1 = compare(adjacency, truth).f1
    yield Row(
        f"heat on a grid, p={n_nodes:,}, {instruction_set()}",
        f"F1 {f1:.4f} in {seconds(elapsed)} and {peak:.2f} GB",
        "F1 0.995 in 4 min and 4 GB",
        f1 >= 0.995 and elapsed <= 240 and peak <= 4,
    )


def every_filter(settings: Settings) -> Iterator[Row]:
    """Every filter, 1000 variables

    One default call for each filter and graph, from 5000 samples. Each graph has about 2000 edges.
    """
    _warm_up()
    n_nodes = settings.pick(1000, 441)
    for name in settings.pick(list(FILTERS), ["laplacian-heat", "noisy-field"]):
        for graph in settings.pick(["random", "grid"], ["random"]):
            truth = filtered(name, graph, n_nodes=n_nodes, n_samples=5000, rng=settings.rng("every", name, graph))
            result, elapsed = timed(partial(ug.fit, truth.samples))
            errors = compare(result, truth).errors
            measured = f"{errors} errors in {seconds(elapsed)}"
            yield Row(f"{name}, {graph}", measured, "at most 20 errors in 5 s", errors <= 20 and elapsed <= 5)


def calibration(settings: Settings) -> Iterator[Row]:
    """False discoveries, 2000 variables

    Random graphs, three runs a case, at `fdr=0.05` from 250 samples, where many edges are in doubt.
    """
    n_nodes, runs = settings.pick((2000, 3), (500, 1))
    for name in settings.pick([*_PLAIN_FILTERS, "laplacian-heat"], ["moving-average"]):
        truths = (filtered(name, n_nodes=n_nodes, n_samples=250, rng=settings.rng("fdr", name, r)) for r in range(runs))
        counts = [compare(ug.fit(truth.samples, fdr=0.05), truth) for truth in truths]
        claimed = sum(count.false + count.found for count in counts)
        share = sum(count.false for count in counts) / max(claimed, 1)
        yield Row(f"{name}, false discoveries", f"{share:.1%} of {claimed:,} edges", "at most 7%", share <= 0.07)


def intervals(settings: Settings) -> Iterator[Row]:
    """95% intervals, 450 variables

    The share of the true edges found whose interval holds the true weight, on random graphs from 3000 samples. All of a
    run's weights share the error of their unit, so the verdict counts runs, not edges.
    """
    for name in settings.pick([name for name in FILTERS if name != "markov"], ["moving-average"]):
        runs = range(settings.pick({"noisy-field": 100}.get(name, 6 if name in _PLAIN_FILTERS else 16), 2))
        truths = (filtered(name, n_nodes=450, n_samples=3000, rng=settings.rng("coverage", name, run)) for run in runs)
        yield _coverage_row(name, [_coverage(ug.fit(truth.samples), truth.adjacency) for truth in truths])


def _coverage(result: ug.Recovery, adjacency: sp.csr_array | np.ndarray) -> float:
    edges = result.edges
    true = adjacency[edges.source.to_numpy(int), edges.target.to_numpy(int)]
    return float(np.mean((abs(edges.weight - true) < 1.96 * edges.std_error)[true != 0]))


def _coverage_row(case: str, shares: list[float]) -> Row:
    measured = f"cover {np.mean(shares):.1%} ({min(shares):.0%} to {max(shares):.0%} in {len(shares)} runs)"
    return Row(case, measured, "92 to 98%", verdict(*mean_interval(shares), 0.92, 0.98))


def hubs(settings: Settings) -> Iterator[Row]:
    """Diffusion on a Laplacian with hubs

    Barabasi-Albert graphs of 600 nodes and two edges a node, with covariance exp(-8 L / largest eigenvalue) and 5000
    samples. The peer is the covariance's logarithm, cut where it makes the fewest errors, which needs the truth.
    """
    ours, logarithm, shares = [], [], []
    for run in range(settings.pick(40, 2)):
        rng = settings.rng("hubs", run)
        edges = nx.to_numpy_array(nx.barabasi_albert_graph(600, 2, seed=rng))
        values, vectors = np.linalg.eigh(np.diag(edges.sum(axis=1)) - edges)
        samples = rng.standard_normal((5000, 600)) @ (vectors * np.exp(-4 * values / values[-1])).T
        ours.append(compare(result := ug.fit(samples), edges).errors)
        shares.append(_coverage(result, edges * 8 / values[-1]))
        values, vectors = np.linalg.eigh(np.cov(samples.T))
        upper = np.triu_indices(600, 1)
        ranked = edges[upper][np.argsort(-np.abs((vectors * np.log(values)) @ vectors.T)[upper])]
        logarithm.append(ranked.sum() + np.cumsum(1 - 2 * ranked).min())
    peer = f"logarithm at its best cut: {np.mean(logarithm):.1f}"
    yield replace(errors_row(f"{len(ours)} graphs", ours, 5), peers=peer, behind=np.mean(ours) > np.mean(logarithm))
    yield _coverage_row("95% intervals", shares)


def route_changes(settings: Settings) -> Iterator[Row]:
    """Accuracy where the route changes

    Errors for each 1000 true edges on random graphs, from 1000 samples, with enough runs for 3000 edges
    at each size. Routes change after 40, 150 and 400 variables. The sizes on either side of a change make a step
    if one has over twice the errors of the other, plus 5. Markov errors grow with size on every route, as more pairs
    compete and the weights shrink.
    """
    sizes = settings.pick([40, 42, 50, 100, 150, 160, 400, 420, 1000, 2000, 5000], [150, 160])
    for name in settings.pick(["markov", "heat", "laplacian-heat"], ["heat"]):
        rates = []
        for n_nodes in sizes:
            runs = range(settings.pick(-(-1500 // n_nodes), 1))
            truths = (filtered(name, n_nodes=n_nodes, n_samples=1000, rng=settings.rng(name, n_nodes, r)) for r in runs)
            rates.append(np.mean([compare(ug.fit(truth.samples), truth).errors for truth in truths]) * 500 / n_nodes)
        changes = [pair for size, pair in zip(sizes, pairwise(rates), strict=False) if size in (40, 150, 400)]
        smooth = all(max(pair) <= 2 * min(pair) + 5 for pair in changes)
        measured = ", ".join(f"{n_nodes}: {rate:.1f}" for n_nodes, rate in zip(sizes, rates, strict=True))
        yield Row(name, measured, "no step", smooth)


def markov_test(settings: Settings) -> Iterator[Row]:
    """The test of the Markov fit

    The share of runs with the right verdict, at 100 and 500 variables and from 500 and 2000 samples. The
    Markov graphs are those of `simulate.markov.wide`; the other filters act on random graphs and grids.
    """
    designs = settings.pick([(100, 500), (100, 2000), (500, 500), (500, 2000)], [(100, 2000)])

    def rejected(truth: ug.simulate.Simulation) -> bool:
        return bool(ug.fit(truth.samples, method="markov").filter.markov_rejected)

    families = ("tree", "grid", "random", "hubs", "field", "chain", "stars", "colliders")
    kept = [
        not rejected(wide(family, n_nodes=p, n_samples=n, rng=settings.rng("kept", family, p, n, run)))
        for family in families
        for p, n in designs
        for run in range(settings.pick(10, 1))
    ]
    yield share_row("Markov data pass", kept, 0.99)
    for name in (*_PLAIN_FILTERS, "laplacian-heat", "noisy-field"):
        verdicts = [
            rejected(
                filtered(name, graph, n_nodes=p, n_samples=n, rng=settings.rng("rejected", name, graph, p, n, run))
            )
            for graph in ("random", "grid")
            for p, n in designs
            for run in range(settings.pick(8, 1))
        ]
        yield share_row(f"{name} is rejected", verdicts, 0.95)


PARTS = [markov_test, calibration, intervals, hubs, route_changes, every_filter, ten_thousand, hundred_thousand]
