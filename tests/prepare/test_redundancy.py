"""Columns and rows that carry nothing of their own."""

import numpy as np
import pandas as pd
import pytest

import undergraph as ug
from undergraph.prepare import prepare
from undergraph.prepare.relations import rounding_variance
from undergraph.simulate import mess


def test_constants_are_named_and_stay_as_isolated_nodes(chain):
    jitter = np.where(np.arange(500) % 3, 0.1 + 0.2, 0.3)
    recovery = ug.fit(chain.beside(np.full(500, 0.1), np.arange(500) == 7, jitter))
    p = chain.size
    assert recovery.diagnostics.set_aside == {p: "constant", p + 1: "constant but for a single row", p + 2: "constant"}
    assert len(recovery.nodes) == p + 3
    assert chain.errors(recovery) == 0


def test_copies_and_multiples_name_their_original(chain):
    x = chain.samples
    recovery = ug.fit(chain.beside(x[:, 1], 32 - 1.8 * x[:, 4]))
    assert recovery.diagnostics.set_aside == {chain.size: "a copy of 1", chain.size + 1: "a multiple of 4"}
    assert (recovery.adjacency[1, chain.size], recovery.adjacency[4, chain.size + 1]) == (1, -1)
    assert chain.errors(recovery) == 0


def test_a_join_obeys_the_constraints(narrow_chain):
    table = narrow_chain.beside(narrow_chain.samples[:, 1], -narrow_chain.samples[:, 4])
    assert ug.fit(table, forbidden=[(8, 1)], nonnegative=True).adjacency[8:].nnz == 0
    assert ug.fit(table, required=[(8, 1)]).adjacency[8:].nnz == 2


def test_rare_columns_that_coincide_by_chance_are_not_joined():
    rng = np.random.default_rng(0)
    table = np.zeros((20, 100))
    for column in table.T:
        column[rng.choice(20, 2, replace=False)] = 1
    recovery = ug.fit(table)
    assert any("may be chance" in reason for reason in recovery.diagnostics.set_aside.values())
    assert recovery.edges.empty


def test_columns_that_only_grow_are_no_functions_of_each_other():
    totals = np.random.default_rng(0).lognormal(size=(300, 6)).cumsum(axis=0)
    recovery = ug.fit(totals)
    assert not recovery.diagnostics.set_aside
    assert recovery.edges.empty


@pytest.mark.parametrize(
    "spoil",
    [lambda table: table, lambda table: table.round(3), lambda table: table.astype(np.float32)],
    ids=["exact", "rounded", "float32"],
)
def test_sums_and_differences_name_their_parts(chain, spoil):
    x = chain.samples
    aside = chain.recovered_from(spoil(chain.beside(x[:, 1] + x[:, 5], x[:, 3] - x[:, 7]))).set_aside
    assert aside == {chain.size: "a linear combination of 1 and 5", chain.size + 1: "a linear combination of 3 and 7"}


def test_a_sum_is_found_among_skewed_columns_and_among_empty_cells(chain):
    skewed = np.exp(chain.samples)
    gappy = mess.empty_cells(chain.beside(chain.samples[:, 1] + chain.samples[:, 5]), chain.rng, 0.1)
    for table in (np.column_stack([skewed, skewed[:, 1] + skewed[:, 5]]), gappy):
        assert chain.recovered_from(table).set_aside == {chain.size: "a linear combination of 1 and 5"}


def test_the_total_goes_wherever_it_stands(narrow_chain):
    x = narrow_chain.samples
    assert list(prepare(np.column_stack([x.sum(axis=1), x]), range(9)).set_aside) == [0]


def test_a_sum_is_found_with_fewer_rows_than_columns():
    x = np.random.default_rng(0).standard_normal((50, 60))
    recovery = ug.fit(np.column_stack([x, x[:, 3] + x[:, 9]]))
    assert recovery.diagnostics.set_aside == {60: "a linear combination of 3 and 9"}
    assert recovery.edges.empty


def test_a_monotone_function_of_a_column_is_set_aside(narrow_chain):
    table = narrow_chain.beside(np.exp(narrow_chain.samples[:, 2]))
    assert narrow_chain.recovered_from(table).set_aside == {8: "a function of 2"}
    table[7, 8] = np.nan
    assert prepare(table, range(9)).recipe.joins == ((8, 2, 1),)


def test_a_close_neighbour_is_no_copy():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((500, 1)) + 1e-3 * rng.standard_normal((500, 6))
    assert prepare(x, range(6)).set_aside == {}


def test_repeated_rows_count_once(chain):
    diagnostics = chain.recovered_from(np.tile(chain.samples, (3, 1)))
    assert diagnostics.n_rows == 500


def test_repeated_rows_of_discrete_data_all_count():
    answers = np.random.default_rng(0).integers(3, size=(900, 5))
    assert prepare(answers, range(5)).n_rows == 900


def test_copied_answers_count_once():
    rng = np.random.default_rng(0)
    answers = rng.integers(5, size=(100, 12)).repeat(rng.integers(1, 9, 100), axis=0)
    assert prepare(rng.permutation(answers), range(12)).n_rows == 100


def test_answers_that_agree_closely_all_count():
    rng = np.random.default_rng(0)
    answers = np.cumsum(rng.random((2000, 25)) < 0.05, axis=1) % 2
    assert prepare(answers, range(25)).n_rows == 2000


def test_rows_of_zeros_all_count():
    rng = np.random.default_rng(0)
    rain = rng.exponential(size=(900, 2)) * (rng.random((900, 2)) < 0.1)
    assert prepare(rain, range(2)).n_rows == 900


def test_shares_keep_every_column(chain):
    diagnostics = chain.recovered_from(100 * mess.shares(chain.samples, chain.rng))
    assert not diagnostics.set_aside
    assert diagnostics.n_factors == 0
    assert "shares" in diagnostics.notices[0]


def test_shares_may_stand_beside_measurements(narrow_chain):
    others = narrow_chain.rng.normal([7, 300], [1, 50], (500, 2))
    table = np.column_stack([mess.shares(narrow_chain.samples, narrow_chain.rng), others])
    narrow_chain.recovered_from(table)
    assert prepare(table, range(10)).recipe.shares == tuple(range(8))


def test_zeros_among_shares_link_nothing():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(0.3, np.exp(rng.normal(0, 1, 40)), (400, 40)))
    assert len(ug.fit(counts / counts.sum(axis=1, keepdims=True)).edges) <= 1


def test_centred_rows_keep_every_column(chain):
    assert not chain.recovered_from(chain.samples - chain.samples.mean(axis=1, keepdims=True)).set_aside


def test_indicators_of_categories_are_not_shares():
    indicators = np.eye(5)[np.random.default_rng(0).integers(5, size=300)]
    prepared = prepare(indicators, range(5))
    assert prepared.lost is None
    assert len(prepared.set_aside) == 1


def test_a_table_without_two_free_columns_has_no_edge():
    recovery = ug.fit(np.column_stack([np.random.default_rng(0).standard_normal(50), np.ones(50)]))
    assert recovery.adjacency.shape == (2, 2)
    assert recovery.edges.empty


@pytest.mark.parametrize("decimals", [0, 2, 5])
def test_rounding_variance_is_the_error_of_the_rounding(decimals):
    exact = np.random.default_rng(0).normal(0, 20, 4000)
    assert rounding_variance(exact.round(decimals)) == pytest.approx(np.var(exact.round(decimals) - exact), rel=0.1)
    assert rounding_variance(exact) < 1e-25


def test_overlapping_sums_give_up_the_same_columns_in_any_order_of_rows():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.standard_normal((300, 4)) * [1, 1.2, 0.8, 0.9], columns=["a", "b", "off a", "off b"])
    table["sale a"], table["sale b"] = table.a - table["off a"], table.b - table["off b"]
    table["list gap"], table["sale gap"] = table.a - table.b, table["sale a"] - table["sale b"]
    given_up = {frozenset(prepare(table.to_numpy()[rng.permutation(300)], range(8)).set_aside) for _ in range(8)}
    assert [len(columns) for columns in given_up] == [4]
