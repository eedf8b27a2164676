import numpy as np
import pytest

from undergraph.errors import InputError
from undergraph.simulate import markov


def assert_partial_correlations(case):
    precision = np.linalg.inv(np.cov(case.samples.T))
    partial = np.eye(len(precision)) - precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    np.testing.assert_allclose(partial, case.adjacency.toarray(), atol=4.5 / np.sqrt(len(case.samples)))


@pytest.mark.parametrize("family", markov.FAMILIES)
@pytest.mark.parametrize("n_nodes", [2, 20])
def test_samples_have_the_stated_partial_correlations(family, n_nodes):
    assert_partial_correlations(markov.wide(family, n_nodes=n_nodes, n_samples=20_000))


@pytest.mark.parametrize("kind", markov.RACE_GRAPHS)
def test_race_weights(kind):
    weights = markov.race(kind, n_nodes=300, n_samples=1).adjacency
    assert np.linalg.eigvalsh(weights.toarray())[-1] < 0.951
    assert 0.17 < np.abs(weights.data).min() < np.abs(weights.data).max() <= 0.24


def test_large_cases_are_written_in_batches(monkeypatch, tmp_path):
    monkeypatch.setattr(markov, "_DENSE_NODES", 0)
    monkeypatch.setattr(markov, "_CELLS_PER_BATCH", 100_000)
    case = markov.race("grid", n_nodes=16, n_samples=20_000, path=tmp_path / "rows.npy")
    assert isinstance(case.samples, np.memmap)
    assert np.load(tmp_path / "rows.npy").shape == (20_000, 16)
    assert_partial_correlations(case)


@pytest.mark.parametrize("options", [{"family": "ring"}, {"n_nodes": 1}, {"n_samples": 0}])
def test_bad_requests_are_refused(options):
    with pytest.raises(InputError):
        markov.wide(**options)
