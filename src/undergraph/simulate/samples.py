"""Gaussian samples with covariance D f(W) D."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.polynomial.chebyshev import Chebyshev
from scipy.sparse.csgraph import connected_components

from undergraph.arrays import Floats, symmetric_matrix
from undergraph.errors import InputError
from undergraph.filters import Operator, operator_matrix, spectral_range
from undergraph.simulate.graphs import Seed, generator, graph, random_pairs
from undergraph.simulate.truth import Simulation

Function = Callable[[Floats], Floats]
_DENSE_NODES = 1500


class KnownFilter(NamedTuple):
    """A function of the adjacency over its spectral radius, or of minus the Laplacian."""

    function: Function
    operator: Operator = "adjacency"


FILTERS = {
    "markov": KnownFilter(lambda t: 1 / (1 - 0.95 * t)),
    "heat": KnownFilter(lambda t: np.exp(2.5 * t)),
    "sar": KnownFilter(lambda t: (1 - 0.8 * t) ** -2),
    "moving-average": KnownFilter(lambda t: (1 + 0.8 * t) ** 2),
    "laplacian-heat": KnownFilter(lambda t: np.exp(0.6 * t), "laplacian"),
    "noisy-field": KnownFilter(lambda t: 1 / (0.1 - t) + 0.15, "laplacian"),
    "non-monotone": KnownFilter(lambda t: (1 + 0.5 * t + 1.5 * t * t) ** 2),
}


def gaussian_samples(
    matrix: sp.csr_array, function: Function, n_samples: int, rng: np.random.Generator
) -> tuple[Floats, Floats | None]:
    """Rows with covariance function(matrix), and that covariance where it is small enough to form.

    Large cases are float32, from a Chebyshev series for the square root of the function.
    """
    n_nodes = matrix.shape[0]
    if n_samples < 1:
        raise InputError(f"The number of samples must be positive; it is {n_samples}.")
    if n_nodes <= _DENSE_NODES:
        values, vectors = np.linalg.eigh(matrix.toarray())
        root = (vectors * np.sqrt(function(values))) @ vectors.T
        return rng.standard_normal((n_samples, n_nodes)) @ root, root @ root

    low, high = spectral_range(matrix)
    low, high = low - 2e-4 * (high - low), high + 2e-4 * (high - low)
    series = Chebyshev.interpolate(lambda t: np.sqrt(function(t)), 300, domain=[low, high])
    terms = series.trim(3e-5 * np.abs(series.coef).max()).coef.astype(np.float32)
    doubled = sp.csr_array((4 * matrix - 2 * (high + low) * sp.eye_array(n_nodes)) / (high - low), dtype=np.float32)
    columns = np.empty((n_nodes, n_samples), np.float32)
    for start in range(0, n_samples, 32):
        previous = rng.standard_normal((n_nodes, min(32, n_samples - start)), dtype=np.float32)
        current = doubled @ previous / 2
        total = terms[0] * previous
        for term in terms[1:]:
            total += term * current
            previous, current = current, doubled @ current - previous
        columns[:, start : start + 32] = total
    return columns.T, None


def _simulate(
    weights: sp.csr_array, known: KnownFilter, units: Floats, n_samples: int, rng: np.random.Generator
) -> Simulation:
    samples, covariance = gaussian_samples(operator_matrix(weights, known.operator), known.function, n_samples, rng)
    samples *= units.astype(samples.dtype)
    below, above = np.log(known.function(np.array([-1e-6, 1e-6])))
    adjacency = sp.csr_array(weights * ((above - below) / 2e-6))
    return Simulation(samples, adjacency, None if covariance is None else covariance * np.outer(units, units))


def filtered(
    filter: str = "heat",
    graph_kind: str = "random",
    *,
    n_nodes: int = 100,
    n_samples: int = 1000,
    rng: Seed = None,
) -> Simulation:
    """A graph of `GRAPHS` hidden behind one of `FILTERS`, with each column in a random unit."""
    if filter not in FILTERS:
        raise InputError(f"Unknown filter {filter!r}. Choose from {', '.join(FILTERS)}.")
    random, known = generator(rng), FILTERS[filter]
    weights = graph(graph_kind, n_nodes, rng=random)
    if known.operator == "adjacency":
        weights = weights / spectral_range(weights)[1]
    return _simulate(weights, known, np.exp(random.standard_normal(n_nodes)), n_samples, random)


def fifteen_graph(rng: np.random.Generator) -> sp.csr_array:
    """A connected graph of 15 nodes and 25 unit edges that its eigenspaces identify under generic weights."""
    while True:
        pairs = random_pairs(15, rng, 25)
        generic = symmetric_matrix(15, pairs, rng.standard_normal(25))
        values, vectors = np.linalg.eigh(generic.toarray())
        distinct = np.diff(values).min() > 1e-9
        if distinct and connected_components(generic)[0] == 1 and np.linalg.matrix_rank(vectors**2, 1e-9) == 14:
            return symmetric_matrix(15, pairs, np.ones(25))


def fifteen(n_samples: int, *, rng: Seed = None) -> Simulation:
    """A stand-in for the eigenspace paper's first experiment: `fifteen_graph` at Frobenius norm 1."""
    random = generator(rng)
    known = KnownFilter(lambda t: (1 + 2 * t * t) * np.exp(-t) / (1 - t) ** 3)
    return _simulate(fifteen_graph(random) / np.sqrt(50), known, np.ones(15), n_samples, random)


def twelve(n_samples: int, *, rng: Seed = None) -> Simulation:
    """A stand-in for its second experiment: 12 nodes, signed weights, and one of three filters."""
    random = generator(rng)
    functions: list[Function] = [
        lambda t: np.exp(-t) / (1 - t) ** 4,
        lambda t: (1 + 2 * t * t) * np.exp(t) / (1 - t) ** 3,
        lambda t: (1 - t) ** 3 * (1 + t * t) * np.exp(-t),
    ]
    pairs = random_pairs(12, random, random.binomial(66, 0.4))
    sizes = random.choice([-1.0, 1.0], len(pairs)) * (3 + random.binomial(4, 0.5, len(pairs)))
    weights = symmetric_matrix(12, pairs, sizes / np.sqrt(2 * sizes @ sizes))
    return _simulate(weights, KnownFilter(functions[random.integers(3)]), np.ones(12), n_samples, random)
