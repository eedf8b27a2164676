"""The models that a table is fitted with, in the order that lets the dear ones be skipped.

Markov comes first and is the incumbent. Common factors and a filter are fitted only on some sign of them, and
`undergraph.choose` alone says whether they win.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from undergraph.api.engines import Engines, edge_budget
from undergraph.arrays import Floats, pair_keys
from undergraph.choose import MAX_DENSITY, Candidate, choose
from undergraph.factors import Alternation, Split
from undergraph.factors.components import loadings_saving, model_precision
from undergraph.filters import Filter
from undergraph.likelihood.model import Form
from undergraph.limits import DENSE_NODES, MATRIX_NODES, SMALL_NODES
from undergraph.model import Model
from undergraph.prepare.record import Prepared
from undergraph.prepare.storage import allocate
from undergraph.problem import GraphEstimate, Options
from undergraph.selection import edge_price
from undergraph.wording import counted

_REFINEMENTS = 3
_SIZEABLE_SHARE = 0.2
"""The share of squared weights in the second tier of a band. To drop more is no more suspect."""
_NODES_PER_EDGE = 8
"""Factors are taken to trade with the graph at every node once one in so many has an edge beside them."""
_USUAL_EDGES = 2.5
"""Up to so many for each node, a graph counts as sparse whatever it is compared with."""

Losers = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Remainder:
    """What some factors, or none, leave of the correlation."""

    engines: Engines
    split: Split | None
    deviation: Floats
    """What is left of each column."""

    @property
    def n_factors(self) -> int:
        return self.split.count if self.split else 0

    def named(self, graph: str) -> str:
        return f"{graph} beside {counted(self.n_factors, 'common factor')}" if self.n_factors else graph


@dataclass(frozen=True)
class Fitted:
    remainder: Remainder
    estimate: GraphEstimate

    @property
    def filter(self) -> Filter:
        return self.estimate.filter or Filter()


class Candidates:
    """The fits of one prepared table."""

    def __init__(self, prepared: Prepared, options: Options) -> None:
        self.options, self.n_nodes = options, prepared.correlation.n_nodes
        self.alternation = Alternation(prepared.correlation, prepared.lost, options, allocate)

    def fit(self, model: Model, start: GraphEstimate | None) -> Fitted:
        """Fit a model as it stands. A filter that these rows cannot support gives way to the approximate graph."""
        remainder, estimate = self._given(model.n_factors), None
        engines = remainder.engines
        if model.kind == "tree":
            estimate = engines.tree()
        elif model.family != "markov":
            degree = model.n_coefficients + 1 if model.family == "log-polynomial" else 0
            estimate = engines.filter(Form(model.family, model.operator, degree), start)
        elif model.exact:
            estimate = engines.markov(start, tested=False)
        return _with_model(Fitted(remainder, estimate or engines.sign_consistent), model.kind, exact=bool(estimate))

    def best(self, method: str, n_factors: int | None) -> Fitted:
        """The winner among the models that `n_factors` leaves open. A `method` then fixes how its graph is found."""
        given = self._given(n_factors or 0)
        if method == "auto":
            winner, losers = self._winner(given, factors=n_factors is None)
            if winner.remainder is not given or winner.filter.family != "markov" or not given.engines.markov_flaw:
                return _with_model(winner, "covariance", losers=losers)
            losers = (("an exact Markov model", given.engines.markov_flaw), *losers)
            return _with_model(Fitted(given, given.engines.approximate()), "covariance", exact=False, losers=losers)
        if n_factors is None and self._hints_at_factors(given):
            given = self._winner(given, factors=True)[0].remainder
        if method == "tree":
            return _with_model(Fitted(given, given.engines.tree()), "tree")
        return _with_model(Fitted(given, given.engines.markov()), "covariance")

    def _given(self, n_factors: int) -> Remainder:
        """The remainder beside so many factors, and beside any direction that was lost."""
        if not n_factors and self.alternation.lost is None:
            return Remainder(Engines(self.alternation.correlation, self.options), None, np.ones(self.n_nodes))
        return self._settled(self.alternation.with_count(n_factors), np.inf, filters=False)[0]

    def _settled(self, split: Split, max_edges: float, *, filters: bool) -> tuple[Remainder, Fitted | Candidate | None]:
        """Fit the remainder, and the factors again under that fit, until they stay put. Also give any filter's fit."""
        filtered = None
        for rounds_left in range(_REFINEMENTS, -1, -1):
            correlation, deviation = self.alternation.remainder(split)
            remainder = Remainder(engines := Engines(correlation, self.options, max_edges), split, deviation)
            if isinstance(filtered, Fitted) and self.n_nodes > SMALL_NODES:
                again = engines.filter(Form.of(filtered.filter), filtered.estimate)
                filtered = Fitted(remainder, again) if again else None
            elif filters:
                filtered = _any_filter(remainder) if engines.hints_at_a_filter else None
            richest = filtered.estimate if isinstance(filtered, Fitted) else engines.markov_attempt
            failed = richest is engines.markov_attempt and (richest.goodness_of_fit is None or engines.is_patched)
            if failed or not rounds_left or not (moved := self.alternation.refined(split, richest, deviation)):
                break
            split = moved
        return remainder, filtered

    def _winner(self, given: Remainder, *, factors: bool) -> tuple[Fitted, Losers]:
        incumbent = Fitted(given, given.engines.markov_attempt)
        rivals = list(self._rivals(given, factors=factors))
        if not rivals:
            return incumbent, ()
        if not given.engines.markov_flaw and any(isinstance(r, Fitted) and r.remainder is given for r in rivals):
            incumbent = Fitted(given, given.engines.polished(incumbent.estimate))
        fits = [incumbent, *(rival for rival in rivals if isinstance(rival, Fitted))]
        candidates = [self._candidate(fit, incumbent) if len(fits) > 1 else Candidate("", 0.0) for fit in fits]
        abandoned = [rival for rival in rivals if isinstance(rival, Candidate)]
        best, losers = choose(candidates[0], candidates[1:] + abandoned, self.alternation.n_samples)
        return fits[candidates.index(best)], losers

    def _rivals(self, given: Remainder, *, factors: bool) -> Iterator[Fitted | Candidate]:
        """Each rival's fit or, if that was abandoned, a `Candidate` that says why."""
        split = self.alternation.proposed() if factors and self._hints_at_factors(given) else None
        if split is not None:
            dominant, small = self.alternation.n_dominant(split) > 0, self.n_nodes <= SMALL_NODES
            most = edge_budget(given.engines.sign_consistent) if given.engines.markov_flaw else np.inf
            remainder, filtered = self._settled(
                split, max(most, _USUAL_EDGES * self.n_nodes), filters=dominant or small
            )
            if flaw := remainder.engines.markov_flaw:
                yield Candidate(remainder.named("Markov"), abandoned=flaw)
            else:
                yield Fitted(remainder, remainder.engines.markov_attempt)
            if filtered:
                yield filtered
            if dominant and not small and (not flaw or isinstance(filtered, Fitted)):
                return
        if given.engines.hints_at_a_filter:
            yield _any_filter(given)

    def _hints_at_factors(self, given: Remainder) -> bool:
        """Whether there are pervasive components, and no exact Markov graph of strong edges accounts for them."""
        if not self.alternation.n_spikes:
            return False
        markov = given.engines.markov_attempt
        weak = np.abs(markov.weight) < self.alternation.weakest_edge
        if given.engines.markov_flaw or np.count_nonzero(weak) > len(weak) / 8:
            return True
        strongest = self.alternation.against(model_precision(markov, given.deviation)).components.strength[0]
        return bool(strongest > 1.1 * self.alternation.noise_edge)

    def _candidate(self, fit: Fitted, incumbent: Fitted) -> Candidate:
        estimate, remainder, engines = fit.estimate, fit.remainder, fit.remainder.engines
        added = remainder.n_factors - incumbent.remainder.n_factors
        markov, replaced = engines.markov_attempt, 0.0
        if fit.filter.family != "markov" and not engines.is_patched and (test := markov.goodness_of_fit) and test.fits:
            replaced = _price(markov, engines) * min(_dropped_share(markov, estimate), _SIZEABLE_SHARE)
        return Candidate(
            remainder.named("Markov" if fit.filter.family == "markov" else fit.filter.name),
            self._deviance(fit, incumbent),
            n_edges=len(estimate.pairs),
            n_pairs=engines.n_pairs,
            n_parameters=len(fit.filter.coefficients) + (fit.filter.operator == "laplacian") + added * self.n_nodes,
            goodness_of_fit=estimate.goodness_of_fit,
            # A test over all pairs spreads a misfit thinly: this is 4 a node, or about one missed edge at each.
            tolerance=1 + 8 / self.n_nodes if self.n_nodes <= DENSE_NODES and estimate.precision is None else np.inf,
            saving=loadings_saving(remainder.split.factors, remainder.deviation, engines.correlation.n_samples)
            if added
            else 0.0,
            edge_price=_price(estimate, engines),
            replaced_price=replaced,
            n_traded=min(_NODES_PER_EDGE * len(estimate.pairs), self.n_nodes)
            * _dropped_share(incumbent.estimate, estimate)
            if added
            else 0,
        )

    def _deviance(self, fit: Fitted, incumbent: Fitted) -> float:
        """Exact where the model's covariance can be formed. Beyond, it is relative to the incumbent's.

        Factors then gain what they would on the incumbent's own graph, whose further edges only stood in for them.
        """
        if self.n_nodes <= MATRIX_NODES:
            precision = model_precision(fit.estimate, fit.remainder.deviation)
            return np.inf if precision is None else self.alternation.deviance(precision, fit.remainder.n_factors)
        if fit.remainder is incumbent.remainder:
            return fit.estimate.deviance_change
        precision = model_precision(incumbent.estimate, incumbent.remainder.deviation)
        strength = np.maximum(self.alternation.against(precision, fit.remainder.split).factors.strength, 1)
        return fit.estimate.deviance_change - self.alternation.n_samples * float(
            np.sum(strength - 1 - np.log(strength))
        )


def _any_filter(remainder: Remainder) -> Fitted | Candidate:
    if (found := remainder.engines.any_filter()) is None:
        return Candidate(remainder.named("another filter"), abandoned="no sparse graph makes it fit")
    return Fitted(remainder, found)


def _dropped_share(before: GraphEstimate, after: GraphEstimate) -> float:
    """The share of a graph's squared weights that lies on edges which another graph lacks."""
    dropped = ~np.isin(pair_keys(before.pairs), pair_keys(after.pairs))
    return float(np.sum(before.weight[dropped] ** 2) / np.sum(before.weight**2)) if dropped.any() else 0.0


def _price(graph: GraphEstimate, engines: Engines) -> float:
    assert graph.std_error is not None
    figures = graph.pairs, graph.weight, graph.std_error
    return graph.edge_price or edge_price(graph.n_nodes, *figures, engines.n_pairs, engines.correlation.n_samples)


def _with_model(fit: Fitted, kind: str, *, exact: bool = True, losers: Losers = ()) -> Fitted:
    """Name the model, and keep its test of fit only where that could have failed."""
    estimate, known, test = fit.estimate, fit.filter, fit.estimate.goodness_of_fit
    graph = "a forest" if kind == "tree" else known.name
    graph = graph if exact else "approximately Markov, with each edge held to the sign of its correlation"
    model = Model(
        fit.remainder.named(graph), kind, known.family, known.operator, len(known.coefficients),
        fit.remainder.n_factors, exact, rivals=losers,
    )  # fmt: skip
    if known.family != "markov" or not exact:
        known = replace(known, markov_rejected=True)
    if known.family == "markov" and test is not None:
        known = replace(known, markov_p_value=test.p_value, markov_rejected=not test.fits)
    if test is not None and test.fits and len(estimate.pairs) > MAX_DENSITY * fit.remainder.engines.n_pairs:
        test = None
    return replace(fit, estimate=replace(estimate, model=model, filter=known, goodness_of_fit=test))
