"""Each variable's strongest correlates so far, and the exact scan that finds them tile by tile."""

import math
from typing import NamedTuple

import numpy as np

from undergraph.arrays import Floats, Ints, distinct, undirected_keys
from undergraph.compiled import kernel
from undergraph.parallel import Shared, map_tasks, spans
from undergraph.problem import Options

STAGE = "Screening pairs"


class Found(NamedTuple):
    """Entries of `Partners`, as flat arrays."""

    nodes: Ints
    partners: Ints
    values: Floats


class Partners(NamedTuple):
    """For each variable, up to k others in falling order of absolute correlation."""

    nodes: Ints
    """int32, shape (variables, k); -1 marks an empty place."""
    values: Floats
    """The correlations, float32."""
    bar: Floats
    """What a newcomer must exceed: the floor, or the last value of a full list."""

    @classmethod
    def empty(cls, n_nodes: int, k: int, floor: float) -> "Partners":
        shape = n_nodes, k
        return cls(np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.full(n_nodes, floor, np.float32))

    def found(self, first: Ints | None = None, last: Ints | None = None) -> Found:
        """The filled places; if limits are given, only those from each variable's `first` up to its `last`."""
        nodes, places = np.divmod(np.flatnonzero(self.nodes >= 0), self.nodes.shape[1])
        if first is not None and last is not None:
            wanted = (first[nodes] <= places) & (places < last[nodes])
            nodes, places = nodes[wanted], places[wanted]
        return Found(nodes, self.nodes[nodes, places], self.values[nodes, places])

    def keys(self, first: Ints | None = None, last: Ints | None = None) -> Ints:
        """The sorted keys of the distinct pairs in `found`."""
        nodes, partners, _ = self.found(first, last)
        return distinct(undirected_keys(nodes, partners))

    def merge(self, found: Found, nodes: Ints, partners: Ints) -> None:
        """Take in a tile's entries; `nodes` and `partners` translate its indices."""
        _offer_all(*self, nodes[found.nodes], partners[found.partners], found.values)


@kernel
def offer(nodes: Ints, values: Floats, bar: Floats, node: int, partner: int, value: float) -> None:
    """Insert a partner whose absolute value exceeds the node's bar."""
    last = nodes.shape[1] - 1
    place = last
    while place > 0 and abs(values[node, place - 1]) < abs(value):
        nodes[node, place] = nodes[node, place - 1]
        values[node, place] = values[node, place - 1]
        place -= 1
    nodes[node, place] = partner
    values[node, place] = value
    if nodes[node, last] >= 0:
        bar[node] = abs(values[node, last])


@kernel
def _offer_all(nodes: Ints, values: Floats, bar: Floats, owners: Ints, partners: Ints, offered: Floats) -> None:
    for e in range(len(owners)):
        if abs(offered[e]) > bar[owners[e]]:
            offer(nodes, values, bar, owners[e], partners[e], offered[e])


@kernel
def _scan(tile: Floats, shift: int, nodes: Ints, values: Floats, bar: Floats) -> None:
    """Offer each entry above the diagonal to its row and its column; column c has the list c + shift."""
    n_columns = tile.shape[1]
    for row in range(len(tile)):
        for start in range(max(row + 1 - shift, 0), n_columns, 64):
            length, own, hits = min(64, n_columns - start), bar[row], 0
            for step in range(length):  # Unsigned indices and no branches let this loop use vector instructions.
                size = abs(tile[row, np.uint64(start + step)])
                hits += (size > own) | (size > bar[np.uint64(start + step + shift)])
            if hits:
                for column in range(start, start + length):
                    value = tile[row, column]
                    if abs(value) > bar[row]:
                        offer(nodes, values, bar, row, column + shift, value)
                    if abs(value) > bar[column + shift]:
                        offer(nodes, values, bar, column + shift, row, value)


def _strongest_in(tile: Floats, diagonal: bool, k: int, floor: float) -> Found:
    shift = 0 if diagonal else len(tile)
    partners = Partners.empty(shift + tile.shape[1], k, floor)
    _scan(tile, shift, *partners)
    return partners.found()


def _factor_tile(rows: Floats, columns: Floats, diagonal: bool, k: int, floor: float) -> Found:
    return _strongest_in(rows @ columns.T, diagonal, k, floor)


def _matrix_tile(entries: Floats, diagonal: bool, k: int, floor: float) -> Found:
    return _strongest_in(np.array(entries, np.float32, order="C"), diagonal, k, floor)


def tile_side(width: int) -> int:
    """A side at which one tile's product takes about a tenth of a second."""
    return min(max(math.isqrt(2**32 // max(width, 1)), 256), 2048)


def upper_tiles(n_blocks: int) -> list[tuple[int, int]]:
    return [(first, second) for first in range(n_blocks) for second in range(first, n_blocks)]


def merge_tile(partners: Partners, found: Found, blocks: list[Ints], tile: tuple[int, int]) -> None:
    """Take in a tile whose lists are those of its rows and then, off the diagonal, those of its columns."""
    nodes = np.concatenate([blocks[block] for block in sorted(set(tile))])
    partners.merge(found, nodes, nodes)


def exact_partners(source: Floats, options: Options, k: int, floor: float, *, stored: bool = False) -> Partners:
    """Look at every pair. `source` is a factor or, if `stored`, the correlation matrix itself."""
    parts = spans(len(source), tile_side(1 if stored else source.shape[1]))
    tiles = upper_tiles(len(parts))
    if stored:
        entries = [(source[parts[a], parts[b]], a == b, k, floor) for a, b in tiles]
        results = map_tasks(_matrix_tile, entries, options, stage=STAGE, local=True)
    else:
        shared = [Shared(source[part]) for part in parts]
        products = [(shared[a], shared[b], a == b, k, floor) for a, b in tiles]
        results = map_tasks(_factor_tile, products, options, stage=STAGE)
    partners = Partners.empty(len(source), k, floor)
    blocks = [np.arange(part.start, part.stop) for part in parts]
    for tile, found in zip(tiles, results, strict=True):
        merge_tile(partners, found, blocks, tile)
    return partners


def _probe_tile(rows: Floats, columns: Floats, k: int, floor: float) -> Found:
    partners = Partners.empty(len(rows) + len(columns), k, floor)
    partners.bar[len(rows) :] = np.inf
    _scan(rows @ columns.T, len(rows), *partners)
    found = partners.found()
    return found._replace(partners=found.partners - len(rows))


def partners_of(nodes: Ints, factor: Floats, options: Options, k: int, floor: float) -> Partners:
    """The exact lists of a few variables. Each list includes the variable itself."""
    rows, parts = Shared(factor[nodes]), spans(len(factor), tile_side(factor.shape[1]))
    tasks = [(rows, factor[part], k, floor) for part in parts]
    partners = Partners.empty(len(nodes), k, floor)
    results = map_tasks(_probe_tile, tasks, options, stage="Sampling variables", local=True)
    for part, found in zip(parts, results, strict=True):
        partners.merge(found, np.arange(len(nodes)), np.arange(part.start, part.stop))
    return partners
