"""Teach Numba a SIMD vector type, with Python's operators. `simd` has the functions on it."""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from committee.engine.runtime.intrinsics import (
    Builder,
    Context,
    Signature,
    Value,
    Values,
)

if TYPE_CHECKING:
    from numba.core.datamodel import DataModelManager

LANES = 8
ALL_LANES = (1 << LANES) - 1  # The bitmask in which every lane is set.

_Operand: TypeAlias = "Vector | float"
_Instruction: TypeAlias = Callable[[Builder, Value, Value], Value]


class Vector(Protocol):
    """Eight float64, int64 or booleans, as annotated in kernels. It exists only in compiled code.

    Operators work lane by lane, and a number beside a vector is broadcast. Comparisons give a
    vector of booleans, and `>>` shifts in zeros.
    """

    def __add__(self, other: _Operand) -> "Vector": ...
    def __radd__(self, other: float) -> "Vector": ...
    def __sub__(self, other: _Operand) -> "Vector": ...
    def __rsub__(self, other: float) -> "Vector": ...
    def __mul__(self, other: _Operand) -> "Vector": ...
    def __rmul__(self, other: float) -> "Vector": ...
    def __truediv__(self, other: _Operand) -> "Vector": ...
    def __rtruediv__(self, other: float) -> "Vector": ...
    def __and__(self, other: _Operand) -> "Vector": ...
    def __rand__(self, other: int) -> "Vector": ...
    def __or__(self, other: _Operand) -> "Vector": ...
    def __ror__(self, other: int) -> "Vector": ...
    def __xor__(self, other: _Operand) -> "Vector": ...
    def __lshift__(self, other: _Operand) -> "Vector": ...
    def __rlshift__(self, other: int) -> "Vector": ...
    def __rshift__(self, other: _Operand) -> "Vector": ...
    def __rrshift__(self, other: int) -> "Vector": ...
    def __lt__(self, other: _Operand) -> "Vector": ...
    def __le__(self, other: _Operand) -> "Vector": ...
    def __gt__(self, other: _Operand) -> "Vector": ...
    def __ge__(self, other: _Operand) -> "Vector": ...


class VectorType(types.Type):
    """Numba's type of a `Vector`."""

    def __init__(self, item: types.Type, lanes: int = LANES) -> None:
        self.item = item
        self.lanes = lanes
        super().__init__(f"Vector({item}x{lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: "DataModelManager", vector_type: VectorType) -> None:
        item = manager.lookup(vector_type.item).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(item, vector_type.lanes))


FLOATS = VectorType(types.float64)
INTEGERS = VectorType(types.int64)
BOOLEANS = VectorType(types.boolean)


def common_vector_type(*operands: types.Type) -> VectorType:
    """The type of the first vector among the operands, or else a vector for these numbers."""
    for operand in operands:
        if isinstance(operand, VectorType):
            return operand
    return FLOATS if any(isinstance(operand, types.Float) for operand in operands) else INTEGERS


def emit_shuffle(builder: Builder, first: Value, second: Value, lanes: Iterable[int]) -> Value:
    """Emit a vector of the given lanes, which count through `first` and then through `second`."""
    lanes = list(lanes)
    order = ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, order)


def emit_broadcast(
    context: Context, builder: Builder, value: Value, value_type: types.Type, wanted: VectorType
) -> Value:
    """Emit a vector with a number in every lane. A value that is a vector stays as it is."""
    if isinstance(value_type, VectorType):
        return value
    undefined = context.get_value_type(wanted)(ir.Undefined)
    item = context.cast(builder, value, value_type, wanted.item)
    in_first_lane = builder.insert_element(undefined, item, cgutils.int32_t(0))
    return emit_shuffle(builder, in_first_lane, undefined, [0] * wanted.lanes)


def emit_operands(
    context: Context, builder: Builder, values: Values, value_types: Iterable[types.Type]
) -> list[Value]:
    """Emit numbers and vectors as vectors of their common type."""
    value_types = list(value_types)
    common = common_vector_type(*value_types)
    return [
        emit_broadcast(context, builder, value, value_type, common)
        for value, value_type in zip(values, value_types, strict=True)
    ]


def emit_comparison(builder: Builder, left: Value, right: Value, symbol: str) -> Value:
    """Emit a comparison of two vectors. It is false wherever a lane is NaN."""
    if isinstance(left.type.element, ir.DoubleType):
        return builder.fcmp_ordered(symbol, left, right)
    return builder.icmp_signed(symbol, left, right)


def _define_operator(
    function: Callable[..., object],
    on_floats: _Instruction | None,
    on_integers: _Instruction | None,
    result_type: VectorType | None = None,
) -> None:
    """Define a binary operator. Its result has the type of its operands, unless one is given."""

    def infer_type(left: types.Type, right: types.Type) -> VectorType | None:
        vector_types = {each for each in (left, right) if isinstance(each, VectorType)}
        if len(vector_types) != 1:
            return None  # Numba then tries its other definitions of the operator.
        return result_type or vector_types.pop()

    def codegen(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        common = common_vector_type(*signature.args)
        instruction = on_floats if common.item == types.float64 else on_integers
        if instruction is None:
            raise TypeError(f"{function.__name__} is not defined for {common}.")
        left, right = emit_operands(context, builder, args, signature.args)
        return instruction(builder, left, right)

    type_callable(function)(lambda _: infer_type)
    for number in (types.Number, types.Boolean):
        lower_builtin(function, VectorType, number)(codegen)
        lower_builtin(function, number, VectorType)(codegen)
    lower_builtin(function, VectorType, VectorType)(codegen)


def _define_operators() -> None:
    may_fuse = ("contract",)  # LLVM may fuse a multiplication and an addition.
    arithmetic: dict[str, tuple[_Instruction | None, _Instruction | None]] = {
        "add": (partial(Builder.fadd, flags=may_fuse), Builder.add),
        "sub": (partial(Builder.fsub, flags=may_fuse), Builder.sub),
        "mul": (partial(Builder.fmul, flags=may_fuse), Builder.mul),
        "truediv": (Builder.fdiv, None),
        "and": (None, Builder.and_),
        "or": (None, Builder.or_),
        "xor": (None, Builder.xor),
        "lshift": (None, Builder.shl),
        "rshift": (None, Builder.lshr),
    }
    for name, (on_floats, on_integers) in arithmetic.items():
        _define_operator(getattr(operator, f"__{name}__"), on_floats, on_integers)
        _define_operator(getattr(operator, f"__i{name}__"), on_floats, on_integers)

    comparisons = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}
    for name, symbol in comparisons.items():
        compare = partial(emit_comparison, symbol=symbol)
        _define_operator(getattr(operator, name), compare, compare, result_type=BOOLEANS)


_define_operators()
