"""Prior odds from the shape of the graph found so far: hubs attract edges, and triangles may be common or rare."""

from dataclasses import dataclass, replace

import numpy as np

from undergraph.arrays import Floats, Ints, Mask, Pairs, key_ends, locate, pair_keys, pairs_from_keys, run_starts

_HUB_DEGREE = 40
"""Sharing a neighbour of higher degree says little about a pair, and such pairs are too many to list."""
_CLASSES = 4
"""Pairs are classed by their common neighbours: none, one, two, or more."""
_PRIOR_EDGES = 6.0
"""The weight, in edges, of the belief that a class is like any other."""


def _wedges(edge_keys: Ints, degree: Ints) -> tuple[Ints, Ints]:
    """The sorted keys of the pairs that have common neighbours, and how many each has."""
    arcs = np.sort(np.concatenate([edge_keys, pair_keys(pairs_from_keys(edge_keys)[:, ::-1])]))
    centres, ends = key_ends(arcs)
    index = np.arange(len(arcs))
    later = (np.cumsum(degree)[centres] - index - 1) * (degree[centres] <= _HUB_DEGREE)
    partner = np.arange(later.sum()) + np.repeat(index + 1 + later - np.cumsum(later), later)
    keys = np.sort(np.repeat(ends << 32, later) | ends[partner])
    starts = run_starts(keys)
    return keys[starts], np.append(starts[1:], len(keys))[: len(starts)] - starts


@dataclass(frozen=True)
class StructurePrior:
    """Each pair's prior odds relative to a typical pair, given the rest of a graph. See `learn_structure`."""

    edge_keys: Ints
    degree: Ints
    attraction: float
    """A node's odds grow as 1 + attraction * degree. Zero when degrees vary no more than by chance."""
    wedge_keys: Ints
    """The sorted keys of the pairs two steps apart: the natural candidates for further edges."""
    wedge_class: Ints
    class_offset: Floats

    def offset(self, pairs: Pairs) -> Floats:
        """Log odds for the `offset` of `learn_prior` and `EdgePrior`. A pair that is an edge does not count itself."""
        keys = pair_keys(pairs)
        position, is_wedge = locate(self.wedge_keys, keys)
        classes = np.zeros(len(keys), np.int64)
        classes[is_wedge] = self.wedge_class[position[is_wedge]]
        offset = self.class_offset[classes]
        if self.attraction:
            offset += np.log(_degree_odds(self.degree, self.attraction, pairs, locate(self.edge_keys, keys)[1]))
        return offset

    def without_penalties(self) -> "StructurePrior":
        """The same prior, but a common neighbour never counts against a pair."""
        return replace(self, class_offset=np.maximum(self.class_offset, self.class_offset[0]))


def _degree_odds(degree: Ints, attraction: float, pairs: Pairs, is_edge: Mask) -> Floats:
    first, second = (1 + attraction * (degree[end] - is_edge) for end in pairs.T)
    return first * second / (1 + attraction * degree.sum() / len(degree)) ** 2


def learn_structure(n_nodes: int, edges: Pairs) -> StructurePrior:
    """Fit the degree and triangle terms to a graph's edges, each with its smaller node first.

    Degrees are taken as Poisson with gamma-distributed rates, whose spread is fitted by moments.
    Each class of pairs then gets the ratio of its edges to those that the degrees alone predict.
    The odds average about 1 over all pairs, so the overall share of edges keeps its meaning.
    """
    edge_keys = np.sort(pair_keys(edges))
    degree = np.bincount(edges.ravel(), minlength=n_nodes)
    mean = 2 * len(edges) / n_nodes
    excess = degree @ degree / n_nodes - mean**2 - mean * (1 + np.sqrt(2 / n_nodes))
    attraction = float(min(excess / mean**2, 1.0)) if excess > 0 and mean > 0.1 else 0.0

    wedge_keys, shared = _wedges(edge_keys, degree)
    wedge_class = np.minimum(shared, _CLASSES - 1)
    closed = locate(edge_keys, wedge_keys)[1]
    odds = _degree_odds(degree, attraction, pairs_from_keys(wedge_keys), closed) if attraction else None
    n_pairs = max(n_nodes * (n_nodes - 1) / 2, 1)
    density = len(edges) / (n_pairs + 1)
    size = np.bincount(wedge_class, minlength=_CLASSES).astype(float)
    exposure = np.bincount(wedge_class, odds, minlength=_CLASSES).astype(float)
    observed = np.bincount(wedge_class[closed], minlength=_CLASSES).astype(float)
    size[0], observed[0] = n_pairs - size.sum(), len(edges) - observed.sum()
    exposure[0] = max(n_pairs - exposure.sum(), size[0] / 2)
    expected = density * exposure
    present = (observed + _PRIOR_EDGES) / (expected + _PRIOR_EDGES)
    absent = (size - observed + _PRIOR_EDGES) / (size * (1 - density) + _PRIOR_EDGES)
    return StructurePrior(edge_keys, degree, attraction, wedge_keys, wedge_class, np.log(present / absent))
