"""Markov graphs rich in triangles, which a filter can imitate with fewer edges.

The first search prices every edge alike, whereas the edges of a band or a clique come together and
cost little. So it can prefer a filter that merely stands in for some of them.
"""

import numpy as np

from undergraph.likelihood.model import MARKOV, POWER, Form
from undergraph.likelihood.objective import CovarianceFit
from undergraph.likelihood.starts import recast

SPARSER = 0.65
"""A filter with no other evidence for it is believed if it needs less than this share of the Markov graph's edges."""


def may_imitate_markov(free: CovarianceFit) -> bool:
    """Whether a Markov fit is worth making for `imitates_markov`."""
    return _is_flexible(free) or (free.point.form != MARKOV and free.transitivity > 0.6)


def imitates_markov(free: CovarianceFit, markov: CovarianceFit) -> bool:
    return _replaces_sizeable_edges(free, markov) or _is_idle_in_cliques(free, markov)


def _is_flexible(fit: CovarianceFit) -> bool:
    """A free curve, or a filter that is nearly all noise floor."""
    family = fit.point.form.family
    return family == "log-polynomial" or (family == "noisy-power" and fit.point.coefficients[1] > 0.75)


def _replaces_sizeable_edges(free: CovarianceFit, markov: CovarianceFit) -> bool:
    """A flexible filter on part of the Markov graph, fitting no better. A true filter leaves only weak echoes out."""
    shared, dropped = free.support & markov.support, markov.support & ~free.support
    if not _is_flexible(free) or not shared.sum() > 0.85 * free.support.sum():
        return False
    if markov.support.mean() > 0.5:  # So dense a graph fits anything.
        return False
    sizes = np.abs(markov.weights)
    if dropped.sum() < 0.2 * markov.support.sum() or np.median(sizes[dropped]) < 0.4 * np.median(sizes[shared]):
        return False
    test = free.goodness_of_fit()
    bound = max(test.ratio, 1.05) if test.fits else 1.15 * test.ratio
    return markov.goodness_of_fit().ratio < 1.2 * bound and markov.polished_again().goodness_of_fit().ratio < bound


def _is_idle_in_cliques(free: CovarianceFit, markov: CovarianceFit) -> bool:
    """Inside a clique every filter fits equally well, and one of them always brings a few weights near zero."""
    n_edges = markov.support.sum()
    if not SPARSER * n_edges < free.support.sum() < n_edges or markov.transitivity < 0.9:
        return False
    markov = markov.polished_again()
    return markov.goodness_of_fit().fits and all(
        recast(markov, form).deviance > markov.deviance - 4 for form in (POWER, Form("log-polynomial", degree=3))
    )
