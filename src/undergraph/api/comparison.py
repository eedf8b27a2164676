"""What groups and windows share: one preparation and one model, a fit of each set of rows, and their differences."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from undergraph.api.request import Request, as_start, some_rows
from undergraph.arrays import Floats, Ints, Pairs, distinct, locate, pair_keys, pairs_from_keys, symmetric_matrix
from undergraph.covariance import SampleCorrelation, as_correlation
from undergraph.errors import InputError, spell
from undergraph.groups.differences import compare
from undergraph.groups.influence import standardised
from undergraph.groups.pool import Candidates, Pool
from undergraph.limits import MATRIX_NODES
from undergraph.memory import free_memory
from undergraph.prepare import Prepared, Rows, prepare_rows
from undergraph.prepare.columns import LEAST_ROWS
from undergraph.prepare.shares import stand_in
from undergraph.present.names import ends_of
from undergraph.problem import Options, silent
from undergraph.result import Diagnostics, Recovery
from undergraph.selection import select
from undergraph.tables import Table
from undergraph.wording import gigabytes

_FIGURES = ("weight_a", "weight_b", "difference", "std_error", "probability")
_BYTES_PER_INFLUENCE = 64
"""The peak memory of the comparison, for each pair and row."""


@dataclass(frozen=True)
class Study:
    """A table whose rows have been prepared in parts, with the graph of them all and that of each label."""

    table: Table
    options: Options
    pooled: Recovery
    results: dict[Hashable, Recovery]
    active: Ints
    """The columns that came through in every part. `parts` and `candidates` number only these."""
    parts: list[Floats]
    """Each is standardised, and free of the common factors."""
    candidates: Candidates

    def differences(
        self, groups: Sequence[Floats], labels: Sequence[Hashable], couples: Sequence[tuple[int, int]], pool: Pool
    ) -> pd.DataFrame:
        """The table of `Recoveries.differences` for some couples of groups."""
        found = [np.empty((0, 4 + len(_FIGURES)))]
        for couple, (pairs, weights, *others) in zip(couples, compare(groups, couples, pool), strict=True):
            sides = np.tile(couple, (len(pairs), 1))
            found.append(np.column_stack([self.active[pairs], sides, *weights, weights[1] - weights[0], *others]))
        places, figures = np.hsplit(np.vstack(found), [4])
        source, target, first, second = places.T.astype(np.int64)
        nodes, names = (pd.Index(each, tupleize_cols=False) for each in (self.table.names, labels))
        table = pd.DataFrame(
            {"source": nodes[source], "target": nodes[target], "group_a": names[first], "group_b": names[second]}
            | dict(zip(_FIGURES, figures.T, strict=True))
        )
        table = table[select(table["probability"].to_numpy(), self.options.fdr)]
        order = np.lexsort([-abs(table["difference"] / table["std_error"]), -table["probability"]])
        return table.iloc[order].reset_index(drop=True)


@contextmanager
def blamed_on(label: Hashable) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the rows of {label!r}: {error}") from None


def rows_of(request: Request, table: Table, options: Options, **settings: Any) -> Rows:
    """The prepared rows, with their empty cells left empty."""
    return prepare_rows(table.values, table.names, **request.preparation(table, options) | settings, fill=False)


def study(
    request: Request,
    table: Table,
    options: Options,
    members: Mapping[Hashable, Ints],
    whole: Rows,
    parts: Sequence[Rows] | Ints,
) -> Study:
    """Choose the model on the parts, each standardised by itself, and fit it to each label's rows in `members`.

    `whole` is the preparation of all rows. `parts` is that of each part, or the part that each row of `whole` is in.
    In the second case a label's rows are taken from `whole` too, unless they must fill empty cells by themselves.
    """
    if isinstance(parts, np.ndarray):
        active, n_effective = whole.active, max(whole.n_effective - parts.max(), 2)
        values = _filled([whole.values.compress(parts == part, axis=1) for part in range(parts.max() + 1)])
        variables = np.hstack(values).take(np.argsort(np.argsort(parts, kind="stable")), axis=1)
    else:
        active = reduce(np.intersect1d, (part.active for part in parts), whole.active)
        values = _filled([part.values[np.searchsorted(part.active, active)] for part in parts])
        variables, n_effective = np.hstack(values), sum(part.n_effective for part in parts)
    known = Diagnostics(set_aside=table.set_aside, notices=table.notices)
    prepared = _correlated(whole, active, variables, n_effective)
    uncut = replace(options, fdr=None)
    pooled = replace(request.fit_prepared(prepared, uncut, known), kinds=table.kinds)

    each, quietly, results = replace(request, like=pooled, warm=True), replace(uncut, progress=silent), {}
    from_whole = isinstance(parts, np.ndarray) and not np.isnan(whole.values).any()
    for label, rows in members.items():
        with blamed_on(label):
            if from_whole:
                fit = each.fit_prepared(_some_of(whole, variables, rows, n_effective), quietly, known)
            else:
                fit = each.fit_table(some_rows(table, rows), quietly)
        results[label] = replace(fit, kinds=table.kinds)
        options.progress("Graphs", len(results), len(members))

    test = pooled.diagnostics.goodness_of_fit
    union = _pairs_among([pooled, *results.values()], active)
    n_pairs, misfit = max(math.comb(len(active), 2), 1), max(test.ratio, 1) if test else 1
    candidates = Candidates(_pairs_among([pooled], active), union, n_pairs, misfit)
    if (needed := _BYTES_PER_INFLUENCE * len(union) * prepared.n_rows) > free_memory():
        raise InputError(
            f"Comparing {len(union):,} pairs over {prepared.n_rows:,} rows takes {gigabytes(needed)}, more than is "
            f"free. Use fewer rows, or leave columns out with {spell(drop=...)}."
        )
    if pooled.factor_loadings is not None:
        scorer = np.linalg.pinv(pooled.factor_loadings[active] / whole.units[active, None])
        values = [_without(part, scorer @ part) for part in values]
    if options.fdr is not None:
        pooled, results = _cut(pooled, options.fdr), {label: _cut(fit, options.fdr) for label, fit in results.items()}
    return Study(table, options, pooled, results, active, values, candidates)


def _cut(result: Recovery, fdr: float) -> Recovery:
    """The cut comes after the choice of candidates, so that it changes no test and no probability."""
    edges = result.edges[select(result.edges["probability"].to_numpy(), fdr)].reset_index(drop=True)
    adjacency = symmetric_matrix(len(result.nodes), ends_of(result.nodes, edges), edges["weight"].to_numpy())
    return replace(result, edges=edges, adjacency=adjacency)


def _filled(parts: Sequence[Floats]) -> list[Floats]:
    """Standardise each part, and draw its empty cells from the law of all parts, which can invent no difference."""
    parts = [standardised(part.astype(float)) for part in parts]
    values = np.hstack(parts)
    if not np.isnan(values).any():
        return parts
    drawn = prepare_rows(values.T, range(len(values)), transform=False, fill="draw")
    values[np.ix_(drawn.active, drawn.source)] = drawn.values
    ends = np.cumsum([part.shape[1] for part in parts])
    return list(map(standardised, np.hsplit(np.nan_to_num(values), ends[:-1])))


def _correlated(whole: Rows, active: Ints, values: Floats, n_effective: float) -> Prepared:
    """The correlation of `values`, with the record of the preparation of all rows. Rows of zeros are set aside."""
    varies = values.any(axis=1)
    active, values = active[varies], values[varies]
    kept = np.searchsorted(whole.active, active)
    lost, n_rows = None if whole.lost is None else whole.lost[kept], values.shape[1]
    if lost is not None:  # Centring has left the constant direction free to carry what shares lack.
        values = values + stand_in(lost)
    if len(active) <= MATRIX_NODES:
        correlation = SampleCorrelation(n_effective, matrix=as_correlation(values @ values.T))
    else:
        correlation = SampleCorrelation(n_effective, factor=values / np.linalg.norm(values, axis=1, keepdims=True))
    uneven = {whole.names[at]: "constant or redundant in some of the rows" for at in np.delete(whole.active, kept)}
    return Prepared(
        names=whole.names, active=active, units=whole.units, set_aside=whole.set_aside | uneven, steps=whole.steps,
        notices=whole.notices, recipe=whole.recipe, lost=lost, correlation=correlation, n_rows=n_rows,
        cumulants=None if whole.cumulants is None else whole.cumulants[:, kept],
    )  # fmt: skip


def _some_of(whole: Rows, variables: Floats, rows: Ints, n_effective: float) -> Prepared:
    """Some `rows` of the table, in their own units. `variables` are the rows of `whole`, standardised in parts."""
    places, kept = locate(whole.source, rows)
    if np.count_nonzero(kept) < LEAST_ROWS:
        raise InputError(f"Preparation leaves fewer than {LEAST_ROWS}, as the rest are blank or repeat others.")
    values, given = (each.take(places[kept], axis=1) for each in (variables, whole.values))
    units = whole.units.copy()
    units[whole.active] *= given.std(axis=1)
    values[np.ptp(given, axis=1) == 0] = 0
    worth = max(n_effective * values.shape[1] / variables.shape[1], 2)
    return _correlated(replace(whole, units=units), whole.active, values, worth)


def _pairs_among(results: Iterable[Recovery], active: Ints) -> Pairs:
    """The sorted distinct edges between `active` nodes, which are numbered among themselves."""
    if len(active) < 2:
        return np.empty((0, 2), np.int64)
    return pairs_from_keys(distinct(np.concatenate([pair_keys(as_start(result, active).pairs) for result in results])))


def _without(part: Floats, scores: Floats) -> Floats:
    return standardised(part - np.linalg.lstsq(scores.T, part.T)[0].T @ scores)
