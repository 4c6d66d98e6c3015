"""What a kernel's PTX does with the addresses that it is given."""

from collections import defaultdict
from collections.abc import Iterable

from ... import ptx

_READS = ("ld", "ldu", "prefetch", "setp", "isspacep")
_PASSES_ON = ("mov", "cvta", "add", "sub", "mad", "selp", "and", "or")
_GLOBAL_ONLY = ("global", "nc", "L1::", "L2::")


class Addresses:
    """Follows an address through the registers of a function, whatever the order."""

    def __init__(self, function: ptx.Function) -> None:
        self._uses: dict[str, list[ptx.Instruction]] = defaultdict(list)
        for each in function.instructions():
            has_result = each.opcode in (*_READS[:2], *_PASSES_ON)
            for operand in each.operands[has_result:]:
                for name in ptx.names_in(operand):
                    self._uses[name].append(each)

    def _are_only_read(self, names: Iterable[str]) -> bool:
        """Of registers that hold addresses. False also where an address is stored or passed on."""
        seen = set(holders := list(names))
        for use in (use for holder in holders for use in self._uses.get(holder, ())):
            if use.opcode in _PASSES_ON:
                holders += (results := set(ptx.names_in(use.operands[0])) - seen)
                seen |= results
            elif use.opcode not in _READS:
                return False
        return True

    def is_only_read_through(self, parameter: str) -> bool:
        uses = self._uses.get(parameter, [])
        loaded = (name for use in uses for name in ptx.names_in(use.operands[0]))
        return all(use.opcode == "ld" for use in uses) and self._are_only_read(loaded)


def _generic(each: ptx.Statement) -> ptx.Statement:
    if not isinstance(each, ptx.Instruction) or "global" not in each.modifiers:
        return each
    if each.opcode == "cvta" and str(each.operands[1]).startswith("%"):
        return each._replace(opcode="mov", modifiers=each.modifiers[-1:])
    if each.opcode in ("ld", "ldu") and len(each.operands) == 2:
        kept = tuple(word for word in each.modifiers if not word.startswith(_GLOBAL_ONLY))
        return each._replace(opcode="ld", modifiers=kept)
    return each


def with_generic_loads(function: ptx.Function) -> ptx.Function:
    """NVIDIA's compiler takes each pointer that a kernel is given to be one to global memory. This
    lets it point to a local copy as well."""
    return function.with_body(list(map(_generic, function.body)))
