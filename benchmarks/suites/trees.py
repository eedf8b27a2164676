"""Trees behind a non-monotone filter.

The filter is (1 + t/2 + 3t²/2)², under which nodes two steps apart correlate about as much as neighbours, or more.
A node and its neighbours then look like a clique, and any of them can pass for the centre.
"""

from collections.abc import Iterator

import undergraph as ug
from benchmarks.harness import Row, Settings, share_row


def non_monotone(settings: Settings) -> Iterator[Row]:
    """Random trees of 30 nodes.

    The share of default fits to `ug.simulate.filtered("non-monotone", "tree")` with at most 2 false or missed edges.
    """
    rng = settings.rng("non-monotone", "tree")
    truths = (
        ug.simulate.filtered("non-monotone", "tree", n_nodes=30, n_samples=5000, rng=rng)
        for _ in range(settings.pick(100, 5))
    )
    yield share_row("n=5,000", [ug.simulate.compare(ug.fit(truth.samples), truth).errors <= 2 for truth in truths], 0.9)


PARTS = [non_monotone]
