"""Writes a module as text that LLVM reads. What was never parsed is written as it came."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from .attributes import Attributes
from .instructions import FLOAT_BINARY, INTEGER_BINARY, Call, Instruction, Unknown
from .module import Function, Global, Module, Variable
from .syntax import quoted, references
from .types import VOID
from .values import CASTS, Expression, Value


def _words(*words: object) -> str:
    return " ".join([str(word) for word in words if word])


def _listed(values: Iterable[Value]) -> str:
    return ", ".join([f"{each.type.text} {each.spelling}" for each in values])


def _binary(each: Instruction) -> str:
    a, b = each.operands
    return f"{a.type.text} {a.spelling}, {b.spelling}"


def _phi(each: Instruction) -> str:
    edges = (f"[ {value.spelling}, {block.spelling} ]" for value, block in each.incoming)
    return f"{each.type.text} {', '.join(edges)}"


def _switch(each: Instruction) -> str:
    cases = (_listed(each.operands[n : n + 2]) for n in range(2, len(each.operands), 2))
    return f"{_listed(each.operands[:2])} [ {' '.join(cases)} ]"


_OPERANDS: dict[str, Callable[[Instruction], str]] = {
    **dict.fromkeys(INTEGER_BINARY | FLOAT_BINARY | {"icmp", "fcmp"}, _binary),
    **dict.fromkeys(CASTS, lambda each: f"{each.operands[0].typed} to {each.type.text}"),
    "load": lambda each: f"{each.type.text}, {each.operands[0].typed}",
    "getelementptr": lambda each: f"{each.element.text}, {_listed(each.operands)}",
    "alloca": lambda each: ", ".join([each.element.text, *(n.typed for n in each.operands)]),
    "ret": lambda each: _listed(each.operands) or "void",
    "phi": _phi,
    "switch": _switch,
}


def _name_values(function: Function) -> None:
    """Gives each local value a spelling of its own."""
    number, taken = 0, set[str]()
    values: list[Value] = list(function.parameters)
    for block in function.blocks:
        values.append(block)
        values += [each for each in block if each.type is not VOID]
    for value in values:
        if not (name := value.name):
            value.spelling = f"%{number}"
            number += 1
            continue
        while name in taken:
            name = f'{name[:-1]}.{len(taken)}"' if name[-1] == '"' else f"{name}.{len(taken)}"
        taken.add(name)
        value.spelling = "%" + name


class Printer:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._group_names = {text: name for name, text in module.attribute_groups.items()}
        self.groups = dict(module.attribute_groups)  # with those that printing has added
        self._unused = (
            f"#{n}" for n in itertools.count() if f"#{n}" not in module.attribute_groups
        )

    def _group(self, attributes: Attributes) -> str:
        if (text := attributes.text) and text not in self._group_names:
            self._group_names[text] = name = next(self._unused)
            self.groups[name] = text
        return text and self._group_names[text]

    def _call(self, call: Call) -> str:
        operands = iter(call.operands)
        arguments = [
            f"{value.type.text} {own.text} {value.spelling}" if own.text else value.typed
            for own, value in zip(call.argument_attributes, operands, strict=False)
        ]
        if call.tail.endswith("..."):
            arguments.append("...")
        bundles = ", ".join(
            [f"{quoted(tag)}({_listed(itertools.islice(operands, n))})" for tag, n in call.bundles]
        )
        return _words(
            call.tail.removesuffix("..."),
            call.opcode,
            *call.flags,
            call.convention,
            call.result_attributes.text,
            call.signature or call.type,
            f"{call.callee.spelling}({', '.join(arguments)})",
            self._group(call.attributes),
            bundles and f"[ {bundles} ]",
            call.opcode == "invoke" and f"to {next(operands).typed} unwind {next(operands).typed}",
        )

    def instruction(self, each: Instruction) -> str:
        opcode = each.opcode
        if isinstance(each, Call):
            text = self._call(each)
        else:
            if write := _OPERANDS.get(opcode):
                text = write(each)
            elif isinstance(each, Unknown):
                text = each.template.format(*[operand.spelling for operand in each.operands])
            else:
                text = _listed(each.operands)
            if each.predicate:
                text = f"{each.predicate} {text}"
            text = f"{opcode} {' '.join(each.flags)} {text}" if each.flags else f"{opcode} {text}"
            if each.orderings:
                text = _words(
                    text, each.scope and f"syncscope({quoted(each.scope)})", *each.orderings
                )
            for index in each.indices:
                text += f", {index}"
            if each.align:
                text += f", align {each.align}"
            if opcode == "alloca" and each.type.address_space:
                text += f", addrspace({each.type.address_space})"
        if each.metadata:
            text += "".join([f", !{kind} {node}" for kind, node in each.metadata.items()])
        return "  " + text if each.type is VOID else f"  {each.spelling} = {text}"

    def _header(self, function: Function) -> str:
        parameters = [
            _words(each.type, each.attributes.text, function.is_defined and each.spelling)
            for each in function.parameters
        ]
        later = [each for each in function.qualifiers if each.endswith("unnamed_addr")]
        attachments = [f"!{kind} {node}" for kind, node in function.metadata]
        return _words(
            *(["define"] if function.is_defined else ["declare", *attachments]),
            function.linkage != "external" and function.linkage,
            *(each for each in function.qualifiers if each not in later),
            function.convention,
            function.result_attributes.text,
            function.result,
            f"{function.spelling}({', '.join(parameters + ['...'] * function.is_variadic)})",
            *later,
            function.type.address_space and f"addrspace({function.type.address_space})",
            self._group(function.attributes),
            *_options(function),
            *(f"{r} {v.typed}" for r, v in zip(function.roles, function.operands, strict=True)),
            *([*attachments, "{"] if function.is_defined else []),
        )

    def function(self, function: Function) -> Iterator[str]:
        if function.is_defined and not function.body:
            _name_values(function)
        yield function.text or self._header(function)
        if function.body:
            yield function.body + "}"
        elif function.is_defined:
            for block in function.blocks:
                yield block.spelling[1:] + ":"
                yield from map(self.instruction, block)
            yield "}"

    def _variable(self, variable: Variable) -> str:
        value, space = variable.initializer, variable.type.address_space
        is_alias = variable.kind in ("alias", "ifunc")
        definition = _words(
            f"{variable.spelling} =",
            (variable.linkage != "external" or value is None) and variable.linkage,
            *(each for each in variable.qualifiers if each != "externally_initialized"),
            space and not is_alias and f"addrspace({space})",
            "externally_initialized" in variable.qualifiers and "externally_initialized",
            variable.kind,
            variable.value_type.text + "," * is_alias,
            value and is_alias and not isinstance(value, Expression) and value.type,
            value and value.spelling,
        )
        attachments = (f"!{kind} {node}" for kind, node in variable.metadata)
        listed = ", ".join([definition, *_options(variable), *attachments])
        return _words(listed, self._group(variable.attributes))

    def definition(self, value: Global) -> str:
        """Or its declaration. An intrinsic that was never declared has none."""
        if isinstance(value, Variable):
            return value.text or self._variable(value)
        assert isinstance(value, Function)
        return "" if value.is_implicit else "\n".join(self.function(value))

    def lines(self) -> Iterator[str]:
        module = self._module
        for name, text in (
            ("source_filename", module.source_filename),
            ("target datalayout", module.data_layout),
            ("target triple", module.triple),
        ):
            if text:
                yield f"{name} = {quoted(text)}"
        yield from (f"module asm {quoted(line)}" for line in module.assembly)
        yield from (f"{name} = type {fields}" for name, fields in module.types.items())
        yield from (f"{name} = comdat {kind}" for name, kind in module.comdats.items())
        yield from map(self.definition, module.variables)
        for function in module.functions:
            if not function.is_implicit:
                yield from self.function(function)
        yield from (f"attributes {name} = {{ {text} }}" for name, text in self.groups.items())
        yield from (f"{name} = {text}" for name, text in module.metadata.items())
        yield ""


def _options(value: Global) -> list[str]:
    return [key + " " * (text[:1] not in "(") + text for key, text in value.options.items()]


def print_module(module: Module) -> str:
    return "\n".join(Printer(module).lines())


def print_global(value: Global) -> str:
    """Its definition alone, in which attributes are the number of a group."""
    return Printer(getattr(value, "module", None) or Module()).definition(value)


def names_in(value: Global) -> set[str]:
    """The globals, types, local values and metadata nodes in its definition, as that spells them.
    Nothing is parsed for it."""
    return set(references(print_global(value)))
