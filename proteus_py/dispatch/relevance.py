"""Which parameters of a kernel are worth folding, for `specialize="auto"`.

A constant gains something where it decides a branch or a count, divides, shifts, scales an index,
or feeds a function of mathematics. One that is only added, multiplied as a float or stored costs
a GPU the same as a parameter does.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from ..core import abi
from ..core.job import KernelCode

_FUNCTION = re.compile(r'^define [^@]*@"([^"]*)"\((.*)\n\{\n((?:.*\n)*?)\}', re.MULTILINE)
_INSTRUCTION = re.compile(r'^  (?:%"([^"]*)" = )?(\w+) (.*)', re.MULTILINE)
_CALL = re.compile(r'@"([^"]*)"\((.*)\)')
_VALUE = re.compile(r'%"([^"]*)"')
_AGGREGATE = re.compile(r"\{[^{}]*\}")

_FIRST_DECIDES = ("br", "switch", "select")
_LAST_DIVIDES = ("sdiv", "udiv", "srem", "urem", "fdiv", "frem", "shl", "ashr", "lshr")
_COSTLY_CALLS = ("proteus.math.", "linked.")

_Value = tuple[str, str]  # its function, and its name there
_GAIN: _Value = ("", "gain")
_RESULT = "the result"


def _flows(
    function: str, body: str, parameters: dict[str, list[str]]
) -> Iterator[tuple[_Value, str]]:
    """Pairs of a value, and the text that names the values of this function which it depends on."""
    for result, opcode, rest in _INSTRUCTION.findall(body):
        operands = _AGGREGATE.sub("", rest).split(",")
        if opcode == "call" and (call := _CALL.search(rest)):
            callee, arguments = call[1], _AGGREGATE.sub("", call[2]).split(",")
            if callee in parameters:
                passed = zip(parameters[callee], arguments, strict=False)
                yield from (((callee, name), argument) for name, argument in passed)
                continue
            if callee.startswith(_COSTLY_CALLS):
                yield _GAIN, rest
        elif opcode in _FIRST_DECIDES:
            yield _GAIN, operands[0]
        elif opcode in _LAST_DIVIDES:
            yield _GAIN, operands[1]
        elif opcode == "mul":
            yield _GAIN, rest
        if opcode == "ret":
            yield (function, _RESULT), rest
        elif result and opcode != "load":  # what lies at a constant address is not a constant
            yield (function, result), rest


def parameters_that_matter(code: KernelCode) -> frozenset[int]:
    """Their offsets."""
    functions = _FUNCTION.findall(code.ir)
    parameters = {name: _VALUE.findall(header) for name, header, _ in functions}
    sources: defaultdict[_Value, list[_Value]] = defaultdict(list)
    for function, _, body in functions:
        for value, text in _flows(function, body, parameters):
            sources[value] += ((function, name) for name in _VALUE.findall(text))
        for result, opcode, rest in _INSTRUCTION.findall(body):
            if opcode == "call" and (call := _CALL.search(rest)):
                sources[function, result].append((call[1], _RESULT))
    reached, frontier = {_GAIN}, [_GAIN]
    while frontier:
        new = set(sources[frontier.pop()]) - reached
        reached |= new
        frontier += new
    named = zip(code.parameters, parameters[abi.BODY][1:], strict=True)
    return frozenset(parameter.offset for parameter, name in named if (abi.BODY, name) in reached)
