"""The entry point of a kernel or function on the CPU: a pj_cpu_entry of cpu_kernel.h."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from ....core import abi
from ....core.job import Job
from ..arguments import BodyCall, allocate_thread, bounded, call_body, fill_thread, shared_layout
from .names import APART, BLOCK, BLOCK_BYTES, MEMORY, ORDERED, ROW, RUN, THREAD

# Offsets in a pj_cpu_context.
_GRID, _BLOCK, _EXTENT, _SHARED_BYTES = 0, 24, 48, 72
# With these, LLVM sees that the step of a grid-stride loop is positive.
_GREATEST = {"%block_dim": 1024, "%grid_dim": 1 << 51, "%extent": (1 << 61) - 1}
_INDEX = "noundef " + bounded("i64", 0, (1 << 61) - 1)
_BLOCK_INDEX, _THREAD_INDEX, _THREADS = (
    "noundef " + bounded("i64", *ends) for ends in ((0, (1 << 51) - 1), (0, 1023), (1, 1024))
)


def _load(name: str, type_: str, base: str, offset: int, metadata: str = "") -> str:
    return (
        f"{name}.at = getelementptr i8, ptr {base}, i64 {offset}\n"
        f"{name} = load {type_}, ptr {name}.at{metadata}"
    )


def _sizes(job: Job) -> Iterator[tuple[str, int | None, int]]:
    """The name of each, its value if that is known, and its offset in the context."""
    shape = job.shape
    for number, a in enumerate(abi.AXES):
        block, grid = shape.block[number] if shape.block else None, shape.grid[number]
        extent = block * grid if block and grid and not shape.counted else None
        yield f"%block_dim.{a}", block, _BLOCK + 8 * number
        yield f"%grid_dim.{a}", grid, _GRID + 8 * number
        yield f"%extent.{a}", extent, _EXTENT + 8 * number


def _greatest(size: str) -> int:
    return _GREATEST[size.partition(".")[0]]


def _position_in_row(a: str) -> str:
    return f"""
%small.{a} = icmp ult i64 %index.{a}, {1 << 61}
call void @llvm.assume(i1 %small.{a})
%thread_idx.{a} = urem i64 %index.{a}, %block_dim.{a}
%block_idx.{a} = udiv i64 %index.{a}, %block_dim.{a}"""


def _position_in_block(a: str) -> str:
    return f"""
%origin.{a} = mul nuw nsw i64 %block_idx.{a}, %block_dim.{a}
%index.{a} = add nuw nsw i64 %origin.{a}, %thread_idx.{a}"""


_LANE = """
%plane = mul i64 %thread_idx.z, %block_dim.y
%line = add i64 %plane, %thread_idx.y
%line.start = mul i64 %line, %block_dim.x
%rank = add i64 %line.start, %thread_idx.x
%lane = and i64 %rank, 31"""


def _thread(job: Job, body: BodyCall, parameters: str, position: str) -> str:
    """One thread, as a function of where it is."""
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
    constants = "\n".join(f"{name} = add i64 {n}, 0" for name, n, _ in _sizes(job) if n)
    return f"""
define void @{THREAD}({parameters}) nounwind {{
start:
{allocate_thread(job)}
{body.conversions}
{constants}
{pointers}
{position}
{fill_thread(slots, shared)}
{body.call}
ret void
}}"""


def _read_context(job: Job) -> str:
    sizes = "\n".join(
        f"{name} = add i64 {known}, 0"
        if known
        else _load(
            name, "i64", "%context", offset, f", !range !{{i64 1, i64 {_greatest(name) + 1}}}"
        )
        for name, known, offset in _sizes(job)
    )
    limit = f", !range !{{i64 0, i64 {1 << 31}}}"
    return f"{sizes}\n{_load('%dynamic_bytes', 'i64', '%context', _SHARED_BYTES, limit)}"


def _rows(arguments: str) -> str:
    """Runs the threads from %begin to %end. Here x, y and z name the loops, from the innermost,
    and `axes.py` says which axis of the launch each is. A patch is rows of one plane that span the
    same x, so that what a row works out from its ends is worked out once."""
    extents = ", ".join(f"i64 %extent.{a}" for a in abi.AXES)
    return f"""
%shared = getelementptr i8, ptr null, i64 0
%width = call i64 @{ORDERED}(i64 0, {extents})
%height = call i64 @{ORDERED}(i64 1, {extents})
%first.row = udiv i64 %begin, %width
%first.x = urem i64 %begin, %width
%first.y = urem i64 %first.row, %height
%first.z = udiv i64 %first.row, %height
%count = sub nuw nsw i64 %end, %begin
br label %patch
patch:
%left = phi i64 [%count, %start], [%still, %patch.end]
%from.x = phi i64 [%first.x, %start], [0, %patch.end]
%from.y = phi i64 [%first.y, %start], [%wrapped.y, %patch.end]
%index.z = phi i64 [%first.z, %start], [%next.z, %patch.end]
%reach = add nuw nsw i64 %from.x, %left
%to.x = call i64 @llvm.smin.i64(i64 %reach, i64 %width)
%whole.rows = udiv i64 %left, %width
%some.rows = call i64 @llvm.umax.i64(i64 %whole.rows, i64 1)
%is.whole = icmp eq i64 %from.x, 0
%like.rows = select i1 %is.whole, i64 %some.rows, i64 1
%reach.y = add nuw nsw i64 %from.y, %like.rows
%to.y = call i64 @llvm.smin.i64(i64 %reach.y, i64 %height)
br label %row
row:
%index.y = phi i64 [%from.y, %patch], [%next.y, %row]
call void @{ROW}(i64 %from.x, i64 %to.x, i64 %index.y, i64 %index.z, {arguments})
%next.y = add nuw nsw i64 %index.y, 1
%more.rows = icmp slt i64 %next.y, %to.y
br i1 %more.rows, label %row, label %patch.end
patch.end:
%rows = sub nuw nsw i64 %to.y, %from.y
%covered = mul nuw nsw i64 %rows, %width
%still = sub nsw i64 %reach, %covered
%wraps = icmp eq i64 %to.y, %height
%wrapped.y = select i1 %wraps, i64 0, i64 %to.y
%carry = zext i1 %wraps to i64
%next.z = add nuw nsw i64 %index.z, %carry
%more.patches = icmp sgt i64 %still, 0
br i1 %more.patches, label %patch, label %done
done:"""


def _place_of_block(job: Job, a: str, number: str, following: str) -> str:
    """Under `forall`, the last block along an axis may have fewer threads."""
    most = f"%left.{a}" if job.shape.counted else f"%size.{a}"
    return f"""
%block_idx.{a} = urem i64 {number}, %grid_dim.{a}
{following} = udiv i64 {number}, %grid_dim.{a}
%origin.{a} = mul nuw nsw i64 %block_idx.{a}, %block_dim.{a}
%left.{a} = sub nuw nsw i64 %extent.{a}, %origin.{a}
%size.{a} = add i64 %block_dim.{a}, 0
%count.{a} = call i64 @llvm.umin.i64(i64 %size.{a}, i64 {most})"""


def _blocks(job: Job, arguments: str) -> str:
    """Runs the blocks from %begin to %end."""
    numbers = ("%number", "%row", "%plane", "%beyond")
    places = map(functools.partial(_place_of_block, job), abi.AXES, numbers, numbers[1:])
    return f"""
%shared.bytes = add i64 %dynamic_bytes, {shared_layout(job)[1]}
%shared = call ptr @proteus_memory(ptr %context, i32 0, i64 %shared.bytes)
%scratch.bytes = call i64 @{BLOCK_BYTES}()
%scratch = call ptr @proteus_memory(ptr %context, i32 1, i64 %scratch.bytes)
br label %block
block:
%number = phi i64 [%begin, %start], [%next, %block]{"".join(places)}
call void @{BLOCK}(ptr %scratch, {arguments})
%next = add nuw nsw i64 %number, 1
%more = icmp slt i64 %next, %end
br i1 %more, label %block, label %done
done:"""


def _kernel(job: Job, body: BodyCall) -> tuple[str, str]:
    """The functions that it needs, and the code that calls them."""
    common = [
        *(
            ("i64", "noundef " + bounded("i64", 1, _greatest(name)), name)
            for name, known, _ in _sizes(job)
            if not known
        ),
        ("ptr", "", "%context"),
        ("ptr", "align 16", "%shared"),
        ("i64", bounded("i64", 0, (1 << 31) - 1), "%dynamic_bytes"),
        *((p.type, p.attributes, p.name) for p in body.passed),
    ]
    if job.code.blockwise:
        common[:0] = (
            ("i64", limits, f"%{name}.{a}")
            for name, limits in (
                ("block_idx", _BLOCK_INDEX),
                ("size", _THREADS),
                ("count", _THREADS),
            )
            for a in abi.AXES
        )
    arguments = ", ".join(f"{type_} {name}" for type_, _, name in common)
    if job.code.blockwise:
        own = [f"i64 {_THREAD_INDEX} %thread_idx.{a}" for a in abi.AXES]
        own.append(f"i64 noundef {bounded('i64', 0, 31)} %lane")
        position, loops = "".join(map(_position_in_block, abi.AXES)), _blocks(job, arguments)
        declarations = f"""
declare void @{BLOCK}(ptr, {arguments})
declare i64 @{BLOCK_BYTES}()
{MEMORY}"""
    else:
        own = [f"i64 {_INDEX} %index.{a}" for a in abi.AXES]
        position, loops = "".join(map(_position_in_row, abi.AXES)) + _LANE, _rows(arguments)
        declarations = f"""
declare void @{ROW}(i64, i64, i64, i64, {arguments})
declare i64 @{ORDERED}(i64, i64, i64, i64)"""
    parameters = ", ".join([*own, *map(" ".join, common)])
    return _thread(job, body, parameters, position) + declarations, _read_context(job) + loops


def _call(job: Job, body: BodyCall) -> str:
    return f"""
{allocate_thread(job)}
{body.conversions}
{_load("%result", "ptr", "%words", job.code.parameter_bytes - 8)}
{fill_thread({"context": "ptr %context", "result": "ptr %result"}, [])}
{body.call}"""


def cpu_entry(job: Job) -> str:
    body = call_body(job)
    fixed = "ptr %words, ptr %context, i64 %begin, i64 %end"
    parameters = ", ".join([fixed, *map(str, body.passed)])
    apart = {p.offset for p, fact in zip(job.code.parameters, job.facts, strict=True) if fact.apart}
    marked = (
        replace(p, attributes=f'{p.attributes} "{APART}"')
        if p.offset in apart and not job.code.is_function  # which has no tables
        else p
        for p in body.passed
    )
    loads = "\n".join(_load(p.name, p.type, "%words", p.offset) for p in body.passed)
    functions, code = ("", _call(job, body)) if job.code.is_function else _kernel(job, body)
    # What is known of a parameter is an attribute, and inlining this function would lose some.
    inlining = "" if job.code.is_function else "noinline"
    return f"""
{body.declaration}
{functions}
define internal void @{RUN}({", ".join([fixed, *map(str, marked)])}) nounwind {inlining} {{
start:
{code}
ret void
}}
define void @{job.code.symbol}({fixed}) nounwind {{
{loads}
call void @{RUN}({parameters})
ret void
}}
"""
