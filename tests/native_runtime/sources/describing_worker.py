"""The real worker, except that its binary is a line of text that describes the job."""

import os
import re

from proteus_py.core.job import Compiled, Geometry
from proteus_py.worker.server import Server


def listed(values):
    return "None" if values is None else ",".join(map(str, values))


def describe(_, request):
    job = request.job
    if job.tuning == os.environ.get("FATAL_TUNING"):
        os.write(2, b"as arranged")
        os.abort()
    code = job.code
    words = [
        f"{fold.name}={listed(value and memoryview(value).cast('i'))}"
        for fold, value in zip(code.folds, (fact.constant for fact in job.facts), strict=True)
    ]
    words += [f"block={listed(job.shape.block)}", f"grid={listed(job.shape.grid)}", job.target]
    text = f"{' '.join(words)} from {code.architecture} {job.tuning or 'plain'}\0"
    cap = re.search(r"registers=(\d+)", job.tuning)
    registers = int(cap[1]) if cap else 151
    geometry = Geometry((2, 0, 3), (128, 0, 0), 16) if "n=555" in text else Geometry.of(job.shape)
    may_wait = code.name == "counting" and "n=777" not in text
    return Compiled(
        text.encode(), "", None, registers, 0, 0, geometry, seconds=0.01, may_wait=may_wait
    )


Server.compile = describe
Server(os.fdopen(1, "wb")).serve()
