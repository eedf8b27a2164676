import numpy as np
import pytest
from scipy.linalg import expm


@pytest.fixture
def planted():
    """A function that draws (W, K, samples): W is well identified by its eigenspaces, and K = exp(W)."""

    def draw(n_nodes, n_samples, seed=0, density=0.5):
        rng = np.random.default_rng(seed)
        shape = (n_nodes, n_nodes)
        while True:
            upper = np.triu((rng.random(shape) < density) * rng.uniform(0.6, 1, shape) * rng.choice([-1, 1], shape), 1)
            values, vectors = np.linalg.eigh(upper + upper.T)
            if np.diff(values).min() > 0.05 and np.linalg.matrix_rank(vectors**2, 0.02) == n_nodes - 1:
                break
        weights = (upper + upper.T) / np.abs(values).max()
        matrix = expm(weights)
        matrix = (matrix + matrix.T) / 2
        return weights, matrix, rng.standard_normal((n_samples, n_nodes)) @ np.linalg.cholesky(matrix).T

    return draw
