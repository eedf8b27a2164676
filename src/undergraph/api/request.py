"""One method with its settings, run on a table, on subsamples of it, or on a covariance."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from undergraph.api.assemble import assemble
from undergraph.api.factors import fit_with_factors
from undergraph.api.options import Names, RequiredSetAsideError, check_choice, restricted
from undergraph.api.route import solve
from undergraph.arrays import Floats, Ints, Pairs
from undergraph.errors import InputError
from undergraph.observations.preparation import Prepared, prepare, prepare_covariance
from undergraph.problem import Options, silent
from undergraph.result import Diagnostics, Recovery
from undergraph.tables import Table
from undergraph.tables.columns import dense

PAPER_METHODS = ("backward", "bagging", "l0")
METHODS = ("auto", "markov", "tree", *PAPER_METHODS)


@dataclass(frozen=True)
class Request:
    """The fields are the options of `undergraph.fit` that say what to compute."""

    method: str
    factors: int | None = None
    transform: bool = True
    counts: bool = False
    self_loops: Names = None
    paper_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        factors = self.factors
        if factors is not None and (isinstance(factors, bool) or not isinstance(factors, Integral) or factors < 0):
            raise InputError(f"factors must be a whole number from 0 up; it is {factors!r}.")
        if self.method in PAPER_METHODS:
            self._refuse(factors=factors or None)
        else:
            self._refuse(self_loops=self.self_loops, **self.paper_options)

    def _refuse(self, **given: object) -> None:
        for option, value in given.items():
            if value is not None:
                raise InputError(
                    f"method={self.method!r} has no option {option!r}. Leave it out, or change the method."
                )

    def check_table(self, table: Table) -> None:
        if self.method in PAPER_METHODS:
            from undergraph.api.paper_methods import check_paper_size

            self._refuse(covariates=table.covariates)
            check_paper_size(self.method, len(table.names))

    def fit_table(self, table: Table, options: Options) -> Recovery:
        known = Diagnostics(set_aside=table.set_aside, notices=table.notices)
        values, segments, covariates = table.values, table.segments, table.covariates
        if self.method in PAPER_METHODS:
            return self._fit_paper_method(dense(values), None, values.shape[0], table.names, options, known, segments)
        if self.counts:
            from undergraph.commutator.counts import log_counts

            values, rows, steps = log_counts(values, table.names)
            known = replace(known, steps=steps)
            segments = None if segments is None else segments[rows]
            covariates = None if covariates is None else covariates[rows]
        prepared = prepare(
            values, table.names, segments=segments, covariates=covariates,
            transform=self.transform, n_jobs=options.n_jobs, progress=options.progress,
        )  # fmt: skip
        return self._fit_prepared(prepared, table.names, options, known)

    def fit_covariance(self, matrix: Floats, names: Sequence[Hashable], n_samples: int, options: Options) -> Recovery:
        prepared = prepare_covariance(matrix, names, n_samples)
        if self.method in PAPER_METHODS:
            return self._fit_paper_method(None, matrix, n_samples, names, options, Diagnostics())
        return self._fit_prepared(prepared, names, options, Diagnostics())

    def with_frequencies(self, recovery: Recovery, table: Table, n_subsamples: int, options: Options) -> Recovery:
        """Add to each edge the share of subsamples in which it is found."""
        from undergraph.api.stability import edge_frequencies
        from undergraph.present.names import edge_ends

        position = {name: index for index, name in enumerate(table.names)}
        quietly = replace(options, n_jobs=1, progress=silent)

        def fit_rows(rows: Ints) -> Pairs:
            subsample, required = _subsample(table, rows), options.required
            while True:
                try:
                    return edge_ends(self.fit_table(subsample, replace(quietly, required=required)))
                except RequiredSetAsideError as error:  # A rare column can be constant in half of the rows.
                    required = required[(required != position[error.node]).all(axis=1)]

        frequency = edge_frequencies(fit_rows, table.values.shape[0], edge_ends(recovery), n_subsamples, options)
        return replace(recovery, edges=recovery.edges.assign(frequency=frequency))

    def _fit_paper_method(
        self,
        values: Floats | None,
        covariance: Floats | None,
        n_samples: int,
        names: Sequence[Hashable],
        options: Options,
        known: Diagnostics,
        segments: Ints | None = None,
    ) -> Recovery:
        from undergraph.api.paper_methods import fit_paper_method

        return fit_paper_method(
            values, covariance, n_samples, names, self.method, options,
            self_loops=self.self_loops, counts=self.counts, segments=segments, diagnostics=known, **self.paper_options,
        )  # fmt: skip

    def _fit_prepared(
        self, prepared: Prepared, names: Sequence[Hashable], options: Options, known: Diagnostics
    ) -> Recovery:
        options = restricted(options, names, prepared.active)
        solver = partial(solve, options=options, method=self.method, corrected=bool(prepared.steps))
        prepared, estimate = fit_with_factors(prepared, options, solver, self.factors)
        loadings = prepared.factor_loadings
        diagnostics = Diagnostics(
            n_rows=prepared.n_rows,
            n_effective=prepared.correlation.n_samples,
            set_aside=known.set_aside | prepared.set_aside,
            steps=known.steps + prepared.steps,
            n_factors=0 if loadings is None else loadings.shape[1],
            notices=known.notices + prepared.notices,
        )
        return assemble(
            names, estimate, diagnostics, active=prepared.active, units=prepared.units, factor_loadings=loadings
        )


def _subsample(table: Table, rows: Ints) -> Table:
    """Some rows, in rising order. A jump between two of them starts a new segment."""
    breaks = np.diff(rows, prepend=rows[0] - 1) != 1
    if table.segments is not None:
        breaks[1:] |= np.diff(table.segments[rows]) != 0
    covariates = None if table.covariates is None else table.covariates[rows]
    return replace(table, values=table.values[rows, :], segments=np.cumsum(breaks), covariates=covariates)
