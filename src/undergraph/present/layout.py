"""Place nodes in the plane, with strongly linked ones close together.

rustworkx's spring layout draws each component. It tangles from a random start, costs the square of the number of
nodes, flings components apart and lets edges cross nodes. So it is given a start and at most `_SPRING_NODES` nodes,
and its drawings are packed and tidied here. Points are complex numbers, and neighbours are about one unit apart.
"""

import numpy as np
import rustworkx as rx
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from undergraph.arrays import Floats, Pairs, symmetric_matrix

Points = NDArray[np.complex128]

_SPRING_NODES = 500
_TIDIED_NODES = 150
"""Larger graphs leave no room to move nodes off the edges."""
_PIVOTS = 50
_ASPECT = 1.4
_GAP = 1.0


def layout(n_nodes: int, pairs: Pairs, weights: Floats) -> Floats:
    """Coordinates of shape (nodes, 2). Components are packed side by side, largest first."""
    apart = pairs[:, 0] != pairs[:, 1]
    pairs, sizes = pairs[apart], np.abs(weights[apart])
    links = symmetric_matrix(n_nodes, pairs, np.maximum(sizes / (sizes.max(initial=0) or 1), 0.1) ** 2)
    _, component = connected_components(links, directed=False)
    ends = np.cumsum(np.bincount(component))[:-1]
    members = sorted(np.split(np.argsort(component, kind="stable"), ends), key=len, reverse=True)
    pieces = [
        np.arange(len(nodes), dtype=complex) if len(nodes) <= 2 else _component(links[nodes][:, nodes])
        for nodes in members
    ]
    points = np.empty(n_nodes, complex)
    points[np.concatenate(members)] = np.concatenate(_packed(pieces))
    if n_nodes <= _TIDIED_NODES:
        points = _off_the_edges(points, np.column_stack(sp.triu(links).nonzero())[: 10 * _TIDIED_NODES])
    return _plane(points)


def _plane(points: Points) -> Floats:
    return np.column_stack([points.real, points.imag])


def _component(links: sp.csr_array) -> Points:
    return _lying_flat(_springs(links) if links.shape[0] <= _SPRING_NODES else _springs_on_cells(links))


def _springs(links: sp.csr_array) -> Points:
    """The library's layout, from classical scaling of the distances to some pivots (Brandes and Pich's PivotMDS)."""
    n_nodes, rng = links.shape[0], np.random.default_rng(0)
    squares = dijkstra(links, indices=rng.permutation(n_nodes)[:_PIVOTS], unweighted=True) ** 2
    squares -= squares.mean(axis=0)
    _, values, vectors = np.linalg.svd(squares - squares.mean(axis=1, keepdims=True), full_matrices=False)
    start = vectors[:2].T * np.sqrt(values[:2])
    start = start / np.abs(start).max() + rng.normal(0, 0.1 / np.sqrt(n_nodes), start.shape)
    upper, graph = sp.triu(links, k=1).tocoo(), rx.PyGraph()
    graph.extend_from_weighted_edge_list(list(zip(*upper.coords, upper.data / upper.data.mean(), strict=True)))
    placed = rx.spring_layout(
        graph, dict(enumerate(start.tolist())), k=n_nodes**-0.5, repulsive_exponent=3, num_iter=150, weight_fn=float
    )
    plane = np.array([placed[node] for node in range(n_nodes)])
    return plane @ [1, 1j] / np.median(KDTree(plane).query(plane, k=2)[0][:, 1])


def _springs_on_cells(links: sp.csr_array) -> Points:
    """Lay out cells of nearby nodes; then draw each node towards its neighbours, and away from those that crowd it."""
    n_nodes, rng = links.shape[0], np.random.default_rng(0)
    seeds = rng.permutation(n_nodes)[:_SPRING_NODES]
    nearest_seed = dijkstra(links.power(-0.5), indices=seeds, min_only=True, return_predecessors=True)[2]
    cell = np.unique(nearest_seed, return_inverse=True)[1]
    belongs = sp.csr_array((np.ones(n_nodes), (np.arange(n_nodes), cell)))
    points = _springs(belongs.T @ links @ belongs)[cell] * np.sqrt(n_nodes / _SPRING_NODES)
    points += rng.standard_normal((n_nodes, 2)) @ [1, 1j]
    move, total = np.zeros_like(points), links.sum(axis=1)
    for pull in np.geomspace(0.5, 0.005, 50):
        apart = points[:, None] - points[KDTree(_plane(points)).query(_plane(points), k=7)[1][:, 1:]]
        push = apart * np.maximum(1 / (np.abs(apart) + 1e-9) - 1, 0)
        move = 0.7 * move + 0.25 * push.sum(axis=1) + pull * (links @ points / total - points)
        points = points + move
    return points


def _off_the_edges(points: Points, pairs: Pairs) -> Points:
    """Push each node and any edge that grazes it apart, so that the edge does not seem to end there."""
    n_nodes = len(points)
    room = max(np.ptp(points.real), _ASPECT * np.ptp(points.imag)) * min(0.02, 0.11 / np.sqrt(n_nodes))
    for _ in range(40):
        start, along = points[pairs[:, 0]], points[pairs[:, 1]] - points[pairs[:, 0]]
        relative = (points[:, None] - start) / along
        beside = np.abs(relative.real - 0.5) < 0.49
        node, edge = np.nonzero(beside & (np.abs(relative.imag) * np.abs(along) < room))
        share, side = relative[node, edge].real, relative[node, edge].imag
        push = 0.4j * along[edge] * (np.copysign(room / np.abs(along[edge]), side) - side)
        apart = points[:, None] - points
        points = points + 0.3 * (apart * np.maximum(3 * room / (np.abs(apart) + 1e-9) - 1, 0)).sum(axis=1)
        np.add.at(points, np.r_[node, pairs[edge, 0], pairs[edge, 1]], np.r_[push, push * (share - 1), -push * share])
    return points


def _lying_flat(points: Points) -> Points:
    """Turn by the angle that gives the smallest box that is wider than high, and move its corner to 0."""
    turned = points * np.exp(1j * np.radians(np.arange(180)))[:, None]
    width, height = np.ptp(turned.real, axis=1) + 1, np.ptp(turned.imag, axis=1) + 1
    points = turned[np.argmin(np.where(width >= height, width * height, np.inf))]
    return points - complex(points.real.min(), points.imag.min())


def _packed(pieces: list[Points]) -> list[Points]:
    """Fill shelves from the top: first beside the largest piece, then below it."""
    boxes = np.array([(piece.real.max(), piece.imag.max()) for piece in pieces]) + _GAP
    (first_width, first_height), area = boxes[0], boxes.prod(axis=1).sum()
    right = max(min(np.sqrt(1.3 * _ASPECT * area), 1.3 * area / first_height), boxes[:, 0].max())
    placed = [pieces[0] - 1j * first_height]
    start = left = first_width
    top = shelf_height = 0.0
    for piece, (width, height) in zip(pieces[1:], boxes[1:].tolist(), strict=True):
        if left > start and (left + width > right or height < shelf_height / 4):
            left, top, shelf_height = start, top + shelf_height, 0.0
        if left == start > 0 and (left + width > right or top >= first_height):
            start, left, top = 0.0, 0.0, max(top, first_height)
        placed.append(piece + complex(left, -top - height))
        left, shelf_height = left + width, max(shelf_height, height)
    return placed
