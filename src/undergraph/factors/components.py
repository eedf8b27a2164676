"""The mathematics of common factors: ``correlation = graph's covariance + L L'``.

Given the graph's precision K, the likeliest loadings L are the leading solutions of ``S K v = g v``.
The strength g is the variance along v over what the graph allows there. The graph's own slow modes
have strength near 1, however large they are in S. Removing a factor shrinks its variance to what the
graph allows and no further: projecting it out would leave a singular matrix, with a dense bias.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, symmetric_matrix
from undergraph.covariance import SampleCorrelation
from undergraph.filters import operator_matrix
from undergraph.parallel import row_blocks
from undergraph.problem import GraphEstimate
from undergraph.selection import vague_log_odds

_SPARE_VECTORS = 4


class Components(NamedTuple):
    """Directions in falling order of strength. Both arrays have shape (variables, directions)."""

    strength: Floats
    weights: Floats
    """The mixtures of the variables that give uncorrelated scores of variance 1."""
    covariances: Floats
    """Those of each variable with the scores."""

    def first(self, count: int) -> "Components":
        return Components(self.strength[:count], self.weights[:, :count], self.covariances[:, :count])

    @property
    def loadings(self) -> Floats:
        return self.covariances * np.sqrt(1 - 1 / np.maximum(self.strength, 1))


def noise_edge(n_nodes: int, n_samples: float) -> float:
    """The largest strength that sampling noise gives (Marchenko and Pastur)."""
    return float((1 + np.sqrt(n_nodes / n_samples)) ** 2)


@dataclass(frozen=True)
class Moments:
    """A covariance, held as the matrix or, for wide data, as a float32 factor whose rows have mean 0."""

    array: Floats
    is_matrix: bool

    @staticmethod
    def of(correlation: SampleCorrelation) -> "Moments":
        is_matrix = correlation.holds_matrix
        return Moments(correlation.matrix if is_matrix else correlation.factor, is_matrix)

    def times(self, vectors: Floats) -> Floats:
        if self.is_matrix:
            return self.array @ vectors
        return (self.array @ (vectors.T.astype(np.float32) @ self.array).T).astype(float)

    def start(self, count: int) -> Floats:
        """Vectors that lean towards the leading eigenvectors."""
        width = self.array.shape[1]
        mixtures = np.random.default_rng(0).standard_normal((width, min(count + _SPARE_VECTORS, *self.array.shape)))
        return (self.array @ mixtures.astype(self.array.dtype)).astype(float)

    def principal(self, count: int) -> Components:
        return self.components(None, self.start(count), 3)

    def components(self, precision: Any, start: Floats, iterations: int = 2) -> Components:
        """Subspace iteration from `start`. Without a precision these are the principal components."""
        vectors = start
        for _ in range(iterations):
            pulled = vectors if precision is None else precision @ vectors
            sizes, turn = np.linalg.eigh(vectors.T @ pulled)
            weights = pulled @ (turn / np.sqrt(np.maximum(np.abs(sizes), 1e-13 * sizes[-1])))
            images = self.times(weights)
            strength, turn = np.linalg.eigh(weights.T @ images)
            strength, turn = np.maximum(strength[::-1], 1e-12), turn[:, ::-1]
            turn = turn / np.sqrt(strength)
            vectors = images @ turn
        return Components(strength, weights @ turn, vectors)

    def restored(self, lost: Floats, precision: Any, room: Floats | None) -> "Moments":
        """Replace the variation along a lost direction by what the graph expects, given all the rest."""
        pulled = precision @ lost
        information = float(lost[:, 0] @ pulled[:, 0])
        weights = pulled / information
        if self.is_matrix:
            covariances = self.array @ weights
            shift = lost @ (covariances - lost * (weights.T @ covariances + 1 / information) / 2).T
            return Moments(self.array - shift - shift.T, True)
        scores = weights.T.astype(np.float32) @ self.array - (information * self.array.shape[1]) ** -0.5
        return Moments(self._less(lost, scores, room), False)

    def without(self, factors: Components, n_samples: float, room: Floats | None) -> tuple[SampleCorrelation, Floats]:
        """The correlation that the factors leave, and each variable's remaining deviation.

        A factor's result is written to `room`, which may be its own array.
        """
        if self.is_matrix:
            rest = self.array - factors.loadings @ factors.loadings.T
            deviation = np.sqrt(np.maximum(rest.diagonal(), 1e-12))
            return SampleCorrelation(n_samples, matrix=rest / np.outer(deviation, deviation)), deviation
        share = 1 - np.maximum(factors.strength, 1) ** -0.5
        rest = self._less(factors.covariances * share, factors.weights.T.astype(np.float32) @ self.array, room)
        deviation = np.sqrt(np.maximum(np.vecdot(rest, rest), 1e-12))
        rest /= deviation[:, None]
        return SampleCorrelation(n_samples, factor=rest), deviation.astype(float)

    def _less(self, loadings: Floats, scores: Floats, room: Floats | None) -> Floats:
        assert room is not None
        loadings, scores = loadings.astype(np.float32), scores.astype(np.float32)
        for block in row_blocks(*room.shape):
            np.subtract(self.array[block], np.dot(loadings[block], scores), out=room[block])
        return room


def model_precision(estimate: GraphEstimate, deviation: Floats) -> Any:
    """The inverse of a fitted covariance whose variables were divided by `deviation`; None if it has none.

    It is dense unless the filter is Markov.
    """
    if estimate.precision is not None:
        scale = sp.diags_array(1 / deviation)
        return sp.csr_array(scale @ estimate.precision @ scale)
    if estimate.filter is None or estimate.scale is None:
        return None
    weights = symmetric_matrix(estimate.n_nodes, estimate.pairs, estimate.weight)
    values, vectors = np.linalg.eigh(operator_matrix(weights, estimate.filter.operator).toarray())
    spectrum = estimate.filter(values)
    if not (spectrum > 0).all():
        return None
    vectors /= (estimate.scale * deviation)[:, None]
    return (vectors / spectrum) @ vectors.T


def deviance(matrix: Floats, precision: Any, n_factors: int) -> float:
    """For one row, up to a constant: that of the graph together with its likeliest factors."""
    sizes, vectors = np.linalg.eigh(precision.toarray() if sp.issparse(precision) else precision)
    if sizes[0] <= 0:
        return np.inf
    root = vectors * np.sqrt(sizes)
    strength = np.linalg.eigvalsh(root.T @ matrix @ root)[::-1]
    taken = np.maximum(strength[:n_factors], 1)
    return float(strength.sum() - np.log(sizes).sum() - np.sum(taken - 1 - np.log(taken)))


def observed_hubs(factors: Components, precision: Any) -> int:
    """How many of the factors are little else than one of the variables."""
    share_of_evidence = factors.weights**2 @ factors.strength / precision.diagonal()
    explained = np.vecdot(factors.covariances, factors.covariances)
    return int(np.count_nonzero((share_of_evidence > 0.3) & (1 - explained < np.median(1 - explained) / 4)))


def is_pervasive(factors: Components, skip: int = 0) -> bool:
    """Whether the factors after the first few touch most pairs. Those of separate clusters do not, however mixed."""
    loadings = factors.loadings[:, skip:]
    loadings = loadings[np.argsort(np.vecdot(loadings, loadings))[:: 1 + len(loadings) // 200]]
    shared = np.abs(loadings @ loadings.T)
    return bool(np.quantile(shared, 0.4) > 0.12 * np.sqrt(np.mean(shared**2)))


def loadings_saving(factors: Components, deviation: Floats, n_samples: float) -> float:
    """The deviance that loadings save, against a vague prior, by resembling each other.

    Under a normal prior with their own mean and variance, each costs 1 + log(their variance over that of its noise).
    """
    loadings = factors.loadings / deviation[:, None]
    spread = np.maximum(n_samples * loadings.var(axis=0), 1)
    return len(loadings) * float(np.maximum(-2 * vague_log_odds(0, 1, n_samples) - 1 - np.log(spread), 0).sum())
