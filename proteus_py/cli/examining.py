"""Runs each of the doctor's checks in a process of its own: what is broken may crash or hang."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.connection import Connection
from typing import NamedTuple

from ..core.errors import ProteusError

OK, WARNING, ABSENT, SKIPPED, FAILED = "ok", "warning", "absent", "skipped", "failed"

MOST_SECONDS = 120.0


class Finding(NamedTuple):
    status: str
    detail: str
    remedy: str = ""


class Check(NamedTuple):
    run: Callable[[], Finding | str]  # a text is the detail of a part that works
    remedy: str  # for when it raises, crashes or hangs
    needs: tuple[str, ...] = ()
    if_broken: str = FAILED


def _answer(check: Check, pipe: Connection) -> None:
    os.dup2(2, 1)  # whatever a library prints must stay out of the JSON
    try:
        found = check.run()
    except Exception as error:
        detail = str(error) if isinstance(error, ProteusError) else repr(error)
        found = Finding(check.if_broken, detail, "" if check.remedy in detail else check.remedy)
    pipe.send(Finding(OK, found) if isinstance(found, str) else found)


def _apart(check: Check) -> Finding:
    context = multiprocessing.get_context("fork")
    answers, pipe = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(check, pipe))
    process.start()
    pipe.close()
    try:
        if answers.poll(MOST_SECONDS):
            found: Finding = answers.recv()
            return found
        detail = f"the check had no answer after {MOST_SECONDS:g} s"
    except EOFError:
        process.join()
        status = process.exitcode or 0
        ending = signal.strsignal(-status) if status < 0 else f"status {status}"
        detail = f"the check crashed ({ending})"
    finally:
        answers.close()
        process.kill()
        process.join(1)  # one that is stuck in a driver does not end
    return Finding(check.if_broken, detail, check.remedy)


def examine(checks: Mapping[str, Check], parts: Iterable[str]) -> Iterator[tuple[str, Finding]]:
    """These parts, each after those that it needs."""
    found: dict[str, Finding] = {}

    def visit(part: str) -> Iterator[tuple[str, Finding]]:
        if part in found:
            return
        for needed in (check := checks[part]).needs:
            yield from visit(needed)
        lacking = [each for each in check.needs if found[each].status not in (OK, WARNING)]
        found[part] = (
            Finding(SKIPPED, f"it needs {', '.join(lacking)}") if lacking else _apart(check)
        )
        yield part, found[part]

    for part in parts:
        yield from visit(part)
