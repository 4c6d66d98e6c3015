"""Whether a kernel can run from a module of its own, and what it reads of its launch."""

from collections.abc import Container

from proteus_py import ir
from proteus_py.core.native import DEVICE_SERVICES

from .without_debug_info import source_name

_PROVIDED = ("llvm.", "__nv_", "__nvvm_", "__ocml_", "__ockl_", "__atomic_work_item_fence")


def undefined_on_device(excerpt: ir.Module) -> list[str]:
    return [
        each.name
        for each in excerpt.functions
        if not (each.is_defined or each.name.startswith(_PROVIDED) or each.name in DEVICE_SERVICES)
    ]


def obstacle_on_device(excerpt: ir.Module, externals: Container[str] = ()) -> str | None:
    """`externals` are left to link inputs."""
    for symbol in undefined_on_device(excerpt):
        if symbol not in externals:
            return (
                f"it calls '{source_name(symbol)}', which this file does not define; put the "
                "definition in a header"
            )
    functions = excerpt.definitions
    addressed = [used for f in functions for used, is_call in f.direct_uses() if not is_call]
    addressed += [used for variable in excerpt.variables for used in variable.references()]
    has_address = any(isinstance(each, ir.Function) for each in addressed)
    if has_address or any(each.has_indirect_call for each in functions):
        return (
            "it uses a function pointer or a virtual call, and the address of a device function "
            "holds only in the module that defines it"
        )
    return None


def _reads_register(excerpt: ir.Module, register: str) -> bool:
    """By an intrinsic, or in inline assembly."""
    return any(register in name for name in excerpt.globals) or any(
        isinstance(each, ir.Call)
        and isinstance(each.callee, ir.InlineAssembly)
        and register in each.callee.code
        for function in excerpt.definitions
        for each in function.search(register)
    )


def reads_block(excerpt: ir.Module) -> bool:
    by_hip = excerpt.globals.keys() & {"__ockl_get_local_size", "__ockl_get_global_size"}
    return bool(by_hip) or _reads_register(excerpt, "ntid.")


def reads_grid(excerpt: ir.Module, axis: int) -> bool:
    """HIP's functions take the axis as an argument, which may not be a constant yet."""
    by_hip = map(excerpt.function, ("__ockl_get_num_groups", "__ockl_get_global_size"))
    asked = [call.arguments[0] for each in by_hip if each for call in each.calls()]
    may_be_asked = any(not isinstance(each, ir.Integer) or each.value == axis for each in asked)
    return may_be_asked or _reads_register(excerpt, f"nctaid.{'xyz'[axis]}")
