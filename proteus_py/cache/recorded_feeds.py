"""Reads a job of format 1 whose loaded CUDA kernel is called by a list of CudaFeeds, and not by its
IR. It writes the IR that makes the same call."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from ..core import abi
from ..core.cuda_kernel import CudaFeed, CudaKernel
from ..core.job import Job, KernelCode

_FLOATS = {"float16": "half", "bfloat16": "bfloat", "float32": "float", "float64": "double"}
_COMPONENTS = {"complex64": "float32", "complex128": "float64"}


class _Body:
    def __init__(self, code: KernelCode) -> None:
        self._types, self._numbers = [each.type for each in code.parameters], itertools.count()
        self.lines: list[str] = []

    def _value(self, instruction: str) -> str:
        self.lines.append(f"%v{(number := next(self._numbers))} = {instruction}")
        return f"%v{number}"

    def _number(self, source: int, given: str, wanted: str) -> str:
        """With its type. An integer passes through i64, and a float through double."""
        if given == "float":  # it comes in both widths
            source, given = (source + 1, wanted) if wanted == "float32" else (source, "float64")
        type_, value = self._types[source], f"%p{source}"

        def cast(opcode: str, to: str) -> None:
            nonlocal type_, value
            if to != type_:
                type_, value = to, self._value(f"{opcode} {type_} {value} to {to}")

        is_signed = given.startswith("int")
        if given in _FLOATS:
            cast("bitcast", _FLOATS[given])
            cast("fpext", "double")
            cast("fptrunc", _FLOATS[wanted])
        elif wanted in _FLOATS:
            cast("sitofp" if is_signed else "uitofp", _FLOATS[wanted])
        else:
            cast("sext" if is_signed else "zext", "i64")
            cast("trunc", "i8" if wanted == "bool" else f"i{wanted.lstrip('uint')}")
        return f"{type_} {value}"

    def _store(self, value: str, memory: str, offset: int) -> None:
        at = self._value(f"getelementptr i8, {memory}, i64 {offset}")
        self.lines.append(f"store {value}, ptr {at}, align 1")

    def memory(self, size: int, feeds: Sequence[CudaFeed]) -> str:
        memory = f"ptr {self._value(f'alloca [{size} x i8], align 64')}"
        self.lines.append(f"store [{size} x i8] zeroinitializer, {memory}")
        for feed in feeds:
            if feed.copy:
                self._store(self.memory(feed.copy_bytes, feed.copy), memory, feed.offset)
            elif feed.wanted == "pointer":
                self._store(f"ptr %p{feed.source}" if feed.given else "i64 0", memory, feed.offset)
            else:
                given, wanted = (_COMPONENTS.get(each, each) for each in (feed.given, feed.wanted))
                for part in range(1 + (feed.given in _COMPONENTS)):
                    offset = feed.offset + part * (4 if wanted == "float32" else 8)
                    self._store(self._number(feed.source + part, given, wanted), memory, offset)
        return memory


def without_feeds(job: Job, kernel: CudaKernel) -> Job:
    body = _Body(job.code)
    arguments = [
        body.memory(size, [feed for feed in kernel.feeds if feed.parameter == number])
        for number, size in enumerate(kernel.argument_sizes)
    ]
    parameters = "".join(f", {p.type} %p{n}" for n, p in enumerate(job.code.parameters))
    lines = [
        f"declare i1 @linked.0({'ptr, ' * len(arguments)}ptr)",
        f"define void @{abi.BODY}(ptr %thread{parameters}) alwaysinline convergent nounwind {{",
        "start:",
        *body.lines,
        f"%threw = call i1 @linked.0({', '.join([*arguments, 'ptr null'])})",
        "ret void\n}",
    ]
    kernel = replace(kernel, feeds=(), takes_copies=any(feed.copy for feed in kernel.feeds))
    return replace(job, code=replace(job.code, ir="\n".join(lines), linked=((kernel,),)))
