import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.covariance import EmpiricalCovariance, LedoitWolf
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import undergraph as ug

CHAIN = 0.6 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))


def chain(n_rows=1000):
    return np.random.default_rng(1).multivariate_normal(np.zeros(8), CHAIN, n_rows)


def standardised(matrix, covariance):
    deviation = np.sqrt(covariance.diagonal())
    return matrix / np.outer(deviation, deviation)


@parametrize_with_checks([ug.GraphRecovery()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_model_beats_shrinkage_in_the_datas_units():
    truth = ug.simulate.filtered("heat", n_nodes=25, n_samples=1000)
    train, test = np.split(truth.samples + 100, 2)
    model = ug.GraphRecovery().fit(train)

    def error(estimate):
        return np.linalg.norm(standardised(estimate.covariance_ - truth.covariance, truth.covariance))

    assert error(model) < 0.7 * error(EmpiricalCovariance().fit(train))
    assert model.score(test) > max(rival.fit(train).score(test) for rival in (EmpiricalCovariance(), LedoitWolf()))
    assert_allclose(model.covariance_ @ model.get_precision(), np.eye(25), atol=1e-8)
    assert_allclose(model.score(test), multivariate_normal(model.location_, model.covariance_).logpdf(test).mean())
    assert_allclose(model.mahalanobis(test), EmpiricalCovariance.mahalanobis(model, test))


@pytest.mark.parametrize(
    "distort",
    [lambda rows: np.exp(rows), lambda rows: rows.cumsum(axis=0), lambda rows: rows * np.logspace(-6, 6, 8) + 1e3],
    ids=["skewed", "trending", "mixed units"],
)
def test_a_markov_fit_matches_the_raw_columns_on_its_graph(distort):
    rows = distort(chain())
    model, raw = ug.GraphRecovery(method="markov").fit(rows), np.cov(rows.T, bias=True)
    linked = (model.adjacency_.toarray() != 0) | np.eye(8, dtype=bool)
    assert_array_equal(model.precision_ != 0, linked)
    assert_allclose(standardised(model.covariance_ - raw, raw)[linked], 0, atol=0.01)
    assert model.mahalanobis(rows).mean() == pytest.approx(8, rel=0.05)


def test_removed_factors_are_back_in_the_covariance():
    rng = np.random.default_rng(2)
    truth = ug.simulate.filtered("sar", "grid", n_nodes=36, n_samples=3000)
    loadings = rng.uniform(0.5, 1.5, 36) * truth.samples.std(axis=0)
    model = ug.GraphRecovery(factors=1).fit(truth.samples + np.outer(rng.standard_normal(3000), loadings))
    whole = truth.covariance + np.outer(loadings, loadings)
    assert model.result_.diagnostics.n_factors == 1
    assert_allclose(standardised(model.covariance_ - whole, whole), 0, atol=0.1)


def test_every_column_stays_a_node():
    frame = pd.DataFrame(chain(), columns=list("abcdefgh"))
    frame = frame.assign(flat=0.1, copy=-3 * frame["a"], total=frame["c"] + frame["d"], empty=np.nan)
    model = ug.GraphRecovery().fit(frame)
    assert model.result_.nodes == tuple(frame)
    assert model.adjacency_.shape == model.precision_.shape == (12, 12)
    assert_allclose(model.covariance_[:10, :10], frame.cov().iloc[:10, :10], atol=0.3)
    assert np.linalg.eigvalsh(model.covariance_)[0] > 1e-6
    assert_allclose(model.covariance_ @ model.precision_, np.eye(12), atol=1e-5)
    assert_allclose(model.mahalanobis(frame.assign(flat=7.0)), model.mahalanobis(frame))


def test_sparse_rows_give_the_dense_answer():
    rows = np.maximum(chain(), 0)
    dense, sparse = (ug.GraphRecovery(n_jobs=-2).fit(given) for given in (rows, sp.csr_matrix(rows)))
    assert_allclose(sparse.covariance_, dense.covariance_)
    assert_allclose(sparse.score(X_test=sp.csr_array(rows)), dense.score(rows))


def test_rows_taken_as_centred():
    model = ug.GraphRecovery(assume_centered=True).fit(chain() + 1)
    assert not model.location_.any()
    assert_allclose(model.covariance_.diagonal(), np.mean((chain() + 1) ** 2, axis=0))


def test_empty_cells_are_integrated_out():
    rows = np.where(np.random.default_rng(3).random((1000, 8)) < 0.1, np.nan, chain())
    model = ug.GraphRecovery().fit(rows)
    assert_allclose(model.covariance_, CHAIN, atol=0.15)
    for row, density in zip(rows[:20], model.score_samples(rows[:20]), strict=True):
        seen = ~np.isnan(row)
        marginal = multivariate_normal(model.location_[seen], model.covariance_[np.ix_(seen, seen)])
        assert density == pytest.approx(marginal.logpdf(row[seen]))


def test_contradictory_correlations_still_give_a_valid_model():
    rows = np.full((300, 3), np.nan)
    for part, (first, second, sign) in enumerate([(0, 1, 1), (1, 2, 1), (0, 2, -1)]):
        rows[part::3, [first, second]] = chain(100)[:, :2] @ [[1, sign], [0.3, 0]]
    assert np.linalg.eigvalsh(ug.GraphRecovery().fit(rows).covariance_)[0] > 0


def test_wide_matrices_are_formed_on_demand_from_a_private_copy():
    truth = ug.simulate.filtered("markov", "chain", n_nodes=220, n_samples=400)
    rows = truth.samples.copy()
    model = pickle.loads(pickle.dumps(ug.GraphRecovery(method="markov").fit(rows)))
    rows[:] = 0
    assert model.mahalanobis(truth.samples).mean() == pytest.approx(220, rel=0.03)


def test_pipelines_and_cross_validation():
    rows = chain(300)
    scores = cross_val_score(make_pipeline(StandardScaler(), ug.GraphRecovery()), rows, cv=3)
    assert_allclose(scores, multivariate_normal(cov=CHAIN).logpdf(rows).mean(), atol=0.6)
    severed = [(node, node + 1) for node in range(7)]
    search = GridSearchCV(ug.GraphRecovery(method="markov"), {"forbidden": [severed, None]}, cv=3).fit(rows)
    assert search.best_params_ == {"forbidden": None}


def test_a_dense_model_follows_the_raw_covariance_off_its_graph_too():
    samples = ug.simulate.filtered("heat", n_nodes=20, n_samples=5000).samples
    rows = np.exp(samples / samples.std(axis=0)).cumsum(axis=0)
    model, raw = ug.GraphRecovery(factors=1).fit(rows), np.cov(rows.T)
    assert_allclose(standardised(model.covariance_ - raw, raw), 0, atol=0.01)
