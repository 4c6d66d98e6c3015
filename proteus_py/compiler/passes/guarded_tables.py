"""Folds a GPU's memory, which the host cannot know without waiting for the work that may write it.

So the kernel has two bodies. Each warp first compares the memory with the bytes that were folded,
and takes the body that reads it as usual if they differ. One thread then tells the host.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ... import ir
from ...core.abi import WARP
from ...core.native import STALE_FLAG
from ...ir import Block, Builder, Function, Module, Value
from ...ir.control_flow import copy_blocks, is_static_alloca, reachable
from ...ir.types import I1, PTR
from ..analysis.accesses import REGISTER_READER
from .fold_values import Known, Where, fold_values

_MARK = "pj_tables_hold"  # it stands for the comparison until the threads have been arranged


@dataclass(frozen=True)
class Guarded:
    root: int | str  # as in a Known
    path: tuple[int, ...]  # at most one offset
    start: int
    data: bytes
    holes: Sequence[tuple[int, int]]  # the start and size of each part that is not folded
    unit: int  # its address is a multiple of this

    @property
    def mask(self) -> bytes:
        made = bytearray(b"\xff" * len(self.data))
        for start, size in self.holes:
            made[start : start + size] = bytes(len(made[start : start + size]))
        return bytes(made)

    def pieces(self) -> Iterator[Known]:
        start = 0
        for end, size in [*self.holes, (len(self.data), 0)]:
            if data := self.data[start:end]:
                yield Known(self.root, Where.MEMORY, data, self.start + start, self.path, True)
            start = end + size


def fold_guarded(entry: Function, tables: Sequence[Guarded]) -> None:
    module, (plain, _) = entry.module, entry.clone("plain")
    fold_values(entry, [piece for each in tables for piece in each.pieces()], is_gpu=True)
    folded, start = entry.blocks[0], Block()
    parameters: dict[Value, Value] = dict(zip(plain.parameters, entry.parameters, strict=True))
    unfolded = copy_blocks(entry, plain.blocks, parameters)
    plain.drop_body()
    for block in (folded, unfolded):
        entry.blocks.insert(0, entry.blocks.pop(entry.blocks.index(block)))
        for each in [each for each in block if is_static_alloca(each, entry)]:
            start.insert(each.detach())
    entry.blocks.insert(0, start)
    build = Builder(module, start)
    mark = module.declare(_MARK, I1, [], "nounwind willreturn memory(none)")
    build.branch(build.call(mark), folded, unfolded)


def folded_blocks(entry: Function) -> set[Block] | None:
    """Those that run while the tables hold. None if there are no tables."""
    if not (mark := entry.module.function(_MARK)):
        return None
    tests = set(mark.calls())

    def onward(block: Block) -> list[Block]:
        is_test = not tests.isdisjoint(block.terminator.operands)
        return block.successors[: 1 if is_test else None]

    return set(reachable(entry.blocks[:1], onward))


def _comparison(module: Module, number: int, table: Guarded, lanes: int) -> Function:
    """Whether any word of this lane's differs."""
    unit = math.gcd(table.unit, len(table.data))
    word, count, name = f"i{8 * unit}", len(table.data) // unit, f"pj_guard{number}"
    for suffix, data in (("expected", table.data), ("mask", table.mask)):
        text = ir.byte_string(data)
        made = module.add(ir.Variable(f"{name}_{suffix}", text.type, text, "constant", "private"))
        made.options = {"align": "16"}
    mask = f"load {word}, ptr %mask" if table.holes else f"add {word} -1, 0"
    ir.parse_into(
        module,
        f"""define internal i1 @{name}(ptr %table) alwaysinline nounwind {{
start:
  %id = call i32 @{REGISTER_READER}.laneid()
  %lane = urem i32 %id, {lanes}
  br label %round
round:
  %first = phi i32 [ 0, %start ], [ %next, %round ]
  %before = phi {word} [ 0, %start ], [ %differing, %round ]
  %own = add nuw nsw i32 %first, %lane
  %at = call i32 @llvm.umin.i32(i32 %own, i32 {count - 1})
  %place = getelementptr {word}, ptr %table, i32 %at
  %expected = getelementptr {word}, ptr @{name}_expected, i32 %at
  %mask = getelementptr {word}, ptr @{name}_mask, i32 %at
  %found = load {word}, ptr %place
  %wanted = load {word}, ptr %expected
  %kept = {mask}
  %bits = xor {word} %found, %wanted
  %counted = and {word} %bits, %kept
  %differing = or {word} %before, %counted
  %next = add nuw nsw i32 %first, {lanes}
  %more = icmp ult i32 %next, {count}
  br i1 %more, label %round, label %end
end:
  %differs = icmp ne {word} %differing, 0
  ret i1 %differs
}}""",
    )
    return module.functions[-1]


def _verdict(module: Module) -> Function:
    """From whether this lane's words differ, whether all of the warp's are the same."""
    names = [f"{name}.{axis}" for name in ("tid", "ctaid") for axis in "xyz"]
    lines = (
        f"  %c{n} = call i32 @{REGISTER_READER}.{name}()\n  %s{n + 1} = or i32 %s{n}, %c{n}"
        for n, name in enumerate(names)
    )
    coordinates = "\n".join(lines)
    ir.parse_into(
        module,
        f"""@{STALE_FLAG} = addrspace(4) externally_initialized global i64 0, align 8
define internal i1 @pj_verdict(i1 %differs) alwaysinline convergent nounwind {{
start:
  %any = call i1 @llvm.nvvm.vote.any.sync(i32 -1, i1 %differs)
  br i1 %any, label %stale, label %same
same:
  ret i1 true
stale:
  %address = load i64, ptr addrspace(4) @{STALE_FLAG}
  %lacks = icmp eq i64 %address, 0
  %s0 = zext i1 %lacks to i32
{coordinates}
  %tells = icmp eq i32 %s{len(names)}, 0
  br i1 %tells, label %tell, label %end
tell:
  %flag = inttoptr i64 %address to ptr addrspace(1)
  store i32 1, ptr addrspace(1) %flag
  br label %end
end:
  ret i1 false
}}""",
    )
    return module.functions[-1]


def _address(entry: Function, table: Guarded, build: Builder) -> Value:
    root = table.root
    base: Value = entry.parameters[root] if isinstance(root, int) else entry.module.globals[root]
    for offset in table.path:
        base = build.load(PTR, build.offset(base, offset))
    if base.type is not PTR:
        base = build.cast("addrspacecast" if base.type.kind == "pointer" else "inttoptr", base, PTR)
    return build.offset(base, table.start)


def write_guards(entry: Function, tables: Sequence[Guarded], block: Sequence[int] | None) -> None:
    module = entry.module
    if not (mark := module.function(_MARK)):
        return
    lanes = (math.prod(block) % WARP or WARP) if block else 1  # that every warp has
    first = next(each for each in entry.blocks[0] if each.opcode != "alloca")
    build = Builder.before(module, first)
    differs: Value = ir.FALSE
    for number, table in enumerate(tables):
        own = build.call(_comparison(module, number, table, lanes), _address(entry, table, build))
        differs = build.binary("or", own, differs)
    verdict = build.call(_verdict(module), differs)
    for call in mark.calls():
        call.substitute(verdict)
    mark.erase()
