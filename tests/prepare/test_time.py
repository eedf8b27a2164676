"""When the order of the rows is time, and what dependent rows are worth."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import butter, lfilter, sosfilt, sosfiltfilt

import undergraph as ug
from undergraph.prepare import prepare
from undergraph.prepare.worth import serial_inflation
from undergraph.simulate import mess


def assert_same(first, second):
    np.testing.assert_allclose(first.correlation.matrix, second.correlation.matrix, atol=1e-8)
    assert first.correlation.n_samples == pytest.approx(second.correlation.n_samples)


def test_many_small_groups_give_the_graph_of_the_shuffled_table(narrow_chain):
    rng, town = narrow_chain.rng, np.arange(500) // 10
    table = narrow_chain.beside(rng.normal(size=50)[town]) + np.append(rng.normal(0, 2, (8, 50)), [[0] * 50], 0).T[town]
    grouped = prepare(table, range(9))
    assert_same(grouped, prepare(rng.permutation(table), range(9)))
    assert "sorted or grouped" in grouped.notices[0]
    assert not prepare(table[:, :8], range(8), labels=town[:, None]).recipe.in_time


def test_a_held_column_does_not_hide_time(narrow_chain):
    weekly = narrow_chain.rng.normal(size=100).repeat(5)
    assert prepare(np.column_stack([narrow_chain.samples.cumsum(axis=0), weekly]), range(9)).recipe.in_time


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: lfilter([1], [1, 0.7], x, axis=0),
        lambda x: lfilter([1], [1, 0, 0, 0, 0, 0, 0, -0.8], x, axis=0),
        lambda x: sosfilt(butter(4, [0.4, 0.6], "bandpass", output="sos"), x, axis=0),
    ],
    ids=["alternating", "weekly", "band"],
)
def test_the_effective_rows_match_the_noise_of_correlations(spoil):
    prepared = prepare(spoil(np.random.default_rng(0).standard_normal((1500, 30))), range(30))
    noise = np.mean(prepared.correlation.matrix[np.triu_indices(30, 1)] ** 2)
    assert noise * prepared.correlation.n_samples == pytest.approx(1, abs=0.25)


def test_serial_inflation_of_an_autoregression_is_bartletts():
    rng = np.random.default_rng(0)
    rows = mess.autocorrelated(rng.standard_normal((10_000, 12)), rng, 0.6)
    assert serial_inflation(rows.T) == pytest.approx((1 + 0.36) / (1 - 0.36), rel=0.05)


def test_the_transients_of_a_filter_link_nothing(narrow_chain):
    band = butter(5, [0.015, 0.15], "bandpass", output="sos")
    assert len(ug.fit(sosfiltfilt(band, narrow_chain.rng.standard_normal((1200, 30)), axis=0)).edges) <= 1


def test_a_date_orders_shuffled_prices(narrow_chain):
    table = pd.DataFrame(mess.prices(narrow_chain.samples, narrow_chain.rng))
    table["date"] = pd.date_range("2020-01-01", periods=500)
    narrow_chain.recovered_from(table.sample(frac=1, random_state=0))


def test_time_false_keeps_the_ranks_and_nothing_of_time(narrow_chain):
    table = mess.log_normal(mess.autocorrelated(narrow_chain.samples, narrow_chain.rng), narrow_chain.rng)
    recipe = ug.fit(table, time=False).recipe
    assert recipe["ranked"]
    assert not recipe["in_time"]
    assert ug.fit(table).recipe["memory"]


def test_levels_that_wander_together_are_kept(narrow_chain):
    table = narrow_chain.samples + 5 * narrow_chain.rng.standard_normal((500, 1)).cumsum(axis=0)
    assert not prepare(table, range(8), in_time=True).recipe.changes
