"""Hand a compiled call to another thread as two addresses, so that neither needs the GIL."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from committee.engine.runtime.intrinsics import intrinsic

_ADDRESS = ir.IntType(64)
_ERRAND = ir.FunctionType(cgutils.bool_t, [_ADDRESS, _ADDRESS])  # (arguments, thread) -> succeeded


@intrinsic
def pack_errand(typing: Any, work: Any, gate: Any, job: Any) -> Any:
    """The addresses of an errand, `work(gate, thread, job)`, and of its arguments.

    The arguments are on the caller's stack, so it must not return before the errand is done.
    """
    call = typing.resolve_function_type(work, (gate, types.int64, job), {})
    addresses = types.UniTuple(types.int64, 2)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compiled = work.dispatcher.overloads[call.args]
        context.add_linking_libs([compiled.library])
        both = cgutils.make_anonymous_struct(builder, arguments[1:])
        packed = cgutils.alloca_once_value(builder, both)

        errand = ir.Function(builder.module, _ERRAND, builder.module.get_unique_name("errand"))
        errand.linkage = "internal"
        inside = ir.IRBuilder(errand.append_basic_block())
        unpacked = inside.load(inside.inttoptr(errand.args[0], packed.type), typ=both.type)
        own_gate, own_job = cgutils.unpack_tuple(inside, unpacked, 2)
        given = own_gate, errand.args[1], own_job
        status, _ = context.call_internal_no_propagate(inside, compiled.fndesc, call, given)
        inside.ret(status.is_ok)

        places = [builder.ptrtoint(each, _ADDRESS) for each in (errand, packed)]
        return context.make_tuple(builder, addresses, places)

    return addresses(work, gate, job), emit


@intrinsic
def run_errand(_: Any, errand: Any, packed: Any, thread: Any) -> Any:
    """Run what `pack_errand` returned, and say whether it succeeded."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.call(builder.inttoptr(arguments[0], _ERRAND.as_pointer()), arguments[1:])

    return types.boolean(types.int64, types.int64, types.int64), emit
