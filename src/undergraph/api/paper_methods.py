"""`method="backward"`, `"bagging"` and `"l0"`: the commutator estimators on a covariance in its own units."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from undergraph.api.assemble import assemble
from undergraph.api.options import looped_nodes, restricted
from undergraph.arrays import Floats, Ints
from undergraph.commutator.backward import MAX_PATH_NODES
from undergraph.commutator.counts import log_counts, prepare_counts
from undergraph.commutator.entries import dense
from undergraph.commutator.estimate import MatrixEstimate
from undergraph.commutator.methods import check_size, fit_commutator
from undergraph.commutator.moments import MAX_EMPIRICAL_NODES, covariance_estimate, has_gaussian_tails, sample_estimate
from undergraph.commutator.settings import PaperSettings
from undergraph.errors import InputError, spell
from undergraph.prepare import prepare, prepare_covariance, prepare_rows
from undergraph.prepare.marginals import FEW_ROWS
from undergraph.problem import Options
from undergraph.result import Diagnostics, Recovery

_WIDE_VARIANCES = 10.0


def check_paper_size(method: str, n_columns: int) -> None:
    """Refuse, before it is read, a table that is too wide for a method whatever is forbidden."""
    if n_columns > MAX_PATH_NODES:
        check_size(method, n_columns, n_columns * (n_columns - 1) // 2)


def fit_paper_method(
    values: Floats | None,
    covariance: Floats | None,
    n_samples: int,
    names: Sequence[Hashable],
    method: str,
    options: Options,
    *,
    self_loops: Any = None,
    counts: bool = False,
    segments: Ints | None = None,
    diagnostics: Diagnostics | None = None,
    **paper_options: Any,
) -> Recovery:
    """From a table's raw `values`, or else from a `covariance`. `options` number the nodes as `names` does."""
    settings = PaperSettings.for_method(method, **paper_options)
    loops = looped_nodes(self_loops, names)
    check_paper_size(method, len(names))
    uncorrected: tuple[str, ...] = ()
    if values is not None:
        # Only the preparation's verdict on which columns to set aside is used; its rescaling would break commutation.
        prepared = prepare(values, names, transform=False)
        rows = np.asarray(values, float)[:, prepared.active]
        kept = [names[node] for node in prepared.active]
        estimate, steps = _from_rows(rows, kept, counts, segments, settings)
        if not counts:
            uncorrected = _uncorrected_notice(values, names, segments, method)
    else:
        covariance = np.asarray(covariance)
        if settings.moments == "empirical":
            raise InputError(
                f"{spell(moments='empirical')} needs the rows. Pass them to {spell('fit')}, "
                f"or use {spell(moments='gaussian')}."
            )
        prepared, steps = prepare_covariance(covariance, names, n_samples), ()
        estimate = covariance_estimate(covariance[np.ix_(prepared.active, prepared.active)], int(n_samples))

    active = prepared.active
    if not isinstance(settings.normalisation, str | None):
        if np.shape(settings.normalisation) != (len(names), len(names)):
            raise InputError(
                f"{spell('normalisation')} must be 'aligned', 'sum' or a {len(names)} x {len(names)} matrix."
            )
        settings = replace(settings, normalisation=dense(settings.normalisation)[np.ix_(active, active)])
    options, loops = restricted(options, names, active), np.flatnonzero(np.isin(active, loops))
    found = fit_commutator(estimate, method, options, settings, self_loops=loops)
    if (path := found.details.get("backward_path")) is not None:
        path["removed"] = active[np.array(path["removed"], np.int64)].tolist()

    units = prepared.units.copy()
    units[active] = 1.0
    known = diagnostics or Diagnostics()
    notices = uncorrected + _units_notice(estimate.matrix, [names[node] for node in active], method)
    diagnostics = Diagnostics(
        n_rows=estimate.n_samples,
        n_effective=float(estimate.n_samples),
        set_aside=known.set_aside | prepared.set_aside,
        steps=known.steps + steps,
        notices=known.notices + prepared.notices + notices,
    )
    if counts:  # The fitted K describes the prepared logarithms, not the counts.
        found = replace(found, scale=None)
    return assemble(names, found, diagnostics, active=active, units=units)


def _from_rows(
    rows: Floats, names: Sequence[Hashable], counts: bool, segments: Ints | None, settings: PaperSettings
) -> tuple[MatrixEstimate, tuple[str, ...]]:
    steps: tuple[str, ...] = ()
    if counts:
        segments = None if segments is None else segments[log_counts(rows, names)[1]]
        rows, steps = prepare_counts(rows, names)
    if segments is not None:
        rows = rows - pd.DataFrame(rows).groupby(segments).transform("mean").to_numpy()
        steps += ("Centred each segment on its own mean.",)
    if not len(names):
        return covariance_estimate(np.empty((0, 0)), len(rows)), ()
    seen = (~np.isnan(rows)).astype(np.float32)
    if len(apart := np.argwhere(seen.T @ seen < 2)):
        first, second = apart[0]
        raise InputError(
            f"Columns {names[first]!r} and {names[second]!r} are never seen together, and the commutator needs "
            f"every covariance. Drop one of them, or use {spell(method='auto')}."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        variances = np.nanvar(rows, axis=0)
    if not (usable := (variances > 1e-60) & (variances < 1e60)).all():
        name = names[int(usable.argmin())]
        raise InputError(f"Column {name!r} is too large or too small to be used unscaled. Change its unit.")
    moments = settings.moments
    if moments is None:
        moments = "gaussian" if len(names) > MAX_EMPIRICAL_NODES or has_gaussian_tails(rows) else "empirical"
    source = "Gaussian theory" if moments == "gaussian" else "the rows' fourth moments"
    steps += (f"Took the covariance in the columns' own units, with its noise from {source}.",)
    return sample_estimate(rows[seen.any(axis=1)], moments=moments), steps


def _uncorrected_notice(
    values: Floats, names: Sequence[Hashable], segments: Ints | None, method: str
) -> tuple[str, ...]:
    """Trends, shares and dependence between rows mislead a method that takes the covariance as given."""
    recipe = prepare_rows(values, names, segments=segments, prewhiten=False, fill=False).recipe
    faults = {
        "the columns have a constant sum": recipe.shares,
        "successive rows depend on each other": recipe.in_time,
        "some cells hold a code for no answer": recipe.codes,
        "rows are repeated": recipe.distinct_rows,
        "some columns are not Gaussian": recipe.ranked and len(values) >= FEW_ROWS,
    }
    return tuple(
        f"These are not independent Gaussian rows: {fault}. {spell(method=method)} takes them as they stand, so its "
        f"graph may be wrong; {spell(method='auto')} corrects them."
        for fault, found in faults.items()
        if found
    )[:1]


def _units_notice(covariance: Floats, names: Sequence[Hashable], method: str) -> tuple[str, ...]:
    variances = covariance.diagonal()
    if not len(variances) or variances.max() <= _WIDE_VARIANCES * variances.min():
        return ()
    widest, narrowest = names[int(variances.argmax())], names[int(variances.argmin())]
    return (
        f"The variance of {widest!r} is {variances.max() / variances.min():.3g} times that of {narrowest!r}. "
        f"{spell(method=method)} depends on the columns' units, so it suits only columns that share one; "
        f"{spell(method='auto')} does not depend on them.",
    )
