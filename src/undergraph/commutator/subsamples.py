"""Run a fit on random subsets of the observations. Bagging and `stability=` share this."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from undergraph.arrays import Ints
from undergraph.parallel import map_tasks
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
    n_runs = -(-n_rows // run_length)
    n_kept = min(n_runs, max(2, round(share * n_runs)))

    def fit_one(index: int) -> Result:
        kept = np.random.default_rng([options.seed, index]).permutation(n_runs) < n_kept
        return fit_rows(np.flatnonzero(np.repeat(kept, run_length)[:n_rows]))

    tasks = [(index,) for index in range(n_subsamples)]
    return list(map_tasks(fit_one, tasks, options, stage="Subsamples", local=True))
