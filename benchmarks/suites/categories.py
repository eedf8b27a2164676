"""Nominal columns.

Each table is given whole to the default call. The constants of the block search were chosen with the seven public
tables in view; bnlearn's insurance table, which comes with that package, was not used for that.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import undergraph as ug
from benchmarks.harness import (
    Row,
    Settings,
    Skipped,
    data_folder,
    errors_row,
    in_fresh_process,
    instruction_set,
    seconds,
    share_row,
    timed,
)

NETWORKS = ("asia", "alarm", "hailfinder", "clgaussian")
LABELS = np.array([f"level {code}" for code in range(40)], object)
_TABU = """
library(bnlearn)
paths <- commandArgs(TRUE)
table <- read.csv(paths[1], stringsAsFactors = TRUE, na.strings = "", check.names = FALSE)
table[] <- lapply(table, function(column) if (is.logical(column)) factor(column) else column)
times <- replicate(3, system.time(graph <<- tabu(table))[["elapsed"]])
write.csv(cbind(arcs(moral(graph)), seconds = median(times)), paths[2], row.names = FALSE)
"""
_INSURANCE = """
library(bnlearn)
paths <- commandArgs(TRUE)
example(insurance, echo = FALSE, local = FALSE)
write.csv(insurance, paths[1], row.names = FALSE)
write.csv(arcs(moral(dag)), paths[2], row.names = FALSE)
"""

Edges = set[frozenset[str]]


def pairs(edges: pd.DataFrame) -> Edges:
    return set(map(frozenset, edges.iloc[:, :2].to_numpy().tolist()))


def f1(found: Edges, truth: Edges) -> float:
    return 2 * len(found & truth) / (len(found) + len(truth))


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def load(name: str) -> tuple[pd.DataFrame, Edges]:
    folder = data_folder("categories") / name
    return read(folder / "data.csv.gz"), pairs(read(folder / "edges.csv"))


def run_r(script: str, *paths: Path) -> None:
    rscript = shutil.which("Rscript")
    if not rscript or subprocess.run([rscript, "-e", script, *paths], capture_output=True, check=False).returncode:
        raise Skipped("this needs Rscript on PATH, with bnlearn; conda-forge has r-bnlearn")


def beside_tabu(case: str, table: pd.DataFrame, truth: Edges) -> tuple[Row, list[float]]:
    """A row, with our F1 and time and then those of the peer."""
    with tempfile.TemporaryDirectory() as directory:
        given, written = Path(directory, "table.csv"), Path(directory, "edges.csv")
        table.to_csv(given, index=False)
        run_r(_TABU, given, written)
        peer = read(written)
    ug.fit(table)
    result, time = timed(lambda: ug.fit(table), 3)
    ours, theirs, their_time = f1(pairs(result.edges), truth), f1(pairs(peer), truth), peer.seconds[0]
    rival = f"tabu {theirs:.2f}, {seconds(their_time)}"
    row = Row(case, f"{ours:.2f}, {seconds(time)}", peers=rival, behind=ours < theirs)
    return row, [ours, time, theirs, their_time]


def networks(settings: Settings) -> Iterator[Row]:
    """F1 of the moral graph, and time, on samples from Bayesian networks.

    The peer is bnlearn's tabu search, which knows that the truth is a directed network. It starts from factors, and
    we from a frame of text. Times are medians of three.
    """
    figures = []
    for name in settings.pick(NETWORKS, NETWORKS[-1:]):
        row, own = beside_tabu(name, *load(f"bnlearn-{name}"))
        figures.append(own)
        yield row
    if not settings.quick:
        ours, time, theirs, their_time = np.sum(figures, axis=0) / [len(figures), 1, len(figures), 1]
        yield Row("mean F1", f"{ours:.3f}", "0.91", round(ours, 3) >= 0.91, f"tabu {theirs:.3f}", ours < theirs)
        yield Row("total time", seconds(time), "half the peer's", 2 * time <= their_time, f"tabu {seconds(their_time)}")


def insurance(settings: Settings) -> Iterator[Row]:
    """The same on the first rows of a table that set no constant."""
    with tempfile.TemporaryDirectory() as directory:
        paths = Path(directory, "table.csv"), Path(directory, "edges.csv")
        run_r("graphviz.plot <- function(...) NULL\n" + _INSURANCE, *paths)
        table, truth = map(read, paths)
    for n_rows in settings.pick((500, 2000, 20_000), (500,)):
        yield beside_tabu(f"{n_rows:,} rows", table.head(n_rows), pairs(truth))[0]


def alignments(settings: Settings) -> Iterator[Row]:
    """Contacts from aligned sequences: the true share of the strongest edges. An edge that is lacking counts as false.

    The RNA truths list only base pairs, and related sequences link many other positions.
    """
    cases = [("rna-trna", 21, 1, 0.90), ("rna-rnasep", 92, 1, 0.72), ("protein-toxd", 59, 5, 0.42)]
    ug.fit(chain(settings.rng("warm"), 200, 5))
    for name, count, apart, target in settings.pick(cases, cases[:1]):
        table, truth = load(name)
        result, time = timed(lambda table=table: ug.fit(table))
        edges, position = result.edges, table.columns.get_indexer
        share = len(pairs(edges[abs(position(edges.source) - position(edges.target)) >= apart].head(count)) & truth)
        case = f"{name}, strongest {count}" + (f" at least {apart} apart" if apart > 1 else "")
        yield Row(case, f"{share / count:.2f}", f"{target:.2f}", share / count >= target)
        score, goal = f1(pairs(edges), truth), 0.70 if name == "rna-trna" else None
        yield Row(f"{name}, F1", f"{score:.2f} of {len(edges)} edges", f"{goal or ''}", goal and score >= goal)
        limit = 5 if name == "protein-toxd" else None
        yield Row(f"{name}, time", seconds(time), f"{limit} s" if limit else "", limit and time <= limit)


def independent_columns(rng: np.random.Generator, n_rows: int, each: int) -> pd.DataFrame:
    """Categories with even, falling and rare levels, beside normal, skewed, sparse, two-valued and rated columns."""

    def labels(shares: np.ndarray) -> np.ndarray:
        return rng.choice(LABELS[: len(shares)], n_rows, p=shares / shares.sum())

    draws = {
        "even": lambda: labels(np.ones(rng.integers(3, 8))),
        "falling": lambda: labels(1 / np.arange(1, rng.integers(6, 40))),
        "rare": lambda: labels(np.append(1, np.full(rng.integers(2, 12), rng.choice([0.004, 0.02])))),
        "gaps": lambda: np.where(rng.random(n_rows) < 0.3, None, labels(np.ones(4))),
        "normal": lambda: rng.normal(size=n_rows),
        "skewed": lambda: rng.lognormal(0, 1.5, n_rows),
        "sparse": lambda: rng.poisson(rng.gamma(0.1, 2, n_rows)),
        "coin": lambda: (rng.random(n_rows) < 0.1) * 1,
        "rating": lambda: rng.binomial(4, 0.7, n_rows),
    }
    return pd.DataFrame({f"{kind} {copy}": draw() for kind, draw in draws.items() for copy in range(each)})


def no_structure(settings: Settings) -> Iterator[Row]:
    """The share of empty graphs on independent columns of nine kinds, four of them nominal."""
    for n_rows, each, runs in ((50, 1, 2000), (50, 4, 300), (200, 2, 150), (2000, 2, 150)):
        rng = settings.rng("independent", n_rows, each)
        empty = [ug.fit(independent_columns(rng, n_rows, each)).edges.empty for _ in range(settings.pick(runs, 5))]
        yield share_row(f"{n_rows:,} rows, {9 * each} columns", empty, 0.9)


def chain(rng: np.random.Generator, n_rows: int, n_columns: int) -> pd.DataFrame:
    """Columns of four levels. Each repeats the one before in 40% of the rows, and is drawn afresh in the others."""
    codes = rng.integers(4, size=(n_columns, n_rows))
    for column in range(1, n_columns):
        codes[column] = np.where(rng.random(n_rows) < 0.4, codes[column - 1], codes[column])
    return pd.DataFrame(LABELS[codes.T])


def chain_errors(result: ug.Recovery, n_columns: int) -> int:
    found = {pair for pair in pairs(result.edges) if "site" not in pair}
    return len(found ^ {frozenset((node, node + 1)) for node in range(n_columns - 1)})


def sites(rng: np.random.Generator, n_rows: int, n_columns: int) -> pd.DataFrame:
    """A Gaussian chain, with every column shifted at each of four sites, and the rows sorted by site."""
    values, site = rng.normal(size=(n_columns, n_rows)), np.sort(rng.integers(4, size=n_rows))
    for column in range(1, n_columns):
        values[column] = 0.6 * values[column - 1] + 0.8 * values[column]
    return pd.DataFrame(values.T + rng.normal(0, 0.7, (4, n_columns))[site]).assign(site=LABELS[site])


def planted(settings: Settings) -> Iterator[Row]:
    """Wrong edges in planted chains, and graphs that stay the same when each column's labels are permuted."""
    rng, runs = settings.rng("planted"), range(settings.pick(25, 3))
    yield errors_row(
        "25 numbers shifted by site, 600 rows", [chain_errors(ug.fit(sites(rng, 600, 25)), 25) for _ in runs], 1
    )
    errors, same = [], []
    for _ in runs:
        table = chain(rng, 200, 20)
        result = ug.fit(table)
        relabelled = table.apply(lambda column: column.map(dict(zip(LABELS, rng.permutation(LABELS), strict=True))))
        errors.append(chain_errors(result, 20))
        same.append(result.edges.equals(ug.fit(relabelled).edges))
    yield replace(errors_row("20 categories, 200 rows", errors, 1), target="", met=None)
    yield share_row("the same edges and figures after relabelling", same, 1)


def timed_chain(settings: Settings, simulate: str, n_rows: int, n_columns: int) -> tuple[int, float]:
    draw, rng = {"chain": chain, "sites": sites}[simulate], settings.rng(simulate)
    ug.fit(draw(rng, 300, 250))
    table = draw(rng, n_rows, n_columns)
    result, time = timed(lambda: ug.fit(table))
    return chain_errors(result, n_columns), time


def size(settings: Settings) -> Iterator[Row]:
    """Time and peak memory from a frame of text, in a fresh process, after a first small fit."""
    n_columns = settings.pick(1000, 100)
    (errors, time), peak = in_fresh_process(timed_chain, settings, "chain", 2000, n_columns)
    measured = f"{seconds(time)}, {peak:.2f} GB, {errors} errors ({instruction_set()})"
    yield Row(f"{n_columns:,} columns of 4 levels, 2,000 rows", measured, "10 s and 2 GB", time <= 10 and peak <= 2)
    (errors, time), peak = in_fresh_process(timed_chain, settings, "sites", 1000, 5 * n_columns)
    yield Row(
        f"{5 * n_columns:,} numbers shifted by site, 1,000 rows", f"{seconds(time)}, {peak:.2f} GB, {errors} errors"
    )


PARTS = [networks, insurance, alignments, no_structure, planted, size]
