"""Daily counts over a grid of regions, in the manner of the eigenspace paper's lightning strikes."""

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import symmetric_matrix
from undergraph.filters import spectral_range
from undergraph.simulate.graphs import Seed, generator, grid_pairs
from undergraph.simulate.samples import gaussian_samples
from undergraph.simulate.truth import Simulation

_SIDE = 4
_CALM_SHARE = 0.13


def grid_counts(n_days: int = 1095, *, rng: Seed = None) -> Simulation:
    """Poisson counts on a 4 x 4 grid, whose log intensity is a Markov field on that grid.

    Both the level and the spread of the field rise from one corner to the opposite one, and about
    one day in eight is calm, with no count anywhere.
    """
    random, n_nodes = generator(rng), _SIDE**2
    pairs = grid_pairs(n_nodes, random)
    weights = symmetric_matrix(n_nodes, pairs, np.ones(len(pairs)))
    weights = sp.csr_array(weights * (0.9 / spectral_range(weights)[1]))
    field, _ = gaussian_samples(weights, lambda t: 1 / (1 - t), n_days, random)
    corner = np.add(*np.divmod(np.arange(n_nodes), _SIDE)) / (2 * _SIDE - 2)
    counts = random.poisson(np.exp(2 + 2 * corner + (0.8 + 0.7 * corner) * field))
    counts[random.random(n_days) < _CALM_SHARE] = 0
    return Simulation(counts.astype(float), weights)
