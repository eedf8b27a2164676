"""A least-squares fit with its standard errors (Theorem 7), from which entries can be removed cheaply.

To first order the error in coordinate e is -<Z_e, E W - W E>, where E is the error in K and Z_e is
the commutator of K with row e of the inverse Gram matrix. Removing an entry is a rank-one update of
that inverse and of the stack Z, so no N^2 x N^2 matrix is ever formed or inverted.
"""

import numpy as np

from undergraph.arrays import Floats, Mask
from undergraph.commutator.entries import Entries
from undergraph.commutator.estimate import EntryNoise, MatrixEstimate
from undergraph.commutator.regression import checked_gram, constrained_solution
from undergraph.compiled import summing_kernel

_CHUNK_CELLS = 2**16
"""The stack is handled in pieces that stay in the processor's cache."""
_LOST_DIGITS = 1e-5
"""Once updates have shrunk the inverse by this factor, rounding shows, and it is computed afresh."""


class ShrinkingFit:
    """`active` indexes the entries still in the support, in no fixed order; every result is aligned with it."""

    def __init__(self, estimate: MatrixEstimate, entries: Entries, constraint: Floats) -> None:
        self.gram = checked_gram(entries, estimate.matrix)
        self.active = np.arange(len(entries))
        self._estimate, self._entries = estimate, entries
        self._constraint = entries.coordinates(constraint)
        self._symmetric = not entries.directed and np.array_equal(estimate.matrix, estimate.matrix.T)
        self._cells = np.ravel_multi_index(tuple(entries.pairs.T), estimate.matrix.shape)
        self._heights = entries.height / np.where(entries.is_loop & (not entries.directed), 2, 1)
        self._solve()

    def _solve(self) -> None:
        active = self.active
        self.solution, inverse = constrained_solution(self.gram[np.ix_(active, active)], self._constraint[active])
        self._inverse = np.ascontiguousarray(inverse)
        stack = self._entries.subset(active).commutators(self._estimate.matrix, inverse)
        self._stack = np.ascontiguousarray(self._estimate.noise.rotate(stack)).reshape(len(active), -1)
        self._fresh_trace = float(np.trace(inverse))

    def variances(self) -> Floats:
        """Of each coordinate of `solution`, with the fitted W and the estimated K plugged in."""
        noise, n_nodes = self._estimate.noise, self._entries.n_nodes
        weights = np.zeros((n_nodes, n_nodes))
        weights.ravel()[self._cells[self.active]] = self.solution * self._heights[self.active]
        turned = noise.rotate(weights.T if self._entries.directed else weights + weights.T)
        variances = np.empty(len(self.active))
        step = max(1, _CHUNK_CELLS // n_nodes**2)
        for start in range(0, len(variances), step):
            out = variances[start : start + step]
            stack = self._stack[start : start + len(out)].reshape(-1, n_nodes, n_nodes)
            product = (stack.reshape(-1, n_nodes) @ turned).reshape(stack.shape)
            if self._symmetric and isinstance(noise, EntryNoise):
                _symmetrised_squares(product, noise.spread, out)
            else:
                loadings = noise.loadings(product - turned @ stack)
                np.einsum("ij,ij->i", loadings, loadings, out=out)
        return variances

    def removable(self) -> Mask:
        """False for an entry without which the normalisation could not hold."""
        carries = self._constraint[self.active] != 0
        return ~carries if np.count_nonzero(carries) == 1 else np.ones(len(carries), bool)

    def remove(self, position: int) -> None:
        size = len(self.active)
        trace = _eliminate(self._inverse, self._stack, self.solution, size, position)
        self.active[position] = self.active[-1]
        self.active, self.solution = self.active[:-1], self.solution[:-1]
        if not trace > _LOST_DIGITS * self._fresh_trace:
            self._solve()


@summing_kernel
def _symmetrised_squares(products: Floats, spread: Floats, out: Floats) -> None:
    """The squared norm of (P + P') * spread for each P: with Z antisymmetric, Z W - W Z is Z W + (Z W)'."""
    for e in range(len(products)):
        total = 0.0
        for i in range(len(spread)):
            total += 4 * (products[e, i, i] * spread[i, i]) ** 2
            for j in range(i):
                total += (products[e, i, j] + products[e, j, i]) ** 2 * (spread[i, j] ** 2 + spread[j, i] ** 2)
        out[e] = total


@summing_kernel
def _eliminate(inverse: Floats, stack: Floats, solution: Floats, size: int, gone: int) -> float:
    """Hold one coordinate at zero, move the last into its place, and return the inverse's new trace."""
    pivot_row, pivot_stack, trace = inverse[gone], stack[gone], 0.0
    for e in range(size):
        if e != gone:
            factor, row, cells = pivot_row[e] / pivot_row[gone], inverse[e], stack[e]
            solution[e] -= factor * solution[gone]
            for f in range(size):
                row[f] -= factor * pivot_row[f]
            for cell in range(len(cells)):
                cells[cell] -= factor * pivot_stack[cell]
            trace += row[e]
    last = size - 1
    solution[gone] = solution[last]
    for cell in range(len(pivot_stack)):
        pivot_stack[cell] = stack[last, cell]
    for f in range(size):
        pivot_row[f] = inverse[last, f]
    for e in range(size):
        inverse[e, gone] = inverse[e, last]
    return trace
