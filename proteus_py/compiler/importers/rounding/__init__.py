"""Makes a kernel's PTX say exactly how the user's own machine code rounds.

PTX lets the assembler fuse a product with a sum, and it decides otherwise once an operand is
constant. So its choices are written into the PTX before anything is folded.

    freedom.py     finds the choices, and guesses each
    pinning.py     writes them as instructions that leave no choice
    validation.py  assembles that, compares it with the user's code, and mends wrong guesses
"""

import functools
from dataclasses import replace

from ....core.errors import CompileError
from ....core.native import MachineCode, NativeCode, Reference
from ....ptx import Function, Instruction, Module, parse_module
from ....ptx.floats import is_approximate, is_unrounded, rounded
from ...backends.interface import Backend
from ...backends.nvptx.divisions import expand_divisions
from ...backends.nvptx.jitlink import linker_at
from .freedom import Freedom
from .pinning import pinned
from .validation import UNSURE, match_reference

KERNELS_KEPT = 32


def _opened(function: Function, may_fuse: bool) -> Function:
    """Every product that the assembler may fuse or merge is then a `mul` with no rounding."""
    if not may_fuse and function.is_defined:
        body = [rounded(each) if isinstance(each, Instruction) else each for each in function.body]
        function = function.with_body(body)
    return expand_divisions(function, "mul")


def _running_on(target: str, reference: Reference) -> MachineCode:
    """The driver takes the newest cubin of the GPU's own major version that is not too new."""
    number = int(target.removeprefix("sm_").rstrip("af"))
    fitting = [c for c in reference.machine_code if number // 10 * 10 <= c.architecture <= number]
    if not fitting:
        raise CompileError(
            f"{UNSURE}: it has no machine code for sm_{number}, so the driver decides which "
            f"products fuse; build it with -arch=sm_{number}"
        )
    return max(fitting, key=lambda each: each.architecture)


@functools.lru_cache(KERNELS_KEPT)
def _validated(
    ptx: str, reference: Reference, target: str, tools: tuple[str, str], registers: int
) -> str | CompileError:
    """A worker keeps the result, a refusal too, for the kernel's other candidates."""
    module = parse_module(ptx)
    freedoms = _freedoms(module, reference)
    try:
        code = _running_on(target, reference)
        suffix = module.target.partition(",")[0].lstrip("sm_0123456789")
        options = [f"-maxrregcount={registers}"] * bool(registers)
        built_for = f"sm_{code.architecture}{suffix}"
        match_reference(module, freedoms, code, built_for, linker_at(*tools), options)
    except CompileError as error:
        return error.with_traceback(None)
    return str(_pinned(module, freedoms))


def _freedoms(module: Module, reference: Reference) -> list[Freedom]:
    defined = (each for each in module.functions.values() if each.is_defined)
    return [Freedom(_opened(each, reference.may_fuse), reference.may_fuse) for each in defined]


def _pinned(module: Module, freedoms: list[Freedom]) -> Module:
    functions = {each.function.name: pinned(each) for each in freedoms}
    return replace(module, functions=module.functions | functions)


def _is_exact(module: Module) -> bool:
    instructions = (each for f in module.functions.values() for each in f.instructions())
    return not any(is_unrounded(each) or is_approximate(each) for each in instructions)


def _exist(freedoms: list[Freedom]) -> bool:
    is_stored = any(each.stores_product() for each in freedoms)
    return any(each.exists(is_stored) for each in freedoms)


def has_choices(module: Module, reference: Reference) -> bool:
    return not _is_exact(module) and _exist(_freedoms(module, reference))


def pin_to(reference: Reference, module: Module, registers: int, backend: Backend) -> Module:
    if _is_exact(module):
        return module
    freedoms = _freedoms(module, reference)
    if not reference.is_binding or not _exist(freedoms):
        return _pinned(module, freedoms)
    tools = backend.linker, backend.libraries
    result = _validated(str(module), reference, backend.target, tools, registers)
    if isinstance(result, CompileError):
        raise CompileError(str(result))
    return parse_module(result)


def pin_rounding(module: Module, code: NativeCode, backend: Backend) -> Module:
    """`module` is the code's PTX. It raises CompileError where the user's bits are not sure."""
    return pin_to(code.reference, module, code.max_registers, backend)
