"""Graphs with nominal columns among the nodes. Each node is a block of scores, regressed on other blocks."""

from undergraph.mixed.design import pooled_levels, wanders
from undergraph.mixed.links import Links, among

__all__ = ["Links", "among", "pooled_levels", "wanders"]
