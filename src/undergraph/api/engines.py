"""The engines for one sample correlation. Size picks among them; which model to fit is the caller's affair."""

import math
from dataclasses import replace
from functools import cached_property

from undergraph.choose import MAX_DENSITY
from undergraph.covariance import SampleCorrelation
from undergraph.likelihood import fit_filter_likelihood, fit_markov_likelihood, shape_score
from undergraph.likelihood.model import Form
from undergraph.limits import DENSE_EDGES, DENSE_NODES, SMALL_NODES, TINY_NODES, UNAIDED_NODES
from undergraph.problem import GraphEstimate, Options
from undergraph.wide.markov import Screen, fit_markov, is_patched
from undergraph.wide.sign_consistent import fit_sign_consistent
from undergraph.wide.tree import fit_tree
from undergraph.wide.whitening import echo_agreement, fit_whitened, markov_misfit, may_hide_a_filter

_SHAPE_Z = 4.5
_MIXED_ECHOES = -0.15, 0.4
"""The range of `echo_agreement` in which no simulated filter lies, and most real tables do."""


def edge_budget(plainer: GraphEstimate) -> float:
    """The most edges that a richer model may need. It should explain a plainer one's graph, not add to it."""
    return 1.3 * len(plainer.pairs) + 20


class Engines:
    """`max_edges` bounds the graphs that are fitted on trial; the Markov search has a bound of its own too."""

    def __init__(self, correlation: SampleCorrelation, options: Options, max_edges: float = math.inf) -> None:
        self.max_edges = max_edges
        self.correlation, self.options, self.n_nodes = correlation, options, correlation.n_nodes
        self.n_pairs = max(self.n_nodes * (self.n_nodes - 1) // 2 - len(options.forbidden), 1)
        self._screen = Screen(correlation, options)

    def tree(self) -> GraphEstimate:
        return fit_tree(self.correlation, self.options)

    def markov(self, start: GraphEstimate | None = None, *, tested: bool = True) -> GraphEstimate:
        """The Markov graph, whatever the data make of it."""
        found = fit_markov(self.correlation, self.options, self._screen, start=start)
        return self._tested(found) if tested or self.n_nodes <= SMALL_NODES else found

    @cached_property
    def markov_attempt(self) -> GraphEstimate:
        """The Markov graph with its test; or, with none, as far as it got before it became dense or patched."""
        found = fit_markov(self.correlation, self.options, self._screen, give_up_at=self.max_edges)
        return self._tested(found) if found.converged else found

    @cached_property
    def is_patched(self) -> bool:
        markov = self.markov_attempt
        return is_patched(self.correlation, markov.pairs, markov.weight, self.options)

    @property
    def markov_is_exact(self) -> bool:
        test = self.markov_attempt.goodness_of_fit
        return test is not None and not test.is_contradicted and not self.is_patched

    @cached_property
    def sign_consistent(self) -> GraphEstimate:
        return fit_sign_consistent(self.correlation, self.options, self._screen)

    def polished(self, markov: GraphEstimate) -> GraphEstimate:
        """A Markov graph at its maximum likelihood, where that is affordable."""
        if markov.spectrum is not None or self.n_nodes > DENSE_NODES or len(markov.pairs) > DENSE_EDGES:
            return markov
        return fit_markov_likelihood(self.correlation, self.options, markov)

    def hints_at_a_filter(self, *, beside_factors: bool = False) -> bool:
        """Whether a filter is worth a search.

        Where the Markov graph is patched, the patches must lean one way. Where it is not, the signs are a failed test,
        weak chords, or a score test of the filter's shape. On a tiny graph none of these has any power.
        """
        markov, (low, high) = self.markov_attempt, _MIXED_ECHOES
        if (self.n_nodes < TINY_NODES and not beside_factors) or len(markov.pairs) < 2:
            return len(markov.pairs) >= 2
        if self.is_patched:
            return not low < echo_agreement(self.correlation, self.sign_consistent) < high
        if markov.goodness_of_fit is None or not markov.goodness_of_fit.fits or may_hide_a_filter(markov):
            return True
        return self.n_nodes <= UNAIDED_NODES and abs(shape_score(self.correlation, markov)) > _SHAPE_Z

    def any_filter(self) -> GraphEstimate | None:
        """The graph with a filter other than Markov; None if it outgrows its start or is far from fitting.

        Patches come from a monotone filter, whose graph the sign-consistent one nearly is. One that is not monotone
        leaves edges to spare instead.
        """
        unfinished = self.is_patched or self.markov_attempt.goodness_of_fit is None
        start = self.sign_consistent if unfinished else self.markov_attempt
        most = int(min(edge_budget(start), self.max_edges, MAX_DENSITY * self.n_pairs + 2))
        return self._filter(start, most, None, non_monotone=not self.is_patched)

    def filter(self, form: Form, start: GraphEstimate | None) -> GraphEstimate | None:
        """The graph with a filter of a known form. Above `DENSE_NODES`, whitening fits the curve afresh."""
        return self._filter(start or self.sign_consistent, self.n_pairs, form, non_monotone=start is None)

    def _filter(
        self, start: GraphEstimate, most: int, form: Form | None, *, non_monotone: bool
    ) -> GraphEstimate | None:
        correlation, options = self.correlation, self.options
        if self.n_nodes > UNAIDED_NODES:
            found = fit_whitened(correlation, options, self.markov_attempt, most)
            if found is None or self.n_nodes > DENSE_NODES or len(found.pairs) > DENSE_EDGES:
                return found
            start = found
        most = min(most, DENSE_EDGES + len(options.required))
        return fit_filter_likelihood(correlation, options, [start], most, form=form, non_monotone=non_monotone)

    def _tested(self, markov: GraphEstimate) -> GraphEstimate:
        if self.n_nodes <= SMALL_NODES:
            return self.polished(markov)
        return replace(markov, goodness_of_fit=markov_misfit(self.correlation, markov, self.options))
