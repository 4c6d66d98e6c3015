"""Finds what the source marks for folding, though NVRTC knows no such marks.

An annotation is turned into a deprecation, whose text NVRTC repeats wherever the kernel is named.
A call of jit_arg and its kin is turned into a pragma in the PTX. So macros, templates and
conditional code mean what they mean to the compiler.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ... import ptx
from ...core.cuda_kernel import CudaKernel
from ...core.cuda_source import CudaSource
from ...core.demangling import split_list
from ...core.errors import CompileError
from ...core.native import CType, Fold, NativeParameter

_ANNOTATION = re.compile(r'\b(?:(?:clang|gnu)\s*::\s*)?(?:annotate|__annotate__)(?=\s*\(\s*"jit")')
_TYPED_ARRAY = re.compile(r"\bjit_array *<[^();\n]*>(?=\s*\()")
_CALL = re.compile(r'"proteus (jit_\w+) (.*)"')
_PATH = re.compile(r"\*?(\w+)((?:(?:\.|->)\w+|\[\d+\])*)")
_STEP = re.compile(r"(\.|->)(\w+)|\[(\d+)\]")
_DEPRECATED = re.compile(r'^<kernel>\((\d+)\): warning.* deprecated \("proteus (.*)"\)$', re.M)

USE_CLANG = ". For more, give compiler='clang'"
MARKER = "PROTEUS_MARK"
FINDING = f"""#define {MARKER}(...) deprecated("proteus " #__VA_ARGS__)
#define PROTEUS_NOTE(...) asm volatile(".pragma \\"proteus " __VA_ARGS__ "\\";")
"""
IGNORING = f"#define {MARKER}(...)\n"


def _marked(text: str) -> str:
    """A macro takes the place of jit_array, and would not see a call that names its type."""
    return _ANNOTATION.sub(MARKER, _TYPED_ARRAY.sub("jit_array", text))


def with_markers(source: CudaSource) -> CudaSource:
    return replace(
        source,
        text=_marked(source.text),
        headers=tuple((name, _marked(text)) for name, text in source.headers),
        options=tuple(map(_marked, source.options)),
    )


def naming(kernels: Sequence[CudaKernel]) -> str:
    """Code whose compile logs the annotation of each. A lone template is reported only without a
    cast, and an overload only with one, so the compile may well fail."""
    uses = "".join(
        f"(void){kernel.expression};" + f" (void)&{kernel.name};" * ("<" in kernel.name) + "\n"
        for kernel in kernels
    )
    start = "\n#pragma nv_diag_warning 1215, 1444\n__device__ void proteus_names() {"
    return f'{start}\n#line 1 "<kernel>"\n{uses}}}'


def annotations_in(log: str) -> dict[int, str]:
    """The arguments of each annotation, by the kernel's place in `naming`."""
    return {int(line) - 1: text for line, text in _DEPRECATED.findall(log)}


def _number(word: str) -> int | None:
    try:
        number = json.loads(word.rstrip("uUlL"))
        number = json.loads(number)["arg"] if isinstance(number, str) else number
    except (ValueError, KeyError, TypeError):
        return None
    return number if type(number) is int else None


def annotated(name: str, parameters: Sequence[NativeParameter], text: str) -> Iterator[Fold]:
    for word in split_list(text)[1:]:
        if not (number := _number(word)) or not 1 <= number <= len(parameters):
            raise CompileError(
                f'{name}: after "jit" an annotation takes the numbers of arguments, here from 1 to '
                f"{len(parameters)}, but this one has {word}"
            )
        yield Fold(parameters[number - 1].name, parameters[number - 1].type, number - 1)


def _member(type_: CType, field: str, index: str) -> tuple[int, CType] | None:
    if index and type_.element:
        return int(index) * type_.element.size, type_.element
    return next(((at, inner) for name, at, inner in type_.fields if name == field), None)


def _fold(kind: str, path: str, parameters: Sequence[NativeParameter]) -> Fold | None:
    match, names = _PATH.fullmatch(path), [parameter.name for parameter in parameters]
    if not match or match[1] not in names:
        return None
    number = names.index(match[1])
    type_, offset = parameters[number].type, 0
    if kind == "jit_array" and type_.kind == "pointer" and not match[2]:
        return Fold(path, type_.element or type_, number, indirect=True, count_argument=number)
    is_followed = kind == "jit_object" or bool(match[2]) or path.startswith("*")
    indirect = type_.kind == "reference" or (type_.kind == "pointer" and is_followed)
    type_ = type_.element if indirect and type_.element else type_
    for _, field, index in _STEP.findall(match[2]):
        if not (member := _member(type_, field, index)):
            return None
        offset, type_ = offset + member[0], member[1]
    return Fold(path, type_, number, offset, indirect)


def called(
    name: str,
    parameters: Sequence[NativeParameter],
    functions: Sequence[ptx.Function],
    warnings: list[str],
) -> Iterator[Fold]:
    """`functions` are the kernel, and then what it calls."""
    for place, function in enumerate(functions):
        pragmas = (each.text for each in function.body if isinstance(each, ptx.Directive))
        for kind, text in (call for pragma in pragmas for call in _CALL.findall(pragma)):
            path = re.sub(r"\s", "", "".join(split_list(text)[:1]))
            if not place and (fold := _fold(kind, path, parameters)):
                yield fold
            else:
                warnings.append(
                    f"{name}: {kind}({text}) folds nothing: with NVRTC it must be in the kernel's "
                    f"own body, and name a parameter or a member of one{USE_CLANG}"
                )
