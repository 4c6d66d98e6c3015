"""Tells, without compiling, whether a kernel's full build is likely to take many seconds."""

from ..core.job import KernelCode

# In instructions of generic IR. The benchmark suite's longest kernel has about 9,000.
_HUGE = 12_000

# What else an instruction stands for, by the time that it has been inlined and assembled.
_WEIGHTS = {"\n": 1, "proteus.math.": 80, " fdiv ": 20, "llvm.sqrt.": 20, " br ": 5}
_BITCODE_BYTES = 12  # of one, before any pass
_PTX_STATEMENTS = 3  # of one, as NVRTC writes it for debugging


def _size_of(ir: str) -> int:
    return sum(weight * ir.count(text) for text, weight in _WEIGHTS.items())


def is_huge(code: KernelCode) -> bool:
    size = _size_of(code.ir)
    for linked in code.linked:
        if isinstance(linked, str):
            size += _size_of(linked)
        else:  # a CudaKernel has no bitcode
            size += len(linked[0].bitcode) // _BITCODE_BYTES
            size += getattr(linked[0], "statements", 0) // _PTX_STATEMENTS
    return size >= _HUGE
