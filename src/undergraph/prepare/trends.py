"""Steps on the slow movements of rows in time: wandering levels, trends and seasons."""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import betainc

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError, spell
from undergraph.prepare.columns import LEAST_ROWS, Workspace
from undergraph.prepare.moments import FALSE_ALARM, TINY, critical_z, standardise, unit_rows, whitener
from undergraph.prepare.recipe import Selection
from undergraph.prepare.regressors import Regressors

LEAST_STEPS = 20
"""With fewer rows that follow another, nothing can be told about time."""
_MANY_WALKS, _TYPICAL_WALK, _EXTREME_WALK = 3.0, 16.0, 50.0
"""Limits on the returns of `_walks`. A random walk has a median of 9, 1 in 10,000 passes 45, and many pooled give 3."""
_DEGREE, _BINS = 3, 24
_MOST_SEASONS = 8


def _levels(work: Workspace, block: Ints, logged: Floats) -> Floats:
    levels = work.values[block].astype(float)
    raw = work.raw(block[logged])
    levels[logged] = np.sign(raw) * np.log(np.abs(raw))
    return levels


def _one_signed(low: Floats, high: Floats) -> Floats:
    return (low > 0) | (high < 0)


def _walks(work: Workspace, most_returns: float = 2 * _EXTREME_WALK) -> tuple[Ints, Floats, Floats, Floats]:
    """The persistent columns; how often each returns to its line, whether it wanders, and what logarithms gain.

    The returns are rows x (1 - autocorrelation) in a recording: the statistic of Sargan and Bhargava. A column that
    wanders has few, and moves twice as far in four rows as in one; noise about a level that shifts moves no farther.
    The gain is that in the log likelihood of a change.
    """
    line, follows = Regressors(work.n_rows, work.recordings), work.history[1:] > 0
    length, lag_one = work.n_rows / len(line.starts), work.survey().lag_one
    suspects = np.flatnonzero((lag_one > 1 / 3) & (length * (1 - lag_one) < most_returns))
    if not len(suspects) or follows.sum() < max(LEAST_STEPS, work.n_rows / 2):
        return suspects[:0], np.empty(0), np.empty(0, bool), np.empty(0)
    line.add(work.times[None].astype(float))
    one_signed = _one_signed(*work.raw_range())

    def evidence(block: Ints) -> Floats:
        plain, logs = (_levels(work, block, logged) for logged in (np.zeros(len(block), bool), one_signed[block]))
        noise = [np.log(standardise(np.diff(each)[:, follows], work.gaps)[3] + TINY) for each in (plain, logs)]
        size = standardise(np.sign(work.raw(block)) * logs, work.gaps)[2]
        gain = np.where(one_signed[block], noise[0] + np.log(work.units[block]) - noise[1] - size, 0)
        levels = np.where(gain[:, None] > 0, logs, plain)
        rest = line.residuals(levels, work.gaps)
        near, far = (np.where(work.history[lag:] >= lag, rest[:, lag:] - rest[:, :-lag], np.nan) for lag in (1, 4))
        variance = standardise(rest)[-1] ** 2
        straight = variance <= 1e-10 * standardise(levels)[-1] ** 2
        returns = np.where(straight, np.inf, length / 2 * standardise(near)[-1] ** 2 / (variance + TINY))
        spreads = standardise(np.abs(far))[2] > np.sqrt(2) * standardise(np.abs(near))[2]
        return np.array([returns, spreads & (returns < min(_EXTREME_WALK, length / 3)), gain])

    returns, wanders, gain = np.concatenate(work.each_block(evidence, suspects), axis=1)
    return suspects, returns, wanders > 0, gain


def count_walks(work: Workspace) -> int:
    """The columns that wander up as well as down, which no sort makes a column do."""
    suspects, _, wanders, _ = _walks(work)
    if not wanders.any():
        return 0
    signs = np.sign(np.diff(work.sample(work.representatives(among=np.isin(np.arange(len(work)), suspects[wanders])))))
    return int(np.count_nonzero(np.abs(np.nansum(signs, axis=1)) < np.nansum(signs**2, axis=1) / 2))


def find_changes(work: Workspace) -> tuple[tuple[int, bool], ...]:
    """The columns that wander as prices do, unless they wander together: then their levels hold the graph."""
    if not work.in_time:
        return ()
    suspects, returns, wanders, gain = _walks(work)
    if not wanders.any():
        return ()
    n_recordings = len(Regressors(work.n_rows, work.recordings).starts)
    length = work.n_rows / n_recordings
    possible = returns < 2 * min(_EXTREME_WALK, length / 3)
    typical = _MANY_WALKS + (_TYPICAL_WALK - _MANY_WALKS) / np.sqrt(n_recordings)
    if np.median(returns[possible]) > typical:
        return ()
    chosen = possible if possible.sum() > len(work) / 2 else wanders
    columns, logged = suspects[chosen], _one_signed(*work.raw_range())[suspects[chosen]]
    if logged.any() and np.median(gain[chosen][logged]) < -1 / work.n_rows:
        logged[:] = False
    few = np.isin(columns, work.representatives(among=np.isin(np.arange(len(work)), columns)))
    if _wander_together(work, _levels(work, columns[few], logged[few]), length):
        return ()
    return tuple(zip(work.active[columns].tolist(), logged.tolist(), strict=True))


def _wander_together(work: Workspace, levels: Floats, length: float) -> bool:
    """Whether most mixtures of the columns return to their mean more often than those of so many walks do."""
    scores = standardise(Regressors(work.n_rows, work.recordings).centred(levels))[0]
    steps = np.nan_to_num(np.diff(scores + 0 * levels)[:, work.history[1:] > 0])
    steps = whitener(scores) @ steps
    returns = length / 2 * np.linalg.eigvalsh(steps @ steps.T / steps.shape[1])
    return bool(returns[len(returns) // 2] > _EXTREME_WALK + 10 * len(returns))


def take_changes(work: Workspace, changes: tuple[tuple[int, bool], ...] | bool) -> None:
    """True takes the plain changes of every column."""
    chosen = work.selected(changes if isinstance(changes, bool) else [column for column, _ in changes])
    logged = np.isin(work.active, [] if isinstance(changes, bool) else [column for column, log in changes if log])
    follows = np.flatnonzero(work.history > 0)
    if not len(chosen):
        return
    if len(follows) < LEAST_ROWS or (logged & ~_one_signed(*work.raw_range())).any():
        raise InputError(
            f"The result in {spell('like')} is that of the changes of {work.described(chosen)}. These rows have none: "
            "they do not follow one another, or reach 0 where logarithms were taken. Fit them afresh."
        )
    before = work.survey().deviation * ~logged
    work.forget()
    work.rewrite(lambda block: np.diff(_levels(work, block, logged[block]), prepend=np.nan), chosen)
    work.units[logged] = 1
    if len(given := work.regressors.given):  # A covariate may be a level too, and so enters by its changes as well.
        positive = given[_one_signed(given.min(axis=1), given.max(axis=1))]
        work.regressors.add(np.diff(np.vstack([given, np.log(np.abs(positive))]), prepend=0.0))
    work.keep_rows(follows)
    if work.lost is not None and not np.isin(np.flatnonzero(work.lost), chosen).all():
        work.lost = None
    for group, what in ((logged, "changes of their logarithms"), (~logged, "changes")):
        if len(columns := chosen[group[chosen]]):
            work.steps.append(f"Replaced the levels of {work.described(columns)} by the {what}.")
    work.notices.append(
        f"The levels of {work.described(chosen)} wander (a unit root), so the graph is that of their changes."
    )
    work.put_aside_exhausted(before, "never seen to change")


def _polynomials(times: Floats) -> Floats:
    return legvander(2 * (times - times.min()) / max(np.ptp(times), 1) - 1, _DEGREE).T[1:]


def find_trend(work: Workspace) -> bool:
    """An F test of a cubic on each column's means over long spans of time, which allows for slow noise."""
    if not work.in_time or np.ptp(work.times) < 2 * _BINS:
        return False
    bins = _BINS * (work.times - work.times.min()) // (np.ptp(work.times) + 1)
    order = np.argsort(bins, kind="stable")
    _, starts, sizes = np.unique(bins[order], return_index=True, return_counts=True)
    if len(starts) < _BINS / 2:
        return False

    def means(cells: Floats) -> Floats:
        return unit_rows(np.add.reduceat(cells[:, order], starts, axis=1) / sizes)

    basis = np.linalg.qr(means(_polynomials(work.times)).T)[0]
    parts = work.each_block(lambda block: means(standardise(work.view(block), work.gaps)[0]) @ basis)
    explained = min(np.sum(np.concatenate(parts) ** 2, axis=1).max(), 1)
    return bool(betainc((len(starts) - _DEGREE - 1) / 2, _DEGREE / 2, 1 - explained) < FALSE_ALARM / len(work))


def find_growth(work: Workspace) -> Selection:
    """Under a trend, the persistent columns if logarithms typically make their changes far likelier."""
    if not work.decisions["trend"] or work.decisions["changes"]:
        return ()
    suspects, _, _, gain = _walks(work, np.inf)
    clear = gain * work.n_rows > critical_z() ** 2
    return work.selection(suspects[gain > 0]) if 2 * clear.sum() > len(suspects) else ()


def take_logarithms(work: Workspace, selection: Selection) -> None:
    chosen = work.selected(selection)
    if len(chosen := chosen[_one_signed(*work.raw_range())[chosen]]):
        work.rewrite(lambda block: _levels(work, block, np.ones(len(block), bool)), chosen)
        work.units[chosen] = 1
        work.steps.append(f"Took logarithms of {work.described(chosen)}, which grow in proportion to their level.")


def remove_trend(work: Workspace) -> None:
    if not work.decisions["trend"]:
        return
    work.add_regressors("a trend", _polynomials(work.times))
    work.steps.append("Removed a cubic trend from every column.")
    work.notices.append("The rows have a trend, so the graph is that of the movements about it.")


def _waves(times: Ints, periods: Floats) -> Floats:
    angles = 2 * np.pi * np.outer(1 / periods, times)
    return np.vstack([np.cos(angles), np.sin(angles).round(12)])


def find_seasons(work: Workspace) -> tuple[float, ...]:
    """The periods at which the columns' mean periodogram has a sharp peak."""
    span = int(np.ptp(work.times)) + 1
    if not work.in_time or work.recordings is not None or not 2 * _BINS < span <= 2 * work.n_rows:
        return ()
    chosen = work.representatives(most=max(2, min(_BINS, 2**20 // work.n_rows)))
    scores = standardise(np.concatenate(work.each_block(work.view, chosen), dtype=float), work.gaps)[0]
    waves, periods = Regressors(work.n_rows), list[float]()
    while len(periods) < min(_MOST_SEASONS, work.n_rows / _BINS - 1):
        if not (frequency := _peak(waves.residuals(scores, False), work.times - work.times.min(), span)):
            break
        periods.append(1 / frequency)
        waves.add(_waves(work.times, np.array(periods[-1:])))
    return tuple(periods)


def _peak(scores: Floats, times: Ints, span: int) -> float:
    """The frequency, in cycles a row, that stands out most from its surroundings; 0 if chance explains that.

    A periodogram over its mean is exponential at worst. That mean is read from a running median, which a steep slope
    does not bias.
    """
    from scipy.ndimage import median_filter

    series = np.zeros((len(scores), span))
    series[:, times] = scores
    power = np.mean(np.abs(np.fft.rfft(series)[:, 1:]) ** 2, axis=0)
    excess = power / (median_filter(power, _BINS + 1, mode="nearest") + 1e-10 * power.mean() + TINY)
    excess[: _DEGREE + 2] = 0  # A few cycles are a trend.
    if excess.max() < 2 * np.log(span / FALSE_ALARM):
        return 0.0
    # Turned by the peak's own wave, what is left varies so slowly that its sums over long spans place the peak.
    coarse, starts = (excess.argmax() + 1) / span, np.arange(2 * _BINS) * span // (2 * _BINS)
    sums = np.add.reduceat(series * np.exp(2j * np.pi * coarse * np.arange(span)), starts, axis=1)
    offsets = np.linspace(-1, 1, 201) / span
    strength = np.sum(np.abs(sums @ np.exp(2j * np.pi * np.outer(starts, offsets))) ** 2, axis=0)
    return float(min(coarse + offsets[strength.argmax()], 0.5))


def remove_seasons(work: Workspace, periods: tuple[float, ...]) -> None:
    work.add_regressors("the seasons", _waves(work.times, np.array(periods)))
    shown = ", ".join(f"{period:.4g}" for period in sorted(periods, reverse=True))
    work.steps.append(f"Removed seasons from every column, with periods of {shown} rows.")
