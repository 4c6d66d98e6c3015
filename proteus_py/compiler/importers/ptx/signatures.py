"""How a function's parameters and results are spelled in IR, so that they come out as they were."""

from collections.abc import Sequence

from ....ptx import Function, Variable
from .writer import Unsupported, type_for

# The driver's functions, as the rest of the compiler declares them.
_POINTERS = {"vprintf": (0, 1), "__assertfail": (0, 1, 3), "free": (0,)}


def type_in_memory(variable: Variable) -> str:
    if variable.type.endswith("ref"):
        raise Unsupported(f"the texture or surface reference {variable.name}")
    if variable.dimensions or variable.lanes > 1:
        return f"[{variable.size} x i8]"
    return type_for(variable.type)


def is_aggregate(variable: Variable) -> bool:
    return type_in_memory(variable)[0] == "["


def parameter_type(variable: Variable, is_pointer: bool) -> str:
    """With its attributes."""
    if is_aggregate(variable):
        return f"ptr byval({type_in_memory(variable)}) align {variable.alignment}"
    return "ptr" if is_pointer and variable.size == 8 else type_for(variable.type)


def parameter_types(name: str, parameters: Sequence[Variable]) -> list[str]:
    """Of a function that is no kernel."""
    return [parameter_type(each, n in _POINTERS.get(name, ())) for n, each in enumerate(parameters)]


def result_type(name: str, results: Sequence[Variable]) -> str:
    if not results:
        return "void"
    if len(results) > 1:
        raise Unsupported(f"the several results of {name}")
    if not is_aggregate(result := results[0]):
        return "ptr" if name == "malloc" else type_for(result.type)
    word = min(result.alignment, result.size & -result.size or 1, 8)
    return f"[{result.size // word} x i{8 * word}]"


def declaration(function: Function, symbol: str) -> str:
    parameters = ", ".join(parameter_types(function.name, function.parameters))
    result = result_type(function.name, function.results)
    return f"declare {result} {symbol}({parameters}) convergent nounwind"
