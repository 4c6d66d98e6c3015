"""The size that each `proteus::shared_array` asks for, as a formula of a launch's values.

The user's PTX has only the array, at its default size. The formulas come from a second compile, in
which each request is an instruction of its own.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from ..core.directives import true_sizes
from ..core.job import Job
from ..core.native import DEVICE_SERVICES, Formula, NativeCode
from .module import Function, Module
from .operands import Address, Number, Operand, names_in
from .statements import Instruction, Statement, Variable, bits_of

REQUEST = "proteus_shared_array"  # its operands are the array's address and its size in bytes

_MOST_TERMS = 64
_MOST_BYTES = 1 << 20  # a greater size is one that wrapped, in a branch that this launch skips
_LAUNCH_SIZES = tuple(f"%{name}.{axis}" for name in ("ntid", "nctaid") for axis in "xyz")


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_OPERATIONS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("mov", "cvt", "ld"), int),
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "xor", "abs")},
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "min": min,
    "max": max,
    "mad": lambda a, b, c: a * b + c,
    "shl": lambda a, b: a << min(b % (1 << 32), 64),
    "shr": lambda a, b: a >> min(b % (1 << 32), 64),
    "div": _quotient,
    "rem": lambda a, b: a - b * _quotient(a, b),
}


class NoFormula(Exception):
    pass


def _is_integer(modifier: str) -> bool:
    return modifier[0] in "bsu" and modifier[1:].isdecimal()


class Formulas:
    """Of the registers of one function."""

    def __init__(self, function: Function) -> None:
        self._parameters = [each.name for each in function.parameters if function.is_kernel]
        self._all, self._terms = defaultdict[str, list[Instruction]](list), 0
        for each in function.instructions():
            if (
                each.operands
                and each.opcode != REQUEST
                and not isinstance(each.operands[0], Address)
            ):
                for name in names_in(each.operands[0]):
                    self._all[name].append(each)

    def _only(self, register: Operand) -> Instruction:
        found = self._all.get(str(register), [])
        self._terms += 1
        if len(found) != 1 or found[0].guard or self._terms > _MOST_TERMS:
            raise NoFormula
        return found[0]

    def variable(self, address: Operand) -> str:
        self._terms = 0
        while str(address) in self._all:
            if (each := self._only(address)).opcode not in ("mov", "cvt", "cvta"):
                raise NoFormula
            address = each.operands[1]
        return str(address)

    def formula(self, value: Operand) -> Formula:
        if isinstance(value, Number) and not value.float_bits:
            return Formula("number", numbers=(value.value,))
        if value in _LAUNCH_SIZES:
            return Formula(str(value))
        each = self._only(value)
        result, *sources = each.operands
        if each.mnemonic.startswith("ld.param.") and _is_integer(type_ := each.modifiers[-1]):
            if not isinstance(at := sources[0], Address) or at.base not in self._parameters:
                raise NoFormula
            size = bits_of(type_) // 8
            offset = at.offset + size * [*names_in(result)].index(str(value))
            read = Formula("parameter", numbers=(self._parameters.index(at.base), offset, size))
            return Formula(f"ld.{type_}", (read,))
        is_plain = all(_is_integer(m) or m in ("lo", "hi", "wide") for m in each.modifiers)
        if each.opcode not in _OPERATIONS or not is_plain or result != value:
            raise NoFormula
        return Formula(each.mnemonic, tuple(map(self.formula, sources)))


def _shared_variables(module: Module, functions: list[Function]) -> set[str]:
    own = (each for function in functions for each in function.body if isinstance(each, Variable))
    return {each.name for each in (*module.variables.values(), *own) if each.space == "shared"}


def requested_sizes(marked: Module, kernel: str) -> tuple[tuple[str, Formula], ...]:
    """Each request of the kernel, with its array. An array is left out unless all of its requests
    are known."""
    reached = [marked.functions[n] for n in marked.reached_from(kernel) if n in marked.functions]
    if any(not (each.is_defined or each.name in DEVICE_SERVICES) for each in reached):
        return ()
    shared, found, unknown = _shared_variables(marked, reached), [], set()
    for function in reached:
        requests = [each.operands for each in function.instructions() if each.opcode == REQUEST]
        definitions = Formulas(function)
        for address, size in requests:
            variable = ""
            try:
                variable = definitions.variable(address)
                found.append((variable, definitions.formula(size)))
            except NoFormula:
                unknown.add(variable)
            if variable not in shared:
                return ()
    return tuple(dict.fromkeys(each for each in found if each[0] not in unknown))


def _as(type_: str, value: int, widening: int = 1) -> int:
    bits = bits_of(type_) * widening
    value %= 1 << bits
    return value - (value >> bits - 1 << bits) * (type_[0] == "s")


def _folded(job: Job[NativeCode], argument: int, offset: int, size: int) -> int:
    for fold, fact in zip(job.code.folds, job.facts, strict=True):
        start, value = offset - fold.offset, fact.constant or b""
        if fold.argument == argument and not fold.indirect and 0 <= start <= len(value) - size:
            return int.from_bytes(value[start : start + size], "little")
    raise NoFormula


def _value(formula: Formula, job: Job[NativeCode]) -> int:
    opcode, *modifiers = formula.operation.split(".")
    if opcode == "number":
        return formula.numbers[0]
    if opcode == "parameter":
        return _folded(job, *formula.numbers)
    if formula.operation in _LAUNCH_SIZES:
        block, grid = true_sizes(job.code.directives, job.shape.block, job.shape.grid)
        sizes = (*(block or (None,) * 3), *grid)
        if (size := sizes[_LAUNCH_SIZES.index(formula.operation)]) is None:
            raise NoFormula
        return size
    type_, widening = modifiers[-1], 2 if "wide" in modifiers else 1
    values = [_value(each, job) for each in formula.operands]
    values[:2] = (_as(type_, each) for each in values[:2])
    if "hi" in modifiers:
        return _as(type_, (values[0] * values[1] >> bits_of(type_)) + sum(values[2:]))
    try:
        return _as(modifiers[0 if opcode == "cvt" else -1], _OPERATIONS[opcode](*values), widening)
    except ZeroDivisionError:
        raise NoFormula from None


def _sizes(job: Job[NativeCode]) -> Iterator[tuple[str, int]]:
    for name in dict(job.code.shared_sizes):
        formulas = (formula for own, formula in job.code.shared_sizes if own == name)
        try:
            size = max(_as("u64", _value(each, job)) for each in formulas)
        except NoFormula:
            continue
        if size <= _MOST_BYTES:
            yield name, max(size, 1)


def with_shared_sizes(module: Module, job: Job[NativeCode]) -> Module:
    """Each array whose size the job's values decide has that size."""
    if not (sizes := dict(_sizes(job))):
        return module

    def sized(each: Variable) -> Variable:
        is_asked = each.space == "shared" and each.name in sizes and each.type == "b8"
        return replace(each, dimensions=(sizes[each.name],)) if is_asked else each

    def body_of(function: Function) -> list[Statement]:
        return [sized(each) if isinstance(each, Variable) else each for each in function.body]

    functions = {
        name: each.with_body(body_of(each)) if each.is_defined else each
        for name, each in module.functions.items()
    }
    variables = {name: sized(each) for name, each in module.variables.items()}
    return replace(module, functions=functions, variables=variables)
