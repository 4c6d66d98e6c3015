"""Gives new arguments to a kernel that has no source.

Link-time optimization never inlines a kernel, and one kernel cannot call another. So the kernel's
PTX goes into the body of the entry point, and each load of a parameter becomes a move from a
register that the entry point has filled. The assembler then propagates the constants.
"""

import re

from ...core.errors import CompileError
from .entry_point import image
from .ptx import SYMBOL, Function, functions_in

_HERE = "// the kernel"
_LOAD = re.compile(
    rf"(@!?{SYMBOL}\s+)?ld\.param(?:::entry)?(?:\.v\d)?\.([busf])(8|16|32|64)\s+"
    rf"(\{{[^}}]*\}}|{SYMBOL}),\s*\[({SYMBOL})(?:\+(\d+))?\];"
)
_INDIRECT_LOAD = re.compile(r"\bld\.param(?:::entry)?(?=\.[^;]*\[%)")
_REGISTERS = re.compile(r"\.reg \.[busf](\d+)\s+(%[a-z]+)<")
_OPERANDS = {16: ("short", "h"), 32: ("int", "r"), 64: ("long long", "l")}


class Splice:
    def __init__(self, kernel: Function, name: str) -> None:
        self._moves: dict[str, str] = {}
        self._numbers = {each.name: number for number, each in enumerate(kernel.parameters)}
        self._widths = {prefix: int(bits) for bits, prefix in _REGISTERS.findall(kernel.body)}
        body = _LOAD.sub(self._load, kernel.body)
        # A parameter whose address is taken lies in local memory instead.
        body = re.sub(rf"(mov\.[bu]64\s+{SYMBOL},\s*)({SYMBOL});", self._address, body)
        body = re.sub(r"\bcvta\.(to\.)?param(::entry)?\.", r"cvta.\1local.", body)
        self._body = _INDIRECT_LOAD.sub("ld.local", body)
        if self._numbers.keys() & set(re.findall(SYMBOL, self._body)):
            raise CompileError(
                f"{name} reads its parameters in a way that is not known; load its source instead"
            )

    def _register(self, name: str, bits: int, value: str) -> str:
        type_, constraint = _OPERANDS[bits]
        text = f".reg .b{bits} {name}; mov.b{bits} {name}, %0;"
        self._moves[name] = f'asm volatile("{text}" :: "{constraint}"(({type_}){value}));'
        return name

    def _load(self, match: re.Match[str]) -> str:
        guard, kind, bits, results, parameter, offset = match.groups("")
        if (number := self._numbers.get(parameter)) is None:
            return match[0]  # the result of a call
        sign = "signed" if kind == "s" else "unsigned"
        type_ = f"{sign} {_OPERANDS[int(bits)][0] if bits != '8' else 'char'}"
        moves = []
        for lane, result in enumerate(re.findall(SYMBOL, results)):
            # A load extends its value to the width of the register.
            width = self._widths.get(result.rstrip("0123456789"), max(int(bits), 16))
            at = int(offset or 0) + lane * int(bits) // 8
            name = f"pj_{number}_{at}_{kind}{bits}_{width}"
            self._register(name, width, f"pj0_at<{type_}>({image(number)} + {at})")
            moves += [f"{guard}mov.b{width} {result}, {name};"] * (result != "_")
        return " ".join(moves)

    def _address(self, match: re.Match[str]) -> str:
        if (number := self._numbers.get(match[2])) is None:
            return match[0]
        local = f"__cvta_generic_to_local({image(number)})"
        return f"{match[1]}{self._register(f'pj_{number}', 64, local)};"

    def ending(self) -> str:
        """For the entry point."""
        return "\n".join([*self._moves.values(), f'asm volatile("{_HERE}" ::: "memory");'])

    def joined(self, module: str, entry_module: str, symbol: str) -> str:
        """The kernel's module, with the entry point in place of all its kernels."""
        entry = functions_in(entry_module)[symbol]
        start = entry_module.index("\n", entry_module.index(".address_size"))
        # The two were named apart from each other.
        own = re.sub(r"(\$L__|__local_depot|%SP)", r"\1pj", entry_module[start : entry.span[1]])
        own = own.replace(_HERE, f"{{{self._body}}}")
        kernels = [each for each in functions_in(module).values() if each.is_entry]
        for kernel in reversed(kernels):
            module = module[: kernel.span[0]] + module[kernel.span[1] :]
        return f"{module}{own}\n"
