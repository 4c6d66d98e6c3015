"""Keeps libdevice's long functions as calls, where that helps.

Inlined, a sine is a dozen blocks and a call of its slow path, which LLVM can neither take out of a
loop nor merge with an equal one. As a pure call it is one instruction, and LLVM does both. It is
not marked `speculatable`, so it never runs where the program would have skipped it.
"""

from ...ir import Attributes, Function, Module
from ..code import Code
from ..optimizer import simplify

_NAMES = "sin cos tan asin acos atan exp log pow erf lgamma tgamma cbrt hypot fmod"
_LONG = tuple(f"__nv_{name}" for name in _NAMES.split())
_HELD = "proteus-held"
_PURE = Attributes.parse(f'noinline nosync nounwind willreturn memory(none) "{_HELD}"')

# A call looks short, so a loop of them is unrolled where a loop of their bodies would not be.
_MOST_CALLS = 40


def _long_functions(module: Module) -> list[Function]:
    return [function for function in module.functions if function.name.startswith(_LONG)]


def simplified_around_math(code: Code) -> Code:
    """They stay calls until `release_math`. Consumes `code`."""
    if any(function.name.startswith(_LONG) for function in code.llvm.functions):
        held = code.copy()
        for function in _long_functions(held.ir):
            if all(each.type.kind != "pointer" for each in function.parameters):
                function.attributes = function.attributes - {"alwaysinline", "convergent"} + _PURE
        simplify(held)
        long = set(_long_functions(held.view))
        if sum(used in long for f in held.view.definitions for used in f.uses()) <= _MOST_CALLS:
            return held
    simplify(code)
    return code


def release_math(module: Module) -> None:
    """They stay pure, so LLVM merges the calls that folding has made equal before it inlines."""
    for function in _long_functions(module):
        if _HELD in function.attributes:
            function.attributes = function.attributes - {"noinline", _HELD} + "alwaysinline"


def keep_math_calls(module: Module) -> None:
    """Each that is yet to be linked is then compiled once, and not wherever it is used."""
    for function in _long_functions(module):
        for call in () if function.is_defined else function.calls():
            call.attributes += "noinline"
