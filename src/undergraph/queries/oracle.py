"""An oracle, with what it states about itself."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.covariance import CovarianceSource


@dataclass(eq=False)
class Oracle(CovarianceSource):
    """A batched function for the entries of a covariance matrix, with its size and accuracy.

    An answer may be off by ``relative_error * |entry| + absolute_error + scaled_error * sqrt(var_i * var_j)``.
    Where none of the three is stated, answers are taken to be exact up to the rounding of their type.

    Parameters
    ----------
    function
        ``function(rows, columns) -> values`` on int64 arrays of one length, with ``rows <= columns``.
    logarithmic
        The function returns ``(signs, log(abs(values)))``, or one array of logarithms when no covariance
        is negative. Far-apart nodes then cost nothing extra, since their covariance cannot underflow.
    batch_size
        The most pairs in one call.
    """

    function: Callable[[Ints, Ints], Any]
    n_nodes: int
    _: KW_ONLY
    names: Sequence[Hashable] | None = None
    logarithmic: bool = False
    relative_error: float | None = None
    absolute_error: float | None = None
    scaled_error: float | None = None
    batch_size: int = 1 << 20

    @property
    def states_accuracy(self) -> bool:
        return (self.relative_error, self.absolute_error, self.scaled_error) != (None, None, None)

    def __call__(self, rows: Ints, columns: Ints) -> Any:
        return self.function(rows, columns)

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        """Covariances, whether or not the function answers in logarithms."""
        answer = self.function(np.minimum(rows, columns), np.maximum(rows, columns))
        if not self.logarithmic:
            return np.asarray(answer, float)
        signs, logs = np.asarray(answer, float) if np.ndim(answer) == 2 else (1.0, answer)
        return signs * np.exp(logs)

    def label(self, node: int | np.integer) -> str:
        """The node as messages name it."""
        return str(node) if self.names is None else repr(self.names[int(node)])


class PairwiseOracle(Oracle):
    """An oracle that gains nothing from batches, so that a cache file can take each answer as it comes."""


class StoredOracle(Oracle):
    """An oracle over an array, whose entries cost nothing to read again."""
