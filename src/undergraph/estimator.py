"""`fit` as a scikit-learn covariance estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from undergraph.api.options import NamedPairs
from undergraph.api.samples import fit
from undergraph.arrays import Floats
from undergraph.present.gaussian import GaussianOnDemand
from undergraph.tables import Table


class GraphRecovery(EmpiricalCovariance):
    """Estimate a graph and its covariance, in place of ``GraphicalLassoCV``. Every column is a node.

    Parameters
    ----------
    method, fdr, forbidden, required, nonnegative, factors, n_jobs
        As for `undergraph.fit`. Pairs hold a frame's column names, or an array's column numbers.
    transform_columns
        The ``transform`` option of `undergraph.fit`.
    random_state
        A seed or generator. Fits are deterministic without one.

    Attributes
    ----------
    result_ : Recovery
        The whole result, with its edge table, summary and plots.
    adjacency_ : sparse array of shape (n_features, n_features)
    location_ : array of shape (n_features,)
    covariance_, precision_ : arrays of shape (n_features, n_features)
        In the data's units, formed on first use. A column that is constant, or that other columns
        determine, has zeros in `precision_` and takes no part in `score` or `mahalanobis`.

    Examples
    --------
    >>> import undergraph as ug
    >>> samples = ug.simulate.filtered("heat", n_nodes=20).samples
    >>> ug.GraphRecovery().fit(samples).precision_.shape
    (20, 20)
    """

    def __init__(
        self,
        *,
        method: str = "auto",
        fdr: float | None = None,
        forbidden: NamedPairs = None,
        required: NamedPairs = None,
        nonnegative: bool = False,
        factors: int | None = None,
        transform_columns: bool = True,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.method = method
        self.fdr = fdr
        self.forbidden = forbidden
        self.required = required
        self.nonnegative = nonnegative
        self.factors = factors
        self.transform_columns = transform_columns
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Rows are samples, and NaN marks an empty cell."""
        rows = self._rows(X, ensure_min_samples=2, ensure_min_features=2)
        options = self.get_params()
        seed = options.pop("random_state")
        options["rng"] = int(seed.randint(2**31 - 1)) if isinstance(seed, np.random.RandomState) else seed
        options["transform"] = options.pop("transform_columns")
        names = tuple(getattr(X, "columns", range(rows.shape[1])))
        self.result_ = fit(Table(rows, names), progress=False, **options)
        self.adjacency_ = self.result_.adjacency
        self._gaussian = GaussianOnDemand(self.result_, rows)
        self.location_ = self._gaussian.location
        return self

    @property
    def covariance_(self) -> Floats:
        check_is_fitted(self)
        return self._gaussian.get().covariance

    @property
    def precision_(self) -> Floats:
        check_is_fitted(self)
        return self._gaussian.get().precision

    def get_precision(self) -> Floats:
        """The same as `precision_`."""
        return self.precision_

    def mahalanobis(self, X: ArrayLike) -> Floats:
        """Each row's squared Mahalanobis distance from `location_`, over the cells that it has."""
        check_is_fitted(self)
        return self._gaussian.get().distances_and_densities(self._rows(X, reset=False))[0]

    def score_samples(self, X: ArrayLike) -> Floats:
        """Each row's Gaussian log-likelihood, over the cells that it has."""
        check_is_fitted(self)
        return self._gaussian.get().distances_and_densities(self._rows(X, reset=False))[1]

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The mean log-likelihood of a row, on the scale of scikit-learn's covariance estimators."""
        return float(self.score_samples(X).mean())

    def _rows(self, X: ArrayLike, **checks: Any) -> Floats:
        return validate_data(self, X, dtype=(np.float64, np.float32), ensure_all_finite="allow-nan", **checks)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
