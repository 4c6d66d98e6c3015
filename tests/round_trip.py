"""Checks that parsing and printing a module changes nothing in LLVM's eyes."""

import difflib
import os

import llvmlite.binding as llvm
from llvmlite.binding.module import parse_assembly, parse_bitcode

from proteus_py import ir
from proteus_py.cache import entries
from proteus_py.core.provenance import provenance_of

_checked = set()


def normal(text):
    """As LLVM prints it. The order of a block's predecessors follows that of its use list."""
    parse = parse_assembly if isinstance(text, str) else parse_bitcode
    with llvm.create_context() as context, parse(text, context) as module:
        lines = [line for line in str(module).split("\n") if not line.startswith("; ModuleID")]
    return [line.partition("  ; preds = ")[0].rstrip() for line in lines]


def parsed_whole(text):
    module = ir.parse_module(text)
    for value in module.globals.copy().values():
        value.parse()
    for function in module.definitions:
        function.parse_body()
    return module


def difference(text):
    """Empty if there is none."""
    before = normal(text)
    after = normal(ir.print_module(parsed_whole("\n".join(before))))
    return "" if before == after else "\n".join(difflib.unified_diff(before, after, n=0))[:4000]


def _modules(compiled):
    """The optimized IR, and the IR and bitcode that it was made of. Under NVRTC there is none."""
    if not (provenance := provenance_of(compiled)):
        return
    code = provenance.job.code
    linked = getattr(code, "linked", ())
    natives = [code, *(build for each in linked if not isinstance(each, str) for build in each)]
    yield from filter(None, (getattr(each, "bitcode", b"") for each in natives))
    yield from filter(None, [getattr(code, "ir", "")])
    if compiled.ir.startswith("; ModuleID"):
        yield compiled.ir


def check_cache(folder):
    """Every module of every compile whose result is stored below this folder."""
    for path in folder.rglob(f"*.{entries.CODE}"):
        members = os.path.isfile(path) and entries.decode(
            path.read_bytes(), path.stem, entries.CODE
        )
        for module in _modules(members[0]) if members else ():
            if (digest := hash(module)) not in _checked:
                _checked.add(digest)
                assert difference(module) == "", path
