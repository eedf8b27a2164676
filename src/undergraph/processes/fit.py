"""From an estimate of K with its noise to a reported graph."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats
from undergraph.errors import InputError
from undergraph.filters import Filter
from undergraph.problem import GraphEstimate, Options
from undergraph.processes.choice import Timing, best_model, choose
from undergraph.processes.doubts import doubts
from undergraph.processes.evidence import Evidence, NoisyEntries, TransitionCounts
from undergraph.processes.laws import Polynomial, PowerCurve, ShiftedCount
from undergraph.processes.model import LOOP, Model, Point
from undergraph.processes.objective import ProcessFit
from undergraph.processes.starts import Symmetrised
from undergraph.search import Edges, PairSpace, refine, report_edges

MAX_NODES = 500
"""The fit forms dense matrices, and its time grows with at least the cube of the nodes."""


@dataclass(frozen=True)
class ProcessEstimate:
    graph: GraphEstimate
    transition: sp.csr_array
    """D W D^-1, on the reported edges and loops."""
    gap_law: Floats | None = None
    """Entry k is the probability of a gap of k steps."""
    error_variance: Floats | float = 0.0
    """Of each node's observations, where the evidence allows for that."""


def fit_process(
    evidence: Evidence, rough: Symmetrised, options: Options, timing: Timing, *, directed: bool = False
) -> ProcessEstimate:
    """Fit K = D f(W) D^-1. `rough` only starts the search. A directed pair (i, j) is entry (i, j) of W."""
    n_nodes, is_walk = len(rough.matrix), isinstance(evidence, TransitionCounts)
    space = PairSpace.allowed_by(replace(options, nonnegative=options.nonnegative or is_walk), n_nodes, directed=directed)
    best, *rivals = choose(Model(evidence, space, Polynomial(1), directed), rough, timing, options.progress)
    refined, prior = refine(best, space, evidence.n_samples)
    best = refined if refined is best else best_model(refined, timing)
    if isinstance(evidence, TransitionCounts) and best.model.law == ShiftedCount(1, "fixed"):
        best, space = _with_every_step(best, evidence.counts)
    best = ProcessFit.polished(best.support, best.point, tight=True)
    edges, point = report_edges(best, space, prior, options.fdr), best.point

    factor, height, scaling = _scaling(point, timing, options.nonnegative)
    matrix = _on_edges(point, edges) * factor
    weight = matrix[edges.pairs[:, 0], edges.pairs[:, 1]]
    stretch = np.divide(weight, edges.weight, np.full(len(weight), factor), where=edges.weight != 0)
    filter = _filter(point, factor, height)
    has_gap_law = timing == "steps" and point.model.law.is_gap_law and bool(len(edges.pairs))
    spectrum = None
    if not directed:
        along = np.sum(point.vectors * (rough.matrix @ point.vectors), axis=0)
        spectrum = np.array([factor * point.eigenvalues, along / height])[:, :: 1 if factor > 0 else -1]
    graph = GraphEstimate(
        n_nodes, edges.pairs, weight, "likelihood of the transitions" if is_walk else "weighted least squares",
        edges.std_error * np.abs(stretch), edges.probability,
        directed=directed, filter=filter, spectrum=spectrum, scale=point.units * np.sqrt(height),
        self_loops=matrix.diagonal() if point.model.loops else None,
        goodness_of_fit=best.goodness_of_fit, converged=best.converged,
        notices=tuple(doubts(best, rivals, rough, edges, timing)),
        details={"scaling": scaling} | ({"gaps": str(point.model.law)} if has_gap_law else {}),
    )  # fmt: skip
    transition = matrix * point.units[:, None] / point.units
    gap_law = np.maximum(filter.coefficients, 0) / np.maximum(filter.coefficients, 0).sum() if has_gap_law else None
    return ProcessEstimate(graph, sp.csr_array(transition), gap_law, point.nodes[-1])


def fit_noisy_matrix(matrix: Floats, std_error: Floats, options: Options) -> GraphEstimate:
    """Fit a symmetric K = f(W), for any smooth f, by least squares. `std_error` is positive, with K's shape."""
    if len(matrix) > MAX_NODES:
        raise InputError(
            f"A matrix with standard errors may have up to {MAX_NODES} nodes; this one has {len(matrix):,}. "
            "If it is a sample covariance, use fit_covariance."
        )
    size = np.abs(np.linalg.eigvalsh(matrix)).max() or 1.0
    matrix, std_error = matrix / size, np.maximum((std_error + std_error.T) / 2 / size, 1e-9)
    n_samples = np.mean(np.sum(matrix**2, axis=1)) / np.median(std_error) ** 2
    evidence = NoisyEntries(matrix, std_error, float(np.clip(n_samples, 100, 1e9)))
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
    if moves[first, second][~fit.support].sum() > max(3, 0.05 * counts.sum()) or not fit.support.any():
        return fit, space
    if (seen & ~fit.support).any():
        typical = fit.weights.sum() / moves[first, second][fit.support].sum()
        fit = fit.refit(fit.support | seen, np.where(fit.support, fit.weights, typical * moves[first, second]))
    return fit, replace(space, required=space.required | seen)


def _on_edges(point: Point, edges: Edges) -> Floats:
    """W without the pairs that were not reported."""
    kept = np.diag(point.nodes[LOOP] != 0)
    kept[edges.pairs[:, 0], edges.pairs[:, 1]] = True
    return point.matrix * (kept if point.model.directed else kept | kept.T)


def _scaling(point: Point, timing: Timing, nonnegative: bool) -> tuple[float, float, str]:
    """A factor for W and a divisor for f, and the rule that they follow."""
    law = point.model.law
    if law.is_gap_law:
        return 1.0, 1.0, "f(1) = 1"
    eigenvalues, values = point.curve
    radius = float(np.abs(eigenvalues).max()) or 1.0
    at_zero = law.terms(np.zeros(1), point.parameters)
    value, slope = float(at_zero.value[0]), float(at_zero.slope[0])
    if isinstance(law, Polynomial) and abs(slope) * radius <= 0.05 * np.abs(values - value).max():
        return (1 if point.weights.sum() >= 0 else -1) / radius, 1.0, "spectral radius 1"
    slope = abs(slope) if nonnegative else slope
    if isinstance(point.model.evidence, NoisyEntries) and value > 0.1 * np.median(np.abs(values)):
        return slope / value, value, "f(0) = f'(0) = 1"
    return slope, 1.0, "f'(0) = 1"


def _filter(point: Point, factor: float, height: float) -> Filter:
    law = point.model.law
    if isinstance(law, PowerCurve):
        eigenvalues = point.curve[0].real
        grid = np.linspace(eigenvalues.min() - 1e-9, eigenvalues.max() + 1e-9, 129)
        knots = np.unique(factor * np.concatenate([grid, eigenvalues, [0.0]]))
        values = law.terms(knots / factor, point.parameters).value / height
        return Filter("tabulated", tuple(values.tolist()), knots=tuple(knots.tolist()))
    coefficients = law.series(point.parameters, 1024)[0]
    coefficients = np.polynomial.polynomial.polytrim(coefficients / factor ** np.arange(len(coefficients)) / height)
    return Filter("polynomial", tuple(coefficients.tolist()))
