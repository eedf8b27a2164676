"""Every variable's regression on its neighbours, and what the regressions at its two ends say about a pair.

A variable's *block* is itself followed by its neighbours. The inverse of the block's correlation
matrix holds its regression, and gives the regression without any one neighbour at no further cost.
"""

import math

import numpy as np

from undergraph.arrays import Floats, Ints, Mask, Pairs
from undergraph.compiled import kernel, summing_kernel
from undergraph.covariance import SampleCorrelation
from undergraph.limits import MATRIX_NODES
from undergraph.parallel import Shared, fits_on_workers, map_tasks, row_blocks, spans
from undergraph.problem import Options
from undergraph.wide.vectors import LANES, aligned_zeros, combination_dot, row_dot

_MAX_NEIGHBOURS = 40
_ONE = 32_000
_UNIT = 1 / _ONE**2
_RIDGE = 1e-10
_OPERATIONS_PER_TASK = 3e7
_TASKS_FOR_CLUSTER = 16


def stored_matrix(correlation: SampleCorrelation) -> Floats | None:
    """The correlation matrix, if it exists already or is small."""
    if correlation.n_nodes <= MATRIX_NODES or correlation.holds_matrix:
        return np.ascontiguousarray(correlation.matrix, float)
    return None


def _read_only(array: Floats) -> Floats:
    """Numba compiles anew for read-only arrays, such as mapped files; so all matrices are made to look alike."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _fixed_point(factor: Floats, options: Options) -> Ints:
    """The factor in 16 bits. Dot products wait on memory, so this halves their time; and their sums are exact."""
    rounded = aligned_zeros(len(factor), -(-factor.shape[1] // LANES) * LANES, np.int16)

    def convert(rows: slice) -> None:
        rounded[rows, : factor.shape[1]] = np.rint(factor[rows] * np.float32(_ONE))

    parts = row_blocks(*factor.shape)
    list(map_tasks(convert, [(rows,) for rows in parts], options, local=True))
    return rounded


class Regressions:
    """The regressions of one graph. A *hub* has more than `capacity` neighbours, and uses only its clearest ones."""

    def __init__(self, correlation: SampleCorrelation, options: Options) -> None:
        n_nodes, matrix = correlation.n_nodes, stored_matrix(correlation)
        self.n_samples, self.options = correlation.n_samples, options
        self.matrix = _read_only(np.empty((0, 0)) if matrix is None else matrix)
        self.factor = _fixed_point(correlation.factor, options) if matrix is None else np.empty((0, 0), np.int16)
        self.capacity = max(1, min(n_nodes - 1, int(self.n_samples / 5), max(_MAX_NEIGHBOURS, 20_000 // n_nodes)))
        self.degree = np.zeros(n_nodes, np.int64)
        self.blocks = np.empty((n_nodes, self.capacity + 1), np.int32)
        self.blocks[:, 0] = np.arange(n_nodes)
        self._start = np.arange(n_nodes)
        self._room = np.ones(n_nodes, np.int64)
        self._inverses = np.ones(32 * n_nodes)
        self._used = n_nodes
        self._shared_factor = Shared(self.factor)

    def update(self, changed: Mask, edges: Pairs) -> None:
        """Redo the regressions of the `changed` nodes. `edges` include all of theirs, the clearest first."""
        nodes = np.flatnonzero(changed)
        self.degree[nodes] = 0
        self._used = _enlist(edges, changed, nodes, self.degree, self.blocks, self._start, self._room, self._used)
        if self._used > len(self._inverses):
            self._inverses = np.concatenate([self._inverses, np.empty(self._used - len(self._inverses) // 2)])
        parts = self._parts(len(nodes))
        if len(parts) == 1:
            _invert_blocks(*self._state(), nodes)
        else:
            tasks = [(*self._state(), nodes[part]) for part in parts]
            list(map_tasks(_invert_blocks, tasks, self.options, local=True))

    def scores(self, pairs: Pairs, stage: str = "") -> Floats:
        """For each pair, edge or not, a z-score given the rest of the graph and its unit: shape (pairs, 2).

        Their product estimates the partial correlation, where that is small.
        """
        return self._over_pairs(2, pairs, stage)

    def ends(self, edges: Pairs) -> Floats:
        """Shape (edges, 7). For each end in turn, given its other neighbours: the pair's correlation, the
        end's variance and the far end's variance. Last, the covariance of the two far ends' residuals.
        """
        return self._over_pairs(7, edges, "Estimating weights")

    def _state(self) -> tuple[Floats, Ints, Ints, Ints, Ints, Floats]:
        return self.matrix, self.factor, self.blocks, self.degree, self._start, self._inverses

    def _parts(self, count: int) -> list[slice]:
        if count <= 2000:
            return [slice(0, count)]
        size = 2 + self.degree.mean()
        return spans(count, max(2000, int(_OPERATIONS_PER_TASK / (size * (4 * size + self.factor.shape[1] / 4)))))

    def _over_pairs(self, n_outputs: int, pairs: Pairs, stage: str) -> Floats:
        parts, state, client = self._parts(len(pairs)), self._state(), self.options.client
        if len(parts) == 1:
            return _examined(pairs, n_outputs, self.n_samples, *state)
        remote = client is not None and len(parts) >= _TASKS_FOR_CLUSTER and len(self.matrix) == 0
        remote = remote and fits_on_workers(sum(array.nbytes for array in state), client)
        shared = self.matrix, self._shared_factor, *map(Shared, state[2:])
        tasks = [(pairs[part], n_outputs, self.n_samples, *shared) for part in parts]
        return np.concatenate(list(map_tasks(_examined, tasks, self.options, stage=stage, local=not remote)))


def _examined(pairs: Pairs, n_outputs: int, n_samples: float, *state: Floats) -> Floats:
    matrix, factor, blocks, degree, start, inverses = state
    out, weights, ends = np.empty((len(pairs), n_outputs)), np.empty((3, blocks.shape[1])), np.empty((2, 4))
    _examine(pairs, n_samples, _read_only(matrix), factor, blocks, degree, start, inverses, weights, ends, out)
    return out


@kernel
def _enlist(
    edges: Pairs, changed: Mask, nodes: Ints, degree: Ints, blocks: Ints, start: Ints, room: Ints, used: int
) -> int:
    """Refill the changed blocks, and move those that outgrew their room to the end; returns the new end."""
    width = blocks.shape[1]
    for e in range(len(edges)):
        for side in range(2):
            node = edges[e, side]
            if changed[node]:
                degree[node] += 1
                if degree[node] < width:
                    blocks[node, degree[node]] = edges[e, 1 - side]
    for node in nodes:
        size = min(degree[node] + 1, width)
        if size > room[node]:
            room[node] = min(max(size + size // 3, 5), width)
            start[node] = used
            used += room[node] * room[node]
    return used


@summing_kernel
def _invert_blocks(
    matrix: Floats,
    factor: Ints,
    blocks: Ints,
    degree: Ints,
    start: Ints,
    inverses: Floats,
    nodes: Ints,
) -> None:
    """Gauss-Jordan elimination in place.

    A pivot is a conditional variance, so it is at least the ridge. Where rounding has made a block
    indefinite it is not, and the block starts again with a larger ridge.
    """
    for node in nodes:
        size, base = min(degree[node] + 1, blocks.shape[1]), start[node]
        ridge, done = _RIDGE, 0
        while done < size:
            if done == 0:
                for a in range(size):
                    for b in range(a + 1):
                        first, second = blocks[node, a], blocks[node, b]
                        value = matrix[first, second] if len(matrix) else row_dot(factor, first, factor, second) * _UNIT
                        inverses[base + a * size + b] = inverses[base + b * size + a] = value + ridge * (a == b)
            lead = base + done * size
            if inverses[lead + done] < ridge / 2:
                ridge, done = 30 * ridge, 0
                continue
            scale = 1 / inverses[lead + done]
            inverses[lead + done] = 1.0
            for c in range(size):
                inverses[np.uint64(lead + c)] *= scale
            for b in range(size):
                if b != done:
                    row = base + b * size
                    multiple = inverses[row + done]
                    inverses[row + done] = 0.0
                    for c in range(size):
                        inverses[np.uint64(row + c)] -= multiple * inverses[np.uint64(lead + c)]
            done += 1


@kernel
def corrected_samples(n_samples: float) -> float:
    """The rows behind the likelihood ratio of a correlation, after Bartlett's correction."""
    return max(n_samples - 1.5, 0.1)


@kernel
def _z_score(correlation: float, n_samples: float) -> float:
    """The signed root of the likelihood ratio of a correlation."""
    unexplained = max(1 - correlation * correlation, 1e-12)
    return math.copysign(math.sqrt(-corrected_samples(n_samples) * math.log(unexplained)), correlation)


@summing_kernel
def _examine(
    pairs: Pairs,
    n_samples: float,
    matrix: Floats,
    factor: Ints,
    blocks: Ints,
    degree: Ints,
    start: Ints,
    inverses: Floats,
    weights: Floats,
    ends: Floats,
    out: Floats,
) -> None:
    """Fill `out` as `Regressions.scores` or, if it has seven columns, as `Regressions.ends`.

    Let z1 and z2 test the pair given each end's other neighbours, and z12 test the two ends'
    residuals. Let a be the second end's variance given the first end's neighbours, over that given
    its own, and b the reverse. Then (sqrt(a) z1 + sqrt(b) z2 - z12) / sqrt(a + b - 1) is standard
    normal for a non-edge, and close to the score test of the whole likelihood. A hub's regression
    is incomplete, so there only the other end is heard. Between two hubs, and where neither end
    sees anything, the smaller of z1 and z2 stands.

    `ends` and `weights` are work space: each end's three figures with its degrees of freedom, and
    its residual's coefficients.
    """
    width, detailed = blocks.shape[1], out.shape[1] > 2
    for e in range(len(pairs)):
        first, second = pairs[e, 0], pairs[e, 1]
        first_is_hub, second_is_hub = degree[first] >= width, degree[second] >= width
        for side in range(2):
            node, far = pairs[e, side], pairs[e, 1 - side]
            size, base = min(degree[node] + 1, width), start[node]
            own = inverses[base]
            place = 0
            for a in range(1, size):
                if blocks[node, a] == far:
                    place = a
            if degree[node] >= width > degree[far]:
                ends[side, 0], ends[side, 1], ends[side, 2] = 0.0, 1 / own, 1.0
            elif place:
                row = base + place * size
                mixed, other = inverses[row], inverses[row + place]
                scale = 1 / max(own * other - mixed * mixed, 1e-12 * own * other)
                ends[side, 0], ends[side, 1], ends[side, 2] = (
                    -mixed / math.sqrt(own * other),
                    other * scale,
                    own * scale,
                )
                by_own, by_far = (-mixed, own) if detailed else (other, -mixed)
                for a in range(size):
                    weights[side, a] = (by_own * inverses[base + a] + by_far * inverses[row + a]) * scale
            else:
                along = explained = 0.0
                for a in range(size):
                    member = blocks[node, a]
                    value = matrix[far, member] if len(matrix) else row_dot(factor, far, factor, member) * _UNIT
                    weights[2, a], weights[side, a] = value, inverses[base + a] / own
                    along += inverses[base + a] * value
                    total = 0.5 * inverses[base + a * size + a] * value
                    for b in range(a):
                        total += inverses[np.uint64(base + a * size + b)] * weights[2, b]
                    explained += 2 * total * value
                value = matrix[far, far] if len(matrix) else row_dot(factor, far, factor, far) * _UNIT
                variance = max(value - explained, _RIDGE) + along * along / own
                ends[side, 0], ends[side, 1], ends[side, 2] = along / math.sqrt(own * variance), 1 / own, variance
            ends[side, 3] = n_samples - (size - 1 - (place > 0))

        first_left, second_left = ends[0, 3], ends[1, 3]
        z_first, z_second = _z_score(ends[0, 0], first_left), _z_score(ends[1, 0], second_left)
        a_ratio = max(ends[0, 2] / ends[1, 1] * second_left / first_left, 1.0)
        b_ratio = max(ends[1, 2] / ends[0, 1] * first_left / second_left, 1.0)
        joint = not (first_is_hub or second_is_hub) and (detailed or max(abs(z_first), abs(z_second)) > 1.5)
        covariance = 0.0
        if joint and len(matrix):
            for a in range(degree[first] + 1):
                total = 0.0
                for b in range(degree[second] + 1):
                    total += weights[1, b] * matrix[np.uint32(blocks[first, a]), np.uint32(blocks[second, b])]
                covariance += weights[0, a] * total
        elif joint:
            sizes = degree[first] + 1, degree[second] + 1
            covariance = combination_dot(factor, blocks, weights, (first, second), sizes) * _UNIT

        if detailed:
            for a in range(6):
                out[e, a] = ends[a // 3, a % 3]
            out[e, 6] = covariance
            continue
        if joint:
            z_both = _z_score(covariance / math.sqrt(ends[0, 1] * ends[1, 1]), n_samples)
            information = a_ratio + b_ratio - 1
            z = (math.sqrt(a_ratio) * z_first + math.sqrt(b_ratio) * z_second - z_both) / math.sqrt(information)
        elif abs(z_first) < abs(z_second) if first_is_hub == second_is_hub else second_is_hub:
            z, information = z_first, a_ratio
        else:
            z, information = z_second, b_ratio
        out[e, 0], out[e, 1] = z, 1 / math.sqrt(information * n_samples)
