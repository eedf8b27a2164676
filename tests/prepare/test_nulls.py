"""Independent columns get no edge, whatever their distributions and codes."""

import numpy as np
import pytest
from scipy import stats

import undergraph as ug
from undergraph.prepare import prepare
from undergraph.selection.null import null_deviance
from undergraph.simulate import mess

NOISE = {
    "log-normal": lambda rng: rng.lognormal(size=(25, 300)),
    "Cauchy": lambda rng: rng.standard_cauchy((40, 100)),
    "mostly zero": lambda rng: rng.normal(size=(40, 100)) * (rng.random((40, 100)) < 0.1),
    "rare events": lambda rng: rng.random((600, 100)) < rng.uniform(0.002, 0.1, 100),
    "short walks": lambda rng: rng.normal(size=(30, 50)).cumsum(axis=0),
}


@pytest.mark.parametrize("name", NOISE)
def test_noise_has_no_edges(name):
    assert len(ug.fit(NOISE[name](np.random.default_rng(0))).edges) <= 1


def test_a_covariate_breaks_no_ties():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(0.1, np.exp(rng.normal(0, 1.2, 60)), (500, 60)))
    assert len(ug.fit(counts, covariates=rng.choice(list("ABCDEF"), 500)).edges) <= 1


def test_coins_beside_heavy_rows_stay_apart(narrow_chain):
    coins = narrow_chain.rng.random((500, 2)) < 0.1
    narrow_chain.recovered_from(np.column_stack([mess.heavy_rows(narrow_chain.samples, narrow_chain.rng), coins]))


def test_rare_columns_leave_the_model_of_the_others_alone(narrow_chain):
    recovery = ug.fit(narrow_chain.beside(narrow_chain.rng.random((500, 80)) < 0.012))
    assert (recovery.model.family, narrow_chain.errors(recovery)) == ("markov", 0)


def test_linked_rare_columns_keep_their_edge():
    rng = np.random.default_rng(0)
    table = rng.random((2000, 20)) < 0.02
    table[:, 1] |= table[:, 0] & (rng.random(2000) < 0.4)
    assert ug.fit(table).edges[["source", "target"]].to_numpy().tolist() == [[0, 1]]


def test_the_null_deviance_follows_the_exact_law_of_coincidences():
    n, ones = 2000, 40
    law, skew = stats.hypergeom(n, ones, ones), stats.bernoulli(ones / n).stats("s")
    counts = np.arange(4, 10)
    deviance = null_deviance((counts - law.mean()) / law.std(), skew**2 / np.sqrt(n), 0.0)
    np.testing.assert_allclose(np.sqrt(deviance), stats.norm.isf(law.sf(counts) + law.pmf(counts) / 2), rtol=0.08)


def test_the_null_of_gaussian_columns_is_unchanged():
    z = np.linspace(-9, 9, 7)
    np.testing.assert_allclose(null_deviance(z, 0.0, 0.0), z**2, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("codes", [[9], [-9], [98, 99], [-999]])
def test_conventional_codes_are_empty_cells(narrow_chain, codes):
    rng = narrow_chain.rng
    answers, coded = mess.ordinal(narrow_chain.samples, rng), rng.random((500, 8)) < 0.05
    found, expected = (
        prepare(np.where(coded, cells, answers), range(8)) for cells in (rng.choice(codes, (500, 8)), np.nan)
    )
    np.testing.assert_allclose(found.correlation.matrix, expected.correlation.matrix, atol=1e-9)


def test_no_value_is_erased_on_a_guess(narrow_chain):
    rng, table = narrow_chain.rng, mess.ordinal(narrow_chain.samples, narrow_chain.rng)
    table[:40, :2] = 500
    table[:30, 2] = 99
    prepared = prepare(np.column_stack([table, rng.poisson(2, (500, 200))]), range(208))
    assert not prepared.recipe.codes
    assert "missing=99" in prepared.notices[0]


def test_missing_names_a_code_or_turns_them_off(narrow_chain):
    answers = mess.ordinal(narrow_chain.samples, narrow_chain.rng)
    coded = narrow_chain.rng.random(answers.shape) < 0.05
    expected = ug.fit(np.where(coded, np.nan, answers)).adjacency.toarray()
    np.testing.assert_allclose(ug.fit(np.where(coded, 6, answers), missing=6).adjacency.toarray(), expected)
    assert not ug.fit(np.where(coded, 99, answers), missing=False).recipe["codes"]
