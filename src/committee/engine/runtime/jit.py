"""The decorators that compile the engine's functions with Numba.

- A `kernel` is called from Python, releases the GIL, and is cached on disk.
- A `device_function` is called only from compiled code, as in CUDA.
- An `inline` function is a device function that is always inlined.

None of them may allocate: Python owns every array. On the versions of Numba listed here they are
compiled with the help of `numba_internals`. On any other, stock Numba compiles them, more slowly
and with the same results.
"""

import hashlib
import math
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NoReturn, ParamSpec, SupportsFloat, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import DTypeLike, NDArray

from committee.engine.runtime.arrays import ceil_div

if TYPE_CHECKING:
    from numba.core.dispatcher import Dispatcher

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# Add a version only after the whole test suite has passed on it.
TESTED_NUMBA_VERSIONS = ("0.62", "0.63", "0.64", "0.65", "0.66", "0.67", "0.68")
CACHE_LINE_BYTES = 64

# Numba makes these settings from the environment variables NUMBA_BOUNDSCHECK and NUMBA_DISABLE_JIT.
CHECKS_BOUNDS = bool(getattr(numba.config, "BOUNDSCHECK", False))
_JIT_IS_DISABLED = bool(getattr(numba.config, "DISABLE_JIT", False))

# The options that are passed to it depend on the version, so their names cannot be checked.
_njit: Callable[..., Callable[[Callable[..., object]], "Dispatcher"]] = numba.njit


def _can_use_numba_internals() -> bool:
    version = ".".join(numba.__version__.split(".")[:2])
    if version not in TESTED_NUMBA_VERSIONS or _JIT_IS_DISABLED:
        return False
    try:
        import_module("committee.engine.runtime.numba_internals")
    except (ImportError, AttributeError):
        return False
    return True


USES_NUMBA_INTERNALS = _can_use_numba_internals()
if USES_NUMBA_INTERNALS:
    from committee.engine.runtime import numba_internals

# Conversions for kernels, where every integer is annotated as `int`. An unsigned index spares
# Numba's test for a negative one.
_Conversion = Callable[[SupportsFloat], int]
signed = cast(_Conversion, np.int64)
unsigned = cast(_Conversion, np.uint64)
as_uint32 = cast(_Conversion, np.uint32)
as_int32 = cast(_Conversion, np.int32)

register_jitable(ceil_div)  # Kernels may call it too.


def _cache_key() -> str:
    """A digest of all the engine's sources, and of the settings that change its machine code."""
    digest = hashlib.sha256(repr((USES_NUMBA_INTERNALS, CHECKS_BOUNDS)).encode())
    engine_folder = Path(__file__).parents[1]
    for path in sorted(engine_folder.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:10]


_CACHE_KEY = _cache_key()
_kernel_ids: set[int] = set()


def kernel(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compile a function that Python calls, and keep the machine code on disk."""
    if _JIT_IS_DISABLED:
        return _refusing_to_run(function)
    # Numba notices edits to a kernel's own file only. Cache files are named after the function,
    # so the key in its name makes an edit anywhere in the engine start afresh.
    function.__qualname__ += f"_{_CACHE_KEY}"
    if USES_NUMBA_INTERNALS:
        compiled = _compile(function, called_from_python=True)
        numba_internals.enable_cache(compiled)
    else:
        try:
            compiled = _compile(function, called_from_python=True, cache=True)
        except RuntimeError:  # Numba found no folder that it can write to.
            compiled = _compile(function, called_from_python=True)
    _kernel_ids.add(id(compiled))
    return compiled


def device_function(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compile a function that only compiled code calls."""
    return _compile(function)


def inline(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compile a small function into the functions that call it."""
    return _compile(function, forceinline=True)


def reference_counting_function(
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Compile a device function that returns views of arrays or calls BLAS."""
    options = numba_internals.REFERENCE_COUNTING_OPTIONS if USES_NUMBA_INTERNALS else {}
    return _njit(error_model="numpy", **options)(function)


def _compile(
    function: Callable[Parameters, Result],
    *,
    called_from_python: bool = False,
    forceinline: bool = False,
    cache: bool = False,
) -> Callable[Parameters, Result]:
    options = {"nogil": True, "error_model": "numpy", "forceinline": forceinline, "cache": cache}
    if USES_NUMBA_INTERNALS:
        options |= numba_internals.jit_options(called_from_python=called_from_python)
    compiled = _njit(**options)(function)
    if USES_NUMBA_INTERNALS:
        numba_internals.ignore_literals(compiled)
    return compiled


def _refusing_to_run(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @wraps(function)
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(
            "NUMBA_DISABLE_JIT is set, but committee's kernels use vector instructions and cannot "
            "run as plain Python. Unset NUMBA_DISABLE_JIT to fit, load or predict."
        )

    return refuse


class UncheckedCall(Generic[Parameters, Result]):
    """Calls a kernel repeatedly with arguments of the very same types, which it checks only once.

    Checking a few dozen arrays takes longer than a boosting round on a small table.
    """

    def __init__(self, kernel: Callable[Parameters, Result]) -> None:
        self._kernel = kernel
        self._unchecked: Callable[Parameters, Result] | None = None

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if self._unchecked is not None:
            return self._unchecked(*args, **kwargs)
        result = self._kernel(*args, **kwargs)
        if USES_NUMBA_INTERNALS:
            self._unchecked = numba_internals.entry_point(self._kernel)
        return result


class _FirstRunNotice(event.Listener):
    """Tells someone at a terminal why the first run is slow."""

    has_told = False

    def on_start(self, started: event.Event) -> None:
        # Numba reports every compilation in the process, so nothing is assumed of the dispatcher.
        if self.has_told or id(started.data["dispatcher"]) not in _kernel_ids:
            return
        if sys.stderr is not None and sys.stderr.isatty():
            self.has_told = True
            print("committee: compiling for this machine; later runs skip this.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _FirstRunNotice())


def aligned(
    shape: int | tuple[int, ...],
    dtype: DTypeLike,
    make: Callable[[int, type[np.uint8]], NDArray[np.uint8]] = np.zeros,
) -> NDArray:
    """An array that begins on a cache line, since a vector across two lines costs twice as much.

    `make` allocates the memory: `np.zeros` or `np.empty`.
    """
    n_items = math.prod(shape) if isinstance(shape, tuple) else shape
    n_bytes = n_items * np.dtype(dtype).itemsize
    memory = make(n_bytes + CACHE_LINE_BYTES, np.uint8)
    address, _ = memory.__array_interface__["data"]
    start = -address % CACHE_LINE_BYTES
    return memory[start : start + n_bytes].view(dtype).reshape(shape)
