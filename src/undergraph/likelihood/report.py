"""Turn a finished search into a solver's answer."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc

from undergraph.arrays import Floats, Pairs, locate, pair_keys, symmetric_matrix
from undergraph.filters import Filter
from undergraph.likelihood.model import MARKOV, Form, Point
from undergraph.likelihood.objective import CovarianceFit
from undergraph.likelihood.starts import recast
from undergraph.parallel import spans
from undergraph.problem import GraphEstimate
from undergraph.search import report_edges, standard_errors
from undergraph.search.stepwise import Tableau
from undergraph.selection import EdgePrior, edge_price

_PLAUSIBLE = 4.0
"""The deviance within which a free curve is as good an account as the family that was chosen."""
_BEYOND_DOUBT = 40.0


def describe(fit: CovarianceFit, prior: EdgePrior) -> GraphEstimate:
    fit = fit.polished_again(tight=True)
    edges, point = report_edges(fit, fit.space, prior), fit.point
    std_error, markov_p_value, price = edges.std_error, None, None
    if point.form != MARKOV and len(edges.pairs):
        reported = np.isin(pair_keys(point.pairs), pair_keys(edges.pairs))
        std_error = _under_any_curve(replace(fit, stiffness=1.0))[reported]
        price = graph_price(fit)
        loss = recast(fit, MARKOV, fit.deviance + _BEYOND_DOUBT).deviance - fit.deviance
        markov_p_value = float(chdtrc(len(point.coefficients), max(loss, 0.0)))
    squares, spectrum = point.vectors**2, np.exp(point.terms.value)
    return GraphEstimate(
        n_nodes=fit.space.n_nodes,
        pairs=edges.pairs,
        weight=edges.weight,
        route="exact likelihood",
        std_error=std_error,
        probability=edges.probability,
        evidence=_Evidence(fit, prior),
        filter=Filter(
            point.form.family, tuple(point.coefficients.tolist()), point.form.operator, markov_p_value=markov_p_value
        ),
        scale=np.exp(point.log_scale),
        precision=_precision(point) if point.form == MARKOV else None,
        predictability=1 - 1 / ((squares @ spectrum) * (squares @ (1 / spectrum))),
        spectrum=np.array([point.eigenvalues, spectrum * (1 + point.residual.diagonal())]),
        edge_price=price,
        goodness_of_fit=fit.goodness_of_fit(),
        converged=fit.converged,
    )


def graph_price(fit: CovarianceFit) -> float:
    weight, std_error = Tableau.around(fit).conditional()
    return edge_price(fit.space.n_nodes, fit.point.pairs, weight, std_error, len(fit.space.pairs), fit.point.n_samples)


def _under_any_curve(fit: CovarianceFit) -> Floats:
    """Standard errors for an unknown filter: they allow for how far a freer curve would move each weight."""
    form = fit.point.form
    free = recast(
        fit, Form("log-polynomial", form.operator, max(2 + form.n_coefficients, 3)), fit.deviance + _PLAUSIBLE
    )
    if free.deviance > fit.deviance + _PLAUSIBLE:
        return standard_errors(fit)
    return np.hypot(np.maximum(standard_errors(fit), standard_errors(free)), free.point.weights - fit.point.weights)


def _precision(point: Point) -> sp.csr_array:
    inverse = np.exp(-point.log_scale)
    off_diagonal = -point.weights * inverse[point.pairs].prod(axis=1)
    return sp.csr_array(symmetric_matrix(len(inverse), point.pairs, off_diagonal) + sp.diags_array(inverse**2))


@dataclass(frozen=True)
class _Evidence:
    """The `PairEvidence` of a fit, from one Newton step for each pair. A forbidden pair has none."""

    fit: CovarianceFit
    prior: EdgePrior

    def __call__(self, pairs: Pairs) -> tuple[Floats, Floats, Floats]:
        position, allowed = locate(pair_keys(self.fit.space.pairs), pair_keys(pairs))
        outside = np.setdiff1d(position[allowed], np.flatnonzero(self.fit.support))
        figures = np.full((2, len(self.fit.support)), np.nan)
        for part in spans(len(outside), 512):
            tableau = Tableau.including(self.fit, outside[part])
            figures[:, tableau.chosen] = tableau.conditional()
        weight, std_error = np.where(allowed, figures[:, position], np.nan)
        return weight, std_error, np.minimum(self.prior.probability(weight, std_error), 0.5)
