"""Writes the CPU's loop over a row of threads, to suit the code of one thread."""

import re
from dataclasses import replace

from .dominators import dominance
from .interior import Interior, find_interior
from .listing import Function, take_function
from .lockstep import LANES, calls_out, in_lockstep
from .prefetch import PREFETCH_HINT

# THREAD takes X and then other parameters. ROW takes the first x, the end, and the same others.
ROW, THREAD, X = "cpu.row", "cpu.thread", "%index.x"
_INTERIOR = "cpu.interior"

# LLVM's time for a loop grows with the square of the number of loops in it, and its time for a
# vectorized loop with the square of its length. A larger thread stays a function of its own.
_MOST_INNER_LOOPS = 32
_MOST_INLINED_INSTRUCTIONS = 6000
_MOST_COPIED_INSTRUCTIONS = 2000

_DECLARATION = re.compile(rf"^declare void @{re.escape(ROW)}\(.*$", re.MULTILINE)
# The numbers lie beyond any that LLVM has printed.
_ACCESSES, _MAIN_LOOP, _EDGE_LOOP = (f"!{(1 << 30) + number}" for number in range(3))
_PARALLEL = f'"llvm.loop.parallel_accesses", {_ACCESSES}'
# Hints for a loop that runs few rounds, and for one that has nothing to do.
_SHORT = ('"llvm.loop.interleave.count", i32 1', '"llvm.loop.unroll.disable"')
_IDLE = (*_SHORT, '"llvm.loop.vectorize.width", i32 1')


def _metadata(loop: str, hints: tuple[str, ...]) -> str:
    nodes = ", ".join(f"!{{!{hint}}}" for hint in (_PARALLEL, *hints))
    return f"\n{loop} = distinct !{{{loop}, {nodes}}}"


def _inlined(function: Function, name: str) -> str:
    """Its parameters lose their attributes, which the entry point has for the whole launch."""
    parameters = ", ".join(f"{type_} {each}" for each, type_ in function.parameters.items())
    header = f"define internal void @{name}({parameters}) alwaysinline nounwind {{"
    return str(replace(function, header=header))


def _outlined(thread: Function) -> str:
    parameters = thread.header[thread.header.index("(") : thread.header.rindex(")") + 1]
    header = f"define internal void @{THREAD}{parameters} noinline nounwind {{"
    return str(replace(thread, header=header))


class _Row:
    def __init__(self, thread: Function) -> None:
        self._others = ", ".join(
            f"{t} {name}" for name, t in thread.parameters.items() if name != X
        )
        self._has_many_rows = any(
            "%index.y" in each.names for b in thread.blocks.values() for each in b.instructions
        )
        # Threads are independent, which the vectorizer may rely on unless they reuse a stack.
        has_stack = " = alloca " in str(thread) or calls_out(thread)
        self._independent = "" if has_stack else f", !llvm.access.group {_ACCESSES}"

    def _loop(self, name: str, callee: str, before: str, step: int, metadata: str) -> str:
        """From %name.from, which must be less, to %name.to."""
        return f"""
{name}:
%{name}.x = phi i64 [%{name}.from, %{before}], [%{name}.next, %{name}]
call void @{callee}(i64 %{name}.x, {self._others}){self._independent}
%{name}.next = add nuw nsw i64 %{name}.x, {step}
%{name}.more = icmp slt i64 %{name}.next, %{name}.to
br i1 %{name}.more, label %{name}, label %{name}.end, !llvm.loop {metadata}
{name}.end:"""

    def _define(self, code: str) -> str:
        return f"""
define internal void @{ROW}(i64 %row.from, i64 %row.to, {self._others}) alwaysinline nounwind {{
row.start:
{code}
ret void
}}"""

    def plain(self) -> str:
        loop = self._loop("row", THREAD, "row.start", 1, _MAIN_LOOP)
        return self._define(f"br label %row{loop}") + _metadata(_MAIN_LOOP, ())

    def split(self, interior: Interior, step: int) -> str:
        """One loop serves both edges. With no interior, the first edge is the whole row."""
        limits = "\n".join(interior.code)
        function = self._define(f"""
{limits}
%row.first = zext i64 %row.from to i128
%row.after = zext i64 %row.to to i128
%row.beyond = add i128 {interior.last}, 1
%row.low = call i128 @llvm.smax.i128(i128 {interior.first}, i128 %row.first)
%row.high = call i128 @llvm.smin.i128(i128 %row.beyond, i128 %row.after)
%row.room = sub i128 %row.high, %row.low
%row.splits = icmp sge i128 %row.room, {step}
%row.length = trunc i128 %row.room to i64
%row.steps = and i64 %row.length, {-step}
%interior.from = trunc i128 %row.low to i64
%interior.to = add i64 %interior.from, %row.steps
%row.pause = select i1 %row.splits, i64 %interior.from, i64 %row.to
br label %edge.start
edge.start:
%edge.from = phi i64 [%row.from, %row.start], [%interior.to, %interior.end]
%edge.to = phi i64 [%row.pause, %row.start], [%row.to, %interior.end]
%edge.exists = icmp slt i64 %edge.from, %edge.to
br i1 %edge.exists, label %edge, label %edge.end
{self._loop("edge", THREAD, "edge.start", 1, _EDGE_LOOP)}
%row.is.done = icmp eq i64 %edge.to, %row.to
br i1 %row.is.done, label %row.done, label %interior
{self._loop("interior", _INTERIOR, "edge.end", step, _MAIN_LOOP)}
br label %edge.start
row.done:""")
        edge = _metadata(_EDGE_LOOP, _IDLE if interior.is_all_work else _SHORT)
        hints = (*_SHORT, PREFETCH_HINT) if self._has_many_rows else ()
        return function + edge + _metadata(_MAIN_LOOP, hints)


def _functions(thread: Function) -> list[str]:
    row = _Row(thread)
    size = sum(len(block.instructions) for block in thread.blocks.values())
    if size > _MOST_INLINED_INSTRUCTIONS or len(dominance(thread).latches()) > _MOST_INNER_LOOPS:
        return [_outlined(thread), row.plain()]
    general = _inlined(thread, THREAD)
    if size > _MOST_COPIED_INSTRUCTIONS:
        return [general, row.plain()]
    found = find_interior(thread, X)
    interior = found or Interior(thread, [], "0", str(1 << 63))
    if lanes := in_lockstep(interior.thread, X):
        return [general, _inlined(lanes, _INTERIOR), row.split(interior, LANES)]
    if found:
        return [general, _inlined(found.thread, _INTERIOR), row.split(found, 1)]
    return [general, row.plain()]


def define_row(module: str) -> str:
    """Defines ROW, which the module declares. Every value of the module must have a name."""
    thread, rest = take_function(module, THREAD)
    return "\n".join(
        [_DECLARATION.sub("", rest), *_functions(thread), f"{_ACCESSES} = distinct !{{}}"]
    )
