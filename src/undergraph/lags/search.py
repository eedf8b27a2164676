"""Choose each column's sources and their lags, one equation at a time."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints, Mask, edge_matrix
from undergraph.lags.equation import Equation
from undergraph.lags.series import Lagged
from undergraph.lags.shocks import Shocks, common_drivers
from undergraph.parallel import map_tasks, spans
from undergraph.problem import Options
from undergraph.selection import EdgePrior, vague_prior
from undergraph.selection.null import null_deviance, null_variance

_SHORTLIST = 16
"""The terms outside an equation that get a closer look in each sweep."""
_PROBES = 600
"""The pairs at lag 1 that are looked at whatever their scores, to learn the null."""
_BLOCK = 256


class Terms(NamedTuple):
    """Regressors of some equations, each with its weight given the rest of its equation."""

    target: Ints
    source: Ints
    lag: Ints
    weight: Floats
    std_error: Floats
    inside: Mask

    def where(self, chosen: Mask | Ints) -> "Terms":
        return Terms(*(column[chosen] for column in self))

    @property
    def between_columns(self) -> "Terms":
        return self.where(self.source != self.target)

    @property
    def z_scores(self) -> Floats:
        return self.weight / self.std_error


class Autoregression:
    """x[t] = A[1] x[t - 1] + ... + A[order] x[t - order] + shocks, on its way to the best sparse A.

    Every equation holds its column's own lags and the common drivers. It also holds, as a control, what the other
    equations' shocks say of its own: that takes shared shocks out of the noise, as generalised least squares does.

    Attributes
    ----------
    links
        For each target, the terms of other columns in its equation, numbered as in `Lagged.past`.
    terms
        Those that the last sweep looked at, own lags included.
    width
        The variance of the z-score of a pair with no link.
    """

    links: list[Ints]
    terms: Terms
    width: float
    spread: Floats

    def __init__(self, lagged: Lagged, order: int, options: Options, start: "Autoregression | None" = None) -> None:
        self.lagged, self.order, self.options = lagged, order, options
        self.n_nodes = n_nodes = len(lagged.now)
        self.past = lagged.past[: order * n_nodes]
        self.n_candidates = order * (n_nodes * (n_nodes - 1) - len(options.forbidden))
        self.forbidden, self.required = (
            edge_matrix(n_nodes, pairs[:, ::-1], np.ones(len(pairs), bool), directed=True)
            for pairs in (options.forbidden, options.required)
        )
        self.drivers = lagged.now[:0]
        if start is None:
            self.links, self.width, self.spread = [np.empty(0, int)] * n_nodes, 1.0, np.empty(n_nodes)
            residuals = np.array([self._refit(target, None) for target in range(n_nodes)])
        else:
            self.links, self.width = [terms[terms < len(self.past)] for terms in start.links], start.width
            self.terms, self.spread = start.terms.where(start.terms.lag <= order), start.spread.copy()
            residuals = lagged.now - self.coefficients.astype(self.past.dtype) @ self.past
        self.shocks = Shocks(residuals, self.spread, lagged.n_samples)
        self.may_have_drivers: bool = start.may_have_drivers if start else self.shocks.n_common > 0
        if start is None and self.may_have_drivers:  # Without the controls, own lags take up much of a driver.
            for target in range(n_nodes):
                self.shocks.replace(target, self._refit(target, self.shocks.control(target)))
            self.shocks = Shocks(residuals, self.spread, lagged.n_samples)
        self._read_drivers()

    @property
    def coefficients(self) -> sp.csr_array:
        """A[1], ..., A[order] side by side, as the last sweep left them."""
        inside = self.terms.where(self.terms.inside)
        places = inside.target, (inside.lag - 1) * self.n_nodes + inside.source
        return sp.csr_array((inside.weight, places), shape=(self.n_nodes, len(self.past)))

    def sweep(self, prior: EdgePrior, term_odds: Floats, *, controlled: bool = True) -> int:
        """Move each equation in turn to its most probable terms, and count those that changed.

        `term_odds` are each term's prior log odds, relative to `prior`.
        """
        n_nodes, order, found, n_changed = self.n_nodes, self.order, [], 0
        n_probes = min(n_nodes - 1, -(-_PROBES // n_nodes))
        hubs = np.argsort(-term_odds, kind="stable")[: _SHORTLIST // 2].tolist() if term_odds.std() else []
        blocks = [(block, controlled) for block in spans(n_nodes, _BLOCK)]
        shortlists = np.vstack(list(map_tasks(self._shortlists, blocks, self.options, stage="Screening", local=True)))
        for target, shortlist in enumerate(shortlists.tolist()):
            links, required = self.links[target], _row(self.required, target)
            wanted = {*shortlist, *hubs, *required, *((target + 1 + step) % n_nodes for step in range(n_probes))}
            barred = {target, *_row(self.forbidden, target)}
            outside = [term for term in sorted(wanted.difference(links.tolist())) if term % n_nodes not in barred]
            terms = self.with_own(target, np.concatenate([links, np.array(outside, int)]))
            control = self.shocks.control(target) if controlled else None
            equation = self.equation(target, terms, order + len(links), control)
            offset, fixed = np.zeros(len(equation.inside)), np.ones(len(equation.inside), bool)
            offset[: len(terms)], fixed[order : len(terms)] = term_odds[terms], False
            for source in required:  # A required pair keeps the lag at which it is strongest.
                choices = np.flatnonzero(terms % n_nodes == source)
                fixed[choices[np.argmax(np.abs(np.divide(*equation.conditional()))[choices])]] = True
                equation.move_to(equation.inside | fixed)
            equation.climb(prior, offset, fixed, self.width, self.options.nonnegative)
            inside = equation.inside[: len(terms)]
            self.links[target] = terms[inside][order:]
            n_changed += not np.array_equal(links, self.links[target])
            self.shocks.replace(target, self._residual(target, terms[inside], equation))
            found.append(self.described(target, terms, equation))
        self.terms = looked = self.allowing_for_tails(Terms(*map(np.concatenate, zip(*found, strict=True))))
        is_probe = (looked.lag == 1) & ((looked.source - looked.target - 1) % n_nodes < n_probes)
        self.width = null_variance(looked.z_scores[is_probe & ~looked.inside])
        self._read_shocks()
        return n_changed

    @property
    def vague_prior(self) -> EdgePrior:
        return vague_prior(sum(map(len, self.links)), self.n_candidates, self.lagged.n_samples / self.width)

    def with_own(self, target: int, terms: Ints) -> Ints:
        return np.concatenate([np.arange(target, len(self.past), self.n_nodes), terms])

    def equation(self, target: int, terms: Ints, n_inside: int, control: Floats | None) -> Equation:
        """The regression on the first `n_inside` of the terms. The drivers and the control come after the terms."""
        controls = [] if control is None or not self.shocks.loadings.size else [control]
        past, fixed = self.lagged.past, [*self.drivers, *controls, self.lagged.now[target]]
        vectors = np.empty((len(terms) + len(fixed), past.shape[1]), past.dtype)
        past.take(terms, axis=0, out=vectors[: len(terms)], mode="clip")
        vectors[len(terms) :] = fixed
        inside = np.ones(len(vectors) - 1, bool)
        inside[n_inside : len(terms)] = False
        return Equation(vectors, self.lagged.n_samples * self.lagged.seen[target], inside)

    def described(self, target: int, terms: Ints, equation: Equation) -> Terms:
        (weight, std_error), (lag, source), size = equation.conditional(), np.divmod(terms, self.n_nodes), len(terms)
        std_error = std_error[:size] / np.sqrt(self.lagged.seen[source])
        return Terms(np.full(size, target), source, lag + 1, weight[:size], std_error, equation.inside[:size])

    def allowing_for_tails(self, terms: Terms) -> Terms:
        """Widen the errors so that each z-score is as rare as it seems, though the columns are skewed or sparse."""
        if self.lagged.cumulants is None:
            return terms
        skew, kurtosis = self.lagged.cumulants[:, terms.source] * self.lagged.cumulants[:, terms.target]
        z_scores, n_samples = np.where(np.abs(terms.z_scores) > 1, terms.z_scores, 1), self.lagged.n_samples
        deviance = null_deviance(z_scores, skew / np.sqrt(n_samples), kurtosis / n_samples)
        return terms._replace(std_error=terms.std_error * np.sqrt(z_scores**2 / deviance))

    def _refit(self, target: int, control: Floats | None) -> Floats:
        terms = self.with_own(target, self.links[target])
        return self._residual(target, terms, self.equation(target, terms, len(terms), control))

    def _residual(self, target: int, terms: Ints, equation: Equation) -> Floats:
        """The target less its own lags and its links, which are the terms. What the drivers add counts as a shock."""
        self.spread[target] = equation.spread
        return self.lagged.now[target] - equation.weights[: len(terms)].astype(self.past.dtype) @ self.past[terms]

    def _read_shocks(self) -> None:
        self.shocks = Shocks(self.shocks.residuals, self.spread, self.lagged.n_samples)
        self._read_drivers()

    def _read_drivers(self) -> None:
        if self.may_have_drivers:
            self.drivers = common_drivers(self.lagged, self.shocks)

    def _shortlists(self, targets: slice, controlled: bool) -> Ints:
        """The terms that go most with each target's residual."""
        unexplained = self.shocks.surprises(targets) if controlled else self.shocks.residuals[targets]
        scores = (unexplained - unexplained @ self.drivers.T @ self.drivers) @ self.past.T
        scores = scores if self.options.nonnegative else np.abs(scores, out=scores)
        barred, sources = self.forbidden[targets].nonzero()
        scores.reshape(len(scores), self.order, -1)[barred, :, sources] = -np.inf
        count = min(_SHORTLIST, len(self.past))
        return np.argpartition(scores, -count, axis=1)[:, -count:].copy()


def _row(matrix: sp.csr_array, row: int) -> list[int]:
    return list(matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]])
