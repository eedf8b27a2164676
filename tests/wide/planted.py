"""What the tests of the wide route share."""

import numpy as np

from undergraph.arrays import symmetric_matrix
from undergraph.covariance import SampleCorrelation
from undergraph.simulate import compare


def correlation_of(samples):
    columns = (samples - samples.mean(axis=0)).T
    return SampleCorrelation(len(samples) - 1, factor=columns / np.linalg.norm(columns, axis=1, keepdims=True))


def counts(estimate, case):
    return compare(symmetric_matrix(estimate.n_nodes, estimate.pairs, estimate.weight), case)


def pair_set(pairs):
    return set(map(tuple, np.sort(pairs, axis=1).tolist()))


def covered(estimate, case):
    """For each true edge found, whether its 95% interval holds the true weight."""
    truth = case.adjacency.toarray()[tuple(estimate.pairs.T)]
    return (np.abs(estimate.weight - truth) <= 1.96 * estimate.std_error)[truth != 0]
