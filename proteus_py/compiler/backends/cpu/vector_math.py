"""Defines the math functions of Python kernels from their formulas.

The optimizer sees each as a pure call that has a form for every width of vector, so it can hoist,
merge and vectorize it, and spends no time on its body. Then the forms that it chose are written.
"""

import struct

from .... import ir
from ....ir import Function, Module
from ...code import Code
from ...elementary import formula
from ...elementary.terms import DOUBLE, FLOAT, Term
from ...optimizer import inline_marked

PREFIX = "cpu.math."  # which the name, the size of float and the number of lanes follow

_KEPT = "cpu.kept"
_WIDTHS = (2, 4, 8, 16)
_MOST_INLINED = 48  # calls. More would cost compile time, and gain little beside each other
_CASTS = ("bitcast", "fpext", "fptrunc")


def symbol_of(name: str, bits: int) -> str:
    return f"{PREFIX}{name}.{bits}.1"


def _forms_in(module: Module) -> list[Function]:
    return [each for each in module.functions if each.name.startswith(PREFIX)]


def offer_vector_forms(module: Module) -> None:
    offered = []
    for scalar in _forms_in(module):
        count, entries = len(scalar.parameters), []
        for lanes in _WIDTHS:
            name, type_ = f"{scalar.name[:-1]}{lanes}", ir.types.vector(lanes, scalar.result)
            module.declare(name, type_, [type_] * count, scalar.attributes.text)
            entries.append(f"_ZGV_LLVM_N{lanes}{'v' * count}_{scalar.name}({name})")
            offered.append(f"ptr @{name}")
        # With `nobuiltin`, the vectorizer would not look at the forms.
        scalar.attributes -= ("nobuiltin",)
        scalar.attributes += ir.Attributes.string("vector-function-abi-variant", ",".join(entries))
    ir.parse_into(module, f"@{_KEPT} = constant [{len(offered)} x ptr] [{', '.join(offered)}]")


class _Writer:
    """Writes the body of one form."""

    def __init__(self, module: Module, lanes: int) -> None:
        self._module, self._lanes = module, lanes
        self._known: dict[Term, str] = {}
        self._block, self.lines = "start", ["start:"]

    def type(self, scalar: str) -> str:
        return scalar if self._lanes == 1 else f"<{self._lanes} x {scalar}>"

    def typed(self, term: Term) -> str:
        return f"{self.type(term.type)} {self._value(term)}"

    def _add(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def _start(self, block: str) -> None:
        self._block = block
        self.lines.append(f"{block}:")

    def _constant(self, term: Term) -> str:
        is_float = term.type in (FLOAT, DOUBLE)
        text = f"0x{struct.pack('>d', term.detail).hex().upper()}" if is_float else str(term.detail)
        return text if self._lanes == 1 else f"splat ({term.type} {text})"

    def _rarely(self, condition: Term, rare: Term, usual: Term) -> str:
        otherwise, some = self._value(usual), self._value(condition)
        if self._lanes > 1:
            some = self._add(f"call i1 @llvm.vector.reduce.or({self.typed(condition)})")
        before, known, number = self._block, dict(self._known), len(self.lines)
        odds = self._module.metadata.add(['!"branch_weights"', "i32 1", "i32 200"])
        self.lines.append(f"br i1 {some}, label %rare{number}, label %join{number}, !prof {odds}")
        self._start(f"rare{number}")
        chosen = self._add(f"select {', '.join(map(self.typed, (condition, rare, usual)))}")
        self.lines.append(f"br label %join{number}")
        edges = f"[{otherwise}, %{before}], [{chosen}, %{self._block}]"
        self._known = known
        self._start(f"join{number}")
        return self._add(f"phi {self.type(usual.type)} {edges}")

    def _in_library(self, call: Term) -> str:
        """The C library's function, or one that applies it to each lane."""
        scalar, count = ir.parse_type(call.type), len(call.operands)
        self._module.declare(call.detail, scalar, [scalar] * count, "nobuiltin nounwind")
        name, type_ = f"cpu.each.{call.detail}.{self._lanes}", self.type(call.type)
        if self._lanes > 1 and not self._module.function(name):
            ir.parse_into(self._module, _each_lane(name, call, type_, self._lanes))
        return name if self._lanes > 1 else str(call.detail)

    def _value(self, term: Term) -> str:
        if term not in self._known:
            value = self._written(term)
            self._known[term] = value
        return self._known[term]

    def _written(self, term: Term) -> str:
        operation, type_ = term.operation, self.type(term.type)
        if operation == "constant":
            return self._constant(term)
        if operation == "argument":  # a lane that is left out may hold poison
            return self._add(f"freeze {type_} %a{term.detail}")
        if operation == "rarely":
            return self._rarely(*term.operands)
        operands = ", ".join(map(self.typed, term.operands))
        if operation == "call" or operation.startswith("llvm."):
            callee = self._in_library(term) if operation == "call" else operation
            return self._add(f"call {type_} @{callee}({operands})")
        if operation in _CASTS:
            return self._add(f"{operation} {operands} to {type_}")
        if len(term.operands) == 2:
            operands = f"{self.typed(term.operands[0])}, {self._value(term.operands[1])}"
        return self._add(f"{operation} {operands}")


def _parameters(type_: str, count: int) -> str:
    return ", ".join(f"{type_} %a{number}" for number in range(count))


def _each_lane(name: str, call: Term, vector: str, lanes: int) -> str:
    numbers = range(len(call.operands))
    parts = "\n".join(f"%x{n} = extractelement {vector} %a{n}, i32 %lane" for n in numbers)
    return f"""
define internal {vector} @{name}({_parameters(vector, len(numbers))}) noinline nounwind {{
start:
br label %next
next:
%lane = phi i32 [0, %start], [%following, %next]
%before = phi {vector} [poison, %start], [%after, %next]
{parts}
%y = call {call.type} @{call.detail}({", ".join(f"{call.type} %x{n}" for n in numbers)})
%after = insertelement {vector} %before, {call.type} %y, i32 %lane
%following = add i32 %lane, 1
%more = icmp ult i32 %following, {lanes}
br i1 %more, label %next, label %done
done:
ret {vector} %after
}}"""


def _define(declared: Function, is_inlined: bool) -> None:
    module = declared.module
    name, bits, lanes = declared.name.removeprefix(PREFIX).split(".")
    writer = _Writer(module, int(lanes))
    result = writer.typed(formula(name, int(bits)))
    type_, own = declared.result.text, f"{declared.name}.own"
    header = f"define internal {type_} @{own}({_parameters(type_, len(declared.parameters))})"
    body = "\n".join([*writer.lines, f"ret {result}"])
    inlining = "alwaysinline" if is_inlined else "noinline"
    ir.parse_into(module, f"{header} {inlining} nounwind {{\n{body}\n}}")
    module.merge(declared, own)


def define_forms(code: Code) -> None:
    module = code.ir
    module.globals[_KEPT].erase()
    calls = {each: len(each.calls()) for each in _forms_in(module)}
    is_inlined = sum(calls.values()) <= _MOST_INLINED
    for form, count in calls.items():
        if count:
            _define(form, is_inlined)
        else:
            form.erase()
    inline_marked(code)
