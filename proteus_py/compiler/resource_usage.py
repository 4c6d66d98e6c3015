"""What fits on a multiprocessor, and what the stats say of code beyond what its tools report."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from ..core.behaviour import Hint
from ..core.job import Compiled

# For one multiprocessor: the most warps, the most blocks, and the KiB of shared memory.
LIMITS = {
    "sm_75": (32, 16, 64),
    "sm_80": (64, 32, 164),
    "sm_86": (48, 16, 100),
    "sm_87": (48, 16, 164),
    "sm_88": (48, 16, 100),
    "sm_89": (48, 24, 100),
    "sm_90": (64, 32, 228),
    "sm_100": (64, 32, 228),
    "sm_103": (64, 32, 228),
    "sm_110": (48, 24, 228),
    "sm_120": (48, 24, 100),
    "sm_121": (48, 24, 100),
}
_WARP, _SCHEDULERS, _LANE_REGISTERS, _REGISTER_LOT = 32, 4, 512, 8

_CALL = re.compile(
    r"\n  (?:\S+ = )?(?:\w*tail )?(?:call|invoke) (?![^\n]*?(?:@llvm\.[\w.]+\(|\basm ))"
)
# What can tell a block of another's progress, or be a sign that plain loads are meant to.
_SIGNAL_IN_PTX = re.compile(
    r"\b(?:(?:atom|red)\.(?![\w.:]*shared)|membar\.(?!cta)|fence\."
    r"|ld\.(?![\w.:]*shared)[\w.:]*\b(?:volatile|relaxed|acquire|mmio|cv|cg)\b)"
)
_SIGNAL_IN_IR = re.compile(r"\b(?:atomic|atomicrmw|cmpxchg|volatile|fence|asm)\b")
_LABEL_OR_BRANCH = re.compile(r"([\w$]+):(?!:)|\bbra(?:\.uni)?\s+([\w$]+)")
_UNSEEN_CODE = re.compile(r"\.extern \.func[^;]*?\b(?!vprintf|__assertfail)\w+\s*\(\s*[.)]")


def _lots(amount: int, lot: int) -> int:
    return -(-amount // lot)


def most_registers(block: Sequence[int] | None) -> int:
    """For each thread, if a block is to fit. Each scheduler has a file of registers, and a block's
    warps are dealt out among them."""
    warps = _lots(math.prod(block or ()), _SCHEDULERS * _WARP)
    return _LANE_REGISTERS // warps // _REGISTER_LOT * _REGISTER_LOT


def occupancy(target: str, threads: int, registers: int, shared_bytes: int) -> float | None:
    """The share of a multiprocessor's warps that can be resident."""
    if (limits := LIMITS.get(target.removesuffix("a"))) is None:
        return None
    most_warps, blocks, shared_kib = limits
    warps = _lots(threads, _WARP)
    per_scheduler = _LANE_REGISTERS // _REGISTER_LOT // _lots(registers or 1, _REGISTER_LOT)
    blocks = min(blocks, min(most_warps, _SCHEDULERS * per_scheduler) // warps)
    lot, reserved = (256, 0) if target == "sm_75" else (128, 1024)
    if lots := _lots(shared_bytes + reserved, lot):
        blocks = min(blocks, (shared_kib << 10) // lot // lots)
    return blocks * warps / most_warps


def _branches_back(ptx: str) -> bool:
    """The PTX is asked, since inline assembly and linked code may have loops that the IR hides."""
    labels = set()
    for label, target in _LABEL_OR_BRANCH.findall(ptx):
        if target and target in labels:
            return True
        labels.add(label)
    return "brx.idx" in ptx


def may_wait(compiled: Compiled) -> bool:
    """False if no block can wait for another: that takes a loop, and a signal to look for."""
    if ptx := compiled.ptx:
        return bool(
            _UNSEEN_CODE.search(ptx) or (_SIGNAL_IN_PTX.search(ptx) and _branches_back(ptx))
        )
    has_loops = compiled.has_loops or " asm " in compiled.ir
    return not compiled.ir or (has_loops and bool(_SIGNAL_IN_IR.search(compiled.ir)))


def with_resource_usage(compiled: Compiled, target: str, stages: dict[str, float]) -> Compiled:
    resident = None
    if (threads := math.prod(compiled.geometry.block)) and compiled.registers is not None:
        resident = occupancy(target, threads, compiled.registers, compiled.shared_bytes)
    calls = len(_CALL.findall(compiled.ir)) if compiled.ir else None
    is_movable = any(compiled.geometry.only_for) and compiled.behaviour.hints & ~Hint.HAS_TABLES
    is_known = is_movable or compiled.geometry.overlaps  # not to wait
    waits = compiled.registers is None or (not is_known and may_wait(compiled))
    return replace(
        compiled, may_wait=waits, stages=tuple(stages.items()), calls=calls, occupancy=resident
    )
