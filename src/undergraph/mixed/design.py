"""Each column as a block of orthonormal scores: one for a number, and one fewer than its levels for a category."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.linalg import orth

from undergraph.arrays import Floats, Ints, Mask
from undergraph.mixed.strata import ROWS_PER_STRATUM

RIDGE = 1e-4
"""Added to the diagonal, so that a column may be a function of others. It lies well above float32's rounding."""


def pooled_levels(codes: Floats) -> Ints:
    """Each row's class, as int16, with -1 for NaN. Rare levels share one class.

    A level is rare if it has one row, or under a quarter of both an even share and the root of the rows.
    (Two levels as large as that root meet once by chance.)
    Classes are numbered by their first row, so the labels of the levels cannot change any result.
    """
    shifted = np.fmax(codes + 1, 0).astype(np.intp)
    counts = np.bincount(shifted)
    first = np.full(len(counts), len(codes))
    np.minimum.at(first, shifted, np.arange(len(codes)))
    present = np.flatnonzero(counts[1:]) + 1
    n_seen = len(codes) - counts[0]
    rare = present[counts[present] < max(min(np.sqrt(n_seen), n_seen / max(len(present), 1)) / 4, 2)]
    first[rare] = first[rare].min(initial=len(codes))
    classes = np.full(len(counts), -1, np.int16)
    classes[present] = np.unique(first[present], return_inverse=True)[1]
    return classes[shifted]


def wanders(classes: Ints) -> bool:
    """Whether a node keeps its class from row to row, and yet returns to it, as a state in time does.

    It must change under a quarter as often as by chance. A sorted column changes about once for each class.
    """
    shares = np.bincount(classes + 1) / len(classes)
    changes = np.count_nonzero(np.diff(classes))
    return bool(2 * np.count_nonzero(shares) < changes < (1 - shares @ shares) * len(classes) / 4)


def has_two_values(numbers: Floats) -> Mask:
    """For each row of an array with shape (nodes, rows)."""
    low, high = np.fmin.reduce(numbers, axis=1)[:, None], np.fmax.reduce(numbers, axis=1)[:, None]
    return ~np.any((numbers > low) & (numbers < high), axis=1)


class Design:
    """The blocks of all nodes with their correlation matrix. The nominal nodes come first.

    Parameters
    ----------
    nominal
        Shape (nodes, rows), from `pooled_levels`. Each node has at least two classes.
    numeric
        Shape (nodes, rows), NaN where empty. Each node varies, and is centred.
    segments, covariates
        A code from 0 for each row's recording, and an array (rows, covariates). Their effects are removed.
    in_time
        Whether neighbouring rows may be dependent.

    Attributes
    ----------
    scores
        float32, shape (sum of widths, rows). An empty cell has the score 0, which is the mean.
    classes
        Shape (nodes, rows), -1 where empty. Numbers are cut at the mean, and one deviation either side of it.
    loadings
        For each node, shape (classes, width): the centred indicators in terms of its scores. A number has [[1]].
    gram, marginal
        The products of the scores, and each pair of nodes' Pillai trace given no other node.
    unevenness
        For k classes with shares p, sum(1 / p) - k^2. It is 0 for equal shares, and for a number.
    strata
        A code for the rows that share a recording and, if these take few values, their covariates.
    """

    def __init__(
        self,
        nominal: Ints,
        numeric: Floats,
        *,
        segments: Ints | None = None,
        covariates: Floats | None = None,
        in_time: bool = False,
    ) -> None:
        self.n_nominal, n_rows = nominal.shape
        self.in_time = in_time
        self.is_measurement = np.append(np.zeros(len(nominal), bool), ~has_two_values(numeric))
        self.widths = np.concatenate([nominal.max(axis=1), np.ones(len(numeric), np.int64)])
        self.starts = np.concatenate([[0], np.cumsum(self.widths)])
        self.scores = np.empty((self.starts[-1], n_rows), np.float32)
        self.classes = np.vstack([nominal, np.empty(numeric.shape, np.int16)])
        self.unevenness = np.zeros(len(self.widths))
        self.loadings = [self._fill_nominal(node) for node in range(self.n_nominal)]
        self.loadings += [self._fill_numeric(node, values) for node, values in enumerate(numeric, self.n_nominal)]
        self.strata, self.n_samples = np.zeros(n_rows, np.int32), n_rows - 1.0
        if segments is not None or covariates is not None:
            self._remove(self.strata if segments is None else segments, covariates)
        self.gram = (self.scores @ self.scores.T).astype(float)
        by_node = np.array([np.sum(rows**2, axis=0) for rows in np.split(self.gram, self.starts[1:-1])])
        self.marginal = np.add.reduceat(by_node, self.starts[:-1], axis=1)
        self.gram[np.diag_indices_from(self.gram)] += RIDGE

    def columns(self, nodes: Sequence[int]) -> Ints:
        return np.concatenate([np.arange(self.starts[node], self.starts[node + 1]) for node in nodes])

    def traces_with(self, numbers: Floats) -> Floats:
        """The share of each of some other standardised columns that each node explains; shape (columns, nodes)."""
        cells = np.nan_to_num(numbers.astype(np.float32), copy=False)
        products = (cells @ self.scores.T / np.linalg.norm(cells, axis=1)[:, None]).astype(float)
        return np.add.reduceat(products**2, self.starts[:-1], axis=1)

    def _fill_nominal(self, node: int) -> Floats:
        """Weighted Helmert contrasts: each class against those before it."""
        counts = np.bincount(self.classes[node] + 1)[1:].astype(float)
        self.unevenness[node] = np.sum(counts.sum() / counts) - len(counts) ** 2
        contrasts = np.triu(np.ones((len(counts), len(counts) - 1)))
        np.fill_diagonal(contrasts[1:], -np.cumsum(counts)[:-1] / counts[1:])
        contrasts /= np.sqrt(counts @ contrasts**2)
        with_empty = np.vstack([contrasts, np.zeros(len(counts) - 1)]).T.astype(np.float32)
        self.scores[self.starts[node] : self.starts[node + 1]] = with_empty.take(self.classes[node], axis=1)
        return contrasts * counts[:, None]

    def _fill_numeric(self, node: int, values: Floats) -> Floats:
        seen = ~np.isnan(values)
        filled = np.where(seen, values, 0).astype(float)
        self.scores[self.starts[node]] = scores = filled / np.linalg.norm(filled)
        self.classes[node] = np.where(seen, np.digitize(scores * np.sqrt(seen.sum()), [-1, 0, 1]), -1)
        return np.eye(1)

    def _remove(self, segments: Ints, covariates: Floats | None) -> None:
        self.strata = np.unique(segments, return_inverse=True)[1].astype(np.int32)
        sizes = np.bincount(self.strata)
        means = sp.csr_array((1 / sizes[self.strata], (self.strata, np.arange(len(segments)))))
        self.scores -= (means @ self.scores.T)[self.strata].T
        self.n_samples -= len(sizes) - 1
        if covariates is not None:
            centred = covariates - (means @ covariates)[self.strata]
            basis = orth(centred / np.maximum(np.linalg.norm(covariates - covariates[0], axis=0), 1e-300), rcond=1e-8)
            self.scores -= self.scores @ basis @ basis.T
            self.n_samples -= basis.shape[1]
            joint = np.unique(np.column_stack([segments, covariates]), axis=0, return_inverse=True)[1]
            if joint.max() * ROWS_PER_STRATUM < len(joint):
                self.strata = joint.astype(np.int32)
