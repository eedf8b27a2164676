"""The ways in which a recovery from queries can end early."""

from typing import Any

from undergraph.errors import InputError


class OracleError(InputError):
    """The oracle raised, or gave an answer that no covariance matrix has."""


class AssumptionError(InputError):
    """The answers contradict what the method assumes about the graph."""


class QueryBudgetError(InputError):
    """`max_queries` ran out. ``partial`` is an uncertified `Recovery` of the edges found by then."""

    partial: Any = None


class Redundant(Exception):
    """Some nodes are linear combinations of others. `partners` maps each to the nodes that it is made of."""

    def __init__(self, partners: dict[int, list[int]]) -> None:
        super().__init__(partners)
        self.partners = partners
