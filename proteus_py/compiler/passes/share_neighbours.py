"""Computes an address from an earlier one that lies a constant distance away.

The optimizer leaves u[z + 1, y, x] and u[z, y + 1, x] as unrelated chains, and even spells one
address in two ways, which loads it twice. This runs last, when unrolling has made all the
neighbours that there will be.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from ... import ir
from ...ir import Builder, Function, Value
from ...ir.types import I8, I64, PTR, pointer
from ..analysis.addresses import Address, Addresses
from ..analysis.dominators import dominance

_GLOBAL_POINTERS = (PTR, pointer(1))
_REACH = 1 << 23  # of the offset in a load or a store


class _Accessed(NamedTuple):
    pointer: Value
    constant: int
    last_place: int  # of the blocks that the access dominates


def _is_computed_anew(address: Value, near: Value) -> bool:
    is_shared = address is near or near in getattr(address, "operands", ())
    return address.type in _GLOBAL_POINTERS and not is_shared


def share_neighbours(function: Function) -> None:
    order, addresses = dominance(function), Addresses(function.module)
    places = {block: place for place, block in enumerate(order.order)}
    # Only an address that has been accessed is sure to mean what its flags say.
    accessed: dict[Hashable, list[_Accessed]] = defaultdict(list)

    def family(address: Address, place: int) -> tuple[list[_Accessed], _Accessed | None]:
        """Those a constant away that are accessed on every path here, and one within reach."""
        known = accessed[address.base, address.terms]
        known[:] = [other for other in known if other.last_place >= place]
        at = address.constant
        return known, next((other for other in known if abs(at - other.constant) < _REACH), None)

    for block, place in places.items():
        for each in block:
            if each.opcode == "getelementptr" and each.type in _GLOBAL_POINTERS:
                address = addresses.of(each)
                if address.terms and (near := family(address, place)[1]):
                    distance = ir.integer(I64, address.constant - near.constant)
                    each.set_operands([near.pointer, distance])
                    each.element, each.flags = I8, ()
            elif each.is_plain_access and (address := addresses.of(each.address)).terms:
                known, near = family(address, place)
                if not near:
                    last = places[order.last_dominated[block]]
                    known.append(_Accessed(each.address, address.constant, last))
                elif _is_computed_anew(each.address, near.pointer):  # before `near` was accessed
                    build = Builder.before(function.module, each)
                    step = build.offset(near.pointer, address.constant - near.constant)
                    each.set_operand(int(each.opcode == "store"), step)
