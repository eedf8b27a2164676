"""The Markov graph for data that no sparse model fits exactly.

There the likelihood spends edges on *patches*: weak links that trim a correlation which the paths through the graph
overshoot. So each edge is held to the sign of its own correlation. The pairs whose partial correlation runs against
their correlation are then no edges, and how far they stray beyond sampling noise is the model's own error.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, expit

from undergraph.arrays import Floats, Mask, Pairs, locate, pair_keys, pairs_from_keys, undirected_keys
from undergraph.compiled import kernel
from undergraph.covariance import SampleCorrelation
from undergraph.parallel import map_tasks, row_blocks
from undergraph.problem import GoodnessOfFit, GraphEstimate, Options
from undergraph.selection import EdgePrior
from undergraph.wide.markov import MarkovEvidence, Screen, edge_correlations, markov_estimate
from undergraph.wide.precision import estimate_weights
from undergraph.wide.regressions import Regressions, stored_matrix

ERROR_SHARE = 0.35
"""The model's error is never taken to exceed this share of the strongest edge at a pair's weaker end."""
CLEAR_CORRELATION = 3.5
"""An edge's own correlation must have a squared z-score of this times log p. Noise seldom passes 4 log p."""
_ROWS_PER_REGRESSOR = 4


def fit_sign_consistent(
    correlation: SampleCorrelation, options: Options, screen: Screen, misfit: float = 1.0
) -> GraphEstimate:
    """Regress each node on its closest correlates, and keep the pairs that stand out from the widened null.

    With n rows, p nodes and an error e, a partial correlation is an edge above sqrt(log(p) / n + e^2). Its log odds
    are those of a normal null for which that limit is a z-score of sqrt(log p). `misfit` is the ratio of another test
    of the fit; the error is the larger of what it and the mirrored pairs show.
    """
    n_nodes, n_samples = correlation.n_nodes, correlation.n_samples
    pairs, partial, mirrored = _closest_pairs(correlation, options, screen)
    strongest = np.zeros(n_nodes)
    np.maximum.at(strongest, pairs.ravel(), partial.repeat(2))
    statistic, count = n_samples * float(mirrored @ mirrored), max(len(mirrored), 1)
    error = math.sqrt((max(statistic / count, misfit) - 1) / n_samples)
    price = max(math.log(n_nodes), 1.0)
    node_errors = np.minimum(2 * error, ERROR_SHARE * strongest) / math.sqrt(price)

    prior, values = EdgePrior(-price / 2), edge_correlations(correlation, pairs, options)
    errors = node_errors[pairs].min(axis=1)
    required = locate(np.sort(pair_keys(options.required)), pair_keys(pairs))[1]
    # An edge is no surer than its own correlation is.
    direct = (np.maximum(partial, 0) ** 2 / (1 / n_samples + errors**2) - price) / 2
    marginal = (-n_samples * np.log1p(-np.minimum(values**2, 1 - 1e-12)) - CLEAR_CORRELATION * price) / 2
    log_odds = np.where(required, np.inf, np.minimum(direct, marginal))
    kept = np.flatnonzero(log_odds > 0)
    kept = kept[np.argsort(-partial[kept], kind="stable")]

    regressions, edges = Regressions(correlation, options), pairs[kept]
    regressions.update(np.ones(n_nodes, bool), edges)
    weights = estimate_weights(regressions, edges, values[kept], options, np.sign(values[kept]) * ~required[kept])
    weights = weights._replace(std_error=np.hypot(weights.std_error, errors[kept]))
    estimate = markov_estimate(edges, weights, expit(log_odds[kept]), "sign-consistent regressions", screen)
    test = GoodnessOfFit(statistic / count, float(chdtrc(count, statistic)))
    return replace(
        estimate,
        evidence=MarkovEvidence(correlation, edges, prior, node_errors),
        goodness_of_fit=None if test.fits else test,
        details=estimate.details | {"model_error": error},
    )


def _closest_pairs(correlation: SampleCorrelation, options: Options, screen: Screen) -> tuple[Pairs, Floats, Floats]:
    """The pairs that either end's regression uses, with their mean partial correlation; and the mirrored ones.

    A partial correlation is positive here where it has the sign of the pair's correlation. The mirrored ones are
    the negative ones among the pairs that are clearly correlated. Required pairs are always listed.
    """
    n_nodes, n_samples = correlation.n_nodes, correlation.n_samples
    length = max(int(n_samples / _ROWS_PER_REGRESSOR), _ROWS_PER_REGRESSOR + 1)
    partners, values = screen.partners.nodes[:, :length].astype(np.int64), screen.partners.values[:, :length]
    keys = undirected_keys(np.arange(n_nodes)[:, None], partners)
    allowed = (partners >= 0) & ~locate(np.sort(pair_keys(options.forbidden)), keys.ravel())[1].reshape(keys.shape)
    if options.nonnegative:
        allowed &= values > 0
    partial, chosen = np.zeros(keys.shape), np.zeros(keys.shape, bool)
    matrix = stored_matrix(correlation)

    def regress(rows: slice) -> None:
        members = np.column_stack([partners[rows], np.arange(n_nodes)[rows]])
        if matrix is None:
            vectors = correlation.factor[members]
            blocks = (vectors @ vectors.transpose(0, 2, 1)).astype(float)
        else:
            blocks = matrix[members[:, :, None], members[:, None, :]]
        _regress(blocks, allowed[rows], n_samples, partial[rows], chosen[rows], np.empty(members.shape[1]))

    width = keys.shape[1] * (keys.shape[1] if matrix is not None else correlation.factor.shape[1])
    tasks = [(rows,) for rows in row_blocks(n_nodes, width)]
    list(map_tasks(regress, tasks, options, stage="Searching for edges", local=True))

    listed = np.union1d(keys[chosen], pair_keys(options.required))
    position, found = locate(listed, keys[allowed])
    total, count = (np.bincount(position[found], each, len(listed)) for each in (partial[allowed][found], None))
    clear = n_samples * values**2 > CLEAR_CORRELATION * math.log(n_nodes)
    return pairs_from_keys(listed), total / np.maximum(count, 1), partial[allowed & clear & (partial < 0)]


@kernel
def _regress(blocks: Floats, allowed: Mask, n_samples: float, partial: Floats, chosen: Mask, column: Floats) -> None:
    """Stepwise regression of each block's last variable on the others, by the sweep operator.

    A regressor stays while its z-score, in the direction of its correlation, exceeds 2. `partial` gets each one's
    partial correlation in that direction, given the others that are `chosen`.
    """
    last = blocks.shape[1] - 1
    for node in range(len(blocks)):
        block, size = blocks[node], 0
        for a in range(last + 1):
            column[a] = 1.0 if block[a, last] >= 0 else -1.0
        for a in range(last + 1):
            for b in range(last + 1):
                block[a, b] = block[a, b] * column[a] * column[b] + 1e-6 * (a == b)
        for _ in range(last * last + 1):
            limit = 2 / math.sqrt(max(n_samples - size, 1.0))
            weakest = strongest = -1
            for a in range(last):
                if not allowed[node, a]:
                    continue
                spread = abs(block[last, last] * block[a, a]) + chosen[node, a] * block[a, last] ** 2
                partial[node, a] = value = block[a, last] / math.sqrt(spread + 1e-300)
                if chosen[node, a] and value < (limit if weakest < 0 else partial[node, weakest]):
                    weakest = a
                elif not chosen[node, a] and value > (limit if strongest < 0 else partial[node, strongest]):
                    strongest = a
            move = weakest if weakest >= 0 else strongest
            if move < 0:
                break
            pivot = block[move, move]
            for a in range(last + 1):
                column[a] = block[move, a]
            for a in range(last + 1):
                for b in range(last + 1):
                    block[a, b] -= column[a] * column[b] / pivot
            for a in range(last + 1):
                block[a, move] = block[move, a] = column[a] / abs(pivot)
            block[move, move] = -1 / pivot
            size += -1 if chosen[node, move] else 1
            chosen[node, move] = not chosen[node, move]
