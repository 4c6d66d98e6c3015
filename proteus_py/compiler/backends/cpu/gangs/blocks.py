"""Defines the function that runs one block, in the first of three ways that suits the kernel.

1. With only barriers, the whole block is a gang.
2. With warp operations, each warp is a gang, and the warps take turns at barriers.
3. If threads may part and meet elsewhere, each runs alone to its next meeting and returns. The
   scheduler of runtime/devices/block.c says which goes on.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..... import ir
from .....core.abi import MOST_BLOCK_THREADS, WARP
from .....ir import Function
from ....kernel import Kernel
from ....optimizer import inline_marked, tidy
from ..axes import prefers_y
from ..names import BLOCK, BLOCK_BYTES, THREAD
from .convergence import Divergent
from .fission import GANG, REGION, Gang, split_member
from .meetings import BARRIER, POLL, kind_of, meetings_in
from .members import Signature, add_member, copy_thread, with_strided_loops
from .resumable import DONE
from .turns import take_turns
from .warps import drop_lane_terms, join_halves

_FEWEST_TO_TURN = 4  # rows, for y to be the inner loop


class _Way(NamedTuple):
    body: str  # of BLOCK
    scratch_bytes: int


class _Block:
    """THREAD's first four parameters are its position and its lane. BLOCK has the others."""

    def __init__(self, kernel: Kernel, thread: Function) -> None:
        self._kernel, self._rest = kernel, Signature(thread.parameters[4:])
        self._known = kernel.shape.block
        sizes: Sequence[int | str] = self._known or ("%size.x", "%size.y", "%size.z")
        self._x, self._y, self._z = sizes
        self._threads = math.prod(self._known) if self._known else MOST_BLOCK_THREADS
        self._is_full = bool(self._known) and not kernel.shape.counted
        self._has_rows = (self._y, self._z) != (1, 1)

    def _call_thread(self, x: str, y: str, z: str, lane: str) -> str:
        y, z = ("0" if size == 1 else own for size, own in ((self._y, y), (self._z, z)))
        return f"call void @{THREAD}(i64 {x}, i64 {y}, i64 {z}, i64 {lane}, {self._rest.arguments})"

    def _position_of(self, rank: str, name: str) -> str:
        return f"""
{name}.x = urem i64 {rank}, {self._x}
{name}.row = udiv i64 {rank}, {self._x}
{name}.y = urem i64 {name}.row, {self._y}
{name}.z = udiv i64 {name}.row, {self._y}"""

    def define(self, way: _Way) -> None:
        module, own = self._kernel.code.ir, f"ptr %scratch, {self._rest.arguments}"
        for name, result, parameters, body in (
            (BLOCK, "void", own, way.body),
            (BLOCK_BYTES, "i64", "", f"ret i64 {way.scratch_bytes}"),
        ):
            header = f"define internal {result} @{name}.own({parameters}) alwaysinline nounwind"
            ir.parse_into(module, f"{header} {{\n{body}\n}}")
            module.merge(module.globals[name], f"{name}.own")

    def as_one_gang(self, is_in_step: bool) -> _Way:
        """The gang's own x is the inner loop, and may be the block's y."""
        x, y, z = self._known or (MOST_BLOCK_THREADS,) * 3
        thread = self._kernel.code.view.function(THREAD)
        assert thread
        is_turned = y >= _FEWEST_TO_TURN and prefers_y(thread)
        first, second = "yx" if is_turned else "xy"
        add_member(
            self._kernel.code,
            (y, x, z) if is_turned else (x, y, z),
            self._rest.parameters,
            f"""
%plane = mul nuw nsw i64 %z, {self._y}
%line = add nuw nsw i64 %plane, %{second}
%line.start = mul nuw nsw i64 %line, {self._x}
%rank = add nuw nsw i64 %line.start, %{first}
%lane = and i64 %rank, {WARP - 1}
{self._call_thread(f"%{first}", f"%{second}", "%z", "%lane")}""",
        )
        with_strided_loops(self._kernel.code, is_in_step)
        gang = Gang(self._threads, self._is_full, self._has_rows)
        size = split_member(self._kernel.code, gang)
        return _Way(
            f"""
%plane = mul i64 {self._x}, {self._y}
call void @{GANG}(ptr %scratch, i64 0, i64 %count.{first}, i64 %count.{second}, i64 %count.z, \
i64 {self._y if is_turned else self._x}, i64 %plane, ptr null, {self._rest.arguments})
ret void""",
            size,
        )

    def _lane(self, is_whole: bool) -> str:
        """Where it can be, x is the lane plus something common, which keeps accesses contiguous.
        With `is_whole` all lanes exist, and in a block of unknown size no warp spans two rows."""
        if not self._has_rows:
            position = (
                "%at.x = add nuw nsw i64 %start, %x\n%at.y = add i64 0, 0\n%at.z = add i64 0, 0"
            )
        elif self._x % WARP == 0 if isinstance(self._x, int) else is_whole:
            position = f"""
%padded = add nuw nsw i64 {self._x}, {WARP - 1}
%warps.in.row = udiv i64 %padded, {WARP}
%across = urem i64 %warp, %warps.in.row
%first.x = mul nuw nsw i64 %across, {WARP}
%at.x = add nuw nsw i64 %first.x, %x
%row = udiv i64 %warp, %warps.in.row
%at.y = urem i64 %row, {self._y}
%at.z = udiv i64 %row, {self._y}"""
        else:  # the lanes in the warp's first row are the interior of a region's loop
            places = self._position_of("%rank", "%own") + self._position_of("%start", "%first")
            position = f"""
%rank = add nuw nsw i64 %start, %x{places}
%room = sub nsw i64 {self._x}, %first.x
%is.near = icmp slt i64 %x, %room
%near.x = add nuw nsw i64 %first.x, %x
%at.x = select i1 %is.near, i64 %near.x, i64 %own.x
%at.y = select i1 %is.near, i64 %first.y, i64 %own.y
%at.z = select i1 %is.near, i64 %first.z, i64 %own.z"""
        return f"""
%start = mul nuw nsw i64 %warp, {WARP}
{position}
%in.x = icmp ult i64 %at.x, %count.x
%in.y = icmp ult i64 %at.y, %count.y
%in.z = icmp ult i64 %at.z, %count.z
%in.plane = and i1 %in.x, {"%in.y" if self._has_rows else "true"}
%exists = and i1 %in.plane, {"%in.z" if self._has_rows else "true"}
br i1 {"true" if is_whole else "%exists"}, label %run, label %end
run:
{self._call_thread("%at.x", "%at.y", "%at.z", "%x")}
br label %end
end:"""

    def _set_aside(self, name: str, way: _Way) -> None:
        """Makes a function of it, which leaves the names of a gang's parts free for another."""
        code = self._kernel.code
        header = f"define void @{BLOCK}.{name}(ptr %scratch, {self._rest.arguments}) nounwind"
        ir.parse_into(code.ir, f"{header} {{\n{way.body}\n}}")
        inline_marked(code)
        regions = (each for each in code.ir.functions if each.name.startswith(REGION))
        code.ir.rename({each: f"{name}.{each.name}" for each in regions})

    def _by_size(self, is_in_step: bool) -> _Way:
        """For blocks of unknown size. Most have rows of whole warps, which need no masks."""
        spare_thread = copy_thread(self._kernel.code)
        self._set_aside("whole", whole := self._warps(is_in_step, is_whole=True))
        self._kernel.code.ir.globals[spare_thread].rename(THREAD)
        spare = self._kernel.code.copy()
        try:
            other = self._warps(is_in_step, is_whole=False)
        except Divergent:  # as at a test of y, which the lanes of such a warp need not share
            self._kernel.code = spare
            other = self.in_turns(THREAD)
        self._set_aside("other", other)
        for name in ("whole", "other"):
            function = self._kernel.code.ir.function(f"{BLOCK}.{name}")
            assert function
            function.linkage, function.attributes = "internal", function.attributes + "alwaysinline"
        own = f"ptr %scratch, {self._rest.arguments}"
        body = f"""
%spare = urem i64 %size.x, {WARP}
%is.even = icmp eq i64 %spare, 0
%size.plane = mul i64 %size.x, %size.y
%size = mul i64 %size.plane, %size.z
%count.plane = mul i64 %count.x, %count.y
%count = mul i64 %count.plane, %count.z
%is.full = icmp eq i64 %count, %size
%is.whole = and i1 %is.even, %is.full
br i1 %is.whole, label %whole, label %other
whole:
call void @{BLOCK}.whole({own})
ret void
other:
call void @{BLOCK}.other({own})
ret void"""
        return _Way(body, max(whole.scratch_bytes, other.scratch_bytes))

    def as_warps(self, is_in_step: bool) -> _Way:
        if not self._known:
            return self._by_size(is_in_step)
        return self._warps(is_in_step, is_whole=self._is_full and self._threads % WARP == 0)

    def _warps(self, is_in_step: bool, is_whole: bool) -> _Way:
        code, most = self._kernel.code, -(-self._threads // WARP)
        parameters = f"i64 noundef range(i64 0, {most}) %warp, {self._rest.parameters}"
        member = add_member(code, (WARP, 1, 1), parameters, self._lane(is_whole))
        join_halves(member)
        drop_lane_terms(member)
        tidy(code)
        with_strided_loops(code, is_in_step)
        frame = split_member(code, Gang(WARP, is_complete=True, is_warp=True))
        rolled = code.ir.metadata.add_loop(['!"llvm.loop.unroll.disable"'])
        # A round gives each warp a turn. One at a barrier, whose state is even, has to wait until
        # no other is free to go on.
        return _Way(
            f"""
start:
%states = alloca [{most} x i32]
%votes = alloca [2 x i32]
store [{most} x i32] zeroinitializer, ptr %states
store [2 x i32] zeroinitializer, ptr %votes
%plane = mul i64 {self._x}, {self._y}
%threads = mul i64 %plane, {self._z}
br label %round
round:
%is.open = phi i1 [true, %start], [%opens, %round.end]
br label %turn
turn:
%warp = phi i64 [0, %round], [%next.warp, %turn.end]
%any.live = phi i1 [false, %round], [%now.live, %turn.end]
%any.free = phi i1 [false, %round], [%now.free, %turn.end]
%state.at = getelementptr i32, ptr %states, i64 %warp
%old = load i32, ptr %state.at
%was.live = icmp ne i32 %old, {DONE}
%was.free = trunc i32 %old to i1
%may.go = or i1 %was.free, %is.open
%goes = and i1 %may.go, %was.live
br i1 %goes, label %run, label %turn.end
run:
%offset = mul i64 %warp, {frame}
%frame = getelementptr inbounds i8, ptr %scratch, i64 %offset
%new = call i32 @{GANG}(i32 %old, ptr %frame, i64 0, i64 {WARP}, i64 1, i64 1, i64 0, i64 0, \
ptr %votes, i64 %warp, {self._rest.arguments})
store i32 %new, ptr %state.at
br label %turn.end
turn.end:
%state = phi i32 [%old, %turn], [%new, %run]
%is.live = icmp ne i32 %state, {DONE}
%is.free = trunc i32 %state to i1
%now.live = or i1 %any.live, %is.live
%now.free = or i1 %any.free, %is.free
%next.warp = add nuw nsw i64 %warp, 1
%covered = mul nuw nsw i64 %next.warp, {WARP}
%more = icmp ult i64 %covered, %threads
br i1 %more, label %turn, label %round.end, !llvm.loop {rolled}
round.end:
%opens = xor i1 %now.free, true
%sum = load i32, ptr %votes
%kept = select i1 %opens, i32 0, i32 %sum
store i32 %kept, ptr %votes
%tally.at = getelementptr i32, ptr %votes, i64 1
store i32 %sum, ptr %tally.at
br i1 %now.live, label %round, label %done
done:
ret void""",
            most * frame,
        )

    def in_turns(self, name: str) -> _Way:
        thread = self._kernel.code.ir.function(name)
        assert thread
        frame = take_turns(thread)
        return _Way(
            f"""
start:
call void @proteus_start_block(ptr %context, i64 %count.x, i64 %count.y, i64 %count.z)
br label %ask
ask:
%last = phi i32 [{DONE}, %start], [%new, %run]
%turn = call i64 @proteus_next_turn(ptr %context, i32 %last)
%is.over = icmp slt i64 %turn, 0
br i1 %is.over, label %done, label %run
run:
%rank = and i64 %turn, {MOST_BLOCK_THREADS - 1}
%high = lshr i64 %turn, 32
%state = trunc i64 %high to i32{self._position_of("%rank", "%at")}
%lane = and i64 %rank, {WARP - 1}
%offset = mul i64 %rank, {frame}
%frame = getelementptr inbounds i8, ptr %scratch, i64 %offset
%new = call i32 @{name}(i32 %state, ptr %frame, i64 %at.x, i64 %at.y, i64 %at.z, i64 %lane, \
{self._rest.arguments})
br label %ask
done:
ret void""",
            self._threads * frame,
        )


def _best_way(kernel: Kernel, block: _Block, has_warps: bool) -> _Way:
    spare = kernel.code.copy()
    for is_in_step in (True, False):
        try:
            return (block.as_warps if has_warps else block.as_one_gang)(is_in_step)
        except Divergent:
            had_loops, kernel.code = kernel.code.has_function(POLL), spare.copy()
        if not had_loops:
            break
    return block.in_turns(THREAD)


def define_block(kernel: Kernel) -> None:
    """Defines BLOCK and BLOCK_BYTES, which the kernel's launcher declares."""
    thread = kernel.code.view.function(THREAD)
    assert thread
    block = _Block(kernel, thread)
    has_warps = any(kind_of(each) != BARRIER for each in meetings_in(thread))
    block.define(_best_way(kernel, block, has_warps))
    inline_marked(kernel.code)
