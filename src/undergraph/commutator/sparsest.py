"""Choose W by sparsity where more than a line of matrices share K's eigenspaces.

The sparsest element of a subspace is hard to find in general, so this is a search from many starts,
not a proof. A matrix counts only if K is a function of it, with distinct eigenvalues on K's distinct
eigenspaces: otherwise a grid's half-turn, or a piece of a tree, would win.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from undergraph.arrays import Floats
from undergraph.commutator.spectrum import tangent_at_zero
from undergraph.commutator.subspace import Candidate, Subspace

_SCHEDULES: tuple[tuple[tuple[float, ...], int], ...] = (
    ((6, 3), 1), ((1.3,), 2), ((12, 6, 3), 2), ((3,), 1), ((6, 3, 1.3), 1), ((3,), 2), ((24, 12), 1),
)  # fmt: skip
"""How many entries for each node may be large, stage by stage, and the power of the reweighting."""
_MAX_STEPS = 12_000
_WORK = 1e10
"""The search takes about this many over N^3 steps, once it has an answer."""
_ENOUGH_HITS = 6
_MAX_TIES = 20
PLAIN = 1e-5
"""The `roughness` below which f is, beyond doubt, a low polynomial, or its exponential or reciprocal."""


@dataclass(frozen=True)
class Choice:
    best: Candidate
    decisive: bool
    """Whether it has more zeros than could be arranged in any subspace of this dimension."""
    ties: list[Candidate]
    """The other candidates that sparsity could not tell from it."""


def is_injective(space: Subspace, found: Candidate) -> bool:
    """Whether no two clearly different eigenvalues of K share one of the candidate's."""
    eigenvalues, values = found.coordinates / space.spaces.root_sizes, space.spaces.values
    order = np.argsort(eigenvalues)
    shared = np.diff(eigenvalues[order]) <= 3 * found.residue + 1e-13
    apart = np.abs(np.diff(values[order])) > np.clip(300 * found.residue, 1e-6, 0.02) * np.ptp(values)
    return not np.any(shared & apart)


def choose_sparsest(
    space: Subspace, acceptable: Callable[[Candidate], bool], rng: np.random.Generator, effort: float = 1.0
) -> Choice | None:
    """The sparsest acceptable element found; among equals, the one of which K is the smoothest function."""
    generic = space.sizes(rng.standard_normal((space.dimension,)))
    live = np.flatnonzero(generic > space.resolution / 10 * generic.max())
    search = _Search(space, acceptable, len(live) - space.dimension, rng, effort)

    for start in _smooth_starts(space):
        search.consider(start, thorough=True)
        for schedule in _SCHEDULES[:4]:
            if not search.is_spent():
                search.descend(start, *schedule)
    likely = np.argsort(-generic)[: 8 * space.n_nodes]
    likely = likely[np.argsort(-np.sum(space.rows(likely) ** 2, axis=1))[: 3 * space.n_nodes]]
    for attempt, schedule in enumerate(cycle(_SCHEDULES)):
        if search.is_spent() or (attempt >= 4 * len(_SCHEDULES) and (search.is_plain or search.hits >= _ENOUGH_HITS)):
            break
        # The projection of a single edge leans toward W, however rough f is.
        start = space.rows(rng.choice(likely, 1))[0] if attempt % 2 else np.zeros(space.dimension)
        search.descend(start + 1e-6 * rng.standard_normal(space.dimension), *schedule)

    if not search.found:
        return None
    decisive = search.is_decisive
    equals = [found for found in search.found.values() if len(found.kept) == search.fewest][:_MAX_TIES]
    if not decisive:  # Then a denser matrix wins if K is a plain function of it to the last digits.
        denser = [found for found in search.found.values() if len(found.kept) > search.fewest][:_MAX_TIES]
        equals += [found for found in denser if roughness(space, found) < PLAIN]
    if len(equals) > 1:
        equals.sort(key=lambda found: roughness(space, found))
    return Choice(equals[0], decisive, equals[1:])


def roughness(space: Subspace, found: Candidate) -> float:
    eigenvalues = found.coordinates / space.spaces.root_sizes
    spectrum = np.array([eigenvalues, space.spaces.values])[:, np.argsort(eigenvalues)]
    return tangent_at_zero(spectrum, rounding=PLAIN / 100).roughness


def _smooth_starts(space: Subspace) -> Iterator[Floats]:
    """The projections of guesses at the inverse of f."""
    values = space.spaces.values
    guesses = [np.log(values), 1 / values] if values.min() > 0 else []
    for guess in [*guesses, np.cumsum(space.spaces.root_sizes**2) - space.spaces.root_sizes**2 / 2, values]:
        centred = guess - np.average(guess, weights=space.spaces.root_sizes**2)
        if np.any(point := space.nearest(centred * space.spaces.root_sizes)):
            yield point


class _Search:
    """The candidates so far. Any d - 1 entries can be made zero in d dimensions; `decisive_size` takes one more."""

    def __init__(
        self,
        space: Subspace,
        acceptable: Callable[[Candidate], bool],
        decisive_size: int,
        rng: np.random.Generator,
        effort: float,
    ) -> None:
        self.effort = effort
        self.space, self.acceptable, self.decisive_size, self.rng = space, acceptable, decisive_size, rng
        self.found: dict[bytes, Candidate] = {}
        self.partial: dict[bytes, Candidate] = {}
        self.fewest, self.hits = len(space.pairs) + 1, 0
        self.is_plain = False

    @property
    def is_decisive(self) -> bool:
        return self.fewest <= self.decisive_size

    def is_spent(self) -> bool:
        work = _WORK / 30 if self.is_plain else _WORK  # Then all that remains is a short look for ties.
        budget = self.effort * min(_MAX_STEPS, work / self.space.n_nodes**3, 200 * self.space.dimension**2)
        return self.space.n_steps > (budget if self.is_decisive else max(min(4 * budget, _MAX_STEPS), 100))

    def descend(self, point: Floats, stages: tuple[float, ...], power: float) -> None:
        for stage in stages:
            n_large = min(round(stage * self.space.n_nodes), max(self.decisive_size + 1, 1), len(self.space.pairs) - 1)
            point = self.space.descend(point, n_large, power)
            self.consider(point)

    def consider(self, point: Floats, *, thorough: bool = False) -> None:
        found = self.space.candidate(point)
        if found is None:
            return
        key = found.kept.tobytes()
        if not is_injective(self.space, found):
            self._combine(key, found)
        elif self.acceptable(found):
            self.found.setdefault(key, found)
            self.hits += len(found.kept) == self.fewest
            if improves := len(found.kept) < self.fewest:
                self.fewest, self.hits = len(found.kept), 1
            if improves or (thorough and not self.is_plain):  # A plain answer leaves no W to find in denser ones.
                self._look_within(found)

    def _combine(self, key: bytes, found: Candidate) -> None:
        """Two sparse matrices that each merge eigenspaces may keep all apart together, or hold W between them."""
        if key in self.partial or len(found.kept) > 2 * self.fewest or len(self.partial) > 60:
            return
        others, self.partial[key] = sorted(self.partial.values(), key=lambda other: len(other.kept))[:8], found
        for other in others:
            point = self.space.nearest(found.coordinates + self.rng.uniform(0.5, 2) * other.coordinates)
            if (both := self.space.candidate(point)) is not None and is_injective(self.space, both):
                self.consider(point)

    def _look_within(self, found: Candidate) -> None:
        """A polynomial in W holds W within its support."""
        points = self.space.within(found.kept)
        if len(found.kept) == self.fewest:
            self.is_plain = self.is_decisive and points.shape[1] == 1 and roughness(self.space, found) < PLAIN
        if 1 < points.shape[1] < self.space.dimension:
            inner = self.space.spanned(points)
            if (choice := choose_sparsest(inner, self.acceptable, self.rng, self.effort)) is not None:
                self.space.n_steps += inner.n_steps
                for sparser in sorted([choice.best, *choice.ties], key=lambda other: len(other.kept)):
                    self.found.setdefault(sparser.kept.tobytes(), sparser)
                    self.fewest = min(self.fewest, len(sparser.kept))
