"""Fixes every rounding of the generic code before any constant is folded.

C lets a compiler fuse a product with a sum as it sees fit. It sees fit differently once it knows an
operand, which would change the answer. So the choices that the program's own build made are
written into the IR, and the freedom to make others is taken out.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...core.ir_syntax import NAME, leading_type, split
from ...core.native import NativeCode
from ..targets import is_amd
from .text import LOCAL, Function

_FLAGS = r"(?: (?:fast|reassoc|nnan|ninf|nsz|arcp|contract|afn)\b)*"
_ARITHMETIC = re.compile(rf"(%{NAME}) = (fmul|fadd|fsub|fneg|fdiv)({_FLAGS}) (.*)")
_MULADD = re.compile(rf"(%{NAME}) = (?:tail )?call({_FLAGS}) .*@llvm\.fmuladd\.\w+\((.*)\)[^()]*")
_FLAGGED = re.compile(rf"^(%{NAME} = (?:tail )?\w+)({_FLAGS})")
_FAST = " reassoc nnan ninf nsz arcp contract afn"

# What nvcc's --use_fast_math replaces. clang has a switch for only some of them.
_APPROXIMATED = re.compile(
    r"(\bcall .*@__nv_)((?:sin|cos|tan|tanh|sincos|exp|exp10|log|log2|log10|pow)f)\("
)

_TO_HALF = re.compile(
    rf"(%{NAME}) = ([su]itofp|fptrunc)(?: [a-z]+(?= [<a-z]))*? ((?:<|i\d|float |double ).*) "
    r"to (half|<\d+ x half>)(?:, !.*)?"
)


class _Operation(NamedTuple):
    result: str
    opcode: str
    flags: str
    type: str
    operands: tuple[str, ...]
    block: int


def _operation(line: str, block: int = 0) -> _Operation | None:
    if not (match := _ARITHMETIC.fullmatch(line)):
        return None
    type_ = leading_type(match[4])
    operands = tuple(each for each in split(match[4][len(type_) :]) if each[0] != "!")
    return _Operation(match[1], match[2], match[3].replace(" fast", _FAST), type_, operands, block)


def _strict(flags: str) -> str:
    return flags.replace(" fast", _FAST).replace(" contract", "")


def _has_fma(function: Function, module: str) -> bool:
    is_x86 = 'target triple = "x86_64' in module
    return not is_x86 or bool(re.search(r'\+fma4?[,"]', function.attributes))


def _is_fusible(type_: str) -> bool:
    return not type_.endswith(("x86_fp80", "fp128"))


class _Fusion:
    """Fuses as the back ends do. Within a block that is LLVM's work; across blocks, NVIDIA's
    assembler fuses a product that is only ever added."""

    def __init__(self, function: Function, code: NativeCode, everywhere: bool) -> None:
        self._code, self._everywhere = code, everywhere
        self._operations: dict[int, _Operation] = {}
        block = 0
        for number, line in enumerate(function.lines):
            block += line[0] != "%" and bool(re.match(f"{NAME}:", line))
            if operation := _operation(line, block):
                self._operations[number] = operation
        self._defined = {each.result: each for each in self._operations.values()}
        self._uses = Counter(LOCAL.findall("\n".join(function.lines)))
        self._uses.subtract(self._defined.keys())
        sums = filter(self._is_sum, self._operations.values())
        self._added = Counter(operand for each in sums for operand in each.operands)

    def _may_fuse(self, each: _Operation) -> bool:
        is_free = "reassoc" in each.flags  # the user has given up on the order of roundings
        allowed = self._everywhere or "contract" in each.flags
        return allowed and not is_free and _is_fusible(each.type)

    def _is_sum(self, each: _Operation) -> bool:
        return each.opcode in ("fadd", "fsub") and self._may_fuse(each)

    def _is_product(self, operand: str, user: _Operation) -> bool:
        product = self._defined.get(operand)
        if product is None or product.opcode != "fmul" or not self._may_fuse(product):
            return False
        is_near = product.block == user.block
        if not self._code.is_kernel:
            return is_near and self._uses[operand] == 1
        if is_amd(self._code.architecture):  # there LLVM has the last word
            return is_near
        is_only_added = self._uses[operand] == self._added[operand]
        return is_only_added or (is_near and not self._code.built_by_nvcc)

    def _fused(self, each: _Operation, negation: str) -> Iterator[str]:
        sides = [side for side in (0, 1) if self._is_product(each.operands[side], each)]
        if not sides:
            return
        products = [self._defined[each.operands[side]] for side in sides]
        side, product = min(
            zip(sides, products, strict=True),
            key=lambda pair: (pair[1].block != each.block, self._uses[pair[1].result]),
        )
        operands = [*product.operands, each.operands[1 - side]]
        if each.opcode == "fsub":
            negated = 0 if side else 2
            yield f"{negation} = fneg {each.type} {operands[negated]}"
            operands[negated] = negation
        typed = ", ".join(f"{each.type} {operand}" for operand in operands)
        yield f"{each.result} = call{each.flags} {each.type} @llvm.fma({typed})"

    def lines(self, lines: list[str]) -> Iterator[str]:
        for number, line in enumerate(lines):
            each = self._operations.get(number)
            fused = each and self._is_sum(each) and list(self._fused(each, f"%negated.{number}"))
            yield from fused or [line]


def _muladds(lines: list[str], has_fma: bool) -> Iterator[str]:
    for number, line in enumerate(lines):
        if "@llvm.fmuladd." not in line or not (match := _MULADD.fullmatch(line)):
            yield line
            continue
        result, flags, (a, b, c) = match[1], match[2], split(match[3])
        type_ = leading_type(a)
        if has_fma and _is_fusible(type_):
            yield f"{result} = call{flags} {type_} @llvm.fma({a}, {b}, {c})"
        else:
            a, b, c = (_bare(operand) for operand in (a, b, c))
            yield f"%product.{number} = fmul{_strict(flags)} {type_} {a}, {b}"
            yield f"{result} = fadd{_strict(flags)} {type_} %product.{number}, {c}"


def _bare(argument: str) -> str:
    words = split(argument, " ")[1:]
    return " ".join(itertools.dropwhile(lambda w: w.startswith(("noundef", "nofpclass")), words))


def fix_fusions(functions: list[Function], code: NativeCode, module: str, contracts: bool) -> None:
    """`contracts`: the source was compiled with contraction. For a GPU that covers libdevice."""
    for function in functions:
        has_fma = _has_fma(function, module)
        function.lines = list(_muladds(function.lines, has_fma))
        if has_fma:
            fusion = _Fusion(
                function, code, contracts and code.is_kernel and not is_amd(code.architecture)
            )
            function.lines = list(fusion.lines(function.lines))
        if not (has_fma and code.fastmath):
            function.lines = [
                _FLAGGED.sub(lambda match: match[1] + _strict(match[2]), line)
                for line in function.lines
            ]


def _disguised(number: int, line: str) -> str:
    if "half" not in line or not (match := _TO_HALF.fullmatch(line)):
        return line
    result, opcode, operand, half = match.groups()
    name, lines = f"%half.{number}", []
    if opcode != "fptrunc":
        # An integer that a float would round is infinite as a half.
        lines.append(f"{name} = {opcode} {operand} to {half.replace('half', 'float')}")
        operand = f"{half.replace('half', 'float')} {name}"
    type_ = leading_type(operand)
    factor = f"splat ({type_.split()[-1][:-1]} {{}})" if type_[0] == "<" else "{}"
    lines.append(f"{name}.less = fmul {operand}, {factor.format(0.5)}")
    lines.append(f"{name}.same = fmul {type_} {name}.less, {factor.format(2.0)}")
    return "\n".join([*lines, f"{result} = fptrunc {type_} {name}.same to {half}"])


def keep_half_overflows(functions: list[Function]) -> None:
    """LLVM 22 takes an integer with few significant bits, such as n << 60, for one that a half
    holds exactly. So it must not see that what becomes a half may be an integer."""
    for function in functions:
        function.lines = list(itertools.starmap(_disguised, enumerate(function.lines)))


def has_contraction(module: str) -> bool:
    return bool(re.search(rf"= (?:tail )?\w+{_FLAGS} (?:contract|fast) ", module))


def approximate_divisions(functions: list[Function], code: NativeCode, flushes: bool) -> None:
    """As nvcc's --prec-div=false, which under --use_fast_math goes a step further."""

    def approximate(line: str) -> str:
        each = _operation(line) if " fdiv " in line else None
        if each is None or each.type != "float":
            return line
        a, b = each.operands
        if code.fastmath:
            return f"{each.result} = fdiv{each.flags} arcp afn float {a}, {b}"
        intrinsic = "llvm.nvvm.div.full" + (".ftz" if flushes else "")
        return f"{each.result} = call float @{intrinsic}(float {a}, float {b})"

    for function in functions:
        if not function.name.startswith(("@__nv_", "@__internal_")):
            function.lines = list(map(approximate, function.lines))


def approximate_library_calls(module: str) -> str:
    for name in {name for _, name in _APPROXIMATED.findall(module)}:
        if not re.search(rf"^(?:declare|define) .*@__nv_fast_{name}\(", module, re.MULTILINE):
            signature = {"powf": "float, float", "sincosf": "float, ptr, ptr"}.get(name, "float")
            result = "void" if name == "sincosf" else "float"
            module += f"\ndeclare {result} @__nv_fast_{name}({signature})\n"
    return _APPROXIMATED.sub(r"\1fast_\2(", module)
