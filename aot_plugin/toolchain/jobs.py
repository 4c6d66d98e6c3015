"""The programs that clang's or flang's driver would run for a command."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_QUOTED = r'"((?:\\.|[^"\\])*)"'
_JOB = re.compile(rf"^(?: {_QUOTED})+\n", re.MULTILINE | re.DOTALL)
_DIAGNOSTIC = re.compile(r"^.*(?:warning|error|note): .*\n", re.MULTILINE)
_ACTIONS = ("-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc")


@dataclass(frozen=True)
class Job:
    words: tuple[str, ...]

    def value(self, flag: str) -> str | None:
        return self.words[self.words.index(flag) + 1] if flag in self.words[:-1] else None

    @property
    def action(self) -> str | None:
        """What the compiler proper is to write, if this job is one that makes code."""
        actions = [word for word in self.words if word in _ACTIONS]
        return actions[-1] if actions and self.words[1] in ("-cc1", "-fc1") else None

    @property
    def compiles_host_source(self) -> bool:
        is_device = {"-fcuda-is-device", "-fopenmp-is-target-device", "-fsycl-is-device"}
        return bool(self.action) and self.words[-2] != "ir" and is_device.isdisjoint(self.words)

    @property
    def links_program(self) -> bool:
        return any(word.endswith("/libproteus.a") for word in self.words)

    def continues(self, earlier: "Job") -> bool:
        """Whether it takes the other's output a step nearer to an object."""
        assembles = "-cc1as" in self.words or bool(re.search(r"\bas$", self.words[0]))
        return (assembles or bool(self.action)) and earlier.value("-o") in self.words

    def compiles(self, path: str) -> bool:
        return self.words[1:2] == ("-cc1",) and self.words[-1] == path


@dataclass(frozen=True)
class Plan:
    banner: str  # has the version
    jobs: tuple[Job, ...]  # none if the driver refused the command
    diagnostics: str  # the driver's own


def plan_jobs(words: Sequence[str], scratch: Path) -> Plan:
    """The files that pass between the jobs are in `scratch`."""
    # The driver would see our pipe where the jobs have a terminal. The user's flags outrank this.
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM", "dumb") == "dumb"
    colors = ["-fcolor-diagnostics"] if os.isatty(2) and not is_plain else []
    answer = subprocess.run(
        [words[0], "-###", *colors, *words[1:]],
        env={**os.environ, "TMPDIR": str(scratch)},
        input=b"",
        capture_output=True,
    )
    text = os.fsdecode(answer.stderr)
    jobs = tuple(
        Job(tuple(re.sub(r"(?s)\\(.)", r"\1", word) for word in re.findall(_QUOTED, line[0])))
        for line in _JOB.finditer(text)
    )
    diagnostics = "".join(_DIAGNOSTIC.findall(_JOB.sub("", text)))
    refused = answer.returncode or "error: " in diagnostics
    return Plan(_JOB.sub("", text), () if refused else jobs, diagnostics)
