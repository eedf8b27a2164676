"""Split a correlation into common factors and a remainder, by estimating each in turn.

A large eigenvalue alone proves nothing: hubs and smooth fields have them too. A cheap Markov graph of the remainder
takes back its own modes, and a factor is what stays stronger than that graph allows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats
from undergraph.covariance import SampleCorrelation
from undergraph.factors.components import (
    Components,
    Moments,
    deviance,
    is_pervasive,
    model_precision,
    noise_edge,
    observed_hubs,
)
from undergraph.likelihood.factors import precision_beside_factors
from undergraph.limits import DENSE_NODES, SAMPLED_NODES, SMALL_NODES
from undergraph.problem import GraphEstimate, Options
from undergraph.wide.markov import Screen
from undergraph.wide.sign_consistent import fit_sign_consistent

_MAX_FACTORS = 20
_NODES_PER_FACTOR = 6
_ABOVE_NOISE = 1.6
"""The least strength of a factor, over the noise edge. The slow modes of a graph that is nearly right stay below."""
_STRICT_SAMPLES = 200
_ROUNDS = 6


@dataclass(frozen=True)
class Split:
    """A graph's precision, with the components that are strongest against it; the first `count` are factors."""

    precision: Any
    components: Components
    count: int

    @property
    def factors(self) -> Components:
        return self.components.first(self.count)


class Alternation:
    """The splits of one correlation. Variation along a `lost` direction is a factor whose loadings are known."""

    def __init__(
        self, correlation: SampleCorrelation, lost: Floats | None, options: Options, allocate: Callable[..., Floats]
    ) -> None:
        self.correlation, self.lost, self.moments = correlation, lost, Moments.of(correlation)
        self.n_nodes, self.n_samples = correlation.n_nodes, correlation.n_samples
        self.noise_edge = noise_edge(self.n_nodes, self.n_samples)
        self._strict = min(self.n_samples, _STRICT_SAMPLES * max(1, math.log(self.n_nodes, 100)))
        self.weakest_edge = (
            math.sqrt(math.log(self.n_nodes) / _STRICT_SAMPLES) if self._strict < self.n_samples else 1.0
        )
        """The partial correlation below which an edge may only stand in for a factor."""
        self.options, self._allocate = replace(options, nonnegative=False), allocate

    def with_count(self, count: int) -> Split:
        return self._settled(self._principal(count), prune=False)

    def proposed(self) -> Split | None:
        """Add factors down to the widest gap in the strengths, for as long as there is one; None if none stays.

        The modes of a smooth field fall off without a gap, and would otherwise all pass for factors.
        """
        if not self.n_spikes:
            return None
        split, count, sizes = Split(None, self._spikes, 0), 0, self._spikes.strength[: self.n_spikes + 1]
        if np.max(sizes[:-1] / sizes[1:]) < _ABOVE_NOISE**3:  # The gap may show only once the graph has its own modes.
            split = self._settled(self._principal(self.n_spikes), prune=True)
        while further := self._widest_gap(split.components.strength, count):
            if count + further != split.count:
                split = self._settled(self._principal(count + further), prune=True)
                split = self.against(split.precision, Split(None, self._spikes, split.count))
            if split.count <= count:
                break
            count = split.count
        return split if count and split.count == count else None

    def _widest_gap(self, strength: Floats, count: int) -> int:
        """How many strengths after the first `count` lie above the widest gap; 0 if there is no clear one.

        Beside factors that are known, a smooth field's own top mode stands out a little, so the gap must be wider.
        """
        strength = strength[count : (self._most if count else self.n_spikes) + 1]
        ratios = strength[:-1] / np.maximum(strength[1:], self.noise_edge)
        return int(np.argmax(ratios)) + 1 if len(ratios) and ratios.max() > _ABOVE_NOISE ** (2 if count else 1) else 0

    def remainder(self, split: Split) -> tuple[SampleCorrelation, Floats]:
        """The correlation that the factors leave, and each column's remaining deviation."""
        return self._completed(split.precision).without(split.factors, self.n_samples - split.count, self._new_room())

    def against(self, precision: Any, split: Split | None = None) -> Split:
        """The likeliest factors for a graph's precision, starting from those of `split`."""
        split = split or Split(precision, self._spikes, 0)
        components = self._completed(precision).components(precision, split.components.covariances, 3)
        return Split(precision, components, split.count)

    def deviance(self, precision: Any, count: int) -> float:
        """That of a graph with its likeliest factors, over the directions that were not lost. It forms the matrix."""
        completed = self._completed(precision)
        matrix = completed.array if completed.is_matrix else (completed.array @ completed.array.T).astype(float)
        lost = 0.0 if self.lost is None else math.log((self.lost.T @ (precision @ self.lost)).item())
        return self.n_samples * (deviance(matrix, precision, count) + lost)

    def refined(self, split: Split, estimate: GraphEstimate, deviation: Floats) -> Split | None:
        """The factors under a full fit of the remainder, if they differ from those of `split`.

        With few columns, edges and loadings trade against each other too much for taking turns, so both move at once.
        """
        if self.n_nodes <= SMALL_NODES:
            matrix, count = self.correlation.matrix, split.count
            if self.lost is not None:  # A direction that is lost is one along which a factor drowns all else.
                matrix, count = matrix + 1e3 * self.lost @ self.lost.T / np.mean(self.lost**2), count + 1
            units, rest = np.outer(deviation, deviation), self.remainder(split)[0].matrix
            joint = precision_beside_factors(matrix / units, rest, self.n_samples, count, self.options, estimate)
            precision = None if joint is None else joint / units
        elif self.n_nodes <= DENSE_NODES or estimate.precision is not None:
            precision = model_precision(estimate, deviation)
        else:
            return None
        if precision is None:
            return None
        moved = self.against(precision, split)
        ran_away = not moved.components.strength[0] < 100 * split.components.strength[0]
        return None if ran_away or self._has_settled(split, moved) else moved

    @cached_property
    def n_spikes(self) -> int:
        """The principal components, down to the last that rises above the noise and loads on most columns."""
        if not self._most:
            return 0
        if self.n_nodes > 2 * SAMPLED_NODES and not self.moments.is_matrix:
            some = Moments(np.ascontiguousarray(self.moments.array[:: self.n_nodes // SAMPLED_NODES]), False)
            if some.principal(1).strength[0] < 1.3 * noise_edge(len(some.array), self.n_samples):
                return 0
        spikes = self._spikes
        left = np.maximum(1 - (np.cumsum(spikes.strength) - spikes.strength) / self.n_nodes, 0)
        sizes = np.abs(spikes.covariances)
        least = np.maximum(2 * np.sqrt(left / self.n_samples), 0.35 * np.sqrt(np.mean(sizes**2, axis=0)))
        found = (np.median(sizes, axis=0) > least) & (spikes.strength > _ABOVE_NOISE * self.noise_edge * left)
        return int(np.flatnonzero(found[: self._most]).max(initial=-1)) + 1

    @property
    def _most(self) -> int:
        affordable = int(min(_MAX_FACTORS, (min(self.n_nodes, self.n_samples) - 1) // _NODES_PER_FACTOR))
        return affordable if self.n_nodes >= 2 * _NODES_PER_FACTOR else 0

    @cached_property
    def _spikes(self) -> Components:
        return self.moments.principal(self._most)

    @cached_property
    def _room(self) -> Floats | None:
        return self._new_room()

    def _new_room(self) -> Floats | None:
        return None if self.moments.is_matrix else self._allocate(self.moments.array.shape, np.float32)

    def _completed(self, precision: Any) -> Moments:
        return self.moments if self.lost is None else self.moments.restored(self.lost, precision, self._room)

    def _principal(self, count: int) -> Split:
        """A first guess: the columns are independent, given so many principal components."""
        spikes = self.moments.principal(count)
        left = max(self.n_nodes - spikes.strength[:count].sum(), 1e-6) / (self.n_nodes - count)
        precision = sp.eye_array(self.n_nodes, format="csr") / left
        split = Split(precision, spikes._replace(strength=spikes.strength / left), count)
        return split if self.lost is None else self.against(precision, split)

    def _settled(self, split: Split, *, prune: bool) -> Split:
        """Alternate between the graph and the factors; with `prune`, drop those that the graph takes over.

        The graph is the sign-consistent one, told of few rows, which is quick and holds strong edges only. With weak
        ones it would patch the errors of the loadings, which would then stay.
        """
        for _ in range(_ROUNDS):
            correlation, deviation = self._completed(split.precision).without(split.factors, self._strict, self._room)
            graph = fit_sign_consistent(correlation, self.options, Screen(correlation, self.options))
            before, split = split, self.against(model_precision(graph, deviation), split)
            if prune and not (split := self._pruned(split)).count:
                break
            if split.count == before.count and self._has_settled(before, split):
                break
        return split

    def _pruned(self, split: Split) -> Split:
        if self.n_nodes > SMALL_NODES and (hubs := observed_hubs(split.factors, split.precision)):
            return self._principal(max(split.count - hubs, 0))
        strength = split.factors.strength / self.noise_edge
        split = replace(split, count=int(np.count_nonzero(strength > _ABOVE_NOISE)))
        dominant = self.n_dominant(split)
        while split.count > dominant and not is_pervasive(split.factors, dominant):
            split = replace(split, count=split.count - 1)
        return split

    def n_dominant(self, split: Split) -> int:
        """The factors that no filter could imitate: their strength grows with the columns, and a slow mode's not."""
        return int(np.count_nonzero(split.factors.strength > min(18, 0.6 * self.n_nodes) * self.noise_edge))

    def _has_settled(self, before: Split, after: Split) -> bool:
        """Whether the deviance between two estimates of what is removed is a tenth of the loadings' own noise."""
        old, new = before.factors, after.factors
        overlap = new.weights.T @ old.covariances
        moved = float(np.maximum(1 - np.vecdot(overlap, overlap), 0) @ new.strength)
        if self.lost is not None:
            old_pull, new_pull = (split.precision @ self.lost for split in (before, after))
            shift = new_pull / (self.lost.T @ new_pull) - old_pull / (self.lost.T @ old_pull)
            moved += float((shift.T @ self.moments.times(shift) * (self.lost.T @ new_pull)).item())
        return self.n_samples * moved < self.n_nodes / 10
