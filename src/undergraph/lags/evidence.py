"""How sure each lagged link is, and whether the model fits."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from undergraph.arrays import Floats, Pairs
from undergraph.lags.search import Autoregression, Terms
from undergraph.lags.series import Lagged
from undergraph.problem import GoodnessOfFit
from undergraph.selection import EdgePrior, learn_prior

_TESTED_EQUATIONS = 100
_TESTED_TERMS = 60


@dataclass(frozen=True)
class LinkPrior:
    """The prior on a link: learnt weights, and odds that depend on its lag and on its source."""

    weights: EdgePrior
    odds: Floats
    """Log odds relative to a typical term, shape (lags, sources)."""
    width: float
    """The variance of the z-score of a pair with no link."""

    @classmethod
    def learnt(cls, fit: Autoregression, terms: Terms, width: float) -> "LinkPrior":
        """Each lag gets its share of the links, and each source the mean of its rate given its links.

        The sources' rates are taken as gamma-distributed, with a spread that is fitted by moments.
        """
        links = terms.where(terms.inside)
        by_lag = np.bincount(links.lag - 1, minlength=fit.order) + 1
        degree = np.bincount(links.source, minlength=fit.n_nodes)
        excess = degree.var() - degree.mean() * (1 + 2 * np.sqrt(2 / fit.n_nodes))
        by_source = 1 + degree * (excess / degree.mean() ** 2 if excess > 0 else 0)
        odds = np.log(np.outer(by_lag / by_lag.mean(), by_source / by_source.mean()))
        terms = terms.where(terms.weight > 0) if fit.options.nonnegative else terms
        weights = learn_prior(
            terms.weight, terms.std_error * width**0.5, fit.n_candidates, fit.lagged.n_samples / width,
            odds[terms.lag - 1, terms.source],
        )  # fmt: skip
        return cls(weights, odds, width)

    def probability(self, terms: Terms) -> Floats:
        offset = self.odds[terms.lag - 1, terms.source]
        return self.weights.probability(terms.weight, terms.std_error * self.width**0.5, offset)


def held_to_own_effect(fit: Autoregression, terms: Terms) -> Terms:
    """Cut each weight back to what the term shows with no other link in its equation; to 0 if the signs differ.

    A wrong model, such as one that lacks a moving average or observation error, is patched by links that only
    cancel the effects of others. The terms must be grouped by target.
    """
    alone = np.empty(len(terms.weight))
    targets, starts = np.unique(terms.target, return_index=True)
    for target, at in zip(targets, np.split(np.arange(len(alone)), starts[1:]), strict=False):
        numbers = fit.with_own(target, (terms.lag[at] - 1) * fit.n_nodes + terms.source[at])
        equation = fit.equation(target, numbers, fit.order, fit.shocks.control(target))
        alone[at] = equation.conditional()[0][fit.order : len(numbers)]
    return terms._replace(weight=np.clip(alone, np.minimum(terms.weight, 0), np.maximum(terms.weight, 0)))


@dataclass(frozen=True)
class LinkEvidence:
    """A `PairEvidence`: each pair (source, target) at its most probable lag."""

    fit: Autoregression
    prior: LinkPrior
    exact: bool

    def probability(self, terms: Terms) -> Floats:
        return self.prior.probability(terms if self.exact else held_to_own_effect(self.fit, terms))

    def __call__(self, pairs: Pairs) -> tuple[Floats, Floats, Floats]:
        fit, figures = self.fit, np.empty((3, len(pairs)))
        for place, (source, target) in enumerate(pairs):
            inside = fit.with_own(target, fit.links[target])
            numbers = np.append(inside, np.setdiff1d(np.arange(source, len(fit.past), fit.n_nodes), inside))
            equation = fit.equation(target, numbers, len(inside), fit.shocks.control(target))
            terms = fit.allowing_for_tails(
                fit.described(target, numbers, equation).where(numbers % fit.n_nodes == source)
            )
            probability = self.probability(terms)
            best = np.lexsort((np.abs(terms.z_scores), probability))[-1]
            figures[:, place] = terms.weight[best], terms.std_error[best], probability[best]
        return figures[0], figures[1], figures[2]


def whiteness(fit: Autoregression, lagged: Lagged) -> GoodnessOfFit:
    """A score test of the residuals against the past, as in Breusch (1978) and Godfrey (1978).

    Each equation of `fit` is offered, at all the lags of `lagged`, its own column and the next few.
    """
    longer = fit if lagged is fit.lagged else Autoregression(lagged, fit.order, fit.options, fit)
    n_nodes, statistic, freedom = fit.n_nodes, 0.0, 0
    n_columns = np.clip(int(min(lagged.n_samples / 2, _TESTED_TERMS)) // lagged.window, 1, n_nodes)
    for target in range(0, n_nodes, 1 + n_nodes // _TESTED_EQUATIONS):
        inside = fit.with_own(target, fit.links[target])
        offered = np.add.outer(np.arange(lagged.window) * n_nodes, (target + np.arange(n_columns)) % n_nodes)
        terms = np.append(inside, np.setdiff1d(offered, inside, assume_unique=True))
        equation = longer.equation(target, terms, len(inside), longer.shocks.control(target))
        statistic += equation.take_in_the_rest() * lagged.seen[terms % n_nodes].mean()
        freedom += len(terms) - len(inside)
    return (
        GoodnessOfFit(float(statistic / freedom), float(chdtrc(freedom, statistic)))
        if freedom
        else GoodnessOfFit(1.0, 1.0)
    )
