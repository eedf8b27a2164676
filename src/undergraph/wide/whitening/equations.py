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
from undergraph.wide.whitening.model import Residuals
from undergraph.wide.whitening.pairs import strongest_neighbours
from undergraph.wide.whitening.passes import PRODUCT_DEGREES
from undergraph.wide.whitening.powers import MAX_BESIDE, profiled_information
from undergraph.wide.whitening.spectrum import N_POWERS

_ADD_DEGREES = np.eye(N_POWERS)[np.add.outer(np.arange(3), np.arange(3))]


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
    laplacian: bool

    @classmethod
    def suited_to(cls, residuals: Residuals) -> "Instruments":
        model, density = residuals.model, residuals.density
        terms = model.curve.terms(density.points)
        rise, run = terms.value[:, None] - terms.value, density.points[:, None] - density.points
        close = np.abs(run) < 1e-9
        by_weight = np.where(close, terms.slope, 2 * np.sinh(rise / 2) / np.where(close, 1.0, run))
        powers = density.powers[:, :3]

        def nearest(kernel: Floats, mass: Floats) -> Floats:
            gram = powers.T * mass @ powers
            projection = np.linalg.solve(gram + gram[0, 0] * np.diag([0, 1e-3, 1e-3]), powers.T * mass)
            return projection @ kernel @ projection.T

        laplacian = model.operator == "laplacian"
        # An edge of a Laplacian acts on each eigenvector in proportion to its eigenvalue.
        reach = np.abs(density.points) + 1e-9 if laplacian else 1.0
        return cls(nearest(2 * np.cosh(rise / 2), density.mass), nearest(by_weight, density.mass * reach), laplacian)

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

    def signs(self, residuals: Residuals) -> Floats:
        """The sign of each edge, and the sign that each other pair would take."""
        leaning = residuals.at_pairs @ _on_products(self.for_pairs)
        leaning[: len(residuals.model.weights)] = residuals.model.weights
        return np.where(leaning < 0, -1.0, 1.0)

    def pair_scores(self, residuals: Residuals, signs: Floats) -> Floats:
        coefficients = _on_products(self.for_pairs)
        scores = residuals.at_pairs @ coefficients
        if self.laplacian:
            at_nodes = residuals.at_nodes @ coefficients
            scores -= signs * (at_nodes[residuals.pairs[:, 0]] + at_nodes[residuals.pairs[:, 1]]) / 2
        return scores

    def with_curve(self, residuals: Residuals, signs: Floats) -> tuple[Floats, Floats]:
        """The information that each pair, and each node, shares with each coordinate of log f."""
        density, at_nodes, at_pairs = residuals.density, residuals.node_powers, residuals.pair_powers
        powers, linked = density.powers[:, :3], residuals.model.support.linked

        def polynomials(instrument: Floats) -> Floats:
            weighted = _form(powers, instrument, powers)[:, None] * density.to_values
            return density.from_moments.T @ density.from_values @ weighted

        if self.laplacian:
            at_pairs = at_pairs - signs[:, None] * at_nodes[residuals.pairs].mean(axis=1)
        return at_pairs @ polynomials(self.for_pairs), at_nodes @ polynomials(self.for_nodes) * linked[:, None] / 2

    def node_information(self, residuals: Residuals) -> Floats:
        return _form(residuals.node_powers, self.kernels[0], residuals.node_powers) / 2

    def pair_information(self, residuals: Residuals, signs: Floats) -> PairInformation:
        by_nodes, mixed, by_pairs = self.kernels
        between, ends = residuals.pair_powers, [residuals.node_powers[end] for end in residuals.pairs.T]
        if self.laplacian:
            ends = [end - signs[:, None] * between for end in ends]
            own = _form(ends[0] + ends[1], by_pairs, ends[0] + ends[1]) / 2
            first, second = (-signs / 2 * _form(end, mixed, end) for end in ends)
        else:
            own = _form(ends[0], by_pairs, ends[1]) + _form(between, by_pairs, between)
            first, second = (_form(end, mixed, between) for end in ends)
        at_first, at_second = self.node_information(residuals)[residuals.pairs.T]
        shared = _form(between, by_nodes, between) / 2
        determinant = np.maximum(at_first * at_second - shared**2, 1e-6 * at_first * at_second)
        shift = np.array([at_second * first - shared * second, at_first * second - shared * first]) / determinant
        return PairInformation(np.maximum(own - shift[0] * first - shift[1] * second, 1e-3 * own + 1e-12), shift.T)

    def profiled(self, residuals: Residuals, signs: Floats, chosen: Ints) -> Floats:
        """The information on the chosen pairs when the edges at their ends are unknown as well."""
        model = residuals.model
        nodes, weights = strongest_neighbours(model.support.n_nodes, model.support.pairs, model.weights, MAX_BESIDE)
        beside = nodes, np.where(weights < 0, -1.0, 1.0)
        pairs = residuals.pairs[chosen]
        return profiled_information(residuals.standardised, pairs, signs[chosen], beside, self.laplacian, self.kernels)


def _on_products(instrument: Floats) -> Floats:
    left, right = PRODUCT_DEGREES.T
    return instrument[left, right] * np.where(left == right, 1, 2)


def _form(left: Floats, kernel: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->i", left @ kernel, right)
