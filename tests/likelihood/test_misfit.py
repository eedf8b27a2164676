"""Tables that no model fits exactly."""

import numpy as np
from scipy.spatial.distance import cdist

import undergraph as ug
from benchmarks.suites.real import load


def smooth_field(rng):
    """Stations in a plane, under a covariance that is no function of any sparse graph."""
    distance = cdist(*[rng.random((30, 2))] * 2)
    covariance = (1 + 3 * distance) * np.exp(-3 * distance) + 0.002 * np.eye(30)
    return np.exp(rng.multivariate_normal(np.zeros(30), covariance, 3000)), distance


def test_a_smooth_field_gives_short_positive_edges_whatever_the_columns_signs():
    rng = np.random.default_rng(0)
    samples, distance = smooth_field(rng)
    default, markov = (ug.fit(samples, method=method).edges for method in ("auto", "markov"))
    assert markov.weight.min() < 0 < default.weight.min()
    assert distance[default.source, default.target].mean() < 0.7 * distance[markov.source, markov.target].mean()

    signs = rng.choice([-1, 1], 30)
    flipped = ug.fit(samples * signs).edges
    assert (flipped.weight * signs[flipped.source] * signs[flipped.target] > 0).all()


def test_parents_of_a_common_effect_stay_linked_in_clean_data():
    rng = np.random.default_rng(1)
    samples = rng.standard_normal((2000, 12))
    for child in range(2, 12):
        samples[:, child] += 0.5 * samples[:, child - 1] + 0.4 * samples[:, child // 2 - 1]
    assert (ug.fit(samples).edges.weight < 0).sum() >= 5


def test_danube_gives_its_river(public_data):
    public_data("danube")
    table, truth = load("danube")
    recovery = ug.fit(table)
    assert list(recovery.diagnostics.set_aside) == ["year"]
    found = ug.simulate.compare(recovery, truth.to_numpy())
    assert found.found >= 26
    assert found.f1 >= 0.75
