"""A recipe is fitted once and applies to other rows; and what must not change it."""

import json

import numpy as np
import pandas as pd
import pytest

import undergraph as ug
from undergraph.prepare import Recipe, prepare, prepare_rows
from undergraph.simulate import mess


@pytest.mark.parametrize("name", mess.MESSES)
def test_a_stored_recipe_repeats_the_preparation(narrow_chain, name):
    table = mess.MESSES[name](narrow_chain.samples, narrow_chain.rng)
    first = prepare(table, range(8), in_time=True)
    recipe = Recipe.from_json(json.loads(json.dumps(first.recipe.to_json())))
    again = prepare(table, range(8), like=recipe)
    assert (again.recipe, again.steps) == (first.recipe, first.steps)
    np.testing.assert_allclose(again.correlation.matrix, first.correlation.matrix, atol=1e-9)


def test_like_follows_decisions_that_the_rows_alone_would_not_give(narrow_chain):
    table = mess.prices(narrow_chain.samples, narrow_chain.rng)
    whole, window = ug.fit(table), table[100:115]
    assert not ug.fit(window).recipe["changes"]
    assert ug.fit(window, like=whole).recipe == whole.recipe


def test_a_subsets_own_mean_and_spread_do_not_matter(narrow_chain):
    table = mess.log_normal(narrow_chain.samples, narrow_chain.rng)
    recipe = prepare(table, range(8)).recipe
    plain, moved = (prepare_rows(rows, range(8), like=recipe).values for rows in (table[:99], 5 + 3 * table[:99]))
    np.testing.assert_allclose(moved, plain, atol=1e-12)


def test_like_needs_the_same_columns_and_a_result(narrow_chain):
    table = pd.DataFrame(narrow_chain.samples, columns=list("abcdefgh"))
    whole = ug.fit(table)
    with pytest.raises(ug.InputError, match="only one of the two has 'h'"):
        ug.fit(table.drop(columns="h"), like=whole)
    with pytest.raises(ug.InputError, match="must be a result"):
        ug.fit(table, like="markov")


def test_rows_are_standardised_and_traced_to_the_input(narrow_chain):
    table = narrow_chain.samples.cumsum(axis=0)
    table[9] = np.nan
    rows = prepare_rows(table, range(8))
    np.testing.assert_array_equal(rows.source, np.delete(np.arange(500), [0, 9, 10]))
    np.testing.assert_array_equal(rows.history[6:10], [6, 7, 0, 1])
    expected = narrow_chain.samples[rows.source]
    np.testing.assert_allclose(rows.values.T, (expected - expected.mean(axis=0)) / expected.std(axis=0), atol=1e-9)


def dag(seed, skewed):
    rng = np.random.default_rng(seed)
    arcs = np.triu(rng.random((10, 10)) < 0.25, 1) * rng.uniform(0.4, 0.8, (10, 10))
    table = pd.DataFrame(rng.normal(size=(600, 10)) @ np.linalg.inv(np.eye(10) - arcs)).add_prefix("v")
    return np.exp(table / 2) if skewed else table


def decisions(result):
    return result.model.name, bool(result.recipe["ranked"]), result.recipe["in_time"], result.recipe["rescaled"]


def edges(result):
    return set(map(frozenset, zip(result.edges["source"], result.edges["target"], strict=True)))


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_what_carries_no_information_leaves_the_model_alone(seed, skewed):
    table, rng = dag(seed, skewed), np.random.default_rng(seed)
    expected = ug.fit(table)
    for changed in (
        table.reindex(range(601)),
        table.sample(frac=1, random_state=seed),
        table.sort_values("v9"),
        table[rng.permutation(table.columns)] * 10 ** rng.uniform(-4, 4, 10),
    ):
        result = ug.fit(changed.reset_index(drop=True))
        assert (decisions(result), edges(result)) == (decisions(expected), edges(expected))
    assert decisions(ug.fit(table, fdr=1e-6)) == decisions(expected)
    table.iloc[7, 3] = np.nan
    assert decisions(ug.fit(table)) == decisions(expected)


def test_huge_cells_are_outliers_like_any_other(narrow_chain):
    narrow_chain.samples[[3, 5], 1] = 1e308, -1e308
    narrow_chain.recovered_from(narrow_chain.samples)
