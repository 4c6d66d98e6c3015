"""Builds annotated sources with nvcc: each on its own, and then the link if there is one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from proteus_py import ptx

from ..cuda import nvcc
from ..cuda.described import describe
from ..cuda.embedding import Embedding
from ..cuda.parts import find_parts
from ..messages import warn
from ..sources.unit import Unit
from ..toolchain import programs
from ..toolchain.command import Command, Input, flatten
from ..toolchain.options import Option
from .linking import link_with_parts

_DEPENDENCIES = ("-MD", "-MMD", "-MP", "-MF", "-MT")
_AFTER_COMPILING = ("-link", "-lib", "-dlink", "-r", "-run", "-run-args", "--run-args")


def _options_without(command: Command, *flags: str) -> list[Option]:
    return [part for part in command.parts if isinstance(part, tuple) and part[0] not in flags]


def _compile_and_embed(words: Sequence[str], unit: Unit, output: Path) -> None:
    programs.run(words)
    embedding, plan = Embedding(unit, output), None
    with embedding.trying():
        plan = nvcc.Plan.of(words)
        if unit.scanned is None:
            unit = embedding.unit = replace(unit, scanned=plan.host_text())
    if embedding.is_annotated and (place := unit.host_annotation):
        warn(place, "this host function stays generic: only clang can specialize host code")
    for cicc in plan.passes if plan else ():
        with embedding.trying():
            assert plan
            code = plan.device_code(cicc, unit.scratch)
            module = ptx.parse_module(code.ptx)
            described = describe(cicc, module, unit.scratch) if embedding.is_annotated else {}
            embedding.add(code, module, described, nvcc.open_code(code, module, cicc, unit.scratch))
    embedding.finish(plan.host_compiler if plan else "")


def _compile(words: Sequence[str], unit: Unit | None, output: Path) -> None:
    if unit and unit.is_annotated:
        # gcc would call each annotation ignored.
        words = [*words, "-Xcompiler", "-Wno-attributes"]
    if unit and unit.source.language == "cuda":
        with programs.making(str(output)):
            _compile_and_embed([*words, *nvcc.keep_flags(unit)], unit, output)
        return
    if unit:
        unit.stays_generic("nvcc leaves it to the host compiler; compile it with clang")
    programs.run(words)


def _compile_only(command: Command, units: dict[Input, Unit]) -> None:
    named = command.value("-o")
    if named and len(command.inputs) > 1:
        programs.run([*command.compiler, *flatten(command.parts)])  # for nvcc to refuse
        return
    options = flatten(_options_without(command))
    for source in command.inputs:
        default = Path(command.value("-odir") or "", Path(source.path).with_suffix(".o").name)
        words = [command.compiler[-1], *options, source.path]
        _compile(words, units.get(source), Path(named or default))


def _compile_and_link(command: Command, units: dict[Input, Unit], scratch: Path) -> None:
    options = flatten(_options_without(command, "-o", "-odir", "-MF", "-MT", *_AFTER_COMPILING))
    if command.has("-MD", "-MMD"):
        # As nvcc would name them, for the objects here are gone when it ends.
        program = command.value("-o") or "a.out"
        options += ["-MF", command.value("-MF") or str(Path(program).with_suffix(".d"))]
        options += ["-MT", command.value("-MT") or program]

    parts: list[Option | Input] = []
    for number, part in enumerate(command.parts):
        if isinstance(part, Input) and part.language:
            output = scratch / f"{number}-{Path(part.path).stem}.o"
            words = [command.compiler[-1], *options, "-c", part.path, "-o", str(output)]
            _compile(words, units.get(part), output)
            parts.append(Input(str(output), ""))
        elif isinstance(part, Input) or part[0] not in ("-x", *_DEPENDENCIES):
            parts.append(part)
    words = [command.compiler[-1], *flatten(parts)]
    if command.stage == "link" and (device_parts := find_parts(words)):
        link_with_parts(words, device_parts, "nvcc", None)
    else:
        programs.run(words)


def build_with_nvcc(command: Command, units: Sequence[Unit], scratch: Path) -> None:
    by_source = {unit.source: unit for unit in units}
    if command.stage == "object":
        _compile_only(command, by_source)
    else:
        _compile_and_link(command, by_source, scratch)
