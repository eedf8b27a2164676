"""Graphs with nominal columns among the nodes. Each node is a block of scores, regressed on other blocks."""

from undergraph.mixed.design import has_two_values, pooled_levels, wanders
from undergraph.mixed.links import Links, among

__all__ = ["Links", "among", "has_two_values", "pooled_levels", "wanders"]
