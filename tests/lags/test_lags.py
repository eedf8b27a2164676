import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import undergraph as ug
from undergraph.simulate import compare
from undergraph.simulate.lags import autoregression

CHAIN = {(node, node + 1) for node in range(5)}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def chain(shocks, own=0.4, link=0.4, lag=1):
    """Column i drives column i + 1. Time runs along the first axis, and the columns along the last."""
    rows = shocks.copy()
    for time in range(lag, len(rows)):
        rows[time] += own * rows[time - 1]
        rows[time, ..., 1:] += link * rows[time - lag, ..., :-1]
    return rows


def arrows(result):
    return set(zip(result.edges.source, result.edges.target, strict=True))


def test_arrows_lags_and_weights_are_recovered():
    hidden = autoregression(5000, shared=0.5, rng=1)
    result = ug.fit_series(hidden.samples)
    edges, spread = result.edges, hidden.samples.std(axis=0)
    assert compare(result, hidden, directed=True).errors == 0
    assert (result.model.kind, result.model.lags, result.model.exact) == ("lags", 2, True)
    true = [hidden.by_lag[row.lag - 1][row.source, row.target] for row in edges.itertuples()]
    z_scores = (edges.weight - true * spread[edges.source] / spread[edges.target]) / edges.std_error
    assert 0.5 < np.sqrt(np.mean(z_scores**2)) < 1.5


def test_the_order_is_found_and_a_shorter_one_fails_the_test_of_fit(rng):
    rows = chain(rng.standard_normal((800, 6)), lag=5)
    result = ug.fit_series(rows)
    assert (arrows(result), set(result.edges.lag)) == (CHAIN, {5})
    assert result.transition is None
    assert not ug.fit_series(rows, lags=1).diagnostics.goodness_of_fit.fits


def test_a_short_series_is_directed_and_its_transition_is_in_the_data_units(rng):
    units = np.array([1e156, 1e150, 1, 1e-3, 1e-150, 1e-140])
    result = ug.fit_series(chain(rng.standard_normal((200, 6))) * units)
    assert result.directed
    assert arrows(result) == CHAIN
    assert_allclose(result.transition.diagonal(-1) * units[:-1] / units[1:], 0.4, atol=0.2)


@pytest.mark.parametrize("memory", [0.0, 0.8])
def test_shared_shocks_and_a_hidden_driver_make_no_arrows(memory):
    for seed in range(3):
        result = ug.fit_series(autoregression(2000, arrows=0, shared=0.6, memory=memory, rng=seed).samples)
        assert result.edges.empty
        assert bool(result.model.n_factors) == bool(memory)


def test_a_column_that_drives_all_others_is_no_hidden_driver(rng):
    rows = rng.standard_normal((800, 10)) + rng.standard_normal((800, 1))
    for time in range(1, 800):
        rows[time] += 0.4 * rows[time - 1]
        rows[time, 1:] += 0.4 * rows[time - 1, 0]
    assert arrows(ug.fit_series(rows)) == {(0, target) for target in range(1, 10)}


def test_links_that_only_cancel_others_are_not_reported(rng):
    shocks = rng.standard_normal((4000, 6))
    rows = shocks.copy()
    rows[1:, 1:] += 0.9 * shocks[:-1, :-1]
    assert arrows(ug.fit_series(rows, lags=2)) == CHAIN


def test_a_covariate_acts_at_once_and_later(rng):
    weather = chain(rng.standard_normal((1500, 1)), own=0.8)
    rows = chain(rng.standard_normal((1500, 3)), link=0) + np.hstack([np.roll(weather, lag) for lag in range(3)])
    assert arrows(ug.fit_series(rows))
    assert not arrows(ug.fit_series(rows, covariates=weather))


def test_the_same_row_graph_is_that_of_the_shocks(rng):
    shocks = rng.standard_normal((1000, 6))
    shocks[:, 4] += 0.7 * shocks[:, 0]
    result = ug.fit_series(chain(shocks))
    assert (arrows(result), arrows(result.instantaneous)) == (CHAIN, {(0, 4)})


def test_short_panels_with_their_own_means(rng):
    waves = chain(rng.standard_normal((20, 1500, 6)) + rng.standard_normal((20, 1500, 1)))[-4:]
    result = ug.fit_series((waves + 2 * rng.standard_normal((1500, 6))).transpose(1, 0, 2))
    assert arrows(result) == CHAIN
    assert_allclose(result.transition.toarray(), 0.4 * (np.eye(6) + np.eye(6, k=-1)), atol=0.12)


def test_subjects_in_long_format_and_any_order(rng):
    rows = chain(rng.standard_normal((100, 5, 6))) + 3 * rng.standard_normal((5, 1))
    index = pd.MultiIndex.from_product(
        [pd.date_range("2024-01-01", periods=100), list("abcde"), list("uvwxyz")], names=["date", "subject", "sensor"]
    )
    table = pd.Series(rows.ravel(), index, name="value").reset_index().sample(frac=1, random_state=0)
    assert arrows(ug.fit_series(table)) == set(zip("uvwxy", "vwxyz", strict=True))


def test_empty_cells_and_wild_ones(rng):
    rows = chain(rng.standard_normal((1000, 6)))
    rows[rng.random(rows.shape) < 0.1] = np.nan
    rows[500, 5] = rows[501, 0] = 1e4
    assert arrows(ug.fit_series(rows)) == CHAIN


def test_constraints_and_evidence(rng):
    rows = chain(rng.standard_normal((600, 6))) * [1, 1, 1, 1, 1, -1]
    result = ug.fit_series(rows, forbidden=[(0, 1), (2, 1)], required=[(5, 0)], nonnegative=True)
    assert arrows(result) == CHAIN - {(0, 1), (4, 5)} | {(5, 0)}
    weight, _, probability = pickle.loads(pickle.dumps(result.pair_evidence))(np.array([[1, 2], [3, 0]]))
    assert weight[0] == pytest.approx(result.adjacency[1, 2], abs=0.01)
    assert probability[0] > 0.99
    assert probability[1] < 0.5


def test_fdr_only_moves_the_cut():
    rows = autoregression(300, rng=2).samples
    loose, strict = ug.fit_series(rows), ug.fit_series(rows, fdr=0.001)
    assert arrows(strict) < arrows(loose)
    assert strict.model == loose.model


def test_mutual_links_at_every_step_are_no_gaps(rng):
    matrix, rows = 0.3 * (np.eye(8, k=1) + np.eye(8) + np.eye(8, k=-1)), rng.standard_normal((2000, 8))
    for time in range(1, 2000):
        rows[time] += matrix @ rows[time - 1]
    result = ug.fit_series(rows)
    assert (result.model.kind, len(result.edges)) == ("lags", 14)


@pytest.mark.parametrize("shape", [(6, 2), (7, 40), (30, 2), (25, 150)])
def test_tiny_noise_gives_next_to_nothing(rng, shape):
    assert len(ug.fit_series(rng.standard_normal(shape)).edges) <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": 0}, "whole number"),
        ({"lags": 1.5}, "whole number"),
        ({"lags": 2, "process": "var"}, "regular steps"),
        ({"lags": 30}, "follow 30 others"),
        ({"time": False}, "independent"),
    ],
)
def test_bad_options_are_refused(rng, options, message):
    with pytest.raises(ug.InputError, match=message):
        ug.fit_series(rng.standard_normal((50, 3)), **options)
