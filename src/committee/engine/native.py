"""How kernels are compiled, and the few machine instructions that Numba does not offer.

Kernels allocate nothing and count no references (`_nrt=False`): Python owns every array. An
atomic increment for each array handed to a function would cost more than a small node's search.
"""

import hashlib
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils, event
from numpy.typing import NDArray

from committee.engine.compiler import Cache, Compiler, ignore_literals

Function = TypeVar("Function", bound=Callable[..., Any])

# An intrinsic is declared by a function of types, but kernels call it with values.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

# Casts for kernels. An unsigned index spares Numba's test for a negative one.
signed: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], int] = cast(Any, np.uint64)
as_code: Callable[[Any], int] = cast(Any, np.uint32)
as_int32: Callable[[Any], int] = cast(Any, np.int32)

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": Compiler,
}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_EDITION = hashlib.sha256(_SOURCES).hexdigest()[:10]


def _compile(function: Function, **options: Any) -> Function:
    compiled = njit(**_OPTIONS, **options)(function)
    ignore_literals(compiled)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    # Numba notices edits to a kernel's own file only. Cache files are named after the function,
    # so this makes an edit anywhere in the engine start afresh.
    function.__qualname__ += f"_{_EDITION}"
    compiled: Any = _compile(function, forceinline=False)
    compiled._cache = Cache(function)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return _compile(function, no_cpython_wrapper=True, forceinline=False)


def inline(function: Function) -> Function:
    """Compile a small function into the kernels that call it."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


class Again:
    """Calls a kernel again and again with arguments of the very same types, which it checks once.

    Checking a few dozen arrays takes longer than a round on a small table.
    """

    def __init__(self, kernel: Any) -> None:
        self._kernel, self._checked = kernel, None

    def __call__(self, *arguments: Any) -> Any:
        if self._checked:
            return self._checked(*arguments)
        result, compiled = self._kernel(*arguments), list(self._kernel.overloads.values())
        self._checked = compiled[0].entry_point if len(compiled) == 1 else self._kernel
        return result


class _FirstRunNotice(event.Listener):
    """Tells someone at a terminal why the first run is slow."""

    told = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith(__package__)
        if ours and not self.told and sys.stderr is not None and sys.stderr.isatty():
            self.told = True
            print("committee: compiling for this machine; later runs skip this.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstRunNotice())


def aligned(shape: int | tuple[int, ...], dtype: Any, make: Any = np.zeros) -> NDArray[Any]:
    """An array that begins on a cache line: a vector across two lines costs twice."""
    n_bytes = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    memory = make(n_bytes + 64, np.uint8)
    start = -memory.__array_interface__["data"][0] % 64
    return memory[start : start + n_bytes].view(dtype).reshape(shape)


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
