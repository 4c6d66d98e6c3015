"""The entry point of a kernel on a GPU. Registers go by their names in PTX."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from ..core import abi
from ..core.errors import CompileError
from ..core.job import Job, Shape
from .fold import Passed, allocate_thread, bounded, fill_thread, fold, line_metadata, shared_layout
from .targets import is_amd

_MOST_STATIC_SHARED = 48 << 10
_MOST_SHARED_ON_AMD = 64 << 10
_MOST_THREADS = 1024


def _register(target: str, name: str, least: int, greatest: int) -> str:
    if least == greatest:
        return f"add i32 {least}, 0"
    limits = bounded("i32", least, greatest) if greatest < (1 << 31) - 1 else ""
    reader = "read" if is_amd(target) else "llvm.nvvm.read.ptx.sreg"
    return f"call {limits} i32 @{reader}.{name}()"


def extra_shared_bytes(job: Job) -> int:
    """Static shared arrays too large for CUDA to take as such go in front of the dynamic one."""
    size = shared_layout(job)[1]
    return size if size > _MOST_STATIC_SHARED and not is_amd(job.target) else 0


def _parameters(passed: list[Passed], target: str) -> Iterator[str]:
    """A launch passes the same buffer to every specialization, so the gaps are padded."""
    end = 0
    for parameter in passed:
        if parameter.offset > end:
            gap = f"[{parameter.offset - end} x i8]"
            yield f"ptr addrspace(4) byref({gap}) align 1" if is_amd(target) else gap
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


def _in_global_memory(passed: list[Passed]) -> tuple[list[Passed], list[str]]:
    """HIP knows a pointer by its address space. Returns the casts to flat pointers too."""
    pointers = [each.name for each in passed if each.type == "ptr"]
    return [
        replace(each, name=f"{each.name}.in", type="ptr addrspace(1)")
        if each.type == "ptr"
        else each
        for each in passed
    ], [f"{name} = addrspacecast ptr addrspace(1) {name}.in to ptr" for name in pointers]


def _axis(job: Job, number: int) -> Iterator[str]:
    """Computes the vectors of abi.VECTORS along one axis."""
    a, shape, read = abi.AXES[number], job.shape, functools.partial(_register, job.target)
    block, grid = shape.block[number] if shape.block else None, shape.grid[number]
    most_threads = block or _MOST_THREADS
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


def _shared(job: Job) -> tuple[list[str], list[str], str]:
    """The declarations of shared memory, its static arrays, and the start of the dynamic one."""

    def address(name: str, offset: int) -> str:
        return (
            f"getelementptr (i8, ptr addrspacecast (ptr addrspace(3) @{name} to ptr), i64 {offset})"
        )

    if is_amd(job.target) and (size := shared_layout(job)[1]) > _MOST_SHARED_ON_AMD:
        raise CompileError(
            f"{job.code.name} has {size} bytes of shared arrays, and {job.target} gives a block "
            f"{_MOST_SHARED_ON_AMD}; make them smaller"
        )
    declarations = ["@dynamic = external addrspace(3) global [0 x i8], align 16"]
    extra = extra_shared_bytes(job)
    if extra:
        arrays = [address("dynamic", offset) for offset in shared_layout(job)[0]]
    else:
        arrays = [address(f"shared{n}", 0) for n in range(len(job.code.shared_arrays))]
        declarations += [
            f"@shared{n} = internal addrspace(3) global [{size} x i8] undef, align 16"
            for n, size in enumerate(job.code.shared_arrays)
        ]
    return declarations, arrays, address("dynamic", extra)


def _attributes(job: Job) -> Iterator[str]:
    yield "convergent nounwind"
    if is_amd(job.target):
        from .amd.position import block_attribute

        yield f'{block_attribute(job.shape.block)} "uniform-work-group-size"="true"'
    elif job.shape.block:
        yield f'"nvvm.maxntid"="{",".join(map(str, job.shape.block))}"'
    if job.code.fastmath:
        yield '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'


def gpu_entry(job: Job) -> str:
    folded = fold(job)
    declarations, shared_arrays, dynamic = _shared(job)
    slots = {f"{v}.{a}": f"i64 %{v}.{a}" for v in abi.VECTORS for a in abi.AXES}
    slots |= {
        "lane": "i64 %lane",
        "context": "ptr %log",
        "dynamic_shared": f"ptr {dynamic}",
        "dynamic_shared_bytes": "i64 %dynamic_bytes",
    }
    on_function, on_call, lines = line_metadata(job)
    passed, casts, convention = [*folded.passed, *_trailer(job)], list[str](), "ptx_kernel"
    if is_amd(job.target):
        from .amd.position import readers

        (passed, casts), convention = _in_global_memory(passed), "amdgpu_kernel"
        declarations.append(readers())
    parameters = ", ".join(_parameters(passed, job.target))
    return "\n".join(
        [
            folded.declarations,
            *declarations,
            f"define {convention} void @{job.code.symbol}({parameters})",
            f"    {' '.join(_attributes(job))} {on_function} {{",
            allocate_thread(job),
            folded.conversions,
            *casts,
            *(line for number in range(3) for line in _axis(job, number)),
            f"%laneid = {_register(job.target, 'laneid', 0, 31)}",
            "%lane = zext nneg i32 %laneid to i64",
            f"%all_dynamic = {_register(job.target, 'dynamic_smem_size', 0, 1 << 24)}",
            f"%own_dynamic = sub i32 %all_dynamic, {extra_shared_bytes(job)}",
            "%dynamic_bytes = zext i32 %own_dynamic to i64",
            *_guard(job.shape),
            "run:",
            fill_thread(slots, shared_arrays),
            folded.call + on_call,
            "br label %done",
            "done:",
            "ret void",
            "}",
            lines,
            "!llvm.module.flags = !{!0}",
            f'!0 = !{{i32 4, !"nvvm-reflect-ftz", i32 {int(job.code.fastmath)}}}',
        ]
    )
