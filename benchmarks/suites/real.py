"""Real tables.

Other people's tables, measured or from their simulators, each given whole to the default call. Many truths are
incomplete or are proxies, such as a station's four nearest neighbours, so an F1 of 1 is out of reach. These 26 tables
guided the defaults, so expect less on others; `real.fields_left_out` shows how much for the two constants of the cut.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd

import undergraph as ug
from benchmarks.harness import Row, Settings, data_folder, mean_interval, seconds, share_row, timed, verdict
from benchmarks.peers import run_peers
from undergraph.wide import sign_consistent

FIELDS = {
    "genes": ("beeline-gsd", "dream4-multifactorial-1", "syntren", "sachs", "microbiome-sparcc"),
    "genotypes": ("genotype-cvicol", "genotype-hyper"),
    "brains": ("eeg", "fmri-feedback-net4", "netsim-sim4"),
    "weather and rivers": ("danube", "irish-wind", "molene", "river-colorado-upper", "wind-uk"),
    "epidemics": ("chickenpox", "flu-bybw"),
    "pictures": ("digits", "gravel"),
    "machines": ("causal-assembly", "it-web", "light-tunnel", "petshop-requests", "power-8bus"),
    "textbooks": ("bnlearn-gaussian", "marks"),
}
TABLES = sorted(name for names in FIELDS.values() for name in names)
Links = set[frozenset[str]]


def load(name: str) -> tuple[pd.DataFrame, Links]:
    """A table, and its true pairs without direction."""
    folder = data_folder("known") / name
    table = pd.read_csv(folder / "data.csv.gz", keep_default_na=False, na_values=[""])
    return table, links(pd.read_csv(folder / "edges.csv", dtype=str))


def links(edges: pd.DataFrame) -> Links:
    return {frozenset((str(a), str(b))) for a, b in zip(edges.source, edges.target, strict=True) if a != b}


def f1(found: Links, true: Links) -> float:
    return 2 * len(found & true) / (len(found) + len(true))


def _huge(table: pd.DataFrame, true: Links) -> tuple[float, float]:
    """F1 and seconds; NaN without R. huge takes neither constant columns nor empty cells, which get the median."""
    numbers = table.select_dtypes("number")
    numbers = numbers.loc[:, numbers.std() > 0]
    peer = run_peers(["huge.npn"], numbers.fillna(numbers.median()).to_numpy(float))[0].get("huge.npn")
    if peer is None or peer.adjacency is None:
        return np.nan, np.nan
    first, second = (numbers.columns[end] for end in peer.adjacency.nonzero())
    return f1(links(pd.DataFrame({"source": first, "target": second})), true), peer.seconds


def known_graphs(settings: Settings) -> Iterator[Row]:
    """F1 against the known graph, and time.

    The peers are our own `method="markov"` with no factors, and R's huge after its rank transform. A *sure* edge has a
    probability of 0.95 or more; shares are means over the tables. Times are those of a warm call.
    """
    figures = {}
    for name in settings.pick(TABLES, ["danube", "marks"]):
        table, true = load(name)
        ug.fit(table)
        result, took = timed(partial(ug.fit, table))
        edges, (huge, huge_took) = result.edges, _huge(table, true)
        sure, score = links(edges[edges.probability >= 0.95]), f1(links(edges), true)
        markov = f1(links(ug.fit(table, method="markov", factors=0).edges), true)
        figures[name] = score, markov, huge, took, huge_took, len(sure) / len(edges), len(sure & true) / len(sure)
        peers = f"Markov {markov:.2f}; huge {huge:.2f}, {seconds(huge_took)}"
        yield Row(name, f"{score:.2f}, {seconds(took)}", peers=peers, behind=round(huge, 2) > round(score, 2))
    found = pd.DataFrame(figures, ["ours", "markov", "huge", "time", "huge time", "sure", "true"]).T
    mean, total = found.mean(), found.sum()
    peers = f"Markov {mean.markov:.3f}; huge {mean.huge:.3f}"
    yield Row("mean F1", f"{mean.ours:.3f}", "0.63", mean.ours >= 0.63, peers, mean.huge > mean.ours)
    yield Row("edges that are sure", f"{mean.sure:.0%}", "40%", mean.sure >= 0.4)
    yield Row("sure edges that are true", f"{mean.true:.1%}", "72%", mean.true >= 0.72)
    if found.huge.notna().all():
        far_behind, ratio = int((found.ours < found.huge - 0.15).sum()), (found["huge time"] / found.time).median()
        yield Row("tables over 0.15 behind huge", str(far_behind), "at most 1", far_behind <= 1)
        yield Row("median of huge's time over ours", f"{ratio:.2f}", "2", ratio >= 2, behind=ratio < 1)
        slower = total.time > total["huge time"]
        yield Row(
            "total time", seconds(total.time), "huge's", not slower, f"huge {seconds(total['huge time'])}", slower
        )


def fields_left_out(settings: Settings) -> Iterator[Row]:
    """Choosing the cut's constants without a field.

    `ERROR_SHARE` (0.2, 0.35, 0.5) and `CLEAR_CORRELATION` (2.5, 3.5, 4.5) are chosen for the best mean F1 on the other
    fields, and scored on the one left out. The rules that pick the model stay as they are, and saw all tables.
    """
    grid, scores = list(product((0.2, 0.35, 0.5), (2.5, 3.5, 4.5))), {}
    fields = settings.pick(FIELDS, {name: FIELDS[name] for name in ("pictures", "textbooks")})
    for name in (name for names in fields.values() for name in names):
        table, true = load(name)
        result, scores[name] = ug.fit(table), []
        for share, clear in grid:
            with patch.multiple(sign_consistent, ERROR_SHARE=share, CLEAR_CORRELATION=clear):
                scores[name].append(
                    f1(links((result if result.model.exact else ug.fit(table, like=result)).edges), true)
                )
    by_table, left_out = pd.DataFrame(scores), []
    for field, names in fields.items():
        best = by_table.drop(columns=list(names)).mean(axis=1).idxmax()
        left_out += list(by_table.loc[best, list(names)])
        yield Row(field, f"F1 {by_table.loc[best, list(names)].mean():.3f}, with {grid[best][0]} and {grid[best][1]}")
    yield Row("all tables", f"F1 {np.mean(left_out):.3f}", "0.63", np.mean(left_out) >= 0.63)


def gaussian_dag(n_nodes: int, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows of a random DAG with 1.2 arcs a node, and its precision matrix, whose graph is the moral graph."""
    arcs = np.triu(rng.random((n_nodes, n_nodes)) < 2.4 / n_nodes, 1) * rng.uniform(0.4, 0.8, (n_nodes, n_nodes))
    mixing = np.eye(n_nodes) - arcs
    return rng.standard_normal((n_rows, n_nodes)) @ np.linalg.inv(mixing), mixing @ mixing.T


def gaussian_dags(settings: Settings) -> Iterator[Row]:
    """Exact Markov models with edges of both signs.

    DAGs of 6 to 15 columns and 1,000 rows. The default may make 10% more errors than `method="markov"` with no factors.
    """
    rng, ours, markov = settings.rng("dags"), [], []
    for _ in range(settings.pick(6000, 10)):
        rows, truth = gaussian_dag(int(rng.integers(6, 16)), 1000, rng)
        ours.append(ug.simulate.compare(ug.fit(rows), truth).errors)
        markov.append(ug.simulate.compare(ug.fit(rows, method="markov", factors=0), truth).errors)
    met = verdict(*mean_interval(np.array(ours) - 1.1 * np.array(markov)), at_most=0)
    yield Row(f"{len(ours):,} DAGs", f"{sum(ours)} errors", "10% more", met, f"Markov {sum(markov)}")


def no_sparse_model(settings: Settings) -> Iterator[Row]:
    """Time on tables that have no sparse graph."""
    rng, places = settings.rng("awkward"), np.linspace(0, 1, 30)
    smooth = np.exp(-20 * np.subtract.outer(places, places) ** 2) + 1e-4 * np.eye(30)
    tables = {
        "2000 x 200, densely mixed": rng.standard_normal((2000, 200)) @ rng.standard_normal((200, 200)),
        "1000 x 120, 15 factors": rng.normal(rng.standard_normal((1000, 15)) @ rng.standard_normal((15, 120))),
        "500 x 30, smooth curves": rng.multivariate_normal(np.zeros(30), smooth, 500),
    }
    for name, table in tables.items():
        ug.fit(table)
        took = timed(partial(ug.fit, table))[1]
        yield Row(name, seconds(took), "2 s", took <= 2)


def steadiness(settings: Settings) -> Iterator[Row]:
    """Small changes to the input.

    Windows of 252 days of 60 stocks, 15 days apart, each fitted afresh; and a Markov table of 30 columns and 250 rows
    whose columns are shuffled and multiplied by factors from 1e-6 to 1e6.
    """
    rng, same = settings.rng("steadiness"), []
    for _ in range(settings.pick(200, 5)):
        table = pd.DataFrame(ug.simulate.markov.race(n_nodes=30, n_samples=250, rng=rng).samples)
        changed = (table * 10.0 ** rng.uniform(-6, 6, 30))[rng.permutation(30)]
        same.append(links(ug.fit(table).edges) == links(ug.fit(changed).edges))
    yield replace(share_row("", same, 1.0), case="the same edges, rescaled and reordered")

    returns = np.log(pd.read_csv(data_folder("sp500") / "data.csv.gz")).diff().iloc[1:]
    stocks = returns.iloc[:, rng.choice(returns.shape[1], 60, replace=False)]
    starts = range(0, settings.pick(len(stocks) - 252, 30), 15)
    counts = np.array([len(ug.fit(stocks.iloc[start : start + 252]).edges) for start in starts])
    move = float(np.max(np.abs(np.diff(counts)) / counts[:-1]))
    measured = f"{counts.min()} to {counts.max()} edges; the largest move is {move:.0%}"
    yield Row(f"{len(counts)} windows of stocks", measured, "30%", move <= 0.3)


PARTS = [known_graphs, fields_left_out, gaussian_dags, no_sparse_model, steadiness]
