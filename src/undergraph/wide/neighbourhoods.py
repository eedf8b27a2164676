"""The search for a Markov graph: one symmetric graph, changed in many places at once.

Each step scores the pairs whose ends have changed, and makes every move that ranks high at both of
its ends. Moves are ranked by score alone, so neither the order of the variables nor the number of
threads affects the result.
"""

import math
from collections.abc import Callable

import numpy as np

from undergraph.arrays import Floats, Ints, Mask, Pairs, distinct, key_ends, locate, pair_keys, pairs_from_keys
from undergraph.compiled import kernel
from undergraph.problem import GraphEstimate, Options
from undergraph.selection import EdgePrior, learn_prior, sampled_prior, vague_prior
from undergraph.selection.structure import StructurePrior, learn_structure
from undergraph.wide.regressions import Regressions

_ROUNDS = 8
_EXPLORING_ROUNDS = 2
_PROMISING_Z = 2.0
"""A pair below this score is not looked at again until the next round."""
_SLACK = 2.0
"""The log odds by which a round overshoots before it prunes: some edges show only once others are in."""
_MOVES_PER_PAIR = 4
_WEDGES_PER_NODE = 16
_BEYOND_DOUBT = 50.0
_NEAR = 4.0
"""The log odds within which a pair may be about to change sides."""
_SETTLED_SHARE = 0.02
_RAPID_GROWTH = 1.2
"""A graph that grows by this factor in one round needs no overshoot."""
_CLEAR = 5.0
_STAGE = "Searching for edges"


class Search:
    """The pairs considered so far, in the order of their keys, with their scores and the graph among them."""

    def __init__(self, regressions: Regressions, options: Options) -> None:
        self.regressions, self.options = regressions, options
        self.n_nodes = len(regressions.degree)
        self.n_pairs = max(self.n_nodes * (self.n_nodes - 1) // 2 - len(options.forbidden), 1)
        self.keys = np.empty(0, np.int64)
        self.scores = np.empty((0, 2))
        self.is_edge = np.empty(0, bool)
        self.prior = vague_prior(self.n_nodes // 4, self.n_pairs, regressions.n_samples)
        self.max_edges = math.inf
        self.is_pointless: Callable[[Pairs, Floats], bool] | None = None
        """Given the edges and their weights, whether to abandon the search. More than `max_edges` do that too."""
        self.abandoned = False
        self._rounds = _ROUNDS
        self._prior_on_scores = False
        self._scored_at = np.empty(0, np.int32)
        self._changed_at = np.zeros(self.n_nodes, np.int32)
        self._clock = 0
        self._rank = np.zeros(self.n_nodes, np.int64)
        self._forbidden, self._required = np.sort(pair_keys(options.forbidden)), np.sort(pair_keys(options.required))
        if len(options.required):
            self.start_from(options.required)

    def start_from(self, edges: Pairs) -> None:
        keys = np.union1d(pair_keys(edges), self._required)
        self.consider(keys)
        self.set_edges(locate(keys, self.keys)[1])

    def follow(self, graph: GraphEstimate) -> None:
        """Start from the graph of more rows, and keep the prior that it teaches, which saves the rounds of learning."""
        self.start_from(graph.pairs)
        if graph.std_error is not None:
            prior = learn_prior(graph.weight, graph.std_error, self.n_pairs, self.regressions.n_samples)
            if len(prior.slab):
                self.prior, self._rounds = prior, 0

    def edges(self) -> Pairs:
        return pairs_from_keys(self.keys[self.is_edge])

    def consider(self, keys: Ints) -> None:
        """Add pairs, and bring every score up to date."""
        keys = keys[~(locate(self.keys, keys)[1] | locate(self._forbidden, keys)[1])]
        if len(keys):
            merged = distinct(np.concatenate([self.keys, keys]))
            old = np.searchsorted(merged, self.keys)
            scores, is_edge = np.zeros((len(merged), 2)), np.zeros(len(merged), bool)
            scored_at = np.full(len(merged), -1, np.int32)
            scores[old], is_edge[old], scored_at[old] = self.scores, self.is_edge, self._scored_at
            self.keys, self.scores, self.is_edge, self._scored_at = merged, scores, is_edge, scored_at
        self._rescore(np.flatnonzero(self._is_stale(slice(None))), "Scoring pairs")

    def set_edges(self, is_edge: Mask) -> None:
        self._toggle(np.flatnonzero(is_edge != self.is_edge))

    def run(self, candidates: Callable[[Ints], Ints]) -> Floats:
        """Search, and return each edge's log odds. `candidates` gives pairs' keys, from the present degrees."""
        self.consider(candidates(self.regressions.degree))
        active, offset = self._active(None)
        log_odds = self._settle(active, offset, self.prior)
        for round_ in range(self._rounds):
            if self._abandons():
                break
            self.options.progress(_STAGE, round_, _ROUNDS)
            structure, exploring = learn_structure(self.n_nodes, self.edges()), round_ < _EXPLORING_ROUNDS
            if exploring:  # An edge that should replace another would close a triangle with it first.
                structure = structure.without_penalties()
            self.consider(np.concatenate([candidates(self.regressions.degree), self._two_steps_apart(structure)]))
            before = self.is_edge.copy()
            active, offset = self._active(structure)
            prior = self.prior = self._learn_prior(active, np.where(offset < np.inf, offset, 0.0), structure)
            if round_ == 0 and structure.attraction:
                # A hub's neighbour may have settled for one of its siblings; let it choose again, now that hubs count.
                self._toggle(active[self.is_edge[active] & (self._log_odds(active, offset, prior) < _BEYOND_DOUBT)])
                self.consider(self.keys[:0])
                active, offset = self._active(structure)
                self._settle(active, offset, prior)
            log_odds = self._settle(active, offset, prior)
            if exploring and np.count_nonzero(self.is_edge) < _RAPID_GROWTH * np.count_nonzero(before):
                self._settle(active, offset + _SLACK, prior)
                log_odds = self._settle(active, offset, prior)
            if _has_settled(before, self.is_edge, log_odds[~before[active]]):
                break
        self._abandons()
        self.options.progress(_STAGE, _ROUNDS, _ROUNDS)
        return log_odds[self.is_edge[active]]

    def _abandons(self) -> bool:
        if self.is_pointless is not None and not self.abandoned:
            too_many = bool(np.count_nonzero(self.is_edge) > self.max_edges)
            self.abandoned = too_many or self.is_pointless(self.edges(), self.scores[self.is_edge].prod(axis=1))
        return self.abandoned

    def _two_steps_apart(self, structure: StructurePrior) -> Ints:
        """Paths of two edges can cancel a direct link's correlation, and so hide it from the screen.

        Where such pairs are many and each costs dot products, only paths along the clearest edges count.
        """
        excess = len(structure.wedge_keys) / (_WEDGES_PER_NODE * self.n_nodes)
        if excess <= 1 or len(self.regressions.matrix):
            return structure.wedge_keys
        clearest = np.argsort(-np.abs(self.scores[self.is_edge, 0]))[: int(len(structure.edge_keys) / excess**0.5)]
        return learn_structure(self.n_nodes, self.edges()[clearest]).wedge_keys

    def _is_stale(self, index: Ints | slice) -> Mask:
        first, second = key_ends(self.keys[index])
        return np.maximum(self._changed_at[first], self._changed_at[second]) > self._scored_at[index]

    def _rescore(self, index: Ints, stage: str = "") -> None:
        self.scores[index] = self.regressions.scores(pairs_from_keys(self.keys[index]), stage)
        self._scored_at[index] = self._clock

    def _active(self, structure: StructurePrior | None) -> tuple[Ints, Floats]:
        """The edges and the promising pairs, with their own prior log odds: infinite for a required edge."""
        z = self.scores[:, 0]
        active = np.flatnonzero(self.is_edge | ((z if self.options.nonnegative else np.abs(z)) > _PROMISING_Z))
        keys = self.keys[active]
        offset = np.zeros(len(keys)) if structure is None else structure.offset(pairs_from_keys(keys))
        offset[locate(self._required, keys)[1]] = np.inf
        return active, offset

    def _learn_prior(self, active: Ints, offset: Floats, structure: StructurePrior) -> EdgePrior:
        """A strong hub's partial correlations are bound to be small, however clear its edges. So where there
        are hubs, the prior on weights may be a prior on the scores themselves, if that explains them better.
        """
        trials = []
        for on_scores in (False, True):
            self._prior_on_scores = on_scores
            z, unit = self._evidence(active)
            prior = sampled_prior(z, unit, offset, len(structure.edge_keys), self.n_pairs, self.regressions.n_samples)
            if not structure.attraction:
                return prior
            gain = np.logaddexp(0, prior.posterior_log_odds(z * unit, unit, offset)).sum()
            trials.append((gain - self.n_pairs * np.logaddexp(0, prior.log_odds), on_scores, prior))
        _, self._prior_on_scores, prior = max(trials)
        return prior

    def _evidence(self, index: Ints) -> tuple[Floats, Floats]:
        """Scores, and the units that turn them into the prior's weights."""
        z, unit = self.scores[index].T
        return z, np.full(len(z), self.regressions.n_samples**-0.5) if self._prior_on_scores else unit

    def _log_odds(self, index: Ints, offset: Floats, prior: EdgePrior) -> Floats:
        z, unit = self._evidence(index)
        log_odds = prior.posterior_log_odds(z * unit, unit, offset)
        if self.options.nonnegative:
            log_odds[(z <= 0) & (offset < np.inf)] = -1e3
        return log_odds

    def _toggle(self, moves: Ints) -> None:
        """Add or remove pairs."""
        self.is_edge[moves] = ~self.is_edge[moves]
        self._clock += 1
        self._changed_at[pairs_from_keys(self.keys[moves])] = self._clock
        changed = self._changed_at == self._clock
        edges = np.flatnonzero(self.is_edge)
        first, second = key_ends(self.keys[edges])
        edges = edges[changed[first] | changed[second]]
        edges = edges[np.argsort(-np.abs(self.scores[edges, 0]))]
        self.regressions.update(changed, pairs_from_keys(self.keys[edges]))

    def _settle(self, active: Ints, offset: Floats, prior: EdgePrior) -> Floats:
        """Move among the `active` pairs until the edges are those with positive log odds; returns the log odds.

        Pairs far from changing sides are scored again only when the others have come to rest. The
        scores come from no single objective, so moves could cycle; each pair has only a few.
        """
        log_odds = self._log_odds(active, offset, prior)
        moves_made = np.zeros(len(active), np.int8)
        watched, complete = np.arange(len(active)), False
        checked_at = max(int(np.count_nonzero(self.is_edge)), 2 * self.n_nodes)
        while not self.abandoned:
            if (n_edges := int(np.count_nonzero(self.is_edge))) > min(_RAPID_GROWTH * checked_at, self.max_edges):
                checked_at = n_edges
                if self._abandons():
                    break
            index = active[watched]
            stale = watched[self._is_stale(index)]
            if len(stale):
                self._rescore(active[stale])
                log_odds[stale] = self._log_odds(active[stale], offset[stale], prior)
            is_edge = self.is_edge[index]
            gain = np.where(is_edge, -log_odds[watched], log_odds[watched])
            wanted = np.flatnonzero((gain > 0) & (is_edge | (moves_made[watched] < _MOVES_PER_PAIR)))
            if len(wanted) == 0:
                if complete:
                    return log_odds
                watched, complete = np.flatnonzero(self.is_edge[active] | (log_odds > -_NEAR)), True
                continue
            # Removals come first, the worst foremost; then additions, the best foremost.
            wanted = wanted[np.argsort(np.where(is_edge[wanted], -gain[wanted], 1 / gain[wanted]))]
            taken = np.empty(len(wanted), bool)
            pairs = pairs_from_keys(self.keys[index[wanted]])
            _take_moves(pairs, is_edge[wanted], self.regressions.degree, self._rank, taken)
            wanted = wanted[taken]
            moves_made[watched[wanted]] += 1
            self._toggle(index[wanted])
            gain[wanted] *= -1
            watched, complete = watched[gain > -_NEAR], False
        return log_odds


def _has_settled(before: Mask, after: Mask, newcomer_log_odds: Floats) -> bool:
    """Whether a round left the graph's size alone, and either found no clear edge or only traded many for others.

    Such trading goes on for ever in data that have no sparse Markov graph.
    """
    few = _SETTLED_SHARE * np.count_nonzero(before)
    if abs(np.count_nonzero(after) - np.count_nonzero(before)) > few:
        return False
    return bool(np.count_nonzero(before != after) > 2 * few or not (newcomer_log_odds > _CLEAR).any())


@kernel
def _take_moves(pairs: Pairs, is_edge: Mask, degree: Ints, rank: Ints, taken: Mask) -> None:
    """Take the moves, given in order of merit, that rank high at both ends. A node of high degree takes several."""
    for e in range(len(pairs)):
        taken[e] = True
        for node in (pairs[e, 0], pairs[e, 1]):
            if rank[node] > degree[node] // (6 if is_edge[e] else 2):
                taken[e] = False
            rank[node] += 1
    for e in range(len(pairs)):
        rank[pairs[e, 0]] = rank[pairs[e, 1]] = 0
