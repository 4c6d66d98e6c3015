"""Builds annotated sources with clang, by running the jobs that its driver would.

So every flag means what it always does, and the outputs, side files and dependency files have the
names and contents of a plain build.
"""

import os
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from threading import Thread

from ..cuda.parts import find_parts
from ..messages import warn
from ..sources.unit import Unit
from ..toolchain import programs
from ..toolchain.clang import check_version, is_readable, version_in
from ..toolchain.jobs import Job, plan_jobs
from .host import compile_host
from .linking import link_with_parts


def _count_jobs(jobs: Sequence[Job]) -> int:
    """How many of the first jobs it takes to make one source's object."""
    host = next((n for n, job in enumerate(jobs) if job.compiles_host_source), len(jobs) - 1)
    # Without the integrated assembler, or with -save-temps, more jobs follow the compile.
    while host + 1 < len(jobs) and jobs[host + 1].continues(jobs[host]):
        host += 1
    return host + 1


def _run_job(job: Job, unit: Unit | None, verbose: bool, stdin: bytes | None) -> None:
    if verbose:
        print(f" {shlex.join(job.words)}", file=sys.stderr, flush=True)
    if unit and job.compiles_host_source and not unit.marks_only_kernels:
        compile_host(job, unit, stdin)
    elif job.links_program and (parts := find_parts(job.words)):
        link_with_parts(job.words, parts, None, stdin)
    else:
        programs.run(job.words, stdin)


def _build_unit(jobs: Sequence[Job], unit: Unit, verbose: bool, stdin: bytes | None) -> None:
    def build() -> None:
        for job in jobs:
            _run_job(job, unit, verbose, stdin)

    output = jobs[-1].value("-o")
    has_kernels = any("-fcuda-is-device" in job.words for job in jobs)
    if not has_kernels or not output or not any(job.compiles_host_source for job in jobs):
        build()
    elif unit.command.stage == "assembly" or stdin is not None or not _is_file_name(output):
        if unit.is_annotated:
            warn(unit.first_place, "kernels stay generic unless a file is compiled to an object")
        build()
    else:
        from ..cuda.clang import embed_kernels

        embed_kernels(unit, jobs, Path(output), build)


def _is_file_name(output: str) -> bool:
    return output != "-" and (os.path.isfile(output) or not os.path.exists(output))


def build_with_clang(
    words: Sequence[str], units: Sequence[Unit], scratch: Path, stdin: bytes | None
) -> None:
    command = units[0].command
    direct = words[len(command.compiler) - 1 :]  # a launcher's cache knows nothing of our part
    if any(unit.is_annotated for unit in units):
        # LLVM loads while clang plans and parses.
        Thread(target=import_module, args=("aot_plugin.extraction.dispatch",)).start()
    plan = plan_jobs(direct, scratch)
    if not plan.jobs:
        programs.run(words, stdin)
        return
    annotated = next((unit for unit in units if unit.is_annotated), None)
    # The place may take a run of the preprocessor, so it is found only for an error.
    if annotated and not is_readable(version := version_in(plan.banner)):
        check_version(direct[0], version, annotated.first_place)
    print(plan.diagnostics, end="", file=sys.stderr, flush=True)
    if command.has("-MJ"):
        programs.run([*direct, "-fdriver-only", "-w"], b"")

    verbose = command.has("-v")
    jobs = list(plan.jobs)
    while jobs:
        unit = next((unit for unit in units if jobs[0].compiles(unit.source.path)), None)
        count = _count_jobs(jobs) if unit else 1
        if unit:
            with programs.making(jobs[count - 1].value("-o") or "-"):
                _build_unit(jobs[:count], unit, verbose, stdin)
        else:
            _run_job(jobs[0], None, verbose, stdin)
        del jobs[:count]
