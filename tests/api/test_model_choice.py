"""Which model the default call reports, above all where none is exact."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import undergraph as ug
from benchmarks.suites.real import f1, gaussian_dag, links, load
from undergraph.simulate import compare, filtered, markov, mess


def smooth_field(rng):
    """Stations in a plane, under a covariance that is no function of any sparse graph."""
    distance = cdist(*[rng.random((30, 2))] * 2)
    covariance = (1 + 3 * distance) * np.exp(-3 * distance) + 0.002 * np.eye(30)
    return np.exp(rng.multivariate_normal(np.zeros(30), covariance, 3000)), distance


def test_a_smooth_field_gives_short_positive_edges_whatever_the_columns_signs():
    rng = np.random.default_rng(0)
    samples, distance = smooth_field(rng)
    result = ug.fit(samples)
    default, plain = result.edges, ug.fit(samples, method="markov").edges
    assert not result.model.exact
    assert result.model.n_factors == 0
    assert "The model fits" not in result.summary()
    assert plain.weight.min() < 0 < default.weight.min()
    assert distance[default.source, default.target].mean() < 0.7 * distance[plain.source, plain.target].mean()

    signs = rng.choice([-1, 1], 30)
    flipped = ug.fit(samples * signs).edges
    assert links(flipped) == links(default)
    assert (flipped.weight * signs[flipped.source] * signs[flipped.target] > 0).all()


@pytest.mark.parametrize("gap", [False, True])
def test_parents_of_a_common_effect_stay_linked(gap):
    samples = np.random.default_rng(1).standard_normal((2000, 12))
    for child in range(2, 12):
        samples[:, child] += 0.5 * samples[:, child - 1] + 0.4 * samples[:, child // 2 - 1]
    if gap:
        samples[7, 3] = np.nan
    assert (ug.fit(samples).edges.weight < 0).sum() >= 5


def test_dags_stay_exact_markov_models():
    rng = np.random.default_rng(2)
    models = [ug.fit(gaussian_dag(n_nodes, 1000, rng)[0]).model for n_nodes in range(6, 16)]
    assert sum(model.exact and model.family == "markov" and not model.n_factors for model in models) >= 9


def test_markov_errors_are_the_textbook_ones():
    case = markov.wide("tree", n_nodes=6, n_samples=100, rng=3)
    edges = ug.fit(case.samples).edges
    np.testing.assert_allclose(edges.std_error, (1 - edges.weight**2) / 10, rtol=0.45)


def test_a_complete_graph_is_not_said_to_fit():
    covariance = np.linalg.inv(1.3 * np.eye(4) - 0.3)
    result = ug.fit_covariance(covariance, 5000)
    assert len(result.edges) == 6
    assert result.diagnostics.goodness_of_fit is None


def test_the_model_names_the_rival_that_lost():
    result = ug.fit(filtered("heat", n_nodes=30, n_samples=3000).samples)
    assert "diffusion" in result.model.name
    assert "penalised deviance is higher" in dict(result.model.rivals)["Markov"]


def messy_tables():
    yield filtered("heat", n_nodes=24, n_samples=2000).samples
    yield smooth_field(np.random.default_rng(0))[0]
    yield mess.spoil(markov.wide("tree", n_nodes=24, n_samples=2000), "common-factors").samples


@pytest.mark.parametrize("table", list(messy_tables()), ids=["filter", "approximate", "factor"])
def test_like_keeps_the_model_and_fdr_leaves_it_alone(table):
    whole = ug.fit(table)
    half = ug.fit(table[::2], like=whole)
    for member in ("family", "operator", "n_factors", "exact"):
        assert getattr(half.model, member) == getattr(whole.model, member)
    assert f1(links(half.edges), links(whole.edges)) > 0.85
    assert ug.fit(table, fdr=1e-6).model == whole.model


@pytest.mark.parametrize("name", ["markov", "heat"])
def test_evidence_on_absent_pairs_is_noise_of_the_stated_size(name):
    truth = filtered(name, n_nodes=24, n_samples=4000, rng=4)
    result = pickle.loads(pickle.dumps(ug.fit(truth.samples)))
    absent = np.argwhere(np.triu((truth.adjacency.toarray() == 0) & (result.adjacency.toarray() == 0), 1))
    found = result.evidence(absent.tolist())
    assert 0.8 < np.std(found.weight / found.std_error) < 1.15
    assert found.probability.max() <= 0.5


def test_few_rows_of_noise_give_an_empty_graph():
    rng = np.random.default_rng(5)
    assert sum(ug.fit(rng.standard_normal((50, 8))).edges.empty for _ in range(60)) >= 55


def test_a_sparse_exact_model_keeps_every_edge():
    truth = markov.wide("colliders", n_nodes=60, n_samples=3000)
    assert compare(ug.fit(truth.samples), truth).errors <= 1


def test_danube_gives_its_river(public_data):
    public_data("known")
    table, true = load("danube")
    assert f1(links(ug.fit(table).edges), true) >= 0.85


def test_a_graph_in_doubt_keeps_its_clear_opposing_edges_and_so_does_like():
    rng = np.random.default_rng(4)
    samples = rng.standard_normal((1000, 12))
    samples[:, 3:] += 0.33 * rng.standard_normal((1000, 1))  # Faint links among nine columns.
    samples[:, 2] += 0.7 * (samples[:, 0] + samples[:, 1])
    whole = ug.fit(samples)
    assert whole.model.keeps_clear_edges
    for result in (whole, ug.fit(samples[:800], like=whole)):
        assert not result.model.exact
        assert result.adjacency[0, 1] < -0.2


def test_a_noisy_field_keeps_its_edges_on_the_laplacian():
    cases = [filtered("noisy-field", "grid", n_nodes=100, n_samples=500, rng=seed) for seed in (108, 110)]
    assert max(compare(ug.fit(case.samples), case).errors for case in cases) < 20


def test_factors_replace_a_markov_graph_that_is_nearly_complete():
    rngs = map(np.random.default_rng, range(8))
    tables = [mess.common_factors(markov.race(n_nodes=20, rng=rng).samples, rng, 3) for rng in rngs]
    assert sum(ug.fit(table).model.n_factors == 3 for table in tables) >= 4
