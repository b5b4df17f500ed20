"""Hand a compiled call to another thread as two addresses, so that neither needs the GIL.

This needs `numba_internals`. Without it, `team` hands over its tasks through Python.
"""

from llvmlite import ir
from numba import types
from numba.core import cgutils

from committee.engine.runtime import jit
from committee.engine.runtime.intrinsics import (
    Builder,
    Context,
    Definition,
    Signature,
    TypingContext,
    Value,
    Values,
    intrinsic,
)

_INT64 = ir.IntType(64)
# A task's entry takes the address of its arguments and a thread number, and says if it succeeded.
_ENTRY_TYPE = ir.FunctionType(cgutils.bool_t, [_INT64, _INT64])


@intrinsic
def pack_task(
    typing_context: TypingContext,
    task: types.Dispatcher,
    barrier: types.Array,
    inputs: types.Type,
) -> Definition:
    """The address of an entry that calls `task(barrier, thread, inputs)`, and of its arguments.

    The arguments are on the caller's stack, so the caller must not return before the task is done.
    """
    call = typing_context.resolve_function_type(task, (barrier, types.int64, inputs), {})
    result_type = types.UniTuple(types.int64, 2)

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        struct = cgutils.make_anonymous_struct(builder, args[1:])
        on_stack = cgutils.alloca_once_value(builder, struct)

        entry = ir.Function(builder.module, _ENTRY_TYPE, builder.module.get_unique_name("task"))
        entry.linkage = "internal"
        struct_address, thread = entry.args
        body = ir.IRBuilder(entry.append_basic_block())
        loaded = body.load(body.inttoptr(struct_address, on_stack.type), typ=struct.type)
        barrier_value, inputs_value = cgutils.unpack_tuple(body, loaded, 2)
        task_args = barrier_value, thread, inputs_value
        body.ret(jit.numba_internals.emit_guarded_call(context, body, task, call, task_args))

        addresses = [builder.ptrtoint(entry, _INT64), builder.ptrtoint(on_stack, _INT64)]
        return context.make_tuple(builder, result_type, addresses)

    return result_type(task, barrier, inputs), codegen


@intrinsic
def call_packed_task(
    _: object, entry: types.Integer, arguments: types.Integer, thread: types.Integer
) -> Definition:
    """Run the task at the addresses that `pack_task` returned, and say whether it succeeded."""

    def codegen(context: Context, builder: Builder, _: Signature, args: Values) -> Value:
        return builder.call(builder.inttoptr(args[0], _ENTRY_TYPE.as_pointer()), args[1:])

    return types.boolean(types.int64, types.int64, types.int64), codegen
