"""Regress each row of a series on the rows before it, and find the units that make the result symmetric."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtrc

from undergraph.arrays import Floats
from undergraph.lags import Lagged
from undergraph.problem import GoodnessOfFit
from undergraph.processes.evidence import Regression
from undergraph.processes.model import UNIT_PRECISION
from undergraph.processes.starts import CLEAR_Z, Symmetrised
from undergraph.search import damped_newton

_RIDGE = 1e-9


def regress(lagged: Lagged, lost: Floats | None = None) -> Regression:
    """Least squares of each row on all the lags of the stack. Two let the fit tell observation error from the process.

    For rows from which a common level was removed, `lost` is what one unit of that level adds to each column.
    """
    n_nodes, n_samples, now, past = len(lagged.now), lagged.n_samples, lagged.now.astype(float), lagged.past
    products = past.astype(float) @ past.T
    inverse = np.linalg.inv(products + _RIDGE * np.eye(len(past)) + (0 if lost is None else _along(_summed(lost))))
    coefficients = now @ past.T @ inverse
    residuals, freedom = now - coefficients @ past, max(n_samples - len(past), 0)
    scatter = n_samples * residuals @ residuals.T
    if freedom > 2 * n_nodes:
        covariance = scatter / (freedom - n_nodes - 1)  # Its inverse has no bias.
    else:
        covariance = np.diag(scatter.diagonal() + 1) / (freedom + 1)
    precision = np.linalg.inv(covariance + _RIDGE * np.eye(n_nodes) + (0 if lost is None else _along(lost)))
    seen = np.tile(np.sqrt(lagged.seen), lagged.window)
    regression = Regression(
        coefficients,
        precision * np.outer(seen[:n_nodes], seen[:n_nodes]),
        n_samples * (products * np.outer(seen, seen) + _RIDGE * np.eye(len(past))),
        n_samples,
        inverse[:n_nodes] if lagged.window > 1 else None,
    )
    return regression if lost is None else regression.blind_to(lost)


def _summed(lost: Floats) -> Floats:
    """The weights under which the columns sum to zero."""
    return np.divide(1, lost, np.zeros(len(lost)), where=lost != 0)


def _along(direction: Floats) -> Floats:
    return np.outer(direction, direction) / (direction @ direction)


def without_level(matrix: Floats, lost: Floats) -> Floats:
    """Remove the common level from each column of a matrix that has a row for each variable."""
    return matrix - np.outer(lost, _summed(lost) @ matrix) / np.count_nonzero(lost)


def symmetrised_without_level(regression: Regression, lost: Floats) -> Symmetrised:
    """The columns of a constant sum share their units, which `lost` therefore gives."""
    units = np.where(lost > 0, lost / np.exp(np.log(lost[lost > 0]).mean()), 1)
    matrix = without_level(regression.estimate.T, _summed(lost)).T * units / units[:, None]
    return Symmetrised((matrix + matrix.T) / 2, np.full(matrix.shape, (2 * regression.n_samples) ** -0.5), units)


def first_lag(regression: Regression) -> tuple[Floats, Floats, Floats]:
    """The coefficients on the previous row, and the covariances of their errors by row and by column."""
    n_nodes = len(regression.estimate)
    by_column = np.linalg.inv(regression.gram)[:n_nodes, :n_nodes]
    return regression.estimate[:, :n_nodes], np.linalg.inv(regression.precision), by_column


class _Asymmetry:
    """The chi-square distance of the coefficients from the nearest D S D^-1 with S symmetric."""

    def __init__(self, lag: tuple[Floats, Floats, Floats], log_units: Floats) -> None:
        coefficients, by_row, by_column = lag
        self.log_units, units = log_units, np.exp(log_units)
        self.matrix = coefficients * units / units[:, None]
        self.by_row, self.by_column = by_row / units / units[:, None], by_column * units * units[:, None]
        try:
            variances, basis = eigh(self.by_column, self.by_row)
        except np.linalg.LinAlgError:
            variances, basis = (
                self.by_column.diagonal() / self.by_row.diagonal(),
                np.diag(self.by_row.diagonal() ** -0.5),
            )
        skew = basis.T @ (self.matrix - self.matrix.T) @ basis
        weighted = skew / np.maximum(variances + variances[:, None], 1e-300)
        self.statistic = float(np.vdot(skew, weighted)) / 2
        self.deviance = self.statistic + UNIT_PRECISION * float(log_units @ log_units)
        self.pull = basis @ weighted @ basis.T
        self.nearest = self.matrix - self.by_row @ self.pull @ self.by_column

    def system(self) -> tuple[Floats, Floats]:
        """The gradient is exact; the information treats the entries' errors as independent."""
        variance = np.outer(self.by_row.diagonal(), self.by_column.diagonal())
        links = (self.nearest + self.nearest.T) ** 2 / (variance + variance.T)
        gradient = 2 * np.sum(self.pull * self.nearest, axis=1) - UNIT_PRECISION * self.log_units
        return np.diag(links.sum(axis=1) + UNIT_PRECISION) - links, gradient


def _rough_log_units(coefficients: Floats, by_row: Floats, by_column: Floats) -> Floats:
    """Least squares on log(d_i / d_j) = log(K[i, j] / K[j, i]) / 2, over the pairs with a clear entry."""
    std_error = np.sqrt(np.outer(by_row.diagonal(), by_column.diagonal()))
    z_scores = np.maximum(np.abs(coefficients) / std_error, 1)
    sizes = np.log(z_scores * std_error)
    links = (np.maximum(z_scores, z_scores.T) > CLEAR_Z) / ((2 * z_scores) ** -2 + (2 * z_scores.T) ** -2)
    return np.linalg.solve(
        np.diag(links.sum(axis=1) + UNIT_PRECISION) - links, np.sum(links * (sizes - sizes.T), axis=1) / 2
    )


@dataclass(frozen=True)
class Symmetry:
    rough: Symmetrised
    test: GoodnessOfFit
    """Of the hypothesis that some units make the coefficients symmetric."""
    one_way: bool = False
    """Whether the clear influences are not returned. Extreme units can make even those pass the test."""


def find_symmetry(regression: Regression) -> Symmetry:
    lag, n_nodes = first_lag(regression), len(regression.estimate)
    if regression.n_samples < 2 * n_nodes:
        std_error = np.hypot(regression.std_error, regression.std_error.T)
        return Symmetry(Symmetrised((lag[0] + lag[0].T) / 2, std_error, np.ones(n_nodes)), GoodnessOfFit(1.0, 1.0))
    found, _ = damped_newton(
        _Asymmetry(lag, _rough_log_units(*lag)),
        _Asymmetry.system,
        lambda point, step: _Asymmetry(lag, point.log_units + step / max(1, np.abs(step).max())),
        tolerance=n_nodes / 50,
    )
    weight = 1 / np.outer(found.by_row.diagonal(), found.by_column.diagonal())
    std_error = ((weight + weight.T) / (1 + np.eye(n_nodes))) ** -0.5
    rough = Symmetrised((found.nearest + found.nearest.T) / 2, std_error, np.exp(found.log_units))
    n_links = int(np.triu(np.abs(rough.matrix) > 2 * std_error, 1).sum())
    freedom = max(n_nodes * (n_nodes - 1) // 2 - min(n_nodes - 1, n_links), 1)
    test = GoodnessOfFit(found.statistic / freedom, float(chdtrc(freedom, found.statistic)))
    return Symmetry(rough, test, _is_one_way(regression))


def _is_one_way(regression: Regression) -> bool:
    z_scores = regression.estimate / regression.std_error
    clear = np.abs(z_scores) > np.maximum(np.abs(z_scores.T), 6)
    returned = (np.sign(z_scores) * z_scores.T)[clear]
    return bool(len(returned) and returned.mean() < 0.3 + 2 / np.sqrt(len(returned)))
