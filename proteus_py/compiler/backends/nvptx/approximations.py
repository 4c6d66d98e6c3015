"""Keeps the assembler from computing a GPU's approximate instructions itself.

libdevice builds exp, pow and others on them. Given a constant, the assembler rounds correctly where
a GPU does not, so folding an argument would change the answer. Each operand is therefore mixed
with a zero that is read at run time.
"""

import re

from .envelope import HEADER_END

_APPROXIMATE = re.compile(
    r"((?:@!?[%\w$]+\s+)?"  # a guard stays with its instruction
    r"\b(?:ex2|lg2|rcp|rsqrt|sqrt|sin|cos|tanh|div)\.(?:approx|full)(?:\.ftz)?\.f32\s[^;]*,)"
    r"([^;,]+);"
)
_HIDDEN = (
    r"{ .reg .b32 %zero, %hidden; ld.const.b32 %zero, [proteus_zero]; mov.b32 %hidden,\2; "
    r"xor.b32 %hidden, %hidden, %zero; \1 %hidden; }"
)


def hide_operands(ptx: str) -> str:
    hidden, count = _APPROXIMATE.subn(_HIDDEN, ptx)
    zero = "\n.visible .const .align 4 .b32 proteus_zero;"
    return hidden.replace(HEADER_END, HEADER_END + zero, 1) if count else ptx
