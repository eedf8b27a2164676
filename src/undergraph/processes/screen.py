"""Cheap signs of random gaps in a series, without which the dear search for them is not made."""

import numpy as np
from scipy.special import chdtrc, ndtri

from undergraph.lags import LagEstimate, Series
from undergraph.lags.shocks import SIGNIFICANCE
from undergraph.problem import GoodnessOfFit
from undergraph.processes.evidence import Regression


def objection_to_gaps(series: Series, regular: LagEstimate, regression: Regression, *, constant_sum: bool) -> str:
    """Why the rows cannot show gaps, or nothing. `regression` is of each row on the last.

    Under gaps that regression is f(W). It holds the paths of two steps along the links or, if W is symmetric, each
    link's reverse; and it leaves nothing for earlier rows to predict.
    A constant sum hides a level that earlier rows do predict, and is only fitted with a symmetric W.
    """
    directed = not constant_sum
    if directed and regular.order > 1 and _second_lag(series).is_contradicted:
        return "rows before the last also predict the next"
    links = regular.first_lag.toarray() * ~np.eye(len(regression.estimate), dtype=bool)
    patterns = [links.T, *[links @ links * ~np.eye(len(links), dtype=bool)] * directed]
    std_error = regression.std_error if directed else regression.n_samples**-0.5
    for pattern in patterns:
        expected = pattern / std_error
        if np.vdot(expected, regression.estimate / std_error) > -ndtri(SIGNIFICANCE) * np.linalg.norm(expected):
            return ""
    return "links are not mutual, and no effect skips a node"


def _second_lag(series: Series) -> GoodnessOfFit:
    """Test each column's partial correlation with its own value two rows earlier, given the row between."""
    lagged = series.lagged(2)
    basis = np.linalg.qr(lagged.factor[1].T)[0]
    now, earlier = lagged.factor[::2] - lagged.factor[::2] @ basis @ basis.T
    squares = np.vecdot(now, earlier) ** 2 / (np.vecdot(now, now) * np.vecdot(earlier, earlier) + 1e-30)
    statistic = (lagged.n_samples - len(now)) * float(squares @ lagged.seen**2)
    return GoodnessOfFit(statistic / len(now), float(chdtrc(len(now), statistic)))
