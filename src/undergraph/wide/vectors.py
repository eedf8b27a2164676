"""The innermost loops of the wide route, in LLVM's vector types.

LLVM lowers these to whatever vectors the processor has. No instruction set is assumed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from undergraph.arrays import Floats

LANES = 64
"""The rows of `row_dot` and `combination_dot` hold a whole multiple of this many entries."""
PANEL = 512
"""The variables whose signs at one position make a cache line."""
_LEVELS = 5
GROUP = 2**_LEVELS
"""The positions that one tree of adders sums."""
_CACHE_LINE = PANEL // 8
_INT32 = ir.IntType(32)
_LINE = ir.VectorType(ir.IntType(LANES), PANEL // LANES)


def aligned_zeros(n_rows: int, width: int, dtype: DTypeLike) -> Floats:
    """A matrix that starts on a cache line, so that no wide load has to read two."""
    n_bytes = n_rows * width * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE
    return buffer[start : start + n_bytes].view(dtype).reshape(n_rows, width)


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels to call, with the definition's arguments but the first."""
    return intrinsic(definition)


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any, *positions: int) -> list[Any]:
    return [context.make_array(signature.args[index])(context, builder, arguments[index]) for index in positions]


def _address(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    return builder.gep(matrix.data, [builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)])


def _load(builder: Any, address: Any) -> Any:
    """`LANES` consecutive entries."""
    return builder.load(builder.bitcast(address, ir.VectorType(address.type.pointee, LANES).as_pointer()), align=1)


def _broadcast(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT32, LANES)(None))


def _lanes(builder: Any, vector: Any, chosen: range) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(chosen))(list(chosen)))


def _sum_lanes(builder: Any, vector: Any, add: Any) -> Any:
    while (count := vector.type.count) > 1:
        vector = add(_lanes(builder, vector, range(count // 2)), _lanes(builder, vector, range(count // 2, count)))
    return builder.extract_element(vector, _INT32(0))


def _column_steps(builder: Any, matrix: Any) -> Any:
    width = builder.extract_value(matrix.shape, 1)
    return cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES))


@_intrinsic
def row_dot(typing_context: Any, first: Any, first_row: Any, second: Any, second_row: Any) -> Any:
    """The dot product of two rows of C-contiguous int8 or int16 matrices. It must fit in 32 bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        matrices, wide = _arrays(context, builder, signature, arguments, 0, 2), ir.VectorType(_INT32, LANES)
        total = cgutils.alloca_once_value(builder, ir.VectorType(_INT32, LANES // 2)(None))
        with _column_steps(builder, matrices[0]) as (column, _):
            rows = zip(matrices, arguments[1::2], strict=True)
            parts = [_load(builder, _address(builder, matrix, row, column)) for matrix, row in rows]
            products = builder.mul(*(builder.sext(part, wide) for part in parts))
            # Adding neighbouring products is what most processors do in one instruction with the multiplication.
            sums = builder.add(*(_lanes(builder, products, range(parity, LANES, 2)) for parity in range(2)))
            builder.store(builder.add(builder.load(total), sums), total)
        return _sum_lanes(builder, builder.load(total), builder.add)

    return types.int32(first, types.int64, second, types.int64), generate


@_intrinsic
def combination_dot(typing_context: Any, matrix: Any, members: Any, weights: Any, rows: Any, sizes: Any) -> Any:
    """The dot product, in float32, of two weighted sums of rows of an int16 matrix.

    Sum s adds ``weights[s, a] * matrix[members[rows[s], a]]`` for a below ``sizes[s]``. `members` is
    int32 and `weights` float64; `rows` and `sizes` are couples.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, member_array, weight_array = _arrays(context, builder, signature, arguments, 0, 1, 2)
        vector, number, fused = ir.VectorType(ir.FloatType(), LANES), ir.IntType(64), ("contract",)
        total = cgutils.alloca_once_value(builder, vector(None))
        with _column_steps(builder, values) as (column, _):
            sums = []
            for side in range(2):
                row, size = (builder.extract_value(arguments[index], side) for index in (3, 4))
                running = cgutils.alloca_once_value(builder, vector(None))
                with cgutils.for_range(builder, size) as loop:
                    member = builder.sext(builder.load(_address(builder, member_array, row, loop.index)), number)
                    weight = builder.load(_address(builder, weight_array, number(side), loop.index))
                    entries = builder.sitofp(_load(builder, _address(builder, values, member, column)), vector)
                    term = builder.fmul(
                        entries, _broadcast(builder, builder.fptrunc(weight, ir.FloatType())), flags=fused
                    )
                    builder.store(builder.fadd(builder.load(running), term, flags=fused), running)
                sums.append(builder.load(running))
            builder.store(builder.fadd(builder.load(total), builder.fmul(*sums)), total)
        return _sum_lanes(builder, builder.load(total), builder.fadd)

    couple = types.UniTuple(types.int64, 2)
    return types.float32(matrix, members, weights, couple, couple), generate


@_intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


def _line(builder: Any, array: Any, index: Any) -> Any:
    """The address of a row of `PANEL` bits."""
    return builder.gep(builder.bitcast(array.data, _LINE.as_pointer()), [index])


def _full_adder(builder: Any, first: Any, second: Any, third: Any) -> tuple[Any, Any]:
    """The low and the high bit of a sum of three bits, in every lane."""
    odd = builder.xor(first, second)
    return builder.xor(odd, third), builder.or_(builder.and_(first, second), builder.and_(odd, third))


@_intrinsic
def add_planes(typing_context: Any, counter: Any, planes: Any, positions: Any, row: Any, start: Any, stop: Any) -> Any:
    """Add the rows ``planes[positions[row, start:stop]]`` to `PANEL` counters, one for each bit of a row.

    Row b of `counter` holds bit b of every count, so a carry-save adder (Harley and Seal) takes five logical
    operations for each plane, and needs no population count. `counter` and `planes` are C-contiguous uint64 with
    `PANEL` bits in a row, `positions` is uint32, and ``stop - start`` is a multiple of `GROUP`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count_array, plane_array, position_array = _arrays(context, builder, signature, arguments, 0, 1, 2)
        number, line = arguments[3].type, partial(_line, builder)

        def carry(level: int, first: Any) -> Any:
            """Add 2^level planes to the low bits, and return what overflows."""
            if not level:
                position = builder.load(_address(builder, position_array, arguments[3], first))
                return builder.load(line(plane_array, builder.zext(position, number)), align=1)
            halves = [carry(level - 1, builder.add(first, number(half << level - 1))) for half in range(2)]
            bit, overflow = _full_adder(builder, builder.load(low[level - 1]), *halves)
            builder.store(bit, low[level - 1])
            return overflow

        stored = [line(count_array, number(level)) for level in range(_LEVELS)]
        low = [cgutils.alloca_once_value(builder, builder.load(address, align=1)) for address in stored]
        with cgutils.for_range_slice(builder, arguments[4], arguments[5], number(GROUP)) as (first, _):
            overflow = cgutils.alloca_once_value(builder, carry(_LEVELS, first))
            with cgutils.for_range(builder, builder.extract_value(count_array.shape, 0), number(_LEVELS)) as high:
                bit, carried = builder.load(line(count_array, high.index), align=1), builder.load(overflow)
                builder.store(builder.xor(bit, carried), line(count_array, high.index), align=1)
                builder.store(builder.and_(bit, carried), overflow)
        for bit, address in zip(low, stored, strict=True):
            builder.store(builder.load(bit), address, align=1)
        return context.get_dummy_value()

    return types.none(counter, planes, positions, types.int64, types.int64, types.int64), generate


@_intrinsic
def sign_after_adding(typing_context: Any, total: Any, counter: Any, constant: Any) -> Any:
    """Set the `PANEL` bits of `total` to the top bit of each count plus `constant`, in two's complement."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total_array, count_array = _arrays(context, builder, signature, arguments, 0, 1)
        carried, top = (cgutils.alloca_once_value(builder, _LINE(None)) for _ in range(2))
        with cgutils.for_range(builder, builder.extract_value(count_array.shape, 0)) as level:
            bits = builder.load(_line(builder, count_array, level.index), align=1)
            is_set = builder.trunc(builder.lshr(arguments[2], level.index), ir.IntType(1))
            spread = builder.select(is_set, _LINE([-1] * _LINE.count), _LINE(None))
            bit, overflow = _full_adder(builder, bits, spread, builder.load(carried))
            builder.store(bit, top)
            builder.store(overflow, carried)
        builder.store(builder.load(top), _line(builder, total_array, cgutils.intp_t(0)), align=1)
        return context.get_dummy_value()

    return types.none(total, counter, types.int64), generate
