"""The real worker, except that its binary is a line of text that describes the job."""

import os
import re

from proteus_py import serve
from proteus_py.compiler import protocol, worker
from proteus_py.core.job import Compiled


def listed(values):
    return "None" if values is None else ",".join(map(str, values))


def describe(job, *_):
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
    figures = (int(cap[1]) if cap else 151, 0, 0, 0, False, 0.01)
    may_wait = code.name == "counting" and "n=777" not in text
    return Compiled(text.encode(), "", None, *figures, may_wait=may_wait)


worker.compile_here = describe
with open(0, "rb", 0) as requests, open(1, "wb", 0) as replies:
    while True:
        protocol.send(replies, serve._answer(protocol.receive(requests)))
