"""Copy any two-dimensional source, tile by tile, into one array with a row for each variable."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from undergraph.arrays import Floats, Mask
from undergraph.errors import InputError
from undergraph.prepare.columns import BLOCK_CELLS, MATRIX_NODES, SLAB_CELLS, Workspace
from undergraph.prepare.storage import allocate
from undergraph.problem import Options

Tile = tuple[slice, slice]
_LAZY_TILE_CELLS = 2**22
_FLOAT64_CELLS = 2**27
_CACHED = (256,) * 2
_LARGEST = 1e12


def load(source: Any, names: Sequence[Hashable], options: Options) -> Workspace:
    """Read `source` once. Columns that the copy's precision would blur are read again, shifted and scaled."""
    n_rows, n_columns = source.shape
    precise = n_columns <= MATRIX_NODES and n_rows * n_columns <= _FLOAT64_CELLS
    values = allocate((n_columns, n_rows), np.float64 if precise else np.float32, prefer_disk=sp.issparse(source))
    work = Workspace(values, names, options)
    work.input_precision = float(np.finfo(source.dtype if np.dtype(source.dtype).kind == "f" else float).eps)
    if sp.issparse(source):
        source = sp.csc_array(source)
    tiles = _source_tiles(source)

    def copy(tile: Tile) -> None:
        _store(_read(source, tile), values.T[tile])

    work.run("Reading", copy, tiles)
    work.measure_ranges()
    low, high = work.low, work.high
    size = np.maximum(-low, high)
    blurred = (size > _LARGEST) | (size < 1 / _LARGEST) | _is_offset(low, high)
    if blurred.any():
        _reload(source, [tile for tile in tiles if blurred[tile[1]].any()], blurred, work)
        work.measure_ranges()
    return work


def _is_offset(low: Floats, high: Floats) -> Mask:
    """Whether the range is so far from 0 that the leading digits carry nothing."""
    with np.errstate(invalid="ignore"):
        return high / 2 - low / 2 < 1e-2 * np.maximum(-low, high)


def _reload(source: Any, tiles: list[Tile], blurred: Mask, work: Workspace) -> None:
    def tile_range(tile: Tile) -> tuple[Floats, Floats]:
        cells = _read(source, tile).astype(float, copy=False)
        if np.isinf(cells).any():
            row, column = np.argwhere(np.isinf(cells))[0]
            raise InputError(
                f"Column {work.names[tile[1].start + column]!r} holds {cells[row, column]} in row "
                f"{tile[0].start + row} (counting from 0). Replace it by a number, or leave the cell empty."
            )
        return np.fmin.reduce(cells), np.fmax.reduce(cells)

    low, high = np.full((2, len(blurred)), np.nan)
    for (_, columns), (least, most) in zip(tiles, work.run("Reading", tile_range, tiles), strict=True):
        low[columns], high[columns] = np.fmin(low[columns], least), np.fmax(high[columns], most)
    size = np.maximum(-low, high)
    offset = blurred & _is_offset(low, high)
    work.origin[offset] = low[offset]
    reach = np.maximum(work.origin - low, high - work.origin)
    varies = blurred & (reach > 4 * np.finfo(float).eps * size)
    work.units[varies] = np.minimum(reach[varies], 1e300)  # Later steps may scale the units up.
    divisor = np.where(blurred & ~varies, np.inf, work.units)  # Variation in the last bits alone becomes none.

    def copy(tile: Tile) -> None:
        _store((_read(source, tile) - work.origin[tile[1]]) / divisor[tile[1]], work.values.T[tile])

    work.run("Reading", copy, tiles)


def _read(source: Any, tile: Tile) -> Floats:
    cells = source[tile]
    return cells.toarray() if sp.issparse(cells) else np.asarray(cells)


def _store(cells: Floats, target: Floats) -> None:
    """Transposing is several times faster in pieces that fit the cache. An overflow shows up in the ranges."""
    with np.errstate(over="ignore"):
        for piece in _tiles(cells.shape, _CACHED, BLOCK_CELLS // 2):
            target[piece] = cells[piece]


def _source_tiles(source: Any) -> list[Tile]:
    if sp.issparse(source):
        return _tiles(source.shape, (min(source.shape[0], _LAZY_TILE_CELLS), 1), 2 * SLAB_CELLS)
    if isinstance(source, np.ndarray):
        return _tiles(source.shape, _CACHED, SLAB_CELLS)
    chunk = getattr(source, "chunksize", None) or getattr(source, "chunks", None) or _CACHED
    return _tiles(source.shape, chunk, _LAZY_TILE_CELLS)


def _tiles(shape: tuple[int, ...], chunk: tuple[int, ...], cells: int) -> list[Tile]:
    """Rectangles of about `cells` cells, made of whole chunks."""
    height, width = min(chunk[0], shape[0]), min(chunk[1], shape[1])
    width = min(shape[1], width * max(1, cells // (height * width)))
    height *= max(1, cells // (height * width))
    return [
        (slice(top, top + height), slice(left, left + width))
        for top in range(0, shape[0], height)
        for left in range(0, shape[1], width)
    ]
