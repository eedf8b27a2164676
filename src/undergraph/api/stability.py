"""How often each edge survives when half of the rows are left out."""

import math
from collections.abc import Callable
from numbers import Integral

import numpy as np

from undergraph.arrays import Floats, Ints, Pairs, pair_keys
from undergraph.commutator.subsamples import map_subsamples
from undergraph.errors import InputError, spell
from undergraph.problem import Options

MAX_SUBSAMPLES = 10_000


def check_stability(n_subsamples: object, n_rows: int) -> None:
    if not (isinstance(n_subsamples, Integral) and 2 <= int(n_subsamples) <= MAX_SUBSAMPLES):
        raise InputError(
            f"{spell('stability')} must be a number of subsamples from 2 to {MAX_SUBSAMPLES:,}, such as 50; "
            f"it is {n_subsamples!r}."
        )
    if n_rows < 10:
        raise InputError(
            f"{spell('stability')} refits on half of the rows, so it needs at least 10; there are {n_rows}."
        )


def edge_frequencies(
    fit_rows: Callable[[Ints], Pairs], n_rows: int, pairs: Pairs, n_subsamples: int, options: Options
) -> Floats:
    """For each of `pairs`, the share of subsamples for which `fit_rows` returns it.

    A subsample is half of the rows, in rising order. They are drawn in runs of consecutive rows, so
    that serial dependence neither hides from the fit nor makes all subsamples alike.
    """
    check_stability(n_subsamples, n_rows)
    keys = pair_keys(pairs)
    run_length = max(1, math.isqrt(n_rows) // 2)
    found = map_subsamples(
        lambda rows: np.isin(keys, pair_keys(fit_rows(rows))), n_rows, n_subsamples, 0.5, options, run_length=run_length
    )
    return np.mean(found, axis=0)
