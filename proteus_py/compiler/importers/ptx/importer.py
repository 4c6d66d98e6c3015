"""Brings the PTX of a kernel to the one kernel form."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import replace

from .... import ptx
from ....core.errors import CompileError
from ....core.native import ENTRY, NativeCode
from ...backends.interface import Backend
from ...code import Code, Context
from ...kernel import Kernel
from ...passes.poison_guards import DIVISIONS, guard_poison
from ..native import NativeImporter
from ..rounding import pin_rounding
from .lifting import lift_module
from .writer import Unsupported


def read_ptx(native: NativeCode) -> ptx.Module:
    try:
        return ptx.parse_module(zlib.decompress(native.ptx).decode("latin-1"))
    except (zlib.error, ptx.ParseError) as error:
        raise CompileError(f"the PTX of {native.name} cannot be read: {error}") from None


def lifted(
    module: ptx.Module,
    exports: Mapping[str, str],
    imports: Collection[str],
    name: str,
    context: Context,
) -> Code:
    """As `lift_module`, with its registers in SSA form. `name` is for messages."""
    try:
        code = Code(context, context.targeted(lift_module(module, exports, imports)))
    except (Unsupported, ptx.ParseError) as error:
        raise CompileError(f"the PTX of {name} has what cannot be imported: {error}") from None
    code.run("sroa", "simplify_cfg")
    guard_poison(code.ir, is_gpu=True, operations=DIVISIONS)
    return code


class PtxImporter(NativeImporter):
    def read(self, backend: Backend, context: Context) -> Kernel:
        module = read_ptx(self.native)
        if not ((entry := module.functions.get(self.native.symbol)) and entry.is_defined):
            raise CompileError(f"the PTX of {self.name} does not define `{self.native.symbol}`")
        module = pin_rounding(module, self.native, backend)
        self.native = native = replace(self.native, directives=entry.directives)
        code = lifted(module, {entry.name: ENTRY}, native.imports, self.name, context)
        return replace(self.kernel_of(code), line_info=bool(module.files))
