"""Prefetches in the CPU's vector loops over rows. A row's loop starts and ends too often for the
hardware to stay ahead of it. This follows the optimizer, which will not vectorize a prefetch."""

from .... import ir
from ....ir import Block, Builder, Function, Instruction, Integer, Module, Value
from ....ir.types import I32, I64, VOID

# Hints of ours for a loop, which LLVM passes on to the loops that it makes of it. The first fetches
# further along the row. The second is for one round of a grid-stride loop, and fetches the next.
PREFETCH_HINT, NEXT_ROUND_HINT = HINTS = "cpu.prefetch", "cpu.prefetch.round"

_BYTES_AHEAD = 2048
_MOST_STREAMS = 8  # a loop with more has enough loads in flight, and few slots to spare
_HALF_LINE = 32
_STEPS = ("getelementptr", "extractelement", "add", "sub", "mul", "shl", "or", "sext", "zext")
_READ_INTO_ALL_DATA_CACHES = [ir.integer(I32, each) for each in (0, 3, 1)]


def _is_constant_step(value: Value, block: Block) -> bool:
    return (
        isinstance(value, Instruction)
        and value.opcode == "getelementptr"
        and value.block is block
        and all(isinstance(index, Integer) for index in value.operands[1:])
    )


def _streams(block: Block) -> list[Value]:
    """One address of each group that lie a constant apart."""
    streams: dict[Value, Value] = {}
    for each in block:
        moved = each.operands[0] if each.opcode == "store" else each
        if each.is_plain_access and moved.type.kind == "vector":
            base = each.address
            while isinstance(base, Instruction) and _is_constant_step(base, block):
                base = base.address
            if not isinstance(base, ir.Constant):
                streams.setdefault(base, each.address)
    return list(streams.values())


def _prefetch(build: Builder, address: Value, distance: Value | int) -> None:
    ahead = build.offset(address, distance)
    build.intrinsic("llvm.prefetch", VOID, ahead, *_READ_INTO_ALL_DATA_CACHES)


def _at_start(value: Value, loop: Block, before: Block) -> Value | None:
    """Computes, ahead of the loop, the value of its first iteration."""
    if not isinstance(value, Instruction) or value.block is not loop:
        return value
    if value.opcode == "phi":
        return next(each for each, source in value.incoming if source is before)
    if value.opcode not in _STEPS:
        return None
    firsts = {each: first for each in value.operands if (first := _at_start(each, loop, before))}
    is_whole = firsts.keys() == set(value.operands)
    return before.insert(value.clone(firsts), before.terminator) if is_whole else None


def _fetch_next_round(function: Function, loop: Block) -> None:
    """The next round is taken to start as far from this one as this one did from the last."""
    module, first = function.module, loop.first
    sources = [block for _, block in first.incoming] if first and first.opcode == "phi" else []
    if len(sources) != 2 or loop not in sources:
        return
    before, layout = sources[sources[0] is loop], ir.DataLayout(module)
    wide = (each for each in loop if each.opcode == "load" and layout.size(each.type) >= _HALF_LINE)
    for address in dict.fromkeys(each.address for each in wide):
        if start := _at_start(address, loop, before):
            entry, build = Builder.at_entry(function), Builder.before(module, before.terminator)
            entry.store(ir.integer(I64, 0), last := entry.alloca(I64))
            now = build.unary("freeze", build.cast("ptrtoint", start, I64))
            distance = build.binary("sub", now, build.load(I64, last))
            build.store(now, last)
            _prefetch(Builder.before(module, loop.terminator), address, distance)


def add_prefetches(module: Module) -> None:
    for function in (each for each in module.definitions if each.mentions("llvm.loop")):
        for block in function.blocks:
            hints = module.metadata.loop_hints(block.terminator.metadata.get("llvm.loop"))
            if not any(each in hints for each in HINTS):
                continue
            if len(streams := _streams(block)) > _MOST_STREAMS:
                continue
            if NEXT_ROUND_HINT in hints:
                _fetch_next_round(function, block)
            for address in streams if PREFETCH_HINT in hints else ():
                _prefetch(Builder.before(module, block.terminator), address, _BYTES_AHEAD)
