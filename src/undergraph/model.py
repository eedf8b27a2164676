"""Which model a graph was estimated under. It holds no edges, so it can be fitted again to other rows."""

from dataclasses import dataclass

from undergraph.filters import Operator


@dataclass(frozen=True)
class Model:
    """The value of `Recovery.model`. Printing it gives the model in words, with each rival and why it lost."""

    name: str
    """The model in words."""
    kind: str = "covariance"
    """What is modelled: "covariance", "tree", "mixed" (nominal columns among the nodes), "lags" or "gaps"."""
    family: str = "markov"
    """The family of the filter; see `Filter`."""
    operator: Operator = "adjacency"
    n_coefficients: int = 0
    """Those of the filter."""
    n_factors: int = 0
    exact: bool = True
    """False where the data contradict the model, so that its own error widens the null."""
    keeps_clear_edges: bool = False
    """For a model that is not exact: whether the clear edges of the Markov graph stay, whatever their sign."""
    lags: int = 0
    rivals: tuple[tuple[str, str], ...] = ()
    """Each model that was considered and lost: its name, and the reason."""

    def __str__(self) -> str:
        return "\n".join([self.name, *(f"  not {name}: {reason}" for name, reason in self.rivals)])
