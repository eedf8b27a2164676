"""Models to start the search from."""

import numpy as np

from undergraph.arrays import Floats, Pairs, pair_keys
from undergraph.filters import Operator
from undergraph.problem import GraphEstimate
from undergraph.selection.structure import locate
from undergraph.wide.whitening.curve import Curve
from undergraph.wide.whitening.model import Model, Samples, Support
from undergraph.wide.whitening.pairs import backbone, node_sums


def from_markov(samples: Samples, markov: GraphEstimate) -> list[Model]:
    """Diffusion on the backbone of the Markov graph, by the adjacency and by the Laplacian."""
    order = np.argsort(pair_keys(markov.pairs))
    pairs, weights = markov.pairs[order], markov.weight[order]
    kept = backbone(markov.n_nodes, pairs, weights) | locate(samples.required, pair_keys(pairs))[1]
    return [_diffusion(markov.n_nodes, pairs[kept], weights[kept], operator) for operator in ("adjacency", "laplacian")]


def _diffusion(n_nodes: int, pairs: Pairs, weights: Floats, operator: Operator) -> Model:
    """The units make each variance about 1."""
    log_scale = -np.log(np.cosh(np.minimum(np.sqrt(node_sums(n_nodes, pairs, weights**2)), 5))) / 2
    level = 0.0
    if operator == "laplacian":
        degree = node_sums(n_nodes, pairs, np.abs(weights))
        level = -float(degree.mean())
        log_scale += np.minimum(degree + level, 4) / 2
    return Model(Support(n_nodes, pairs), operator, weights, log_scale, Curve("power", np.zeros(1), level=level))
