"""Keeps the device asserts of a Python kernel out of the way of the threads that pass them."""

from .... import ir
from ....ir import Block, Builder, Call, Function, Instruction, Module, Value
from ....ir.types import I1, PTR, VOID
from ...analysis.dominators import dominance
from ...analysis.effects import effects_of
from ...analysis.loops import Loop, find_loops
from ...analysis.ranges import CLAMPS, Ranges
from ...analysis.uniformity import uniformity

# Narrowing calls these, which have no attributes until LLVM has declared them.
_PURE = (*CLAMPS, "llvm.usub.sat", "llvm.fptosi.sat")

# LLVM unrolls a light loop four times, but a check makes it seem twice as heavy.
_UNROLL_HINT = '!"llvm.loop.unroll.count", i32 4'
_MOST_LIGHT_INSTRUCTIONS = 40
_LONGEST_UNROLLED = 256  # LLVM may unroll a shorter loop whole


def _failure_in(block: Block) -> Call | None:
    call = block.first
    if not isinstance(call, Call) or call.callee.name != "__assertfail":
        return None
    is_last = call.next is not None and call.next.opcode == "unreachable"
    return call if is_last and call.arguments[1].name == "proteus.file" else None


def _is_overflow(block: Block) -> bool:
    """A program may count on an assert of its own to end a loop, but not on one of these."""
    message = call.arguments[0] if (call := _failure_in(block)) else None
    text = message.initializer if isinstance(message, ir.Variable) else None
    return isinstance(text, ir.Literal) and (text.data or b"").startswith(b"OverflowError")


def _has_effects(each: Instruction) -> bool:
    return each.operation not in _PURE and bool(effects_of(each))


def _is_long_and_light(loop: Loop, ranges: Ranges) -> bool:
    counters = [ranges.anywhere(each) for each in loop.phis if each.type.kind == "integer"]
    is_long = all(high - low > _LONGEST_UNROLLED for low, high in filter(None, counters))
    return is_long and sum(1 for block in loop.blocks for _ in block) <= _MOST_LIGHT_INSTRUCTIONS


def _defer(function: Function, loop: Loop, ranges: Ranges, unrolls: bool) -> None:
    """It takes a loop of two blocks: one that loads and checks, and one that does the rest."""
    module, head, body = function.module, loop.header, loop.latches[0]
    if (
        len(loop.blocks) != 2
        or len(loop.latches) != 1
        or head is body
        or next(iter(body)).opcode == "phi"
    ):
        return
    check, again = head.terminator, body.terminator
    if any(each.opcode != "br" or len(each.operands) != 3 for each in (check, again)):
        return
    fails_if = head.successors[1] is body
    failure, after = head.successors[not fails_if], body.successors[body.successors[0] is head]
    effects = [each for block in (head, body) for each in block if _has_effects(each)]
    if not _is_overflow(failure) or any(isinstance(each, Call) for each in effects):
        return
    # The iterations after a failure must not depend on what it kept from happening.
    loaded = uniformity(function, effects, agreed=[b.terminator for b in function.blocks]).varying
    early = [each for each in effects if each.block is head]
    if again.operands[0] in loaded or check.operands[0] not in loaded:
        return
    carried = [user for phi in loop.phis if phi in loaded for user in phi.users]
    if any(getattr(user, "block", None) is head for user in carried):
        return
    if any(e.opcode != "load" or not e.is_plain_access or e.address in loaded for e in early):
        return
    if unrolls and "llvm.loop" not in again.metadata and _is_long_and_light(loop, ranges):
        again.attach("llvm.loop", module.metadata.add_loop([_UNROLL_HINT]))

    function.blocks.extend([latch := Block("latch"), end := Block("checked")])
    for phi in (each for block in (head, after) for each in block if each.opcode == "phi"):
        phi.replace_operand(body, latch if phi.block is head else end)
    build = Builder(module, latch)
    for each in body:
        if each is again or each.type is VOID:
            continue
        if each not in loaded:
            head.insert(each.detach(), check)
        elif outside := [u for u in each.users if getattr(u, "block", None) is not body]:
            joined = build.phi(each.type, [(each, body), (ir.literal(each.type, "poison"), head)])
            for user in outside:
                user.replace_operand(each, joined)
    latch.insert(again.detach()).replace_operand(after, end)
    Builder(module, body).branch(latch)

    build = Builder.before(module, check)
    is_bad = check.operands[0] if fails_if else build.binary("xor", check.operands[0], ir.TRUE)
    had_failed = Builder(module, head, head.first).phi(I1, [])
    has_failed = build.select(had_failed, ir.TRUE, is_bad)
    entries = [each for each in loop.dominance.predecessors[head] if each is not body]
    had_failed.set_operands([has_failed, latch, *(v for e in entries for v in (ir.FALSE, e))])
    check.set_operands([has_failed, latch, body])
    Builder(module, end).branch(has_failed, failure, after)


def defer_failures(function: Function, unrolls: bool) -> None:
    """LLVM unrolls only a loop with one exit, and only then has a GPU several loads in flight. So a
    thread that overflows runs through the rest of its loop with no effects, and fails after it."""
    if function.mentions("assertfail"):
        for header in [loop.header for loop in find_loops(dominance(function))]:
            if any(map(_is_overflow, header.successors)):
                ranges = Ranges(function)  # the last change may have added blocks
                (loop,) = (each for each in find_loops(ranges.dominance) if each.header is header)
                _defer(function, loop, ranges, unrolls)


def _pinned(call: Instruction, module: Module) -> Value:
    """Its message. LLVM would otherwise fetch that ahead of the branch, in threads that pass."""
    copy = ir.InlineAssembly("mov.b64 $0, $1;", "=l,l", ["sideeffect"])
    return Builder.before(module, call).call(copy, call.operands[0], result=PTR)


def share_failures(function: Function) -> None:
    """Leaves one call, which is a dozen instructions. This follows the optimizer, which removes a
    check more readily if it stands alone."""
    blocks = function.blocks if function.mentions("assertfail") else []
    if len(calls := list(filter(None, map(_failure_in, blocks)))) < 2:
        return
    function.blocks.append(shared := Block("failure"))
    build = Builder(function.module, shared)
    message = build.phi(PTR, [(_pinned(call, function.module), call.block) for call in calls])
    build.insert(calls[0].clone({calls[0].operands[0]: message}))
    build.insert(Instruction("unreachable", VOID))
    for call in calls:
        call.block.terminator.erase()
        Builder(function.module, call.block).branch(shared)
        call.erase()
