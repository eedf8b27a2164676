"""Trees: find an s-central vertex, sort the rest into its branches, and recurse."""

import math

import numpy as np

from undergraph.arrays import Floats, Ints, Mask, Pairs, no_pairs
from undergraph.errors import spell
from undergraph.problem import Progress
from undergraph.queries.cells import distance_slack, join_cells, make_cells
from undergraph.queries.errors import AssumptionError
from undergraph.queries.ledger import Ledger
from undergraph.queries.pieces import most_central, sample_size
from undergraph.queries.rows import Rows, forest_rows, leaving_partial


def split_at_centroids(
    ledger: Ledger, rng: np.random.Generator, progress: Progress, edge_correlations: tuple[float, float] | None = None
) -> Rows:
    """With bounds on the edges' correlations, the tests allow for the oracle's error in the worst case."""
    tests = ExactTests(ledger) if edge_correlations is None else NoisyTests(ledger, *edge_correlations)
    pieces = tests.first_pieces(rng)
    edges: list[tuple[int, int]] = []

    def rows_of(more: Pairs) -> Rows:
        pairs = np.concatenate([np.array(edges, np.int64).reshape(-1, 2), more])
        values = ledger.values(*pairs.T)
        return forest_rows(ledger.n_nodes, pairs, ledger.as_distances(values), values)

    with leaving_partial(lambda: rows_of(no_pairs())):
        while pieces:
            progress("Splitting at centroids", len(edges), ledger.n_nodes)
            piece = pieces.pop()
            centre = s_central(ledger, piece, tests, rng)
            for neighbour, branch in _branches(ledger, piece, centre, tests):
                edges.append((centre, neighbour))
                if len(branch) > 1:
                    pieces.append(branch)
        rows = rows_of(join_cells(ledger) if edge_correlations is None else no_pairs())
    tests.confirm(np.array(edges, np.int64).reshape(-1, 2))
    return rows


class ExactTests:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    def first_pieces(self, rng: np.random.Generator) -> list[Ints]:
        make_cells(self.ledger, rng)
        order = np.argsort(self.ledger.home, kind="stable")
        cells = np.split(order, 1 + np.flatnonzero(np.diff(self.ledger.home[order])))
        return [cell for cell in cells if len(cell) > 1]

    def separates(self, first_leg: Floats, second_leg: Floats, direct: Floats) -> Mask:
        """Whether a node lies between two others, from its distances to each and theirs to each other."""
        with np.errstate(invalid="ignore"):
            return np.abs(first_leg + second_leg - direct) <= np.minimum(distance_slack(self.ledger, direct), 0.01)

    def require_visible(self, centre: int, nodes: Ints, distances: Floats) -> None:
        for node in nodes[np.isinf(distances)]:
            raise AssumptionError(
                f"The graph is not a tree: nodes {self.ledger.label(centre)} and {self.ledger.label(node)} are "
                "uncorrelated, though both are correlated with a third."
            )

    def confirm(self, pairs: Pairs) -> None:
        """Exact tests need no condition to be met."""


class NoisyTests(ExactTests):
    """If u is not between w and v, then rho(w, u) rho(u, v) is below rho(w, v) by the factor gamma^2 or more.

    That gap exceeds twice the test's error as long as every correlation is at least 8 error / (1 - gamma^2).
    """

    def __init__(self, ledger: Ledger, weakest: float, strongest: float) -> None:
        super().__init__(ledger)
        self.weakest, self.strongest = weakest, strongest
        self.error = ledger.accuracy.total + 1e-15
        self.least = 8 * self.error / (1 - strongest**2)

    def first_pieces(self, rng: np.random.Generator) -> list[Ints]:
        return [np.arange(self.ledger.n_nodes)]

    def separates(self, first_leg: Floats, second_leg: Floats, direct: Floats) -> Mask:
        first, second, across = np.exp(-first_leg), np.exp(-second_leg), np.exp(-direct)
        return np.abs(across - first * second) <= self.error * (1 + first + second + across + 2 * self.error)

    def require_visible(self, centre: int, nodes: Ints, distances: Floats) -> None:
        if len(nodes) and math.exp(-distances.max()) + self.error < self.least:
            steps = max(math.floor(math.log(self.least) / math.log(self.weakest)), 0)
            raise AssumptionError(
                f"The diameter condition fails. With an error of {self.error:.3g} and edge correlations up to "
                f"{self.strongest:g}, every correlation must be at least {self.least:.3g}, which edges of "
                f"{self.weakest:g} ensure up to a diameter of {steps}. Nodes {self.ledger.label(centre)} and "
                f"{self.ledger.label(nodes[distances.argmax()])} have less. Use a more accurate oracle or, with "
                f"samples at hand, {spell('fit', method='tree')}."
            )

    def confirm(self, pairs: Pairs) -> None:
        """The edges must lie within their bounds, and the two ends of the tree within sight of each other."""
        sizes, slack = np.abs(self.ledger.entries(*pairs.T)), 2 * self.error + 1e-12
        for edge in np.flatnonzero((sizes < self.weakest - slack) | (sizes > self.strongest + slack)):
            first, second = (self.ledger.label(node) for node in pairs[edge])
            raise AssumptionError(
                f"The edge ({first}, {second}) has a correlation of size {sizes[edge]:.4g}, outside "
                f"{spell(edge_correlations=(self.weakest, self.strongest))}. Widen the bounds, if the graph is a tree."
            )
        nodes, end = np.arange(self.ledger.n_nodes), 0
        for _ in range(2):  # The node farthest from any node is an end of the tree.
            distances = self.ledger.distances(nodes, np.full_like(nodes, end))
            self.require_visible(end, nodes, distances)
            end = int(distances.argmax())


def s_central(ledger: Ledger, piece: Ints, tests: ExactTests, rng: np.random.Generator) -> int:
    """The node that separates the most pairs of a sample, which estimates the least sum of squared branch sizes."""
    if len(piece) <= 2:
        return int(piece[0])
    sample = rng.choice(len(piece), sample_size(len(piece)), replace=False)
    distances = ledger.distances(np.repeat(piece, len(sample)), np.tile(piece[sample], len(piece)))
    return int(piece[most_central(distances.reshape(len(piece), -1), sample, tests.separates)[0]])


def _branches(ledger: Ledger, piece: Ints, centre: int, tests: ExactTests) -> list[tuple[int, Ints]]:
    """Each neighbour of the centre, with its branch. The nearest node in no branch yet is the next neighbour."""
    rest = piece[piece != centre]
    distances = ledger.distances(rest, np.full_like(rest, centre))
    tests.require_visible(centre, rest, distances)
    order = np.argsort(distances, kind="stable")
    rest, distances = rest[order], distances[order]
    branches = []
    while len(rest):
        beyond = tests.separates(distances[:1], ledger.distances(rest, np.full_like(rest, rest[0])), distances)
        beyond[0] = True
        branches.append((int(rest[0]), rest[beyond]))
        rest, distances = rest[~beyond], distances[~beyond]
    return branches
