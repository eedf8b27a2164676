"""The test of a Markov fit and the fit with a free filter, on planted graphs."""

from functools import cache

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import undergraph as ug
from undergraph.arrays import pair_keys, symmetric_matrix
from undergraph.covariance import SampleCorrelation
from undergraph.filters import operator_matrix
from undergraph.problem import Options
from undergraph.simulate import compare, filtered
from undergraph.simulate.markov import from_precision, wide
from undergraph.wide.markov import fit_markov
from undergraph.wide.whitening import fit_whitened, markov_misfit, may_hide_a_filter

FILTERS = {
    "heat": ("power", "adjacency"),
    "sar": ("power", "adjacency"),
    "moving-average": ("power", "adjacency"),
    "laplacian-heat": ("power", "laplacian"),
    "noisy-field": ("noisy-power", "laplacian"),
    "non-monotone": ("log-polynomial", "adjacency"),
}


def correlation_of(samples):
    columns = (samples - samples.mean(axis=0)).T
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    if len(columns) < len(samples):
        return SampleCorrelation(len(samples) - 1, matrix=columns @ columns.T)
    return SampleCorrelation(len(samples) - 1, factor=columns)


@cache
def planted(name, graph="random", n_nodes=196, n_samples=4000):
    simulation = filtered(name, graph, n_nodes=n_nodes, n_samples=n_samples, rng=3)
    correlation = correlation_of(simulation.samples)
    return simulation, correlation, fit_markov(correlation, Options())


def fitted(correlation, **given):
    options = Options(**given)
    return fit_whitened(correlation, options, fit_markov(correlation, options))


def weights_of(estimate):
    return symmetric_matrix(estimate.n_nodes, estimate.pairs, estimate.weight)


@pytest.mark.parametrize("graph", ["random", "grid"])
@pytest.mark.parametrize("name", FILTERS)
def test_another_filter_is_noticed_and_its_graph_found(name, graph):
    simulation, correlation, markov = planted(name, graph)
    rejected = not markov_misfit(correlation, markov, Options()).fits
    assert rejected or (name == "non-monotone" and may_hide_a_filter(markov))
    estimate = fit_whitened(correlation, Options(), markov)
    assert compare(weights_of(estimate), simulation).errors <= (8 if name == "noisy-field" else 1)
    assert estimate.converged
    assert np.isfinite(estimate.filter(estimate.spectrum[0])).all()
    if graph == "random":  # On a grid the two operators differ only at the border.
        assert (estimate.filter.family, estimate.filter.operator) == FILTERS[name]


@pytest.mark.parametrize("family", ["tree", "grid", "random", "hubs", "field", "chain", "stars", "colliders", "empty"])
@pytest.mark.parametrize("n_samples", [200, 3000])
def test_markov_data_pass(family, n_samples):
    correlation = correlation_of(wide(family, n_nodes=300, n_samples=n_samples, rng=4).samples)
    assert markov_misfit(correlation, fit_markov(correlation, Options()), Options()).fits


@pytest.mark.parametrize("family", ["grid", "hubs", "chain", "colliders", "cliques", "empty"])
def test_markov_data_keep_a_markov_shape(family):
    assert ug.fit(wide(family, n_nodes=160, n_samples=1000, rng=5).samples).filter.name.startswith("Markov")


@pytest.mark.parametrize("n_samples", [500, 5000])
def test_a_banded_markov_graph_is_not_taken_for_a_filtered_chain(n_samples):
    precision = sp.diags_array([-0.13, -0.32, 1, -0.32, -0.13], offsets=range(-2, 3), shape=(200, 200), format="csr")
    assert ug.fit(from_precision(precision, n_samples, rng=6).samples).filter.family == "markov"


@pytest.mark.parametrize("name", ["sar", "laplacian-heat"])
def test_weights_errors_and_units_are_the_true_ones(name):
    simulation, correlation, markov = planted(name)
    estimate = fit_whitened(correlation, Options(), markov)
    z = (estimate.weight - simulation.adjacency[tuple(estimate.pairs.T)]) / estimate.std_error
    assert 0.9 < np.mean(np.abs(z) < 1.96) < 0.99
    assert estimate.goodness_of_fit.fits

    values, vectors = np.linalg.eigh(operator_matrix(weights_of(estimate), estimate.filter.operator).toarray())
    scaled, deviations = vectors * estimate.scale[:, None], np.sqrt(simulation.covariance.diagonal())
    assert_allclose(
        (scaled * estimate.filter(values)) @ scaled.T,
        simulation.covariance / np.outer(deviations, deviations),
        atol=0.08,
    )
    assert_allclose(estimate.spectrum[1], estimate.filter(estimate.spectrum[0]), rtol=0.25)


def test_order_and_cores_do_not_matter():
    simulation, correlation, _ = planted("moving-average", "random", 600, 400)
    one, two = fitted(correlation), fitted(correlation, n_jobs=2)
    assert one.route == "whitening"
    assert np.array_equal(one.weight, two.weight)

    order = np.random.default_rng(0).permutation(600)
    shuffled = weights_of(fitted(correlation_of(simulation.samples[:, order])))
    assert abs(shuffled - weights_of(one)[order][:, order]).max() < one.std_error.min() / 10


def test_a_cluster_gives_the_local_answer():
    distributed = pytest.importorskip("distributed")
    _, correlation, markov = planted("moving-average", "random", 600, 400)
    with (
        distributed.LocalCluster(
            n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        remote = fit_whitened(correlation, Options(client=client), markov)
    assert np.array_equal(remote.weight, fit_whitened(correlation, Options(), markov).weight)


def test_forbidden_and_required_pairs():
    simulation, correlation, _ = planted("heat")
    truth = simulation.adjacency.toarray()
    forbidden, required = np.argwhere(np.triu(truth))[:1], np.argwhere(np.triu(truth == 0, 1))[-3:]
    estimate = fitted(correlation, forbidden=forbidden, required=required)
    assert estimate.route == "whitening"
    assert not np.isin(pair_keys(forbidden), pair_keys(estimate.pairs)).any()
    assert estimate.probability[np.isin(pair_keys(estimate.pairs), pair_keys(required))].tolist() == [1.0] * 3


def test_nonnegative_leaves_out_negative_edges():
    samples = planted("heat")[0].samples * np.where(np.arange(196) < 2, -1.0, 1.0)
    assert fitted(correlation_of(samples)).weight.min() < 0
    estimate = fitted(correlation_of(samples), nonnegative=True)
    assert estimate.route == "whitening"
    assert estimate.weight.min() > 0


def test_a_filter_that_turns_has_its_weights_on_the_true_scale():
    simulation, correlation, markov = planted("non-monotone", "grid", 441, 3000)
    estimate = fit_whitened(correlation, Options(), markov)
    assert np.median(estimate.weight / (simulation.adjacency[tuple(estimate.pairs.T)] + 1e-9)) == pytest.approx(
        1, abs=0.04
    )


def test_diffusion_on_a_laplacian_with_hubs():
    graph = nx.barabasi_albert_graph(450, 2, seed=0)
    values, vectors = np.linalg.eigh(nx.laplacian_matrix(graph).toarray())
    samples = np.random.default_rng(0).standard_normal((5000, 450)) @ (vectors * np.exp(-4 * values / values[-1])).T
    result = ug.fit(samples)
    assert compare(result, nx.to_numpy_array(graph)).errors <= 5
    edges, hubs = result.edges, [node for node, degree in graph.degree if degree > 20]
    at_hubs = edges[edges.source.isin(hubs) | edges.target.isin(hubs)]
    assert at_hubs.weight.mean() == pytest.approx(8 / values[-1], rel=0.1)
    assert np.mean(abs(edges.weight - 8 / values[-1]) < 1.96 * edges.std_error) > 0.9


def test_evidence_for_absent_pairs_is_standard_normal_and_shows_a_forbidden_edge():
    simulation, correlation, _ = planted("heat")
    truth = simulation.adjacency.toarray()
    hidden, absent = np.argwhere(np.triu(truth))[:1], np.argwhere(np.triu(truth == 0, 1))[::20]
    weight, std_error, _ = fitted(correlation, forbidden=hidden).evidence(np.vstack([hidden, absent]))
    assert weight[0] == pytest.approx(truth[tuple(hidden[0])], rel=0.3)
    assert np.std(weight[1:] / std_error[1:]) == pytest.approx(1, abs=0.1)


def test_progress_ends_complete():
    _, correlation, markov = planted("sar")
    calls = []
    fit_whitened(correlation, Options(progress=lambda *call: calls.append(call)), markov)
    assert len(calls) > 5
    assert calls[-1][1] == calls[-1][2]


@pytest.mark.parametrize("seed", range(10))
def test_data_that_no_model_fits_raise_no_numerical_error(seed):
    rng = np.random.default_rng(seed)
    n_nodes, n_samples = rng.integers(5, 70), rng.choice([12, 60, 2000])
    mixing = rng.normal(size=(n_nodes, n_nodes)) * (rng.random((n_nodes, n_nodes)) < rng.choice([0.03, 0.1, 1.0]))
    samples = rng.standard_t(3, (n_samples, n_nodes)) @ (mixing + 10.0 ** rng.integers(-3, 1) * np.eye(n_nodes))
    correlation = correlation_of(samples.cumsum(axis=1) if seed % 3 == 0 else samples)
    markov = fit_markov(correlation, Options())
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        assert 0 <= markov_misfit(correlation, markov, Options()).p_value <= 1
        estimate = fit_whitened(correlation, Options(), markov)
    if estimate is not None:
        assert np.isfinite([estimate.weight, estimate.std_error, estimate.probability]).all()
        assert np.isfinite([*estimate.scale, estimate.deviance_change]).all()
