"""Messy tables.

Clean samples are spoilt in the ways of `undergraph.simulate.mess`, and given to the default call with no hint.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from unittest.mock import patch

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.signal import butter, sosfilt

import undergraph as ug
from benchmarks.harness import (
    Row,
    Settings,
    data_folder,
    in_fresh_process,
    mean_interval,
    seconds,
    timed,
    verdict,
)
from benchmarks.peers import run_peer
from undergraph.arrays import Floats
from undergraph.parallel import available_cores
from undergraph.prepare import prepare
from undergraph.simulate import markov, mess

_NODES, _ROWS = 30, 1000
_WITH_TARGET = (
    "mixed-units", "log-normal", "empty-cells", "market-and-tails", "autocorrelated",
    "prices", "linear-trends", "shares",
)  # fmt: skip


def _f1_row(case: str, scores: list[float], target: float | None) -> Row:
    mean = float(np.mean(scores))
    measured = f"F1 {mean:.3f} over {len(scores)} runs"
    return Row(case, measured) if target is None else Row(case, measured, f"{target:g}", mean >= target)


def spoilt_samples(settings: Settings) -> Iterator[Row]:
    """Accuracy after each kind of mess.

    The graph is random, with two edges for each node and partial correlations of size 0.20 to 0.24; 1000 rows.
    """
    for n_nodes, runs in settings.pick([(100, 20), (2000, 2)], [(100, 1)]):
        clean = [markov.race(n_nodes=n_nodes, rng=settings.rng("clean", n_nodes, run)) for run in range(runs)]
        for name in ("clean", *mess.MESSES):
            messes = () if name == "clean" else (name,)
            spoilt = (mess.spoil(each, *messes, rng=settings.rng(name, n_nodes, run)) for run, each in enumerate(clean))
            scores = [ug.simulate.compare(ug.fit(each.samples), each).f1 for each in spoilt]
            yield _f1_row(f"{name}, p={n_nodes}", scores, 0.98 if name in _WITH_TARGET else None)
        if n_nodes == 100:
            scores = [ug.simulate.compare(ug.fit(each.samples[:200]), each).f1 for each in clean]
            yield _f1_row("first 200 rows only, p=100", scores, 0.85)


def _workload(name: str, n_nodes: int, rng: np.random.Generator) -> ug.simulate.Simulation:
    if name == "race":
        return markov.race(n_nodes=n_nodes, rng=rng)
    if name in markov.FAMILIES:
        return markov.wide(name, n_nodes=n_nodes, rng=rng)
    return ug.simulate.filtered(name, n_nodes=n_nodes, rng=rng)


def added_factors(settings: Settings) -> Iterator[Row]:
    """Errors with one to three common factors.

    The first has loadings from 0.5 to 1.5 on columns of variance 1, the second is a batch of two levels, and the
    third has loadings of either sign. The target is 15% + 3 more errors than the same samples give without them.
    *race* is `simulate.markov.race`, a random graph with weights of equal size.
    """
    cases = [(name, 20) for name in ("race", "tree", "heat")]
    cases += [(name, size) for size in (100, 1000) for name in ("race", "hubs", "field", "stars", "heat")]
    for name, n_nodes in settings.pick(cases, [("race", 100)]):
        runs = settings.pick(3 if n_nodes > 100 else 8, 1)
        rngs = [settings.rng("factors", name, n_nodes, run) for run in range(runs)]
        clean = [mess.spoil(_workload(name, n_nodes, rng)) for rng in rngs]
        without = np.array([ug.simulate.compare(ug.fit(each.samples), each).errors for each in clean])
        for count in (1, 3):
            tables = (mess.common_factors(each.samples, rng, count) for each, rng in zip(clean, rngs, strict=True))
            errors = [ug.simulate.compare(ug.fit(x), each).errors for x, each in zip(tables, clean, strict=True)]
            met = verdict(*mean_interval(errors - 1.15 * without), at_most=3)
            measured = f"{np.mean(errors):.1f} errors ({without.mean():.1f} without), {runs} runs"
            yield Row(f"{name}, p={n_nodes}, {count} added", measured, f"at most {1.15 * without.mean() + 3:.1f}", met)


def invented_factors(settings: Settings) -> Iterator[Row]:
    """Factors and corrections on clean data.

    Every Markov family and every filter of `undergraph.simulate`, with 1000 rows.
    """
    names = ("race", *markov.FAMILIES, *ug.simulate.FILTERS)
    for n_nodes, runs in settings.pick([(24, 8), (48, 4), (96, 3), (1000, 1)], [(24, 1)]):
        clean = (_workload(name, n_nodes, settings.rng(name, n_nodes, run)) for name in names for run in range(runs))
        found = [ug.fit(each.samples).diagnostics for each in clean]
        invented, corrected = sum(each.n_factors > 0 for each in found), sum(bool(each.steps) for each in found)
        measured = f"a factor in {invented} of {len(found)} runs; any step in {corrected}"
        yield Row(f"p={n_nodes}", measured, "no factor", invented == 0)


def stock_returns(settings: Settings) -> Iterator[Row]:
    """Daily log returns of 452 stocks.

    No graph is known, so the measure is the share of edges within a sector. R's huge is asked for as many edges.
    """
    folder = data_folder("sp500")
    returns = np.log(pd.read_csv(folder / "data.csv.gz")).diff().iloc[1:, : settings.pick(None, 30)]
    sectors = pd.read_csv(folder / "labels.csv").set_index("node").sector[returns.columns].to_numpy()

    def within_sector(adjacency: sp.csr_array) -> str:
        first, second = adjacency.nonzero()
        return f"{np.mean(sectors[first] == sectors[second]):.0%} of {len(first) // 2} edges"

    recovery, took = timed(lambda: ug.fit(returns))
    yield Row("time", seconds(took), "30 s", took <= 30)
    peer = run_peer("huge.npn", returns.to_numpy(), n_edges=len(recovery.edges))
    rival = peer.describe() if peer.adjacency is None else f"huge {within_sector(peer.adjacency)}"
    yield Row("within a sector", within_sector(recovery.adjacency), peers=rival)


def _ablations(rng: np.random.Generator) -> dict[str, tuple[str, str, Callable[[Floats], tuple[Floats, dict]]]]:
    """For each step: the function that decides on it, the table that needs it, and how to make that from clean rows."""

    def coded(x: Floats) -> Floats:
        skipped = (rng.random((len(x), 1)) < 0.1) & (rng.random(x.shape) < 0.7)
        return np.where(skipped, 99, mess.ordinal(x, rng))

    def rare(x: Floats) -> Floats:
        return np.column_stack([x, rng.random((len(x), 60)) < 0.006])

    def smooth(x: Floats) -> Floats:
        return sosfilt(butter(6, 0.5, output="sos"), x, axis=0)

    def spoilt(name: str) -> Callable[[Floats], tuple[Floats, dict]]:
        return lambda x: (mess.MESSES[name](x, rng), {})

    def partly(name: str) -> Callable[[Floats], tuple[Floats, dict]]:
        return lambda x: (np.c_[mess.MESSES[name](x[:, :4], rng), x[:, 4:]], {"time": True})

    batch, growth = np.arange(_ROWS) // 100, np.linspace(0, 3, _ROWS)[:, None] * rng.uniform(0.3, 1, _NODES)
    return {
        "codes": ("codes.find_codes", "99 for skipped answers", lambda x: (coded(x), {})),
        "repeated rows": ("rows.find_repeated_rows", "each row three times", lambda x: (np.tile(x, (3, 1)), {})),
        "shares": ("shares.find_shares", "shares", spoilt("shares")),
        "evidence of time": ("order.find_time", "undated prices", spoilt("prices")),
        "functions": ("functions.find_functions", "five exponentials", lambda x: (np.c_[x, np.exp(x[:, :5] / 9)], {})),
        "sums": ("sums.find_sums", "five sums, skewed", lambda x: (np.c_[(y := np.exp(x)), y[:, :5] + y[:, 5:10]], {})),
        "recordings' means": (
            "steps._has_long_recordings", "ten levels",
            lambda x: (x + rng.normal(size=x.shape)[batch], {"segments": batch}),
        ),
        "changes": ("trends.find_changes",
                    "30 rows of prices, false edges only", lambda x: (mess.prices(x[:30], rng), {})),
        "trend": ("trends.find_trend", "dated growth", lambda x: (np.exp(growth + x / 10), {"time": True})),
        "logarithms": ("trends.find_growth", "dated growth", lambda x: (np.exp(growth + x / 10), {"time": True})),
        "seasons": ("trends.find_seasons", "dated, in four columns", partly("seasons")),
        "ranks": ("marginals.find_ranked", "log-normal", spoilt("log-normal")),
        "prewhitening": ("serial.find_memory", "autocorrelated", spoilt("autocorrelated")),
        "filling, against the mean": ("missing._exact_is_affordable missing._graph_is_needed", "30% empty",
                                      lambda x: (mess.empty_cells(x, rng, 0.3), {})),
        "rescaling": ("worth.find_heavy_rows", "Student rows, 2 degrees", lambda x: (mess.heavy_rows(x, rng, 2), {})),
        "effective rows": ("worth.discount_rows", "low-passed", lambda x: (smooth(x), {})),
        "null of rare values": ("steps._cumulants", "60 rare indicators added", lambda x: (rare(x), {})),
    }  # fmt: skip


@contextmanager
def _without(functions: str) -> Iterator[None]:
    with ExitStack() as stack:
        for name in functions.split():
            module, function = name.split(".")
            nothing = None if function == "_cumulants" else ()
            stack.enter_context(
                patch.object(import_module(f"undergraph.prepare.{module}"), function, return_value=nothing)
            )
        yield


def ablation(settings: Settings) -> Iterator[Row]:
    """What gets worse without each step.

    Wrong edges among 30 columns with 60 true ones and 1000 rows, as a mean over 5 runs. Edges at a column that was
    added count as wrong, unless they join it to its source.
    """
    clean = [markov.race(n_nodes=_NODES, n_samples=_ROWS, rng=settings.rng(run)) for run in range(settings.pick(5, 1))]

    def errors(hidden: ug.simulate.Simulation, table: Floats, options: dict) -> int:
        result = ug.fit(table, **options)
        found, searched = (
            result.adjacency.toarray() != 0,
            np.isin(result.nodes, list(result.diagnostics.set_aside), invert=True),
        )
        true = hidden.adjacency.toarray() != 0
        found[:_NODES, :_NODES] ^= true if len(table) >= _ROWS else true & found[:_NODES, :_NODES]
        searched[:_NODES] = True
        return int(np.triu(found)[np.ix_(searched, searched)].sum())

    for step, (functions, needs, make) in _ablations(settings.rng("ablation")).items():
        cases = [(hidden, *make(mess.spoil(hidden).samples)) for hidden in clean]
        with_it = np.mean([errors(*case) for case in cases])
        with _without(functions):
            without = np.mean([errors(*case) for case in cases])
        yield Row(f"{step}: {needs}", f"{with_it:.1f} with, {without:.1f} without")


def _preparation_seconds(n_rows: int, n_columns: int, dtype: str) -> float:
    table = np.random.default_rng(0).standard_normal((n_rows, n_columns), dtype=dtype)
    repeats = int(np.clip(10**7 // table.size, 1, 50))
    return timed(lambda: prepare(table, range(n_columns), n_jobs=available_cores()), repeats)[1]


def preparation_time(settings: Settings) -> Iterator[Row]:
    """The cost of preparation alone, on clean data.

    Peak memory is that of a whole process, the input included.
    """
    cases = [(1000, 15, "f8"), (1000, 100, "f8"), (1000, 5000, "f8"), (10**6, 50, "f8"), (1000, 10**6, "f4")]
    for n_rows, n_columns, dtype in settings.pick(cases, cases[:2]):
        took, peak = in_fresh_process(_preparation_seconds, n_rows, n_columns, dtype)
        yield Row(f"{n_rows:,} rows, {n_columns:,} columns", f"{seconds(took)}, {peak:.2g} GB")


PARTS = [spoilt_samples, added_factors, invented_factors, stock_returns, ablation, preparation_time]
