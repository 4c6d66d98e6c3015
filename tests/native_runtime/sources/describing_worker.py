"""The real worker, except that its binary is a line of text that describes the job."""

import os
import re
import time
from dataclasses import replace

from proteus_py.core.behaviour import Behaviour, Footprint, Hint, Table
from proteus_py.core.job import Compiled, Geometry, Job
from proteus_py.worker.budget import within_budget
from proteus_py.worker.server import Server


def listed(values):
    return "None" if values is None else ",".join(map(str, values))


def behaviour_of(job):
    """`stepping` reads a table through its first pointer, and writes through the other."""
    if job.code.name == "tally":
        return Behaviour(obstacle="")
    if job.code.name != "stepping":
        return Behaviour(is_guarded=any(fold.indirect for fold in job.code.folds))
    hints = sum(Hint[name] for name in os.environ.get("HINTS", "").split())
    return Behaviour(
        instructions=20,
        hints=hints,
        needs_check="IS_PROVED" not in os.environ,
        obstacle=os.environ.get("OBSTACLE", ""),
        footprints=(Footprint(1, 0, 0, 16, False), Footprint(1, 8, 0, 16, True)),
        needs_apart="warps=" in job.tuning,
        tables=(Table(1, 0, 0, 16, unit=4),) if hints & Hint.HAS_TABLES else (),
        is_guarded=bool(job.tables),
    )


def describe(server, request):
    if not isinstance(job := request.job, Job):
        return really_compile(server, request)
    if job.tuning == os.environ.get("FATAL_TUNING"):
        os.write(2, b"as arranged")
        os.abort()
    if job.tuning == os.environ.get("SLOW_TUNING"):
        with within_budget(request, server._give_up):
            time.sleep(60)
    code = job.code
    words = [
        f"{fold.name}={listed(value and memoryview(value).cast('i'))}"
        for fold, value in zip(code.folds, (fact.constant for fact in job.facts), strict=True)
    ]
    words += [f"table={listed(memoryview(contents).cast('i'))}" for _, contents in job.tables]
    words += [f"block={listed(job.shape.block)}", f"grid={listed(job.shape.grid)}", job.target]
    text = f"{' '.join(words)} from {code.architecture} {job.tuning or 'plain'}\0"
    cap = re.search(r"registers=(\d+)", job.tuning)
    registers = int(cap[1]) if cap else 151
    geometry = Geometry((2, 0, 3), (128, 0, 0), 16) if "n=555" in text else Geometry.of(job.shape)
    geometry = replace(geometry, overlaps="overlap" in job.tuning)
    if "warps=" in job.tuning:
        geometry = replace(geometry, only_for=job.shape.grid)
    compiled = Compiled(text.encode(), "", None, registers, 0, 0, geometry, seconds=0.01)
    may_wait = code.name == "counting" and "n=777" not in text
    return replace(compiled, may_wait=may_wait, behaviour=behaviour_of(job), comparer=b"comparer")


really_compile, Server.compile = Server.compile, describe
Server(os.fdopen(1, "wb")).serve()
