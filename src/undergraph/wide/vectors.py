"""The innermost loops of the wide route, in LLVM's vector types.

LLVM lowers these to whatever the processor has: AVX-512's population count, byte shuffles on AVX2,
NEON's count, or scalar instructions. No instruction set is assumed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from undergraph.arrays import Floats

ROWS = 4
LANES = 64
"""The columns of a panel. The rows of `row_dot` and `combination_dot` hold a whole multiple of this many entries."""
_CACHE_LINE = 64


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
    single = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), LANES)(None))


def _lanes(builder: Any, vector: Any, chosen: range) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(chosen))(list(chosen)))


def _sum_lanes(builder: Any, vector: Any, add: Any) -> Any:
    while (count := vector.type.count) > 1:
        vector = add(_lanes(builder, vector, range(count // 2)), _lanes(builder, vector, range(count // 2, count)))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _column_steps(builder: Any, matrix: Any) -> Any:
    width = builder.extract_value(matrix.shape, 1)
    return cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES))


@_intrinsic
def row_dot(typing_context: Any, first: Any, first_row: Any, second: Any, second_row: Any) -> Any:
    """The dot product of two rows of C-contiguous int8 or int16 matrices. It must fit in 32 bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        matrices, wide = _arrays(context, builder, signature, arguments, 0, 2), ir.VectorType(ir.IntType(32), LANES)
        total = cgutils.alloca_once_value(builder, ir.VectorType(ir.IntType(32), LANES // 2)(None))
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
                partial = cgutils.alloca_once_value(builder, vector(None))
                with cgutils.for_range(builder, size) as loop:
                    member = builder.sext(builder.load(_address(builder, member_array, row, loop.index)), number)
                    weight = builder.load(_address(builder, weight_array, number(side), loop.index))
                    entries = builder.sitofp(_load(builder, _address(builder, values, member, column)), vector)
                    term = builder.fmul(
                        entries, _broadcast(builder, builder.fptrunc(weight, ir.FloatType())), flags=fused
                    )
                    builder.store(builder.fadd(builder.load(partial), term, flags=fused), partial)
                sums.append(builder.load(partial))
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


@_intrinsic
def unusual_columns(typing_context: Any, rows: Any, bounds: Any, row: Any, panels: Any, panel: Any) -> Any:
    """Compare `ROWS` rows with a panel's columns. For each row, a word has a bit set for each column
    whose count of differing signs, within the row's mask, lies outside the row's bounds.

    `rows` is (rows, words, 2) for signs and mask, `bounds` is (rows, 2) for the least usual count and
    the width of the usual range, and `panels` is (panels, words, `LANES`): all uint32 and C-contiguous.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row_array, bound_array, panel_array = _arrays(context, builder, signature, arguments, 0, 1, 3)
        first_row, n_words = arguments[2], builder.extract_value(row_array.shape, 1)
        number, vector = n_words.type, ir.VectorType(ir.IntType(32), LANES)
        count_type = ir.FunctionType(vector, [vector])
        count_bits = cgutils.get_or_insert_function(builder.module, count_type, f"llvm.ctpop.v{LANES}i32")

        def broadcast_couple(array: Any, index: Any) -> list[Any]:
            couple = builder.gep(array.data, [builder.mul(index, number(2))])
            return [_broadcast(builder, builder.load(builder.gep(couple, [number(part)]))) for part in range(2)]

        row_numbers = [builder.add(first_row, number(step)) for step in range(ROWS)]
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(ROWS)]
        with cgutils.for_range(builder, n_words) as loop:
            position = builder.mul(builder.add(builder.mul(arguments[4], n_words), loop.index), number(LANES))
            columns = _load(builder, builder.gep(panel_array.data, [position]))
            for row_number, total in zip(row_numbers, totals, strict=True):
                signs, mask = broadcast_couple(row_array, builder.add(builder.mul(row_number, n_words), loop.index))
                differing = builder.call(count_bits, [builder.and_(builder.xor(signs, columns), mask)])
                builder.store(builder.add(builder.load(total), differing), total)

        flags = []
        for row_number, total in zip(row_numbers, totals, strict=True):
            least, width = broadcast_couple(bound_array, row_number)
            outside = builder.icmp_unsigned(">", builder.sub(builder.load(total), least), width)
            flags.append(builder.bitcast(outside, ir.IntType(LANES)))
        return context.make_tuple(builder, signature.return_type, flags)

    return types.UniTuple(types.int64, ROWS)(rows, bounds, types.int64, panels, types.int64), generate
