"""All that the support search knows of a model."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from undergraph.arrays import Floats, Ints, Mask, Pairs, pair_keys
from undergraph.problem import Options


@dataclass(frozen=True)
class PairSpace:
    """The pairs that may be edges. Weights, supports and scores are all aligned with `pairs`."""

    n_nodes: int
    pairs: Pairs
    required: Mask
    nonnegative: bool = False
    directed: bool = False

    @classmethod
    def allowed_by(cls, options: Options, n_nodes: int, *, directed: bool = False) -> Self:
        allowed = ~np.eye(n_nodes, dtype=bool)
        allowed[tuple(options.forbidden.T)] = False
        pairs = np.argwhere(allowed if directed else np.triu(allowed))
        return cls(
            n_nodes, pairs, np.isin(pair_keys(pairs), pair_keys(options.required)), options.nonnegative, directed
        )

    def aligned(self, pairs: Pairs, values: Floats) -> Floats:
        """The values of some of the allowed pairs, with zero for all the others."""
        result = np.zeros(len(self.pairs))
        result[np.searchsorted(pair_keys(self.pairs), pair_keys(pairs))] = values
        return result


class Objective(Protocol):
    """A model fitted on one support. It never changes; `refit` makes another."""

    @property
    def support(self) -> Mask: ...

    @property
    def weights(self) -> Floats:
        """Zero off the support."""

    @property
    def deviance(self) -> float:
        """Minus twice the log likelihood, up to a constant."""

    def scores(self) -> Floats:
        """A rough, signed z-score for adding each pair. It only chooses which pairs get a closer look."""

    def quadratic(self, chosen: Ints) -> tuple[Floats, Floats]:
        """The Fisher information and the log likelihood's gradient in the chosen pairs' weights.

        All other parameters of the model (units, filter) are profiled out.
        """

    def refit(self, support: Mask, weights: Floats) -> Self:
        """The best fit on a support, starting from the suggested weights, which may be infeasible."""
