"""K = D f(W) D^-1 at one value of the parameters, with its derivatives."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, Mask, Pairs
from undergraph.likelihood.spectral import Expansion
from undergraph.problem import Options
from undergraph.processes.directions import Directions
from undergraph.processes.evidence import Evidence, Regression, TransitionCounts
from undergraph.processes.laws import Law
from undergraph.search import PairSpace

LOOP, UNIT, ERROR = range(3)
"""The rows of `Point.nodes`: W's diagonal, log D, and the variance of the observation error."""
UNIT_PRECISION = 0.25
_PRIOR_PRECISION = np.array([[1.0], [UNIT_PRECISION], [4.0]])
"""A weak pull of a series' node parameters toward zero, for what the data leave open."""
_RANK_TOLERANCE = 1e-3
_MOST_POWERS = 96
"""Gaps longer than this are outside the domain of a directed model."""
_MOST_TERMS = 8
EDGES_FOR_A_NODE = 8


@dataclass(frozen=True)
class Model:
    """What is fitted to the evidence.

    For a chain the weights are those of a random walk: dividing each row by its sum gives the one-step matrix.
    """

    evidence: Evidence
    space: PairSpace
    law: Law
    options: Options
    directed: bool = False
    loops: bool = False
    temper: float = 1.0
    """The share of the evidence that is believed. Little of it lets a rough filter find a rough graph."""

    @property
    def n_samples(self) -> float:
        return self.temper * self.evidence.n_samples

    @property
    def is_walk(self) -> bool:
        return isinstance(self.evidence, TransitionCounts)

    @property
    def error_effect(self) -> Floats | None:
        return self.evidence.error_effect if isinstance(self.evidence, Regression) else None

    @property
    def most_edges(self) -> int:
        """A budget that bounds the time of a fit; a step costs the square of the edges, or more."""
        return max(250 if self.is_walk else 600, EDGES_FOR_A_NODE * self.space.n_nodes) + int(self.space.required.sum())

    @cached_property
    def node_rows(self) -> list[int]:
        """The rows of node parameters that are free. A directed W absorbs the units."""
        units = isinstance(self.evidence, Regression) and not self.directed
        return [row for row, free in enumerate([self.loops, units, self.error_effect is not None]) if free]


class _Filtered(NamedTuple):
    """A function of a matrix, in the form that its derivatives need: f(A) moves by sum_r s_r P_r dA P_r."""

    expansion: Expansion
    by_parameter: Floats


class Point:
    """The model at given parameters. Outside the filter's domain its deviance is infinite."""

    def __init__(self, model: Model, pairs: Pairs, weights: Floats, parameters: Floats, nodes: Floats) -> None:
        self.model, self.pairs, self.weights, self.parameters, self.nodes = model, pairs, weights, parameters, nodes
        self.matrix = np.diag(nodes[LOOP])
        """W, which is symmetric unless the model is directed."""
        self.matrix[pairs[:, 0], pairs[:, 1]] = weights
        if not model.directed:
            self.matrix[pairs[:, 1], pairs[:, 0]] = weights
        with np.errstate(all="ignore"):
            self.units = self._normalise_walk() if model.is_walk else np.exp(nodes[UNIT])
            self.deviance = self._deviance() if np.isfinite(self.matrix).all() else np.inf

    def _normalise_walk(self) -> Floats:
        """Divide by the degrees. A state with no edge stays where it is, with a typical degree."""
        self.degree = self.matrix.sum(axis=1)
        alone = np.flatnonzero(self.degree <= 0)
        self.matrix[alone, alone] = self.degree[alone] = typical_degrees(self.model)[alone] if len(alone) else 0
        if self.model.directed:
            self.matrix /= self.degree[:, None]
            return np.ones(len(self.degree))
        units = self.degree**-0.5
        self.matrix *= units * units[:, None]
        return units

    def _deviance(self) -> float:
        model = self.model
        if model.directed:
            self._series = model.law.series(self.parameters, _MOST_POWERS)
            if len(self._series[0]) >= _MOST_POWERS and self._series[0][-_MOST_TERMS:].sum() > _RANK_TOLERANCE:
                return np.inf
            self._powers = _matrix_powers(self.matrix, len(self._series[0]))
            filtered = np.tensordot(self._series[0], self._powers, 1)
        else:
            self.eigenvalues, self.vectors = np.linalg.eigh(self.matrix)
            self._terms = model.law.terms(self.eigenvalues, self.parameters)
            filtered = (self.vectors * self._terms.value) @ self.vectors.T
        self._ratio = self.units[:, None] / self.units
        self.transition = filtered * self._ratio
        """K."""
        self.predicted = self._observed(self.transition)
        penalty = 0.0 if model.is_walk else float(np.sum(_PRIOR_PRECISION * self.nodes**2))
        deviance = model.temper * model.evidence.deviance(self.predicted) + penalty
        return deviance if np.isfinite(deviance) else np.inf

    def _observed(self, matrices: Floats) -> Floats:
        """What the evidence estimates in place of K, which differs only by observation error."""
        effect = self.model.error_effect
        return matrices if effect is None else matrices @ (np.eye(*effect.shape) - self.nodes[ERROR][:, None] * effect)

    def recast(self, law: Law, factor: float, parameters: Floats, *, loops: bool) -> "Point":
        """The same graph under another model, with W multiplied by `factor`."""
        nodes = self.nodes.copy()
        nodes[LOOP] *= factor * loops
        return Point(replace(self.model, law=law, loops=loops), self.pairs, factor * self.weights, parameters, nodes)

    def with_even_rows(self) -> "Point":
        """The same directed walk with a typical weight of 1 in every row, so that one prior can describe them all."""
        source, n_nodes = self.pairs[:, 0], len(self.matrix)
        total, squares = (np.bincount(source, self.weights**power, n_nodes) for power in (1, 2))
        factor = np.divide(total, squares, np.ones(n_nodes), where=squares > 1e-200)
        return Point(self.model, self.pairs, self.weights * factor[source], self.parameters, self.nodes * factor)

    @cached_property
    def curve(self) -> tuple[Floats, Floats]:
        """W's eigenvalues, and f at each."""
        if not self.model.directed:
            return self.eigenvalues, self._terms.value
        eigenvalues = np.linalg.eigvals(self.matrix)
        return eigenvalues, np.polynomial.polynomial.polyval(eigenvalues, self._series[0])

    def _filtered(self) -> _Filtered:
        if self.model.directed:
            coefficients, by_parameter = self._series
            size = len(coefficients) - 1
            hankel = np.append(coefficients[1:], np.zeros(size))[np.add.outer(np.arange(size), np.arange(size))]
            factors, profiles = np.linalg.eigh(hankel)
            kept = np.argsort(-np.abs(factors))[:_MOST_TERMS]
            kept = kept[np.abs(factors[kept]) > _RANK_TOLERANCE * np.abs(factors).max()]
            expansion = Expansion(factors[kept], np.tensordot(profiles.T[kept], self._powers[:size], 1))
            return _Filtered(expansion, np.tensordot(by_parameter, self._powers, 1))
        t, (value, slope, sensitivity) = self.eigenvalues, self._terms
        apart = t[:, None] - t
        near = np.abs(apart) < 1e-6
        differences = np.where(near, (slope[:, None] + slope) / 2, (value[:, None] - value) / (apart + near))
        by_parameter = (self.vectors * sensitivity[:, None, :]) @ self.vectors.T
        return _Filtered(Expansion.of(differences, self.vectors, _RANK_TOLERANCE), by_parameter)

    @cached_property
    def _shared(self) -> tuple[Directions, int]:
        """The directions of all parameters but the pairs, and the number of terms that a pair takes."""
        model, n_nodes = self.model, len(self.matrix)
        expansion, by_parameter = self._filtered()
        rank, factors = len(expansion.factors), expansion.matrices * self._ratio
        left, right = [factors.transpose(0, 2, 1) * expansion.factors[:, None, None]], [factors]
        baseline = np.empty((0, 0, 0))
        if model.is_walk:
            left[0] = left[0] / self.degree[:, None]
            baseline = _by_node([self.matrix * self._ratio @ factors])
        else:
            left[0], right[0] = left[0] * self.units[:, None], self._observed(factors / self.units[:, None])
        spans = {LOOP: (0, rank)}
        if UNIT in model.node_rows:
            left.append(np.array([np.eye(n_nodes), -self.transition.T]))
            right.append(np.array([self.predicted, self._observed(np.eye(n_nodes))]))
            spans[UNIT] = (rank, rank + 2)
        if model.error_effect is not None:
            first = sum(map(len, left))
            left.append(-self.transition.T[None])
            right.append(model.error_effect[None])
            spans[ERROR] = (first, first + 1)
        each_node = np.repeat(np.arange(n_nodes)[:, None], 2, axis=1)
        table = np.vstack(
            [_table(each_node[:0], (0, 0), 1), *(_table(each_node, spans[row], 1) for row in model.node_rows)]
        )
        dense = self._observed(by_parameter * self._ratio)
        return Directions(_by_node(left), _by_node(right), baseline, table, dense), rank

    def directions(self, pairs: Pairs) -> Directions:
        """The derivatives of `predicted`: in the pairs' weights, the node parameters, then the filter's parameters."""
        shared, rank = self._shared
        table = np.vstack([_table(pairs, (0, rank), 1 if self.model.directed else 2), shared.table])
        return Directions(shared.left, shared.right, shared.baseline, table, shared.dense)

    @cached_property
    def _gradient(self) -> Floats:
        return self.model.evidence.gradient(self.predicted)

    def pair_scores(self, pairs: Pairs) -> Floats:
        """Each pair's gradient over a rough root of its information."""
        shared, rank = self._shared
        gradient, information = np.zeros_like(self.matrix), np.full_like(self.matrix, 1e-12)
        for term in range(rank):
            left, right = shared.left[:, term], shared.right[:, term]
            carried = left @ self._gradient
            gradient += carried @ right.T
            if self.model.is_walk:
                gradient -= np.sum(carried * shared.baseline[:, term], axis=1)[:, None]
            information += self.model.evidence.rough_information(self.predicted, left, right)
        if not self.model.directed:
            gradient, information = gradient + gradient.T, information + information.T
        return (gradient / np.sqrt(information))[pairs[:, 0], pairs[:, 1]]

    def system(self, pairs: Pairs, weights: Floats) -> tuple[Floats, Floats]:
        """The Fisher information and gradient in the order of `directions`, with the bounds that bind held fast."""
        model, directions = self.model, self.directions(pairs)
        information = model.temper * model.evidence.information(self.predicted, directions, model.options)
        gradient = model.temper * directions.along(self._gradient[None])[0]
        k, n_nodes = len(pairs), len(self.matrix)
        of_nodes = np.arange(k, len(directions.table))
        if model.is_walk:
            self._hold_degrees(information, pairs, weights)
        else:
            precision = np.repeat(_PRIOR_PRECISION[model.node_rows], n_nodes)
            information[of_nodes, of_nodes] += precision
            gradient[of_nodes] -= precision * self.nodes[model.node_rows].ravel()
        if model.law.absorbs_scale:
            self._hold_filter(information, weights)
        held = k + np.flatnonzero(self._at_bounds()[len(self.weights) :] & (gradient[k:] <= 0))
        return _hold_fast(information, gradient, held)

    def _hold_degrees(self, information: Floats, pairs: Pairs, weights: Floats) -> None:
        """A walk ignores a common factor on the weights that leave one state or, if undirected, lie in one component.

        Their sum is made as certain as the count of the steps along them.
        """
        model, n_nodes = self.model, len(self.matrix)
        assert isinstance(model.evidence, TransitionCounts)
        groups = np.arange(n_nodes) if model.directed else _components(self.eigenvalues, self.vectors)
        member = groups[pairs[:, 0]]
        if model.loops:
            member, weights = np.append(member, groups), np.append(weights, self.nodes[LOOP])
        total, steps = np.bincount(member, weights, n_nodes), np.bincount(groups, model.evidence.visits[:, 0], n_nodes)
        strength = np.divide(model.temper * steps + 1, total**2, np.zeros(n_nodes), where=total > 0)
        information[: len(member), : len(member)] += (member[:, None] == member) * strength[member]

    def _hold_filter(self, information: Floats, weights: Floats) -> None:
        """Stop the filter's parameters from changing in the one way that changes nothing."""
        first = len(information) - len(self.parameters)
        block = information[first:, first:]
        if self.model.law.is_gap_law:
            block += block.diagonal().mean()
        if not self.model.is_walk and weights.any():
            along_scale = information[:, : len(weights)] @ weights
            block += np.outer(along_scale[first:], along_scale[first:]) / (
                along_scale[: len(weights)] @ weights + 1e-12
            )

    @cached_property
    def _values(self) -> Floats:
        return np.concatenate([self.weights, self.nodes[self.model.node_rows].ravel(), self.parameters])

    @cached_property
    def _lower(self) -> Floats:
        model = self.model
        floor = 0.0 if model.is_walk else -np.inf
        by_row = np.array([floor, -np.inf, 0.0])[model.node_rows]
        return np.concatenate([np.full(len(self.weights), floor), np.repeat(by_row, len(self.matrix)), model.law.lower])

    def _at_bounds(self) -> Mask:
        return self._values <= self._lower

    def own_system(self) -> tuple[Floats, Floats]:
        """`system` on the point's own pairs, with every bound held that a Newton step would cross at once."""
        information, gradient = self.system(self.pairs, self.weights)
        at_bounds = self._at_bounds()
        held = at_bounds & (gradient <= 0)
        information, gradient = _hold_fast(information, gradient, np.flatnonzero(held))
        while (at_bounds & ~held).any():
            ridged = information + np.diag(1e-6 * information.diagonal() + 1e-9)
            crossing = at_bounds & ~held & (np.linalg.solve(ridged, gradient) < 0)
            if not crossing.any():
                break
            held |= crossing
            information, gradient = _hold_fast(information, gradient, np.flatnonzero(crossing))
        return information, gradient

    def moved(self, step: Floats) -> "Point":
        values, k = np.maximum(self._values + step, self._lower), len(self.weights)
        first = len(values) - len(self.parameters)
        nodes = self.nodes.copy()
        nodes[self.model.node_rows] = values[k:first].reshape(-1, len(self.matrix))
        return Point(self.model, self.pairs, values[:k], values[first:], nodes)


def typical_degrees(model: Model) -> Floats:
    """The row sums that a walk's weights are scaled to: 1 if it is directed, else in proportion to the visits."""
    assert isinstance(model.evidence, TransitionCounts)
    seen = model.evidence.counts.sum(axis=0) + model.evidence.visits[:, 0] + 1
    return np.ones(len(seen)) if model.directed else seen / seen.mean()


def _hold_fast(information: Floats, gradient: Floats, held: Ints) -> tuple[Floats, Floats]:
    """Change a system, in place, so that its step leaves these parameters alone."""
    if len(held):
        information[held], information[:, held], gradient[held] = 0.0, 0.0, 0.0
        information[held, held] = 1.0
    return information, gradient


def _components(eigenvalues: Floats, vectors: Floats) -> Ints:
    """For each state of a reversible walk, the first state of its component; eigenvalue 1 has a vector on each."""
    steady = vectors[:, eigenvalues > 1 - 1e-10]
    return np.argmax(steady @ steady.T > 1e-10, axis=1)


def _matrix_powers(matrix: Floats, count: int) -> Floats:
    powers = np.empty((count, *matrix.shape))
    powers[0] = np.eye(len(matrix))
    factor = sp.csr_array(matrix) if np.count_nonzero(matrix) < matrix.size / 30 else matrix
    for power in range(1, count):
        powers[power] = factor @ powers[power - 1]
    return powers


def _by_node(stacks: list[Floats]) -> Floats:
    return np.ascontiguousarray(np.concatenate(stacks).transpose(1, 0, 2))


def _table(pairs: Pairs, span: tuple[int, int], sides: int) -> Ints:
    return np.column_stack([np.tile(span, (len(pairs), 1)), pairs, np.full(len(pairs), sides)]).astype(np.int64)
