"""A step along the valley in which a power filter's shape trades against the weights of a Laplacian.

A node's eigenvalues lie near its own diagonal entry, so weights that grow with the degree mimic another shape. The
solver, which moves the shape and the weights in turn, then stalls. Only the pairs two steps apart tell the two apart.
"""

from dataclasses import replace

import numpy as np

from undergraph.arrays import Floats
from undergraph.wide.whitening.model import Model
from undergraph.wide.whitening.residuals import Residuals

_LONGEST_STEP = 0.1
"""The move is a first-order one."""


def has_valley(model: Model) -> bool:
    return model.operator == "laplacian" and model.curve.family == "power"


def shape_step(survey: Residuals, n_samples: float) -> tuple[float, float]:
    """The change of shape that the nearby pairs ask for, and its standard error.

    With the weights moved to suit, a change d gives such a pair a correlation of -d h'^2 W^2 / 2 to first order, where
    h is log f. At hubs it is up to twice that, so half of the step is taken.
    """
    model = survey.model
    slope = model.curve.terms(np.array([model.axis.centre])).slope[0]
    effect = -((slope * survey.density.axis.spread) ** 2) * survey.pair_powers[survey.nearby, 2] / 2
    size = float(effect @ effect) + 1e-12
    return float(effect @ survey.correlation[survey.nearby]) / size / 2, (n_samples * size) ** -0.5


def drift(model: Model) -> Floats:
    """The relative change of each weight that makes up for a unit change of shape, at the eigenvalue of its edge."""
    points = model.diagonal[model.support.pairs].sum(axis=1) - 1e-12
    terms = model.curve.terms(points)
    return -terms.sensitivity[2] / (terms.slope * points)


def moved_along(model: Model, step: float) -> Model:
    step = float(np.clip(step, -_LONGEST_STEP, _LONGEST_STEP))
    curve = replace(model.curve, coefficients=model.curve.coefficients + step)
    return replace(model, curve=curve, weights=model.weights * np.exp(np.clip(step * drift(model), -0.5, 0.5)))
