"""The sign-bit screen: compare every pair in bits, and compute only the correlations that may matter.

Each variable's vector is rotated at random, which makes its entries near Gaussian whatever the data,
and rounded to bytes. Of a pair, one variable gives its signs; the other gives its signs where its
entries are large. The *sign score*, their agreement in standard deviations, keeps 72% of a
correlation's z-score where plain signs keep 64%, and costs no more to count.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from undergraph.arrays import Floats, Ints
from undergraph.compiled import kernel
from undergraph.parallel import Shared, map_tasks, spans
from undergraph.problem import Options
from undergraph.wide.partners import STAGE, Found, Partners, merge_tile, offer, upper_tiles
from undergraph.wide.vectors import LANES, ROWS, aligned_zeros, lowest_bit, row_dot, unusual_columns

EFFICIENCY = 0.718
"""The correlation of the sign score with the exact z-score, for weakly correlated variables."""
MAX_WIDTH = 2**17
"""A dot product of longer codes could overflow 32 bits."""
_STEPS_PER_DEVIATION = 32
_LARGE = 20
"""In steps. The sign score is most efficient when entries below 0.61 deviations are masked."""
_CACHE_BYTES = 2**20
_BITS_PER_TASK = 2**38


class Codes(NamedTuple):
    """A block of variables, padded to whole panels. See `unusual_columns` for the layouts."""

    bytes: Ints
    """int8, shape (variables, bits); not padded."""
    inverse_length: Floats
    rows: Ints
    panels: Ints


def canonical_order(factor: Floats, seed: int) -> Ints:
    """A shuffle that depends on the variables' values alone, not on their order or signs.

    The sign score treats a pair's two variables differently, and the earlier one here gives the mask.
    """
    direction = np.random.default_rng(seed).standard_normal(factor.shape[1], dtype=np.float32)
    return np.argsort(np.abs(np.vecdot(factor, direction)), kind="stable")


def encode(factor: Floats, nodes: Ints, seed: int) -> Codes:
    n_bits = scipy.fft.next_fast_len(-(-factor.shape[1] // LANES), real=True) * LANES
    signs = np.random.default_rng(seed).choice([-1, 1], factor.shape[1])
    multiplier = np.array(signs * _STEPS_PER_DEVIATION * n_bits**0.5, np.float32)
    codes, length = aligned_zeros(len(nodes), n_bits, np.int8), np.empty(len(nodes), np.float32)
    rows = np.zeros((-(-len(nodes) // LANES) * LANES, n_bits // 32, 2), np.uint32)
    for part in spans(len(nodes), 1 + 2**17 // n_bits):
        rotated = scipy.fft.dct(factor[nodes[part]] * multiplier, n=n_bits, norm="ortho")
        codes[part] = np.clip(np.rint(rotated, out=rotated), -127, 127, out=rotated)
        length[part] = np.sqrt(np.vecdot(rotated, rotated))
        for kind, bits in enumerate([codes[part] > 0, np.abs(codes[part]) >= _LARGE]):
            rows[part, :, kind] = np.packbits(bits, axis=1).view(np.uint32)
    panels = aligned_zeros(len(rows), n_bits // 32, np.uint32).reshape(-1, n_bits // 32, LANES)
    panels[:] = rows[:, :, 0].reshape(-1, LANES, n_bits // 32).transpose(0, 2, 1)
    return Codes(codes, 1 / np.maximum(length, 1), rows, panels)


def sign_scores(factor: Floats, earlier: Ints, later: Ints, seed: int) -> Floats:
    """The size of the sign score of each pair of variables."""
    first, second = (encode(factor, nodes, seed).rows[: len(nodes)] for nodes in (earlier, later))
    counted = np.bitwise_count(first[:, :, 1]).sum(axis=1, dtype=float)
    differing = np.bitwise_count((first[:, :, 0] ^ second[:, :, 0]) & first[:, :, 1]).sum(axis=1, dtype=float)
    return np.abs(counted - 2 * differing) / np.sqrt(np.maximum(counted, 1))


def _bit_tile(first: Codes, second: Codes, diagonal: bool, cut: float, k: int, floor: float) -> Found:
    counted = np.bitwise_count(first.rows[:, :, 1]).sum(axis=1, dtype=float)
    least = np.maximum(np.floor((counted - cut * np.sqrt(counted)) / 2) + 1, 0) * (counted > 0)
    bounds = np.column_stack([least, np.maximum(counted - 2 * least, 0)]).astype(np.uint32)
    shift = 0 if diagonal else len(first.bytes)
    partners = Partners.empty(shift + len(second.bytes), k, floor)
    stride = max(1, _CACHE_BYTES // (LANES * first.bytes.shape[1]))
    _scan(*first[:3], bounds, *second[:2], second.panels, shift, stride, *partners)
    return partners.found()


@kernel
def _scan(
    row_bytes: Ints,
    row_scale: Floats,
    rows: Ints,
    bounds: Ints,
    column_bytes: Ints,
    column_scale: Floats,
    panels: Ints,
    shift: int,
    stride: int,
    nodes: Ints,
    values: Floats,
    bar: Floats,
) -> None:
    """All rows pass by `stride` panels at a time, whose bytes stay in the cache."""
    for first_panel in range(0, len(panels), stride):
        for first_row in range(0, len(row_bytes), ROWS):
            for panel in range(max(first_panel, (first_row - shift) // LANES), min(first_panel + stride, len(panels))):
                flags = unusual_columns(rows, bounds, first_row, panels, panel)
                for step in range(min(ROWS, len(row_bytes) - first_row)):
                    row, remaining = first_row + step, flags[step]
                    while remaining:
                        column = panel * LANES + lowest_bit(remaining)
                        remaining &= remaining - 1
                        if column >= len(column_bytes) or column + shift <= row:
                            continue
                        total = row_dot(row_bytes, row, column_bytes, column)
                        value = np.float32(total) * row_scale[row] * column_scale[column]
                        if abs(value) > bar[row]:
                            offer(nodes, values, bar, row, column + shift, value)
                        if abs(value) > bar[column + shift]:
                            offer(nodes, values, bar, column + shift, row, value)


def bit_partners(factor: Floats, order: Ints, options: Options, cut: float, k: int, floor: float) -> Partners:
    """The lists of `exact_partners`, among the pairs whose sign score reaches `cut`.

    Their correlations come from the bytes, with an error near 1% of the sampling noise.
    """
    blocks = [order[part] for part in spans(len(order), math.isqrt(_BITS_PER_TASK // factor.shape[1]))]
    encoding = [(factor, nodes, options.seed) for nodes in blocks]
    codes = [Shared(block) for block in map_tasks(encode, encoding, options, stage="Packing signs", local=True)]
    tiles = upper_tiles(len(blocks))
    tasks = [(codes[a], codes[b], a == b, cut, k, floor) for a, b in tiles]
    partners = Partners.empty(len(order), k, floor)
    for tile, found in zip(tiles, map_tasks(_bit_tile, tasks, options, stage=STAGE), strict=True):
        merge_tile(partners, found, blocks, tile)
    return partners
