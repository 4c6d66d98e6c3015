"""Combines a core's atomic updates of an element, and makes one atomic operation of them all.

A locked instruction takes as long as a dozen plain ones, and far longer when cores share its cache
line. So an array that a kernel only updates, never asking what it held, gets a *table* on each
core: a cache whose slots hold the pending update of one element each. A slot gives way to another
element only while the updates stay near each other, since scattered ones seldom come again.

All slots are written out before the code returns or fails. Another thread may be watching the
array, so every loop also counts down to a look at the clock, and no update is held back for long.

A slot for floats has the element as it was first seen, the sum from there on, and the sum of the
updates alone. If no other core has changed the element, it gets the bits of adding one at a time.
"""

from .... import ir
from ....ir import Builder, Call, Function, Instruction, Module, Value
from ....ir.types import DOUBLE, FLOAT, I64, PTR
from ...analysis.addresses import derived_pointers
from ...analysis.dominators import dominance
from ...analysis.effects import Effects, effects_of
from ...analysis.loops import find_loops
from ...code import Code
from ...optimizer import inline_marked
from .atomics import ONE_CORE
from .checks import is_failure
from .names import APART, RUN

_SLOTS = 1 << 16
_NEAR = 4096  # in bytes
_ROUNDS_PER_LOOK = 1 << 14
# A stray is a scattered update whose slot has an element from far away. After so many the table is
# written out and left alone, since looking into it would only add to the time.
_WIDE, _MOST_STRAYS = 8 * _SLOTS, 256
# A table has the address in each slot or null, how many are in use, and the last address that found
# its slot taken, all zero between launches. Then come the used slots' numbers, and the values.
_COUNT, _LAST = 8 * _SLOTS, 8 * _SLOTS + 8
_USED = _COUNT + 64
_VALUES = _USED + 2 * _SLOTS
_TABLE_BYTES = _VALUES + 24 * _SLOTS

_OPERATIONS = ("add", "sub", "and", "or", "xor", "min", "max", "umin", "umax", "fadd")
_PLAIN = f'syncscope("{ONE_CORE}") monotonic'  # `lower_shared_atomics` makes it so
# Those for threads that take turns are not among them, since they can end the launch at any time.
_SERVICES = ("proteus_print", "proteus_fail", "proteus_memory")
_MOST_TABLES = 16
_MOST_INLINED = 32
_CARRIERS = ("getelementptr", "phi", "select")


def _is_update(each: object) -> bool:
    return (
        isinstance(each, Instruction)
        and each.opcode == "atomicrmw"
        and (each.scope, each.orderings) == ("device", ("monotonic",))
        and each.predicate in _OPERATIONS
        and (each.type.kind == "integer" or each.type in (FLOAT, DOUBLE))
        and not each.users
    )


def _is_retry(each: Instruction) -> bool:
    """Whether it is a load or a compare-and-swap whose result the next one expects, as in the
    maximum of floats. One that waits for another thread expects a value of its own."""
    if each.opcode not in ("load", "cmpxchg") or set(each.orderings) != {"monotonic"}:
        return False
    copies: list[Value] = [each]
    for copy in copies:
        for user in (user for user in copy.users if isinstance(user, Instruction)):
            if user.opcode == "cmpxchg" and list(user.operands[:2]) == [each.address, copy]:
                return True
            if user.opcode in ("phi", "bitcast", "extractvalue") and user not in copies:
                copies.append(user)
    return False


def _may_synchronize(each: Instruction) -> bool:
    """Then another thread may be waiting for an update, or be told that it has been made."""
    if isinstance(each, Call) and getattr(each.callee, "is_defined", False):
        return True  # its loops would not count down
    is_service = isinstance(each, Call) and each.callee.name in _SERVICES
    is_harmless = is_service or _is_update(each) or _is_retry(each) or each.scope == ONE_CORE
    return bool(effects_of(each) & Effects.ORDERED) and not is_harmless


def _operation(update: Instruction) -> str:
    return "add" if update.predicate == "sub" else update.predicate


def _updates_of(array: Value) -> list[Instruction]:
    """None, unless they are all alike and all that is done with the array."""
    pointers, found = dict.fromkeys(derived_pointers([array])), list[Instruction]()
    for user in dict.fromkeys(user for pointer in pointers for user in pointer.users):
        assert isinstance(user, Instruction)
        if _is_update(user):
            found.append(user)
        elif user.opcode not in _CARRIERS or any(
            each.type is PTR and each not in pointers for each in user.operands
        ):
            return []
    return found if len({(_operation(each), each.type) for each in found}) == 1 else []


def _steps(operation: str, type_: ir.Type) -> tuple[str, str, str]:
    """The code that starts a slot, that adds to it, and that writes it out to %old."""
    if operation != "fadd":
        return (
            f"store {type_} %value, ptr %cell",
            f"%now = atomicrmw {operation} ptr %cell, {type_} %value {_PLAIN}",
            f"%all = load {type_}, ptr %cell\n"
            f"%was = atomicrmw {operation} ptr %old, {type_} %all monotonic",
        )
    bits, size = f"i{type_.bits}", type_.bits // 8
    return (
        f"""%seen = load atomic {type_}, ptr %at monotonic, align {size}
%first = fadd {type_} %seen, %value
%first.at = getelementptr {type_}, ptr %cell, i64 1
%kept.at = getelementptr {type_}, ptr %cell, i64 2
store {type_} %value, ptr %cell
store {type_} %first, ptr %first.at
store {type_} %seen, ptr %kept.at""",
        f"""%total.at = getelementptr {type_}, ptr %cell, i64 1
%now = atomicrmw fadd ptr %cell, {type_} %value {_PLAIN}
%total = atomicrmw fadd ptr %total.at, {type_} %value {_PLAIN}""",
        f"""%sum.at = getelementptr {type_}, ptr %cell, i64 1
%seen.at = getelementptr {type_}, ptr %cell, i64 2
%sum = load {bits}, ptr %sum.at
%expected = load {bits}, ptr %seen.at
%pair = cmpxchg ptr %old, {bits} %expected, {bits} %sum monotonic monotonic
%is.stored = extractvalue {{{bits}, i1}} %pair, 1
br i1 %is.stored, label %stored, label %changed
changed:
%all = load {type_}, ptr %cell
%was = atomicrmw fadd ptr %old, {type_} %all monotonic
br label %stored
stored:""",
    )


def _define(module: Module, name: str, operation: str, type_: ir.Type, traits: str) -> None:
    """Defines `name.update(table, &strays, address, value)` and `name.flush(table)`."""
    size, (start, add, write) = type_.bits // 8, _steps(operation, type_)
    slot = f"""%tag = getelementptr ptr, ptr %table, i64 %slot
%old = load ptr, ptr %tag
%values = getelementptr i8, ptr %table, i64 {_VALUES}
%cell = getelementptr [{3 if operation == "fadd" else 1} x {type_}], ptr %values, i64 %slot"""
    lists = f"""%count.at = getelementptr i8, ptr %table, i64 {_COUNT}
%count = load i64, ptr %count.at
%list = getelementptr i8, ptr %table, i64 {_USED}"""
    likely = module.metadata.add(['!"branch_weights"', "i32 20", "i32 1"])
    text = f"""
define internal void @{name}.update(ptr %table, ptr %strays.at, ptr %at, {type_} %value) {traits} {{
start:
%strays = load i64, ptr %strays.at
%is.tried = icmp ne i64 %strays, {_MOST_STRAYS}
br i1 %is.tried, label %look, label %pass, !prof {likely}
look:
%address = ptrtoint ptr %at to i64
%number = lshr i64 %address, {size.bit_length() - 1}
%slot = and i64 %number, {_SLOTS - 1}
{slot}
%is.held = icmp eq ptr %old, %at
br i1 %is.held, label %held, label %other, !prof {likely}
held:
{add}
ret void
other:
%is.free = icmp eq ptr %old, null
br i1 %is.free, label %free, label %taken
free:
{lists}
%entry = getelementptr i16, ptr %list, i64 %count
%short = trunc i64 %slot to i16
store i16 %short, ptr %entry
%more = add i64 %count, 1
store i64 %more, ptr %count.at
br label %take
taken:
%last.at = getelementptr i8, ptr %table, i64 {_LAST}
%last = load i64, ptr %last.at
store i64 %address, ptr %last.at
%distance = xor i64 %last, %address
%is.near = icmp ult i64 %distance, {_NEAR}
br i1 %is.near, label %evict, label %far
far:
%other.address = ptrtoint ptr %old to i64
%spread = xor i64 %other.address, %address
%is.wide = icmp ugt i64 %spread, {_WIDE * size}
%step = zext i1 %is.wide to i64
%more.strays = add i64 %strays, %step
store i64 %more.strays, ptr %strays.at
%gives.up = icmp eq i64 %more.strays, {_MOST_STRAYS}
br i1 %gives.up, label %give.up, label %pass
give.up:
call void @{name}.flush(ptr %table)
br label %pass
pass:
%passed = atomicrmw {operation} ptr %at, {type_} %value monotonic
ret void
evict:
{write}
br label %take
take:
store ptr %at, ptr %tag
{start}
ret void
}}
define internal void @{name}.flush(ptr %table) noinline nounwind {{
start:
{lists}
store [2 x i64] zeroinitializer, ptr %count.at
br label %test
test:
%done = phi i64 [0, %start], [%next, %again]
%is.over = icmp eq i64 %done, %count
br i1 %is.over, label %end, label %one
one:
%entry = getelementptr i16, ptr %list, i64 %done
%short = load i16, ptr %entry
%slot = zext i16 %short to i64
{slot}
store ptr null, ptr %tag
{write}
br label %again
again:
%next = add i64 %done, 1
br label %test
end:
ret void
}}"""
    ir.parse_into(module, text)


def _define_flushing(module: Module, names: list[str]) -> None:
    """Defines `cpu.flush(tables)`, and `cpu.round(tables, &countdown)` for the head of a loop."""
    flushes = "\n".join(
        f"%table{n} = getelementptr i8, ptr %tables, i64 {n * _TABLE_BYTES}\n"
        f"call void @{name}.flush(ptr %table{n})"
        for n, name in enumerate(names)
    )
    unlikely = module.metadata.add(['!"branch_weights"', "i32 1", f"i32 {_ROUNDS_PER_LOOK}"])
    text = f"""
declare zeroext i1 @proteus_is_flush_due() nounwind
define internal void @cpu.flush(ptr %tables) noinline nounwind {{
{flushes}
ret void
}}
define internal void @cpu.round(ptr %tables, ptr %countdown) alwaysinline nounwind {{
start:
%before = load i64, ptr %countdown
%after = sub i64 %before, 1
store i64 %after, ptr %countdown
%is.over = icmp eq i64 %after, 0
br i1 %is.over, label %look, label %end, !prof {unlikely}
look:
store i64 {_ROUNDS_PER_LOOK}, ptr %countdown
%is.due = call zeroext i1 @proteus_is_flush_due()
br i1 %is.due, label %flush, label %end
flush:
call void @cpu.flush(ptr %tables)
br label %end
end:
ret void
}}"""
    ir.parse_into(module, text)


def _variable(entry: Builder, first: int) -> Value:
    entry.store(ir.integer(I64, first), variable := entry.alloca(I64))
    return variable


def _add_flushes(run: Function, tables: Value, countdown: Value) -> None:
    module = run.module
    for end in [each for each in run.instructions() if each.opcode == "ret" or is_failure(each)]:
        Builder.before(module, end).call(module.globals["cpu.flush"], tables)
    for loop in find_loops(dominance(run)):
        first = next(each for each in loop.header if each.opcode != "phi")
        Builder.before(module, first).call(module.globals["cpu.round"], tables, countdown)


def combine_updates(code: Code) -> None:
    run = code.view.function(RUN)
    if not run or not run.mentions("atomicrmw"):
        return
    if any(map(_may_synchronize, run.instructions())):
        return
    arrays = (each for each in run.parameters if APART in each.attributes)
    groups = list(filter(None, map(_updates_of, arrays)))[:_MOST_TABLES]
    if not groups:
        return
    module = code.ir
    inlining = "alwaysinline" if sum(map(len, groups)) <= _MOST_INLINED else "noinline"
    entry, service = Builder.at_entry(run), module.declare("proteus_tables", PTR, [I64], "nounwind")
    tables = entry.call(service, ir.integer(I64, len(groups) * _TABLE_BYTES))
    names = [f"cpu.table{number}" for number in range(len(groups))]
    for number, (name, updates) in enumerate(zip(names, groups, strict=True)):
        table, strays = entry.offset(tables, number * _TABLE_BYTES), _variable(entry, 0)
        _define(module, name, _operation(updates[0]), updates[0].type, f"{inlining} nounwind")
        for each in updates:
            build, (address, value) = Builder.before(module, each), each.operands
            if each.predicate == "sub":
                value = build.binary("sub", ir.integer(value.type, 0), value)
            build.call(module.globals[f"{name}.update"], table, strays, address, value)
            each.erase()
    _define_flushing(module, names)
    _add_flushes(run, tables, _variable(entry, _ROUNDS_PER_LOOK))
    inline_marked(code)
    code.run("sroa")
