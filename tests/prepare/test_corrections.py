"""The statistical steps restore the graph, and leave clean data alone."""

import numpy as np
import pytest
from scipy import stats

import undergraph as ug
from undergraph.incomplete import conditional_fill
from undergraph.prepare import prepare
from undergraph.prepare.marginals import normal_scores
from undergraph.simulate import mess


@pytest.mark.parametrize(
    ("name", "said", "time"),
    [
        ("log-normal", "normal scores", None),
        ("empty-cells", "Filled", None),
        ("heavy-rows", "Rescaled", None),
        ("autocorrelated", "one autoregression", None),
        ("prices", "changes of their logarithms", None),
        ("linear-trends", "trend", True),
        ("seasons", "periods of 2", True),
    ],
)
def test_each_mess_is_undone_and_the_power_recovered(chain, name, said, time):
    diagnostics = chain.recovered_from(mess.MESSES[name](chain.samples, chain.rng), time=time)
    assert any(said in step for step in diagnostics.steps)
    assert diagnostics.n_effective > 390


def test_ranks_tame_outliers_and_erase_none(narrow_chain):
    diagnostics = narrow_chain.recovered_from(mess.outliers(narrow_chain.samples, narrow_chain.rng))
    assert diagnostics.steps[0].endswith("ranks.")
    assert not any("Filled" in step for step in diagnostics.steps)


def test_ordinal_answers(chain):
    chain.recovered_from(mess.ordinal(chain.samples, chain.rng))


def test_units_and_offsets_change_nothing(chain):
    expected = ug.fit(chain.samples).adjacency.toarray()
    for table in (mess.mixed_units(chain.samples, chain.rng), chain.samples + 1e9, chain.samples * 1e60):
        np.testing.assert_allclose(ug.fit(table).adjacency.toarray(), expected, atol=1e-3)


@pytest.mark.parametrize("name", [name for name in mess.MESSES if name != "shares"])
def test_order_units_and_signs_do_not_matter(name):
    table = mess.spoil(ug.simulate.filtered("heat", n_nodes=50, n_samples=300), name).samples
    rng = np.random.default_rng(1)
    order, units = rng.permutation(50), rng.choice([-1, 1], 50) * 10 ** rng.uniform(-3, 3, 50)
    plain, changed = prepare(table, range(50)), prepare(table[:, order] * units, range(50))
    expected = plain.correlation.matrix[np.ix_(order, order)] * np.sign(np.outer(units, units))
    np.testing.assert_allclose(changed.correlation.matrix, expected, atol=1e-5)
    assert changed.correlation.n_samples == pytest.approx(plain.correlation.n_samples)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(60, 2), (100, 15), (1000, 15), (80, 200)])
def test_clean_rows_are_left_as_they_are(n_rows, n_columns):
    rng = np.random.default_rng(n_rows)
    touched = 0
    for run in range(45):
        noise = rng.standard_normal((n_rows, n_columns))
        table = 100 * (run % 2) + [noise, noise.cumsum(axis=1), noise[:, :1] + noise / 50][run % 3]
        prepared = prepare(table, range(n_columns))
        if prepared.steps or prepared.set_aside:
            touched += 1
        else:
            np.testing.assert_allclose(prepared.correlation.matrix, np.corrcoef(table.T), atol=1e-10)
            np.testing.assert_allclose(prepared.units, table.std(axis=0, ddof=1))
            assert prepared.correlation.n_samples == n_rows - 1
    assert touched <= 1


def test_transform_false_takes_the_rows_as_they_are(narrow_chain):
    table = mess.prices(narrow_chain.samples, narrow_chain.rng)
    prepared = prepare(table, range(8), transform=False)
    assert prepared.steps == ()
    np.testing.assert_allclose(prepared.correlation.matrix, np.corrcoef(table.T), atol=1e-10)


def test_only_the_wandering_columns_become_changes(chain):
    table = chain.samples.copy()
    table[:, :3] = mess.prices(table[:, :3], chain.rng)
    assert "3 columns (0, 1 and 2)" in chain.recovered_from(table).notices[0]


def test_an_additive_walk_takes_no_logarithm(narrow_chain):
    levels = narrow_chain.samples.cumsum(axis=0)
    assert narrow_chain.recovered_from(levels - levels.min(axis=0) + 5).steps[0].endswith("by the changes.")


def test_exponential_growth(chain):
    growth = np.outer(np.linspace(0, 1, 500), chain.rng.uniform(1, 4, chain.size))
    chain.recovered_from(np.exp(growth + chain.samples / 10), time=True)


def test_each_column_may_have_its_own_memory(chain):
    table = mess.autocorrelated(
        chain.samples, chain.rng, np.linspace(0, 0.9, chain.size)[chain.rng.permutation(chain.size)]
    )
    assert "own autoregression" in chain.recovered_from(table).steps[-1]


def test_strong_dependence_points_to_fit_series(narrow_chain):
    table = mess.autocorrelated(narrow_chain.samples, narrow_chain.rng)
    assert "fit_series" in narrow_chain.recovered_from(table).notices[0]


def test_no_lag_crosses_a_gap_or_a_segment(narrow_chain):
    x = narrow_chain.samples
    first, second = x[:250].cumsum(axis=0), 1e3 + x[250:].cumsum(axis=0)
    expected = np.corrcoef(np.delete(x, [0, 250], axis=0).T)
    interleaved = np.stack([first, second], axis=1).reshape(500, 8)
    prepared = prepare(interleaved, range(8), segments=np.arange(500) % 2)
    np.testing.assert_allclose(prepared.correlation.matrix, expected, atol=5e-3)

    gapped = x.cumsum(axis=0)
    gapped[200:260] = np.nan
    expected = np.corrcoef(np.delete(x, [0, *range(200, 261)], axis=0).T)
    np.testing.assert_allclose(prepare(gapped, range(8)).correlation.matrix, expected, atol=1e-10)


def test_segments_have_their_own_levels(chain):
    codes = np.arange(500) // 50
    chain.recovered_from(chain.samples + chain.rng.normal(0, 3, (10, chain.size))[codes], segments=codes)


@pytest.mark.parametrize("weights", [np.eye(8)[3], np.ones(8), np.arange(8.0)], ids=["column", "total", "score"])
def test_sorting_the_rows_changes_nothing(narrow_chain, weights):
    x = narrow_chain.samples
    prepared = prepare(x[np.argsort(x @ weights)], range(8))
    np.testing.assert_allclose(prepared.correlation.matrix, np.corrcoef(x.T), atol=1e-10)


def test_covariates_are_regressed_out(narrow_chain):
    covariates = narrow_chain.rng.standard_normal((500, 2)) > 0
    table = narrow_chain.samples + covariates @ narrow_chain.rng.normal(0, 5, (2, 8))
    design = np.column_stack([covariates, np.ones(500)])
    residuals = table - design @ np.linalg.lstsq(design, table)[0]
    prepared = prepare(np.column_stack([table, 2.0 * covariates[:, 0]]), range(9), covariates=covariates * 1.0)
    np.testing.assert_allclose(prepared.correlation.matrix, np.corrcoef(residuals.T), atol=1e-9)
    assert prepared.correlation.n_samples == 497
    assert prepared.set_aside == {8: "fully explained by the covariates"}


def test_columns_never_seen_together(narrow_chain):
    table = narrow_chain.samples.copy()
    table[:250, 2] = table[250:, 5] = np.nan
    assert "2 and 5 are never seen in the same row" in narrow_chain.recovered_from(table).notices[0]


@pytest.mark.parametrize("size", [8, 520])
def test_filling_does_not_weaken_correlations_as_means_do(size):
    rng = np.random.default_rng(0)
    table = mess.autocorrelated(rng.standard_normal((size, 500)), rng, 0.8).T
    correlation = prepare(mess.empty_cells(table, rng, 0.2), range(size)).correlation
    nodes = np.arange(size - 1)
    assert correlation.entries(nodes, nodes + 1).mean() == pytest.approx(0.8, abs=0.02)


def test_rare_values_give_few_false_edges():
    rng = np.random.default_rng(0)
    assert len(ug.fit(rng.random((600, 200)) < rng.uniform(0.002, 0.1, 200)).edges) <= 4


def test_conditional_fill_matches_the_textbook_formula():
    rng = np.random.default_rng(0)
    covariance = np.cov(rng.standard_normal((6, 9)))
    rows = mess.empty_cells(rng.standard_normal((40, 6)), rng, 0.3)
    expected, unseen = rows.copy(), np.zeros((6, 6))
    for row in expected:
        m = np.isnan(row)
        slopes = covariance[m][:, ~m] @ np.linalg.inv(covariance[~m][:, ~m])
        row[m] = slopes @ row[~m]
        unseen[np.ix_(m, m)] += covariance[m][:, m] - slopes @ covariance[~m][:, m]
    for found, wanted in zip(conditional_fill(rows, np.linalg.inv(covariance)), (expected, unseen), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-9)


def test_normal_scores_are_means_over_the_tied_quantiles():
    row = np.array([0, 7, np.nan, 0, 2, 0, 2])
    edges = stats.norm.ppf([0, 3 / 6, 5 / 6, 1])
    low, middle, high = (stats.truncnorm.mean(*edges[at : at + 2]) for at in range(3))
    np.testing.assert_allclose(normal_scores(row[None])[0], [low, high, np.nan, low, middle, low, middle])


def test_any_mess_gives_a_valid_correlation_or_a_refusal():
    valid = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        n_rows, n_columns = rng.choice([3, 6, 25, 60, 150]), rng.choice([2, 4, 12, 30])
        table = rng.standard_normal((n_rows, n_columns))
        with np.errstate(all="ignore"):
            for name in rng.choice(list(mess.MESSES), 2):
                table = mess.MESSES[name](table, rng)
        segments = rng.integers(3, size=n_rows) if seed % 4 == 0 else None
        try:
            matrix = prepare(table, range(n_columns), segments=segments).correlation.matrix
        except ug.InputError:
            continue
        valid += 1
        np.testing.assert_allclose(matrix.diagonal(), 1, atol=1e-6)
        assert (np.linalg.eigvalsh(matrix) > -1e-8).all()
    assert valid > 160


def test_a_covariate_of_prices_may_be_a_price(narrow_chain):
    market = narrow_chain.rng.standard_normal((500, 1))
    levels = mess.prices(np.column_stack([narrow_chain.samples + 2 * market, 3 * market]), narrow_chain.rng)
    narrow_chain.recovered_from(levels[:, :8], covariates=levels[:, 8:], factors=0)
