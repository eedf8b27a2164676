"""Hidden common factors, estimated in turn with the graph."""

from undergraph.factors.alternation import Alternation, Split

__all__ = ["Alternation", "Split"]
