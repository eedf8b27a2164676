"""Starting graphs: the clear entries of K, and of its roots."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from undergraph.arrays import Floats, Mask
from undergraph.processes.laws import Law, Polynomial, ShiftedCount
from undergraph.processes.model import ERROR, LOOP, UNIT, Model, Point, typical_degrees
from undergraph.processes.objective import ProcessFit, imitation

CLEAR_Z = 2.5


@dataclass(frozen=True)
class Symmetrised:
    """An estimate of f(W) = D^-1 K D. It is symmetric, unless it is meant for a directed fit."""

    matrix: Floats
    std_error: Floats
    units: Floats
    """The diagonal of D."""

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        return np.linalg.eigh((self.matrix + self.matrix.T) / 2)

    @cached_property
    def may_be_a_square(self) -> bool:
        """Whether no eigenvalue is clearly negative, as is the case when all gaps are even."""
        values, vectors = self.spectrum
        noise = np.sqrt(vectors[:, 0] ** 2 @ np.sum(self.std_error**2, axis=1))
        return bool(values[0] > -CLEAR_Z * noise)


def root_of(rough: Symmetrised, order: int, *, directed: bool) -> Floats:
    """A real matrix whose power of this order is about f(W)."""
    if order == 1:
        return rough.matrix
    if directed:
        values, vectors = np.linalg.eig(rough.matrix)
        sign = np.where(values.real < 0, -1, 1)
        return (vectors * sign * (sign * values + 0j) ** (1 / order) @ np.linalg.pinv(vectors)).real
    values, vectors = rough.spectrum
    if order % 2:
        return (vectors * np.sign(values) * np.abs(values) ** (1 / order)) @ vectors.T
    return _sparsest_signs(np.maximum(values, 0) ** (1 / order), vectors)


def _sparsest_signs(sizes: Floats, vectors: Floats) -> Floats:
    """Choose the eigenvalues' signs, one flip at a time, for small entries and above all a small diagonal."""
    n_nodes, random = len(sizes), np.random.default_rng(0)
    price = 1 + 2 * np.eye(n_nodes)
    best, least = np.zeros_like(price), np.inf
    for _ in range(1 + 400 // (n_nodes + 20)):
        values = sizes * random.choice([-1.0, 1.0], n_nodes)
        matrix = (vectors * values) @ vectors.T
        cost, improved = np.vdot(price, np.abs(matrix)), True
        while improved:
            improved = False
            for a in reversed(range(n_nodes)):
                flipped = matrix - 2 * values[a] * vectors[:, a] * vectors[:, a, None]
                if (lower := np.vdot(price, np.abs(flipped))) < cost * (1 - 1e-6):
                    matrix, cost, improved, values[a] = flipped, lower, True, -values[a]
        if cost < least:
            best, least = matrix, cost
    return best if best.sum() >= 0 else -best


def start_from(model: Model, rough: Symmetrised, guess: Floats, laws: list[Law]) -> ProcessFit:
    """Keep the clear entries of a guess at W, and fit them under whichever of the laws suits them best."""
    space, n_nodes = model.space, model.space.n_nodes
    support = _clear_pairs(model, rough, guess)
    pairs, nodes = space.pairs[support], np.zeros((ERROR + 1, n_nodes))
    nodes[UNIT] = 0.0 if model.is_walk else np.log(rough.units)
    if model.is_walk:
        root_degrees = np.sqrt(typical_degrees(model))
        guess = np.maximum(guess, 1e-4) * root_degrees * root_degrees[:, None]
    nodes[LOOP] = model.loops * guess.diagonal()
    weights = guess[pairs[:, 0], pairs[:, 1]]

    linear = Point(replace(model, law=Polynomial(1)), pairs, weights, np.array([0.0, 1.0]), nodes)
    curve = _curve(linear, rough)
    points = []
    for law in laws:
        factor, parameters = imitation(model, law, *curve)
        points.append(linear.recast(law, factor, parameters, loops=model.loops))
    nearest = min(points, key=lambda point: point.deviance)
    if nearest.deviance == np.inf:
        nearest = linear.recast(ShiftedCount(1, "fixed"), 1.0, np.empty(0), loops=model.loops)
    return ProcessFit.polished(support, nearest)


def _clear_pairs(model: Model, rough: Symmetrised, guess: Floats) -> Mask:
    space, (first, second) = model.space, model.space.pairs.T
    noise = rough.std_error
    if guess is not rough.matrix:
        noise = np.sqrt(np.outer(noise.mean(axis=1), noise.mean(axis=0)))
    strength = (guess / noise)[first, second] * np.sqrt(model.temper)
    strength = strength if space.nonnegative else np.abs(strength)
    support = np.zeros(len(strength), bool)
    support[np.argsort(-strength)[: 2 * space.n_nodes]] = True
    support &= strength > CLEAR_Z
    if model.is_walk:
        distance = np.zeros_like(guess)
        distance[first, second] = np.where(strength > 0, 1 / np.maximum(strength, 1e-9), 0)
        tree = minimum_spanning_tree(distance * (rough.matrix > 0)).toarray() > 0
        if model.directed:
            distance[distance == 0] = np.inf
            tree |= (distance == distance.min(axis=1, keepdims=True)) | (distance == distance.min(axis=0))
            tree &= distance < np.inf
        support |= (tree if model.directed else tree | tree.T)[first, second]
    return support | space.required


def _curve(linear: Point, rough: Symmetrised) -> tuple[Floats, Floats]:
    """W's eigenvalues, and what the data say of f at each."""
    if not linear.model.directed:
        return linear.eigenvalues, np.sum(linear.vectors * (rough.matrix @ linear.vectors), axis=0)
    powers = np.array([np.linalg.matrix_power(linear.matrix, k).ravel() for k in range(4)])
    eigenvalues = np.linalg.eigvals(linear.matrix)
    return eigenvalues, np.polynomial.polynomial.polyval(
        eigenvalues, np.linalg.lstsq(powers.T, rough.matrix.ravel())[0]
    )
