"""The launcher of a kernel on a GPU. Registers go by their names in PTX."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...core import abi
from ...core.abi import MOST_BLOCK_THREADS
from ...core.job import Job, Shape
from .arguments import (
    Passed,
    allocate_thread,
    bounded,
    call_body,
    fill_thread,
    line_metadata,
    shared_layout,
)


@dataclass(frozen=True)
class Dialect:
    """How one kind of GPU spells a launcher."""

    convention: str
    reader: str  # the start of the name of the function that reads a register
    gap: str  # a parameter that takes up the room of the type `{}`
    pointer: str = "ptr"  # the type of a parameter that points to global memory
    definitions: str = ""


def _register(dialect: Dialect, name: str, least: int, greatest: int) -> str:
    if least == greatest:
        return f"add i32 {least}, 0"
    limits = bounded("i32", least, greatest) if greatest < (1 << 31) - 1 else ""
    return f"call {limits} i32 @{dialect.reader}.{name}()"


def _parameters(passed: list[Passed], dialect: Dialect) -> Iterator[str]:
    """A launch passes the same buffer to every specialization, so the gaps are padded."""
    end = 0
    for parameter in passed:
        if parameter.offset > end:
            yield dialect.gap.format(f"[{parameter.offset - end} x i8]")
        yield str(parameter)
        end = parameter.offset + parameter.size


def _trailer(job: Job) -> list[Passed]:
    start = job.code.argument_bytes
    type_, size, limit = ("i32", 4, abi.NARROW_LIMIT) if job.shape.narrow else ("i64", 8, 1 << 42)
    counts = [
        Passed(f"%count.{axis}", type_, bounded(type_, 1, limit - 1), start + 8 * number, size)
        for number, axis in enumerate(abi.AXES)
    ]
    return [*counts, Passed("%log", "ptr", "", start + 24, 8)]


def _in_global_memory(passed: list[Passed], pointer: str) -> tuple[list[Passed], list[str]]:
    """Returns the casts to flat pointers too."""
    names = [each.name for each in passed if each.type == "ptr" and pointer != "ptr"]
    return [
        replace(each, name=f"{each.name}.in", type=pointer) if each.name in names else each
        for each in passed
    ], [f"{name} = addrspacecast {pointer} {name}.in to ptr" for name in names]


def _axis(job: Job, dialect: Dialect, number: int) -> Iterator[str]:
    """Computes the vectors of abi.VECTORS along one axis."""
    a, shape, read = abi.AXES[number], job.shape, functools.partial(_register, dialect)
    block, grid = shape.block[number] if shape.block else None, shape.grid[number]
    most_threads = block or MOST_BLOCK_THREADS
    most_blocks = grid or (65535 if number else abi.NARROW_LIMIT if shape.narrow else 1 << 31)
    yield f"%tid.{a} = {read(f'tid.{a}', 0, most_threads - 1)}"
    yield f"%ctaid.{a} = {read(f'ctaid.{a}', 0, most_blocks - 1)}"
    yield f"%ntid.{a} = {read(f'ntid.{a}', block or 1, most_threads)}"
    yield f"%nctaid.{a} = {read(f'nctaid.{a}', grid or 1, most_blocks)}"
    for vector, register in zip(abi.VECTORS, ("tid", "ctaid", "ntid", "nctaid"), strict=False):
        yield f"%{vector}.{a} = zext nneg i32 %{register}.{a} to i64"
    if not shape.narrow:
        yield f"%first.{a} = mul nuw nsw i64 %block_idx.{a}, %block_dim.{a}"
        yield f"%index.{a} = add nuw nsw i64 %first.{a}, %thread_idx.{a}"
        yield f"%extent.{a} = " + (
            f"add i64 %count.{a}, 0"
            if shape.counted
            else f"mul nuw nsw i64 %grid_dim.{a}, %block_dim.{a}"
        )
        return
    yield f"%first.{a} = mul nuw nsw i32 %ctaid.{a}, %ntid.{a}"
    yield f"%own.{a} = add nuw nsw i32 %first.{a}, %tid.{a}"
    threads = grid * block if grid and block else None
    yield f"%small.{a} = icmp ult i32 %own.{a}, {threads or abi.NARROW_LIMIT}"
    yield f"call void @llvm.assume(i1 %small.{a})"
    yield f"%index.{a} = zext nneg i32 %own.{a} to i64"
    whole = threads if threads and not shape.counted else f"%count.{a}"
    yield f"%extent.{a} = zext nneg i32 {whole} to i64"


def _guard(shape: Shape) -> Iterator[str]:
    inside = "true"
    for a in abi.AXES if shape.counted else "":
        yield f"%below.{a} = icmp ult i64 %index.{a}, %extent.{a}"
        yield f"%inside.{a} = and i1 {inside}, %below.{a}"
        inside = f"%inside.{a}"
    yield f"br i1 {inside}, label %run, label %done"


def _shared(job: Job, extra: int) -> tuple[list[str], list[str], str]:
    """The declarations of shared memory, its static arrays, and the start of the dynamic one."""

    def address(name: str, offset: int) -> str:
        return (
            f"getelementptr (i8, ptr addrspacecast (ptr addrspace(3) @{name} to ptr), i64 {offset})"
        )

    declarations = ["@dynamic = external addrspace(3) global [0 x i8], align 16"]
    if extra:
        arrays = [address("dynamic", offset) for offset in shared_layout(job)[0]]
    else:
        arrays = [address(f"shared{n}", 0) for n in range(len(job.code.shared_arrays))]
        declarations += [
            f"@shared{n} = internal addrspace(3) global [{size} x i8] undef, align 16"
            for n, size in enumerate(job.code.shared_arrays)
        ]
    return declarations, arrays, address("dynamic", extra)


def gpu_entry(job: Job, dialect: Dialect, attributes: str, extra_shared_bytes: int = 0) -> str:
    """With `extra_shared_bytes`, the static shared arrays go in front of the dynamic one."""
    body = call_body(job)
    declarations, shared_arrays, dynamic = _shared(job, extra_shared_bytes)
    slots = {f"{v}.{a}": f"i64 %{v}.{a}" for v in abi.VECTORS for a in abi.AXES}
    slots |= {
        "lane": "i64 %lane",
        "context": "ptr %log",
        "dynamic_shared": f"ptr {dynamic}",
        "dynamic_shared_bytes": "i64 %dynamic_bytes",
    }
    on_function, on_call, lines = line_metadata(job)
    passed, casts = _in_global_memory([*body.passed, *_trailer(job)], dialect.pointer)
    parameters = ", ".join(_parameters(passed, dialect))
    if job.code.fastmath:
        attributes += ' "denormal-fp-math-f32"="preserve-sign,preserve-sign"'
    return "\n".join(
        [
            body.declaration,
            *declarations,
            dialect.definitions,
            f"define {dialect.convention} void @{job.code.symbol}({parameters}) "
            f"convergent nounwind {attributes} {on_function} {{",
            allocate_thread(job),
            body.conversions,
            *casts,
            *(line for number in range(3) for line in _axis(job, dialect, number)),
            f"%laneid = {_register(dialect, 'laneid', 0, 31)}",
            "%lane = zext nneg i32 %laneid to i64",
            f"%all_dynamic = {_register(dialect, 'dynamic_smem_size', 0, 1 << 24)}",
            f"%own_dynamic = sub i32 %all_dynamic, {extra_shared_bytes}",
            "%dynamic_bytes = zext i32 %own_dynamic to i64",
            *_guard(job.shape),
            "run:",
            fill_thread(slots, shared_arrays),
            body.call + on_call,
            "br label %done",
            "done:",
            "ret void",
            "}",
            lines,
            "!llvm.module.flags = !{!0}",
            f'!0 = !{{i32 4, !"nvvm-reflect-ftz", i32 {int(job.code.fastmath)}}}',
        ]
    )
