"""Brings the PTX of a kernel to the one kernel form."""

import zlib
from dataclasses import replace

from .... import ptx
from ....core.effort import HIGH
from ....core.errors import CompileError
from ....core.native import ENTRY, NativeCode
from ....ptx.shared_sizes import with_shared_sizes
from ...backends.interface import Backend
from ...code import Code, Context
from ...kernel import Kernel
from ...passes.inlining import force_inlining
from ..native import NativeImporter, entry_of
from ..rounding import pin_rounding
from .ssa import lifted


def read_ptx(native: NativeCode) -> ptx.Module:
    try:
        return ptx.parse_module(zlib.decompress(native.ptx).decode("latin-1"))
    except (zlib.error, ptx.ParseError) as error:
        raise CompileError(f"the PTX of {native.name} cannot be read: {error}") from None


def link_into(code: Code, native: NativeCode, backend: Backend) -> None:
    if native.link:
        from ...linking.bitcode import link_inputs  # most workers never need it

        link_inputs(code, native, backend)


class PtxImporter(NativeImporter):
    def read(self, backend: Backend, context: Context) -> Kernel:
        module = read_ptx(self.native)
        if not ((entry := module.functions.get(self.native.symbol)) and entry.is_defined):
            raise CompileError(f"the PTX of {self.name} does not define `{self.native.symbol}`")
        module = with_shared_sizes(pin_rounding(module, self.native, backend), self.job)
        self.native = native = replace(self.native, directives=entry.directives)
        code = lifted(module, {entry.name: ENTRY}, native.imports, self.name, context)
        link_into(code, native, backend)
        if self.tuning.effort == HIGH:
            force_inlining(entry_of(code.ir), is_gpu=True)
        return replace(self.kernel_of(code, backend), line_info=bool(module.files))
