"""The `__device__` and `__constant__` variables of loaded CUDA.

Each specialization is a module of its own. A variable that nothing changes is copied into each. Any
other is a DeviceVariable, which devices/variables.py keeps for all of them.
"""

from collections.abc import Collection, Iterator, Mapping

from ... import ptx
from ...core.cuda_kernel import CudaKernel, DeviceVariable
from ...core.demangling import demangled
from ...core.errors import CompileError
from ...core.native import CType
from ...ptx.operands import OperandParser
from ...ptx.variables import is_compilers_own, may_be_written

_OF_CLASSES = ("_ZTV", "_ZTT", "_ZTC")  # tables of virtual functions
_BYTE = CType("uint", 1, "unsigned char")


def is_fixed(name: str) -> bool:
    """Whether a variable is a constant that a compiler has made, though PTX does not say so."""
    return is_compilers_own(name) or name.startswith(_OF_CLASSES)


def _lasting(module: ptx.Module, constants: Collection[str]) -> Iterator[ptx.Variable]:
    """Those that outlive a launch, and may change."""
    names = set(map(demangled, constants))
    for each in module.variables.values():
        is_defined = each.space in ("global", "const") and each.linkage != "extern"
        if is_defined and not is_fixed(each.name) and demangled(each.name) not in names:
            yield each


def open_variables(module: ptx.Module) -> list[str]:
    """Those that it leaves for a link input to define."""
    variables = module.variables.values()
    return [each.name for each in variables if each.linkage == "extern" and each.space != "shared"]


def _first_value(variable: ptx.Variable) -> bytes | None:
    """None if it holds an address."""
    size, data = ptx.bits_of(variable.type) // 8, bytearray()
    try:
        items = OperandParser().parse(variable.initializer.strip("{ }"), is_call=False)
    except ptx.ParseError:
        return None
    for item in items:
        if not isinstance(item, ptx.Number):
            return None
        data += (item.value % (1 << 8 * size)).to_bytes(size, "little")
    return bytes(data.rstrip(b"\0"))


def device_variables(
    module: ptx.Module, constants: Collection[str] = (), types: Mapping[str, CType] | None = None
) -> tuple[DeviceVariable, ...]:
    """`constants` are the symbols of those that are declared const."""
    return tuple(
        DeviceVariable(
            demangled(each.name),
            (types or {}).get(each.name) or CType("array", each.size, element=_BYTE),
            each.space == "const",
            value,
        )
        for each in _lasting(module, constants)
        if each.size and (value := _first_value(each)) is not None
    )


def shared_in(excerpt: ptx.Module, kernel: CudaKernel) -> dict[str, int]:
    """For the symbol of each DeviceVariable, its place in the kernel's list. Any other variable
    that may change is refused, since each specialization would have a copy of its own."""
    numbers = {each.name: number for number, each in enumerate(kernel.variables)}
    shared = {}
    for each in _lasting(excerpt, kernel.constants):
        name = demangled(each.name)
        if name in numbers and each.size == kernel.variables[numbers[name]].type.size:
            shared[each.name] = numbers[name]
        elif not each.initializer or may_be_written(excerpt, each.name):
            reason = "starts with an address in it"
            if _first_value(each) is not None:
                reason = f"was not so when it was loaded for {kernel.architecture}"
            raise CompileError(
                f"{kernel.name} may change the variable `{name}`, which {reason}; make it const, "
                "pass it as an argument, or load the source again with -arch in `flags`"
            )
    return shared
