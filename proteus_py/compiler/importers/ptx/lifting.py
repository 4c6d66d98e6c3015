"""Lifts a module of PTX to the text of LLVM IR."""

from collections.abc import Collection, Mapping

from .... import ptx
from . import variables
from .functions import FunctionLifter
from .hints import Hints
from .signatures import declaration
from .spaces import Spaces
from .writer import Unsupported, Value


def _static_variables(function: ptx.Function) -> list[ptx.Variable]:
    declared = (each for each in function.body if isinstance(each, ptx.Variable))
    return [each for each in declared if each.space not in ("reg", "local", "param")]


def lift_module(module: ptx.Module, exports: Mapping[str, str], imports: Collection[str]) -> str:
    """IR that names no target. `exports` gives the symbol of each function that is to be visible,
    and `imports` are the variables that stay the program's own. Raises Unsupported or ParseError.

    A parameter of a device function is an integer or a float as in PTX, or `byval` for a struct.
    A struct is returned as an array of integers."""
    spaces, hints = Spaces(module, imports), Hints(module.files)
    symbols = {n: Value("ptr", f'@"{exports.get(n, n)}"') for n in module.functions}
    symbols |= {name: symbols[to] for name, to in module.aliases.items() if to in symbols}
    symbols |= {n: variables.symbol_for(each, spaces) for n, each in module.variables.items()}
    placed = [(each, symbols[name]) for name, each in module.variables.items()]
    parts = []
    for number, (name, function) in enumerate(module.functions.items()):
        if name in module.aliases:
            continue
        if function.is_kernel and name not in exports:
            raise Unsupported(f"a launch of {name} from the device")
        if not function.is_defined:
            parts.append(declaration(function, symbols[name].text))
            continue
        own = [
            (v, variables.symbol_for(v, spaces, f"${number}")) for v in _static_variables(function)
        ]
        placed += own
        visible = symbols | {each.name: symbol for each, symbol in own} if own else symbols
        lifter = FunctionLifter(function, module, visible, spaces, hints)
        parts.append(lifter.text(symbols[name].text, "" if name in exports else "internal"))
    if dynamic := [each.alignment for each, _ in placed if variables.is_dynamic(each)]:
        parts.append(variables.dynamic_shared(max(dynamic)))
    for each, symbol in placed:
        if not variables.is_dynamic(each):
            parts.append(variables.definition(each, symbol, symbols, each.name in imports))
    return "\n".join([*parts, hints.text()])
