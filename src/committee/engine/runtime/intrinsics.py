"""The few machine instructions that kernels need and Numba does not offer.

An intrinsic is written as a function of the *types* of its arguments. It returns its signature and
a `codegen` function, which emits LLVM instructions for the *values*, `args`. Kernels call it like
any other function, without the first parameter.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from committee.engine.runtime.jit import CHECKS_BOUNDS

if TYPE_CHECKING:
    from numba.core import base, typing

Context: TypeAlias = "base.BaseContext"
TypingContext: TypeAlias = "typing.Context"
Signature: TypeAlias = "typing.Signature"
Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
Values: TypeAlias = Sequence[Value]
Definition: TypeAlias = tuple[Signature, Callable[[Context, Builder, Signature, Values], object]]

# What an intrinsic returns in a kernel depends on the types of its arguments, which only Numba
# resolves.
Intrinsic: TypeAlias = Callable[..., Any]
intrinsic: Callable[[Callable[..., Definition]], Intrinsic] = extending.intrinsic


def item_pointer(
    context: Context,
    builder: Builder,
    array_type: types.Array,
    array: Value,
    offset: Value,
    n_checked: int = 1,
) -> Value:
    """Emit a pointer to a flat offset in a contiguous array.

    Under NUMBA_BOUNDSCHECK, `n_checked` items from there on must lie inside the array.
    """
    view = context.make_array(array_type)(context, builder, array)
    if CHECKS_BOUNDS and n_checked:
        last = builder.add(offset, offset.type(n_checked - 1))
        cgutils.do_boundscheck(context, builder, offset, view.nitems)
        cgutils.do_boundscheck(context, builder, last, view.nitems)
    return builder.gep(view.data, [offset])


def call_llvm(builder: Builder, name: str, result_type: ir.Type, *args: Value) -> Value:
    """Emit a call to a function that LLVM knows by name."""
    function_type = ir.FunctionType(result_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


@intrinsic
def prefetch(_: object, array: types.Array, offset: types.Integer) -> Definition:
    """Start fetching `array[offset]` from memory. An offset out of bounds is harmless."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> None:
        pointer = item_pointer(context, builder, array, args[0], args[1], n_checked=0)
        pointer = builder.bitcast(pointer, cgutils.voidptr_t)
        for_reading = cgutils.int32_t(0)
        keep_in_cache = cgutils.int32_t(3)
        is_data = cgutils.int32_t(1)
        name = "llvm.prefetch.p0"
        call_llvm(builder, name, ir.VoidType(), pointer, for_reading, keep_in_cache, is_data)

    return types.void(array, types.intp), codegen


@intrinsic
def load_item(_: object, array: types.Array, offset: types.Integer) -> Definition:
    """The number at a flat offset in a contiguous array, without the test for a negative index."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        return builder.load(item_pointer(context, builder, array, args[0], args[1]))

    return array.dtype(array, types.intp), codegen


@intrinsic
def atomic_add(
    _: object, array: types.Array, offset: types.Integer, amount: types.Integer
) -> Definition:
    """Add to an int64 that threads share, and return what it held before."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        pointer = item_pointer(context, builder, array, args[0], args[1])
        return builder.atomic_rmw("add", pointer, args[2], "acq_rel")

    return types.int64(array, types.intp, types.int64), codegen


@intrinsic
def atomic_load(_: object, array: types.Array, offset: types.Integer) -> Definition:
    """Read an int64 that threads share."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        pointer = item_pointer(context, builder, array, args[0], args[1])
        return builder.load_atomic(pointer, "acquire", align=8, typ=ir.IntType(64))

    return types.int64(array, types.intp), codegen


@intrinsic
def popcount(_: object, word: types.Integer) -> Definition:
    """The number of bits that are set in an int64."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        return builder.ctpop(args[0])

    return types.int64(types.int64), codegen


@intrinsic
def trailing_zeros(_: object, word: types.Integer) -> Definition:
    """The position of the lowest bit that is set in an int64, or 64 if none is."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), codegen


@intrinsic
def bit_length(_: object, word: types.Integer) -> Definition:
    """As `int.bit_length`, for an int64 that is not negative."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), codegen


@intrinsic
def select(
    _: object, condition: types.Boolean, if_true: types.Integer, if_false: types.Integer
) -> Definition:
    """Choose between two integers without a branch, which LLVM might make of a plain `if`."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), codegen


@intrinsic
def unlikely(_: object, condition: types.Boolean) -> Definition:
    """The condition, with a hint that it is seldom true, so its branch is not computed ahead."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        return call_llvm(builder, "llvm.expect.i1", cgutils.bool_t, args[0], cgutils.false_bit)

    return types.boolean(types.boolean), codegen
