"""The entry point of a kernel or function on the CPU: a pj_cpu_entry of runtime/cpu.h."""

from collections.abc import Iterator

from ..core import abi
from ..core.job import Job
from .fold import Folded, allocate_thread, fill_thread, fold, shared_layout

# Offsets in a pj_cpu_context.
_GRID, _BLOCK, _EXTENT, _SHARED_BYTES, _SHARED = 0, 24, 48, 72, 80


def _load(name: str, type_: str, base: str, offset: int, metadata: str = "") -> str:
    return (
        f"{name}.at = getelementptr i8, ptr {base}, i64 {offset}\n"
        f"{name} = load {type_}, ptr {name}.at{metadata}"
    )


def _size(name: str, known: int | None, offset: int) -> str:
    if known:
        return f"{name} = add i64 {known}, 0"
    return _load(name, "i64", "%context", offset, f", !range !{{i64 1, i64 {1 << 61}}}")


def _sizes(job: Job) -> Iterator[str]:
    shape = job.shape
    for number, a in enumerate(abi.AXES):
        block, grid = shape.block[number] if shape.block else None, shape.grid[number]
        extent = block * grid if block and grid and not shape.counted else None
        yield _size(f"%block_dim.{a}", block, _BLOCK + 8 * number)
        yield _size(f"%grid_dim.{a}", grid, _GRID + 8 * number)
        yield _size(f"%extent.{a}", extent, _EXTENT + 8 * number)


def _position(a: str) -> str:
    return f"""
%small.{a} = icmp ult i64 %index.{a}, {1 << 61}
call void @llvm.assume(i1 %small.{a})
%thread_idx.{a} = urem i64 %index.{a}, %block_dim.{a}
%block_idx.{a} = udiv i64 %index.{a}, %block_dim.{a}"""


def _threads(job: Job, folded: Folded) -> str:
    """Runs the threads from %begin to %end, a row along x at a time."""
    offsets, static_bytes = shared_layout(job)
    shared = [f"%shared{offset}.{number}" for number, offset in enumerate(offsets)]
    slots = {f"{v}.{a}": f"i64 %{v}.{a}" for v in abi.VECTORS for a in abi.AXES}
    slots |= {
        "lane": "i64 %lane",
        "context": "ptr %context",
        "dynamic_shared": "ptr %dynamic",
        "dynamic_shared_bytes": "i64 %dynamic_bytes",
    }
    pointers = "\n".join(
        f"{name} = getelementptr i8, ptr %shared, i64 {offset}"
        for name, offset in zip([*shared, "%dynamic"], [*offsets, static_bytes], strict=True)
    )
    sizes = "\n".join(_sizes(job))
    # Threads are independent, which the vectorizer may rely on unless they reuse a stack.
    independent = "" if job.code.stack_bytes else ", !llvm.access.group !1"
    # With a fiber for each thread, both loops end after one round.
    more_x, more_rows = ("false", "false") if job.code.blockwise else ("%more.x", "%more.rows")
    return f"""
{sizes}
{_load("%shared", "ptr", "%context", _SHARED, ", !align !{i64 16}")}
{_load("%dynamic_bytes", "i64", "%context", _SHARED_BYTES, f", !range !{{i64 0, i64 {1 << 31}}}")}
{pointers}
%first.row = udiv i64 %begin, %extent.x
%first.x = urem i64 %begin, %extent.x
%first.y = urem i64 %first.row, %extent.y
%first.z = udiv i64 %first.row, %extent.y
%count = sub nuw nsw i64 %end, %begin
br label %row
row:
%left = phi i64 [%count, %start], [%still, %row.end]
%from.x = phi i64 [%first.x, %start], [0, %row.end]
%index.y = phi i64 [%first.y, %start], [%next.y, %row.end]
%index.z = phi i64 [%first.z, %start], [%next.z, %row.end]
%reach = add nuw nsw i64 %from.x, %left
%to.x = call i64 @llvm.smin.i64(i64 %reach, i64 %extent.x)
{_position("y")}
{_position("z")}
br label %one
one:
%index.x = phi i64 [%from.x, %row], [%next.x, %one]
{_position("x")}
%plane = mul i64 %thread_idx.z, %block_dim.y
%line = add i64 %plane, %thread_idx.y
%line.start = mul i64 %line, %block_dim.x
%rank = add i64 %line.start, %thread_idx.x
%lane = and i64 %rank, 31
{fill_thread(slots, shared)}
{folded.call}{independent}
%next.x = add nuw nsw i64 %index.x, 1
%more.x = icmp slt i64 %next.x, %to.x
br i1 {more_x}, label %one, label %row.end, !llvm.loop !0
row.end:
%still = sub nsw i64 %reach, %extent.x
%step.y = add nuw nsw i64 %index.y, 1
%wraps = icmp eq i64 %step.y, %extent.y
%next.y = select i1 %wraps, i64 0, i64 %step.y
%carry = zext i1 %wraps to i64
%next.z = add nuw nsw i64 %index.z, %carry
%more.rows = icmp sgt i64 %still, 0
br i1 {more_rows}, label %row, label %done
done:"""


def _call(job: Job, folded: Folded) -> str:
    return f"""
{_load("%result", "ptr", "%words", job.code.parameter_bytes - 8)}
{fill_thread({"context": "ptr %context", "result": "ptr %result"}, [])}
{folded.call}"""


def cpu_entry(job: Job) -> str:
    folded = fold(job)
    fixed = "ptr %words, ptr %context, i64 %begin, i64 %end"
    parameters = ", ".join([fixed, *map(str, folded.passed)])
    loads = "\n".join(_load(p.name, p.type, "%words", p.offset) for p in folded.passed)
    # What is known of a parameter is an attribute, and inlining this function would lose some.
    inlining = "" if job.code.is_function else "noinline"
    return f"""
{folded.declarations}
define internal void @proteus.run({parameters}) nounwind {inlining} {{
start:
{allocate_thread(job)}
{folded.conversions}
{_call(job, folded) if job.code.is_function else _threads(job, folded)}
ret void
}}
define void @{job.code.symbol}({fixed}) nounwind {{
{loads}
call void @proteus.run({parameters})
ret void
}}
!0 = distinct !{{!0, !{{!"llvm.loop.parallel_accesses", !1}}}}
!1 = distinct !{{}}
"""
