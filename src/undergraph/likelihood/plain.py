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
    return free.point.form != MARKOV and (free.point.form.family != "power" or _transitivity(free) > 0.6)


def imitates_markov(free: CovarianceFit, markov: CovarianceFit) -> bool:
    return _replaces_sizeable_edges(free, markov) or _is_idle_in_cliques(free, markov)


def _replaces_sizeable_edges(free: CovarianceFit, markov: CovarianceFit) -> bool:
    """A flexible filter on part of the Markov graph, fitting no better. A true filter leaves only weak echoes out."""
    shared, dropped = free.support & markov.support, markov.support & ~free.support
    if free.point.form.family == "power" or not shared.sum() > 0.85 * free.support.sum():
        return False
    if markov.support.mean() > 0.5:  # So dense a graph fits anything.
        return False
    sizes = np.abs(markov.weights)
    if dropped.sum() < 0.2 * markov.support.sum() or np.median(sizes[dropped]) < 0.4 * np.median(sizes[shared]):
        return False
    test = free.goodness_of_fit()
    return markov.goodness_of_fit().ratio < (max(test.ratio, 1.05) if test.fits else 1.15 * test.ratio)


def _is_idle_in_cliques(free: CovarianceFit, markov: CovarianceFit) -> bool:
    """Inside a clique every filter fits equally well, and one of them always brings a few weights near zero."""
    n_edges = markov.support.sum()
    if not SPARSER * n_edges < free.support.sum() < n_edges or _transitivity(markov) < 0.9:
        return False
    return markov.goodness_of_fit().fits and all(
        recast(markov, form).deviance > markov.deviance - 4 for form in (POWER, Form("log-polynomial", degree=3))
    )


def _transitivity(fit: CovarianceFit) -> float:
    """The share of two-edge paths whose ends are joined: 1 for separate cliques."""
    paths = fit.links @ fit.links
    return float(np.sum(paths * fit.links) / max(paths.sum() - paths.trace(), 1))
