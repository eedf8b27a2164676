"""Steps that set aside what carries no information of its own: constants, copies, sums and repeated rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from undergraph.arrays import Floats, Ints, Mask
from undergraph.covariance import SampleCorrelation, StoredCovariance
from undergraph.errors import InputError
from undergraph.observations import relations
from undergraph.observations.columns import MATRIX_NODES, Columns
from undergraph.observations.moments import unit_rows
from undergraph.observations.record import Prepared, Record
from undergraph.observations.relations import EXACT, SPARE_ROWS, SUSPECT, Relation
from undergraph.observations.shares import with_stand_in
from undergraph.observations.storage import allocate
from undergraph.problem import GraphEstimate, silent
from undergraph.wording import counted

LEAST_ROWS = 3
_LOOK_ROWS = 4000
_MIXERS = np.int64(10_007) ** np.arange(6)
_MANY_RARE = 20
_EXTRA_FIT_NODES = 10_000
_FLOAT32_EXACT = 1e-6
_LEFT_BY_GAPS = 0.55
"""With means in the empty cells, an exact relation can leave this share of a column's variance."""


def drop_empty_rows(work: Columns) -> None:
    if not work.gaps:
        return
    empty = np.ones(work.n_rows, bool)
    for start in range(0, len(work), 64):
        empty &= np.isnan(work.values[start : start + 64]).all(axis=0)
        if not empty.any():
            return
    drop_rows(work, empty, "with no value")


def drop_rows(work: Columns, unwanted: Mask, why: str) -> None:
    kept = np.flatnonzero(~unwanted)
    if len(kept) < LEAST_ROWS:
        raise InputError(
            f"Without the rows {why}, the table has {counted(len(kept), 'row')}. At least {LEAST_ROWS} are needed."
        )
    work.steps.append(f"Left out {counted(work.n_rows - len(kept), 'row')} {why}.")
    work.keep_rows(kept)
    work.n_rows_used = len(kept)
    work.measure_ranges()


def set_aside_constants(work: Columns) -> None:
    found = work.survey()
    # One odd row among n gives a kurtosis of n - 5, the largest possible.
    suspects = ~(work.high > work.low) | (found.n_observed < LEAST_ROWS) | (found.kurtosis > found.n_observed - 5.5)
    reasons: dict[int, str] = {}
    for column in np.flatnonzero(suspects).tolist():
        cells = work.values[column][~np.isnan(work.values[column])]
        if len(cells) < LEAST_ROWS:
            reasons[column] = f"only {counted(len(cells), 'value')}" if len(cells) else "empty"
        elif not (odd := np.count_nonzero(cells != np.median(cells))):
            reasons[column] = "constant"
        elif odd == 1:
            reasons[column] = "constant but for a single row"
    # Among many columns that are nearly always the same, two odd rows soon coincide by chance.
    few = int(np.sqrt(work.n_rows) / 4)
    rare = np.setdiff1d(np.flatnonzero(found.kurtosis > work.n_rows / (few + 1) - 6), list(reasons)) if few > 1 else ()
    if len(rare) >= _MANY_RARE:
        for column in rare:
            cells = work.values[column][~np.isnan(work.values[column])]
            if (odd := np.count_nonzero(cells != np.median(cells))) <= few:
                reasons[column] = f"constant but for {odd} rows"
    work.put_aside(reasons)


def set_aside_exhausted(work: Columns) -> None:
    """Columns of which outlying cells, regressors and gaps have left nothing."""
    found = work.survey()
    exhausted = (found.n_observed < LEAST_ROWS) | ~(found.deviation > 1e-7 * np.abs(found.mean) + 1e-25)
    work.put_aside(dict.fromkeys(np.flatnonzero(exhausted).tolist(), "no variation is left after the earlier steps"))


def drop_repeated_rows(work: Columns) -> None:
    """Rows of continuous values do not recur by chance, and a repeat adds no evidence."""
    chosen = work.representatives(8)
    signature = np.zeros(work.n_rows)
    for weight, column in zip(
        np.sqrt(2 + np.arange(len(chosen))) / work.survey().deviation[chosen], chosen, strict=True
    ):
        signature += weight * (np.nan_to_num(work.values[column]) if work.gaps else work.values[column])
    distinct = 1 + np.count_nonzero(np.diff(np.sort(signature)))
    if distinct > 0.98 * work.n_rows or distinct < 15:
        return
    _, first, group = np.unique(signature, return_index=True, return_inverse=True)
    if np.median([len(np.unique(work.values[column, first])) for column in chosen]) < distinct / 2:
        return
    originals = first[group]

    def same(block: slice) -> Floats:
        cells = np.nan_to_num(work.values[block])
        return (cells == cells[:, originals]).all(axis=0)

    repeated = np.logical_and.reduce(work.each_block(same)) & (originals < np.arange(work.n_rows))
    if repeated.mean() > 0.02:
        kept = np.flatnonzero(~repeated)
        held = np.cumsum(np.diff(originals, prepend=-1) != 0)[kept]  # A row that is merely held does not end a run.
        work.keep_rows(kept, follows=(np.diff(held, prepend=-1) == 1) & (work.history[kept] > 0))
        work.n_rows_used = len(kept)
        work.steps.append(f"Left out {counted(int(repeated.sum()), 'row')} that repeat earlier ones exactly.")


def set_aside_copies(work: Columns) -> None:
    """Copies and multiples, at any width: only columns with the same fingerprints are compared."""
    found = work.survey()
    exact = EXACT if work.values.dtype == float and work.input_precision < 1e-10 else _FLOAT32_EXACT / 100
    keys = np.abs(np.column_stack([found.fingerprint, found.trend, found.lag_one, found.lag_two])) * 1e4
    reasons: dict[int, str] = {}
    for shift in (0.17, 0.5, 0.83):  # Rounding may put two copies on either side of one grid's line, but not of all.
        cells = (keys + shift).astype(np.int64) @ _MIXERS
        order = np.argsort(cells, kind="stable")
        originals: list[int] = []
        last = -2
        for place in np.flatnonzero(np.diff(cells[order]) == 0).tolist():
            if place != last + 1:
                originals = [order[place]]
            last, column = place, order[place + 1]
            if column in reasons:
                continue
            near = (_relation_in_rows(work, column, np.array([other])) for other in originals[:20])
            if relation := next((each for each in near if each is not None and each.residual < exact), None):
                reasons[column] = _describe(work, relation, column)
            else:
                originals.append(column)
    work.put_aside(reasons)


def set_aside_combinations(work: Columns, guide: Callable[[Columns], Floats] | None = None) -> None:
    """Sums, differences and other exact linear relations, where the correlation matrix can be formed.

    `guide` gives another correlation matrix by which to tell the derived column from its parts.
    """
    while work.has_matrix and len(work) > 1:
        matrix = work.matrix()
        if work.lost is not None:
            matrix = with_stand_in(matrix, work.lost / work.survey().deviation[:, None])
        if work.gaps or work.n_rows < len(work) + work.spent + SPARE_ROWS:
            found = _short_relations(work, matrix)
        else:
            found = relations.relations_by_rank(matrix, work.n_rows, lambda relation: _is_exact(work, relation))
        if not found:
            return
        matrix = matrix if guide is None else guide(work)
        work.put_aside(
            relations.redundant_columns(found, StoredCovariance(matrix), work.n_rows, partial(_describe, work))
        )


def set_aside_wide_combinations(work: Columns) -> None:
    """In wide data a fitted graph proposes the partners.

    Clean data leave this to `without_combinations`, after their one fit. Ranks and filled cells would hide a relation.
    """
    if work.has_matrix or len(work) > _EXTRA_FIT_NODES or not (work.gaps or np.abs(work.survey().skew).max() > 1):
        return
    from undergraph.wide.markov import fit_markov

    # The changes of dependent rows obey the same relations, and strong edges are enough.
    factor = work.unit_factor(of_changes=bool(np.median(work.survey().lag_one) > 0.4))
    source = SampleCorrelation(min(work.n_rows / 2, 150), factor=factor)
    graph = fit_markov(source, replace(work.options, progress=silent))
    suspects = relations.suspects_in_graph(graph, _LEFT_BY_GAPS if work.gaps else 0.01)
    proposed = (_relation_in_rows(work, *suspect) for suspect in suspects)
    found = [relation for relation in proposed if relation is not None and _is_exact(work, relation)]
    work.put_aside(relations.redundant_columns(found, source, work.n_rows, partial(_describe, work)))


def without_combinations(prepared: Prepared, graph: GraphEstimate) -> Prepared | None:
    """Wide data without the columns that their neighbours in a fitted graph explain exactly; None if none is."""
    source, found = prepared.correlation, []
    if source.n_nodes <= MATRIX_NODES:
        return None
    for node, partners in relations.suspects_in_graph(graph, 0.01):
        members = np.append(node, partners)
        if len(members) + SPARE_ROWS < source.n_samples:
            scores = unit_rows(source.factor[members].astype(float))
            relation = relations.regression(scores @ scores.T, 0, np.arange(1, len(members)), source.n_samples)
            if relation.residual < _FLOAT32_EXACT:
                found.append(relation._replace(members=members[relation.members]))
    if not found:
        return None
    record, units = Record.resuming(prepared), prepared.units[prepared.active]

    def describe(relation: Relation, column: int) -> str:
        return describe_relation(record, relation, column, units[relation.members])

    kept = record.record_aside(relations.redundant_columns(found, source, source.n_samples, describe), units)
    factor = np.take(source.factor, kept, 0, allocate((len(kept), source.factor.shape[1]), np.float32), "clip")
    return record.prepared(SampleCorrelation(source.n_samples, factor=factor), units[kept], prepared.n_rows)


def set_aside_monotone_copies(work: Columns) -> None:
    """A column beside its logarithm, say: after normal scores they all but coincide."""
    if not work.has_matrix or work.n_rows < 5 * SPARE_ROWS:
        return
    reasons: dict[int, str] = {}
    for first, second in np.argwhere(np.triu(np.abs(work.matrix()) > 0.9, 1))[:2000]:
        cells = work.values[[first, second], :_LOOK_ROWS]
        cells = cells[:, ~np.isnan(cells.sum(axis=0))]
        steps = np.diff(cells[1, np.argsort(cells[0])])
        if max(np.mean(steps > 0), np.mean(steps < 0)) == 1 and len(steps) > SPARE_ROWS and first not in reasons:
            reasons.setdefault(second, f"a function of {work.listed(np.array([first]))}")
    work.put_aside(reasons)


def describe_relation(record: Record, relation: Relation, column: int, deviations: Floats) -> str:
    partners = relation.members[relation.members != column]
    if len(partners) > 1:
        return f"a linear combination of {record.listed(partners)}"
    slope = -relation.weights[1] * deviations[0] / deviations[1]
    return f"a {'copy' if abs(slope - 1) < 1e-4 else 'multiple'} of {record.listed(partners)}"


def _describe(work: Columns, relation: Relation, column: int) -> str:
    if work.transformed and len(relation.members) == 2:
        return f"a function of {work.listed(relation.members[relation.members != column])}"
    cells = work.values[relation.members[:2]]
    cells = cells[:, ~np.isnan(cells.sum(axis=0))]
    return describe_relation(work, relation, column, work.units[relation.members[:2]] * cells.std(axis=1, dtype=float))


def _short_relations(work: Columns, matrix: Floats) -> list[Relation]:
    """Greedy regression proposes partners, and the rows in which they are all present decide."""
    if work.gaps:
        rows = np.flatnonzero(~np.isnan(work.values[:, work.sample_rows()[0]]).any(axis=0))
        if len(rows) >= len(work) + 2 * SPARE_ROWS and work.lost is None:
            complete = unit_rows(work.values[:, work.sample_rows()[0]][:, rows].astype(float))
            if np.ptp(complete, axis=1).all():
                return relations.relations_by_rank(complete @ complete.T, len(rows), lambda r: _is_exact(work, r))
    if len(work) > MATRIX_NODES:
        return []
    partners, left = relations.best_predictors(matrix, work.n_rows)
    suspects = np.flatnonzero(left < (_LEFT_BY_GAPS if work.gaps else SUSPECT)).tolist()
    proposed = (_relation_in_rows(work, column, np.setdiff1d(partners[column], column)) for column in suspects)
    return [relation for relation in proposed if relation is not None and _is_exact(work, relation)]


def _relation_in_rows(work: Columns, column: int, partners: Ints) -> Relation | None:
    members = np.append(column, partners)
    cells = work.values[members].astype(float)
    cells = cells[:, ~np.isnan(cells).any(axis=0)]
    if cells.shape[1] < min(len(members) + SPARE_ROWS, work.n_rows):
        return None
    scores = unit_rows(cells)
    relation = relations.regression(scores @ scores.T, 0, np.arange(1, len(members)), cells.shape[1])
    return relation._replace(members=members[relation.members])


def _is_exact(work: Columns, relation: Relation) -> bool:
    """Whether what the relation leaves is no more than its members' rounding explains."""
    if relation.residual >= SUSPECT:
        return False
    if relation.residual < EXACT or work.transformed:
        return relation.residual < EXACT
    cells = np.nan_to_num(work.raw(relation.members, slice(_LOOK_ROWS)))
    deviations = work.units[relation.members] * work.survey().deviation[relation.members]
    precision = max(work.input_precision, float(np.finfo(work.values.dtype).eps))
    errors = np.array([rounding_variance(column, precision) for column in cells]) / deviations**2
    return bool(relation.residual < 2 * relation.weights**2 @ errors)


def rounding_variance(numbers: Floats, precision: float = 2.3e-16) -> float:
    """The mean squared error of numbers that were printed to a fixed count of decimals or of significant digits."""
    sizes = np.abs(numbers[numbers != 0])
    if not len(sizes):
        return 0.0
    variance = float(np.mean((precision * sizes) ** 2)) / 12
    leading = 10 ** np.floor(np.log10(sizes) + 1e-12)
    for place in (leading, np.full(len(sizes), leading.max())):
        for digits in range(9):
            steps = sizes / place * 10**digits
            if (np.abs(steps - np.round(steps)) <= np.minimum(4 * precision * steps + 1e-9, 0.1)).all():
                variance = max(variance, float(np.mean((place / 10**digits) ** 2)) / 12)
                break
    return variance
