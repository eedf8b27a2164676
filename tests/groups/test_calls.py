import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import undergraph as ug
from benchmarks.suites.groups import differing, planted

pytestmark = pytest.mark.filterwarnings("error")
PLAIN = {"method": "markov", "factors": 0}
FOUR = [(0, 1), (1, 0), (1, -1), (0, 1)]


def draw(multipliers=FOUR, sizes=(1200, 1200), n_nodes=22):
    return planted(np.random.default_rng(0), n_nodes, sizes, multipliers)


def test_planted_differences_are_found_with_their_size():
    samples, by, truth = draw()
    result = ug.fit_groups(pd.DataFrame(samples).assign(arm=np.array(["old", "new"])[by]), by="arm")
    assert list(result) == ["new", "old"] and result.p_value < 1e-6
    assert ug.simulate.compare(differing(result), truth).errors == 0
    found = result.differences
    assert found["probability"].is_monotonic_decreasing
    errors = found["difference"] + truth[found["source"].to_numpy(int), found["target"].to_numpy(int)]
    assert (errors.abs() < 3 * found["std_error"]).all()
    assert_allclose(found["difference"], found["weight_b"] - found["weight_a"])
    assert result["old"].model.name == result["new"].model.name == result.pooled.model.name


def test_only_the_odd_one_of_three_groups_differs():
    samples, _, _ = draw(sizes=(2400, 1200))
    found = ug.fit_groups(samples, np.repeat([0, 1, 2], 1200)).differences
    assert found.groupby(["group_a", "group_b"]).size().to_dict() == {(0, 2): 4, (1, 2): 4}


def test_fdr_bounds_the_expected_false_share():
    samples, by, _ = draw(FOUR * 3, (350, 350))
    loose, strict = (ug.fit_groups(samples, by, fdr=fdr) for fdr in (None, 0.002))
    assert 0 < len(strict.differences) < len(loose.differences) and strict.p_value == loose.p_value
    assert strict[0].adjacency.nnz == 2 * len(strict[0].edges) < loose[0].adjacency.nnz
    assert (1 - strict.differences["probability"]).mean() <= 0.002


def shares(samples, by, rng):
    return np.exp(samples) / np.exp(samples).sum(axis=1, keepdims=True)


HARMLESS = {
    "shifted and rescaled": lambda samples, by, rng: (
        samples * 10 ** (by[:, None] * rng.normal(size=22)) + 50 * by[:, None]
    ),
    "skewed in one group": lambda samples, by, rng: np.where(by[:, None], np.exp(samples), samples),
    "gaps in one group": lambda samples, by, rng: np.where(
        by[:, None] * rng.random(samples.shape) > 0.7, np.nan, samples
    ),
    "a constant in one group": lambda samples, by, rng: np.column_stack([samples, by * rng.normal(size=len(by))]),
    "a copied column": lambda samples, by, rng: np.column_stack([samples, 2 * samples[:, 0]]),
    "labels": lambda samples, by, rng: pd.DataFrame(samples).assign(town=rng.choice(list("xyz"), len(by))),
    "memory": lambda samples, by, rng: lfilter([1], [1, -0.8], samples, axis=0),
    "shares": shares,
}


@pytest.mark.parametrize("case", HARMLESS)
def test_what_is_no_difference(case):
    samples, by, _ = draw([], (700, 1300))
    samples = HARMLESS[case](samples, by, np.random.default_rng(1))
    for result in (ug.fit_groups(samples, by, **PLAIN), ug.fit_windows(samples, 500, 500, **PLAIN)):
        assert result.p_value > 0.05 and result.differences.empty
        assert all(len(each.edges) > 25 for each in result.values())


def test_a_shift_of_means_is_no_factor():
    samples, by, _ = draw([])
    plain, shifted = (ug.fit_groups(samples + shift * by[:, None], by).pooled for shift in (0, 3))
    assert shifted.model.name == plain.model.name
    assert ug.simulate.compare(shifted, plain).errors <= 1


def test_a_step_in_the_means_is_no_change():
    samples, _, _ = draw([], n_nodes=45)
    plain, stepped = (
        ug.fit_windows(samples + step * (np.arange(2400) >= 850)[:, None], 800, **PLAIN) for step in (0, 3)
    )
    assert stepped.changes.empty
    assert ug.simulate.compare(stepped.pooled, plain.pooled).errors <= 1


def test_a_factor_that_grows_is_no_difference():
    samples, by, _ = draw([], n_nodes=40)
    rng = np.random.default_rng(1)
    result = ug.fit_groups(
        samples + np.outer(rng.normal(size=len(by)) * (1 + by), rng.uniform(0.7, 1.3, 40)),
        by,
        method="markov",
        factors=1,
    )
    assert result.p_value > 0.05 and result[1].diagnostics.n_factors == 1


def test_groups_may_alternate_within_a_series():
    samples, by, truth = draw()
    order = np.argsort(np.arange(len(by)) % 1200, kind="stable")
    result = ug.fit_groups(lfilter([1], [1, -0.8], samples[order], axis=0), by[order], time=True)
    assert ug.simulate.compare(differing(result), truth).errors == 0
    assert all(ug.simulate.compare(each, result.pooled).f1 > 0.85 for each in result.values())


def test_stretches_of_an_undated_series_do_not_differ():
    rng = np.random.default_rng(0)
    samples = lfilter([1], [1, -0.8], draw([], (500, 500), n_nodes=12)[0], axis=0)
    p_values = [ug.fit_groups(samples, rng.permutation(20).repeat(50) % 2, **PLAIN).p_value for _ in range(5)]
    assert np.median(p_values) > 0.2


def test_a_filter_is_shared():
    hidden = ug.simulate.filtered("heat", n_nodes=20, n_samples=6000)
    result = ug.fit_groups(hidden.samples, np.arange(6000) % 2)
    assert result.differences.empty
    for each in result.values():
        assert each.filter.family == result.pooled.filter.family != "markov"
        assert ug.simulate.compare(each, hidden).errors <= 1


def test_rows_without_a_label_are_left_out_and_labels_combine():
    samples, by, _ = draw(sizes=(100, 100), n_nodes=5)
    table = pd.DataFrame(samples).assign(a=np.where(np.arange(200) < 20, np.nan, by), b=["x", "y"] * 100)
    result = ug.fit_groups(table, ["a", "b"])
    assert {label: each.diagnostics.n_rows for label, each in result.items()} == {
        (0, "x"): 40, (0, "y"): 40, (1, "x"): 50, (1, "y"): 50
    }  # fmt: skip
    assert "20 rows" in result.summary()


def test_a_change_is_dated_and_survives_saving(tmp_path):
    samples, _, truth = draw(sizes=(1330, 1070))
    days = pd.date_range("2020-01-01", periods=2400)
    ug.fit_windows(pd.DataFrame(samples, days)[::-1], size=600, step=200).save(tmp_path / "windows.json")
    result = ug.load(tmp_path / "windows.json")
    assert list(result) == list(days[:1801:200])
    ((at, row, _),) = result.changes.to_numpy()
    assert abs(row - 1330) < 50 and at == days[row]
    assert ug.simulate.compare(differing(result), truth).errors == 0
    assert set(result.differences["group_b"]) == {at}


def test_windows_survive_an_outage_and_a_setting():
    samples, _, _ = draw([], (400, 400), n_nodes=5)
    setting = np.arange(800) // 400 + 0.5
    assert ug.fit_windows(np.column_stack([samples, setting]), 200, **PLAIN).changes.empty
    samples[200:400] = np.nan
    result = ug.fit_windows(samples, 200, 200, **PLAIN)
    assert list(result) == [0, 400, 600] and "1 window of empty rows" in result.summary()


@pytest.mark.parametrize("samples", [np.random.default_rng(0).normal(size=(24, 30)), np.ones((24, 3))])
def test_tables_that_show_nothing(samples):
    for result in (ug.fit_groups(samples, np.arange(24) % 2), ug.fit_windows(samples, 12)):
        assert result.p_value > 0.05 and result.differences.empty


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (ug.fit_groups, {"by": None}, "must name the column"),
        (ug.fit_groups, {"by": np.zeros(200)}, "gives 1"),
        (ug.fit_groups, {"by": 0}, "gives 200"),
        (ug.fit_groups, {"by": ["a"] * 197 + ["b"] * 3}, "fewer in 'b'"),
        (ug.fit_groups, {"by": np.arange(200) % 2, "method": "l0"}, "Unknown method"),
        (ug.fit_windows, {"size": 200}, "from 10 to 199"),
        (ug.fit_windows, {"size": "30D"}, "number of rows"),
        (ug.fit_windows, {"size": 50, "step": 0}, "from 1 to 150"),
    ],
)
def test_bad_requests_name_the_cause(call, options, message):
    with pytest.raises(ug.InputError, match=message):
        call(np.random.default_rng(0).normal(size=(200, 3)), **options)
