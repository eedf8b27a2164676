"""Markov graphs, from a hundred variables to a million.

Every figure is for the default `ug.fit`, on 1,000 rows unless stated. The data come from
`undergraph.simulate.markov`. Times are wall times on all cores, after compilation.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import undergraph as ug
from benchmarks.harness import (
    Row,
    Settings,
    Skipped,
    errors_row,
    in_fresh_process,
    instruction_set,
    mean_interval,
    seconds,
    share_row,
    timed,
    verdict,
)
from benchmarks.informed import informed_errors
from benchmarks.peers import run_peers
from undergraph.problem import Options
from undergraph.simulate import compare, markov
from undergraph.wide.bits import bit_partners

_RACE_F1 = {100: 0.99, 1000: 0.997, 5000: 0.995}
_FAMILIES = ("tree", "grid", "random", "hubs", "field", "chain")


def race_accuracy(settings: Settings) -> Iterator[Row]:
    """Accuracy with equal weights.

    `simulate.markov.race` plants partial correlations of size 0.20 to 0.24, of either sign. The figure is the mean F1
    with its standard error. Large trees have hubs, which force all their weights lower.
    """
    for n_nodes, runs in settings.pick({100: 30, 1000: 12, 5000: 8}, {100: 4, 1000: 2}).items():
        for kind in markov.RACE_GRAPHS:
            cases = (markov.race(kind, n_nodes=n_nodes, rng=settings.rng(kind, n_nodes, run)) for run in range(runs))
            scores = [compare(ug.fit(case.samples), case).f1 for case in cases]
            mean, error, target = np.mean(scores), np.std(scores, ddof=1) / runs**0.5, _RACE_F1[n_nodes]
            met = verdict(*mean_interval(scores), at_least=target)
            yield Row(f"{kind}, p={n_nodes}", f"F1 {mean:.4f} ± {error:.4f}", f"F1 {target}", met)


def race_small(settings: Settings) -> Iterator[Row]:
    """Time beside the peers at 100 variables.

    One table for each graph. A peer's time leaves out its start-up; its memory is its whole process's.
    """
    peers = settings.pick(("huge", "GeneNet", "GraphicalLassoCV", "correlation"), ("huge",))
    for kind in settings.pick(markov.RACE_GRAPHS, ("random",)):
        yield _race_row(settings, kind, 100, peers, lead=2)


def race_medium(settings: Settings) -> Iterator[Row]:
    """Time beside the peers at 1,000 variables.

    Each peer is given 30 s. `GraphicalLassoCV` runs on the random graph only.
    """
    for kind in settings.pick(markov.RACE_GRAPHS, ()):
        slow = ("GraphicalLassoCV",) if kind == "random" else ()
        yield _race_row(settings, kind, 1000, ("huge", "GeneNet", *slow, "correlation"), lead=20)


def race_large(settings: Settings) -> Iterator[Row]:
    """Time at 5,000 variables.

    `huge` runs on the random graph only, and is given 30 s.
    """
    for kind in settings.pick(markov.RACE_GRAPHS, ()):
        yield _race_row(settings, kind, 5000, ("huge",) if kind == "random" else (), limit=2.0)


def _race_row(
    settings: Settings, kind: str, n_nodes: int, peers: tuple[str, ...], *, lead: int = 0, limit: float = 0.0
) -> Row:
    """The target is a `lead` over huge, or a `limit` in seconds."""
    case = markov.race(kind, n_nodes=n_nodes, rng=settings.rng("timed", kind, n_nodes))
    ug.fit(case.samples)
    result, elapsed = timed(partial(ug.fit, case.samples), 9 if n_nodes <= 100 else 3)
    results, text = run_peers(peers, case.samples, case, time_limit=30)
    name, measured = f"{kind}, p={n_nodes}", f"F1 {compare(result, case).f1:.3f}, {seconds(elapsed)}"
    if limit:
        return Row(name, measured, seconds(limit), elapsed <= limit, text)
    met = bool(lead * elapsed <= results["huge"].seconds) if "huge" in results else None
    return Row(name, measured, f"{lead} times as fast as huge", met, text)


def informed_test(settings: Settings) -> Iterator[Row]:
    """Errors beside an informed test's, at 1,000 variables.

    The informed test scores each pair given the rest of the true graph, and cuts at the best
    threshold. The target is 1.2 times its mean count of false and missed edges, plus 5.
    """
    for family in settings.pick(_FAMILIES, ("grid", "hubs")):
        for n_samples in settings.pick((500, 1000), (500,)):
            ours, informed = [], []
            for run in range(settings.pick(6, 2)):
                case = markov.wide(family, n_samples=n_samples, rng=settings.rng(family, n_samples, run))
                ours.append(compare(ug.fit(case.samples), case).errors)
                informed.append(informed_errors(case.samples, case.adjacency))
            row = errors_row(f"{family}, n={n_samples}", ours, round(1.2 * float(np.mean(informed)) + 5, 1))
            yield Row(row.case, row.measured, row.target, row.met, f"informed test: {np.mean(informed):.1f}")


def hard_graphs(settings: Settings) -> Iterator[Row]:
    """Giant hubs, colliders and cliques, at 1,000 variables.

    These are the graphs on which a screen of correlations is likeliest to mislead.
    """
    for family in ("stars", "colliders", "cliques"):
        for n_samples in settings.pick((500, 1000), (1000,)):
            seeds = [settings.rng(family, n_samples, run) for run in range(settings.pick(3, 1))]
            cases = (markov.wide(family, n_samples=n_samples, rng=seed) for seed in seeds)
            scores = [compare(ug.fit(case.samples), case).f1 for case in cases]
            yield Row(f"{family}, n={n_samples}", f"F1 {np.mean(scores):.3f}")


def calibration(settings: Settings) -> Iterator[Row]:
    """False discoveries, intervals and pure noise.

    False discoveries are counted where many edges are too weak to find. An interval is the weight
    plus or minus 1.96 standard errors, and is checked for each true edge that was found.
    """
    n_nodes = settings.pick(2000, 500)
    for family, n_samples in settings.pick([("random", 500), ("hubs", 500), ("grid", 200)], [("random", 500)]):
        seeds = [settings.rng("fdr", family, run) for run in range(settings.pick(3, 1))]
        cases = (markov.wide(family, n_nodes=n_nodes, n_samples=n_samples, rng=seed) for seed in seeds)
        counts = [compare(ug.fit(case.samples, fdr=0.05), case) for case in cases]
        share = sum(count.false for count in counts) / sum(count.false + count.found for count in counts)
        yield Row(f"fdr=0.05, {family}, p={n_nodes}, n={n_samples}", f"{share:.1%} false", "at most 7%", share <= 0.07)

    for family in settings.pick(_FAMILIES, ("tree",)):
        case = markov.wide(family, n_nodes=n_nodes, n_samples=500, rng=settings.rng("intervals", family))
        edges = ug.fit(case.samples).edges
        truth = case.adjacency[edges["source"].to_numpy(int), edges["target"].to_numpy(int)]
        share = float(np.mean((np.abs(edges["weight"] - truth) <= 1.96 * edges["std_error"])[truth != 0]))
        yield Row(f"intervals, {family}, p={n_nodes}, n=500", f"{share:.1%} cover", "92 to 98%", 0.92 <= share <= 0.98)

    for n_noise, runs in settings.pick({100: 200, 1000: 60}, {100: 20}).items():
        noise = (settings.rng("noise", n_noise, run).standard_normal((200, n_noise)) for run in range(runs))
        yield share_row(f"empty on pure noise, p={n_noise}, n=200", [ug.fit(x).edges.empty for x in noise], 0.95)


def screen(settings: Settings) -> Iterator[Row]:
    """The sign-bit screen on one core.

    Independent variables of 1,000 rows, with a cut that one pair in 200 passes. Packing and the passing pairs'
    correlations are included.
    """
    n_nodes = settings.pick(60_000, 10_000)
    factor = settings.rng("screen").standard_normal((n_nodes, 1000), np.float32) / np.float32(1000**0.5)
    bit_partners(factor[:64], np.arange(64), Options(), 2.8, 10, 0.12)
    _, elapsed = timed(partial(bit_partners, factor, np.arange(n_nodes), Options(), 2.8, 10, 0.12))
    each = 2e9 * elapsed / n_nodes**2
    yield Row(f"p={n_nodes:,}, {instruction_set()}", f"{each:.2f} ns a pair", "2.5 ns", each <= 2.5)


def grid_100k(settings: Settings) -> Iterator[Row]:
    """A grid of 100,000 variables.

    The grid of `simulate.markov.race`, as a float32 array in memory. The peak is that of the whole
    process, input included.
    """
    yield _grid_row(settings, 100_000, mapped=False, f1=0.99, limit=12, gigabytes=3)


def grid_million(settings: Settings) -> Iterator[Row]:
    """A grid of a million variables, from disk.

    The grid of `simulate.markov.race`, mapped from a 4 GB file. The peak includes the pages of mapped files.
    """
    yield _grid_row(settings, 1_000_000, mapped=True, f1=0.98, limit=720, gigabytes=16)


def _grid_row(settings: Settings, n_nodes: int, *, mapped: bool, f1: float, limit: float, gigabytes: float) -> Row:
    if settings.quick:
        raise Skipped("too large for --quick")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "samples.npy"
        truth, _ = in_fresh_process(_write_grid, n_nodes, path, settings.rng("grid", n_nodes))
        (found, recall, elapsed), peak = in_fresh_process(_fit_file, path, mapped)
    score = compare(found, truth).f1
    screen = "exact screen" if recall is None else f"screen's recall {recall:.3f}"
    return Row(
        f"grid, p={n_nodes:,}, {instruction_set()}",
        f"F1 {score:.4f}, {elapsed:.1f} s, {peak:.2f} GB; {screen}",
        f"F1 {f1}, {limit} s, {gigabytes} GB",
        score >= f1 and elapsed <= limit and peak <= gigabytes,
    )


def _write_grid(n_nodes: int, path: Path, rng: np.random.Generator) -> sp.csr_array:
    return markov.race("grid", n_nodes=n_nodes, path=path, rng=rng).adjacency


def _fit_file(path: Path, mapped: bool) -> tuple[sp.csr_array, float | None, float]:
    ug.fit(markov.race("grid", n_nodes=4000).samples)
    bit_partners(np.eye(64, dtype=np.float32), np.arange(64), Options(), 3.0, 1, 0.0)
    result, elapsed = timed(partial(ug.fit, np.load(path, mmap_mode="r" if mapped else None)))
    return result.adjacency, result.diagnostics.details.get("screen_recall"), elapsed


PARTS = [
    race_accuracy,
    race_small,
    race_medium,
    race_large,
    informed_test,
    hard_graphs,
    calibration,
    screen,
    grid_100k,
    grid_million,
]
