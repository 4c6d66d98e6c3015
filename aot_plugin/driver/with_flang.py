"""Builds marked Fortran sources, by running the jobs that flang's driver would."""

import shlex
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from threading import Thread

from ..cuda.parts import find_parts
from ..fortran.directives import Marks
from ..fortran.flang import VERSION, Compile, compile_in, version_in
from ..messages import BuildError, unreadable, warn, warn_placed
from ..toolchain import programs
from ..toolchain.command import Command
from ..toolchain.jobs import plan_jobs
from .linking import link_with_parts


def _stays_generic(marks: Marks, reason: str) -> None:
    warn(str(marks.first_place), f"the marked procedures of this file stay generic: {reason}")


def _compile(step: Compile, marks: Marks, scratch: Path) -> None:
    text, hlfir = step.ir(scratch), step.hlfir(scratch)
    from proteus_py import ir

    from ..extraction.dispatch import add_dispatch
    from ..fortran.procedures import Unit, without_markers

    text = without_markers(text)
    try:
        unit = Unit(text, hlfir, marks.directives)
        add_dispatch(unit.module, unit.extract())
        text = ir.print_module(unit.module)
    except BuildError:
        raise
    except Exception as fault:
        _stays_generic(marks, unreadable(fault))
    else:
        for message in dict.fromkeys(unit.warnings):
            warn_placed(message)
    step.finish(text, scratch)


def _obstacle(command: Command) -> str | None:
    if command.family != "flang":
        return f"{command.compiler[-1]} is not flang"
    if command.is_for_another_processor:
        return "the runtime is not built for its processor"
    if any(option[0].startswith("-fprofile-generate") for option in command.options):
        return "profile counters would miss specialized code"
    if any(option[0].startswith(("-save-temps", "--save-temps")) for option in command.options):
        return "-save-temps hides the source from proteus-cc"
    return None


def build_fortran(words: Sequence[str], command: Command, marked: dict[str, Marks]) -> None:
    """`marked` are the sources that may have a marked procedure."""
    direct = words[len(command.compiler) - 1 :]  # a launcher's cache knows nothing of our part
    with tempfile.TemporaryDirectory(prefix="proteus-cc-") as folder:
        plan = None if (reason := _obstacle(command)) else plan_jobs(direct, Path(folder))
        if plan and plan.jobs and (version := version_in(plan.banner)) != VERSION:
            reason = f"they need flang {VERSION}, and this is flang {version}"
        for marks in marked.values() if reason else ():
            _stays_generic(marks, str(reason))
        if reason or not plan or not plan.jobs:
            programs.run(words)
            return
        # LLVM loads while flang parses.
        Thread(target=import_module, args=("aot_plugin.fortran.procedures",)).start()
        print(plan.diagnostics, end="", file=sys.stderr, flush=True)
        for job in plan.jobs:
            if command.has("-v"):
                print(f" {shlex.join(job.words)}", file=sys.stderr, flush=True)
            if (step := compile_in(job)) and step.source in marked:
                with programs.making(step.output):
                    _compile(step, marked[step.source], Path(folder))
            elif job.links_program and (parts := find_parts(job.words)):
                link_with_parts(job.words, parts, None, None)
            else:
                programs.run(job.words)
