"""Preparation: a table's columns become a sample correlation, by a recipe that can be applied to other rows."""

from undergraph.prepare.matrices import prepare_covariance
from undergraph.prepare.null import calibrated
from undergraph.prepare.recipe import Recipe
from undergraph.prepare.record import Prepared, Rows
from undergraph.prepare.steps import prepare, prepare_rows
from undergraph.prepare.sums import without_sums

__all__ = ["Prepared", "Recipe", "Rows", "calibrated", "prepare", "prepare_covariance", "prepare_rows", "without_sums"]
