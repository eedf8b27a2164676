"""Run a fit on random subsets of the observations. Bagging and `stability=` share this."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from undergraph.arrays import Ints
from undergraph.parallel import blas_threads
from undergraph.problem import Options

Result = TypeVar("Result")


def map_subsamples(
    fit_rows: Callable[[Ints], Result],
    n_rows: int,
    n_subsamples: int,
    share: float,
    options: Options,
    *,
    run_length: int = 1,
) -> list[Result]:
    """Call `fit_rows` on the rising indices of a `share` of the rows, drawn without replacement.

    Rows are drawn in runs of `run_length` consecutive ones. The results depend on the seed, never on `n_jobs`.
    """
    import joblib

    n_runs = -(-n_rows // run_length)
    n_kept = min(n_runs, max(2, round(share * n_runs)))

    def fit_one(index: int) -> Result:
        kept = np.random.default_rng([options.seed, index]).permutation(n_runs) < n_kept
        return fit_rows(np.flatnonzero(np.repeat(kept, run_length)[:n_rows]))

    results = []
    with blas_threads(1):
        parallel = joblib.Parallel(min(options.n_jobs, n_subsamples), prefer="threads", return_as="generator")
        for result in parallel(map(joblib.delayed(fit_one), range(n_subsamples))):
            results.append(result)
            options.progress("Subsamples", len(results), n_subsamples)
    return results
