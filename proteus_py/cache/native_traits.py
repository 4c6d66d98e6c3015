"""The traits of a native job, for `history.py`. A worker finds them, and may use LLVM."""

import contextlib
import functools

from .. import ir
from ..compiler.toolchain import toolchain
from ..core.code_digest import code_digest
from ..core.job import Job
from ..core.native import NativeCode
from ..core.packing import pack
from ..core.provenance import folded_values
from .history import CODE, build_traits, digest, launch_traits

_KNOWN = ("code", "facts", "shape", "target", "tuning")  # any other field is an option
_OPTIONS = "architecture fastmath max_registers"


def _is_numbered(token: str) -> bool:
    """Whether it is an attribute group, a metadata node or a name that extraction made up."""
    is_made_up = token.startswith(("@pj_", "%pj_")) and token[-1].isdigit()
    return is_made_up or (token[0] in "#!" and token[1:].isdigit())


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
    for symbol, value in ir.parse_module(text).globals.items():
        if symbol == code.symbol:
            trait = f"source {code.name}"
        elif symbol in names and value.is_defined:
            trait = f"{'callee' if isinstance(value, ir.Function) else 'global'} {names[symbol]}"
        else:
            continue
        tokens = ir.syntax.tokenize(ir.print_global(value))
        plain = " ".join(names.get(each[1:], "") if _is_numbered(each) else each for each in tokens)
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
