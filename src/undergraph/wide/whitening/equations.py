"""Estimating equations that are nearly the likelihood's, and need no decomposition.

In the operator's eigenbasis, the likelihood's score for a weight or a unit weighs the residual M - I by
a smooth kernel in two eigenvalues. An *instrument* is the nearest kernel of degree 2 in each. It
keeps most of the information, and its mean under the model is known exactly, so the equations are unbiased.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.wide.whitening.pairs import strongest_neighbours
from undergraph.wide.whitening.passes import PRODUCT_DEGREES
from undergraph.wide.whitening.powers import profiled_information
from undergraph.wide.whitening.residuals import Residuals
from undergraph.wide.whitening.spectrum import N_POWERS

_ADD_DEGREES = np.eye(N_POWERS)[np.add.outer(np.arange(3), np.arange(3))]
_CORNERS = np.eye(3)[PRODUCT_DEGREES[:, 0], :, None] * np.eye(3)[PRODUCT_DEGREES[:, 1], None, :]
_PAIR_BASIS = np.maximum(_CORNERS, _CORNERS.transpose(0, 2, 1))
_NODE_BASIS = np.array([_PAIR_BASIS[0], _PAIR_BASIS[3] - 2 * _PAIR_BASIS[2]])
"""1 and (a - b)^2. With more freedom, the instrument would turn negative at hubs, whose eigenvalues are extreme."""
_ALIKE = 0.03
_DIAGONAL_DAMPING = 0.4
"""The diagonal and the unit nearly cancel, which magnifies the instruments' errors. So less is cancelled."""
_MAX_BESIDE = 5
"""The most edges at each end of a pair that compete with it."""


class PairInformation(NamedTuple):
    """One sample's information on each pair's weight when the units of its two ends are unknown."""

    information: Floats
    shift: Floats
    """Shape (pairs, 2): how far each end's log unit can stand in for the weight."""


@dataclass(frozen=True)
class Instruments:
    """Coefficients, shape (3, 3), of the powers of two standardised eigenvalues."""

    for_nodes: Floats
    for_pairs: Floats

    @classmethod
    def suited_to(cls, residuals: Residuals) -> "Instruments":
        model, density = residuals.model, residuals.density
        terms = model.curve.terms(density.points)
        rise, run = terms.value[:, None] - terms.value, density.points[:, None] - density.points
        close = np.abs(run) < 1e-9
        by_weight = np.where(close, terms.slope, 2 * np.sinh(rise / 2) / np.where(close, 1.0, run))
        powers, mass = density.powers[:, :3], density.mass
        # Two eigenvalues that meet at one node are alike more often than by chance, above all extreme ones.
        joint = (np.outer(mass, mass) + _ALIKE * np.diag(mass**0.5 / np.sum(mass**0.5))).ravel()

        def nearest(kernel: Floats, basis: Floats) -> Floats:
            design = (powers @ basis @ powers.T).reshape(len(basis), -1)
            gram = design * joint @ design.T + np.diag([0, *[1e-3] * (len(basis) - 1)])
            return np.tensordot(np.linalg.solve(gram, design * joint @ kernel.ravel()), basis, 1)

        return cls(nearest(2 * np.cosh(rise / 2), _NODE_BASIS), nearest(by_weight, _PAIR_BASIS))

    @cached_property
    def kernels(self) -> Floats:
        """The products node by node, node by pair and pair by pair."""

        def product(one: Floats, other: Floats) -> Floats:
            spread = _ADD_DEGREES.reshape(9, N_POWERS)
            return spread.T @ (one[:, None, :, None] * other[None, :, None, :]).reshape(9, 9) @ spread

        nodes, pairs = self.for_nodes, self.for_pairs
        return np.array([product(nodes, nodes), product(nodes, pairs), product(pairs, pairs)])

    def node_scores(self, residuals: Residuals) -> Floats:
        """One sample's mean score for each log unit."""
        return residuals.at_nodes @ _on_products(self.for_nodes) / 2

    def pair_scores(self, residuals: Residuals) -> Floats:
        return residuals.at_pairs @ _on_products(self.for_pairs)

    def with_curve(self, residuals: Residuals) -> tuple[Floats, Floats, Floats]:
        """The information that each pair, each unit and each diagonal entry shares with each coordinate of log f."""
        density, powers = residuals.density, residuals.density.powers[:, :3]

        def polynomials(instrument: Floats) -> Floats:
            weighted = _form(powers, instrument, powers)[:, None] * density.to_values
            return density.from_moments.T @ density.from_values @ weighted

        by_weight, at_nodes = (
            polynomials(self.for_pairs),
            residuals.node_powers * residuals.model.support.linked[:, None],
        )
        return residuals.pair_powers @ by_weight, at_nodes @ polynomials(self.for_nodes) / 2, at_nodes @ by_weight / 2

    def node_information(self, residuals: Residuals) -> Floats:
        return _form(residuals.node_powers, self.kernels[0], residuals.node_powers) / 2

    def diagonal_scores(self, residuals: Residuals) -> Floats:
        return residuals.at_nodes @ _on_products(self.for_pairs) / 2

    def diagonal_information(self, residuals: Residuals) -> tuple[Floats, Floats]:
        """The information on each diagonal entry beyond the node's log unit, and how far that can stand in for it."""
        own, with_unit = (
            _form(residuals.node_powers, self.kernels[kind], residuals.node_powers) / 2 for kind in (2, 1)
        )
        shift = with_unit / self.node_information(residuals)
        return own - (1 - _DIAGONAL_DAMPING) * shift * with_unit, shift

    def pair_information(self, residuals: Residuals) -> PairInformation:
        by_nodes, mixed, by_pairs = self.kernels
        between, ends = residuals.pair_powers, [residuals.node_powers[end] for end in residuals.pairs.T]
        own = _form(ends[0], by_pairs, ends[1]) + _form(between, by_pairs, between)
        first, second = (_form(end, mixed, between) for end in ends)
        at_first, at_second = self.node_information(residuals)[residuals.pairs.T]
        shared = _form(between, by_nodes, between) / 2
        determinant = np.maximum(at_first * at_second - shared**2, 1e-6 * at_first * at_second)
        shift = np.array([at_second * first - shared * second, at_first * second - shared * first]) / determinant
        return PairInformation(np.maximum(own - shift[0] * first - shift[1] * second, 1e-2 * own + 1e-12), shift.T)

    def profiled(self, residuals: Residuals, chosen: Ints) -> Floats:
        """The information on the chosen pairs when the edges at their ends are unknown as well."""
        model = residuals.model
        beside, _ = strongest_neighbours(model.support.n_nodes, model.support.pairs, model.weights, _MAX_BESIDE)
        # In the form for a pair (i, i), a unit counts twice.
        kernels = self.kernels * np.array([0.25, 0.5, 1.0])[:, None, None]
        return profiled_information(residuals.standardised, residuals.pairs[chosen], beside, kernels)


def _on_products(instrument: Floats) -> Floats:
    left, right = PRODUCT_DEGREES.T
    return instrument[left, right] * np.where(left == right, 1, 2)


def _form(left: Floats, kernel: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->i", left @ kernel, right)
