"""Numba's compiler and disk cache, slightly changed.

LLVM does not unroll loops of unknown length. Most loops here run a few times, over the rows of a
small node. Unrolled, each becomes two loops with two mispredicted exits, and takes longer to
compile. Vectorising is not affected.
"""

from contextlib import suppress
from typing import Any

from numba.core import caching, compiler, compiler_machinery, ir, lowering, typed_passes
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


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "committee_lowering"
    lowering_class = _Lower


class Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if stage is typed_passes.NativeLowering else stage, purpose)
            for stage, purpose in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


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
