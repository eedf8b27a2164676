"""The eigenspace paper.

Its estimators, its tests and the identifiability test. The paper does not fully state its graphs, so
`ug.simulate.fifteen` and `ug.simulate.twelve` stand in for them, with a fresh graph in every run. A run
is *exact* when no edge is false or missed.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy.linalg import expm

import undergraph as ug
from benchmarks import paper_figures as figures
from benchmarks.harness import ROOT, Row, Settings, data_folder, seconds, share_row, timed
from tests.commutator import literal
from undergraph import commutator as cm
from undergraph.commutator.bagging import stopped_paths, winning_path
from undergraph.commutator.entries import Entries
from undergraph.parallel import blas_threads
from undergraph.problem import Options
from undergraph.simulate import compare, fifteen, twelve

# The paper's own figures: the share of exact runs, and the mean number of errors.
_TABLE_1 = {100: "<1%, 25", 200: "4%, 20", 500: "14%, 12.3", 1000: "31%, 9.7", 2000: "78%, 6.4", 5000: "87%, 4.6",
            10_000: "92%, 3.2", 20_000: "97%, 1.3", 50_000: ">99%, 0.15"}  # fmt: skip
_TABLE_2 = {100: "<1%, 38.9", 200: "8.8%, 19.6", 500: "40.2%, 5.9", 1000: "75.4%, 2.7", 2000: "83.4%, 1.85",
            5000: "94.6%, 0.88", 10_000: "99.4%, 0.3", 20_000: "99.6%, 0.21", 50_000: "100%, 0"}  # fmt: skip
_TABLE_3 = {500: ("40%, 5.9", "47%, 3.2", "60%, 1.3", "61%, 1.1"),
            1000: ("75.4%, 2.7", "85%, 0.4", "91%, 0.2", "93%, 0.1")}  # fmt: skip
_TABLE_4 = {500: "", 1000: "38%, 14.8", 2000: "58%, 8.2", 5000: "77%, 4.2", 10_000: "81%, 3.3", 20_000: "", 50_000: ""}
_PATHS = {10: 0.6, 20: 0.7, 50: 0.8, 100: 0.85}


def _errors(hidden: ug.simulate.Simulation, method: str, **options: object) -> int:
    return compare(ug.fit(hidden.samples, method=method, n_jobs=1, **options), hidden).errors


def _score(errors: Sequence[int]) -> str:
    return f"{np.mean(np.equal(errors, 0)):.0%}, {np.mean(errors):.1f}"


def _gaussian_path(matrix: np.ndarray) -> cm.BackwardPath:
    return cm.backward_path(cm.covariance_estimate(matrix, 10_000), normalisation="sum")


def path_speed(settings: Settings) -> Iterator[Row]:
    """Speed of the backward path.

    A whole path from 10,000 rows, beside the literal version of the tests, which multiplies N^2 x N^2 matrices.
    Both have one thread.
    """
    rng, ratios, times, same = settings.rng("path"), [], [], []
    for _ in range(settings.pick(5, 1)):
        matrix = np.cov(fifteen(10_000, rng=rng).samples.T)
        arguments = matrix, literal.gaussian_sigma(matrix), 10_000, cm.allowed_support(15), np.ones((15, 15))
        with blas_threads(1):
            _gaussian_path(matrix)
            path, fast = timed(partial(_gaussian_path, matrix), 5)
            (removed, _), slow = timed(partial(literal.backward, *arguments))
        same.append(removed == list(map(tuple, path.entries.pairs[path.removed].tolist())))
        ratios.append(slow / fast)
        times.append(fast)
    yield Row("N=15: all 105 supports", f"the same in {sum(same)} of {len(same)} runs", "the same", all(same))
    ratio = float(np.median(ratios))
    yield Row("N=15: time", f"{seconds(np.median(times))}, {ratio:.0f} times faster", "20 times", ratio >= 20)
    if not settings.quick:
        weights = ug.simulate.graph("random", 50, rng=rng).toarray()
        rows = figures.gaussian_rows(expm(weights / 3), 10_000, rng)
        elapsed = timed(partial(ug.fit, rows, method="backward"))[1]
        yield Row("N=50: the whole `fit`", seconds(elapsed), "30 s", elapsed <= 30)


def bagging(settings: Settings) -> Iterator[Row]:
    """Bagging on Fifteen.

    Ten paths and 10,000 rows. The second row has the paper's normalisation 1'w = 1 and smaller subsamples.
    """
    rng = settings.rng("bagging")
    hidden = [fifteen(10_000, rng=rng) for _ in range(settings.pick(200, 8))]
    for case, options in [
        ("defaults", {}),
        ('normalisation="sum", subsample=0.16', {"normalisation": "sum", "subsample": 0.16}),
    ]:
        yield share_row(case, [_errors(one, "bagging", **options) == 0 for one in hidden], 0.6)


def levels(settings: Settings) -> Iterator[Row]:
    """Levels of the tests.

    The share of true nulls that are rejected at level 5%: tau at each absent edge of the full support, and
    the nested test of the true support within the full one. Graphs that their eigenspaces do not
    identify, where the theorems do not apply, are left out. Heavy rows are Student's t with 10 degrees of freedom.
    """
    for case, draw, n_samples, runs in [
        ("Fifteen, Gaussian theory", fifteen, 1_000_000, settings.pick(2000, 100)),
        ("Twelve, Gaussian theory", twelve, 1_000_000, settings.pick(2000, 100)),
        ("Twelve, heavy rows, fourth moments", twelve, 50_000, settings.pick(600, 20)),
    ]:
        rng, by_tau, by_nesting = settings.rng("levels", case), [], []
        while len(by_tau) < runs:
            if figures.margin(hidden := draw(1, rng=rng)) < 0.005:
                continue
            if "heavy" in case:
                rows = (
                    figures.gaussian_rows(hidden.covariance, n_samples, rng) / rng.gamma(5, size=(n_samples, 1)) ** 0.5
                )
                estimate = cm.sample_estimate(rows, moments="empirical")
            else:
                estimate = figures.gaussian_estimate(hidden.covariance, n_samples, rng)
            absent = np.triu(hidden.adjacency.toarray() == 0, 1)
            by_tau.append(np.mean(np.abs(cm.tau_statistics(estimate).tau[absent]) > 1.96))
            by_nesting.append(cm.nested_test(estimate, hidden.adjacency).p_value < 0.05)
        for test, rejected in [("tau", by_tau), ("nested", by_nesting)]:
            share = float(np.mean(rejected))
            slack = 2 * np.sqrt(max(np.var(rejected), 0.05 * 0.95 if test == "nested" else 0.0) / runs)
            met = bool(abs(share - 0.05) <= 0.02 + slack)
            yield Row(
                f"{test}: {case}, n={n_samples:,}", f"{share:.1%} ± {slack / 2:.1%} in {runs} runs", "3 to 7%", met
            )


def l0(settings: Settings) -> Iterator[Row]:
    """The l0 estimator against brute force.

    Sample covariances of exp(W) for random W, each with five penalties from 0.0001 to 0.3.
    """
    for n_nodes in (3, 4, 5, 6):
        rng, same = settings.rng("l0", n_nodes), []
        for _ in range(settings.pick(30, 1)):
            upper = np.triu(rng.uniform(-0.5, 0.5, (n_nodes, n_nodes)) * (rng.random((n_nodes, n_nodes)) < 0.6), 1)
            matrix = figures.gaussian_estimate(expm(upper + upper.T), int(10 ** rng.uniform(2, 5)), rng).matrix
            misfits = literal.all_misfits(matrix, cm.allowed_support(n_nodes))
            for penalty in (1e-4, 3e-3, 0.01, 0.05, 0.3):
                best = min((misfit + penalty * len(pairs), pairs) for pairs, misfit in misfits.items())[1]
                same.append(tuple(literal.pairs_of(cm.l0_support(matrix, penalty).support)) == best)
        yield Row(f"N={n_nodes}", f"identical in {sum(same)} of {len(same)}", "identical", all(same))


def small_graphs(settings: Settings) -> Iterator[Row]:
    """Identifiability of all small graphs.

    Every graph of 3 to 7 nodes up to isomorphism: how many are identifiable, and how many meet Theorem 10's
    sufficient condition. On 3 nodes that condition is read as "is the triangle".
    """
    counts: Counter[tuple[int, str]] = Counter()
    for graph in nx.graph_atlas_g()[4:]:
        verdict = ug.identifiable(graph, rng=settings.seed)
        counts.update({(len(graph), "rank"): bool(verdict), (len(graph), "nested"): bool(verdict.sufficient)})
    for n_nodes, target in {3: "3; 1", 4: "5; 4", 5: "18; 18", 6: "102; 97", 7: "867; 864"}.items():
        measured = f"{int(counts[n_nodes, 'rank'])}; {int(counts[n_nodes, 'nested'])}"
        yield Row(f"{n_nodes} nodes", measured, target, measured == target)


def identifiable_speed(settings: Settings) -> Iterator[Row]:
    """Speed of `identifiable`.

    The rank test with both bounded searches.
    """
    rng = settings.rng("identifiable")
    for graph in (nx.lollipop_graph(3, 3), nx.corona_product(nx.complete_graph(5), nx.empty_graph(1))):
        ug.identifiable(graph)
    for case, graph in [
        ("random, mean degree 12", nx.gnm_random_graph(500, 3000, seed=rng)),
        ("random, mean degree 7", nx.gnm_random_graph(500, 1750, seed=rng)),
        ("grid", nx.grid_2d_graph(20, 25)),
        ("complete", nx.complete_graph(500)),
    ]:
        verdict, elapsed = timed(partial(ug.identifiable, graph))
        yield Row(f"N=500, {case}", f"{seconds(elapsed)}, dimension {verdict.dimension}", "10 s", elapsed <= 10)


def exact_matrices(settings: Settings) -> Iterator[Row]:
    """`fit_matrix` on an exact K.

    Weights are U(0.5, 1.5). A scrambled K has independent normal values on W's eigenspaces.
    Times are the slowest run's.
    """

    def scrambled(weights: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(weights)
        spaces = np.concatenate([[0], np.cumsum(np.diff(values) > 1e-10)])
        return (vectors * rng.standard_normal(len(values))[spaces]) @ vectors.T

    rng = settings.rng("exact")
    ug.fit_matrix(expm(nx.to_numpy_array(nx.path_graph(6))))
    for case, draw, function, spread in [
        ("scrambled, N=500, mean degree 12", partial(nx.gnm_random_graph, 500, 3000, seed=rng), scrambled, 0.5),
        ("exp(W), 6 x 6 grid, unit weights", partial(nx.grid_2d_graph, 6, 6), expm, 0.0),
        ("exp(W), 6 x 6 grid", partial(nx.grid_2d_graph, 6, 6), expm, 0.5),
        ("exp(W), binary tree of 127 nodes", partial(nx.balanced_tree, 2, 6), expm, 0.5),
        ("scrambled, 6 x 6 grid", partial(nx.grid_2d_graph, 6, 6), scrambled, 0.5),
        ("scrambled, binary tree of 63 nodes", partial(nx.balanced_tree, 2, 5), scrambled, 0.5),
    ]:
        exact, times = [], []
        for _ in range(settings.pick(8, 1)):
            edges = nx.to_numpy_array(draw())
            upper = np.triu(edges * rng.uniform(1 - spread, 1 + spread, edges.shape))
            result, elapsed = timed(partial(ug.fit_matrix, function(upper + upper.T)))
            exact.append(compare(result, edges).errors == 0)
            times.append(elapsed)
        measured = f"exact in {sum(exact)} of {len(exact)}, {seconds(max(times))}"
        yield Row(case, measured, "exact, 5 s", all(exact) and max(times) <= 5)


def laplacian_kernels(settings: Settings) -> Iterator[Row]:
    """`fit_matrix` on five functions of a Laplacian.

    They are exp(-0.3 L), the inverse of L + 0.1 I, the pseudo-inverse, effective resistances and commute times, each
    with unit weights and with weights U(0.5, 1.5). Times are the slowest run's.
    """

    def kernels(weights: np.ndarray) -> list[np.ndarray]:
        laplacian = np.diag(weights.sum(axis=1)) - weights
        inverse = np.linalg.pinv(laplacian, rtol=1e-12, hermitian=True)
        resistances = np.add.outer(*[inverse.diagonal()] * 2) - 2 * inverse
        regularised = np.linalg.inv(laplacian + 0.1 * np.eye(len(weights)))
        return [expm(-0.3 * laplacian), regularised, inverse, resistances, weights.sum() * resistances]

    def attempt(matrix: np.ndarray, edges: np.ndarray) -> str:
        try:
            return "wrong" if compare(ug.fit_matrix(matrix), edges).errors else "exact"
        except ug.InputError:
            return "refused"

    ubahn, feeder = (
        nx.from_pandas_edgelist(pd.read_csv(data_folder(name) / "edges.csv"))
        for name in ("berlin-ubahn", "swedish-feeder")
    )
    graphs = {"karate club": nx.karate_club_graph(), "berlin-ubahn": ubahn}
    graphs["200 nodes of swedish-feeder"] = feeder.subgraph(list(nx.bfs_tree(feeder, 1))[:200])
    ug.fit_matrix(np.eye(3))
    for name, graph in graphs.items():
        edges, rng = nx.to_numpy_array(graph, weight=None), settings.rng(name)
        uppers = [np.triu(edges * rng.uniform(0.5, 1.5, edges.shape)) for _ in range(settings.pick(3, 1))]
        matrices = [
            matrix for weights in [edges, *(upper + upper.T for upper in uppers)] for matrix in kernels(weights)
        ]
        for digits, accepted in ((17, {"exact"}), (6, {"exact", "refused"})):
            printed = [np.char.mod(f"%.{digits}g", matrix).astype(float) for matrix in matrices]
            outcomes, times = zip(*(timed(partial(attempt, matrix, edges)) for matrix in printed), strict=True)
            counts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in sorted(set(outcomes)))
            met = set(outcomes) <= accepted and (digits == 6 or max(times) <= 2)
            target = "exact or refused" if digits == 6 else "exact, 2 s"
            yield Row(f"{name}, {digits} digits", f"{counts}, {seconds(max(times))}", target, met)
    factors = settings.rng("dense").standard_normal((10, 30, 60))
    refusals = [attempt(factor @ factor.T, np.zeros((30, 30))) == "refused" for factor in factors]
    yield share_row("a random covariance of 30 nodes is refused", refusals, 1.0)


def counts_on_a_grid(settings: Settings) -> Iterator[Row]:
    """Section 6 on simulated counts.

    Three years of `ug.simulate.grid_counts`, whose truth is the 24 edges of a 4 x 4 grid. Bagging has the
    section's 50 paths. A grid is not identifiable from eigenspaces alone.
    """
    rng = settings.rng("counts")
    hidden = [ug.simulate.grid_counts(rng=rng) for _ in range(settings.pick(10, 1))]
    for case, options in [
        ("bagging, raw counts", {"method": "bagging", "n_paths": 50}),
        ("bagging, `counts=True`", {"method": "bagging", "n_paths": 50, "counts": True}),
        ("default method, `counts=True`", {"counts": True}),
    ]:
        found = [compare(ug.fit(one.samples, n_jobs=1, **options), one) for one in hidden]
        f1, errors = np.mean([[one.f1, one.errors] for one in found], axis=0)
        yield Row(case, f"F1 {f1:.2f}, {errors:.1f} errors, over {len(found)} runs")


def _table_row(case: str, scores: dict[str, Sequence[int]], printed: str) -> Row:
    measured = "; ".join(f"{name} {_score(errors)}" for name, errors in scores.items())
    return Row(case, measured, peers=printed and f"paper {printed}")


def _first_tables(settings: Settings) -> Iterator[Row]:
    second = []
    for n_samples in settings.pick(list(_TABLE_1), [1000]):
        rng, runs = settings.rng("tables 1 and 2", n_samples), []
        for _ in range(settings.pick(40, 2)):
            hidden = fifteen(n_samples, rng=rng)
            path = cm.backward_path(cm.sample_estimate(hidden.samples))
            steps = [
                path.stop_by_significance(min(1 / n_samples, 0.05 / len(path.entries))),
                path.stop_by_cost(path.reference_cost / np.sqrt(n_samples)),
                path.stop_by_cost(path.reference_cost * np.log(n_samples) / n_samples),
                len(path.cost) - hidden.adjacency.nnz // 2,
            ]
            along = [compare(path.support(step), hidden).errors for step in steps]
            runs.append([*along, _errors(hidden, "bagging"), _errors(hidden, "auto")])
        by_tau, by_root, by_log, true_size, bagged, default = zip(*runs, strict=True)
        scores = {
            "tau": by_tau,
            "c1/sqrt(n)": by_root,
            "c1 log(n)/n": by_log,
            "true size": true_size,
            "**default**": default,
        }
        yield _table_row(f"Table 1, n={n_samples:,}", scores, _TABLE_1[n_samples])
        scores = {"bagging": bagged, "**default**": default}
        second.append(_table_row(f"Table 2, n={n_samples:,}", scores, _TABLE_2[n_samples]))
    yield from second


def _third_table(settings: Settings) -> Iterator[Row]:
    entries = Entries.of(None, 15)
    for n_samples, printed in _TABLE_3.items():
        rng, runs = settings.rng("table 3", n_samples), []
        for _ in range(settings.pick(25, 1)):
            hidden = fifteen(n_samples, rng=rng)
            estimate = cm.sample_estimate(hidden.samples)
            path_of = partial(cm.backward_path, normalisation=estimate.matrix)
            paths = stopped_paths(estimate, entries, path_of, Options(), n_paths=max(_PATHS))
            winners = [winning_path(paths[:count], discard) for count, discard in _PATHS.items()]
            runs.append(
                [*(compare(entries.place(one.kept), hidden).errors for one in winners), _errors(hidden, "auto")]
            )
        *bagged, default = zip(*runs, strict=True)
        for count, errors, figure in zip(_PATHS, bagged, printed, strict=True):
            case = f"Table 3, n={n_samples:,}, {count} paths, q={_PATHS[count]}"
            yield _table_row(case, {"bagging": errors, "**default**": default}, figure)


def _fourth_table(settings: Settings) -> Iterator[Row]:
    for n_samples in settings.pick(list(_TABLE_4), [1000]):
        rng = settings.rng("table 4", n_samples)
        hidden = (twelve(n_samples, rng=rng) for _ in range(settings.pick(40, 2)))
        bagged, default = zip(*((_errors(one, "bagging"), _errors(one, "auto")) for one in hidden), strict=True)
        yield _table_row(f"Table 4, n={n_samples:,}", {"bagging": bagged, "**default**": default}, _TABLE_4[n_samples])


def _figures(settings: Settings, folder: Path) -> Iterator[Row]:
    hidden = figures.typical_fifteen(settings.rng("figures"))
    deviations = figures.tau_convergence(hidden, settings, folder / "paper-figure-3.png")
    yield Row("Figure 3: deviation of tau", "; ".join(f"{value:.2f} at n={n:,}" for n, value in deviations.items()))
    figures.commutator_paths(hidden, settings, folder / "paper-figure-4.png")
    figures.filter_estimates(hidden, settings, folder / "paper-figure-5.png")
    figures.held_out_paths(hidden, settings, folder / "paper-figure-6.png")
    for n_nodes, shares in figures.phase_transition(settings, folder / "paper-phase-transition.png").items():
        measured = "; ".join(f"{shares[multiple]:.0%} at {multiple}" for multiple in (0.6, 1.0, 1.4))
        yield Row(f"Identifiable share, N={n_nodes}, by p N / log N", measured)


def regenerate(settings: Settings) -> Iterator[Row]:
    """The paper's four tables and its figures.

    Each cell is the share of exact runs, then the mean number of errors, over 40 runs (25 in Table 3), so a
    share has a standard error of up to 8 points (10). Tables 1 to 3 are on Fifteen and Table 4 is on Twelve.
    **default** is `ug.fit` with no options, on the same rows. The paper's figures come from its own graphs.

    Table 1 stops one backward path in four ways: when every tau is significant (our default), at the two
    thresholds on the commutator that the paper names, and at the true size (its "good trajectories").

    The figures use one graph of Fifteen. A full run redraws them here; `--quick` does not.

    ![Histograms of tau against the normal density](paper-figure-3.png)

    ![The commutator along three backward paths](paper-figure-4.png)

    ![Estimates of f](paper-figure-5.png)

    ![A subsample's path against the whole sample](paper-figure-6.png)

    ![The share of identifiable random graphs against their density](paper-phase-transition.png)
    """
    yield from _first_tables(settings)
    yield from _third_table(settings)
    yield from _fourth_table(settings)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) if settings.quick else ROOT / "docs" / "benchmarks"
        folder.mkdir(parents=True, exist_ok=True)
        yield from _figures(settings, folder)


PARTS = [
    path_speed,
    bagging,
    levels,
    l0,
    small_graphs,
    identifiable_speed,
    exact_matrices,
    laplacian_kernels,
    counts_on_a_grid,
    regenerate,
]
