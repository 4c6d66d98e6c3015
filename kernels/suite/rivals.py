"""The ways to run a case. Each is bound to arrays on the GPU, and all but a library can be pickled
first."""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Protocol

import proteus_py as pj

from ..baselines import cuda_c
from ..baselines.cubins import Call, Cubin
from ..baselines.libraries import Library
from ..measuring import generic
from .case import Arguments, Case, Launch

MOST_SETTLING_SECONDS = 20


class Rival(Protocol):
    def bind(self, arrays: Arguments) -> Callable[[], None]: ...


@dataclass(frozen=True)
class Kernels:
    launches: tuple[Launch, ...]
    on_host: Arguments  # all but the arrays that the GPU holds

    def bind(self, arrays: Arguments) -> Callable[[], None]:
        bound = [
            (launch.kernel[launch.grid, launch.block], launch.select({**arrays, **self.on_host}))
            for launch in self.launches
        ]

        def run() -> None:
            for launcher, arguments in bound:
                launcher(*arguments)

        return run

    def settle(self, run: Callable[[], None]) -> None:
        """Launches until no candidate is being timed, or the time is up."""
        deadline = time.monotonic() + MOST_SETTLING_SECONDS
        while time.monotonic() < deadline:
            for _ in range(10):
                run()
            pj.synchronize()
            if all(choice.settled for each in self.launches for choice in each.kernel.choices):
                return


def _on_host(case: Case, tables: Collection[str]) -> Arguments:
    return {
        name: a for name, a in case.arguments.items() if name not in case.arrays.keys() - tables
    }


def specialized(case: Case) -> Kernels:
    return Kernels(case.launches, _on_host(case, case.tables))


def folded(case: Case, target: str) -> Kernels:
    """With all that the kernels name folded, and nothing measured."""

    def blind(launch: Launch) -> Launch:
        names = list(launch.compile(case.arguments, target).constants)
        options = {"specialize": names, "jit": "always", "fuse": True, "fastmath": case.fastmath}
        kernel = pj.kernel(launch.kernel.py_func, **options)
        return replace(launch, kernel=kernel)

    return Kernels(tuple(map(blind, case.launches)), _on_host(case, case.tables))


def unspecialized(case: Case) -> Kernels:
    launches = (
        replace(launch, kernel=generic(launch.kernel, fastmath=case.fastmath))
        for launch in case.launches
    )
    return Kernels(tuple(launches), _on_host(case, ()))


def calls(case: Case, source: str) -> tuple[Call, ...]:
    def call(launch: Launch) -> Call:
        bound = cuda_c.bind(source, launch.kernel.__name__, case.arguments)
        arguments = tuple(p.name if p.is_pointer else value for p, value in bound.items())
        return Call(launch.kernel.__name__, launch.grid, launch.block, arguments)

    return tuple(map(call, case.launches))


def pasted_source(case: Case) -> str:
    source = case.source.read_text()
    for launch in case.launches:
        name, threads = launch.kernel.__name__, math.prod(launch.block)
        source = cuda_c.paste(source, name, case.arguments, case.tables, threads)
    return source


def annotated_source(case: Case) -> str:
    source = case.source.read_text()
    for launch in case.launches:
        source = cuda_c.annotate(source, launch.kernel.__name__, case.arguments, case.tables)
    return cuda_c.for_proteus(source)


def templated_source(case: Case) -> str:
    source = case.source.read_text()
    for launch in case.launches:
        name = launch.kernel.__name__
        source = cuda_c.instantiate(source, name, case.arguments, case.sizes, case.tables)
    return source


def _flags(case: Case) -> list[str]:
    return ["--use_fast_math"] * case.fastmath


def nvcc(case: Case, target: str) -> Cubin:
    source = case.source.read_text()
    return Cubin(cuda_c.by_nvcc(source, target, *_flags(case)), calls(case, source))


def nvrtc(case: Case, target: str) -> Cubin:
    source = pasted_source(case)
    return Cubin(cuda_c.by_nvrtc(source, target, *_flags(case)), calls(case, source))


def template(case: Case, target: str) -> Cubin:
    source = templated_source(case)
    return Cubin(cuda_c.by_nvcc(source, target, *_flags(case)), calls(case, source))


def _library(case: Case, target: str, source: str, *own_flags: str) -> Library:
    flags = [f"-arch={target}", *_flags(case)]
    return Library.build(source, calls(case, case.source.read_text()), own_flags, flags)


def annotated(case: Case, target: str) -> Library:
    return _library(case, target, annotated_source(case))


def unannotated(case: Case, target: str) -> Library:
    return _library(case, target, cuda_c.for_proteus(case.source.read_text()), "--auto")
