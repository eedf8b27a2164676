"""Choose the graph together with the filter's family, from several starts."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from undergraph.choose import MAX_DENSITY
from undergraph.limits import SMALL_NODES
from undergraph.processes.dense_roots import dense_roots
from undergraph.processes.laws import FreeLaw, Law, Polynomial, PowerCurve, ShiftedCount
from undergraph.processes.model import EDGES_FOR_A_NODE, Model
from undergraph.processes.objective import ProcessFit
from undergraph.processes.starts import Symmetrised, root_of, start_from
from undergraph.search import search
from undergraph.selection import EdgePrior

Timing: TypeAlias = Literal["steps", "continuous", "none"]
"""Whether f comes from gaps of whole steps, from gaps in continuous time, or is any smooth function."""

_ROUGH_SIGNAL = 300.0
"""The sum of squared z-scores for each node at which a rough filter does no harm."""
_GROWTH = 30.0
"""The factor by which the evidence that is believed grows from one stage to the next."""
_MAX_DEGREE = 8
_FLEXIBLE: Literal["negative binomial"] = "negative binomial"
_CUBIC = Polynomial(3)


def best_fit(model: Model, rough: Symmetrised, timing: Timing) -> list[ProcessFit]:
    """The best fit, then the rivals that other starts led to. Those may have been fitted to tempered evidence."""
    n_nodes, progress = model.space.n_nodes, model.options.progress
    z_scores = (rough.matrix / rough.std_error)[~np.eye(n_nodes, dtype=bool)]
    excess = np.sum(z_scores**2) / (1 if model.directed else 2) / n_nodes / _ROUGH_SIGNAL
    n_stages = math.ceil(math.log(excess, _GROWTH)) if excess > 2 else 0
    progress("Fitting", 0, n_stages + 1)
    fits = _from_starts(replace(model, temper=1 / excess if n_stages else 1.0), rough, timing)
    best = fits[0]
    for stage in range(1, n_stages + 1):
        if model.is_walk and is_hopeless(best):
            break
        progress("Fitting", stage, n_stages + 1)
        best = _improved(best.tempered(excess ** (stage / n_stages - 1)), timing)
    if n_stages and n_nodes <= SMALL_NODES and not best.goodness_of_fit.fits and not best.is_full:
        best, *fits = sorted([best, *_from_starts(model, rough, timing)], key=lambda fit: fit.score)
    return [best if is_hopeless(best) else _shaken(best, timing), *fits]


def _shaken(fit: ProcessFit, timing: Timing) -> ProcessFit:
    """Escape where no single move gains: let in every edge with some evidence, then prune again."""
    space = fit.model.space
    generous = EdgePrior(-math.log(max(2, space.n_nodes / EDGES_FOR_A_NODE)))
    while (other := searched(search(fit, space, fit.model.n_samples, generous, rounds=4))).score < fit.score - 1:
        fit = _improved(other, timing)
    return fit


def is_dense(fit: ProcessFit) -> bool:
    """Whether so many pairs are edges that the graph may only be copying K."""
    n_pairs = math.comb(fit.model.space.n_nodes, 2) * (1 + fit.model.directed)
    return fit.is_full or bool(fit.support.sum() > max(MAX_DENSITY * n_pairs, 2 * fit.model.space.n_nodes))


def is_hopeless(fit: ProcessFit) -> bool:
    """Whether further search would only be slow. For a large chain that is known with half of the budget spent."""
    large_walk = fit.model.is_walk and fit.model.space.n_nodes > SMALL_NODES
    return fit.is_full or bool(
        large_walk and fit.support.sum() > fit.model.most_edges / 2 and fit.goodness_of_fit.ratio > 3
    )


def searched(fit: ProcessFit) -> ProcessFit:
    return fit if fit.deviance == np.inf or fit.is_full else search(fit, fit.model.space, fit.model.n_samples)


def _from_starts(model: Model, rough: Symmetrised, timing: Timing) -> list[ProcessFit]:
    """Search from the best of the easy starts, and from further ones while the best fit looks like a local optimum."""
    is_small = model.space.n_nodes <= SMALL_NODES
    orders = [1] if timing == "continuous" else range(1, _CUBIC.degree + 1)
    starts = sorted(_root_starts(model, rough, timing, orders), key=lambda fit: fit.score)
    first = searched(starts[0])
    if not is_small and is_hopeless(first) and (first.is_full or is_hopeless(first := best_model(first, timing))):
        return [first]
    fits = [_improved(first, timing)]
    for other in starts[1:]:
        if is_small or _is_suspect(fits[0], timing) or other.score - starts[0].score < starts[0].score - fits[0].score:
            fits = _ranked(fits, searched(other), timing)
    hard = _hard_starts(model, rough, timing, is_small)
    while timing != "continuous" and _is_suspect(fits[0], timing) and (start := next(hard, None)):
        fits = _ranked(fits, searched(start), timing)
    return fits


def _root_starts(model: Model, rough: Symmetrised, timing: Timing, orders: Iterable[int]) -> Iterator[ProcessFit]:
    """From K's roots of these orders. An even one needs a K that can be a square."""
    for order in orders:
        if order % 2 or (timing == "steps" and rough.may_be_a_square and not model.directed):
            shortest = [0] if timing == "continuous" else [order, int(order > 1)]
            laws: list[Law] = [_CUBIC] if timing == "none" else [ShiftedCount(each, _FLEXIBLE) for each in shortest]
            yield start_from(model, rough, root_of(rough, order, directed=model.directed), laws)


def _hard_starts(model: Model, rough: Symmetrised, timing: Timing, is_small: bool) -> Iterator[ProcessFit]:
    """For uneven loops, and for filters under which nodes two steps apart look closer than neighbours."""
    yield from _root_starts(replace(model, loops=True), rough, timing, [1])
    laws: list[Law] = [_CUBIC]
    if timing == "steps":
        yield from _root_starts(model, rough, timing, [5, 4])
        laws = [
            *(ShiftedCount(shortest + 1, _FLEXIBLE) for shortest in range(_MAX_DEGREE // 2)),
            FreeLaw(0, _MAX_DEGREE),
        ]
    if is_small:
        lowered = rough
        if timing == "none":
            lowered = replace(rough, matrix=rough.matrix - rough.spectrum[0][0] * np.eye(len(rough.matrix)))
            yield start_from(model, rough, root_of(lowered, 2, directed=model.directed), laws)
        for root in dense_roots(lowered.matrix, model.space, directed=model.directed):
            yield start_from(model, rough, root, laws)


def _is_suspect(fit: ProcessFit, timing: Timing) -> bool:
    """Whether the fit has the marks of a local optimum. A large one is only searched again if it fails its test."""
    if fit.model.space.n_nodes > SMALL_NODES:
        return not fit.goodness_of_fit.fits
    unusual = fit.model.loops or (timing == "steps" and not isinstance(fit.model.law, ShiftedCount))
    return unusual or is_dense(fit) or fit.goodness_of_fit.p_value < 0.01


def _ranked(fits: list[ProcessFit], new: ProcessFit, timing: Timing) -> list[ProcessFit]:
    if np.array_equal(new.support, fits[0].support) and new.score > fits[0].score:
        return fits
    if new.score < fits[0].score + 30:  # A better family seldom gains more.
        new = _improved(new, timing)
    return sorted([*fits, new], key=lambda fit: fit.score)


def _improved(fit: ProcessFit, timing: Timing) -> ProcessFit:
    """Alternate between the family and the graph, while that gains."""
    while not fit.is_full:
        fit = best_model(fit, timing)
        if not (other := searched(fit)).score < fit.score:
            break
        fit = other
    return fit


def best_model(fit: ProcessFit, timing: Timing) -> ProcessFit:
    """Walk to the best family for this support, and decide whether W has a diagonal."""
    tried = {(fit.model.law, fit.model.loops)}
    while fit.deviance < np.inf:
        law, loops = fit.model.law, fit.model.loops
        neighbours = [*((other, loops) for other in _neighbours(fit, timing)), (law, not loops)]
        if not (untried := [each for each in neighbours if each not in tried]):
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
    sizes = np.abs(law.series(fit.point.parameters, 2 * _MAX_DEGREE)[0])
    return int(np.argmax(sizes > 0.1 * sizes.max()))


def _neighbours(fit: ProcessFit, timing: Timing) -> list[Law]:
    law = fit.model.law
    laws: list[Law] = []
    if timing != "none":
        shortest = _shortest(fit) if timing == "steps" else 0
        laws += [ShiftedCount(shortest, count) for count in ("Poisson", "geometric", _FLEXIBLE)]
        if timing == "steps":
            laws += [ShiftedCount(shortest, "fixed")] * (shortest > 0)
            laws += [ShiftedCount(near, "Poisson") for near in (shortest - 1, shortest + 1) if 0 <= near <= _MAX_DEGREE]
        laws.append(FreeLaw(0, _MAX_DEGREE))
    if isinstance(law, Polynomial):
        laws += [Polynomial(law.degree + step) for step in (1, -1, 2) if 1 <= law.degree + step <= _MAX_DEGREE]
    elif not fit.model.is_walk:
        laws += [Polynomial(5)] if timing == "none" else [_CUBIC, Polynomial(1)]
    return laws + [PowerCurve()] * (timing == "none" and not fit.model.directed)
