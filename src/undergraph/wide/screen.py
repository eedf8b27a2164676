"""Candidate edges: each variable's strongest correlates, found without holding all correlations."""

from typing import NamedTuple

from undergraph.arrays import Floats, Pairs, pairs_from_keys
from undergraph.problem import Options
from undergraph.wide.partners import Partners, exact_partners


class Screened(NamedTuple):
    pairs: Pairs
    """Distinct and sorted."""
    recall: float | None
    """The share of a sample's edges that the bit screen found; None when the screen was exact."""


def strongest_partners(
    factor: Floats, options: Options, k: int, floor: float, n_samples: float | None = None
) -> tuple[Partners, float | None]:
    return exact_partners(factor, options, k, floor), None


def strongest_pairs(factor: Floats, options: Options, *, k: int = 10, floor: float = 0.0) -> Screened:
    """The pairs in which one variable is among the other's `k` strongest correlates, above `floor` in size."""
    partners, recall = strongest_partners(factor, options, k, floor)
    return Screened(pairs_from_keys(partners.keys()), recall)
