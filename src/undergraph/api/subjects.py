"""Judge edges by the number of subjects, where each subject has several rows.

Rows of one subject resemble each other. With m rows for each, and the intraclass correlations a and b, the variance of
two columns' correlation is 1 + (m - 1) a b times that of independent rows (Moulton, 1986). What the columns share
within subjects is free of that, so an edge keeps the stronger of the two kinds of evidence.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc, expit, ndtri

from undergraph.arrays import Floats, Ints, Pairs, pair_keys
from undergraph.mixed.design import Design, pooled_levels
from undergraph.prepare.marginals import normal_scores
from undergraph.prepare.null import HEAVY
from undergraph.problem import GraphEstimate
from undergraph.selection import vague_log_odds
from undergraph.tables import Table
from undergraph.tables.columns import dense
from undergraph.tables.lazy import take_columns


class _Split(NamedTuple):
    scores: Floats
    """Orthonormal, shape (directions, rows): one for a number, and one fewer than its levels for a category."""
    within: Floats
    """The same for what varies within subjects."""
    intraclass: float


def by_subjects(
    estimate: GraphEstimate, table: Table, columns: Ints, n_effective: float, required: Pairs
) -> tuple[GraphEstimate, tuple[str, ...]]:
    """An uncut estimate for these `columns` of the table, with the step in words if it changed any edge.

    A fit that took the rows as worth only `n_effective` has allowed for that much already. The linked columns use up
    subjects, as regressors use up rows; what an edge's plain correlation shows needs none of them.
    """
    if table.subjects is None or estimate.std_error is None or estimate.probability is None:
        return estimate, ()
    _, subjects, sizes = np.unique(table.subjects, return_inverse=True, return_counts=True)
    n_rows, worth = len(subjects), n_effective / len(subjects)
    splits = {node: _split(table, columns[node], subjects) for node in np.unique(estimate.pairs).tolist()}
    if any(2 * len(split.scores) * split.intraclass > len(sizes) for split in splits.values()):
        return estimate, ()  # That node stands for the subjects, and the other edges were judged given it.
    spent = sum(len(split.scores) * split.intraclass for split in splits.values())
    std_error, scores = estimate.std_error.copy(), {}
    for edge in np.flatnonzero(~np.isin(pair_keys(columns[estimate.pairs]), pair_keys(required))):
        one, other = (splits[node] for node in estimate.pairs[edge].tolist())
        dof = len(one.scores) * len(other.scores)
        statistic = dof - 1 + n_effective * estimate.weight[edge] ** 2 * min(len(one.scores), len(other.scores))
        design_effect = (1 + (sizes @ sizes / n_rows - 1) * one.intraclass * other.intraclass) * worth
        within = worth * (n_rows - len(sizes)) * np.sum((one.within @ other.within.T) ** 2)
        if max(statistic / design_effect, within) < HEAVY * statistic:
            count = n_effective / design_effect
            plain = min(n_effective * np.sum((one.scores @ other.scores.T) ** 2), statistic)
            between = max(plain, statistic * (1 - spent / count)) / design_effect
            scores[edge] = -ndtri(chdtrc(dof, max(between, within)) / 2), count
            std_error[edge] = max(std_error[edge], (1 - estimate.weight[edge] ** 2) / math.sqrt(count))
    if not scores:
        return estimate, ()
    probability, n_pairs = estimate.probability.copy(), math.comb(estimate.n_nodes, 2)
    n_edges = int(np.count_nonzero(np.delete(probability, list(scores)) > 0.5))
    for edge in sorted(scores, key=scores.__getitem__, reverse=True):  # Each edge that stays makes the next cheaper.
        z, count = scores[edge]
        log_odds = z**2 / 2 + vague_log_odds(n_edges, n_pairs, count)
        probability[edge] = min(probability[edge], expit(log_odds))
        n_edges += probability[edge] > 0.5
    step = f"Judged links between subjects by their number, {len(sizes):,}, and not by that of the rows."
    return replace(estimate, probability=probability, std_error=std_error), (step,)


def _split(table: Table, column: int, subjects: Ints) -> _Split:
    cells, n_rows = dense(take_columns(table.values, np.array([column]))).T, len(subjects)
    if table.kinds and table.kinds[column] == "nominal":
        scores = Design(pooled_levels(cells[0])[None], cells[:0]).scores.astype(float)
    else:
        scores = np.nan_to_num(normal_scores(cells.astype(float)))
        scores /= np.linalg.norm(scores)
    members = sp.csr_array((np.isfinite(cells[0]) * 1.0, (np.arange(n_rows), subjects)))
    counts = members.sum(axis=0)
    within = scores - (scores @ members / np.maximum(counts, 1)) @ members.T
    variances, turn = np.linalg.eigh(within @ within.T)
    left = variances.mean() * counts.sum() / max(counts.sum() - np.count_nonzero(counts), 1)
    varies = variances > 1 / n_rows
    return _Split(scores, (turn[:, varies] / np.sqrt(variances[varies])).T @ within, max(1 - left, 0))
