import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

import undergraph as ug
from undergraph.lags import Series
from undergraph.problem import Options
from undergraph.processes import fit_noisy_matrix
from undergraph.processes.regression import find_symmetry, regress
from undergraph.simulate import compare, graph, processes


@pytest.fixture(scope="module")
def hidden():
    return processes.var(8000, rng=1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def said(result, words):
    return any(words in notice for notice in result.diagnostics.notices)


def autoregression(matrix, n_rows, rng):
    rows = rng.standard_normal((n_rows, len(matrix)))
    for time in range(1, n_rows):
        rows[time] += matrix @ rows[time - 1]
    return rows


def test_regression_is_least_squares_over_the_given_steps(rng):
    values, steps = rng.standard_normal((4, 200)), np.arange(2, 200, 3)
    past = np.vstack([values[:, steps - 1], values[:, steps - 2]])
    regression = regress(Series(values, np.arange(200)).lagged(2, steps - 2))
    past, now = past - past.mean(axis=1, keepdims=True), values[:, steps] - values[:, steps].mean(axis=1, keepdims=True)
    assert_allclose(regression.estimate, np.linalg.lstsq(past.T, now.T)[0].T, atol=1e-7)
    assert_allclose(regression.gram, past @ past.T * (len(steps) - 1) / len(steps), atol=1e-5)


def test_the_symmetry_test_holds_its_level_under_unequal_noise(rng):
    ratios = []
    for _ in range(20):
        rows = processes.var(3000, noise=3 ** rng.uniform(-1, 1, 15), rng=rng).samples
        ratios.append(find_symmetry(regress(Series((rows / rows.std(axis=0)).T, np.arange(3000)).lagged(1))).test.ratio)
    assert 0.85 < np.mean(ratios) < 1.12


def test_weights_and_gaps_are_recovered(hidden):
    result = ug.fit_series(hidden.samples)
    assert compare(result, hidden).errors == 0
    assert not result.directed
    assert not result.diagnostics.notices
    assert_allclose(result.adjacency.toarray(), hidden.adjacency.toarray(), atol=0.06)
    assert np.arange(len(result.gap_law)) @ result.gap_law == pytest.approx(1.7, abs=0.25)


@pytest.mark.parametrize(
    ("process", "options"),
    [
        ("var", {"gaps": "geometric"}),
        ("var", {"gaps": 3}),
        ("ou", {}),
        ("seasonal-var", {}),
        ("seasonal-var", {"error": np.linspace(0, 1.2, 15)}),
    ],
)
def test_each_process(process, options):
    hidden = processes.PROCESSES[process](30_000, rng=2, **options)
    result = ug.fit_series(hidden.samples, process=process)
    assert compare(result, hidden).errors == 0
    assert result.diagnostics.goodness_of_fit.fits
    assert_allclose(result.adjacency.toarray(), hidden.adjacency.toarray(), rtol=0.3)
    assert (result.gap_law is not None) == (process == "var")


def test_units_offsets_and_unequal_noise():
    hidden, units = processes.var(10_000, noise=np.geomspace(1 / 3, 3, 15), rng=3), np.geomspace(1e6, 1e-6, 15)
    result = ug.fit_series((hidden.samples + 1e7) * units)
    assert compare(result, hidden).errors == 0
    assert_allclose(result.adjacency.toarray(), ug.fit_series(hidden.samples).adjacency.toarray(), atol=1e-4)
    assert_allclose(result.transition.toarray() * units / units[:, None], hidden.adjacency.toarray(), atol=0.08)


@pytest.mark.parametrize("by_row", [True, False])
def test_empty_rows_and_cells(hidden, rng, by_row):
    rows = hidden.samples.copy()
    rows[rng.random(len(rows) if by_row else rows.shape) < 0.15] = np.nan
    result = ug.fit_series(rows)
    assert compare(result, hidden).errors == 0
    assert result.diagnostics.goodness_of_fit.fits


def test_no_lag_is_taken_across_a_gap_or_between_recordings(hidden):
    rows = hidden.samples.copy()
    rows[::2] = np.nan
    with pytest.raises(ug.InputError, match="Only 0 rows"):
        ug.fit_series(rows)
    with pytest.raises(ug.InputError, match="Only 0 rows"):
        ug.fit_series(hidden.samples, segments=np.arange(len(rows)))


def test_columns_never_seen_together_are_named(hidden):
    rows = hidden.samples.copy()
    rows[:4000, 3] = rows[4000:, 7] = np.nan
    assert said(ug.fit_series(rows), "3 and 7")


@pytest.mark.parametrize(("length", "spread"), [(5, 0), (40, 3), (1000, 3)])
def test_separate_recordings(hidden, rng, length, spread):
    recording = np.arange(8000) // length
    frame = pd.DataFrame(hidden.samples + spread * rng.standard_normal((8000 // length, 15))[recording])
    result = ug.fit_series(frame.assign(subject=recording), segments="subject")
    assert compare(result, hidden).errors == 0
    assert any("own mean" in step for step in result.diagnostics.steps)


def test_redundant_columns_stay_as_isolated_nodes(hidden):
    rows = hidden.samples
    result = ug.fit_series(np.column_stack([rows, np.ones(8000), 2 * rows[:, 0], rows[:, 1] + rows[:, 5]]))
    assert set(result.diagnostics.set_aside) == {15, 16, 17}
    assert compare(result, np.pad(hidden.adjacency.toarray(), (0, 3))).errors == 0


@pytest.mark.parametrize("level", [np.asarray, lambda sums: np.exp(sums / 100)])
def test_unit_roots_are_named_and_removed(hidden, level):
    result = ug.fit_series(level(hidden.samples.cumsum(axis=0)))
    assert said(result, "unit root")
    assert compare(result, hidden).errors == 0


def test_a_shared_unit_root_keeps_the_levels_and_an_explosion_is_refused(hidden, rng):
    weights = hidden.adjacency.toarray() / 0.9
    result = ug.fit_series(autoregression(weights, 5000, rng))
    assert said(result, "unit root")
    assert compare(result, hidden).errors == 0
    with pytest.raises(ug.InputError, match="unit root"):
        ug.fit_series(autoregression(1.012 * weights, 1000, rng))


def test_trends_are_removed(hidden, rng):
    result = ug.fit_series(hidden.samples + np.outer(np.linspace(0, 5, 8000), rng.standard_normal(15)))
    assert said(result, "trend")
    assert compare(result, hidden).errors == 0


@pytest.mark.parametrize("own", [np.linspace(-0.2, 0.6, 15), np.full(15, 0.4)])
def test_own_lags_become_self_loops(hidden, rng, own):
    matrix = hidden.adjacency.toarray() / 2.5 + np.diag(own)
    result = ug.fit_series(autoregression(matrix, 20_000, rng))
    assert compare(result, hidden).errors == 0
    assert_allclose(result.transition.toarray(), matrix, atol=0.04)


def test_one_way_influences_lead_from_source_to_target(hidden):
    arcs = np.triu(hidden.adjacency.toarray()) * 1.5
    simulated = processes.var(10_000, graph=arcs)
    result = ug.fit_series(simulated.samples)
    assert result.directed
    assert compare(result, arcs, directed=True).errors == 0
    assert_allclose(result.transition.toarray(), arcs.T, atol=0.07)
    arc = tuple(np.argwhere(arcs)[0])
    assert ug.fit_series(simulated.samples, forbidden=[arc]).adjacency[arc] == 0
    assert ug.fit_series(simulated.samples, forbidden=[arc[::-1]]).adjacency[arc] > 0


def test_signs_and_nonnegative(hidden):
    flipped = hidden.samples * np.where(np.arange(15) == 0, -1, 1)
    assert ug.fit_series(flipped).adjacency[[0]].max() == 0
    assert (ug.fit_series(flipped, nonnegative=True).edges.weight > 0).all()


def test_noise_gives_no_edges(rng):
    assert sum(len(ug.fit_series(rng.standard_normal((500, 8))).edges) for _ in range(10)) <= 2
    wide = ug.fit_series(rng.standard_normal((20, 40)))
    assert len(wide.edges) <= 1
    assert said(wide, "only the strongest")


def test_even_gaps_on_a_bipartite_graph_are_reported():
    assert said(ug.fit_series(processes.var(20_000, graph=graph("grid", 16), gaps=2).samples), "do not identify")


@pytest.mark.parametrize("method", ["backward", "bagging"])
def test_the_papers_methods(method):
    hidden = processes.var(50_000, noise=np.geomspace(0.5, 2, 15))
    assert compare(ug.fit_series(hidden.samples * np.arange(1, 16), method=method), hidden).errors == 0


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (np.zeros((3, 4)), {}, "at least 6"),
        (np.random.default_rng(0).random((8, 600)), {"process": "var"}, "limit is 500"),
        (np.ones((50, 2)), {"process": "arma"}, "Unknown process"),
        (np.where(np.eye(50, 3), np.inf, 1.0), {}, "inf"),
    ],
)
def test_bad_input_is_refused(samples, options, message):
    with pytest.raises(ug.InputError, match=message):
        ug.fit_series(samples, **options)


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda w: np.linalg.inv(np.eye(15) - w), 1.0),
        (lambda w: 3 * expm(-2 * w), -2.0),
        (lambda w: np.eye(15) + 0.5 * w + 1.5 * w @ w, 0.5),
        (lambda w: w @ w @ w, 1 / 0.9),
    ],
)
def test_a_noisy_matrix_under_any_smooth_filter(hidden, rng, function, slope):
    weights, noise = hidden.adjacency.toarray(), np.triu(rng.normal(0, 0.002, (15, 15)))
    found = fit_noisy_matrix(function(weights) + noise + np.triu(noise, 1).T, np.full((15, 15), 0.002), Options())
    assert np.array_equal(found.pairs, np.argwhere(np.triu(weights)))
    assert_allclose(found.weight, slope * weights[tuple(found.pairs.T)], rtol=0.1)


@pytest.mark.parametrize("as_shares", [False, True])
def test_rows_with_a_constant_sum_keep_every_column(hidden, as_shares):
    rows = hidden.samples - hidden.samples.mean(axis=1, keepdims=True)
    if as_shares:
        rows = np.exp(rows / 3) / np.exp(rows / 3).sum(axis=1, keepdims=True)
    result = ug.fit_series(rows)
    assert not result.diagnostics.set_aside
    assert compare(result, hidden, directed=True).errors == 0
    with pytest.raises(ug.InputError, match="constant sum"):
        ug.fit_series(rows, method="backward")


def test_cycles_and_outages_are_removed(hidden):
    rows = hidden.samples + 3 * np.sin(np.arange(8000) * np.pi / 12)[:, None]
    rows[500:600] = -999
    assert compare(ug.fit_series(rows), hidden, directed=True).errors == 0
    with pytest.raises(ug.InputError, match="symmetric 15 x 15 matrix"):
        ug.fit_series(np.cov(hidden.samples.T))
