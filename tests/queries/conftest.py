import numpy as np
import pytest

from undergraph.oracles import Oracle


class Recorder:
    """Wraps an oracle, and notes every pair that it is asked."""

    def __init__(self, truth, fail_after=np.inf):
        self.truth, self.fail_after, self.pairs = truth, fail_after, []
        self.oracle = Oracle(self.answer, truth.n_nodes, logarithmic=truth.logarithmic)

    def answer(self, rows, columns):
        if len(self.pairs) >= self.fail_after:
            raise KeyboardInterrupt
        self.pairs += [frozenset(pair) for pair in zip(rows.tolist(), columns.tolist(), strict=True)]
        return self.truth(rows, columns)


@pytest.fixture
def recorder():
    return Recorder


@pytest.fixture
def assert_exact():
    def check(result, truth):
        assert ((result.precision != 0) != (truth.precision != 0)).nnz == 0
        assert abs(result.precision - truth.precision).max() < 1e-10
        assert abs(result.adjacency - truth.adjacency).max() < 1e-10

    return check


@pytest.fixture
def chain():
    """The covariance of a chain whose neighbours have a correlation with many digits."""
    return lambda n_nodes: (0.6 + 1 / 700) ** np.abs(np.subtract.outer(np.arange(n_nodes), np.arange(n_nodes)))
