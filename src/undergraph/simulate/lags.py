"""Autoregressions on a regular clock, with known arrows."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats
from undergraph.errors import InputError
from undergraph.simulate.graphs import Seed, generator
from undergraph.simulate.truth import Simulation

_BURN_IN = 100


@dataclass(frozen=True, kw_only=True)
class LaggedSimulation(Simulation):
    by_lag: tuple[sp.csr_array, ...]
    """The arrows at lags 1 and 2, at (source, target) and in the data's units. `adjacency` is their sum."""


def autoregression(
    n_samples: int,
    *,
    n_nodes: int = 10,
    arrows: float = 1.5,
    shared: float = 0.0,
    memory: float = 0.0,
    rng: Seed = None,
) -> LaggedSimulation:
    """A VAR(2) in which each column follows its own last two values, and random arrows act at lag 1 or 2.

    Own weights are from 0.2 to 0.6 and from -0.3 to 0.2. Arrows have either sign, and sizes from 0.1 to 0.25.

    Parameters
    ----------
    arrows
        Their number for each column.
    shared
        The correlation of the shocks, which comes from one hidden term that they all hold.
    memory
        That term's autocorrelation. Above 0 it is a hidden driver.
    """
    count, n_pairs = round(arrows * n_nodes), n_nodes * (n_nodes - 1)
    if n_samples < 1 or not 0 <= count <= n_pairs or not (0 <= shared <= 1 and abs(memory) < 1):
        raise InputError("Give at least one sample, no more arrows than pairs, and correlations under 1.")
    random = generator(rng)
    own = random.uniform([[0.2], [-0.3]], [[0.6], [0.2]], (2, n_nodes))
    sources, ahead = np.divmod(random.choice(n_pairs, count, replace=False), max(n_nodes - 1, 1))
    weights, lag = random.choice([-1, 1], count) * random.uniform(0.1, 0.25, count), random.integers(2, size=count)
    ends = np.array([sources, (sources + 1 + ahead) % n_nodes])
    by_lag = tuple(sp.csr_array((weights[lag == k], tuple(ends[:, lag == k])), shape=(n_nodes,) * 2) for k in range(2))
    first, second = (sp.csr_array(links.T + sp.diags_array(weight)) for links, weight in zip(by_lag, own, strict=True))

    rows: Floats = random.standard_normal((n_samples + _BURN_IN, n_nodes))
    rows *= np.sqrt(1 - shared)
    hidden = 0.0
    for time, shock in enumerate(random.standard_normal(len(rows)) * np.sqrt(shared * (1 - memory**2))):
        hidden = memory * hidden + shock
        rows[time] += hidden + (first @ rows[time - 1] + second @ rows[time - 2] if time > 1 else 0)
    return LaggedSimulation(rows[_BURN_IN:], by_lag[0] + by_lag[1], by_lag=by_lag)
