"""Turn the options that the public calls share into a solver's `Options`."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from undergraph.arrays import Ints, Pairs, no_pairs, pair_keys
from undergraph.errors import InputError, spell
from undergraph.parallel import available_cores
from undergraph.problem import Options, Progress, silent
from undergraph.wording import list_names

NamedPairs: TypeAlias = Iterable[Sequence[Hashable]] | None
Names: TypeAlias = Hashable | Iterable[Hashable] | None
Seed: TypeAlias = int | np.random.Generator | None


class RequiredSetAsideError(InputError):
    """A required edge ends at `node`, a column that took no part in the fit."""

    def __init__(self, message: str, node: Hashable = None) -> None:
        super().__init__(message)
        self.node = node


def check_choice(option: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"Unknown {option} {value!r}. Choose from {', '.join(map(repr, choices))}.")


def seed_from(rng: Seed) -> int:
    if isinstance(rng, np.random.Generator):
        return int(rng.integers(2**31))
    if rng is not None and (not isinstance(rng, Integral) or rng < 0):
        raise InputError(f"{spell('rng')} must be a whole number from 0, or a NumPy Generator; it is {rng!r}.")
    return int(rng or 0)


def listed_pairs(pairs: Any) -> Iterable[Any]:
    """The rows of a pandas or polars edge table, the edges of a NetworkX graph, or the items of a list."""
    if hasattr(pairs, "columns"):
        ends = ["source", "target"] if {"source", "target"} <= set(pairs.columns) else pairs.columns
        return zip(*(pairs[end].to_list() for end in ends), strict=True)
    if hasattr(pairs, "adj") and hasattr(pairs, "edges"):
        pairs = pairs.edges()
    return pairs if isinstance(pairs, Iterable) else [pairs]


def index_pairs(option: str, pairs: NamedPairs, names: Sequence[Hashable], *, directed: bool = False) -> Pairs:
    """Distinct pairs of names, as pairs of positions in `names`."""
    if pairs is None:
        return no_pairs()
    position = {name: index for index, name in enumerate(names)}
    found = []
    for pair in listed_pairs(pairs):
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise InputError(f"{spell(option)} must be a list of pairs, such as [('a', 'b')]; it holds {pair!r}.")
        for name in pair:
            if not isinstance(name, Hashable) or name not in position:
                known = list_names(names)
                raise InputError(f"{spell(option)} names {name!r}, which is not a node. The nodes are {known}.")
        first, second = (position[name] for name in pair)
        if first != second:
            found.append((first, second) if directed or first < second else (second, first))
        elif option == "required":
            raise InputError(
                f"{spell('required')} joins {names[first]!r} to itself. An edge needs two different nodes."
            )
    return np.unique(np.array(found, np.int64).reshape(-1, 2), axis=0)


def looped_nodes(self_loops: Any, names: Sequence[Hashable]) -> Ints:
    """The rising positions of the nodes that a `self_loops=` option names."""
    if self_loops is None:
        return np.empty(0, np.int64)
    position = {name: index for index, name in enumerate(names)}
    is_one = isinstance(self_loops, str) or not isinstance(self_loops, Iterable)
    wanted = [self_loops] if is_one else list(self_loops)
    for name in wanted:
        if isinstance(name, bool) or not isinstance(name, Hashable) or name not in position:
            raise InputError(
                f"{spell('self_loops')} names {name!r}, which is not a node. Give a list of the nodes' names."
            )
    return np.unique(np.array([position[name] for name in wanted], np.int64))


def solver_options(
    names: Sequence[Hashable],
    *,
    active: Ints | None = None,
    directed: bool = False,
    forbidden: NamedPairs = None,
    required: NamedPairs = None,
    nonnegative: bool = False,
    fdr: float | None = None,
    n_jobs: int | None = None,
    progress: Progress = silent,
    rng: Seed = None,
    client: Any = None,
) -> Options:
    """Validate the shared options. `active` lists, in rising order, the nodes that the solver will see."""
    if fdr is not None and not (isinstance(fdr, Real) and 0 < fdr < 1):
        raise InputError(f"{spell('fdr')} must lie between 0 and 1, such as 0.05; it is {fdr!r}.")
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs != 0):
        raise InputError(
            f"{spell('n_jobs')} must be a whole number of threads, or -1 for all cores and -2 for all but one; "
            f"it is {n_jobs!r}."
        )
    if client is not None and not hasattr(client, "submit"):
        raise InputError(
            f"{spell('client')} must be a Dask client, such as distributed.Client(address); it is {client!r}."
        )
    banned = index_pairs("forbidden", forbidden, names, directed=directed)
    needed = index_pairs("required", required, names, directed=directed)
    for first, second in needed[np.isin(pair_keys(needed), pair_keys(banned))]:
        raise InputError(f"The pair ({names[first]!r}, {names[second]!r}) is both forbidden and required.")
    options = Options(
        forbidden=banned,
        required=needed,
        nonnegative=bool(nonnegative),
        fdr=fdr,
        n_jobs=available_cores(n_jobs),
        progress=progress,
        seed=seed_from(rng),
        client=client,
    )
    return options if active is None else restricted(options, names, active)


def restricted(options: Options, names: Sequence[Hashable], active: Ints) -> Options:
    """The options for a solver that sees only the `active` nodes."""
    banned, needed = options.forbidden, options.required
    for node in needed[~np.isin(needed, active)]:
        raise RequiredSetAsideError(
            f"{spell('required')} names {names[node]!r}, which was set aside and can have no edge.", names[node]
        )
    banned = banned[np.isin(banned, active).all(axis=1)]
    return replace(options, forbidden=np.searchsorted(active, banned), required=np.searchsorted(active, needed))
