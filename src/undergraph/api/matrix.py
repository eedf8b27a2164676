"""`fit_matrix`: the graph behind any symmetric function of it."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from undergraph.api.assemble import assemble
from undergraph.api.options import NamedPairs, Seed, looped_nodes, solver_options
from undergraph.api.progress import progress_reporter
from undergraph.arrays import Floats
from undergraph.commutator.estimate import EntryNoise, MatrixEstimate
from undergraph.commutator.exact import fit_exact
from undergraph.commutator.free_diagonal import kernel_of_distances
from undergraph.commutator.methods import fit_commutator
from undergraph.errors import InputError, spell
from undergraph.problem import Progress
from undergraph.result import Recovery
from undergraph.tables import as_matrix


def fit_matrix(
    matrix: Any,
    std_error: Any = None,
    *,
    forbidden: NamedPairs = None,
    required: NamedPairs = None,
    nonnegative: bool = False,
    fdr: float | None = None,
    self_loops: Any = None,
    n_jobs: int | None = None,
    progress: bool | Progress | None = None,
    rng: Seed = None,
) -> Recovery:
    """Recover a graph W from a symmetric matrix K = f(W), where f is unknown. K need not be definite.

    An exact K may also be a function of W's Laplacian, or the distances of one, as effective resistances are.

    Parameters
    ----------
    matrix
        K: an array, a sparse matrix or a frame.
    std_error
        The standard error of K's entries: one number, or a matrix. Without it K is taken as exact
        up to rounding, f may be any one-to-one function, and the cost is O(N^3). With it, f must be smooth.
    self_loops
        The nodes that may have a loop.
    forbidden, required, nonnegative, fdr, n_jobs, progress, rng
        As in `fit`.

    Raises
    ------
    InputError
        If an exact K is a function of no sparse graph that can be found.

    Examples
    --------
    >>> import undergraph as ug
    >>> from scipy.linalg import expm
    >>> hidden = ug.simulate.graph("grid", 36)
    >>> ug.simulate.compare(ug.fit_matrix(expm(hidden.toarray())), hidden).errors
    0
    """
    target, names = as_matrix(matrix)
    errors, loops = _errors_of(std_error, names), looped_nodes(self_loops, names)
    with progress_reporter(progress) as report:
        options = solver_options(
            names, forbidden=forbidden, required=required, nonnegative=nonnegative, fdr=fdr, n_jobs=n_jobs,
            progress=report, rng=rng,
        )  # fmt: skip
        # The search with errors has no model of distances, whose graph shows only through exact zeros.
        if errors is None or kernel_of_distances(target) is not None:
            estimate = fit_exact(target, options, self_loops=loops)
        elif len(loops):
            # The default search has no self-loops. K is worth as many samples as would give it this precision.
            n_samples = int(np.clip(np.mean(target.diagonal() ** 2) / np.mean(errors**2), 100, 1e12))
            noisy = MatrixEstimate(target, EntryNoise(errors, symmetric=True), n_samples)
            estimate = fit_commutator(noisy, "backward", options, self_loops=loops)
        else:
            from undergraph.processes import fit_noisy_matrix

            estimate = fit_noisy_matrix(target, errors, options)
    return assemble(names, estimate)


def _errors_of(std_error: Any, names: Sequence[Hashable]) -> Floats | None:
    """Positive standard errors in the order of `names`, or None for an exact K."""
    if std_error is None:
        return None
    if isinstance(std_error, Real):
        if not 0 <= float(std_error) < np.inf:
            raise InputError(
                f"{spell('std_error')} must be a positive number, or a matrix of them; it is {std_error!r}."
            )
        return np.full((len(names), len(names)), float(std_error)) if std_error else None
    try:
        errors, labels = as_matrix(std_error)
    except InputError as error:
        raise InputError(f"{spell('std_error')} must be one number, or a symmetric matrix like K. {error}") from None
    if len(labels) != len(names):
        raise InputError(
            f"{spell('std_error')} has {len(labels)} rows and the matrix has {len(names)}. They must agree."
        )
    if set(labels) == set(names) and hasattr(std_error, "columns"):
        position = {label: index for index, label in enumerate(labels)}
        order = [position[name] for name in names]
        errors = errors[np.ix_(order, order)]
    elif tuple(range(len(names))) not in (tuple(labels), tuple(names)) and tuple(labels) != tuple(names):
        raise InputError(f"{spell('std_error')} and the matrix name different nodes. Give both the same labels.")
    for row, column in np.argwhere(errors < 0)[:1]:
        raise InputError(
            f"{spell('std_error')} is negative in row {names[row]!r}, column {names[column]!r}. Correct that entry."
        )
    # An entry that is known exactly, such as a correlation's diagonal, counts as far more precise than the rest.
    return np.where(errors > 0, errors, errors[errors > 0].min() / 30) if errors.any() else None
