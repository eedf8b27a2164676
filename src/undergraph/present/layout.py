"""Place nodes in the plane so that distances on the page follow distances in the graph.

Each component starts from classical scaling and is refined by stress majorisation. A large one
keeps only the distances to its near neighbours and to a few pivots, so the cost is linear in its size.
A large bushy tree is drawn in rings instead. Points are complex numbers, and an edge is about one unit long.
"""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, connected_components, dijkstra
from scipy.spatial import KDTree

from undergraph.arrays import Floats, Pairs, symmetric_matrix

Points = NDArray[np.complex128]

_ALL_PAIRS_NODES = 300
_PIVOTS = 48
_SECOND_NEIGHBOURS = 16
_ASPECT = 1.4
_GAP = 1.0


def layout(n_nodes: int, pairs: Pairs) -> Floats:
    """Coordinates of shape (nodes, 2). Components are packed side by side, largest first."""
    links = symmetric_matrix(n_nodes, pairs, np.ones(len(pairs)))
    links.data[:] = 1
    _, component = connected_components(links, directed=False)
    sizes = np.bincount(component)
    members = sorted(np.split(np.argsort(component, kind="stable"), np.cumsum(sizes)[:-1]), key=len, reverse=True)
    known: dict[bytes, Points] = {}
    pieces = []
    for nodes in members:
        if len(nodes) <= 2:
            pieces.append(np.arange(len(nodes), dtype=complex))
            continue
        part = links[nodes][:, nodes]
        shape = part.indptr.tobytes() + part.indices.tobytes()
        if shape not in known:
            known[shape] = _coiled_if_thin(_lying_flat(_spread(_component_layout(part))))
        pieces.append(known[shape])
    points = np.empty(n_nodes, complex)
    points[np.concatenate(members)] = np.concatenate(_packed(pieces))
    return np.column_stack([points.real, points.imag])


def _component_layout(links: sp.csr_array) -> Points:
    n_nodes, rng = links.shape[0], np.random.default_rng(0)
    if n_nodes <= _ALL_PAIRS_NODES:
        distances = dijkstra(links)
        sources, targets = np.nonzero(distances)
        lengths = distances[sources, targets]
        weights = lengths**-2
        n_steps = min(8 * n_nodes, 150)
    else:
        pivots, distances = _pivot_distances(links)
        reach = distances.max(axis=0)
        if links.nnz < 2.1 * n_nodes and reach.min() < np.sqrt(n_nodes):
            return _radial_tree(links, int(reach.argmin()))
        sources, targets, lengths, weights = _sparse_terms(links, pivots, distances, rng)
        n_steps = 50
    points = _classical_scaling(distances)
    points *= np.sum(weights * lengths**2) / np.sum(weights * lengths * np.abs(points[sources] - points[targets]))
    points += 0.2 * (rng.standard_normal(n_nodes) + 1j * rng.standard_normal(n_nodes))

    weights = weights / np.bincount(sources, weights)[sources]
    firsts = np.searchsorted(sources, np.arange(n_nodes))
    weights, lengths, points = weights.astype(np.float32), lengths.astype(np.float32), points.astype(np.complex64)
    move = np.zeros_like(points)
    for _ in range(n_steps):
        apart = points[sources] - points[targets]
        pull = apart * (weights * (lengths / (np.abs(apart) + np.float32(1e-6)) - 1))
        move = 0.7 * move + np.add.reduceat(pull, firsts)
        points += move
    return points.astype(complex)


def _radial_tree(links: sp.csr_array, centre: int) -> Points:
    """Rings around the centre, with a wedge for each branch. Stress would pile a bushy tree's branches up."""
    order, parent = (array.tolist() for array in breadth_first_order(links, centre))
    leaves, depth, start, used = np.zeros((4, len(order)))
    for node in order[:0:-1]:
        leaves[node] = max(leaves[node], 1)
        leaves[parent[node]] += leaves[node]
    for node in order[1:]:
        above = parent[node]
        depth[node], start[node] = depth[above] + 1, start[above] + used[above]
        used[above] += leaves[node]
    ring = depth.astype(int)
    share = np.cumsum(np.bincount(ring)) / len(order)
    radius = (0.7 * np.sqrt(share[ring]) + 0.3 * depth / depth.max()) * 0.6 * np.sqrt(len(order))
    return radius * (ring > 0) * np.exp(2j * np.pi * (start + leaves / 2) / leaves[centre])


def _spread(points: Points) -> Points:
    """Push apart the nodes that crowd each other, until each has a share of the area."""
    points = points - points.mean()
    area_each = 4 * np.pi * np.sqrt(np.linalg.det(np.cov(points.real, points.imag) + np.eye(2))) / len(points)
    room = min(0.6, 0.87 * np.sqrt(area_each))
    if area_each < 0.15:  # A small world: most nodes sit in its core. Fill a disc evenly instead.
        rank = np.abs(points).argsort().argsort()
        points, room = 0.45 * np.sqrt(rank + 0.5) * np.exp(1j * np.angle(points)), 0.6
    move = np.zeros_like(points)
    for _ in range(40):
        plane = np.column_stack([points.real, points.imag])
        nearest = KDTree(plane).query(plane, k=min(7, len(points)))[1][:, 1:]
        apart = points[:, None] - points[nearest]
        push = apart * np.maximum(room / (np.abs(apart) + 1e-9) - 1, 0)
        if not push.any():
            break
        move = 0.7 * move + 0.25 * push.sum(axis=1)
        points = points + move
    return points


def _pivot_distances(links: sp.csr_array) -> tuple[list[int], Floats]:
    """Pivots that lie far from each other, and their distances to all the nodes."""
    pivots, rows, nearest = [], [], np.full(links.shape[0], np.inf)
    for _ in range(_PIVOTS):
        pivots.append(int(nearest.argmax()))
        rows.append(dijkstra(links, indices=pivots[-1]))
        nearest = np.minimum(nearest, rows[-1])
    return pivots, np.array(rows)


def _sparse_terms(
    links: sp.csr_array, pivots: list[int], distances: Floats, rng: np.random.Generator
) -> tuple[Floats, ...]:
    """Sources in rising order, with targets, lengths and weights. A pivot speaks for the nodes around it."""
    n_nodes, degree = links.shape[0], np.diff(links.indptr)

    def step(nodes: Floats) -> Floats:
        return links.indices[links.indptr[nodes] + rng.integers(degree[nodes])]

    starts = np.repeat(np.arange(n_nodes), _SECOND_NEIGHBOURS)
    walked = sp.csr_array((np.ones(len(starts)), (starts, step(step(starts)))), shape=links.shape)
    second = (walked > 0) > (links + sp.eye_array(n_nodes) > 0)
    near = sp.coo_array(links + 2 * second)
    region = np.bincount(distances.argmin(axis=0), minlength=_PIVOTS)
    pivot, node = np.nonzero(distances > 1)
    far = distances[pivot, node]
    terms = (
        np.concatenate([near.coords[0], node]),
        np.concatenate([near.coords[1], np.array(pivots)[pivot]]),
        np.concatenate([near.data, far]),
        np.concatenate([near.data**-2, np.minimum(np.minimum(region[pivot], n_nodes / _PIVOTS), far) / far**2]),
    )
    order = np.argsort(terms[0], kind="stable")
    return tuple(term[order] for term in terms)


def _classical_scaling(distances: Floats) -> Points:
    squares = distances**2
    squares = squares - squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(squares @ squares.T)
    x, y = vectors[:, [-1, -2]].T @ squares / (np.abs(values[[-1, -2], None]) ** 0.25 + 1e-6)
    return x + 1j * y


def _lying_flat(points: Points) -> Points:
    """Turn by the angle that gives the smallest box that is wider than high, and move its corner to 0."""
    turned = points * np.exp(1j * np.radians(np.arange(180)))[:, None]
    width, height = np.ptp(turned.real, axis=1) + 1, np.ptp(turned.imag, axis=1) + 1
    points = turned[np.argmin(np.where(width >= height, width * height, np.inf))]
    return points - complex(points.real.min(), points.imag.min())


def _coiled_if_thin(points: Points) -> Points:
    """A long chain would be one unreadable line, so it is wound into a spiral."""
    pitch = points.imag.max() + 2
    if points.real.max() < 10 * pitch:
        return points
    angle = np.sqrt(4 * np.pi * points.real / pitch + (2 * np.pi) ** 2)
    return _lying_flat((pitch * angle / (2 * np.pi) + points.imag) * np.exp(1j * angle))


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
