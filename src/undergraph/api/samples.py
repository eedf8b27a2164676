"""`fit` and `fit_covariance`: the graph behind a table of samples."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from undergraph.api.assemble import assemble
from undergraph.api.factors import fit_with_factors
from undergraph.api.options import NamedPairs, Seed, check_choice, solver_options
from undergraph.api.progress import progress_reporter
from undergraph.api.route import solve
from undergraph.arrays import Ints
from undergraph.errors import InputError
from undergraph.observations.preparation import Prepared, prepare, prepare_covariance
from undergraph.problem import Options, Progress
from undergraph.result import Diagnostics, Recovery
from undergraph.tables import Table, as_matrix, as_table

PAPER_METHODS = ("backward", "bagging", "l0")
METHODS = ("auto", "markov", "tree", *PAPER_METHODS)
Names = Hashable | Iterable[Hashable] | None


def fit(
    samples: Any,
    *,
    method: str = "auto",
    fdr: float | None = None,
    forbidden: NamedPairs = None,
    required: NamedPairs = None,
    nonnegative: bool = False,
    keep: Names = None,
    drop: Names = None,
    segments: Any = None,
    covariates: Any = None,
    factors: int | None = None,
    transform: bool = True,
    counts: bool = False,
    self_loops: Names = None,
    stability: int | None = None,
    client: Any = None,
    n_jobs: int | None = None,
    progress: bool | Progress | None = None,
    rng: Seed = None,
    **paper_options: Any,
) -> Recovery:
    """Find the direct links among a table's columns, and how sure each is.

    The model is ``covariance = D f(W) D``: W is the sparse graph, f an unknown filter, D the columns' units.

    Parameters
    ----------
    samples
        Rows are samples: an array, memmap, pandas or polars frame, sparse matrix, Zarr or Dask array, or a path.
    method
        ``"auto"`` estimates f with the graph. ``"markov"`` fixes f, which gives the partial correlation
        graph, and ``"tree"`` the best forest. ``"backward"``, ``"bagging"`` and ``"l0"`` are the
        commutator estimators, which take the columns in their own units.
    fdr
        Keep only as many edges as hold the expected share of false ones within this. By default an
        edge is kept when it is likelier than not.
    forbidden, required
        Pairs of column names that cannot be, or must be, edges.
    nonnegative
        Allow positive weights only.
    keep, drop
        Columns to use although they look like an index, and columns to leave out.
    segments
        A column's name, or a label for each row, that tells separate recordings apart.
    covariates
        Names of columns, or an array, whose effect is removed first.
    factors
        The number of hidden common factors to remove. By default they are detected.
    transform
        False takes the rows as independent and Gaussian, with no correction for skew, tails or time.
    counts
        Treat the table as counts of events: drop all-zero rows, take logarithms and remove the trend.
    self_loops
        For the commutator estimators, the nodes that may have a loop.
    stability
        Refit on this many subsamples, and give each edge's ``frequency`` among them.
    client
        A Dask client, for the heavy passes over wide data.
    n_jobs
        The number of threads; by default, all cores. The result does not depend on it.
    progress
        Whether to draw a bar (by default, for slow fits on a terminal), or a ``callback(stage, done, total)``.
    rng
        A seed or generator. Every call is deterministic without one.
    paper_options
        Settings of the commutator estimators; see the manual.

    Raises
    ------
    InputError
        Naming the column or cell, the cause and the remedy.

    Examples
    --------
    >>> import undergraph as ug
    >>> hidden = ug.simulate.filtered("heat", n_nodes=20)
    >>> ug.simulate.compare(ug.fit(hidden.samples), hidden).errors
    0
    """
    _check_method(method, factors, self_loops, paper_options)
    _check_count("stability", stability, least=2)
    table = as_table(samples, keep=keep, drop=drop, segments=segments, covariates=covariates)
    with progress_reporter(progress) as report:

        def options_for(active: Ints | None) -> Options:
            return solver_options(
                table.names, active=active, forbidden=forbidden, required=required, nonnegative=nonnegative,
                fdr=fdr, n_jobs=n_jobs, progress=report, rng=rng, client=client,
            )  # fmt: skip

        options = options_for(None)

        def fit_table(table: Table, progress: Progress) -> Recovery:
            if method in PAPER_METHODS:
                from undergraph.api.paper_methods import fit_paper_method

                return fit_paper_method(
                    table.values, None, table.values.shape[0], table.names, method, replace(options, progress=progress),
                    self_loops=self_loops, counts=counts, **paper_options,
                )  # fmt: skip
            prepared = prepare(
                table.values, table.names, segments=table.segments, covariates=table.covariates,
                transform=transform, n_jobs=options.n_jobs, progress=progress,
            )  # fmt: skip
            return _fit_prepared(prepared, table.names, replace(options_for(prepared.active), progress=progress), method, factors)

        recovery = fit_table(table, report)
    before = recovery.diagnostics
    diagnostics = replace(before, set_aside=table.set_aside | before.set_aside, notices=table.notices + before.notices)
    return replace(recovery, diagnostics=diagnostics)


def fit_covariance(
    matrix: Any,
    n_samples: int,
    *,
    method: str = "auto",
    fdr: float | None = None,
    forbidden: NamedPairs = None,
    required: NamedPairs = None,
    nonnegative: bool = False,
    factors: int | None = None,
    self_loops: Names = None,
    n_jobs: int | None = None,
    progress: bool | Progress | None = None,
    rng: Seed = None,
    **paper_options: Any,
) -> Recovery:
    """Like `fit`, from a sample covariance or correlation matrix and the number of rows behind it.

    Without the rows nothing can be corrected, so they are taken to be independent and Gaussian.
    """
    _check_method(method, factors, self_loops, paper_options)
    values, names = as_matrix(matrix)
    prepared = prepare_covariance(values, names, n_samples)
    with progress_reporter(progress) as report:
        options = solver_options(
            names, active=None if method in PAPER_METHODS else prepared.active, forbidden=forbidden,
            required=required, nonnegative=nonnegative, fdr=fdr, n_jobs=n_jobs, progress=report, rng=rng,
        )  # fmt: skip
        if method in PAPER_METHODS:
            from undergraph.api.paper_methods import fit_paper_method

            return fit_paper_method(
                None, values, n_samples, names, method, options, self_loops=self_loops, counts=False, **paper_options
            )
        return _fit_prepared(prepared, names, options, method, factors)


def _check_count(option: str, value: object, least: int) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least):
        raise InputError(f"{option} must be a whole number from {least} up; it is {value!r}.")


def _check_method(method: str, factors: int | None, self_loops: Names, paper_options: dict[str, Any]) -> None:
    check_choice("method", method, METHODS)
    _check_count("factors", factors, least=0)
    if method not in PAPER_METHODS:
        for option in [*paper_options, *(["self_loops"] if self_loops is not None else [])]:
            raise InputError(f"method={method!r} has no option {option!r}.")


def _fit_prepared(
    prepared: Prepared, names: Sequence[Hashable], options: Options, method: str, factors: int | None
) -> Recovery:
    prepared, estimate = fit_with_factors(prepared, options, lambda source: solve(source, options, method), factors)
    loadings = prepared.factor_loadings
    diagnostics = Diagnostics(
        n_rows=prepared.n_rows,
        n_effective=prepared.correlation.n_samples,
        set_aside=prepared.set_aside,
        steps=prepared.steps,
        n_factors=0 if loadings is None else loadings.shape[1],
        notices=prepared.notices,
    )
    return assemble(
        names, estimate, diagnostics, active=prepared.active, units=prepared.units, factor_loadings=loadings
    )
