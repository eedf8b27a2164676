"""Single entries of a covariance matrix, from what two nodes share in a rooted forest."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from undergraph.arrays import Floats, Ints
from undergraph.compiled import kernel, summing_kernel
from undergraph.errors import InputError

_MOST_LABELS = 1 << 28


class CommonDepth:
    """The depth of the deepest common ancestor of two nodes, in constant time.

    It is the least depth of a parent among the nodes between the two in depth-first order, which a
    table of minima over ranges of 2^k nodes gives in two look-ups. Parents come before their children, a
    root has the parent -1, and nodes of different trees share the depth 0.
    """

    def __init__(self, parent: Ints, lengths: Ints) -> None:
        self.position, self.depth = _walk(parent, lengths)
        self.minima = np.empty((len(parent).bit_length(), len(parent)), np.int64)
        self.minima[0, self.position] = self.depth - lengths
        for level in range(1, len(self.minima)):
            half = 1 << (level - 1)
            count = len(parent) - 2 * half + 1
            below = self.minima[level - 1]
            np.minimum(below[:count], below[half : half + count], out=self.minima[level, :count])

    def between(self, first: Ints, second: Ints, own_depth: Ints) -> Ints:
        """For two arrays of positions. `own_depth` is the answer where they are equal."""
        return _range_minima(self.minima, first, second, own_depth)


class InverseEntries:
    """Entries of the inverse of a sparse positive definite matrix K = L L'.

    A column of the inverse of L is zero but for the node's ancestors in the elimination tree, and an entry
    is the dot product of two such columns. Memory and time grow with that tree's height: little for small
    treewidth, as the root of n for a grid, and as n for a random regular graph.
    """

    def __init__(self, matrix: sp.csr_array) -> None:
        order = _shallow_order(matrix)
        ordered = sp.csc_array(matrix[order][:, order])
        self._rank = len(order) - 1 - np.argsort(order)  # Last eliminated first, so parents precede children.
        parent = _elimination_tree(ordered.indptr.astype(np.int64), ordered.indices.astype(np.int64))
        self._tree = CommonDepth(np.where(parent < 0, -1, len(order) - 1 - parent)[::-1].copy(), np.ones_like(parent))
        self._starts = np.concatenate([[0], np.cumsum(self._tree.depth)])
        if self._starts[-1] > _MOST_LABELS:
            raise InputError(
                f"An oracle for this graph would take {8 * self._starts[-1] / 1e9:.1f} GB, and the limit is "
                f"{8 * _MOST_LABELS / 1e9:.1f}. Use fewer nodes, or a family of small treewidth."
            )
        factor = _cholesky(ordered)
        starts, rows = factor.indptr.astype(np.int64), factor.indices.astype(np.int64)
        self._labels = _inverse_columns(starts, rows, factor.data, self._starts)

    def __call__(self, rows: Ints, columns: Ints) -> Floats:
        first, second, tree = self._rank[rows], self._rank[columns], self._tree
        shared = tree.between(tree.position[first], tree.position[second], tree.depth[first])
        return _dot_products(self._labels, self._starts[first], self._starts[second], shared)


def _cholesky(matrix: sp.csc_array) -> sp.csc_array:
    try:
        factors = splu(matrix, permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        factors = None
    if factors is None or not (factors.U.diagonal() > 0).all() or (factors.perm_r != np.arange(matrix.shape[0])).any():
        raise InputError("The precision matrix is not positive definite. Raise its diagonal.")
    return sp.csc_array(factors.L @ sp.diags_array(np.sqrt(factors.U.diagonal())))


def _shallow_order(matrix: sp.csr_array) -> Ints:
    """Eliminate many unconnected nodes of low degree at once. Taken one by one, a ladder's tree would be a path."""
    graph = sp.csr_array(matrix != 0)
    nodes, order = np.arange(graph.shape[0]), []
    rng = np.random.default_rng(0)
    while len(nodes) and graph.nnz < 0.5 * len(nodes) ** 2:
        degree = np.diff(graph.indptr)
        score = degree + 2 * rng.random(len(nodes))
        lowest = score == np.minimum.reduceat(score[graph.indices], graph.indptr[:-1])
        chosen = lowest & (degree <= np.median(degree))
        chosen[score.argmin()] = True
        kept = graph[~chosen]
        links = kept[:, chosen]
        graph = sp.csr_array(kept[:, ~chosen] + links @ links.T)
        order.append(nodes[chosen])
        nodes = nodes[~chosen]
    return np.concatenate([*order, nodes])


@kernel
def _walk(parent: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Each node's position in depth-first order, and its depth."""
    size, position, depth = np.ones_like(parent), np.empty_like(parent), np.empty_like(lengths)
    for node in range(len(parent) - 1, -1, -1):
        if parent[node] >= 0:
            size[parent[node]] += size[node]
    free, free_for_roots = np.empty_like(parent), 0
    for node in range(len(parent)):
        if parent[node] < 0:
            position[node], depth[node] = free_for_roots, lengths[node]
            free_for_roots += size[node]
        else:
            position[node], depth[node] = free[parent[node]], depth[parent[node]] + lengths[node]
            free[parent[node]] += size[node]
        free[node] = position[node] + 1
    return position, depth


@kernel
def _range_minima(minima: Ints, first: Ints, second: Ints, own_depth: Ints) -> Ints:
    found = np.empty(len(first), np.int64)
    for index in range(len(first)):
        low, high = min(first[index], second[index]) + 1, max(first[index], second[index]) + 1
        if low == high:
            found[index] = own_depth[index]
        else:
            level = (np.float64(high - low).view(np.int64) >> 52) - 1023  # The exponent: log2, rounded down.
            found[index] = min(minima[level, low], minima[level, high - (1 << level)])
    return found


@kernel
def _elimination_tree(starts: Ints, rows: Ints) -> Ints:
    parent, shortcut = np.full(len(starts) - 1, -1), np.full(len(starts) - 1, -1)
    for column in range(len(parent)):
        for entry in range(starts[column], starts[column + 1]):
            node = rows[entry]
            while 0 <= node < column:
                above, shortcut[node] = shortcut[node], column
                if above < 0:
                    parent[node] = column
                node = above
    return parent


@kernel
def _inverse_columns(starts: Ints, rows: Ints, values: Floats, label_starts: Ints) -> Floats:
    """For each node, last eliminated first, its column of the inverse of L, from the root down to the node."""
    labels, last = np.zeros(label_starts[-1]), len(starts) - 2
    for rank in range(last + 1):
        own, pivot = labels[label_starts[rank] : label_starts[rank + 1]], 1.0
        own[-1] = 1.0
        for entry in range(starts[last - rank], starts[last - rank + 1]):
            above, value = last - rows[entry], values[entry]
            if above == rank:
                pivot = value
            else:
                inherited = labels[label_starts[above] : label_starts[above + 1]]
                for index in range(len(inherited)):
                    own[index] -= value * inherited[index]
        for index in range(len(own)):
            own[index] /= pivot
    return labels


@summing_kernel
def _dot_products(labels: Floats, first: Ints, second: Ints, lengths: Ints) -> Floats:
    products = np.empty(len(first))
    for index in range(len(first)):
        left, right, total = labels[first[index] :], labels[second[index] :], 0.0
        for offset in range(lengths[index]):
            total += left[offset] * right[offset]
        products[index] = total
    return products
