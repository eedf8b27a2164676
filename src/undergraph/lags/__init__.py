"""Who drives whom: a sparse, directed autoregression with several lags, in which each row is one step."""

from undergraph.lags.fit import LagEstimate, fit_lags
from undergraph.lags.series import Lagged, Series

__all__ = ["LagEstimate", "Lagged", "Series", "fit_lags"]
