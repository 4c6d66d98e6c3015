"""Launches a bundle's precompiled kernel, with no use of LLVM or nvJitLink."""

import copy
from collections.abc import Sequence
from dataclasses import astuple

from .. import _runtime
from ..cache.memory import MemoryCache
from ..compiler.targets import best_for
from ..core.bundle import TypedCode
from ..core.errors import CompileError
from ..core.job import Geometry, KernelCode
from ..core.native import NativeCode
from ..core.precompiled import Precompiled
from ..dispatch.signature import Argument
from ..frontend.model.values import NONE
from ..frontend.source.program import Program
from ..frontend.source.reads import Reads
from ..frontend.source.routine import Routine
from . import images, typed
from .native import NativeFunction
from .words import Pair, adapter_for

Item = TypedCode | tuple[NativeCode, ...]  # the latter has a build for each architecture


def identity_of(item: Item) -> tuple[str, str]:
    """As a Precompiled has it."""
    return (item.name, "") if isinstance(item, TypedCode) else (item[0].name, item[0].symbol)


class Fallback:
    def __init__(self, code: TypedCode | NativeFunction, builds: Sequence[Precompiled]) -> None:
        self._code, self._builds = code, {build.target: build for build in builds}
        self._loaded: MemoryCache[tuple[object, ...], _runtime.Executable] = MemoryCache()

    def build_for(self, target: str, obstacle: CompileError) -> Precompiled:
        """`obstacle` is why nothing can be compiled."""
        if best := best_for(self._builds, target):
            return self._builds[best]
        raise CompileError(
            f"{obstacle}\nThe bundle has no precompiled code for this GPU either; "
            f"add it with `proteus-py build --arch {target}`."
        ) from None

    def lowered(self, routine: Routine, arguments: Sequence[Argument]) -> Routine:
        """A copy that the front end need not lower for these arguments. It has all that the checks
        of a launch ask for, and no IR."""
        code = self._code
        if isinstance(code, TypedCode):
            written = [arguments[number] for number in code.written]
            sites, logs = typed.sites_of(code), code.logs
        else:
            written, sites, logs = list(code.written(arguments)), (), False
        place = routine.definition.place(routine.definition.node)
        routine = copy.copy(routine)
        routine.program = Program(
            code=KernelCode(routine.function.__name__, "", (), 0, logs=logs),
            outside=Reads(),
            sites=sites,
            reads=frozenset(),
            written={array.array: place for array in written if array.array is not None},
            communicates=True,
            wants_pins=False,
            result=None,
            result_type=NONE.type,
            sources={},
        )
        return routine

    def executable(
        self, build: Precompiled, target: str, device: int, arguments: Sequence[Argument]
    ) -> _runtime.Executable:
        code = self._code
        pairs: list[Pair]
        if isinstance(code, TypedCode):
            pairs = [*zip(arguments, typed.declared_types(code).values(), strict=True)]
        else:
            pairs = [*code.pairs(arguments)]
        leaves = [leaf for argument in arguments for leaf in argument.leaves]

        def load() -> _runtime.Executable:
            adapt = adapter_for(pairs, leaves[-1].words.stop if leaves else 0)
            geometry = Geometry(
                extra_shared_bytes=build.extra_shared_bytes, is_cooperative=build.is_cooperative
            )
            sizes = build.parameter_bytes, astuple(geometry)
            image = images.image_for(build, target)
            loaded = _runtime.load_cuda(image, build.entry, device, *sizes, adapt)
            if not isinstance(code, TypedCode):
                code.bind(loaded.module, device)
            return loaded

        layout = (given and (given.word, str(given.type)) for given, _ in pairs)
        return self._loaded.get((device, *layout), load)[0]
