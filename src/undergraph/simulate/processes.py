"""Processes on a known graph, seen after random gaps."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from undergraph.arrays import Floats, Ints
from undergraph.compiled import kernel
from undergraph.errors import InputError
from undergraph.simulate.graphs import Seed, generator
from undergraph.simulate.samples import fifteen_graph
from undergraph.simulate.truth import Simulation

Gaps: TypeAlias = str | int | Callable[[np.random.Generator, int], Ints]
"""One of `GAPS`, a fixed number of steps, or a function of a generator and a count that draws so many gaps."""
GAPS = ("poisson", "geometric", "fixed")
"""1 + Poisson, with mean 2.5 for chains and 1.7 for autoregressions; geometric with mean 2; always 3."""
_BURN_IN = 200
_RADIUS = 0.9


def chain(n_samples: int, *, graph: Any = None, gaps: Gaps = "poisson", rng: Seed = None) -> Simulation:
    """The states of a random walk on a weighted graph: by default `fifteen_graph`, with weights from 0.6 to 1.

    The true adjacency is sqrt(Q[i, j] Q[j, i]) for the one-step matrix Q; it is Q if `graph` is not symmetric.
    """
    random = generator(rng)
    weights = _reweighted(fifteen_graph(random), random) if graph is None else _square(graph)
    degrees = weights.sum(axis=1)
    if (weights.data < 0).any() or not degrees.any():
        raise InputError("A random walk needs a graph with an edge, and no negative weight.")
    inverse = np.divide(1, degrees, np.zeros(len(degrees)), where=degrees > 0)
    step = sp.csr_array(sp.diags_array(inverse) @ weights)
    drawn = _draw_gaps(gaps, 1.5, n_samples, random)
    states = np.empty(len(drawn), np.int64)
    _walk(step.indptr, step.indices, step.data, drawn, int(degrees.argmax()), random, states)
    return Simulation(states[_BURN_IN:], step if (weights != weights.T).nnz else step.multiply(step.T).sqrt())


def directed_chain(n_samples: int, *, graph: Any = None, gaps: Gaps = "poisson", rng: Seed = None) -> Simulation:
    """A walk that is not reversible: by default on 10 states and 25 arcs, strongly connected.

    A symmetric `graph` has the two directions of each edge weighted apart, and loses a third of them
    where the states can still reach each other.
    """
    random = generator(rng)
    if graph is None:
        arcs = np.zeros((10, 10))
        while connected_components(arcs, connection="strong")[0] > 1:
            arcs[~np.eye(10, dtype=bool)] = (random.permutation(90) < 25) * random.uniform(0.6, 1, 90)
    else:
        arcs = _square(graph)
        arcs = arcs if (arcs != arcs.T).nnz else _one_way_streets(arcs, random)
    return chain(n_samples, graph=arcs, gaps=gaps, rng=random)


def var(n_samples: int, *, graph: Any = None, gaps: Gaps = "poisson", noise: Any = 1.0, rng: Seed = None) -> Simulation:
    """x <- W x + noise, with W the graph scaled to spectral radius 0.9. `noise` is one deviation, or one a node."""
    random = generator(rng)
    weights = _stable(graph, random)
    drawn = _draw_gaps(gaps, 0.7, n_samples, random)
    return Simulation(_autoregression([weights], drawn, noise, random), weights)


def ou(n_samples: int, *, graph: Any = None, mean_gap: float = 1.0, rng: Seed = None) -> Simulation:
    """The Ornstein-Uhlenbeck process dX = (W - I) X dt + dB, seen after exponential gaps. W is as in `var`."""
    random = generator(rng)
    weights = _stable(graph, random)
    if (weights != weights.T).nnz:
        raise InputError("This simulator needs a symmetric graph.")
    rates, vectors = np.linalg.eigh(np.eye(weights.shape[0]) - weights.toarray())
    decay = np.exp(-np.outer(random.exponential(mean_gap, _checked(n_samples)), rates))
    decay[0] = 0
    modes = random.standard_normal(decay.shape) * np.sqrt((1 - decay**2) / (2 * rates))
    _accumulate(decay, modes)
    return Simulation(modes @ vectors.T, weights)


def seasonal_var(
    n_samples: int,
    *,
    graph: Any = None,
    own: tuple[float, ...] = (0.6, 0.3, 0.5),
    coupling: tuple[float, ...] = (0.4, 0.6, 0.5),
    error: Any = 0.5,
    rng: Seed = None,
) -> Simulation:
    """x <- own[k] x + coupling[k] W x + noise in season k, seen once a period with errors of deviation `error`.

    W is as in `var`; the true adjacency is W times the slope at 0 of the seasons' product.
    """
    random = generator(rng)
    weights = _stable(graph, random)
    seasons = [
        sp.csr_array(u * sp.eye_array(weights.shape[0]) + v * weights) for u, v in zip(own, coupling, strict=True)
    ]
    rows = _autoregression(seasons, np.full(_checked(n_samples) + _BURN_IN, len(own)), 1.0, random)
    slope = sum(v * np.prod(np.delete(own, k)) for k, v in enumerate(coupling))
    return Simulation(rows + error * random.standard_normal(rows.shape), weights * slope)


PROCESSES: dict[str, Callable[..., Simulation]] = {
    "chain": chain,
    "directed-chain": directed_chain,
    "var": var,
    "ou": ou,
    "seasonal-var": seasonal_var,
}


def _checked(n_samples: int) -> int:
    if n_samples < 1:
        raise InputError(f"The number of samples must be positive; it is {n_samples}.")
    return n_samples


def _square(graph: Any) -> sp.csr_array:
    weights = sp.csr_array(graph, dtype=float)
    if weights.ndim != 2 or weights.shape[0] != weights.shape[1]:
        raise InputError(f"graph must be a square adjacency matrix; its shape is {weights.shape}.")
    return weights


def _reweighted(graph: sp.csr_array, rng: np.random.Generator) -> sp.csr_array:
    upper = sp.triu(graph, format="csr")
    upper.data = rng.uniform(0.6, 1, upper.nnz)
    return sp.csr_array(upper + upper.T)


def _one_way_streets(graph: sp.csr_array, rng: np.random.Generator) -> sp.csr_array:
    arcs = graph.copy()
    arcs.data *= rng.uniform(0.6, 1, arcs.nnz)
    n_components = connected_components(graph)[0]
    for arc in rng.permutation(arcs.nnz)[: arcs.nnz // 3]:
        weight, arcs.data[arc] = arcs.data[arc], 0
        if connected_components(arcs > 0, connection="strong")[0] > n_components:
            arcs.data[arc] = weight
    arcs.eliminate_zeros()
    return arcs


def _stable(graph: Any, rng: np.random.Generator) -> sp.csr_array:
    weights = fifteen_graph(rng) if graph is None else _square(graph)
    radius = np.abs(np.linalg.eigvals(weights.toarray())).max()
    return weights * (_RADIUS / radius) if radius > 1e-9 else weights


def _draw_gaps(gaps: Gaps, poisson_mean: float, n_samples: int, rng: np.random.Generator) -> Ints:
    count = _checked(n_samples) + _BURN_IN
    if callable(gaps):
        return np.asarray(gaps(rng, count), np.int64)
    if gaps == "poisson":
        return 1 + rng.poisson(poisson_mean, count)
    if gaps == "geometric":
        return rng.geometric(0.5, count)
    if gaps == "fixed" or (isinstance(gaps, Integral) and int(gaps) > 0):
        return np.full(count, 3 if gaps == "fixed" else gaps, np.int64)
    raise InputError(f"Unknown gaps {gaps!r}. Choose from {', '.join(GAPS)}, or give a positive number of steps.")


def _autoregression(seasons: list[sp.csr_array], gaps: Ints, noise: Any, rng: np.random.Generator) -> Floats:
    """Entry (i, j) of a season's matrix is the effect of i on j."""
    stacked = sp.csr_array(sp.vstack([season.T for season in seasons]))
    rows = np.empty((len(gaps), stacked.shape[1]))
    deviations = np.array(np.broadcast_to(noise, rows.shape[1]), float)
    _advance(stacked.indptr, stacked.indices, stacked.data, gaps, deviations, rng, rows)
    return rows[_BURN_IN:]


@kernel
def _walk(starts: Ints, targets: Ints, chances: Floats, gaps: Ints, state: int, rng: Any, out: Ints) -> None:
    for row in range(len(gaps)):
        for _ in range(gaps[row]):
            left, here = rng.random(), state
            for arc in range(starts[here], starts[here + 1]):
                state, left = targets[arc], left - chances[arc]
                if left < 0:
                    break
        out[row] = state


@kernel
def _advance(starts: Ints, sources: Ints, weights: Floats, gaps: Ints, noise: Floats, rng: Any, out: Floats) -> None:
    """The sparse matrix holds the seasons' matrices one below the other."""
    n_nodes, line = len(noise), 0
    state, following = np.zeros(n_nodes), np.zeros(n_nodes)
    for row in range(len(gaps)):
        for _ in range(gaps[row]):
            for node in range(n_nodes):
                following[node] = noise[node] * rng.standard_normal()
                for entry in range(starts[line], starts[line + 1]):
                    following[node] += weights[entry] * state[sources[entry]]
                line = (line + 1) % (len(starts) - 1)
            state, following = following, state
        for node in range(n_nodes):
            out[row, node] = state[node]


@kernel
def _accumulate(decay: Floats, rows: Floats) -> None:
    for row in range(1, len(rows)):
        for mode in range(rows.shape[1]):
            rows[row, mode] += decay[row, mode] * rows[row - 1, mode]
