"""Moves a local array that holds only constants to a table that all threads share.

nvcc has each thread write `const char digits[] = "..."` to its own stack, which can take far longer
than the rest of the kernel.
"""

from ... import ir
from ...ir import Function, Instruction, Literal, Value
from ..analysis.addresses import Addresses, derived_pointers

_NAME = "constant.local"  # the unroller knows a table by the start of its name


def _stores_to(array: Instruction, addresses: Addresses) -> dict[Instruction, int] | None:
    """Each with its offset, unless anything else could change the array."""
    found = {}
    for pointer in derived_pointers([array]):
        for user in pointer.users:
            assert isinstance(user, Instruction)
            if user.opcode == "store" and user.is_plain_access:
                base, offset = addresses.fixed(user.address) or (None, 0)
                if base is not array or not _is_data(user.operands[0]):
                    return None
                found[user] = offset
            elif user.opcode not in ("load", "getelementptr", "phi", "select", "icmp"):
                return None
    return found


def _is_data(value: Value) -> bool:
    parts = value.operands if type(value) is ir.Composite else [value]
    return all(isinstance(each, Literal) for each in parts)


def _contents(stores: dict[Instruction, int], size: int, layout: ir.DataLayout) -> list[Value]:
    """Empty if two stores disagree, or may. A load that comes before the one store to its place
    reads no defined value, so it may as well read that one."""
    fields, end = list[Value](), 0
    values = {(at, each.operands[0].typed): each.operands[0] for each, at in stores.items()}
    for (at, _), value in [*sorted(values.items(), key=lambda item: item[0]), ((size, ""), None)]:
        if at < end or (value and layout.size(value.type) != layout.stored_size(value.type)):
            return []
        if at > end:
            fields.append(ir.literal(ir.types.array(at - end, ir.types.I8), "zeroinitializer"))
        fields += [value] if value else []
        end = at + (layout.size(value.type) if value else 0)
    return fields


def share_constant_arrays(function: Function) -> None:
    module = function.module
    arrays = [
        e for e in function.search("alloca") if e.opcode == "alloca" and e.type is ir.types.PTR
    ]
    for array in (each for each in arrays if not each.operands):
        layout, stores = ir.DataLayout(module), _stores_to(array, Addresses(module))
        if not stores or not (fields := _contents(stores, layout.size(array.element), layout)):
            continue
        type_ = ir.types.struct([each.type for each in fields], is_packed=True)
        value, name = ir.Composite(type_, "<{ ", fields, " }>"), f"{_NAME}{len(module.globals)}"
        table = module.add(ir.Variable(name, type_, value, "constant", "private"))
        table.qualifiers, table.options = ("unnamed_addr",), {"align": str(max(array.align, 16))}
        for each in stores:
            each.erase()
        array.replace_with(table)
        array.erase()
