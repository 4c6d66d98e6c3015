"""Fixes which products fuse with a sum, before any constant is folded.

C lets a compiler fuse them as it sees fit. It sees fit differently once it knows an operand, which
would change the answer. So the choices that the program's own build made are written into the IR,
and the freedom to make others is taken out.
"""

from collections import Counter

from ...ir import Builder, Call, Function, Instruction, Module, Value, types
from ..backends.interface import Backend, Product


def has_contraction(module: Module) -> bool:
    """Whether the source was compiled with leave to fuse across statements."""
    return any(function.has_flag("contract") for function in module.definitions)


def _strict(flags: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(flag for flag in flags if flag != "contract")


def keep_unoptimized_apart(module: Module) -> None:
    """With -O0, a CPU's back end makes no use of the leave to fuse."""
    for function in module.definitions:
        for each in function.instructions() if "optnone" in function.attributes else ():
            if each.opcode == "fmul":
                each.flags = _strict(each.flags)


def _is_fusible(each: Instruction) -> bool:
    return each.type.scalar.bits <= types.DOUBLE.bits


def _fma(build: Builder, each: Instruction, *operands: Value) -> Instruction:
    made = build.intrinsic("llvm.fma", each.type, *operands)
    made.flags = each.flags
    return made


def _decide_muladd(each: Call, build: Builder, has_fma: bool) -> None:
    a, b, c = each.arguments
    if has_fma and _is_fusible(each):
        each.substitute(_fma(build, each, a, b, c))
    else:
        product = build.binary("fmul", a, b, *_strict(each.flags))
        each.substitute(build.binary("fadd", product, c, *_strict(each.flags)))


class _Fusion:
    def __init__(self, function: Function, backend: Backend, everywhere: bool) -> None:
        self._module, self._backend = function.module, backend
        self._everywhere = everywhere
        instructions = function.instructions()
        self._sums = [each for each in instructions if self._may_fuse(each, "fadd", "fsub")]
        self._uses = Counter(operand for each in instructions for operand in each.operands)
        self._added = Counter(operand for each in self._sums for operand in each.operands)

    def _may_fuse(self, each: Instruction, *opcodes: str) -> bool:
        is_free = "reassoc" in each.flags  # the user has given up on the order of roundings
        allowed = self._everywhere or "contract" in each.flags
        return each.opcode in opcodes and allowed and not is_free and _is_fusible(each)

    def _fused_side(self, total: Instruction) -> tuple[int, Instruction] | None:
        """Where both operands would fuse, the back ends take the nearer and less used."""
        sides = [
            (side, each)
            for side, each in enumerate(total.operands)
            if isinstance(each, Instruction)
            and self._may_fuse(each, "fmul")
            and self._backend.fuses(
                Product(each.block is total.block, self._uses[each], self._added[each])
            )
        ]
        return min(
            sides, key=lambda s: (s[1].block is not total.block, self._uses[s[1]]), default=None
        )

    def apply(self) -> None:
        for total in self._sums:
            if chosen := self._fused_side(total):
                (side, product), build = chosen, Builder.before(self._module, total)
                operands = [*product.operands, total.operands[1 - side]]
                if total.opcode == "fsub":
                    negated = 0 if side else 2
                    operands[negated] = build.unary("fneg", operands[negated])
                total.substitute(_fma(build, total, *operands))


def pin_fusions(module: Module, backend: Backend, contracts: bool, fastmath: bool = False) -> None:
    """`contracts` is what `has_contraction` said of the source, before any library joined it."""
    for function in module.definitions:
        if not (function.mentions("fmul") or function.has_flag("contract")):
            continue
        has_fma = backend.has_fma(function)
        for each in function.instructions():
            if isinstance(each, Call) and each.operation == "llvm.fmuladd":
                _decide_muladd(each, Builder.before(module, each), has_fma)
        if has_fma:
            _Fusion(function, backend, contracts and backend.fuses_libraries).apply()
        for each in () if has_fma and fastmath else function.instructions():
            if each.flags:
                each.flags = _strict(each.flags)
