import re

import numpy as np
import pytest

import undergraph as ug
from undergraph.oracles import AssumptionError, from_samples
from undergraph.simulate.oracles import graph_oracle, tree_oracle, with_noise


@pytest.mark.parametrize("seed", range(5))
def test_noisy_centroid_is_exact_at_the_bound(seed):
    truth = tree_oracle("binary", 63, correlations=(0.6, 0.8), unit_variances=True, rng=seed)
    error = np.abs(truth.block(np.arange(63), np.arange(63))).min() * (1 - 0.8**2) / 8
    result = ug.fit_oracle(with_noise(truth, error, rng=seed), method="centroid", edge_correlations=(0.6, 0.8))
    assert ug.simulate.compare(result, truth).errors == 0
    assert result.certified is False


def test_noisy_centroid_refuses_a_long_tree():
    oracle = with_noise(tree_oracle("path", 60, correlations=(0.6, 0.8), unit_variances=True), 1e-4)
    with pytest.raises(AssumptionError, match="diameter condition"):
        ug.fit_oracle(oracle, method="centroid", edge_correlations=(0.6, 0.8))
    with pytest.raises(ug.InputError, match="needs bounds"):
        ug.fit_oracle(oracle, method="centroid")


def test_noisy_centroid_refuses_other_wrong_assumptions():
    tree = with_noise(tree_oracle("binary", 15, correlations=(0.6, 0.8), unit_variances=True), 1e-5)
    with pytest.raises(AssumptionError, match="outside edge_correlations"):
        ug.fit_oracle(tree, method="centroid", edge_correlations=(0.75, 0.8))
    with pytest.raises(AssumptionError, match="not a tree"):
        ug.fit_oracle(with_noise(graph_oracle("cycle", 5), 1e-6), method="centroid", edge_correlations=(0.05, 0.95))


@pytest.mark.parametrize("kind", ["uniform", "ladder", "grid", "3-tree"])
@pytest.mark.parametrize("error", [1e-16, 1e-9])
def test_stated_error_is_allowed_for(kind, error):
    truth = graph_oracle(kind, 300)
    result = ug.fit_oracle(with_noise(truth, error))
    assert ug.simulate.compare(result, truth).errors == 0
    assert result.certified == (error < 1e-12)


def test_float32_states_its_own_accuracy():
    truth, nodes = graph_oracle("grid", 144), np.arange(144)
    matrix = truth.block(nodes, nodes).astype(np.float32)
    for oracle in (matrix, lambda rows, columns: matrix[rows, columns]):
        result = ug.fit_oracle(oracle, 144)
        assert ug.simulate.compare(result, truth).errors == 0
        assert not result.certified


@pytest.mark.parametrize("n_nodes", [6, 8, 120])
@pytest.mark.parametrize(("form", "advice"), [(".4f", "absolute_error=5e-05"), (".6g", "relative_error=5e-06")])
def test_printed_matrix_is_told_what_to_state(n_nodes, form, advice, chain):
    printed = np.vectorize(lambda value: float(format(value, form)))(chain(n_nodes))
    with pytest.raises(AssumptionError, match=advice) as refusal:
        ug.fit_oracle(printed)
    option, value = re.search(r"(\w+_error)=(\S+),", str(refusal.value)).groups()
    edges = ug.fit_oracle(printed, **{option: float(value)}).edges
    assert sorted(zip(edges.source, edges.target, strict=True)) == [(node, node + 1) for node in range(n_nodes - 1)]


def test_exact_short_numbers_are_not_taken_for_rounded():
    brownian = np.minimum.outer(np.arange(1, 50), np.arange(1, 50))
    assert len(ug.fit_oracle(brownian).edges) == 48
    assert len(ug.fit_oracle([[1, 0.5, 0.3], [0.5, 1, 0.2], [0.3, 0.2, 1]]).edges) == 3


def test_median_of_means_keeps_its_stated_error(chain):
    rng, nodes, units = np.random.default_rng(0), np.arange(4), np.array([1e-3, 1, 5, 1e4])
    tails = np.sqrt(3 / rng.chisquare(5, (20_000, 1)))
    samples = tails * rng.multivariate_normal(np.zeros(4), chain(4), 20_000) * units + 7
    oracle = from_samples(samples, fourth_moment=9)
    assert oracle.scaled_error == pytest.approx(9 * np.sqrt(32 * np.log(4 / 0.05) / 20_000))
    assert np.abs(oracle.block(nodes, nodes) / np.outer(units, units) - chain(4)).max() < oracle.scaled_error / 4
    with pytest.raises(ug.InputError, match=r"too large.*ug\.fit"):
        ug.fit_oracle(oracle)


def test_a_tree_from_samples(chain):
    samples = np.random.default_rng(0).multivariate_normal(np.zeros(3), chain(3), 2_000_000)
    edges = ug.fit_oracle(from_samples(samples), method="centroid", edge_correlations=(0.55, 0.65)).edges
    assert sorted(zip(edges.source, edges.target, strict=True)) == [(0, 1), (1, 2)]
