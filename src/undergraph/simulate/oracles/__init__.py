"""Oracles with a known precision matrix. None of them forms the covariance matrix."""

from undergraph.simulate.oracles.families import FAMILIES, TREES
from undergraph.simulate.oracles.models import (
    KnownOracle,
    dominant_precision,
    graph_oracle,
    precision_oracle,
    tree_oracle,
    with_noise,
)

__all__ = [
    "FAMILIES",
    "TREES",
    "KnownOracle",
    "dominant_precision",
    "graph_oracle",
    "precision_oracle",
    "tree_oracle",
    "with_noise",
]
