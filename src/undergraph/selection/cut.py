"""From probabilities to a set of edges."""

from dataclasses import replace

import numpy as np

from undergraph.arrays import Floats, Mask
from undergraph.problem import GraphEstimate


def select(probability: Floats, fdr: float | None = None) -> Mask:
    """Keep the pairs likelier than not or, with `fdr`, the most pairs whose expected false share is within it.

    An `fdr` cut never admits a pair below probability 1/2 merely because many certain edges leave room for it.
    """
    keep = probability > 0.5
    if fdr is not None:
        order = np.argsort(-probability, kind="stable")
        false_share = np.cumsum(1 - probability[order]) / np.arange(1, len(order) + 1)
        keep[order[false_share > fdr]] = False
    return keep


def cut(estimate: GraphEstimate, fdr: float | None) -> GraphEstimate:
    """Keep the edges that `select` does. The model, with its filter and precision, stays as it was fitted."""
    if estimate.probability is None or (keep := select(estimate.probability, fdr)).all():
        return estimate
    aligned = ("pairs", "lag", "weight", "std_error", "probability", "frequency")
    return replace(
        estimate, **{name: values[keep] for name in aligned if (values := getattr(estimate, name)) is not None}
    )
