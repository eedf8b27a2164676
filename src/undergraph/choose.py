"""The one place where models are compared. It sees what each fit costs, and nothing of how the rows were prepared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undergraph.problem import GoodnessOfFit
from undergraph.selection import vague_log_odds

MARGIN = 8.0
"""The deviance by which a rival must win: it is the best of many forms and graphs, so luck gives it some."""
MAX_DENSITY = 0.6
"""The most parameters that a rival may spend for each statistic that it explains. With more, any model fits."""
_REPLACEMENT = 1.5
"""The edges that a true filter removes are weak echoes of its paths. One that removes sizeable edges, as it can on a
band, a clique or a DAG, gets no credit for an edge whose squared weight is 2/3 of the mean."""
_TRADING = 9.0
"""At a node that keeps an edge, a loading may only stand in for other edges, as on a smooth field or among ratings
of one thing. On real tables such factors gain up to 7 a node, and drop a third or more of the squared weights."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fitted model, as far as the comparison needs it."""

    name: str
    deviance: float = np.inf
    """Minus twice the log likelihood, up to a constant that all the candidates share."""
    n_edges: int = 0
    n_pairs: int = 1
    """The pairs that could have been edges."""
    n_parameters: int = 0
    """Those besides the edges' weights and the units, such as a filter's coefficients and the factors' loadings."""
    goodness_of_fit: GoodnessOfFit | None = None
    tolerance: float = np.inf
    """The lack of fit that a failed test may show, where that is less than `GoodnessOfFit.is_contradicted` allows."""
    n_statistics: int | None = None
    """The numbers that the model has to explain, if not one for each pair."""
    abandoned: str = ""
    """Why the fit was given up before its end, if it was."""
    edge_price: float | None = None
    """That under a prior learnt from the edges themselves. By default the vague prior gives it."""
    saving: float = 0.0
    """What the other parameters cost less under a prior learnt from them."""
    replaced_price: float = 0.0
    """For a filter: the price of the Markov graph, times the share of its squared weights that the filter drops."""
    n_traded: float = 0.0
    """For common factors: the nodes with edges beside them, counted in full once they drop a third of the graph.
    The count falls to none as that graph nears `MAX_DENSITY`, at which it is no account of the data itself."""

    def cost(self, n_samples: float) -> float:
        """The deviance, plus twice the log prior odds against the edges and the other parameters.

        This is an extended BIC: a parameter pays for its value, and an edge also for its place among the pairs.
        """
        for_edges = self.edge_price
        if for_edges is None:
            for_edges = -2 * float(vague_log_odds(np.arange(self.n_edges), self.n_pairs, n_samples).sum())
        for_others = -2 * self.n_parameters * float(vague_log_odds(0, 1, n_samples)) - self.saving
        return self.deviance + for_edges + for_others + _REPLACEMENT * self.replaced_price + _TRADING * self.n_traded

    @property
    def objection(self) -> str:
        """Why this model cannot replace the incumbent whatever it costs; empty if it can."""
        if self.abandoned:
            return self.abandoned
        if self.n_edges + self.n_parameters > MAX_DENSITY * (self.n_statistics or self.n_pairs):
            return f"its graph of {self.n_edges:,} edges is too dense to identify it"
        test = self.goodness_of_fit
        if test is not None and (test.is_contradicted or (not test.fits and test.ratio > self.tolerance)):
            return f"its lack of fit is {test.ratio:.2f} times the noise"
        return ""


class Choice(NamedTuple):
    winner: Candidate
    losers: tuple[tuple[str, str], ...]
    """The name of each other candidate and the reason that it lost, as in `Model.rivals`."""


def choose(incumbent: Candidate, rivals: Sequence[Candidate], n_samples: float, margin: float = MARGIN) -> Choice:
    """The incumbent, unless a rival fits, is identified by a sparse graph, and costs less by the `margin`."""
    costs = [incumbent.cost(n_samples) - margin]
    costs += [np.inf if rival.objection else rival.cost(n_samples) for rival in rivals]
    candidates = [incumbent, *rivals]
    winner = candidates[int(np.argmin(costs))]

    def reason(loser: Candidate) -> str:
        if loser is not incumbent and loser.objection:
            return loser.objection
        lead = loser.cost(n_samples) - winner.cost(n_samples)
        if lead < 1:
            return "it is not clearly better"
        return f"with {loser.n_edges:,} edges, its penalised deviance is higher by {lead:,.0f}"

    return Choice(winner, tuple((each.name, reason(each)) for each in candidates if each is not winner))
