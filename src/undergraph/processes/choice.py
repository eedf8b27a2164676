"""Choose the graph together with the filter's family, from several starts."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from undergraph.processes.dense_roots import dense_roots
from undergraph.processes.laws import FreeLaw, Law, Polynomial, PowerCurve, ShiftedCount
from undergraph.processes.model import Model
from undergraph.processes.objective import ProcessFit
from undergraph.processes.starts import Symmetrised, root_of, start_from
from undergraph.search import search
from undergraph.selection import EdgePrior

Timing: TypeAlias = Literal["steps", "continuous", "none"]
"""Whether f comes from gaps of whole steps, from gaps in continuous time, or is any smooth function."""

_ROUGH_SIGNAL = 300.0
"""The sum of squared z-scores for each node at which a rough filter does no harm."""
_GROWTH = 30.0
_MAX_DEGREE = 8
_LONGEST_SHIFT = 8
_FEW_NODES = 40
_FLEXIBLE: Literal["negative binomial"] = "negative binomial"


def choose(model: Model, rough: Symmetrised, timing: Timing) -> list[ProcessFit]:
    """The best fit, then the rivals that other starts led to. Those may have been fitted to tempered evidence."""
    n_nodes, progress = model.space.n_nodes, model.options.progress
    z_scores = (rough.matrix / rough.std_error)[~np.eye(n_nodes, dtype=bool)]
    signal = np.sum(z_scores**2) / (1 if model.directed else 2)
    excess = max(signal / n_nodes / _ROUGH_SIGNAL, 1.0)
    n_stages = math.ceil(math.log(excess, _GROWTH)) if excess > 1.5 else 0
    progress("Fitting", 0, n_stages + 1)
    fits = _from_starts(replace(model, temper=1 / excess if n_stages else 1.0), rough, timing)
    best = fits[0]
    for stage in range(1, n_stages + 1):
        if model.is_walk and is_hopeless(best):
            break
        progress("Fitting", stage, n_stages + 1)
        best = _improved(best.tempered(excess ** (stage / n_stages - 1)), timing)
    if n_stages and n_nodes <= _FEW_NODES and not best.goodness_of_fit.fits and not best.is_full:
        best, *fits = sorted([best, *_from_starts(model, rough, timing)], key=lambda fit: fit.score)
    return [best if is_hopeless(best) else _shaken(best, timing), *fits]


def _shaken(fit: ProcessFit, timing: Timing) -> ProcessFit:
    """Escape where no single move gains: let in every edge with some evidence, then prune again."""
    space = fit.model.space
    generous = EdgePrior(-max(0.7, np.log(space.n_nodes / 8)), np.empty((0, 3)))
    for _ in range(3):
        other = searched(search(fit, space, fit.model.n_samples, generous, rounds=4))
        if other.score > fit.score - 0.5 or np.array_equal(other.support, fit.support):
            break
        fit = _improved(other, timing)
    return fit


def is_dense(fit: ProcessFit) -> bool:
    """Whether so many pairs are edges that the graph may only be copying K."""
    return fit.is_full or bool(fit.support.sum() > 0.4 * fit.model.space.n_nodes**2 / (1 if fit.model.directed else 2))


def is_hopeless(fit: ProcessFit) -> bool:
    """Whether further search would only be slow. For a large chain that is known well before the budget is spent."""
    large_walk = fit.model.is_walk and fit.model.space.n_nodes > _FEW_NODES
    crowded = fit.support.sum() > 4 * fit.model.space.n_nodes
    return fit.is_full or bool(large_walk and crowded and fit.goodness_of_fit.ratio > 3)


def searched(fit: ProcessFit) -> ProcessFit:
    return fit if fit.deviance == np.inf or fit.is_full else search(fit, fit.model.space, fit.model.n_samples)


def _from_starts(model: Model, rough: Symmetrised, timing: Timing) -> list[ProcessFit]:
    def start(order: int, laws: list[Law], loops: bool = False) -> ProcessFit:
        return start_from(replace(model, loops=loops), rough, root_of(rough, order, directed=model.directed), laws)

    def after_steps(order: int) -> ProcessFit:
        return start(order, [ShiftedCount(order, _FLEXIBLE), ShiftedCount(1, _FLEXIBLE)])

    even = rough.may_be_a_square and not model.directed
    by_timing: dict[Timing, list[Law]] = {
        "steps": [ShiftedCount(1, _FLEXIBLE), ShiftedCount(0, _FLEXIBLE)],
        "continuous": [ShiftedCount(0, _FLEXIBLE)],
        "none": [Polynomial(2 if model.error_effect is None else 3)],
    }
    starts = [start(1, by_timing[timing])]
    if timing == "steps":
        starts += map(after_steps, [3, 2] if even else [3])
    elif timing == "none":
        starts.append(start(3, [Polynomial(3)]))
    if _has_uneven_diagonal(rough):
        starts.append(start(1, by_timing[timing][:1], loops=True))
    starts.sort(key=lambda fit: fit.score)

    first = searched(starts[0])
    if model.space.n_nodes > _FEW_NODES and is_hopeless(first):
        first = first if first.is_full else best_model(first, timing)
        if is_hopeless(first):
            return [first]
    fits = [_improved(first, timing)]
    for other in starts[1:]:
        if _worth_a_search(other, starts[0], fits[0]):
            fits = _ranked(fits, searched(other), timing)
    for order in [5, 4] if even else [5]:
        if timing == "steps" and (_shortest(fits[0]) > 3 or not fits[0].goodness_of_fit.fits):
            fits = _ranked(fits, searched(after_steps(order)), timing)
    if timing != "continuous" and 4 < model.space.n_nodes <= _FEW_NODES and _is_suspect(fits[0], timing):
        for other in _hard_starts(model, rough, timing):
            fits = _ranked(fits, searched(other), timing)
            if not _is_suspect(fits[0], timing):
                break
    return fits


def _has_uneven_diagonal(rough: Symmetrised) -> bool:
    """Whether the diagonal varies more than walks of two or more steps commonly make it."""
    diagonal, noise = rough.matrix.diagonal(), rough.std_error.diagonal()
    typical_entry = np.abs(rough.matrix - np.diag(diagonal)).max(axis=1).mean()
    return bool(diagonal.var() - np.mean(noise**2) > (0.3 * typical_entry) ** 2)


def _hard_starts(model: Model, rough: Symmetrised, timing: Timing) -> Iterator[ProcessFit]:
    """For filters under which nodes two steps apart look closer than neighbours."""
    laws: list[Law] = [*(ShiftedCount(shortest, _FLEXIBLE) for shortest in range(1, 5)), FreeLaw(0, _MAX_DEGREE)]
    lowered = rough
    if timing == "none":
        laws = [Polynomial(3)]
        lowered = replace(rough, matrix=rough.matrix - rough.spectrum[0][0] * np.eye(len(rough.matrix)))
        yield start_from(model, rough, root_of(lowered, 2, directed=model.directed), laws)
    for root in dense_roots(lowered.matrix, model.space, 4, directed=model.directed):
        yield start_from(model, rough, root, laws)


def _is_suspect(fit: ProcessFit, timing: Timing) -> bool:
    """Whether the fit has the marks of a local optimum."""
    unusual = fit.model.loops or (timing == "steps" and not isinstance(fit.model.law, ShiftedCount))
    return unusual or is_dense(fit) or fit.goodness_of_fit.p_value < 0.01


def _worth_a_search(start: ProcessFit, first: ProcessFit, best: ProcessFit) -> bool:
    """On a large graph a start must not be far worse than the first one was, unless that led to no good fit."""
    if start.model.space.n_nodes <= _FEW_NODES or not best.goodness_of_fit.fits:
        return True
    return start.score - best.score < 1.5 * (first.score - best.score)


def _ranked(fits: list[ProcessFit], new: ProcessFit, timing: Timing) -> list[ProcessFit]:
    if np.array_equal(new.support, fits[0].support) and new.score > fits[0].score:
        return fits
    if new.score < fits[0].score + 30:
        new = _improved(new, timing)
    return sorted([*fits, new], key=lambda fit: fit.score)


def _improved(fit: ProcessFit, timing: Timing) -> ProcessFit:
    """Alternate between the model and the graph, until neither changes."""
    for turn in range(0 if fit.is_full else 4):
        before = fit
        fit = best_model(fit, timing)
        if fit is before and turn:
            break
        before, fit = fit, searched(fit)
        if fit is before:
            break
    return fit


def best_model(fit: ProcessFit, timing: Timing) -> ProcessFit:
    """Walk to the best family for this support, and decide whether W has a diagonal."""
    tried = {(fit.model.law, fit.model.loops)}
    while fit.deviance < np.inf:
        law, loops = fit.model.law, fit.model.loops
        neighbours = [(other, loops) for other in _neighbours(fit, timing)]
        neighbours += [(law, not loops)]
        untried = [each for each in neighbours if each not in tried]
        if not untried:
            break
        tried.add(untried[0])
        other = fit.recast(untried[0][0], loops=untried[0][1], rival=fit.score)
        fit = other if other.score < fit.score else fit
    return fit


def _shortest(fit: ProcessFit) -> int:
    """The lowest power of W that matters in f."""
    law = fit.model.law
    if isinstance(law, ShiftedCount):
        return law.shortest
    sizes = np.abs(law.series(fit.point.parameters, 16)[0])
    return int(np.argmax(sizes > 0.1 * sizes.max()))


def _neighbours(fit: ProcessFit, timing: Timing) -> list[Law]:
    law = fit.model.law
    laws: list[Law] = []
    if timing != "none":
        shortest = _shortest(fit) if timing == "steps" else 0
        laws += [ShiftedCount(shortest, count) for count in ("Poisson", "geometric", _FLEXIBLE)]
        if timing == "steps":
            laws += [ShiftedCount(shortest, "fixed")] * (shortest > 0)
            laws += [
                ShiftedCount(near, "Poisson") for near in (shortest - 1, shortest + 1) if 0 <= near <= _LONGEST_SHIFT
            ]
        laws.append(FreeLaw(0, _MAX_DEGREE))
    if isinstance(law, Polynomial):
        laws += [
            Polynomial(near) for near in (law.degree + 1, law.degree - 1, law.degree + 2) if 1 <= near <= _MAX_DEGREE
        ]
    elif not fit.model.is_walk:
        laws += [Polynomial(5)] if timing == "none" else [Polynomial(3), Polynomial(1)]
    return laws + [PowerCurve()] * (timing == "none" and not fit.model.directed)
