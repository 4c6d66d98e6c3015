"""Whether a copy of a variable is as good as the variable itself."""

import re

from .flow import Flow
from .module import Module
from .operands import Address

# Strings, the math library's tables, and the first values of local arrays, by nvcc and by clang.
_OF_THE_COMPILER = re.compile(
    r"\$str|_\$_str|__cudart_|__unnamed_\d|__T\d+|__const_\$_|__(func|FUNCTION|PRETTY_FUNCTION)__"
    r"|switch_\$_table|\$switch\$table|constinit(_\$_|$)"
)


def is_compilers_own(name: str) -> bool:
    """Nothing writes such a variable, and no source can name it."""
    return bool(_OF_THE_COMPILER.match(name))


def may_be_written(module: Module, variable: str) -> bool:
    """False if the module's code only loads from it, and keeps its address nowhere."""
    if any(variable in module.mentioned_by(other) for other in module.variables):
        return True
    users = [each.name for each in module.functions.values() if variable in each.mentions()]
    reached = {name: None for user in users for name in module.reached_from(user)}
    functions = [f for f in map(module.functions.get, reached) if f and f.is_defined]
    flow = Flow(module, functions)
    parameters = {flow.name(f, each.name) for f in functions for each in f.parameters}
    pending, seen = [variable], {variable}
    for name in pending:
        derived = list(flow.stored_in.get(name, ()))
        for step in flow.users.get(name, ()):
            each = step.instruction
            if each.opcode == "st":
                passed = flow.accesses(step)
                if not passed or not (
                    passed[0].at.is_exact and passed[0].at.variable in parameters
                ):
                    return True
            elif each.opcode not in ("ld", "ldu", "prefetch", "setp"):
                if each.opcode == "call" or any(isinstance(o, Address) for o in each.operands):
                    return True
                derived += step.names[0]
        pending += set(derived) - seen
        seen.update(derived)
    return False
