"""What the rows are worth: the number of independent Gaussian rows that would give a correlation the same noise.

Between two independent columns that noise is the overlap of their spectra (Bartlett), whatever their memory. If the
columns are large in the same rows, it grows by the overlap of their squares. Both are measured on whitened columns.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from undergraph.arrays import Floats
from undergraph.prepare.columns import ROWS_PER_COLUMN, Workspace
from undergraph.prepare.marginals import mixtures_are_gaussian
from undergraph.prepare.moments import TINY, critical_z, standardise, whitened, whitener

_STRETCHES = 10
_FREEDOM = 4
"""The degrees of freedom of the Student law that weighs heavy rows; among many columns they hardly matter."""


def _inflation(energy: Floats, average: Callable[[Floats], Any]) -> float:
    """The average over pairs of rows of mean(a b) / (mean(a) mean(b)), less what chance can add; at least 1."""
    energy = energy[energy.any(axis=1)]
    size, n = energy.shape
    if size < 2:
        return 1.0
    shares = energy / energy.mean(axis=1, keepdims=True)
    overlaps = (shares @ shares.T / n)[np.triu_indices(size, 1)]
    return max(1.0, float(average(overlaps)) - critical_z() * 2 / math.sqrt(n * len(overlaps)))


def serial_inflation(cells: Floats) -> float:
    """The factor by which dependence between rows raises the variance of a correlation.

    Whitening many columns on few independent rows would hide their memory, so it takes fewer until the rows suffice.
    """
    size, n = cells.shape
    inflation = _inflation(np.abs(np.fft.rfft(whitened(cells))[:, 1:]) ** 2, np.mean)
    return serial_inflation(cells[::2]) if size > 2 and n / inflation < ROWS_PER_COLUMN * size < n / 2 else inflation


def transient_inflation(cells: Floats) -> float:
    """The further factor from a filter's transients at the two ends, which whitening hides from the spectra.

    It is the scatter of the correlations over stretches of rows, with each end counted for what it has beyond the
    greatest of the inner stretches.
    """
    parts, pairs = np.array_split(standardise(cells)[0], _STRETCHES, axis=1), np.triu_indices(len(cells), 1)
    products = np.array([(part @ part.T)[pairs] / max(part.shape[1], 1) for part in parts])
    scatter = np.mean((products - products.mean(axis=0)) ** 2, axis=1)
    excess = np.maximum(scatter[[0, -1]] - scatter[1:-1].max(), 0).sum()
    return float(1 + excess / max(scatter.sum() - excess, TINY))


def tail_inflation(cells: Floats) -> float:
    """The same for shared tails. The typical pair decides, since linked rare columns are large together too."""
    return _inflation(whitened(cells) ** 2, np.median)


def _may_vary(work: Workspace) -> bool:
    """False for rows that have been shown to be independent and Gaussian."""
    return len(work) > 1 and bool(work.in_time or work.decisions["ranked"])


def discount_rows(work: Workspace) -> None:
    if not _may_vary(work):
        return
    cells = work.sample(work.representatives())
    serial = serial_inflation(cells) if work.in_time else 1
    for inflation, cause in (
        (serial * transient_inflation(cells) if serial > 2 else serial, "successive rows depend on each other"),
        (tail_inflation(cells), "the columns tend to be large in the same rows"),
    ):
        work.efficiency /= inflation
        if round(1 / inflation, 2) < 1:
            work.steps.append(f"Counted each row as {1 / inflation:.2g} of one, since {cause}.")


def _student_weights(white: Floats) -> Floats:
    return (_FREEDOM + len(white)) / (_FREEDOM + np.einsum("ij,ij->j", white, white))


def _student_whitener(centred: Floats) -> Floats:
    """The inverse root of the scatter matrix, by a few rounds of expectation-maximisation."""
    whiten = whitener(centred)
    for _ in range(5):
        weights = _student_weights(whiten @ centred)
        whiten = whitener(centred * np.sqrt(weights / weights.mean()))
    return whiten


def _student_inflation(size: int) -> float:
    """The variance of a correlation under the Student likelihood, over that from Gaussian rows (Tyler, 1983)."""
    return (_FREEDOM + size + 2) / (_FREEDOM + size)


def find_heavy_rows(work: Workspace) -> bool:
    """Whether rows vary in size by more than weights would cost, and are Gaussian once that size is taken out."""
    if work.gaps or not _may_vary(work):
        return False
    scores = standardise(work.sample(work.representatives()))[0]
    white = _student_whitener(scores) @ scores
    if _inflation(white**2, np.mean) <= _student_inflation(len(scores)):
        return False
    return mixtures_are_gaussian(scores * np.sqrt(_student_weights(white)), work.in_time)


def rescale_rows(work: Workspace, _: bool) -> None:
    """Divide each row by its size under a multivariate Student law, which is the efficient use of such rows."""
    work.standardise()
    chosen = work.representatives()
    whiten = _student_whitener(work.sample(chosen))
    weights = work.run("Preparing", lambda rows: _student_weights(whiten @ work.values[:, rows][chosen]), work.slabs())
    root = np.sqrt(np.concatenate(weights)).astype(work.values.dtype)
    work.rewrite(lambda block: work.values[block] * root)
    work.restore_spread(np.ones(len(work)))
    work.efficiency /= _student_inflation(len(chosen))
    work.steps.append("Rescaled the rows, whose sizes vary as under Student's t.")
