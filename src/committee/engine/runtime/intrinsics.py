"""The few machine instructions that kernels need and Numba does not offer."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# An intrinsic is declared by a function of types, but kernels call it with values.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, reach: int = 1) -> Any:
    """Point at a contiguous array's flat `offset`; under bounds checks, test `reach` items."""
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck and reach:
        for edge in (offset, builder.add(offset, offset.type(reach - 1))):
            cgutils.do_boundscheck(context, builder, edge, view.nitems)
    return builder.gep(view.data, [offset])


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching `array[offset]` from memory. Any offset is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = address(context, builder, array, arguments[0], arguments[1], reach=0)
        read, keep, data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        pointer = builder.bitcast(place, cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep, data)

    return types.void(array, types.intp), emit


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """The number at a flat offset in a contiguous array, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, array, *arguments))

    return array.dtype(array, types.intp), emit


@intrinsic
def atomic_add(_: Any, array: Any, offset: Any, amount: Any) -> Any:
    """Add to an int64 that threads share, and return what it held."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = address(context, builder, array, *arguments[:2])
        return builder.atomic_rmw("add", place, arguments[2], "acq_rel")

    return types.int64(array, types.intp, types.int64), emit


@intrinsic
def atomic_load(_: Any, array: Any, offset: Any) -> Any:
    """Read an int64 that threads share."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = address(context, builder, array, *arguments)
        return builder.load_atomic(place, "acquire", 8, typ=ir.IntType(64))

    return types.int64(array, types.intp), emit


def _bit_counter(count: Callable[[Any, Any], Any]) -> Any:
    def typer(_: Any, word: Any) -> Any:
        return types.int64(types.int64), lambda _, builder, __, words: count(builder, words[0])

    return intrinsic(typer)


count_ones = _bit_counter(lambda builder, word: builder.ctpop(word))
trailing_zeros = _bit_counter(lambda builder, word: builder.cttz(word, cgutils.false_bit))
bit_length = _bit_counter(
    lambda builder, word: builder.sub(word.type(64), builder.ctlz(word, cgutils.false_bit))
)


@intrinsic
def either(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between integers. LLVM would turn a plain choice on a slow load into a branch."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), emit


@intrinsic
def rarely(_: Any, condition: Any) -> Any:
    """The condition, with a hint not to work out its branch in advance."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_llvm(builder, "llvm.expect.i1", cgutils.bool_t, *arguments, cgutils.false_bit)

    return types.boolean(types.boolean), emit
