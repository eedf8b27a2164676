"""Covariance queries.

Queries are counted for each node, with the diagonal; all pairs would be n / 2. A run is exact when it has
the true edges and every entry of the precision is within 1e-10. Times are for the whole call, with the
implicit oracle's own work included, and without building that oracle or compiling.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import undergraph as ug
from benchmarks.harness import Row, Settings, data_folder, in_fresh_process, seconds, timed
from undergraph.simulate.graphs import random_pairs
from undergraph.simulate.oracles import KnownOracle, dominant_precision, graph_oracle, precision_oracle, tree_oracle

_METHODS = ("auto", "tree", "centroid", "blocks", "separators")


def _warm_up(method: str) -> None:
    ug.fit_oracle(tree_oracle("uniform", 200), method=method)
    if method not in ("tree", "centroid"):
        ug.fit_oracle(graph_oracle("blocks", 200), method=method)


def _is_exact(result: ug.Recovery, oracle: KnownOracle) -> bool:
    return ug.simulate.compare(result, oracle).errors == 0 and abs(result.precision - oracle.precision).max() <= 1e-10


def _measure(oracle: KnownOracle, **options: Any) -> tuple[bool, float, float]:
    result, time = timed(partial(ug.fit_oracle, oracle, **options))
    exact = _is_exact(result, oracle) and result.certified == options.get("certify", True)
    return exact, result.n_queries / oracle.n_nodes, time


def _row(case: str, measured: tuple[bool, float, float], most_queries: float, most_time: float) -> Row:
    exact, queries, time = measured
    return Row(
        case,
        f"{'exact' if exact else 'WRONG'}, {queries:.1f} queries, {seconds(time)}",
        f"{most_queries:g} queries, {most_time:g} s",
        exact and queries <= most_queries and time <= most_time,
    )


def sparse_graphs(settings: Settings) -> Iterator[Row]:
    """Any sparse graph.

    The default method, certificate included. Weak edges are ten more of size 1e-3, between any nodes.
    """
    _warm_up("auto")
    n_nodes = settings.pick(8000, 1000)
    cases = [(kind, n_weak, 45, 1) for kind in ("cycle", "ladder", "strip", "grid") for n_weak in (0, 10)]
    cases += [(kind, 0, 60, 2) for kind in ("series-parallel", "blocks", "2-tree")]
    cases += [(kind, 0, 100, 5) for kind in ("3-tree", "4-tree", "5-tree", "3d-grid", "3-regular", "disconnected")]
    for kind, n_weak, most_queries, most_time in cases:
        oracle = graph_oracle(kind, n_nodes, n_weak=n_weak, rng=settings.rng(kind, n_weak))
        case = f"{kind}{' with weak edges' if n_weak else ''}, n={n_nodes:,}"
        yield _row(case, _measure(oracle), most_queries, most_time)


def _large_case(kind: str, n_nodes: int, rng: np.random.Generator) -> tuple[bool, float, float]:
    _warm_up("auto")
    return _measure(graph_oracle(kind, n_nodes, rng=rng))


def large_graphs(settings: Settings) -> Iterator[Row]:
    """Large graphs with cycles.

    The default method. Memory is the peak of a fresh process, the oracle included.
    """
    n_nodes = settings.pick(100_000, 5000)
    for kind in settings.pick(("blocks", "2-tree", "ladder"), ("2-tree",)):
        measured, memory = in_fresh_process(_large_case, kind, n_nodes, settings.rng(kind))
        row = _row(f"{kind}, n={n_nodes:,}", measured, 150, 40)
        yield Row(row.case, f"{row.measured}, {memory:.2f} GB", f"{row.target}, 2 GB", row.met and memory <= 2)


def trees(settings: Settings) -> Iterator[Row]:
    """Trees.

    Path splitting, with edge correlations of sizes 0.3 to 0.9. The certificate has rows of its own.
    """
    _warm_up("tree")
    n_nodes = settings.pick(100_000, 10_000)
    for kind in ("uniform", "recursive", "binary"):
        oracle = tree_oracle(kind, n_nodes, rng=settings.rng(kind))
        bare = _measure(oracle, method="tree", certify=False)
        yield _row(f"{kind}, n={n_nodes:,}", bare, 12, 0.3)
        exact, queries, time = _measure(oracle, method="tree")
        added = f"adds {queries - bare[1]:.1f} queries, {seconds(time)} in all"
        yield Row(f"{kind}, n={n_nodes:,}, certified", added, "adds 15", exact and queries - bare[1] <= 15)
    for kind in ("uniform", "recursive", "binary", "path"):
        oracle = tree_oracle(kind, 10 * n_nodes, logarithmic=True, rng=settings.rng(kind, "logarithmic"))
        yield _row(f"{kind}, n={10 * n_nodes:,}, logarithmic", _measure(oracle, method="tree", certify=False), 14, 4)


def dividing_methods(settings: Settings) -> Iterator[Row]:
    """The divide-and-conquer methods.

    Certificate included. Growth is the factor on the queries a node over the last tenfold rise of n;
    a total of n log^2 n would give the target's factor, to which a quarter is added for chance.
    """
    n_nodes = settings.pick(5000, 1000)
    cases = [("centroid", kind, None) for kind in ("uniform", "recursive", "binary")] + [("blocks", "blocks", None)]
    widths = settings.pick(
        {"cycle": 2, "ladder": 2, "strip": 3, "2-tree": 2, "3-tree": 3, "4-tree": 4, "5-tree": 5}, {}
    )
    cases += [("separators", kind, width) for kind, width in widths.items()]
    cases += [("separators", kind, None) for kind in settings.pick(("strip", "3-tree", "5-tree"), ("3-tree",))]
    for method, kind, width in cases:
        _warm_up(method)
        small, large = (
            _measure(graph_oracle(kind, size, rng=settings.rng(method, kind, size)), method=method, width=width)
            for size in (n_nodes // 10, n_nodes)
        )
        case = f"{method}, {kind}" + (f", width={width}" if width else "")
        yield _row(f"{case}, n={n_nodes:,}", large, 400, 25)
        if not settings.quick:
            growth, expected = large[1] / small[1], (math.log(n_nodes) / math.log(n_nodes // 10)) ** 2
            yield Row(f"{case}, growth", f"{growth:.2f} times", f"near {expected:.2f}", growth <= 1.25 * expected)


def graph_from_files(name: str, files: list[str], rng: np.random.Generator) -> KnownOracle:
    """Random weights on a public graph."""
    table = pd.concat([pd.read_csv(data_folder(name) / file, dtype=str) for file in files])
    codes, nodes = pd.factorize(table[["source", "target"]].to_numpy().ravel())
    pairs = np.unique(np.sort(codes.reshape(-1, 2), axis=1), axis=0)
    return precision_oracle(dominant_precision(len(nodes), pairs[pairs[:, 0] != pairs[:, 1]], rng=rng))


def real_graphs(settings: Settings) -> Iterator[Row]:
    """Real graphs.

    Random weights on public graphs, and the published covariance of the ecoli70 gene network. Each is given
    to every method whose assumption it meets (most of a control-flow graph is one block);
    the figures are queries a node.
    """
    general = ("auto", "blocks", "separators")
    cases = [
        ("swedish-feeder", ["edges.csv"], _METHODS),
        ("swedish-feeder", ["edges.csv", "open_ties.csv"], general),
        ("bat-phylogeny", ["edges.csv"], _METHODS),
        ("berlin-ubahn", ["edges.csv"], general),
        *(
            ("control-flow", [f"edges_{name}.csv"], ("auto", "separators"))
            for name in ("print_format", "vfscanf", "uip_process")
        ),
    ]
    for name, files, methods in settings.pick(cases, cases[:2]):
        oracle = graph_from_files(name, files, settings.rng(name, files))
        measured = {method: _measure(oracle, method=method) for method in methods}
        figures = ", ".join(f"{method} {queries:.0f}" for method, (_, queries, _) in measured.items())
        exact = all(exact for exact, _, _ in measured.values())
        yield Row(f"{name}, {' + '.join(files)}, n={oracle.n_nodes:,}", figures, "exact", exact)

    covariance = pd.read_csv(data_folder("ecoli70") / "covariance.csv", index_col=0)
    truth = {frozenset(edge) for edge in pd.read_csv(data_folder("ecoli70") / "edges.csv")[["source", "target"]].values}
    for method in general:
        result = ug.fit_oracle(covariance, method=method, rng=settings.rng(method))
        error = np.abs(result.precision - np.linalg.inv(covariance)).max()
        exact = {frozenset(edge) for edge in result.edges[["source", "target"]].values} == truth and error <= 1e-10
        yield Row(f"ecoli70, {method}", f"{len(result.edges)} edges, entries within {error:.0e}", "exact", exact)


def small_random_graph(rng: np.random.Generator) -> KnownOracle:
    """A tree with a few more edges or none, or a random graph; up to a third of its edges have sizes down to 1e-9."""
    n_nodes = int(rng.integers(3, 160))
    pairs = random_pairs(n_nodes, rng, int(rng.integers(1, 2 * n_nodes)))
    if rng.random() < 0.5:
        tree = np.column_stack([rng.integers(np.arange(1, n_nodes)), np.arange(1, n_nodes)])
        pairs = np.unique(np.vstack([tree, pairs[rng.permutation(len(pairs))[: rng.integers(4)]]]), axis=0)
    weak = rng.random(len(pairs)) < rng.choice([0.0, 0.03, 0.3])
    sizes = np.where(weak, 10.0 ** -rng.integers(1, 10, len(pairs)), rng.uniform(0.3, 1.0, len(pairs)))
    return precision_oracle(dominant_precision(n_nodes, pairs, sizes, rng=rng))


def certificate(settings: Settings) -> Iterator[Row]:
    """The certificate.

    Random graphs of 3 to 159 nodes with edges down to 1e-9, each given to auto, to tree, and to the divide-and-conquer
    three methods in turn, whether or not their assumptions hold.
    A run is wrong when it is certified and its edges are not the true ones.
    """
    n_graphs = settings.pick(1000, 30)
    outcomes = {method: {"exact": 0, "refused": 0, "wrong": 0} for method in _METHODS}
    for index in range(n_graphs):
        oracle = small_random_graph(settings.rng(index))
        for method in (*_METHODS[:2], _METHODS[2 + index % 3]):
            counts = outcomes[method]
            try:
                result = ug.fit_oracle(oracle, method=method, rng=index)
            except ug.InputError:
                counts["refused"] += 1
            else:
                counts["wrong" if ug.simulate.compare(result, oracle).errors else "exact"] += 1
    for method, counts in outcomes.items():
        measured = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        yield Row(f"{method}, {sum(counts.values())} graphs", measured, "none wrong", counts["wrong"] == 0)


PARTS = [sparse_graphs, large_graphs, trees, dividing_methods, real_graphs, certificate]
