"""Takes a HIP kernel through the stages for native code.

Those expect flat pointers, and a kernel that another may call. So it goes through them as a plain
function, and becomes a kernel again at the end, unless a Python kernel has taken it in.
"""

import re
from collections.abc import Callable, Sequence

from ...core.ir_syntax import leading_type, value_of
from ...core.native import ENTRY
from ..native.text import Function, edit_functions, named
from .device_libraries import hide_operands
from .dialect import once_inlined, respelled
from .position import HIP_FUNCTIONS, Sizes, block_attribute, hip_function

_BOUNDS = re.compile(r'"amdgpu-flat-work-group-size"="(?!1, ?1024")[^"]*"')
_ANY_BOUNDS = re.compile(r'"amdgpu-flat-work-group-size"="[^"]*"')
# clang copies each argument to the stack before anything else.
_FIRST_USE = re.compile(r"^(store ptr|.*memcpy\.p0\.p4\..*ptr) addrspace\([14]\)([\w ]*)(%[\w.]+),")


def _retype_pointers(entry: Function, type_for: Callable[[str], str]) -> None:
    casts = []
    for number, parameter in enumerate(entry.parameters):
        old, name = leading_type(parameter), value_of(parameter)
        if old.startswith("ptr") and (new := type_for(parameter)) != old:
            given = f"{name}.{'flat' if new == 'ptr' else 'own'}"
            entry.parameters[number] = new + parameter[len(old) : -len(name)] + given
            casts.append(f"{name} = addrspacecast {new} {given} to {old}")
    entry.prepend(casts)


def as_function(functions: list[Function]) -> None:
    entry = named(functions, ENTRY)
    entry.start = entry.start.replace("amdgpu_kernel ", "")
    names = set(map(value_of, entry.parameters))

    def flat(use: re.Match[str]) -> str:
        start = use[1].replace(".p0.p4.", ".p0.p0.")
        return f"{start}{use[2]}{use[3]}.flat," if use[3] in names else use[0]

    # LLVM would find its way back to the address space through a cast, so none stays in use.
    entry.lines = [_FIRST_USE.sub(flat, line) for line in entry.lines]
    _retype_pointers(entry, lambda _: "ptr")


def as_kernel(module: str) -> str:
    """A struct lies among the arguments, and any other pointer is one to global memory."""

    def edit(functions: list[Function]) -> None:
        entry = named(functions, ENTRY)
        entry.start = "define amdgpu_kernel void "
        _retype_pointers(entry, lambda p: f"ptr addrspace({4 if ' byref(' in p else 1})")

    return once_inlined(respelled(edit_functions(module, edit)))


def fold_position(
    entry: Function, functions: list[Function], block: Sequence[int] | None, grid: Sizes
) -> None:
    for function in functions:
        if (symbol := function.name[1:]) in HIP_FUNCTIONS:
            function.lines = hip_function(symbol, value_of(function.parameters[0]), block, grid)
            function.start, function.attributes = "define internal i64 ", "alwaysinline"
        else:
            function.lines = hide_operands("\n".join(function.lines)).split("\n")
    # The user's own bounds were tuned, and make a launch that exceeds them fail.
    if block and not _BOUNDS.search(entry.attributes):
        entry.attributes = f"{_ANY_BOUNDS.sub('', entry.attributes)} {block_attribute(block)}"
