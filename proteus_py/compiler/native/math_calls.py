"""Keeps libdevice's long functions as calls until the constants are folded.

Inlined, a sine is a dozen blocks and a call of its slow path, which LLVM can neither take out of a
loop nor merge with an equal one. As a pure call it is one instruction, and LLVM does both. It is
not marked `speculatable`, so it never runs where the program would have skipped it.
"""

import re
from typing import Any

from ..levels import LONG_MATH
from ..passes import machine_for, rewritten, simplify
from .text import Function, edit_functions

_HELD = '"proteus-held"'
_HELD_GROUP = re.compile(rf"^(attributes .*)\bnoinline\b(.*){_HELD}", re.MULTILINE)
_OUTDATED = re.compile(r"\b(?:alwaysinline|convergent)\b|\bmemory\(.*?\)")
_CALL = re.compile(rf"\bcall .* {LONG_MATH}\(")

# A call looks short, so a loop of them is unrolled where a loop of their bodies would not be.
_MOST_CALLS = 40


def _hold(functions: list[Function]) -> None:
    for function in functions:
        has_pointers = any(parameter.startswith("ptr") for parameter in function.parameters)
        if re.fullmatch(LONG_MATH, function.name) and not has_pointers:
            own = _OUTDATED.sub("", function.attributes)
            function.attributes = f"noinline nosync nounwind willreturn memory(none) {own} {_HELD}"


def simplified_around_math(module: Any, target: str, context: Any) -> Any:
    """Consumes `module`."""
    if any(re.fullmatch(LONG_MATH, f"@{function.name}") for function in module.functions):
        held = rewritten(
            module.clone(), lambda text: edit_functions(text, _hold), machine_for(target), context
        )
        simplify(held, target)
        if len(_CALL.findall(str(held))) <= _MOST_CALLS:
            module.close()
            return held
        held.close()
    simplify(module, target)
    return module


def release_math(text: str) -> str:
    """They stay pure, so LLVM merges the calls that folding has made equal before it inlines."""
    return _HELD_GROUP.sub(r"\1alwaysinline\2", text)
