"""Rewrites PTX that is valid, but that NVIDIA's assembler gets wrong."""

import re

_STORE = re.compile(r"^\t(st\.[\w.:]*\.[bu](8|16|32)\s+\[.*\], )(\{.*\}|%\w+);$", re.MULTILINE)
_REGISTER = re.compile(r"%(rs|rd|r)\d+")
_BITS = {"rs": 16, "r": 32, "rd": 64}


def _store(match: re.Match[str]) -> str:
    start, stored, operands = match[1], int(match[2]), match[3]
    steps: list[str] = []

    def as_integer(register: re.Match[str]) -> str:
        bits, name = _BITS[register[1]], f"low{len(steps)}"
        if bits <= stored:
            return register[0]
        other = 16 if bits == 32 else 32
        steps.append(f".reg .u{other} {name}; cvt.u{other}.u{bits} {name}, {register[0]};")
        return name

    operands = _REGISTER.sub(as_integer, operands)
    return f"\t{{ {' '.join(steps)} {start}{operands}; }}" if steps else match[0]


def avoid_errata(ptx: str) -> str:
    """A store of the low bits of a wider register should chop it. If a floating-point instruction
    wrote that register, CUDA 13.0 converts its value instead, so it goes through an integer."""
    return _STORE.sub(_store, ptx)
