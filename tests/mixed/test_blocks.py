"""The block search against literal statistics."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from undergraph.mixed.design import Design, pooled_levels, wanders
from undergraph.mixed.fit import fit_blocks
from undergraph.mixed.kernels import surprise
from undergraph.mixed.neighbourhood import Neighbourhood
from undergraph.mixed.strata import permutation_square, serial_inflation, stratify
from undergraph.problem import Options


def chain(rng, n_rows, levels, keep=0.5):
    """Each column copies the last in some rows."""
    columns = [rng.integers(levels[0], size=n_rows)]
    for count in levels[1:]:
        columns.append(np.where(rng.random(n_rows) < keep, columns[-1] % count, rng.integers(count, size=n_rows)))
    return np.array([pooled_levels(column.astype(float)) for column in columns])


def residual(values, *regressors):
    basis = np.column_stack([np.ones(len(values)), *regressors])
    return values - basis @ np.linalg.lstsq(basis, values)[0]


def indicators(classes):
    return np.eye(classes.max() + 1)[classes]


@pytest.mark.parametrize("dof", [1, 2, 9, 400])
@pytest.mark.parametrize("tail", [1e-3, 1e-6, 1e-30])
def test_surprise_is_the_chi_square_tail(dof, tail):
    assert surprise(stats.chi2.isf(tail, dof), float(dof)) == pytest.approx(-2 * np.log(tail), abs=0.6)


def test_marginal_trace_is_pearsons_statistic():
    classes = chain(np.random.default_rng(0), 300, [3, 5])
    table = stats.contingency.crosstab(*classes).count
    assert 300 * Design(classes, np.empty((0, 300))).marginal[0, 1] == pytest.approx(
        stats.chi2_contingency(table).statistic, rel=1e-4
    )


def test_statistics_and_effects_are_those_of_the_residuals():
    rng = np.random.default_rng(1)
    classes, covariate = chain(rng, 800, [4, 3, 5, 3]), rng.normal(size=(800, 1))
    number = classes[1] + covariate[:, 0] + rng.normal(size=800)
    design = Design(classes, number[None] - number.mean(), covariates=covariate)
    fit = Neighbourhood(design, 1, np.arange(5) != 1, np.empty(0, int), 15.0)
    assert sorted(fit.nodes) == [0, 2, 4]
    blocks = [*map(indicators, classes), number[:, None]]
    for node in (0, 2, 3, 4):
        given = [covariate, *(blocks[other] for other in fit.nodes if other != node)]
        own, other = residual(blocks[1], *given), residual(blocks[node], *given)
        trace = np.trace(own @ np.linalg.pinv(own, 1e-9) @ other @ np.linalg.pinv(other, 1e-9))
        assert fit.statistic[node] == pytest.approx(fit.n_samples[node] * trace, rel=2e-3)
        if node in fit.nodes:
            assert_allclose(fit.effects(node), np.corrcoef(own.T, other.T)[:3, 3:], atol=1e-3)


def test_permutation_square_has_the_exact_variance():
    first, second = np.array([[-1.0, 0, 1, 3, 5, 7], [1.0, 2, 3, 0, 4, 2]])
    orders = itertools.product(itertools.permutations(range(3)), itertools.permutations(range(3, 6)))
    sums = [first[[*one, *two]] @ second for one, two in orders]
    expected = (first @ second - np.mean(sums)) ** 2 / np.var(sums)
    assert permutation_square(first, second, np.repeat([0, 1], 3)) == pytest.approx(expected, rel=1e-4)


def test_a_coincidence_of_rare_events_counts_as_in_the_likelihood_ratio():
    first, second = np.zeros((2, 5000))
    first[:8] = second[7:15] = 1
    table = stats.contingency.crosstab(first, second).count
    ratio = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert permutation_square(first, second, np.zeros(5000, int)) == pytest.approx(ratio, rel=0.05)


def test_strata_leave_out_empty_cells_and_stay_large():
    rows = np.arange(80)
    classes = np.array([np.where(rows < 4, -1, rows % 2), rows % 40, rows // 40], np.int16)
    strata = stratify(np.zeros(80, np.int32), classes, np.arange(3))
    assert np.bincount(strata + 1).tolist() == [4, 18, 18, 20, 20]


def test_serial_inflation_sums_the_autocorrelations():
    first, second = (walk / np.linalg.norm(walk) for walk in np.random.default_rng(2).normal(size=(2, 60)).cumsum(1))
    literal = np.correlate(first, first, "full") @ np.correlate(second, second, "full")
    assert serial_inflation(first, second) == pytest.approx(literal, rel=1e-3)


def test_rare_levels_are_pooled_whatever_their_codes():
    codes = np.array([5, 9, 2, np.nan, 5, 2, 7, 2, 5])
    assert pooled_levels(codes).tolist() == pooled_levels(9 - codes).tolist() == [0, 1, 2, -1, 0, 2, 1, 2, 0]


def test_a_state_in_time_is_told_from_a_sorted_or_random_column():
    states = np.random.default_rng(3).integers(3, size=600)
    assert [wanders(column) for column in (np.repeat(states[:60], 10), np.sort(states), states)] == [True, False, False]


def test_a_chain_is_found_whatever_the_threads():
    design = Design(chain(np.random.default_rng(4), 1000, [3, 4, 5] * 4), np.empty((0, 1000)))
    one, two = (fit_blocks(design, Options(n_jobs=n_jobs), 66) for n_jobs in (1, 2))
    assert np.argwhere(np.triu(one.probability > 0.5)).tolist() == [[node, node + 1] for node in range(11)]
    assert_allclose(one.weight, two.weight)
