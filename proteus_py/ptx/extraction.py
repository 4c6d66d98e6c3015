"""Takes a kernel out of a program's fatbin, as `proteus-cc --auto` would have at its build."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..core.fatbin_kernel import FatbinKernel
from ..core.native import Declined, Fold, NativeCode
from . import fatbin
from .assembler import Assembler
from .linking import join
from .module import Module
from .native_code import Cutter, Incomplete, Refusal
from .parser import parse_module
from .reference import Cubin
from .variables import is_compilers_own, may_be_written
from .worth_folding import Guess, worth_folding

_FILES_KEPT = 256
_LOCAL_STATIC = "_ZZ"


class _File(NamedTuple):
    module: Module
    cubins: list[Cubin]
    assembler: Assembler


def _sources(entries: Sequence[fatbin.Entry]) -> tuple[list[fatbin.Entry], ...]:
    """The PTX, and the cubin that was made of it. CUDA prefers code with more features."""
    cubins = [each for each in entries if each.kind == fatbin.CUBIN]
    texts = [each for each in entries if each.kind == fatbin.PTX]
    if not cubins:
        return texts[: len(texts) == 1], []
    features = max({each.features for each in cubins}, key=lambda own: (own != 0, -own))
    return tuple([each for each in kind if each.features == features] for kind in (texts, cubins))


def _has_lto_ir(packed: Sequence[bytes]) -> bool:
    return any(fatbin.Entry.read(each).kind == fatbin.LTO_IR for each in packed)


@functools.lru_cache(_FILES_KEPT)
def _opened(packed: tuple[bytes, ...]) -> _File | None:
    entries = [fatbin.Entry.read(each) for each in packed]
    texts, cubins = _sources(entries)
    if len(texts) != 1 or len(cubins) > 1 or _has_lto_ir(packed):
        return None
    module = parse_module(texts[0].contents().rstrip(b"\0").decode("latin-1"))
    assembler = Assembler.given([texts[0].options()])
    return _File(module, [Cubin(each.contents()) for each in cubins], assembler)


def _joined(files: Sequence[_File]) -> tuple[_File, set[str]]:
    """For the kernels of the first. It also gives the variables whose names do not tell them."""
    if len(files) == 1:
        return files[0], set()
    module, origins = join([each.module for each in files])
    private = Counter(
        n for each in files for n, v in each.module.variables.items() if not v.linkage
    )
    ambiguous = {name for name, (_, own) in origins.items() if private[own] > 1}
    cubins = Cubin.joined([each.cubins for each in files], origins)
    return _File(module, cubins, files[0].assembler), ambiguous


def addressed_variables(module: Module, symbol: str, ambiguous: set[str]) -> list[str]:
    """The driver finds any variable by its name. A function's own table is better as a copy."""
    variables = (module.variables.get(name) for name in module.reached_from(symbol))
    return [
        each.name
        for each in variables
        if each and each.space != "shared" and each.name not in ambiguous
        if not is_compilers_own(each.name)
        if not each.name.startswith(_LOCAL_STATIC) or may_be_written(module, each.name)
    ]


def _fold(guess: Guess, size: int) -> Fold:
    name = f"arg{guess.parameter + 1}{f'+{guess.offset}' * (size != guess.type.size)}"
    return Fold(name, guess.type, guess.parameter, guess.offset)


def _code(file: _File, symbol: str, ambiguous: set[str], is_whole: bool) -> NativeCode:
    if file.assembler.refusal:
        raise Refusal(file.assembler.refusal)
    addressed = addressed_variables(file.module, symbol, ambiguous)
    cutter = Cutter(file.module, addressed, is_whole=is_whole)
    cut = cutter.cut(symbol)
    code, guesses = cutter.code(cut), worth_folding(cut.module, cut.kernel)
    folds = tuple(_fold(each, code.argument_sizes[each.parameter]) for each in guesses)
    return file.assembler.bound(
        replace(code, folds=folds, is_guessed=True), cut.module, file.cubins
    )


def _extracted(kernel: FatbinKernel) -> NativeCode:
    symbol = kernel.symbol.decode("latin-1")
    files = [each for each in map(_opened, kernel.files) if each]
    own = [
        f for f in files if symbol in f.module.functions and f.module.functions[symbol].is_defined
    ]
    if not own and any(map(_has_lto_ir, kernel.files)):
        raise Refusal("link-time optimization has compiled it again. Build it without -dlto")
    if not own:
        raise Refusal(
            "its binary has no PTX for the code that runs, which may be for sm_90a or the like. "
            "Build it with -arch, which keeps the PTX"
        )
    first = own[0]
    if len(kernel.files) == 1:
        return _code(first, symbol, set(), is_whole=True)
    whole, ambiguous = _joined([first, *(each for each in files if each is not first)])
    if len({(each.assembler.cache_options, each.assembler.fusing) for each in files}) > 1:
        # Only a kernel that calls no other file is sure to have its own options throughout.
        return _code(first, symbol, ambiguous, is_whole=False)
    return _code(whole, symbol, ambiguous, is_whole=True)


def extracted(kernel: FatbinKernel) -> NativeCode | Declined:
    try:
        return _extracted(kernel)
    except Incomplete as refusal:
        reason = str(refusal).replace("that proteus-cc compiled", "with PTX")
    except Refusal as refusal:
        reason = str(refusal)
    except (ValueError, RecursionError) as error:
        reason = f"its fatbin cannot be read: {error}"
    return Declined(kernel.name, kernel.target, reason)
