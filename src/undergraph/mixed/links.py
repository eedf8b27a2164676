"""The pairs that touch a nominal node, in a table with any number of numeric columns."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from undergraph.arrays import Floats, Ints, Pairs, pair_keys, symmetric_matrix, undirected_keys
from undergraph.limits import NUMBERS_AT_ONCE
from undergraph.mixed.design import Design, has_two_values
from undergraph.mixed.fit import fit_blocks, search_price
from undergraph.mixed.kernels import surprise
from undergraph.parallel import spans
from undergraph.problem import Options, silent


class Links:
    """Searches the nominal nodes with the numbers that are most related to them. `add_rest` takes the others.

    `nominal` and `numeric` are the rising indices, in the table, of the rows of `classes` and `numbers`. Those two
    and the `settings` are the arguments of `Design`. Pairs and options use the table's indices.

    A column of two values that is linked to a nominal node is a category itself, and no normal model holds for it
    given the others. If one search holds all the numbers, its pairs are judged here too, and keep their sign.
    Where no number has more values, one such link brings them all here.

    Attributes
    ----------
    keys, figures
        One array for each search, the latest first: its pairs, and their weights, errors and probabilities.
    effects
        For each likely edge at a nominal node, from `BlockGraph.effects`.
    overruled
        The keys of the pairs of numbers that are edges only if they are in `keys`: the pairs at such a two-valued
        column, and those whose link the nominal nodes explain, though not by additive effects.
    is_complete
        Whether every pair was judged here.
    explained
        For each node that was regressed, the share of its variance that its neighbours explain.
    """

    def __init__(
        self, nominal: Ints, classes: Ints, numeric: Ints, numbers: Floats, options: Options, **settings: Any
    ) -> None:
        self.nominal, self.classes, self.numeric, self.numbers = nominal, classes, numeric, numbers
        self._options, self._settings = options, settings
        self._binary = len(numeric) <= NUMBERS_AT_ONCE and has_two_values(numbers).all()
        self._n_pairs = math.comb(len(nominal) + len(numeric), 2) - (0 if self._binary else math.comb(len(numeric), 2))
        self.keys: list[Ints] = []
        self.figures: list[Floats] = []
        self.effects: dict[tuple[int, int], Floats] = {}
        self.overruled: list[int] = []
        self.explained: dict[int, float] = {}

        order, related = np.arange(len(numeric)), 0
        if len(numeric) > NUMBERS_AT_ONCE:
            design = Design(classes, numbers[:0], **settings)
            traces = np.vstack([design.traces_with(numbers[part]) for part in spans(len(numeric), NUMBERS_AT_ONCE)])
            surprises = surprise(design.n_samples * traces, design.widths.astype(float)).max(axis=1, initial=0)
            surprises[np.isin(numeric, options.required[np.isin(options.required, nominal).any(axis=1)])] = np.inf
            order = np.argsort(-surprises, kind="stable")
            related = int(np.sum(surprises > search_price(len(numeric), self._n_pairs, design.n_samples)))
        self._rest = numeric[np.sort(order[NUMBERS_AT_ONCE:related])]
        self.dispersion, self.n_samples = self._search(nominal, numeric[np.sort(order[:NUMBERS_AT_ONCE])], options)

    def conditions(self) -> Ints:
        """The nominal nodes with an edge to a number. The most linked are taken, up to half as many levels as rows."""
        edges = np.array(list(self.effects), np.int64).reshape(-1, 2)
        ends = edges[np.isin(edges, self.numeric).any(axis=1)]
        nodes, counts = np.unique(ends[np.isin(ends, self.nominal)], return_counts=True)
        nodes = nodes[np.argsort(-counts, kind="stable")]
        widths = self.classes[np.searchsorted(self.nominal, nodes)].max(axis=1)
        return np.sort(nodes[np.cumsum(widths) <= self.n_samples / 2])

    def add_rest(self, nominal: Ints, edges: Pairs) -> None:
        """Regress each other related number on these nominal nodes, and on its neighbours by the numbers' `edges`."""
        parts = spans(len(self._rest) if len(nominal) else 0, NUMBERS_AT_ONCE // 2)
        for done, part in enumerate(parts, 1):
            targets = self._rest[part]
            near = self._with_neighbours(targets, edges)
            self._search(nominal, near, replace(self._options, progress=silent), targets)
            self._options.progress("Linking numbers to categories", done, len(parts))

    def add_stranded(self, nominal: Ints, edges: Pairs) -> None:
        """Try again the related numbers that no path joins to these nominal nodes, given only their own `edges`.

        Numbers that all follow one category stand in for it in each other's regressions, yet are not linked given it.
        """
        pairs = np.vstack([edges, *self.effects])
        size = max(pairs.max(initial=0), *self.nominal, *self.numeric) + 1
        component = connected_components(symmetric_matrix(size, pairs, np.ones(len(pairs))))[1]
        related = np.intersect1d(list(self.explained), self.numeric[~has_two_values(self.numbers)])
        targets = related[~np.isin(component[related], component[nominal])][:NUMBERS_AT_ONCE]
        if len(targets):
            near = self._with_neighbours(targets, edges)
            others = near[np.column_stack(np.triu_indices(len(near), 1))]
            others = others[~np.isin(pair_keys(others), undirected_keys(*edges.T))]
            forbidden = np.vstack([self._options.forbidden, others])
            self._search(nominal, near, replace(self._options, forbidden=forbidden, progress=silent), targets)

    def _with_neighbours(self, targets: Ints, edges: Pairs) -> Ints:
        return np.intersect1d(np.append(targets, edges[np.isin(edges, targets).any(axis=1)]), self.numeric)

    def _search(
        self, nominal: Ints, numeric: Ints, options: Options, targets: Ints | None = None
    ) -> tuple[float, float]:
        classes, numbers = np.searchsorted(self.nominal, nominal), np.searchsorted(self.numeric, numeric)
        design = Design(self.classes[classes], self.numbers[numbers], **self._settings)
        nodes = np.append(nominal, numeric)
        is_target = np.isin(nodes, nodes if targets is None else targets)
        places = None if targets is None and not self._binary else np.flatnonzero(is_target)
        graph = fit_blocks(design, among(options, nodes), self._n_pairs, places)

        likely, is_number = graph.probability > 0.5, np.arange(len(nodes)) >= len(nominal)
        linked = is_number & likely[~is_number].any(axis=0)
        is_whole = len(numeric) == len(self.numeric) and targets is None
        categorical = ~is_number | (linked & ~design.is_measurement & is_whole)
        categorical |= self._binary and linked.any()
        self.is_complete = is_whole and np.count_nonzero(~categorical) < 2
        judged = (categorical | categorical[:, None]) & (is_target | is_target[:, None])
        judged &= np.isfinite(graph.weight) & (nodes[:, None] < nodes)
        weight, probability = graph.weight, graph.probability
        for first, second in np.argwhere(judged & likely).tolist():
            effects = graph.effects(first, second)
            if not is_number[[first, second]].all():
                self.effects[int(nodes[first]), int(nodes[second])] = effects
            elif effects.item() < 0 and options.nonnegative:
                weight[first, second] = 0
                probability[first, second] = (options.required == nodes[[first, second]]).all(axis=1).any()
            else:
                weight[first, second] *= np.sign(effects.item())
        signed = is_number & is_number[:, None]
        reported = np.nonzero(judged & (likely | ~signed))
        self.keys.insert(0, undirected_keys(*nodes[np.array(reported)]))
        self.figures.insert(0, np.array([square[reported] for square in (weight, graph.std_error, probability)]))
        overruled = np.argwhere(judged & signed | graph.refuted & linked & linked[:, None])
        self.overruled += undirected_keys(*nodes[overruled.T]).tolist()
        self.explained |= {int(nodes[node]): fit.explained() for node, fit in graph.regressions.items()}
        return graph.dispersion, design.n_samples


def among(options: Options, nodes: Ints) -> Options:
    """The options for some nodes, in any order. A pair with another node is left out."""
    order = np.argsort(nodes)
    forbidden, required = (
        order[np.searchsorted(nodes, pairs[np.isin(pairs, nodes).all(axis=1)], sorter=order)]
        for pairs in (options.forbidden, options.required)
    )
    return replace(options, forbidden=forbidden, required=required)
