"""Lagged links on a regular clock.

Every fit is one default call of `fit_series`, which is not told the order. An arrow is a pair (source, target), at
any lag. The simulator is `undergraph.simulate.lags.autoregression`, with new arrows for each run. The peer is
tigramite's PCMCI with partial correlations, where it is installed: it is told the true order, and cut at a false
discovery rate of 5%.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

import undergraph as ug
from benchmarks.harness import (
    Row,
    Settings,
    Skipped,
    data_folder,
    in_fresh_process,
    instruction_set,
    mean_interval,
    seconds,
    share_row,
    timed,
    verdict,
)
from undergraph.arrays import Floats
from undergraph.selection import select
from undergraph.simulate import compare
from undergraph.simulate.lags import autoregression

_WORKLOAD = (
    (10, 500, 0.0, 0.85, 200),
    (10, 500, 0.6, 0.90, 200),
    (30, 500, 0.0, 0.85, 100),
    (30, 500, 0.6, 0.90, 100),
    (100, 1000, 0.6, 0.95, 10),
)
"""Columns, rows, the shocks' correlation, the target for F1, and the runs."""


def _pcmci(samples: Floats) -> Floats:
    """Whether each source acts on each target."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    found = PCMCI(DataFrame(samples), ParCorr()).run_pcmci(tau_min=1, tau_max=2, fdr_method="fdr_bh")
    return (found["p_matrix"][:, :, 1:] < 0.05).any(axis=2)


def workload(settings: Settings) -> Iterator[Row]:
    """Accuracy.

    A VAR(2) with 1.5 arrows for each column, of weights from 0.1 to 0.25. PCMCI runs on the first draws only. The last
    row pools the links that `fdr=0.05` keeps in all these runs; a link at the wrong lag counts as false.
    """
    false_shares = []
    for n_nodes, n_rows, shared, target, runs in _WORKLOAD:
        case, scores, peers = f"{n_nodes} x {n_rows:,}, shocks correlated {shared:g}", [], []
        for run in range(settings.pick(runs, 3)):
            hidden = autoregression(n_rows, n_nodes=n_nodes, shared=shared, rng=settings.rng(case, run))
            result = ug.fit_series(hidden.samples)
            scores.append(compare(result, hidden, directed=True).f1)
            kept = result.edges[select(result.edges.probability.to_numpy(), 0.05)].itertuples()
            false = [link.lag > 2 or not hidden.by_lag[link.lag - 1][link.source, link.target] for link in kept]
            false_shares.append(np.mean(false or 0))
            if find_spec("tigramite") and run < settings.pick(1000 // n_nodes**2, n_nodes <= 10):
                peers.append(compare(_pcmci(hidden.samples), hidden, directed=True).f1)
        measured, met = (
            f"F1 {np.mean(scores):.3f} in {len(scores)} runs",
            verdict(*mean_interval(scores), at_least=target),
        )
        row = Row(case, measured, f"{target:.2f}", met)
        if peers:
            theirs, ours = np.mean(peers), np.mean(scores[: len(peers)])
            row = replace(
                row, peers=f"PCMCI {theirs:.2f} in {len(peers)}, where we have {ours:.2f}", behind=bool(theirs > ours)
            )
        yield row
    measured = f"{np.mean(false_shares):.1%} false in {len(false_shares)} runs"
    yield Row("`fdr=0.05`", measured, "at most 7%", verdict(*mean_interval(false_shares), at_most=0.07))


def no_links(settings: Settings) -> Iterator[Row]:
    """Unlinked columns.

    Ten AR(2) columns of 1,000 rows, whose shocks share a hidden term that carries 60% of their variance. As a driver
    it has the autocorrelation 0.8. A run counts when it has no arrow.
    """
    for case, memory in (("correlated shocks", 0.0), ("one hidden driver", 0.8)):
        simulate = partial(autoregression, 1000, arrows=0, shared=0.6, memory=memory)
        runs = range(settings.pick(100, 5))
        yield share_row(
            case, [ug.fit_series(simulate(rng=settings.rng(case, run)).samples).edges.empty for run in runs], 0.9
        )


def other_simulators(settings: Settings) -> Iterator[Row]:
    """Other people's simulators.

    Returns of 25 portfolios on hidden Fama-French factors (S. Kleinberg's Finance CPT, as reformatted by M. Nauta);
    720,000 bins of spike counts from 20 neurons (spycon, by Donner et al.); and 10 recordings of 21 steps of 100 genes
    (DREAM4, by Marbach, Schaffter et al.). The method was developed with these three tables in view.
    """
    for name, target in (("finance-cpt-20-lag1", 0.8), ("spikes-spycon", 0.9), ("dream4-timeseries-1", 0.3)):
        if settings.quick and name.startswith("spikes"):
            continue
        folder = data_folder(f"lagged/{name}")
        segments = pd.read_csv(folder / "rows.csv").recording if (folder / "rows.csv").exists() else None
        result = ug.fit_series(pd.read_csv(folder / "data.csv.gz"), segments=segments)
        found, true = (
            set(zip(edges.source, edges.target, strict=True))
            for edges in (result.edges, pd.read_csv(folder / "edges.csv"))
        )
        f1 = 2 * len(found & true) / (len(found) + len(true))
        measured = f"F1 {f1:.2f}: {len(found & true)} of {len(true)} arrows, and {len(found - true)} false"
        yield Row(name, measured, f"{target:.2f}", f1 >= target)


def beside_pcmci(settings: Settings) -> Iterator[Row]:
    """Time beside PCMCI.

    The whole call, after compilation, with the graph of the shocks. Ours is the median of five.
    """
    if not find_spec("tigramite"):
        raise Skipped("tigramite is not installed")
    _pcmci(autoregression(50, n_nodes=3).samples)
    for shared in settings.pick((0.0, 0.6), (0.6,)):
        samples = autoregression(500, n_nodes=30, shared=shared, rng=settings.rng("speed", shared)).samples
        ug.fit_series(samples)
        ours, theirs = timed(partial(ug.fit_series, samples), 5)[1], timed(partial(_pcmci, samples))[1]
        case, measured = (
            f"30 x 500, shocks correlated {shared:g}",
            f"{seconds(ours)}: {theirs / ours:.0f} times as fast",
        )
        yield Row(case, measured, "50 times", theirs >= 50 * ours, f"PCMCI {seconds(theirs)}")


def _large_fit(n_nodes: int, rng: np.random.Generator) -> tuple[float, float]:
    ug.fit_series(autoregression(300, n_nodes=600, shared=0.6).samples)
    hidden = autoregression(2000, n_nodes=n_nodes, shared=0.6, rng=rng)
    result, elapsed = timed(partial(ug.fit_series, hidden.samples))
    return elapsed, compare(result, hidden, directed=True).f1


def size(settings: Settings) -> Iterator[Row]:
    """Wide series.

    The same VAR(2), with 2,000 rows and shocks correlated 0.6. The time covers the whole call, after compilation. The
    memory is the peak of a fresh process, data included.
    """
    for n_nodes, limit in settings.pick(((1000, 5), (10_000, 120)), ((1000, 5),)):
        (elapsed, f1), peak = in_fresh_process(_large_fit, n_nodes, settings.rng("size", n_nodes))
        measured = f"{seconds(elapsed)} ({instruction_set()}), {peak:.1f} GB; F1 {f1:.3f}"
        yield Row(f"{n_nodes:,} columns", measured, f"{limit} s, 4 GB", elapsed <= limit and peak <= 4)


PARTS = [workload, no_links, other_simulators, beside_pcmci, size]
