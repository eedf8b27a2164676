"""An estimate of K with its noise: all that the search learns from the observations."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from undergraph.arrays import Floats
from undergraph.lags.shocks import SIGNIFICANCE
from undergraph.problem import GoodnessOfFit, Options
from undergraph.processes.directions import Directions

_PSEUDO_COUNT = 0.25
"""Added to observed and expected counts alike, so that ruling out an observed jump costs a finite amount."""


class Evidence(ABC):
    """Its methods take the matrix that a model predicts in place of `estimate`."""

    estimate: Floats
    n_samples: float

    @abstractmethod
    def deviance(self, predicted: Floats) -> float: ...

    @abstractmethod
    def gradient(self, predicted: Floats) -> Floats:
        """That of the log likelihood, in the predicted matrix."""

    @abstractmethod
    def information(self, predicted: Floats, directions: Directions, options: Options) -> Floats: ...

    @abstractmethod
    def rough_information(self, predicted: Floats, left: Floats, right: Floats) -> Floats:
        """For each (i, j), the information in outer(left[i], right[j])."""

    @abstractmethod
    def lack_of_fit(self, predicted: Floats, temper: float) -> tuple[float, float]:
        """A chi-square statistic and its degrees of freedom, before any are spent on parameters."""

    def goodness_of_fit(self, predicted: Floats, n_parameters: float, temper: float = 1.0) -> GoodnessOfFit:
        """Tempering shrinks the misfit as fewer observations would, and leaves the noise."""
        statistic, freedom = self.lack_of_fit(predicted, temper)
        freedom -= float(n_parameters)
        if freedom < 1:
            return GoodnessOfFit(1.0, 1.0)
        statistic = max(temper * statistic, 0.0) + (1 - temper) * freedom
        return GoodnessOfFit(statistic / freedom, float(chdtrc(freedom, statistic)))


class _IndependentEntries(Evidence):
    @abstractmethod
    def _weight(self, predicted: Floats) -> Floats: ...

    def gradient(self, predicted: Floats) -> Floats:
        return (self.estimate - predicted) * self._weight(predicted)

    def information(self, predicted: Floats, directions: Directions, options: Options) -> Floats:
        return directions.entrywise_gram(self._weight(predicted), options)

    def rough_information(self, predicted: Floats, left: Floats, right: Floats) -> Floats:
        return left**2 @ self._weight(predicted) @ (right**2).T


class NoisyEntries(_IndependentEntries):
    """A symmetric matrix whose entries on and above the diagonal have independent errors."""

    def __init__(self, estimate: Floats, std_error: Floats, n_samples: float) -> None:
        self.estimate, self.n_samples = estimate, n_samples
        self._weights = (1 + np.eye(len(estimate))) / (2 * std_error**2)

    def _weight(self, predicted: Floats) -> Floats:
        return self._weights

    def deviance(self, predicted: Floats) -> float:
        return float(np.vdot(self.gradient(predicted), self.estimate - predicted))

    def lack_of_fit(self, predicted: Floats, temper: float) -> tuple[float, float]:
        return self.deviance(predicted), len(predicted) * (len(predicted) + 1) / 2


class TransitionCounts(_IndependentEntries):
    """How often each state was followed by each. Rows are multinomial, so no walk need start in equilibrium."""

    def __init__(self, counts: Floats) -> None:
        self.counts, self.n_samples = counts, float(counts.sum())
        self.visits = counts.sum(axis=1, keepdims=True)
        self.estimate = counts / np.maximum(self.visits, 1)

    def _weight(self, predicted: Floats) -> Floats:
        return self.visits**2 / (self.visits * np.maximum(predicted, 0) + _PSEUDO_COUNT)

    def deviance(self, predicted: Floats) -> float:
        observed, expected = self.counts + _PSEUDO_COUNT, self.visits * predicted + _PSEUDO_COUNT
        return 2 * float(np.vdot(observed, np.log(observed / expected)))

    def lack_of_fit(self, predicted: Floats, temper: float) -> tuple[float, float]:
        """Pearson's statistic, with the rare jumps from each state pooled."""
        expected = self.visits * predicted
        rare = temper * expected < 2
        pooled = [np.column_stack([np.where(rare, 0, cells), np.sum(cells * rare, axis=1)])
                  for cells in (self.counts, expected)]  # fmt: skip
        variance = np.maximum(pooled[1], 2 / temper)
        freedom = np.sum(pooled[1] / variance) - np.count_nonzero(self.visits)
        return float(np.sum((pooled[0] - pooled[1]) ** 2 / variance)), float(freedom)

    @cached_property
    def memory(self) -> tuple[float, int]:
        """Pearson's statistic against the independence of each state from the last, and its degrees of freedom."""
        arrivals = self.counts.sum(axis=0)
        expected = self.visits * arrivals / self.n_samples
        statistic = np.sum((self.counts - expected) ** 2 / np.maximum(expected, 1e-300))
        return float(statistic), int((np.count_nonzero(self.visits) - 1) * (np.count_nonzero(arrivals) - 1))

    @property
    def has_memory(self) -> bool:
        """A few steps are given the benefit of the doubt."""
        statistic, freedom = self.memory
        return freedom < 1 or bool(chdtrc(freedom, statistic) < max(SIGNIFICANCE, 2 / self.n_samples))


@dataclass(frozen=True)
class Regression(Evidence):
    """The coefficients of a regression of each row on the one before it, or on the two before it, side by side."""

    estimate: Floats
    precision: Floats
    """The inverse covariance of the residuals."""
    gram: Floats
    """The regressors' sums of products."""
    n_samples: float
    error_effect: Floats | None = None
    """With observation errors of variances e, the estimate is of K (I - diag(e) error_effect), I padded with zeros."""

    def blind_to(self, direction: Floats) -> "Regression":
        """The same, with every column of the estimate free to be off by a multiple of `direction`."""
        pulled = self.precision @ direction
        if direction @ pulled <= 1e-12:
            return self
        return replace(self, precision=self.precision - np.outer(pulled, pulled) / (direction @ pulled))

    def gradient(self, predicted: Floats) -> Floats:
        return self.precision @ (self.estimate - predicted) @ self.gram

    def deviance(self, predicted: Floats) -> float:
        return float(np.vdot(self.gradient(predicted), self.estimate - predicted))

    def information(self, predicted: Floats, directions: Directions, options: Options) -> Floats:
        return directions.kronecker_gram(self.precision, self.gram)

    def rough_information(self, predicted: Floats, left: Floats, right: Floats) -> Floats:
        return np.outer(np.sum(left @ self.precision * left, axis=1), np.sum(right @ self.gram * right, axis=1))

    def lack_of_fit(self, predicted: Floats, temper: float) -> tuple[float, float]:
        return self.deviance(predicted), self._n_informative

    @cached_property
    def _n_informative(self) -> int:
        ranks = [np.linalg.matrix_rank(matrix, hermitian=True, rtol=1e-9) for matrix in (self.precision, self.gram)]
        return int(np.prod(ranks))

    @cached_property
    def std_error(self) -> Floats:
        return np.sqrt(np.outer(np.linalg.inv(self.precision).diagonal(), np.linalg.inv(self.gram).diagonal()))
