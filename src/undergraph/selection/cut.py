"""From probabilities to a set of edges."""

import numpy as np

from undergraph.arrays import Floats, Mask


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
