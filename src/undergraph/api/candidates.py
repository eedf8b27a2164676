"""The models that a table is fitted with, in the order that lets the dear ones be skipped.

Markov comes first and is the incumbent. Common factors and a filter are fitted only on some sign of them, and
`undergraph.choose` alone says whether they win.
"""

from collections.abc import Iterator

import numpy as np

from undergraph.api.engines import Engines, edge_budget
from undergraph.api.fits import Fitted, Losers, Remainder, with_model
from undergraph.api.pricing import candidate
from undergraph.choose import MARGIN, Candidate, choose
from undergraph.factors import Alternation, Split
from undergraph.factors.components import model_precision
from undergraph.likelihood.model import Form
from undergraph.limits import SMALL_NODES, TINY_NODES
from undergraph.model import Model
from undergraph.prepare.record import Prepared
from undergraph.prepare.storage import allocate
from undergraph.problem import GraphEstimate, Options

_REFINEMENTS = 3
_POLISHING_GAIN = 2
"""The most deviance for each edge that the exact likelihood gains on a Markov search; simulations show up to 1.4."""
_USUAL_EDGES = 2.5
"""Up to so many for each node, a graph counts as sparse whatever it is compared with."""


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
        elif model.keeps_clear_edges:
            estimate = engines.with_clear_edges(engines.markov(start, tested=False))
            return with_model(Fitted(remainder, estimate), model.kind, exact=False, clear=True)
        return with_model(Fitted(remainder, estimate or engines.sign_consistent), model.kind, exact=bool(estimate))

    def best(self, method: str, n_factors: int | None) -> Fitted:
        """The winner among the models that `n_factors` leaves open. A `method` then fixes how its graph is found."""
        given = self._given(n_factors or 0)
        if method == "auto":
            winner, losers = self._winner(given, factors=n_factors is None)
            if winner.remainder is not given or winner.filter.family != "markov" or not given.engines.markov_flaw:
                return with_model(winner, "covariance", losers=losers)
            losers = (("an exact Markov model", given.engines.markov_flaw), *losers)
            approximate, clear = Fitted(given, given.engines.approximate()), given.engines.is_only_in_doubt
            return with_model(approximate, "covariance", exact=False, clear=clear, losers=losers)
        if n_factors is None and self._hints_at_factors(given):
            given = self._winner(given, factors=True)[0].remainder
        if method == "tree":
            return with_model(Fitted(given, given.engines.tree()), "tree")
        return with_model(Fitted(given, given.engines.markov()), "covariance")

    def _given(self, n_factors: int) -> Remainder:
        """The remainder beside so many factors, and beside any direction that was lost."""
        if not n_factors and self.alternation.lost is None:
            return Remainder(Engines(self.alternation.correlation, self.options), None, np.ones(self.n_nodes))
        return self._settled(self.alternation.with_count(n_factors), np.inf, filters=False)[0]

    def _settled(self, split: Split, max_edges: float, *, filters: bool) -> tuple[Remainder, Fitted | Candidate | None]:
        """Fit the remainder, and the factors again under that fit, until they stay put. Also give any filter's fit."""
        filtered: Fitted | Candidate | None = None
        excess = np.inf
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
            if (test := richest.goodness_of_fit) and not test.fits:  # Better loadings must halve the misfit.
                failed, excess = failed or test.ratio - 1 > excess / 2, test.ratio - 1
            if failed or not rounds_left or not (moved := self.alternation.refined(split, richest, deviation)):
                break
            split = moved
        return remainder, filtered

    def _winner(self, given: Remainder, *, factors: bool) -> tuple[Fitted, Losers]:
        incumbent = Fitted(given, given.engines.markov_attempt)
        tried = list(self._rivals(given, factors=factors))
        rivals = [rival for rival in tried if isinstance(rival, Fitted)]
        abandoned = [rival for rival in tried if isinstance(rival, Candidate)]
        if not rivals:
            return incumbent, tuple((rival.name, rival.abandoned) for rival in abandoned)
        first, *others = (candidate(fit, incumbent, self.alternation) for fit in (incumbent, *rivals))
        n_samples, safe_lead = self.alternation.n_samples, _POLISHING_GAIN * first.n_edges + MARGIN
        may_polish = any(rival.remainder is given for rival in rivals) and not given.engines.markov_flaw
        if may_polish and choose(first, others, n_samples, safe_lead).winner is first:
            incumbent = Fitted(given, given.engines.polished(incumbent.estimate))
            first, *others = (candidate(fit, incumbent, self.alternation) for fit in (incumbent, *rivals))
        margin = 0 if given.engines.is_only_in_doubt and given.engines.has_echoes else MARGIN
        best, losers = choose(first, others + abandoned, n_samples, margin)
        return incumbent if best is first else rivals[others.index(best)], losers

    def _rivals(self, given: Remainder, *, factors: bool) -> Iterator[Fitted | Candidate]:
        """Each rival's fit or, if that was abandoned, a `Candidate` that says why.

        On few columns the filter is the cheaper rival, and on many the factors are. Where the cheaper one plainly
        accounts for the data, the other is not fitted.
        """
        small = self.n_nodes <= SMALL_NODES
        if small and given.engines.hints_at_a_filter:
            yield (filtered := _any_filter(given))
            if isinstance(filtered, Fitted) and self._is_clean(filtered.estimate):
                return
        split = self.alternation.proposed() if factors and self._hints_at_factors(given) else None
        if split is not None:
            dominant = self.alternation.n_dominant(split) > 0
            found = self._beside_factors(given, split, filters=(dominant or small) and self.n_nodes >= TINY_NODES)
            yield from found
            if dominant and any(isinstance(rival, Fitted) for rival in found):
                return
        if not small and given.engines.hints_at_a_filter:
            yield _any_filter(given)

    def _is_clean(self, filtered: GraphEstimate) -> bool:
        """Whether a filter fits with a sparse graph, and is flatter than Markov, as no imitation of a factor is."""
        assert filtered.filter is not None and filtered.goodness_of_fit is not None
        flatter = filtered.filter.family == "power" and filtered.filter.coefficients[0] > -0.5
        return flatter and filtered.goodness_of_fit.fits and len(filtered.pairs) <= edge_budget(self.n_nodes * 2)

    def _beside_factors(self, given: Remainder, split: Split, *, filters: bool) -> list[Fitted | Candidate]:
        most = edge_budget(len(given.engines.sign_consistent.pairs)) if given.engines.markov_flaw else np.inf
        remainder, filtered = self._settled(split, max(most, _USUAL_EDGES * self.n_nodes), filters=filters)
        markov: Fitted | Candidate = Fitted(remainder, remainder.engines.markov_attempt)
        if flaw := remainder.engines.markov_flaw:
            markov = Candidate(remainder.named("Markov"), abandoned=flaw)
        return [markov, filtered] if filtered else [markov]

    def _hints_at_factors(self, given: Remainder) -> bool:
        """Whether there are pervasive components, and no exact Markov graph of strong edges accounts for them."""
        if not self.alternation.n_spikes:
            return False
        markov = given.engines.markov_attempt
        weak = np.abs(markov.weight) < self.alternation.weakest_edge
        if given.engines.markov_flaw or np.count_nonzero(weak) > self.n_nodes / 2:
            return True
        strongest = self.alternation.against(model_precision(markov, given.deviation)).components.strength[0]
        return bool(strongest > 1.1 * self.alternation.noise_edge)


def _any_filter(remainder: Remainder) -> Fitted | Candidate:
    if (found := remainder.engines.any_filter()) is None:
        return Candidate(remainder.named("another filter"), abandoned="no sparse graph makes it fit")
    return Fitted(remainder, found)
