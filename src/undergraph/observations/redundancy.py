"""Steps that set aside what carries no information of its own: constants, copies, sums and repeated rows."""

from collections.abc import Callable

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError
from undergraph.observations import relations
from undergraph.observations.columns import Columns
from undergraph.observations.moments import unit_rows
from undergraph.observations.record import Record, counted
from undergraph.observations.relations import EXACT, SPARE_ROWS, SUSPECT, Relation
from undergraph.observations.shares import with_stand_in

LEAST_ROWS = 3
_LOOK_ROWS = 4000


def drop_empty_rows(work: Columns) -> None:
    if not work.gaps:
        return
    empty = np.ones(work.n_rows, bool)
    for start in range(0, len(work), 64):
        empty &= np.isnan(work.values[start : start + 64]).all(axis=0)
        if not empty.any():
            return
    drop_rows(work, empty, "with no value")


def drop_rows(work: Columns, unwanted: Floats, why: str) -> None:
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
    reasons = {}
    for column in np.flatnonzero(suspects):
        cells = work.values[column][~np.isnan(work.values[column])]
        if len(cells) < LEAST_ROWS:
            reasons[column] = f"only {counted(len(cells), 'value')}" if len(cells) else "empty"
        elif not (odd := np.count_nonzero(cells != np.median(cells))):
            reasons[column] = "constant"
        elif odd == 1:
            reasons[column] = "constant but for a single row"
    work.put_aside(reasons)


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
    """Copies and multiples, at any width: only columns with the same fingerprint are compared."""
    found = work.survey()
    tolerance = 1e-5 if work.values.dtype == np.float32 or work.input_precision > 1e-10 else 1e-7
    keys = np.abs(np.column_stack([found.fingerprint, found.trend, found.lag_one, found.lag_two]))
    labels = np.zeros(len(work), int)
    for key in keys.T:  # Split the groups wherever the next key has a gap.
        order = np.lexsort((key, labels))
        labels[order] = np.cumsum(
            (np.diff(key[order], prepend=-1) > tolerance) | (np.diff(labels[order], prepend=0) > 0)
        )
        if labels[order[-1]] == len(work):
            return
    originals: dict[int, list[int]] = {}
    reasons = {}
    for column in np.flatnonzero(np.bincount(labels)[labels] > 1):
        for original in originals.setdefault(labels[column], []):
            relation = _relation_in_rows(work, column, np.array([original]))
            if relation is not None and relation.residual < max(EXACT, tolerance**2):
                reasons[column] = _describe(work, relation, column)
                break
        else:
            originals[labels[column]].append(column)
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
        work.put_aside(redundant_columns(found, matrix, work.n_rows, lambda *which: _describe(work, *which)))


def redundant_columns(
    found: list[Relation], matrix: Floats, n_rows: float, describe: Callable[[Relation, int], str]
) -> dict[int, str]:
    """A column for each relation, shortest first, but for the relations that an earlier choice has broken."""
    reasons: dict[int, str] = {}
    for relation in sorted(found, key=lambda relation: len(relation.members)):
        members = relation.members
        if reasons.keys().isdisjoint(members.tolist()):
            around = relations.closest_columns(matrix[members], members, n_rows)
            column = relations.redundant_member(relation, lambda i, j: matrix[np.ix_(i, j)], around, n_rows)
            reasons[column] = describe(relation, column)
    return reasons


def describe_relation(record: Record, relation: Relation, column: int, deviations: Floats) -> str:
    partners = relation.members[relation.members != column]
    if len(partners) > 1:
        return f"a linear combination of {record.listed(partners)}"
    slope = -relation.weights[1] * deviations[0] / deviations[1]
    return f"a {'copy' if abs(slope - 1) < 1e-4 else 'multiple'} of {record.listed(partners)}"


def _describe(work: Columns, relation: Relation, column: int) -> str:
    if work.transformed and len(relation.members) == 2:
        return f"a function of {work.listed(relation.members[relation.members != column])}"
    deviations = work.units[relation.members] * work.survey().deviation[relation.members]
    return describe_relation(work, relation, column, deviations)


def _short_relations(work: Columns, matrix: Floats) -> list[Relation]:
    """Greedy regression proposes partners, and the rows in which they are all present decide."""
    if work.gaps:
        rows = np.flatnonzero(~np.isnan(work.values[:, work.sample_rows()[0]]).any(axis=0))
        if len(rows) >= len(work) + 2 * SPARE_ROWS and work.lost is None:
            complete = unit_rows(work.values[:, work.sample_rows()[0]][:, rows].astype(float))
            if np.ptp(complete, axis=1).all():
                return relations.relations_by_rank(complete @ complete.T, len(rows), lambda r: _is_exact(work, r))
    if len(work) > 500:
        return []
    partners, left = relations.best_predictors(matrix, work.n_rows)
    suspects = np.flatnonzero(left < (0.7 if work.gaps else SUSPECT))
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
    if relation.residual >= SUSPECT or len(relation.members) < 2:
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
