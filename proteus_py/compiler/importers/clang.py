"""Imports the bitcode that clang or flang made of a function.

The generic code is simplified first, much as in the program's own build. That settles how it
rounds, and leaves plain loads in the entry point in place of C++'s layers of closures and copies.
"""

from ...core.effort import HIGH
from ...core.errors import CompileError
from ...core.native import ENTRY, NativeCode
from ...ir import Module
from ..backends.interface import Backend
from ..code import Code, Context
from ..kernel import Kernel
from ..optimizer import simplify
from ..passes.float_guards import guard_floats
from ..passes.half_overflows import keep_half_overflows
from ..passes.import_table import declare_imports
from ..passes.inlining import allow_optimizing, force_inlining
from ..passes.linkage import drop_lists, drop_locality
from ..passes.math_calls import release_math, simplified_around_math
from ..passes.pin_fusions import has_contraction, keep_unoptimized_apart, pin_fusions
from ..passes.poison_guards import guard_poison
from ..passes.pragmas import hold_pragmas, release_pragmas
from ..passes.shared_arrays import hide_shared_arrays
from .native import NativeImporter, entry_of


def _make_entry(module: Module, native: NativeCode) -> None:
    """If the function calls itself, with other arguments, the entry point is a copy."""
    original = module.function(native.symbol)
    if not (original and original.is_defined):
        raise CompileError(f"the bitcode of {native.name} does not define `{native.symbol}`")
    if original.users:
        module.add(original.clone(ENTRY)[0])
    else:
        original.rename(ENTRY)
    entry_of(module).linkage = "external"
    # An import may have a body, for LLVM to look into. Its address stays the program's.
    for value in filter(None, map(module.globals.get, native.imports)):
        if value.is_defined:
            value.linkage = "available_externally"


def _guard(module: Module, native: NativeCode, folds_any: bool, is_unoptimized: bool) -> None:
    guard_poison(module, native.is_kernel)
    if native.is_kernel or native.fastmath:
        return
    places = [fold.place for fold in native.folds if fold.place]
    folded = {fold.argument for fold in native.folds}  # a struct passed by value is a pointer too
    folded.update(place.root for place in places if isinstance(place.root, int))
    if folds_any:
        folded.update(range(len(native.argument_sizes)))
    guard_floats(module, folded, any(len(place.offsets) > 1 for place in places), is_unoptimized)


def read_native(native: NativeCode, backend: Backend, context: Context) -> Code:
    """Its module as it was built, with the function as ENTRY."""
    code = Code(context, native.bitcode)
    if (triple := code.llvm.triple).partition("-")[0] != context.machine.triple.partition("-")[0]:
        raise CompileError(f"{native.name} was built for {triple}; build it again")
    if native.is_kernel:
        code.llvm.data_layout = str(context.machine.target_data)
    if native.link or native.externals:
        from ..linking.bitcode import link_inputs

        link_inputs(code, native, backend)
    module = code.ir
    drop_lists(module)
    drop_locality(module)
    _make_entry(module, native)
    hide_shared_arrays(module)
    hold_pragmas(module)
    keep_half_overflows(module)
    if native.is_kernel:
        declare_imports(module, native)
    backend.open_native(entry_of(module), native)
    return code


def settled(
    code: Code, native: NativeCode, backend: Backend, effort: str, folds_any: bool = False
) -> Code:
    """Brings what `read_native` gave to a form that has the same answers whatever is folded.
    `folds_any` is for a caller that may fold what any pointer points to. Consumes `code`."""
    if not native.is_kernel:
        keep_unoptimized_apart(code.ir)
    contracts, is_unoptimized = has_contraction(code.ir), allow_optimizing(code.ir)
    fusing = backend, contracts, native.fastmath
    guards_first = is_unoptimized and not native.is_kernel
    if guards_first:  # even the source's own constants were not folded
        code.run("sroa")
        pin_fusions(code.ir, *fusing)
        _guard(code.ir, native, folds_any, is_unoptimized)
    code.internalize([ENTRY])
    backend.link_math(code, precise_sqrt=False)  # clang's sqrtf is approximate on a GPU
    code = simplified_around_math(code)
    pin_fusions(code.ir, *fusing)
    inlines = effort == HIGH and force_inlining(entry_of(code.ir), native.is_kernel)
    backend.settle_native(code.ir)
    if not guards_first:
        _guard(code.ir, native, folds_any, is_unoptimized)
    if inlines:
        simplify(code)
    release_math(code.ir)
    release_pragmas(code.ir)
    return code


class ClangImporter(NativeImporter):
    def read(self, backend: Backend, context: Context) -> Kernel:
        code = read_native(self.native, backend, context)
        return self.kernel_of(settled(code, self.native, backend, self.tuning.effort), backend)
