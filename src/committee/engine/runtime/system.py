"""The clock, and the ways to wait, that kernels get from the processor and the operating system.

Kernels call the system's functions by name, since code that holds an address cannot be cached.
"""

import ctypes
import sys
import time

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from committee.engine.runtime.intrinsics import (
    Builder,
    Context,
    Definition,
    Signature,
    Value,
    Values,
    call_llvm,
    intrinsic,
)

_INT64 = ir.IntType(64)
_ARM_YIELD_HINT = 1
_SLEEP_MICROSECONDS = 20

if sys.platform == "win32":
    _library = ctypes.windll.kernel32
    _frequency = ctypes.c_int64()
    _library.QueryPerformanceFrequency(ctypes.byref(_frequency))
    TICKS_PER_SECOND = _frequency.value
    _FUNCTIONS = {
        "committee_clock": _library.QueryPerformanceCounter,
        "committee_yield": _library.SwitchToThread,
        "committee_sleep": _library.SwitchToThread,  # The shortest real sleep takes milliseconds.
    }
else:
    _library = ctypes.CDLL(None)
    TICKS_PER_SECOND = 1_000_000_000
    _FUNCTIONS = {
        "committee_clock": _library.clock_gettime,
        "committee_yield": _library.sched_yield,
        "committee_sleep": _library.usleep,
    }
for _name, _function in _FUNCTIONS.items():
    binding.add_symbol(_name, ctypes.cast(_function, ctypes.c_void_p).value)


def to_ticks(seconds: float) -> int:
    """A duration in the units of `read_clock`."""
    return round(seconds * TICKS_PER_SECOND)


@intrinsic
def read_clock(_: object) -> Definition:
    """The ticks of a monotonic clock."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        fields = cgutils.alloca_once(builder, _INT64, size=2)
        if sys.platform == "win32":
            call_llvm(builder, "committee_clock", cgutils.int32_t, fields)
            return builder.load(fields)
        clock = cgutils.int32_t(time.CLOCK_MONOTONIC)
        call_llvm(builder, "committee_clock", cgutils.int32_t, clock, fields)
        seconds = builder.load(fields)
        nanoseconds = builder.load(builder.gep(fields, [_INT64(1)]))
        return builder.add(builder.mul(seconds, _INT64(TICKS_PER_SECOND)), nanoseconds)

    return types.int64(), codegen


@intrinsic
def spin_hint(_: object) -> Definition:
    """Tell the processor that this loop only waits, which favours the core's other thread."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> None:
        architecture = binding.get_process_triple()
        if architecture.startswith("x86_64"):
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())
        elif architecture.startswith(("aarch64", "arm64")):
            call_llvm(builder, "llvm.aarch64.hint", ir.VoidType(), cgutils.int32_t(_ARM_YIELD_HINT))

    return types.void(), codegen


@intrinsic
def yield_core(_: object) -> Definition:
    """Let another thread have this core. It returns at once if none wants it."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        return call_llvm(builder, "committee_yield", cgutils.int32_t)

    return types.int32(), codegen


@intrinsic
def sleep_briefly(_: object) -> Definition:
    """Sleep for some tens of microseconds."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        duration = cgutils.int32_t(_SLEEP_MICROSECONDS)
        return call_llvm(builder, "committee_sleep", cgutils.int32_t, duration)

    return types.int32(), codegen
