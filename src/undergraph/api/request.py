"""One method with its settings, run on a table, on subsamples of it, or on a covariance."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from undergraph.api.assemble import assemble
from undergraph.api.options import Names, RequiredSetAsideError, check_choice, restricted
from undergraph.api.route import estimate_graph
from undergraph.arrays import Floats, Ints, Pairs, locate
from undergraph.errors import InputError, spell
from undergraph.prepare import Prepared, Recipe, calibrated, prepare, prepare_covariance, without_sums
from undergraph.prepare.columns import TALL_NODES
from undergraph.problem import GraphEstimate, Options, silent
from undergraph.result import Diagnostics, Recovery
from undergraph.selection import cut
from undergraph.tables import Table
from undergraph.tables.columns import dense
from undergraph.tables.lazy import take_columns, take_rows
from undergraph.wording import list_names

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
    codes: bool = True
    """Whether to look for conventional codes for an empty cell."""
    like: Recovery | None = None
    warm: bool = False
    """Whether to search from the edges of `like`."""

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        factors, like = self.factors, self.like
        if factors is not None and (isinstance(factors, bool) or not isinstance(factors, Integral) or factors < 0):
            raise InputError(f"{spell('factors')} must be a whole number from 0 up; it is {factors!r}.")
        if self.method in PAPER_METHODS:
            self._refuse(factors=factors or None, like=like)
        else:
            self._refuse(self_loops=self.self_loops, **self.paper_options)
        if like is not None and not (isinstance(like, Recovery) and like.recipe is not None and not like.directed):
            raise InputError(
                f"{spell('like')} must be a result of {spell('fit')} that holds its preparation and model. Results of "
                "the commutator methods, of series and of earlier versions do not; fit those rows again."
            )

    def _refuse(self, **given: object) -> None:
        for option, value in given.items():
            if value is not None:
                raise InputError(
                    f"{spell(method=self.method)} has no option {spell(option)}. Leave it out, or change the method."
                )

    @property
    def takes_nominal(self) -> bool:
        """Whether columns of labels can be nodes."""
        return self.method in ("auto", "markov")

    def kinds_like(self) -> dict[Hashable, str] | None:
        """The nominal columns of `like` stay so, although other rows may show just one or two of their levels."""
        known = zip(self.like.nodes, self.like.kinds or (), strict=False) if self.like else ()
        return {name: kind for name, kind in known if kind == "nominal"} or None

    def check_table(self, table: Table) -> None:
        if self.method in PAPER_METHODS:
            from undergraph.api.paper_methods import check_paper_size

            self._refuse(covariates=table.covariates)
            check_paper_size(self.method, len(table.names))

    def check_names(self, names: Sequence[Hashable]) -> None:
        if self.like is not None and list(names) != list(self.like.nodes):
            odd = sorted(set(names) ^ set(self.like.nodes), key=str)
            raise InputError(
                f"{spell('like')} needs the same columns in the same order, and "
                + (f"only one of the two has {list_names(odd)}. " if odd else "the order differs. ")
                + f"Reorder them, or use {spell(keep=...)} and {spell(drop=...)}."
            )

    def preparation(self, table: Table, options: Options) -> dict[str, Any]:
        """The keywords of `prepare` and `prepare_rows` for this table."""
        stored = None if self.like is None else self.like.recipe
        if self.like is not None and self.like.model is not None and self.like.model.kind == "mixed":
            raise InputError(
                f"The result in {spell('like')} has nominal columns, and the table has none. Pass {spell(kinds=...)}."
            )
        return {
            "segments": table.segments, "ticks": table.ticks, "covariates": table.covariates, "in_time": table.in_time,
            "transform": self.transform, "codes": self.codes, "like": Recipe.from_json(stored) if stored else None,
            "labels": None if table.subjects is None else table.subjects[:, None],
            "n_jobs": options.n_jobs, "progress": options.progress,
        }  # fmt: skip

    def fit_table(self, table: Table, options: Options) -> Recovery:
        if "nominal" in (table.kinds or ()):
            from undergraph.api.mixed import fit_mixed

            return fit_mixed(self, table, options)
        known = Diagnostics(set_aside=table.set_aside, notices=table.notices)
        if self.method in PAPER_METHODS:
            values = dense(table.values)
            return self._fit_paper_method(values, None, len(values), table.names, options, known, table.segments)
        if self.counts:
            from undergraph.commutator.counts import log_counts

            values, rows, steps = log_counts(table.values, table.names)
            table, known = replace(some_rows(table, rows), values=values), replace(known, steps=steps)
        prepared = prepare(table.values, table.names, **self.preparation(table, options))
        return replace(self.fit_prepared(prepared, options, known, table), kinds=table.kinds)

    def fit_covariance(self, matrix: Floats, names: Sequence[Hashable], n_samples: int, options: Options) -> Recovery:
        prepared = prepare_covariance(matrix, names, n_samples)
        if self.method in PAPER_METHODS:
            return self._fit_paper_method(None, matrix, n_samples, names, options, Diagnostics())
        return self.fit_prepared(prepared, options, Diagnostics())

    def with_frequencies(self, recovery: Recovery, table: Table, n_subsamples: int, options: Options) -> Recovery:
        """Add to each edge the share of subsamples in which it is found, under the same preparation and model."""
        from undergraph.api.stability import edge_frequencies
        from undergraph.present.names import edge_ends
        from undergraph.present.nodes import node_figures, with_intervals

        position = {name: index for index, name in enumerate(table.names)}
        quietly = replace(options, n_jobs=1, progress=silent)
        request = self if recovery.recipe is None else replace(self, like=recovery)
        figures = []

        def fit_rows(rows: Ints) -> Pairs:
            subsample, required = some_rows(table, rows), options.required
            while True:
                try:
                    fit = request.fit_table(subsample, replace(quietly, required=required))
                except RequiredSetAsideError as error:  # A rare column can be constant in half of the rows.
                    required = required[(required != position[error.node]).all(axis=1)]
                else:
                    figures.append(node_figures(fit))
                    return edge_ends(fit)

        frequency = edge_frequencies(fit_rows, table.values.shape[0], edge_ends(recovery), n_subsamples, options)
        return with_intervals(replace(recovery, edges=recovery.edges.assign(frequency=frequency)), figures)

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

    def _estimate(self, prepared: Prepared, options: Options) -> tuple[Prepared, GraphEstimate]:
        """The uncut graph of the active columns. `options` number all columns."""
        joins = allowed_joins(prepared.recipe, options)
        options = restricted(beyond_joins(options, joins), prepared.names, prepared.active)
        like = None if self.like is None else self.like.model
        start = as_start(self.like, prepared.active) if self.like and self.warm and len(prepared.active) else None
        prepared, estimate = estimate_graph(
            prepared, options, method=self.method, n_factors=self.factors, like=like, start=start
        )
        return prepared, calibrated(prepared, estimate, options.required)

    def fit_prepared(
        self, given: Prepared, options: Options, known: Diagnostics, table: Table | None = None
    ) -> Recovery:
        """The `table` that was prepared may show sums among an edge's neighbours, and subjects."""
        prepared, estimate = self._estimate(given, options)
        while table and (reduced := without_sums(given, estimate, partial(_first_rows, table))) is not None:
            prepared, estimate = self._estimate(given := reduced, options)
        judged: tuple[str, ...] = ()
        if table and table.subjects is not None and self.transform and not prepared.recipe.in_time:
            from undergraph.api.subjects import by_subjects

            n_effective = prepared.correlation.n_samples
            estimate, judged = by_subjects(estimate, table, prepared.active, n_effective, options.required)
        loadings = prepared.factor_loadings
        diagnostics = Diagnostics(
            n_rows=prepared.n_rows,
            n_effective=prepared.correlation.n_samples,
            set_aside=known.set_aside | prepared.set_aside,
            steps=known.steps + prepared.steps + judged,
            n_factors=0 if loadings is None else loadings.shape[1],
            notices=known.notices + prepared.notices,
        )
        return assemble(
            prepared.names, cut(estimate, options.fdr), diagnostics, active=prepared.active, units=prepared.units,
            joins=allowed_joins(prepared.recipe, options), factor_loadings=loadings, recipe=prepared.recipe.to_json(),
        )  # fmt: skip


def _first_rows(table: Table, columns: Ints) -> Floats:
    return dense(take_columns(table.values, columns)[:TALL_NODES, :]).T


def as_start(result: Recovery, active: Ints) -> GraphEstimate:
    """A result's edges among the `active` nodes, which are numbered among themselves."""
    matrix = result.adjacency
    ends = np.column_stack([np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr)), matrix.indices])
    pairs, found = locate(active, ends)
    kept = found.all(axis=1) & (ends[:, 0] < ends[:, 1])
    noise = np.full(np.count_nonzero(kept), (result.diagnostics.n_effective or 1) ** -0.5)
    return GraphEstimate(len(active), pairs[kept], matrix.data[kept], "", std_error=noise, filter=result.filter)


def allowed_joins(recipe: Recipe, options: Options) -> list[tuple[int, int, int]]:
    """The edges of derived columns that the constraints allow. `options` number all columns."""
    forbidden = set(map(frozenset, options.forbidden.tolist())) if recipe.joins else set()
    return [
        join
        for join in recipe.joins
        if frozenset(join[:2]) not in forbidden and (join[2] > 0 or not options.nonnegative)
    ]


def beyond_joins(options: Options, joins: Sequence[tuple[int, int, int]]) -> Options:
    """Without the required pairs that a join gives already."""
    joined = {frozenset(join[:2]) for join in joins}
    rest = [frozenset(pair) not in joined for pair in options.required.tolist()]
    return replace(options, required=options.required[np.array(rest, bool)])


def some_rows(table: Table, rows: Ints) -> Table:
    """Some rows, in rising order. Their ticks show where others were left out."""
    aligned = {name: getattr(table, name) for name in ("segments", "covariates", "subjects")}
    taken = {name: each[rows] for name, each in aligned.items() if each is not None}
    ticks = rows if table.ticks is None else table.ticks[rows]
    return replace(table, values=take_rows(table.values, rows), ticks=ticks, **taken)
