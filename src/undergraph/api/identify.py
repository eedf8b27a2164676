"""`identifiable`: whether a graph's eigenspaces determine it."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from undergraph.api.options import NamedPairs, Seed, index_pairs, listed_pairs, looped_nodes, seed_from
from undergraph.arrays import Mask
from undergraph.commutator.conditions import Order, find_kite, find_nested_chain, meets_necessary_condition
from undergraph.commutator.entries import allowed_support
from undergraph.commutator.rank import Commutant, check_rank_size, commutant
from undergraph.errors import InputError
from undergraph.tables import as_matrix
from undergraph.wording import list_names


@dataclass(frozen=True)
class Identifiability:
    """The verdict of the exact rank test. It works as a bool.

    The paper's three conditions concern a forbidden set that is the diagonal, so they describe the
    graph without its self-loops and without `forbidden`. None means that a bounded search gave up.
    """

    identifiable: bool
    dimension: int
    """Of the symmetric matrices that commute with W and vanish on the forbidden set; 1 when identifiable."""
    reason: str
    kite: bool | None
    """Whether a triangle with a tail passes through all nodes (Proposition 2)."""
    sufficient: bool | None
    """Whether invertible induced subgraphs of sizes 3 to N - 1 nest in each other (Theorem 10)."""
    necessary: bool
    """Whether there is an invertible induced subgraph of each of those sizes. A few identifiable graphs fail this."""
    witness: tuple[Hashable, ...] = ()
    """The nodes of the kite or else of the nested subgraphs, in order, from the triangle."""

    def __bool__(self) -> bool:
        return self.identifiable

    def summary(self) -> str:
        words = {True: "yes", False: "no", None: "unknown"}
        lines = [
            f"{'Identifiable' if self else 'Not identifiable'} from its eigenspaces. {self.reason}",
            f"Dimension of the commutant: {self.dimension}",
            f"Contains a spanning kite: {words[self.kite]}",
            f"Nested invertible subgraphs (sufficient): {words[self.sufficient]}",
            f"Invertible subgraphs of every size (nearly necessary): {words[self.necessary]}",
        ]
        if self.witness:
            lines.append(f"Witness, from the triangle on: {list_names(self.witness, 20)}")
        return "\n".join(lines)

    __str__ = summary


def identifiable(
    graph: Any, forbidden: NamedPairs = None, *, self_loops: Any = None, rng: Seed = None
) -> Identifiability:
    """Decide whether, for almost all weights on a graph's edges, W's eigenspaces fix W up to a factor.

    The test is exact, costs O(N^3), and takes up to 2000 nodes. Only the edges count, not their weights.

    Parameters
    ----------
    graph
        An undirected NetworkX graph; a symmetric adjacency matrix, dense, sparse or a frame; or edges, as a list
        of pairs or a frame with `source` and `target`.
    forbidden
        Pairs of nodes known not to be edges. The diagonal is forbidden too, except at self-loops.
    self_loops
        Nodes that might have a loop, besides those that have one in `graph`.
    rng
        Seeds the random weights.

    Examples
    --------
    >>> import networkx as nx
    >>> import undergraph as ug
    >>> bool(ug.identifiable(nx.complete_graph(5))), ug.identifiable(nx.path_graph(6)).dimension
    (True, 3)
    """
    support, names = _support_of(graph)
    banned, seed = index_pairs("forbidden", forbidden, names), seed_from(rng)
    for first, second in banned[support[tuple(banned.T)]]:
        raise InputError(f"({names[first]!r}, {names[second]!r}) is an edge, so it cannot be forbidden. Remove one.")
    loops = np.union1d(looped_nodes(self_loops, names), np.flatnonzero(support.diagonal()))
    zeros = ~allowed_support(len(names), forbidden=banned, self_loops=loops)
    found = commutant(support, zeros, seed=seed)

    diagonal = np.eye(len(names), dtype=bool)
    simple = support & ~diagonal
    plain = found if np.array_equal(zeros, diagonal) else commutant(simple, diagonal, seed=seed)
    # A kite gives nested subgraphs, and they give identifiability; so a "no" passes back down that chain.
    kite: Order = ()
    chain: Order = ()
    if plain.is_line:
        kite = find_kite(simple)
        chain = kite or find_nested_chain(simple, seed=seed)
    return Identifiability(
        identifiable=found.is_line,
        dimension=found.dimension,
        reason=_reason(found, support, names),
        kite=False if chain == () else _verdict(kite),
        sufficient=_verdict(chain),
        necessary=meets_necessary_condition(plain, len(names)),
        witness=tuple(names[node] for node in chain or ()),
    )


def _verdict(order: Order) -> bool | None:
    return None if order is None else bool(order)


def _support_of(graph: Any) -> tuple[Mask, tuple[Hashable, ...]]:
    networkx = sys.modules.get("networkx")
    if networkx is not None and isinstance(graph, networkx.Graph):
        if graph.is_directed():
            raise InputError("The graph is directed, and the test is for undirected ones. Pass graph.to_undirected().")
        if not len(graph):
            raise InputError("The graph has no nodes. Pass one that has some.")
        check_rank_size(len(graph))
        return networkx.to_numpy_array(graph, weight=None) != 0, tuple(graph)
    if hasattr(graph, "adjacency") and hasattr(graph, "nodes"):
        return _support_of(graph.adjacency)[0], tuple(graph.nodes)
    if _is_edge_list(graph):
        import networkx as nx

        return _support_of(nx.from_edgelist(listed_pairs(graph)))
    if sp.issparse(graph):
        check_rank_size(max(graph.shape))
    matrix, names = as_matrix(graph)
    check_rank_size(len(names))
    return matrix != 0, names


def _is_edge_list(graph: Any) -> bool:
    """Two pairs of numbers are a matrix."""
    if isinstance(graph, list | tuple):
        is_pairs = all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in graph)
        return is_pairs and len(graph) > 0 and (len(graph) != 2 or isinstance(graph[0][0], str))
    return {"source", "target"} <= set(getattr(graph, "columns", ()))


def _reason(found: Commutant, support: Mask, names: tuple[Hashable, ...]) -> str:
    if found.is_line:
        return "Only multiples of W commute with W and vanish on the forbidden entries."
    if not support.any():
        return "The graph has no edges, so every vector is an eigenvector."
    labels = connected_components(sp.csr_array(support))[1]
    joined = np.flatnonzero(support.any(axis=1))
    if len(apart := joined[labels[joined] != labels[joined[0]]]):
        return (
            f"{names[joined[0]]!r} and {names[apart[0]]!r} lie in separate components, and each component's weights "
            "can be rescaled without changing an eigenvector."
        )
    if found.on_kernel:
        return (
            f"Whatever the weights, W has a kernel of dimension {len(support) - found.rank} (isolated nodes and leaves "
            "with one parent add to it), and a matrix on that kernel can be added without touching a forbidden entry."
        )
    steps = support.astype(np.float32)
    if found.least_degree == 3 and not np.any((steps @ steps) * steps):
        return "The graph has no triangle, so W^3 has a zero diagonal too, and it has the same eigenvectors."
    rest = ", plus a matrix on its kernel," if found.rank < len(support) else ""
    return (
        f"A polynomial of degree {found.least_degree} in W{rest} also vanishes on the forbidden entries, "
        "and it has the same eigenvectors."
    )
