"""SIMD for kernels: functions that load, store and combine vectors of eight numbers.

LLVM maps a vector to whatever the processor has (AVX-512, AVX2, NEON). Offsets are flat positions
in contiguous arrays, and are not checked. Kernels import `Vector` and `LANES` from here too.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import DTypeLike, NDArray

from committee.engine.runtime import jit
from committee.engine.runtime.intrinsics import (
    Builder,
    Context,
    Definition,
    Intrinsic,
    Signature,
    Value,
    Values,
    call_llvm,
    intrinsic,
    item_pointer,
)
from committee.engine.runtime.jit import aligned, inline
from committee.engine.runtime.vector_type import (
    FLOATS,
    INTEGERS,
    LANES,
    Vector,
    VectorType,
    common_vector_type,
    emit_broadcast,
    emit_comparison,
    emit_operands,
    emit_shuffle,
)


def padded(size: int) -> int:
    """A length with room for a whole vector at any offset up to `size`."""
    return (size // LANES + 2) * LANES


def padded_copy(values: NDArray[np.number], dtype: DTypeLike) -> NDArray:
    """The values in an aligned array of `padded` length."""
    array = aligned(padded(len(values)), dtype)
    array[: len(values)] = values
    return array


# Loads and stores


def _vector_pointer(
    context: Context,
    builder: Builder,
    array_type: types.Array,
    array: Value,
    offset: Value,
    lanes: int,
) -> tuple[Value, ir.VectorType]:
    """Emit a pointer to `lanes` items of an array. Returns it with the LLVM type of those items."""
    pointer = item_pointer(context, builder, array_type, array, offset, n_checked=lanes)
    stored_type = ir.VectorType(context.get_data_type(array_type.dtype), lanes)
    return builder.bitcast(pointer, stored_type.as_pointer()), stored_type


def _emit_load(
    context: Context,
    builder: Builder,
    array_type: types.Array,
    array: Value,
    offset: Value,
    lanes: int,
) -> Value:
    """Emit a load of `lanes` items, in the array's own dtype."""
    pointer, stored_type = _vector_pointer(context, builder, array_type, array, offset, lanes)
    return builder.load(pointer, align=1, typ=stored_type)


def _define_load(array: types.Array, lanes: int) -> Definition:
    is_float = isinstance(array.dtype, types.Float)
    result_type = VectorType(types.float64 if is_float else types.int64, lanes)

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        items = _emit_load(context, builder, array, args[0], args[1], lanes)
        wide_type = context.get_value_type(result_type)
        if is_float:
            return builder.fpext(items, wide_type)
        if array.dtype in types.signed_domain:
            return builder.sext(items, wide_type)
        return builder.zext(items, wide_type)

    return result_type(array, types.intp), codegen


@intrinsic
def load(_: object, array: types.Array, offset: types.Integer) -> Definition:
    """Eight items from `offset` on, widened to float64 or int64."""
    return _define_load(array, LANES)


@intrinsic
def load_pair(_: object, array: types.Array, offset: types.Integer) -> Definition:
    """As `load`, for a vector of only two lanes."""
    return _define_load(array, 2)


@intrinsic
def load_masked(_: object, array: types.Array, offset: types.Integer) -> Definition:
    """As `load`, for a float64 array that is not padded: lanes past its end are zero."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        values, start = args
        first = item_pointer(context, builder, array, values, start)
        vector_type = context.get_value_type(FLOATS)
        pointer = builder.bitcast(first, vector_type.as_pointer())
        length = context.make_array(array)(context, builder, values).nitems
        n_remaining = builder.sub(length, start)
        result = cgutils.alloca_once(builder, vector_type, zfill=True)
        is_full = builder.icmp_signed(">=", n_remaining, n_remaining.type(LANES))
        with builder.if_else(is_full, likely=True) as (if_full, otherwise):
            with if_full:
                builder.store(builder.load(pointer, align=1, typ=vector_type), result)
            with otherwise, cgutils.for_range(builder, n_remaining) as loop:
                number = builder.load(builder.gep(first, [loop.index]))
                vector = builder.insert_element(builder.load(result), number, loop.index)
                builder.store(vector, result)
        return builder.load(result)

    return FLOATS(array, types.intp), codegen


@intrinsic
def store(_: object, array: types.Array, offset: types.Integer, vector: VectorType) -> Definition:
    """Write a vector at `offset`. Integers are narrowed to the array's dtype."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> None:
        pointer, stored_type = _vector_pointer(
            context, builder, array, args[0], args[1], vector.lanes
        )
        builder.store(builder.trunc(args[2], stored_type), pointer, align=1)

    return types.void(array, types.intp, vector), codegen


@intrinsic
def load_pairs(_: object, array: types.Array, offset: types.Integer) -> Definition:
    """Read eight pairs of 64-bit numbers, as a vector of first items and one of second items."""
    result_type = types.UniTuple(VectorType(array.dtype), 2)

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        pairs = _emit_load(context, builder, array, args[0], args[1], 2 * LANES)
        firsts = emit_shuffle(builder, pairs, pairs, range(0, 2 * LANES, 2))
        seconds = emit_shuffle(builder, pairs, pairs, range(1, 2 * LANES, 2))
        return context.make_tuple(builder, result_type, [firsts, seconds])

    return result_type(array, types.intp), codegen


@intrinsic
def store_pairs(
    _: object, array: types.Array, offset: types.Integer, firsts: VectorType, seconds: VectorType
) -> Definition:
    """The reverse of `load_pairs`, for integers."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> None:
        pointer, _type = _vector_pointer(context, builder, array, args[0], args[1], 2 * LANES)
        interleaved = [lane + half for lane in range(LANES) for half in (0, LANES)]
        builder.store(emit_shuffle(builder, args[2], args[3], interleaved), pointer, align=1)

    return types.void(array, types.intp, INTEGERS, INTEGERS), codegen


@intrinsic
def gather_strided(
    _: object,
    array: types.Array,
    offset: types.Integer,
    stride: types.Integer,
    indices: types.Array,
    start: types.Integer,
) -> Definition:
    """The floats `array[offset + stride * indices[start + lane]]`."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        values, base, step, positions, first = args
        result = ir.VectorType(context.get_data_type(array.dtype), LANES)(ir.Undefined)
        for lane in range(LANES):  # Eight separate loads are faster than x86's gather instruction.
            position = builder.add(first, first.type(lane))
            index = builder.load(item_pointer(context, builder, indices, positions, position))
            flat = builder.add(base, builder.mul(step, builder.zext(index, base.type)))
            number = builder.load(item_pointer(context, builder, array, values, flat))
            result = builder.insert_element(result, number, cgutils.int32_t(lane))
        return builder.fpext(result, context.get_value_type(FLOATS))

    return FLOATS(array, types.intp, types.intp, indices, types.intp), codegen


@inline
def gather(array: NDArray[np.floating], indices: NDArray[np.unsignedinteger], start: int) -> Vector:
    """The floats `array[indices[start + lane]]`."""
    return gather_strided(array, 0, 1, indices, start)


@intrinsic
def gather_at(_: object, array: types.Array, offsets: VectorType) -> Definition:
    """The items of a float64 or integer array at a vector of offsets, none of them negative."""
    result_type = FLOATS if array.dtype == types.float64 else INTEGERS

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        result = context.get_value_type(result_type)(ir.Undefined)
        for lane in map(cgutils.int32_t, range(LANES)):
            offset = builder.extract_element(args[1], lane)
            number = builder.load(item_pointer(context, builder, array, args[0], offset))
            number = context.cast(builder, number, array.dtype, result_type.item)
            result = builder.insert_element(result, number, lane)
        return result

    return result_type(array, INTEGERS), codegen


@intrinsic
def copy_permuted(
    _: object,
    source: types.Array,
    start: types.Integer,
    permutations: types.Array,
    row: types.Integer,
    target: types.Array,
    offset: types.Integer,
) -> Definition:
    """Copy eight uint32: `target[offset + lane] = source[start + permutations[row, lane]]`."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> None:
        items = _emit_load(context, builder, source, args[0], args[1], LANES)
        row_start = builder.mul(args[3], args[3].type(LANES))
        order = _emit_load(context, builder, permutations, args[2], row_start, LANES)
        if jit.USES_NUMBA_INTERNALS and jit.numba_internals.target_has_avx2(context):
            # LLVM does not find this instruction by itself.
            permuted = call_llvm(builder, "llvm.x86.avx2.permd", items.type, items, order)
        else:
            permuted = items
            for lane in map(cgutils.int32_t, range(LANES)):
                item = builder.extract_element(items, builder.extract_element(order, lane))
                permuted = builder.insert_element(permuted, item, lane)
        pointer, _type = _vector_pointer(context, builder, target, args[4], args[5], LANES)
        builder.store(permuted, pointer, align=1)

    return types.void(source, types.intp, permutations, types.intp, target, types.intp), codegen


# Making vectors and taking them apart


@intrinsic
def broadcast(_: object, number: types.Number) -> Definition:
    """A vector with the same number in every lane."""
    result_type = common_vector_type(number)

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        return emit_broadcast(context, builder, args[0], number, result_type)

    return result_type(number), codegen


@intrinsic
def make_pair(_: object, first: types.Number, second: types.Number) -> Definition:
    """A vector of two lanes, as `load_pair` returns it."""
    result_type = VectorType(first, 2)

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        pair = emit_broadcast(context, builder, args[0], first, result_type)
        return builder.insert_element(pair, args[1], cgutils.int32_t(1))

    return result_type(first, first), codegen


@intrinsic
def lane_indices(_: object) -> Definition:
    """The vector of the integers 0 to 7."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        return context.get_value_type(INTEGERS)(list(range(LANES)))

    return INTEGERS(), codegen


@intrinsic
def extract_lane(_: object, vector: VectorType, lane: types.Integer) -> Definition:
    """The number in one lane of a vector."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        return builder.extract_element(args[0], args[1])

    return vector.item(vector, types.intp), codegen


# Lane by lane


@intrinsic
def where(
    _: object, conditions: VectorType, if_true: types.Type, if_false: types.Type
) -> Definition:
    """As `np.where`. Each alternative is a vector or a number."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        first, second = emit_operands(context, builder, args[1:], (if_true, if_false))
        return builder.select(args[0], first, second)

    return common_vector_type(if_true, if_false)(conditions, if_true, if_false), codegen


def _emit_extreme(builder: Builder, first: Value, second: Value, symbol: str) -> Value:
    return builder.select(emit_comparison(builder, first, second, symbol), first, second)


def _define_extreme(first: types.Type, second: types.Type, symbol: str) -> Definition:
    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        left, right = emit_operands(context, builder, args, (first, second))
        return _emit_extreme(builder, left, right, symbol)

    return common_vector_type(first, second)(first, second), codegen


@intrinsic
def maximum(_: object, first: types.Type, second: types.Type) -> Definition:
    """The larger operand in each lane. Where either is NaN, it is the second."""
    return _define_extreme(first, second, ">")


@intrinsic
def minimum(_: object, first: types.Type, second: types.Type) -> Definition:
    """The smaller operand in each lane. Where either is NaN, it is the second."""
    return _define_extreme(first, second, "<")


def _unary_intrinsic(
    result_type: types.Type | None = None,
) -> Callable[[Callable[[Builder, Value], Value]], Intrinsic]:
    """Make `emit(builder, vector)` an intrinsic. Its result is by default of the item type."""

    def decorate(emit: Callable[[Builder, Value], Value]) -> Intrinsic:
        def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
            return emit(builder, args[0])

        def define(_: object, vector: VectorType) -> Definition:
            return (result_type or vector.item)(vector), codegen

        return intrinsic(define)

    return decorate


@_unary_intrinsic(FLOATS)
def absolute(builder: Builder, floats: Value) -> Value:
    """The absolute value of each lane."""
    return call_llvm(builder, f"llvm.fabs.v{LANES}f64", floats.type, floats)


@_unary_intrinsic(INTEGERS)
def to_bits(builder: Builder, floats: Value) -> Value:
    """The bits of floats, read as integers."""
    return builder.bitcast(floats, ir.VectorType(ir.IntType(64), LANES))


@_unary_intrinsic(FLOATS)
def from_bits(builder: Builder, integers: Value) -> Value:
    """The bits of integers, read as floats."""
    return builder.bitcast(integers, ir.VectorType(ir.DoubleType(), LANES))


# Across lanes


@_unary_intrinsic(types.int64)
def to_bitmask(builder: Builder, booleans: Value) -> Value:
    """An integer with one bit for each lane. The first lane is the lowest bit."""
    return builder.zext(builder.bitcast(booleans, ir.IntType(LANES)), ir.IntType(64))


@_unary_intrinsic(FLOATS)
def prefix_sum(builder: Builder, floats: Value) -> Value:
    """Each lane plus all the lanes before it."""
    zeros = floats.type(None)
    for distance in (1, 2, 4):
        shifted = emit_shuffle(
            builder, zeros, floats, range(LANES - distance, 2 * LANES - distance)
        )
        floats = builder.fadd(floats, shifted)
    return floats


def _emit_reduction(
    builder: Builder, vector: Value, combine: Callable[[Value, Value], Value]
) -> Value:
    """Combine the lanes pairwise, in an order that is the same on every processor."""
    for distance in (4, 2, 1):
        partners = emit_shuffle(builder, vector, vector, [lane ^ distance for lane in range(LANES)])
        vector = combine(vector, partners)
    return builder.extract_element(vector, cgutils.int32_t(0))


@_unary_intrinsic()
def reduce_sum(builder: Builder, vector: Value) -> Value:
    """The sum of the lanes."""
    is_float = isinstance(vector.type.element, ir.DoubleType)
    return _emit_reduction(builder, vector, builder.fadd if is_float else builder.add)


@_unary_intrinsic()
def reduce_max(builder: Builder, vector: Value) -> Value:
    """The largest of the lanes."""
    return _emit_reduction(builder, vector, partial(_emit_extreme, builder, symbol=">"))


@_unary_intrinsic()
def reduce_min(builder: Builder, vector: Value) -> Value:
    """The smallest of the lanes."""
    return _emit_reduction(builder, vector, partial(_emit_extreme, builder, symbol="<"))
