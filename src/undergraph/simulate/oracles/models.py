"""Gaussian graphical models whose covariances are computed when they are asked for."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, Pairs, pair_keys, symmetric_matrix
from undergraph.errors import InputError
from undergraph.queries.oracle import Oracle
from undergraph.simulate.graphs import Seed, generator, random_pairs
from undergraph.simulate.oracles.ancestors import CommonDepth, InverseEntries
from undergraph.simulate.oracles.families import FAMILIES, TREES


@dataclass(eq=False, kw_only=True)
class KnownOracle(Oracle):
    """An oracle with the truth behind it."""

    precision: sp.csr_array

    @property
    def adjacency(self) -> sp.csr_array:
        """The partial correlations."""
        entries, scale = sp.triu(self.precision, 1, format="coo"), np.sqrt(self.precision.diagonal())
        rows, columns = entries.coords
        weights = -entries.data / scale[rows] / scale[columns]
        return symmetric_matrix(self.n_nodes, np.column_stack([rows, columns]), weights)


def precision_oracle(precision: Any) -> KnownOracle:
    """The oracle for the inverse of any sparse, symmetric, positive definite matrix."""
    matrix = sp.csr_array(precision, dtype=float, copy=True)
    matrix.eliminate_zeros()
    if matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix.data).all() or (matrix != matrix.T).nnz:
        raise InputError("The precision matrix must be square, finite and exactly symmetric. Pass (K + K.T) / 2.")
    if not (matrix.diagonal() > 0).all():
        raise InputError("The precision matrix must have a positive diagonal.")
    return KnownOracle(InverseEntries(matrix), matrix.shape[0], precision=matrix)


def dominant_precision(n_nodes: int, pairs: Pairs, sizes: Floats | None = None, *, rng: Seed = None) -> sp.csr_array:
    """Entries of random sign, by default of sizes 0.3 to 1, under a diagonal of 1.1 times their sum in each row."""
    random = generator(rng)
    sizes = random.uniform(0.3, 1.0, len(pairs)) if sizes is None else sizes
    couplings = symmetric_matrix(n_nodes, pairs, sizes * random.choice([-1.0, 1.0], len(pairs)))
    sums = abs(couplings).sum(axis=1)
    return sp.csr_array(couplings + sp.diags_array(np.where(sums > 0, 1.1 * sums, 1.0)))


def graph_oracle(kind: str, n_nodes: int, *, n_weak: int = 0, weak_size: float = 1e-3, rng: Seed = None) -> KnownOracle:
    """A `dominant_precision` on one of `FAMILIES`, with shuffled labels and up to `n_weak` weak edges anywhere."""
    _check(kind, FAMILIES, n_nodes)
    random = generator(rng)
    pairs, weak = np.sort(FAMILIES[kind](n_nodes, random), axis=1), random_pairs(n_nodes, random, n_weak)
    weak = weak[~np.isin(pair_keys(weak), pair_keys(pairs))]
    sizes = np.concatenate([random.uniform(0.3, 1.0, len(pairs)), np.full(len(weak), weak_size)])
    shuffled = random.permutation(n_nodes)[np.concatenate([pairs, weak])]
    return precision_oracle(dominant_precision(n_nodes, shuffled, sizes, rng=random))


def tree_oracle(
    kind: str,
    n_nodes: int,
    *,
    correlations: tuple[float, float] = (0.3, 0.9),
    logarithmic: bool = False,
    unit_variances: bool = False,
    rng: Seed = None,
) -> KnownOracle:
    """One of `TREES` with shuffled labels, whose edges' correlations have random signs and sizes in a range."""
    _check(kind, TREES, n_nodes)
    if not 0 < correlations[0] <= correlations[1] < 1:
        raise InputError(f"correlations must be (low, high) with 0 < low <= high < 1; it is {correlations!r}.")
    random = generator(rng)
    parent = np.concatenate([[-1], TREES[kind](n_nodes, random)])
    lengths = -np.log(random.uniform(*correlations, n_nodes))
    # Lengths are whole multiples of a unit, so that the difference of two large depths loses no digit.
    unit = 2.0 ** (np.ceil(np.log2(lengths.sum())) - 60)
    steps = np.maximum(lengths // unit, 1).astype(np.int64)
    tree = CommonDepth(parent, steps)
    label = random.permutation(n_nodes)
    signs = random.choice([-1.0, 1.0], n_nodes)
    log_deviations = np.zeros(n_nodes) if unit_variances else random.uniform(-0.7, 0.7, n_nodes)
    records = np.empty(n_nodes, [("position", np.int64), ("depth", np.int64), ("sign", float), ("scale", float)])
    records["position"][label], records["depth"][label] = tree.position, tree.depth
    records["sign"], records["scale"] = signs, log_deviations

    def answer(rows: Ints, columns: Ints) -> Any:
        first, second = records.take(rows), records.take(columns)
        shared = tree.between(first["position"], second["position"], first["depth"])
        logs = first["scale"] + second["scale"] - (first["depth"] + second["depth"] - 2 * shared) * unit
        return (first["sign"] * second["sign"], logs) if logarithmic else first["sign"] * second["sign"] * np.exp(logs)

    pairs, edge_lengths = label[np.column_stack([parent[1:], np.arange(1, n_nodes)])], steps[1:] * unit
    diagonal = 1 + np.bincount(pairs.ravel(), np.repeat(1 / np.expm1(2 * edge_lengths), 2), n_nodes)
    scale = signs * np.exp(-log_deviations)
    couplings = symmetric_matrix(n_nodes, pairs, -scale[pairs].prod(axis=1) / (2 * np.sinh(edge_lengths)))
    precision = sp.csr_array(couplings + sp.diags_array(diagonal * scale**2))
    return KnownOracle(answer, n_nodes, logarithmic=logarithmic, precision=precision)


def with_noise(oracle: KnownOracle, error: float, *, rng: Seed = None) -> KnownOracle:
    """The slides' noisy oracle: each entry is off by a fixed amount below `error`, which the oracle states."""
    salts = generator(rng).integers(1, 2**63, size=2, dtype=np.uint64) | np.uint64(1)

    def answer(rows: Ints, columns: Ints) -> Floats:
        mixed = pair_keys(np.sort(np.column_stack([rows, columns]), axis=1) + 1).astype(np.uint64) * salts[0]
        mixed = (mixed ^ (mixed >> np.uint64(32))) * salts[1]
        return oracle.entries(rows, columns) + error * (mixed / 2.0**63 - 1)

    return replace(oracle, function=answer, logarithmic=False, absolute_error=error)


def _check(kind: str, kinds: dict[str, Any], n_nodes: int) -> None:
    if kind not in kinds:
        raise InputError(f"Unknown graph {kind!r}. Choose from {', '.join(kinds)}.")
    if n_nodes < 2:
        raise InputError(f"A graph needs at least 2 nodes; {n_nodes} were asked for.")
