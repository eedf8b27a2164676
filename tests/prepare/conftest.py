import numpy as np
import pytest

import undergraph as ug
from undergraph.simulate import mess

NARROW, WIDE = 8, 520


class Chain:
    """Columns with correlation 0.6^|i-j|, whose graph is a chain."""

    def __init__(self, size, n_rows=500):
        self.size = size
        self.rng = np.random.default_rng(size)
        self.samples = mess.autocorrelated(self.rng.standard_normal((size, n_rows)), self.rng, 0.6).T.copy()

    def beside(self, *columns):
        return np.column_stack([self.samples, *columns])

    def errors(self, recovery):
        """Wrong edges, leaving out those that join a derived column to its twin."""
        searched = recovery.edges[recovery.edges["std_error"] > 0]
        found = {tuple(sorted(pair)) for pair in searched[["source", "target"]].to_numpy().tolist()}
        return len(found ^ {(node, node + 1) for node in range(self.size - 1)})

    def recovered_from(self, table, **options):
        """The diagnostics of a default fit, which must find the chain."""
        recovery = ug.fit(table, **options)
        assert self.errors(recovery) <= self.size // 200
        return recovery.diagnostics


@pytest.fixture(params=[NARROW, WIDE], ids=["narrow", "wide"])
def chain(request):
    return Chain(request.param)


@pytest.fixture
def narrow_chain():
    return Chain(NARROW)
