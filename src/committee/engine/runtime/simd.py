"""Eight numbers at a time: a vector type for kernels, with Python's operators.

LLVM maps it to whatever the processor has (AVX-512, AVX2, NEON). Vectors hold float64, int64 or
truth values; a plain number beside a vector stands for eight copies of itself.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from committee.engine.runtime.intrinsics import address, call_llvm, intrinsic
from committee.engine.runtime.jit import inline

LANES = 8
Vector = Any  # in annotations: what `load` returns


def padded(size: int) -> int:
    """A length with room for a whole vector at any position up to `size`."""
    return (size // LANES + 2) * LANES


class VectorType(types.Type):
    def __init__(self, item: Any, lanes: int = LANES) -> None:
        self.item, self.lanes = item, lanes
        super().__init__(f"Vector({item}x{lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        item = manager.lookup(kind.item).get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, kind.lanes))


FLOATS, INTEGERS, TRUTHS = map(VectorType, (types.float64, types.int64, types.boolean))


def _vector_of(*kinds: Any) -> VectorType:
    """The vector type that operands share: that of the first vector, or else of the numbers."""
    for kind in kinds:
        if isinstance(kind, VectorType):
            return kind
    return FLOATS if any(isinstance(kind, types.Float) for kind in kinds) else INTEGERS


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    order = ir.Constant(ir.VectorType(cgutils.int32_t, len(picks)), list(picks))
    return builder.shuffle_vector(first, second, order)


def _widen(context: Any, builder: Any, value: Any, kind: Any, wanted: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    empty = context.get_value_type(wanted)(ir.Undefined)
    item = context.cast(builder, value, kind, wanted.item)
    first = builder.insert_element(empty, item, cgutils.int32_t(0))
    return _shuffle(builder, first, empty, [0] * wanted.lanes)


def _define_operator(symbol: Any, on_floats: Any, on_integers: Any, compares: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        vectors = {kind for kind in (left, right) if isinstance(kind, VectorType)}
        return None if len(vectors) != 1 else TRUTHS if compares else vectors.pop()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _vector_of(*signature.args)
        pairs = zip(arguments, signature.args, strict=True)
        operands = [_widen(context, builder, *pair, kind) for pair in pairs]
        return (on_floats if kind.item == types.float64 else on_integers)(builder, *operands)

    type_callable(symbol)(lambda _: typer)
    for other in (types.Number, types.Boolean):
        lower_builtin(symbol, VectorType, other)(emit)
        lower_builtin(symbol, other, VectorType)(emit)
    lower_builtin(symbol, VectorType, VectorType)(emit)


def _fusable(name: str) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, name)(*operands, flags=("contract",))


def _comparison(name: str, sign: str) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, name)(sign, *operands)


for _name, _on_floats, _on_integers in [
    ("add", _fusable("fadd"), ir.IRBuilder.add),
    ("sub", _fusable("fsub"), ir.IRBuilder.sub),
    ("mul", _fusable("fmul"), ir.IRBuilder.mul),
    ("truediv", ir.IRBuilder.fdiv, None),
    ("and", None, ir.IRBuilder.and_),
    ("or", None, ir.IRBuilder.or_),
    ("xor", None, ir.IRBuilder.xor),
    ("lshift", None, ir.IRBuilder.shl),
    ("rshift", None, ir.IRBuilder.lshr),
]:
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _define_operator(getattr(operator, _form), _on_floats, _on_integers)

for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _tests = _comparison("fcmp_ordered", _sign), _comparison("icmp_signed", _sign)
    _define_operator(getattr(operator, _name), *_tests, compares=True)


def _instruction(result: Callable[..., Any]) -> Callable[..., Any]:
    """Make `emit(builder, vector)` callable in kernels; `result` maps its type to the result's."""

    def define(emit: Callable[..., Any]) -> Any:
        def typer(_: Any, vector: Any) -> Any:
            return result(vector)(vector), lambda _, builder, __, given: emit(builder, *given)

        return intrinsic(typer)

    return define


def _place(context: Any, builder: Any, array: Any, arguments: Any, lanes: int) -> Any:
    first = address(context, builder, array, arguments[0], arguments[1], reach=lanes)
    stored = ir.VectorType(context.get_data_type(array.dtype), lanes)
    return builder.bitcast(first, stored.as_pointer()), stored


def _loader(lanes: int) -> Any:
    def typer(_: Any, array: Any, offset: Any) -> Any:
        floats = isinstance(array.dtype, types.Float)
        kind = VectorType(types.float64 if floats else types.int64, lanes)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            place, stored = _place(context, builder, array, arguments, lanes)
            extend = (
                builder.fpext if floats else builder.sext if array.dtype.signed else builder.zext
            )
            return extend(builder.load(place, align=1, typ=stored), context.get_value_type(kind))

        return kind(array, types.intp), emit

    return intrinsic(typer)


load = _loader(LANES)  # load(array, offset): eight items, widened to float64 or int64
load_pair = _loader(2)


@intrinsic
def load_within(_: Any, array: Any, offset: Any) -> Any:
    """As `load`, for floats that are not padded: lanes past the end are zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = address(context, builder, array, *arguments)
        kind = context.get_value_type(FLOATS)
        place = builder.bitcast(first, kind.as_pointer())
        left = builder.sub(
            context.make_array(array)(context, builder, arguments[0]).nitems, arguments[1]
        )
        loaded = cgutils.alloca_once(builder, kind, zfill=True)
        with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES)), likely=True) as (
            whole,
            part,
        ):
            with whole:
                builder.store(builder.load(place, align=1, typ=kind), loaded)
            with part, cgutils.for_range(builder, left) as loop:
                number = builder.load(builder.gep(first, [loop.index]))
                builder.store(
                    builder.insert_element(builder.load(loaded), number, loop.index), loaded
                )
        return builder.load(loaded)

    return FLOATS(array, types.intp), emit


@intrinsic
def pick_apart(_: Any, array: Any, offset: Any, spacing: Any, indices: Any, first: Any) -> Any:
    """The floats `array[offset + spacing * indices[first + i]]`. Eight loads beat x86's gather."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers, start, step, positions, position = arguments
        picked = ir.VectorType(context.get_data_type(array.dtype), LANES)(ir.Undefined)
        for lane in range(LANES):
            place = builder.add(position, position.type(lane))
            index = builder.load(address(context, builder, indices, positions, place))
            place = builder.add(start, builder.mul(step, builder.zext(index, start.type)))
            number = builder.load(address(context, builder, array, numbers, place))
            picked = builder.insert_element(picked, number, cgutils.int32_t(lane))
        return builder.fpext(picked, context.get_value_type(FLOATS))

    return FLOATS(array, types.intp, types.intp, indices, types.intp), emit


@inline
def pick(array: Any, indices: Any, first: int) -> Vector:
    """The floats `array[indices[first + i]]`."""
    return pick_apart(array, 0, 1, indices, first)


@intrinsic
def look_up(_: Any, array: Any, offsets: Any) -> Any:
    """The float64 or whole numbers, none negative, at a vector of offsets."""
    kind = FLOATS if array.dtype == types.float64 else INTEGERS

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = context.get_value_type(kind)(ir.Undefined)
        for lane in map(cgutils.int32_t, range(LANES)):
            offset = builder.extract_element(arguments[1], lane)
            number = builder.load(address(context, builder, array, arguments[0], offset))
            number = context.cast(builder, number, array.dtype, kind.item)
            found = builder.insert_element(found, number, lane)
        return found

    return kind(array, INTEGERS), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at `offset`, narrowing integers to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place, stored = _place(context, builder, array, arguments, vector.lanes)
        builder.store(builder.trunc(arguments[2], stored), place, align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def copy_picked(
    _: Any, source: Any, first: Any, orders: Any, order: Any, target: Any, offset: Any
) -> Any:
    """Copy eight uint32, rearranged: `target[offset + i] = source[first + orders[order, i]]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def read(array: Any, given: Any) -> Any:
            place, stored = _place(context, builder, array, given, LANES)
            return builder.load(place, align=1, typ=stored)

        items = picked = read(source, arguments[:2])
        picks = read(orders, (arguments[2], builder.mul(arguments[3], arguments[3].type(LANES))))
        if "+avx2" in context.codegen().magic_tuple()[2]:  # LLVM does not find it by itself.
            picked = call_llvm(builder, "llvm.x86.avx2.permd", items.type, items, picks)
        else:
            for lane in map(cgutils.int32_t, range(LANES)):
                chosen = builder.extract_element(items, builder.extract_element(picks, lane))
                picked = builder.insert_element(picked, chosen, lane)
        builder.store(picked, _place(context, builder, target, arguments[4:], LANES)[0], align=1)

    return types.void(source, types.intp, orders, types.intp, target, types.intp), emit


@intrinsic
def load_pairs(_: Any, array: Any, offset: Any) -> Any:
    """Read eight pairs of 64-bit numbers, as a vector of first items and one of second items."""
    result = types.UniTuple(VectorType(array.dtype), 2)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place, stored = _place(context, builder, array, arguments, 2 * LANES)
        both = builder.load(place, align=1, typ=stored)
        halves = [_shuffle(builder, both, both, range(item, 2 * LANES, 2)) for item in (0, 1)]
        return context.make_tuple(builder, result, halves)

    return result(array, types.intp), emit


@intrinsic
def store_pairs(_: Any, array: Any, offset: Any, firsts: Any, seconds: Any) -> Any:
    """The reverse of `load_pairs`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place, _ = _place(context, builder, array, arguments, 2 * LANES)
        picks = [lane + half for lane in range(LANES) for half in (0, LANES)]
        builder.store(_shuffle(builder, arguments[2], arguments[3], picks), place, align=1)

    return types.void(array, types.intp, INTEGERS, INTEGERS), emit


@intrinsic
def where(_: Any, truths: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane."""
    kind = _vector_of(if_true, if_false)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments[1:], signature.args[1:], strict=True)
        return builder.select(arguments[0], *[_widen(context, builder, *p, kind) for p in pairs])

    return kind(truths, if_true, if_false), emit


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """Eight copies of a number."""
    kind = _vector_of(number)
    return kind(number), lambda context, builder, _, given: _widen(
        context, builder, given[0], number, kind
    )


@intrinsic
def pair_of(_: Any, first: Any, second: Any) -> Any:
    """Two numbers, as `load_pair` gives them."""
    kind = VectorType(first, 2)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        both = _widen(context, builder, arguments[0], first, kind)
        return builder.insert_element(both, arguments[1], cgutils.int32_t(1))

    return kind(first, first), emit


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0 to 7."""
    return INTEGERS(), lambda context, *_: context.get_value_type(INTEGERS)(list(range(LANES)))


@intrinsic
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    """One item of a vector."""
    return vector.item(vector, types.intp), lambda _, builder, __, given: builder.extract_element(
        *given
    )


def _extreme(sign: str) -> Any:
    def typer(_: Any, first: Any, second: Any) -> Any:
        kind = _vector_of(first, second)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            operands = [_widen(context, builder, *pair, kind) for pair in pairs]
            compare = builder.fcmp_ordered if kind == FLOATS else builder.icmp_signed
            return builder.select(compare(sign, *operands), *operands)

        return kind(first, second), emit

    return intrinsic(typer)


larger, smaller = _extreme(">"), _extreme("<")  # lane by lane; a NaN gives the second operand


def _reducer(combine: Callable[[Any, Any, Any, bool], Any]) -> Any:
    @_instruction(lambda kind: kind.item)
    def reduce(builder: Any, vector: Any) -> Any:
        floats = isinstance(vector.type.element, ir.DoubleType)
        for distance in (4, 2, 1):
            other = _shuffle(builder, vector, vector, [lane ^ distance for lane in range(LANES)])
            vector = combine(builder, vector, other, floats)
        return builder.extract_element(vector, cgutils.int32_t(0))

    return reduce


def _keep(sign: str) -> Callable[[Any, Any, Any, bool], Any]:
    def combine(builder: Any, first: Any, second: Any, floats: bool) -> Any:
        compare = builder.fcmp_ordered if floats else builder.icmp_signed
        return builder.select(compare(sign, first, second), first, second)

    return combine


total = _reducer(lambda builder, a, b, floats: (builder.fadd if floats else builder.add)(a, b))
largest, smallest = _reducer(_keep(">")), _reducer(_keep("<"))


@_instruction(lambda _: FLOATS)
def running_sum(builder: Any, vector: Any) -> Any:
    """Each lane plus all before it."""
    for distance in (1, 2, 4):
        picks = range(LANES - distance, 2 * LANES - distance)
        vector = builder.fadd(vector, _shuffle(builder, vector.type(None), vector, picks))
    return vector


@_instruction(lambda _: types.int64)
def truth_bits(builder: Any, truths: Any) -> Any:
    """One bit a lane, the first lane lowest."""
    return builder.zext(builder.bitcast(truths, ir.IntType(LANES)), ir.IntType(64))


@_instruction(lambda _: INTEGERS)
def bits_of(builder: Any, floats: Any) -> Any:
    """The same bits, read as integers."""
    return builder.bitcast(floats, ir.VectorType(ir.IntType(64), LANES))


@_instruction(lambda _: FLOATS)
def from_bits(builder: Any, integers: Any) -> Any:
    """The same bits, read as floats."""
    return builder.bitcast(integers, ir.VectorType(ir.DoubleType(), LANES))


@_instruction(lambda _: FLOATS)
def absolute(builder: Any, floats: Any) -> Any:
    return call_llvm(builder, f"llvm.fabs.v{LANES}f64", floats.type, floats)
