"""The one rule that picks edges: estimates and standard errors in, posterior probabilities out."""

from undergraph.selection.cut import cut, select
from undergraph.selection.price import edge_price
from undergraph.selection.weights import (
    EdgePrior,
    learn_prior,
    log_bayes_factor,
    sampled_prior,
    vague_log_odds,
    vague_prior,
)

__all__ = [
    "EdgePrior",
    "cut",
    "edge_price",
    "learn_prior",
    "log_bayes_factor",
    "sampled_prior",
    "select",
    "vague_log_odds",
    "vague_prior",
]
