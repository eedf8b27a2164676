"""Decide how many common factors there are, and estimate them.

A large eigenvalue alone proves nothing: hubs and smooth fields have them too. So the factors are
estimated in turn with a cheap Markov graph, which takes back its own modes. A factor that stays far
stronger than the graph allows is accepted. One in doubt must earn its place in a full fit.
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
from undergraph.likelihood.factors import precision_beside_factors
from undergraph.observations.factors import (
    Components,
    Moments,
    deviance,
    is_pervasive,
    model_precision,
    noise_edge,
    observed_hubs,
)
from undergraph.observations.record import Prepared
from undergraph.parallel import blas_threads
from undergraph.problem import GraphEstimate, Options

_MOST_FACTORS, _MOST_DEGREE = 10, 10
_LEAST_NODES, _SMALL_NODES, _NARROW_NODES = 8, 40, 80
"""Detection starts at the first size. Up to the second, or the third after corrections, no factor is certain."""
_JOINT_NODES, _DENSE_NODES = 48, 400
"""The joint likelihood, and a dense model covariance, are affordable up to these sizes."""
_SAMPLE_NODES, _HUGE_NODES = 4000, 30_000
_POSSIBLE, _WEAKEST_OF_FEW, _CERTAIN = 1.6, 2.5, 18.0
"""Strengths, over the noise edge. The slow modes of a non-Markov filter fall between the first and the last."""


@dataclass(frozen=True)
class _Guess:
    """A graph's precision, with the components that are strongest against it; the first `count` are factors."""

    precision: Any
    components: Components
    count: int
    n_edges: int = 0
    n_strong_edges: int = 0
    settled_count: int = -1
    """The count for which further rounds would change nothing."""

    @property
    def factors(self) -> Components:
        return self.components.first(self.count)


@dataclass(frozen=True)
class FactorFit:
    estimate: GraphEstimate
    correlation: SampleCorrelation
    deviation: Floats
    """What the factors leave of each variable."""
    guess: _Guess | None = None

    @property
    def count(self) -> int:
        return self.guess.count if self.guess else 0


class FactorSearch:
    """`detect` and `force` give the fit; `solve` is called as seldom as the evidence allows."""

    def __init__(
        self, prepared: Prepared, options: Options, solve: Callable[[SampleCorrelation], GraphEstimate]
    ) -> None:
        self.correlation, self.lost = prepared.correlation, prepared.lost
        self.moments = Moments.of(self.correlation)
        self.size, self.n = self.correlation.n_nodes, self.correlation.n_samples
        self.edge = noise_edge(self.size, self.n)
        self.strict = min(self.n, max(200, 43 * math.log(self.size)))
        self.solve = solve
        self.corrected = bool(prepared.steps)
        self.options = replace(options, nonnegative=False, fdr=None)

    def detect(self) -> FactorFit:
        if self.size < _LEAST_NODES or (self.size <= _SMALL_NODES and _is_clean(self.plain)):
            return self.plain
        guess = self.candidates()
        if guess is None or (_SMALL_NODES < self.size <= _DENSE_NODES and self.needs_none(guess)):
            return self.plain
        guess = self.settle(guess, prune=True, rounds=3)
        if guess.count and not self.n_certain(guess):
            narrow = _SMALL_NODES < self.size <= _DENSE_NODES and not self.corrected
            tame = narrow and not _is_steep(self.plain, beyond=-1.25)
            if self.outdoes(self.plain, guess) or (tame and self.plain_suffices(guess)):
                return self.plain
        guess = self.settle(guess, prune=True)
        certain = self.n_certain(guess)
        best = self.fit(self.settle(replace(guess, count=certain))) if certain else self.plain
        if certain < guess.count and not self.outdoes(best, guess):
            best = self.extend(best, guess)
        if (
            best.count
            and self.corrected
            and self.size <= _DENSE_NODES
            and not _is_clean(best)
            and not _far_sparser(best, self.plain)
        ):
            return self.plain  # No model fits, and the top modes of a smooth field are not factors.
        return best

    def extend(self, best: FactorFit, guess: _Guess) -> FactorFit:
        """Try the doubtful factors down to the widest gap in their strengths, and then all of them."""
        strength = np.maximum(guess.components.strength[best.count : guess.count + 1], self.edge)
        at_gap = best.count + 1 + int(np.argmax(strength[:-1] / strength[1:]))
        strong = self.n_strong(guess)
        second = max(strong, 1) if self.size <= _SMALL_NODES or self.corrected else guess.count
        for count in dict.fromkeys([at_gap, second]):
            if count == best.count or (self.wary and count > strong):
                continue
            trial = self.settle(replace(guess, count=count))
            if self.is_dense(trial):
                continue
            if self.wary and trial.n_edges > 1.2 * len(best.estimate.pairs):
                continue
            rival = self.fit(trial)
            if self.is_better(rival, best):
                best = rival
                if _is_clean(best) and (self.size > _SMALL_NODES or count <= strong):
                    break
        return best

    def needs_none(self, guess: _Guess) -> bool:
        """Whether a sparse graph alone accounts for the large eigenvalues."""
        sizes = guess.components.strength[:5]
        no_gap = self.lost is not None or np.max(sizes[:-1] / sizes[1:]) < 2
        if self.corrected and not no_gap:
            return False  # Discounted rows let a few weak edges pass for a factor.
        if no_gap:
            return self.plain_suffices(guess)  # That fit will almost surely be the answer, so the check is free.
        with blas_threads(1):
            return self.leaves_no_spike(self.step(replace(guess, count=0), self.n))

    def plain_suffices(self, guess: _Guess) -> bool:
        fit = self.plain
        precision = model_precision(fit.estimate, fit.deviation) if _passes(fit) else None
        if precision is None:
            return False
        return self.leaves_no_spike(replace(self.under(precision, guess), n_edges=len(fit.estimate.pairs)))

    def leaves_no_spike(self, check: _Guess) -> bool:
        return check.n_edges <= 2.1 * self.size and check.components.strength[0] < 1.1 * self.edge

    def n_strong(self, guess: _Guess) -> int:
        """A real factor's strength grows with the number of variables; a slow mode's does not."""
        return int(np.count_nonzero(guess.factors.strength > min(_CERTAIN, 0.6 * self.size) * self.edge))

    def force(self, count: int) -> FactorFit:
        return self.fit(self.settle(self.principal(self.spikes(self.moments, count), count))) if count else self.plain

    @cached_property
    def plain(self) -> FactorFit:
        if self.lost is None:
            return FactorFit(self.solve(self.correlation), self.correlation, np.ones(self.size))
        return self.fit(self.settle(self.principal(self.spikes(self.moments, 0), 0)))

    @cached_property
    def wary(self) -> bool:
        """In a small table that no filter fits, a factor always helps; so only a strong one counts."""
        if not self.corrected or self.size > _SMALL_NODES:
            return False
        filter = self.plain.estimate.filter
        return filter is None or filter.family == "markov" or not _passes(self.plain)

    @cached_property
    def room(self) -> Floats | None:
        return self.moments.room()

    @staticmethod
    def spikes(moments: Moments, count: int) -> Components:
        return moments.components(None, moments.start(count), 3)

    def candidates(self) -> _Guess | None:
        """The principal components, down to the last that rises above the noise and loads on most variables."""
        most = int(min(_MOST_FACTORS, self.size // 6, self.n // 10))
        if not most:
            return None
        if self.size > 2 * _SAMPLE_NODES and not self.moments.is_matrix:
            some = Moments(np.ascontiguousarray(self.moments.array[:: self.size // _SAMPLE_NODES]), False)
            if self.spikes(some, 4).strength[0] < 1.3 * noise_edge(len(some.array), self.n):
                return None
        spikes = self.spikes(self.moments, most)
        floor = np.maximum(1 - (np.cumsum(spikes.strength) - spikes.strength) / self.size, 0)
        sizes = np.abs(spikes.covariances)
        typical = np.median(sizes, axis=0)
        pervasive = typical > np.maximum(2 * np.sqrt(floor / self.n), 0.35 * np.sqrt(np.mean(sizes**2, axis=0)))
        found = np.flatnonzero((pervasive & (spikes.strength > _POSSIBLE * self.edge * floor))[:most])
        return self.principal(spikes, int(found[-1]) + 1) if len(found) else None

    def principal(self, spikes: Components, count: int) -> _Guess:
        """A first guess: the variables are independent, given so many principal components."""
        left = max(self.size - spikes.strength[:count].sum(), 1e-6) / (self.size - count)
        precision = sp.eye_array(self.size, format="csr") / left
        guess = _Guess(precision, spikes._replace(strength=spikes.strength / left), count)
        return guess if self.lost is None else self.under(precision, guess)

    def n_certain(self, guess: _Guess) -> int:
        return 0 if self.size <= (_NARROW_NODES if self.corrected else _SMALL_NODES) else self.n_strong(guess)

    def completed(self, precision: Any) -> Moments:
        return self.moments if self.lost is None else self.moments.restored(self.lost, precision, self.room)

    def remainder(self, guess: _Guess, n_samples: float) -> tuple[SampleCorrelation, Floats]:
        return self.completed(guess.precision).without(guess.factors, n_samples, self.room)

    def under(self, precision: Any, guess: _Guess) -> _Guess:
        components = self.completed(precision).components(precision, guess.components.covariances, 3)
        return replace(guess, precision=precision, components=components)

    def step(self, guess: _Guess, n_samples: float) -> _Guess:
        from undergraph.wide.markov import fit_markov

        correlation, deviation = self.remainder(guess, n_samples)
        graph = fit_markov(correlation, self.options)
        guess = replace(self.under(model_precision(graph, deviation), guess), n_edges=len(graph.pairs))
        return replace(guess, n_strong_edges=guess.n_edges) if n_samples <= self.strict else guess

    def settle(self, guess: _Guess, *, prune: bool = False, rounds: int = 15) -> _Guess:
        """Alternate between the graph and the factors; with `prune`, drop those that the graph takes over.

        At first the graph is told of few rows and so holds strong edges only. With weak ones it would
        patch the errors of the loadings, which would then stay.
        """
        if guess.settled_count == guess.count:
            return guess
        if self.size > _HUGE_NODES and self.n_certain(guess) == guess.count and not (prune and self.hubs(guess)):
            return guess  # What a graph would correct falls with the number of variables.
        converged = 0
        with blas_threads(1):
            for n_samples, limit in ((self.strict, rounds), (self.n, 1 + rounds // 5)):
                for done in range(limit):
                    before, guess = guess, self.step(guess, n_samples)
                    if prune:
                        guess = self.pruned(guess)
                        if not guess.count:
                            return guess
                    if done and self.is_dense(guess):
                        return replace(guess, settled_count=guess.count)
                    if guess.count == before.count and self.change(before, guess) < 0.02 * self.size:
                        converged += 1
                        break
        return replace(guess, settled_count=guess.count if converged == 2 else -1)

    def is_dense(self, guess: _Guess) -> bool:
        """Whether so many strong edges remain that factors are not what these data lack."""
        return guess.n_strong_edges > _MOST_DEGREE * self.size / 2

    def hubs(self, guess: _Guess) -> int:
        return observed_hubs(guess.factors, guess.precision) if self.size > _SMALL_NODES else 0

    def pruned(self, guess: _Guess) -> _Guess:
        if hubs := self.hubs(guess):
            count = max(guess.count - hubs, 0)
            return self.principal(self.spikes(self.moments, count), count)
        guess = replace(guess, count=int(np.count_nonzero(guess.factors.strength > _POSSIBLE * self.edge)))
        strong = self.n_strong(guess)
        while guess.count > strong and not is_pervasive(guess.factors, strong):
            guess = replace(guess, count=guess.count - 1)
        return guess

    def change(self, before: _Guess, after: _Guess) -> float:
        """About the deviance that separates two estimates of what is removed."""
        old, new = before.factors, after.factors
        overlap = new.weights.T @ old.covariances
        moved = float(np.maximum(1 - np.vecdot(overlap, overlap), 0) @ new.strength)
        if self.lost is not None:
            old_pull, new_pull = (guess.precision @ self.lost for guess in (before, after))
            shift = new_pull / (self.lost.T @ new_pull) - old_pull / (self.lost.T @ old_pull)
            moved += float((shift.T @ self.moments.times(shift) * (self.lost.T @ new_pull)).item())
        return self.n * moved

    def fit(self, guess: _Guess) -> FactorFit:
        """Solve; where the size allows, estimate the factors again under the filter that was found."""
        for _ in range(3):
            correlation, deviation = self.remainder(guess, self.n - guess.count)
            fit = FactorFit(self.solve(correlation), correlation, deviation, guess)
            if self.size <= _JOINT_NODES:
                precision = self.joint_precision(fit)
            elif self.size <= _DENSE_NODES and fit.estimate.precision is None:
                precision = model_precision(fit.estimate, deviation)
            else:
                break
            if precision is None:
                break
            before, guess = guess, self.under(precision, guess)
            ran_away = not guess.components.strength[0] < 100 * before.components.strength[0]
            if ran_away or self.change(before, guess) < 0.1 * self.size:
                break
        return fit

    def joint_precision(self, fit: FactorFit) -> Floats | None:
        """With few variables, edges and loadings trade against each other too much for taking turns."""
        matrix, count = self.moments.array, fit.count
        if self.lost is not None:  # A direction that is lost is one along which a factor drowns all else.
            matrix, count = matrix + 1e3 * self.lost @ self.lost.T / np.mean(self.lost**2), count + 1
        units = np.outer(fit.deviation, fit.deviation)
        with blas_threads(1):
            rest = fit.correlation.matrix
            precision = precision_beside_factors(matrix / units, rest, self.n, count, self.options, fit.estimate)
        return None if precision is None else precision / units

    def outdoes(self, fit: FactorFit, guess: _Guess) -> bool:
        """Whether a fit passes its test with about as few edges as the further factors would leave."""
        n_edges = len(fit.estimate.pairs)
        if self.wary and not self.n_strong(guess):
            return True
        return _is_clean(fit) and n_edges <= guess.n_edges + 0.02 * self.size + 2

    def is_better(self, rival: FactorFit, best: FactorFit) -> bool:
        """By deviance, with a price on each edge and loading that grows with the lack of fit."""
        assert rival.guess is not None
        strong = self.n_strong(rival.guess) == rival.count
        if self.size <= _SMALL_NODES and rival.guess.factors.strength[-1] < _WEAKEST_OF_FEW * self.edge:
            return False
        convincing = _fits_sparsely(rival) and (strong or not self.corrected or not best.count or self.wary)
        if not (convincing or _far_sparser(rival, best)) or not is_pervasive(
            rival.guess.factors, min(best.count, rival.count - 1)
        ):
            return False
        saved_edges = len(best.estimate.pairs) - len(rival.estimate.pairs)
        loadings = (rival.count - best.count) * self.size  # Negative for a rival with fewer factors.
        if (self.corrected and saved_edges < 0) or (self.size > _SMALL_NODES and _replaces_hubs(rival, best)):
            return False
        if self.size > _DENSE_NODES:
            return saved_edges > 0.1 * len(best.estimate.pairs) + 3 or (convincing and not _passes(best))
        deviances = []
        for fit in (best, rival):
            precision = model_precision(fit.estimate, fit.deviation)
            if precision is None:
                return False
            deviances.append(self.n * deviance(self.completed(precision).array, precision, fit.count))
        test = rival.estimate.goodness_of_fit
        gain = (deviances[0] - deviances[1]) / max(test.ratio if test else 1.0, 1.0)
        n_edges = len(best.estimate.pairs)
        sparse_already = self.size <= _NARROW_NODES and _passes(best) and n_edges <= 3.3 * self.size
        if loadings > 0 and sparse_already and saved_edges < 0.8 * n_edges:
            # A sparse graph fits already. Edges that only stood in for a factor go at the cost of their noise alone.
            # Fewer need go if a steep filter becomes Markov and enough stay to span the nodes.
            plainer = (
                _is_steep(best) and rival.estimate.precision is not None and n_edges - saved_edges >= self.size - 1
            )
            share, cost = (1 / 4, 2.0) if plainer else (1 / 2, 0.75)
            return saved_edges > share * n_edges and gain > -cost * saved_edges
        return gain + saved_edges * (2 * math.log(self.size) + 3) > 4 * loadings + 20 * np.sign(loadings)


def _passes(fit: FactorFit) -> bool:
    test = fit.estimate.goodness_of_fit
    return test is None or test.fits


def _fits_sparsely(fit: FactorFit) -> bool:
    size = fit.estimate.n_nodes
    n_pairs = size * (size - 1) / 2
    return _passes(fit) and len(fit.estimate.pairs) <= min(0.62 * n_pairs, max(41, 2.5 * size, n_pairs / 8))


def _is_steep(fit: FactorFit, beyond: float = -1.0) -> bool:
    filter = fit.estimate.filter
    return filter is not None and "power" in filter.family and filter.coefficients[0] < beyond


def _is_clean(fit: FactorFit) -> bool:
    """A factor shows as a lack of fit, as a dense graph, or as a filter steeper than Markov."""
    return _fits_sparsely(fit) and not _is_steep(fit)


def _far_sparser(fit: FactorFit, other: FactorFit) -> bool:
    """Half the edges are gone. On few variables some must remain, since a dense weak graph would do as well."""
    size = fit.estimate.n_nodes
    return (size / 4 if size <= _SMALL_NODES else 0) <= len(fit.estimate.pairs) < len(other.estimate.pairs) / 2


def _replaces_hubs(rival: FactorFit, best: FactorFit) -> bool:
    """Whether most of the edges that further factors save are those of as many single nodes."""
    before, after = (np.bincount(fit.estimate.pairs.ravel(), minlength=fit.estimate.n_nodes) for fit in (best, rival))
    saved, count = np.sort(before - after)[::-1], max(rival.count - best.count, 0)
    if count and saved[count] > max(15, saved[count - 1] / 2) and after.sum() < before.sum() / 10:
        return False  # More hubs went than factors came, and no graph is left: the hubs stood in for the factors.
    return bool(saved[:count].sum() > max(15, saved.sum() / 4))
