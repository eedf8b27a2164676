"""Steps on each column's own distribution: wild cells, skew, ties and heavy tails."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from undergraph.arrays import Floats, Ints, Mask
from undergraph.observations.columns import Columns
from undergraph.observations.moments import critical_z, is_discrete, normal_limits, standardise
from undergraph.wording import counted

_LEAST_ROWS = 20
_FLAT_KURTOSIS = -0.9
"""Below this a column is as flat as a uniform one. A hidden batch can make a few columns so, but hardly most."""
_MANY = 0.25
"""When this share of the columns is not normal, the rest are probably not either."""
_RANKED = "Replaced {}, being far from normal, by the normal scores of the ranks."
_FAR, _SHOULDER, _WILD = 5.0, 3.0, 10.0


class _Shape(NamedTuple):
    """What some columns look like when measured from their medians, in robust deviations."""

    distorted: Mask
    """The bulk is skewed, tied or long-tailed."""
    wild: Mask
    """The cells that do not belong to it, shape (columns, rows)."""


def mask_wild_cells(work: Columns) -> None:
    """Typing errors, sentinels and glitches become empty cells. A row that is large throughout is left alone."""
    suspects = np.flatnonzero(_unusual(work, critical_z(len(work))) & (work.survey().lag_one < 0.8))
    if not len(suspects):
        return
    row_scale = _row_scale(work)

    def mask(block: Ints) -> Ints:
        shape = _shape(work.view(block), row_scale, critical_z(len(work)) - 1)
        wild = shape.wild & ~(shape.distorted | is_discrete(work.values[block]))[:, None]
        work.values[block] = np.where(wild, np.nan, work.values[block])
        return wild.sum(axis=1)

    _note_masked(work, suspects, np.concatenate(work.each_block(mask, suspects)), "outlying cell")


def mask_codes(work: Columns) -> None:
    """A value such as 99 or -999 that recurs far beyond all others stands for "no answer", whatever their shape."""

    def mask(block: Ints) -> Ints:
        cells = work.values[block]
        codes = np.zeros(cells.shape, bool)
        for signed in (cells, -cells):
            low, top = np.fmin.reduce(signed, axis=1)[:, None], np.fmax.reduce(signed, axis=1)[:, None]
            second = np.where(signed < top, signed, low).max(axis=1, keepdims=True)
            varied = ((signed > low) & (signed < second)).any(axis=1, keepdims=True)
            count = np.count_nonzero(signed == top, axis=1, keepdims=True)
            recurs = (count > 1) & (count < 0.3 * work.n_rows)
            codes |= (signed == top) & varied & recurs & (top - second > 2.5 * (second - low))
        work.values[block] = np.where(codes, np.nan, cells)
        return codes.sum(axis=1)

    if len(suspects := np.flatnonzero(np.abs(work.survey().skew) > 1)) and work.n_rows >= _LEAST_ROWS:
        _note_masked(work, suspects, np.concatenate(work.each_block(mask, suspects)), "cell", " with a far-off code")


def _note_masked(work: Columns, suspects: Ints, masked: Ints, noun: str, kind: str = "") -> None:
    if masked.any():
        work.measure_ranges()
        work.forget()
        cells, columns = counted(int(masked.sum()), noun), work.described(suspects[masked > 0])
        work.steps.append(f"Treated {cells}{kind} as empty, in {columns}.")


def mask_what_stands_out_now(work: Columns) -> None:
    """Changes and residuals show cells that the levels hid, such as a stock's split."""
    if work.transformed or work.regressors:
        mask_wild_cells(work)


def normalise_skewed_columns(work: Columns) -> None:
    """Tails that whole rows share are not taken as evidence here, since rescaling those rows does better."""
    found = work.survey()
    limit = critical_z(len(work))
    flat = found.kurtosis < np.minimum(_FLAT_KURTOSIS, -limit * np.sqrt(24 / found.n_observed))
    if flat.any():
        flat &= found.kurtosis < -limit * np.sqrt(24 * _dependence(found.lag_one, 4) / found.n_observed)
        flat &= flat.mean() > 0.6
    suspects = np.flatnonzero(_unusual(work, limit - 1))
    if not len(suspects) and not flat.any():
        return
    row_scale = _row_scale(work)
    sure, likely = flat.copy(), flat.copy()

    def examine(block: Ints) -> None:
        slack = np.sqrt(_dependence(found.lag_one[block], 3))
        sure[block] |= _shape(work.view(block), row_scale, limit * slack).distorted
        likely[block] |= _shape(work.view(block), row_scale, (limit - 1) * slack).distorted

    work.each_block(examine, suspects)
    _take_scores(work, sure, likely, _RANKED)


def normalise_what_remains(work: Columns) -> None:
    limit = critical_z(len(work)) + 0.3
    if not work.settled and (sure := _unusual(work, limit) & ~_tied(work, limit)).any():
        sentence = "After those steps, took normal scores of {} for the tails or skew that remained."
        _take_scores(work, sure, _unusual(work, limit - 1), sentence if work.steps else _RANKED)


def _tied(work: Columns, z: float) -> Mask:
    """The unusual columns with so many equal values that ranks cannot make them normal."""
    tied, suspects = np.zeros(len(work), bool), np.flatnonzero(_unusual(work, z))
    if len(suspects):
        tied[suspects] = np.concatenate(work.each_block(lambda block: is_discrete(work.values[block]), suspects))
    return tied


def looks_normal(work: Columns) -> bool:
    found = work.survey()
    typical = np.median(found.kurtosis * np.sqrt(found.n_observed / 24))
    return bool(typical < 2 and not _unusual(work, critical_z(len(work))).any())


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


def _take_scores(work: Columns, sure: Mask, likely: Mask, sentence: str) -> None:
    if not sure.any():
        return
    found = work.survey()
    chosen = np.ones(len(work), bool) if likely.mean() >= _MANY and likely.sum() > 2 else sure
    # Only a column of two values reaches this bound, and ranks would leave it as it is.
    chosen = np.flatnonzero(chosen & (found.kurtosis + 2 > (1 + 1e-4) * found.skew**2 + 1e-4))
    if not len(chosen):
        return

    def scores(block: Ints) -> Floats:
        cells = normal_scores(work.values[block])
        deviation = standardise(work.regressors.residuals(cells, work.gaps), work.gaps)[3]
        return cells * (found.deviation[block] / np.maximum(deviation, 1e-30))[:, None]

    work.rewrite(scores, chosen)
    work.steps.append(sentence.format(work.described(chosen)))


def _dependence(lag_one: Floats, power: int) -> Floats:
    """How much serial dependence inflates the variance of a moment."""
    carried = np.minimum(np.abs(lag_one), 0.99) ** power
    return (1 + carried) / (1 - carried)


def _unusual(work: Columns, z: float) -> Mask:
    """Columns whose skew or kurtosis is beyond what normal values give."""
    found = work.survey()
    skew, kurtosis = normal_limits(work.n_rows, z)
    beyond = (np.abs(found.skew) > skew) | (found.kurtosis > kurtosis)
    if not beyond.any():
        return beyond
    share = found.n_observed / work.n_rows
    beyond = found.skew**2 * share > skew**2 * _dependence(found.lag_one, 3)
    beyond |= found.kurtosis * np.sqrt(share / _dependence(found.lag_one, 4)) > kurtosis
    return beyond & (found.n_observed >= _LEAST_ROWS)


def _robust_scores(block: Floats) -> Floats:
    """Distances from the median over the quartiles' estimate of the deviation; 0 where the quartiles coincide."""
    ordered = np.sort(block, axis=1)
    last = np.maximum(block.shape[1] - np.count_nonzero(np.isnan(ordered), axis=1) - 1, 0)[:, None]
    quarter = last // 4
    low, high, *middle = (
        np.take_along_axis(ordered, at, 1) for at in (quarter, last - quarter, last // 2, -(-last // 2))
    )
    return (block - sum(middle) / 2) / np.where(high > low, (high - low) / 1.349, np.inf)


def _row_scale(work: Columns) -> Floats:
    """How many times larger than usual a row's cells typically are; at least 1."""
    chosen = work.representatives(max(5, min(41, 2**23 // work.n_rows)))
    sizes = np.concatenate(work.each_block(lambda block: np.abs(_robust_scores(work.view(block))), chosen))
    return np.maximum(np.median(np.nan_to_num(sizes, nan=0.6745), axis=0) / 0.6745, 1)


def _shape(block: Floats, row_scale: Floats, z: float | Floats) -> _Shape:
    scores = _robust_scores(block)
    count = np.count_nonzero(~np.isnan(scores), axis=1)
    size = np.abs(scores)
    bulk = standardise(np.where(size < _FAR, np.clip(scores, -2.5, 2.5), np.nan), True)
    skewed = np.vecdot(bulk[0] ** 2, bulk[0]) ** 2 > z**2 * 4 * bulk[1]
    crowded = np.count_nonzero((size > _SHOULDER) & (size < _FAR), axis=1) > 0.03 * count + 2
    size /= row_scale
    far = np.count_nonzero(size > _FAR, axis=1)
    shoulder = np.count_nonzero(size > _SHOULDER, axis=1) - far
    # Far cells stand apart when they are no tail of the bulk.
    apart = (far <= 0.1 * count) & (shoulder <= far + 0.003 * count + 1) & ~crowded
    distorted = skewed | (bulk[3] == 0) | (~apart & (far + shoulder > 0.02 * count + 5))
    few_values = np.count_nonzero(scores == 0, axis=1) > 0.2 * count
    return _Shape(distorted | few_values, size > np.where(apart, _FAR, _WILD)[:, None])
