"""Fill empty cells from the rest of their row, so that the correlations use every observed cell."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Mask
from undergraph.covariance import SampleCorrelation
from undergraph.incomplete import conditional_fill
from undergraph.parallel import spans
from undergraph.prepare.columns import LEAST_ROWS, SLAB_CELLS, Workspace
from undergraph.prepare.moments import critical_z
from undergraph.prepare.storage import allocate
from undergraph.problem import silent
from undergraph.wording import counted

_EXACT_NODES = 300
_EXACT_WORK = 1e9
"""The operations that one round of exact conditioning may take."""
_GRAPH_NODES = 50_000
_FEW_EMPTY = 0.02
_SELDOM = 0.5
"""A pair that shares less than this part of the typical pair's rows is linked only on evidence."""


def fill_empty_cells(work: Workspace, draw: bool = False) -> None:
    """With `draw`, the filled cells vary as real ones do, so that subsets of the rows can be correlated."""
    if not work.gaps:
        return
    n_empty, work.gaps = int(work.values.size - work.survey().n_observed.sum()), False
    if not n_empty:
        return
    work.standardise()
    if not draw and _exact_is_affordable(work):
        how = "by maximum likelihood"
        _fill_by_likelihood(work)
    elif _graph_is_needed(work, draw):
        how = "from each column's neighbours in a first fit of the graph"
        _fill_from_graph(work)
    else:
        how = "with their column's mean"
        work.each_block(lambda block: np.nan_to_num(work.values[block], copy=False))
    work.forget()
    work.restore_spread(np.ones(len(work)))
    work.steps.append(f"Filled {counted(n_empty, 'empty cell')} of {work.values.size:,} {how}.")


def _graph_is_needed(work: Workspace, draw: bool) -> bool:
    many = work.survey().n_observed.min() < (1 - _FEW_EMPTY) * work.n_rows
    return 1 < len(work) <= _GRAPH_NODES and (draw or many)


def _exact_is_affordable(work: Workspace) -> bool:
    """The covariance of all columns needs two complete rows for each, or four rows of any kind."""
    if len(work) > _EXACT_NODES:
        return False
    empty_in_row = np.isnan(work.values[:, work.sample_rows()[0]]).sum(axis=0)
    enough = max(work.n_rows / 2, int(np.count_nonzero(empty_in_row == 0))) >= 2 * len(work)
    return bool(enough and np.sum(empty_in_row**3.0) < _EXACT_WORK)


def _fill_by_likelihood(work: Workspace) -> None:
    """Expectation-maximisation for a Gaussian law with any covariance."""
    cells = work.values[:, work.sample_rows()[0]].T.astype(float)
    n, size = cells.shape
    present = (~np.isnan(cells)).astype(float)
    together = present.T @ present
    typical = float(np.median(together[np.triu_indices(size, min(size - 1, 1))]))
    seldom = together <= _SELDOM * typical
    np.fill_diagonal(seldom, False)
    ridge = 1e-9 + (size / n) ** 2 / 10 * (n < 10 * size)
    mean, model = np.zeros(size), np.eye(size)
    for _ in range(100):
        precision = np.linalg.inv(model)
        filled, unseen = conditional_fill(cells - mean, precision)
        mean += filled.mean(axis=0)
        covariance = np.cov(filled, rowvar=False, bias=True) + unseen / n + ridge * np.eye(size)
        if seldom.any():
            covariance = _unlink(covariance, seldom & ~_is_evident(covariance, together, n))
        change, model = np.abs(precision @ (covariance - model)), covariance
        if np.max(change * change.T) * n < 1e-2:
            break
    precision = np.linalg.inv(model)

    def fill(rows: slice) -> Floats:
        filled, unseen = conditional_fill(work.values[:, rows].T - mean, precision)
        work.values[:, rows] = filled.T
        return unseen

    unseen = np.sum(work.run("Filling empty cells", fill, work.slabs()), axis=0) / work.n_rows
    work.unseen = unseen / np.sqrt(np.outer(model.diagonal(), model.diagonal()))
    work.efficiency *= max(typical, 1) / n
    for first, second in np.argwhere(np.triu(together == 0, 1))[:1]:
        others = int(np.count_nonzero(together == 0)) // 2 - 1
        work.notices.append(
            f"Columns {work.listed(np.array([first, second]))} are never seen in the same row"
            + (f", nor are {counted(others, 'other pair')}" if others else "")
            + ", so an edge between them cannot be seen."
        )


def _is_evident(covariance: Floats, together: Floats, n: int) -> Mask:
    """A score test: filled cells dilute a partial correlation by the share of rows in which its pair is absent."""
    precision = np.linalg.inv(covariance)
    squares = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
    return (squares * n * n > critical_z(len(covariance)) ** 2 * together) & (together > LEAST_ROWS)


def _unlink(covariance: Floats, unlinked: Mask) -> Floats:
    """Change the entries of these pairs so as to bring their partial correlations to zero, a node at a time."""
    covariance, unlinked = covariance.copy(), unlinked.copy()
    precision = np.linalg.inv(covariance)
    for node in np.argsort(-unlinked.sum(axis=1), kind="stable"):
        if len(others := np.flatnonzero(unlinked[node])):
            column = precision[:, node]
            without = precision[np.ix_(others, others)] - np.outer(column[others], column[others]) / column[node]
            covariance[others, node] += np.linalg.solve(without, column[others] / column[node])
            covariance[node, others] = covariance[others, node]
            unlinked[others, node] = False
            precision = np.linalg.inv(covariance)
    return covariance


def _fill_from_graph(work: Workspace) -> None:
    """Alternate a sparse Markov fit with draws from its conditional law, which keep the spread of real cells."""
    from undergraph.wide.markov import fit_markov

    # Filled cells repeat what the fit found, so only the observed share of the rows counts as evidence.
    values, share = work.values, float(np.median(work.survey().n_observed)) / work.n_rows
    work.efficiency *= share
    empty = np.isnan(values, out=allocate(values.shape, bool))
    np.nan_to_num(values, copy=False)
    factor = allocate(values.shape, np.float32)
    lengths = np.empty((len(work), 1), values.dtype)
    # The rows stand in a ring whose order looks random, yet depends on neither their own order nor the columns'.
    ring = np.random.default_rng(0).permutation(np.argsort(np.einsum("ij,ij->j", values, values, dtype=float)))
    places = np.argsort(ring)

    def draw(rows: slice, precision: sp.csr_array, shift: int) -> None:
        # Another row's residuals have the covariance that a draw needs.
        donor, spare = (ring[(places[rows] + shift + k) % work.n_rows] for k in (0, 1))
        noise = np.where(empty[:, donor], precision @ factor[:, spare], precision @ factor[:, donor])
        solved = _solve_within(
            precision, empty[:, rows], noise - precision @ np.where(empty[:, rows], 0, factor[:, rows])
        )
        values[:, rows] = np.where(empty[:, rows], solved * lengths, values[:, rows])

    for done in range(3):
        lengths[:, 0] = np.sqrt(np.vecdot(values, values))
        np.divide(values, lengths, out=factor, casting="same_kind")
        graph = fit_markov(
            SampleCorrelation(max(work.n_rows * share, 2), factor=factor), replace(work.options, progress=silent)
        )
        task = partial(draw, precision=sp.csr_array(graph.precision, dtype=values.dtype), shift=1 + 2 * done)
        work.run("Filling empty cells", task, spans(work.n_rows, max(8, SLAB_CELLS // len(work))))


def _solve_within(precision: sp.csr_array, unknown: Mask, right: Floats) -> Floats:
    """Conjugate gradients on each column of `right`, for the submatrix that its column of `unknown` picks."""
    scale = unknown / precision.diagonal()[:, None]
    residual = right * unknown
    solution, direction = np.zeros_like(residual), residual * scale
    size = first = np.einsum("ij,ij->j", residual, direction)
    for _ in range(30):
        if (size <= 1e-4 * first).all():
            break
        image = (precision @ direction) * unknown
        curvature = np.einsum("ij,ij->j", direction, image)
        step = size / np.where(curvature > 0, curvature, np.inf)
        solution += step * direction
        residual -= step * image
        before, size = size, np.einsum("ij,ij->j", residual, residual * scale)
        direction = residual * scale + size / np.maximum(before, 1e-30) * direction
    return solution
