"""Graphs with nominal columns among the nodes. Each node is a block of scores, regressed on other blocks."""

from undergraph.mixed.design import Design, pooled_levels, wanders
from undergraph.mixed.fit import BlockGraph, fit_blocks, search_price

__all__ = ["BlockGraph", "Design", "fit_blocks", "pooled_levels", "search_price", "wanders"]
