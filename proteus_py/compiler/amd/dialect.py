"""Respells generic IR for AMDGPU, which has its own address spaces and names for scopes."""

import re

from ...core.ir_syntax import NAME

# Without it a function is not inlined into a kernel that flushes denormals.
ANY_DENORMALS = '"denormal-fp-math"="dynamic,dynamic"'

_SCOPES = {
    'syncscope("device")': 'syncscope("agent")',
    'syncscope("block")': 'syncscope("workgroup")',
}
_ALLOCA = re.compile(rf"^ *%({NAME}) = (alloca .*, align \d+)(?!\d|, addrspace)", re.MULTILINE)
_LIFETIME = re.compile(r"^.*\bcall void @llvm\.lifetime\.\w+\.p0\(.*", re.MULTILINE)
_CONSTANT = re.compile(rf"^(@{NAME}) = ((?:[a-z_]+ )*)(?=constant )", re.MULTILINE)
_GLOBAL_OR_TEXT = re.compile(rf'\bc"[^"]*"|(?<!\n)@{NAME}')
_KERNEL = re.compile(r"^define amdgpu_kernel .*?^\}", re.MULTILINE | re.DOTALL)
_END = re.compile(r"call void @llvm\.amdgcn\.endpgm\(\).*\n\s*unreachable")


def _private(alloca: re.Match[str]) -> str:
    own = f"%private.{alloca.start()}"
    return (
        f"{own} = {alloca[2]}, addrspace(5)\n"
        f"%{alloca[1]} = addrspacecast ptr addrspace(5) {own} to ptr"
    )


def respelled(module: str) -> str:
    """A stack is private memory, which the code goes on seeing through flat pointers."""
    for generic, own in _SCOPES.items():
        module = module.replace(generic, own)
    return _ALLOCA.sub(_private, _LIFETIME.sub("", module))  # they take no cast


def _in_constant_memory(module: str) -> str:
    """From there the scalar unit reads a table once for a whole wavefront."""
    names = {name for name, _ in _CONSTANT.findall(module)}

    def use(match: re.Match[str]) -> str:
        return (
            f"addrspacecast (ptr addrspace(4) {match[0]} to ptr)" if match[0] in names else match[0]
        )

    return _CONSTANT.sub(r"\1 = \2addrspace(4) ", _GLOBAL_OR_TEXT.sub(use, module))


def once_inlined(module: str) -> str:
    """For a kernel that has all of its body. A thread that fails returns, since ending the program
    would take the rest of its wavefront with it."""
    return _in_constant_memory(_KERNEL.sub(lambda kernel: _END.sub("ret void", kernel[0]), module))
