"""Candidate edges: each variable's strongest correlates, found without holding all correlations."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from undergraph.arrays import Floats, Ints, Pairs, pairs_from_keys
from undergraph.problem import Options
from undergraph.wide import bits
from undergraph.wide.partners import Partners, exact_partners, partners_of

_EXACT_OPERATIONS = 5e12
"""The exact screen runs while variables^2 * width is below this: about a minute of one core."""
_SAMPLED_VARIABLES = 512
_SAMPLED_PARTNERS = 10
_WANTED_RECALL = 0.995
_MAX_PASSING = 0.2
"""If more of all pairs would pass the sign test, the bit screen saves too little."""


class Screened(NamedTuple):
    pairs: Pairs
    """Distinct and sorted."""
    recall: float | None
    """The share of a sample's clear edges that the bit screen found; None when the screen was exact."""


def strongest_pairs(factor: Floats, options: Options, *, k: int = 10, floor: float = 0.0) -> Screened:
    """The pairs in which one variable is among the other's `k` strongest correlates, above `floor` in size.

    `factor` is float32 with one row of length 1 for each variable. The answer is exact unless that
    would take minutes and the bit screen finds nearly all edges of a sample of the variables.
    """
    partners, recall = strongest_partners(factor, options, k, floor, factor.shape[1])
    return Screened(pairs_from_keys(partners.keys()), recall)


def strongest_partners(
    factor: Floats, options: Options, k: int, floor: float, n_samples: float
) -> tuple[Partners, float | None]:
    """The lists behind `strongest_pairs`, and the recall."""
    n_nodes, width = factor.shape
    if n_nodes**2 * width < _EXACT_OPERATIONS or width >= bits.MAX_WIDTH:
        return exact_partners(factor, options, k, floor), None

    order = bits.canonical_order(factor, options.seed)
    shuffled = order[np.random.default_rng(options.seed).permutation(n_nodes)]
    tuning, rest = np.split(shuffled, [min(_SAMPLED_VARIABLES, n_nodes // 2)])
    clear = max(math.tanh(-ndtri(0.025 / n_nodes) / math.sqrt(n_samples)), floor)
    cut = _choose_cut(factor, order, shuffled, _clear_edges(factor, tuning, options, clear), clear, options.seed)
    if cut is None:
        return exact_partners(factor, options, k, floor), None

    partners = bits.bit_partners(factor, order, options, cut, k, floor)
    edges = _clear_edges(factor, rest[: _SAMPLED_VARIABLES // 2], options, clear)
    found = (partners.nodes[edges] == edges[:, ::-1, None]).any(axis=(1, 2))
    return partners, float(found.mean()) if len(edges) else 1.0


def _clear_edges(factor: Floats, nodes: Ints, options: Options, clear: float) -> Pairs:
    """The pairs (node, partner) whose correlation exceeds `clear`, also given the node's other strong partners."""
    lists = partners_of(nodes, factor, options, _SAMPLED_PARTNERS + 1, clear).nodes
    edges = []
    for node, listed in zip(nodes, lists, strict=True):
        partners = listed[(listed >= 0) & (listed != node)]
        vectors = factor[np.append(node, partners)].astype(float)
        inverse = np.linalg.inv(vectors @ vectors.T + 1e-6 * np.eye(len(vectors)))
        direct = np.abs(inverse[0, 1:]) > clear * np.sqrt(inverse[0, 0] * inverse.diagonal()[1:])
        direct[:1] = True
        edges += [(node, partner) for partner in partners[direct]]
    return np.array(edges, np.int64).reshape(-1, 2)


def _choose_cut(factor: Floats, order: Ints, shuffled: Ints, edges: Pairs, clear: float, seed: int) -> float | None:
    """The sign score that nearly all of the sampled edges reach, or None if too many other pairs reach it too.

    Edges may be too rare to show in the sample, so the cut also lets through three in four of the
    pairs whose correlation is just `clear`.
    """
    rank = np.argsort(order)

    def scores(pairs: Pairs) -> Floats:
        earlier, later = order[np.sort(rank[pairs], axis=1)].T
        return bits.sign_scores(factor, earlier, later, seed)

    cut = bits.EFFICIENCY * clear * math.sqrt(factor.shape[1]) + ndtri(0.25) * math.sqrt(1 - bits.EFFICIENCY**2)
    if len(edges):
        cut = min(cut, np.quantile(scores(edges), 1 - _WANTED_RECALL, method="lower") - 1e-9)
    any_pairs = shuffled[: min(2000, len(shuffled) // 2 * 2)].reshape(-1, 2)
    return float(cut) if np.mean(scores(any_pairs) >= cut) <= _MAX_PASSING else None
