"""The entry point of a kernel or function on the CPU: a pj_cpu_entry of runtime/devices/cpu.h."""

from collections.abc import Iterator

from ....core import abi
from ....core.job import Job
from ..arguments import BodyCall, allocate_thread, bounded, call_body, fill_thread, shared_layout
from .rows import ROW, THREAD

# Offsets in a pj_cpu_context.
_GRID, _BLOCK, _EXTENT, _SHARED_BYTES, _SHARED = 0, 24, 48, 72, 80
_INDEX, _SIZE = ("noundef " + bounded("i64", least, (1 << 61) - 1) for least in (0, 1))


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


def _position(a: str) -> str:
    return f"""
%small.{a} = icmp ult i64 %index.{a}, {1 << 61}
call void @llvm.assume(i1 %small.{a})
%thread_idx.{a} = urem i64 %index.{a}, %block_dim.{a}
%block_idx.{a} = udiv i64 %index.{a}, %block_dim.{a}"""


def _has_rows(job: Job) -> bool:
    """Whether the entry point leaves its loop along x to `rows.define_row`."""
    return not job.code.is_function and not job.code.blockwise


def _thread(job: Job, body: BodyCall, parameters: str) -> str:
    """One thread, as a function of its index."""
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
    linkage, inlining = ("", "") if _has_rows(job) else ("internal", "alwaysinline")
    return f"""
define {linkage} void @{THREAD}(i64 {_INDEX} %index.x, {parameters}) nounwind {inlining} {{
start:
{allocate_thread(job)}
{body.conversions}
{constants}
{pointers}
{"".join(map(_position, abi.AXES))}
%plane = mul i64 %thread_idx.z, %block_dim.y
%line = add i64 %plane, %thread_idx.y
%line.start = mul i64 %line, %block_dim.x
%rank = add i64 %line.start, %thread_idx.x
%lane = and i64 %rank, 31
{fill_thread(slots, shared)}
{body.call}
ret void
}}"""


def _threads(job: Job, arguments: str) -> str:
    """Runs the threads from %begin to %end. A patch is rows of one plane that span the same x,
    so that what a row works out from its ends is worked out once."""
    sizes = "\n".join(
        f"{name} = add i64 {known}, 0"
        if known
        else _load(name, "i64", "%context", offset, f", !range !{{i64 1, i64 {1 << 61}}}")
        for name, known, offset in _sizes(job)
    )
    if _has_rows(job):
        row, more_rows, more_patches = (
            f"{ROW}(i64 %from.x, i64 %to.x",
            "%more.rows",
            "%more.patches",
        )
    else:  # with a fiber for each thread, there is only one to run
        row, more_rows, more_patches = f"{THREAD}(i64 %from.x", "false", "false"
    return f"""
{sizes}
{_load("%shared", "ptr", "%context", _SHARED, ", !align !{i64 16}")}
{_load("%dynamic_bytes", "i64", "%context", _SHARED_BYTES, f", !range !{{i64 0, i64 {1 << 31}}}")}
%first.row = udiv i64 %begin, %extent.x
%first.x = urem i64 %begin, %extent.x
%first.y = urem i64 %first.row, %extent.y
%first.z = udiv i64 %first.row, %extent.y
%count = sub nuw nsw i64 %end, %begin
br label %patch
patch:
%left = phi i64 [%count, %start], [%still, %patch.end]
%from.x = phi i64 [%first.x, %start], [0, %patch.end]
%from.y = phi i64 [%first.y, %start], [%wrapped.y, %patch.end]
%index.z = phi i64 [%first.z, %start], [%next.z, %patch.end]
%reach = add nuw nsw i64 %from.x, %left
%to.x = call i64 @llvm.smin.i64(i64 %reach, i64 %extent.x)
%whole.rows = udiv i64 %left, %extent.x
%some.rows = call i64 @llvm.umax.i64(i64 %whole.rows, i64 1)
%is.whole = icmp eq i64 %from.x, 0
%like.rows = select i1 %is.whole, i64 %some.rows, i64 1
%reach.y = add nuw nsw i64 %from.y, %like.rows
%to.y = call i64 @llvm.smin.i64(i64 %reach.y, i64 %extent.y)
br label %row
row:
%index.y = phi i64 [%from.y, %patch], [%next.y, %row]
call void @{row}, {arguments})
%next.y = add nuw nsw i64 %index.y, 1
%more.rows = icmp slt i64 %next.y, %to.y
br i1 {more_rows}, label %row, label %patch.end
patch.end:
%rows = sub nuw nsw i64 %to.y, %from.y
%covered = mul nuw nsw i64 %rows, %extent.x
%still = sub nsw i64 %reach, %covered
%wraps = icmp eq i64 %to.y, %extent.y
%wrapped.y = select i1 %wraps, i64 0, i64 %to.y
%carry = zext i1 %wraps to i64
%next.z = add nuw nsw i64 %index.z, %carry
%more.patches = icmp sgt i64 %still, 0
br i1 {more_patches}, label %patch, label %done
done:"""


def _kernel(job: Job, body: BodyCall) -> tuple[str, str]:
    """The functions that it needs, and the code that calls them."""
    common = [
        *(("i64", _INDEX, f"%index.{a}") for a in "yz"),
        *(("i64", _SIZE, name) for name, known, _ in _sizes(job) if not known),
        ("ptr", "", "%context"),
        ("ptr", "align 16", "%shared"),
        ("i64", bounded("i64", 0, (1 << 31) - 1), "%dynamic_bytes"),
        *((p.type, p.attributes, p.name) for p in body.passed),
    ]
    arguments = ", ".join(f"{type_} {name}" for type_, _, name in common)
    parameters = ", ".join(map(" ".join, common)) if _has_rows(job) else arguments
    functions = f"{_thread(job, body, parameters)}\ndeclare void @{ROW}(i64, i64, {arguments})"
    return functions, _threads(job, arguments)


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
    loads = "\n".join(_load(p.name, p.type, "%words", p.offset) for p in body.passed)
    functions, code = ("", _call(job, body)) if job.code.is_function else _kernel(job, body)
    # What is known of a parameter is an attribute, and inlining this function would lose some.
    inlining = "" if job.code.is_function else "noinline"
    return f"""
{body.declaration}
{functions}
define internal void @proteus.run({parameters}) nounwind {inlining} {{
start:
{code}
ret void
}}
define void @{job.code.symbol}({fixed}) nounwind {{
{loads}
call void @proteus.run({parameters})
ret void
}}
"""
