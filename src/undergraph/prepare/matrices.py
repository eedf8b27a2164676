"""Check a covariance matrix that is given in place of samples, and turn it into a sample correlation."""

from collections.abc import Hashable, Sequence
from numbers import Real

import numpy as np
from scipy.linalg.lapack import dpstrf

from undergraph.arrays import Floats
from undergraph.covariance import SampleCorrelation, StoredCovariance, as_correlation
from undergraph.errors import InputError, spell
from undergraph.prepare.columns import LEAST_ROWS, MATRIX_NODES
from undergraph.prepare.record import Prepared, Record
from undergraph.prepare.relations import (
    EXACT,
    SPARE_ROWS,
    Relation,
    derived_columns,
    relations_by_rank,
    rounding_variance,
)
from undergraph.prepare.shares import LEAST_COLUMNS, with_stand_in

_COARSEST_ROUNDING = 0.01
"""The deviation of a correlation's rounding error, beyond which short numbers are taken to be exact."""


def prepare_covariance(matrix: Floats, names: Sequence[Hashable], n_samples: float) -> Prepared:
    """`matrix` is finite and symmetric, and is left as it is."""
    if isinstance(n_samples, bool) or not isinstance(n_samples, Real) or not LEAST_ROWS <= n_samples < 1e15:
        raise InputError(
            f"{spell('n_samples')} must be the number of rows behind the matrix, at least {LEAST_ROWS}; it is "
            f"{n_samples!r}. For a matrix that is known exactly, use {spell('fit_matrix')}."
        )
    n = float(n_samples)
    record = Record(names)
    variances = np.diagonal(matrix).astype(float)
    if (impossible := (variances < 0) | ((variances == 0) & np.any(matrix, axis=1))).any():
        column = int(impossible.argmax())
        raise InputError(
            f"The variance of {names[column]!r} is {variances[column]:g}, which no covariance matrix with these "
            f"entries has. For any other symmetric matrix, use {spell('fit_matrix')}."
        )
    units = np.sqrt(variances)
    kept = record.record_aside(dict.fromkeys(np.flatnonzero(units == 0).tolist(), "constant"), units)
    given, units = np.asarray(matrix, float)[np.ix_(kept, kept)], units[kept]
    correlation = given / units[:, None] / units
    np.fill_diagonal(correlation, 1)
    worth = n - 1
    if len(kept) > 1:
        if len(kept) >= LEAST_COLUMNS and np.abs(correlation @ units).max() < 1e-7 * np.median(units):
            record.lost = 1 / units[:, None]
            record.steps.append("Every row of the matrix sums to zero, as after centring; the lost level is inferred.")
            stretch = np.sqrt(1 + record.lost[:, 0] ** 2 / np.sum(record.lost**2))
            correlation, units = with_stand_in(correlation, record.lost), units * stretch
            record.lost /= stretch[:, None]
        correlation, units = _without_redundancy(record, correlation, units, n)
        if not _is_semidefinite(correlation):
            still = np.searchsorted(kept, record.active)
            correlation, noise = _repair(record, correlation, given[np.ix_(still, still)], units)
            worth = 1 / (1 / worth + noise)
    if n == len(names):
        record.notices.append(
            f"{spell('n_samples')} is {n:,.0f}, the same as the number of columns. It should count the rows that "
            "the matrix was computed from; is that so?"
        )
    record.note_weak_evidence(int(n), worth)
    return Prepared(correlation=SampleCorrelation(worth, matrix=correlation), n_rows=int(n), **record.outcome(units))


def _is_semidefinite(correlation: Floats) -> bool:
    triangle, pivots, rank, _ = dpstrf(correlation, tol=EXACT, lower=True)
    rest, factor = pivots[rank:] - 1, triangle[rank:, :rank]
    return rank == len(correlation) or bool(np.abs(correlation[np.ix_(rest, rest)] - factor @ factor.T).max() < 1e-8)


def _without_redundancy(record: Record, correlation: Floats, units: Floats, n: float) -> tuple[Floats, Floats]:
    while len(record) > 1 and (found := _exact_relations(correlation, n)):
        derived = derived_columns(found, StoredCovariance(correlation), n, record)
        record.decisions["sums"] = (*record.decisions.get("sums", ()), *derived)
        kept = record.record_aside(record.reasons(derived), units)
        correlation, units = correlation[np.ix_(kept, kept)], units[kept]
    return correlation, units


def _exact_relations(correlation: Floats, n: float) -> list[Relation]:
    size = len(correlation)
    copies = np.argwhere(np.triu(np.abs(np.abs(correlation) - 1) < EXACT, 1))
    if len(copies):
        return [Relation(pair, np.array([1, -correlation[tuple(pair)]]), 0.0) for pair in copies]
    if n < size + SPARE_ROWS or not _is_semidefinite(correlation):
        return []
    found = relations_by_rank(correlation, lambda relation: relation.residual < EXACT)
    rank = size - len(found)
    if min(len(found), rank) > LEAST_ROWS and all(len(relation.members) >= rank for relation in found):
        raise InputError(
            f"The matrix has {size:,} columns but rank {rank:,}, as if it came from {rank + 1:,} rows, and "
            f"{spell('n_samples')} is {n:,.0f}. Pass the number of distinct rows that it was computed from."
        )
    return found


def _repair(record: Record, correlation: Floats, given: Floats, units: Floats) -> tuple[Floats, float]:
    """Lift eigenvalues that rounding has made negative; and the variance that it adds to a correlation."""
    values, vectors = np.linalg.eigh(correlation)
    corner = slice(MATRIX_NODES // 2)
    absolute = rounding_variance(given[corner, corner].ravel(), 1.2e-7)
    noise = min(absolute * np.mean(units**-2.0) ** 2, _COARSEST_ROUNDING**2)
    typical = np.sqrt(noise * len(values))
    if values[0] < -3 * typical:
        least = np.linalg.eigvalsh(given)[0]
        raise InputError(
            f"The matrix has the negative eigenvalue {least:.3g} ({values[0]:.3g} as a correlation matrix), more than "
            "rounding explains, so it is no covariance matrix. If it was computed pair by pair from a table with "
            f"empty cells, pass that table to {spell('fit')}. For any other matrix, use {spell('fit_matrix')}."
        )
    repaired = (vectors * np.maximum(values, typical)) @ vectors.T
    record.steps.append(f"Lifted an eigenvalue of {values[0]:.2g}, which comes from rounding the matrix's entries.")
    return as_correlation(repaired), noise
