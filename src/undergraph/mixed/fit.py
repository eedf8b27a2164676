"""Join the nodes' regressions into one graph, against a null that is learnt from the pairs that are no edges."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri_exp

from undergraph.arrays import Floats, Ints, Mask, symmetric_matrix
from undergraph.mixed.design import RIDGE, Design
from undergraph.mixed.kernels import surprise
from undergraph.mixed.neighbourhood import Neighbourhood
from undergraph.parallel import map_tasks
from undergraph.problem import Options
from undergraph.selection import vague_log_odds, vague_prior

_MODEL_ERRORS = 3
"""The model's own error counts this many times in the spread of the null, since its tail is far from normal."""


@dataclass(frozen=True)
class BlockGraph:
    """Symmetric arrays over the nodes of a `Design`. A pair that no regression examined has NaN."""

    weight: Floats
    """Cramer's V given the neighbours, less what the null gives. For two numbers, a partial correlation's size."""
    std_error: Floats
    probability: Floats
    refuted: Mask
    """The pairs that looked like edges until the test on the rows took most of their evidence away."""
    dispersion: float
    """The mean statistic of the pairs that are no edges, over what sampling noise gives. It is at least 1."""
    regressions: dict[int, Neighbourhood]

    def effects(self, first: int, second: int) -> Floats:
        """`Neighbourhood.effects` for an edge, from the regression that shows it more clearly."""
        sides = [(self.regressions.get(first), second), (self.regressions.get(second), first)]
        chosen = [(fit, node) for fit, node in sides if fit and node in fit.nodes]
        fit, node = max(chosen, key=lambda side: side[0].statistic[side[1]])
        return fit.effects(node) if node == second else fit.effects(node).T


def fit_blocks(design: Design, options: Options, n_pairs: int, targets: Ints | None = None) -> BlockGraph:
    """Regress nodes on the others, and weigh each pair at a nominal node as one of `n_pairs`.

    By default the `targets` are the nominal nodes and the numbers that may be linked to them. Only a pair that
    one of its two regressions chose can be likelier than not. Its evidence is the mean of their `surprise`, and
    moves towards the weaker one as the null widens: either regression is enough only where the model is exact.
    """
    n_nodes, nominal = len(design.widths), np.arange(design.n_nominal)
    banned, required = (
        symmetric_matrix(n_nodes, pairs, np.ones(len(pairs), bool)).toarray()
        for pairs in (options.forbidden, options.required)
    )
    allowed = _without_copies(design, ~banned) | required
    dof = np.outer(design.widths, design.widths).astype(float)
    price = search_price(n_nodes, n_pairs, design.n_samples)
    fits: dict[int, Neighbourhood] = {}

    def regress(nodes: Ints) -> None:
        tasks = [(design, node, allowed[node], np.flatnonzero(required[node]), price) for node in nodes.tolist()]
        found = map_tasks(Neighbourhood, tasks, options, stage="Searching the categories", local=True)
        fits.update((fit.target, fit) for fit in found)

    def gathered(name: str, blank: float = np.nan) -> Floats:
        square = np.full((n_nodes, n_nodes), blank)
        for node, fit in fits.items():
            square[node] = getattr(fit, name)
        return square

    regress(nominal if targets is None else targets)
    if targets is None:
        related = surprise(design.n_samples * design.marginal[nominal], dof[nominal]) > price
        regress(np.setdiff1d(np.flatnonzero((related | gathered("chosen", False)[nominal]).any(axis=0)), nominal))

    statistic, n_samples, chosen = gathered("statistic"), gathered("n_samples"), gathered("chosen", False)
    dispersion, overall = _dispersion(np.where(chosen | chosen.T, np.nan, statistic), dof)
    spread, excess = np.sqrt(1 + _MODEL_ERRORS**2 * (dispersion - 1)), statistic - dispersion * dof
    suspects = surprise(dof + excess / spread, dof) > price / 2
    tasks = [(fit, suspects[node]) for node, fit in fits.items()]
    list(map_tasks(Neighbourhood.confirm, tasks, options, stage="Testing their edges", local=True))
    trusted = gathered("trusted")
    evidence = surprise(np.minimum(dof + trusted * excess / spread, trusted * statistic), dof)
    evidence = np.where(chosen, evidence, np.minimum(evidence, np.fmin(evidence, evidence.T)))  # It was not tested.
    for node in fits.keys() & set(nominal):
        _defer_to_numbers(evidence, fits[node], design)
    weaker, stronger = np.fmin(evidence, evidence.T), np.fmax(evidence, evidence.T)
    share = 1 / (1 + np.where(evidence == stronger, spread, spread.T) ** 2)
    joint, eligible, numbers = weaker + share * (stronger - weaker), chosen | chosen.T, np.s_[len(nominal) :]
    among_numbers = _probabilities(
        joint[numbers, numbers], eligible[numbers, numbers], math.comb(n_nodes - len(nominal), 2), design.n_samples
    )
    eligible[numbers, numbers] = False
    probability = _probabilities(joint, eligible, n_pairs, design.n_samples)
    probability[numbers, numbers] = among_numbers
    probability[required], probability[banned] = 1, 0

    weight, std_error = _strengths(design, excess, n_samples)
    refuted = (np.fmin(trusted, trusted.T) < 0.5) & (probability <= 0.5)
    return BlockGraph(weight, std_error, probability, refuted, overall, fits)


def search_price(n_nodes: int, n_pairs: int, n_samples: float) -> float:
    """The `surprise` that a neighbour must bring: the price of one more edge, in a graph with one for each node."""
    return 2 - 2 * float(vague_log_odds(n_nodes, n_pairs, n_samples))


def _without_copies(design: Design, allowed: Mask) -> Mask:
    """A relabelled copy of an earlier node is joined to that node, and to no other."""
    same = (design.marginal > (1 - RIDGE) * np.maximum.outer(design.widths, design.widths)) & allowed
    nodes = np.arange(len(same))
    twins = np.where(same, nodes, nodes[:, None]).min(axis=1, initial=len(nodes))
    allowed = allowed & (twins == nodes) & (twins == nodes)[:, None]
    allowed[nodes, twins] = True
    np.fill_diagonal(allowed, False)
    return allowed


def _dispersion(statistic: Floats, dof: Floats) -> tuple[Floats, float]:
    """Each pair's expected statistic per degree of freedom if it is no edge, and the mean over all pairs.

    It is the product of a row's and a column's mean over the grand mean: the average product correction of
    Dunn, Wahl and Gloor (2008). A mean counts only for what lies two standard errors above 1, so that an
    exact model keeps the null of sampling noise. `statistic` is NaN for the pairs to leave out.
    """

    def mean(axis: int | None) -> Floats:
        count = np.maximum(np.sum(dof, axis, where=~np.isnan(statistic), keepdims=True), 1)
        return np.maximum(np.nansum(statistic, axis, keepdims=True) / count - 2 * np.sqrt(2 / count), 1)

    overall = mean(None).item()
    return np.maximum(mean(0) * mean(1) / overall, 1), overall


def _defer_to_numbers(evidence: Floats, fit: Neighbourhood, design: Design) -> None:
    """A measurement is linear in a category's indicators, but they are not linear in it: its own side is the sounder.

    So a category claims no more than a measurement grants, save for its strongest neighbour. One that shifts
    many numbers has no room for them all, and then its side does not count.
    """
    own = evidence[fit.target]
    doubtful = design.is_measurement & (own < np.fmax.reduce(own))
    own[doubtful] = np.fmin(own, evidence[:, fit.target])[doubtful]
    if fit.is_full:
        own[design.n_nominal :] = np.nan


def _strengths(design: Design, excess: Floats, n_samples: Floats) -> tuple[Floats, Floats]:
    """Cramer's V with its rough error, from each side's statistic above the null, restored for empty cells.

    It is the mean of the two sides. Many numbers together predict a category well, which leaves little for each
    one, so between those kinds the greater side is kept.
    """
    seen = (design.classes >= 0).astype(np.float32)
    shared = np.ones(excess.shape) if seen.all() else np.maximum(seen @ seen.T, 1) / seen.shape[1]
    attenuation = shared / np.sqrt(np.outer(shared.diagonal(), shared.diagonal()))
    narrower = np.minimum.outer(design.widths, design.widths)
    greatest = np.maximum(n_samples * narrower - np.outer(design.widths, design.widths), 1) * attenuation**2
    sizes = np.sqrt(np.clip(excess / greatest, 0, 1))
    is_nominal = np.arange(len(sizes)) < design.n_nominal
    weight = np.where(is_nominal != is_nominal[:, None], np.fmax(sizes, sizes.T), _mean_of_sides(sizes))
    return weight, (1 - weight**2) / np.sqrt(_mean_of_sides(n_samples) * shared * narrower)


def _mean_of_sides(square: Floats) -> Floats:
    return (np.fmin(square, square.T) + np.fmax(square, square.T)) / 2


def _probabilities(evidence: Floats, eligible: Mask, n_pairs: int, n_samples: float) -> Floats:
    """Read each `surprise` as a z-score. The share of edges is learnt from those that it then admits."""
    z = -ndtri_exp(-evidence / 2 - np.log(2))
    candidates, n_edges = z[np.triu(eligible)], 0
    while True:
        prior = vague_prior(n_edges, n_pairs, n_samples)
        if (admitted := int(np.count_nonzero(candidates**2 / 2 + prior.log_odds > 0))) <= n_edges:
            break
        n_edges = admitted
    probability = prior.probability(z.ravel(), np.ones(z.size)).reshape(z.shape)
    return np.where(eligible, probability, np.minimum(probability, 0.5))
