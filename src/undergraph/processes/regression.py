"""Regress each row of a series on the rows before it, and find the units that make the result symmetric."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtrc

from undergraph.arrays import Floats, Ints
from undergraph.incomplete import conditional_fill
from undergraph.problem import GoodnessOfFit
from undergraph.processes.evidence import Regression
from undergraph.processes.starts import Symmetrised
from undergraph.search import damped_newton

_CHUNK_CELLS = 2**20
_RIDGE = 1e-9


def _stacked(values: Floats, steps: Ints, lags: int) -> Floats:
    """For each step its row above the `lags` rows before it; `values` has a row for each variable."""
    return np.concatenate([values[:, steps - lag] for lag in range(lags + 1)], dtype=float)


def _chunks(values: Floats, steps: Ints, lags: int) -> Iterator[Floats]:
    size = max(1, _CHUNK_CELLS // (len(values) * (lags + 1)))
    return (_stacked(values, steps[start : start + size], lags) for start in range(0, len(steps), size))


def lagged_moments(values: Floats, steps: Ints, lags: int) -> tuple[Floats, Floats]:
    """The mean products of the stacked rows, and the part of them that was seen.

    With empty cells the first is the Gaussian maximum likelihood estimate, by expectation-maximisation.
    """
    width, gaps = len(values) * (lags + 1), []
    complete, observed = np.zeros((2, width, width))
    for chunk in _chunks(values, steps, lags):
        if (partial := np.isnan(chunk).any(axis=0)).any():
            gaps.append(chunk[:, partial])
            chunk, zeroed = chunk[:, ~partial], np.nan_to_num(gaps[-1])
            observed += zeroed @ zeroed.T
        complete += chunk @ chunk.T
    moments = seen = (complete + observed) / len(steps)
    for _ in range(40 if gaps else 0):
        precision = np.linalg.inv(moments + np.eye(width) * max(1e-6, (width / len(steps)) ** 2 / 4))
        seen, unseen = complete.copy(), np.zeros_like(complete)
        for chunk in gaps:
            filled, lacking = conditional_fill(chunk.T, precision)
            seen += filled.T @ filled
            unseen += lacking
        seen /= len(steps)
        before, moments = moments, seen + unseen / len(steps)
        change = precision @ (moments - before)
        if np.vdot(change, change.T) * len(steps) < 1e-3 * width**2:
            break
    return moments, seen


def regress(values: Floats, steps: Ints, lags: int, *, spent_share: float = 0.0) -> Regression:
    """`values` are centred, and `steps` lists the rows that have `lags` rows before them.

    Two lags let the fit tell observation error from the process. `spent_share` is the number of means
    that were removed over the number of steps; it biases the coefficients, which is corrected to first order.
    """
    n_nodes, n_steps = len(values), len(steps)
    moments, seen = lagged_moments(values, steps, lags)
    past = moments[n_nodes:, n_nodes:] + _RIDGE * np.eye(lags * n_nodes)
    coefficients = np.linalg.solve(past, moments[n_nodes:, :n_nodes]).T
    to_residual = np.hstack([np.eye(n_nodes), -coefficients])
    residual = to_residual @ moments @ to_residual.T + _RIDGE * np.eye(n_nodes)
    freedom = n_steps * (1 - spent_share) - lags * n_nodes

    if freedom > 1.5 * n_nodes + 5:
        inverse = np.linalg.inv(residual)
        precision = inverse @ (to_residual @ seen @ to_residual.T + _RIDGE * np.eye(n_nodes)) @ inverse
        precision *= (freedom - n_nodes - 1) / n_steps / _volatility(values, steps, lags, to_residual, inverse, past)
    elif freedom > 20:
        precision = np.diag(freedom / n_steps / residual.diagonal())
    else:
        precision = np.diag(1 / np.maximum(moments.diagonal()[:n_nodes], 0.1))
    if spent_share and lags == 1:
        long_run = np.linalg.lstsq(np.eye(n_nodes) - coefficients, residual, rcond=spent_share)[0]
        coefficients = coefficients + spent_share * np.linalg.solve(past, long_run.T).T
    gram = n_steps * (seen[n_nodes:, n_nodes:] + _RIDGE * np.eye(lags * n_nodes))
    return Regression(coefficients, precision, gram, n_steps, np.linalg.inv(past)[:n_nodes] if lags > 1 else None)


def _volatility(values: Floats, steps: Ints, lags: int, to_residual: Floats, inverse: Floats, past: Floats) -> float:
    """How much noisier the coefficients are because large residuals follow large rows, as random gaps make them do."""
    sample = _stacked(values, steps[:: 1 + len(steps) * len(values) // _CHUNK_CELLS], lags)
    sample = sample[:, ~np.isnan(sample).any(axis=0)]
    if sample.shape[1] < 50:
        return 1.0
    residuals, regressors = to_residual @ sample, sample[len(values) :]
    surprise = np.sum(residuals * (inverse @ residuals), axis=0)
    leverage = np.sum(regressors * (np.linalg.inv(past) @ regressors), axis=0)
    return max(1.0, float(np.mean(surprise * leverage) / (surprise.mean() * leverage.mean() + 1e-300)))


def regress_without_level(values: Floats, steps: Ints, lost: Floats) -> tuple[Regression, Symmetrised]:
    """For rows from which a common level was removed; `lost` is what one unit of it adds to each of `values`."""
    n_nodes, n_steps = len(values), len(steps)
    moments, seen = lagged_moments(values, steps, 1)
    constant = np.outer(1 / lost, 1 / lost) / np.sum(lost**-2.0) + _RIDGE * np.eye(n_nodes)
    coefficients = np.linalg.solve(moments[n_nodes:, n_nodes:] + constant, moments[n_nodes:, :n_nodes]).T
    residual = moments[:n_nodes, :n_nodes] - coefficients @ moments[n_nodes:, :n_nodes]
    if n_steps < 3 * n_nodes:
        residual = np.eye(n_nodes)
    precision = np.linalg.inv(residual + np.outer(lost, lost) / (lost @ lost) + _RIDGE * np.eye(n_nodes))
    precision *= max(1 - 2 * n_nodes / n_steps, 1 / 3)
    regression = Regression(coefficients, precision, n_steps * seen[n_nodes:, n_nodes:], n_steps).blind_to(lost)
    units = lost / np.exp(np.log(lost).mean())
    matrix = (coefficients - np.outer(coefficients @ lost, 1 / lost) / n_nodes) * units / units[:, None]
    return regression, Symmetrised((matrix + matrix.T) / 2, np.full(matrix.shape, (2 * n_steps) ** -0.5), units)


def first_lag(regression: Regression) -> tuple[Floats, Floats, Floats]:
    """The coefficients on the previous row, and the covariances of their errors by row and by column."""
    n_nodes = len(regression.estimate)
    by_column = np.linalg.inv(regression.gram)[:n_nodes, :n_nodes]
    return regression.estimate[:, :n_nodes], np.linalg.inv(regression.precision), by_column


class _Asymmetry:
    """The chi-square distance of the coefficients from the nearest D S D^-1 with S symmetric."""

    def __init__(self, lag: tuple[Floats, Floats, Floats], log_units: Floats) -> None:
        coefficients, by_row, by_column = lag
        self.log_units, units = log_units, np.exp(np.clip(log_units, -20, 20))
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
        self.deviance = self.statistic + float(log_units @ log_units) / 4
        self.pull = basis @ weighted @ basis.T
        self.nearest = self.matrix - self.by_row @ self.pull @ self.by_column

    def system(self) -> tuple[Floats, Floats]:
        """The gradient is exact; the information treats the entries' errors as independent."""
        variance = np.outer(self.by_row.diagonal(), self.by_column.diagonal())
        links = (self.nearest + self.nearest.T) ** 2 / (variance + variance.T)
        gradient = 2 * np.sum(self.pull * self.nearest, axis=1) - self.log_units / 4
        return np.diag(links.sum(axis=1) + 0.25) - links, gradient


def _rough_log_units(coefficients: Floats, by_row: Floats, by_column: Floats) -> Floats:
    """Least squares on log(d_i / d_j) = log(K[i, j] / K[j, i]) / 2, over the pairs with a clear entry."""
    std_error = np.sqrt(np.outer(by_row.diagonal(), by_column.diagonal()))
    z_scores = np.maximum(np.abs(coefficients) / std_error, 1)
    sizes = np.log(z_scores * std_error)
    links = 4 * (np.maximum(z_scores, z_scores.T) > 3) / (z_scores**-2 + z_scores.T**-2)
    return np.linalg.solve(np.diag(links.sum(axis=1) + 0.25) - links, np.sum(links * (sizes - sizes.T), axis=1) / 2)


@dataclass(frozen=True)
class Symmetry:
    rough: Symmetrised
    test: GoodnessOfFit
    """Of the hypothesis that some units make the coefficients symmetric."""
    one_way: bool = False
    """Whether the clear influences are not returned. Extreme units can make even those pass the test."""


def find_symmetry(regression: Regression) -> Symmetry:
    lag, n_nodes = first_lag(regression), len(regression.estimate)
    if regression.n_samples < 1.5 * n_nodes + 5:
        std_error = np.hypot(regression.std_error, regression.std_error.T)
        return Symmetry(Symmetrised((lag[0] + lag[0].T) / 2, std_error, np.ones(n_nodes)), GoodnessOfFit(1.0, 1.0))
    found, _ = damped_newton(
        _Asymmetry(lag, _rough_log_units(*lag)),
        _Asymmetry.system,
        lambda point, step: _Asymmetry(lag, point.log_units + step / max(1, np.abs(step).max())),
        tolerance=0.1 + 0.01 * n_nodes,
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
