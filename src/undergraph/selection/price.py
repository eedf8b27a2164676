"""What a graph costs, in deviance, under a prior that is learnt from its own edges."""

import numpy as np

from undergraph.arrays import Floats, Pairs
from undergraph.selection.structure import learn_structure
from undergraph.selection.weights import INFORMATIVE_Z, sampled_prior


def edge_price(n_nodes: int, edges: Pairs, weight: Floats, std_error: Floats, n_pairs: int, n_samples: float) -> float:
    """The deviance of the graph's marginal likelihood, less that at its best weights (Laplace's approximation).

    An edge costs less if its weight is like the others', or if it suits the graph's hubs and triangles. But
    the prior is learnt from the very edges that were picked for their size, so none costs less than the least
    deviance that gets an edge picked: that of a z-score of 2.
    """
    if not len(edges):
        return 0.0
    prior = sampled_prior(weight / std_error, std_error, np.zeros(len(edges)), len(edges), n_pairs, n_samples)
    offset = np.minimum(learn_structure(n_nodes, edges).offset(edges), max(-prior.log_odds, 0.0))
    prices = (weight / std_error) ** 2 - 2 * prior.posterior_log_odds(weight, std_error, offset)
    for_absent_pairs = 2 * n_pairs * np.logaddexp(0, prior.log_odds) if len(prior.slab) else 0.0
    return max(float(prices.sum() + for_absent_pairs), INFORMATIVE_Z**2 * len(edges))
