"""Graphs with nominal columns among the nodes. Each node is a block of scores, regressed on other blocks."""

from undergraph.mixed.design import pooled_levels, ranks_blur_classes, wanders
from undergraph.mixed.links import NUMBERS_AT_ONCE, Links, among

__all__ = ["NUMBERS_AT_ONCE", "Links", "among", "pooled_levels", "ranks_blur_classes", "wanders"]
