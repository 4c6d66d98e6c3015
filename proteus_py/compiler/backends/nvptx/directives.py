"""Gives a kernel's PTX what its source declares, then what its launch and its candidate allow."""

import re
from collections.abc import Mapping, Sequence

from ....core.candidate import Tuning
from ....core.directives import read_directives, sizes_in
from ....core.effort import HIGH
from ....core.frozen import frozen
from ...resource_usage import most_registers

_ENTRY = re.compile(r"(\.entry [\w$]+\([^)]*\))([^{]*)\{")
_VERSION_8 = re.compile(r"^\.version 8\.\d+", re.MULTILINE)
_READ_ONLY_LOAD = re.compile(r"(\bld\.global[\w.:]*?)\.nc\b")
_SPILL_TO_SHARED = '.pragma "enable_smem_spilling";'


@frozen
class Bounds:
    """What is known of a CUDA kernel besides its code."""

    declared: str = ""  # as in a NativeCode
    block: Sequence[int] | None = None
    file_limit: int = 0  # -maxrregcount, which yields to what the kernel itself declares


def _from_launch(own: Mapping[str, str], bounds: Bounds) -> dict[str, str]:
    # The user's own bounds were tuned, and make a launch that exceeds them fail.
    if "maxntid" in own or ("reqntid" in own and "maxnreg" not in own):
        return {}
    if limit := int(own.get("maxnreg", bounds.file_limit)):
        # The generic kernel may stay far enough below the limit for a block that this would not.
        block = sizes_in(own.get("reqntid", "")) or bounds.block
        return {"maxnreg": str(min(limit, most_registers(block)))}
    return {"maxntid": ", ".join(map(str, bounds.block))} if bounds.block else {}


def with_directives(ptx: str, tuning: Tuning, bounds: Bounds) -> str:
    def edit(entry: re.Match[str]) -> str:
        own = read_directives(entry[2]) | read_directives(bounds.declared)
        # Code that moves registers between its warps counts on the number that it starts with.
        is_settled = "maxnreg" in own or "minnctapersm" in own or "setmaxnreg." in ptx
        chosen = own | _from_launch(own, bounds)
        if tuning.registers and not is_settled:
            chosen["maxnreg"] = str(min(tuning.registers, int(chosen.get("maxnreg", 255))))
        if tuning.blocks and not is_settled and ("maxntid" in chosen or "reqntid" in chosen):
            chosen["minnctapersm"] = str(tuning.blocks)
        # Or the assembler would unroll what LLVM has left.
        if tuning.unroll == "less" or tuning.effort != HIGH:
            chosen['pragma "nounroll";'] = ""
        lines = (f".{name} {value}".rstrip() for name, value in chosen.items())
        return "\n".join([entry[1], *lines, "{", *[_SPILL_TO_SHARED] * spills_to_shared])

    # The assembler cannot place spills beside dynamic shared memory.
    spills_to_shared = bool(tuning.spill and bounds.block) and ".extern .shared" not in ptx
    if ".blocksareclusters" in bounds.declared:
        ptx = _VERSION_8.sub(".version 9.0", ptx, count=1)
    return _ENTRY.sub(edit, ptx)


def overlapping(ptx: str) -> str:
    """For a programmatic dependent launch, which starts while the kernel before it still runs. It
    first waits for all of that one's work, and then lets the next kernel start in the same way.

    The assembler would move a load through the read-only cache above the wait.
    """
    start = "\ngriddepcontrol.wait;\ngriddepcontrol.launch_dependents;"
    return _ENTRY.sub(lambda entry: entry[0] + start, _READ_ONLY_LOAD.sub(r"\1", ptx))
