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
from numba import njit
from numba.core import event
from numpy.typing import NDArray

from committee.engine.runtime.numba_internals import Cache, Compiler, ignore_literals

Function = TypeVar("Function", bound=Callable[..., Any])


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


def device_function(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return _compile(function, no_cpython_wrapper=True, forceinline=False)


def inline(function: Function) -> Function:
    """Compile a small function into the kernels that call it."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


class UncheckedCall:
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
