"""A series, and its rows stacked on the rows before them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import orth
from scipy.linalg.lapack import dpstrf

from undergraph.arrays import Floats, Ints, run_starts
from undergraph.incomplete import conditional_fill
from undergraph.lags.panels import Panel, centring_bias
from undergraph.parallel import spans

DENSE_WIDTH = 1000
"""The most stacked columns whose products are inverted."""
_CHUNK_CELLS = 2**20
_EM_ROUNDS = 40
_PANEL_WIDTH = 120
_FOLDS = 6


@dataclass(frozen=True)
class Lagged:
    """The stacked rows (x[t], x[t - 1], ..., x[t - window]), centred and less their covariates.

    Only their mean products matter, so any factor of those stands for them: the rows themselves if they are few,
    or else a square root of the products.
    """

    factor: Floats
    """Shape (window + 1, columns, any). The dot product of two of its vectors is a mean product."""
    n_samples: float
    """The rows, less those that went to means and covariates."""
    seen: Floats
    """The share of each column's cells that are not empty."""
    cumulants: Floats | None = None

    @property
    def window(self) -> int:
        return len(self.factor) - 1

    @property
    def now(self) -> Floats:
        return self.factor[0]

    @property
    def past(self) -> Floats:
        """One vector for each term. The term of column j at lag l is number (l - 1) * columns + j."""
        return self.factor[1:].reshape(-1, self.factor.shape[-1])


@dataclass(frozen=True)
class Series:
    values: Floats
    """Shape (columns, rows). Each column has mean 0 and variance 1, with NaN in empty cells."""
    history: Ints
    """For each row, the number of unbroken rows before it."""
    recordings: Ints | None = None
    """If each recording has its own mean, a rising code for each row's."""
    covariates: Floats | None = None
    """Shape (covariates, rows), standardised. They may act at once and at every lag."""
    cumulants: Floats | None = None
    """The columns' skews and excess kurtoses, shape (2, columns)."""

    def steps(self, window: int) -> Ints:
        """The rows that have so many rows before them."""
        return np.flatnonzero(self.history >= window)

    @property
    def n_covariates(self) -> int:
        return 0 if self.covariates is None else len(self.covariates)

    @cached_property
    def seen(self) -> Floats:
        return 1 - np.isnan(self.values).mean(axis=1)

    def lagged(self, window: int, among: Ints | slice = slice(None)) -> Lagged:
        """The stack of all `steps`, or of some."""
        n_nodes, steps = len(self.values), np.sort(self.steps(window)[among])
        panel = self._panel(steps, window)
        factor, n_samples = panel.within, float(len(steps) - len(panel.sizes))
        if self.centring_shift > 1 and window <= self.longest_corrected_lag and len(panel.sizes) > len(factor):
            bias, noise = self._bias_and_noise(panel, steps, window)
            factor[:n_nodes] -= bias @ factor[n_nodes:]
            n_samples /= noise
        factor = factor.reshape(window + 1, -1, factor.shape[-1])
        if self.covariates is not None:
            basis = orth(np.concatenate(factor[:, n_nodes:]).T, rcond=1e-5)
            factor, n_samples = factor[:, :n_nodes] - factor[:, :n_nodes] @ basis @ basis.T, n_samples - basis.shape[1]
        return Lagged(factor, max(n_samples, 2), self.seen, self.cumulants)

    @cached_property
    def centring_shift(self) -> float:
        """About how far centring moves the z-score of an own lag: the root of the recordings over their length."""
        return 0.0 if self.recordings is None else float(self.recordings[-1] + 1) / len(self.steps(1)) ** 0.5

    @cached_property
    def longest_corrected_lag(self) -> int:
        """That of the widest stack for which there are recordings enough to undo the shift; 0 if there is none."""
        n_columns = len(self.values) + self.n_covariates
        n_recordings = 0 if self.recordings is None else int(self.recordings[-1]) + 1
        return max(min(n_recordings // 2, _PANEL_WIDTH) // n_columns - 1, 0)

    def _bias_and_noise(self, panel: Panel, steps: Ints, window: int) -> tuple[Floats, float]:
        """The bias, and the factor by which its removal raises the variance: by a jackknife over the recordings."""
        n_nodes, fold = len(self.values), np.repeat(np.arange(len(panel.sizes)) % _FOLDS, panel.sizes)
        parts = [self._panel(steps[fold != left_out], window) for left_out in range(_FOLDS)]
        now, past = panel.within[:n_nodes], panel.within[n_nodes:]
        centred, *estimates = (
            np.linalg.lstsq(part.within[n_nodes:].T, part.within[:n_nodes].T, rcond=1e-5)[0].T
            for part in (panel, *parts)
        )
        forecasts = (np.array(estimates) - [centring_bias(part, n_nodes) for part in parts]) @ past
        variance = (
            (_FOLDS - 1) * forecasts.var(axis=0).sum(axis=1) / np.sum((now - centred @ past) ** 2 + 1e-12, axis=1)
        )
        return centring_bias(panel, n_nodes), max(variance.mean() * np.sum(panel.sizes - 1) / len(past), 1)

    def _panel(self, steps: Ints, window: int) -> Panel:
        values = self.values if self.covariates is None else np.vstack([self.values, self.covariates])
        width, has_gaps = len(values) * (window + 1), self.seen.min() < 1
        if has_gaps and width > DENSE_WIDTH:
            values, has_gaps = _carried_forward(values, self.history), False
        starts = np.zeros(1, int) if self.recordings is None else run_starts(self.recordings[steps])
        sizes = np.diff(starts, append=len(steps))
        means = np.array([_run_means(values.take(steps - lag, axis=1), starts) for lag in range(window + 1)])
        recording = np.repeat(np.arange(len(starts)), sizes)

        def centred(part: slice, dtype: type) -> Floats:
            rows: Floats = np.empty((window + 1, len(values), len(steps[part])), dtype)
            for lag, mean in enumerate(means):
                level = mean if len(starts) == 1 else mean.take(recording[part], axis=1)
                np.subtract(values.take(steps[part] - lag, axis=1), level, out=rows[lag])
            return rows.reshape(width, -1)

        if has_gaps or 2 * width < len(steps):
            chunks = (centred(part, float) for part in spans(len(steps), max(_CHUNK_CELLS // width, width)))
            triangle, pivots, rank, _ = dpstrf(_mean_products(chunks, width, len(steps)), lower=True)
            factor = np.tril(triangle)[np.argsort(pivots), :rank]
        else:
            factor = centred(slice(None), float if width <= DENSE_WIDTH else np.float32)
            factor /= len(steps) ** 0.5
        first = [np.nan_to_num(values[:, steps[starts] - lag]) for lag in range(1, window + 1)]
        return Panel(factor, means.reshape(width, -1), np.vstack([*first, means[0, len(self.values) :]]), sizes)


def _run_means(cells: Floats, starts: Ints) -> Floats:
    empty = np.isnan(cells)
    cells[empty] = 0
    return np.add.reduceat(cells, starts, axis=1) / np.maximum(np.add.reduceat(~empty, starts, axis=1), 1)


def _mean_products(chunks: Iterable[Floats], width: int, n_steps: int) -> Floats:
    """With empty cells, the Gaussian maximum likelihood estimate, by expectation-maximisation."""
    complete, incomplete = np.zeros((width, width)), []
    for chunk in chunks:
        if (partial := np.isnan(chunk).any(axis=0)).any():
            incomplete.append(chunk[:, partial].T)
            chunk = chunk[:, ~partial]
        complete += chunk @ chunk.T
    products = (complete + sum(rows.T @ rows for rows in map(np.nan_to_num, incomplete))) / n_steps
    for _ in range(_EM_ROUNDS if incomplete else 0):
        precision = np.linalg.inv(products + np.eye(width) * max(1e-6, (width / n_steps / 2) ** 2))
        filled = (conditional_fill(rows, precision) for rows in incomplete)
        before, products = products, (complete + sum(rows.T @ rows + unseen for rows, unseen in filled)) / n_steps
        change = precision @ (products - before)
        if np.vdot(change, change.T) * n_steps < width:  # Sampling noise alone would give the width's square.
            break
    return products


def _carried_forward(values: Floats, history: Ints) -> Floats:
    """Fill each empty cell with its forecast from the cell before. Later cells would leak the future into the past."""
    filled = np.nan_to_num(values)
    memory = np.vecdot(filled[:, 1:], filled[:, :-1]) / np.vecdot(filled, filled)
    for row in np.flatnonzero(history):
        empty = np.isnan(values[:, row])
        filled[empty, row] = memory[empty] * filled[empty, row - 1]
    return filled
