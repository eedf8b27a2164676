"""The scale on which each number is compared with categories: its ranks, its own, or its logarithm."""

import numpy as np

from undergraph.arrays import Floats, Mask
from undergraph.mixed.design import RIDGE, Design, has_two_values, pooled_levels
from undergraph.prepare.moments import standardise, unit_rows


def scales_for_classes(codes: Floats, raw: Floats, plain: Floats, ranked: Floats) -> tuple[Mask, Mask]:
    """The numbers that are better not ranked, and those among them that are better as logarithms.

    Ranks straighten a skewed column, but they bend one that is a mixture of classes far apart, and the bend comes
    back as false edges. Each scale is credited -log(1 - R^2) with its best category, or column of two values. The
    logarithm comes last, and must also raise Box and Cox's likelihood given the other columns. Any change must earn
    Schwarz's price.
    """
    columns = [*codes, *(np.sign(values) / 2 + 0.5 for values in plain[has_two_values(plain)])]
    classes = np.array([pooled_levels(column) for column in columns])
    classes = classes[classes.max(axis=1) > 0]
    design = Design(classes, plain[:0])
    positive, price = np.nanmin(raw, axis=1) > 0, np.log(design.n_samples) / design.n_samples
    logs, _, centre, spread = standardise(np.log(raw, out=raw.copy(), where=positive[:, None]))
    traces = [design.traces_with(numbers) for numbers in (plain, ranked, logs)]
    by_plain, by_ranks, by_logs = (-np.log1p(RIDGE - each.max(axis=1, initial=0)) for each in traces)

    is_plain = by_plain > by_ranks + price
    if (logged := positive & ~is_plain & (by_logs > by_ranks + price)).any():
        closest = np.unique(traces[-1][logged, : len(codes)].argmax(axis=1))
        jacobian = 2 * (np.log(standardise(raw)[-1] / spread) - centre)
        logged &= _log_variance_ratio(Design(classes[closest], plain), logs) + jacobian > price
    return is_plain | logged, logged


def _log_variance_ratio(design: Design, others: Floats) -> Floats:
    """For each number: what all other nodes leave of its variance, over what they leave of its row of `others`."""
    precision, own = np.linalg.inv(design.gram), design.starts[design.n_nominal : -1]
    products = unit_rows(others) @ design.scores.T
    slopes, pivots = products @ precision, precision.diagonal()[own]
    left = 1 + RIDGE - np.vecdot(slopes, products) + slopes[np.arange(len(own)), own] ** 2 / pivots
    return -np.log(pivots * np.maximum(left, RIDGE))
