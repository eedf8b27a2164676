"""The paper's three methods as solvers: an estimate of K in, a `GraphEstimate` out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtr

from undergraph.arrays import Floats, Ints, Mask, no_pairs
from undergraph.commutator.backward import BackwardPath, backward_path, check_path_size
from undergraph.commutator.bagging import stopped_paths, winning_path
from undergraph.commutator.entries import Entries, allowed_support
from undergraph.commutator.estimate import MatrixEstimate
from undergraph.commutator.l0 import check_l0_size, default_penalty, l0_support
from undergraph.commutator.rank import check_self_loops, commutant
from undergraph.commutator.regression import constraint_matrix, least_squares
from undergraph.commutator.settings import PaperSettings
from undergraph.commutator.significance import lack_of_fit, tau_statistics
from undergraph.commutator.spectrum import filter_members, natural_scaling, unit_radius
from undergraph.errors import InputError, spell
from undergraph.parallel import blas_threads
from undergraph.problem import GraphEstimate, Options, Progress, silent
from undergraph.selection import select, vague_prior

_ROUTES = {
    "backward": "backward elimination on the commutator",
    "bagging": "bagged backward elimination on the commutator",
    "l0": "exact l0-penalised commutator",
}


def check_size(method: str, n_nodes: int, n_entries: int) -> None:
    """Refuse a problem that a method cannot finish."""
    if method == "l0":
        check_l0_size(n_entries)
    check_path_size(n_nodes, n_entries)


@dataclass(frozen=True)
class _Problem:
    estimate: MatrixEstimate
    entries: Entries
    required: Mask
    constraint: Floats
    options: Options
    settings: PaperSettings

    @property
    def allowed(self) -> Mask:
        return self.entries.place(np.ones(len(self.entries), bool))

    def path(self, estimate: MatrixEstimate, progress: Progress = silent) -> BackwardPath:
        return backward_path(
            estimate,
            self.allowed,
            normalisation=self.constraint,
            directed=self.entries.directed,
            required=self.required,
            nonnegative=self.options.nonnegative,
            progress=progress,
        )


@dataclass(frozen=True)
class _Choice:
    support: Mask
    details: dict[str, Any]
    frequency: Floats | None = None
    notices: list[str] = field(default_factory=list)


def fit_commutator(
    estimate: MatrixEstimate,
    method: str,
    options: Options,
    settings: PaperSettings | None = None,
    *,
    directed: bool = False,
    self_loops: Iterable[int] = (),
    normalise: bool = True,
) -> GraphEstimate:
    """Run "backward", "bagging" or "l0".

    Parameters
    ----------
    directed
        Whether W may be asymmetric. K may be so in either case.
    self_loops
        The nodes at which W's diagonal is free.
    normalise
        Scale W to f(0) = f'(0) = 1 where f allows it, rather than always to spectral radius 1.
    """
    settings, n_nodes = settings or PaperSettings(), len(estimate.matrix)
    if method == "l0" and options.nonnegative:
        raise InputError(
            f"{spell(method='l0')} cannot keep weights nonnegative. Use {spell(method='backward')} or "
            f"{spell(method='auto')}."
        )
    allowed = allowed_support(n_nodes, forbidden=options.forbidden, self_loops=self_loops, directed=directed)
    check_size(method, n_nodes, int(np.sum(allowed if directed else np.triu(allowed))))
    if not directed:
        check_self_loops(allowed)
    required = np.zeros_like(allowed)
    required[tuple(options.required.T)] = True
    if not required.any() and not _shows_dependence(estimate, allowed):
        notice = "No two nodes show more dependence than noise would give, so there is no evidence of any edge."
        empty = np.empty(0)
        return GraphEstimate(n_nodes, no_pairs(), empty, _ROUTES[method], empty, empty, notices=(notice,))

    normalisation = settings.normalisation
    if normalisation is None:
        normalisation = "sum" if options.nonnegative else "aligned"
    entries = Entries.of(allowed, n_nodes, directed=directed)
    constraint = constraint_matrix(estimate.matrix, normalisation)
    problem = _Problem(estimate, entries, required, constraint, options, settings)
    with blas_threads(1):
        choice = {"backward": _backward, "bagging": _bagging, "l0": _l0}[method](problem)
        return _report(problem, choice, method, normalise)


def _shows_dependence(estimate: MatrixEstimate, allowed: Mask) -> bool:
    """Every normalisation rules out W = 0, so the empty graph needs a test of its own: K is diagonal."""
    above = np.triu_indices(len(allowed), 1)
    if not (allowed | allowed.T)[above].any():
        return False
    sizes = np.abs(estimate.matrix + estimate.matrix.T)[above] / 2
    z = sizes / np.maximum(estimate.entry_errors()[above], 1e-100)
    return bool(min(chdtrc(len(z), z @ z), 2 * len(z) * ndtr(-z.max())) < 0.005)


def _path_details(entries: Entries, removed: Ints, cost: Floats, step: int, **more: Any) -> dict[str, Any]:
    sizes = list(range(len(entries), len(entries) - len(cost), -1))
    path = {"n_edges": sizes, "cost": cost.tolist(), "removed": entries.pairs[removed].tolist(), "chosen": step}
    return {"backward_path": path | more}


def _backward(problem: _Problem) -> _Choice:
    path = problem.path(problem.estimate, problem.options.progress)
    settings, n_samples, threshold = problem.settings, problem.estimate.n_samples, None
    if settings.stop == "commutator":
        threshold = path.reference_cost * (settings.threshold or 1 / math.sqrt(n_samples))
        step = path.stop_by_cost(threshold)
    else:
        step = path.stop_by_significance(settings.level or min(1 / n_samples, 0.05 / len(path.entries)))
    least_tau = [tau if math.isfinite(tau) else None for tau in path.least_tau.tolist()]
    details = _path_details(path.entries, path.removed, path.cost, step, threshold=threshold, least_tau=least_tau)
    return _Choice(path.support(step), details)


def _bagging(problem: _Problem) -> _Choice:
    settings, entries = problem.settings, problem.entries
    paths = stopped_paths(
        problem.estimate, entries, problem.path, problem.options,
        n_paths=settings.n_paths, slack=settings.slack, subsample=settings.subsample,
    )  # fmt: skip
    best = winning_path(paths, settings.discard)
    votes = np.array([path.kept for path in paths])
    agreeing = int((votes == best.kept).all(axis=1).sum())
    threshold, whole_cost = settings.slack * float(best.whole_cost[0]), best.whole_cost.tolist()
    details = _path_details(entries, best.removed, best.cost, best.step, threshold=threshold, whole_cost=whole_cost)
    notices = []
    if len(paths) > 2 and agreeing < max(2, 0.15 * len(paths)):
        notices.append(
            f"The subsamples disagree: only {agreeing} of {len(paths)} chose this graph. There are probably too few "
            "observations for this method to find it exactly; see each edge's frequency, or use "
            f"{spell(method='auto')}."
        )
    details |= {"n_paths": len(paths), "n_agreeing_paths": agreeing}
    return _Choice(entries.place(best.kept), details, entries.place(votes.mean(axis=0)), notices)


def _l0(problem: _Problem) -> _Choice:
    penalty = problem.settings.penalty or default_penalty(problem.estimate)
    found = l0_support(
        problem.estimate.matrix, penalty, problem.allowed, directed=problem.entries.directed, required=problem.required
    )
    return _Choice(found.support, {"penalty": penalty, "criterion": found.criterion, "n_visited": found.n_visited})


def _report(problem: _Problem, choice: _Choice, method: str, normalise: bool) -> GraphEstimate:
    """Refit the chosen support on all the observations, and say how far to trust it."""
    estimate, directed, options = problem.estimate, problem.entries.directed, problem.options
    support, constraint, target = choice.support, problem.constraint, estimate.matrix
    while True:
        if method == "l0":
            constraint = least_squares(target, support, normalisation="norm", directed=directed).weights
        fit = tau_statistics(estimate, support, normalisation=constraint, directed=directed)
        negative = (fit.weights < 0) & ~problem.required & ~problem.required.T & ~np.eye(len(target), dtype=bool)
        if not (options.nonnegative and negative.any() and (support & ~negative).any()):
            break
        support = support & ~negative

    scaling = natural_scaling(fit.weights, target) if normalise and not directed else unit_radius(fit.weights)
    if options.nonnegative and scaling.factor < 0:
        scaling = unit_radius(fit.weights)
    weights = fit.weights * scaling.factor
    edges = np.argwhere(support & ~np.eye(len(target), dtype=bool) if directed else np.triu(support, 1))
    at = tuple(edges.T)
    std_error = fit.std_error[at] * abs(scaling.factor)
    probability = vague_prior(len(edges), len(problem.entries), estimate.n_samples).probability(weights[at], std_error)
    probability[problem.required[at]] = 1.0
    keep = np.ones(len(edges), bool) if options.fdr is None else select(probability, options.fdr)

    goodness, notices = lack_of_fit(estimate, fit.weights, constraint, directed=directed), choice.notices
    if goodness is not None and not goodness.fits:
        notices.append(
            f"The graph's commutator with the data is {goodness.ratio:.1f} times what noise explains: an edge is "
            f"missing, or the data are not a function of any such graph. Try {spell(method='auto')}."
        )
    if not directed and not (found := commutant(support, ~problem.allowed)).is_line:
        notices.append(
            f"Eigenspaces alone do not identify this graph: the matrices that share them span {found.dimension} "
            f"dimensions. Only sparsity speaks for it, and other graphs may fit as well. Try {spell(method='auto')}."
        )
    return GraphEstimate(
        len(target),
        edges[keep],
        weights[at][keep],
        _ROUTES[method],
        std_error=std_error[keep],
        probability=probability[keep],
        frequency=None if choice.frequency is None else choice.frequency[at][keep],
        directed=directed,
        self_loops=weights.diagonal().copy() if problem.allowed.diagonal().any() else None,
        goodness_of_fit=goodness,
        notices=tuple(notices),
        details=choice.details | {"scaling": scaling.words},
        **({} if directed else filter_members(weights, target, scaling.level)),
    )
