"""Where a thread is, and the shape of its launch, as code objects of version 5 read them."""

from collections.abc import Sequence

from ....core import abi
from .dialect import ANY_DENORMALS

Sizes = Sequence[int | None] | None

# By the names of PTX's registers: the type and offset of an argument that the runtime appends.
_HIDDEN = {
    **{f"nctaid.{axis}": ("i32", 4 * number) for number, axis in enumerate(abi.AXES)},
    **{f"ntid.{axis}": ("i16", 12 + 2 * number) for number, axis in enumerate(abi.AXES)},
    "dynamic_smem_size": ("i32", 120),
}
_INTRINSICS = {"tid": "workitem", "ctaid": "workgroup"}

REGISTERS = (*_HIDDEN, *(f"{kind}.{a}" for kind in _INTRINSICS for a in abi.AXES), "laneid")

# What HIP's threadIdx, blockDim and so on call: the product of these registers along one axis.
HIP_FUNCTIONS = {
    "__ockl_get_local_id": ("tid",),
    "__ockl_get_group_id": ("ctaid",),
    "__ockl_get_local_size": ("ntid",),
    "__ockl_get_num_groups": ("nctaid",),
    "__ockl_get_global_size": ("ntid", "nctaid"),
}


def read(name: str) -> list[str]:
    """Lines that leave a register in the i32 of its name."""
    if name == "laneid":
        return [
            "%low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)",
            "%lane = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)",
            "%laneid = and i32 %lane, 31",
        ]
    if name not in _HIDDEN:
        kind, axis = name.split(".")
        return [f"%{name} = call i32 @llvm.amdgcn.{_INTRINSICS[kind]}.id.{axis}()"]
    type_, offset = _HIDDEN[name]
    value = f"{'zext' if type_ == 'i16' else 'bitcast'} {type_} %{name}.read to i32"
    if name == "dynamic_smem_size":  # it is passed only to a kernel that uses that memory
        operands = f"i32 %{name}.read, ptr addrspace(3) @dynamic"
        value = f'call i32 asm "", "=s,0,s"({operands}) nounwind willreturn memory(none)'
    return [
        f"%{name}.all = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()",
        f"%{name}.at = getelementptr inbounds i8, ptr addrspace(4) %{name}.all, i64 {offset}",
        f"%{name}.read = load {type_}, ptr addrspace(4) %{name}.at, !invariant.load !{{}}",
        f"%{name} = {value}",
    ]


def readers() -> str:
    """A function for each register. Our own passes see calls, and LLVM's then inline them."""
    attributes = f"nounwind willreturn memory(none) speculatable {ANY_DENORMALS}"
    return "\n".join(
        f"define internal i32 @read.{name}() {attributes} {{\n"
        + "\n".join([*read(name), f"ret i32 %{name}", "}"])
        for name in REGISTERS
    )


def _known(register: str, axis: str, size: int | None) -> list[str]:
    name = f"{register}.{axis}"
    if size and (register[0] == "n" or size == 1):
        return [f"%{name} = add i32 {size if register[0] == 'n' else 0}, 0"]
    if not size:
        return read(name)
    bound = [f"%{name}.in = icmp ult i32 %{name}, {size}", f"call void @llvm.assume(i1 %{name}.in)"]
    return [*read(name), *bound]


def hip_function(symbol: str, parameter: str, block: Sizes = None, grid: Sizes = None) -> list[str]:
    """The body of one of HIP_FUNCTIONS, with the sizes that are known."""
    cases = " ".join(f"i32 {number}, label %{axis}" for number, axis in enumerate("xy"))
    lines = ["start:", f"switch i32 {parameter}, label %z [{cases}]"]
    for number, axis in enumerate(abi.AXES):
        lines.append(f"{axis}:")
        product = "1"
        for register in HIP_FUNCTIONS[symbol]:
            sizes = block if register.endswith("tid") else grid
            name = f"%{register}.{axis}"
            lines += _known(register, axis, sizes[number] if sizes else None)
            lines += [f"{name}.wide = zext i32 {name} to i64"]
            lines += [f"{name}.product = mul i64 {product}, {name}.wide"]
            product = f"{name}.product"
        lines.append(f"ret i64 {product}")
    return lines
