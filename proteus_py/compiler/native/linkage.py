"""Makes a function's module a whole program, whose only export is the entry point."""

import copy
import re
from typing import Any

import llvmlite.binding as llvm

from ...core.errors import CompileError
from ...core.ir_syntax import spelled
from ...core.native import ENTRY, NativeCode
from .inlining import allow_optimizing
from .shared_arrays import MARKER
from .text import Function, edit_functions

# The driver supplies these when it loads a module.
DEVICE_SERVICES = {"vprintf", "__assertfail", "malloc", "free"}
_LINKAGE = r"(?:(?:private|internal|linkonce|linkonce_odr|weak|weak_odr|available_externally) )?"
_COMDAT = re.compile(
    r'^\$.* = comdat \w+$|,? comdat(?:\(\$(?:[-\w.$]+|"[^"]*")\))?(?=[^"\n]*$)', re.M
)
_LISTS = re.compile(r"^@llvm\..* = appending .*$", re.M)  # of constructors, and of what to keep
_LOCALITY = re.compile(
    r"^((?:define|declare|@\S+ =)(?: [a-z_]+)?)(?: (?:dso_local|hidden|protected))+ ", re.M
)


def _entry_point(functions: list[Function], code: NativeCode) -> str:
    """The entry point is a copy, since a call of the function to itself has other arguments."""
    original = next((f for f in functions if f.name == spelled(code.symbol)), None)
    if original is None:
        raise CompileError(f"the bitcode of {code.name} does not define `{code.symbol}`")
    entry = copy.deepcopy(original)
    entry.name, entry.start = f"@{ENTRY}", re.sub(f"^define {_LINKAGE}", "define ", entry.start)
    marked = any(function.name == MARKER for function in functions)
    functions[:] = [entry, *(function for function in functions if function.name != MARKER)]
    allow_optimizing(functions)
    # It stays opaque until its size is known.
    return f"declare ptr {MARKER}(ptr, i64) nounwind willreturn memory(none)" if marked else ""


def without_locality(module: str) -> str:
    """The code is loaded anywhere, perhaps far from the program's own variables and functions."""
    return _LOCALITY.sub(r"\1 ", _COMDAT.sub("", module))


def without_lists(module: str) -> str:
    return _LISTS.sub("", module)


def with_entry_point(module: str, code: NativeCode) -> str:
    module = without_locality(without_lists(module))
    return edit_functions(module, lambda functions: _entry_point(functions, code))


def internalize(module: Any, code: NativeCode) -> None:
    """An import may have a body, for LLVM to look into. Its address stays the program's."""
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration or value.name == ENTRY or value.name.startswith("llvm."):
            continue
        if value.name in code.imports:
            value.linkage = "available_externally"
        elif value.linkage not in (llvm.Linkage.private, llvm.Linkage.available_externally):
            value.linkage = "internal"


def check_references(module: Any, code: NativeCode) -> None:
    """Says in the user's terms what a linker or the loader would refuse."""
    for variable in module.global_variables:
        if re.match(r"\S+ = [a-z_ ]*\bthread_local\b", str(variable)):
            raise CompileError(
                f"{code.name} uses the thread-local variable `{variable.name}`; "
                "pass it as an argument"
            )
    is_linked_later = code.link or code.externals
    for function in module.functions if code.is_kernel and not is_linked_later else ():
        name = function.name
        if function.is_declaration and not name.startswith("llvm.") and name not in DEVICE_SERVICES:
            raise CompileError(
                f"{code.name} calls `{name}`, which its source file does not define; "
                "move the definition into a header"
            )
