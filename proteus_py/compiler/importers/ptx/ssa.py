"""Has LLVM read what was lifted, and bring its registers to SSA form."""

from collections.abc import Collection, Mapping

from .... import ptx
from ....core.errors import CompileError
from ...code import Code, Context
from ...passes.poison_guards import DIVISIONS, guard_poison
from .lifting import lift_module
from .writer import Unsupported


def lifted(
    module: ptx.Module,
    exports: Mapping[str, str],
    imports: Collection[str],
    name: str,
    context: Context,
) -> Code:
    """The arguments are those of `lift_module`. `name` is for messages."""
    try:
        code = Code(context, context.targeted(lift_module(module, exports, imports)))
    except (Unsupported, ptx.ParseError) as error:
        raise CompileError(f"the PTX of {name} has what cannot be imported: {error}") from None
    code.run("sroa", "simplify_cfg")
    guard_poison(code.ir, is_gpu=True, operations=DIVISIONS)
    return code
