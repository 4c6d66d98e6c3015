"""Whether a kernel can run from a module of its own, apart from the rest of the program."""

import re
from collections.abc import Container

from proteus_py.core.ir_syntax import NAME

from .ir_text import Module, references
from .undescribed import source_name

_PROVIDED = ("@llvm.", "@__nv_", "@__nvvm_", "@__ocml_", "@__ockl_", "@__atomic_work_item_fence")
_OF_THE_DRIVER = {"@vprintf", "@__assertfail", "@malloc", "@free"}
_INDIRECT_CALL = re.compile(rf'^  (?:%{NAME} = )?(?:\w*tail )?call [^@"\n]*? %{NAME}\(', re.M)


def undefined_on_device(excerpt: Module) -> list[str]:
    return [
        symbol
        for symbol, function in excerpt.functions.items()
        if not (function.is_defined or symbol.startswith(_PROVIDED) or symbol in _OF_THE_DRIVER)
    ]


def obstacle_on_device(excerpt: Module, externals: Container[str] = ()) -> str | None:
    """`externals` are left to link inputs."""
    for symbol in undefined_on_device(excerpt):
        if symbol not in externals:
            return (
                f"it calls '{source_name(symbol)}', which this file does not define; put the "
                "definition in a header"
            )
    uses = [use for function in excerpt.functions.values() for use in function.references]
    for symbol in excerpt.variable_lines:
        uses += references(excerpt.variable(symbol).initializer)
    has_address = any(symbol in excerpt.functions and not is_call for symbol, is_call in uses)
    if has_address or any(_INDIRECT_CALL.search(f.body) for f in excerpt.functions.values()):
        return (
            "it uses a function pointer or a virtual call, and the address of a device function "
            "holds only in the module that defines it"
        )
    return None


def reads_block(excerpt: str) -> bool:
    return bool(re.search(r"ntid\.|@__ockl_get_(?:local|global)_size", excerpt))


def reads_grid(excerpt: str, axis: str) -> bool:
    """HIP's functions take the axis as an argument, which may not be a constant yet."""
    by_hip = rf"call .*@__ockl_get_(?:num_groups|global_size)\(i32[a-z ]* (?:%|{'xyz'.index(axis)})"
    return f"nctaid.{axis}" in excerpt or (
        "@__ockl_" in excerpt and bool(re.search(by_hip, excerpt))
    )
