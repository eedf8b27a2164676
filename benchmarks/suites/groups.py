"""Groups and windows.

A difference counts as found when its pair is a row of `differences` under the default call. "Two fits" takes the
edges that separate calls of `fit` do not share, or give opposite signs.
"""

import contextlib
import io
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter

import undergraph as ug
from benchmarks.harness import (
    Row,
    Settings,
    data_folder,
    mean_interval,
    seconds,
    share_interval,
    share_row,
    timed,
    verdict,
)
from undergraph.arrays import Floats, symmetric_matrix
from undergraph.simulate.graphs import random_pairs
from undergraph.simulate.markov import from_precision, wide

TABLES = ("survey-bfi", "sachs-conditions", "light-tunnel-conditions")
SWAPPED = [(0, 1)] * 10 + [(1, 0)] * 10
VARIED = [(0, 1), (1, 0), (1, 0.5), (1, -1)] * 5


def planted(
    rng: np.random.Generator,
    n_nodes: int,
    sizes: Sequence[int],
    multipliers: Sequence[Sequence[float]],
    weights: tuple[float, float] = (0.2, 0.24),
) -> tuple[Floats, Floats, sp.csr_array]:
    """Two groups' rows, each row's group, and the pairs that differ: one for each entry of `multipliers`."""
    pairs = rng.permutation(random_pairs(n_nodes, rng, 2 * n_nodes + len(multipliers) // 2))
    both = np.tile(rng.uniform(*weights, len(pairs)) * rng.choice([-1, 1], len(pairs)), (2, 1))
    both[:, : len(multipliers)] *= np.reshape(multipliers, (-1, 2)).T
    graphs = [symmetric_matrix(n_nodes, pairs, weight) for weight in both]
    shrink = min(1, 0.95 / max(np.linalg.eigvalsh(graph.toarray())[-1] for graph in graphs))
    groups = [
        from_precision(sp.csr_array(sp.eye_array(n_nodes) - shrink * graph), size, rng=rng).samples
        for graph, size in zip(graphs, sizes, strict=True)
    ]
    return np.vstack(groups), np.repeat([0, 1], sizes), graphs[1] - graphs[0]


def differing(result: ug.Recoveries) -> sp.csr_array:
    ends = np.column_stack(
        [pd.Index(result.nodes).get_indexer(result.differences[end]) for end in ("source", "target")]
    )
    return symmetric_matrix(len(result.nodes), ends, np.ones(len(ends)))


def _two_fits(samples: Floats, by: Floats) -> sp.csr_array:
    first, second = (ug.fit(samples[by == group]).adjacency.sign() for group in (0, 1))
    return second - first


def _fused_lasso(samples: Floats, by: Floats) -> Floats:
    from gglasso.problem import glasso_problem

    problem = glasso_problem(np.array([np.corrcoef(samples[by == g].T) for g in (0, 1)]), np.bincount(by), reg="FGL")
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        problem.model_selection(tol=1e-5, rtol=1e-5)
    return np.abs(np.subtract(*problem.solution.precision_)) > 1e-6


def planted_differences(settings: Settings) -> Iterator[Row]:
    """Two random graphs of 100 nodes and 200 edges, with 500 rows each, that differ in 20 pairs.

    GGLasso's fused lasso is chosen by its eBIC on its default grid. It is slow, so it gets the first 3 draws only.
    """
    for case, multipliers, weights, target in (
        ("weights of 0.20 to 0.24; each group has 10 edges that the other lacks", SWAPPED, (0.2, 0.24), 0.9),
        ("weights of 0.1 to 0.3; 5 edges each appear, vanish, halve and change sign", VARIED, (0.1, 0.3), None),
    ):
        rng = settings.rng(case)
        draws = [planted(rng, 100, (500, 500), multipliers, weights) for _ in range(settings.pick(50, 5))]
        scores = [ug.simulate.compare(differing(ug.fit_groups(rows, by=by)), truth) for rows, by, truth in draws]
        ours = np.array([score.f1 for score in scores])
        separate = [ug.simulate.compare(_two_fits(rows, by), truth).f1 for rows, by, truth in draws]
        peers, best = f"two fits {np.mean(separate):.2f}", np.mean(separate)
        with contextlib.suppress(ImportError):
            start = time.perf_counter()
            fused = [ug.simulate.compare(_fused_lasso(*draw[:2]), draw[2]).f1 for draw in draws[: settings.pick(3, 1)]]
            peers += f"; GGLasso {np.mean(fused):.2f}, in {seconds((time.perf_counter() - start) / len(fused))}"
            best = max(best, np.mean(fused))
        met = verdict(*mean_interval(ours), at_least=target or best)
        wanted = "above both peers" if target is None else f"{target:.2f}"
        yield Row(case, f"F1 {ours.mean():.2f} in {len(ours)} runs", wanted, met, peers, behind=best > ours.mean())
        false = [index < score.false for score in scores for index in range(score.found + score.false)]
        measured = f"{np.mean(false):.1%} of {len(false)}"
        if target is None:
            yield Row("false among those found", measured)
        else:
            yield Row("false among those found", measured, "at most 10%", verdict(*share_interval(false), at_most=0.1))


def _table(name: str) -> pd.DataFrame:
    return pd.read_csv(data_folder(f"conditions/{name}") / "data.csv.gz")


def random_halves(settings: Settings) -> Iterator[Row]:
    """The share of random splits of a real table with any difference, or with p < 0.05.

    In the second case, each column of one half is multiplied by 0.1 to 10, and shifted by some 3 standard deviations.
    """
    for name in TABLES:
        table, rng = _table(name), settings.rng(name)
        alarms: dict[str, list[bool]] = {name: [], f"{name}, rescaled and shifted": []}
        for _ in range(settings.pick(100, 5)):
            by = rng.permutation(len(table)) % 2
            scale, shift = 10 ** rng.uniform(-1, 1, table.shape[1]), rng.normal(0, 3 * table.std())
            moved = table * np.where(by[:, None], scale, 1) + by[:, None] * shift
            for found, samples in zip(alarms.values(), (table, moved), strict=True):
                result = ug.fit_groups(samples, by=by)
                found.append(result.p_value < 0.05 or len(result.differences) > 0)
        for case, found in alarms.items():
            met = verdict(*share_interval(found), at_most=0.08)
            yield Row(case, f"{np.mean(found):.0%} of {len(found)} splits", "at most 8%", met)


def communities(settings: Settings) -> Iterator[Row]:
    """A questionnaire's 25 items, five for each of five traits, with communities matched one to one to the traits."""
    community = ug.fit(_table("survey-bfi")).node_table["community"]
    counts = pd.crosstab(community.index.str[0].to_numpy(), community.to_numpy()).to_numpy()
    astray = len(community) - counts[linear_sum_assignment(counts, maximize=True)].sum()
    yield Row("survey-bfi", f"{community.nunique()} communities, {astray} items astray", "at most 1", astray <= 1)


def _with_memory_and_swings(samples: Floats, rng: np.random.Generator) -> Floats:
    volatility = np.exp(lfilter([0.1], [1, -0.98], rng.standard_normal(len(samples))))
    return lfilter([1], [1, -0.6], samples * volatility[:, None], axis=0)


def _with_a_step(samples: Floats, rng: np.random.Generator) -> Floats:
    late = (np.arange(len(samples)) >= rng.integers(500, 2500))[:, None]
    return np.where(late, samples * 2 ** rng.uniform(-1, 1, 50) + rng.normal(0, 2, 50), samples)


def changes(settings: Settings) -> Iterator[Row]:
    """50 columns and 3,000 rows, in windows of 500 that start every 50 rows.

    In the planted change, 5 edges appear and 5 vanish at a random row from 500 to 2,500.
    """
    rng, runs, located, scores = settings.rng("changes"), settings.pick(40, 3), [], []
    fit = partial(ug.fit_windows, size=500, step=50)
    for _ in range(runs):
        row = int(rng.integers(500, 2500))
        samples, _, truth = planted(rng, 50, (row, 3000 - row), SWAPPED[::2])
        result = fit(samples)
        located.append(len(result.changes) == 1 and abs(result.changes["row"][0] - row) <= 50)
        scores.append(ug.simulate.compare(differing(result), truth).f1)
    yield Row("one change, and it alone, located within a step", f"{np.mean(located):.0%} of {runs} runs")
    yield Row("the edges that changed", f"F1 {np.mean(scores):.2f}")
    nulls: dict[str, Callable[[Floats, np.random.Generator], Floats]] = {
        "independent rows": lambda samples, rng: samples,
        "rows with memory and swings of volatility": _with_memory_and_swings,
        "a step in every column's mean and spread": _with_a_step,
    }
    for case, spoil in nulls.items():
        quiet = [fit(spoil(planted(rng, 50, (1500, 1500), [])[0], rng)).changes.empty for _ in range(runs)]
        yield share_row(f"no change reported: {case}", quiet, 0.9)


def cost(settings: Settings) -> Iterator[Row]:
    """Wall time, over that of one `fit` of the same table."""
    rng, cells = settings.rng("cost"), _table("sachs-conditions")
    two, by, _ = planted(rng, 100, (500, 500), SWAPPED)
    series = planted(rng, 50, (1500, 1500), SWAPPED[::2])[0]
    for case, samples, call, target in (
        ("two groups, 100 columns x 1,000 rows", two, partial(ug.fit_groups, by=by), 3),
        ("two groups, sachs-conditions", cells, partial(ug.fit_groups, by=np.arange(len(cells)) % 2), 3),
        (
            "two groups, 2,500 columns x 1,000 rows",
            wide("grid", n_nodes=2500).samples,
            partial(ug.fit_groups, by=by),
            3,
        ),
        ("50 windows of 550 rows, 50 columns x 3,000 rows", series, partial(ug.fit_windows, size=550, step=50), 15),
    ):
        call(samples)
        plain, ours = (timed(partial(fit, samples), 5)[1] for fit in (ug.fit, call))
        measured = f"{ours / plain:.1f} times ({seconds(ours)})"
        yield Row(case, measured, f"at most {target}", ours <= target * plain)


PARTS = [planted_differences, random_halves, communities, changes, cost]
