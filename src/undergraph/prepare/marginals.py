"""Ranks: each column's own distribution is made Gaussian, unless the data show that it is so already."""

import numpy as np
from scipy.special import ndtri

from undergraph.arrays import Floats
from undergraph.prepare.columns import Workspace
from undergraph.prepare.moments import Survey, critical_z, is_binary, survey, whitened
from undergraph.prepare.recipe import Selection

FEW_ROWS = 50
"""Fewer rows cannot show that a column is Gaussian."""


def departure(found: Survey, in_time: bool = False, flat: bool = False) -> Floats:
    """How far each column's skew or tails are from the Gaussian's, in standard errors.

    The variances are 6 / n and 24 / n, times the sum of the autocorrelations' third and fourth powers (Lomnicki, 1961).
    Heavy tails are measured by the reciprocal of the kurtosis, whose law is nearer normal. Light ones count if `flat`.
    """
    carried = np.minimum(np.abs(found.lag_one), 1 - 1 / (found.n_observed + 1)) if in_time else 0.0
    skew_rows, tail_rows = (found.n_observed * (1 - carried**power) / (1 + carried**power) for power in (3, 4))
    tails = found.kurtosis / (1 + np.maximum(found.kurtosis, 0) / 3) * np.sqrt(tail_rows / 24)
    return np.maximum(np.abs(found.skew) * np.sqrt(skew_rows / 6), np.abs(tails) if flat else tails)


def find_ranked(work: Workspace) -> Selection:
    """The columns that are not Gaussian, or have too few values to tell; all, if the typical column is suspect.

    A flat or skewed factor shows in every column, and ranks would bend it. It shows in few of the whitened columns,
    so these must be suspect as well.
    """
    found = work.survey()
    odd = (departure(found, work.in_time) > critical_z(len(work))) | (found.n_observed < FEW_ROWS)
    if odd.mean() > 0.5 or (
        np.median(departure(found, work.in_time, flat=True)) > 2
        and not mixtures_are_gaussian(work.sample(work.representatives()), work.in_time, flat=True)
    ):
        return True
    return work.selection(np.flatnonzero(odd))


def mixtures_are_gaussian(cells: Floats, in_time: bool = False, flat: bool = False) -> bool:
    """Whether the typical whitened column is within two standard errors of the Gaussian."""
    return bool(np.median(departure(survey(whitened(cells), False), in_time, flat)) < 2)


def take_ranks(work: Workspace, selection: Selection) -> None:
    """Ranks are taken of the values as given, before any regressor is removed, so that ties stay tied."""
    chosen = work.selected(selection)
    if not work.regressors:
        chosen = chosen[~is_binary(work.survey())[chosen]]
    if not len(chosen):
        return
    before = work.survey().deviation
    work.rewrite(lambda block: normal_scores(work.values[block]), chosen)
    work.restore_spread(before)
    work.steps.append(f"Replaced {work.described(chosen)} by the normal scores of the ranks.")


def normal_scores(block: Floats) -> Floats:
    """Each value becomes the mean of a standard normal variable over the quantiles that it and its ties cover."""
    order = np.argsort(block, axis=1)
    ordered = np.take_along_axis(block, order, axis=1)
    width = block.shape[1]
    counts = width - np.count_nonzero(np.isnan(ordered), axis=1)
    levels, level = np.unique(np.maximum(counts, 1), return_inverse=True)
    density = np.exp(-(ndtri(np.minimum(np.arange(width + 1) / levels[:, None], 1)) ** 2) / 2) / np.sqrt(2 * np.pi)
    scores = (-np.diff(density, axis=1) * levels[:, None])[level]
    new = np.ones(block.shape, bool)
    new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    if not new.all():
        starts = np.flatnonzero(new)
        lengths = np.diff(starts, append=new.size)
        scores = np.repeat(np.add.reduceat(scores.ravel(), starts) / lengths, lengths).reshape(block.shape)
    if counts.min() < width:
        scores[np.isnan(ordered)] = np.nan
    np.put_along_axis(ordered, order, scores, axis=1)
    return ordered
