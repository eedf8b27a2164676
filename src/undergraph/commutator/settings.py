"""The options of the paper's three methods."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, Self

from undergraph.commutator.moments import Moments
from undergraph.commutator.regression import Normalisation
from undergraph.errors import InputError, spell

METHOD_OPTIONS = {
    "backward": ("normalisation", "moments", "stop", "level", "threshold"),
    "bagging": ("normalisation", "moments", "n_paths", "discard", "slack", "subsample"),
    "l0": ("moments", "penalty"),
}
_WORDS = {"moments": ("gaussian", "empirical"), "stop": ("commutator", "significance")}
_NUMBERS = {
    "level": (lambda x: 0 < x < 1, "lie between 0 and 1"),
    "n_paths": (lambda x: isinstance(x, Integral) and 1 <= int(x) <= 10_000, "be a whole number from 1 to 10,000"),
    "discard": (lambda x: 0 <= x < 1, "be at least 0 and below 1"),
    "slack": (lambda x: 1 <= x < math.inf, "be at least 1"),
    "subsample": (lambda x: 0 < x < 1, "lie between 0 and 1"),
    "threshold": (lambda x: 0 < x < math.inf, "be a positive number"),
    "penalty": (lambda x: 0 < x < math.inf, "be a positive number"),
}


@dataclass(frozen=True)
class PaperSettings:
    normalisation: Normalisation | None = None
    """By default "aligned", or "sum" when weights are nonnegative."""
    moments: Moments | None = None
    """By default Gaussian theory, unless the rows' kurtosis rejects it."""
    stop: Literal["commutator", "significance"] = "significance"
    level: float | None = None
    """Of the significance rule; by default the smaller of 1 / n and 0.05 / pairs."""
    threshold: float | None = None
    """Of the commutator rule, which it selects, as a share of c1; by default 1 / sqrt(n)."""
    n_paths: int = 10
    discard: float = 0.6
    """The paper's q."""
    slack: float = 1.0
    """The paper's C."""
    subsample: float | None = None
    penalty: float | None = None
    """The paper's lambda, for each edge."""

    @classmethod
    def for_method(cls, method: str, **options: Any) -> Self:
        """Check a user's options; one that is None keeps its default."""
        given = {name: value for name, value in options.items() if value is not None}
        known = {field.name for field in fields(cls)}
        for name, value in given.items():
            if name not in METHOD_OPTIONS[method]:
                fault = f"{spell(name)} does not apply to" if name in known else f"Unknown option {name!r} for"
                raise InputError(
                    f"{fault} {spell(method=method)}, which takes {', '.join(map(spell, METHOD_OPTIONS[method]))}."
                )
            if name in _WORDS and not (isinstance(value, str) and value in _WORDS[name]):
                raise InputError(f"Unknown {name} {value!r}. Choose from {', '.join(map(repr, _WORDS[name]))}.")
            if name in _NUMBERS and not (isinstance(value, Real) and _NUMBERS[name][0](value)):
                raise InputError(f"{spell(name)} must {_NUMBERS[name][1]}; it is {value!r}.")
        for name, rule in (("level", "significance"), ("threshold", "commutator")):
            if name in given and given.setdefault("stop", rule) != rule:
                raise InputError(
                    f"{spell(name)} belongs to {spell(stop=rule)}, but the rule is {given['stop']!r}. Leave it out."
                )
        return cls(**given)
