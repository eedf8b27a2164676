"""The simulators' lag-one regressions, against the closed forms of f(W)."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm
from scipy.sparse.csgraph import connected_components

import undergraph as ug
from undergraph.simulate import graph, processes
from undergraph.tables.walks import read_walks

SMALL = graph("random", 6, rng=1)
IDENTITY = np.eye(6)


@pytest.mark.parametrize(
    ("process", "options", "function"),
    [
        ("var", {}, lambda w: w @ expm(0.7 * (w - IDENTITY))),
        ("var", {"gaps": "geometric"}, lambda w: w @ np.linalg.inv(2 * IDENTITY - w)),
        ("ou", {}, lambda w: np.linalg.inv(2 * IDENTITY - w)),
        ("seasonal-var", {"own": (0.5, 0.5), "coupling": (0.5, 0.5), "error": 0}, lambda w: IDENTITY / 4 + w + w @ w),
    ],
)
def test_series(process, options, function):
    hidden = processes.PROCESSES[process](100_000, graph=SMALL, **options)
    coefficients = np.linalg.lstsq(hidden.samples[:-1], hidden.samples[1:])[0]
    assert_allclose(coefficients, function(hidden.adjacency.toarray()), atol=0.015)


def test_directed_chain():
    hidden = processes.directed_chain(200_000, graph=SMALL)
    step, counts = hidden.adjacency.toarray(), read_walks(hidden.samples).counts()
    assert ((step > 0) != (step.T > 0)).any()
    assert connected_components(step, connection="strong")[0] == 1
    assert_allclose(counts / counts.sum(axis=1, keepdims=True), step @ expm(1.5 * (step - IDENTITY)), atol=0.015)


@pytest.mark.parametrize("simulate", processes.PROCESSES.values())
def test_seeds_and_sizes(simulate):
    assert_array_equal(simulate(50).samples, simulate(50).samples)
    assert len(simulate(50).samples) == 50
    assert not np.array_equal(simulate(50, rng=1).samples, simulate(50).samples)
    with pytest.raises(ug.InputError, match="must be positive"):
        simulate(0)
