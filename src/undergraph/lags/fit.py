"""From a series to its lagged links: the order, the search, and the evidence."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtri

from undergraph.arrays import Floats, pair_keys
from undergraph.choose import MARGIN
from undergraph.lags.evidence import LinkEvidence, LinkPrior, held_to_own_effect, whiteness
from undergraph.lags.search import Autoregression
from undergraph.lags.series import DENSE_WIDTH, Lagged, Series
from undergraph.lags.shocks import DRIVER_LAGS, SIGNIFICANCE
from undergraph.model import Model
from undergraph.problem import GoodnessOfFit, GraphEstimate, Options, silent
from undergraph.selection import vague_log_odds
from undergraph.selection.null import echo_variance
from undergraph.wording import counted

LONGEST_LAG = 12
"""The longest that is tried unasked."""
_STEPS_FOR_A_LAG = 20
_MOST_TERMS = 5000
"""Wider series are tried with fewer lags, but with `DRIVER_LAGS` at the least."""
_KEPT_STEPS = 0.75
_SWEEPS = 4
_SETTLED = 0.05
"""The search ends when no more than this share of the equations change."""


@dataclass(frozen=True)
class LagEstimate:
    graph: GraphEstimate
    """Uncut. Weights are those of the standardised columns."""
    order: int
    first_lag: sp.csr_array
    """A[1], with a row for each target and the own lags on its diagonal."""
    lagged: Lagged
    shocks: Floats
    """What the model leaves of `lagged.now`."""
    n_parameters: int
    """The weights of own lags and of drivers."""
    n_common: int
    """The factors that dominate the shocks."""


def fit_lags(series: Series, options: Options, order: int | None = None) -> LagEstimate:
    """Fit a sparse autoregression. A first search, over all the lags that the series allows, finds the order."""
    window = max(_horizon(series), order or 1)
    longer = Autoregression(series.lagged(window), order or window, options)
    odds = np.arange(1, longer.order + 1) ** -2.0  # Of two lags that fit alike, the shorter is likelier.
    # Without the controls at first: they would take a column that drives all others for a shared shock.
    for controlled in (False, True):
        longer.sweep(longer.vague_prior, np.log(odds / odds.mean()).repeat(longer.n_nodes), controlled=controlled)
    order = order or _order(longer)
    if series.covariates is None:  # Theirs may be longer lags than those of the links.
        window = min(window, max(order, DRIVER_LAGS * bool(len(longer.drivers))))
    lagged = longer.lagged if window == longer.lagged.window else series.lagged(window)
    fit = Autoregression(lagged, order, options, longer)
    for _ in range(_SWEEPS):
        prior = LinkPrior.learnt(fit, fit.terms.between_columns, fit.width)
        if fit.sweep(prior.weights, prior.odds.ravel()) <= _SETTLED * fit.n_nodes:
            break
    return _report(fit, whiteness(fit, longer.lagged), longer.order)


def _horizon(series: Series) -> int:
    """The most lags that leave most of the steps, and for which short recordings can still be corrected."""
    n_nodes, n_steps = len(series.values), len(series.steps(1))
    longest = min(LONGEST_LAG, n_steps // (_STEPS_FOR_A_LAG + 2 * series.n_covariates))
    longest = min(longest, max(_MOST_TERMS // n_nodes, DRIVER_LAGS))
    if series.seen.min() < 1:  # Filling cells costs the cube of the stack's width.
        longest = min(longest, max(DENSE_WIDTH // LONGEST_LAG // n_nodes, DRIVER_LAGS))
    if series.centring_shift > 0.5:  # Then every own lag looks real, the more so with few steps for each term.
        longest = min(longest, series.longest_corrected_lag if series.centring_shift > 2 else n_steps // 2 // n_nodes)
    return max(lag for lag in range(1, max(longest, 1) + 1) if len(series.steps(lag)) >= _KEPT_STEPS * n_steps)


def _order(fit: Autoregression) -> int:
    """The longest lag at which one column's own term, or all of them together, or the links, pay for themselves."""
    terms, n_samples, order = fit.terms.where(fit.terms.inside), fit.lagged.n_samples, 1
    for lag in range(2, fit.order + 1):
        at_lag = terms.where(terms.lag == lag)
        squares, is_own = at_lag.z_scores**2 / fit.width, at_lag.source == at_lag.target
        own, links = squares[is_own], np.sort(squares[~is_own])[::-1]
        gains = [
            own.max() - chdtri(1, SIGNIFICANCE / fit.order / fit.n_nodes) + MARGIN,
            np.sum(own + 2 * vague_log_odds(0, 1, n_samples)),
            *np.cumsum(links + 2 * vague_log_odds(np.arange(len(links)), fit.n_candidates, n_samples)),
        ]
        order = lag if max(gains) > MARGIN else order
    return order


def _report(fit: Autoregression, test: GoodnessOfFit, lags_tried: int) -> LagEstimate:
    n_nodes, terms = fit.n_nodes, fit.terms.between_columns
    links, width = terms.where(terms.inside), fit.width
    if not test.fits:
        terms, width = held_to_own_effect(fit, terms), width + echo_variance(links.z_scores) - 1
    evidence = LinkEvidence(fit, LinkPrior.learnt(fit, terms, width), test.fits)
    fit.options = replace(fit.options, progress=silent)  # The evidence keeps the fit, and must pickle.
    pairs, probability = np.column_stack([links.source, links.target]), evidence.prior.probability(terms)[terms.inside]
    keys = pair_keys(pairs)
    for key in pair_keys(fit.options.required):
        probability[np.argmax(np.abs(links.z_scores) * (keys == key) + (keys == key))] = 1.0

    own = fit.terms.where(fit.terms.source == fit.terms.target)
    shocks = fit.shocks.residuals - fit.shocks.residuals @ fit.drivers.T @ fit.drivers
    n_drivers = -(-len(fit.drivers) // min(DRIVER_LAGS, fit.lagged.window))
    name = f"autoregression with {counted(fit.order, 'lag')}"
    name += f" and {counted(n_drivers, 'common driver')}" * bool(n_drivers)
    graph = GraphEstimate(
        n_nodes, pairs, links.weight, "stepwise least squares on the lags", links.std_error, probability,
        lag=links.lag, directed=True, model=Model(name, "lags", n_factors=n_drivers, exact=test.fits, lags=fit.order),
        evidence=evidence, self_loops=np.bincount(own.target, own.weight), goodness_of_fit=test,
        predictability=(1 - np.vecdot(shocks, shocks) / (np.vecdot(fit.lagged.now, fit.lagged.now) + 1e-12)).clip(0, 1),
        details={"lags_tried": lags_tried, "null_variance": width},
    )  # fmt: skip
    first_lag, n_parameters = fit.coefficients[:, :n_nodes], n_nodes * (fit.order + len(fit.drivers))
    return LagEstimate(graph, fit.order, first_lag, fit.lagged, shocks, n_parameters, fit.shocks.n_common)
