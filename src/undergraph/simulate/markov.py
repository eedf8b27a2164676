"""Gaussian graphical models with known graphs, up to millions of variables."""

import os
from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular

from undergraph.arrays import Floats, Pairs, symmetric_matrix
from undergraph.errors import InputError
from undergraph.filters import spectral_range
from undergraph.simulate import graphs
from undergraph.simulate.graphs import Seed, generator
from undergraph.simulate.samples import gaussian_samples
from undergraph.simulate.truth import Simulation

Random = np.random.Generator
RACE_GRAPHS = ("tree", "grid", "random")
_DENSE_NODES = 3000
_CELLS_PER_BATCH = 2**27


def _signed(low: float, high: float, count: int, rng: Random) -> Floats:
    return rng.uniform(low, high, count) * rng.choice([-1.0, 1.0], count)


def _identity_minus(weights: sp.csr_array) -> sp.csr_array:
    return sp.csr_array(sp.eye_array(weights.shape[0]) - weights)


def _tree_precision(pairs: Pairs, correlations: Floats) -> sp.csr_array:
    n_nodes, entries = len(pairs) + 1, correlations / (1 - correlations**2)
    diagonal = 1 + np.bincount(pairs.ravel(), np.repeat(entries * correlations, 2), n_nodes)
    return sp.csr_array(sp.diags_array(diagonal) - symmetric_matrix(n_nodes, pairs, entries))


def _tree(n_nodes: int, rng: Random) -> sp.csr_array:
    return _tree_precision(graphs.tree_pairs(n_nodes, rng), _signed(0.3, 0.8, n_nodes - 1, rng))


def _stars(n_nodes: int, rng: Random) -> sp.csr_array:
    children = np.arange(1, n_nodes)
    parents = np.where(children < 5, children - 1, children % 5)
    return _tree_precision(np.column_stack([parents, children]), _signed(0.3, 0.8, n_nodes - 1, rng))


def _chain(n_nodes: int, rng: Random) -> sp.csr_array:
    return _tree_precision(graphs.chain_pairs(n_nodes, rng), np.full(n_nodes - 1, 0.95))


def _grid(n_nodes: int, rng: Random) -> sp.csr_array:
    pairs = graphs.grid_pairs(n_nodes, rng)
    return _identity_minus(symmetric_matrix(n_nodes, pairs, _signed(0.24, 0.24, len(pairs), rng)))


def _field(n_nodes: int, rng: Random) -> sp.csr_array:
    grid = graphs.graph("grid", n_nodes, weights=(1, 1))
    return sp.csr_array(sp.diags_array(grid.sum(axis=1) + 0.01) - grid)


def _degree_normalised(n_nodes: int, pairs: Pairs, rng: Random) -> sp.csr_array:
    degree = np.bincount(pairs.ravel(), minlength=n_nodes)
    weights = symmetric_matrix(n_nodes, pairs, _signed(0.5, 1, len(pairs), rng) / np.sqrt(degree[pairs].prod(axis=1)))
    return _identity_minus(weights * (0.9 / spectral_range(weights)[1]))


def _colliders(n_nodes: int, rng: Random) -> sp.csr_array:
    n_parents = max(n_nodes // 2, 2)
    children = np.arange(n_parents, n_nodes)
    first = rng.integers(n_parents, size=len(children))
    second = (first + rng.integers(1, n_parents, len(children))) % n_parents
    positions = np.tile(children, 2), np.concatenate([first, second])
    slopes = sp.csr_array((_signed(0.6, 0.9, 2 * len(children), rng), positions), shape=(n_nodes, n_nodes))
    return sp.csr_array(_identity_minus(slopes).T @ _identity_minus(slopes))


def _cliques(n_nodes: int, rng: Random) -> sp.csr_array:
    blocks = []
    for start in range(0, n_nodes, 8):
        size = min(8, n_nodes - start)
        upper = np.triu(_signed(0.5, 1, size * size, rng).reshape(size, size), 1)
        weights = upper + upper.T
        blocks.append(np.eye(size) - weights * 0.9 / max(np.linalg.eigvalsh(weights)[-1], 0.5))
    return sp.csr_array(sp.block_diag(blocks))


FAMILIES: dict[str, Callable[[int, Random], sp.csr_array]] = {
    "tree": _tree,
    "grid": _grid,
    "random": lambda n_nodes, rng: _degree_normalised(n_nodes, graphs.random_pairs(n_nodes, rng), rng),
    "hubs": lambda n_nodes, rng: _degree_normalised(n_nodes, graphs.hub_pairs(n_nodes, rng), rng),
    "field": _field,
    "chain": _chain,
    "stars": _stars,
    "colliders": _colliders,
    "cliques": _cliques,
    "empty": lambda n_nodes, rng: sp.csr_array(sp.eye_array(n_nodes)),
}
"""The precision matrices of `wide`."""


def _batches(weights: sp.csr_array, n_samples: int, rng: Random) -> Iterator[Floats]:
    """Rows with precision 1 - weights, a few hundred megabytes at a time."""
    n_nodes = weights.shape[0]
    if n_nodes <= _DENSE_NODES:
        root = np.linalg.cholesky(_identity_minus(weights).toarray())
        yield solve_triangular(root, rng.standard_normal((n_nodes, n_samples)), lower=True, trans="T").T
        return
    size = max(32, _CELLS_PER_BATCH // n_nodes)
    for start in range(0, n_samples, size):
        yield gaussian_samples(weights, lambda t: 1 / (1 - t), min(size, n_samples - start), rng)[0]


def from_precision(
    precision: sp.csr_array, n_samples: int, *, path: str | os.PathLike[str] | None = None, rng: Seed = None
) -> Simulation:
    """Gaussian rows whose partial correlations are those of a sparse precision matrix.

    With `path`, they are written there as a float32 ``.npy`` file, and come back mapped from it.
    """
    if n_samples < 1:
        raise InputError(f"The number of samples must be positive; it is {n_samples}.")
    upper, scale = sp.coo_array(sp.triu(precision, 1)), precision.diagonal() ** -0.5
    pairs = np.column_stack(upper.coords)
    weights = symmetric_matrix(len(scale), pairs, -upper.data * scale[pairs].prod(axis=1))
    batches = _batches(weights, n_samples, generator(rng))
    if path is None:
        return Simulation(np.concatenate(list(batches)), weights)
    with open(path, "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (n_samples, len(scale))}
        np.lib.format.write_array_header_1_0(file, header)
        for batch in batches:
            np.ascontiguousarray(batch, "<f4").tofile(file)
    return Simulation(np.load(path, mmap_mode="r"), weights)


def _check(name: str, choices: tuple[str, ...], n_nodes: int) -> None:
    if name not in choices:
        raise InputError(f"Unknown graph {name!r}. Choose from {', '.join(choices)}.")
    if n_nodes < 2:
        raise InputError(f"A graph needs at least 2 nodes; {n_nodes} were asked for.")


def race(
    graph_kind: str = "random",
    *,
    n_nodes: int = 100,
    n_samples: int = 1000,
    path: str | os.PathLike[str] | None = None,
    rng: Seed = None,
) -> Simulation:
    """Partial correlations of size 0.20 to 0.24 and either sign, on a tree, a grid or a random graph.

    They are shrunk where that is needed to keep the precision's eigenvalues above 0.05.
    """
    _check(graph_kind, RACE_GRAPHS, n_nodes)
    random = generator(rng)
    pairs = graphs.GRAPHS[graph_kind](n_nodes, random)
    weights = symmetric_matrix(n_nodes, pairs, _signed(0.20, 0.24, len(pairs), random))
    if abs(weights).sum(axis=1).max() > 0.95:
        weights = weights * min(1.0, 0.95 / spectral_range(weights)[1])
    return from_precision(_identity_minus(weights), n_samples, path=path, rng=random)


def wide(
    family: str = "grid",
    *,
    n_nodes: int = 1000,
    n_samples: int = 1000,
    path: str | os.PathLike[str] | None = None,
    rng: Seed = None,
) -> Simulation:
    """One of `FAMILIES`, each hard in its own way.

    =============  ==========================================================================
    ``tree``       a random tree with correlations of size 0.3 to 0.8 along its edges
    ``grid``       partial correlations of size 0.24
    ``random``     two edges a node, weaker where degrees are high; many are too weak to find
    ``hubs``       the same, with preferential attachment
    ``field``      a grid's Laplacian plus 0.01: everything is strongly correlated
    ``chain``      correlations of 0.95 along a path
    ``stars``      a tree with five hubs that share all other nodes
    ``colliders``  children of two independent parents, who are linked but not correlated
    ``cliques``    separate complete graphs of eight nodes
    ``empty``      independent variables
    =============  ==========================================================================
    """
    _check(family, tuple(FAMILIES), n_nodes)
    random = generator(rng)
    return from_precision(FAMILIES[family](n_nodes, random), n_samples, path=path, rng=random)
