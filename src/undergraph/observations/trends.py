"""Steps on slow movements: wandering levels, each recording's own level, trends and seasons."""

from collections.abc import Iterator

import numpy as np
from scipy.special import betainc, ndtri

from undergraph.arrays import Floats, Ints, Mask
from undergraph.observations.columns import Columns
from undergraph.observations.moments import (
    FALSE_ALARM,
    autocorrelation,
    critical_z,
    standardise,
    trend_basis,
    unit_rows,
)
from undergraph.observations.regressors import Regressors
from undergraph.observations.serial import LEAST_ROWS, looks_dependent

_TYPICAL_WALK, _EXTREME_WALK = 16.0, 50.0
"""Limits on rows x (1 - autocorrelation) about a line. A random walk's median is 9, and 1 in 10,000 passes 45."""
_MOST_SEASONS = 8
_RUNS = 24
_CLEAR_GAIN = 10.0


def gather_segments(work: Columns, segments: Ints | None) -> None:
    """Bring each recording's rows together, and mark where it starts."""
    if segments is not None:
        order = np.argsort(segments, kind="stable")
        work.keep_rows(order, follows=np.append(False, np.diff(segments[order]) == 0))


def notice_sorted_rows(work: Columns) -> None:
    """Rows sorted by a column or a total look like a trend, and removing it would link the total's parts."""
    found = work.survey()
    if work.n_rows < LEAST_ROWS or np.max(found.trend[:, 0] ** 2) * work.n_rows < critical_z(3 * len(work)) ** 2:
        return
    chosen = np.argsort(-np.abs(found.trend[:, 0]), kind="stable")[: max(2, min(16, 2**22 // work.n_rows))]
    scores = standardise(work.values[chosen].astype(float), work.gaps)[0]
    for what, key in _sort_keys(work, chosen, scores):
        by_key = Regressors(work.n_rows)
        by_key.add(np.array([key, key * key]))
        rest, _, _, left = standardise(by_key.residuals(scores, False), False)
        lag_one = autocorrelation(rest[left > 1e-3], 1, work.breaks)
        if len(lag_one) and np.median(np.abs(lag_one)) < 0.1 + 2 / np.sqrt(work.n_rows):
            work.in_time_order = False
            work.notices.append(f"The rows seem sorted by {what}, so their order was not taken for time.")
            return


def _sort_keys(work: Columns, chosen: Ints, scores: Floats) -> Iterator[tuple[str, Floats]]:
    """What the rows might be sorted by. `scores` are those of the chosen columns, which rise or fall the most."""
    for column, key in zip(chosen[:4], scores, strict=False):
        steps = np.diff(work.values[column][~np.isnan(work.values[column])])
        if (steps >= 0).all() or (steps <= 0).all():
            yield work.listed(np.array([column])), key
    if work.lost is None and work.has_matrix and not work.gaps:
        found, units = work.survey(), work.units / work.units.max()
        total = np.einsum("i,ij->j", units, work.values)
        jitter_of_parts = 2 * (units * found.deviation) ** 2 @ (1 - found.lag_one)
        if np.var(np.diff(total)) < 0.2 * min(jitter_of_parts, np.var(total)):
            yield "their total", unit_rows(total[None])[0]
    # Sorted values follow the normal quantiles, which a drift in time has no cause to do.
    quantiles = ndtri((np.arange(work.n_rows) + 0.5) / work.n_rows)
    line, curve = (np.sum((scores @ shape) ** 2) for shape in unit_rows(np.array([work.times, quantiles])))
    if curve > line:
        yield "some score", quantiles


def take_changes(work: Columns) -> None:
    """Replace prices and other levels that wander by their changes."""
    found = work.survey()
    suspects = np.flatnonzero((found.lag_one > 0.6) | ((found.lag_one > 0.2) & (np.abs(found.skew) > 2)))
    follows = work.history > 0
    if not len(suspects) or not work.in_time_order or follows.sum() < max(LEAST_ROWS, work.n_rows / 2):
        return
    low, high = (work.origin + work.units * bound for bound in (work.low, work.high))
    one_signed = (np.sign(low) == np.sign(high)) & (low != 0)
    parts = work.each_block(lambda block: _walk_evidence(work, block, one_signed[block]), suspects)
    returning, log_gain = np.concatenate(parts, axis=1)
    wandering = returning < min(_EXTREME_WALK, work.n_rows / 3)
    typical = 3 + (_TYPICAL_WALK - 3) / np.sqrt(work.regressors.n_groups)  # The mean over many walks tends to 3.
    if not wandering.any() or np.median(returning[returning < 3 * _EXTREME_WALK]) > typical:
        growing = one_signed[suspects] & (np.abs(found.trend[suspects, 0]) > 0.6)
        if growing.any() and np.median(log_gain[growing]) > _CLEAR_GAIN:
            _take_logarithms(work, suspects[growing])
        return
    if wandering.sum() > len(work) / 2:
        wandering = returning < 3 * _EXTREME_WALK
    chosen, log_gain = suspects[wandering], log_gain[wandering]
    logged = np.zeros(len(work), bool)
    logged[chosen] = one_signed[chosen]
    if logged.any() and np.median(log_gain[logged[chosen]]) < -0.1:
        logged[:] = False

    def changes(block: Ints) -> Floats:
        return np.diff(_levels(work, block, logged[block]), prepend=np.nan, axis=1)

    work.rewrite(changes, chosen)
    work.units[logged] = 1
    given = work.regressors.given  # A covariate may be a level too, and so enters by its changes as well.
    work.regressors.add(np.diff(np.vstack([given, np.log(np.abs(given[_one_signed(given)]))]), prepend=0.0, axis=1))
    work.keep_rows(np.flatnonzero(follows))
    if work.lost is not None and len(chosen) < len(work):
        work.lost = None
    for group, what in ((logged, "changes of their logarithms"), (~logged, "changes")):
        if len(columns := chosen[group[chosen]]):
            work.steps.append(f"Replaced the levels of {work.described(columns)} by the {what}.")
    work.notices.append(
        f"The levels of {work.described(chosen)} wander, as prices do, so the graph is that of their changes."
    )
    work.put_aside(dict.fromkeys(np.flatnonzero(work.survey().deviation == 0).tolist(), "never seen to change"))


def _one_signed(rows: Floats) -> Mask:
    return (rows.min(axis=1, initial=np.inf) > 0) | (rows.max(axis=1, initial=-np.inf) < 0)


def _take_logarithms(work: Columns, chosen: Ints) -> None:
    """Of levels that do not wander but grow, with their noise growing in proportion."""
    work.rewrite(lambda block: _levels(work, block, np.ones(len(block), bool)), chosen)
    work.units[chosen] = 1
    work.steps.append(f"Took logarithms of {work.described(chosen)}, which grow in proportion to their level.")


def _levels(work: Columns, block: Ints, logged: Mask) -> Floats:
    levels = work.values[block].astype(float)
    raw = work.raw(block[logged])
    levels[logged] = np.sign(raw) * np.log(np.abs(raw))
    return levels


def _walk_evidence(work: Columns, block: Ints, one_signed: Mask) -> Floats:
    """How often each column returns to its trend line; and how much likelier logarithms make its changes."""
    follows = work.history[1:] > 0
    line = Regressors(work.n_rows)
    line.add(work.times[None].astype(float), groups=work.regressors.groups)
    n_runs = line.n_groups
    returning, spread = [], []
    for logged in (np.zeros(len(block), bool), one_signed):
        levels = _levels(work, block, logged)
        changes = standardise(np.diff(levels, axis=1)[:, follows], work.gaps)[3]
        about_line = standardise(line.residuals(levels, work.gaps), work.gaps)[3]
        straight = about_line <= 1e-5 * standardise(levels, work.gaps)[3]
        returning.append(np.where(straight, np.inf, work.n_rows / n_runs / 2 * (changes / (about_line + 1e-300)) ** 2))
        spread.append(np.log(changes + 1e-300))
    typical_size = standardise(np.sign(work.raw(block)) * levels, work.gaps)[2]
    gain = spread[0] + np.log(work.units[block]) - spread[1] - typical_size
    return np.array([np.where(gain > 0, returning[1], returning[0]), gain * work.n_rows])


def centre_segments(work: Columns, codes: Ints | None) -> None:
    """Give each recording its own mean, if the means differ by more than chance."""
    if codes is None:
        return
    groups = codes[work.times]
    n_groups = len(np.unique(groups))
    if not 1 < n_groups <= work.n_rows / 4:
        return
    before = work.survey().deviation
    work.regressors.add(groups=groups)
    chosen = work.representatives(64)
    after = np.concatenate(work.each_block(lambda block: standardise(work.view(block), work.gaps)[3], chosen))
    work.regressors.groups = None
    work.regressors.add()
    ratio = (1 - (after / before[chosen]) ** 2) * (work.n_rows - 1) / (n_groups - 1)
    if ratio.mean() > 1 + 3 * np.sqrt(2 / (n_groups - 1) / min(len(chosen), 4)):
        work.add_regressors("the segments", groups=groups)
        work.steps.append(f"Centred each of the {n_groups:,} segments on its own mean.")


def remove_trends(work: Columns) -> None:
    """A polynomial in time of the least degree, up to 3, that leaves no trend."""
    if not work.in_time_order or work.n_rows < LEAST_ROWS:
        return
    found = work.survey()
    squares = found.trend.astype(float) ** 2
    limit = critical_z(3 * len(work)) ** 2
    if squares.max() * work.n_rows < limit:
        return
    left = np.maximum(1 - squares.sum(axis=1), 1e-6)
    carried = np.clip(1 - (1 - found.lag_one) / left + 5 / work.n_rows, 0, 0.995)
    worth = found.n_observed * (1 - carried) / (1 + carried)
    clear = np.maximum(worth - 5, 1)[:, None] * np.log1p(squares / left[:, None]) > limit
    if not clear.any() or not _outlasts_slow_noise(work, np.flatnonzero(clear.any(axis=1))):
        return
    degree = 1 + int(np.flatnonzero(clear.any(axis=0))[-1])
    shape, which = ("linear", "quadratic", "cubic")[degree - 1], work.described(np.flatnonzero(clear.any(axis=1)))
    work.add_regressors(f"a {shape} trend", trend_basis(work.times)[:degree])
    work.steps.append(f"Removed a {shape} trend from every column.")
    work.notices.append(f"There is a trend in {which}, so the graph is that of the changes about the trends.")


def _outlasts_slow_noise(work: Columns, suspects: Ints) -> bool:
    """An F test on the means of long runs, which allows for dependence that one lag does not show."""
    chosen = suspects[np.argsort(-np.vecdot(*[work.survey().trend[suspects]] * 2))[:8]]
    starts = np.arange(_RUNS) * work.n_rows // _RUNS
    lengths = np.diff(starts, append=work.n_rows)
    means = unit_rows(np.add.reduceat(standardise(work.view(chosen), work.gaps)[0], starts, axis=1) / lengths)
    basis = np.linalg.qr(unit_rows(np.add.reduceat(trend_basis(work.times), starts, axis=1) / lengths).T)[0]
    explained = np.minimum(np.sum((means @ basis) ** 2, axis=1), 1)
    return bool(betainc((_RUNS - 4) / 2, 1.5, 1 - explained.max()) < 10 * FALSE_ALARM / len(work))


def remove_seasons(work: Columns) -> None:
    """Sinusoids at the frequencies where the columns' mean periodogram has a sharp peak."""
    if not looks_dependent(work) or work.n_rows < 2 * LEAST_ROWS:
        return
    chosen = work.representatives(max(2, min(32, 2**20 // work.n_rows)))
    times = work.times - work.times.min()
    span = int(times.max()) + 1
    if span > 2 * work.n_rows:
        return
    scores = standardise(np.concatenate(work.each_block(work.view, chosen), dtype=float), work.gaps)[0]
    waves = Regressors(work.n_rows)
    periods: list[float] = []
    while len(periods) < min(_MOST_SEASONS, work.n_rows // 40):
        frequency = _peak_frequency(waves.residuals(scores, False), times, span)
        if frequency is None:
            break
        waves.add(np.array([np.cos(2 * np.pi * frequency * times), np.sin(2 * np.pi * frequency * times)]))
        periods.append(1 / frequency)
    if periods:
        work.add_regressors("the seasons", waves.given[np.ptp(waves.given, axis=1) > 1e-6])
        listed = ", ".join(f"{period:.4g}" for period in sorted(periods, reverse=True))
        work.steps.append(f"Removed seasons from every column, with periods of {listed} rows.")


def _peak_frequency(scores: Floats, times: Ints, span: int) -> float | None:
    """In cycles a row, where the power stands out most from its surroundings, if chance cannot explain that."""
    series = np.zeros((len(scores), span))
    series[:, times] = scores
    power = np.mean(np.abs(np.fft.rfft(series, axis=1)[:, 1:]) ** 2, axis=0)
    logs = np.log(power + 1e-12 * power.mean() + 1e-300)
    sums, places = np.append(0, np.cumsum(logs)), np.arange(len(logs))
    reach = np.minimum(places, 15)  # Even on both sides, since the power of a slow process falls steeply.
    first, last = places - reach, np.minimum(places + reach + 1, len(logs))
    excess = logs - (sums[last] - sums[first] - logs) / np.maximum(last - first - 1, 1)
    excess[:5] = 0
    peak = int(excess.argmax())
    if excess[peak] < np.log(1.8 * np.log(span / 1e-4)):
        return None
    best, width = (peak + 1) / span, 0.5 / span
    for _ in range(3):
        grid = np.minimum(best + np.linspace(-width, width, 9), 0.5)
        strength = [np.sum(np.abs(scores @ np.exp(2j * np.pi * frequency * times)) ** 2) for frequency in grid]
        best, width = float(grid[np.argmax(strength)]), width / 5
    return best
