"""`fit` and `fit_covariance`: the graph behind a table of samples."""

from typing import Any

from undergraph.api.options import NamedPairs, Names, Seed, solver_options
from undergraph.api.progress import progress_reporter
from undergraph.api.request import Request
from undergraph.problem import Progress
from undergraph.result import Recovery
from undergraph.tables import as_matrix, as_table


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
    time: Any = None,
    missing: Any = None,
    kinds: Any = None,
    like: Recovery | None = None,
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
    time
        A column or index level that orders the rows; True if they are in order of time, and False if they are
        independent. By default a date column orders them, and undated rows count as time only on evidence.
    missing
        Numbers or words that stand for an empty cell, or a mapping from a column's name to its own. Conventional codes,
        such as 99 and -999, are recognised without it; False turns that off.
    kinds
        A mapping from a column's name to ``"continuous"``, ``"count"``, ``"ordinal"``, ``"nominal"`` or its levels in
        order, where detection is wrong.
    like
        An earlier result for the same columns, whose preparation and model are used in place of a fresh choice.
    factors
        The number of hidden common factors to remove. By default they are detected.
    transform
        False takes the rows as independent and Gaussian, with no correction for skew, tails or time.
    counts
        Treat the table as counts of events: drop all-zero rows and take logarithms.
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
        Settings of the commutator estimators, such as ``n_paths`` and ``penalty``; see docs/commutator.md.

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
    request = Request(
        method, factors=factors, transform=transform, counts=counts, self_loops=self_loops,
        paper_options=paper_options, codes=missing is not False, like=like,
    )  # fmt: skip
    table = as_table(
        samples, keep=keep, drop=drop, segments=segments, covariates=covariates, time=time,
        missing=missing if request.codes else None, kinds=request.kinds_like() if kinds is None else kinds,
        nominal=request.takes_nominal,
    )  # fmt: skip
    request.check_names(table.names)
    request.check_table(table)
    if stability is not None:
        from undergraph.api.stability import check_stability

        check_stability(stability, table.values.shape[0])
    with progress_reporter(progress) as report:
        options = solver_options(
            table.names, forbidden=forbidden, required=required, nonnegative=nonnegative,
            fdr=fdr, n_jobs=n_jobs, progress=report, rng=rng, client=client,
        )  # fmt: skip
        recovery = request.fit_table(table, options)
        return recovery if stability is None else request.with_frequencies(recovery, table, stability, options)


def fit_covariance(
    matrix: Any,
    n_samples: int,
    *,
    method: str = "auto",
    fdr: float | None = None,
    forbidden: NamedPairs = None,
    required: NamedPairs = None,
    nonnegative: bool = False,
    like: Recovery | None = None,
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
    request = Request(method, factors=factors, self_loops=self_loops, paper_options=paper_options, like=like)
    values, names = as_matrix(matrix)
    request.check_names(names)
    with progress_reporter(progress) as report:
        options = solver_options(
            names, forbidden=forbidden, required=required, nonnegative=nonnegative,
            fdr=fdr, n_jobs=n_jobs, progress=report, rng=rng,
        )  # fmt: skip
        return request.fit_covariance(values, names, n_samples, options)
