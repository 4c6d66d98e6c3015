"""Prefetches in the CPU's vector loops over rows. A row's loop starts and ends too often for the
hardware to stay ahead of it. This follows the optimizer, which will not vectorize a prefetch."""

from .... import ir
from ....ir import Block, Builder, Instruction, Integer, Module, Value
from ....ir.types import I32, VOID

# A hint of ours for a loop, which LLVM passes on to the loops that it makes of it.
PREFETCH_HINT = "cpu.prefetch"

_BYTES_AHEAD = 2048
_MOST_STREAMS = 8  # a loop with more has enough loads in flight, and few slots to spare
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


def add_prefetches(module: Module) -> None:
    for block in (b for f in module.definitions if f.mentions("llvm.loop") for b in f.blocks):
        hints = module.metadata.loop_hints(block.terminator.metadata.get("llvm.loop"))
        if PREFETCH_HINT in hints and len(streams := _streams(block)) <= _MOST_STREAMS:
            build = Builder.before(module, block.terminator)
            for address in streams:
                ahead = build.offset(address, _BYTES_AHEAD)
                build.intrinsic("llvm.prefetch", VOID, ahead, *_READ_INTO_ALL_DATA_CACHES)
