"""From an estimate of K with its noise to a reported graph."""

from dataclasses import replace

import numpy as np

from undergraph.arrays import Floats, locate, pair_keys
from undergraph.choose import choose
from undergraph.errors import InputError, spell
from undergraph.parallel import blas_threads
from undergraph.problem import GraphEstimate, Options
from undergraph.processes.choice import Timing, best_fit, best_model, is_hopeless
from undergraph.processes.doubts import doubts, is_unidentified
from undergraph.processes.evidence import Evidence, NoisyEntries, TransitionCounts
from undergraph.processes.laws import Polynomial
from undergraph.processes.model import Model
from undergraph.processes.objective import ProcessFit
from undergraph.processes.report import ONE_STEP, ProcessEstimate, observed_steps, report
from undergraph.processes.starts import Symmetrised
from undergraph.processes.swaps import settle_swaps
from undergraph.search import PairSpace, refine, report_edges

MAX_VARIABLES = 500
"""The most nodes for a `Regression`, whose time grows with their cube."""
MAX_NODES = 300
"""The most nodes for other evidence, whose time grows with their fourth power."""


def fit_process(
    evidence: Evidence, rough: Symmetrised, options: Options, timing: Timing, *, directed: bool = False
) -> ProcessEstimate:
    """Fit K = D f(W) D^-1. `rough` only starts the search. A directed pair (i, j) is entry (i, j) of W."""
    counts = evidence.counts if isinstance(evidence, TransitionCounts) else None
    options = replace(options, nonnegative=options.nonnegative or counts is not None)
    space = PairSpace.allowed_by(options, len(rough.matrix), directed=directed)
    with blas_threads(1):
        best, *rivals = best_fit(Model(evidence, space, ONE_STEP, options, directed), rough, timing)
        if counts is not None and is_hopeless(best):
            return observed_steps(counts, rough, space, directed)
        refined, prior = refine(best, space, evidence.n_samples)
        settled, against, weighed = settle_swaps(refined, prior)
        best = best if settled is best else best_model(settled, timing)
        if counts is not None and best.model.law == ONE_STEP:
            best, space = _with_every_step(best, counts)
        if timing == "none" and isinstance(law := best.model.law, Polynomial) and best.model.error_effect is not None:
            # The weights are scaled by f'(0), which a term too small to be chosen would bias.
            best = best.recast(Polynomial(law.degree + 1), loops=best.model.loops)
        against[space.required] = 0
        best = ProcessFit.polished(best.support, best.point, tight=True)
        edges = report_edges(best, replace(space, required=space.required | weighed), prior)
        edges = replace(
            edges,
            probability=edges.probability / (1 + against[locate(pair_keys(space.pairs), pair_keys(edges.pairs))[0]]),
        )
        notices = tuple(doubts(best, rivals, rough, edges, timing))
        found = report(best, edges, rough, timing, notices)
        if timing != "steps" or counts is not None:
            return found
        return replace(found, is_one_step=not is_unidentified(notices) and _fits_one_step(best))


def _fits_one_step(best: ProcessFit) -> bool:
    """Whether the same graph does as well with no gaps, given loops that are absent, equal or free."""
    plain = (ONE_STEP, False), (Polynomial(1), False), (ONE_STEP, True)
    incumbent = min((best.recast(law, loops=loops) for law, loops in plain), key=lambda fit: fit.score).candidate
    return choose(incumbent, [best.candidate], best.model.n_samples).winner is incumbent


def fit_noisy_matrix(matrix: Floats, std_error: Floats, options: Options) -> GraphEstimate:
    """Fit a symmetric K = f(W), for any smooth f, by least squares. `std_error` is positive, with K's shape."""
    if len(matrix) > MAX_NODES:
        raise InputError(
            f"A matrix with standard errors may have up to {MAX_NODES} nodes; this one has {len(matrix):,}. "
            f"If it is a sample covariance, use {spell('fit_covariance')}."
        )
    size = np.abs(np.linalg.eigvalsh(matrix)).max() or 1.0
    matrix, std_error = matrix / size, np.maximum((std_error + std_error.T) / 2 / size, 1e-9)
    n_samples = np.mean(np.sum(matrix**2, axis=1)) / np.median(std_error) ** 2
    evidence = NoisyEntries(matrix, std_error, float(min(n_samples, 1e9)) + len(matrix))
    graph = fit_process(evidence, Symmetrised(matrix, std_error, np.ones(len(matrix))), options, "none").graph
    assert graph.scale is not None
    return replace(graph, scale=graph.scale * np.sqrt(size))


def _with_every_step(fit: ProcessFit, counts: Floats) -> tuple[ProcessFit, PairSpace]:
    """Where every step is seen, one transition proves an edge, unless it is so rare that a missed step is likelier."""
    space, (first, second) = fit.model.space, fit.model.space.pairs.T
    moves = counts * ~np.eye(len(counts), dtype=bool)
    moves = moves if fit.model.directed else moves + moves.T
    share = (moves / np.maximum(np.minimum(moves.sum(axis=1)[:, None], moves.sum(axis=0)), 1))[first, second]
    seen = share > 0.03
    if moves[first, second][~fit.support].sum() > max(2, 0.05 * counts.sum()) or not fit.support.any():
        return fit, space
    if (seen & ~fit.support).any():
        typical = fit.weights.sum() / moves[first, second][fit.support].sum()
        fit = fit.refit(fit.support | seen, np.where(fit.support, fit.weights, typical * moves[first, second]))
    return fit, replace(space, required=space.required | seen)
