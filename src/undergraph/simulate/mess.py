"""The ways in which real tables differ from clean samples, none of which should change the graph."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from undergraph.arrays import Floats
from undergraph.errors import InputError
from undergraph.simulate.graphs import Seed, generator
from undergraph.simulate.truth import Simulation

Generator = np.random.Generator


def mixed_units(scores: Floats, rng: Generator) -> Floats:
    """Each column in a unit between 1e-6 and 1e6."""
    return scores * 10 ** rng.uniform(-6, 6, scores.shape[1])


def log_normal(scores: Floats, rng: Generator) -> Floats:
    return np.exp(1.5 * scores)


def ordinal(scores: Floats, rng: Generator) -> Floats:
    """Answers from 1 to 5, with each question leaning its own way."""
    return np.clip(np.round(3 + 1.2 * scores + rng.uniform(-1, 1, scores.shape[1])), 1, 5)


def empty_cells(scores: Floats, rng: Generator, share: float = 0.05) -> Floats:
    return np.where(rng.random(scores.shape) < share, np.nan, scores)


def outliers(scores: Floats, rng: Generator, share: float = 0.01) -> Floats:
    """Single cells that are off by 10 to 1000 deviations."""
    errors = rng.choice([-1, 1], scores.shape) * 10 ** rng.uniform(1, 3, scores.shape)
    return scores + errors * (rng.random(scores.shape) < share)


def heavy_rows(scores: Floats, rng: Generator, freedom: float = 4) -> Floats:
    """Student-t rows."""
    return scores / np.sqrt(rng.chisquare(freedom, (len(scores), 1)) / freedom)


def common_factors(scores: Floats, rng: Generator, count: int = 1, strength: float = 1.0) -> Floats:
    """A market with loadings from 0.5 to 1.5 times `strength`, then a batch of two levels, then mixed signs."""
    n_rows, n_columns = scores.shape
    factors, loadings = rng.standard_normal((n_rows, count)), rng.standard_normal((count, n_columns))
    factors[:, 1:2] = np.sign(factors[:, 1:2])
    loadings[:1] = rng.uniform(0.5, 1.5, n_columns)
    return scores + strength * factors @ loadings


def market_and_tails(scores: Floats, rng: Generator) -> Floats:
    return heavy_rows(common_factors(scores, rng), rng)


def autocorrelated(scores: Floats, rng: Generator, carried: float | Floats = 0.9) -> Floats:
    """Each row keeps this share of the one before."""
    rows = scores.copy()
    for row in range(1, len(rows)):
        rows[row] = carried * rows[row - 1] + np.sqrt(1 - carried**2) * scores[row]
    return rows


def prices(scores: Floats, rng: Generator) -> Floats:
    """Levels whose log returns are the samples, at 2% a row."""
    return rng.uniform(10, 200, scores.shape[1]) * np.exp(np.cumsum(0.02 * scores, axis=0))


def linear_trends(scores: Floats, rng: Generator) -> Floats:
    return scores + np.outer(np.linspace(0, 1, len(scores)), rng.normal(0, 10, scores.shape[1]))


def seasons(scores: Floats, rng: Generator, period: float = 24) -> Floats:
    phases = 2 * np.pi * (np.arange(len(scores))[:, None] / period + rng.random(scores.shape[1]))
    return scores + rng.uniform(0.5, 3, scores.shape[1]) * np.sin(phases)


def shares(scores: Floats, rng: Generator) -> Floats:
    """Log-normal amounts as shares of their row's total."""
    amounts = np.exp(scores + rng.standard_normal(scores.shape[1]))
    return amounts / amounts.sum(axis=1, keepdims=True)


MESSES: dict[str, Callable[[Floats, Generator], Floats]] = {
    mess.__name__.replace("_", "-"): mess
    for mess in (
        mixed_units, log_normal, ordinal, empty_cells, outliers, heavy_rows, common_factors, market_and_tails,
        autocorrelated, prices, linear_trends, seasons, shares,
    )
}  # fmt: skip
"""Each takes samples whose columns have variance 1, and returns spoilt ones."""


def spoil(simulation: Simulation, *messes: str, rng: Seed = None) -> Simulation:
    """The same graph behind samples that some of `MESSES` have spoilt in turn."""
    for mess in messes:
        if mess not in MESSES:
            raise InputError(f"Unknown mess {mess!r}. Choose from {', '.join(MESSES)}.")
    random = generator(rng).spawn(1)[0]  # Independent of samples that were drawn with the same seed.
    samples = simulation.samples / simulation.samples.std(axis=0, dtype=float)
    for mess in messes:
        samples = MESSES[mess](samples, random)
    return replace(simulation, samples=samples, covariance=None)
