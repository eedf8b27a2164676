"""A graph together with the factors that it lies beside, and the name of that model."""

from dataclasses import dataclass, replace

from undergraph.api.engines import Engines
from undergraph.arrays import Floats
from undergraph.choose import MAX_DENSITY
from undergraph.factors import Split
from undergraph.filters import Filter
from undergraph.model import Model
from undergraph.problem import GraphEstimate
from undergraph.wording import counted

Losers = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Remainder:
    """What some factors, or none, leave of the correlation."""

    engines: Engines
    split: Split | None
    deviation: Floats
    """What is left of each column."""

    @property
    def n_factors(self) -> int:
        return self.split.count if self.split else 0

    def named(self, graph: str) -> str:
        return f"{graph} beside {counted(self.n_factors, 'common factor')}" if self.n_factors else graph


@dataclass(frozen=True)
class Fitted:
    remainder: Remainder
    estimate: GraphEstimate

    @property
    def filter(self) -> Filter:
        return self.estimate.filter or Filter()


def with_model(fit: Fitted, kind: str, *, exact: bool = True, clear: bool = False, losers: Losers = ()) -> Fitted:
    """Name the model, and keep its test of fit only where that could have failed."""
    estimate, known, test = fit.estimate, fit.filter, fit.estimate.goodness_of_fit
    graph = "a forest" if kind == "tree" else known.name
    if not exact:
        graph = f"approximately Markov, with each {'weak ' * clear}edge held to the sign of its correlation"
    model = Model(
        fit.remainder.named(graph), kind, known.family, known.operator, len(known.coefficients),
        fit.remainder.n_factors, exact, clear, rivals=losers,
    )  # fmt: skip
    if known.family != "markov" or not exact:
        known = replace(known, markov_rejected=True)
    if known.family == "markov" and test is not None:
        known = replace(known, markov_p_value=test.p_value, markov_rejected=not test.fits)
    if test is not None and test.fits and len(estimate.pairs) > MAX_DENSITY * fit.remainder.engines.n_pairs:
        test = None
    return replace(fit, estimate=replace(estimate, model=model, filter=known, goodness_of_fit=test))
