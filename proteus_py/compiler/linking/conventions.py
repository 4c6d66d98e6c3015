"""Makes calls between IR and lifted PTX agree on their types.

To PTX a parameter is only 32 bits, 64 bits or some bytes, where IR has floats, pointers, narrow
integers and structs. LLVM does not inline a call whose types differ from the callee's.
"""

from ...ir import (
    NO_ATTRIBUTES,
    Attributes,
    Builder,
    Call,
    DataLayout,
    Function,
    Module,
    Type,
    Value,
)

_ALIGNMENT = 16


def _converted(
    value: Value, wanted: Type, attributes: Attributes, build: Builder, caller: Function
) -> Value:
    """`attributes` say how a narrow integer is widened."""
    given = value.type
    if given is wanted:
        return value
    if given.kind == wanted.kind == "integer":
        widening = "sext" if "signext" in attributes else "zext"
        return build.cast("trunc" if wanted.bits < given.bits else widening, value, wanted)
    larger = max(given, wanted, key=DataLayout(caller.module).size)
    slot = Builder.at_entry(caller).alloca(larger, _ALIGNMENT)
    build.store(value, slot)
    return build.load(wanted, slot)


def _adapt(call: Call, callee: Function, caller: Function) -> None:
    build = Builder.before(caller.module, call)
    given = zip(call.arguments, call.argument_attributes, callee.parameters, strict=True)
    arguments = [_converted(v, p.type, widening, build, caller) for v, widening, p in given]
    made = build.call(callee, *arguments)
    made.argument_attributes = tuple(
        each.attributes if "byval" in each.attributes else NO_ATTRIBUTES
        for each in callee.parameters
    )
    if call.users:
        call.replace_with(_converted(made, call.type, callee.result_attributes, build, caller))
    call.erase()


def adapt_calls(module: Module) -> None:
    """Their numbers of arguments and their sizes have been compared before."""
    for caller in module.definitions:
        for call in caller.search("call"):
            if not (isinstance(call, Call) and isinstance(callee := call.callee, Function)):
                continue
            if not callee.is_defined or len(call.arguments) != len(callee.parameters):
                continue
            own = callee.result, *(each.type for each in callee.parameters)
            if own != (call.type, *(each.type for each in call.arguments)):
                _adapt(call, callee, caller)
