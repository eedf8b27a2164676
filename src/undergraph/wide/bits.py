"""The sign-bit screen: compare every pair in bits, and compute only the correlations that may matter.

Each variable's vector is rotated at random, which makes its entries near Gaussian whatever the data,
and rounded to bytes. Of a pair, one variable gives its signs; the other gives its signs where its
entries are large. The *sign score*, their agreement in standard deviations, keeps 70% of a
correlation's z-score where plain signs keep 64%, and has far fewer bits to count.

Signs are stored by position, a panel of variables to a cache line. One variable's scores with a whole panel are
then a sum of the lines at its large entries, which takes only logical operations on any processor.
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
from undergraph.wide.vectors import (
    GROUP,
    LANES,
    PANEL,
    add_planes,
    aligned_zeros,
    lowest_bit,
    row_dot,
    sign_after_adding,
)

EFFICIENCY = 0.704
"""The correlation of the sign score with the exact z-score, for weakly correlated variables."""
MAX_WIDTH = 2**17
"""A dot product of longer codes could overflow 32 bits."""
_STEPS_PER_DEVIATION = 32
_LARGE = 28
"""In steps: t = 0.86 deviations. A share Q = 39% of the entries is larger, and the efficiency is
2 phi(t) sqrt(2 / pi Q). Its peak, at t = 0.61, is 2% higher and takes 40% more counting."""
_CACHE_BYTES = 2**20
_BITS_PER_TASK = 2**38
_WORDS = PANEL // LANES


class Codes(NamedTuple):
    """A block of variables, rounded and packed."""

    bytes: Ints
    """int8, shape (variables, bits)."""
    inverse_length: Floats
    large: Ints
    """uint64, shape (variables, 2, words): a bit for each large positive entry, and for each large negative one."""
    panels: Ints
    """uint64, shape (panels, bits + 1, words): a bit for each variable that is positive there. The last row is zero."""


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
    large = np.empty((len(nodes), 2, n_bits // LANES), np.uint64)
    panels = aligned_zeros(-(-len(nodes) // PANEL), (n_bits + 1) * _WORDS, np.uint64).reshape(-1, n_bits + 1, _WORDS)
    for panel, start in zip(panels, range(0, len(nodes), PANEL), strict=True):
        part = slice(start, start + PANEL)
        rotated = scipy.fft.dct(factor[nodes[part]] * multiplier, n=n_bits, norm="ortho", overwrite_x=True)
        codes[part] = np.clip(np.rint(rotated, out=rotated), -127, 127, out=rotated)
        length[part] = np.sqrt(np.vecdot(rotated, rotated))
        for side, bits in enumerate([codes[part] >= _LARGE, codes[part] <= -_LARGE]):
            large[part, side] = np.packbits(bits, axis=1, bitorder="little").view(np.uint64)
        _pack_signs(codes[part], panel.view(np.uint8))
    return Codes(codes, 1 / np.maximum(length, 1), large, panels)


@kernel
def _pack_signs(codes: Ints, panel: Ints) -> None:
    packed = np.zeros((panel.shape[1], codes.shape[1]), np.uint8)
    for variable in range(len(codes)):
        for position in range(codes.shape[1]):
            packed[variable // 8, position] |= (codes[variable, position] > 0) << variable % 8
    panel[:-1] = packed.T


def sign_scores(factor: Floats, earlier: Ints, later: Ints, seed: int) -> Floats:
    """The size of the sign score of each pair of variables."""
    first, second = (encode(factor, nodes, seed).bytes for nodes in (earlier, later))
    is_large = np.abs(first) >= _LARGE
    counted, differing = is_large.sum(axis=1), np.sum(is_large & ((first > 0) != (second > 0)), axis=1)
    return np.abs(counted - 2 * differing) / np.sqrt(np.maximum(counted, 1))


def _bit_tile(first: Codes, second: Codes, diagonal: bool, cut: float, k: int, floor: float) -> Found:
    """Of a row's P large positive and N large negative entries, a column is positive at p and n. Their signs
    differ at P - p + n, and the counter ends at n - p - 1."""
    sides = np.bitwise_count(first.large).sum(axis=2, dtype=np.int64)
    counted, n_bits = sides.sum(axis=1), first.bytes.shape[1]
    least = np.maximum(np.floor((counted - cut * np.sqrt(counted)) / 2) + 1, 0).astype(np.int64) * (counted > 0)
    offsets = sides[:, :1] + 1 - np.column_stack([least, counted - least + 1])
    shift = 0 if diagonal else len(first.bytes)
    partners = Partners.empty(shift + len(second.bytes), k, floor)
    counter = aligned_zeros(max(int(counted.max()).bit_length(), GROUP.bit_length()) + 1, _WORDS, np.uint64)
    for part in spans(len(counted), max(PANEL, _CACHE_BYTES // n_bits)):
        positions, ends = _positions(first.large[part], n_bits)
        _scan(
            part.start,
            positions,
            ends,
            offsets[part],
            *first[:2],
            *second[:2],
            second.panels,
            shift,
            counter,
            *partners,
        )
    return partners.found()


@kernel
def _positions(large: Ints, n_bits: int) -> tuple[Ints, Ints]:
    """Where each row is large and positive, then large and negative, and where those two lists end.

    Each list is filled up to whole groups with the position of a panel's zeros.
    """
    positions, ends = np.full((len(large), n_bits + 2 * GROUP), n_bits, np.uint32), np.empty((len(large), 2), np.int64)
    for row in range(len(large)):
        count = 0
        for side in range(2):
            for word in range(large.shape[2]):
                remaining = np.int64(large[row, side, word])
                while remaining:
                    positions[row, count] = LANES * word + lowest_bit(remaining)
                    remaining &= remaining - 1
                    count += 1
            count = ends[row, side] = -(-count // GROUP) * GROUP
    return positions, ends


@kernel
def _scan(
    first_row: int,
    positions: Ints,
    ends: Ints,
    offsets: Ints,
    row_bytes: Ints,
    row_scale: Floats,
    column_bytes: Ints,
    column_scale: Floats,
    panels: Ints,
    shift: int,
    counter: Ints,
    nodes: Ints,
    values: Floats,
    bar: Floats,
) -> None:
    """Offer the pairs whose counter is negative after a row's first offset, or is not after its second."""
    below, within, words = np.empty(_WORDS, np.int64), np.empty(_WORDS, np.int64), counter.ravel()
    for panel in range(len(panels)):
        planes = panels[panel]
        for step in range(min(len(positions), (panel + 1) * PANEL + shift - first_row)):
            row = first_row + step
            for word in range(len(words)):
                words[word] = 0
            add_planes(counter, planes, positions, step, 0, ends[step, 0])
            for word in range(len(words)):
                words[word] = ~words[word]
            add_planes(counter, planes, positions, step, ends[step, 0], ends[step, 1])
            sign_after_adding(below, counter, offsets[step, 0])
            sign_after_adding(within, counter, offsets[step, 1])
            for word in range(_WORDS):
                remaining = below[word] | ~within[word]
                while remaining:
                    column = panel * PANEL + LANES * word + lowest_bit(remaining)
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
