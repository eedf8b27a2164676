"""Say where the observations cannot decide the graph."""

from collections.abc import Iterator

import numpy as np

from undergraph.processes.choice import Timing
from undergraph.processes.objective import ProcessFit
from undergraph.processes.starts import Symmetrised
from undergraph.search import Edges


def doubts(best: ProcessFit, rivals: list[ProcessFit], rough: Symmetrised, edges: Edges, timing: Timing) -> Iterator[str]:
    if not len(edges.pairs) or np.all(edges.probability > 2):
        yield "No edge stands out."
