"""A result as a Gaussian law for the rows as the user has them.

The fitted model describes the prepared columns: ranked, differenced or cleared of outliers, say.
Where they differ from the raw ones, the model is moved as little as will make it agree with the raw
columns on every variance and every edge. For a Markov model that is the maximum likelihood fit of
the raw columns on the same graph, so the precision keeps its zeros. Any other model has no zeros to
keep, and is then also drawn towards the raw sample covariance, as far as that clearly differs from it.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import orthogonal_mp

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError
from undergraph.present.matching import inverse_and_logdet, match_entries
from undergraph.present.model import MAX_DENSE_NODES, check_dense_size
from undergraph.result import Recovery

_EAGER_NODES = 200
_DETERMINED_RESIDUAL = 0.01


@dataclass(frozen=True)
class Gaussian:
    location: Floats
    covariance: Floats
    precision: Floats
    free: Ints
    """The columns that are neither constant nor determined by others. The law is a density on these."""
    log_determinant: float
    """Of the precision of the free columns."""

    def distances_and_densities(self, rows: Floats) -> tuple[Floats, Floats]:
        """Squared Mahalanobis distances, and log densities. Empty cells are integrated out."""
        precision = self.precision[np.ix_(self.free, self.free)]
        centred = rows[:, self.free] - self.location[self.free]
        missing = np.isnan(centred)
        centred[missing] = 0
        slopes = centred @ precision
        distances = np.einsum("ij,ij->i", slopes, centred)
        constants = self.log_determinant - (~missing).sum(axis=1) * np.log(2 * np.pi)
        for row in np.flatnonzero(missing.any(axis=1)):
            empty = missing[row]
            conditional, log_determinant = inverse_and_logdet(precision[np.ix_(empty, empty)])
            distances[row] -= slopes[row, empty] @ conditional @ slopes[row, empty]
            constants[row] -= log_determinant
        return np.maximum(distances, 0), (constants - distances) / 2


class GaussianOnDemand:
    """Dense matrices cost more than a wide fit, so a copy of wide rows is kept until they are asked for."""

    def __init__(self, result: Recovery, rows: Floats) -> None:
        seen = ~np.isnan(rows)
        self.location = np.sum(rows, axis=0, where=seen, dtype=float) / np.maximum(seen.sum(axis=0), 1)
        self._result = result
        self._state: Gaussian | Floats = rows.copy() if _EAGER_NODES < rows.shape[1] <= MAX_DENSE_NODES else np.empty(0)
        if rows.shape[1] <= _EAGER_NODES:
            self._state = _gaussian(result, rows, self.location)

    def get(self) -> Gaussian:
        check_dense_size(len(self.location))
        if not isinstance(self._state, Gaussian):
            self._state = _gaussian(self._result, self._state, self.location)
        return self._state


def _gaussian(result: Recovery, rows: Floats, location: Floats) -> Gaussian:
    standard, seen, deviation = _standardised(rows, location)
    aside = np.array([name in result.diagnostics.set_aside for name in result.nodes])
    used = np.flatnonzero(~aside & (deviation > 0))
    determined, coefficients = _determined(standard, seen, used, np.flatnonzero(aside & (deviation > 0)))
    free = np.setdiff1d(np.flatnonzero(deviation > 0), determined)

    precision = np.diag((deviation > 0).astype(float))
    precision[determined, determined] = 0
    if len(used):
        precision[np.ix_(used, used)] = _standard_precision(result, used, standard, seen, deviation)
    covariance = np.zeros_like(precision)
    covariance[np.ix_(free, free)], log_determinant = inverse_and_logdet(precision[np.ix_(free, free)])
    if len(determined):
        coefficients /= np.sqrt(np.sum(coefficients @ covariance[np.ix_(used, used)] * coefficients, axis=1))[:, None]
        covariance[determined] = coefficients @ covariance[used]
        covariance[:, determined] = covariance[:, used] @ coefficients.T

    units = np.outer(deviation, deviation)
    np.divide(precision, units, out=precision, where=units > 0)
    return Gaussian(location, covariance * units, precision, free, log_determinant - 2 * np.log(deviation[free]).sum())


def _standardised(rows: Floats, location: Floats) -> tuple[Floats, Floats, Floats]:
    """Columns as rows of variance 1 with 0 in empty cells, a mask of the cells seen, and the deviations."""
    standard = np.subtract(rows.T, location[:, None], order="C")
    seen = ~np.isnan(standard)
    varies = np.fmax.reduce(standard, axis=1) > np.fmin.reduce(standard, axis=1)
    standard[~seen] = 0
    deviation = varies * np.sqrt(np.einsum("ij,ij->i", standard, standard) / np.maximum(seen.sum(axis=1), 1))
    standard /= np.where(varies, deviation, 1)[:, None]
    return standard, seen, deviation


def _determined(standard: Floats, seen: Floats, used: Ints, aside: Ints) -> tuple[Ints, Floats]:
    """Those of the columns set aside that are sums of used ones, and their coefficients on the used ones."""
    found = {}
    for column in aside if len(used) else ():
        if np.count_nonzero(standard[column] != np.median(standard[column])) <= 2:
            continue
        rows = seen[used].all(axis=0) & seen[column]
        rows = rows if rows.sum() > 3 * len(used) else seen[column]
        design, target = standard[np.ix_(used, rows)].T, standard[column, rows]
        design, target = design - design.mean(axis=0), target - target.mean()
        lengths = np.linalg.norm(design, axis=0) + 1e-300
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # It warns when the fit is exact.
            terms = orthogonal_mp(design / lengths, target, n_nonzero_coefs=max(1, min(len(used), len(target) // 3)))
        if np.mean((target - design @ np.atleast_1d(terms / lengths)) ** 2) < _DETERMINED_RESIDUAL:
            found[column] = terms / lengths
    return np.array(list(found), np.int64), np.array(list(found.values())).reshape(len(found), len(used))


def _standard_precision(result: Recovery, used: Ints, standard: Floats, seen: Floats, deviation: Floats) -> Floats:
    """The precision of the used columns, each in units of its deviation."""
    block = np.ix_(used, used)
    try:
        model = result.covariance()[block]
        as_fitted = not result.diagnostics.steps
        spread = deviation[used] if as_fitted else np.sqrt(np.abs(model.diagonal()))
        precision = inverse_and_logdet(model / np.outer(spread, spread))[0]
        if result.precision is not None and not result.diagnostics.n_factors:
            precision[result.precision.toarray()[block] == 0] = 0
    except (InputError, np.linalg.LinAlgError):  # The method gives a graph, but no valid covariance.
        precision, as_fitted = np.eye(len(used)), False
    if as_fitted:
        return precision

    pairs = np.column_stack(sp.triu(result.adjacency[used][:, used]).nonzero())
    together = np.array([np.count_nonzero(seen[first] & seen[second]) for first, second in used[pairs]])
    products = np.array([standard[first] @ standard[second] for first, second in used[pairs]])
    precision = match_entries(precision, pairs, products / np.maximum(together, 1), trust=together / (together + 1))
    is_sparse = result.precision is not None and not result.diagnostics.n_factors
    return precision if is_sparse or not seen[used].all() else _towards_the_sample(precision, standard[used])


def _towards_the_sample(precision: Floats, standard: Floats) -> Floats:
    """Keep as much of the model as its distance from the sample is noise, by Ledoit and Wolf's rule."""
    n_rows = standard.shape[1]
    model, sample = inverse_and_logdet(precision)[0], standard @ standard.T / n_rows
    noise = (np.mean(np.sum(standard**2, axis=0) ** 2) - np.sum(sample**2)) / n_rows
    kept = np.clip(noise / max(np.sum((sample - model) ** 2), 1e-300), 1 / n_rows, 1)
    return inverse_and_logdet(kept * model + (1 - kept) * sample)[0]
