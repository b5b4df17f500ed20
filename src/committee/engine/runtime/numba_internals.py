"""Numba's compiler and disk cache, slightly changed.

- LLVM does not unroll loops of unknown length. Most loops here run a few times, over the rows of a
  small node. Unrolled, each becomes two loops with two mispredicted exits, and takes longer to
  compile. Vectorising is not affected.
- A kernel is optimised once, as a whole. Numba would do so again at each level of its calls.
"""

import gc
from contextlib import suppress
from typing import Any

from llvmlite import binding
from numba.core import (
    caching,
    codegen,
    compiler,
    compiler_machinery,
    ir,
    lowering,
    typed_passes,
    types,
)
from numba.core.runtime import rtsys


class _Lower(lowering.Lower):
    def post_block(self, block: Any) -> None:
        super().post_block(block)
        jump = block.terminator
        if not isinstance(jump, ir.Jump | ir.Branch):
            return
        own = next(label for label, each in self.blocks.items() if each is block)
        if min(jump.get_targets()) <= own:
            hint = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
            loop = self.module.add_metadata([f"loop {len(self.module.metadata)}"])
            loop.operands = (loop, hint)  # LLVM knows a loop's node by its naming itself.
            self.builder.block.terminator.set_metadata("llvm.loop", loop)


class _PartLibrary(codegen.JITCodeLibrary):
    """A function that only kernels call. It is optimised and turned to machine code with them."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Once its parts are private, LLVM drops the hundreds of arguments that they do not use."""
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        super()._optimize_final_module()


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "committee_lowering"
    lowering_class = _Lower

    def run_pass(self, state: Any) -> bool:
        is_part = state.flags.no_cpython_wrapper
        kind = _PartLibrary if is_part else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.flags.no_compile = is_part
        super().run_pass(state)
        if is_part:
            state.library.finalize()
            token = object().__sizeof__  # Numba files a function under any built-in of its own.
            state.targetctx.insert_user_function(token, state.cr.fndesc, [state.library])
            state.cr = state.cr._replace(cfunc=token)
        return True


class Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if stage is typed_passes.NativeLowering else stage, purpose)
            for stage, purpose in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, func: Any) -> Any:
        """A tenth of the time would go on searching the compiler's own objects for garbage."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_collecting:
                gc.enable()


def ignore_literals(dispatcher: Any) -> None:
    """Compile a part once for all constants that it is called with. LLVM folds them later."""
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: resolve(
        tuple(map(types.unliteral, given)), named
    )


class _ReadOnlyFolder(caching.InTreeCacheLocator):
    """The last resort: whatever was compiled before the install became read-only."""

    def ensure_cache_path(self) -> None:
        pass


class _CacheFiles(caching.CompileResultCacheImpl):
    _locator_classes: Any = (*caching.CompileResultCacheImpl._locator_classes, _ReadOnlyFolder)


class Cache(caching.FunctionCache):
    """Loads without importing all that Numba needs to compile, and works on a read-only disk."""

    _impl_class = _CacheFiles

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A read-only or full disk costs only another compilation.
            self._save_overload(sig, data)
