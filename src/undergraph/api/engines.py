"""The engines for one sample correlation. Size picks among them; which model to fit is the caller's affair."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from undergraph.arrays import Floats, pair_keys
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
_ROWS_PER_NODE = 4
"""With fewer for each node up to `TINY_NODES`, the edges say nothing of a filter, and no test of the fit can fail."""
_MAX_LOST_SHARE = 0.025
"""Where fresh rows would lose edges at more of the pairs than this, a few rows more or fewer redraw the graph."""
_KEPT_Z = 3
"""About the least z-score of an edge among a few dozen columns."""
_IN_DOUBT = "so many of its edges are in doubt that absent links cannot be told from weak ones"
_MIXED_ECHOES = -0.15, 0.4
"""The range of `echo_agreement` in which no simulated filter lies, and most real tables do."""


def edge_budget(n_plainer: int) -> float:
    """The most edges that a richer model may need, with room for some that its search will drop again.

    It should explain a plainer model's graph, not add to it.
    """
    return 1.3 * n_plainer + 20


def _z_scores(graph: GraphEstimate) -> Floats:
    assert graph.std_error is not None
    return np.abs(graph.weight) / np.maximum(graph.std_error, 1e-12)


class Engines:
    """`max_edges` bounds the graphs that are fitted on trial; the Markov search has a bound of its own too."""

    def __init__(self, correlation: SampleCorrelation, options: Options, max_edges: float = math.inf) -> None:
        self.max_edges = max_edges
        self.correlation, self.options, self.n_nodes = correlation, options, correlation.n_nodes
        self.n_pairs = max(self.n_nodes * (self.n_nodes - 1) // 2 - len(options.forbidden), 1)
        self._has_few_rows = correlation.n_samples < _ROWS_PER_NODE * min(self.n_nodes, TINY_NODES)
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

    @cached_property
    def markov_flaw(self) -> str:
        """Why the Markov graph cannot be taken as exact; empty if it can."""
        markov, test = self.markov_attempt, self.markov_attempt.goodness_of_fit
        is_tested = test and test.fits and self.n_nodes < TINY_NODES and len(markov.pairs) < MAX_DENSITY * self.n_pairs
        if self.is_patched and not is_tested:
            return "many of its edges only trim correlations that its paths overshoot"
        if test is None:
            return "its graph is dense"
        if test.is_contradicted:
            return f"its lack of fit is {test.ratio:.1f} times the noise"
        if self._has_few_rows and len(markov.pairs) > self.n_nodes:
            return "there are too few rows to test it"
        return _IN_DOUBT if self._doubt(markov) > 1 else ""

    def _doubt(self, markov: GraphEstimate) -> float:
        """The edges that fresh rows would lose, over the most allowed. A fresh z-score differs with variance 2."""
        lost = ndtr((_KEPT_Z - _z_scores(markov)) / math.sqrt(2)).sum()
        return float(lost / (0.5 + _MAX_LOST_SHARE * self.n_pairs))

    @property
    def is_only_in_doubt(self) -> bool:
        """Whether the Markov graph's one flaw is its weak edges, so that its clear ones can be trusted."""
        return self.markov_flaw == _IN_DOUBT

    @cached_property
    def sign_consistent(self) -> GraphEstimate:
        return fit_sign_consistent(self.correlation, self.options, self._screen)

    def approximate(self) -> GraphEstimate:
        """The sign-consistent graph, allowing also for misfit that has the correlations' own sign."""
        test = self.markov_attempt.goodness_of_fit
        if self.is_only_in_doubt:
            return self.with_clear_edges(self.markov_attempt)
        if test is None or not test.is_contradicted:
            return self.sign_consistent
        found = fit_sign_consistent(self.correlation, self.options, self._screen, test.ratio)
        return replace(found, goodness_of_fit=found.goodness_of_fit or test)

    def with_clear_edges(self, markov: GraphEstimate) -> GraphEstimate:
        """The sign-consistent graph, and those clear edges of a Markov graph that it lacks.

        The bar rises with the doubt, to at most twice its height, so the graph leaves the exact one by degrees.
        """
        plain, bar = self.sign_consistent, _KEPT_Z * np.clip(self._doubt(markov) ** 2, 1, 2)
        clear = markov.pairs[(_z_scores(markov) > bar) & ~np.isin(pair_keys(markov.pairs), pair_keys(plain.pairs))]
        options = replace(self.options, required=np.vstack([self.options.required, clear]))
        return fit_sign_consistent(self.correlation, options, self._screen) if len(clear) else plain

    def polished(self, markov: GraphEstimate) -> GraphEstimate:
        """A Markov graph at its maximum likelihood, where that is affordable."""
        if markov.spectrum is not None or self.n_nodes > DENSE_NODES or len(markov.pairs) > DENSE_EDGES:
            return markov
        return fit_markov_likelihood(self.correlation, self.options, markov)

    @cached_property
    def hints_at_a_monotone_filter(self) -> bool:
        """Whether what the Markov graph leaves, or patches, leans one way along its paths.

        A filter that is flatter than Markov shows in the signs of the residuals two steps apart. A steeper one is
        taken up by weak chords, and shows in a score test of the shape. On a tiny graph neither has any power.
        """
        markov, (low, high) = self.markov_attempt, _MIXED_ECHOES
        if len(markov.pairs) < 2 or self.n_nodes < TINY_NODES:
            return len(markov.pairs) >= 2
        if self.is_patched:
            return not low < echo_agreement(self.correlation, self.sign_consistent) < high
        if self.n_nodes > UNAIDED_NODES:
            return self._has_edges_to_spare
        if self._has_edges_to_spare and self.has_echoes:
            return True
        return markov.goodness_of_fit is None or abs(shape_score(self.correlation, markov)) > _SHAPE_Z

    @cached_property
    def has_echoes(self) -> bool:
        """Whether the sign-consistent graph overshoots on most of its paths, as under a filter flatter than Markov."""
        return echo_agreement(self.correlation, self.sign_consistent) < -_MIXED_ECHOES[1]

    @cached_property
    def _has_edges_to_spare(self) -> bool:
        """Whether a graph without patches is dense, fails its test or is full of chords, as under any other filter."""
        markov = self.markov_attempt
        if len(markov.pairs) < 2 or self.is_patched:
            return False
        test = markov.goodness_of_fit
        is_cautious = self.n_nodes > SMALL_NODES  # That test passes much that the exact one would not.
        return test is None or not test.fits or (is_cautious and test.is_loose) or may_hide_a_filter(markov)

    @property
    def hints_at_a_filter(self) -> bool:
        return not self._has_few_rows and (self.hints_at_a_monotone_filter or self._has_edges_to_spare)

    def any_filter(self) -> GraphEstimate | None:
        """The graph with a filter other than Markov; None if it outgrows its start, gains nothing or does not fit.

        Patches come from a monotone filter, whose graph the sign-consistent one nearly is.
        """
        unfinished = self.is_patched or self.markov_attempt.goodness_of_fit is None
        start = self.sign_consistent if unfinished else self.markov_attempt
        most = int(min(edge_budget(len(start.pairs)), self.max_edges, MAX_DENSITY * self.n_pairs + 2))
        return self._filter(
            start, most, monotone=self.hints_at_a_monotone_filter, non_monotone=unfinished or self._has_edges_to_spare
        )

    def filter(self, form: Form, start: GraphEstimate | None) -> GraphEstimate | None:
        """The graph with a filter of a known form. Above `DENSE_NODES`, whitening fits the curve afresh."""
        return self._filter(start or self.sign_consistent, self.n_pairs, form=form)

    def _filter(self, start: GraphEstimate, most: int, **settings: Any) -> GraphEstimate | None:
        correlation, options = self.correlation, self.options
        if self.n_nodes > UNAIDED_NODES:
            found = fit_whitened(correlation, options, self.markov_attempt, most, start)
            if found is None or self.n_nodes > DENSE_NODES or len(found.pairs) > DENSE_EDGES:
                return found
            start = found
        most = min(most, DENSE_EDGES + len(options.required))
        return fit_filter_likelihood(correlation, options, start, most, **settings)

    def _tested(self, markov: GraphEstimate) -> GraphEstimate:
        if self.n_nodes <= SMALL_NODES:
            return self.polished(markov)
        return replace(markov, goodness_of_fit=markov_misfit(self.correlation, markov, self.options))
