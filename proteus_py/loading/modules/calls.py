"""C++ for the call of a template's instance, with the types that the program's call has."""

import re

from ...core.demangling import split_list
from ...core.module import CALLER, ModuleText

# The module's text declares such a type again, and cannot name the scope that the program has.
_PRIVATE_SCOPE = re.compile(
    r"(?:\(anonymous namespace\)|\{anonymous\}|_GLOBAL__N_\w+|[\w:~]+\([^()]*\)(?: const)?)::"
)
_ANY_RESULT = '\n#pragma clang diagnostic ignored "-Wreturn-type-c-linkage"'


def template_of(name: str) -> str:
    """An instance's name, with no scope and no arguments."""
    count = 1
    while count:
        name, count = re.subn(r"<[^<>]*>", "", name)
    return name.partition("<")[0].rpartition("::")[2].strip()


def argument_count(name: str) -> int:
    """Of the template of a kernel's instance."""
    arguments = name.partition("<")[2].rpartition(">")[0]
    return len(split_list(arguments)) if arguments.strip() else 0


def _types(module: ModuleText) -> list[str]:
    named = (_PRIVATE_SCOPE.sub("", each.decode(errors="replace")) for each in module.types)
    return [each.replace("std::nullptr_t", "decltype(nullptr)") for each in named]


def _calling(module: ModuleText, head: str, body: str) -> str:
    """`body` has {} for the arguments."""
    types = _types(module)
    names = [f"argument_{number}" for number in range(1, len(types))]
    aliases = "".join(f"using proteus_type_{n} = {each};\n" for n, each in enumerate(types))
    parameters = (f"proteus_type_{n} {name}" for n, name in enumerate(names, 1))
    forwarded = (f"static_cast<proteus_type_{n} &&>({name})" for n, name in enumerate(names, 1))
    return (
        f'\n#line 1 "<instantiate>"\n{aliases}'
        f'extern "C" {head} {CALLER}({", ".join(parameters)}) {{\n'
        f"{body.replace('{}', ', '.join(forwarded))};\n}}\n"
    )


def host_caller(module: ModuleText) -> str:
    """It takes each argument by reference, so the instance may too."""
    start = "(void)" if module.types[0] == b"void" else "return "
    return _ANY_RESULT + _calling(module, "proteus_type_0", f"{start}{module.name}({{}})")


def kernel_caller(module: ModuleText, place: str) -> str:
    """It is never run. It makes the compiler choose among overloads, and deduce what is left."""
    return _calling(module, f"{place} void", f"{module.name}<<<1, 1>>>({{}})")
