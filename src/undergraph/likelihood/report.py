"""Turn the chosen fit into an estimate: the plainest filter that the data allow, and honest errors."""

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc

from undergraph.arrays import Floats, pair_keys, symmetric_matrix
from undergraph.filters import Filter
from undergraph.likelihood.model import MARKOV, POWER, Form, Point
from undergraph.likelihood.objective import CovarianceFit
from undergraph.likelihood.starts import recast
from undergraph.problem import GraphEstimate
from undergraph.search import Edges, standard_errors

_LEVEL = 0.002
"""A plainer form is given up only at this level. It is strict because the richer one is the best of several."""


def describe(chosen: CovarianceFit, edges: Edges, *, filter_known: bool) -> GraphEstimate:
    """`edges` says which of the chosen fit's edges to report, and how probable each is."""
    plain, markov_p_value = (chosen, None) if filter_known else _plainest(chosen)
    plain = plain.polished_again(tight=True)
    std_error = standard_errors(plain) if plain.support.any() else np.empty(0)
    if not filter_known and plain.support.any():
        std_error = _widened(std_error, plain, chosen)
    point = plain.point
    kept = np.isin(pair_keys(point.pairs), pair_keys(edges.pairs))
    rejected = None if filter_known else point.form != MARKOV
    return GraphEstimate(
        n_nodes=plain.space.n_nodes,
        pairs=edges.pairs,
        weight=point.weights[kept],
        route="exact likelihood",
        std_error=std_error[kept],
        probability=edges.probability,
        filter=Filter(
            point.form.family,
            tuple(point.coefficients.tolist()),
            point.form.operator,
            markov_p_value=markov_p_value,
            markov_rejected=rejected,
        ),
        scale=np.exp(point.log_scale),
        precision=_precision(point) if point.form == MARKOV else None,
        spectrum=np.array([point.eigenvalues, np.exp(point.terms.value) * (1 + point.residual.diagonal())]),
        goodness_of_fit=plain.goodness_of_fit(),
        converged=plain.converged,
    )


def _plainest(chosen: CovarianceFit) -> tuple[CovarianceFit, float]:
    """The plainest form that a likelihood ratio test on the chosen graph allows, and Markov's p-value."""
    form = chosen.point.form
    if form == MARKOV:
        return chosen, _p_value(chosen, recast(chosen, POWER))
    markov_p_value = 1.0
    for plainer in dict.fromkeys([MARKOV, POWER, Form("power", form.operator)]):
        if plainer == form:
            break
        fit = recast(chosen, plainer, chosen.deviance + 40)
        p_value = _p_value(fit, chosen)
        if plainer == MARKOV:
            markov_p_value = p_value
        if p_value > _LEVEL:
            return fit, markov_p_value
    return chosen, markov_p_value


def _p_value(plain: CovarianceFit, rich: CovarianceFit) -> float:
    freedom = max(1, len(rich.point.coefficients) - len(plain.point.coefficients))
    return float(chdtrc(freedom, max(plain.deviance - rich.deviance, 0.0)))


def _widened(std_error: Floats, plain: CovarianceFit, chosen: CovarianceFit) -> Floats:
    """Allow for having chosen the family: add how far a more flexible filter would move each weight."""
    form = plain.point.form
    flexible = recast(plain, Form("log-polynomial", form.operator, max(2 + form.n_coefficients, 3)), plain.deviance + 4)
    rivals = [fit for fit in (flexible, chosen) if fit.point.form.operator == form.operator]
    rival = next((fit for fit in rivals if fit.deviance < plain.deviance + 4 and fit.point.form != form), None)
    if rival is None:
        return std_error
    return np.hypot(np.maximum(std_error, standard_errors(rival)), rival.point.weights - plain.point.weights)


def _precision(point: Point) -> sp.csr_array:
    inverse = np.exp(-point.log_scale)
    off_diagonal = -point.weights * inverse[point.pairs].prod(axis=1)
    return sp.csr_array(symmetric_matrix(len(inverse), point.pairs, off_diagonal) + sp.diags_array(inverse**2))
