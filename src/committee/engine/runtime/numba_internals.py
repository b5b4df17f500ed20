"""Everything undocumented that the engine uses of Numba. None of it changes a result.

`jit` imports this module only on versions of Numba that it was tested with, and otherwise uses
stock Numba. The import fails if a hook is missing, which also leads to stock Numba.

What it gains:

- Kernels count no references to arrays. An atomic increment for each array that is passed to a
  function would cost more than the split search of a small node.
- A kernel is optimised once, as a whole. Numba would do so again at each level of its calls, which
  makes the first fit two or three times slower.
- LLVM does not unroll loops of unknown length. Most loops here run a few times, over the rows of a
  small node. Unrolled, each becomes two loops with two mispredicted exits, and takes longer to
  compile. Vectorisation is not affected.
- The disk cache loads faster, works on a read-only or full disk, and survives damage and races.
- Worker threads receive their tasks without taking the GIL.
"""

# Numba's type stubs leave out its internals.
# mypy: disable-error-code="attr-defined, method-assign, assignment"

import gc
import pickle
import sys
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import ParamSpec, TypeVar

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from llvmlite import ir as llvm
from numba import njit
from numba.core import (
    caching,
    codegen,
    compiler,
    compiler_machinery,
    cpu,
    ir,
    lowering,
    serialize,
    typed_passes,
    types,
)
from numba.core.base import BaseContext
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.typing import Signature
from numba.misc.appdirs import AppDirs

from committee.engine.runtime.disk_cache import DiskCache

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# An override of a method that Numba has renamed would be ignored without any error, so every name
# that this module overrides, sets or calls later is looked up now.
_HOOKS: list[tuple[object, str]] = [
    (lowering.Lower, "post_block"),
    (codegen.JITCodeLibrary, "_optimize_final_module _finalize_final_module _finalized"),
    (codegen.JITCPUCodegen, "magic_tuple"),
    (typed_passes.NativeLowering, "lowering_class run_pass"),
    (compiler.CompilerBase, "define_pipelines compile_extra"),
    (compiler.CompileResult, "entry_point fndesc library codegen _reduce _rebuild"),
    (cpu.CPUTargetOptions, "_nrt no_cpython_wrapper no_cfunc_wrapper"),
    (BaseContext, "call_internal_no_propagate insert_user_function add_linking_libs"),
    (caching.NullCache, "load_overload save_overload"),
    (codegen.JITCodeLibrary, "has_dynamic_globals"),
    (serialize, "dumps"),
    (rtsys, "initialize"),
    (njit(lambda: None), "_cache overloads get_call_template"),
]
for _owner, _names in _HOOKS:
    for _name in _names.split():
        getattr(_owner, _name)


def jit_options(*, called_from_python: bool) -> dict[str, object]:
    """The undocumented options of `njit` for a function that counts no references."""
    return {
        "pipeline_class": _Compiler,
        "_nrt": False,
        "no_cfunc_wrapper": True,
        "no_cpython_wrapper": not called_from_python,
    }


# A function inherits `_nrt` from its caller unless it sets its own.
REFERENCE_COUNTING_OPTIONS = {"_nrt": True, "no_cpython_wrapper": True}


def ignore_literals(dispatcher: Dispatcher) -> None:
    """Compile a function once for all constants that it is called with. LLVM folds them later."""
    resolve = dispatcher.get_call_template

    def resolve_without_literals(
        args: Sequence[types.Type], keywords: dict[str, types.Type]
    ) -> object:
        named = {name: types.unliteral(kind) for name, kind in keywords.items()}
        return resolve(tuple(map(types.unliteral, args)), named)

    dispatcher.get_call_template = resolve_without_literals


def enable_cache(dispatcher: Callable[..., object]) -> None:
    """Keep the function's machine code on disk."""
    dispatcher._cache = _Cache(dispatcher.py_func)


def entry_point(kernel: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """The kernel without its check of argument types, if it was compiled for one signature only."""
    compiled = list(kernel.overloads.values())
    return compiled[0].entry_point if len(compiled) == 1 else kernel


def target_has_avx2(context: BaseContext) -> bool:
    """Whether the processor that Numba compiles for has AVX2."""
    _triple, _cpu_name, features = context.codegen().magic_tuple()
    return "+avx2" in features


def emit_guarded_call(
    context: BaseContext,
    builder: llvm.IRBuilder,
    function: types.Dispatcher,
    signature: Signature,
    args: Sequence[llvm.Value],
) -> llvm.Value:
    """Emit a call to a compiled function. The result says whether it returned without raising."""
    compiled = function.dispatcher.overloads[signature.args]
    context.add_linking_libs([compiled.library])
    status, _ = context.call_internal_no_propagate(builder, compiled.fndesc, signature, args)
    return status.is_ok


class _LowerWithoutUnrolling(lowering.Lower):
    """Marks every backward jump as a loop that LLVM must not unroll at run time."""

    def post_block(self, block: ir.Block) -> None:
        super().post_block(block)
        jump = block.terminator
        if not isinstance(jump, ir.Jump | ir.Branch):
            return
        label = next(label for label, each in self.blocks.items() if each is block)
        if min(jump.get_targets()) <= label:
            hint = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
            loop = self.module.add_metadata([f"loop {len(self.module.metadata)}"])
            loop.operands = (loop, hint)  # LLVM requires a loop's metadata to refer to itself.
            self.builder.block.terminator.set_metadata("llvm.loop", loop)


class _DeviceFunctionLibrary(codegen.JITCodeLibrary):
    """Leaves optimisation and machine code to the kernels that the function is linked into."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(codegen.JITCodeLibrary):
    """Makes a kernel's device functions private, so that LLVM drops their unused arguments."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        super()._optimize_final_module()


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringPass(typed_passes.NativeLowering):
    """Numba's lowering to LLVM, with the three classes above."""

    _name = "committee_lowering"
    lowering_class = _LowerWithoutUnrolling

    def run_pass(self, state: compiler.StateDict) -> bool:
        is_device_function = state.flags.no_cpython_wrapper
        library_class = _DeviceFunctionLibrary if is_device_function else _KernelLibrary
        state.library = library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.flags.no_compile = is_device_function
        super().run_pass(state)
        if is_device_function:
            state.library.finalize()
            # Numba registers a function under its entry point. There is none without machine
            # code, but any built-in method that is unique to this function serves as the key.
            key = object().__sizeof__
            state.targetctx.insert_user_function(key, state.cr.fndesc, [state.library])
            state.cr = state.cr._replace(cfunc=key)
        return True


class _Compiler(compiler.CompilerBase):
    """Numba's default pipeline, with `_LoweringPass`."""

    def define_pipelines(self) -> list[compiler_machinery.PassManager]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_LoweringPass if stage is typed_passes.NativeLowering else stage, description)
            for stage, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, func: Callable[..., object]) -> compiler.CompileResult:
        # The garbage collector would take a tenth of the time, on the compiler's own objects.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_collecting:
                gc.enable()


class _Cache(caching.NullCache):
    """Keeps one function's machine code in a `DiskCache`, in place of Numba's own cache."""

    def __init__(self, function: FunctionType) -> None:
        # The function's name ends with a digest of the engine's sources.
        self._name = function.__qualname__
        self._origin = function.__module__, function.__code__.co_firstlineno

    def load_overload(
        self, sig: Signature, target_context: BaseContext
    ) -> compiler.CompileResult | None:
        rtsys.initialize(target_context)
        content = _DISK_CACHE.read(self._name, self._key(sig, target_context.codegen()))
        if content is None:
            return None
        stored_signature, parts = pickle.loads(content)
        # The key holds the signature as text, which two different types could share.
        if stored_signature != sig:
            return None
        return compiler.CompileResult._rebuild(target_context, *parts)

    def save_overload(self, sig: Signature, data: compiler.CompileResult) -> None:
        if not data.library.has_dynamic_globals:  # Their addresses hold in this process only.
            content = serialize.dumps((sig, data._reduce()))
            _DISK_CACHE.write(self._name, self._key(sig, data.codegen), content)

    def _key(self, sig: Signature, generator: codegen.JITCPUCodegen) -> str:
        python = sysconfig.get_config_var("SOABI"), sys.implementation.cache_tag
        libraries = numba.__version__, llvmlite.__version__, np.__version__
        return repr((self._origin, sig, generator.magic_tuple(), python, libraries))


def _cache_folders() -> list[Path]:
    """NUMBA_CACHE_DIR if it is set, then the engine's own folder, then the user's cache folder."""
    chosen = [Path(numba.config.CACHE_DIR, "committee")] if numba.config.CACHE_DIR else []
    of_user = AppDirs(appname="numba", appauthor=False).user_cache_dir
    return [*chosen, Path(__file__).parents[1] / "__pycache__", Path(of_user, "committee")]


_DISK_CACHE = DiskCache(_cache_folders())
