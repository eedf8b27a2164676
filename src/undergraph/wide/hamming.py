"""The inner loop of the bit screen, in LLVM's vector types.

LLVM lowers these to whatever the processor has: AVX-512's population count, byte shuffles on AVX2,
NEON's count, or scalar instructions. No instruction set is assumed.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ROWS = 4
PANEL = 64


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def unusual_columns(typing_context: Any, rows: Any, bounds: Any, row: Any, panels: Any, panel: Any) -> Any:
    """Compare `ROWS` rows with a panel's columns. For each row, a word has a bit set for each column
    whose count of differing signs, within the row's mask, lies outside the row's bounds.

    `rows` is (rows, words, 2) for signs and mask, `bounds` is (rows, 2) for the least usual count and
    the width of the usual range, and `panels` is (panels, words, `PANEL`): all uint32 and C-contiguous.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row_array, bound_array, panel_array = (
            context.make_array(signature.args[index])(context, builder, arguments[index]) for index in (0, 1, 3)
        )
        first_row, n_words = arguments[2], builder.extract_value(row_array.shape, 1)
        number, word = n_words.type, ir.IntType(32)
        vector = ir.VectorType(word, PANEL)
        count_type = ir.FunctionType(vector, [vector])
        count_bits = cgutils.get_or_insert_function(builder.module, count_type, f"llvm.ctpop.v{PANEL}i32")

        def broadcast_couple(array: Any, index: Any) -> list[Any]:
            couple = builder.gep(array.data, [builder.mul(index, number(2))])
            values = [builder.load(builder.gep(couple, [number(part)])) for part in range(2)]
            singles = [builder.insert_element(vector(None), value, word(0)) for value in values]
            return [builder.shuffle_vector(single, single, vector(None)) for single in singles]

        row_numbers = [builder.add(first_row, number(step)) for step in range(ROWS)]
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(ROWS)]
        with cgutils.for_range(builder, n_words) as loop:
            position = builder.mul(builder.add(builder.mul(arguments[4], n_words), loop.index), number(PANEL))
            address = builder.bitcast(builder.gep(panel_array.data, [position]), vector.as_pointer())
            columns = builder.load(address, align=4)
            for row_number, total in zip(row_numbers, totals, strict=True):
                signs, mask = broadcast_couple(row_array, builder.add(builder.mul(row_number, n_words), loop.index))
                differing = builder.call(count_bits, [builder.and_(builder.xor(signs, columns), mask)])
                builder.store(builder.add(builder.load(total), differing), total)

        flags = []
        for row_number, total in zip(row_numbers, totals, strict=True):
            least, width = broadcast_couple(bound_array, row_number)
            outside = builder.icmp_unsigned(">", builder.sub(builder.load(total), least), width)
            flags.append(builder.bitcast(outside, ir.IntType(PANEL)))
        return context.make_tuple(builder, signature.return_type, flags)

    return types.UniTuple(types.int64, ROWS)(rows, bounds, types.int64, panels, types.int64), generate
