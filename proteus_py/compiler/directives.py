"""Tells the assembler, in the PTX, what a candidate asks of it."""

import re

from ..core.candidate import Tuning
from ..core.effort import HIGH

_ENTRY = re.compile(r"(\.entry [\w$]+\([^)]*\))([^{]*)\{")
_OWN_LIMITS = re.compile(r"\.(?:maxnreg|minnctapersm) \d+\s*")


def with_directives(ptx: str, tuning: Tuning) -> str:
    def edit(entry: re.Match[str]) -> str:
        lines = [_OWN_LIMITS.sub("", entry[2]) if tuning.registers or tuning.blocks else entry[2]]
        if tuning.registers:
            lines.append(f".maxnreg {tuning.registers}\n")
        if tuning.blocks and re.search(r"\.(?:max|req)ntid", entry[2]):
            lines.append(f".minnctapersm {tuning.blocks}\n")
        # Or the assembler would unroll what LLVM has left.
        if tuning.unroll == "less" or tuning.effort != HIGH:
            lines.append('.pragma "nounroll";\n')
        return f"{entry[1]}{''.join(lines)}{{"

    return ptx if tuning == Tuning() else _ENTRY.sub(edit, ptx)
