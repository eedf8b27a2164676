"""Planted graphs through the default call."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz

import undergraph as ug
from undergraph.covariance import SampleCorrelation
from undergraph.likelihood import shape_score
from undergraph.problem import Options
from undergraph.simulate import compare, filtered
from undergraph.wide.markov import fit_markov


def named_edges(recovery):
    return {frozenset(pair) for pair in recovery.edges[["source", "target"]].to_numpy().tolist()}


@pytest.mark.parametrize("kind", ["random", "grid"])
@pytest.mark.parametrize("name", ug.simulate.FILTERS)
def test_every_filter_is_seen_through(name, kind):
    truth = filtered(name, kind, n_nodes=36, n_samples=5000, rng=1)
    recovery = ug.fit(truth.samples)
    assert compare(recovery, truth).errors <= 2
    assert recovery.filter.markov_rejected == (name != "markov")
    assert recovery.diagnostics.goodness_of_fit.fits


@pytest.mark.parametrize(
    ("name", "words"),
    [("markov", "Markov"), ("heat", "diffusion"), ("sar", "spatial autoregression"), ("laplacian-heat", "Laplacian")],
)
def test_filter_is_named(name, words):
    assert words in ug.fit(filtered(name, n_nodes=30, n_samples=5000, rng=2).samples).filter.name


@pytest.mark.parametrize("n_samples", [1000, 50_000])
@pytest.mark.parametrize("simulate", [ug.simulate.fifteen, ug.simulate.twelve])
def test_paper_experiments_are_nearly_always_exact(simulate, n_samples):
    truths = [simulate(n_samples, rng=seed) for seed in range(10)]
    assert sum(compare(ug.fit(truth.samples), truth).errors == 0 for truth in truths) >= 9


def test_intervals_cover_the_true_weights():
    covered = []
    for seed in range(40):
        truth = ug.simulate.twelve(1000, rng=seed)
        edges = ug.fit(truth.samples).edges
        true = truth.adjacency.toarray()[edges.source, edges.target]
        covered += list(abs(edges.weight - true) < 1.96 * edges.std_error)
    assert 0.92 <= np.mean(covered) <= 0.985


def test_noise_gives_an_empty_graph():
    rng = np.random.default_rng(0)
    assert sum(ug.fit(rng.standard_normal((300, 15))).edges.empty for _ in range(40)) >= 36


def test_fewer_rows_than_columns():
    truth = filtered("heat", n_nodes=100, n_samples=90, rng=0)
    assert compare(ug.fit(truth.samples), truth).f1 > 0.75


@pytest.mark.parametrize("name", ["heat", "laplacian-heat", "markov"])
def test_units_and_order_of_columns_do_not_matter(name):
    rng = np.random.default_rng(3)
    table = pd.DataFrame(filtered(name, n_nodes=20, n_samples=400, rng=rng).samples)
    changed = (table * 10.0 ** rng.uniform(-6, 6, 20))[rng.permutation(20)]
    assert named_edges(ug.fit(changed)) == named_edges(ug.fit(table))


def test_negated_columns_negate_their_weights():
    rng = np.random.default_rng(3)
    samples, signs = filtered("laplacian-heat", n_nodes=20, n_samples=5000, rng=rng).samples, rng.choice([-1, 1], 20)
    expected = ug.fit(samples).adjacency.toarray() * np.outer(signs, signs)
    assert_allclose(ug.fit(samples * signs).adjacency.toarray(), expected, atol=0.01)


def test_markov_fit_is_the_maximum_likelihood_precision():
    truth = filtered("markov", n_nodes=20, n_samples=2000, rng=4)
    recovery = ug.fit(truth.samples, method="markov")
    precision, sample = recovery.precision.toarray(), np.cov(truth.samples.T)
    units = np.outer(*[np.sqrt(np.diag(sample))] * 2)
    free = precision != 0
    assert_allclose((np.linalg.inv(precision) / units)[free], (sample / units)[free], atol=5e-3)
    root = np.sqrt(np.diag(precision))
    assert_allclose(recovery.adjacency.toarray(), np.eye(20) - precision / np.outer(root, root), atol=1e-9)


def test_markov_fit_of_diffusion_adds_false_edges_and_says_so():
    truth = filtered("heat", n_nodes=30, n_samples=5000, rng=5)
    recovery = ug.fit(truth.samples, method="markov")
    assert compare(recovery, truth).false > 20
    assert recovery.filter.family == "markov"


def test_covariance_gives_the_graph_of_its_samples():
    truth = filtered("sar", n_nodes=20, n_samples=1000, rng=6)
    from_covariance = ug.fit_covariance(np.cov(truth.samples.T), 1000)
    assert_allclose(from_covariance.adjacency.toarray(), ug.fit(truth.samples).adjacency.toarray(), atol=1e-5)


def test_an_exact_covariance_gives_the_exact_weights():
    truth = filtered("heat", n_nodes=20, n_samples=2, rng=7)
    recovery = ug.fit_covariance(truth.covariance, 10**8)
    assert_allclose(recovery.adjacency.toarray(), truth.adjacency.toarray(), atol=1e-3)


@pytest.mark.parametrize("n_nodes", [20, 60, 170])
@pytest.mark.parametrize("name", ["markov", "heat"])
def test_constraints_are_obeyed(name, n_nodes):
    truth = filtered(name, n_nodes=n_nodes, rng=8)
    true = truth.adjacency.toarray()
    edge, gap = tuple(np.argwhere(np.triu(true))[0]), tuple(np.argwhere(np.triu(true == 0, 1))[0])
    found = ug.fit(truth.samples, forbidden=[edge[::-1]], required=[gap])
    assert frozenset(edge) not in named_edges(found)
    assert frozenset(gap) in named_edges(found)

    flipped = truth.samples * np.where(np.arange(n_nodes) == edge[0], -1, 1)
    assert ug.fit(flipped).edges.weight.min() < 0
    assert ug.fit(flipped, nonnegative=True).edges.weight.min() > 0
    assert ug.fit(flipped, nonnegative=True, required=[edge]).edges.weight.min() == pytest.approx(0, abs=1e-6)


@pytest.mark.filterwarnings("error")
def test_forbidding_every_pair_gives_an_empty_graph():
    samples = filtered("heat", n_nodes=22).samples
    assert ug.fit(samples, forbidden=np.argwhere(np.tri(22, k=-1)).tolist()).edges.empty


def test_a_strict_fdr_keeps_only_the_surest_edges():
    samples = ug.simulate.fifteen(200, rng=1).samples
    everything, strict = ug.fit(samples), ug.fit(samples, fdr=0.002)
    assert set() < named_edges(strict) < named_edges(everything)
    assert (1 - strict.edges.probability).mean() <= 0.002


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "glasso"}, "Unknown method"),
        ({"fdr": 5}, "between 0 and 1"),
        ({"forbidden": [(0, 99)]}, "not a node"),
        ({"forbidden": (0, 1)}, "list of pairs"),
        ({"forbidden": [(0, 1)], "required": [(1, 0)]}, "both forbidden and required"),
        ({"n_paths": 3}, "no option n_paths"),
        ({"factors": -1}, "whole number"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"client": "tcp://127.0.0.1:8786"}, "Dask client"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ug.InputError, match=message):
        ug.fit(ug.simulate.twelve(100).samples, **options)


def test_a_banded_markov_graph_is_not_replaced_by_a_filter_on_a_chain():
    precision = toeplitz(np.r_[1, 0.4, 0.2, 0.2, 0.1, np.zeros(25)])
    samples = np.random.default_rng(0).multivariate_normal(np.zeros(30), np.linalg.inv(precision), 5000)
    recovery = ug.fit(samples)
    assert compare(recovery, precision).errors <= 2
    assert not recovery.filter.markov_rejected


def test_separate_cliques_keep_all_their_edges():
    truth = ug.simulate.markov.wide("cliques", n_nodes=32, n_samples=3000)
    assert compare(ug.fit(truth.samples), truth).errors <= 2


def test_a_covariance_with_no_sparse_model_is_called_approximate():
    rng = np.random.default_rng(0)
    samples = rng.standard_normal((5000, 30)) @ rng.standard_normal((30, 30))
    default = ug.fit(samples)
    assert not default.model.exact
    assert "The model fits" not in default.summary()
    assert len(ug.fit(samples, method="markov", factors=0).edges) > 300


def test_the_shape_score_tells_a_noisy_field_from_a_markov_graph():
    scores = {}
    for name in ("markov", "noisy-field"):
        samples = filtered(name, n_nodes=80, n_samples=500, rng=9).samples
        correlation = SampleCorrelation(499, matrix=np.corrcoef(samples.T))
        scores[name] = shape_score(correlation, fit_markov(correlation, Options()))
    assert abs(scores["markov"]) < 4 < -scores["noisy-field"]
