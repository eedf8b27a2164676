"""The paper's methods through `fit` and `fit_covariance`."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.linalg import expm

import undergraph as ug
from undergraph import commutator as cm
from undergraph.api.stability import edge_frequencies
from undergraph.commutator.bagging import StoppedPath, winning_path
from undergraph.commutator.counts import log_counts
from undergraph.problem import Options
from undergraph.simulate import compare

METHODS = ["backward", "bagging", "l0"]


def notices(result):
    return " ".join(result.diagnostics.notices)


@pytest.mark.parametrize("method", METHODS)
def test_recovers_weights_filter_and_covariance(method, planted):
    weights, matrix, samples = planted(6, 50_000)
    result = ug.fit(3 * samples + 1e6, method=method)
    assert compare(result, weights).errors == 0
    assert_allclose(result.adjacency.toarray(), weights, atol=0.03)
    assert_allclose(result.filter([-0.4, 0.0, 0.4]), np.exp([-0.4, 0.0, 0.4]), rtol=0.05)
    assert_allclose(result.covariance(), 9 * matrix, atol=0.3)
    assert result.diagnostics.goodness_of_fit.fits
    assert not notices(result)
    json.dumps(result.diagnostics.details, allow_nan=False)


def test_bagging_on_fifteen():
    hidden = [ug.simulate.fifteen(10_000, rng=seed) for seed in range(10)]
    assert sum(compare(ug.fit(one.samples, method="bagging"), one).errors == 0 for one in hidden) >= 6


def test_bagging_is_deterministic_and_gives_frequencies(planted):
    samples = planted(6, 3000)[2]
    one, two = (ug.fit(samples, method="bagging", n_paths=8, n_jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(one.edges, two.edges)
    assert set(one.edges.frequency * 8) <= set(range(1, 9))
    other = ug.fit(samples, method="bagging", n_paths=8, rng=5)
    assert other.diagnostics.details["backward_path"] != one.diagnostics.details["backward_path"]


def test_bagging_drops_the_paths_that_start_worst():
    paths = [
        StoppedPath(np.arange(9) < size, 0, np.empty(0), np.ones(1), np.array([start]))
        for size, start in [(2, 9.0), (6, 1.0), (5, 2.0), (3, 3.0), (4, 4.0)]
    ]
    assert [winning_path(paths, discard).kept.sum() for discard in (0.0, 0.4, 0.6, 0.99)] == [2, 3, 5, 6]


def test_bagging_warns_when_subsamples_disagree():
    assert "subsamples disagree" in notices(ug.fit(ug.simulate.fifteen(300).samples, method="bagging"))


def test_both_stopping_rules(planted):
    weights, _, samples = planted(7, 30_000)
    by_cost = ug.fit(samples, method="backward", stop="commutator")
    path = by_cost.diagnostics.details["backward_path"]
    assert compare(by_cost, weights).errors == 0
    assert path["cost"][path["chosen"]] <= path["threshold"] < path["cost"][path["chosen"] + 1]
    assert path["n_edges"][path["chosen"]] == len(by_cost.edges)

    path = ug.fit(samples, method="backward", level=0.5).diagnostics.details["backward_path"]
    assert max(path["least_tau"][: path["chosen"]]) < 0.6745 < path["least_tau"][path["chosen"]]


@pytest.mark.parametrize("method", METHODS)
def test_self_loops_need_enough_forbidden_entries(method, planted):
    weights = planted(6, 1)[0]
    looped = weights + np.diag([0.5, 0, -0.4, 0, 0, 0])
    samples = np.random.default_rng(0).multivariate_normal(np.zeros(6), expm(looped), 100_000)
    with pytest.raises(ug.InputError, match="at least 1 more pair"):
        ug.fit(samples, method=method, self_loops=[0, 2])
    with pytest.raises(ug.InputError, match="every node"):
        ug.fit(samples, method=method, self_loops=range(6))
    result = ug.fit(samples, method=method, self_loops=[0, 2], forbidden=np.argwhere(weights == 0)[:14].tolist())
    assert compare(result, weights).errors == 0
    assert result.self_loops == pytest.approx({0: 0.5, 2: -0.4}, abs=0.04)


@pytest.mark.parametrize("method", ["backward", "bagging"])
def test_forbidden_required_and_nonnegative(method, planted):
    weights, _, samples = planted(6, 5000)
    edge, absent = np.argwhere(weights)[0].tolist(), np.argwhere(np.triu(weights == 0, 1))[0].tolist()
    adjacency = ug.fit(samples, method=method, forbidden=[edge], required=[absent]).adjacency
    assert adjacency[tuple(edge)] == 0 != adjacency[tuple(absent)]
    assert weights.min() < 0 < ug.fit(samples, method=method, nonnegative=True).edges.weight.min()


@pytest.mark.parametrize("method", METHODS)
def test_independent_columns_give_no_edges(method):
    result = ug.fit(np.random.default_rng(0).standard_normal((500, 6)), method=method)
    assert result.edges.empty
    assert "no evidence" in notices(result)
    assert ug.fit(np.ones((50, 3)), method=method).edges.empty


def test_constants_copies_and_empty_cells(planted):
    weights, _, samples = planted(6, 50_000)
    frame = pd.DataFrame(samples, columns=list("abcdef")).mask(np.random.default_rng(0).random(samples.shape) < 0.1)
    frame.insert(0, "flat", 2.5)
    frame["copy"] = 2 * frame["c"]
    result = ug.fit(frame, method="backward")
    assert set(result.diagnostics.set_aside) == {"flat", "copy"}
    assert compare(result.adjacency[1:7, 1:7], weights).errors == 0
    assert set(np.ravel(result.diagnostics.details["backward_path"]["removed"])) == set(range(1, 7))


def test_columns_never_seen_together_are_named(planted):
    samples = planted(5, 400)[2]
    samples[:200, 1] = samples[200:, 3] = np.nan
    with pytest.raises(ug.InputError, match="1 and 3 are never seen together"):
        ug.fit(samples, method="backward")


def test_fewer_rows_than_columns():
    samples = np.random.default_rng(0).standard_normal((10, 14)).cumsum(axis=1)
    result = ug.fit(samples, method="bagging", n_paths=3)
    assert np.isfinite(result.adjacency.data).all()
    assert notices(result)


def test_says_when_units_or_the_graph_do_not_suit(planted):
    result = ug.fit(planted(6, 20_000)[2] * [1, 1, 8, 1, 1, 1], method="backward")
    assert "depends on the columns' units" in notices(result)
    star = np.zeros((6, 6))
    star[0, 1:] = star[1:, 0] = 0.4
    pairs = np.argwhere(star).tolist()
    assert "do not identify" in notices(ug.fit_covariance(expm(star), 10**5, method="l0", required=pairs))


def test_heavy_tails_switch_to_fourth_moments(planted):
    samples = planted(6, 5000)[2]
    heavy = samples * np.random.default_rng(0).choice([0.4, 1.4], (5000, 1))
    assert "Gaussian theory" in ug.fit(samples, method="backward").diagnostics.steps[-1]
    assert "fourth moments" in ug.fit(heavy, method="backward").diagnostics.steps[-1]


def test_covariance_and_rows_agree(planted):
    samples = planted(6, 5000)[2]
    from_matrix = ug.fit_covariance(np.cov(samples.T, bias=True), 5000, method="backward")
    pd.testing.assert_frame_equal(from_matrix.edges, ug.fit(samples, method="backward").edges)
    with pytest.raises(ug.InputError, match="needs the rows"):
        ug.fit_covariance(np.cov(samples.T), 5000, method="bagging")


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("backward", {"n_paths": 5}, "does not apply"),
        ("backward", {"pnealty": 5}, "Unknown option"),
        ("backward", {"level": 0.1, "stop": "commutator"}, "belongs to"),
        ("backward", {"normalisation": "max"}, "Unknown normalisation"),
        ("backward", {"normalisation": np.ones((2, 2))}, "5 x 5"),
        ("bagging", {"discard": 1}, "below 1"),
        ("l0", {"penalty": float("nan")}, "positive"),
        ("l0", {"nonnegative": True}, "nonnegative"),
    ],
)
def test_bad_options(method, options, message, planted):
    with pytest.raises(ug.InputError, match=message):
        ug.fit(planted(5, 200)[2], method=method, **options)


@pytest.mark.parametrize("n_columns", [80, 3000])
def test_wide_tables_are_refused(n_columns):
    with pytest.raises(ug.InputError, match="method='auto'"):
        ug.fit(np.random.default_rng(0).standard_normal((200, n_columns)), method="backward")


def test_counts_are_prepared_as_in_section_6():
    counts = ug.simulate.grid_counts().samples
    values, steps = cm.prepare_counts(counts)
    kept = counts[counts.any(axis=1)]
    assert len(values) == len(kept) < len(counts)
    assert f"Dropped {len(counts) - len(kept)} rows" in steps[0]
    assert_allclose(values.mean(axis=0), 0, atol=1e-12)
    assert_allclose(np.linalg.inv(np.cov(values.T, bias=True)).diagonal(), 1)
    assert_allclose(np.corrcoef(values.T), np.corrcoef(np.log1p(kept).T))
    counts[3, 2] = -1
    with pytest.raises(ug.InputError, match="Column 2 holds -1 in row 3"):
        ug.fit(counts, method="backward", counts=True)


def test_counts_option_uncovers_the_grid():
    hidden = ug.simulate.grid_counts(4000)
    prepared, raw = (ug.fit(hidden.samples, method="bagging", counts=counts) for counts in (True, False))
    assert compare(raw, hidden).f1 < 0.8 < compare(prepared, hidden).f1
    assert compare(ug.fit(hidden.samples, counts=True), hidden).f1 > 0.9


def test_edge_frequencies_count_subsamples():
    seen = []

    def fit_rows(rows):
        seen.append(rows)
        return np.array([[0, 1], [2, 3]] if rows[0] == 0 else [[0, 1]])

    frequency = edge_frequencies(fit_rows, 400, np.array([[2, 3], [1, 2], [0, 1]]), 30, Options())
    assert_allclose(frequency, [np.mean([rows[0] == 0 for rows in seen]), 0, 1])
    assert all(len(rows) == 200 and np.all(np.diff(rows) > 0) for rows in seen)
    assert len({rows.tobytes() for rows in seen}) == 30


@pytest.mark.parametrize("method", ["markov", "backward"])
def test_stability_works_for_any_method(method, planted):
    edges = ug.fit(planted(6, 10_000)[2], method=method, stability=4).edges
    assert edges.frequency.iloc[0] == 1
    with pytest.raises(ug.InputError, match="stability"):
        ug.fit(planted(6, 100)[2], method=method, stability=1)


def test_sparse_counts_stay_sparse_at_any_width():
    counts = np.random.default_rng(0).poisson(0.3, (6, 40)).astype(float)
    counts[2] = 0
    logs, rows, _ = log_counts(sp.csc_array(counts))
    assert rows.tolist() == [0, 1, 3, 4, 5]
    assert_allclose(logs.toarray(), np.log1p(counts[rows]))
    counts[4, 1] = -2
    with pytest.raises(ug.InputError, match="Column 1 holds -2 in row 4"):
        log_counts(sp.csc_array(counts))


def test_rows_that_need_correcting_get_a_notice(planted):
    rows = planted(5, 500)[2]
    shares = np.exp(rows) / np.exp(rows).sum(axis=1, keepdims=True)
    for table, expected in ((rows, False), (rows.cumsum(axis=0), True), (shares, True)):
        notices = ug.fit(table, method="backward").diagnostics.notices
        assert any("as they stand" in notice for notice in notices) == expected
