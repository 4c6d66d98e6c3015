"""The traits of a native job, for `history.py`. A worker finds them, and may use LLVM."""

import contextlib
import functools
import re

from ..compiler.toolchain import toolchain
from ..core.code_digest import code_digest
from ..core.ir_syntax import NAME, plain_name
from ..core.job import Job
from ..core.native import NativeCode
from ..core.packing import pack
from ..core.provenance import folded_values
from .history import CODE, build_traits, digest, launch_traits

_KNOWN = ("code", "facts", "shape", "target", "tuning")  # any other field is an option
_OPTIONS = "architecture fastmath precise_sqrt precise_division built_by_nvcc max_registers"
_NUMBERED = re.compile(r"[#!][0-9]+|[@%]pj_[a-z_]+[0-9]+")
_DEFINITION = re.compile(
    rf"^(?:define [^@\n]*@({NAME}).*\n(?:[^}}].*\n|\n)*|@({NAME}) = (?!external).*)", re.MULTILINE
)


@functools.lru_cache(maxsize=16)
def _parts(code: NativeCode) -> dict[str, str]:
    """A digest of each function and constant that has a name, whatever numbers are in its text."""
    text = ""
    with contextlib.suppress(ImportError, OSError, RuntimeError):  # the compile says what is wrong
        import llvmlite.binding as llvm

        with llvm.create_context() as context, llvm.parse_bitcode(code.bitcode, context) as module:
            text = str(module)
    names = {name: name for name in code.imports if not name.startswith("pj_")} | dict(code.names)
    parts: dict[str, str] = {}
    for found in _DEFINITION.finditer(text):
        symbol = plain_name(f"@{found[1] or found[2]}")
        if symbol == code.symbol:
            trait = f"source {code.name}"
        elif symbol in names:
            trait = f"{'callee' if found[1] else 'global'} {names[symbol]}"
        else:
            continue
        plain = _NUMBERED.sub(lambda each: names.get(each[0][1:], ""), found[0])
        parts[trait] = f"<{digest(parts.get(trait, '') + plain)}>"
    return parts


def traits_of(job: Job[NativeCode], release: str) -> dict[str, str]:
    """`release` is that of the program's runtime."""
    code = job.code
    traits = {f"argument {name}": text for name, text in folded_values(job)}
    traits |= launch_traits(job.shape.block, job.shape.grid)
    traits |= {f"option {n}": digest(v) for n, v in vars(job).items() if v and n not in _KNOWN}
    traits |= _parts(code) | {CODE: code_digest(pack(code)).hex()[:8]}
    traits |= {f"type {p.name}": p.type.name or p.type.kind for p in code.parameters}
    traits |= {f"option {name}": str(getattr(code, name)) for name in _OPTIONS.split()}
    traits |= {"option link": digest((code.link, job.link))} if code.link else {}
    traits |= {"toolchain runtime": release}
    return traits | build_traits(job.target, toolchain(job.target), job.tuning)
