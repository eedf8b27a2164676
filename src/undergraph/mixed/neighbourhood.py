"""One node's regression on its neighbours."""

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.mixed.design import Design
from undergraph.mixed.kernels import partial_traces, select_forward, surprise, whitened_rows
from undergraph.mixed.strata import permutation_square, serial_inflation, stratify

MOST_NEIGHBOURS = 12
"""One regression stops here. A hub gets its further edges from the regressions of its neighbours."""
_DIRECTIONS = 3
"""The canonical directions of a pair that are tested on the rows."""


class Neighbourhood:
    """Forward selection and backward elimination of whole nodes, at a `price` on the scale of `surprise`.

    Attributes
    ----------
    nodes
        The neighbours. The `required` are never dropped.
    statistic
        For every node, Pillai's trace with the target given the other neighbours, times the rows' degrees of freedom.
        It is about chi-square for a node that is no neighbour, and NaN for one that is not `allowed`.
    trusted
        The share of each statistic that `confirm` upheld; 1 where it was not asked.
    """

    def __init__(self, design: Design, target: int, allowed: Mask, required: Ints, price: float) -> None:
        self.design, self.target, self.required, self.price = design, target, required, price
        chosen, traces = select_forward(
            design.gram, design.starts, target, allowed, required, design.n_samples, price, MOST_NEIGHBOURS
        )
        self.nodes: list[int] = chosen.tolist()
        self.dof = (design.widths[target] * design.widths).astype(float)
        self.n_samples = np.full(len(traces), max(design.n_samples - design.widths[chosen].sum(), 1))
        self.statistic = np.where(allowed, self.n_samples * traces, np.nan)
        self.trusted = np.ones(len(traces))
        self._refit()
        while (weakest := self._by_surprise()[:1]) and self._surprise(weakest[0]) <= price:
            self._drop(weakest[0])
        self.is_full = len(self.nodes) == len(required) + MOST_NEIGHBOURS

    @property
    def chosen(self) -> Mask:
        """`nodes` as a mask."""
        return np.bincount(self.nodes, minlength=len(self.dof)) > 0

    def confirm(self, suspects: Mask) -> None:
        """Test the neighbours among `suspects` on the rows."""
        if not (nodes := [node for node in self.nodes if suspects[node]]):
            return
        correlations, formulas = zip(*map(self._canonical, nodes), strict=True)
        stacked = np.concatenate(formulas, axis=1, dtype=np.float32)
        variates = stacked.reshape(-1, len(self._columns)) @ self.design.scores[self._columns]
        start, variates = 0, variates.reshape(2, stacked.shape[1], -1)
        for node, own in zip(nodes, correlations, strict=True):
            stop = start + min(len(own), _DIRECTIONS)
            robust, start = self._robust_statistic(node, own, *variates[:, start:stop]), stop
            self.trusted[node] = min(robust / self.statistic[node], 1)

    def effects(self, node: int) -> Floats:
        """The partial correlation of each class of the target with each class of a neighbour."""
        width, loadings = self._starts[1], self.design.loadings
        both = np.append(np.arange(width), np.arange(*self._span(node)))
        covariance = np.linalg.inv(self._precision[both[:, None], both])
        first, second = loadings[self.target], loadings[node]
        variances = (
            np.vecdot(first @ covariance[:width, :width], first),
            np.vecdot(second @ covariance[width:, width:], second),
        )
        return first @ covariance[:width, width:] @ second.T / np.sqrt(np.outer(*variances))

    def explained(self) -> float:
        """The share of the target's variance that its neighbours explain, averaged over its scores."""
        own = slice(self._starts[1])
        total = self.design.gram[self._columns[own], self._columns[own]].sum()
        return max(1 - float(np.trace(np.linalg.inv(self._precision[own, own])) / total), 0.0)

    def _surprise(self, node: int) -> float:
        return surprise(self.statistic[node] * self.trusted[node], self.dof[node])

    def _by_surprise(self) -> list[int]:
        return sorted((node for node in self.nodes if node not in self.required), key=self._surprise)

    def _drop(self, node: int) -> None:
        self.nodes.remove(node)
        self._refit()

    def _refit(self) -> None:
        design, members = self.design, [self.target, *self.nodes]
        self._columns, self._starts = design.columns(members), np.cumsum([0, *design.widths[members]])
        self._precision = np.linalg.inv(design.gram[self._columns[:, None], self._columns])
        widths = design.widths[self.nodes]
        self.n_samples[self.nodes] = np.maximum(design.n_samples - widths.sum() + widths, 1)
        self.statistic[self.nodes] = self.n_samples[self.nodes] * partial_traces(self._precision, self._starts)

    def _span(self, node: int) -> Ints:
        """Where a neighbour's rows of the precision matrix start and stop."""
        return self._starts[self.nodes.index(node) + 1 :][:2]

    def _canonical(self, node: int) -> tuple[Floats, Floats]:
        """The canonical correlations with a neighbour given the others, and formulas for the leading pairs of variates.

        If x and y are residuals given all else, with the correlation -r, then those given all but each other
        are x + r y and y + r x, over sqrt(1 - r^2).
        """
        first, second, cross = whitened_rows(self._precision, self._starts[1], *self._span(node))
        left, correlations, right = np.linalg.svd(-cross, full_matrices=False)
        x, y, r = left.T[:_DIRECTIONS] @ first, right[:_DIRECTIONS] @ second, correlations[:_DIRECTIONS, None]
        return correlations, np.array([x + r * y, y + r * x]) / np.sqrt(1 - r * r)

    def _robust_statistic(self, node: int, correlations: Floats, own: Floats, other: Floats) -> float:
        """The sum of `permutation_square` over the leading variates, within the other neighbours' classes.

        The remaining directions are scaled to the variance of Pearson's statistic in a sparse table, which is
        about 2 dof + (product of the two nodes' unevenness) / rows (Haldane, 1940).
        """
        design, pair = self.design, [self.target, node]
        given = np.array([neighbour for neighbour in self.nodes if neighbour != node], np.int64)
        closeness = design.marginal[self.target, given] * design.marginal[node, given]
        seen = np.where(design.classes[pair].min(axis=0) < 0, -1, design.strata)
        strata = stratify(seen, design.classes, given[np.argsort(-closeness)])
        leading = sum(
            permutation_square(u, v, strata) / (serial_inflation(u, v) if design.in_time else 1)
            for u, v in zip(own, other, strict=True)
        )
        if len(correlations) == len(own):
            return leading
        rest = self.n_samples[node] * np.sum(correlations[len(own) :] ** 2)
        null = min(np.prod(design.widths[pair] - len(own)), rest)
        inflation = 1 + np.prod(design.unevenness[pair]) / design.n_samples / (2 * self.dof[node])
        return float(leading + null + (rest - null) / np.sqrt(inflation))
