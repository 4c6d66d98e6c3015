"""Picks the way to call a native function. A language's module is imported when it is first met."""

from ..core.native import NativeCode
from .native import NativeFunction


def native_function(builds: tuple[NativeCode, ...]) -> NativeFunction:
    if builds[0].procedure:
        from .fortran import FortranProcedure

        return FortranProcedure(builds[0])
    if builds[0].bitcode:
        return NativeFunction(builds)
    from .cuda import CudaFunction

    return CudaFunction(builds)
