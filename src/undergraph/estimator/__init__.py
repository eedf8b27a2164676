"""`fit` as a scikit-learn covariance estimator."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils import Tags
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted, validate_data

from undergraph.api.options import NamedPairs
from undergraph.api.samples import fit
from undergraph.arrays import Floats
from undergraph.estimator.gaussian import Gaussian
from undergraph.present.model import MAX_DENSE_NODES, check_dense_size
from undergraph.tables import Table

_EAGER_NODES = 200
"""Beyond this, dense matrices cost more than the fit, so a copy of the rows is kept until they are asked for."""


class GraphRecovery(EmpiricalCovariance):
    """Estimate a graph and its covariance, in place of ``GraphicalLassoCV``. Every column is a node.

    Parameters
    ----------
    method, fdr, forbidden, required, nonnegative, factors, n_jobs
        As for `undergraph.fit`. Pairs hold a frame's column names, or an array's column numbers.
    transform_columns
        The ``transform`` option of `undergraph.fit`.
    assume_centered
        Take `location_` as zero, and `covariance_` about zero. The graph does not depend on it.
    random_state
        A seed or generator. Fits are deterministic without one.

    Attributes
    ----------
    result_ : Recovery
        The whole result, with its edge table, summary and plots.
    adjacency_ : sparse array of shape (n_features, n_features)
    location_ : array of shape (n_features,)
    covariance_, precision_ : arrays of shape (n_features, n_features)
        In the data's units, and positive definite. A constant column is given a small variance, and takes no part
        in `score` or `mahalanobis`.

    Examples
    --------
    >>> import undergraph as ug
    >>> samples = ug.simulate.filtered("heat", n_nodes=20).samples
    >>> ug.GraphRecovery().fit(samples).precision_.shape
    (20, 20)
    """

    _law: Any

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
        assume_centered: bool = False,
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
        self.assume_centered = assume_centered
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Rows are samples, and NaN marks an empty cell."""
        rows = self._rows(X, ensure_min_samples=2, ensure_min_features=2)
        options = self.get_params()
        del options["assume_centered"]
        seed = options.pop("random_state")
        options["rng"] = int(seed.randint(2**31 - 1)) if isinstance(seed, np.random.RandomState) else seed
        options["transform"] = options.pop("transform_columns")
        names = tuple(getattr(X, "columns", range(rows.shape[1])))
        self.result_ = fit(Table(rows, names), progress=False, **options)
        self.adjacency_ = self.result_.adjacency
        self.location_ = np.zeros(len(names)) if self.assume_centered else _means(rows)
        if len(names) <= _EAGER_NODES:
            self._law = Gaussian(self.result_, rows, self.location_)
        else:
            self._law = rows.copy() if len(names) <= MAX_DENSE_NODES else None
        return self

    def _gaussian(self) -> Gaussian:
        check_is_fitted(self)
        check_dense_size(len(self.location_))
        if not isinstance(self._law, Gaussian):
            self._law = Gaussian(self.result_, self._law, self.location_)
        return self._law

    @property
    def covariance_(self) -> Floats:
        return self._gaussian().covariance

    @property
    def precision_(self) -> Floats:
        return self._gaussian().precision

    def get_precision(self) -> Floats:
        """The same as `precision_`."""
        return self.precision_

    def mahalanobis(self, X: ArrayLike) -> Floats:
        """Each row's squared Mahalanobis distance from `location_`, over the cells that it has."""
        return self._gaussian().distances_and_densities(self._rows(X, reset=False))[0]

    def score_samples(self, X: ArrayLike) -> Floats:
        """Each row's Gaussian log-likelihood, over the cells that it has."""
        return self._gaussian().distances_and_densities(self._rows(X, reset=False))[1]

    def score(self, X_test: ArrayLike, y: Any = None) -> float:
        """The mean log-likelihood of a row, on the scale of scikit-learn's covariance estimators."""
        return float(self.score_samples(X_test).mean())

    def _rows(self, X: ArrayLike, **checks: Any) -> Any:
        floats = (np.float64, np.float32)
        rows = validate_data(self, X, accept_sparse="csc", dtype=floats, ensure_all_finite="allow-nan", **checks)
        return sp.csc_array(rows) if sp.issparse(rows) else rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _means(rows: Any) -> Floats:
    if sp.issparse(rows):
        return np.asarray(mean_variance_axis(rows.astype(float), axis=0)[0])
    seen = ~np.isnan(rows)
    return np.asarray(np.sum(rows, axis=0, where=seen, dtype=float) / np.maximum(seen.sum(axis=0), 1))
