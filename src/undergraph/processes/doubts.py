"""Say where the observations cannot decide the graph."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr

from undergraph.arrays import symmetric_matrix
from undergraph.choose import MARGIN
from undergraph.processes.choice import Timing, is_dense
from undergraph.processes.evidence import TransitionCounts
from undergraph.processes.objective import ProcessFit
from undergraph.processes.starts import Symmetrised
from undergraph.search import Edges
from undergraph.search.stepwise import Tableau
from undergraph.search.support import N_OUTSIDE

NOT_SPARSE = (
    "No sparse graph explains the data, and a dense one does not reveal the gaps. The edges may be what happens "
    "between observations, not single steps."
)
_FAINT = 50.0
"""The chi-square for each state that two or three clear edges bring."""


def doubts(
    best: ProcessFit, rivals: list[ProcessFit], rough: Symmetrised, edges: Edges, timing: Timing
) -> Iterator[str]:
    """Sentences for the user."""
    model = best.model
    if not len(edges.pairs):
        yield "No link stands out from the noise, which does not show that there is none." + (
            " Gaps much longer than the process's memory leave no trace of its graph." * (timing != "none")
        )
        return
    if timing == "steps":
        yield from _even_gaps(best, rough, edges)
    if timing != "none" and is_dense(best):
        yield NOT_SPARSE
    if best.is_full:
        yield f"The search stopped at its limit of about {model.most_edges:,} edges, so weaker ones are missing."
    elif _is_faint(best) or _edges_unseen(best) > 1:
        yield (
            "An edge of typical weight could be lost in the noise, so some are probably missing. More data, or shorter "
            "gaps, would tell."
        )
    ties = [rival for rival in rivals if rival.model.temper == 1 and rival.score < best.score + MARGIN]
    if (differing := max((int(np.sum(rival.support != best.support)) for rival in ties), default=0)) > 2:
        yield f"Another graph, which differs in {differing} pairs, fits as well. The data do not decide between them."


def is_unidentified(notices: tuple[str, ...]) -> bool:
    return any("do not identify" in notice for notice in notices)


def _is_faint(best: ProcessFit) -> bool:
    """A chain with little memory is fitted by a few heavy edges, which then look surer than they are."""
    evidence = best.model.evidence
    if not isinstance(evidence, TransitionCounts) or best.support.all():
        return False
    statistic, freedom = evidence.memory
    return statistic - freedom < _FAINT * best.model.space.n_nodes


def _edges_unseen(best: ProcessFit) -> float:
    """Of as many edges as were found, how many would fail to reach three standard errors at a lowish weight."""
    tableau = Tableau.around(best, N_OUTSIDE)
    std_error = tableau.conditional()[1][~tableau.inside]
    missed = ndtr(3 - np.quantile(np.abs(best.point.weights), 0.25) / std_error)
    return float(missed.mean() * best.support.sum()) if len(missed) else 0.0


def _even_gaps(best: ProcessFit, rough: Symmetrised, edges: Edges) -> Iterator[str]:
    model = best.model
    graph = symmetric_matrix(model.space.n_nodes, edges.pairs, np.ones(len(edges.pairs)))
    n_components, component = connected_components(graph)
    shares = np.abs(model.law.series(best.point.parameters, 64)[0])
    negligible = 0.02 * shares.sum()
    even = shares[1::2].sum() < negligible
    # A component is bipartite when its double cover falls in two.
    if even and connected_components(sp.block_array([[None, graph], [graph, None]]))[0] > n_components + np.sum(
        graph.sum(axis=1) == 0
    ):
        yield (
            "The gaps are always even and the graph is bipartite, so no observation links its two sides. The data "
            "do not identify the one-step graph: this is one of several that give the same observations."
        )
        return
    stays = model.loops or shares[0] > negligible or not best.goodness_of_fit.fits
    # One walk sees one side only; a series sees both, as separate blocks.
    sizes = np.bincount(component)
    two_sides = model.is_walk or (np.sum(sizes > 1) > 1 and np.sum(sizes == 1) < len(component) / 2)
    if stays and two_sides and rough.may_be_a_square and not model.directed:
        yield (
            "These data are also what even gaps on a bipartite graph would give. In that case no observation links "
            "its two sides, the data do not identify the one-step graph, and these edges join nodes two steps apart."
        )
    elif even and not model.is_walk and not model.space.nonnegative:
        yield "The gaps are always even, so the data cannot tell W from -W. The sign makes the weights' sum positive."
