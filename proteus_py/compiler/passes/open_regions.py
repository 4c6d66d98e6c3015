"""Lets constants reach the bodies of OpenMP's parallel regions.

A region gets its caller's variables by address, through a runtime that LLVM cannot see into. Those
that no thread writes are passed by value instead, and a value that is constant is not passed.
"""

from collections.abc import Iterator

from ... import ir
from ...ir import Builder, Function, Instruction, Parameter, Value, types
from ...ir.types import I32, I64, PTR
from ..analysis.addresses import Addresses, derived_pointers
from ..analysis.regions import (
    FORK,
    OWN_ARGUMENTS,
    OWN_PARAMETERS,
    Access,
    Region,
    access_through,
    regions_in,
)
from ..code import Code

_MOST_ROUNDS = 6  # each follows one pointer further, or enters one more nested region
_MOST_PASSED = 64
_MOST_COPIED = 4000  # instructions

# A region's parameters that point into a local variable which cannot change while it runs, each
# with the offsets of that variable's bytes.
_Frozen = dict[Value, range]


def _is_one_word(type_: ir.Type) -> bool:
    return type_ is PTR or (type_.kind in ("integer", "float") and type_.bits <= 64)


def _as_word(value: Value, build: Builder) -> Value:
    """The runtime passes each argument on as a pointer."""
    if value.type.kind == "float":
        value = build.cast("bitcast", value, types.integer(value.type.bits))
    return value if value.type in (PTR, I64) else build.cast("zext", value, I64)


def _from_word(word: Value, type_: ir.Type, build: Builder) -> Value:
    if type_ is PTR:
        return word
    bits = word if type_.bits == 64 else build.cast("trunc", word, types.integer(type_.bits))
    return build.cast("bitcast", bits, type_) if type_.kind == "float" else bits


def _stays_the_same(variable: Value, region: Region) -> bool:
    if access_through(variable).escapes:
        return False
    names = set(derived_pointers([variable]))
    return all(access_through(own) == Access() for each, own in region.shared if each in names)


def _frozen_in(region: Region, outer: _Frozen) -> _Frozen:
    """`outer` are those of the region that starts this one."""
    module = region.body.module
    addresses, layout, found = Addresses(module), ir.DataLayout(module), dict[Value, range]()
    for given, parameter in region.shared:
        variable, start = addresses.fixed(given) or (None, 0)
        if variable is not None and variable in outer:
            found[parameter] = range(outer[variable].start - start, outer[variable].stop - start)
        elif (
            isinstance(variable, Instruction)
            and variable.opcode == "alloca"
            and _stays_the_same(variable, region)
        ):
            found[parameter] = range(-start, layout.size(variable.element) - start)
    return found


def _loads_through(
    parameter: Value, room: range, body: Function
) -> Iterator[tuple[Instruction, int]]:
    """With their offsets. The caller will make them whether or not any thread would have, so they
    must lie within the variable."""
    addresses, layout = Addresses(body.module), ir.DataLayout(body.module)
    for pointer in derived_pointers([parameter], is_certain=True):
        base, offset = addresses.fixed(pointer) or (None, 0)
        for user in pointer.users if base is parameter and offset in room else ():
            assert isinstance(user, Instruction)
            is_word = user.opcode == "load" and user.is_plain_access and _is_one_word(user.type)
            if is_word and offset + layout.stored_size(user.type) <= room.stop:
                yield user, offset


def _with_own_body(region: Region) -> Region:
    """An unrolled loop starts it several times, and under an `if` clause it is also called."""
    fork, body = region
    if len(body.users) > 1:
        body = body.module.add(body.clone(f"{body.name}.{len(body.module.globals)}")[0])
        fork.set_operand(OWN_ARGUMENTS - 1, body)
    return Region(fork, body)


def _share(region: Region, shared: list[tuple[Value, Parameter]]) -> None:
    fork, body = region
    body.parameters[OWN_PARAMETERS:] = [parameter for _, parameter in shared]
    body.attributes -= {"memory"}  # it told memory behind arguments from other memory
    line, given = fork.arguments[0], [value for value, _ in shared]
    fork.argument_attributes = (ir.NO_ATTRIBUTES,) * (OWN_ARGUMENTS + len(shared))
    fork.set_operands([line, ir.integer(I32, len(shared)), body, *given, fork.callee])


def _pass_values(region: Region, frozen: _Frozen) -> list[tuple[Value, Parameter]]:
    """Returns all that the region is then to be passed."""
    shared, values = region.shared, dict[tuple[Value, int, ir.Type], Value]()
    outside = Builder.before(region.body.module, region.fork)
    for given, parameter in (each for each in region.shared if each[1] in frozen):
        for load, offset in list(_loads_through(parameter, frozen[parameter], region.body)):
            if (place := (given, offset, load.type)) not in values and len(shared) < _MOST_PASSED:
                word = _as_word(outside.load(load.type, outside.offset(given, offset), 1), outside)
                shared.append((word, new := Parameter(word.type)))
                values[place] = _from_word(new, load.type, Builder.at_entry(region.body))
            if place in values:
                load.substitute(values[place])
    return shared


def _starts_itself(body: Function) -> bool:
    reached = [body]
    for inner in (region.body for each in reached for region in regions_in(each)):
        if inner is body:
            return True
        reached += [inner] * (inner not in reached)
    return False


def _open(region: Region, outer: _Frozen) -> bool:
    """Returns whether it changed anything."""
    copied = (len(region.body.users) - 1) * region.body.size
    if copied > _MOST_COPIED or _starts_itself(region.body):
        return False
    region = _with_own_body(region)
    frozen = _frozen_in(region, outer)
    has_opened_inner = _open_in(region.body, frozen)
    shared = _pass_values(region, frozen)
    for given, parameter in shared:
        if isinstance(given, ir.Constant):
            parameter.replace_with(given)
    needed = [(given, parameter) for given, parameter in shared if parameter.users]
    if is_changed := needed != region.shared:
        _share(region, needed)
    return is_changed or has_opened_inner


def _open_in(function: Function, frozen: _Frozen) -> bool:
    return sum(_open(each, frozen) for each in list(regions_in(function))) > 0


def open_regions(code: Code) -> None:
    for _ in range(_MOST_ROUNDS if code.has_function(FORK) else 0):
        code.run("sroa", "sccp", "instruction_combine", "new_gvn", "dead_store_elimination")
        if not sum(_open_in(each, {}) for each in list(code.ir.definitions)):
            return
