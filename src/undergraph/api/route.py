"""From a prepared correlation to a graph: fit the model asked for, or put candidates before `choose`."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from undergraph.api.candidates import Candidates
from undergraph.api.fits import Remainder
from undergraph.arrays import Mask, no_pairs, pair_keys
from undergraph.errors import InputError, spell
from undergraph.filters import Filter
from undergraph.model import Model
from undergraph.parallel import blas_threads
from undergraph.prepare.record import Prepared, visible_strength
from undergraph.problem import GraphEstimate, Options
from undergraph.wording import counted


def estimate_graph(
    prepared: Prepared,
    options: Options,
    *,
    method: str = "auto",
    n_factors: int | None = None,
    like: Model | None = None,
    start: GraphEstimate | None = None,
) -> tuple[Prepared, GraphEstimate]:
    """The graph, before any cut, and `prepared` with its common factors taken out.

    Parameters
    ----------
    method
        "auto", "markov" or "tree".
    n_factors
        By default it is chosen with the rest of the model.
    like
        A model to fit as it is, with no rivals and no test.
    start
        With `like`, an estimate for the same nodes to search from.
    """
    n_nodes, n_samples = prepared.correlation.n_nodes, prepared.correlation.n_samples
    if n_nodes < 2:
        return prepared, _no_graph(n_nodes)
    most = int(min(n_nodes, n_samples) - 1) // 2
    if n_factors is not None and n_factors > most:
        raise InputError(
            f"{spell(factors=n_factors)} leaves too little of {n_nodes:,} columns and {prepared.n_rows:,} rows. "
            f"At most {most:,} can be removed."
        )
    with blas_threads(1):
        candidates = Candidates(prepared, options)
        if like is None:
            fitted = candidates.best(method, n_factors)
        else:
            fitted = candidates.fit(replace(like, n_factors=min(like.n_factors, most)), start)
    estimate = fitted.estimate
    barred = (estimate.weight < 0) & np.isin(pair_keys(estimate.pairs), pair_keys(options.required))
    if options.nonnegative and barred.any():
        return _holding_at_zero(prepared, options, estimate, barred)
    if not len(estimate.pairs):
        limit = visible_strength(n_nodes, n_samples)
        notice = f"No edge was found. These rows can show partial correlations from about {limit:.2g} up, not weaker."
        estimate = replace(estimate, notices=(*estimate.notices, notice))
    return _without_factors(prepared, fitted.remainder), estimate


def _holding_at_zero(
    prepared: Prepared, options: Options, found: GraphEstimate, barred: Mask
) -> tuple[Prepared, GraphEstimate]:
    """The same model again, with the required edges that the data would make negative held at zero."""
    held = found.pairs[barred]
    others = options.required[~np.isin(pair_keys(options.required), pair_keys(held))]
    rest = replace(options, required=others, forbidden=np.vstack([options.forbidden, held]))
    prepared, fit = estimate_graph(prepared, rest, like=found.model)
    assert found.std_error is not None and fit.std_error is not None and fit.probability is not None
    return prepared, replace(
        fit,
        pairs=np.vstack([fit.pairs, held]),
        weight=np.append(fit.weight, np.zeros(len(held))),
        std_error=np.append(fit.std_error, found.std_error[barred]),
        probability=np.append(fit.probability, np.ones(len(held))),
    )


def _no_graph(n_nodes: int) -> GraphEstimate:
    none, notice, markov = np.empty(0), "Fewer than two columns vary freely, so no edge is possible.", Filter()
    return GraphEstimate(
        n_nodes, no_pairs(), none, "no search", none, none, model=Model(markov.name), filter=markov,
        scale=np.ones(n_nodes), precision=sp.csr_array(np.eye(n_nodes)), notices=(notice,),
    )  # fmt: skip


def _without_factors(prepared: Prepared, remainder: Remainder) -> Prepared:
    if remainder.split is None:
        return prepared
    units, count = prepared.units.copy(), remainder.split.count
    units[prepared.active] *= remainder.deviation
    changed = replace(prepared, correlation=remainder.engines.correlation, units=units, lost=None)
    if not count:
        return changed
    standard, loadings = remainder.split.factors.loadings, np.zeros((len(units), count))
    loadings[prepared.active] = standard * np.copysign(1, standard.sum(axis=0)) * prepared.units[prepared.active, None]
    step = f"Removed {counted(count, 'common factor')}, with {np.sum(standard**2) / len(standard):.0%} of the variance."
    return replace(changed, factor_loadings=loadings, steps=(*prepared.steps, step))
