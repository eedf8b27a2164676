import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks.informed import informed_errors
from tests.wide.planted import correlation_of, counts, pair_set
from undergraph.covariance import SampleCorrelation
from undergraph.problem import Options
from undergraph.selection import cut
from undergraph.simulate import graph, markov
from undergraph.wide import regressions
from undergraph.wide.markov import fit_markov


def fit(case, **options):
    return fit_markov(correlation_of(case.samples), Options(**options))


@pytest.mark.parametrize("family", ["tree", "grid", "random", "hubs", "field", "chain", "colliders", "cliques"])
def test_errors_are_near_an_informed_tests(family):
    case = markov.wide(family, n_nodes=400, n_samples=500, rng=5)
    assert counts(fit(case), case).errors <= 1.2 * informed_errors(case.samples, case.adjacency) + 5


def test_hubs_may_have_more_neighbours_than_a_regression_takes():
    case = markov.wide("stars", n_nodes=1000, n_samples=300)
    assert counts(fit(case), case).f1 > 0.96


@pytest.mark.parametrize(("n_nodes", "degree"), [(40, 25), (200, 20)])
def test_dense_graphs(n_nodes, degree):
    rng = np.random.default_rng(0)
    upper = np.triu(rng.choice([-1, 1], (n_nodes, n_nodes)) * (rng.random((n_nodes, n_nodes)) < degree / n_nodes), 1)
    weights = (upper + upper.T) * 0.9 / np.linalg.eigvalsh(upper + upper.T)[-1]
    case = markov.from_precision(sp.csr_array(np.eye(n_nodes) - weights), 5000)
    assert counts(fit(case), case).f1 > 0.99


def test_a_graph_too_dense_for_the_rows_gets_a_notice():
    case = markov.wide("cliques", n_nodes=16, n_samples=20)
    required = np.ascontiguousarray(np.argwhere(np.triu(case.adjacency.toarray())))
    assert "more than 3 neighbours" in fit(case, required=required).notices[0]


@pytest.mark.parametrize(("n_nodes", "n_samples", "runs"), [(15, 20, 300), (15, 1000, 200), (200, 50, 100)])
def test_pure_noise_is_empty(n_nodes, n_samples, runs):
    cases = (markov.wide("empty", n_nodes=n_nodes, n_samples=n_samples, rng=seed) for seed in range(runs))
    assert np.mean([len(fit(case).pairs) == 0 for case in cases]) >= 0.95


@pytest.mark.parametrize(("n_nodes", "n_samples"), [(2, 3), (2, 500), (3, 4), (40, 3), (150, 5), (1300, 4)])
def test_tiny_inputs_give_finite_answers(n_nodes, n_samples):
    estimate = fit(markov.wide("chain", n_nodes=n_nodes, n_samples=n_samples))
    assert np.isfinite([estimate.weight, estimate.std_error, estimate.probability]).all()
    assert np.isfinite(estimate.precision.data).all()


@pytest.mark.parametrize("matrix_nodes", [0, 1000])
def test_near_copies_do_not_disturb_the_rest(monkeypatch, matrix_nodes):
    monkeypatch.setattr(regressions, "MATRIX_NODES", matrix_nodes)
    case = markov.race("grid", n_nodes=144)
    copies = case.samples[:, :2] + [0, 1e-3] * np.random.default_rng(0).standard_normal((1000, 2))
    estimate = fit_markov(correlation_of(np.hstack([case.samples, copies])), Options())
    assert {(0, 144), (1, 145)} <= pair_set(estimate.pairs)
    assert np.isfinite(estimate.std_error).all()
    merged, truth = pair_set(estimate.pairs % 144), pair_set(np.argwhere(case.adjacency.toarray()))
    assert len(merged ^ truth) <= 2 + 3


@pytest.mark.parametrize("rounding", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["smooth", "low rank"])
def test_near_singular_matrices_give_finite_answers(kind, rounding):
    noise = np.random.default_rng(0).standard_normal((2000, 60))
    samples = noise.cumsum(axis=1).cumsum(axis=1) if kind == "smooth" else noise[:, :2] @ noise[:2] + 1e-5 * noise
    matrix = np.corrcoef(samples.T).astype(rounding).astype(float)
    estimate = fit_markov(SampleCorrelation(20_000, matrix=matrix), Options())
    assert np.isfinite([estimate.weight, estimate.std_error, estimate.probability]).all()
    assert np.linalg.eigvalsh(estimate.precision.toarray() * np.outer(estimate.scale, estimate.scale))[0] > 0


@pytest.mark.parametrize(("family", "n_nodes"), [("random", 100), ("stars", 400), ("hubs", 1300)])
def test_result_ignores_column_order_and_cores(monkeypatch, family, n_nodes):
    monkeypatch.setattr(regressions, "_OPERATIONS_PER_TASK", 1)
    case, order = markov.wide(family, n_nodes=n_nodes, n_samples=300), np.random.default_rng(0).permutation(n_nodes)
    plain, threaded = fit(case), fit(case, n_jobs=3)
    for member in ("pairs", "weight", "std_error", "probability"):
        np.testing.assert_array_equal(getattr(plain, member), getattr(threaded, member))
    assert pair_set(order[fit_markov(correlation_of(case.samples[:, order]), Options()).pairs]) == pair_set(plain.pairs)


def test_a_stored_matrix_gives_the_graph_of_its_factor():
    case = markov.race("random", n_nodes=1300)
    stored = fit_markov(SampleCorrelation(999, matrix=np.corrcoef(case.samples.T)), Options())
    assert pair_set(stored.pairs) == pair_set(fit(case).pairs)


@pytest.mark.parametrize("n_nodes", [30, 300])
def test_constraints(n_nodes):
    case = markov.race("tree", n_nodes=n_nodes)
    weights = np.triu(case.adjacency.toarray())
    forbidden, required = np.argwhere(weights > 0)[:3], np.argwhere(np.triu(weights == 0, 1))[[5, 50]]
    estimate = fit(case, forbidden=forbidden, required=required, nonnegative=True, fdr=0.01)
    assert not pair_set(forbidden) & pair_set(estimate.pairs)
    assert pair_set(required) <= pair_set(estimate.pairs)
    assert (estimate.weight > 0).all()
    assert len(pair_set(np.argwhere(weights > 0)) - pair_set(forbidden) - pair_set(estimate.pairs)) <= 1


def test_every_pair_may_be_forbidden():
    case = markov.from_precision(sp.csr_array(2 * sp.eye_array(4) - graph("chain", 4)), 500)
    assert len(fit(case, forbidden=np.column_stack(np.triu_indices(4, 1))).pairs) == 0


def test_probabilities_predict_the_false_edges_and_fdr_limits_them():
    case = markov.wide("random", n_nodes=1000, n_samples=400)
    plain = fit(case)
    strict = counts(cut(plain, 0.02), case)
    assert counts(plain, case).false == pytest.approx((1 - plain.probability).sum(), rel=0.35)
    assert strict.false <= 0.035 * (strict.false + strict.found) < counts(plain, case).false


def test_progress_is_reported_and_an_interrupt_ends_the_fit():
    case, stages = markov.race("grid", n_nodes=400), []
    fit(case, progress=lambda stage, done, total: stages.append((stage, done == total)))
    assert {("Screening pairs", True), ("Searching for edges", True)} <= set(stages)

    def interrupt(stage, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(case, progress=interrupt, n_jobs=2)
