"""Tells LLVM what each launch will have checked of a kernel's pointers.

It can then keep a loaded value across a store, load through the read-only cache, and join accesses
into vectors.
"""

from collections.abc import Sequence

from ... import ir
from ...core.behaviour import Footprint
from ...ir import Builder, Instruction
from ...ir.types import I64
from ..analysis.independence import by_origin
from ..analysis.survey import Survey


def _keep_apart(survey: Survey, read_only: set[tuple[int, int]]) -> None:
    """`noalias` on a parameter would also let LLVM move its accesses across a barrier."""
    metadata = survey.function.module.metadata
    groups = by_origin(survey.effects.accesses)
    domain = metadata.add(['!"launch"'])
    scopes = {origin: metadata.add([f'!"pointer {n}"', domain]) for n, origin in enumerate(groups)}
    reached: dict[Instruction, list[str]] = {}
    changing = set[Instruction]()
    for access in survey.effects.accesses:
        reached.setdefault(access.instruction, []).append(scopes[access.origin])
        if survey.places[access.origin] not in read_only:
            changing.add(access.instruction)
    lists: dict[tuple[str, ...], str] = {}
    for each, own in reached.items():
        if not each.is_plain_access:
            continue
        others = [scope for scope in scopes.values() if scope not in own]
        for kind, listed in (("alias.scope", tuple(own)), ("noalias", tuple(others))):
            lists[listed] = lists.get(listed) or metadata.add(listed)
            each.attach(kind, lists[listed])
        is_global = all(origin in groups for origin in survey.origins.of(each.address))
        if each not in changing and is_global:
            each.attach("invariant.load", "!{}")


def _align(survey: Survey, alignments: dict[tuple[int, int], int]) -> None:
    """LLVM forgets a pointer's alignment where it changes its address space."""
    function, found = survey.function, []
    for each in function.instructions():
        pointer = each.operands[0] if each.opcode == "addrspacecast" else each
        place = (
            survey.places.get(survey.origins.at(pointer)) if each.type.kind == "pointer" else None
        )
        if place and alignments[place] > 1:
            found.append((each, alignments[place]))
    for each, alignment in found:
        build, mask = Builder.after(function.module, each), ir.integer(I64, -alignment)
        each.replace_with(build.intrinsic("llvm.ptrmask", each.type, each, mask))
    for number, parameter in enumerate(function.parameters):
        is_pointer = parameter.type.kind == "pointer" and "byval" not in parameter.attributes
        if is_pointer and (alignment := alignments.get((number, 0), 1)) > 1:
            parameter.attributes += f"align {alignment}"


def note_footprints(survey: Survey, footprints: Sequence[Footprint]) -> None:
    _keep_apart(survey, {(f.argument, f.offset) for f in footprints if not f.is_written})
    _align(survey, {(each.argument, each.offset): each.alignment for each in footprints})
