"""Put a fit on the scale that users read: weights, filter, one-step matrix and gaps."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, no_pairs, pair_keys
from undergraph.filters import Filter
from undergraph.model import Model
from undergraph.problem import GraphEstimate
from undergraph.processes.choice import Timing
from undergraph.processes.doubts import NOT_SPARSE
from undergraph.processes.evidence import NoisyEntries
from undergraph.processes.laws import Polynomial, PowerCurve, ShiftedCount
from undergraph.processes.model import LOOP, Point
from undergraph.processes.objective import ProcessFit
from undergraph.processes.starts import Symmetrised
from undergraph.search import Edges, PairSpace
from undergraph.search.newton import inverse_root

ONE_STEP = ShiftedCount(1, "fixed")
_IDENTITY = Filter("polynomial", (0.0, 1.0), label="none (each observation is taken for one step)")


@dataclass(frozen=True)
class ProcessEstimate:
    graph: GraphEstimate
    transition: sp.csr_array
    """D W D^-1, on the reported edges and loops."""
    gap_law: Floats | None = None
    """Entry k is the probability of a gap of k steps."""
    predicted: Floats | None = None
    """The fitted K."""
    n_parameters: int = 0
    """Those of the filter, the loops and the units."""
    is_one_step: bool = True
    """Whether the data could as well have been seen at every step."""


def no_graph(n_nodes: int, *notices: str) -> ProcessEstimate:
    graph = GraphEstimate(n_nodes, no_pairs(), np.empty(0), "no search", np.empty(0), np.empty(0), notices=notices)
    return ProcessEstimate(graph, sp.csr_array((n_nodes, n_nodes)))


def report(
    fit: ProcessFit, edges: Edges, rough: Symmetrised, timing: Timing, notices: tuple[str, ...]
) -> ProcessEstimate:
    model, point = fit.model, fit.point
    factor, height, scaling = _scaling(point, point.parameters)
    matrix, filter = _on_edges(point, edges) * factor, _filter(point, factor, height)
    gaps, shift = str(model.law) if model.law.is_gap_law else None, 0.0
    if (
        timing == "steps"
        and model.law == Polynomial(1)
        and np.allclose(filter.coefficients[1:], [1.0])
        and fit.support.any()
    ):
        # K = c I + W is plainly one step of a W with equal loops.
        shift, filter, gaps, scaling = filter.coefficients[0], _IDENTITY, str(ONE_STEP), "f(1) = 1"
        matrix += shift * np.eye(len(matrix))
    details, gap_law = {"scaling": scaling}, None
    if timing == "steps" and gaps and len(edges.pairs):
        details["gaps"], gap_law = gaps, np.maximum(filter.coefficients, 0)
        gap_law /= gap_law.sum()
        filter = replace(filter, label=f"generating function of the gaps ({gaps})")
    elif timing == "continuous" and gaps:
        filter = replace(filter, label="mean decay over gaps in continuous time")

    spectrum = None
    if not model.directed:
        along = np.sum(point.vectors * (rough.matrix @ point.vectors), axis=0)
        spectrum = np.array([factor * point.eigenvalues + shift, along / height])[:, :: 1 if factor > 0 else -1]
    graph = GraphEstimate(
        len(matrix),
        edges.pairs,
        matrix[edges.pairs[:, 0], edges.pairs[:, 1]],
        "likelihood of the transitions" if model.is_walk else "weighted least squares",
        _standard_errors(fit, edges, factor),
        edges.probability,
        directed=model.directed,
        model=described(timing, details.get("gaps"), fit.goodness_of_fit.fits),
        filter=filter,
        scale=point.units * np.sqrt(height),
        self_loops=matrix.diagonal() if matrix.diagonal().any() else None,
        spectrum=spectrum,
        goodness_of_fit=fit.goodness_of_fit,
        converged=fit.converged,
        notices=notices,
        details=details,
    )
    transition = sp.csr_array(matrix * point.units[:, None] / point.units)
    n_parameters = model.law.n_free(point.parameters) + len(matrix) * len(model.node_rows)
    return ProcessEstimate(graph, transition, gap_law, point.transition, n_parameters)


def described(timing: Timing, gaps: str | None, exact: bool) -> Model:
    if gaps is not None:
        return Model(f"a process seen after gaps ({gaps})", "gaps", "polynomial", exact=exact)
    name = (
        "a process in continuous time, seen after random gaps"
        if timing == "continuous"
        else "a smooth function of the graph"
    )
    return Model(name, "gaps", "polynomial", exact=exact)


def _standard_errors(fit: ProcessFit, edges: Edges, factor: float) -> Floats:
    """Carry the covariance of all parameters through to the weights as they are reported, by the delta method."""
    if not len(edges.pairs):
        return np.empty(0)
    point, model, (first, second) = fit.point, fit.model, fit.point.pairs.T
    root = inverse_root(point.system(point.pairs, point.weights)[0])
    jacobian = np.eye(len(first), len(root)) * factor
    if model.is_walk:  # The weights are divided by the degrees.
        nodes = np.arange(len(point.degree))[:, None]
        touches = (nodes == first) | ((nodes == second) & (not model.directed))
        by_degree = np.hstack([touches, (nodes == nodes.T)[:, : len(nodes) * model.loops]]) / point.degree[:, None]
        second = first if model.directed else second
        jacobian[:, : by_degree.shape[1]] -= point.weights[:, None] * (by_degree[first] + by_degree[second]) / 2
        jacobian /= np.sqrt(point.degree[first] * point.degree[second])[:, None]
    elif not model.law.is_gap_law:  # The factor depends on the filter.
        for place, nudge in enumerate(1e-6 * np.eye(len(point.parameters)), len(root) - len(point.parameters)):
            jacobian[:, place] = point.weights * (_scaling(point, point.parameters + nudge)[0] - factor) / 1e-6
    return np.linalg.norm(root @ jacobian.T, axis=0)[np.isin(pair_keys(point.pairs), pair_keys(edges.pairs))]


def observed_steps(counts: Floats, rough: Symmetrised, space: PairSpace, directed: bool) -> ProcessEstimate:
    """Take every observed transition for one step, which is all that a dense graph allows."""
    pairs = space.pairs[(rough.matrix[tuple(space.pairs.T)] > 0) | space.required]
    kept = np.eye(len(counts), dtype=bool)
    kept[tuple(pairs.T)] = True
    matrix = rough.matrix * (kept if directed else kept | kept.T)
    graph = GraphEstimate(
        len(counts), pairs, matrix[tuple(pairs.T)], "counting the transitions", rough.std_error[tuple(pairs.T)],
        directed=directed, filter=_IDENTITY, scale=rough.units, self_loops=matrix.diagonal(), notices=(NOT_SPARSE,),
    )  # fmt: skip
    return ProcessEstimate(graph, sp.csr_array(matrix * rough.units[:, None] / rough.units))


def _on_edges(point: Point, edges: Edges) -> Floats:
    """W without the pairs that were not reported."""
    kept = np.diag(point.nodes[LOOP] != 0)
    kept[edges.pairs[:, 0], edges.pairs[:, 1]] = True
    return point.matrix * (kept if point.model.directed else kept | kept.T)


def _scaling(point: Point, parameters: Floats) -> tuple[float, float, str]:
    """A factor for W and a divisor for f, and the rule that they follow."""
    law = point.model.law
    if law.is_gap_law:
        return 1.0, 1.0, "f(1) = 1"
    eigenvalues, values = point.curve
    radius = float(np.abs(eigenvalues).max()) or 1.0
    at_zero = law.terms(np.zeros(1), parameters)
    value, slope = float(at_zero.value[0]), float(at_zero.slope[0])
    if isinstance(law, Polynomial) and abs(slope) * radius <= 0.05 * np.abs(values - value).max():
        return (1 if point.weights.sum() >= 0 else -1) / radius, 1.0, "spectral radius 1"
    slope = abs(slope) if point.model.space.nonnegative else slope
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
