"""What the divide-and-conquer methods share: central nodes, conditional covariances and components."""

import math
from collections.abc import Callable

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.queries.ledger import Ledger
from undergraph.queries.rows import singular

MOST_LOPSIDED = 0.9
"""A split is balanced when no part holds more than this share of the piece."""


def sample_size(n_nodes: int) -> int:
    return min(n_nodes, 2 + math.ceil(math.log2(n_nodes)))


def most_central(to_sample: Floats, sample: Ints, separates: Callable[..., Mask]) -> tuple[int, int]:
    """The row that separates the most pairs of the sampled rows, and how many.

    `to_sample` holds each node's values with the sample; ``separates(first_leg, second_leg, direct)`` reads them.
    """
    counts = np.zeros(len(to_sample), int)
    for first in range(len(sample) - 1):
        direct = to_sample[sample[first], first + 1 :]
        between = separates(to_sample[:, first, None], to_sample[:, first + 1 :], direct)
        between[sample[first]] = False
        between[sample[first + 1 :], np.arange(len(direct))] = False
        counts += between.sum(axis=1)
    return int(counts.argmax()), int(counts.max())


class Conditional:
    """Covariances within a piece, given other nodes. Each comes with the size of the terms that formed it."""

    def __init__(self, ledger: Ledger, piece: Ints, given: Ints) -> None:
        self.ledger, self.piece = ledger, piece
        self._links, gram = ledger.block(piece, given), ledger.block(given, given)
        try:
            np.linalg.cholesky(gram)
        except np.linalg.LinAlgError:
            raise singular(ledger, np.sort(given), ledger.block(np.sort(given), np.sort(given))) from None
        self._slopes = np.linalg.solve(gram, self._links.T).T
        self._slope_sizes = np.abs(self._slopes)
        self._link_sizes = np.abs(self._links) + self._slope_sizes @ np.abs(gram)

    @property
    def variances(self) -> Floats:
        return 1 - np.einsum("ij,ij->i", self._slopes, self._links)

    def block(self, rows: Ints | slice, columns: Ints) -> tuple[Floats, Floats]:
        """Values and their terms' sizes, for places in the piece."""
        plain = self.ledger.block(self.piece[rows], self.piece[columns])
        terms = self._link_sizes[rows] @ self._slope_sizes[columns].T
        terms += self._slope_sizes[rows] @ self._link_sizes[columns].T
        return plain - self._slopes[rows] @ self._links[columns].T, np.abs(plain) + terms

    def sample(self, size: int, reach: int, rng: np.random.Generator) -> Ints:
        """Random places among the `reach` nearest to a central one. Fewer correlations are lost in a small ball."""
        if reach >= len(self.piece):
            return rng.choice(len(self.piece), size, replace=False)
        few = rng.choice(len(self.piece), size, replace=False)
        closeness = np.log(np.abs(self.ledger.block(self.piece[few], self.piece[few])) + self.ledger.accuracy.floor)
        values = self.block(slice(None), few[[closeness.sum(axis=1).argmax()]])[0][:, 0]
        return rng.choice(np.argsort(-np.abs(values), kind="stable")[: max(reach, 4 * size)], size, replace=False)

    def components(self, rng: np.random.Generator) -> list[Ints]:
        """The parts of the piece that are independent of each other.

        Dependence fades with distance, so one node may not see all of its component. Nodes are therefore
        tried until each has been seen clearly, and any two views that overlap are merged.
        """
        accuracy = self.ledger.accuracy
        labels, unclear = np.arange(len(self.piece)), np.ones(len(self.piece), bool)
        while unclear.any():
            viewer = rng.choice(np.flatnonzero(unclear), 1)
            values, terms = (np.abs(part[:, 0]) for part in self.block(slice(None), viewer))
            seen = values > accuracy.cancelled * terms + accuracy.floor
            seen[viewer], unclear[viewer] = True, False
            labels[np.isin(labels, labels[seen], kind="table")] = viewer[0]
            unclear &= values <= math.sqrt(accuracy.cancelled) * terms + accuracy.floor**0.7
        order = np.argsort(labels, kind="stable")
        return np.split(self.piece[order], 1 + np.flatnonzero(np.diff(labels[order])))
