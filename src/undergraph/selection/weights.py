"""The prior on a pair's weight: a spike at zero, and a slab that is learnt from the data."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from undergraph.arrays import Floats, Ints
from undergraph.compiled import kernel

INFORMATIVE_Z = 2.0
"""Pairs with a smaller z-score count as absent when the slab is learnt, whether or not a route scored them."""
_PRICED_SAMPLES = 250
"""A first edge costs at least what it would with this many rows; cheaper ones would turn up in pure noise."""
_MIN_EDGES = 3
_PRIOR_SAMPLE = 3000
_EDGES_PER_BUMP = 12
_MAX_BUMPS = 4


@kernel
def log_bayes_factor(estimate: float, std_error: float, slab: Floats) -> float:
    """Log likelihood ratio of "an edge" to "no edge". Compiled, so that other kernels can call it.

    `slab` has one row (share, mean, variance) for each normal component. With no rows the ratio
    is that of the best weight, and `vague_prior` puts the price of that weight in its odds.
    """
    noise = std_error * std_error
    against_zero = 0.5 * estimate * estimate / noise
    if len(slab) == 0:
        return against_zero
    density = 1e-300
    for c in range(len(slab)):
        spread = noise + slab[c, 2]
        density += slab[c, 0] * math.exp(-0.5 * (estimate - slab[c, 1]) ** 2 / spread) * math.sqrt(noise / spread)
    return against_zero + math.log(density)


@kernel
def _log_bayes_factors(estimate: Floats, std_error: Floats, slab: Floats, out: Floats) -> None:
    for e in range(len(estimate)):
        out[e] = log_bayes_factor(estimate[e], std_error[e], slab)


@dataclass(frozen=True)
class EdgePrior:
    """How common edges are, and what their weights look like."""

    log_odds: float
    """The prior log odds that a typical pair is an edge."""
    slab: Floats = field(default_factory=lambda: np.empty((0, 3)))
    """As in `log_bayes_factor`."""

    def posterior_log_odds(self, estimate: Floats, std_error: Floats, offset: Floats | float = 0.0) -> Floats:
        """`offset` is each pair's own prior log odds, relative to a typical pair."""
        evidence = np.empty(len(estimate))
        _log_bayes_factors(np.array(estimate, float), np.array(std_error, float), self.slab, evidence)
        return evidence + self.log_odds + offset

    def probability(self, estimate: Floats, std_error: Floats, offset: Floats | float = 0.0) -> Floats:
        return expit(self.posterior_log_odds(estimate, std_error, offset))


def vague_log_odds(n_edges: Ints | int, n_pairs: int, n_samples: float) -> Floats:
    """The price of one more edge: its multiplicity among the pairs, and the cost of fitting its weight."""
    return -np.log(np.maximum(1.0, (n_pairs - n_edges) / (n_edges + 1))) - 0.4 * math.log(max(n_samples, 2.0))


def vague_prior(n_edges: int, n_pairs: int, n_samples: float) -> EdgePrior:
    """The prior before any weights are known, given how many edges have been found so far."""
    return EdgePrior(float(vague_log_odds(n_edges, n_pairs, n_samples)))


def learn_prior(
    estimate: Floats, std_error: Floats, n_pairs: int, n_samples: float, offset: Floats | float = 0.0
) -> EdgePrior:
    """Empirical Bayes: fit the share of edges and a slab of up to four bumps in |weight|, each with its signs.

    Parameters
    ----------
    estimate, std_error
        Each pair's weight given the rest of the graph. They must cover the edges and the likeliest
        other pairs; the rest of the `n_pairs` count as absent.
    n_samples
        Sets the vague prior, which is returned when there are too few clear edges to learn from.
    offset
        As in `EdgePrior.posterior_log_odds`.
    """
    informative = np.abs(estimate) > INFORMATIVE_Z * std_error
    offsets = np.broadcast_to(offset, estimate.shape)[informative].astype(float)
    estimate, std_error = estimate[informative].astype(float), std_error[informative].astype(float)

    evidence = 0.5 * (estimate / std_error) ** 2
    clear = np.zeros(len(estimate), bool)
    for _ in range(4):
        vague = vague_prior(int(clear.sum()), n_pairs, max(n_samples, _PRICED_SAMPLES))
        clear = evidence + vague.log_odds > 0
    sizes = np.sort(np.abs(estimate[clear]))
    if len(sizes) < _MIN_EDGES:
        return vague

    smallest = 2.5 * float(np.median(std_error[clear]))
    best_score = -np.inf
    for n_bumps in range(1, min(_MAX_BUMPS, max(1, len(sizes) // _EDGES_PER_BUMP)) + 1):
        groups = np.array_split(sizes, n_bumps)
        bumps = np.stack([[len(g) / 2, len(g) / 2, g.mean(), g.var() + (0.1 * g.mean()) ** 2] for g in groups], 1)
        log_likelihood = _fit_bumps(estimate, std_error, np.exp(offsets), float(n_pairs), smallest, bumps)
        score = log_likelihood - 2 * n_bumps * math.log(len(sizes))
        if score <= best_score:
            break
        best_score, (positive, negative, means, variances) = score, bumps

    n_edges = float(positive.sum() + negative.sum())
    # A little mass on weights unlike any seen keeps a clear but unusual edge from being ruled out.
    unusual = [[0.125, 0.0, variance] for variance in (np.mean(sizes**2), (3 * sizes[-1]) ** 2)]
    slab = np.vstack([np.c_[positive, means, variances], np.c_[negative, -means, variances], unusual])
    slab[:, 0] /= slab[:, 0].sum()
    return EdgePrior(math.log(n_edges / max(n_pairs - n_edges, n_edges / 4)), slab)


def sampled_prior(z: Floats, unit: Floats, offset: Floats, n_edges: int, n_pairs: int, n_samples: float) -> EdgePrior:
    """`learn_prior` from scores. Among many pairs, evenly spaced ranks of the plausible ones stand for all."""
    stride = 1
    if len(z) > _PRIOR_SAMPLE:
        plausible = np.flatnonzero(z * z / 2 + offset + math.log((n_edges + 1) / n_pairs) > -3)
        stride = max(1, len(plausible) // _PRIOR_SAMPLE)
        sample = plausible[np.argsort(np.abs(z[plausible]))[stride // 2 :: stride]]
        z, unit, offset = z[sample], unit[sample], offset[sample]
    return learn_prior(z * unit, unit, n_pairs // stride, n_samples, offset)


@kernel
def _fit_bumps(
    estimate: Floats, std_error: Floats, odds: Floats, n_pairs: float, smallest: float, bumps: Floats
) -> float:
    """Expectation-maximisation in place; returns the log likelihood relative to an empty graph.

    A column of `bumps` is (positive edges, negative edges, mean size, variance of size). A bump stays
    clear of zero, where it could not be told from the spike.
    """
    counts, means, variances = bumps[:2], bumps[-2], bumps[-1]
    n_bumps = len(means)
    share, members, sums = np.empty((2, n_bumps)), np.empty((2, n_bumps)), np.empty((2, n_bumps))
    log_likelihood = -np.inf
    for _ in range(60):
        n_edges = 0.0
        for b in range(n_bumps):
            n_edges += counts[0, b] + counts[1, b]
            members[0, b] = members[1, b] = sums[0, b] = sums[1, b] = 0.0
        n_absent = max(n_pairs - n_edges, n_edges / 4)
        previous, log_likelihood = log_likelihood, n_pairs * math.log(n_absent / (n_absent + n_edges))
        for e in range(len(estimate)):
            noise = std_error[e] ** 2
            against_zero = 0.5 * estimate[e] ** 2 / noise
            total = math.exp(-against_zero) + 1e-300
            for b in range(n_bumps):
                spread = noise + variances[b]
                height = odds[e] * math.sqrt(noise / spread) / n_absent
                for s in range(2):
                    gap = (1 - 2 * s) * estimate[e] - means[b]
                    share[s, b] = counts[s, b] * height * math.exp(-0.5 * gap * gap / spread)
                    total += share[s, b]
            log_likelihood += math.log(total) + against_zero
            for b in range(n_bumps):
                pull = variances[b] / (noise + variances[b])
                for s in range(2):
                    membership = share[s, b] / total
                    size = means[b] + pull * ((1 - 2 * s) * estimate[e] - means[b])
                    members[s, b] += membership
                    sums[0, b] += membership * size
                    sums[1, b] += membership * (size * size + pull * noise)
        for b in range(n_bumps):
            count = members[0, b] + members[1, b] + 1e-12
            mean = max(sums[0, b] / count, smallest)
            scatter = max(sums[1, b] - 2 * mean * sums[0, b] + count * mean * mean, 0.0)
            for s in range(2):
                counts[s, b] = members[s, b] + 0.25 / n_bumps
            means[b] = mean
            variances[b] = min((scatter + 2 * (0.15 * mean) ** 2) / (count + 2), (0.5 * mean) ** 2)
        if abs(log_likelihood - previous) < 0.03 + 1e-4 * n_edges:
            break
    return log_likelihood
